//! The bench behind a screen that someone else drives: any pictures, each for as long as it really lasted.

use std::ops::Range;

use super::{Bench, Shown, edge_pusher};
use crate::blur::Patch;
use crate::{Settings, Target};

/// What a screen shows.
#[derive(Clone, Copy)]
pub enum Light<'a> {
    Blank,
    /// With its centre from 0 to 1 across the region. In reflection it has appeared by the share `level`.
    Tile {
        target: &'a Target,
        centre: [f32; 2],
        level: f64,
    },
    Patches(&'a [Patch]),
}

/// One picture, and for how long it stays.
#[derive(Clone, Copy)]
pub struct Held<'a> {
    pub light: Light<'a>,
    pub length_us: u32,
}

impl Bench {
    /// Appends the words of these pictures. Those in `frames` are the target's, and the trigger line signals them.
    ///
    /// # Panics
    /// If `frames` is empty or is not among the pictures, or a picture has no length.
    pub fn present(&mut self, pictures: &[Held], frames: Range<usize>, out: &mut Vec<u8>) -> &Shown {
        let Self { stage, readout, shown, faults, wiring, transcoder, .. } = self;
        let begin_us = readout.now_us;
        let time_us = |picture: usize| {
            begin_us + pictures[..picture].iter().map(|held| u64::from(held.length_us)).sum::<u64>()
        };
        let centre =
            |held: &Held| if let Light::Tile { centre, .. } = held.light { Some(centre) } else { None };
        let first_frame_us = time_us(frames.start);
        let stop_us = time_us(frames.end);
        *shown = Shown {
            start_us: first_frame_us.saturating_sub(stage.settings.lead_us.into()).max(begin_us),
            first_frame_us,
            frame_us: (stop_us - first_frame_us) / frames.len() as u64,
            stop_us,
            end_us: time_us(pictures.len()),
            centres: pictures[frames.clone()].iter().filter_map(centre).collect(),
        };
        let gap_frames = ((shown.end_us - stop_us) / shown.frame_us) as u32;
        let timing = Settings { frames: frames.len() as u32, gap_frames, ..stage.settings.clone() };
        let mut push_edges = edge_pusher(wiring.trigger.edges(&timing, shown, faults));
        faults.clear();
        let start = out.len();
        for &held in pictures {
            push_edges(readout, held.length_us);
            stage.hold(held, readout);
            readout.write_window(held.length_us, out);
        }
        if let Some(transcoder) = transcoder {
            transcoder.rewrite(out, start, begin_us..shown.end_us);
        }
        shown
    }
}
