//! Imaging through a diffuser with an ordinary camera.
//!
//! [`waves`] is the optics. [`simulation`] writes frames of it, and [`measurement`] finds a diffuser's grain and
//! ballistic fraction in any frames. A [`Job`] learns a linear inverse and a U-Net from one frame to the object,
//! [`reconstruction`] applies and scores them, and a [`study`] asks how far the diffuser may then move.
//!
//! The layers, the training loop, the checkpoints and the weights file are those of the spiking networks. Sizes are
//! `[height, width]`, and images are row by row.

mod card;
mod curve;
mod description;
mod images;
mod job;
mod linear;
pub mod measurement;
mod order;
mod pairs;
pub mod reconstruction;
mod reconstructor;
mod refining;
mod resize;
mod scores;
pub mod shifts;
pub mod simulation;
pub mod study;
#[cfg(test)]
mod tests;
pub mod waves;

pub use self::card::{Card, CardOptions, Model, PRESETS};
pub use self::images::{Images, size_text};
pub use self::job::{Job, Trained};
pub use self::linear::Linear;
pub use self::pairs::{Pair, Pairs};
pub use self::reconstructor::{Reconstruction, Reconstructor};
pub use self::scores::{Score, Scores};
pub use goldeye_model::net::UNet;
