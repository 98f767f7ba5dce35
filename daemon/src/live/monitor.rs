//! The view of the whole sensor: frames of events, and the figures of the set-up view.
//!
//! The pipeline counts into a survey only while a client watches. This thread exchanges it for an
//! empty one at each frame, so that the reading and clearing cost the inference thread nothing.

use std::sync::Arc;
use std::time::Duration;

use goldeye_events::{HotPixelRule, Region, Size, Survey};
use goldeye_proto::binary::{Flags, Header, Kind, Pixel};
use goldeye_proto::{Histogram, HotPixel, Message, PolarityRates, Setup, Topic};

use super::board::region_to_proto;
use super::handle::Live;
use super::link::Action;
use crate::sync::lock;

const FRAME: Duration = Duration::from_millis(40);
const FRAMES_PER_SETUP: u32 = 25;
const HISTOGRAM_SLOTS: usize = 500;
const MAX_HOT_PIXELS: usize = 256;
/// A hot pixel fires this many times as often as the median of the 3x3 pixels around it.
const NEIGHBOUR_FACTOR: u64 = 5;

/// What is looked at. The sums start again when it changes.
#[derive(Clone, Copy, PartialEq)]
struct View {
    sensor: Size,
    region: Region,
    slot_us: u32,
    simulated: bool,
}

/// The frames since the last `setup` message, added up.
struct Sums {
    counts: Vec<u32>,
    since_edge: Vec<[u64; 2]>,
    span_us: u64,
    frames: u32,
    segments_before: u64,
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
    let card = board.history.current.as_ref().map(|slot| slot.weights.model.card());
    let card = card.filter(|card| card.recipe.sensor == sensor);
    let region = board.setup_region()?;
    // A twentieth of a bin shows where in it the events fall, and the histogram then spans 25 bins.
    let slot_us = card.map_or(1000, |card| card.recipe.bin_us.div_ceil(20));
    Some(View { sensor, region, slot_us, simulated: board.simulated })
}

fn watch(live: &Live, current: View) {
    let new_survey = || {
        let mut survey = Survey::new(current.sensor, current.slot_us, HISTOGRAM_SLOTS);
        survey.set_region(current.region);
        survey
    };
    let exchange = |survey| live.link.call(Action::Survey(survey), None);
    let mut last_us = exchange(Some(new_survey())).t_us;
    let mut spare = new_survey();
    let mut sums = Sums::new(live, current);
    loop {
        std::thread::sleep(FRAME);
        if view(live) != Some(current) {
            break;
        }
        let outcome = exchange(Some(spare));
        // A new pipeline has no survey to give back.
        let Some(survey) = outcome.survey else { break };
        if let Some((from_us, t_us)) = last_us.zip(outcome.t_us).filter(|(from_us, t_us)| from_us < t_us) {
            publish(live, current, &survey, &mut sums, t_us, t_us - from_us);
        }
        last_us = outcome.t_us;
        spare = survey;
        spare.clear();
    }
    exchange(None);
}

fn publish(live: &Live, view: View, survey: &Survey, sums: &mut Sums, t_us: u64, span_us: u64) {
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
    if live.hub.watched(Topic::Setup) {
        sums.add(survey, span_us);
        if sums.frames == FRAMES_PER_SETUP {
            live.hub.push(&Message::Setup(sums.setup(live, view, t_us)));
            *sums = Sums::new(live, view);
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
    let middle = totals.len() / 2;
    total(x, y) >= NEIGHBOUR_FACTOR * *totals.select_nth_unstable(middle).1
}

impl Sums {
    fn new(live: &Live, view: View) -> Self {
        let counts = vec![0; 2 * view.sensor.area()];
        let since_edge = vec![[0; 2]; HISTOGRAM_SLOTS];
        Self { counts, since_edge, span_us: 0, frames: 0, segments_before: live.link.counters.segments.get() }
    }

    fn add(&mut self, survey: &Survey, span_us: u64) {
        for (sum, &count) in self.counts.iter_mut().zip(survey.counts()) {
            *sum = sum.saturating_add(count);
        }
        for (sum, count) in
            self.since_edge.as_flattened_mut().iter_mut().zip(survey.since_edge().as_flattened())
        {
            *sum += count;
        }
        self.span_us += span_us;
        self.frames += 1;
    }

    fn setup(&self, live: &Live, view: View, t_us: u64) -> Setup {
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
        let slots = |polarity: usize| {
            self.since_edge.iter().map(|slot| slot[polarity].try_into().unwrap_or(u32::MAX)).collect()
        };
        let edges = (live.link.counters.segments.get() - self.segments_before) as u32;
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
            since_edge: Histogram { bin_us: view.slot_us, edges, off: slots(0), on: slots(1) },
            hot_pixels: hot_pixels.take(MAX_HOT_PIXELS).collect(),
        }
    }
}
