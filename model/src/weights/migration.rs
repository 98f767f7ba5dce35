//! Brings released files to the present format. No other module knows that there were others.
//!
//! Released are format 4, and `paper` networks of format 1.

use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use super::container::Container;
use super::{CHECKPOINT_PREFIX, FORMAT_VERSION, Kind, damaged};
use crate::error::{ModelError, Result};

/// The tensors of the front end, as format 4 names them and as they are named now.
const RENAMED: [(&str, &str); 13] = [
    ("whitening.mean", "projection.mean"),
    ("whitening.basis", "projection.basis"),
    ("eye.template", "reference.template"),
    ("eye.camera", "fixed_pattern.known"),
    ("eye.centring", "reference.centring"),
    ("eye.least_likeness", "reference.least_correlation"),
    ("eye.centres", "reference.centres"),
    ("eye.metrics", "reference.metrics"),
    ("eye.usual", "drift.usual"),
    ("eye.blur", "drift.blur"),
    ("eye.size", "drift.size"),
    ("eye.course_centre", "drift.time_course_centre"),
    ("eye.course_metric", "drift.time_course_metric"),
];

/// A checkpoint of format 4 names a built-in parent by the id that it had then.
const BUILTIN_IDS: [(&str, &str); 2] =
    [("4dbefb3c6946932a", "transmission"), ("861ead58e47f66ae", "reflection")];

/// The file without what a checkpoint adds, as its release wrote it. A model's id is that of these bytes.
pub(super) fn released_file(container: &Container) -> Vec<u8> {
    let mut plain = container.clone();
    plain.tensors.retain(|name, _| !name.starts_with(CHECKPOINT_PREFIX));
    plain.metadata.checkpoint = None;
    plain.metadata.sha256 = Some(plain.digest(""));
    plain.to_bytes()
}

pub(super) fn migrate(container: &mut Container) -> Result<()> {
    // Its checksum was of the tensors alone.
    container.verify(&container.digest(""))?;
    let version = container.metadata.format_version;
    container.metadata.format_version = FORMAT_VERSION;
    if container.metadata.kind == Kind::Speckle {
        return Ok(());
    }

    let has_known_camera =
        container.tensors.get("eye.camera").is_some_and(|tensor| tensor.bytes.iter().any(|&byte| byte != 0));
    for (then, now) in RENAMED {
        if let Some(tensor) = container.tensors.remove(then) {
            container.tensors.insert(now.to_owned(), tensor);
        }
    }

    let mut card: Value = serde_json::from_str(container.metadata.card.get()).map_err(damaged)?;
    let network = card.get_mut("network").ok_or_else(|| damaged("its card has no network"))?;
    let tracks = network["tracks"] == true;
    let has_front_end = migrate_network(network, version)?;
    card["front_end"] =
        if has_front_end { front_end_of_format_4(tracks, has_known_camera) } else { Value::Null };
    container.metadata.card = to_raw_value(&card).map_err(damaged)?;

    if let Some(text) = &mut container.metadata.checkpoint {
        let mut checkpoint: Value = serde_json::from_str(text.get()).map_err(damaged)?;
        if version != 4 {
            return Err(ModelError::NeverReleased { version });
        }
        if let Some(network) = checkpoint.pointer_mut("/terms/network") {
            migrate_network(network, version)?;
        }
        if let Some(parent) = checkpoint.pointer_mut("/terms/parent")
            && let Some((_, name)) = BUILTIN_IDS.iter().find(|(id, _)| parent == id)
        {
            *parent = json!(name);
        }
        *text = to_raw_value(&checkpoint).map_err(damaged)?;
    }
    Ok(())
}

/// Takes out the flags that told generations of the front end apart. Returns whether the network has a front end.
fn migrate_network(network: &mut Value, version: u32) -> Result<bool> {
    let take = |object: &mut Value, flag| {
        object.as_object_mut().and_then(|map| map.remove(flag)) == Some(json!(true))
    };
    let [watches, dwells, evens] = ["watches", "dwells", "evens"].map(|flag| take(network, flag));
    let is_of_format_4 = version == 4 && watches && if network["tracks"] == true { evens } else { dwells };
    let image_decay: f32 = if network["spiking"] == true { 0.8 } else { 0.7 };
    let is_released = match network.pointer_mut("/architecture/pursuit") {
        Some(pursuit) if pursuit.is_object() => {
            pursuit["image_decay"] = json!(image_decay);
            take(pursuit, "counts") && is_of_format_4
        }
        // Fine-tuning a `paper` network of format 1 gave one of format 4 with no front end.
        _ => is_of_format_4 || (!watches && [1, 4].contains(&version)),
    };
    if is_released { Ok(watches) } else { Err(ModelError::NeverReleased { version }) }
}

/// The constants that format 4 left to the program. They must never change.
fn front_end_of_format_4(tracks: bool, has_known_camera: bool) -> Value {
    let firmness: f32 = if has_known_camera { 400.0 } else { 1.0 };
    json!({
        "pixels": { "lag": 0.47, "few_events": 0.0625, "noise_events": 0.01 },
        "fixed_pattern": { "gain": 0.057 * firmness, "mismatch": firmness, "offset": 10.0 },
        "registration": {
            "max_move_cells": 1.5,
            "response_prior": 0.1,
            "max_recentring_cells": 2.0,
        },
        "free_run": {
            "one_sided": 0.5,
            "going_share": 0.0,
            "slow_cells": 1.0,
            "free_offset": 0.1,
            "search_steps": 8,
            "search_decay": 0.7,
            "found": 0.1,
            "levelling": 0.2,
            "max_levelling": 0.004,
            "settling_steps": 120,
        },
        "still": { "fading": 0.8, "mean_taken": 0.5, "usual_duty": 0.5, "faint": 0.25 },
        "verdict": { "dark": 0.125, "no_target": 12.0, "shared_alarm": if tracks { 0.7 } else { 0.4 } },
    })
}
