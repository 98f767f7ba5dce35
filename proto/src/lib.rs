//! Every websocket message and API body, with its schema.
//!
//! Times that end in `_us` are on the sensor's clock, unshifted. Positions run from 0 to 1 across
//! the model's region, x to the right and y down.

pub mod binary;
mod control;
mod display;
mod message;
mod status;
mod teach;
#[cfg(test)]
mod typescript;

pub use control::*;
pub use display::*;
pub use message::*;
pub use status::*;
pub use teach::*;

/// The version of the messages and bodies in this crate. Added fields do not change it.
pub const PROTOCOL: u32 = 1;
