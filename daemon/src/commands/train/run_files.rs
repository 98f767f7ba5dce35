//! What every kind of training does around its run: the checks before it, the checkpoint, and the weights file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use goldeye_io::{Claim, output};
use goldeye_train::{Device, Ranks, TrainError};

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

/// Refuses a run that the kernel would only kill. `options` names those that lower the need.
pub fn check_memory(needed: usize, device: Device, options: &str) -> Result<()> {
    let summary = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let kib = summary
        .strip_prefix("MemTotal:")
        .and_then(|rest| rest.split_whitespace().next()?.parse::<u64>().ok());
    let installed = kib.map_or(u64::MAX, |kib| kib << 10);
    ensure!(
        device != Device::Cpu || (needed as u64) < installed,
        "training would take about {} GiB, and this machine has {}; lower {options}",
        needed >> 30,
        installed >> 30
    );
    Ok(())
}

/// The command line without folders, which are nobody else's business, and without what cannot change the result.
pub fn command_line() -> String {
    let mut given = std::env::args_os().skip(1);
    let mut words = vec!["goldeye".to_owned()];
    while let Some(word) = given.next() {
        let word = word.to_string_lossy();
        let (option, value) = word
            .split_once('=')
            .filter(|_| word.starts_with("--"))
            .map_or((&*word, None), |(option, value)| (option, Some(value)));
        match option {
            "--resume" | "--force" | "--allow-poor" => {}
            "--out" | "-o" | "--threads" | "--memory-mib" | "--medium" => {
                drop(value.is_none().then(|| given.next()))
            }
            _ => words.extend([Some(option), value].into_iter().flatten().map(|text| {
                Path::new(text)
                    .file_name()
                    .map_or(text.to_owned(), |name| name.to_string_lossy().into_owned())
            })),
        }
    }
    words.join(" ")
}
