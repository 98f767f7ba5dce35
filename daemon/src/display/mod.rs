//! The screen that shows targets: the `/display` page, or the virtual bench's own.
//!
//! ```text
//! idle targets | ledger > cue > page > performance > virtual bench | camera > ledger
//! ```
//!
//! Nothing here records or waits. [`Live::show`](crate::live::Live::show) does.

mod cue;
mod ledger;
mod plan;

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use goldeye_events::{MARKER_FRAME_US, MARKER_NUMBERS};
use goldeye_optics::{Settings, Target};
use goldeye_proto::{self as proto, Played, PlayerOrder, PlayerReport};

use self::cue::{Cue, Setting};
pub use self::cue::{Layout, Performance};
pub use self::ledger::{Evidence, Ledger};
pub use self::plan::{BATCH, MAX_TARGETS, ShowPlan, ShowResult, shown_in};
use crate::sync::lock;

/// A page that has not called for this long has gone.
const PAGE_TIMEOUT: Duration = Duration::from_secs(3);
/// A page holds the target that it plays and the next, so that it never waits between them.
const CUES_AHEAD: usize = 2;
/// The idle targets take other paths than any show is likely to.
const IDLE_SEED: u64 = u64::MAX;

/// Why a page is turned away.
#[derive(Debug, thiserror::Error)]
pub enum PlayerError {
    #[error("another page is playing; stop that one first")]
    Taken,
    #[error("frame_us is {0}; it must be from 1000 to 125000")]
    Period(u32),
    #[error("showing {0} needs one time for each of its pictures, in rising order")]
    Times(u64),
}

/// What the virtual bench is to do next.
pub enum Turn {
    /// One of its own targets, with no marker.
    Usual,
    Play(Box<Performance>),
    Wait,
}

pub struct Display {
    pub layout: Layout,
    is_virtual: bool,
    state: Mutex<State>,
}

enum Programme {
    Idle,
    /// Nothing is given out, so that a recording can start or end in the dark.
    Held,
    Show(Box<Ledger>),
}

struct State {
    programme: Programme,
    idle_targets: Vec<Target>,
    idle_count: u64,
    /// Whether the virtual bench keeps to its screen, now that it has been used.
    is_in_use: bool,
    /// The player, and when it last called.
    page: Option<(u32, Instant)>,
    /// Of the present or the last player.
    setting: Setting,
    /// When that player's last picture was due to end, on its clock.
    end_us: Option<u64>,
    next_id: u64,
    with_page: Vec<Cue>,
    for_bench: VecDeque<Performance>,
    /// Turns that the bench has taken, and whose events it has yet to send.
    in_bench: usize,
    shown: u64,
    late: u64,
}

impl Display {
    /// `bench` is the virtual bench, if that is the source.
    pub fn new(bench: Option<&Settings>, idle_targets: Vec<Target>) -> Self {
        let usual = Settings::default();
        let settings = bench.unwrap_or(&usual);
        let state = State {
            programme: Programme::Idle,
            idle_targets,
            idle_count: 0,
            is_in_use: false,
            page: None,
            setting: Setting { side: 0, frame_us: settings.frame_us },
            end_us: None,
            // A page may still hold showings from before a restart.
            next_id: rand::random::<u32>().into(),
            with_page: Vec::new(),
            for_bench: VecDeque::new(),
            in_bench: 0,
            shown: 0,
            late: 0,
        };
        Self { layout: Layout::of(settings), is_virtual: bench.is_some(), state: Mutex::new(state) }
    }

    /// Chooses what plays, round and round, whenever no show is on.
    pub fn play(&self, targets: Vec<Target>) {
        if !targets.is_empty() {
            let mut state = lock(&self.state);
            state.idle_targets = targets;
            state.is_in_use = true;
        }
    }

    pub fn status(&self) -> proto::Display {
        self.describe(&self.current())
    }

    fn describe(&self, state: &State) -> proto::Display {
        let ready = self.is_virtual || state.page.is_some();
        let frame_us = ready.then_some(state.setting.frame_us);
        proto::Display {
            page: state.page.is_some(),
            ready,
            showing: !matches!(state.programme, Programme::Idle),
            frame_us,
            target_s: frame_us.map(|us| f64::from(us) * self.layout.cycle_frames() as f64 / 1e6),
            shown: state.shown,
            late: state.late,
        }
    }

    /// The frame period, if targets with markers are on show.
    pub fn marked_frame_us(&self) -> Option<u32> {
        let state = self.current();
        (state.page.is_some() || (self.is_virtual && state.is_in_use)).then_some(state.setting.frame_us)
    }

    /// The state, without a page that has gone.
    fn current(&self) -> std::sync::MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        if state.page.is_some_and(|(_, called)| called.elapsed() > PAGE_TIMEOUT) {
            state.lose_page();
        }
        state
    }

    /// Takes what a page has played, and gives it more.
    pub fn exchange(&self, report: &PlayerReport) -> Result<PlayerOrder, PlayerError> {
        let mut state = self.current();
        if state.page.is_some_and(|(player, _)| player != report.player) {
            return Err(PlayerError::Taken);
        }
        if !MARKER_FRAME_US.contains(&report.frame_us) {
            return Err(PlayerError::Period(report.frame_us));
        }
        let is_unfit = |played: &&Played| {
            state.with_page.iter().any(|cue| cue.id == played.id && !cue.takes(&played.times_us))
        };
        if let Some(played) = report.played.iter().find(is_unfit) {
            return Err(PlayerError::Times(played.id));
        }
        state.page = Some((report.player, Instant::now()));
        state.setting = Setting { side: report.side, frame_us: report.frame_us };
        for cue in std::mem::take(&mut state.with_page) {
            match report.played.iter().find(|played| played.id == cue.id) {
                Some(played) => {
                    let performance = cue.performed(&played.times_us, &mut state.end_us);
                    if self.is_virtual {
                        state.for_bench.push_back(performance)
                    } else {
                        state.end(&performance)
                    }
                }
                None if report.queued.contains(&cue.id) => state.with_page.push(cue),
                None => state.lose(&cue),
            }
        }
        let mut showings = Vec::new();
        if report.leaving {
            state.lose_page();
        }
        while state.page.is_some()
            && state.with_page.len() < CUES_AHEAD
            && state.for_bench.len() < CUES_AHEAD
            && let Some(cue) = state.next_cue(&self.layout)
        {
            showings.push(cue.showing(&self.layout));
            state.with_page.push(cue);
        }
        Ok(PlayerOrder { showings, display: self.describe(&state) })
    }

    /// Each turn but `Wait` must be answered by [`bench_has_sent`](Self::bench_has_sent).
    pub fn bench_turn(&self, needs_markers: bool) -> Turn {
        let mut state = self.current();
        let turn = match state.for_bench.pop_front() {
            Some(performance) => Turn::Play(Box::new(performance)),
            None if state.page.is_some() => Turn::Wait,
            None if state.is_in_use || needs_markers => {
                state.next_cue(&self.layout).map_or(Turn::Wait, |cue| Turn::Play(Box::new(cue.flawless())))
            }
            None => Turn::Usual,
        };
        state.in_bench += usize::from(!matches!(turn, Turn::Wait));
        turn
    }

    pub fn bench_has_sent(&self, performance: Option<&Performance>) {
        let mut state = lock(&self.state);
        state.in_bench -= 1;
        performance.into_iter().for_each(|performance| state.end(performance));
    }

    /// Stops giving out targets, for a show. `None` if another has the display.
    pub fn hold(&self) -> Option<Hold<'_>> {
        let mut state = lock(&self.state);
        matches!(state.programme, Programme::Idle).then(|| {
            state.programme = Programme::Held;
            state.is_in_use = true;
            Hold(self)
        })
    }
}

/// The display, in the hands of a show. The idle targets go on when it is dropped.
pub struct Hold<'a>(&'a Display);

impl Hold<'_> {
    /// Whether all that was given out has been shown, or is lost.
    pub fn is_dark(&self) -> bool {
        let state = self.0.current();
        state.with_page.is_empty() && state.for_bench.is_empty() && state.in_bench == 0
    }

    pub fn begin(&self, ledger: Ledger) {
        lock(&self.0.state).programme = Programme::Show(Box::new(ledger));
    }

    /// Looks at the ledger that was begun.
    pub fn ledger<T>(&self, look: impl FnOnce(&mut Ledger) -> T) -> T {
        match &mut self.0.current().programme {
            Programme::Show(ledger) => look(ledger),
            _ => unreachable!("only the holder changes the programme"),
        }
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        lock(&self.0.state).programme = Programme::Idle;
    }
}

impl State {
    fn next_cue(&mut self, layout: &Layout) -> Option<Cue> {
        let id = self.next_id;
        let cue = match &mut self.programme {
            Programme::Held => None,
            Programme::Show(ledger) => ledger.next_cue(id, layout, self.setting),
            Programme::Idle => {
                let count = self.idle_count;
                self.idle_count += 1;
                let target = self.idle_targets[count as usize % self.idle_targets.len()].clone();
                let number = (count % u64::from(MARKER_NUMBERS)) as u16;
                Some(Cue::new(id, number, target, layout.frames(IDLE_SEED, count), layout, self.setting))
            }
        };
        self.next_id += u64::from(cue.is_some());
        cue
    }

    /// Its light has reached the camera.
    fn end(&mut self, performance: &Performance) {
        self.shown += 1;
        self.late += u64::from(!performance.on_time);
        if let Programme::Show(ledger) = &mut self.programme {
            ledger.end(&performance.cue, performance.on_time);
        }
    }

    fn lose(&mut self, cue: &Cue) {
        if let Programme::Show(ledger) = &mut self.programme {
            ledger.end(cue, false);
        }
    }

    fn lose_page(&mut self) {
        self.page = None;
        self.end_us = None;
        std::mem::take(&mut self.with_page).iter().for_each(|cue| self.lose(cue));
    }
}
