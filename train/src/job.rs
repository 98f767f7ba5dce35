//! One run of training of a model for an event camera.

use goldeye_model::net::Graph;
use goldeye_model::{Card, Fingerprint, Model, require};
use serde_json::{Map, Value, json};

use crate::checkpoint::{State, digest, terms};
use crate::data::{Samples, Selection};
use crate::error::{Result, TrainError};
use crate::hold_out::HoldOut;
use crate::monitor::Monitor;
use crate::objective::SpikingObjective;
use crate::parallel::{DataParallel, Ranks, workers};
use crate::settings::Settings;
use crate::split::Split;
use crate::stage::Stage;
use crate::stage_data::StageData;
use crate::training_loop::TrainingLoop;
use crate::verdict::{Judged, Kept, Trained};
use crate::{fine_tuning, front_end, input_scale, trust};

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
    /// Roughly the working memory that the gradients take.
    pub fn memory_bytes(&self) -> Result<usize> {
        let frames = workers(self.settings, self.ranks) * self.settings.group * self.card.steps as usize;
        Ok(self.settings.device.gradient_bytes(&self.card.graph()?.modules, frames))
    }

    /// Returns the weights that did best on the held-out targets, and how well. Work runs on rayon's pool.
    pub fn train(&self, monitor: &mut dyn Monitor) -> Result<Trained> {
        let settings = self.settings;
        settings.check()?;
        let terms = self.terms()?;
        let resumed = self.resume.map(|bytes| State::from_bytes(bytes, &self.card, &terms)).transpose()?;
        let targets = self.samples.targets()?;
        let hold_out = self.hold_out(&targets, resumed.as_ref())?;
        let order = [&hold_out.training[..], &hold_out.held_out].concat();
        let samples = &Selection { samples: self.samples, indices: &order };
        let split = hold_out.training.len();
        let first_graph = self.card.graph()?;
        require!(
            settings.coarse_epochs.is_none() || !first_graph.front_end_feeds(),
            "only the paper's network has a coarse stage"
        );
        let data = Split { card: &self.card, graph: &first_graph, samples, settings, split };
        if settings.trust_only {
            let parent =
                self.parent.ok_or_else(|| TrainError::Data("only a trained model can be judged".into()))?;
            let judged = self.judge_with(&hold_out)?(fine_tuning::parent_on_this_bench(parent, &self.card)?)?;
            return trust::fit(judged, data, false, monitor)?.finish(vec![], self.inherited_targets(), None);
        }
        let mut state = match resumed {
            Some(state) => state,
            None => self.start(&first_graph, samples, split, terms)?,
        };

        let mut graph = state.card.graph()?;
        for stage in Stage::all(&graph, settings).into_iter().skip(state.place.stage) {
            if stage == Stage::Image && state.place.batches == 0 {
                let data = Split { card: &state.card, graph: &graph, samples, settings, split };
                let (card, weights) =
                    front_end::fit(data, &state.optimiser.weights, self.parent.is_some(), monitor)?;
                graph = card.graph()?;
                state = State { place: state.place, ..State::new(card, weights, Map::new()) };
            }
            let card = state.card.clone();
            let data = Split { card: &card, graph: &graph, samples, settings, split };
            let objective = || SpikingObjective::new(&graph, stage.unrolled_steps(&graph, &card), settings);
            let mut parallel = DataParallel::new(&graph, settings, self.ranks, objective)?;
            self.stage(data, stage, &mut parallel, &mut state, monitor)?;
            state.end_stage();
        }

        let judge = self.judge_with(&hold_out)?;
        let model = state.finish()?.0;
        let (judged, comparison) = match self.parent_to_beat() {
            Some(parent) => {
                let (judged, comparison) = fine_tuning::choose(parent, model, judge)?;
                (judged, Some(comparison))
            }
            None => (judge(model)?, None),
        };
        let is_fitted = comparison.is_none_or(|comparison| comparison.kept != Kept::Parent);
        let judged = trust::fit(judged, data, is_fitted, monitor)?;
        let learnt = hold_out.training.iter().map(|&index| targets[index]).collect();
        judged.finish(learnt, self.inherited_targets(), comparison)
    }

    fn hold_out(&self, targets: &[Fingerprint], resumed: Option<&State<Card>>) -> Result<HoldOut> {
        let Settings { validation, known_targets, .. } = *self.settings;
        if resumed.is_some_and(|state| !state.place.holds_out_by_target) {
            HoldOut::last(targets.len(), self.settings.held_out(targets.len())?)
        } else if known_targets {
            HoldOut::by_sample(targets.len(), validation)
        } else {
            let has_learnt =
                |target| self.parent.is_some_and(|parent| parent.training_targets().contains(&target));
            HoldOut::by_target(targets, validation, has_learnt)
        }
    }

    /// Scores the whole model, since the stages saw only the tracker's first guess and the decoder's rates.
    fn judge_with<'b>(&'b self, hold_out: &'b HoldOut) -> Result<impl Fn(Model) -> Result<Judged> + 'b> {
        let mean_image = Selection { samples: self.samples, indices: &hold_out.training }.mean_tile()?;
        let held_out = Selection { samples: self.samples, indices: &hold_out.held_out };
        Ok(move |model| Judged::new(model, &held_out, &mean_image))
    }

    pub(crate) fn inherited_targets(&self) -> impl Iterator<Item = Fingerprint> {
        self.parent.into_iter().flat_map(Model::training_targets).copied()
    }

    /// Fine-tuning ends no worse than it starts, unless it is to trade quality for fewer spikes or for other benches.
    fn parent_to_beat(&self) -> Option<&Model> {
        self.parent.filter(|_| self.settings.rate_penalty == 0.0 && !self.samples.has_other_benches())
    }

    fn start(
        &self,
        graph: &Graph,
        samples: &dyn Samples,
        split: usize,
        terms: Map<String, Value>,
    ) -> Result<State<Card>> {
        let mut card = self.card.clone();
        input_scale::fit(&mut card, graph.input, samples, split)?;
        let Some(parent) = self.parent else {
            return Ok(State::new(card, graph.layout.initial(self.settings.seed), terms));
        };
        let shape = |card: &Card| (card.network.clone(), card.recipe.grid, card.tile);
        require!(
            shape(parent.card()) == shape(&card),
            "fine-tuning keeps the model's network, grid and tile"
        );
        // The weights need the parent's scale for each pixel, but what counts as present depends on the new light.
        let input_scale = fine_tuning::inherited_scale(parent, &card);
        card.presence_contrast *= input_scale / card.input_scale;
        card.input_scale = input_scale;
        card.decoder_light.clone_from(&parent.card().decoder_light);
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
        let task = stage.task();
        let training =
            TrainingLoop { stage, task, settings, held_out: data.held_out(), pool: data.pool(stage) };
        if state.place.batches >= training.total() {
            return Ok(());
        }
        let stage_data = StageData::new(data, stage, &state.optimiser.weights, monitor)?;
        let example = |number, epoch| stage_data.example(number, epoch);
        if self.parent_to_beat().is_some() && state.place.batches == 0 {
            let supply = |number| example(number, 0);
            let start = parallel.validate(&state.optimiser.weights, stage, training.held_out, &supply)?;
            state.keep_if_best(start);
        }
        training.run(parallel, state, &example, monitor)
    }
}
