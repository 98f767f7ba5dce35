//! From a labelled recording to a data set, a trained model and its scores, with the libraries alone.
//!
//! ```text
//! cargo run --release -p goldeye-lab --example recording_to_model
//! ```
//!
//! The virtual bench stands in for a lab. For your own, name its recordings and targets in [`data`].

use std::error::Error;
use std::path::PathBuf;

use goldeye_io::progress::Silent;
use goldeye_lab::dataset::DataOptions;
use goldeye_lab::dataset::set::{self, SetOptions};
use goldeye_lab::fitting::{FitOptions, NetworkOptions, fit};
use goldeye_lab::scoring::{Method, ScoringOptions, score};
use goldeye_lab::simulation::Simulation;
use goldeye_optics::Settings;
use goldeye_train::SettingsChanges;

fn data(file: PathBuf) -> DataOptions {
    DataOptions { recordings: vec![file], targets: Some("demo".into()), ..DataOptions::default() }
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let [training, check, gset] =
        ["training.raw", "check.raw", "training.gset"].map(|name| folder.path().join(name));
    for (path, shown) in [(&training, 0..160), (&check, 160..190)] {
        let simulation = Simulation::of_demo_digits(Settings { frames: 6, ..Settings::default() }, shown);
        simulation.save(path, Some(&path.with_extension("csv")), false, &Silent)?;
    }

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
