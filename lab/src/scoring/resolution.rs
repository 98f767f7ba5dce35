//! What the light can tell on a model's bench, and which detail the network draws from memory.

use std::f64::consts::TAU;

use goldeye_model::front_end::bench::Renderer;
use goldeye_model::front_end::crop;
use goldeye_model::trust::{Deblur, Optics};
use goldeye_model::{Engine, Model, Runner, TILE};
use goldeye_numerics::side_of;
use goldeye_optics::{Target, shapes};
use goldeye_report::{Axis, Cell, Colour, Grid, Plot, Raster, Series, Svg, Table};
use serde::Serialize;

use crate::error::Result;

/// The resolution is the period at which the measured image keeps this share: the signal then equals the noise.
const RESOLVED: f64 = 0.5;
const FREQUENCIES: usize = 100;
const PLOTTED_DECADES: f64 = 4.5;
/// The two dots and the bar charts, in a usual tile's pixels.
const DOT_RADIUS: f32 = 2.0;
const SEPARATIONS: [f32; 8] = [20.0, 16.0, 14.0, 12.0, 10.0, 8.0, 6.0, 5.0];
const CHART_SIDE: f32 = 20.0;
const BAR_COUNTS: [usize; 4] = [2, 3, 4, 5];
/// Two peaks are apart if the light between them falls by this share, as in Rayleigh's criterion.
const DIP: f32 = 0.26;

/// Lengths are in `unit`.
#[derive(Serialize)]
pub struct Resolution {
    unit: &'static str,
    /// The finest period that the light shows.
    pub period: f64,
    pub two_point: Vec<Control>,
    pub bar_count: Vec<Control>,
    #[serde(skip)]
    spectrum: Vec<Passed>,
}

/// The share of a grating's contrast that passes the slab, and that the measured image keeps.
struct Passed {
    cycles_per_unit: f64,
    by_slab: f64,
    kept: f64,
}

/// One target of dots or bars, through the bench model.
#[derive(Serialize)]
pub struct Control {
    /// How many there are, and from one's middle to the next.
    pub shown: usize,
    pub pitch: f64,
    /// How many the measured image has, and the network's. A network that takes events cannot be shown any.
    pub measured: usize,
    pub network: Option<usize>,
    pub verdict: Verdict,
    #[serde(skip)]
    images: Vec<Vec<f32>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Seen,
    /// The light shows them, and the network draws something else.
    Misdrawn,
    /// The network draws separate things that the light does not show. If their number is right, that is luck.
    FromMemory,
    Unresolved,
}

impl Verdict {
    fn of(shown: usize, measured: usize, network: Option<usize>) -> Self {
        match (measured == shown, network) {
            (true, Some(drawn)) if drawn != shown => Self::Misdrawn,
            (true, _) => Self::Seen,
            (false, Some(2..)) => Self::FromMemory,
            (false, _) => Self::Unresolved,
        }
    }

    fn words(self) -> &'static str {
        match self {
            Self::Seen => "seen",
            Self::Misdrawn => "seen, but misdrawn",
            Self::FromMemory => "from memory",
            Self::Unresolved => "unresolved",
        }
    }
}

/// The peaks across the middle of an image that reach half of the highest, and have a dip between them.
fn count_peaks(image: &[f32]) -> usize {
    let side = side_of(image);
    let band = image.chunks_exact(side).skip(side * 3 / 7).take(side - 2 * (side * 3 / 7));
    let profile: Vec<f32> = (0..side).map(|x| band.clone().map(|row| row[x]).sum()).collect();
    let least = profile.iter().copied().fold(1e-3, f32::max) / 2.0;
    let mut count = 0;
    let mut peak = None;
    let mut valley = 0.0_f32;
    for level in profile {
        match peak {
            Some(height) if level < (1.0 - DIP) * height => (peak, valley) = (None, level),
            Some(height) => peak = Some(level.max(height)),
            None if level >= least && valley <= (1.0 - DIP) * level => {
                count += 1;
                peak = Some(level);
            }
            None => valley = valley.min(level),
        }
    }
    count
}

impl Resolution {
    /// None unless the model knows its optics. `region_mm` is the side of a square as large as its region.
    pub fn of(model: &Model, region_mm: Option<f64>) -> Result<Option<Self>> {
        let card = model.card();
        let Some((optics, layout)) = card.optics().zip(model.graph.front_end.as_ref()) else {
            return Ok(None);
        };
        let Optics { light, place, .. } = optics;
        let label_scale = card.used_bench().map_or(1.0, |(bench, _)| bench.labels.linear.scale());
        let region_pixels =
            (layout.grid.pixels() as f64).sqrt() * f64::from(light.lens.linear.scale() * label_scale);
        let per_pixel = region_mm.map_or(1.0, |mm| mm / region_pixels);
        let per_usual_pixel = per_pixel * card.tile.size as f64 / TILE as f64;

        let mut deblur = Deblur::new(optics, layout.window, card.tile.size);
        let passed = |step: usize| {
            let cycles_per_pixel = 0.5 * step as f64 / FREQUENCIES as f64;
            Passed {
                cycles_per_unit: cycles_per_pixel / per_pixel,
                by_slab: light.blur.transfer((TAU * cycles_per_pixel) as f32).into(),
                kept: deblur.share_kept(cycles_per_pixel as f32).into(),
            }
        };
        let spectrum: Vec<Passed> = (0..=FREQUENCIES).map(passed).collect();
        let crossing = spectrum.array_windows().find(|[_, next]| next.kept < RESOLVED).map(|[last, next]| {
            let share = ((last.kept - RESOLVED) / (last.kept - next.kept)).clamp(1e-3, 1.0);
            last.cycles_per_unit + share * (next.cycles_per_unit - last.cycles_per_unit)
        });

        let renderer = Renderer::new(light, layout.grid, card.tile.size);
        let mut runner = Runner::new(model, Engine::Spike, 1)?;
        let mut window = vec![0.0; layout.window.len()];
        let mut control = |target: Target, shown: usize, pitch: f32| -> Result<Control> {
            let blob = renderer.image(&target.to_f32(), *place);
            crop(&blob, layout.window, &mut window);
            let mut images = vec![target.to_f32(), deblur.image(&window).to_vec()];
            images.extend(runner.show(&blob)?.then(|| runner.segment_image().to_vec()));
            let measured = count_peaks(&images[1]);
            let network = images.get(2).map(|image| count_peaks(image));
            let verdict = Verdict::of(shown, measured, network);
            Ok(Control {
                shown,
                pitch: f64::from(pitch) * per_usual_pixel,
                measured,
                network,
                verdict,
                images,
            })
        };
        let dots = SEPARATIONS.map(|apart| control(shapes::two_dots(card.tile, DOT_RADIUS, apart), 2, apart));
        let bars = BAR_COUNTS.map(|count| {
            control(shapes::bar_chart(card.tile, count, CHART_SIDE), count, CHART_SIDE / (count as f32 - 0.5))
        });
        Ok(Some(Self {
            unit: if region_mm.is_some() { "mm" } else { "tile pixels" },
            period: crossing.map_or(2.0 * per_pixel, f64::recip),
            two_point: dots.into_iter().collect::<Result<_>>()?,
            bar_count: bars.into_iter().collect::<Result<_>>()?,
            spectrum,
        }))
    }

    pub fn text(&self) -> String {
        let Self { unit, period, .. } = self;
        let apart = self.two_point.iter().take_while(|control| control.measured == 2).last();
        let dots = match apart {
            _ if self.two_point.iter().all(|control| control.measured == 2) => {
                "shows all pairs of dots apart".into()
            }
            Some(control) => format!("shows two dots apart down to {:.0} {unit}", control.pitch),
            None => "shows no two dots apart".into(),
        };
        format!(
            "Resolution: the bench that the model was fitted on passes periods down to {period:.1} {unit} above its noise, \
             and {dots}. Any finer detail in an image comes from the model's memory."
        )
    }

    fn controls(&self) -> impl Iterator<Item = (String, &Control)> {
        let named = |name: &'static str| move |control: &'_ Control| format!("{} {name}", control.shown);
        let dots = self.two_point.iter().map(named("dots")).zip(&self.two_point);
        dots.chain(self.bar_count.iter().map(named("bars")).zip(&self.bar_count))
    }

    pub fn table(&self) -> Table {
        let pitch = format!("pitch ({})", self.unit);
        let mut table =
            Table::new(["Through the bench model", &pitch, "measured image", "network", "detail"]);
        for (name, Control { pitch, measured, network, verdict, .. }) in self.controls() {
            let network = network.map_or("-".into(), |count| count.to_string());
            table.row([name, format!("{pitch:.1}"), measured.to_string(), network, verdict.words().into()]);
        }
        table
    }

    pub fn plot(&self) -> Svg {
        let curve = |label, share: fn(&Passed) -> f64| {
            let points = self.spectrum.iter().take_while(|passed| passed.by_slab.log10() > -PLOTTED_DECADES);
            let points = points.map(|passed| [passed.cycles_per_unit, share(passed).log10()]);
            Series::curve(label, points.take_while(|[_, decades]| *decades > -PLOTTED_DECADES))
        };
        let frequency = Axis::linear(&format!("cycles per {}", self.unit.trim_end_matches('s')));
        let mut plot = Plot::new(frequency, Axis::linear("log₁₀ of the contrast kept"));
        plot.add(curve("slab", |passed| passed.by_slab)).add(curve("measured image", |passed| passed.kept));
        let limit = [-PLOTTED_DECADES, 0.0].map(|decades| [self.period.recip(), decades]);
        plot.add(Series::curve("signal equals noise", limit).colour(Colour::GREY).dashed()).svg()
    }

    pub fn pictures(&self) -> Svg {
        let pitches = self.controls().map(|(_, control)| format!("{:.0}", control.pitch));
        let mut grid = Grid::new(70.0).title(&format!("By pitch, in {}", self.unit)).columns(pitches);
        let rows = self.two_point[0].images.len();
        for (row, title) in ["Shown", "Measured", "Network"].into_iter().enumerate().take(rows) {
            let cell = |(_, control): (_, &Control)| {
                let image = &control.images[row];
                let is_memory = row + 1 == rows && control.verdict == Verdict::FromMemory;
                Cell::new(Raster::grey(image, side_of(image))).caption(if is_memory { "memory" } else { "" })
            };
            grid.row(title, self.controls().map(cell));
        }
        grid.svg()
    }
}

#[cfg(test)]
mod tests {
    use goldeye_model::TileFormat;

    use super::*;

    #[test]
    fn peaks_are_counted_at_any_size_and_a_shallow_dip_is_none() {
        for size in [28, 47, 64] {
            let format = TileFormat { size, grey_levels: 2 };
            for count in BAR_COUNTS {
                assert_eq!(count_peaks(&shapes::bar_chart(format, count, CHART_SIDE).to_f32()), count);
            }
        }
        let dipping =
            |by: f32| (0..256).map(|at| if at % 16 == 8 { 1.0 - by } else { 1.0 }).collect::<Vec<_>>();
        assert_eq!([0.2, 0.3].map(|by| count_peaks(&dipping(by))), [1, 2]);
        assert_eq!(count_peaks(&[0.0; 256]), 0);
    }
}
