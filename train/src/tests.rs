//! Whole runs on a toy problem.

use std::sync::{Barrier, Mutex};

use goldeye_model::net::{Activation, Architecture, Role};
use goldeye_model::testing::{card, lively_weights, noise, tiny_paper, tiny_pursuit};
use goldeye_model::{Engine, Model, Network, Paper};
use rand::prelude::*;

use crate::data::Samples;
use crate::evaluate::evaluate;
use crate::objective::{Example, SpikingObjective};
use crate::testing::{Bars, Script, storage};
use crate::*;

fn settings(epochs: u64, draws: u64) -> Settings {
    let usual = Settings::new(&Network::preset("pursuit").unwrap(), 1, storage());
    Settings {
        epochs,
        batch: 12,
        group: 4,
        draws: Some(draws),
        learning_rate: 0.01,
        validation: Some(24),
        known_targets: true,
        ..usual
    }
}

fn job<'a>(architecture: &Architecture, settings: &'a Settings) -> Job<'a> {
    Job {
        card: card(architecture.clone(), [12, 12], 4),
        parent: None,
        resume: None,
        samples: &Bars(60),
        settings,
        ranks: &Alone,
    }
}

fn train(job: Job) -> Model {
    job.train(&mut Script::default()).unwrap().model
}

fn wider_paper() -> Architecture {
    Architecture::Paper(Paper { tracker: [8, 16, 16, 32, 64, 32], coarse: [8, 8, 16, 16], refine: [4; 4] })
}

#[test]
fn both_networks_and_their_twins_learn_and_the_engines_agree() {
    for (architecture, settings) in [(tiny_pursuit(), settings(6, 20)), (wider_paper(), settings(80, 1))] {
        for spiking in [true, false] {
            let mut job = job(&architecture, &settings);
            job.card.network.spiking = spiking;
            let model = train(job);
            let [spike, candle] =
                [Engine::Spike, Engine::Candle].map(|engine| evaluate(&model, engine, &Bars(100)).unwrap());
            let name = model.card().network.name();
            let tiles = (0..100).map(|index| Bars(100).sample(index, 0).unwrap().tile);
            let mean = crate::data::mean_tile(tiles.clone());
            let guessing = tiles.map(|tile| goldeye_numerics::score::iou(&mean, &tile)).sum::<f64>() / 100.0;
            assert!(spike.image.iou > 0.8 && guessing < 0.65, "{name}: {:?}", spike.image);
            assert!(spike.track.unwrap().track < 0.08, "{name}: {:?}, and guessing gives 0.15", spike.track);
            assert!(
                (spike.image.iou - candle.image.iou).abs() < 0.01,
                "{name}: {:?} {:?}",
                spike.image,
                candle.image
            );
            // Not `spike_rate`, which also counts faint analog inputs that only floats keep.
            let spikes_apart = spike.activity.accumulates.abs_diff(candle.activity.accumulates);
            assert!((spikes_apart as f64) < 0.005 * spike.activity.dense_operations as f64, "{name}");
            assert_eq!((spike.activity.accumulates > 0, spike.engine == Engine::Spike), (spiking, spiking));
        }
    }
}

#[test]
fn muon_and_a_coarse_stage_learn_what_a_few_whole_epochs_cannot() {
    let brief = Settings { tracker_epochs: Some(1), update: Update::Muon, ..settings(8, 1) };
    let staged = Settings { coarse_epochs: Some(80), ..brief.clone() };
    let iou = |settings| {
        evaluate(&train(job(&wider_paper(), settings)), Engine::Spike, &Bars(100)).unwrap().image.iou
    };
    let [brief, with_stage] = [&brief, &staged].map(iou);
    assert!(with_stage > 0.8 && brief < with_stage - 0.1, "{brief} {with_stage}");

    let refusal = job(&tiny_pursuit(), &staged).train(&mut Script::default()).unwrap_err();
    assert!(refusal.to_string().contains("only the paper's network has a coarse stage"), "{refusal}");
}

#[test]
fn threads_spilling_to_disk_and_interruptions_do_not_change_the_result() {
    let staged = Settings { coarse_epochs: Some(2), update: Update::Muon, ..settings(3, 1) };
    for (architecture, plain) in
        [(tiny_pursuit(), settings(3, 1)), (tiny_paper(), settings(3, 1)), (wider_paper(), staged)]
    {
        let expected = train(job(&architecture, &plain));
        assert_ne!(train(job(&architecture, &Settings { seed: 1, ..plain.clone() })).id(), expected.id());

        let spilling = Settings {
            threads: 3,
            storage: crate::data::Storage { memory_bytes: 9000, ..storage() },
            ..plain
        };
        let mut checkpoint = None;
        let mut interruptions = 0;
        let resumed = loop {
            let mut script = Script { patience: Some(1 + interruptions % 4), ..Script::default() };
            match (Job { resume: checkpoint.as_deref(), ..job(&architecture, &spilling) }).train(&mut script)
            {
                Err(TrainError::Interrupted) => {
                    (checkpoint, interruptions) = (script.checkpoint, interruptions + 1)
                }
                result => break result.unwrap().model,
            }
        };
        assert!(interruptions >= 3);
        assert_eq!(resumed.to_bytes(), expected.to_bytes());

        let other = Settings { epochs: 4, ..spilling };
        let refusal =
            Job { resume: checkpoint.as_deref(), ..job(&architecture, &other) }.train(&mut Script::default());
        assert!(refusal.unwrap_err().to_string().contains("its epochs was 3, and is now 4"));
    }
}

struct Pair<'a>(usize, &'a (Barrier, Mutex<[Vec<f64>; 2]>));

impl Ranks for Pair<'_> {
    fn rank(&self) -> usize {
        self.0
    }

    fn size(&self) -> usize {
        2
    }

    fn sum(&self, values: &mut [f64]) {
        let (barrier, board) = self.1;
        board.lock().unwrap()[self.0] = values.to_vec();
        barrier.wait();
        values.iter_mut().zip(&board.lock().unwrap()[1 - self.0]).for_each(|(value, other)| *value += other);
        barrier.wait();
    }
}

#[test]
fn two_ranks_match_one() {
    let settings = &settings(2, 1);
    let link = &(Barrier::new(2), Mutex::default());
    let alone = train(job(&tiny_paper(), settings));
    std::thread::scope(|scope| {
        let ranks = [0, 1].map(|rank| {
            scope.spawn(move || train(Job { ranks: &Pair(rank, link), ..job(&tiny_paper(), settings) }))
        });
        ranks.into_iter().for_each(|rank| assert_eq!(rank.join().unwrap().id(), alone.id()));
    });
}

#[test]
fn a_loss_that_is_not_finite_stops_the_run_and_leaves_a_good_checkpoint() {
    let settings = Settings { learning_rate: 3e8, weight_decay: 1e-7, ..settings(3, 1) };
    let mut script = Script::default();
    let error = job(&tiny_paper(), &settings).train(&mut script).unwrap_err();
    assert!(matches!(error, TrainError::NotFinite { batch: 2.. }), "{error}");
    Model::from_bytes(&script.checkpoint.unwrap()).unwrap();
}

#[test]
fn fine_tuning_starts_from_the_parent_and_a_penalty_lowers_the_firing_rate() {
    let parent = train(job(&tiny_pursuit(), &settings(6, 10)));
    let brief = Settings { learning_rate: 1e-5, ..settings(1, 2) };
    let tuned = train(Job { parent: Some(&parent), ..job(&tiny_pursuit(), &brief) });
    let gentle = evaluate(&tuned, Engine::Spike, &Bars(50)).unwrap();
    assert!(gentle.image.iou > 0.8, "{:?}", gentle.image);
    let fresh = |rate_penalty| {
        let model = train(job(&tiny_pursuit(), &Settings { rate_penalty, ..settings(6, 10) }));
        evaluate(&model, Engine::Spike, &Bars(50)).unwrap().activity.accumulates
    };
    assert!(fresh(10.0) < fresh(0.0) * 2 / 3, "{} {}", fresh(10.0), fresh(0.0));
}

#[test]
fn fine_tuning_that_harms_the_model_is_not_kept() {
    let parent = train(job(&tiny_pursuit(), &settings(6, 10)));
    let wild = Settings { learning_rate: 3.0, ..settings(1, 2) };
    let tuned =
        Job { parent: Some(&parent), ..job(&tiny_pursuit(), &wild) }.train(&mut Script::default()).unwrap();
    assert_ne!(tuned.scores.tuning.unwrap().kept, Kept::Everything);
    let [before, after] =
        [&parent, &tuned.model].map(|model| evaluate(model, Engine::Spike, &Bars(50)).unwrap().image.iou);
    assert!(after >= before - 0.01, "{before} {after}");
}

#[test]
fn a_checkpoint_that_names_no_hold_out_goes_on_with_its_last_samples() {
    let settings = Settings { validation: None, known_targets: false, ..settings(2, 1) };
    let mut script = Script { patience: Some(1), ..Script::default() };
    job(&tiny_pursuit(), &settings).train(&mut script).unwrap_err();
    let held_out = |checkpoint: &[u8]| {
        let job = Job { resume: Some(checkpoint), ..job(&tiny_pursuit(), &settings) };
        let scores = job.train(&mut Script::default()).unwrap().scores;
        (scores.samples, scores.is_test)
    };
    let checkpoint = script.checkpoint.unwrap();
    assert_eq!(held_out(&checkpoint), (30, true));
    let (model, mut extras) = Model::read(&checkpoint).unwrap();
    extras.checkpoint.as_mut().unwrap().as_object_mut().unwrap().remove("holds_out_by_target").unwrap();
    assert_eq!(held_out(&model.write(&extras)), (6, false));
}

/// This covers what lies between the modules: membranes, views, the refinement's input and sum, and the losses.
#[test]
fn the_whole_loss_matches_finite_differences() {
    let mut rng = StdRng::seed_from_u64(10);
    for architecture in [tiny_paper(), tiny_pursuit()] {
        let mut graph = card(architecture, [12, 12], 4).graph().unwrap();
        let layers = graph.modules.iter_mut().flat_map(|module| &mut module.layers);
        layers.filter(|layer| layer.fires()).for_each(|layer| layer.activation = Activation::Smooth);
        let weights = lively_weights(&graph, &mut rng);
        let mut objective = SpikingObjective::new(&graph, 4, &settings(1, 1)).unwrap();
        for stage in Stage::all(&graph, &Settings { coarse_epochs: Some(1), ..settings(1, 1) }) {
            let modules = stage.modules(&graph);
            let examples = [0, 1].map(|index| {
                let sample = Bars(2).sample(index, 0).unwrap();
                let input = noise(4 * graph.modules[modules.start].input.len(), &mut rng);
                Example { input, tile: sample.tile, centres: sample.centres, early_step: Some(1 + index) }
            });
            let mut run = |weights: &[f32]| {
                let mut gradient = vec![0.0; weights.len()];
                let wanted = Some(GradientRequest { gradient: &mut gradient, scale: 1.0 });
                (objective.run(weights, stage, &examples, wanted).unwrap().loss, gradient)
            };
            let gradient = run(&weights).1;
            for module in &graph.modules[modules.clone()] {
                let tensors =
                    graph.layout.tensors.iter().filter(|tensor| matches!(tensor.role, Role::Weight { .. }));
                let indices: Vec<usize> = tensors
                    .flat_map(|tensor| tensor.slot.clone())
                    .filter(|index| module.slot.contains(index))
                    .collect();
                let length = indices.iter().map(|&index| gradient[index].powi(2)).sum::<f32>().sqrt();
                let [up, down] = [5e-4, -5e-4].map(|step| {
                    let mut moved = weights.clone();
                    indices.iter().for_each(|&index| moved[index] += step * gradient[index] / length);
                    run(&moved).0
                });
                let ratio = (up - down) as f32 / (1e-3 * length);
                assert!((ratio - 1.0).abs() < 0.01, "{}: {ratio}", module.name);
            }
        }
    }
}
