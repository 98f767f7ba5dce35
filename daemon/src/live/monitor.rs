//! The view of the whole sensor: frames of events, and the figures of the set-up view.
//!
//! The pipeline counts into a survey only while a client watches. This thread exchanges it for an
//! empty one at each frame, so that the reading and clearing cost the inference thread nothing.

use std::sync::Arc;
use std::time::Duration;

use goldeye_events::{HotPixelRule, Region, Showing, Size, Survey};
use goldeye_lab::timing::SLOT_US;
use goldeye_proto::binary::{Flags, Header, Kind, Pixel};
use goldeye_proto::{HotPixel, Message, PolarityRates, Setup, Topic};

use super::board::region_to_proto;
use super::cycles::{self, Cycles};
use super::handle::Live;
use super::link::Action;
use crate::sync::lock;

const FRAME: Duration = Duration::from_millis(40);
const FRAMES_PER_SETUP: u32 = 25;
const NO_MODEL: Showing = Showing { frames: 0, frame_us: 20_000, delay_us: 0 };
const MAX_HOT_PIXELS: usize = 256;
/// A hot pixel fires this many times as often as all but one of the eight around it.
const NEIGHBOUR_FACTOR: u64 = 5;

/// What is looked at. The sums start again when it changes.
#[derive(Clone, Copy, PartialEq)]
struct View {
    sensor: Size,
    region: Region,
    /// The set-up view is watched.
    is_timed: bool,
    simulated: bool,
}

/// The frames since the last `setup` message, added up.
struct Sums {
    counts: Vec<u32>,
    span_us: u64,
    frames: u32,
}

pub fn run(live: Arc<Live>) {
    loop {
        match view(&live) {
            Some(view) => watch(&live, view),
            None => std::thread::sleep(FRAME),
        }
    }
}

/// `None` if there is nothing to see or nobody to see it.
fn view(live: &Live) -> Option<View> {
    let board = lock(&live.board);
    let sensor =
        board.sensor.filter(|_| live.hub.watched(Topic::Events) || live.hub.watched(Topic::Setup))?;
    let region = board.setup_region()?;
    Some(View { sensor, region, is_timed: live.hub.watched(Topic::Setup), simulated: board.simulated })
}

fn watch(live: &Live, current: View) {
    let new_survey = || {
        let mut survey =
            Survey::new(current.sensor, SLOT_US, if current.is_timed { cycles::SLOTS } else { 0 });
        survey.set_region(current.region);
        survey
    };
    let exchange = |survey| live.link.call(Action::Survey(survey), None);
    let mut last_us = exchange(Some(new_survey())).t_us;
    let mut spare = new_survey();
    let mut sums = Sums::new(current);
    let mut cycles = Cycles::default();
    loop {
        std::thread::sleep(FRAME);
        if view(live) != Some(current) {
            break;
        }
        let outcome = exchange(Some(spare));
        // A new pipeline has no survey to give back.
        let Some(survey) = outcome.survey else { break };
        if let Some((from_us, t_us)) = last_us.zip(outcome.t_us).filter(|(from_us, t_us)| from_us < t_us) {
            cycles.add(&survey, t_us);
            publish(live, current, &survey, &mut sums, &cycles, t_us, t_us - from_us);
        }
        last_us = outcome.t_us;
        spare = survey;
        spare.clear();
    }
    exchange(None);
}

fn publish(
    live: &Live,
    view: View,
    survey: &Survey,
    sums: &mut Sums,
    cycles: &Cycles,
    t_us: u64,
    span_us: u64,
) {
    if live.hub.watched(Topic::Events) {
        let Size { width, height } = view.sensor;
        let flags = Flags { simulated: view.simulated, ..Flags::default() };
        let span_us = span_us.try_into().unwrap_or(u32::MAX);
        let header = Header { kind: Kind::Events, flags, width, height, segment: 0, t_us, step: 0, span_us };
        let byte = |count: u32| count.min(255) as u8;
        let pixels = fired(view.sensor, survey.counts()).map(|(x, y, [off, on])| Pixel {
            x,
            y,
            off: byte(off),
            on: byte(on),
        });
        live.hub.push_binary(Topic::Events, header.with_pixels(pixels));
    }
    if view.is_timed {
        sums.add(survey, span_us);
        if sums.frames == FRAMES_PER_SETUP {
            live.hub.push(&Message::Setup(sums.setup(live, view, cycles, t_us)));
            *sums = Sums::new(view);
        }
    }
    live.hub.flush();
}

/// The pixels that have events, with their OFF and ON counts.
fn fired(sensor: Size, counts: &[u32]) -> impl Iterator<Item = (u16, u16, [u32; 2])> {
    let rows = (0..).zip(counts.as_chunks().0.chunks(sensor.width.into()));
    rows.flat_map(|(y, row)| {
        (0..).zip(row).filter(|(_, [off, on])| off | on != 0).map(move |(x, &pair)| (x, y, pair))
    })
}

/// The rule for hot pixels assumes darkness. Under light, a pixel must also outdo its neighbours.
fn stands_out(sensor: Size, counts: &[u32], x: u16, y: u16) -> bool {
    let total = |x: u16, y: u16| {
        let [off, on] = counts.as_chunks().0[usize::from(y) * usize::from(sensor.width) + usize::from(x)];
        u64::from(off) + u64::from(on)
    };
    let around = |middle: u16, end: u16| middle.saturating_sub(1)..end.min(middle + 2);
    let mut totals: Vec<_> =
        around(y, sensor.height).flat_map(|y| around(x, sensor.width).map(move |x| total(x, y))).collect();
    // The busiest is the pixel itself, and the next may be hot too. A dim neighbourhood counts a few events by chance.
    totals.sort_unstable_by_key(|&total| std::cmp::Reverse(total));
    total(x, y) >= NEIGHBOUR_FACTOR * (totals.get(2).unwrap_or(&0) + 2)
}

impl Sums {
    fn new(view: View) -> Self {
        Self { counts: vec![0; 2 * view.sensor.area()], span_us: 0, frames: 0 }
    }

    fn add(&mut self, survey: &Survey, span_us: u64) {
        for (sum, &count) in self.counts.iter_mut().zip(survey.counts()) {
            *sum = sum.saturating_add(count);
        }
        self.span_us += span_us;
        self.frames += 1;
    }

    fn setup(&self, live: &Live, view: View, cycles: &Cycles, t_us: u64) -> Setup {
        let mut sensor_rates = PolarityRates::default();
        let mut region_rates = PolarityRates::default();
        let per_s = 1e6 / self.span_us as f64;
        for (x, y, [off, on]) in fired(view.sensor, &self.counts) {
            let in_region = view.region.contains(x, y).then_some(&mut region_rates);
            for rates in [Some(&mut sensor_rates), in_region].into_iter().flatten() {
                rates.off_per_s += f64::from(off) * per_s;
                rates.on_per_s += f64::from(on) * per_s;
            }
        }
        let board = lock(&live.board);
        let card = board.weights().map(|weights| weights.model.card());
        let showing = card.map_or(NO_MODEL, |card| card.recipe.showing(card.steps));
        let line = board.rhythm.filter(|_| board.trends.edges.is_recent());
        let rule = board.trigger;
        drop(board);
        // A twentieth of a bin shows where in it the events fall.
        let (since_edge, timing) = cycles.report(showing.frame_us.div_ceil(20), line, rule, showing);
        let hot_pixels = HotPixelRule::default().find(view.sensor, &self.counts, self.span_us);
        let hot_pixels = hot_pixels
            .iter()
            .filter(|hot| stands_out(view.sensor, &self.counts, hot.x, hot.y))
            .map(|hot| HotPixel { x: hot.x, y: hot.y, events_per_s: hot.rate_hz });
        Setup {
            t_us,
            sensor_rates,
            region: region_to_proto(view.region),
            region_rates,
            since_edge,
            timing,
            hot_pixels: hot_pixels.take(MAX_HOT_PIXELS).collect(),
        }
    }
}
