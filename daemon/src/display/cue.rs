//! One target between its markers: what is to be shown, and how it really went.

use std::ops::Range;

use goldeye_events::Size;
use goldeye_lab::stimulus::{self, Device, Frame, MARKER_FRAMES, MAX_DISPLAY_SIDE, Pattern, Picture, Screen};
use goldeye_optics::{Geometry, Held, Light, Settings, Target, Walk};
use goldeye_proto::{Figure, Showing, Slide};

/// Tiles lie on a grid this fine. A page rounds to its own pixels.
const SIDE: u16 = 1024;
/// A picture is on time if its length is right to within this part of a frame.
const PARTS_OF_A_FRAME: u64 = 5;
/// The virtual bench simulates at most this much of a pause or a stall.
const MAX_HELD_US: u64 = 500_000;

/// How targets lie and move on the screen.
pub struct Layout {
    pub screen: Screen,
    pub pattern: Pattern,
    pub frames: u32,
    walk: Walk,
    dot: Target,
}

/// What a player is like. Targets that were shown with different ones do not belong in one data set.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub side: u32,
    pub frame_us: u32,
}

pub struct Cue {
    pub id: u64,
    pub number: u16,
    pub target: Target,
    pub frames: Vec<Frame>,
    slides: Vec<Slide>,
    frame_us: u32,
}

pub struct Performance {
    pub cue: Cue,
    pub on_time: bool,
    /// The dark before it.
    pub rest_us: u32,
    /// Of each slide.
    lengths_us: Vec<u32>,
}

impl Setting {
    pub fn is_like(self, other: Self) -> bool {
        self.side == other.side && 32 * self.frame_us.abs_diff(other.frame_us) < self.frame_us
    }
}

impl Layout {
    /// With the proportions of this bench.
    pub fn of(bench: &Settings) -> Self {
        let (device, pattern) = match bench.geometry {
            Geometry::Transmission => (Device::Dmd, Pattern::Move),
            Geometry::Reflection => (Device::Eink, Pattern::Fade),
        };
        let field_mm = bench.region_mm()[0].max(bench.tile_mm + 2.0 * bench.range_mm);
        let tile_pixels =
            ((bench.tile_mm / field_mm * f64::from(SIDE)).round() as u16).clamp(1, MAX_DISPLAY_SIDE);
        let screen = Screen { device, size: Size { width: SIDE, height: SIDE }, field_mm, tile_pixels };
        let Settings { range_mm, min_jump_mm, max_jump_mm, smoothness, frames, .. } = *bench;
        let walk = Walk { range_mm, min_jump_mm, max_jump_mm, smoothness };
        Self { screen, pattern, frames, walk, dot: stimulus::dot() }
    }

    pub fn frames(&self, seed: u64, number: u64) -> Vec<Frame> {
        self.pattern.frames(&self.screen, &self.walk, self.frames, seed, number)
    }

    /// From one target to the next.
    pub fn cycle_frames(&self) -> usize {
        self.frames as usize + MARKER_FRAMES
    }
}

impl Cue {
    pub fn new(
        id: u64,
        number: u16,
        target: Target,
        frames: Vec<Frame>,
        layout: &Layout,
        setting: Setting,
    ) -> Self {
        let pictures = stimulus::with_markers(number, &frames);
        // A picture that stays needs no refresh, so a page may miss one there without harm.
        let runs = pictures.chunk_by(|one, next| one == next && !matches!(one, Picture::Target(_)));
        let slide = |run: &[Picture]| {
            let (shows, [x, y], level) = match run[0] {
                Picture::Blank => (Figure::Nothing, [0.5; 2], 0.0),
                Picture::Dot => (Figure::Dot, [0.5; 2], 1.0),
                Picture::Target(frame) => (Figure::Target, layout.screen.label(&frame), frame.level),
            };
            Slide { shows, frames: run.len() as u32, x, y, level }
        };
        Self { id, number, target, frames, slides: runs.map(slide).collect(), frame_us: setting.frame_us }
    }

    pub fn showing(&self, layout: &Layout) -> Showing {
        Showing {
            id: self.id,
            inverted: layout.screen.device == Device::Eink,
            tile_span: layout.screen.tile_mm() / layout.screen.field_mm,
            target: self.target.levels().to_vec(),
            dot: layout.dot.levels().to_vec(),
            slides: self.slides.clone(),
        }
    }

    /// Whether these can be the times of its slides.
    pub fn takes(&self, times_us: &[u64]) -> bool {
        times_us.len() == self.slides.len() && times_us.is_sorted_by(|early, late| early < late)
    }

    fn due_us(&self) -> impl Iterator<Item = u32> {
        self.slides.iter().map(|slide| slide.frames * self.frame_us)
    }

    /// As a screen shows it that keeps time exactly.
    pub fn flawless(self) -> Performance {
        Performance { on_time: true, rest_us: 0, lengths_us: self.due_us().collect(), cue: self }
    }

    /// As it was shown at times that it [`takes`](Self::takes). `end_us` is when the one before was due to end, and
    /// becomes that of this one.
    pub fn performed(self, times_us: &[u64], end_us: &mut Option<u64>) -> Performance {
        let last_us = self.due_us().last().map_or(0, u64::from);
        let lengths_us = || times_us.windows(2).map(|pair| pair[1] - pair[0]).chain([last_us]);
        let tolerance_us = u64::from(self.frame_us) / PARTS_OF_A_FRAME;
        let on_time =
            lengths_us().zip(self.due_us()).all(|(us, due_us)| us.abs_diff(due_us.into()) <= tolerance_us);
        let before_us = end_us.replace(times_us[times_us.len() - 1].saturating_add(last_us));
        let rest_us = before_us.map_or(0, |before_us| times_us[0].saturating_sub(before_us).min(MAX_HELD_US));
        let held_us = |(us, due_us): (u64, u32)| us.min(u64::from(due_us) + MAX_HELD_US) as u32;
        let lengths_us = lengths_us().zip(self.due_us()).map(held_us).collect();
        Performance { cue: self, on_time, rest_us: rest_us as u32, lengths_us }
    }
}

impl Performance {
    /// The pictures as a bench with a region of this size sees them, and which of them are the target's.
    pub fn pictures<'a>(&'a self, layout: &'a Layout, region_mm: [f64; 2]) -> (Vec<Held<'a>>, Range<usize>) {
        let held = |(slide, &length_us): (&Slide, &u32)| {
            let place = |at: f64, side_mm: f64| (0.5 + (at - 0.5) * layout.screen.field_mm / side_mm) as f32;
            let centre = [place(slide.x, region_mm[0]), place(slide.y, region_mm[1])];
            let light = match slide.shows {
                Figure::Nothing => Light::Blank,
                Figure::Dot => Light::Tile { target: &layout.dot, centre, level: slide.level },
                Figure::Target => Light::Tile { target: &self.cue.target, centre, level: slide.level },
            };
            Held { light, length_us }
        };
        let rest = (self.rest_us > 0).then_some(Held { light: Light::Blank, length_us: self.rest_us });
        let before = self.cue.slides.iter().take_while(|slide| slide.shows != Figure::Target).count();
        let first = rest.iter().count() + before;
        let pictures = rest.into_iter().chain(self.cue.slides.iter().zip(&self.lengths_us).map(held));
        (pictures.collect(), first..first + self.cue.frames.len())
    }
}
