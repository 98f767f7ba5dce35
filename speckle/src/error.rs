//! What can go wrong with frames of speckle.

use goldeye_io::progress::Interrupted;
use goldeye_io::sheet::SheetError;
use goldeye_io::{ReadError, WriteError};
use goldeye_model::ModelError;
use goldeye_optics::SettingsError;
use goldeye_optics::stack::StackError;
use goldeye_train::TrainError;

use crate::waves::correlation::CorrelationError;

#[derive(Debug, thiserror::Error)]
pub enum SpeckleError {
    /// An option is missing or out of range, or two contradict each other.
    #[error("{0}")]
    Options(String),
    /// A file is not what it should be.
    #[error("{0}")]
    Invalid(String),
    /// Files that are each sound do not belong together, as frames and the objects of others.
    #[error("{0}")]
    Mismatch(String),
    /// What was being done, such as "cannot read frames.csv", when `source` went wrong.
    #[error("{action}")]
    During { action: String, source: Box<SpeckleError> },
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error(transparent)]
    Sheet(#[from] SheetError),
    #[error(transparent)]
    Csv(#[from] csv::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Images(#[from] StackError),
    #[error(transparent)]
    Bench(#[from] SettingsError),
    #[error(transparent)]
    Correlation(#[from] CorrelationError),
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error(transparent)]
    Training(#[from] TrainError),
}

pub type Result<T, E = SpeckleError> = std::result::Result<T, E>;

impl SpeckleError {
    /// Whether the caller stopped the work.
    pub fn is_interruption(&self) -> bool {
        match self {
            Self::During { source, .. } => source.is_interruption(),
            other => matches!(other, Self::Interrupted(_) | Self::Training(TrainError::Interrupted)),
        }
    }

    pub(crate) fn during(self, action: impl Into<String>) -> Self {
        Self::During { action: action.into(), source: Box::new(self) }
    }
}

/// Says what was being done when an error arose.
pub(crate) trait During<T> {
    fn during<A: Into<String>>(self, action: impl FnOnce() -> A) -> Result<T>;
}

impl<T, E: Into<SpeckleError>> During<T> for Result<T, E> {
    fn during<A: Into<String>>(self, action: impl FnOnce() -> A) -> Result<T> {
        self.map_err(|error| error.into().during(action()))
    }
}

/// Returns the named kind of [`SpeckleError`], with a formatted message.
macro_rules! refuse {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::SpeckleError::$kind(format!($($message)+)))
    };
}

/// [`refuse!`] unless the condition holds.
macro_rules! ensure {
    ($kind:ident, $condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            $crate::error::refuse!($kind, $($message)+);
        }
    };
}

pub(crate) use {ensure, refuse};
