//! Unpacks the blocks of compressed formats. Each gives `None` for a block that is damaged or exceeds `max_bytes`.

use std::io::Read;

/// The limit for a chunk of HDF5 and a packet of AEDAT4.
pub const MAX_UNPACKED_BYTES: usize = 256 << 20;

pub fn read_all(unpacker: impl Read, max_bytes: usize) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    (unpacker.take(max_bytes as u64 + 1).read_to_end(&mut bytes).ok()? <= max_bytes).then_some(bytes)
}

pub fn zstd(packed: &[u8], max_bytes: usize) -> Option<Vec<u8>> {
    read_all(ruzstd::decoding::StreamingDecoder::new(packed).ok()?, max_bytes)
}

/// LZF or, if `extended`, BloscLZ, which adds longer and further copies. A control byte has a copy's length in its top
/// three bits and the top of its distance below them. Without a length, it counts the plain bytes that follow.
pub fn lzf(packed: &[u8], max_bytes: usize, extended: bool) -> Option<Vec<u8>> {
    const NEAR: usize = 1 << 13;
    let mut out = Vec::new();
    let mut rest = packed;
    let next = |rest: &mut &[u8]| rest.split_off_first().map(|&byte| usize::from(byte));
    while let Some(control) = next(&mut rest) {
        // BloscLZ marks its first byte, which can only count plain ones.
        let control = if extended && out.is_empty() { control & 31 } else { control };
        if control < 32 {
            out.extend_from_slice(rest.split_off(..control + 1)?);
            continue;
        }
        let mut len = (control >> 5) + 2;
        let mut goes_on = control >> 5 == 7;
        while goes_on {
            let more = next(&mut rest)?;
            len += more;
            goes_on = extended && more == 255;
        }
        let mut distance = ((control & 31) << 8 | next(&mut rest)?) + 1;
        if extended && distance == NEAR {
            distance += next(&mut rest)? << 8 | next(&mut rest)?;
        }
        let from = out.len().checked_sub(distance)?;
        let end = Some(out.len() + len).filter(|&end| end <= max_bytes)?;
        // A copy may overlap itself, and so repeats a pattern.
        while out.len() < end {
            out.extend_from_within(from..out.len().min(from + end - out.len()));
        }
    }
    (out.len() <= max_bytes).then_some(out)
}
