//! Output files that appear whole or not at all, and never replace a user's file unasked.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use tempfile::{TempDir, TempPath};

use crate::WriteError;

type Result<T> = std::result::Result<T, WriteError>;

/// A file being written. Until `commit` it has no name, so not even a killed process leaves half of it.
pub struct Output {
    file: BufWriter<File>,
    /// Only on a file system that has no nameless files, such as NFS. Dropping it removes the file.
    temporary: Option<TempPath>,
    path: PathBuf,
    overwrite: bool,
}

/// Fails if `path` exists and may not be replaced. Call it before long work.
pub fn check_free(path: &Path, overwrite: bool) -> Result<()> {
    if path.is_dir() {
        return Err(WriteError::IsFolder(path.into()));
    }
    if !overwrite && path.exists() {
        return Err(WriteError::Exists(path.into()));
    }
    Ok(())
}

/// Fails if `path` is one of a command's own `inputs`, which not even `--force` may replace.
pub fn check_apart(path: &Path, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
    let Ok(real) = path.canonicalize() else { return Ok(()) };
    if inputs.into_iter().any(|input| input.as_ref().canonicalize().is_ok_and(|input| input == real)) {
        return Err(WriteError::IsInput(path.into()));
    }
    Ok(())
}

/// Fails if the name promises a format other than the one that has the extension `own`, so that no other program is
/// given a file that it cannot read. Any name that promises nothing will do.
pub fn check_extension(path: &Path, own: &'static str) -> Result<()> {
    const KNOWN: &str = "aedat4 csv dat gset gz h5 hdf5 json mat npy npz onnx pkl png pt pth raw safetensors tif tiff \
                         toml txt yaml zip";
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    if extension != own && KNOWN.split(' ').any(|known| extension == known) {
        return Err(WriteError::OtherFormat { path: path.into(), own });
    }
    Ok(())
}

/// Fails if `folder` cannot be one, or if one of these files is in it and may not be replaced.
pub fn check_folder(
    folder: &Path,
    names: impl IntoIterator<Item = impl AsRef<Path>>,
    overwrite: bool,
) -> Result<()> {
    if let Some(file) = folder.ancestors().find(|path| path.exists()).filter(|path| !path.is_dir()) {
        return Err(WriteError::IsFile(file.into()));
    }
    names.into_iter().try_for_each(|name| check_free(&folder.join(name), overwrite))
}

/// Removes an earlier result, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    match std::fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result.map_err(cannot("remove the earlier", path)),
    }
}

/// The folder that holds `path`.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Writes a whole file at once.
pub fn write(path: &Path, bytes: &[u8], overwrite: bool) -> Result<()> {
    let mut output = Output::create(path, overwrite)?;
    output.write_all(bytes).map_err(cannot("write", path))?;
    output.commit()
}

/// Writes files into a folder, which is made if need be. None gets its name before all are complete.
pub fn write_folder(folder: &Path, files: &[(String, impl AsRef<[u8]>)], overwrite: bool) -> Result<()> {
    let _folder = Folder::make(folder)?;
    let mut outputs = Vec::new();
    for (name, bytes) in files {
        let path = folder.join(name);
        let mut output = Output::create(&path, overwrite)?;
        output.write_all(bytes.as_ref()).map_err(cannot("write", &path))?;
        outputs.push(output);
    }
    commit_all(outputs)
}

/// Completes every file, and only then gives each its name, in order.
pub fn commit_all(outputs: impl IntoIterator<Item = Output>) -> Result<()> {
    let flush = |mut output: Output| output.flush().map_err(cannot("write", &output.path)).map(|()| output);
    outputs.into_iter().map(flush).collect::<Result<Vec<_>>>()?.into_iter().try_for_each(Output::commit)
}

/// A hidden folder in `home`, for results of too many files to keep open. Dropping it removes all that is still in it.
pub fn staging(home: &Path) -> io::Result<TempDir> {
    // The error's own text would name the hidden folder.
    Ok(tempfile::Builder::new().prefix(TEMPORARY_PREFIX).tempdir_in(home).map_err(|error| error.kind())?)
}

/// The folders that were made for a command's results. Dropping it removes those that have stayed empty.
#[must_use]
pub struct Folder(Vec<PathBuf>);

impl Folder {
    pub fn make(path: &Path) -> Result<Self> {
        let made = Self(path.ancestors().take_while(|folder| !folder.exists()).map(PathBuf::from).collect());
        std::fs::create_dir_all(path).map_err(cannot("make the folder", path))?;
        Ok(made)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = self.0.iter().try_for_each(std::fs::remove_dir);
    }
}

fn cannot(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> WriteError {
    move |source| WriteError::Io { action, path: path.into(), source }
}

const TEMPORARY_PREFIX: &str = ".goldeye-";
const MODE: u32 = 0o666;

fn start(folder: &Path) -> io::Result<(File, Option<TempPath>)> {
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    if let Ok(nameless) = rustix::fs::open(folder, flags, Mode::from_raw_mode(MODE)) {
        return Ok((nameless.into(), None));
    }
    let named = tempfile::Builder::new()
        .prefix(TEMPORARY_PREFIX)
        .permissions(Permissions::from_mode(MODE))
        .tempfile_in(folder);
    // The error's own text would name the temporary file.
    let (file, path) = named.map_err(|error| error.kind())?.into_parts();
    Ok((file, Some(path)))
}

/// Links a nameless file under a temporary name, since only a rename can replace a file.
fn name(file: &File, folder: &Path) -> io::Result<TempPath> {
    let open = format!("/proc/self/fd/{}", file.as_raw_fd());
    let link = |path: &Path| Ok(rustix::fs::linkat(CWD, &open, CWD, path, AtFlags::SYMLINK_FOLLOW)?);
    Ok(tempfile::Builder::new().prefix(TEMPORARY_PREFIX).make_in(folder, link)?.into_temp_path())
}

impl Output {
    /// Starts the file beside its final place, so that the rename cannot cross file systems.
    pub fn create(path: &Path, overwrite: bool) -> Result<Self> {
        check_free(path, overwrite)?;
        let folder = folder_of(path);
        if !folder.is_dir() {
            return Err(WriteError::NoFolder { path: path.into(), folder: folder.into() });
        }
        let (file, temporary) = start(folder).map_err(cannot("write", path))?;
        Ok(Self { file: BufWriter::with_capacity(1 << 16, file), temporary, path: path.into(), overwrite })
    }

    /// Flushes the file to disk and gives it its name.
    pub fn commit(self) -> Result<()> {
        let Self { file, temporary, path, overwrite } = self;
        let finish = || -> io::Result<()> {
            let file = file.into_inner()?;
            file.sync_all()?;
            let temporary = temporary.map_or_else(|| name(&file, folder_of(&path)), Ok)?;
            if overwrite { temporary.persist(&path) } else { temporary.persist_noclobber(&path) }?;
            File::open(folder_of(&path))?.sync_all()
        };
        finish().map_err(cannot("write", &path))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_appears_only_whole_and_replaces_only_if_allowed() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a");
        let files = || folder.path().read_dir().unwrap().count();
        let [mut first, mut second] = [(); 2].map(|()| Output::create(&path, false).unwrap());
        first.write_all(b"first").unwrap();
        second.write_all(b"second").unwrap();
        assert_eq!(files(), if first.temporary.is_some() { 2 } else { 0 });
        first.commit().unwrap();
        assert!(second.commit().is_err());
        assert_eq!((std::fs::read(&path).unwrap(), files()), (b"first".to_vec(), 1));
        write(&path, b"third", true).unwrap();
        assert_eq!((std::fs::read(&path).unwrap(), files()), (b"third".to_vec(), 1));
    }
}
