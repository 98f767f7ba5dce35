//! Blosc 1: a header of 16 bytes, the offsets of the blocks, and the blocks. Each block is shuffled so that like bytes or
//! bits of its numbers lie together, and is packed whole or in one stream for each byte of a number.

use crate::formats::codec::{self, MAX_UNPACKED_BYTES};

const HEADER_BYTES: usize = 16;
const BYTE_SHUFFLE: u8 = 1;
const STORED: u8 = 2;
const BIT_SHUFFLE: u8 = 4;
const UNSPLIT: u8 = 16;
const CODEC_SHIFT: u8 = 5;
const SNAPPY: u8 = 2;

pub fn decode(chunk: &[u8]) -> Result<Vec<u8>, String> {
    match *chunk {
        [1 | 2, _, flags, ..] if flags >> CODEC_SHIFT == SNAPPY && flags & STORED == 0 => {
            Err("it is packed by Blosc with Snappy; save it with another of Blosc's codecs".into())
        }
        _ => blocks(chunk).ok_or_else(|| "a chunk in Blosc does not decode".into()),
    }
}

fn size_at(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

fn blocks(chunk: &[u8]) -> Option<Vec<u8>> {
    let &[1 | 2, _, flags, number_bytes @ 1..=255, ..] = chunk else { return None };
    let number_bytes = usize::from(number_bytes);
    let total_bytes = size_at(chunk, 4).filter(|&bytes| bytes <= MAX_UNPACKED_BYTES)?;
    if flags & STORED != 0 {
        return Some(chunk.get(HEADER_BYTES..HEADER_BYTES + total_bytes)?.into());
    }
    let block_bytes = size_at(chunk, 8).filter(|&bytes| bytes > 0)?;
    let may_split = flags & UNSPLIT == 0 && number_bytes <= 16 && block_bytes / number_bytes >= 128;
    let mut out = vec![0; total_bytes];
    for (index, block) in out.chunks_mut(block_bytes).enumerate() {
        let streams = if may_split && block.len() == block_bytes { number_bytes } else { 1 };
        let mut rest = chunk.get(size_at(chunk, HEADER_BYTES + 4 * index)?..)?;
        for stream in block.chunks_mut(block.len() / streams) {
            let packed_bytes = size_at(rest.split_off(..4)?, 0)?;
            unpack(flags >> CODEC_SHIFT, rest.split_off(..packed_bytes)?, stream)?;
        }
        let count = block.len() / number_bytes;
        let numbers = &mut block[..count * number_bytes];
        let has_bit_planes = flags & BIT_SHUFFLE != 0 && count % 8 == 0;
        if count > 0 && has_bit_planes {
            numbers.chunks_exact_mut(count).for_each(join_bit_planes);
        }
        if count > 0 && (has_bit_planes || flags & BYTE_SHUFFLE != 0) {
            join_byte_planes(numbers, number_bytes);
        }
    }
    Some(out)
}

fn unpack(codec: u8, packed: &[u8], out: &mut [u8]) -> Option<()> {
    let bytes = match codec {
        _ if packed.len() == out.len() => packed.into(),
        0 => codec::lzf(packed, out.len(), true)?,
        1 => return (lz4_flex::block::decompress_into(packed, out).ok()? == out.len()).then_some(()),
        3 => codec::read_all(flate2::bufread::ZlibDecoder::new(packed), out.len())?,
        4 => codec::zstd(packed, out.len())?,
        _ => return None,
    };
    (bytes.len() == out.len()).then(|| out.copy_from_slice(&bytes))
}

/// From all the first bytes, then all the second ones and so on, to whole numbers.
fn join_byte_planes(numbers: &mut [u8], number_bytes: usize) {
    let planes = numbers.to_vec();
    for (place, plane) in planes.chunks_exact(planes.len() / number_bytes).enumerate() {
        numbers.chunks_exact_mut(number_bytes).zip(plane).for_each(|(number, &byte)| number[place] = byte);
    }
}

/// From all the lowest bits, then all the next ones and so on, to whole bytes.
fn join_bit_planes(bytes: &mut [u8]) {
    let planes = bytes.to_vec();
    let plane_bytes = planes.len() / 8;
    for (index, eight) in bytes.as_chunks_mut().0.iter_mut().enumerate() {
        let mut square = u64::from_le_bytes(std::array::from_fn(|bit| planes[bit * plane_bytes + index]));
        // Transposes 8 x 8 bits by exchanging the corners of its squares of 2, 4 and 8.
        for (shift, corner) in [(7, 0x00AA_00AA_00AA_00AA), (14, 0x0000_CCCC_0000_CCCC), (28, 0xF0F0_F0F0)] {
            let unlike = (square ^ square >> shift) & corner;
            square ^= unlike ^ unlike << shift;
        }
        *eight = square.to_le_bytes();
    }
}
