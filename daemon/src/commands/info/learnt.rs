//! What `info` says of a data set and of a model.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use goldeye_events::{Downsampling, Edge, Recipe};
use goldeye_lab::dataset::set::Sets;
use goldeye_lab::weights;
use goldeye_model::weights::Description as Card;
use goldeye_model::{Model, ModelError, ModelOf, Origin, TileFormat};
use serde_json::{Value, json};

use super::{Description, Sections};
use crate::progress::Stderr;

/// Reads every sample, so that a damaged set is refused.
pub fn data_set(path: &Path) -> Result<Description> {
    let sets = Sets::open(&[path.into()])?;
    let about = sets.about().clone();
    let data = sets.load(&about.recipe, None, usize::MAX, &Stderr)?;
    let samples = data.identities.len();
    let mut tiles = BTreeSet::new();
    for index in 0..samples {
        let tile = data.samples.sample(index, 0)?.tile;
        tiles.insert(tile.iter().map(|level| (255.0 * level).round() as u8).collect::<Vec<_>>());
    }
    let recordings: BTreeSet<&str> = data.identities.iter().map(|identity| &*identity.recording).collect();
    let mut json = json!(about);
    json["format"] = "data set".into();
    json["samples"] = samples.into();
    json["distinct_targets"] = tiles.len().into();
    json["recordings"] = json!(recordings);
    let positions = if about.has_positions { "with" } else { "without" };
    let mut sections = vec![
        ("Format", vec![format_of("data set", &about.origin)]),
        ("Samples", vec![format!("{samples} of {} steps, {positions} positions", about.steps)]),
        ("Targets", vec![format!("{} distinct, of {}", tiles.len(), tile(about.tile))]),
        ("From", recordings.into_iter().map(String::from).collect()),
    ];
    sections.extend(recipe(&about.recipe));
    sections.extend(origin(&about.origin));
    Ok(Description::new(&json, sections))
}

/// A weights file, a checkpoint or a built-in model.
pub fn model(name: &Path) -> Result<Description> {
    let describe = |bytes: Vec<u8>| match Model::from_bytes(&bytes) {
        Err(ModelError::NotForEvents) => Ok(speckle_model(&ModelOf::from_bytes(&bytes)?)),
        model => Ok(event_model(&model?)),
    };
    Ok(match weights::builtin(name).filter(|_| !name.exists()) {
        Some(bytes) => describe(bytes.into())?,
        None => weights::read_file(name, describe)?,
    })
}

fn event_model(model: &Model) -> Description {
    let card = model.card();
    let network = &card.network;
    let mut json = any_model("model", model);
    json["preset"] = network.name().into();
    let kind = if network.spiking { "spiking" } else { "non-spiking" };
    let tracker = if network.tracks { "with" } else { "without" };
    let mut training = vec![format!("on samples of {} steps", card.steps)];
    if let targets @ 1.. = model.training_targets().len() {
        training.push(format!("on {targets} distinct targets"));
    }
    training.extend(card.used_bench().map(|_| "on a bench that it measured, and corrects for".into()));
    let mut sections = vec![
        ("Format", vec![format_of("model", &card.origin)]),
        ("Id", vec![model.id().into()]),
        (
            "Network",
            vec![format!(
                "{}, {kind}, {tracker} a tracker; {} parameters",
                network.name(),
                model.parameters()
            )],
        ),
        ("Images", vec![tile(card.tile)]),
        ("Trained", training),
    ];
    sections.extend(recipe(&card.recipe));
    sections.extend(origin(&card.origin));
    Description::new(&json, sections)
}

fn speckle_model(model: &goldeye_speckle::Model) -> Description {
    let card = model.card();
    let size = |[height, width]: [usize; 2]| format!("{width}x{height}");
    let crop = card.crop.map(|side| format!("of which it sees the central {side}x{side}"));
    let mut sections = vec![
        ("Format", vec![format_of("speckle model", &card.origin)]),
        ("Id", vec![model.id().into()]),
        ("Network", vec![format!("{}; {} parameters", card.preset, model.parameters())]),
        (
            "Linear",
            card.linear
                .iter()
                .map(|linear| format!("from {} to {}", size(linear.seen), size([linear.side; 2])))
                .collect(),
        ),
        ("Frames", [size(card.frame)].into_iter().chain(crop).collect()),
        ("Objects", vec![size(card.object)]),
    ];
    sections.extend(origin(&card.origin));
    Description::new(&any_model("speckle model", model), sections)
}

/// The card, and what else a weights file holds.
fn any_model<C: Card>(format: &str, model: &ModelOf<C>) -> Value {
    let mut json = json!(model.card());
    json["format"] = format.into();
    json["id"] = model.id().into();
    json["parameters"] = model.parameters().into();
    json["training_targets"] = model.training_targets().len().into();
    json
}

fn format_of(name: &str, origin: &Origin) -> String {
    format!("{name}{}", if origin.simulated { ", simulated" } else { "" })
}

fn tile(TileFormat { size, grey_levels }: TileFormat) -> String {
    format!("{size}x{size} in {grey_levels} grey levels")
}

fn recipe(recipe: &Recipe) -> Sections {
    let Recipe { sensor, region, grid, bin_us, delay_us, trigger, filters, .. } = recipe;
    let edge = if trigger.edge == Edge::Falling { ", from the falling edge" } else { "" };
    let mut steps = vec![format!("{bin_us} us, from {delay_us} us after the edge, on a grid of {grid}")];
    if let Downsampling::InsectEye { threshold } = recipe.downsampling {
        steps.push(format!("through an insect eye with the threshold {threshold}"));
    }
    let filters = [
        (!filters.hot_pixels.is_empty()).then(|| format!("{} hot pixels", filters.hot_pixels.len())),
        filters.activity_us.map(|us| format!("activity within {us} us")),
        filters.contrast.map(|contrast| format!("contrast within {} us", contrast.threshold_us)),
        filters.anti_flicker.map(|band| format!("anti-flicker from {} to {} Hz", band.min_hz, band.max_hz)),
    ];
    let scale = if recipe.calibration.is_some() { ", with a scale in mm" } else { "" };
    vec![
        ("Sensor", vec![format!("{sensor}, region {region}{scale}")]),
        ("Steps", steps),
        ("Segments", vec![format!("{}{edge}", trigger.segments)]),
        ("Filters", filters.into_iter().flatten().collect()),
    ]
}

fn origin(origin: &Origin) -> Sections {
    let line = |text: &Option<String>| text.iter().cloned().collect();
    vec![
        ("Bench", line(&origin.bench)),
        ("Camera", line(&origin.camera)),
        ("Biases", origin.biases.iter().map(|(name, value)| format!("{name} {value}")).collect()),
        ("Medium", line(&origin.medium)),
        ("Parent", line(&origin.parent)),
        ("Command", origin.command.lines().map(String::from).collect()),
    ]
}
