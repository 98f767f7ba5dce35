//! What training measured of a bench, in words and in pictures.

use std::f64::consts::TAU;

use goldeye_model::front_end::bench::{Field, MeasuredBench};
use goldeye_model::{Card, Model};
use goldeye_report::{Axis, Cell, Grid, Plot, Raster, Series, Svg};
use serde_json::{Value, json};

/// A beam that is wider than this many times the stretch of display that was seen counts as even.
const EVEN_BEAM: f64 = 4.0;
/// The resolution is the period at which the slab passes this share.
const RESOLVED: f32 = 0.01;
const PLOTTED_DECADES: f64 = 3.5;
/// The pixel maps run from black to white over this much either way.
const PIXEL_RANGE: f32 = 0.15;

pub struct BenchReport<'a> {
    model: &'a Model,
    bench: &'a MeasuredBench,
    /// Lengths are in millimetres on the display if the model knows its scale, and otherwise in the tile's pixels.
    unit: &'static str,
    per_tile_pixel: f64,
}

impl<'a> BenchReport<'a> {
    /// None unless the model was trained on one bench.
    pub fn of(model: &'a Model) -> Option<Self> {
        let Card { bench, recipe, .. } = model.card();
        let bench = bench.as_ref()?;
        let pixels_per_cell = (recipe.region.size().area() as f64 / recipe.grid.area() as f64).sqrt();
        let tile_pixels_per_cell = f64::from(bench.light.lens.linear.scale() * bench.labels.linear.scale());
        let mm = recipe
            .calibration
            .map(|known| known.mm_per_pixel(recipe.region) * pixels_per_cell / tile_pixels_per_cell);
        Some(Self {
            model,
            bench,
            unit: if mm.is_some() { "mm" } else { "tile pixels" },
            per_tile_pixel: mm.unwrap_or(1.0),
        })
    }

    /// The 1/e² radius of the Gaussian that fits the entry field best. None for an even beam.
    fn beam_radius(&self) -> Option<f64> {
        let (side, values) = sampled(&self.bench.light.entry);
        let squared = |index: usize| {
            [index % side, index / side]
                .map(|at| (at as f64 - (side - 1) as f64 / 2.0).powi(2))
                .iter()
                .sum::<f64>()
        };
        let mean = (0..values.len()).map(squared).sum::<f64>() / values.len() as f64;
        let covariance: f64 = values
            .iter()
            .enumerate()
            .map(|(index, value)| (squared(index) - mean) * f64::from(value.ln()))
            .sum();
        let variance: f64 = (0..values.len()).map(|index| (squared(index) - mean).powi(2)).sum();
        let radius = (-2.0 * variance / covariance).sqrt();
        (radius < EVEN_BEAM * side as f64 / 2.0).then_some(radius * self.per_tile_pixel)
    }

    /// The shortest period that the slab passes `RESOLVED` of.
    fn finest_period(&self) -> f64 {
        let blur = self.bench.light.blur;
        let frequency =
            (1..=3000).map(|step| step as f32 / 1000.0).find(|&rad| blur.transfer(rad) < RESOLVED);
        TAU / f64::from(frequency.unwrap_or(3.0)) * self.per_tile_pixel
    }

    pub fn is_poor(&self) -> bool {
        self.bench.misfit.is_poor()
    }

    pub fn text(&self) -> String {
        let Self { bench, unit, .. } = self;
        let beam = match self.beam_radius() {
            Some(radius) => format!("a beam of radius {radius:.0} {unit}"),
            None => "an even beam".into(),
        };
        let misfit = format!(
            "It leaves {:.1}% of the levels unexplained, and {:.1}% with the pixels' noise.",
            100.0 * bench.misfit.smooth,
            100.0 * bench.misfit.cells
        );
        let used = match bench.is_used {
            true => "The front end corrects by it.",
            false => "The front end does better without it, and does not correct by it.",
        };
        if self.is_poor() {
            return format!(
                "The bench model fits poorly, so its beam and blur may be wrong. {misfit} {used}"
            );
        }
        format!(
            "The bench model has {beam}, and a slab that passes 1% at a period of {:.1} {unit}. {misfit} {used}",
            self.finest_period()
        )
    }

    pub fn json(&self) -> Value {
        json!({
            "used": self.bench.is_used,
            "poor_fit": self.is_poor(),
            "misfit": self.bench.misfit,
            "length_unit": self.unit,
            "beam_radius": self.beam_radius(),
            "finest_period": self.finest_period(),
        })
    }

    /// The entry and exit fields, and each cell's gain and polarity mismatch.
    pub fn maps(&self) -> Svg {
        let light = &self.bench.light;
        let size = self.model.card().recipe.grid;
        let [width, height] = [size.width, size.height].map(usize::from);
        let heat = |values: &[f32], width: usize| {
            let [least, most] =
                [f32::min, f32::max].map(|pick| values.iter().copied().reduce(pick).unwrap_or(1.0));
            Cell::new(Raster::heat(values, width)).caption(&format!("{:.2} to 1", least / most))
        };
        let (side, entry) = sampled(&light.entry);
        let mut cells = vec![heat(&entry, side), heat(&light.exit.on_grid(height, width), width)];
        let known =
            self.model.graph.front_end.iter().map(|layout| &self.model.weights[layout.fixed_pattern.clone()]);
        for map in known.flat_map(|maps| maps.chunks(width * height)) {
            let spread = (map.iter().map(|term| term * term).sum::<f32>() / map.len() as f32).sqrt();
            let greys: Vec<f32> = map.iter().map(|term| 0.5 + 0.5 * term / PIXEL_RANGE).collect();
            cells
                .push(Cell::new(Raster::grey(&greys, width)).caption(&format!("{:.1}% rms", 100.0 * spread)));
        }
        let mut grid =
            Grid::new(150.0).columns(["Beam and near face", "Far face and lens", "Gain", "ON-OFF mismatch"]);
        grid.row("", cells);
        grid.svg()
    }

    pub fn maps_caption(&self) -> String {
        let across = 2.0 * f64::from(self.bench.light.entry.half_width) * self.per_tile_pixel;
        format!(
            "The light that reaches the target, over {across:.0} {} of the display; and over the region, the share that \
             reaches the camera, and each cell's gain and mismatch within ±{:.0}%.",
            self.unit,
            100.0 * PIXEL_RANGE
        )
    }

    /// The slab's transfer function.
    pub fn blur(&self) -> Svg {
        let point = |step: u16| {
            let rad_per_pixel = f32::from(step) / 100.0;
            let passed = f64::from(self.bench.light.blur.transfer(rad_per_pixel));
            [f64::from(rad_per_pixel) / TAU / self.per_tile_pixel, passed.log10()]
        };
        let frequency = Axis::linear(&format!("cycles per {}", self.unit.trim_end_matches('s')));
        let mut plot = Plot::new(frequency, Axis::linear("log₁₀ of the share passed"));
        plot.add(Series::curve(
            "",
            (0..=300).map(point).take_while(|[_, passed]| *passed > -PLOTTED_DECADES),
        ));
        plot.svg()
    }
}

/// The side of the square that a field spans, and its values there.
fn sampled(field: &Field) -> (usize, Vec<f32>) {
    let side = ((2.0 * field.half_width) as usize).clamp(2, 256);
    (side, field.on_grid(side, side))
}
