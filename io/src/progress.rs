//! The hook through which long work tells its caller how far it is, and through which the caller stops it.

/// The error of work that its caller has stopped.
#[derive(Debug, thiserror::Error)]
#[error("interrupted; no unfinished file was left")]
pub struct Interrupted;

/// Seconds as H:MM:SS.
pub fn clock(seconds: u64) -> String {
    format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

/// What a task counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Bytes,
    /// Such as "targets".
    Items(&'static str),
}

pub trait Progress: Sync {
    /// Begins a task, which ends when it is dropped.
    fn task(&self, name: &str, total: Option<u64>, unit: Unit) -> Box<dyn Task + '_>;

    /// A finding that the user should hear of, as one line.
    fn note(&self, text: &str);

    /// The inputs are open. Until now the work may have waited for a silent pipe, where no task could stop it.
    fn inputs_are_open(&self) {}
}

/// [`Progress::note`] with a formatted text.
#[macro_export]
macro_rules! note {
    ($progress:expr, $($text:tt)+) => {
        $progress.note(&format!($($text)+))
    };
}

pub trait Task: Sync {
    /// Counts `more` as done. It fails if the work is to stop.
    fn advance(&self, more: u64) -> Result<(), Interrupted>;
}

/// Shows nothing, and never stops the work.
pub struct Silent;

impl Progress for Silent {
    fn task(&self, _: &str, _: Option<u64>, _: Unit) -> Box<dyn Task + '_> {
        Box::new(Silent)
    }

    fn note(&self, _: &str) {}
}

impl Task for Silent {
    fn advance(&self, _: u64) -> Result<(), Interrupted> {
        Ok(())
    }
}
