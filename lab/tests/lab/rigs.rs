//! From a recording on a flawed virtual bench to a model that sees through it.

use std::ops::Range;
use std::path::Path;

use goldeye_io::progress::Silent;
use goldeye_lab::bench_report::BenchReport;
use goldeye_lab::dataset::DataOptions;
use goldeye_lab::fitting::{FitOptions, fit};
use goldeye_lab::scoring::{ScoringOptions, score};
use goldeye_lab::simulation::Simulation;
use goldeye_model::{Engine, Model, Runner};
use goldeye_numerics::score::track_scores;
use goldeye_optics::{Bench, Geometry, Rig, Settings, Targets};
use goldeye_train::SettingsChanges;

fn record(settings: &Settings, path: &Path, shown: Range<usize>) -> DataOptions {
    let simulation = Simulation::of_demo_digits(settings.clone(), shown);
    simulation.save(path, Some(&path.with_extension("csv")), false, &Silent).unwrap();
    DataOptions { recordings: vec![path.into()], targets: Some("demo".into()), ..DataOptions::default() }
}

/// A built-in model fine-tuned on 90 targets, and the options that score it on 40 others.
fn tuned(name: &str, settings: &Settings, folder: &Path) -> (Model, ScoringOptions) {
    let parent = Model::from_bytes(Model::builtin(name).unwrap()).unwrap();
    let options = FitOptions {
        data: record(settings, &folder.join("training.raw"), 0..90),
        parent: Some(&parent),
        settings: SettingsChanges { epochs: Some(10), draws: Some(20), ..SettingsChanges::default() },
        ..FitOptions::default()
    };
    let model = Model::from_bytes(&fit(&options, &Silent).unwrap().model.to_bytes()).unwrap();
    (
        model,
        ScoringOptions {
            data: record(settings, &folder.join("check.raw"), 90..130),
            ..ScoringOptions::default()
        },
    )
}

#[test]
fn a_moving_target_is_seen_through_the_lab_rig() {
    let folder = tempfile::tempdir().unwrap();
    let settings = Rig::Lab.apply(Settings::default());
    let (model, check) = tuned("transmission", &settings, folder.path());
    let report = BenchReport::of(&model).unwrap().json();
    assert!(report["used"] == true && report["poor_fit"] == false, "{report}");
    assert!((report["beam_radius"].as_f64().unwrap() - 30.0).abs() < 6.0, "{report}");
    // The blob itself moves a tenth less than its target.
    let recipe = &model.card().recipe;
    assert!((recipe.calibration.unwrap().mm_per_pixel(recipe.region) - 0.5).abs() < 0.02, "{recipe:?}");

    let scores = score(&model, &check, &Silent).unwrap().json();
    let figure = |name: &str| scores["model"][name].as_f64().unwrap();
    assert!(figure("iou") > 0.63 && figure("track_mm") < 0.62 && figure("motion_mm") < 0.25, "{scores}");
    assert_eq!(scores["drift"]["drifted"], 0);

    // A long segment, and one whose start was missed. Neither allocates.
    let long = Bench::new(&Settings { frames: 300, ..settings }, 0, 1).unwrap();
    let (shown, counts) = long.count(&Targets::demo()[140], recipe.grid);
    let counts: Vec<u32> = counts.into_iter().map(|count| count as u32).collect();
    let mut runner = Runner::new(&model, Engine::Spike, 1).unwrap();
    for first in [0, 30] {
        let mut track = Vec::with_capacity(300);
        let allocations = allocation_counter::measure(|| {
            runner.reset();
            track.extend(
                counts.chunks(2048).skip(first).map(|bin| runner.step(bin).unwrap()).map(|at| [at.x, at.y]),
            );
        });
        let error_mm = 64.0 * track_scores(&track[150 - first..], &shown.centres[150..]).track;
        assert!(
            error_mm < 1.5 && allocations.count_total == 0,
            "from step {first}: {error_mm} mm, {allocations:?}"
        );
    }
}

#[test]
fn a_still_target_is_seen_under_an_uneven_lamp_and_refresh_flashes() {
    let folder = tempfile::tempdir().unwrap();
    let (model, check) =
        tuned("reflection", &Rig::Lab.apply(Settings::new(Geometry::Reflection)), folder.path());
    assert_eq!(BenchReport::of(&model).unwrap().json()["used"], true);
    let scores = score(&model, &check, &Silent).unwrap().json();
    assert!(scores["model"]["iou"].as_f64().unwrap() > 0.3, "{scores}");
}
