//! Training a speckle model.

use goldeye_model::net::Graph;
use goldeye_model::require;
use goldeye_model::weights::Description;
use goldeye_numerics::score::Scorer;
use goldeye_train::backend::{CpuBackend, Statistics};
use goldeye_train::{
    DataParallel, HoldOut, Monitor, Ranks, Result, Settings, Stage, State, TrainError, TrainingLoop, terms,
    workers,
};
use rand::prelude::*;
use serde_json::{Value, json};

use crate::card::{Card, Model};
use crate::pairs::Pairs;
use crate::reconstructor::UNetObjective;
use crate::scores::{FrameScores, Scores, is_gain};

/// The term of a checkpoint whose run holds out whole objects.
const BY_OBJECT: &str = "hold-out by object";

/// One run of training.
pub struct Job<'a> {
    pub card: Card,
    /// A model of the same network to start from.
    pub parent: Option<&'a Model>,
    /// A checkpoint of this same job to go on from.
    pub resume: Option<&'a [u8]>,
    pub pairs: &'a Pairs,
    pub settings: &'a Settings,
    pub ranks: &'a dyn Ranks,
    /// Gives the model even if it does not beat the mean image.
    pub allow_poor: bool,
}

/// A model, and how it does on the held-out pairs.
#[derive(Clone, Debug)]
pub struct Trained {
    pub model: Model,
    /// The baseline is the mean of the training objects.
    pub scores: Scores,
    /// False if the model or its parent has also learnt from one of the held-out objects.
    pub is_test: bool,
    /// Whether the held-out pairs did not show fine-tuning to be better, so that the weights are the parent's.
    pub keeps_parent: bool,
}

impl Card {
    /// Roughly the working memory that the gradients take on the CPU.
    pub fn memory_bytes(&self, settings: &Settings, ranks: &dyn Ranks) -> Result<usize> {
        Ok(workers(settings, ranks)
            * settings.group
            * CpuBackend::bytes_per_frame(&self.describe()?.modules[0]))
    }
}

impl Job<'_> {
    /// Returns the weights that did best on the held-out pairs, or the parent's if they are no better. Work runs on rayon's pool.
    pub fn train(&self, monitor: &mut dyn Monitor) -> Result<Trained> {
        let Self { card, pairs, settings, .. } = self;
        let graph = card.describe()?;
        settings.check()?;
        require!(card.takes_the_samples_of(&pairs.card), "the pairs were gathered for another network");
        let more = [
            ("schedule", json!(settings.schedule)),
            ("network", json!(card.network)),
            ("frame size", json!(card.frame)),
            ("crop", json!(card.crop)),
            ("object size", json!(card.object)),
            ("parent", json!(self.parent.map(Model::id))),
            ("sample count", json!(pairs.count())),
            ("sample digest", json!(format!("{:016x}", pairs.digest))),
        ];
        let by_pair = terms(settings, more);
        let mut terms = by_pair.clone();
        terms.extend((!settings.known_targets).then(|| (BY_OBJECT.to_owned(), true.into())));
        let mut state = match self.resume {
            // A checkpoint that lacks the term goes on with the pairs that it held out.
            Some(bytes) => State::from_bytes(bytes, card, &terms)
                .or_else(|error| State::from_bytes(bytes, card, &by_pair).map_err(|_| error))?,
            None => State::new(card.clone(), self.start(&graph)?, terms),
        };

        let split = self.hold_out(state.place.terms.contains_key(BY_OBJECT))?;
        let order = [&split.held_out[..], &split.training].concat();
        let held_out = split.held_out.len();
        let training = TrainingLoop {
            stage: Stage::Image,
            task: "training",
            settings,
            held_out,
            pool: order.len() - held_out,
        };
        let mut parallel = DataParallel::new(&graph, settings, self.ranks, || {
            UNetObjective::new(card, &graph, settings.device)
        })?;
        training.run(&mut parallel, &mut state, &|number, _| pairs.get(order[number]), monitor)?;
        self.judge(state.finish()?.0, &split)
    }

    fn hold_out(&self, by_object: bool) -> Result<HoldOut> {
        let Self { parent, pairs, settings, .. } = self;
        if by_object {
            let has_learnt =
                |object| parent.is_some_and(|parent| parent.training_targets().contains(&object));
            return HoldOut::by_target(&pairs.originals, settings.validation, has_learnt);
        }
        // Pairs often come sorted by class or by position, so the held-out ones are drawn from all over.
        let mut order: Vec<usize> = (0..pairs.count()).collect();
        order.shuffle(&mut StdRng::seed_from_u64(0));
        let held_out = settings.validation.unwrap_or((order.len() / 10).clamp(1, 500));
        require!(
            held_out < order.len(),
            "{} pairs are too few: validation takes {held_out}, and training needs the rest",
            order.len()
        );
        let training = order.split_off(held_out);
        Ok(HoldOut { training, held_out: order })
    }

    fn judge(&self, mut model: Model, split: &HoldOut) -> Result<Trained> {
        let pairs = self.pairs;
        let mean_image = pairs.mean_image(&split.training)?;
        let mut objective = UNetObjective::new(&model.card, &model.graph, self.settings.device)?;
        let mut scorer = Scorer::new(model.card.image());
        let mut scores_of = |weights: &[f32]| -> Result<Vec<FrameScores>> {
            let score = |&index: &usize| {
                let (input, object) = pairs.get(index)?;
                let image = objective.images(weights, input, Statistics::Running)?.swap_remove(0);
                let [model, mean_image] = [&image, &mean_image].map(|guess| scorer.of(guess, &object));
                Ok(FrameScores { object: pairs.originals[index], model, mean_image })
            };
            split.held_out.iter().map(score).collect()
        };

        let mut frames = scores_of(&model.weights)?;
        let mut keeps_parent = false;
        if let Some(parent) = self.parent {
            let before = scores_of(&parent.weights)?;
            keeps_parent = !is_gain(
                before.iter().zip(&frames).map(|(old, new)| (old.object, old.model.mse - new.model.mse)),
            );
            if keeps_parent {
                model = Model::new(model.card, parent.weights.clone())?;
                frames = before;
            }
        }
        let inherited = self.parent.into_iter().flat_map(Model::training_targets).copied();
        let learnt = split
            .training
            .iter()
            .filter(|_| !keeps_parent)
            .flat_map(|&index| [pairs.objects[index], pairs.originals[index]]);
        let model = model.with_training_targets(inherited.chain(learnt))?;

        let scores = Scores::of(&frames);
        // The mean of a single object is that object, which nothing beats.
        let has_one_object = pairs.objects.iter().all(|&object| object == pairs.objects[0]);
        if scores.beats_mean_image == Some(false) && !has_one_object && !self.allow_poor {
            return Err(TrainError::Data(format!(
                "the model does not beat the mean image on the held-out objects: MSE {:.4} against {:.4}. Check that \
                 each frame is paired with its own object, or train longer or on more of them; --allow-poor takes the \
                 model as it is",
                scores.mse.model, scores.mse.mean_image
            )));
        }
        let is_test = frames.iter().all(|frame| !model.training_targets().contains(&frame.object));
        Ok(Trained { model, scores, is_test, keeps_parent })
    }

    fn start(&self, graph: &Graph) -> Result<Vec<f32>> {
        if let Some(parent) = self.parent {
            require!(parent.card().network == self.card.network, "fine-tuning keeps the model's network");
            return Ok(parent.weights.clone());
        }
        // The image starts at the objects' mean brightness. From grey, the bias alone would take thousands of steps.
        let mut weights = graph.layout.initial(self.settings.seed);
        let brightness = self.pairs.brightness.clamp(0.01, 0.99);
        weights[graph.modules[0].readouts()[0].bias.start] = (brightness / (1.0 - brightness)).ln();
        Ok(weights)
    }
}

impl Trained {
    /// The scores with their count, intervals and baselines, and then a line for each thing that qualifies them.
    pub fn text(&self) -> String {
        let Scores { frames, pcc, mse, beats_mean_image, .. } = self.scores;
        let scores = format!(
            "{} objects in {frames} pairs. PCC {} and MSE {:.4}; the mean image has {:.3} and {:.4}.",
            self.scores.objects(),
            pcc.model,
            mse.model,
            pcc.mean_image,
            mse.mean_image
        );
        let notes = [
            (!self.is_test, "This is not a test: the model has learnt from these same objects."),
            (beats_mean_image == Some(false), "The model does not beat the mean image."),
            (
                beats_mean_image.is_none(),
                "These are too few to tell whether the model sees anything; test it on more.",
            ),
            (
                self.keeps_parent,
                "It keeps the parent's weights, as these pairs do not show the new ones to be better.",
            ),
        ];
        notes.iter().filter(|(applies, _)| *applies).fold(scores, |text, (_, note)| text + "\n" + note)
    }

    pub fn json(&self) -> Value {
        let mut json = self.scores.json();
        json["pcc"] = self.scores.pcc.model.mean.into();
        json["mse"] = self.scores.mse.model.mean.into();
        json["test"] = self.is_test.into();
        json["keeps_parent"] = self.keeps_parent.into();
        json
    }
}
