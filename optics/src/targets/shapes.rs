//! Generated targets: strokes, dots, bars, rings, polygons and branching vessels.
//!
//! Lengths are in the pixels of a usual tile, from its middle, so a seed gives the same shape at any size.

use std::f32::consts::{PI, TAU};

use rand::prelude::*;
use rand::rngs::SmallRng;

use super::{TILE, Target, TileFormat};

/// A track follows the centre of mass, so that is put between the tile's middle and where MNIST has it.
const CENTRE_PIXELS: std::ops::Range<f32> = 0.0..0.5;
/// No shape reaches further from the middle, or has less light, in pixels.
const REACH: f32 = 13.0;
const LEAST_AREA: f32 = 24.0;
/// In grey, the faintest that a part is drawn.
const FAINTEST: f32 = 0.3;

#[derive(Clone, Copy)]
struct Point {
    x: f32,
    y: f32,
}

impl Point {
    const MIDDLE: Self = Self { x: 0.0, y: 0.0 };

    fn moved(self, length: f32, angle: f32) -> Self {
        Self { x: self.x + length * angle.cos(), y: self.y + length * angle.sin() }
    }

    fn squared_distance_to(self, [from, to]: [Self; 2]) -> f32 {
        let line = Self { x: to.x - from.x, y: to.y - from.y };
        let own = Self { x: self.x - from.x, y: self.y - from.y };
        let along = (own.x * line.x + own.y * line.y) / (line.x * line.x + line.y * line.y).max(1e-9);
        let along = along.clamp(0.0, 1.0);
        (own.x - along * line.x).powi(2) + (own.y - along * line.y).powi(2)
    }
}

/// A line with round ends, or a filled polygon.
struct Part {
    points: Vec<Point>,
    /// Of the line, or None to fill.
    width: Option<f32>,
    level: f32,
}

impl Part {
    fn line(points: Vec<Point>, width: f32) -> Self {
        Self { points, width: Some(width), level: 1.0 }
    }

    fn filled(points: Vec<Point>) -> Self {
        Self { points, width: None, level: 1.0 }
    }

    fn dot(centre: Point, radius: f32) -> Self {
        Self::line(vec![centre; 2], 2.0 * radius)
    }

    /// `angle` is that of its length.
    fn bar(centre: Point, length: f32, width: f32, angle: f32) -> Self {
        let corner = |(along, across): (f32, f32)| {
            centre.moved(along * length, angle).moved(across * width, angle + PI / 2.0)
        };
        Self::filled(closed([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)].map(corner).into()))
    }

    /// Sets the `levels` of the points of a row that it covers.
    fn paint(&self, xs: &[f32], y: f32, levels: &mut [f32]) {
        let edges = self.points.array_windows().copied();
        let Some(width) = self.width else {
            let crossings: Vec<f32> = edges
                .filter(|[from, to]| (from.y > y) != (to.y > y))
                .map(|[from, to]| from.x + (y - from.y) / (to.y - from.y) * (to.x - from.x))
                .collect();
            for (level, x) in levels.iter_mut().zip(xs) {
                if crossings.iter().filter(|&crossing| x < crossing).count() % 2 == 1 {
                    *level = self.level;
                }
            }
            return;
        };
        // A little wide, so that the distance alone decides, however it is rounded.
        let reach = 0.51 * width;
        let near = |from: f32, to: f32| from.min(to) - reach..from.max(to) + reach;
        for edge @ [from, to] in edges.filter(|[from, to]| near(from.y, to.y).contains(&y)) {
            let near = near(from.x, to.x);
            let [first, end] = [near.start, near.end].map(|bound| xs.partition_point(|&x| x < bound));
            for (level, &x) in levels[first..end].iter_mut().zip(&xs[first..end]) {
                let is_covered = Point { x, y }.squared_distance_to(edge) <= width * width / 4.0;
                *level = if is_covered { self.level } else { *level };
            }
        }
    }

    fn reach(&self, centre: Point) -> f32 {
        let from_centre = |point: &Point| (point.x - centre.x).abs().max((point.y - centre.y).abs());
        self.points.iter().map(from_centre).fold(0.0, f32::max) + self.width.unwrap_or(0.0) / 2.0
    }
}

fn closed(mut points: Vec<Point>) -> Vec<Point> {
    points.push(points[0]);
    points
}

/// The shape that a seed gives.
pub fn shape(format: TileFormat, seed: u64) -> Target {
    const KINDS: [fn(&mut SmallRng) -> Vec<Part>; 6] = [strokes, dots, bars, ring, polygon, vessels];
    let rng = &mut SmallRng::seed_from_u64(seed);
    let kind = KINDS[rng.random_range(..KINDS.len())];
    loop {
        let mut parts = kind(rng);
        if rng.random_ratio(1, 5) {
            let aside = anywhere(8.0, rng);
            let mut more = KINDS[rng.random_range(..KINDS.len())](rng);
            for point in more.iter_mut().flat_map(|part| &mut part.points) {
                *point = Point { x: aside.x + 0.6 * point.x, y: aside.y + 0.6 * point.y };
            }
            parts.extend(more);
        }
        for part in &mut parts {
            let level = rng.random_range(FAINTEST..1.3).min(1.0);
            part.level = if format.is_grey() { level } else { 1.0 };
        }
        if let Some(target) = centred(&parts, format, rng) {
            return target;
        }
    }
}

/// Two dots of this radius, so far apart along x.
pub fn two_dots(format: TileFormat, radius: f32, apart: f32) -> Target {
    let dots = [0.0, PI].map(|angle| Part::dot(Point::MIDDLE.moved(apart / 2.0, angle), radius));
    draw(&dots, format, Point::MIDDLE)
}

/// So many upright bars in a square of this side, with gaps as wide as they are.
pub fn bar_chart(format: TileFormat, count: usize, side: f32) -> Target {
    let width = side / (2 * count - 1) as f32;
    draw(&chart(count, side, width, 2.0 * width, PI / 2.0), format, Point::MIDDLE)
}

/// None if the shape is too large or too faint.
fn centred(parts: &[Part], format: TileFormat, rng: &mut SmallRng) -> Option<Target> {
    // Only a rough centre is needed to bring all of the shape onto the tile.
    let points = || parts.iter().flat_map(|part| &part.points);
    let middle = |axis: fn(&Point) -> f32| {
        (points().map(axis).fold(f32::MAX, f32::min) + points().map(axis).fold(f32::MIN, f32::max)) / 2.0
    };
    let rough = Point { x: middle(|point| point.x), y: middle(|point| point.y) };
    let sketch = draw(parts, TileFormat { size: TILE, ..format }, rough);
    let [x, y] = sketch.centre()?.map(|at| at as f32 - TILE as f32 / 2.0 - rng.random_range(CENTRE_PIXELS));
    let origin = Point { x: rough.x + x, y: rough.y + y };
    let fits = sketch.area() as f32 >= LEAST_AREA && parts.iter().all(|part| part.reach(origin) <= REACH);
    fits.then(|| draw(parts, format, origin))
}

/// With `origin` in the middle of the tile. A grey pixel is the mean of four points, which smooths the edges.
fn draw(parts: &[Part], format: TileFormat, origin: Point) -> Target {
    let within: &[f32] = if format.is_grey() { &[0.25, 0.75] } else { &[0.5] };
    let places = |origin: f32| -> Vec<f32> {
        let place = move |pixel: usize, within: f32| {
            origin + ((pixel as f32 + within) / format.size as f32 - 0.5) * TILE as f32
        };
        (0..format.size).flat_map(|pixel| within.iter().map(move |&within| place(pixel, within))).collect()
    };
    let xs = places(origin.x);
    let mut levels = vec![0.0; xs.len().pow(2)];
    for (row, y) in levels.chunks_exact_mut(xs.len()).zip(places(origin.y)) {
        // The first part lies on top.
        parts.iter().rev().for_each(|part| part.paint(&xs, y, row));
    }
    let side = within.len();
    Target::from_levels(format.size, |x, y| {
        let rows = (side * y..side * (y + 1)).map(|row| &levels[row * xs.len() + side * x..][..side]);
        let sum: f32 = rows.flatten().sum();
        if sum == 0.0 { 0.0 } else { format.nearest_level(sum / side.pow(2) as f32) }
    })
}

fn anywhere(reach: f32, rng: &mut SmallRng) -> Point {
    Point { x: rng.random_range(-reach..reach), y: rng.random_range(-reach..reach) }
}

/// Any direction, but often along the pixels, as drawn things are.
fn direction(rng: &mut SmallRng) -> f32 {
    if rng.random_ratio(1, 3) { rng.random_range(0..4) as f32 * PI / 2.0 } else { rng.random_range(0.0..TAU) }
}

fn line_width(rng: &mut SmallRng) -> f32 {
    1.8 + 3.4 * rng.random::<f32>() * rng.random::<f32>().sqrt()
}

/// A line from `start` whose heading turns by `bend` in each of its steps of 3 pixels.
fn curve(start: Point, mut heading: f32, steps: usize, mut bend: impl FnMut() -> f32) -> Vec<Point> {
    let next = |point: &Point| {
        heading += bend();
        Some(point.moved(3.0, heading))
    };
    std::iter::successors(Some(start), next).take(steps + 1).collect()
}

/// Straight lines, lines with corners, and curves.
fn strokes(rng: &mut SmallRng) -> Vec<Part> {
    let width = line_width(rng);
    let count = rng.random_range(1..=3);
    let style = rng.random_range(0..4);
    let upright = direction(rng);
    let mut stroke = |number: usize| match style {
        0 => vec![anywhere(10.0, rng), anywhere(10.0, rng)],
        // Crosses, and letters such as T, L and H.
        1 => {
            let middle = anywhere(7.0, rng);
            let half = rng.random_range(4.0..11.0);
            [half, -half].map(|length| middle.moved(length, upright + number as f32 * PI / 2.0)).into()
        }
        2 => (0..rng.random_range(3..=6 - count)).map(|_| anywhere(10.0, rng)).collect(),
        _ => {
            let mut bend = rng.random_range(-0.5..0.5);
            let start = anywhere(8.0, rng);
            let heading = direction(rng);
            curve(start, heading, rng.random_range(3..=4 + 10 / count), || {
                bend = 0.8 * bend + rng.random_range(-0.35..0.35);
                bend
            })
        }
    };
    (0..count).map(|number| Part::line(stroke(number), width)).collect()
}

fn dots(rng: &mut SmallRng) -> Vec<Part> {
    let count = rng.random_range(1..=5);
    let radii = 1.6..2.5 + 7.0 / count as f32;
    let shared = rng.random_bool(0.4).then(|| rng.random_range(radii.clone()));
    let dot = |_| Part::dot(anywhere(9.0, rng), shared.unwrap_or_else(|| rng.random_range(radii.clone())));
    (0..count).map(dot).collect()
}

fn chart(count: usize, length: f32, width: f32, pitch: f32, angle: f32) -> Vec<Part> {
    let place =
        |bar: usize| Point::MIDDLE.moved((bar as f32 - (count - 1) as f32 / 2.0) * pitch, angle + PI / 2.0);
    (0..count).map(|bar| Part::bar(place(bar), length, width, angle)).collect()
}

/// A chart of parallel bars, or bars at any angles.
fn bars(rng: &mut SmallRng) -> Vec<Part> {
    if rng.random_bool(0.5) {
        let count = rng.random_range(1..=4);
        let width = rng.random_range(1.8..2.0 + 9.0 / count as f32);
        let pitch = width * rng.random_range(1.6..3.0);
        return chart(count, rng.random_range(8.0..24.0), width, pitch, direction(rng));
    }
    let count = rng.random_range(1..=3);
    let bar = |_| {
        Part::bar(anywhere(6.0, rng), rng.random_range(6.0..22.0), rng.random_range(2.0..7.0), direction(rng))
    };
    (0..count).map(bar).collect()
}

/// A circle or an ellipse: whole, open or filled.
fn ring(rng: &mut SmallRng) -> Vec<Part> {
    const SIDES: usize = 20;
    let long = rng.random_range(4.0..11.5);
    let short = if rng.random_bool(0.5) { long } else { long * rng.random_range(0.4..1.0) };
    let angle = direction(rng);
    let start = rng.random_range(0.0..TAU);
    let style = rng.random_range(0..5);
    let sweep = if style == 0 { rng.random_range(0.4..0.9) * TAU } else { TAU };
    let point = |corner: usize| {
        let (sin, cos) = (start + sweep * corner as f32 / SIDES as f32).sin_cos();
        Point::MIDDLE.moved(long * cos, angle).moved(short * sin, angle + PI / 2.0)
    };
    let points = (0..=SIDES).map(point).collect();
    vec![if style == 1 { Part::filled(closed(points)) } else { Part::line(points, line_width(rng)) }]
}

/// Regular or not, filled or in outline.
fn polygon(rng: &mut SmallRng) -> Vec<Part> {
    let corners = [3, 3, 4, 4, 4, 5, 6, 7][rng.random_range(..8_usize)];
    let radius = rng.random_range(5.0..13.0);
    let disorder = if rng.random_bool(0.5) { 0.0 } else { rng.random_range(0.0..0.45) };
    let stretch = if rng.random_bool(0.5) { 1.0 } else { rng.random_range(0.45..1.0) };
    let angle = direction(rng);
    let corner = |number: usize| {
        let turns = (number as f32 + 0.5 + disorder * rng.random_range(-1.0..1.0)) / corners as f32;
        let length = radius * (1.0 - disorder * rng.random::<f32>());
        let (sin, cos) = (TAU * turns).sin_cos();
        Point::MIDDLE.moved(length * cos, angle).moved(stretch * length * sin, angle + PI / 2.0)
    };
    let points = closed((0..corners).map(corner).collect());
    vec![if rng.random_bool(0.55) { Part::filled(points) } else { Part::line(points, line_width(rng)) }]
}

/// A trunk, with thinner branches that leave it or each other.
fn vessels(rng: &mut SmallRng) -> Vec<Part> {
    let heading = rng.random_range(0.0..TAU);
    let steps = rng.random_range(5..=8);
    let trunk = curve(Point::MIDDLE, heading, steps, || rng.random_range(-0.35..0.35));
    let mut parts = vec![Part::line(trunk, rng.random_range(2.0..4.2))];
    for _ in 0..rng.random_range(1..=4) {
        let parent = &parts[rng.random_range(..parts.len())];
        let fork = rng.random_range(1..parent.points.len() - 1);
        let [before, start] = [parent.points[fork - 1], parent.points[fork]];
        let side = if rng.random() { 1.0 } else { -1.0 };
        let heading = (start.y - before.y).atan2(start.x - before.x) + side * rng.random_range(0.5..1.3);
        let width = (parent.width.unwrap_or(0.0) * rng.random_range(0.6..1.0)).max(1.5);
        let steps = rng.random_range(2..=5);
        parts.push(Part::line(curve(start, heading, steps, || rng.random_range(-0.3..0.3)), width));
    }
    parts
}
