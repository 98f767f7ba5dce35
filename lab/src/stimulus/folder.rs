//! Writes a stimulus into a hidden folder, and moves it into place once it is whole.

use std::fs;
use std::path::Path;

use goldeye_io::output::{self, folder_of};
use goldeye_io::progress::{Progress, Unit};
use goldeye_optics::{Target, Walk, to_idx};
use rayon::prelude::*;
use serde_json::json;

use super::manifest::{BLANK, MANIFEST, Manifest, Stimulus, TARGETS};
use super::{Pattern, Screen, write_labels};
use crate::error::{During, Result, require};

/// All dots of the grid at once, to focus on without the medium.
const ALL_DOTS: &str = "all-dots.png";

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
    let Manifest { pattern, screen, frames, seed, batches, .. } = &stimulus.manifest;
    let total: usize = batches.iter().map(|batch| batch.segments).sum();
    let meter = progress.task("drawing", Some(total as u64), Unit::Items("targets"));
    let mut before = first;
    for batch in batches {
        fs::create_dir(stimulus.folder.join(&batch.name))?;
        let rows = (0..batch.segments).into_par_iter().map(|segment| {
            let number = before + segment;
            let mut rows = String::new();
            let frames = pattern.frames(screen, walk, *frames, *seed, number as u64);
            for (index, &frame) in frames.iter().enumerate() {
                let picture = screen.draw(&targets[number % targets.len()], &[frame]);
                fs::write(stimulus.picture(batch, segment, index), picture)?;
            }
            write_labels(&mut rows, screen, segment, number % targets.len(), &frames);
            meter.advance(1)?;
            Ok(rows)
        });
        let rows: String = rows.collect::<Result<_>>()?;
        fs::write(stimulus.labels(batch), format!("segment,step,target,x,y\n{rows}"))?;
        before += batch.segments;
    }
    let write = |name: &str, bytes: &[u8]| fs::write(stimulus.folder.join(name), bytes);
    if *pattern == Pattern::Grid {
        // Half as wide as they lie apart, so that they do not merge.
        let small = Screen { tile_pixels: (walk.range_mm / 2.0 / screen.pixel_mm()) as u16, ..*screen };
        write(ALL_DOTS, &small.draw(&targets[0], &small.grid(walk.range_mm)))?;
    }
    write(BLANK, &screen.draw(&targets[0], &[]))?;
    write(TARGETS, &to_idx(targets)?)?;
    Ok(write(MANIFEST, format!("{:#}\n", json!(stimulus.manifest)).as_bytes())?)
}

/// The manifest goes first and comes last, so that a mixture of two stimuli never has one. Of the earlier stimulus
/// only the files that it names are removed: recordings may lie among them.
fn replace(new: &Stimulus, out: &Path) -> Result<()> {
    fs::create_dir_all(out)?;
    if let Ok(old) = Stimulus::open(out) {
        fs::remove_file(out.join(MANIFEST))?;
        for batch in &old.manifest.batches {
            let frames = || 0..old.manifest.frames as usize;
            let pictures =
                (0..batch.segments).flat_map(|segment| frames().map(move |frame| (segment, frame)));
            let files = pictures.map(|(segment, frame)| old.picture(batch, segment, frame));
            // What the user has already deleted, or has put there, is no fault.
            files.chain([old.labels(batch), out.join(ALL_DOTS)]).for_each(|file| drop(fs::remove_file(file)));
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
