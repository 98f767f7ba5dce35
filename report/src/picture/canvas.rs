//! Pixels to draw shapes and text on.

use std::convert::Infallible;

use embedded_graphics::mono_font::MonoTextStyle;
use embedded_graphics::mono_font::iso_8859_1::FONT_7X13;
use embedded_graphics::prelude::*;
use embedded_graphics::text::{Baseline, Text};

#[derive(Clone)]
pub struct Canvas<C> {
    pub size: Size,
    pub pixels: Vec<C>,
}

impl<C: PixelColor> Canvas<C> {
    pub fn new(size: Size, paper: C) -> Self {
        Self { size, pixels: vec![paper; (size.width * size.height) as usize] }
    }

    pub fn add(&mut self, shape: impl Drawable<Color = C>) {
        let Ok(_) = shape.draw(self);
    }

    pub fn write(&mut self, text: &str, at: Point, colour: C) {
        self.add(Text::with_baseline(text, at, MonoTextStyle::new(&FONT_7X13, colour), Baseline::Top));
    }

    /// The pixels from `corner` on, in rows of the canvas's width.
    pub fn onward(&mut self, corner: Point) -> &mut [C] {
        &mut self.pixels[(corner.y as u32 * self.size.width + corner.x as u32) as usize..]
    }
}

impl<C> OriginDimensions for Canvas<C> {
    fn size(&self) -> Size {
        self.size
    }
}

impl<C: PixelColor> DrawTarget for Canvas<C> {
    type Color = C;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<C>>>(&mut self, pixels: I) -> Result<(), Infallible> {
        let bounds = self.bounding_box();
        for Pixel(at, colour) in pixels.into_iter().filter(|pixel| bounds.contains(pixel.0)) {
            self.onward(at)[0] = colour;
        }
        Ok(())
    }
}
