//! Writes a stimulus into a hidden folder, and moves it into place once it is whole.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use goldeye_io::output::{self, folder_of};
use goldeye_io::progress::{Progress, Unit};
use goldeye_optics::{Target, Walk};
use rayon::prelude::*;

use super::manifest::{MANIFEST, Manifest, Stimulus};
use super::{Device, Frame, Pattern, Picture, Screen, dot, write_labels};
use crate::error::{During, Result, require};

/// All dots of the grid at once, to focus on without the medium.
const ALL_DOTS: &str = "all-dots";
/// To show between targets.
const BLANK: &str = "blank";
const PLAYER: &str = "play_vialux.py";

/// Shows `targets` from the index `first` on, and starts over at their end.
pub fn write(
    out: &Path,
    manifest: &Manifest,
    shown: (&[Target], usize),
    walk: &Walk,
    force: bool,
    progress: &dyn Progress,
) -> Result<()> {
    let name = out.display();
    require!(Options, !out.exists() || out.is_dir(), "{name} is a file; name a folder");
    let occupied = out.read_dir().is_ok_and(|mut entries| entries.next().is_some());
    require!(
        Options,
        force || !occupied,
        "{name} is not empty; choose another name, or pass --force to write into it"
    );
    let home = if out.exists() { out } else { folder_of(out) };
    let staging = output::staging(home).during(|| format!("cannot write {name}"))?;
    let stimulus = Stimulus { folder: staging.path().into(), manifest: manifest.clone() };
    fill(&stimulus, shown, walk, progress)
        .and_then(|()| replace(&stimulus, out))
        .during(|| format!("cannot write {name}"))
}

fn fill(
    stimulus: &Stimulus,
    (targets, first): (&[Target], usize),
    walk: &Walk,
    progress: &dyn Progress,
) -> Result<()> {
    let manifest = &stimulus.manifest;
    let Manifest { pattern, screen, frames, seed, batches, .. } = manifest;
    let total: usize = batches.iter().map(|batch| batch.segments).sum();
    let meter = progress.task("drawing", Some(total as u64), Unit::Items("targets"));
    let is_array = screen.device == Device::Vialux;
    let draw = |target: &Target, frames: &[Frame]| {
        if is_array { screen.raster(target, frames) } else { screen.draw(target, frames) }
    };
    let blank = draw(&targets[0], &[]);
    let marker = draw(&dot(), &[screen.frame([0.0; 2], 1.0)]);
    let mut before = first;
    for batch in batches {
        let array = is_array.then(|| File::create(stimulus.array(batch))).transpose()?;
        match &array {
            Some(array) => array.write_all_at(&stimulus.array_header(batch), 0)?,
            None => fs::create_dir(stimulus.folder.join(&batch.name))?,
        }
        let rows = (0..batch.segments).into_par_iter().map(|segment| {
            let number = before + segment;
            let mut rows = String::new();
            let frames = pattern.frames(screen, walk, *frames, *seed, number as u64);
            for (index, picture) in manifest.sequence(segment, &frames).into_iter().enumerate() {
                let bytes = match picture {
                    Picture::Blank => &blank,
                    Picture::Dot => &marker,
                    Picture::Target(frame) => &draw(&targets[number % targets.len()], &[frame]),
                };
                match &array {
                    Some(array) => array.write_all_at(bytes, stimulus.array_offset(batch, segment, index))?,
                    None => fs::write(stimulus.picture(batch, segment, index), bytes)?,
                }
            }
            write_labels(&mut rows, screen, segment, number % targets.len(), &frames);
            meter.advance(1)?;
            Ok(rows)
        });
        stimulus.write_labels(batch, &rows.collect::<Result<String>>()?)?;
        before += batch.segments;
    }
    if *pattern == Pattern::Grid {
        // Half as wide as they lie apart, so that they do not merge.
        let small = Screen { tile_pixels: (walk.range_mm / 2.0 / screen.pixel_mm()) as u16, ..*screen };
        fs::write(stimulus.still(ALL_DOTS), small.draw(&targets[0], &small.grid(walk.range_mm)))?;
    }
    if is_array {
        fs::write(stimulus.folder.join(PLAYER), include_str!("play_vialux.py"))?;
    }
    fs::write(stimulus.still(BLANK), screen.draw(&targets[0], &[]))?;
    stimulus.write_index(targets)
}

/// The manifest goes first and comes last, so that a mixture of two stimuli never has one. Of the earlier stimulus
/// only the files that it names are removed: recordings may lie among them.
fn replace(new: &Stimulus, out: &Path) -> Result<()> {
    fs::create_dir_all(out)?;
    if let Ok(old) = Stimulus::open(out) {
        fs::remove_file(out.join(MANIFEST))?;
        for batch in &old.manifest.batches {
            let frames = || 0..old.manifest.pictures();
            let pictures =
                (0..batch.segments).flat_map(|segment| frames().map(move |frame| (segment, frame)));
            let files = pictures.map(|(segment, frame)| old.picture(batch, segment, frame));
            // What the user has already deleted, or has put there, is no fault.
            let array = (old.manifest.screen.device == Device::Vialux).then(|| old.array(batch));
            let others = [old.labels(batch), old.still(ALL_DOTS), old.still(BLANK)];
            files.chain(array).chain(others).for_each(|file| drop(fs::remove_file(file)));
            drop(fs::remove_dir(out.join(&batch.name)));
        }
    }
    move_into(&new.folder, out)
}

fn move_into(from: &Path, to: &Path) -> Result<()> {
    let mut names = from.read_dir()?.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>()?;
    names.sort_by_key(|name| name == MANIFEST);
    for name in names {
        let from = from.join(&name);
        let to = to.join(&name);
        if from.is_dir() && to.is_dir() { move_into(&from, &to)? } else { fs::rename(from, to)? }
    }
    Ok(())
}
