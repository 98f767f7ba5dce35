//! Names the kinds of file that are brought by mistake.

use super::FormatError;

const EXPORT: &str = "export its events as CSV with the columns x,y,p,t";
const UNPACK: &str = "unpack it first";
const RECORDING: &str = "name a recording of events";

const SIGNATURES: &[(&[u8], &str, &str)] = &[
    (b"#!AER-DAT3", "AEDAT3", EXPORT),
    (b"#!AER-DAT2", "AEDAT2", EXPORT),
    (b"#!AER-DAT", "AEDAT", EXPORT),
    (b"Event Stream", "Event Stream (.es)", EXPORT),
    (b"#ROSBAG", "a ROS bag", EXPORT),
    (b"\x89MCAP", "MCAP", EXPORT),
    (b"SQLite format 3", "an SQLite database, such as a ROS 2 bag", EXPORT),
    (b"MATLAB ", "a MATLAB file", EXPORT),
    (b"PAR1", "Parquet", EXPORT),
    (b"PK\x03\x04", "a ZIP archive, such as .npz or .xlsx", "save its events as .npy or CSV"),
    (b"\x1F\x8B\x08", "compressed with gzip", UNPACK),
    (b"\x28\xB5\x2F\xFD", "compressed with zstd", UNPACK),
    (b"\xFD7zXZ", "compressed with xz", UNPACK),
    (b"BZh", "compressed with bzip2", UNPACK),
    (b"7z\xBC\xAF", "a 7-Zip archive", UNPACK),
    (b"\xFF\xFE", "UTF-16 text", "save it as UTF-8"),
    (b"\xFE\xFF", "UTF-16 text", "save it as UTF-8"),
    (b"\x89PNG", "a PNG picture", RECORDING),
    (b"\xFF\xD8\xFF", "a JPEG picture", RECORDING),
    (b"%PDF", "a PDF document", RECORDING),
    (b"version https://git-lfs", "a Git LFS pointer", "fetch the file with `git lfs pull`"),
];

/// Refuses a file by the name of its format, if its first bytes give one.
pub fn refuse(start: &[u8]) -> Result<(), FormatError> {
    match SIGNATURES.iter().find(|(signature, ..)| start.starts_with(signature)) {
        Some(&(_, name, remedy)) => Err(FormatError::Foreign { name, remedy }),
        None => Ok(()),
    }
}
