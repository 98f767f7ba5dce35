//! Axes: their range, their ticks, and where a value falls on them.

/// Values beyond this are not drawn, so that no difference of two overflows.
const LARGEST: f64 = 1e100;

#[derive(Clone, Debug)]
enum Kind {
    Linear,
    Whole,
    Categories(Vec<String>),
}

#[derive(Clone, Debug)]
pub struct Axis {
    pub(super) label: String,
    kind: Kind,
    included: Vec<f64>,
    reversed: bool,
}

/// An axis fitted to its data.
pub(super) struct Scale {
    /// The values at the axis's start and end.
    ends: [f64; 2],
    pub ticks: Vec<(f64, String)>,
}

impl Axis {
    fn new(label: &str, kind: Kind) -> Self {
        Self { label: label.into(), kind, included: vec![], reversed: false }
    }

    pub fn linear(label: &str) -> Self {
        Self::new(label, Kind::Linear)
    }

    /// Linear, with ticks at whole numbers only.
    pub fn whole(label: &str) -> Self {
        Self::new(label, Kind::Whole)
    }

    /// Evenly spaced names, at the values 0, 1, 2 and so on.
    pub fn categories(label: &str, names: impl IntoIterator<Item = impl ToString>) -> Self {
        Self::new(label, Kind::Categories(names.into_iter().map(|name| name.to_string()).collect()))
    }

    /// Spans at least these values. It always spans the data too, so nothing is ever cut off.
    pub fn including(mut self, values: impl IntoIterator<Item = f64>) -> Self {
        self.included.extend(values);
        self
    }

    /// Runs the other way, as the rows of an image do.
    pub fn reversed(self) -> Self {
        Self { reversed: true, ..self }
    }

    /// Spans `values` with about `ticks` round numbers.
    pub(super) fn fit(&self, values: impl Iterator<Item = f64>, ticks: f64) -> Scale {
        let values = values.chain(self.included.iter().copied()).map(drawable);
        let span = values.filter(|value| value.is_finite()).fold(None, |span: Option<[f64; 2]>, value| {
            Some(span.map_or([value; 2], |[low, high]| [low.min(value), high.max(value)]))
        });
        let [low, high] = span.unwrap_or([0.0, 1.0]);
        let (mut ends, ticks) = match &self.kind {
            Kind::Linear => round_ticks(low, high, ticks, 0.0),
            Kind::Whole => {
                let ends = [low - 0.5, high + 0.5 + 1e-9 * high.abs()];
                let (_, mut ticks) = round_ticks(low, high, ticks, 1.0);
                ticks.retain(|(tick, _)| (ends[0]..=ends[1]).contains(tick));
                (ends, ticks)
            }
            Kind::Categories(names) => (
                [low.min(0.0) - 0.5, high.max(names.len() as f64 - 1.0) + 0.5],
                names.iter().enumerate().map(|(index, name)| (index as f64, name.clone())).collect(),
            ),
        };
        if self.reversed {
            ends.reverse();
        }
        Scale { ends, ticks }
    }
}

impl Scale {
    /// From 0 to 1 along the axis; not finite for a value that cannot be drawn.
    pub fn share(&self, value: f64) -> f64 {
        (drawable(value) - self.ends[0]) / (self.ends[1] - self.ends[0])
    }
}

fn drawable(value: f64) -> f64 {
    if value.abs() > LARGEST { f64::NAN } else { value }
}

/// Ticks at multiples of 1, 2 or 5 times a power of ten, from `low` or below to `high` or above.
fn round_ticks(low: f64, high: f64, wanted: f64, least_step: f64) -> ([f64; 2], Vec<(f64, String)>) {
    let size = low.abs().max(high.abs());
    let room = if high - low > 1e-9 * size + 1.0 / LARGEST { 0.0 } else { (0.1 * size).max(0.1) };
    let low = low - room;
    let high = high + room;
    let rough = ((high - low) / wanted).max(least_step);
    let power = 10f64.powf(rough.log10().floor());
    let step = power * [1.0, 2.0, 5.0].into_iter().find(|times| times * power >= rough).unwrap_or(10.0);
    // The slack keeps 0.3 / 0.1 from counting as just under 3.
    let first = (low / step + 1e-6).floor() as i64;
    let last = (high / step - 1e-6).ceil() as i64;
    let decimals = (-(step.log10() + 1e-6).floor()).max(0.0) as usize;
    let tick = |index: i64| {
        let value = index as f64 * step;
        let plain = decimals <= 6 && size < 1e9;
        let text = if plain { format!("{value:.decimals$}") } else { format!("{value:.1e}") };
        (value, text.replacen('-', "\u{2212}", 1))
    };
    ([first as f64 * step, last as f64 * step], (first..=last).map(tick).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: Axis, values: &[f64]) -> String {
        let ticks = axis.fit(values.iter().copied(), 5.0).ticks;
        ticks.into_iter().map(|(_, label)| label).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ticks_are_round_and_span_the_data() {
        assert_eq!(labels(Axis::linear(""), &[0.3, 0.68, f64::NAN]), "0.3 0.4 0.5 0.6 0.7");
        assert_eq!(labels(Axis::linear("").including([0.0]), &[-130.0]), "−150 −100 −50 0");
        assert_eq!(labels(Axis::whole(""), &[1.0, 3.0]), "1 2 3");
        assert_eq!(labels(Axis::categories("", [0, 35]), &[]), "0 35");
    }

    #[test]
    fn values_fall_where_their_ticks_are() {
        let share = |axis: Axis, value| axis.fit([1.0, 100.0].into_iter(), 5.0).share(value);
        assert_eq!(share(Axis::linear(""), 25.0), 0.25);
        assert_eq!(share(Axis::linear("").reversed(), 25.0), 0.75);
    }
}
