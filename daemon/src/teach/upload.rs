//! The user's own targets: an IDX or `.npy` file, or a tar of pictures, gzipped or not.
//!
//! They are kept as they came, since the size of a tile is up to each lesson's parent.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;
use goldeye_io::output;
use goldeye_numerics::TileFormat;
use goldeye_proto::Upload;

use super::shelf::{Shelf, remove};
use super::targets::distinct;
use crate::live::Refusal;

/// As it is sent, and again after unpacking.
pub const MAX_BYTES: usize = 128 << 20;
const MAX_PICTURES: usize = 20_000;
const ABOUT: &str = "about.json";
/// The file, or the folder of pictures. Messages about the targets call them by this name.
const DATA: &str = "upload";

pub fn folder(shelf: &Shelf) -> PathBuf {
    shelf.folder.join("targets")
}

pub fn path(shelf: &Shelf) -> Option<PathBuf> {
    Some(folder(shelf).join(DATA)).filter(|path| path.exists())
}

pub fn about(shelf: &Shelf) -> Option<Upload> {
    serde_json::from_slice(&fs::read(folder(shelf).join(ABOUT)).ok()?).ok()
}

pub fn store(shelf: &Shelf, name: &str, bytes: &[u8]) -> Result<Upload, Refusal> {
    let invalid = |error: anyhow::Error| Refusal::Invalid(format!("{error:#}"));
    let unzipped = bytes.starts_with(&[0x1f, 0x8b]).then(|| unzip(bytes)).transpose().map_err(invalid)?;
    let bytes = unzipped.as_deref().unwrap_or(bytes);
    let cannot_store = || format!("cannot store the targets in {}", shelf.folder.display());
    fs::create_dir_all(&shelf.folder).with_context(cannot_store)?;
    shelf.check_room(bytes.len() as u64).map_err(|full| Refusal::NotNow(full.to_string()))?;

    let staging = output::staging(&shelf.folder).with_context(cannot_store)?;
    let data = staging.path().join(DATA);
    if bytes.get(257..262) == Some(b"ustar") {
        unpack(bytes, &data).context("cannot unpack the pictures").map_err(invalid)?;
    } else {
        fs::write(&data, bytes).with_context(cannot_store)?;
    }
    let (targets, _) = distinct(Some(&data), TileFormat::default()).map_err(|error| {
        let hidden = format!("{}/", staging.path().display());
        Refusal::Invalid(format!("{:#}", anyhow::Error::from(error)).replace(&hidden, "the "))
    })?;
    let about = Upload { name: name.into(), targets: targets.len() };
    fs::write(staging.path().join(ABOUT), serde_json::json!(about).to_string()).with_context(cannot_store)?;
    remove(&folder(shelf))?;
    fs::rename(staging.path(), folder(shelf)).with_context(cannot_store)?;
    Ok(about)
}

fn unzip(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut plain = vec![];
    let mut reader = MultiGzDecoder::new(bytes).take(MAX_BYTES as u64 + 1);
    reader.read_to_end(&mut plain).context("the gzip data is damaged; send the file again")?;
    ensure!(plain.len() <= MAX_BYTES, "it unpacks to more than the limit of {} MiB", MAX_BYTES >> 20);
    ensure!(!plain.starts_with(&[0x1f, 0x8b]), "it is gzipped twice; unpack it once");
    Ok(plain)
}

/// Takes plain files alone, and of each name only its end, after a number that keeps equal names apart.
fn unpack(bytes: &[u8], folder: &Path) -> Result<()> {
    fs::create_dir(folder)?;
    for (index, entry) in tar::Archive::new(bytes).entries()?.enumerate() {
        ensure!(index < MAX_PICTURES, "there are more than the limit of {MAX_PICTURES}");
        let mut entry = entry?;
        let name = entry.path()?.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if entry.header().entry_type().is_file() && !name.starts_with('.') {
            io::copy(&mut entry, &mut File::create_new(folder.join(format!("{index}-{name}")))?)?;
        }
    }
    Ok(())
}
