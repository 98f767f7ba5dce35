//! Whole runs on a toy diffuser.

use goldeye_model::ModelError;
use goldeye_model::net::Role;
use goldeye_model::testing::{lively_weights, noise};
use goldeye_model::weights::Description;
use goldeye_numerics::score::pcc;
use goldeye_train::data::Storage;
use goldeye_train::testing::{Script, storage};
use goldeye_train::{
    Alone, Device, GradientRequest, Objective, Result, Schedule, Settings, Stage, TrainError,
};
use rand::prelude::*;

use super::*;
use crate::linear::Regression;
use crate::reconstructor::UNetObjective;
use crate::resize::Resizer;

const FRAME: [usize; 2] = [16, 24];
const OBJECT: [usize; 2] = [10, 12];

/// Each of six blocks is lit or dark, and adds its own random field to the light.
fn pair(index: usize) -> Pair {
    pair_behind(1, index)
}

fn pair_behind(diffuser: u64, index: usize) -> Pair {
    let lit = |block: usize| ((index % 63 + 1) >> block & 1) as f32;
    let mut rng = StdRng::seed_from_u64(diffuser);
    let mut part = || (0..6).map(|block| lit(block) * rng.random_range(-1.0..1.0)).sum::<f32>();
    let frame = (0..16 * 24).map(|_| part().powi(2) + part().powi(2)).collect();
    (frame, (0..120).map(|pixel| 255.0 * lit(pixel / 60 * 3 + pixel % 12 / 4)).collect())
}

fn is_close(a: &[f32], b: &[f32], tolerance: f32) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| (a - b).abs() < tolerance)
}

fn card() -> Card {
    Card { network: UNet { side: 8, widths: vec![16, 16, 32] }, ..Card::new("small", FRAME, OBJECT).unwrap() }
}

fn settings(epochs: u64) -> Settings {
    Settings { epochs, batch: 24, group: 8, learning_rate: 0.01, ..card().settings(1, storage()) }
}

fn train(settings: &Settings, resume: Option<&[u8]>, script: &mut Script) -> Result<Model> {
    let pairs = Pairs::gather(&card(), settings, 126, &|index| Ok(pair(index)), &mut Script::default())?;
    let job =
        Job { card: card(), parent: None, resume, pairs: &pairs, settings, ranks: &Alone, allow_poor: true };
    Ok(job.train(script)?.model)
}

#[test]
fn it_learns_and_neither_exposure_nor_device_changes_the_images() {
    let model = train(&settings(40), None, &mut Script::default()).unwrap();
    let model = Model::from_bytes(&model.to_bytes()).unwrap();
    let (frames, objects): (Vec<_>, Vec<_>) = (0..62).map(pair).unzip();
    let images = Reconstructor::new(&model, Device::Cpu, 3).unwrap().run(&frames).unwrap();
    let score =
        images.iter().zip(&objects).map(|(made, object)| pcc(&made.image, object)).sum::<f64>() / 62.0;
    assert!(score > 0.9, "{score}");

    let brighter: Vec<Vec<f32>> =
        frames.iter().map(|frame| frame.iter().map(|pixel| 900.0 * pixel + 64.0).collect()).collect();
    let others = Reconstructor::new(&model, Device::Candle, 1).unwrap().run(&brighter).unwrap();
    assert!(images.iter().zip(others).all(|(a, b)| is_close(&a.image, &b.image, 1e-3)));
}

#[test]
fn threads_spilling_and_interruptions_change_neither_the_result_nor_the_early_stop() {
    // At this rate the held-out loss soon stops falling.
    let plain =
        Settings { schedule: Schedule::Plateau, learning_rate: 0.3, validation: Some(102), ..settings(500) };
    let mut unbroken = Script::default();
    let expected = train(&plain, None, &mut unbroken).unwrap();
    assert!((11..300).contains(&unbroken.batches), "{}", unbroken.batches);

    let spilling = Settings { threads: 3, storage: Storage { memory_bytes: 9000, ..storage() }, ..plain };
    let mut checkpoint = None;
    let mut batches = 0;
    let resumed = loop {
        let mut script = Script { patience: Some(3), ..Script::default() };
        let result = train(&spilling, checkpoint.as_deref(), &mut script);
        batches += script.batches;
        match result {
            Err(TrainError::Interrupted) => checkpoint = script.checkpoint,
            result => break result.unwrap(),
        }
    };
    assert_eq!((resumed.id(), batches), (expected.id(), unbroken.batches));

    let other = Settings { schedule: Schedule::Cosine, ..spilling };
    let refusal = train(&other, checkpoint.as_deref(), &mut Script::default()).unwrap_err();
    assert!(refusal.to_string().contains("its schedule was \"plateau\""), "{refusal}");
}

#[test]
fn the_score_is_of_new_objects_and_neither_shuffled_pairs_nor_a_bad_fine_tuning_pass() {
    let run = |settings: &Settings, parent, read: &(dyn Fn(usize) -> Pair + Sync)| {
        let pairs = &Pairs::gather(&card(), settings, 126, &|index| Ok(read(index)), &mut Script::default())?;
        Job { card: card(), parent, resume: None, pairs, settings, ranks: &Alone, allow_poor: false }
            .train(&mut Script::default())
    };
    let trained = run(&settings(40), None, &pair).unwrap();
    // Each of the 63 objects is shown twice.
    assert_eq!(
        (trained.scores.objects(), trained.scores.frames, trained.model.training_targets().len()),
        (20, 40, 43)
    );
    assert!(trained.is_test && trained.scores.beats_mean_image == Some(true));
    assert!(!run(&Settings { known_targets: true, ..settings(20) }, None, &pair).unwrap().is_test);

    let mut order: Vec<usize> = (0..126).collect();
    order.shuffle(&mut StdRng::seed_from_u64(2));
    let refusal = run(&settings(10), None, &|index| (pair(order[index]).0, pair(index).1)).unwrap_err();
    assert!(refusal.to_string().contains("does not beat the mean image"), "{refusal}");

    let tuned = run(&Settings { learning_rate: 0.5, ..settings(1) }, Some(&trained.model), &pair).unwrap();
    assert!(tuned.keeps_parent && tuned.is_test && tuned.model.weights == trained.model.weights);
}

/// The pair with a camera's noise.
fn noisy(diffuser: u64, index: usize) -> Pair {
    let (frame, object) = pair_behind(diffuser, index);
    let mut rng = StdRng::seed_from_u64(index as u64);
    (frame.iter().map(|pixel| pixel + rng.random_range(0.0..1.5)).collect(), object)
}

fn refined(pairs: usize) -> Card {
    Card { network: UNet { side: 12, widths: vec![16, 16] }, ..Card::new("refined", FRAME, OBJECT).unwrap() }
        .with_linear(pairs)
}

#[test]
fn cross_estimates_equal_those_of_a_regression_without_the_group() {
    // Fewer pairs than a frame has pixels, and more.
    for count in [126, 504] {
        let card = refined(count);
        let linear = card.linear.unwrap();
        let script = &mut Script::default();
        let pairs = Pairs::gather(&card, &settings(1), count, &|index| Ok(noisy(1, index)), script).unwrap();
        let all: Vec<usize> = (0..count).collect();
        let (left_out, others): (Vec<usize>, Vec<usize>) = all.iter().partition(|&index| index % 63 == 20);
        let regression = Regression::new(&pairs, linear, &all, script).unwrap();
        let without = Regression::new(&pairs, linear, &others, script).unwrap();
        let tuning = without.tune(&left_out).unwrap();
        let mut compared = 0;
        let compare = |index, estimate: Vec<f32>| {
            if left_out.contains(&index) {
                let expected =
                    without.inverse(tuning).estimates(&[pairs.get_for_linear(index)?.0]).remove(0).object;
                // The ridge is a share of the mean variance, which the group changes a little.
                assert!(is_close(&estimate, &expected, 0.005), "{estimate:?} {expected:?}");
                compared += 1;
            }
            Ok(())
        };
        regression.cross_estimates(tuning, |index| index % 63, script, compare).unwrap();
        assert_eq!(compared, count / 63);
    }
}

#[test]
fn refining_beats_the_linear_inverse_resumes_and_doubts_other_light() {
    let card = refined(126);
    let settings = &Settings { epochs: 15, ..card.settings(1, storage()) };
    let pairs =
        &Pairs::gather(&card, settings, 126, &|index| Ok(noisy(1, index)), &mut Script::default()).unwrap();
    let run = |resume: Option<&[u8]>, script: &mut Script| {
        Job { card: card.clone(), parent: None, resume, pairs, settings, ranks: &Alone, allow_poor: false }
            .train(script)
    };
    let Trained { model, scores, is_test, .. } = run(None, &mut Script::default()).unwrap();
    assert!(is_test && scores.mse.model.mean < 0.8 * scores.mse.linear.unwrap(), "{scores:?}");
    assert!(scores.mse.linear < Some(0.25 * scores.mse.mean_image), "{scores:?}");
    assert_eq!(model.training_targets().len(), 63, "the linear inverse has learnt the held-out ones too");

    let mut broken = Script { patience: Some(20), ..Script::default() };
    assert!(matches!(run(None, &mut broken), Err(TrainError::Interrupted)));
    let checkpoint = broken.checkpoint.unwrap();
    assert_eq!(run(Some(&checkpoint), &mut Script::default()).unwrap().model.id(), model.id());
    assert!(Reconstructor::new(&Model::from_bytes(&checkpoint).unwrap(), Device::Cpu, 1).is_err());

    let model = Model::from_bytes(&model.to_bytes()).unwrap();
    let doubtful = |frames: Vec<Vec<f32>>| {
        let made = Reconstructor::new(&model, Device::Cpu, 2).unwrap().run(&frames).unwrap();
        made.iter().filter(|made| made.doubt.unwrap() > 1.0).count()
    };
    let behind = |diffuser| (1000..1040).map(|index| noisy(diffuser, index).0).collect();
    assert_eq!([doubtful(behind(1)), doubtful(behind(2))], [0, 40]);
    let dark = noise(16 * 24, &mut StdRng::seed_from_u64(4));
    assert_eq!(doubtful(vec![dark, vec![0.0; 16 * 24], vec![255.0; 16 * 24]]), 3);
}

#[test]
fn each_tensor_s_gradient_of_the_loss_matches_finite_differences() {
    let mut rng = StdRng::seed_from_u64(3);
    let graph = card().describe().unwrap();
    let weights = lively_weights(&graph, &mut rng);
    let pairs = [0, 1, 2].map(|_| (noise(64, &mut rng), noise(120, &mut rng)));
    let mut reconstructor = UNetObjective::new(&card(), &graph, Device::Cpu).unwrap();
    let mut run = |weights: &[f32]| {
        let mut gradient = vec![0.0; weights.len()];
        let wanted = Some(GradientRequest { gradient: &mut gradient, scale: 1.0 });
        (reconstructor.run(weights, Stage::Image, &pairs, wanted).unwrap().loss, gradient)
    };
    let gradient = run(&weights).1;
    for tensor in
        graph.layout.tensors.iter().filter(|tensor| !matches!(tensor.role, Role::Mean | Role::Variance))
    {
        let length = gradient[tensor.slot.clone()].iter().map(|slope| slope * slope).sum::<f32>().sqrt();
        // Along the gradient, the loss rises by its length. ReLU has kinks, so three step sizes are tried.
        let errors = [2e-2, 4e-3, 1e-3].map(|step: f32| {
            let [up, down] = [step, -step].map(|step| {
                let mut moved = weights.clone();
                tensor.slot.clone().for_each(|index| moved[index] += step * gradient[index] / length);
                run(&moved).0
            });
            ((up - down) as f32 / (2.0 * step * length) - 1.0).abs()
        });
        assert!(errors.iter().any(|&error| error < 0.02), "{}: {errors:?}", tensor.name);
    }
}

#[test]
fn a_model_of_the_other_kind_is_refused_by_name() {
    let speckle = Model::untrained(card(), 0).unwrap().to_bytes();
    assert!(matches!(goldeye_model::Model::from_bytes(&speckle), Err(ModelError::NotForEvents)));
    let events = goldeye_model::Model::builtin("transmission").unwrap();
    assert!(matches!(Model::from_bytes(events), Err(ModelError::NotForSpeckle)));
}

#[test]
fn frames_are_cropped_and_averaged_and_logits_interpolated() {
    let ramp: Vec<f32> = (0..16 * 24).map(|pixel| (pixel % 24) as f32).collect();
    let first_row = |crop| Resizer::of_frames(&Card { crop, ..card() }).of(&ramp).unwrap()[..3].to_vec();
    for (found, expected) in [
        (first_row(None), [1.0, 4.0, 7.0]),
        (first_row(Some(8)), [8.0, 9.0, 10.0]),
        (first_row(Some(4)), [10.0, 10.25, 10.75]),
    ] {
        assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5), "{found:?}");
    }
    assert_eq!(Resizer::of_frames(&card()).standardised(&[0.7; 16 * 24]).unwrap(), [0.0; 64]);
    assert_eq!(Card { object: [768, 1024], ..card() }.image(), [192, 256]);
}
