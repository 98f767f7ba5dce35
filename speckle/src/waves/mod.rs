//! Wave optics: coherent light from a mirror array, through a thin diffuser and an iris, to a camera.
//!
//! A [`Setup`] holds the constants. A [`Simulator`] is that bench with its diffuser at one place, and gives the
//! camera's frame for any object. [`correlation`] measures frames, simulated or real.
//!
//! ```
//! use goldeye_optics::Targets;
//! use goldeye_speckle::waves::{Object, Place, Setup, Simulator};
//!
//! let setup = Setup { size: 32, ballistic: 0.5, ..Setup::PAPER };
//! let simulator = Simulator::new(&setup, Place::default())?;
//! assert_eq!(simulator.frame(Object::Target(Targets::demo()[0].clone())).len(), 32 * 32);
//! # Ok::<(), goldeye_optics::SettingsError>(())
//! ```

pub mod correlation;
mod exposure;
mod far_field;
mod grain;
mod mirrors;
mod relief;
mod resample;
mod screen;
mod setup;
mod simulator;
mod variation;

pub use mirrors::Object;
pub use screen::{Place, Screen};
pub use setup::Setup;
pub use simulator::Simulator;
pub use variation::nth_target;
