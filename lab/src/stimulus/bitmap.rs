//! BMP files of one bit a pixel, which TI's software loads and the `image` crate does not write.

use goldeye_events::Size;

const HEADER_BYTES: usize = 62;

/// The bytes of a row: packed, and as the file pads them.
fn strides(size: Size) -> (usize, usize) {
    let packed = usize::from(size.width).div_ceil(8);
    (packed, packed.next_multiple_of(4))
}

/// The file's header, a BITMAPINFOHEADER, and a palette of black and white.
fn header(size: Size) -> Vec<u8> {
    const ONE_PLANE_OF_ONE_BIT: u32 = 0x0001_0001;
    const PIXELS_PER_METRE: u32 = 2835;
    let image_bytes = (strides(size).1 * usize::from(size.height)) as u32;
    let start = HEADER_BYTES as u32;
    let file = [start + image_bytes, 0, start];
    let info = [40, size.width.into(), size.height.into(), ONE_PLANE_OF_ONE_BIT, 0, image_bytes];
    let colours = [PIXELS_PER_METRE, PIXELS_PER_METRE, 2, 0, 0, 0x00FF_FFFF];
    let words = file.into_iter().chain(info).chain(colours);
    b"BM".iter().copied().chain(words.flat_map(u32::to_le_bytes)).collect()
}

/// `pixels` are packed rows, the top one first. The file has the bottom one first.
pub fn encode(size: Size, pixels: &[u8]) -> Vec<u8> {
    let (packed, padded) = strides(size);
    let mut file = header(size);
    for row in pixels.rchunks_exact(packed) {
        file.extend(row);
        file.resize(file.len() + padded - packed, 0);
    }
    file
}

/// Only of a file that [`encode`] made for this size.
pub fn decode(size: Size, file: &[u8]) -> Option<Vec<u8>> {
    let (packed, padded) = strides(size);
    let rows = file.strip_prefix(header(size).as_slice())?;
    let is_whole = rows.len() == padded * usize::from(size.height);
    is_whole.then(|| rows.rchunks_exact(padded).flat_map(|row| &row[..packed]).copied().collect())
}
