//! Markers: a dot that blinks before and after each target, so that the events alone give its time and its number.
//!
//! ```text
//! ###_####__###____#____#____TARGET__#__
//! 0                     22   27
//! ```
//!
//! A scattering medium keeps nothing of a picture so well as its total light, so all is told in time, and in frames
//! of the display. Five flashes come first. The first and the last start 22 frames apart, which gives the period. The
//! seven changes between them spell the number. A sixth flash after the target proves that no frame was late.

mod reader;

use std::sync::LazyLock;

pub(crate) use self::reader::{Reader, Sighting};

/// Markers are numbered from 0 to below this.
pub const MARKER_NUMBERS: u16 = 4096;
/// The frame periods at which they are read.
pub const MARKER_FRAME_US: std::ops::RangeInclusive<u32> = 1000..=125_000;
/// From the start of a marker to its target's first frame.
pub const MARKER_LEAD_FRAMES: usize = 27;
/// Whether the dot is lit in each frame after the target.
pub const MARKER_TAIL: [bool; 5] = [false, false, true, false, false];

/// The frame of the fifth flash, and that of the sixth after the target's end.
const SPAN: usize = 22;
pub(crate) const CLOSING_FRAME: usize = 2;
const CHANGES: u32 = 7;
/// A prime that divides no sum of consecutive weights, so that the check fails if any run of changes is shifted.
const CHECK: u32 = 23;

/// The code of each number, in rising order. Bit `k` is set if the dot changes at the start of frame `k`. The frames
/// of the changes, weighted 1 to 7, add up to a multiple of [`CHECK`].
static CODES: LazyLock<Vec<u32>> = LazyLock::new(|| {
    let checks = |code: &u32| {
        let frames = (0..SPAN as u32).filter(|frame| code >> frame & 1 == 1);
        frames.zip(1..).map(|(frame, weight)| frame * weight).sum::<u32>().is_multiple_of(CHECK)
    };
    // Gosper's step to the next larger number with as many bits set.
    let next = |&bits: &u32| {
        let carried = bits + (1 << bits.trailing_zeros());
        Some(carried | (bits ^ carried) >> (bits.trailing_zeros() + 2))
    };
    let all = std::iter::successors(Some((1 << CHANGES) - 1), next).map(|bits| bits << 1);
    all.take_while(|&code| code < 1 << SPAN).filter(checks).take(MARKER_NUMBERS.into()).collect()
});

/// Whether the dot is lit in each frame before the target with this number, which wraps at [`MARKER_NUMBERS`].
pub fn marker_lead(number: u16) -> [bool; MARKER_LEAD_FRAMES] {
    let changes = CODES[usize::from(number % MARKER_NUMBERS)] | 1 | 0b11 << SPAN;
    std::array::from_fn(|frame| (changes & ((2 << frame) - 1)).count_ones() % 2 == 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stimuli that have been written hold these very patterns.
    #[test]
    fn the_code_is_fixed() {
        let drawn =
            |number| marker_lead(number).map(|lit| if lit { '#' } else { '_' }).iter().collect::<String>();
        assert_eq!(CODES.len(), usize::from(MARKER_NUMBERS));
        assert_eq!(
            [drawn(0), drawn(MARKER_NUMBERS - 1)],
            ["#_#___#_#_____________#____", "###_______####_#__###_#____"]
        );
    }

    #[test]
    fn no_run_of_changes_can_be_shifted_into_another_code() {
        for &code in CODES.iter() {
            let frames: Vec<i32> = (0..SPAN as i32).filter(|frame| code >> frame & 1 == 1).collect();
            for run in
                (0..frames.len()).flat_map(|first| (first + 1..=frames.len()).map(move |end| first..end))
            {
                for shift in [-2, -1, 1, 2] {
                    let mut moved = frames.clone();
                    moved[run.clone()].iter_mut().for_each(|frame| *frame += shift);
                    if moved.is_sorted() && moved[0] > 0 {
                        let other = moved.iter().fold(0, |code, frame| code | 1 << frame);
                        assert!(CODES.binary_search(&other).is_err(), "{frames:?} and {moved:?}");
                    }
                }
            }
        }
    }
}
