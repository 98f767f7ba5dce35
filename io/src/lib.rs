//! What the libraries and the commands share of the outside world: files that appear whole, text as people save it,
//! and the progress of long work.

mod claim;
mod error;
pub mod output;
pub mod progress;
pub mod sheet;
pub mod text;
pub mod versioned;

pub use claim::Claim;
pub use error::{ReadError, WriteError};
