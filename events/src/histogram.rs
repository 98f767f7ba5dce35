//! The counts of one bin. While events are few it lists those that are not zero, so that reading and clearing a bin
//! cost as much as its events, and not as its grid.

use crate::filter::touched;

/// With more than one event for so many counts, a pass over all counts is the cheaper way.
const COUNTS_PER_LISTED_EVENT: usize = 4;

#[derive(Debug)]
pub struct Histogram {
    counts: Vec<u32>,
    /// Has room for as many events as are listed.
    list: Vec<u32>,
    listed: usize,
    events: u64,
}

impl Histogram {
    pub fn new(len: usize) -> Self {
        Self {
            counts: touched(0, len),
            list: touched(0, len / COUNTS_PER_LISTED_EVENT),
            listed: 0,
            events: 0,
        }
    }

    pub fn counts(&self) -> &[u32] {
        &self.counts
    }

    /// Those that were added since it was cleared.
    pub fn events(&self) -> u64 {
        self.events
    }

    /// The indices of the counts that are not zero, unless the events are too many.
    pub fn lit(&self) -> Option<&[u32]> {
        (self.events <= self.list.len() as u64).then(|| &self.list[..self.listed])
    }

    /// Takes an event at each index. Its count rises by one if it `is_counted`.
    #[inline(always)]
    pub fn add(&mut self, indices: &[u32], mut is_counted: impl FnMut(u32) -> bool) {
        self.events += indices.len() as u64;
        let is_listing = self.lit().is_some();
        let counts = &mut self.counts[..];
        let mut lights_up = |index: u32| {
            let before = counts[index as usize];
            let rises = is_counted(index);
            counts[index as usize] = before.saturating_add(rises.into());
            rises & (before == 0)
        };
        if is_listing {
            let (list, mut listed) = (&mut self.list[..], self.listed);
            for &index in indices {
                list[listed] = index;
                listed += usize::from(lights_up(index));
            }
            self.listed = listed;
        } else {
            indices.iter().for_each(|&index| _ = lights_up(index));
        }
    }

    pub fn clear(&mut self) {
        // A cache line is cleared in the time of one scattered store.
        if self.lit().is_some_and(|lit| lit.len() <= self.counts.len() / 16) {
            self.list[..self.listed].iter().for_each(|&index| self.counts[index as usize] = 0);
        } else {
            self.counts.fill(0);
        }
        (self.listed, self.events) = (0, 0);
    }
}
