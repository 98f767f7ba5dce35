//! The diffuser: a phase screen without an edge, so that it can be shifted by any amount.
//!
//! Its heights are white noise on a lattice, smoothed by a Gaussian that is evaluated wherever a sample falls.

use std::f64::consts::PI;

use goldeye_numerics::Matrix;
use goldeye_optics::SettingsError;
use goldeye_optics::math::Noise;
use rand::SeedableRng;
use rand::rngs::StdRng;

use super::Setup;
use super::relief::{Relief, squash};
use super::resample::Filter;

/// The side of a block of the lattice that has its own generator.
const BLOCK: usize = 64;
/// The smoothing ends this many lattice steps from its centre.
const REACH: f64 = 4.5;
const MAX_SHIFT_UM: f64 = 1e6;
/// Bounds the lattice, which is finer than the screen's samples only for a grain near the wavelength.
const MAX_LATTICE: usize = 8192;

/// The point of the diffuser that lies behind the centre of the iris.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Place {
    pub x_um: f64,
    pub y_um: f64,
}

impl Place {
    /// Region 0, 1, 2... of the diffuser, shifted along x. The regions lie along y and do not overlap.
    pub fn new(setup: &Setup, region: usize, shift_um: f64) -> Self {
        Self { x_um: shift_um, y_um: region as f64 * setup.iris_um() }
    }

    /// Refuses a place over a metre from the diffuser's centre.
    pub fn validate(&self) -> Result<(), SettingsError> {
        let name = "a shift in um";
        let min = -MAX_SHIFT_UM;
        let max = MAX_SHIFT_UM;
        let outside = [self.x_um, self.y_um].into_iter().find(|um| !(min..=max).contains(um));
        outside.map_or(Ok(()), |value| Err(SettingsError::OutOfRange { name, value, min, max }))
    }
}

/// The diffuser's phase over the square around the iris, at [`Setup::screen_pitch_um`].
pub struct Screen {
    side: usize,
    pub(super) radians: Matrix,
}

impl Screen {
    pub fn new(setup: &Setup, place: Place) -> Result<Self, SettingsError> {
        setup.validate()?;
        place.validate()?;
        let side = setup.screen_side();
        let pitch = setup.screen_pitch_um();
        if setup.ballistic == 1.0 {
            return Ok(Self { side, radians: Matrix::zeros(side, side) });
        }
        let relief = Relief::new(setup);
        // Smoothing by exp(-d^2 / 2) in half lengths gives the correlation, and a variance of sqrt(pi) an axis.
        let step = relief.length_um / 2.0;
        let blocks = ((side as f64 * pitch / step + 2.0 * REACH) as usize).div_ceil(BLOCK) + 1;
        if blocks * BLOCK > MAX_LATTICE {
            return Err(SettingsError::Conflict(
                "the iris holds too many grains; narrow it, or raise the grain",
            ));
        }
        let [(block_x, along_x), (block_y, along_y)] = [place.x_um, place.y_um].map(|centre| {
            let first = (centre - (side - 1) as f64 / 2.0 * pitch) / step;
            let block = ((first - REACH) / BLOCK as f64).floor();
            let place = |sample| first - block * BLOCK as f64 + sample * pitch / step;
            let kernel = |distance: f64| PI.powf(-0.25) * (-distance * distance / 2.0).exp();
            (block as i64, Filter::new(blocks * BLOCK, 0..side, place, REACH, kernel))
        });
        let noise = lattice(setup.seed, [block_x, block_y], blocks);
        let mut radians = along_x.apply(&along_y.apply(&noise));
        radians.data.iter_mut().for_each(|height| *height = relief.depth_rad as f32 * squash(*height));
        Ok(Self { side, radians })
    }

    /// The phase in radians, row by row.
    pub fn rows(&self) -> impl Iterator<Item = &[f32]> {
        self.radians.data.chunks_exact(self.radians.stride()).take(self.side).map(|row| &row[..self.side])
    }
}

/// A square of `blocks` blocks of the endless lattice, from the block `first` on.
fn lattice(seed: u64, first: [i64; 2], blocks: usize) -> Matrix {
    let mut noise = Matrix::zeros(blocks * BLOCK, blocks * BLOCK);
    let stride = noise.stride();
    let mut block = [0.0; BLOCK * BLOCK];
    for (y, rows) in (first[1]..).zip(noise.data.chunks_exact_mut(BLOCK * stride)) {
        for (column, x) in (first[0]..).take(blocks).enumerate() {
            let key = [seed, x as u64, y as u64, 0].map(u64::to_le_bytes);
            Noise::new(&mut StdRng::from_seed(std::array::from_fn(|byte| key[byte / 8][byte % 8])))
                .fill(&mut block);
            for (row, values) in rows.chunks_exact_mut(stride).zip(block.chunks_exact(BLOCK)) {
                row[column * BLOCK..][..BLOCK].copy_from_slice(values);
            }
        }
    }
    noise
}
