//! The end of a fine-tuning: only what the held-out targets bear out replaces the parent.

use goldeye_model::{Card, Model};
use goldeye_numerics::statistics::Moments;

use crate::error::Result;
use crate::verdict::{Comparison, Judged, Kept, Row};

/// A tracker and a front end that know the new bench make its alarms true, so they need no gain. They must be shown to
/// lose less than this much IoU.
const TOLERATED_LOSS: f64 = 0.01;

/// Chooses among the parent, its decoder behind the new tracker and front end, and the `tuned` model. Each replaces the
/// one before by a paired comparison, and never if it has lost the drift alarm.
pub(crate) fn choose(
    parent: &Model,
    tuned: Model,
    judge: impl Fn(Model) -> Result<Judged>,
) -> Result<(Judged, Comparison)> {
    let start = judge(parent_on_this_bench(parent, tuned.card())?)?;
    let keeps_alarm = |judged: &Judged| judged.has_drift_alarm() || !start.has_drift_alarm();
    let scores: [fn(&Row) -> f64; 2] = [|row| row.iou, Row::merit];

    let adapted = judge(with_parents_decoder(&tuned, parent)?)?;
    let loses_little =
        |gain: Moments| gain.margin().is_some_and(|margin| gain.mean() - margin > -TOLERATED_LOSS);
    let adapts =
        keeps_alarm(&adapted) && scores.iter().all(|score| loses_little(adapted.gain_over(&start, score)));

    let tuned = judge(tuned)?;
    let gains = |over: &Judged| {
        scores.iter().all(|score| tuned.gain_over(over, score).interval().is_positive() == Some(true))
    };
    let (kept, better) = if keeps_alarm(&tuned) && gains(if adapts { &adapted } else { &start }) {
        (Kept::Everything, Some(tuned))
    } else if adapts {
        (Kept::ParentsDecoder, Some(adapted))
    } else {
        (Kept::Parent, None)
    };
    let gain = better.as_ref().unwrap_or(&start).gain_over(&start, |row| row.iou).interval();
    let comparison = Comparison { kept, parent_iou: start.mean(|row| row.iou).mean(), gain };
    Ok((better.unwrap_or(start), comparison))
}

/// The parent's weights and thresholds, with the new recipe. They have learnt nothing real unless the parent had.
pub(crate) fn parent_on_this_bench(parent: &Model, new: &Card) -> Result<Model> {
    let mut card = Card {
        recipe: new.recipe.clone(),
        steps: new.steps,
        tile_span: new.tile_span,
        origin: new.origin.clone(),
        ..parent.card().clone()
    };
    card.input_scale = inherited_scale(parent, &card);
    card.origin.simulated = parent.card().origin.simulated;
    Ok(Model::new(card, parent.weights.clone())?)
}

/// The input scale that gives one threshold of a pixel the level that it had in the parent.
pub(crate) fn inherited_scale(parent: &Model, card: &Card) -> f32 {
    parent.card().unit() / card.counts_per_threshold()
}

fn with_parents_decoder(tuned: &Model, parent: &Model) -> Result<Model> {
    let mut weights = tuned.weights.clone();
    for module in tuned.graph.reconstructors() {
        let inherited = &parent.weights[parent.graph.modules[module].slot.clone()];
        weights[tuned.graph.modules[module].slot.clone()].copy_from_slice(inherited);
    }
    Ok(Model::new(tuned.card().clone(), weights)?)
}
