//! Tells what was found in a recording, and what was made of it.

use goldeye_events::{Affine, Recipe};
use goldeye_io::note;
use goldeye_io::progress::Progress;

use super::examine::Findings;
use super::recordings::CALIBRATION_LEEWAY;
use crate::activity;
use crate::timing::Clock;

/// A line that bounces at every edge would otherwise fill the terminal.
const MAX_LINES: usize = 10;

/// Each repair, and each segment that its events refute.
pub fn edges(name: &str, findings: &Findings, progress: &dyn Progress) {
    let strays = findings.agreement.strays.iter();
    let mut lines = (findings.repairs.iter().map(ToString::to_string)).chain(
        strays.map(|segment| format!("left out segment {segment}, whose blob does not follow its label")),
    );
    lines.by_ref().take(MAX_LINES).for_each(|line| note!(progress, "{name}: {line}"));
    if let more @ 1.. = lines.count() {
        note!(progress, "{name}: and {more} more of the kind; check the player and the trigger's wiring");
    }
}

/// How a map between two planes of one size mirrors, turns and scales, if it does.
pub fn pose(map: &Affine) -> String {
    let turn_deg = map.turn_deg();
    let scale = map.scale();
    let upside_down = map.is_mirrored() && turn_deg.abs() > 179.95;
    let parts = [
        map.is_mirrored()
            .then(|| format!("mirrored {}", if upside_down { "top to bottom" } else { "left to right" })),
        (turn_deg.abs() >= 0.05 && !upside_down).then(|| {
            format!(
                "turned {}clockwise by {:.1} degrees",
                if turn_deg < 0.0 { "anti" } else { "" },
                turn_deg.abs()
            )
        }),
        ((scale - 1.0).abs() >= 0.005).then(|| format!("scaled by {scale:.2}")),
    ];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    if parts.is_empty() { "upright".into() } else { parts.join(", ") }
}

/// The timing, and what became of the labels' positions if they have any.
pub fn bench(
    name: &str,
    findings: &Findings,
    labels_to_pixels: Option<&Affine>,
    recipe: &Recipe,
    progress: &dyn Progress,
) {
    let Clock { delay_us, period_us } = findings.rows;
    let bins = Clock::of(recipe);
    let is_marked = findings.trigger.segments.is_marked();
    match findings.frames {
        _ if is_marked => {
            note!(progress, "{name}: the markers give frames of {period_us} us, and each is a step")
        }
        Some(Clock { delay_us, period_us }) => {
            note!(progress, "{name}: frames of {period_us} us start {delay_us} us after the edge")
        }
        None => {
            note!(
                progress,
                "{name}: no frame rate was found; taking steps of {period_us} us from {delay_us} us on"
            )
        }
    }
    if !is_marked && findings.rows.snapped_to(bins) != bins {
        note!(
            progress,
            "{name}: the model's bins are {} us from {} us on, so each step gets the label of the frame then on show",
            bins.period_us,
            bins.delay_us
        );
    }
    if let Some(proposed) = findings.region {
        let [x, y] = activity::centre(proposed);
        if !recipe.region.contains(x as u16, y as u16) {
            note!(progress, "{name}: the events are in {proposed}, outside the region {}", recipe.region);
        }
    }
    let calibrated = recipe.calibration.and_then(|calibration| calibration.labels_to_pixels(recipe.region));
    if findings.agreement.fit.zip(calibrated).is_some_and(|(fit, map)| !fit.agrees(&map, CALIBRATION_LEEWAY))
    {
        note!(
            progress,
            "{name}: the model's calibration does not fit this bench, so its x_mm and y_mm would be wrong"
        );
    }
    let Some(map) = labels_to_pixels.map(|map| map.then(&Affine::across(recipe.region))) else { return };
    let [x, y] = map.apply([0.5; 2]);
    let unchanged =
        map.0.as_flattened().iter().zip(Affine::IDENTITY.0.as_flattened()).all(|(a, b)| (a - b).abs() < 1e-6);
    match findings.agreement.fit {
        None if unchanged => note!(progress, "{name}: the labels' positions are kept as they are, unchecked"),
        Some(fit) if unchanged && !fit.moves => {
            note!(progress, "{name}: the targets stand still, where the labels say")
        }
        Some(fit) if !fit.moves => {
            note!(progress, "{name}: the targets stand still, at {x:.3}, {y:.3} of the region")
        }
        Some(_) if unchanged => note!(progress, "{name}: the blob follows the labels as they are"),
        _ => note!(
            progress,
            "{name}: the camera sees the labels {}, with their centre at {x:.3}, {y:.3} of the region; positions \
             are converted to the camera's",
            pose(&map)
        ),
    }
}
