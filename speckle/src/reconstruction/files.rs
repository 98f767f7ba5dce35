//! The folder that `speckle reconstruct` writes.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use goldeye_io::output::{self, Output};
use goldeye_lab::npy;
use goldeye_lab::{During, Result, require};
use goldeye_report::picture;
use tempfile::TempDir;

use super::Options;
use super::summary::{PAGE, Summary};
use super::truth::Truth;

const IMAGES: &str = "images.npy";
const SCORES: &str = "scores.csv";
const DOUBTS: &str = "doubts.csv";
const PICTURES: &str = "images";

pub struct Files {
    folder: PathBuf,
    force: bool,
    stack: Output,
    /// With `--png`, where the pictures wait until all are made.
    pictures: Option<TempDir>,
    width: usize,
    digits: usize,
    /// Dropped last, when the others have left it empty.
    _made: output::Folder,
}

impl Files {
    /// For `count` images of `size`.
    pub fn create(folder: PathBuf, options: &Options, count: usize, size: [usize; 2]) -> Result<Self> {
        output::check_folder(&folder, [IMAGES, SCORES, DOUBTS, PAGE], options.overwrite)?;
        require!(
            Options,
            !options.png || options.overwrite || !folder.join(PICTURES).exists(),
            "{} exists; choose another folder, or pass --force to replace its pictures",
            folder.join(PICTURES).display()
        );
        let _made = output::Folder::make(&folder)?;
        let mut stack = Output::create(&folder.join(IMAGES), options.overwrite)?;
        stack.write_all(&npy::header(npy::FLOAT, count as u64, size))?;
        let pictures = options.png.then(|| output::staging(&folder)).transpose()?;
        Ok(Self {
            folder,
            force: options.overwrite,
            stack,
            pictures,
            width: size[1],
            digits: count.to_string().len(),
            _made,
        })
    }

    pub fn add(&mut self, index: usize, image: &[f32]) -> Result<()> {
        self.stack.write_all(bytemuck::cast_slice(image)).during(|| "cannot write the images".into())?;
        let Self { pictures: Some(pictures), width, digits, .. } = self else { return Ok(()) };
        let path = pictures.path().join(format!("{index:0digits$}.png", digits = *digits));
        fs::write(path, picture::grey_png(image, *width)).during(|| "cannot write the pictures".into())
    }

    pub fn commit(self, summary: &Summary, truth: Option<&Truth>) -> Result<()> {
        let mut files = vec![(PAGE.to_owned(), summary.page(truth)?.into_bytes())];
        if truth.is_some() {
            files.push((SCORES.into(), summary.csv()?));
        } else if self.force {
            output::remove(&self.folder.join(SCORES))?;
        }
        if summary.doubtful_frames().is_some() {
            files.push((DOUBTS.into(), summary.doubts_csv()?));
        } else if self.force {
            output::remove(&self.folder.join(DOUBTS))?;
        }
        self.stack.commit()?;
        if let Some(pictures) = &self.pictures {
            replace_pictures(pictures.path(), &self.folder.join(PICTURES))
                .during(|| "cannot write the pictures".into())?;
        }
        Ok(output::write_folder(&self.folder, &files, self.force)?)
    }
}

/// The numbered pictures of an earlier, longer run would pass for this one's. Other files are kept.
fn replace_pictures(new: &Path, folder: &Path) -> io::Result<()> {
    let names = |folder: &Path| {
        folder.read_dir()?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()
    };
    fs::create_dir_all(folder)?;
    for name in names(folder)? {
        if name
            .to_str()
            .and_then(|name| name.strip_suffix(".png"))
            .is_some_and(|stem| stem.parse::<usize>().is_ok())
        {
            fs::remove_file(folder.join(name))?;
        }
    }
    names(new)?.iter().try_for_each(|name| fs::rename(new.join(name), folder.join(name)))
}
