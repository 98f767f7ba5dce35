//! A diffuser's grain and ballistic fraction from frames of its speckle, as figures and as a report.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use goldeye_io::output;
use goldeye_io::progress::{Progress, Unit};
use goldeye_lab::{During, LabError, Result, refuse, require};
use goldeye_optics::stack::Stack;
use goldeye_report::{Axis, Cell, Grid, Page, Plot, Raster, Series};
use serde::Serialize;

use crate::curve;
use crate::description::{self, Description};
use crate::waves::correlation::{Correlation, CorrelationError, Frame, correlate};

const VERSION: u32 = 1;
const FILES: [&str; 5] =
    ["correlation.csv", "correlation.json", "correlation.svg", "frames.svg", "report.html"];
const SHOWN_FRAMES: usize = 5;
/// The longest side of a frame in the report; a larger one is cropped.
const SHOWN_SIDE: usize = 256;
/// Under this size, a pixel averages away more contrast than can be made up for.
const RESOLVED_PX: f64 = 3.5;

/// Keeps a fault of the frames apart until their names are at hand.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
enum Failure {
    Reading(#[from] LabError),
    Frames(#[from] CorrelationError),
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The diffuser's shift in each frame. Without them, each frame is taken to come through another diffuser.
    pub shifts_um: Option<Vec<f64>>,
    /// The pitch of the frames' pixels.
    pub pixel_um: Option<f64>,
    /// Gets the curve, the figures and a report.
    pub folder: Option<PathBuf>,
    pub overwrite: bool,
}

#[derive(Serialize)]
pub struct Measurement {
    version: u32,
    pub simulated: bool,
    pub speckle_um: Option<f64>,
    /// The paper's estimate of the ballistic fraction.
    pub root_of_tail: Option<f64>,
    pub notes: Vec<&'static str>,
    #[serde(flatten)]
    pub found: Correlation,
}

/// `frames` is a stack, or the folder of a simulation, which knows its own shifts and pixels.
pub fn measure(frames: &Path, options: &Options, progress: &dyn Progress) -> Result<Measurement> {
    require!(
        Options,
        options.pixel_um.is_none_or(|um| um > 0.0 && um.is_finite()),
        "--pixel-um must be above 0"
    );
    if let Some(folder) = &options.folder {
        output::check_folder(folder, FILES, options.overwrite)?;
    }
    let inside = frames.join(description::SPECKLES);
    let stack = Stack::open(if inside.is_file() { &inside } else { frames })?;
    let about = Description::of(stack.path())?;
    if let Some(Description { frames_per_shift: frames @ 2.., .. }) = about {
        refuse!(
            Options,
            "the frames show {frames} targets, and a correlation needs one source; simulate with --point"
        );
    }
    let shifts_um = options.shifts_um.as_ref().or(about.as_ref().map(|about| &about.shifts_um));
    let pixel_um = options.pixel_um.or(about.as_ref().map(|about| about.frame_pixel_um));

    let task = progress.task("correlating", Some(stack.count() as u64), Unit::Items("frames"));
    let read = |index| {
        task.advance(1).map_err(LabError::from)?;
        Ok(stack.read(index).map_err(LabError::from)?)
    };
    let found = correlate(stack.count(), stack.size()[1], shifts_um.map(Vec::as_slice), &read).map_err(
        |failure| match failure {
            Failure::Reading(error) => error,
            Failure::Frames(
                error @ (CorrelationError::Blank(frame) | CorrelationError::Clipped { frame, .. }),
            ) => LabError::Invalid(format!("cannot use {}: {error}", stack.name(frame))),
            Failure::Frames(error) => error.into(),
        },
    )?;
    drop(task);
    let measurement = Measurement {
        version: VERSION,
        simulated: about.is_some(),
        speckle_um: found.speckle_px.zip(pixel_um).map(|(pixels, um)| pixels * um),
        root_of_tail: found.tail.as_ref().map(|tail| tail.correlation.max(0.0).sqrt()),
        notes: notes(&found),
        found,
    };
    if let Some(out) = &options.folder {
        let mut files = measurement.page(&stack).during(|| "cannot draw the report".into())?.files();
        files.extend([(FILES[0].into(), measurement.csv()), (FILES[1].into(), measurement.json()?)]);
        output::write_folder(out, &files, options.overwrite)?;
    }
    Ok(measurement)
}

/// Why a figure is missing, or what limits it.
fn notes(found: &Correlation) -> Vec<&'static str> {
    let shifted = found.frames[0].shift_um.is_some();
    let several = found.frames.len() > 1;
    let steady = found.tail.as_ref().is_some_and(|tail| tail.correlation > 0.9999);
    [
        (!several, "One frame gives no correlation."),
        (several && !shifted, "With no --shift-um, each frame counts as another diffuser, and there is no grain."),
        (steady, "The frames do not differ: all of the light is ballistic, or the diffuser did not move."),
        (
            several && shifted && !steady && found.grain_um.is_none(),
            "The grain needs shifts where the correlation is falling, and one where it has fallen.",
        ),
        (several && found.tail.is_none(), "The tail and the ballistic fraction need a shift of 2.5 grains or more."),
        (
            found.tail.is_some() && found.speckle_px.is_some_and(|size| size < RESOLVED_PX),
            "The camera barely resolves this speckle. Contrast lost that way reads as ballistic light, so the \
             fraction is an upper bound.",
        ),
    ]
    .into_iter()
    .filter_map(|(applies, note)| applies.then_some(note))
    .collect()
}

impl Measurement {
    fn facts(&self) -> Vec<(&'static str, String)> {
        let found = &self.found;
        let in_um = self.speckle_um.map(|um| format!(", {um:.2} um")).unwrap_or_default();
        let tail_name = if found.frames[0].shift_um.is_some() { "tail" } else { "between diffusers" };
        let tail = found.tail.as_ref();
        [
            (
                "frames",
                Some(format!("{}{}", found.frames.len(), if self.simulated { ", simulated" } else { "" })),
            ),
            ("speckle size", found.speckle_px.map(|pixels| format!("{pixels:.3} pixels{in_um}"))),
            ("contrast", Some(format!("{:.3}", found.contrast))),
            ("grain", found.grain_um.map(|um| format!("{um:.1} um"))),
            (
                tail_name,
                tail.map(|it| format!("{:.4}, the mean correlation of {} frames", it.correlation, it.frames)),
            ),
            (
                "dark level",
                tail.filter(|it| it.dark_level > 0.0)
                    .map(|it| format!("{:.1}% of the mean, allowed for", 100.0 * it.dark_level)),
            ),
            (
                "clipped",
                tail.filter(|it| it.clipped >= 1e-4)
                    .map(|it| format!("{:.2}% of the pixels, allowed for", 100.0 * it.clipped)),
            ),
            ("ballistic fraction", curve::ballistic(found)),
            ("root of the tail", self.root_of_tail.map(|root| format!("{root:.2}"))),
        ]
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
        .collect()
    }

    pub fn json(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }

    pub fn text(&self) -> String {
        let facts = self.facts().into_iter().map(|(name, value)| format!("{name:20}{value}\n"));
        facts.chain(self.notes.iter().map(|note| format!("{note}\n"))).collect()
    }

    fn csv(&self) -> String {
        let cell = |value: Option<f64>| value.map(|value| value.to_string()).unwrap_or_default();
        let mut csv =
            String::from("frame,shift_um,correlation,contrast,speckle_x_px,speckle_y_px,simulated\n");
        for (index, frame) in self.found.frames.iter().enumerate() {
            let [x, y] = [0, 1].map(|axis| cell(frame.speckle_px.map(|size| size[axis])));
            let shift = cell(frame.shift_um);
            let Frame { correlation, contrast, .. } = frame;
            let _ = writeln!(csv, "{index},{shift},{correlation},{contrast},{x},{y},{}", self.simulated);
        }
        csv
    }

    fn page(&self, stack: &Stack) -> Result<Page> {
        let found = &self.found;
        let mut plot = if found.frames[0].shift_um.is_some() {
            curve::plot([Series::curve("frames", curve::points(found, found.grain_um))])
        } else {
            let points =
                found.frames.iter().enumerate().map(|(index, frame)| [index as f64, frame.correlation]);
            let mut plot = Plot::new(Axis::whole("frame"), curve::correlation_axis());
            plot.add(Series::points("frames", points));
            plot
        };
        if let Some(tail) = &found.tail {
            plot.add(Series::level("unrelated frames", tail.correlation));
        }
        let [height, width] = stack.size();
        let side = SHOWN_SIDE.min(height).min(width);
        let centre = |index| -> Result<Cell> {
            let frame = stack.read(index)?;
            let rows = frame.chunks_exact(width).skip((height - side) / 2).take(side);
            let pixels: Vec<f32> = rows.flat_map(|row| &row[(width - side) / 2..][..side]).copied().collect();
            let caption = format!("frame {index}: {:.2}", found.frames[index].correlation);
            Ok(Cell::new(Raster::heat(&pixels, side)).caption(&caption))
        };
        let shown = (0..stack.count()).step_by(stack.count().div_ceil(SHOWN_FRAMES));
        let mut grid = Grid::new(180.0);
        grid.row("", shown.map(centre).collect::<Result<Vec<_>>>()?);

        let mut page = Page::new("Speckle correlation", if self.simulated { &["Simulated"] } else { &[] });
        page.paragraph(&stack.path().display().to_string()).facts(&self.facts());
        for note in &self.notes {
            page.warning(note);
        }
        let marked = |svg: goldeye_report::Svg| if self.simulated { svg.footnote("Simulated") } else { svg };
        page.figure(
            "correlation",
            marked(plot.svg()),
            &format!("Pearson's correlation with frame {}.", found.reference),
        );
        page.figure("frames", marked(grid.svg()), "The centres of some frames, each with its correlation.");
        Ok(page)
    }
}
