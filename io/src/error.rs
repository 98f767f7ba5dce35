//! Why a file cannot be read or written.

use std::io;
use std::path::PathBuf;

/// Each message follows "cannot read FILE: ".
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is larger than the limit of {max_mib} MiB")]
    TooLarge { max_mib: u64 },
    #[error("it has version {0}, which needs a newer goldeye")]
    Newer(u32),
    #[error("it is not a file from `goldeye {command}`: {cause}")]
    Foreign { command: String, cause: serde_json::Error },
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("{} is a folder; name a file", .0.display())]
    IsFolder(PathBuf),
    #[error("{} is a file; name a folder for the results", .0.display())]
    IsFile(PathBuf),
    #[error("{} exists; choose another name, or pass --force to replace it", .0.display())]
    Exists(PathBuf),
    #[error("{} is one of the inputs, and would be both read and written; choose another name", .0.display())]
    IsInput(PathBuf),
    #[error("{} would be a .{own} file under the name of another format; let the name end in .{own}", path.display())]
    OtherFormat { path: PathBuf, own: &'static str },
    #[error("another process is making {}; wait for it, or choose another name", .0.display())]
    Claimed(PathBuf),
    #[error("cannot write {}: there is no folder {}", path.display(), folder.display())]
    NoFolder { path: PathBuf, folder: PathBuf },
    #[error("cannot {action} {}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
}
