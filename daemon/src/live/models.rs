//! The running model and the one before it, and how they are run and saved.

use anyhow::Result;
use goldeye_events::{Recipe, Size};
use goldeye_io::output::Output;
use goldeye_lab::provenance::Provenance;
use goldeye_lab::weights::Weights;
use goldeye_model::{Engine, Runner};
use goldeye_options::TriggerArgs;

use super::link::Label;
use super::store::{History, Slot, Store};

pub struct Models {
    pub history: History,
    pub store: Option<Store>,
    /// What `--model` chose. It runs again after a restart, whatever the store holds.
    pub chosen: Option<History>,
    pub engine: Engine,
    pub threads: u16,
    /// The bench's wiring, which outranks the trigger rule of any model.
    pub trigger: TriggerArgs,
}

impl Models {
    /// Makes the running history the saved one, and says why a restart would undo it, if it would.
    pub(super) fn save(&self, store: &Store, staged: Option<Output>) -> Option<String> {
        let saved = match staged {
            Some(staged) => staged.commit().map_err(Into::into),
            None => store.overwrite(&self.history),
        };
        let running = self.history.current.as_ref().map(Slot::id);
        let outranked =
            self.chosen.as_ref().is_some_and(|chosen| chosen.current.as_ref().map(Slot::id) != running);
        let reason = match saved {
            Err(error) => format!("{error:#}; free some space, and swap it in again"),
            Ok(()) if outranked => "--model outranks it; start without that option".into(),
            Ok(()) => return None,
        };
        Some(format!("the running model will not outlive a restart: {reason}"))
    }

    /// Without weights, the recipe is just enough to find segments.
    pub(super) fn prepare(
        &self,
        weights: Option<&Weights>,
        sensor: Size,
        simulated: bool,
    ) -> Result<(Option<Runner>, Label)> {
        let recipe = match weights {
            Some(weights) => weights.recipe(self.trigger.changes())?,
            None => Recipe { trigger: self.trigger.apply(Default::default()), ..Recipe::whole(sensor) },
        };
        recipe.check_sensor(sensor)?;
        let mut runner = weights
            .map(|weights| Runner::measuring(&weights.model, self.engine, self.threads.into()))
            .transpose()?;
        let engine = runner.as_ref().map_or(self.engine, Runner::engine);
        let layers = runner.iter_mut().flat_map(|runner| &runner.activity().layers);
        let layers = layers.map(|layer| layer.name.clone()).collect();
        Ok((
            runner,
            Label {
                provenance: Provenance::new(weights.map(|weights| &weights.model), simulated),
                recipe,
                tile: weights.map(|weights| weights.model.card().tile).unwrap_or_default(),
                engine,
                layers,
            },
        ))
    }
}
