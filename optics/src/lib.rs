//! The virtual bench: simulated light, and the bytes that a camera would make of it.
//!
//! A [`Target`] is blurred by a scattering slab, watched by event pixels, and written as EVT2 or EVT3
//! with the edges of a trigger line. [`Settings`] holds every constant, and a [`Rig`] gives it the
//! flaws of a real bench.
//!
//! ```
//! use goldeye_optics::{Bench, Settings, Targets};
//!
//! let mut bench = Bench::new(&Settings::default(), 0, 0)?;
//! let mut recording = bench.header();
//! let shown = bench.record(&Targets::demo()[0], &mut recording);
//! assert_eq!(shown.centres.len(), 18);
//! # Ok::<(), goldeye_optics::SettingsError>(())
//! ```

mod bench;
mod blur;
mod camera;
mod light_path;
pub mod math;
mod motion;
mod names;
mod projector;
mod readout;
mod rigs;
mod settings;
mod slab;
pub mod stack;
mod targets;
mod trigger;
mod wiring;

pub use bench::{Bench, Held, Light, START_US, Shown};
pub use blur::Patch;
pub use camera::Thresholds;
pub use light_path::{LightPath, Place};
pub use motion::{Walk, fade};
pub use names::UnknownName;
pub use rigs::{PixelKind, Rig};
pub use settings::{Geometry, Setting, Settings, SettingsError};
pub use targets::{Conversion, TILE, Target, TargetError, Targets, TileFormat, shapes, to_idx};
pub use trigger::{EdgeFault, TriggerLine, TriggerPattern};
pub use wiring::{StreamFormat, Wiring};
