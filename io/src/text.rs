//! Text files that people write, or save from a spreadsheet.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::ReadError;

/// A whole file, unless it is over the limit.
pub fn read_bytes(path: &Path, max_mib: u64) -> Result<Vec<u8>, ReadError> {
    let file = File::open(path)?;
    let max_bytes = max_mib << 20;
    let mut bytes = Vec::new();
    // A pipe states no length.
    let fits = file.metadata()?.len() <= max_bytes
        && file.take(max_bytes + 1).read_to_end(&mut bytes)? as u64 <= max_bytes;
    if fits { Ok(bytes) } else { Err(ReadError::TooLarge { max_mib }) }
}

/// UTF-8, or UTF-16 with a byte-order mark. Any other byte, as in a Latin-1 title, becomes U+FFFD.
pub fn read(path: &Path, max_mib: u64) -> Result<String, ReadError> {
    Ok(encoding_rs::UTF_8.decode(&read_bytes(path, max_mib)?).0.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_windows_saves_is_read() {
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        let saved_as = |bytes: &[u8]| std::fs::write(&path, bytes).map(|()| read(&path, 1)).unwrap();
        assert_eq!(saved_as("\u{feff}5 \u{b5}s".as_bytes()).unwrap(), "5 \u{b5}s");
        assert_eq!(saved_as(b"\xFF\xFE5\0 \0\xB5\0s\0").unwrap(), "5 \u{b5}s");
        assert_eq!(saved_as(b"5 \xB5s").unwrap(), "5 \u{fffd}s");
        assert!(saved_as(&[b' '; 1 << 20]).is_ok());
        assert!(saved_as(&[b' '; (1 << 20) + 1]).unwrap_err().to_string().contains("1 MiB"));
    }
}
