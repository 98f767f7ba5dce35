//! Curves, points and bars on two axes, with bands and a legend.

use super::axis::Axis;
use super::svg::{Anchor, Colour, Svg, finite, text_width};

const LINE: f64 = 18.0;
const TICK: f64 = 4.0;
const SWATCH: f64 = 24.0;
const BAND_OPACITY: f64 = 0.18;
/// A curve with more points than this is drawn without marks.
const MAX_MARKS: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Style {
    Curve,
    Points,
    Bars { width: f64 },
    Level,
}

/// One entry of a plot. Points that are not finite leave a gap, and an empty label leaves it out of the legend.
#[derive(Clone, Debug)]
pub struct Series {
    label: String,
    style: Style,
    points: Vec<[f64; 2]>,
    band: Vec<[f64; 2]>,
    colour: Option<Colour>,
    dashed: bool,
}

impl Series {
    fn new(label: &str, style: Style, points: impl IntoIterator<Item = [f64; 2]>) -> Self {
        let points = points.into_iter().collect();
        Self { label: label.into(), style, points, band: vec![], colour: None, dashed: false }
    }

    /// A line through `[x, y]` points, which are marked if they are few.
    pub fn curve(label: &str, points: impl IntoIterator<Item = [f64; 2]>) -> Self {
        Self::new(label, Style::Curve, points)
    }

    pub fn points(label: &str, points: impl IntoIterator<Item = [f64; 2]>) -> Self {
        Self::new(label, Style::Points, points)
    }

    /// Bars from 0, centred on x and `width` wide in its units.
    pub fn bars(label: &str, width: f64, points: impl IntoIterator<Item = [f64; 2]>) -> Self {
        Self::new(label, Style::Bars { width }, points)
    }

    /// A dashed line across the plot, for a baseline or a threshold.
    pub fn level(label: &str, y: f64) -> Self {
        Self::new(label, Style::Level, [[f64::NAN, y]]).dashed()
    }

    /// Shades `[low, high]` at each point.
    pub fn band(self, band: impl IntoIterator<Item = [f64; 2]>) -> Self {
        Self { band: band.into_iter().collect(), ..self }
    }

    /// Without it, each series takes the next colour of the palette.
    pub fn colour(self, colour: Colour) -> Self {
        Self { colour: Some(colour), ..self }
    }

    /// Dashed, and without marks.
    pub fn dashed(self) -> Self {
        Self { dashed: true, ..self }
    }

    /// The band's outline, or each bar's.
    fn shapes(&self) -> Vec<Vec<[f64; 2]>> {
        if let Style::Bars { width } = self.style {
            let bar = |&[x, y]: &[f64; 2]| {
                let left = x - width / 2.0;
                let right = x + width / 2.0;
                vec![[left, 0.0], [left, y], [right, y], [right, 0.0]]
            };
            return self.points.iter().map(bar).collect();
        }
        let edge =
            |side: usize| self.points.iter().zip(&self.band).map(move |(at, band)| [at[0], band[side]]);
        vec![edge(0).chain(edge(1).rev()).collect()]
    }

    /// Draws the line and marks through `points`, which are places in the drawing.
    fn stroke(&self, svg: &mut Svg, index: usize, points: &[[f64; 2]], marked: &[[f64; 2]]) {
        let colour = self.colour_at(index);
        match self.style {
            Style::Curve | Style::Level => {
                svg.line(points, colour, if self.dashed { 1.3 } else { 1.7 }, self.dashed);
                if !self.dashed && self.points.len() <= MAX_MARKS {
                    svg.marks(marked, colour, index, 1.0);
                }
            }
            Style::Points => svg.marks(marked, colour, index, 0.7),
            Style::Bars { .. } => {}
        }
    }

    fn colour_at(&self, index: usize) -> Colour {
        self.colour.unwrap_or(Colour::PALETTE[index % Colour::PALETTE.len()])
    }
}

pub struct Plot {
    title: String,
    axes: [Axis; 2],
    /// Of the area inside the axes, which is the same whatever the labels need.
    area: [f64; 2],
    series: Vec<Series>,
}

impl Plot {
    /// Two of this size fit side by side on a page.
    pub fn new(x: Axis, y: Axis) -> Self {
        Self { title: String::new(), axes: [x, y], area: [420.0, 240.0], series: vec![] }
    }

    pub fn title(self, title: &str) -> Self {
        Self { title: title.into(), ..self }
    }

    /// The width and height inside the axes, in pixels.
    pub fn area(self, width: f64, height: f64) -> Self {
        Self { area: [width, height], ..self }
    }

    pub fn add(&mut self, series: Series) -> &mut Self {
        self.series.push(series);
        self
    }

    pub fn svg(&self) -> Svg {
        let [x_axis, y_axis] = &self.axes;
        let [width, height] = self.area;
        let everything: Vec<[f64; 2]> = self
            .series
            .iter()
            .flat_map(|series| series.shapes().concat().into_iter().chain(series.points.iter().copied()))
            .collect();
        let x_scale = x_axis.fit(everything.iter().map(|point| point[0]), (width / 55.0).max(3.0));
        let y_scale = y_axis.fit(everything.iter().map(|point| point[1]), (height / 36.0).max(3.0));

        let widest = y_scale.ticks.iter().map(|(_, label)| text_width(label)).fold(20.0, f64::max);
        let left = widest + LINE + 14.0;
        let title_height = if self.title.is_empty() { 0.0 } else { LINE };
        let legend = self.legend();
        let top = 10.0 + title_height + legend.last().map_or(0.0, |(_, [_, y])| y + LINE);
        let right = left + width;
        let bottom = top + height;
        let name = format!("{} against {}", y_axis.label, x_axis.label);
        let mut svg =
            Svg::new([right + 18.0, bottom + 44.0], if self.title.is_empty() { &name } else { &self.title });
        let place = |[x, y]: [f64; 2]| [left + width * x_scale.share(x), bottom - height * y_scale.share(y)];

        svg.text([left, 11.0], Anchor::Start, " font-weight=\"bold\"", &self.title);
        for (value, label) in &y_scale.ticks {
            let [_, y] = place([0.0, *value]);
            svg.line(&[[left, y], [right, y]], Colour::FAINT, 1.0, false);
            svg.line(&[[left - TICK, y], [left, y]], Colour::INK, 1.0, false);
            svg.text([left - TICK - 3.0, y], Anchor::End, "", label);
        }
        let mut free_from = f64::MIN;
        for (value, label) in &x_scale.ticks {
            let [x, _] = place([*value, 0.0]);
            let half = text_width(label) / 2.0;
            svg.line(&[[x, bottom], [x, bottom + TICK]], Colour::INK, 1.0, false);
            if (x - free_from).abs() >= half {
                svg.text([x, bottom + 14.0], Anchor::Middle, "", label);
                free_from = x + half;
            }
        }
        svg.text([left + width / 2.0, bottom + 32.0], Anchor::Middle, "", &x_axis.label);
        svg.text([10.0, top + height / 2.0], Anchor::Upright, "", &y_axis.label);

        for (index, series) in self.series.iter().enumerate() {
            let opacity = if matches!(series.style, Style::Bars { .. }) { 0.85 } else { BAND_OPACITY };
            for shape in series.shapes() {
                let outline: Vec<_> = shape.into_iter().map(place).filter(finite).collect();
                svg.polygon(&outline, series.colour_at(index), opacity);
            }
        }
        svg.line(&[[left, top], [left, bottom], [right, bottom]], Colour::INK, 1.0, false);
        for (index, series) in self.series.iter().enumerate() {
            let mut points: Vec<_> = series.points.iter().copied().map(place).collect();
            if series.style == Style::Level {
                points = vec![[left, points[0][1]], [right, points[0][1]]];
            }
            series.stroke(&mut svg, index, &points, &points);
        }
        for (index, [x, y]) in legend {
            let series = &self.series[index];
            let [x, y] = [left + x, y + title_height + 11.0];
            let swatch = [[x, y], [x + SWATCH, y]];
            let middle = [[x + SWATCH / 2.0, y]];
            match series.style {
                Style::Bars { .. } => svg.line(&swatch, series.colour_at(index), 9.0, false),
                _ => series.stroke(&mut svg, index, &swatch, &middle),
            }
            svg.text([x + SWATCH + 5.0, y], Anchor::Start, "", &series.label);
        }
        svg
    }

    /// The place of each labelled series in rows above the plot, where no curve can hide it.
    fn legend(&self) -> Vec<(usize, [f64; 2])> {
        let [mut x, mut y] = [0.0; 2];
        let labelled = self.series.iter().enumerate().filter(|(_, series)| !series.label.is_empty());
        let entries = labelled.map(|(index, series)| {
            let width = SWATCH + 5.0 + text_width(&series.label);
            if x > 0.0 && x + width > self.area[0] + 16.0 {
                (x, y) = (0.0, y + LINE);
            }
            let entry = (index, [x, y]);
            x += width + 12.0;
            entry
        });
        entries.collect()
    }
}
