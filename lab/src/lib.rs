//! A lab's own bench: what to show on it, and what its recordings say about its timing and geometry.
//!
//! Nothing here opens a file. A labelled recording is examined in this order: [`gates`] numbers its segments,
//! [`timing`] finds its frames, [`activity`] where the light is, [`blob`] where it is in each frame, and
//! [`agreement`] whether the labels tell the same story. [`placement`] then maps their positions to the camera's.

pub mod activity;
pub mod agreement;
pub mod blob;
pub mod gates;
pub mod packing;
pub mod placement;
pub mod stimulus;
pub mod timing;

/// What one segment shows.
#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    pub target: usize,
    /// By step. Empty if the positions are not known.
    pub centres: Vec<[f32; 2]>,
}

/// The value that this share of the others lies below.
pub fn quantile<T: Copy + PartialOrd>(values: impl IntoIterator<Item = T>, share: f64) -> Option<T> {
    let mut values: Vec<T> = values.into_iter().collect();
    let rank = ((share * values.len() as f64) as usize).min(values.len().checked_sub(1)?);
    Some(*values.select_nth_unstable_by(rank, |a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal)).1)
}
