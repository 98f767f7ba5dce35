//! From frames to images, and with their objects to scores.

mod files;
mod summary;
mod truth;

use std::path::PathBuf;

use goldeye_io::progress::{Progress, Unit};
use goldeye_lab::{Result, require};
use goldeye_train::Device;

use self::files::Files;
use self::summary::SHOWN;
pub use self::summary::Summary;
use self::truth::Truth;
use crate::card::Model;
use crate::images::{Images, size_text};
use crate::reconstructor::{Reconstruction, Reconstructor};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Gets the images, a report and the scores. Without it, the frames are only scored.
    pub folder: Option<PathBuf>,
    /// Also writes each image as a picture.
    pub png: bool,
    pub overwrite: bool,
    pub device: Device,
}

/// Work runs on rayon's pool.
pub fn reconstruct<'a>(
    model: &'a Model,
    images: &'a Images,
    options: &Options,
    progress: &dyn Progress,
) -> Result<Summary<'a>> {
    require!(
        Mismatch,
        images.frame_size() == model.card().frame,
        "{} is {} pixels, and the model was trained on frames of {}",
        images.name(0),
        size_text(images.frame_size()),
        size_text(model.card().frame)
    );
    require!(
        Options,
        options.folder.is_some() || images.object_size().is_some(),
        "pass --out to keep the images, or --objects to score them"
    );
    let count = images.count();
    let create = |folder| Files::create(folder, options, count, model.card().image());
    let mut files = options.folder.clone().map(create).transpose()?;
    let mut reconstructor = Reconstructor::new(model, options.device, rayon::current_num_threads())?;
    let truth = Truth::survey(images, model.card().image(), progress)?;

    let mut summary = Summary { model, images, scores: vec![], doubts: vec![], shown: vec![] };
    let chunk = reconstructor.appetite();
    let task = progress.task("reconstructing", Some(count as u64), Unit::Items("frames"));
    for first in (0..count).step_by(chunk) {
        let made = reconstructor.run_with(first..count.min(first + chunk), &|index| images.frame(index))?;
        if let Some(truth) = &truth {
            summary.scores.extend(truth.scores(first, &made)?);
        }
        for (index, Reconstruction { image, doubt, .. }) in (first..).zip(made) {
            summary.doubts.extend(doubt);
            files.iter_mut().try_for_each(|files| files.add(index, &image))?;
            // The report's examples are spread over the whole set.
            if index * SHOWN % count < SHOWN {
                summary.shown.push((index, image));
            }
            task.advance(1)?;
        }
    }
    drop(task);
    files.map_or(Ok(()), |files| files.commit(&summary, truth.as_ref()))?;
    Ok(summary)
}
