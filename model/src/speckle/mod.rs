//! Imaging through a diffuser with an ordinary camera: a U-Net from one frame of speckle to the object.
//!
//! The layers, the training loop, the checkpoints and the weights file are those of the spiking networks. Sizes are
//! `[height, width]`, and images are row by row.

mod card;
mod imager;
mod job;
mod pairs;
mod resize;
#[cfg(test)]
mod tests;

pub use self::card::{Card, PRESETS};
pub use self::imager::Reconstructor;
pub use self::job::Job;
pub use self::pairs::{Levels, Pair, Pairs};
pub use self::resize::Resizer;
pub use crate::net::UNet;

pub type Model = crate::ModelOf<Card>;
