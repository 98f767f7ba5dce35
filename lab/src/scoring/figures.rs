//! The report's drawings.

use goldeye_report::{Axis, Cell, Colour, Grid, Plot, Raster, Series, Svg};

use super::gallery::{Gallery, Moment, Portrait, Track};
use super::honesty::Honesty;
use super::scores::Method;
use super::summary::Summary;

const ARRAY_COLUMNS: usize = 8;
const HISTOGRAM_BINS: usize = 20;
const MAX_POINTS: usize = 1000;
/// These stand out on both ON and OFF events.
const TRUE_CROSS: Colour = Colour::WHITE;
const ESTIMATED_CROSS: Colour = Colour([60, 255, 120]);

const TRUTH: &str = "Truth";
const EVENTS: &str = "Raw events";
const IMAGE: &str = "Reconstruction";

/// Each kind of picture that the portraits have, under its title.
fn views(portraits: &[Portrait]) -> impl Iterator<Item = (&'static str, Vec<Raster>)> {
    let all = |view: fn(&Portrait) -> Option<&Raster>| {
        portraits.iter().filter_map(view).cloned().collect::<Vec<_>>()
    };
    let views = [
        (TRUTH, all(|portrait| Some(&portrait.truth))),
        (EVENTS, all(|portrait| Some(&portrait.events))),
        ("Measured", all(|portrait| portrait.measured.as_ref())),
        (IMAGE, all(|portrait| Some(&portrait.image))),
    ];
    views.into_iter().filter(|(_, rasters)| !rasters.is_empty())
}

/// An array for each view, with each target at the same place in all.
pub fn side_by_side(portraits: &[Portrait]) -> Svg {
    let panel = |(title, rasters): (&str, Vec<Raster>)| {
        let mut grid = Grid::new(39.0).title(title);
        for row in rasters.chunks(ARRAY_COLUMNS) {
            grid.row("", row.iter().cloned());
        }
        grid.svg()
    };
    let panels: Vec<Svg> = views(portraits).map(panel).collect();
    Svg::panels("Truth, raw events and reconstruction", &panels, if panels.len() == 4 { 2 } else { 3 })
}

pub fn worst(summary: &Summary, portraits: &[Portrait]) -> Svg {
    let mut grid = Grid::new(74.0).columns(portraits.iter().map(|portrait| summary.name(portrait.index)));
    for (title, rasters) in views(portraits) {
        let cell = |(raster, portrait): (Raster, &Portrait)| {
            let mark = if portrait.doubtful { " ?" } else { "" };
            let caption = if title == IMAGE { iou_caption(portrait.iou) + mark } else { String::new() };
            Cell::new(raster).caption(&caption)
        };
        grid.row(title, rasters.into_iter().zip(portraits).map(cell));
    }
    grid.svg()
}

pub fn expected_iou(summary: &Summary, honesty: &Honesty) -> Svg {
    let shown = honesty.pairs.iter().step_by(honesty.pairs.len().div_ceil(MAX_POINTS));
    let axis = |name| Axis::linear(name).including([0.0, 1.0]);
    let mut plot = Plot::new(axis("true IoU"), axis("expected IoU")).area(320.0, 320.0);
    plot.add(Series::points("images", shown.map(|&(expected, iou)| [iou, expected])));
    plot.add(Series::curve("equal", [[0.0; 2], [1.0; 2]]).colour(Colour::GREY));
    let alarm = summary.model.card().trust.clone().unwrap_or_default().doubtful_below;
    plot.add(Series::level("doubtful below", alarm.into()).colour(Colour::RED)).svg()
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
    grid.row(TRUTH, moments.iter().map(|moment| moment.truth.clone()));
    grid.row(EVENTS, moments.iter().map(events)).row(IMAGE, moments.iter().map(image));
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
