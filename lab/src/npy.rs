//! The header of an `.npy` file whose values are streamed after it.

/// `f32` as this machine stores it.
pub const FLOAT: &str = if cfg!(target_endian = "little") { "<f4" } else { ">f4" };
pub const BYTE: &str = "|u1";

/// Of a fixed length, so that the count can be filled in at the end. npyz wants it at the start.
pub fn header(kind: &str, images: u64, [height, width]: [usize; 2]) -> Vec<u8> {
    goldeye_events::npy_header(&format!("'{kind}'"), &format!("{images}, {height}, {width}"))
}
