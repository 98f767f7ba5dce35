//! The recordings that `PUT /api/recording` has left, each with the settings beside it.

use std::path::PathBuf;

use goldeye_proto::StoredRecording;

use super::download::{Download, bytes_in};
use super::shelf::remove;
use crate::live::recorder::{name_of, numbers_in};
use crate::live::{Live, Refusal};
use crate::recorder::files_of;

/// The newest first.
pub fn list(live: &Live) -> Vec<StoredRecording> {
    let mut numbers = numbers_in(live.recordings_folder()).unwrap_or_default();
    numbers.sort_by(|a, b| b.cmp(a));
    numbers.dedup();
    let describe = |number| {
        let paths = Some(files(live, number)).filter(|paths| !paths.is_empty())?;
        let bytes = paths.iter().map(|path| bytes_in(path)).sum();
        Some(StoredRecording { number, name: name_of(number.into()), bytes })
    };
    numbers.into_iter().filter_map(describe).collect()
}

fn files(live: &Live, number: u32) -> Vec<PathBuf> {
    let raw = live.recordings_folder().join(name_of(number.into()));
    files_of(&raw).into_iter().filter(|path| raw.is_file() && path.is_file()).collect()
}

pub fn download(live: &Live, number: u32) -> Result<Download, Refusal> {
    let name = name_of(number.into());
    let present = live.status().recording;
    if present.on && present.file.as_ref() == Some(&name) {
        return Err(Refusal::NotNow(format!("{name} is being written; stop the recording first")));
    }
    match files(live, number) {
        paths if paths.is_empty() => Err(Refusal::Missing(format!("there is no {name}"))),
        paths => Ok(Download { name: name.replace(".raw", ".tar"), paths }),
    }
}

pub fn delete(live: &Live, number: u32) -> Result<(), Refusal> {
    Ok(download(live, number)?.paths.iter().try_for_each(|path| remove(path))?)
}
