//! Frames as PNG pictures at the display's size, and the light that such a picture sends out.

use std::io::Cursor;

use goldeye_events::Affine;
use goldeye_optics::{Patch, Target};
use png::{BitDepth, ColorType};

use super::{Device, Frame, Screen};

#[derive(Debug, thiserror::Error)]
pub enum PictureError {
    #[error(transparent)]
    Decoding(#[from] png::DecodingError),
    #[error("it is not a grey picture of the manifest's size and depth; make the stimulus again")]
    Foreign,
}

/// Bayer's ordered dither, from 0 to 1: a mirror is on at the levels above it.
fn dither(x: usize, y: usize) -> f64 {
    let rank = (0..4).fold(0, |rank, bit| rank << 2 | ((x ^ y) >> bit & 1) << 1 | y >> bit & 1);
    (rank as f64 + 0.5) / 256.0
}

impl Screen {
    /// The depth, the bytes in a row, and the byte of an empty display.
    fn layout(&self) -> (BitDepth, usize, u8) {
        let width = usize::from(self.size.width);
        match self.device {
            Device::Dmd => (BitDepth::One, width.div_ceil(8), 0),
            Device::Eink => (BitDepth::Eight, width, u8::MAX),
        }
    }

    /// One picture, with the target drawn as each of `frames` says. A DMD dithers what is not fully lit.
    pub fn draw(&self, target: &Target, frames: &[Frame]) -> Vec<u8> {
        let (depth, stride, empty) = self.layout();
        let side = usize::from(self.tile_pixels);
        let mut pixels = vec![empty; stride * usize::from(self.size.height)];
        for frame in frames {
            // The display's pixels under the tile, each with the tile's pixel that its centre lies in.
            let [columns, rows] = [(0, self.size.width), (1, self.size.height)].map(|(axis, extent)| {
                let at = |offset: usize| usize::try_from(frame.corner[axis] + offset as i32).ok();
                let under = (0..side)
                    .filter_map(|offset| Some((at(offset)?, (2 * offset + 1) * target.size() / (2 * side))));
                under.filter(|&(at, _)| at < extent.into()).collect::<Vec<_>>()
            });
            for &(y, row) in &rows {
                let levels = &target.levels()[row * target.size()..];
                for &(x, column) in columns.iter().filter(|&&(_, column)| levels[column] > 0) {
                    let level = frame.level * (f64::from(levels[column]) / 255.0);
                    match self.device {
                        Device::Dmd => {
                            pixels[y * stride + x / 8] |= u8::from(level > dither(x, y)) << (7 - x % 8)
                        }
                        Device::Eink => pixels[y * stride + x] = (255.0 * (1.0 - level)).round() as u8,
                    }
                }
            }
        }
        let mut file = vec![];
        let mut encoder = png::Encoder::new(&mut file, self.size.width.into(), self.size.height.into());
        encoder.set_depth(depth);
        encoder.set_compression(png::Compression::Fast);
        encoder.set_filter(png::Filter::Up);
        let written = encoder.write_header().and_then(|mut writer| writer.write_image_data(&pixels));
        written.expect("the pixels fit the header, and memory takes any bytes");
        file
    }

    /// Every pixel of a picture that differs from the empty display. `pose` maps millimetres from the display's
    /// centre to millimetres on the medium.
    pub fn light(&self, file: &[u8], pose: &Affine) -> Result<Vec<Patch>, PictureError> {
        let (depth, stride, empty) = self.layout();
        let mut reader = png::Decoder::new(Cursor::new(file)).read_info()?;
        let size = (self.size.width.into(), self.size.height.into());
        if (reader.info().size(), reader.output_color_type()) != (size, (ColorType::Grayscale, depth)) {
            return Err(PictureError::Foreign);
        }
        let mut pixels = vec![0; stride * usize::from(self.size.height)];
        reader.next_frame(&mut pixels)?;

        let first = [size.0, size.1].map(|side| (0.5 - f64::from(side) / 2.0) * self.pixel_mm());
        let map = Affine::scaling([self.pixel_mm(); 2], first).then(pose);
        let area = map.scale().powi(2);
        let mut patches = vec![];
        let mut add = |x: usize, y: usize, level: f64| {
            patches.push(Patch { mm: map.apply([x as f64, y as f64]), lit_mm2: area * level });
        };
        for (y, row) in pixels.chunks_exact(stride).enumerate() {
            for (index, &byte) in row.iter().enumerate().filter(|(_, byte)| **byte != empty) {
                match self.device {
                    Device::Dmd => {
                        (0..8).filter(|bit| byte << bit >= 0x80).for_each(|bit| add(8 * index + bit, y, 1.0))
                    }
                    Device::Eink => add(index, y, 1.0 - f64::from(byte) / 255.0),
                }
            }
        }
        Ok(patches)
    }
}
