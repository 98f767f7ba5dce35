//! The ways in which a call to the running daemon can fail.

/// Why a command was not carried out.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// What was sent is wrong.
    #[error("{0}")]
    Invalid(String),
    /// What it names is not there.
    #[error("{0}")]
    Missing(String),
    /// The daemon's state does not allow it.
    #[error("{0}")]
    NotNow(String),
    /// The machine could not do it.
    #[error("{0}")]
    Failed(String),
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(format!("{error:#}"))
    }
}
