//! Results as pictures.

mod animation;
mod canvas;
mod scene;

use std::io::Write;

use embedded_graphics::mono_font::MonoTextStyle;
use embedded_graphics::mono_font::iso_8859_1::FONT_9X15_BOLD;
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::{Circle, Line, PrimitiveStyle, Rectangle};
use embedded_graphics::text::{Baseline, Text};
use goldeye_numerics::side_of;
use goldeye_proto::Segment;
use png::{ColorType, EncodingError};

pub use self::animation::Animation;
use self::canvas::Canvas;
pub use self::scene::{Scene, event_colour, event_levels, full_scale};

const SIDE: i32 = 112;
const COLUMNS: usize = 4;
const MARGIN: i32 = 16;
const LINE: i32 = 18;
const CELL: Point = Point::new(3 * (SIDE + 2) + MARGIN, SIDE + LINE + MARGIN / 2);

const PAPER: Rgb888 = Rgb888::new(24, 26, 32);
const PLOT: Rgb888 = Rgb888::new(38, 42, 52);
const AXES: Rgb888 = Rgb888::new(62, 68, 82);
const INK: Rgb888 = Rgb888::new(226, 228, 234);
const WARNING: Rgb888 = Rgb888::new(255, 130, 100);
const TRACK_START: [u8; 3] = [70, 130, 220];
const TRACK_END: [u8; 3] = [255, 205, 70];

/// One segment on the overview.
pub struct Panel {
    pub segment: Segment,
    pub image: Vec<f32>,
    pub measured: Option<Vec<f32>>,
    /// None at a step that showed no target.
    pub track: Vec<Option<[f32; 2]>>,
}

/// An image in 0..1 as grey levels.
pub fn grey(image: &[f32]) -> Vec<u8> {
    image.iter().map(|value| (value * 255.0).round() as u8).collect()
}

/// The colour `share` of the way from one to the other.
pub fn blend(from: [u8; 3], to: [u8; 3], share: f32) -> [u8; 3] {
    [0, 1, 2].map(|i| (f32::from(from[i]) + share * (f32::from(to[i]) - f32::from(from[i]))).round() as u8)
}

/// Rows of `width` colours as a PNG. A last row that is short is left out, and no row at all gives one black pixel.
pub fn rgb_png(pixels: &[[u8; 3]], width: usize) -> Vec<u8> {
    let (pixels, width) =
        if (1..=pixels.len()).contains(&width) { (pixels, width) } else { (&[[0; 3]][..], 1) };
    let mut png = Vec::new();
    let height = pixels.len() / width;
    let size = Size::new(width as u32, height as u32);
    write_png(&mut png, size, ColorType::Rgb, pixels[..width * height].as_flattened(), &[])
        .expect("the pixels fill the size, and memory takes any write");
    png
}

/// Rows of `width` values in 0..1 as a PNG. There is at least one, and the last is whole.
pub fn grey_png(image: &[f32], width: usize) -> Vec<u8> {
    let mut png = Vec::new();
    let size = Size::new(width as u32, (image.len() / width) as u32);
    write_png(&mut png, size, ColorType::Grayscale, &grey(image), &[])
        .expect("the pixels fill the size, and memory takes any write");
    png
}

/// One reconstruction, a pixel for each value. The facts become text chunks.
pub fn write_tile(out: impl Write, tile: &[f32], facts: &[(&str, String)]) -> Result<(), EncodingError> {
    write_png(out, Size::new_equal(side_of(tile) as u32), ColorType::Grayscale, &grey(tile), facts)
}

/// Each segment's images beside its track, under a title, a caption and any warnings.
pub fn write_overview(
    out: impl Write,
    title: &str,
    caption: &str,
    warnings: &[String],
    panels: &[Panel],
) -> Result<(), EncodingError> {
    let top = MARGIN + LINE * (2 + warnings.len() as i32) + MARGIN / 2;
    let rows = panels.len().div_ceil(COLUMNS) as i32;
    let size =
        Size::new((MARGIN + COLUMNS as i32 * CELL.x) as u32, (top + rows * CELL.y + MARGIN / 2) as u32);
    let mut canvas = Canvas::new(size, PAPER);
    let bold = MonoTextStyle::new(&FONT_9X15_BOLD, INK);
    canvas.add(Text::with_baseline(title, Point::new_equal(MARGIN), bold, Baseline::Top));
    canvas.write(caption, Point::new(MARGIN, MARGIN + LINE + 2), INK);
    for (line, warning) in (2..).zip(warnings) {
        canvas.write(warning, Point::new(MARGIN, MARGIN + line * LINE), WARNING);
    }
    for (index, panel) in panels.iter().enumerate() {
        let column = (index % COLUMNS) as i32;
        let row = (index / COLUMNS) as i32;
        canvas.panel(panel, Point::new(MARGIN + column * CELL.x, top + row * CELL.y));
    }
    let pixels: Vec<[u8; 3]> = canvas.pixels.into_iter().map(rgb).collect();
    write_png(out, size, ColorType::Rgb, pixels.as_flattened(), &[])
}

fn write_png(
    out: impl Write,
    size: Size,
    colour: ColorType,
    pixels: &[u8],
    facts: &[(&str, String)],
) -> Result<(), EncodingError> {
    let mut encoder = png::Encoder::new(out, size.width, size.height);
    encoder.set_color(colour);
    encoder.set_compression(png::Compression::Fast);
    for (key, text) in facts {
        encoder.add_text_chunk(key.to_string(), text.clone())?;
    }
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels)?;
    writer.finish()
}

fn rgb(colour: Rgb888) -> [u8; 3] {
    [colour.r(), colour.g(), colour.b()]
}

impl Canvas<Rgb888> {
    fn tile(&mut self, image: &[f32], corner: Point) {
        let size = side_of(image) as i32;
        for (index, level) in (0..).zip(grey(image)) {
            let pixel = Point::new(index % size, index / size);
            let [first, next] = [pixel, pixel + Point::new(1, 1)].map(|pixel| corner + pixel * SIDE / size);
            let fill = PrimitiveStyle::with_fill(Rgb888::new(level, level, level));
            self.add(Rectangle::with_corners(first, next - Point::new(1, 1)).into_styled(fill));
        }
    }

    fn panel(&mut self, panel: &Panel, corner: Point) {
        let Segment { segment, present, damaged, drifted, expected_iou, doubtful, .. } = panel.segment;
        let notes = [
            (!present, ", no target"),
            (damaged, ", damaged"),
            (drifted, ", drifted"),
            (doubtful, ", doubtful"),
        ];
        let expected = expected_iou.map(|iou| format!(", IoU ~{iou:.2}")).unwrap_or_default();
        let notes: String = notes.into_iter().filter_map(|(holds, note)| holds.then_some(note)).collect();
        let colour = if damaged || drifted || doubtful { WARNING } else { INK };
        self.write(&format!("segment {segment}{expected}{notes}"), corner + Point::new(0, 2), colour);
        let mut corner = corner + Point::new(0, LINE);
        for image in [&panel.image].into_iter().chain(&panel.measured) {
            self.tile(image, corner);
            corner.x += SIDE + 2;
        }

        let place = |position: [f32; 2]| {
            let [x, y] = position.map(|share| (share.clamp(0.0, 1.0) * (SIDE - 1) as f32).round() as i32);
            corner + Point::new(x, y)
        };
        let line = |from, to, colour| {
            Line::new(place(from), place(to)).into_styled(PrimitiveStyle::with_stroke(colour, 1))
        };
        self.add(
            Rectangle::new(corner, Size::new_equal(SIDE as u32)).into_styled(PrimitiveStyle::with_fill(PLOT)),
        );
        self.add(line([0.5, 0.0], [0.5, 1.0], AXES));
        self.add(line([0.0, 0.5], [1.0, 0.5], AXES));
        for (index, &position) in panel.track.iter().enumerate() {
            let Some(position) = position else { continue };
            let late = (index + 1) as f32 / panel.track.len() as f32;
            let [r, g, b] = blend(TRACK_START, TRACK_END, late);
            let colour = Rgb888::new(r, g, b);
            self.add(line(panel.track[index.saturating_sub(1)].unwrap_or(position), position, colour));
            self.add(Circle::with_center(place(position), 3).into_styled(PrimitiveStyle::with_fill(colour)));
        }
    }
}
