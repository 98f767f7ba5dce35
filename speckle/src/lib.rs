//! Imaging through a diffuser with an ordinary camera: a U-Net from one frame of speckle to the object.
//!
//! The layers, the training loop, the checkpoints and the weights file are those of the spiking networks. Sizes are
//! `[height, width]`, and images are row by row.

mod card;
mod job;
mod pairs;
mod reconstructor;
mod resize;
#[cfg(test)]
mod tests;

pub use self::card::{Card, PRESETS};
pub use self::job::Job;
pub use self::pairs::{Levels, Pair, Pairs};
pub use self::reconstructor::Reconstructor;
pub use self::resize::Resizer;
pub use goldeye_model::net::UNet;

pub type Model = goldeye_model::ModelOf<Card>;
