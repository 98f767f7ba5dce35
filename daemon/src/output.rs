//! Output files that appear whole or not at all, and never replace a user's file unasked.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

/// A file being written under a temporary name. Dropping it without `commit` leaves nothing.
pub struct Output {
    file: BufWriter<NamedTempFile>,
    path: PathBuf,
    overwrite: bool,
}

/// Fails if `path` exists and may not be replaced. Call it before long work.
pub fn check_free(path: &Path, overwrite: bool) -> Result<()> {
    ensure!(!path.is_dir(), "{} is a folder; name a file", path.display());
    ensure!(
        overwrite || !path.exists(),
        "{} exists; choose another name, or pass --force to replace it",
        path.display()
    );
    Ok(())
}

/// The folder that holds `path`.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Writes a whole file at once.
pub fn write(path: &Path, bytes: &[u8], overwrite: bool) -> Result<()> {
    let mut output = Output::create(path, overwrite)?;
    output.write_all(bytes).with_context(|| cannot_write(path))?;
    output.commit()
}

/// Writes a result to standard output. A reader that has gone away is no error.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

impl Output {
    /// Starts the file beside its final place, so that the rename cannot cross file systems.
    pub fn create(path: &Path, overwrite: bool) -> Result<Self> {
        check_free(path, overwrite)?;
        let folder = folder_of(path);
        ensure!(folder.is_dir(), "{}: there is no folder {}", cannot_write(path), folder.display());
        let file = tempfile::Builder::new()
            .prefix(".goldeye-")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)
            .map_err(|error| io::Error::from(error.kind()))
            .with_context(|| cannot_write(path))?;
        Ok(Self { file: BufWriter::with_capacity(1 << 16, file), path: path.into(), overwrite })
    }

    /// Flushes the file to disk and gives it its name.
    pub fn commit(self) -> Result<()> {
        let Self { file, path, overwrite } = self;
        let finish = || -> io::Result<()> {
            let file = file.into_inner()?;
            file.as_file().sync_all()?;
            if overwrite { file.persist(&path) } else { file.persist_noclobber(&path) }?;
            File::open(folder_of(&path))?.sync_all()
        };
        finish().with_context(|| cannot_write(&path))
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Seek for Output {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.file.seek(position)
    }
}
