//! What every kind of training does around its run: the checks before it, the checkpoint, and the weights file.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use goldeye_io::{Claim, output};
use goldeye_train::{Ranks, TrainError};

#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct RunFiles {
    /// The .safetensors file to write. Until it is done, OUT.checkpoint holds the run
    #[arg(long, short, value_name = "FILE")]
    pub out: PathBuf,
    /// Go on from OUT.checkpoint, if there is one; the result is that of an unbroken run
    #[arg(long)]
    resume: bool,
    /// Replace OUT, and without --resume its checkpoint
    #[arg(long)]
    force: bool,
}

impl RunFiles {
    pub fn checkpoint(&self, run: u64) -> PathBuf {
        let mut name = self.out.as_os_str().to_owned();
        name.push(if run == 0 { ".checkpoint".into() } else { format!(".checkpoint{}", run + 1) });
        name.into()
    }

    /// Fails now, rather than after hours, if the result could not be written. While the first rank holds the
    /// claim, no other run can take its checkpoints.
    pub fn claim(&self, runs: u64, ranks: &dyn Ranks) -> Result<Option<Claim>> {
        drop(output::Output::create(&self.out, self.force)?);
        output::check_extension(&self.out, "safetensors")?;
        let claim = (ranks.rank() == 0).then(|| Claim::new(&self.out)).transpose()?;
        if let Some(path) = (0..runs)
            .map(|run| self.checkpoint(run))
            .find(|path| path.exists() && !self.resume && !self.force)
        {
            bail!(
                "{} holds an unfinished run; pass --resume to go on, or --force to start over",
                path.display()
            );
        }
        Ok(claim)
    }

    /// Gives `train` the place of a run's checkpoint, and what to resume from. Its errors gain their remedy.
    pub fn attempt<T>(
        &self,
        run: u64,
        train: impl FnOnce(PathBuf, Option<&[u8]>) -> Result<T, TrainError>,
    ) -> Result<T> {
        let path = self.checkpoint(run);
        let saved = (self.resume && path.exists()).then(|| std::fs::read(&path)).transpose();
        let saved = saved.with_context(|| format!("cannot read {}", path.display()))?;
        train(path.clone(), saved.as_deref()).map_err(|error| match error {
            TrainError::Interrupted if path.exists() => {
                anyhow!("interrupted; the same command with --resume goes on from {}", path.display())
            }
            TrainError::NotFinite { .. } if path.exists() => {
                anyhow!("{error}; the last good checkpoint is {}", path.display())
            }
            TrainError::Checkpoint(_) => {
                anyhow!(
                    "cannot resume from {}: {error}. To start over, pass --force without --resume",
                    path.display()
                )
            }
            error => error.into(),
        })
    }

    /// Writes the weights file, and then removes the checkpoints.
    pub fn finish(&self, weights: &[u8], runs: u64) -> Result<()> {
        output::write(&self.out, weights, self.force)?;
        (0..runs).map(|run| self.checkpoint(run)).try_for_each(|path| {
            output::remove(&path)
                .with_context(|| format!("the model is written, but {} cannot be removed", path.display()))
        })
    }
}

/// That of this process, for the weights file.
pub fn command_line() -> String {
    goldeye_options::command_line(std::env::args_os().skip(1))
}
