//! One run of training of a model for an event camera.

use goldeye_model::net::Graph;
use goldeye_model::{Card, Engine, Model, require};
use serde_json::{Map, Value, json};

use crate::backend::CpuBackend;
use crate::checkpoint::{State, digest, terms};
use crate::data::Samples;
use crate::error::Result;
use crate::evaluate::evaluate;
use crate::monitor::{Monitor, Validation};
use crate::objective::SpikingObjective;
use crate::parallel::{DataParallel, Ranks, workers};
use crate::settings::Settings;
use crate::split::{HeldOut, Split};
use crate::stage::Stage;
use crate::stage_data::StageData;
use crate::training_loop::TrainingLoop;
use crate::{front_end, input_scale};

/// A few fixed samples make a good decoder worse more often than better, and the best of ten validations may be only lucky. So
/// a fine-tuned one must gain this much IoU over the root of the number held out, about twice the standard error.
const LEAST_GAIN: f64 = 0.07;

/// One run of training.
pub struct Job<'a> {
    pub card: Card,
    /// A model of the same network to start from. Its input scale and principal components are kept.
    pub parent: Option<&'a Model>,
    /// A checkpoint of this same job to go on from.
    pub resume: Option<&'a [u8]>,
    pub samples: &'a dyn Samples,
    pub settings: &'a Settings,
    pub ranks: &'a dyn Ranks,
}

impl Job<'_> {
    /// Roughly the working memory that the gradients take on the CPU.
    pub fn memory_bytes(&self) -> Result<usize> {
        let frames = workers(self.settings, self.ranks) * self.settings.group * self.card.steps as usize;
        Ok(frames * self.card.graph()?.modules.iter().map(CpuBackend::bytes_per_frame).sum::<usize>())
    }

    /// Returns the weights that did best on the held-out samples, and how well. Work runs on rayon's pool.
    pub fn train(&self, monitor: &mut dyn Monitor) -> Result<(Model, Validation)> {
        let Self { samples, settings, .. } = *self;
        settings.check()?;
        let (split, terms) = (samples.count() - settings.held_out(samples.count())?, self.terms()?);
        let mut state = match self.resume {
            Some(bytes) => State::from_bytes(bytes, &self.card, &terms)?,
            None => self.start(&self.card.graph()?, split, terms)?,
        };

        let graph = state.card.graph()?;
        for &stage in Stage::all(&graph).iter().skip(state.place.stage) {
            if stage == Stage::Image && state.place.batches == 0 {
                let data = Split { card: &state.card, graph: &graph, samples, settings, split };
                let weights = &mut state.optimiser.weights;
                state.card.front_end = front_end::fit(data, weights, self.parent.is_some(), monitor)?;
                state.best_weights.clone_from(weights);
            }
            let card = state.card.clone();
            let data = Split { card: &card, graph: &graph, samples, settings, split };
            let objective = || SpikingObjective::new(&graph, stage.unrolled_steps(&graph, &card), settings);
            let mut parallel = DataParallel::new(&graph, settings, self.ranks, objective)?;
            self.stage(data, stage, &mut parallel, &mut state, monitor)?;
            state.end_stage();
        }
        let (model, mut validation) = state.finish()?;
        if graph.front_end_feeds() {
            // The stages saw only the tracker's first guess, and the decoder's rates.
            let whole = evaluate(&model, Engine::Spike, &HeldOut { samples, first: split })?;
            validation.iou = Some(whole.image.iou);
            validation.track = whole.track.filter(|_| graph.tracks).map(|scores| scores.track);
        }
        Ok((model, validation))
    }

    fn start(&self, graph: &Graph, split: usize, terms: Map<String, Value>) -> Result<State<Card>> {
        let mut card = self.card.clone();
        input_scale::fit(&mut card, graph.input, self.samples, split)?;
        let Some(parent) = self.parent else {
            return Ok(State::new(card, graph.layout.initial(self.settings.seed), terms));
        };
        let same_shape =
            (&parent.card().network, parent.card().recipe.grid) == (&card.network, card.recipe.grid);
        require!(same_shape, "fine-tuning keeps the model's network and grid");
        // The weights need the parent's scale, but what counts as present depends on the new light.
        card.presence_contrast *= parent.card().input_scale / card.input_scale;
        card.input_scale = parent.card().input_scale;
        let mut weights = graph.layout.initial(self.settings.seed);
        graph.layout.copy_by_name(&mut weights, &parent.graph.layout, &parent.weights);
        Ok(State::new(card, weights, terms))
    }

    fn terms(&self) -> Result<Map<String, Value>> {
        let mut sum = 0;
        for index in [0, self.samples.count() - 1] {
            let sample = self.samples.sample(index, 1)?;
            let values = sample.counts.iter().chain(&sample.tile).chain(sample.centres.as_flattened());
            sum = digest(sum, values);
        }
        let more = [
            ("network", json!(self.card.network)),
            ("recipe", json!(self.card.recipe)),
            ("steps", json!(self.card.steps)),
            ("parent", json!(self.parent.map(|parent| parent.builtin_name().unwrap_or(parent.id())))),
            ("sample count", json!(self.samples.count())),
            ("sample digest", json!(format!("{sum:016x}"))),
        ];
        Ok(terms(self.settings, more))
    }

    fn stage(
        &self,
        data: Split,
        stage: Stage,
        parallel: &mut DataParallel<SpikingObjective>,
        state: &mut State<Card>,
        monitor: &mut dyn Monitor,
    ) -> Result<()> {
        let settings = data.settings;
        let images = stage == Stage::Image;
        let task = if images { "image" } else { "tracker" };
        let training =
            TrainingLoop { stage, task, settings, held_out: data.held_out(), pool: data.pool(stage) };
        if state.place.batches >= training.total() {
            return Ok(());
        }
        let stage_data = StageData::new(data, stage, &state.optimiser.weights, monitor)?;
        let example = |number, epoch| stage_data.example(number, epoch);
        if self.parent.is_some() && state.place.batches == 0 && settings.rate_penalty == 0.0 {
            // Fine-tuning ends no worse than it starts, unless it is to trade quality for fewer spikes.
            let supply = |number| example(number, 0);
            let mut start = parallel.validate(&state.optimiser.weights, stage, training.held_out, &supply)?;
            if data.graph.front_end_feeds() && !self.samples.varies() {
                start.iou = start.iou.map(|iou| iou + LEAST_GAIN / (training.held_out as f64).sqrt());
            }
            state.keep_if_best(start);
        }
        training.run(parallel, state, &example, monitor)
    }
}
