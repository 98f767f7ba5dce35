//! The correlation curve as a plot, and what it tells as words, for `correlate` and `study`.

use goldeye_report::{Axis, Plot, Series};

use crate::waves::correlation::Correlation;

/// A plot shows this many grains to each side, after which a curve is flat.
const SHOWN_GRAINS: f64 = 4.0;

/// `[shift from the reference frame, correlation]` in order, as far out as a plot for this grain shows.
pub fn points(found: &Correlation, grain_um: Option<f64>) -> Vec<[f64; 2]> {
    let origin = found.frames[found.reference].shift_um.unwrap_or(0.0);
    let all = found.frames.iter().filter_map(|frame| Some([frame.shift_um? - origin, frame.correlation]));
    let mut points: Vec<_> =
        all.filter(|[shift, _]| grain_um.is_none_or(|grain| shift.abs() < SHOWN_GRAINS * grain)).collect();
    points.sort_by(|a, b| a[0].total_cmp(&b[0]));
    points
}

pub fn plot(curves: impl IntoIterator<Item = Series>) -> Plot {
    let mut plot = Plot::new(Axis::linear("shift (µm)"), correlation_axis());
    for curve in curves {
        plot.add(curve);
    }
    plot
}

pub fn correlation_axis() -> Axis {
    Axis::linear("correlation").including([0.0, 1.0])
}

/// The estimate, with its range if it has one.
pub fn ballistic(found: &Correlation) -> Option<String> {
    let tail = found.tail.as_ref()?;
    let range = tail.ballistic_range.map(|[low, high]| format!(" ({low:.2} to {high:.2})"));
    Some(format!("{:.2}{}", tail.ballistic, range.unwrap_or_default()))
}
