//! The model's region as a picture: its events, and a tile at its place.

use goldeye_model::Card;

use super::blend;

const ON: [u8; 3] = [255, 176, 46];
const OFF: [u8; 3] = [56, 152, 255];

/// The region, in a picture's pixels.
pub struct Scene {
    pub width: usize,
    pub height: usize,
    tile_side: f32,
    /// The tile's own pixels a side.
    tile_size: usize,
}

impl Scene {
    /// `longer` is the length of the picture's longer side.
    pub fn new(card: &Card, longer: usize) -> Self {
        let region = [card.recipe.region.width, card.recipe.region.height].map(usize::from);
        let [width, height] = region.map(|side| (side * longer).div_ceil(region[0].max(region[1])));
        Self { width, height, tile_side: card.tile_span * width as f32, tile_size: card.tile.size }
    }

    /// Black, with `tile` centred on a position in 0..1.
    pub fn place(&self, tile: &[f32], centre: [f32; 2]) -> Vec<f32> {
        let mut picture = vec![0.0; self.width * self.height];
        self.cover(centre, |x, y, source| picture[y * self.width + x] = tile[source]);
        picture
    }

    /// Gives the column and row of each pixel that a tile at this position covers, and the tile's pixel there.
    pub fn cover(&self, [x, y]: [f32; 2], mut each: impl FnMut(usize, usize, usize)) {
        // Along one axis: each pixel of the picture that the tile covers, and the tile's pixel there.
        let covered = |side: usize, centre: f32| {
            let source = move |pixel: usize| {
                let along = (pixel as f32 + 0.5 - centre * side as f32) / self.tile_side + 0.5;
                (0.0..1.0)
                    .contains(&along)
                    .then(|| (pixel, ((along * self.tile_size as f32) as usize).min(self.tile_size - 1)))
            };
            (0..side).filter_map(source)
        };
        let columns: Vec<_> = covered(self.width, x).collect();
        for (row, tile_row) in covered(self.height, y) {
            for (column, tile_column) in &columns {
                each(*column, row, tile_row * self.tile_size + tile_column);
            }
        }
    }
}

/// The count to show at full brightness: that of the hundredth of cells with most, so not a hot pixel's.
pub fn full_scale(counts: impl Iterator<Item = f32>) -> f32 {
    goldeye_numerics::quantile(counts, 0.99).unwrap_or(0.0).max(2.0)
}

/// Each cell's ON less OFF events, scaled from -127 to 127.
pub fn event_levels(net: &[f32]) -> Vec<i8> {
    let full = full_scale(net.iter().map(|count| count.abs()));
    net.iter().map(|count| (127.0 * (count / full).clamp(-1.0, 1.0)) as i8).collect()
}

/// The dashboard's colours: amber for ON and blue for OFF, on black.
pub fn event_colour(level: i8) -> [u8; 3] {
    blend([0; 3], if level > 0 { ON } else { OFF }, f32::from(level.unsigned_abs()) / 127.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tile_lies_centred_on_its_position_and_is_cut_at_the_edge() {
        let scene = Scene { width: 8, height: 4, tile_side: 2.0, tile_size: 16 };
        let tile = [1.0; 256];
        let lit = |centre| {
            let picture = scene.place(&tile, centre);
            (0..32)
                .filter(|&index| picture[index] > 0.0)
                .map(|index| (index % 8, index / 8))
                .collect::<Vec<_>>()
        };
        assert_eq!(lit([0.25, 0.5]), [(1, 1), (2, 1), (1, 2), (2, 2)]);
        assert_eq!(lit([1.0, 0.0]), [(7, 0)]);
    }
}
