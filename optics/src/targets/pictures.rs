//! A folder with one picture for each target.

use std::path::{Path, PathBuf};

use image::{DynamicImage, ImageBuffer, ImageDecoder, ImageFormat, ImageReader, LumaA};

use super::tiles::{GreyTile, Tiling};
use super::{Fault, MAX_SIDE, MAX_TARGETS, TargetError, Targets};

pub(super) fn load(folder: &Path, tiling: Tiling) -> Result<Targets, TargetError> {
    let at = |path: &Path, fault| TargetError { path: path.into(), fault };
    let paths = list(folder).map_err(|fault| at(folder, fault))?;
    let tiles = paths.iter().map(|path| read(path, tiling.format.size).map_err(|fault| at(path, fault)));
    let tiles = tiles.collect::<Result<Vec<_>, _>>()?;
    if tiles.is_empty() {
        return Err(at(folder, Fault::Empty));
    }
    let extremes: Vec<f32> = tiles.iter().flat_map(GreyTile::extremes).collect();
    tiling.targets(extremes.into_iter(), tiles.into_iter().map(Ok)).map_err(|fault| at(folder, fault))
}

/// The pictures by name. One in a format that is not read stays listed, so that it is refused and
/// does not shift the index of the others.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>, Fault> {
    list_of(folder, |path| ImageFormat::from_path(path).is_ok())
}

/// The files of a kind, by name.
pub fn list_of(folder: &Path, is_of_kind: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>, Fault> {
    let mut paths = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        let hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        if !hidden && is_of_kind(&entry.path()) {
            paths.push(entry.path());
        }
    }
    if paths.len() > MAX_TARGETS {
        return Err(Fault::TooLarge);
    }
    paths.sort_by_cached_key(|path| (natural_order(path), path.clone()));
    Ok(paths)
}

/// Orders names without regard to case, and numbers by value: `2.png` comes before `10.png`.
fn natural_order(path: &Path) -> Vec<u8> {
    const DIGITS: usize = 20;
    let name = path.file_name().unwrap_or_default().as_encoded_bytes().to_ascii_lowercase();
    let mut key = Vec::new();
    for run in name.chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            key.resize(key.len() + DIGITS.saturating_sub(run.len()), b'0');
        }
        key.extend(run);
    }
    key
}

/// The picture upright, as brightness and opacity.
pub fn decode(path: &Path) -> Result<ImageBuffer<LumaA<u16>, Vec<u16>>, Fault> {
    let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
    let (width, height) = decoder.dimensions();
    if width.max(height) as usize > MAX_SIDE {
        return Err(Fault::TooLarge);
    }
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    Ok(picture.into_luma_alpha16())
}

/// The picture's brightness over a black ground, fitted to the tile.
fn read(path: &Path, size: usize) -> Result<GreyTile, Fault> {
    let picture = decode(path)?;
    GreyTile::new(size, picture.width() as usize, picture.height() as usize, |x, y| {
        let [grey, alpha] = picture.get_pixel(x as u32, y as u32).0;
        f32::from(grey) * f32::from(alpha)
    })
}
