//! Keeps two processes from working towards one file.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::WriteError;

/// A lock on `NAME.lock`, which the kernel drops with its process. A file that a crash leaves is therefore harmless.
#[derive(Debug)]
pub struct Claim {
    lock: PathBuf,
    _file: File,
}

impl Claim {
    pub fn new(path: &Path) -> Result<Self, WriteError> {
        let lock = path.with_added_extension("lock");
        let failed = |source: io::Error| WriteError::Io { action: "write", path: lock.clone(), source };
        loop {
            let file = File::options().create(true).append(true).open(&lock).map_err(failed)?;
            // Some network file systems have no locks. Work must go on there.
            if let Err(TryLockError::WouldBlock) = file.try_lock() {
                return Err(WriteError::Claimed(path.into()));
            }
            // The last holder may have removed the file since it was opened.
            let inode = file.metadata().map_err(failed)?.ino();
            if lock.metadata().is_ok_and(|named| named.ino() == inode) {
                return Ok(Self { lock, _file: file });
            }
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.lock);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_is_one_claim_at_a_time_and_it_leaves_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model");
        std::fs::write(folder.path().join("model.lock"), "").unwrap();
        let first = Claim::new(&path).unwrap();
        assert!(matches!(Claim::new(&path), Err(WriteError::Claimed(_))));
        drop(first);
        drop(Claim::new(&path).unwrap());
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
