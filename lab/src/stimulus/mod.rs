//! What a display shows: where each target is in each frame, and how bright.

mod bitmap;
mod folder;
mod manifest;
mod marked;
mod pictures;

use std::fmt::Write;

use goldeye_events::Size;
use goldeye_optics::{TILE, Target, Walk};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

pub use self::folder::write;
pub use self::manifest::{Batch, MAX_DISPLAY_SIDE, Manifest, Stimulus, VERSION};
pub use self::marked::{MARKER_FRAMES, Picture, dot, with_markers};
pub use self::pictures::PictureError;

/// The dots in a row of the calibration grid.
pub const GRID_SIDE: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Device {
    /// White on black, one bit a pixel.
    Dmd,
    /// Black on white, in 256 greys.
    Eink,
    /// A DMD under TI's DLPC900 controller, in pattern mode.
    Dlpc900,
    /// TI's LightCrafter 4500 in pattern mode. Its rows lie half as far apart as its columns.
    Dlp4500,
    /// A DMD under ViALUX's ALP.
    Vialux,
}

impl Device {
    /// Whether it plays a list of pictures straight through, so that the blanks must be among them.
    pub fn plays_lists(self) -> bool {
        matches!(self, Self::Dlpc900 | Self::Dlp4500 | Self::Vialux)
    }

    /// The most pictures that it takes at a time, if that is a limit in practice.
    pub fn most_pictures(self) -> Option<usize> {
        (self == Self::Dlpc900).then_some(400)
    }

    pub fn usual_size(self) -> Size {
        match self {
            Self::Dlpc900 => Size { width: 1920, height: 1080 },
            Self::Dlp4500 => Size { width: 912, height: 1140 },
            Self::Dmd | Self::Eink | Self::Vialux => Size { width: 1024, height: 768 },
        }
    }

    /// How many rows are as tall as a column is wide. Lengths in pixels are in columns.
    fn rows_per_pixel(self) -> u16 {
        if self == Self::Dlp4500 { 2 } else { 1 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pattern {
    /// Each target jumps about at random.
    Move,
    /// Each target fades in and out at the centre.
    Fade,
    /// A dot visits the places of a grid. Shown all at once, the dots would merge behind the medium, and could not
    /// tell left from right.
    Grid,
    /// A letter F blinks at the centre.
    Blink,
}

/// A display, and the size of the targets on it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Screen {
    pub device: Device,
    pub size: Size,
    /// The side of the largest square in the middle of the display. Labels run from 0 to 1 across it.
    pub field_mm: f64,
    /// The side of a target's tile.
    pub tile_pixels: u16,
}

/// One picture.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Frame {
    /// The display's pixel at the top left of the tile.
    pub corner: [i32; 2],
    /// From 0, not shown, to 1.
    pub level: f64,
}

impl Screen {
    /// The width and the height.
    fn extent_pixels(&self) -> [f64; 2] {
        [self.size.width.into(), f64::from(self.size.height) / f64::from(self.device.rows_per_pixel())]
    }

    fn field_pixels(&self) -> f64 {
        let [width, height] = self.extent_pixels();
        width.min(height)
    }

    pub fn pixel_mm(&self) -> f64 {
        self.field_mm / self.field_pixels()
    }

    pub fn tile_mm(&self) -> f64 {
        f64::from(self.tile_pixels) * self.pixel_mm()
    }

    /// The top left of a tile at the very centre, in pixels.
    fn home(&self) -> [f64; 2] {
        self.extent_pixels().map(|side| (side - f64::from(self.tile_pixels)) / 2.0)
    }

    /// The tile on whole pixels, as near as can be to `mm` from the centre.
    pub fn frame(&self, mm: [f64; 2], level: f64) -> Frame {
        Frame {
            corner: [0, 1].map(|axis| (self.home()[axis] + mm[axis] / self.pixel_mm()).round() as i32),
            level,
        }
    }

    /// Where the tile's centre really is, from 0 to 1 across the field.
    pub fn label(&self, frame: &Frame) -> [f64; 2] {
        [0, 1].map(|axis| 0.5 + (f64::from(frame.corner[axis]) - self.home()[axis]) / self.field_pixels())
    }

    /// The places of the calibration grid, row by row.
    pub fn grid(&self, range_mm: f64) -> Vec<Frame> {
        let mm = |index: usize| range_mm * (2.0 * index as f64 / (GRID_SIDE - 1) as f64 - 1.0);
        (0..GRID_SIDE * GRID_SIDE)
            .map(|dot| self.frame([mm(dot % GRID_SIDE), mm(dot / GRID_SIDE)], 1.0))
            .collect()
    }
}

impl Pattern {
    /// The pattern's own target, if it does not show the user's.
    pub fn target(self) -> Option<Target> {
        let from_centre = |at: usize| at as f64 + 0.5 - TILE as f64 / 2.0;
        let in_box = |x, y, [left, top, right, bottom]: [usize; 4]| {
            (left..right).contains(&x) && (top..bottom).contains(&y)
        };
        let strokes = [[7, 3, 12, 25], [7, 3, 23, 8], [7, 12, 19, 16]];
        match self {
            Self::Move | Self::Fade => None,
            Self::Grid => {
                Some(Target::from_fn(|x, y| from_centre(x).hypot(from_centre(y)) < TILE as f64 / 4.0))
            }
            Self::Blink => Some(Target::from_fn(|x, y| strokes.iter().any(|&stroke| in_box(x, y, stroke)))),
        }
    }

    /// The `count` frames of the `number`th target. They depend on nothing else that is shown, so any part of a
    /// stimulus can be made again. A grid has one frame for each of its places.
    pub fn frames(self, screen: &Screen, walk: &Walk, count: u32, seed: u64, number: u64) -> Vec<Frame> {
        let mut key = [0; 32];
        key[..16].copy_from_slice([seed, number].map(u64::to_le_bytes).as_flattened());
        let mut rng = StdRng::from_seed(key);
        let central = |level: &dyn Fn(u32) -> f64| {
            (0..count).map(|frame| screen.frame([0.0; 2], level(frame))).collect()
        };
        match self {
            Self::Move => walk.path(&mut rng).take(count as usize).map(|mm| screen.frame(mm, 1.0)).collect(),
            Self::Fade => central(&|frame| goldeye_optics::fade(frame, count)),
            Self::Blink => central(&|frame| f64::from(1 - frame % 2)),
            Self::Grid => {
                let mut dots = screen.grid(walk.range_mm);
                dots.shuffle(&mut rng);
                dots
            }
        }
    }
}

/// Appends a segment's rows to a labels file.
pub fn write_labels(out: &mut String, screen: &Screen, segment: usize, target: usize, frames: &[Frame]) {
    for (step, [x, y]) in frames.iter().map(|frame| screen.label(frame)).enumerate() {
        writeln!(out, "{segment},{step},{target},{x:.6},{y:.6}").expect("a string takes any text");
    }
}
