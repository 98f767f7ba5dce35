//! Runs the built binary, and talks to a daemon that the test started on a loopback port.

mod daemon;
pub mod fixtures;

use std::process::{Command, Output};
use std::time::{Duration, Instant};

pub use daemon::{Answer, Daemon, Socket};

/// How long a test waits before it calls something hung. It is no measure of speed.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// The binary, free of the settings that a service manager or a user's shell may have exported.
pub fn goldeye() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_goldeye"));
    for name in
        ["GOLDEYE_TOKEN", "STATE_DIRECTORY", "CREDENTIALS_DIRECTORY", "NOTIFY_SOCKET", "JOURNAL_STREAM"]
    {
        command.env_remove(name);
    }
    command
}

/// Runs a command that must succeed, and gives its standard output.
#[track_caller]
pub fn succeeds(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

/// Runs a command that must fail without a panic, and gives its message.
#[track_caller]
pub fn fails(command: &mut Command) -> String {
    let Output { status, stderr, .. } = command.output().unwrap();
    let message = String::from_utf8_lossy(&stderr).into_owned();
    assert!(matches!(status.code(), Some(1 | 2)), "{command:?} gave {status}: {message}");
    assert!(!message.contains("panicked"), "{message}");
    message
}

/// Tries until there is a value.
#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
