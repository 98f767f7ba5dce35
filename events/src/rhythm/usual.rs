//! Durations that repeat.

/// Fewer cannot show that a duration repeats, or that it does so exactly.
const MIN_AGREEING: usize = 3;
const MIN_EXACT: usize = 5;
const RECENT: usize = 8;

/// A duration that repeats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usual {
    pub us: u64,
    /// Whether a clock times it, and not a program's loop.
    pub exact: bool,
}

impl Usual {
    /// The median, if at least this `share` of the durations lie within an eighth of it.
    pub(crate) fn of(durations_us: &mut [u64], share: f32) -> Option<Self> {
        durations_us.sort_unstable();
        let us = *durations_us.get(durations_us.len() / 2)?;
        let within = |part: u64| durations_us.iter().filter(|each| each.abs_diff(us) <= us / part).count();
        let enough = (share * durations_us.len() as f32).ceil() as usize;
        let exact = within(256) >= MIN_EXACT.max(within(8) * 7 / 8);
        (us > 0 && within(8) >= enough.max(MIN_AGREEING)).then_some(Self { us, exact })
    }

    pub(crate) fn tolerance_us(self) -> u64 {
        self.us / if self.exact { 32 } else { 4 }
    }

    /// The nearest whole number of it in `span_us`.
    pub(crate) fn nearest(self, span_us: u64) -> u64 {
        (span_us + self.us / 2) / self.us
    }

    /// How many of it make up `span_us`, if one or more do.
    pub(crate) fn multiple(self, span_us: u64) -> Option<u64> {
        let count = self.nearest(span_us);
        (count > 0 && span_us.abs_diff(count * self.us) <= self.tolerance_us()).then_some(count)
    }

    pub(crate) fn matches(self, span_us: u64) -> bool {
        self.multiple(span_us) == Some(1)
    }

    /// Whether `span_us` is clearly shorter.
    pub(crate) fn exceeds(self, span_us: u64) -> bool {
        span_us + self.tolerance_us() < self.us
    }
}

/// Follows a duration as it changes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Recent {
    /// The newest first.
    durations_us: [u64; RECENT],
    count: usize,
    foreseen: bool,
    pub usual: Option<Usual>,
}

impl Recent {
    /// What is `foreseen` holds until there are enough durations to know better.
    pub fn new(foreseen: Option<Usual>) -> Self {
        Self { usual: foreseen, foreseen: foreseen.is_some(), ..Self::default() }
    }

    pub fn add(&mut self, duration_us: u64) {
        self.durations_us.rotate_right(1);
        self.durations_us[0] = duration_us;
        self.count = RECENT.min(self.count + 1);
        if self.count == RECENT || !self.foreseen {
            self.usual = Usual::of(&mut { self.durations_us }[..self.count], 0.75);
        }
    }

    /// How many of the newest are the usual.
    pub fn run(&self) -> u64 {
        let is_usual = |us: &&u64| self.usual.is_some_and(|usual| usual.matches(**us));
        self.durations_us[..self.count].iter().take_while(is_usual).count() as u64
    }
}
