//! `goldeye eval`: a model's scores, operations and energy on labelled data.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use goldeye_model::data::mix_seeds;
use goldeye_model::{Engine, Evaluation, MULTIPLY_ACCUMULATE_J, Model, evaluate};
use serde_json::{Value, json};

use crate::dataset::{self, DataArgs};
use crate::inference::Provenance;
use crate::output;
use crate::recipe_args::TriggerArgs;
use crate::weights::{DEFAULT_MODEL, Weights};

/// Keeps the bench's samples apart from those that `train` makes with the same seed.
const SEED_SPACE: u64 = 0xe7a1;
const REFERENCE_MM_PER_PIXEL: f64 = 0.5;

/// Scores a model on labelled recordings or the virtual bench, and counts its operations and energy.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A .safetensors file or a built-in name
    #[arg(long, value_name = "MODEL", default_value = DEFAULT_MODEL)]
    model: PathBuf,
    /// spike or candle
    #[arg(long, default_value_t)]
    engine: Engine,
    /// Fixes the bench's cameras, paths and noise
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// What a sensor pixel spans at the target [default: the bench's; 0.5 for simulated recordings; otherwise
    /// errors are given in pixels only]
    #[arg(long, value_name = "MM")]
    mm_per_pixel: Option<f64>,
    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    trigger: TriggerArgs,
}

pub fn run(args: Args) -> Result<()> {
    ensure!(args.mm_per_pixel.is_none_or(|mm| mm > 0.0 && mm.is_finite()), "--mm-per-pixel must be above 0");
    dataset::start_threads(args.data.threads)?;
    let weights = Weights::load(&args.model)?;
    let (model, recipe) = (&weights.model, weights.recipe(&args.trigger)?);
    let source = args.data.open(Some((&model.card().origin, &recipe)), false)?;
    let pixel_mm = args.mm_per_pixel.or(source.mm_per_pixel());
    let data = args.data.load(
        source,
        &recipe,
        mix_seeds(&[SEED_SPACE, args.seed]),
        &args.data.storage(std::env::temp_dir()),
    )?;
    let (simulated, evaluation) = (data.origin.simulated, evaluate(model, args.engine, &*data.samples)?);

    let mut report = report(model, &evaluation, pixel_mm.or(simulated.then_some(REFERENCE_MM_PER_PIXEL)));
    report["steps"] = data.steps.into();
    report["simulated"] = simulated.into();
    report["unvalidated"] = Provenance::new(Some(&weights), simulated).unvalidated.into();
    output::print(&if args.json { format!("{report:#}\n") } else { tables(&report)? })
}

fn report(model: &Model, evaluation: &Evaluation, pixel_mm: Option<f64>) -> Value {
    let Evaluation { samples, engine, image, blank, mean_image, track, activity } = evaluation;
    let (mut scores, pixels) = (json!(image), f64::from(model.card().recipe.region.width));
    for (name, share) in track.iter().flat_map(|track| [("track", track.track), ("motion", track.motion)]) {
        scores[format!("{name}_pixels")] = (share * pixels).into();
        if let Some(mm) = pixel_mm {
            scores[format!("{name}_mm")] = (share * pixels * mm).into();
        }
    }
    json!({
        "id": model.id(),
        "network": model.card().network.name(),
        "spiking": model.card().network.spiking,
        "engine": engine.name(),
        "samples": samples,
        "model": scores,
        "blank": blank,
        "mean_image": mean_image,
        "parameters": model.parameters(),
        "accumulates": activity.accumulates,
        "multiply_accumulates": activity.multiply_accumulates,
        "energy_mj": activity.energy_j() * 1e3,
        "dense_operations": activity.dense_operations,
        "dense_energy_mj": activity.dense_operations as f64 * MULTIPLY_ACCUMULATE_J * 1e3,
        "spike_rate": activity.spike_rate,
        "layers": activity.layers.iter().map(|layer| json!({ "name": layer.name, "rate": layer.rate })).collect::<Vec<_>>(),
    })
}

fn tables(report: &Value) -> Result<String> {
    let (mut text, number) = (String::new(), |value: &Value| value.as_f64().unwrap_or(f64::NAN));
    let word = |key: &str| report[key].as_str().unwrap_or_default();
    let kind = if report["simulated"] == true { "simulated" } else { "recorded" };
    writeln!(
        text,
        "{} {} on the {} engine: {} {kind} samples of {} steps",
        word("network"),
        word("id"),
        word("engine"),
        report["samples"],
        report["steps"]
    )?;
    if report["unvalidated"] == true {
        writeln!(text, "Unvalidated: these weights were trained on simulated data only.")?;
    }
    writeln!(text, "\n            scene SSIM   scene MSE   tile SSIM    tile MSE         IoU         PCC")?;
    for row in ["model", "blank", "mean_image"] {
        let cells = ["scene_ssim", "scene_mse", "tile_ssim", "tile_mse", "iou", "pcc"]
            .map(|key| format!("{:12.4}", number(&report[row][key])));
        writeln!(text, "{:10}{}", row.replace('_', " "), cells.concat())?;
    }
    let of = |key: String| report["model"][key].as_f64();
    if let Some((unit, (track, motion))) = ["mm", "pixels"]
        .into_iter()
        .find_map(|unit| Some((unit, of(format!("track_{unit}")).zip(of(format!("motion_{unit}")))?)))
    {
        writeln!(text, "\nTrack error {track:.3} {unit}; {motion:.3} without each segment's mean offset")?;
    }

    let millions = |key: &str| number(&report[key]) / 1e6;
    writeln!(text, "\nFor one sample  parameters (M)     ACs (M)    MACs (M)  energy (mJ)")?;
    for (name, accumulates, multiplies, energy) in [
        ("this model", millions("accumulates"), "multiply_accumulates", "energy_mj"),
        ("dense, all MACs", 0.0, "dense_operations", "dense_energy_mj"),
    ] {
        writeln!(
            text,
            "{name:16}{:14.3}{accumulates:12.2}{:12.2}{:13.4}",
            millions("parameters"),
            millions(multiplies),
            number(&report[energy])
        )?;
    }
    writeln!(text, "\n{:20}firing rate", "Layer")?;
    for layer in report["layers"].as_array().into_iter().flatten() {
        writeln!(
            text,
            "{:20}{:10.1}%",
            layer["name"].as_str().unwrap_or_default(),
            100.0 * number(&layer["rate"])
        )?;
    }
    writeln!(text, "{:20}{:10.1}%", "inputs, by fan-out", 100.0 * number(&report["spike_rate"]))?;
    Ok(text)
}
