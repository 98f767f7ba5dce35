//! A target between its markers, picture by picture.

use goldeye_events::{MARKER_LEAD_FRAMES, MARKER_TAIL, marker_lead};
use goldeye_optics::Target;

use super::{Frame, Pattern};

/// The frames that markers add to a target.
pub const MARKER_FRAMES: usize = MARKER_LEAD_FRAMES + MARKER_TAIL.len();

/// What a display shows for one frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Picture {
    Blank,
    /// The marker's dot, at the centre.
    Dot,
    Target(Frame),
}

/// The marker's dot, which is that of the grid.
pub fn dot() -> Target {
    Pattern::Grid.target().expect("the grid has its dot")
}

/// The marker of this number, the target's frames, and the closing flash.
pub fn with_markers(number: u16, frames: &[Frame]) -> Vec<Picture> {
    let blink = |lit: bool| if lit { Picture::Dot } else { Picture::Blank };
    let target = frames.iter().copied().map(Picture::Target);
    marker_lead(number).into_iter().map(blink).chain(target).chain(MARKER_TAIL.map(blink)).collect()
}
