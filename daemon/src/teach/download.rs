//! Stored files on their way out: one as it is, or several as a tar.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub struct Download {
    /// Made by the daemon, so it is safe in a header. Its extension gives the format.
    pub name: String,
    /// Files, and for a tar also folders.
    pub paths: Vec<PathBuf>,
}

impl Download {
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        if !self.name.ends_with(".tar") {
            return self.paths.iter().try_for_each(|path| io::copy(&mut File::open(path)?, out).map(drop));
        }
        let mut tar = tar::Builder::new(out);
        tar.follow_symlinks(false);
        tar.sparse(false);
        for path in &self.paths {
            let name = path.file_name().unwrap_or_default();
            if path.is_dir() {
                tar.append_dir_all(name, path)?
            } else {
                tar.append_path_with_name(path, name)?
            }
        }
        tar.finish()
    }
}

/// The size of a file, or of all that is in a folder.
pub fn bytes_in(path: &Path) -> u64 {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => {
            path.read_dir().into_iter().flatten().flatten().map(|entry| bytes_in(&entry.path())).sum()
        }
        Ok(found) => found.len(),
        Err(_) => 0,
    }
}
