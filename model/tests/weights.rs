//! The weights file, and the promise that stepping does not allocate.

use std::collections::HashMap;

use goldeye_model::{BUILTIN_MODELS, Card, Engine, Fingerprint, Model, Network, Runner};
use rand::prelude::*;
use safetensors::SafeTensors;
use serde_json::Value;

fn builtin() -> &'static [u8] {
    Model::builtin("transmission").unwrap()
}

fn small_paper() -> Model {
    let card = Model::from_bytes(builtin()).unwrap().card().clone();
    Model::untrained(Card { network: Network::preset("paper-small").unwrap(), ..card }, 1).unwrap()
}

/// A file with its metadata changed.
fn rewritten(file: &[u8], edit: impl Fn(&mut Value)) -> Vec<u8> {
    let text = &SafeTensors::read_metadata(file).unwrap().1.metadata().clone().unwrap()["goldeye"];
    let mut json = serde_json::from_str(text).unwrap();
    edit(&mut json);
    let metadata = HashMap::from([("goldeye".to_owned(), json.to_string())]);
    safetensors::serialize(SafeTensors::deserialize(file).unwrap().tensors(), Some(metadata)).unwrap()
}

/// The built-in file as another program would change it, which leaves out the checksum.
fn edited(edit: impl Fn(&mut Value)) -> Vec<u8> {
    rewritten(builtin(), |json| {
        json.as_object_mut().unwrap().remove("sha256");
        edit(json);
    })
}

#[test]
fn the_built_in_models_are_small_simulated_and_written_back_unchanged() {
    for bytes in BUILTIN_MODELS.iter().map(|name| Model::builtin(name).unwrap()) {
        let model = Model::from_bytes(bytes).unwrap();
        assert!(bytes.len() < 4_000_000 && model.card().origin.simulated);
        assert!(model.to_bytes() == bytes);
    }
}

#[test]
fn halving_rounds_the_synapses_and_nothing_else() {
    let full = small_paper().to_bytes();
    let half = small_paper().halved().unwrap();
    let bytes = half.to_bytes();
    assert!(bytes.len() < full.len() * 3 / 4 && Model::from_bytes(&bytes).unwrap().id() == half.id());
    let halves = SafeTensors::deserialize(&bytes).unwrap();
    for (name, tensor) in SafeTensors::deserialize(&full).unwrap().tensors() {
        let values = tensor.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
        let expected: Vec<u8> = match name.contains(".weight") {
            true => values.flat_map(|value| half::f16::from_f32(value).to_le_bytes()).collect(),
            false => tensor.data().to_vec(),
        };
        assert!(halves.tensor(&name).unwrap().data() == expected, "{name}");
    }
}

/// These files stand for all that users have stored in their format version. They are never rewritten.
#[test]
fn stored_models_open_whole() {
    for (name, network, grid) in [
        ("paper-small-transmission", "paper-small", "32x32"),
        ("paper-small-nmnist", "paper-small", "34x34"),
        ("paper-small-non-spiking-transmission", "paper-small", "32x32"),
        ("paper-transmission", "paper", "64x64"),
    ] {
        let bytes =
            std::fs::read(format!("{}/../models/{name}.safetensors", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let model = Model::from_bytes(&bytes).unwrap();
        assert_eq!((model.card().network.name(), &*model.card().recipe.grid.to_string()), (network, grid));
        assert!(model.to_bytes() == bytes);
    }
}

#[test]
fn the_paper_preset_has_as_many_parameters_as_its_pytorch_twin() {
    let mut card = small_paper().card().clone();
    (card.network, card.recipe.grid) = (Network::preset("paper").unwrap(), "64x64".parse().unwrap());
    assert_eq!(Model::untrained(card, 0).unwrap().parameters(), 3_661_124);
}

fn replaced(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let at = bytes.windows(old.len()).position(|window| window == old).unwrap();
    [&bytes[..at], new, &bytes[at + old.len()..]].concat()
}

#[test]
fn a_model_remembers_its_training_targets() {
    let targets = [7, 3, u32::MAX].map(Fingerprint);
    let model = small_paper().with_training_targets(targets).unwrap().halved().unwrap();
    let read = Model::from_bytes(&model.to_bytes()).unwrap();
    assert_eq!((read.training_targets(), read.id()), (&targets.into(), model.id()));
}

#[test]
fn formats_that_were_never_released_are_refused_by_name() {
    let released = include_bytes!("../../tests/data/released/weights/pursuit.safetensors");
    for version in 1..=3 {
        let error = Model::from_bytes(&rewritten(released, |json| json["format_version"] = version.into()))
            .unwrap_err();
        assert!(
            error
                .to_string()
                .contains(&format!("format {version} come from a build that was never released"))
        );
    }
}

#[test]
fn bad_files_are_refused_with_the_cause() {
    let full = small_paper().to_bytes();
    let with_end = |end: [u8; 4]| [&full[..full.len() - 4], &end].concat();
    for (bytes, cause) in [
        (vec![], "not a whole safetensors file"),
        (b"% evt 2.0\n% end\n".to_vec(), "not a whole safetensors file"),
        (builtin()[..builtin().len() - 1].to_vec(), "not a whole safetensors file"),
        (
            safetensors::serialize(SafeTensors::deserialize(builtin()).unwrap().tensors(), None).unwrap(),
            "no goldeye metadata",
        ),
        (rewritten(&with_end(f32::NAN.to_le_bytes()), |json| json["sha256"] = Value::Null), "not finite"),
        (rewritten(&with_end(1e30_f32.to_le_bytes()), |json| json["sha256"] = Value::Null), "out of range"),
        (with_end(0.125_f32.to_le_bytes()), "checksum"),
        (replaced(builtin(), b"\\\"bin_us\\\":10000", b"\\\"bin_us\\\":11000"), "checksum"),
        (edited(|json| json["card"]["network"]["tracks"] = false.into()), "the network needs"),
        (edited(|json| json["card"]["front_end"] = Value::Null), "needs a front end"),
        (
            edited(|json| json["card"]["front_end"]["pixels"]["lag"] = (-1).into()),
            "front_end.pixels.lag must be",
        ),
        (
            edited(|json| {
                drop(
                    json["card"]["network"]["architecture"]["pursuit"]["decoder"]
                        .as_array_mut()
                        .unwrap()
                        .pop(),
                )
            }),
            "no place for tensor \"decoder.dense2",
        ),
        (edited(|json| json["format_version"] = 6.into()), "format version 6"),
        (edited(|json| json["card"]["recipe"]["bin_us"] = 0.into()), "bin length"),
        (
            edited(|json| json["card"]["network"]["architecture"]["pursuit"]["decoder"][0] = 7.into()),
            "the network needs",
        ),
        (
            edited(|json| json["card"]["network"]["architecture"]["pursuit"]["decoder"][0] = u64::MAX.into()),
            "width must be",
        ),
    ] {
        let message = Model::from_bytes(&bytes).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    let unsigned = Model::from_bytes(&edited(|_| {})).unwrap();
    assert_eq!(unsigned.id(), Model::from_bytes(builtin()).unwrap().id());
}

#[test]
fn no_change_to_the_header_panics() {
    let mut rng = StdRng::seed_from_u64(11);
    let clean = rewritten(&small_paper().to_bytes(), |json| json["sha256"] = Value::Null);
    let card_end = clean.windows(6).position(|window| window == b"sha256").unwrap();
    let mut accepted = 0;
    for _ in 0..300 {
        let mut bytes = clean.clone();
        bytes[rng.random_range(0..card_end)] = *b"0123456789-.e\"".choose(&mut rng).unwrap();
        if let Ok(model) = Model::from_bytes(&bytes) {
            let estimate = Runner::new(&model, Engine::Spike, 1)
                .unwrap()
                .step(&vec![u32::MAX; model.card().bin_len()])
                .unwrap();
            assert!((0.0..=1.0).contains(&estimate.x));
            accepted += 1;
        }
    }
    assert!((1..200).contains(&accepted), "{accepted}");
}

#[test]
fn stepping_does_not_allocate_stays_in_range_and_starts_afresh_after_a_reset() {
    let built_in =
        BUILTIN_MODELS.iter().map(|name| Model::from_bytes(Model::builtin(name).unwrap()).unwrap());
    for model in built_in.chain([small_paper()]) {
        let mut rng = StdRng::seed_from_u64(12);
        let mut runner = Runner::new(&model, Engine::Spike, 2).unwrap();
        let bins: Vec<Vec<u32>> = (0..50)
            .map(|step| (0..2048).map(|_| rng.random::<u32>() >> [26, 31, 0][step / 20]).collect())
            .collect();
        let mut run = || {
            runner.reset();
            assert!(!runner.step(&[0; 2048]).unwrap().present);
            bins.iter().fold(0.0, |digest, bin| {
                let estimate = runner.step(bin).unwrap();
                assert!(
                    runner
                        .image()
                        .iter()
                        .chain([&estimate.x, &estimate.y])
                        .all(|value| (0.0..=1.0).contains(value))
                );
                digest + f64::from(estimate.x + runner.image()[400]) + runner.activity().spike_rate
            })
        };
        assert_eq!(allocation_counter::measure(|| assert_eq!(run(), run())).count_total, 0);
    }
}
