//! A lesson's progress hook: it tells the status how far the lesson is, and stops it when it must.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use goldeye_io::progress::{Interrupted, Progress, Task, Unit};
use goldeye_proto::{LessonStage, Teaching};

use super::shelf::{Place, Shelf};
use crate::live::Live;
use crate::sync::lock;

const ROOM_CHECK: Duration = Duration::from_millis(250);
const MAX_NOTES: usize = 100;

/// How long each stage is expected to take, until its own pace says otherwise.
pub type Forecast = [(LessonStage, f64); 4];

pub struct Meter {
    live: Arc<Live>,
    shelf: Shelf,
    place: Place,
    forecast: Forecast,
    started: Instant,
    state: Mutex<State>,
}

struct State {
    stage: LessonStage,
    stage_started: Instant,
    /// Of the targets that the stage shows, in all its tasks.
    shown: Count,
    room_checked: Instant,
    stop: Option<String>,
    notes: Vec<String>,
}

#[derive(Clone, Copy)]
struct Count {
    done: u64,
    total: Option<u64>,
    since: Instant,
}

impl Count {
    fn new(total: Option<u64>) -> Self {
        Self { done: 0, total, since: Instant::now() }
    }

    /// At the pace so far, once a fiftieth is done.
    fn left_s(self) -> Option<f64> {
        let total = self.total.filter(|&total| self.done > total / 50)?;
        Some(self.since.elapsed().as_secs_f64() * total.saturating_sub(self.done) as f64 / self.done as f64)
    }
}

impl Meter {
    /// `shown` is the number of targets that the lesson shows.
    pub fn new(live: Arc<Live>, shelf: Shelf, place: Place, forecast: Forecast, shown: u64) -> Self {
        let started = Instant::now();
        let state = State {
            stage: LessonStage::Showing,
            stage_started: started,
            shown: Count::new(Some(shown)),
            room_checked: started,
            stop: None,
            notes: vec![],
        };
        Self { live, shelf, place, forecast, started, state: Mutex::new(state) }
    }

    pub fn begin(&self, stage: LessonStage) {
        let mut state = lock(&self.state);
        state.stage = stage;
        state.stage_started = Instant::now();
        self.publish(&state, "", Count::new(None));
    }

    /// Makes the work fail at its next report. The first reason stands.
    pub fn stop(&self, reason: &str) {
        lock(&self.state).stop.get_or_insert(reason.into());
    }

    pub fn stop_reason(&self) -> Option<String> {
        lock(&self.state).stop.clone()
    }

    pub fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.state).notes)
    }

    fn publish(&self, state: &State, task: &str, count: Count) {
        let expected_s = |is_wanted: &dyn Fn(LessonStage) -> bool| -> f64 {
            self.forecast.iter().filter(|(stage, _)| is_wanted(*stage)).map(|(_, seconds)| seconds).sum()
        };
        let spent_s = state.stage_started.elapsed().as_secs_f64();
        // A stage that is overdue is on a slower machine, and not about to end.
        let by_forecast = (expected_s(&|stage| stage == state.stage) - spent_s).max(spent_s / 4.0);
        // Showing goes at an even pace. The other stages have tasks that are not known before they start.
        let is_showing = state.stage == LessonStage::Showing;
        let count = if is_showing { state.shown } else { count };
        let stage_s = match count.left_s() {
            Some(by_pace) if is_showing => by_pace,
            by_pace => by_forecast.max(by_pace.unwrap_or(0.0)),
        };
        self.live.set_teaching(Some(Teaching {
            lesson: self.place.number,
            stage: state.stage,
            task: task.into(),
            done: count.done,
            total: count.total,
            elapsed_s: self.started.elapsed().as_secs_f64(),
            left_s: stage_s + expected_s(&|stage| stage > state.stage),
        }));
    }
}

impl Progress for Meter {
    fn task(&self, name: &str, total: Option<u64>, _: Unit) -> Box<dyn Task + '_> {
        Box::new(Metered {
            meter: self,
            name: self.place.shorten(name),
            count: Mutex::new(Count::new(total)),
        })
    }

    fn note(&self, text: &str) {
        let notes = &mut lock(&self.state).notes;
        if notes.len() < MAX_NOTES {
            notes.push(self.place.shorten(text));
        }
    }
}

struct Metered<'a> {
    meter: &'a Meter,
    name: String,
    count: Mutex<Count>,
}

impl Task for Metered<'_> {
    fn advance(&self, more: u64) -> Result<(), Interrupted> {
        let mut count = lock(&self.count);
        count.done += more;
        let mut state = lock(&self.meter.state);
        if state.stage == LessonStage::Showing {
            state.shown.done += more;
        }
        if state.room_checked.elapsed() > ROOM_CHECK {
            state.room_checked = Instant::now();
            if let Err(full) = self.meter.shelf.check_room(0) {
                state.stop.get_or_insert(full.to_string());
            }
        }
        self.meter.publish(&state, &self.name, *count);
        if state.stop.is_some() { Err(Interrupted) } else { Ok(()) }
    }
}
