//! What can go wrong between a bench and a model.

use goldeye_camera::bias_file::BiasFileError;
use goldeye_events::{FormatError, RecipeError};
use goldeye_io::progress::Interrupted;
use goldeye_io::sheet::SheetError;
use goldeye_io::{ReadError, WriteError};
use goldeye_model::ModelError;
use goldeye_optics::stack::StackError;
use goldeye_optics::{SettingsError, TargetError};
use goldeye_train::TrainError;

#[derive(Debug, thiserror::Error)]
pub enum LabError {
    /// An option is missing or out of range, or two contradict each other.
    #[error("{0}")]
    Options(String),
    /// A file is not what it should be.
    #[error("{0}")]
    Invalid(String),
    /// Files that are each sound do not belong together, as a recording and the labels of another.
    #[error("{0}")]
    Mismatch(String),
    /// A trained model does not beat the mean image.
    #[error("{0}")]
    Poor(String),
    /// What was being done, such as "cannot read run.raw", when `source` went wrong.
    #[error("{action}")]
    During { action: String, source: Box<LabError> },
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
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Images(#[from] StackError),
    #[error(transparent)]
    Recording(#[from] FormatError),
    #[error(transparent)]
    Biases(#[from] BiasFileError),
    #[error(transparent)]
    Recipe(#[from] RecipeError),
    #[error(transparent)]
    Targets(#[from] TargetError),
    #[error(transparent)]
    Bench(#[from] SettingsError),
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error(transparent)]
    Training(#[from] TrainError),
}

pub type Result<T, E = LabError> = std::result::Result<T, E>;

impl LabError {
    /// The error below every [`During`](Self::During), to match on.
    pub fn root(&self) -> &Self {
        match self {
            Self::During { source, .. } => source.root(),
            other => other,
        }
    }

    /// Whether the caller stopped the work.
    pub fn is_interruption(&self) -> bool {
        matches!(self.root(), Self::Interrupted(_) | Self::Training(TrainError::Interrupted))
    }
}

/// Says what was being done when an error arose.
pub trait During<T> {
    fn during(self, action: impl FnOnce() -> String) -> Result<T>;
}

impl<T, E: Into<LabError>> During<T> for Result<T, E> {
    fn during(self, action: impl FnOnce() -> String) -> Result<T> {
        self.map_err(|error| LabError::During { action: action(), source: Box::new(error.into()) })
    }
}

/// Returns the named kind of [`LabError`], with a formatted message.
#[macro_export]
macro_rules! refuse {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::LabError::$kind(format!($($message)+)))
    };
}

/// [`refuse!`] unless the condition holds.
#[macro_export]
macro_rules! require {
    ($kind:ident, $condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            $crate::refuse!($kind, $($message)+);
        }
    };
}

pub(crate) use crate::{refuse, require};
