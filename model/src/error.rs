//! What can go wrong with a model.

use thiserror::Error;

/// A model that cannot be read or run.
#[derive(Debug, Error)]
pub enum ModelError {
    #[error("not a whole safetensors file ({0}); it is cut, damaged or of another kind")]
    NotSafetensors(String),
    #[error("this safetensors file has no goldeye metadata; make weights with `goldeye train`")]
    Foreign,
    #[error("the file has format version {found}, and this goldeye reads up to {known}; upgrade goldeye")]
    Newer { found: u64, known: u32 },
    #[error(
        "these weights of format {version} come from a build that was never released; train the model again"
    )]
    NeverReleased { version: u32 },
    #[error("this is a speckle model, which takes camera frames; use it with `goldeye speckle reconstruct`")]
    NotForEvents,
    #[error("this model takes an event camera's stream, not frames; make one with `goldeye speckle train`")]
    NotForSpeckle,
    #[error("the file is damaged: {0}")]
    Damaged(String),
    #[error("{0}")]
    Settings(String),
    #[error("a step takes {expected} counts, not {found}")]
    InputSize { expected: usize, found: usize },
    #[error("cannot start a thread: {0}")]
    Thread(std::io::Error),
    #[error("candle: {0}")]
    Candle(String),
}

impl From<candle_core::Error> for ModelError {
    fn from(error: candle_core::Error) -> Self {
        match error {
            candle_core::Error::WithBacktrace { inner, .. } => Self::from(*inner),
            other => Self::Candle(other.to_string()),
        }
    }
}

pub type Result<T, E = ModelError> = std::result::Result<T, E>;

/// Returns `ModelError::Settings` with the formatted message unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::ModelError::Settings(format!($($message)+)).into());
        }
    };
}
pub(crate) use crate::require;
