//! A job whose layers learn elsewhere, as in PyTorch.

use goldeye_model::{Card, Model, require};

use crate::data::{Samples, Selection};
use crate::error::Result;
use crate::job::Job;
use crate::monitor::Monitor;
use crate::split::Split;
use crate::{front_end, input_scale};

impl Job<'_> {
    /// Random weights, with the input scale that suits the samples.
    pub fn untrained(&self) -> Result<Model> {
        Ok(Model::untrained(self.scaled_card()?, self.settings.seed)?)
    }

    /// Takes the layers of `learnt`, a child of the parent, as they are. They have learnt from the samples at `indices`. The front end that
    /// judges presence and drift is fitted to those, and their targets are recorded.
    pub fn adopt(&self, learnt: &Model, indices: &[usize], monitor: &mut dyn Monitor) -> Result<Model> {
        let count = self.samples.count();
        require!(
            !indices.is_empty() && indices.iter().all(|&index| index < count),
            "the samples that were learnt from must be some of the data's {count}"
        );
        require!(
            !learnt.graph.front_end_feeds(),
            "the layers of `pursuit` learn together with its front end"
        );
        let samples = &Selection { samples: self.samples, indices };
        let mut card = self.scaled_card()?;
        // The layers have learnt at their own scale.
        card.presence_contrast *= learnt.card.input_scale / card.input_scale;
        card.input_scale = learnt.card.input_scale;
        let graph = card.graph()?;
        let mut weights = graph.layout.initial(0);
        graph.layout.copy_by_name(&mut weights, &learnt.graph.layout, &learnt.weights);
        let data =
            Split { card: &card, graph: &graph, samples, settings: self.settings, split: indices.len() };
        let (card, weights) = front_end::fit(data, &weights, true, monitor)?;
        let targets = samples.targets()?.into_iter().chain(self.inherited_targets());
        Ok(Model::new(card, weights)?.with_training_targets(targets)?)
    }

    fn scaled_card(&self) -> Result<Card> {
        let mut card = self.card.clone();
        input_scale::fit(&mut card, self.card.graph()?.input, self.samples, self.samples.count())?;
        Ok(card)
    }
}
