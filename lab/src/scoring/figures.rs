//! The report's drawings.

use goldeye_report::{Axis, Cell, Colour, Grid, Plot, Raster, Series, Svg};

use super::gallery::{Gallery, Moment, Portrait, Track};
use super::scores::Method;
use super::summary::Summary;

const ARRAY_COLUMNS: usize = 8;
const HISTOGRAM_BINS: usize = 20;
const MAX_POINTS: usize = 1000;
/// These stand out on both ON and OFF events.
const TRUE_CROSS: Colour = Colour::WHITE;
const ESTIMATED_CROSS: Colour = Colour([60, 255, 120]);

type View = fn(&Portrait) -> &Raster;
const VIEWS: [(&str, View); 3] = [
    ("Truth", |portrait| &portrait.truth),
    ("Raw events", |portrait| &portrait.events),
    ("Reconstruction", |portrait| &portrait.image),
];

/// Three arrays, with each target at the same place in all.
pub fn side_by_side(portraits: &[Portrait]) -> Svg {
    let panels = VIEWS.map(|(title, view)| {
        let mut grid = Grid::new(39.0).title(title);
        for row in portraits.chunks(ARRAY_COLUMNS) {
            grid.row("", row.iter().map(|portrait| view(portrait).clone()));
        }
        grid.svg()
    });
    Svg::panels("Truth, raw events and reconstruction", &panels, VIEWS.len())
}

pub fn worst(summary: &Summary, portraits: &[Portrait]) -> Svg {
    let mut grid = Grid::new(74.0).columns(portraits.iter().map(|portrait| summary.name(portrait.index)));
    for (row, (title, view)) in VIEWS.into_iter().enumerate() {
        let cell = |portrait: &Portrait| {
            let caption = if row + 1 == VIEWS.len() { iou_caption(portrait.iou) } else { String::new() };
            Cell::new(view(portrait).clone()).caption(&caption)
        };
        grid.row(title, portraits.iter().map(cell));
    }
    grid.svg()
}

fn iou_caption(iou: f64) -> String {
    format!("IoU {iou:.2}")
}

pub fn step_by_step(gallery: &Gallery) -> Svg {
    let moments = &gallery.story().0.moments;
    let events = |Moment { events, estimate, centre, .. }: &Moment| {
        let mut cell = Cell::new(events.clone());
        if let Some(centre) = *centre {
            cell = cell.cross(centre, TRUE_CROSS, true);
            if estimate.present {
                cell = cell.cross([estimate.x, estimate.y], ESTIMATED_CROSS, false);
            }
        }
        cell
    };
    let image = |Moment { image, estimate, iou, .. }: &Moment| {
        Cell::new(image.clone()).caption(&if estimate.present {
            iou_caption(*iou)
        } else {
            "no target".into()
        })
    };
    let columns = moments.iter().map(|moment| format!("step {}", moment.step));
    let mut grid = Grid::new(100.0).aspect(gallery.aspect()).columns(columns);
    grid.row(VIEWS[0].0, moments.iter().map(|moment| moment.truth.clone()));
    grid.row(VIEWS[1].0, moments.iter().map(events)).row(VIEWS[2].0, moments.iter().map(image));
    grid.svg()
}

fn curve(summary: &Summary, method: Method, key: &str) -> Series {
    let means = summary.scores.curve(method, key);
    let points = means.iter().enumerate().map(|(step, interval)| [step as f64, interval.mean]);
    Series::curve(&method.title(), points).band(means.iter().filter_map(|interval| interval.ends))
}

pub fn image_against_step(summary: &Summary, key: &str, y: Axis) -> Svg {
    let mut plot = Plot::new(Axis::whole("step"), y);
    plot.add(curve(summary, Method::Model, key));
    for (method, colour) in [(Method::MeanImage, Colour::RED), (Method::Blank, Colour::GREY)] {
        let level = summary.means.get(method, key).map_or(f64::NAN, |interval| interval.mean);
        plot.add(Series::level(&method.title(), level).colour(colour));
    }
    plot.svg()
}

pub fn track_against_step(summary: &Summary) -> Svg {
    let unit = summary.scores.ruler().unit;
    let mut plot =
        Plot::new(Axis::whole("step"), Axis::linear(&format!("track error ({unit})")).including([0.0]));
    for method in [Method::Model, Method::Centroid] {
        plot.add(curve(summary, method, &format!("track_{unit}")));
    }
    plot.svg()
}

pub fn iou_histogram(summary: &Summary) -> Svg {
    let mut counts = [0.0; HISTOGRAM_BINS];
    let width = 1.0 / HISTOGRAM_BINS as f64;
    for iou in summary.scores.column(Method::Model, "iou") {
        counts[((iou / width) as usize).min(HISTOGRAM_BINS - 1)] += 1.0;
    }
    let bars = counts.into_iter().enumerate().map(|(bin, count)| [(bin as f64 + 0.5) * width, count]);
    let mut plot = Plot::new(Axis::linear("IoU"), Axis::linear("targets").including([0.0, 4.0]));
    plot.add(Series::bars("", 0.9 * width, bars)).svg()
}

/// Where samples outnumber the points, each point is the highest of several, so that no alarm is hidden.
pub fn drift(summary: &Summary) -> Svg {
    let notes = &summary.scores.notes;
    let stride = notes.len().div_ceil(MAX_POINTS);
    let points = notes.chunks(stride).enumerate().filter_map(|(index, notes)| {
        let highest = notes.iter().filter_map(|note| note.drift).map(|drift| drift.score).reduce(f32::max)?;
        Some([(index * stride) as f64, highest.into()])
    });
    let mut plot = Plot::new(Axis::whole("sample"), Axis::linear("drift score").including([0.0, 1.2]));
    plot.add(Series::curve("model", points)).add(Series::level("alarm level", 1.0)).svg()
}

/// Each target's path, all on one square so that they compare.
pub fn tracks(summary: &Summary, tracks: &[Track]) -> Svg {
    let ruler = summary.scores.ruler();
    let paths = |track: &Track| {
        let estimates = track.estimates.iter().map(|estimate| match estimate.present {
            true => ruler.place([estimate.x, estimate.y]),
            false => [f64::NAN; 2],
        });
        [track.truth.iter().map(|&centre| ruler.place(centre)).collect::<Vec<_>>(), estimates.collect()]
    };
    let reach = tracks.iter().flat_map(paths).flatten().flatten().map(f64::abs).fold(0.0, f64::max);
    let axis = |name| Axis::linear(&format!("{name} ({})", ruler.unit)).including([-reach, reach]);
    let panel = |track: &Track| {
        let [truth, estimates] = paths(track);
        let mut plot =
            Plot::new(axis("x"), axis("y").reversed()).area(260.0, 260.0).title(&summary.name(track.index));
        plot.add(Series::curve("truth", truth).colour(Colour::GREY));
        plot.add(Series::curve("model", estimates).colour(Colour::BLUE)).svg()
    };
    Svg::panels("Tracks", &tracks.iter().map(panel).collect::<Vec<_>>(), 3)
}
