//! From a labelled recording to a data set, a trained model and its scores, with the libraries alone.
//!
//! ```text
//! cargo run --release -p goldeye-lab --example recording_to_model
//! ```
//!
//! The virtual bench stands in for a lab. For your own, name its recordings and targets in [`data`].

use std::error::Error;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use goldeye_io::progress::Silent;
use goldeye_lab::dataset::DataOptions;
use goldeye_lab::dataset::set::{self, SetOptions};
use goldeye_lab::fitting::{FitOptions, NetworkOptions, fit};
use goldeye_lab::scoring::{Method, ScoringOptions, score};
use goldeye_optics::{Bench, Settings, Targets};
use goldeye_train::SettingsChanges;

fn data(file: PathBuf) -> DataOptions {
    DataOptions { recordings: vec![file], targets: Some("demo".into()), ..DataOptions::default() }
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let [training, check, gset] =
        ["training.raw", "check.raw", "training.gset"].map(|name| folder.path().join(name));
    record(&training, 0..160)?;
    record(&check, 160..190)?;

    set::make(&SetOptions { data: data(training), out: gset.clone(), ..SetOptions::default() }, &Silent)?;

    // A small network and a short run. The defaults take longer, and give a far better model.
    let options = FitOptions {
        data: data(gset),
        network: NetworkOptions { width: Some(0.25), ..NetworkOptions::default() },
        settings: SettingsChanges { epochs: Some(30), batch: Some(16), ..SettingsChanges::default() },
        ..FitOptions::default()
    };
    let fitted = fit(&options, &Silent)?;
    println!("Held out: {}", fitted.text());

    let summary =
        score(&fitted.model, &ScoringOptions { data: data(check), ..ScoringOptions::default() }, &Silent)?;
    println!("{}", summary.text());
    let gain = summary.means.get(Method::Gain, "iou").and_then(|gain| gain.is_positive());
    assert_eq!(gain, Some(true), "the model should beat the mean image on new targets");
    Ok(())
}

/// Shows these demo digits on the virtual bench, and writes the recording with its labels beside it.
fn record(path: &Path, shown: std::ops::Range<usize>) -> Result<(), Box<dyn Error>> {
    let targets = Targets::demo();
    let mut bench = Bench::new(&Settings { frames: 6, ..Settings::default() }, 0, shown.start as u64)?;
    let mut bytes = bench.header();
    let mut labels = String::from("segment,step,target,x,y\n");
    for (segment, target) in shown.enumerate() {
        for (step, [x, y]) in bench.record(&targets[target], &mut bytes).centres.iter().enumerate() {
            writeln!(labels, "{segment},{step},{target},{x},{y}")?;
        }
    }
    fs::write(path, bytes)?;
    Ok(fs::write(path.with_extension("csv"), labels)?)
}
