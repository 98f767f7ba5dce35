//! Training a speckle model.

use goldeye_model::net::Graph;
use goldeye_model::require;
use goldeye_model::weights::Description;
use goldeye_train::backend::CpuBackend;
use goldeye_train::{
    DataParallel, Monitor, Ranks, Result, Settings, Stage, State, TrainingLoop, Validation, terms, workers,
};
use rand::prelude::*;
use serde_json::json;

use crate::card::{Card, Model};
use crate::pairs::Pairs;
use crate::reconstructor::UNetObjective;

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
    /// Returns the weights that did best on the held-out pairs, and how well. Work runs on rayon's pool.
    pub fn train(&self, monitor: &mut dyn Monitor) -> Result<(Model, Validation)> {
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
        let mut state = match self.resume {
            Some(bytes) => State::from_bytes(bytes, card, &terms(settings, more))?,
            None => State::new(card.clone(), self.start(&graph)?, terms(settings, more)),
        };

        // Pairs often come sorted by class or by position, so the held-out ones are drawn from all over.
        let mut order: Vec<usize> = (0..pairs.count()).collect();
        order.shuffle(&mut StdRng::seed_from_u64(0));
        let held_out = settings.held_out(pairs.count())?;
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
        state.finish()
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
