//! The picture of a target on the camera's side of the slab.
//!
//! The slab passes only the first few harmonics of a period that is wider than the region, and its
//! transfer function `M` is even in `kx` and in `ky`. In a basis of sines and cosines the picture is
//! therefore `Y' (M o (Ty' target Tx)) X`: a few small real matrix products, where `T` holds the basis
//! at the tile's pixels, and `X` and `Y` hold it at the camera's, shifted by the target's position.

use std::f64::consts::TAU;

use goldeye_numerics::{Matrix, Strided, dense_product, side_of};

use crate::slab::Slab;
use crate::{Settings, SettingsError};

/// Harmonics that the slab passes more weakly than this are left out.
const FAINTEST: f64 = 1e-5;
/// Bounds the work for one frame.
const MAX_HARMONICS: usize = 1024;

/// The basis along x or y. Function `2h` is the cosine of harmonic `h`, and `2h + 1` its sine.
struct Axis {
    period_mm: f64,
    /// The frequency of harmonic 1, in rad/mm.
    fundamental: f64,
    functions: usize,
    extent_mm: f64,
    /// The Fourier coefficients of each of the loaded tile's pixels: `[pixel][function]`.
    at_tile: Matrix,
    /// `[function][pixel]`, for a target at the region's corner.
    at_camera: Matrix,
    /// The same, for the target's present position.
    shifted: Matrix,
}

/// A small lit area of a display, as it lands on the slab.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Patch {
    /// From the axis.
    pub mm: [f64; 2],
    /// Its area, times how fully it is lit.
    pub lit_mm2: f64,
}

/// Patches are gathered in cells like the camera's pixels, over one and a half times the region.
struct Canvas {
    /// As `Axis::at_tile`, along x and y.
    coefficients: [Matrix; 2],
    cells: Matrix,
    halfway: Matrix,
}

fn wave(fundamental: f64, function: usize, mm: f64) -> f64 {
    let phase = (function / 2) as f64 * fundamental * mm;
    if function.is_multiple_of(2) { phase.cos() } else { phase.sin() }
}

/// The Fourier coefficients of each of a centred row of cells: `[cell][function]`.
fn boxes(period_mm: f64, functions: usize, cells: usize, cell_mm: f64) -> Matrix {
    let fundamental = TAU / period_mm;
    Matrix::from_fn(cells, functions, |cell, function| {
        // A cell is a box, whose spectrum is a sinc. Each harmonic but the first stands for +k and -k.
        let half = (function / 2) as f64 * fundamental * cell_mm / 2.0;
        let weight = if function < 2 { 1.0 } else { 2.0 * half.sin() / half };
        let mm = (cell as f64 + 0.5 - cells as f64 / 2.0) * cell_mm;
        (weight * cell_mm / period_mm * wave(fundamental, function, mm)) as f32
    })
}

impl Axis {
    /// For a region of `extent_mm`, pictured at `points` places that are `zoom` pixels apart.
    fn new(
        settings: &Settings,
        slab: &Slab,
        extent_mm: f64,
        points: usize,
        zoom: f64,
    ) -> Result<Self, SettingsError> {
        let pixel_mm = settings.pixel_mm;
        // Wide enough that the light of the next period's target does not reach the region.
        let margin_mm = (settings.tile_mm + 2.0 * settings.range_mm).max(5.0 * settings.thickness_mm);
        let period_mm = extent_mm + margin_mm.max(extent_mm);
        let fundamental = TAU / period_mm;
        let nyquist = (period_mm / (2.0 * pixel_mm)) as usize;
        let passes = |&harmonic: &usize| slab.transfer(harmonic as f64 * fundamental) >= FAINTEST;
        let harmonics = (0..nyquist).take_while(passes).count();
        if harmonics > MAX_HARMONICS {
            return Err(SettingsError::Conflict(
                "the blur is too fine for so wide a field; raise thickness-mm",
            ));
        }

        let functions = 2 * harmonics.max(1);
        let at_tile = Matrix::zeros(0, functions);
        let step_mm = zoom * pixel_mm;
        let edge_mm = (extent_mm - points as f64 * step_mm) / 2.0;
        let at_camera = Matrix::from_fn(functions, points, |function, point| {
            wave(fundamental, function, edge_mm + (point as f64 + 0.5) * step_mm) as f32
        });
        let shifted = Matrix::zeros(functions, points);
        Ok(Self { period_mm, fundamental, functions, extent_mm, at_tile, at_camera, shifted })
    }

    /// Puts the target's centre at `position`, from 0 to 1 across the region.
    fn shift(&mut self, position: f32) {
        let width = self.at_camera.stride();
        let pairs = self.at_camera.data.chunks_exact(2 * width);
        for (harmonic, (from, to)) in pairs.zip(self.shifted.data.chunks_exact_mut(2 * width)).enumerate() {
            let phase = harmonic as f64 * self.fundamental * f64::from(position) * self.extent_mm;
            let (sin, cos) = (phase as f32).sin_cos();
            let (cosines, sines) = from.split_at(width);
            let (new_cosines, new_sines) = to.split_at_mut(width);
            for (((c, s), new_c), new_s) in cosines.iter().zip(sines).zip(new_cosines).zip(new_sines) {
                *new_c = c * cos + s * sin;
                *new_s = s * cos - c * sin;
            }
        }
    }
}

/// Blurs one target at a time onto the region.
pub struct Blur {
    x: Axis,
    y: Axis,
    /// `[x function][y function]`, as is `spectrum`.
    transfer: Matrix,
    spectrum: Matrix,
    /// `[tile column][y function]`
    tile_halfway: Matrix,
    /// `[y function][picture column]`
    picture_halfway: Matrix,
    picture: Matrix,
    pixel_mm: f64,
    tile_mm: f64,
    /// Made when it is first needed.
    canvas: Option<Canvas>,
}

/// `out = transpose(a) b`
fn product(a: Strided, b: &Matrix, out: &mut Matrix) {
    dense_product(a.transposed(), b, out, false);
}

impl Blur {
    /// The picture has this width and height about the axis, and its points are `zoom` pixels apart.
    pub fn new(settings: &Settings, [width, height]: [usize; 2], zoom: f64) -> Result<Self, SettingsError> {
        let slab = Slab::new(settings);
        let x = Axis::new(settings, &slab, settings.region_mm()[0], width, zoom)?;
        let y = Axis::new(settings, &slab, settings.region_mm()[1], height, zoom)?;
        let transfer = Matrix::from_fn(x.functions, y.functions, |fx, fy| {
            slab.transfer(((fx / 2) as f64 * x.fundamental).hypot((fy / 2) as f64 * y.fundamental)) as f32
        });
        Ok(Self {
            transfer,
            spectrum: Matrix::zeros(x.functions, y.functions),
            tile_halfway: Matrix::zeros(0, y.functions),
            picture_halfway: Matrix::zeros(y.functions, width),
            picture: Matrix::zeros(height, width),
            pixel_mm: settings.pixel_mm,
            tile_mm: settings.tile_mm,
            canvas: None,
            x,
            y,
        })
    }

    /// Chooses the light on the tile, row by row, for the pictures that follow.
    pub fn load(&mut self, tile: &[f32]) {
        let size = side_of(tile);
        if size != self.tile_halfway.rows {
            for axis in [&mut self.x, &mut self.y] {
                axis.at_tile = boxes(axis.period_mm, axis.functions, size, self.tile_mm / size as f64);
            }
            self.tile_halfway = Matrix::zeros(size, self.y.functions);
        }
        product(Strided::new(tile, size), &self.y.at_tile, &mut self.tile_halfway);
        product(self.x.at_tile.view(), &self.tile_halfway, &mut self.spectrum);
        self.pass_slab();
    }

    /// The width and height of the cells in which patches are gathered.
    pub fn canvas_size(&self) -> [usize; 2] {
        [&self.x, &self.y].map(|axis| (1.5 * axis.extent_mm / self.pixel_mm) as usize + 2)
    }

    /// Draws these patches, with each cell's light times `entry` if there is one. The tile is unloaded.
    pub fn draw_patches(&mut self, patches: &[Patch], entry: Option<&Matrix>) {
        let size = self.canvas_size();
        let axes = [&self.x, &self.y];
        let cell_mm = self.pixel_mm;
        let Canvas { coefficients, cells, halfway } = self.canvas.get_or_insert_with(|| Canvas {
            coefficients: [0, 1].map(|i| boxes(axes[i].period_mm, axes[i].functions, size[i], cell_mm)),
            cells: Matrix::zeros(size[1], size[0]),
            halfway: Matrix::zeros(size[0], axes[1].functions),
        });
        cells.data.fill(0.0);
        for patch in patches {
            let [x, y] = [0, 1].map(|axis| patch.mm[axis] / cell_mm + (size[axis] - 1) as f64 / 2.0);
            if (0.0..(size[0] - 1) as f64).contains(&x) && (0.0..(size[1] - 1) as f64).contains(&y) {
                // Shared among the four nearest cells, which keeps its centre of mass.
                let level = patch.lit_mm2 / (cell_mm * cell_mm);
                for (row, share) in [(y as usize, 1.0 - y.fract()), (y as usize + 1, y.fract())] {
                    let pair = &mut cells.row_mut(row)[x as usize..];
                    pair[0] += (level * share * (1.0 - x.fract())) as f32;
                    pair[1] += (level * share * x.fract()) as f32;
                }
            }
        }
        if let Some(entry) = entry {
            multiply(cells, entry);
        }
        product(cells.view(), &coefficients[1], halfway);
        product(coefficients[0].view(), halfway, &mut self.spectrum);
        self.pass_slab();
        self.draw([0.5; 2]);
    }

    fn pass_slab(&mut self) {
        multiply(&mut self.spectrum, &self.transfer);
    }

    /// Draws the tile with its centre at `centre`, from 0 to 1 across the region.
    pub fn draw(&mut self, centre: [f32; 2]) {
        self.x.shift(centre[0]);
        self.y.shift(centre[1]);
        product(self.spectrum.view(), &self.x.shifted, &mut self.picture_halfway);
        product(self.y.shifted.view(), &self.picture_halfway, &mut self.picture);
    }

    /// What was last drawn, where an endless lit plane gives 1.
    pub fn picture(&self) -> &Matrix {
        &self.picture
    }
}

fn multiply(values: &mut Matrix, factors: &Matrix) {
    values.data.iter_mut().zip(factors.data.iter()).for_each(|(value, factor)| *value *= factor);
}

#[cfg(test)]
mod tests {
    use goldeye_events::Region;

    use super::*;
    use crate::projector::Projector;
    use crate::{Rig, TILE, Target};

    /// The Fourier sum over positive and negative frequencies, term by term.
    fn plain_light(settings: &Settings, lit_mm: &[[f64; 2]], at_mm: [f64; 2]) -> f64 {
        let slab = Slab::new(settings);
        let period_mm = 200.0;
        let cell_mm = settings.tile_mm / TILE as f64;
        let frequencies = || (-50..=50).map(|harmonic| f64::from(harmonic) * TAU / period_mm);
        let cell = |k: f64| if k == 0.0 { cell_mm } else { 2.0 * (k * cell_mm / 2.0).sin() / k };
        let term = |kx: f64, ky: f64| {
            let waves = lit_mm.iter().map(|[x, y]| (kx * (at_mm[0] - x) + ky * (at_mm[1] - y)).cos());
            slab.transfer(kx.hypot(ky)) * cell(kx) * cell(ky) * waves.sum::<f64>()
        };
        frequencies().flat_map(|kx| frequencies().map(move |ky| term(kx, ky))).sum::<f64>()
            / period_mm.powi(2)
    }

    #[test]
    fn a_target_drawn_in_patches_gives_the_same_light() {
        let target = crate::Targets::demo()[0].clone();
        let fine =
            (0..112 * 112).map(|at| [at % 112, at / 112]).filter(|&[x, y]| target.is_lit(x / 4, y / 4));
        let patch = |[x, y]: [usize; 2]| Patch {
            mm: [(x as f64 + 0.5) / 4.0 - 10.0, (y as f64 + 0.5) / 4.0 - 16.0],
            lit_mm2: 1.0 / 16.0,
        };
        let patches: Vec<_> = fine.map(patch).collect();
        for rig in [Rig::Ideal, Rig::Harsh] {
            let mut projector = Projector::new(&rig.apply(Settings::default())).unwrap();
            projector.load(&target);
            let expected = projector.picture([0.5 + 4.0 / 64.0, 0.5 - 2.0 / 64.0]).to_vec();
            let light = projector.spread(&patches);
            assert!(
                light.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 2e-4) && expected[64 * 129] > 0.02
            );
        }
    }

    #[test]
    fn the_products_equal_the_fourier_sum() {
        let region = Region { x: 0, y: 0, width: 100, height: 70 };
        let settings = Settings { region, tile_mm: 42.0, ..Settings::default() };
        let cells = [(3, 20), (4, 20), (15, 6)];
        let centre = [0.6, 0.45];
        let lit_mm = cells.map(|(x, y)| [30.0 + (x as f64 - 13.5) * 1.5, 15.75 + (y as f64 - 13.5) * 1.5]);
        let mut blur = Projector::new(&settings).unwrap();
        blur.load(&Target::from_fn(|x, y| cells.contains(&(x, y))));
        for (x, y) in [(0, 0), (30, 50), (64, 9), (50, 35), (99, 69)] {
            let expected = plain_light(&settings, &lit_mm, [x, y].map(|pixel| (pixel as f64 + 0.5) * 0.5));
            let light = f64::from(blur.picture(centre)[y * 112 + x]);
            assert!((light - expected).abs() < 2e-6, "({x}, {y}): {light} against {expected}");
        }
    }
}
