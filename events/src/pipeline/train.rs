//! Counts a display's pulses, one for each picture, so that a stray or a lost one spoils only its own target.
//!
//! Once the period is known, a pulse's place in its target goes by its time. A pause starts the count again.

use crate::rhythm::{Recent, Rhythm, Usual};

/// Pulses have stopped after this many periods without one. After fewer, some were lost.
const PAUSE_PERIODS: u64 = 4;

/// What a pulse means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pulse {
    /// A target starts. It is not `whole` if this is not its first picture, or may not be.
    Starts { whole: bool },
    /// A further picture of the target.
    Continues { whole: bool },
    /// It belongs to no picture.
    Stray,
}

#[derive(Clone, Copy, Debug)]
pub struct Train {
    /// The target's own pictures, and those with the blank ones after them.
    frames: u64,
    pictures: u64,
    intervals: Recent,
    /// The last that the intervals agreed on.
    period: Option<Usual>,
    /// From one target's last picture to the next target's first.
    boundaries: Recent,
    expects_pause: bool,
    /// Whether the present target came when it was due.
    was_due: bool,
    position: Option<Position>,
    /// The last pulse of any kind, and whether it was taken for a stray.
    previous_us: u64,
    was_stray: bool,
    /// Pulses since the last time that one was missing.
    unbroken: u64,
}

#[derive(Clone, Copy, Debug)]
struct Position {
    first_us: u64,
    last_us: u64,
    /// Of the last pulse, from 0.
    picture: u64,
    longest_us: u64,
}

impl Train {
    pub fn new(count: u32, blanks: u32, rhythm: Option<Rhythm>) -> Self {
        let pictures = count + blanks;
        let period = rhythm.and_then(|rhythm| rhythm.period);
        let own = rhythm.and_then(|rhythm| rhythm.train).filter(|train| train.pulses == pictures);
        let unbroken = rhythm.is_some_and(|rhythm| {
            rhythm.unbroken && rhythm.train.is_none_or(|train| train.pulses % pictures == 0)
        });
        Self {
            frames: count.into(),
            pictures: pictures.into(),
            intervals: Recent::new(period),
            period,
            boundaries: Recent::new(own.map_or(period.filter(|_| unbroken), |train| train.pause)),
            expects_pause: own.is_some(),
            was_due: false,
            position: None,
            previous_us: 0,
            was_stray: false,
            unbroken: 0,
        }
    }

    fn has(&self, pictures: u64) -> bool {
        self.position.is_some_and(|at| at.picture + 1 >= pictures)
    }

    /// Whether pulses are missing at the target's end.
    pub fn is_short(&self) -> bool {
        !self.has(if self.linger_us() > 0 { self.pictures } else { self.frames })
    }

    /// When the target ends, unless another pulse comes. The last frame is given the mean length of the others.
    pub fn end_us(&self) -> u64 {
        let Some(Position { first_us, last_us, picture, longest_us }) = self.position else {
            return u64::MAX;
        };
        let wait_us = match (self.frames.saturating_sub(picture), self.period) {
            (0, _) => return last_us,
            (1, _) if picture > 0 => (last_us - first_us) / picture,
            (left, Some(period)) if self.pictures > 1 => left.min(PAUSE_PERIODS) * period.us,
            _ if picture > 0 => PAUSE_PERIODS * longest_us,
            _ => return u64::MAX,
        };
        last_us + wait_us.max(1)
    }

    /// For how long after its end the pulses may yet show that a target was counted from the wrong one.
    pub fn linger_us(&self) -> u64 {
        let blanks = self.pictures - self.frames;
        let in_doubt = |period: &Usual| {
            !self.was_due
                && !self.is_seamless(*period)
                && (self.expects_pause || blanks > 0)
                && self.has(self.frames)
        };
        self.period.filter(in_doubt).map_or(0, |period| blanks * period.us + period.tolerance_us() + 1)
    }

    /// Takes a pulse. `lost` says that part of the stream is missing since the one before.
    pub fn pulse(&mut self, t_us: u64, lost: bool) -> Pulse {
        let after_us = t_us.saturating_sub(std::mem::replace(&mut self.previous_us, t_us));
        let follows_stray = std::mem::take(&mut self.was_stray);
        let Some(at) = self.position.filter(|at| at.last_us <= t_us && self.pictures > 1) else {
            return self.start(t_us, 0, true);
        };
        let is_complete = at.picture + 1 >= self.pictures;
        let known = self.period;
        if !is_complete || follows_stray {
            self.intervals.add(after_us);
            self.period = self.intervals.usual.or(known);
        }
        let pulse = match (known, self.period) {
            (Some(period), _) if is_complete => {
                self.after_target(t_us, at, period, lost, follows_stray && period.matches(after_us))
            }
            (Some(period), _) => {
                self.in_target(t_us, at, period, lost, follows_stray && period.matches(after_us))
            }
            (None, _) if is_complete => self.start(t_us, 0, true),
            (None, None) => self.go_to(t_us, at.picture + 1, true),
            (None, Some(period)) => self.recount(t_us, at, period),
        };
        self.was_stray = pulse == Pulse::Stray;
        pulse
    }

    /// Whether one target follows another with no pause in the pulses.
    fn is_seamless(&self, period: Usual) -> bool {
        self.boundaries.usual.is_some_and(|boundary| period.matches(boundary.us))
    }

    fn in_target(
        &mut self,
        t_us: u64,
        at: Position,
        period: Usual,
        lost: bool,
        confirms_stray: bool,
    ) -> Pulse {
        let span_us = t_us - at.last_us;
        let multiple = period.multiple(span_us);
        if multiple == Some(1) {
            return self.go_to(t_us, at.picture + 1, true);
        }
        if period.exceeds(span_us) {
            return Pulse::Stray;
        }
        if multiple.is_none() && confirms_stray {
            // Of the two pulses, the one before the supposed stray was the stray.
            return self.go_to(t_us, at.picture + 1, false);
        }
        let picture = at.picture + period.nearest(span_us);
        // A gap that comes once in every target's worth of pulses is the pause between them.
        let is_pause = std::mem::take(&mut self.unbroken) == self.pictures;
        if self.is_seamless(period) && !is_pause && (multiple.is_some() || picture < self.pictures) {
            return self.fly_to(t_us, picture);
        }
        let is_brief = period.nearest(span_us) < PAUSE_PERIODS && (multiple.is_some() || at.picture > 0);
        if picture < self.pictures && !is_pause && (is_brief || (lost && multiple.is_some())) {
            self.go_to(t_us, picture, false)
        } else {
            self.start(t_us, 0, true)
        }
    }

    fn after_target(
        &mut self,
        t_us: u64,
        at: Position,
        period: Usual,
        lost: bool,
        confirms_stray: bool,
    ) -> Pulse {
        let span_us = t_us - at.last_us;
        let boundary = self.boundaries.usual;
        // A pause is timed to a share of the period, however long it is.
        let is_early = |pause: Usual| pause.exact && span_us + period.tolerance_us() < pause.us;
        let is_due = boundary.is_some_and(|pause| span_us.abs_diff(pause.us) <= period.tolerance_us());
        if confirms_stray && !is_due && !period.exceeds(span_us) {
            self.boundaries.add(span_us - period.us.min(span_us));
            return self.start(t_us, 1, false);
        }
        let is_surplus = self.expects_pause && period.matches(span_us);
        if is_surplus && !self.was_due {
            // The target was counted from a stray pulse, so its pause starts here.
            self.position = Some(Position { last_us: t_us, ..at });
            self.expects_pause = false;
        }
        if period.exceeds(span_us)
            || is_surplus
            || (!self.is_seamless(period) && boundary.is_some_and(is_early))
        {
            return Pulse::Stray;
        }
        self.boundaries.add(span_us);
        let multiple = period.multiple(span_us);
        if multiple != Some(1) {
            self.unbroken = 0;
            if let Some(count) =
                multiple.filter(|&count| self.is_seamless(period) && (lost || count < PAUSE_PERIODS))
            {
                return self.fly_to(t_us, at.picture + count);
            }
        }
        self.expects_pause = period.nearest(span_us) > 1 && !self.is_seamless(period);
        let late = boundary
            .filter(|pause| pause.exact)
            .and_then(|pause| period.multiple(span_us.checked_sub(pause.us)?));
        let missed = late.filter(|&count| count < self.pictures && (lost || count == 1)).unwrap_or(0);
        let pulse = self.start(t_us, missed, missed == 0);
        self.was_due = is_due;
        pulse
    }

    /// The period has just become known, so the pulses that were merely counted can be checked against it.
    fn recount(&mut self, t_us: u64, at: Position, period: Usual) -> Pulse {
        let run = self.intervals.run();
        if run > at.picture {
            return self.go_to(t_us, at.picture + 1, true);
        }
        let by_time = period.multiple(t_us - at.first_us).filter(|&count| count < run + PAUSE_PERIODS);
        self.go_to(t_us, by_time.unwrap_or(run).min(self.pictures - 1), false)
    }

    /// Goes on to a picture that is counted from the present target's first, and may lie in a later target.
    fn fly_to(&mut self, t_us: u64, picture: u64) -> Pulse {
        match picture.checked_sub(self.pictures).map(|later| later % self.pictures) {
            None => self.go_to(t_us, picture, false),
            Some(picture) => self.start(t_us, picture, picture == 0),
        }
    }

    fn go_to(&mut self, t_us: u64, picture: u64, whole: bool) -> Pulse {
        self.unbroken += 1;
        self.position = self.position.map(|at| Position {
            last_us: t_us,
            picture,
            longest_us: at.longest_us.max(t_us - at.last_us),
            ..at
        });
        Pulse::Continues { whole }
    }

    fn start(&mut self, t_us: u64, picture: u64, whole: bool) -> Pulse {
        self.unbroken += 1;
        self.was_due = false;
        let first_us = t_us.saturating_sub(picture * self.period.map_or(0, |period| period.us));
        self.position = Some(Position { first_us, last_us: t_us, picture, longest_us: 0 });
        Pulse::Starts { whole }
    }

    /// When the present target's first picture came, or would have.
    pub fn first_us(&self) -> Option<u64> {
        self.position.map(|at| at.first_us)
    }
}
