//! What can go wrong in training.

use goldeye_model::ModelError;

/// A run that cannot start or go on.
#[derive(Debug, thiserror::Error)]
pub enum TrainError {
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error("the loss stopped being finite in batch {batch}; lower the learning rate")]
    NotFinite { batch: u64 },
    /// The checkpoint to resume from is damaged, or of another run.
    #[error(transparent)]
    Checkpoint(ModelError),
    #[error("interrupted")]
    Interrupted,
    #[error("{0}")]
    Data(String),
    #[error("{action}: {cause}")]
    Io { action: String, cause: std::io::Error },
}

pub type Result<T, E = TrainError> = std::result::Result<T, E>;
