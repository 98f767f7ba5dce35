//! A GIF with a frame for each step: its events, beside the image at its tracked position.

use std::collections::VecDeque;
use std::io::{self, Write};

use embedded_graphics::pixelcolor::Gray8;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::{Circle, Line, PrimitiveStyle, Rectangle};
use gif::{Encoder, Frame, Repeat};
use goldeye_model::Card;
use goldeye_proto::Step;

use super::canvas::Canvas;
use super::{
    INK, LINE, MARGIN, PAPER, Scene, TRACK_END, TRACK_START, WARNING, event_colour, event_levels, grey, rgb,
};

const SIDE: usize = 256;
const TRAIL_STEPS: usize = 18;

/// A canvas of `Gray8` holds places in the palette: 64 greys, 128 event levels, then these.
const GREYS: u8 = 64;
const EVENT_LEVELS: u8 = 128;
const PENS: u8 = GREYS + EVENT_LEVELS;
const PAPER_PEN: Gray8 = Gray8::new(PENS);
const INK_PEN: Gray8 = Gray8::new(PENS + 1);
const WARNING_PEN: Gray8 = Gray8::new(PENS + 2);
const TRAIL_PEN: Gray8 = Gray8::new(PENS + 3);
const MARK_PEN: Gray8 = Gray8::new(PENS + 4);

fn palette() -> Vec<[u8; 3]> {
    let greys = (0..GREYS).map(|level| [level * 4 + level / 16; 3]);
    let events = (0..EVENT_LEVELS).map(|level| event_colour((2 * i16::from(level) - 128) as i8));
    greys.chain(events).chain([PAPER, INK, WARNING].map(rgb)).chain([TRACK_START, TRACK_END]).collect()
}

/// Each frame is written at once, so memory does not grow with their number.
pub struct Animation<W: Write> {
    encoder: Encoder<W>,
    backdrop: Canvas<Gray8>,
    scene: Scene,
    grid: [usize; 2],
    hundredths: u16,
    trail: VecDeque<Point>,
}

const EVENTS_AT: Point = Point::new(MARGIN, MARGIN / 2 + 2 * LINE);
const IMAGE_AT: Point = Point::new(2 * MARGIN + SIDE as i32, EVENTS_AT.y);

impl<W: Write> Animation<W> {
    /// `label` is a warning on every frame, such as "simulated".
    pub fn new(out: W, card: &Card, frames_per_s: u16, label: &str) -> io::Result<Self> {
        let scene = Scene::new(card, SIDE);
        let size = Size::new((IMAGE_AT.x + MARGIN) as u32, (EVENTS_AT.y + LINE + MARGIN / 2) as u32)
            + Size::new(SIDE as u32, scene.height as u32);
        let mut backdrop = Canvas::new(size, PAPER_PEN);
        backdrop.write("events: ON amber, OFF blue", EVENTS_AT - Point::new(0, LINE), INK_PEN);
        backdrop.write("reconstruction and track", IMAGE_AT - Point::new(0, LINE), INK_PEN);
        backdrop.write(label, Point::new(MARGIN, MARGIN / 2), WARNING_PEN);
        let panel = Rectangle::new(IMAGE_AT, Size::new(scene.width as u32, scene.height as u32));
        backdrop.add(panel.into_styled(PrimitiveStyle::with_fill(Gray8::BLACK)));
        let mut encoder = Encoder::new(out, size.width as u16, size.height as u16, palette().as_flattened())
            .map_err(io::Error::other)?;
        encoder.set_repeat(Repeat::Infinite).map_err(io::Error::other)?;
        let grid = [card.recipe.grid.width, card.recipe.grid.height].map(usize::from);
        let hundredths = (100 + frames_per_s / 2) / frames_per_s;
        Ok(Self { encoder, backdrop, scene, grid, hundredths, trail: VecDeque::new() })
    }

    /// Adds the frame of one step, from its bin of `[y][x][OFF, ON]` counts and its image. `drifted` is the
    /// verdict on the segments before it.
    pub fn add(&mut self, step: &Step, counts: &[u32], image: &[f32], drifted: bool) -> io::Result<()> {
        let mut canvas = self.backdrop.clone();
        self.draw_events(&mut canvas, counts);
        if step.step == 0 || !step.present {
            self.trail.clear();
        }
        if step.present {
            self.draw_target(&mut canvas, [step.x, step.y], image);
        }
        let below = Point::new(0, self.scene.height as i32 + 5);
        canvas.write(&format!("segment {}, step {}", step.segment, step.step), EVENTS_AT + below, INK_PEN);
        let place = match step.x_mm.zip(step.y_mm) {
            _ if !step.present => "no target".into(),
            Some((x, y)) => format!("x {x:.1} mm, y {y:.1} mm"),
            None => format!("x {:.3}, y {:.3}", step.x, step.y),
        };
        canvas.write(&place, IMAGE_AT + below, INK_PEN);
        let doubts = [(step.damaged, "damaged "), (drifted, "drifted")];
        let doubts: String = doubts.into_iter().filter_map(|(holds, doubt)| holds.then_some(doubt)).collect();
        canvas.write(&doubts, Point::new(IMAGE_AT.x, MARGIN / 2), WARNING_PEN);

        let width = canvas.size.width as u16;
        let height = canvas.size.height as u16;
        let buffer = canvas.pixels.iter().map(Gray8::luma).collect();
        let frame = Frame { width, height, delay: self.hundredths, buffer, ..Frame::default() };
        self.encoder.write_frame(&frame).map_err(io::Error::other)
    }

    pub fn finish(self) -> io::Result<W> {
        self.encoder.into_inner().map_err(io::Error::other)
    }

    fn draw_events(&self, canvas: &mut Canvas<Gray8>, counts: &[u32]) {
        let net: Vec<f32> = counts.as_chunks().0.iter().map(|&[off, on]| on as f32 - off as f32).collect();
        let pen = |level: i8| Gray8::new(GREYS + ((i16::from(level) + 128) / 2) as u8);
        let pens: Vec<Gray8> = event_levels(&net).into_iter().map(pen).collect();
        let [columns, rows] = self.grid;
        let Scene { width, height, .. } = &self.scene;
        let sources: Vec<usize> = (0..*width).map(|x| x * columns / width).collect();
        for y in 0..*height {
            let line = canvas.onward(EVENTS_AT + Point::new(0, y as i32));
            let row = y * rows / height;
            line.iter_mut().zip(&sources).for_each(|(pixel, column)| *pixel = pens[row * columns + column]);
        }
    }

    fn draw_target(&mut self, canvas: &mut Canvas<Gray8>, [x, y]: [f32; 2], image: &[f32]) {
        let Scene { width, height, .. } = &self.scene;
        let stride = canvas.size.width as usize;
        let here = IMAGE_AT + Point::new((x * (width - 1) as f32) as i32, (y * (height - 1) as f32) as i32);
        if self.trail.len() == TRAIL_STEPS {
            self.trail.pop_front();
        }
        self.trail.push_back(here);
        for (from, to) in self.trail.iter().zip(self.trail.iter().skip(1)) {
            canvas.add(Line::new(*from, *to).into_styled(PrimitiveStyle::with_stroke(TRAIL_PEN, 1)));
        }
        // The trail shows through the image's dark parts only, so that it does not cross out the strokes.
        let levels = grey(image);
        let panel = canvas.onward(IMAGE_AT);
        self.scene.cover([x, y], |column, row, source| {
            let pixel = &mut panel[row * stride + column];
            let level = levels[source];
            if *pixel != TRAIL_PEN || level > u8::MAX / 4 {
                *pixel = Gray8::new(level / 4);
            }
        });
        canvas.add(Circle::with_center(here, 5).into_styled(PrimitiveStyle::with_fill(MARK_PEN)));
    }
}
