//! Training a speckle model.

use std::collections::BTreeSet;

use goldeye_model::net::Graph;
use goldeye_model::require;
use goldeye_model::weights::Description;
use goldeye_numerics::score::Scorer;
use goldeye_train::{
    DataParallel, HoldOut, Monitor, Ranks, Result, Settings, Stage, State, TrainError, TrainingLoop, terms,
    workers,
};
use rand::prelude::*;
use serde_json::{Value, json};

use crate::card::{Card, Model};
use crate::linear::{Inverse, Regression, Tuning};
use crate::pairs::Pairs;
use crate::reconstructor::{Imager, UNetObjective};
use crate::refining::Drafts;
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
    /// The baselines are the linear inverse alone, and the mean of the training objects.
    pub scores: Scores,
    /// False if the model or its parent has also learnt from one of the held-out objects.
    pub is_test: bool,
    /// Whether the held-out pairs did not show fine-tuning to be better, so that the weights are the parent's.
    pub keeps_parent: bool,
}

impl Card {
    /// Roughly the working memory that the gradients take.
    pub fn memory_bytes(&self, settings: &Settings, ranks: &dyn Ranks) -> Result<usize> {
        Ok(settings
            .device
            .gradient_bytes(&self.describe()?.modules, workers(settings, ranks) * settings.group))
    }
}

impl Job<'_> {
    /// Returns the weights that did best on the held-out pairs, or the parent's if they are no better. Work runs on rayon's pool.
    pub fn train(&self, monitor: &mut dyn Monitor) -> Result<Trained> {
        let Self { card, pairs, settings, .. } = self;
        card.check()?;
        settings.check()?;
        require!(
            card.takes_the_samples_of(&pairs.card) && card.linear == pairs.card.linear,
            "the pairs were gathered for another network"
        );
        require!(card.linear.is_some() || !card.refines(), "this preset needs `Card::with_linear`");
        // The optimiser and the checkpoints hold only the network.
        let card = &Card { linear: None, ..card.clone() };
        let graph = card.describe()?;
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
        let mut inverse = None;
        let mut drafts = None;
        if let Some(linear) = self.card.linear {
            let regression = Regression::new(pairs, linear, &split.training, monitor)?;
            let tuning = regression.tune(&split.held_out)?;
            let (fitted, _) = inverse.insert((regression.inverse(tuning), tuning));
            let draft = || Drafts::new(pairs, &split, (&regression, tuning), fitted, settings, monitor);
            drafts = card.refines().then(draft).transpose()?;
        }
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
        let example = |number: usize, epoch| match &drafts {
            None => pairs.get(order[number]),
            Some(drafts) if number < held_out => drafts.get(order[number]),
            Some(drafts) => drafts.varied(order[number], epoch),
        };
        training.run(&mut parallel, &mut state, &example, monitor)?;
        self.judge(state.finish()?.0, inverse, &split, monitor)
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

    /// Joins the trained `network` and the linear inverse into a model.
    fn judge(
        &self,
        network: Model,
        inverse: Option<(Inverse, Tuning)>,
        split: &HoldOut,
        monitor: &mut dyn Monitor,
    ) -> Result<Trained> {
        let pairs = self.pairs;
        let card = Card { linear: self.card.linear, ..network.card };
        let mean_image = pairs.mean_image(&split.training)?;
        let mut imager = Imager::new(&card, &network.graph, self.settings.device)?;
        let mut scorer = Scorer::new(card.image());
        let mut scores_of = |weights: &[f32], inverse: Option<&Inverse>| -> Result<Vec<FrameScores>> {
            let score = |&index: &usize| {
                let [frame, object, for_linear] = pairs.parts(index)?;
                let made = imager.reconstruct(weights, inverse, vec![[frame, for_linear]])?.swap_remove(0);
                Ok(FrameScores::new(&mut scorer, &made, &mean_image, &object, pairs.originals[index]))
            };
            split.held_out.iter().map(score).collect()
        };

        let (mut inverse, tuning) = inverse.unzip();
        let mut weights = network.weights;
        let mut frames = scores_of(&weights, inverse.as_ref())?;
        let mut keeps_parent = false;
        if let Some(parent) = self.parent {
            let parents = parent.card.linear.map(|linear| Inverse::of(linear, &parent.weights));
            let before = scores_of(&parent.weights, parents.as_ref().or(inverse.as_ref()))?;
            keeps_parent = !is_gain(
                before.iter().zip(&frames).map(|(old, new)| (old.object, old.model.mse - new.model.mse)),
            );
            if keeps_parent {
                weights = parent.weights[..weights.len()].into();
                inverse = parents.or(inverse);
                frames = before;
            }
        }
        let shown = |&index: &usize| [pairs.objects[index], pairs.originals[index]];
        let inherited = self.parent.into_iter().flat_map(Model::training_targets).copied();
        let mut learnt: BTreeSet<_> =
            inherited.chain(split.training.iter().filter(|_| !keeps_parent).flat_map(shown)).collect();
        let is_test = frames.iter().all(|frame| !learnt.contains(&frame.object));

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
        // A regression gains much by a tenth more pairs. The scores remain those without them.
        if let Some((linear, tuning)) = card.linear.zip(tuning).filter(|_| card.refines() && !keeps_parent) {
            let all: Vec<usize> = (0..pairs.count()).collect();
            inverse = Some(Regression::new(pairs, linear, &all, monitor)?.inverse(tuning));
            learnt.extend(split.held_out.iter().flat_map(shown));
        }
        inverse.inspect(|inverse| inverse.append_to(&mut weights));
        Ok(Trained {
            model: Model::new(card, weights)?.with_training_targets(learnt)?,
            scores,
            is_test,
            keeps_parent,
        })
    }

    fn start(&self, graph: &Graph) -> Result<Vec<f32>> {
        if let Some(parent) = self.parent {
            require!(parent.card().network == self.card.network, "fine-tuning keeps the model's network");
            require!(
                parent.card().linear.is_none_or(|linear| Some(linear) == self.card.linear),
                "fine-tuning keeps the sizes of the model's linear inverse"
            );
            return Ok(parent.weights[..graph.layout.len()].into());
        }
        let mut weights = graph.layout.initial(self.settings.seed);
        let readout = &graph.modules[0].readouts()[0];
        if self.card.refines() {
            // The image starts as the linear estimate.
            readout.sources.iter().for_each(|source| weights[source.weights.clone()].fill(0.0));
            return Ok(weights);
        }
        // The image starts at the objects' mean brightness. From grey, the bias alone would take thousands of steps.
        let brightness = self.pairs.brightness.clamp(0.01, 0.99);
        weights[readout.bias.start] = (brightness / (1.0 - brightness)).ln();
        Ok(weights)
    }
}

impl Trained {
    /// The scores with their count, intervals and baselines, and then a line for each thing that qualifies them.
    pub fn text(&self) -> String {
        let Scores { frames, pcc, mse, beats_mean_image, .. } = self.scores;
        let linear = pcc
            .linear
            .zip(mse.linear)
            .map(|(pcc, mse)| format!("the linear inverse has {pcc:.3} and {mse:.4}; "));
        let scores = format!(
            "{} objects in {frames} pairs. PCC {} and MSE {:.4}; {}the mean image has {:.3} and {:.4}.",
            self.scores.objects(),
            pcc.model,
            mse.model,
            linear.unwrap_or_default(),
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
