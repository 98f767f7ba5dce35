//! Bytes to events to bins: formats, filters, trigger segments and binning.
//!
//! Nothing here starts a thread, reads a clock or opens a socket.

mod recipe;

pub use recipe::{Recipe, Region, Size};
