//! The header of an `.npy` file whose values are streamed after it.

const HEADER_BYTES: usize = 128;
/// `f32` as this machine stores it.
pub const FLOAT: &str = if cfg!(target_endian = "little") { "<f4" } else { ">f4" };
pub const BYTE: &str = "|u1";

/// Of a fixed length, so that the count can be filled in at the end. npyz wants it at the start.
pub fn header(kind: &str, images: u64, [height, width]: [usize; 2]) -> Vec<u8> {
    let fields =
        format!("{{'descr': '{kind}', 'fortran_order': False, 'shape': ({images}, {height}, {width}), }}");
    let length = HEADER_BYTES - 10;
    [
        b"\x93NUMPY\x01\x00",
        &(length as u16).to_le_bytes()[..],
        format!("{fields:0$}\n", length - 1).as_bytes(),
    ]
    .concat()
}
