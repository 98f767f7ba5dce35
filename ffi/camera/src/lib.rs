//! A safe Prophesee camera over the OpenEB shim. It hands over raw bytes, and decodes nothing.
//!
//! ```no_run
//! use goldeye_camera::{Camera, CameraSettings, Driver};
//!
//! let mut camera = Camera::open(Driver::load(None)?, None, &CameraSettings::default())?;
//! camera.start()?;
//! println!("{} bytes from {}", camera.read()?.len(), camera.info().serial);
//! # Ok::<(), goldeye_camera::CameraError>(())
//! ```

pub mod bias_file;
mod biases;
mod camera;
mod error;
mod settings;
#[allow(unsafe_code)]
mod shim;
mod usb;

pub use camera::{Camera, CameraInfo, Listed, list};
pub use error::CameraError;
pub use openeb_sys::{HEADER as SHIM_HEADER, SOURCE as SHIM_SOURCE};
pub use settings::{Biases, CameraSettings, TriggerInput};
pub use shim::{Driver, SHIM_PATH};
