//! The scale of the labels on the sensor, by a model of the light.
//!
//! An uneven beam lights one side of a target more than the other, so its blob moves less than it does: by a tenth
//! under a beam twice as wide as the tile. How the brightness changes along the path tells by how much.

use goldeye_events::{Affine, Recipe, Size};
use goldeye_io::progress::Progress;
use goldeye_model::front_end::Linear;
use goldeye_model::{Card, Network, Origin, TILE};
use goldeye_optics::Targets;
use goldeye_train::TrainError;
use goldeye_train::bench::locate_labels;
use goldeye_train::data::{Recorded, Samples, Storage};

use super::examine::Findings;
use super::keeper::Keeper;
use super::recordings::Labelled;
use crate::error::Result;
use crate::progress_monitor::ProgressMonitor;

const SEGMENTS: usize = 120;
const LEAST_SEGMENTS: usize = 10;
const CELLS: u16 = 32;
/// The first guess of the tile's width, as a share of the labels' field, if the stimulus does not say.
const USUAL_TILE_SHARE: f64 = TILE as f64 / 64.0;

/// The linear map of sensor pixels that takes the labels from where `map` puts them to where their targets are. None if
/// the recording does not show it.
pub(super) fn correction(
    labelled: &Labelled,
    findings: &Findings,
    targets: &Targets,
    map: &Affine,
    tile_share: Option<f64>,
    progress: &dyn Progress,
) -> Result<Option<Affine>> {
    let Some(region) = findings.region.filter(|region| region.width.min(region.height) >= CELLS) else {
        return Ok(None);
    };
    let grid = Size { width: CELLS, height: CELLS };
    let plain = Recipe::new(labelled.input.stream.sensor, region, grid, findings.rows.period_us);
    let recipe = Recipe { delay_us: findings.rows.delay_us, trigger: findings.trigger, ..plain };
    let mut recorded = Recorded::new(recipe.bin_len(), &Storage::default());
    let mut keeper =
        Keeper::new((&labelled.labels, targets), findings, map, &recipe, &mut recorded, SEGMENTS);
    let how = (&recipe, findings.gates.as_deref());
    labelled.input.pass("scaling", how, &mut keeper, progress, |_, keeper, _| keeper.wants_more())?;
    keeper.finish()?;
    let steps = recorded.usual_steps();
    recorded.fix_steps(steps);
    if recorded.count() < LEAST_SEGMENTS || steps < 2 {
        return Ok(None);
    }

    let tile_span = tile_share.unwrap_or(USUAL_TILE_SHARE) * map.scale() / f64::from(region.width);
    let mut card = Card::new(
        Network::preset("pursuit")?,
        recipe,
        steps as u32,
        tile_span.clamp(0.05, 2.0) as f32,
        Origin::default(),
    );
    card.tile = targets.format();
    let labels = match locate_labels(card, &recorded, &mut ProgressMonitor::new(progress)) {
        Err(TrainError::Data(_)) => None,
        located => located?,
    };
    let aspect = f64::from(region.width) / f64::from(region.height);
    Ok(labels.map(|labels| {
        let Linear { of_x, of_y } = labels.linear;
        Affine([
            [of_x.x.into(), f64::from(of_y.x) * aspect, 0.0],
            [f64::from(of_x.y) / aspect, of_y.y.into(), 0.0],
        ])
    }))
}
