//! The live pipeline.
//!
//! ```text
//! source > ring > worker > publisher > hub > websockets
//! ```
//!
//! The source runs on the capture thread and the worker on the inference thread. [`Live`] is the
//! handle through which HTTP asks and commands.

pub mod bench;
mod board;
pub mod camera;
mod cycles;
mod handle;
pub mod hub;
mod lifecycle;
mod link;
pub mod models;
mod monitor;
mod pace;
mod publisher;
mod queue;
pub mod recorder;
mod refusal;
pub mod replay;
pub mod result_log;
mod ring;
mod show;
pub mod source;
mod status;
pub mod store;
mod swap;
mod timing;
mod trends;
mod truth;
mod worker;

pub use self::handle::Live;
pub use self::refusal::Refusal;
pub use self::trends::TICK;
