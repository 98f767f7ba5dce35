//! The book of a show: which targets are still due, and which showings may have a label.
//!
//! A showing counts if the player says that each picture came on time, and the camera has read its markers. A browser
//! does not know of every frame that is dropped after it has drawn it, and markers do not show every late frame.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use goldeye_events::MARKER_NUMBERS;
use goldeye_lab::stimulus::Frame;
use goldeye_optics::Target;

use super::cue::{Cue, Layout, Setting};

/// How long the events of a showing may take to be read.
const READING_TIME: Duration = Duration::from_secs(2);
/// A show ends after this many spoiled showings in a row, or this many unread ones if none has been read.
const MAX_SPOILED: usize = 60;
const MAX_UNREAD: usize = 8;
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ShowError {
    #[error(
        "the camera does not see the screen: it has read none of the first {MAX_UNREAD} markers. Aim it at the medium \
         in front of the page's square, darken the room, and set the screen to full brightness so that it does not flicker"
    )]
    Unseen,
    #[error(
        "the last {MAX_SPOILED} targets all had a late frame or an unread marker. Keep the page in view on one screen, \
         close other programs, and keep other light from the camera"
    )]
    Spoiled,
    #[error("no target has been shown for {} s; keep /display open, started and in view", PATIENCE.as_secs())]
    Stalled,
    #[error(
        "so many targets had to be shown again that the {MARKER_NUMBERS} markers are used up; show fewer at a time"
    )]
    UsedUp,
}

/// What the recording holds so far.
pub struct Evidence<'a> {
    /// The latest whole segments' numbers.
    pub markers: &'a [u16],
    pub edges: u64,
}

/// A showing that has ended, and is yet to be judged.
struct Ended {
    number: u16,
    frames: Vec<Frame>,
    on_time: bool,
    at: Instant,
}

pub struct Ledger {
    targets: Vec<Target>,
    seed: u64,
    due: VecDeque<usize>,
    /// The target of each marker so far.
    given: Vec<usize>,
    /// The player's, and the first marker that was shown with it.
    setting: Option<(Setting, u16)>,
    ended: VecDeque<Ended>,
    /// By marker: the target and its frames.
    kept: BTreeMap<u16, (usize, Vec<Frame>)>,
    spoiled_in_a_row: usize,
    unread: usize,
    moved: Instant,
}

impl Ledger {
    pub fn new(targets: Vec<Target>, seed: u64) -> Self {
        Self {
            due: (0..targets.len()).collect(),
            targets,
            seed,
            given: Vec::new(),
            setting: None,
            ended: VecDeque::new(),
            kept: BTreeMap::new(),
            spoiled_in_a_row: 0,
            unread: 0,
            moved: Instant::now(),
        }
    }

    /// With another screen, size or frame period, all is shown again.
    pub(super) fn next_cue(&mut self, id: u64, layout: &Layout, setting: Setting) -> Option<Cue> {
        let number =
            Some(self.given.len() as u16).filter(|&number| number < MARKER_NUMBERS && !self.is_whole())?;
        if !self.setting.is_some_and(|(before, _)| before.is_like(setting)) {
            self.setting = Some((setting, number));
            self.due = (0..self.targets.len()).collect();
            self.kept.clear();
        }
        let index = self.due.pop_front()?;
        self.given.push(index);
        let frames = layout.frames(self.seed, index as u64);
        Some(Cue::new(id, number, self.targets[index].clone(), frames, layout, setting))
    }

    pub(super) fn end(&mut self, cue: &Cue, on_time: bool) {
        self.moved = Instant::now();
        self.ended.push_back(Ended {
            number: cue.number,
            frames: cue.frames.clone(),
            on_time,
            at: self.moved,
        });
    }

    /// Keeps or repeats each showing on which the evidence is in.
    pub fn judge(&mut self, evidence: &Evidence, now: Instant) -> Result<(), ShowError> {
        let is_read = |ended: &Ended| evidence.markers.contains(&ended.number);
        let is_settled =
            |ended: &mut Ended| !ended.on_time || is_read(ended) || now > ended.at + READING_TIME;
        while let Some(ended) = self.ended.pop_front_if(is_settled) {
            if self.setting.is_some_and(|(_, first)| ended.number < first) {
                continue;
            }
            // Where markers cannot be read at all, a line that has gated every showing numbers them.
            let gates = 2 * (u64::from(ended.number) + 1)..=2 * self.given.len() as u64;
            let is_gated = evidence.markers.is_empty() && gates.contains(&evidence.edges);
            let index = self.given[usize::from(ended.number)];
            if ended.on_time && (is_read(&ended) || is_gated) {
                self.kept.insert(ended.number, (index, ended.frames));
                self.spoiled_in_a_row = 0;
            } else {
                self.due.push_back(index);
                self.spoiled_in_a_row += 1;
                self.unread += usize::from(ended.on_time);
            }
        }
        let faults = [
            (self.unread >= MAX_UNREAD && evidence.markers.is_empty(), ShowError::Unseen),
            (self.spoiled_in_a_row >= MAX_SPOILED, ShowError::Spoiled),
            (self.given.len() >= MARKER_NUMBERS.into() && !self.due.is_empty(), ShowError::UsedUp),
            (now > self.moved + PATIENCE, ShowError::Stalled),
        ];
        faults.into_iter().find_map(|(holds, fault)| holds.then_some(fault)).map_or(Ok(()), Err)
    }

    pub fn is_whole(&self) -> bool {
        self.kept.len() == self.targets.len()
    }

    /// The marker, the target and the frames of each showing that counts.
    pub fn kept(&self) -> impl ExactSizeIterator<Item = (usize, usize, &[Frame])> {
        self.kept.iter().map(|(&number, (index, frames))| (number.into(), *index, frames.as_slice()))
    }

    pub fn showings(&self) -> usize {
        self.given.len()
    }

    pub fn frame_us(&self) -> Option<u32> {
        self.setting.map(|(setting, _)| setting.frame_us)
    }
}

#[cfg(test)]
mod tests {
    use goldeye_optics::{Settings, Targets};

    use super::*;

    const SIXTY_HZ: Setting = Setting { side: 900, frame_us: 16_667 };

    fn ledger(targets: usize) -> Ledger {
        Ledger::new(Targets::demo()[..targets].to_vec(), 1)
    }

    fn show(ledger: &mut Ledger, setting: Setting, on_time: bool) {
        let cue = ledger.next_cue(0, &Layout::of(&Settings::default()), setting).unwrap();
        ledger.end(&cue, on_time);
    }

    fn judge_later(ledger: &mut Ledger, markers: &[u16], edges: u64) -> Result<(), ShowError> {
        ledger.judge(&Evidence { markers, edges }, Instant::now() + 2 * READING_TIME)
    }

    fn labels(ledger: &Ledger) -> Vec<(usize, usize)> {
        ledger.kept().map(|(number, target, _)| (number, target)).collect()
    }

    #[test]
    fn a_target_is_shown_again_unless_both_the_player_and_the_camera_vouch_for_it() {
        let mut ledger = ledger(3);
        [false, true, true].into_iter().for_each(|on_time| show(&mut ledger, SIXTY_HZ, on_time));
        judge_later(&mut ledger, &[0, 2], 6).unwrap();
        assert_eq!(labels(&ledger), [(2, 2)]);
        (0..2).for_each(|_| show(&mut ledger, SIXTY_HZ, true));
        judge_later(&mut ledger, &[0, 2, 3, 4], 10).unwrap();
        assert_eq!(labels(&ledger), [(2, 2), (3, 0), (4, 1)]);
        assert!(ledger.is_whole());
    }

    #[test]
    fn another_size_or_rate_starts_the_show_again() {
        for other in [Setting { side: 1080, ..SIXTY_HZ }, Setting { frame_us: 13_333, ..SIXTY_HZ }] {
            let mut ledger = ledger(2);
            [SIXTY_HZ, other, other].into_iter().for_each(|setting| show(&mut ledger, setting, true));
            judge_later(&mut ledger, &[0, 1, 2], 0).unwrap();
            assert_eq!(labels(&ledger), [(1, 0), (2, 1)]);
        }
    }

    #[test]
    fn without_markers_only_a_gate_for_each_showing_will_do() {
        for (edges, outcome) in [(16, Ok(())), (0, Err(ShowError::Unseen)), (800, Err(ShowError::Unseen))] {
            let mut ledger = ledger(MAX_UNREAD);
            (0..MAX_UNREAD).for_each(|_| show(&mut ledger, SIXTY_HZ, true));
            assert_eq!(judge_later(&mut ledger, &[], edges), outcome);
            assert_eq!(ledger.is_whole(), outcome.is_ok());
        }
    }
}
