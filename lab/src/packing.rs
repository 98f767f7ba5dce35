//! Counts, from a pipeline's bins to a data set's bytes and back.

use goldeye_events::Size;

/// Appends a bin. Counts stop at the most that 16 bits hold.
pub fn append(counts: &mut Vec<u16>, bin: &[u32]) {
    counts.extend(bin.iter().map(|&count| count.min(u16::MAX.into()) as u16));
}

/// Appends whole counts as one byte each if they all fit, and otherwise as two, the low one first.
pub fn pack(counts: &[f32], out: &mut Vec<u8>) {
    if counts.iter().fold(true, |small, &count| small & (count < 256.0)) {
        out.extend(counts.iter().map(|&count| count as u8));
    } else {
        out.extend(counts.iter().flat_map(|&count| (count as u16).to_le_bytes()));
    }
}

/// Whether each cell of `coarse` is made of whole cells of `fine`.
pub fn pools(fine: Size, coarse: Size) -> bool {
    fine.width.is_multiple_of(coarse.width) && fine.height.is_multiple_of(coarse.height)
}

/// The reverse of [`pack`], for `steps` bins on the grid `fine`, summed into the cells of `coarse`. `None` if the
/// bytes are not that many counts.
pub fn unpack(bytes: &[u8], steps: usize, fine: Size, coarse: Size) -> Option<Vec<f32>> {
    let cells = steps * fine.area();
    if bytes.len() == 2 * cells {
        Some(pool(bytes.as_chunks::<2>().0, fine, coarse, |cell| cell.map(f32::from)))
    } else {
        let wide = |[a, b, c, d]: [u8; 4]| [[a, b], [c, d]].map(|count| u16::from_le_bytes(count).into());
        (bytes.len() == 4 * cells).then(|| pool(bytes.as_chunks::<4>().0, fine, coarse, wide))
    }
}

fn pool<T: Copy>(cells: &[T], fine: Size, coarse: Size, read: impl Fn(T) -> [f32; 2]) -> Vec<f32> {
    let [across, down] = [fine.width / coarse.width, fine.height / coarse.height].map(usize::from);
    let width = usize::from(fine.width);
    let mut pooled = Vec::with_capacity(cells.len() / across / down);
    let mut sums = vec![[0.0; 2]; width];
    for band in cells.chunks_exact(down * width) {
        sums.fill([0.0; 2]);
        for row in band.chunks_exact(width) {
            for (sum, [off, on]) in sums.iter_mut().zip(row.iter().map(|&cell| read(cell))) {
                *sum = [sum[0] + off, sum[1] + on];
            }
        }
        let add = |cells: &[[f32; 2]]| cells.iter().fold([0.0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]);
        pooled.extend(sums.chunks_exact(across).map(add));
    }
    pooled.into_flattened()
}
