//! Bindings to goldeye's C shim over OpenEB.
//!
//! The shim is loaded at run time, so one binary works with or without OpenEB.
//! `shim/goldeye_openeb.h` documents each call, and `ffi/check --update` makes the bindings from it.

#[allow(non_camel_case_types, unsafe_code, unsafe_op_in_unsafe_fn)]
#[allow(clippy::missing_safety_doc, clippy::undocumented_unsafe_blocks, clippy::unused_unit)]
mod bindings;

pub use bindings::*;

/// The shim's header: its file name and text.
pub const HEADER: (&str, &str) = ("goldeye_openeb.h", include_str!("../shim/goldeye_openeb.h"));
/// The shim's C++ source: its file name and text.
pub const SOURCE: (&str, &str) = ("goldeye_openeb.cpp", include_str!("../shim/goldeye_openeb.cpp"));
