//! Frames as PNG or BMP pictures at the display's size, and the light that such a picture sends out.

use std::io::Cursor;

use goldeye_events::Affine;
use goldeye_optics::{Patch, Target};
use png::{BitDepth, ColorType};

use super::{Device, Frame, Screen, bitmap};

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
            Device::Eink => (BitDepth::Eight, width, u8::MAX),
            _ => (BitDepth::One, width.div_ceil(8), 0),
        }
    }

    pub(super) fn row_bytes(&self) -> usize {
        self.layout().1
    }

    pub(super) fn raster_bytes(&self) -> usize {
        self.row_bytes() * usize::from(self.size.height)
    }

    fn takes_bitmaps(&self) -> bool {
        matches!(self.device, Device::Dlpc900 | Device::Dlp4500)
    }

    pub(super) fn extension(&self) -> &'static str {
        if self.takes_bitmaps() { "bmp" } else { "png" }
    }

    /// One picture's rows, the top one first, with the target drawn as each of `frames` says. A DMD dithers what is not
    /// fully lit, and has its leftmost mirror in a byte's highest bit.
    pub(super) fn raster(&self, target: &Target, frames: &[Frame]) -> Vec<u8> {
        let (_, stride, empty) = self.layout();
        let mut pixels = vec![empty; self.raster_bytes()];
        for frame in frames {
            // The display's lines under the tile, each with the tile's pixel that its centre lies in.
            let under = |corner: i32, lines: u16, per_pixel: u16| {
                let side = usize::from(self.tile_pixels) * usize::from(per_pixel);
                let at = |offset: usize| usize::try_from(corner * i32::from(per_pixel) + offset as i32).ok();
                let under = (0..side)
                    .filter_map(|offset| Some((at(offset)?, (2 * offset + 1) * target.size() / (2 * side))));
                under.filter(|&(at, _)| at < lines.into()).collect::<Vec<_>>()
            };
            let columns = under(frame.corner[0], self.size.width, 1);
            for (y, row) in under(frame.corner[1], self.size.height, self.device.rows_per_pixel()) {
                let levels = &target.levels()[row * target.size()..];
                for &(x, column) in columns.iter().filter(|&&(_, column)| levels[column] > 0) {
                    let level = frame.level * (f64::from(levels[column]) / 255.0);
                    match self.device {
                        Device::Eink => pixels[y * stride + x] = (255.0 * (1.0 - level)).round() as u8,
                        _ => pixels[y * stride + x / 8] |= u8::from(level > dither(x, y)) << (7 - x % 8),
                    }
                }
            }
        }
        pixels
    }

    /// That picture as a file.
    pub fn draw(&self, target: &Target, frames: &[Frame]) -> Vec<u8> {
        let pixels = self.raster(target, frames);
        if self.takes_bitmaps() {
            return bitmap::encode(self.size, &pixels);
        }
        let mut file = vec![];
        let mut encoder = png::Encoder::new(&mut file, self.size.width.into(), self.size.height.into());
        encoder.set_depth(self.layout().0);
        encoder.set_compression(png::Compression::Fast);
        encoder.set_filter(png::Filter::Up);
        let written = encoder.write_header().and_then(|mut writer| writer.write_image_data(&pixels));
        written.expect("the pixels fit the header, and memory takes any bytes");
        file
    }

    /// Every pixel of a picture's file that differs from the empty display. `pose` maps millimetres from the display's
    /// centre to millimetres on the medium.
    pub fn light(&self, file: &[u8], pose: &Affine) -> Result<Vec<Patch>, PictureError> {
        if self.takes_bitmaps() {
            return Ok(self.light_of(&bitmap::decode(self.size, file).ok_or(PictureError::Foreign)?, pose));
        }
        let mut reader = png::Decoder::new(Cursor::new(file)).read_info()?;
        let size = (self.size.width.into(), self.size.height.into());
        if (reader.info().size(), reader.output_color_type())
            != (size, (ColorType::Grayscale, self.layout().0))
        {
            return Err(PictureError::Foreign);
        }
        let mut pixels = vec![0; self.raster_bytes()];
        reader.next_frame(&mut pixels)?;
        Ok(self.light_of(&pixels, pose))
    }

    pub(super) fn light_of(&self, raster: &[u8], pose: &Affine) -> Vec<Patch> {
        let (_, stride, empty) = self.layout();
        let pitch_mm = [self.pixel_mm(), self.pixel_mm() / f64::from(self.device.rows_per_pixel())];
        let lines = [self.size.width, self.size.height];
        let first = [0, 1].map(|axis| (0.5 - f64::from(lines[axis]) / 2.0) * pitch_mm[axis]);
        let map = Affine::scaling(pitch_mm, first).then(pose);
        let area = pitch_mm[0] * pitch_mm[1] * pose.scale().powi(2);
        let mut patches = vec![];
        let mut add = |x: usize, y: usize, level: f64| {
            patches.push(Patch { mm: map.apply([x as f64, y as f64]), lit_mm2: area * level });
        };
        for (y, row) in raster.chunks_exact(stride).enumerate() {
            for (index, &byte) in row.iter().enumerate().filter(|(_, byte)| **byte != empty) {
                match self.device {
                    Device::Eink => add(index, y, 1.0 - f64::from(byte) / 255.0),
                    _ => {
                        (0..8).filter(|bit| byte << bit >= 0x80).for_each(|bit| add(8 * index + bit, y, 1.0))
                    }
                }
            }
        }
        patches
    }
}
