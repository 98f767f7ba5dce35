//! A look at the whole sensor, before any region or filter, for setting up a bench.

use crate::event::{Batch, address};
use crate::filter::touched;
use crate::recipe::{Region, Size};

/// Counts events by pixel, and by time since the last opening edge.
#[derive(Clone, Debug)]
pub struct Survey {
    sensor: Size,
    region: Region,
    counts: Vec<u32>,
    slot_us: u32,
    since_edge: Vec<[u64; 2]>,
    openings: Openings,
    /// Whether it leaves out the events between segments.
    pub(crate) is_of_bins: bool,
}

/// The segments that a survey has seen since it was cleared.
#[derive(Clone, Copy, Debug, Default)]
pub struct Openings {
    pub count: u32,
    pub last_us: Option<u64>,
    /// Of the last that closed.
    pub length_us: Option<u64>,
}

impl Survey {
    /// The histogram has `slots` slots of `slot_us` each. Later events are left out of it.
    pub fn new(sensor: Size, slot_us: u32, slots: usize) -> Box<Self> {
        let counts = touched(0, 2 * sensor.area());
        Box::new(Self {
            sensor,
            region: Region::whole(sensor),
            counts,
            slot_us: slot_us.max(1),
            since_edge: touched([0; 2], slots),
            openings: Openings::default(),
            is_of_bins: false,
        })
    }

    /// Counts only the events of bins, and not those between segments.
    pub fn keep_to_bins(&mut self) {
        self.is_of_bins = true;
    }

    pub fn openings(&self) -> Openings {
        self.openings
    }

    pub(crate) fn note_opening(&mut self, t_us: u64) {
        self.openings.count = self.openings.count.saturating_add(1);
        self.openings.last_us = Some(t_us);
    }

    pub(crate) fn note_length(&mut self, length_us: u64) {
        self.openings.length_us = Some(length_us);
    }

    /// Limits the histogram to the events of this region. The counts stay those of the whole sensor.
    pub fn set_region(&mut self, region: Region) {
        self.region = region;
    }

    pub fn sensor(&self) -> Size {
        self.sensor
    }

    /// Laid out `[y][x][polarity]`, OFF first.
    pub fn counts(&self) -> &[u32] {
        &self.counts
    }

    pub fn slot_us(&self) -> u32 {
        self.slot_us
    }

    /// OFF and ON events in each slot.
    pub fn since_edge(&self) -> &[[u64; 2]] {
        &self.since_edge
    }

    pub fn clear(&mut self) {
        self.counts.fill(0);
        self.since_edge.fill([0; 2]);
        self.openings = Openings::default();
    }

    /// Counts events that came after the opening edge at `edge_us`, if there was one.
    pub fn add(&mut self, batch: Batch<'_>, edge_us: Option<u64>) {
        let width = u32::from(self.sensor.width);
        for &packed in batch.addresses {
            let index = (address::y(packed) * width + address::x(packed)) << 1 | address::polarity(packed);
            if let Some(count) = self.counts.get_mut(index as usize) {
                *count = count.saturating_add(1);
            }
        }
        let Some(edge_us) = edge_us else { return };
        let slot_us = u64::from(self.slot_us);
        let mut rest = batch;
        while let Some(t_us) = rest.first_us() {
            let slot = t_us.saturating_sub(edge_us) / slot_us;
            let Some([off, on]) = self.since_edge.get_mut(slot as usize) else { return };
            let part;
            (part, rest, _) = rest.split_before(edge_us + (slot + 1) * slot_us);
            for &packed in part.addresses {
                let inside =
                    u64::from(self.region.contains(address::x(packed) as u16, address::y(packed) as u16));
                let is_on = u64::from(address::polarity(packed));
                *on += inside & is_on;
                *off += inside & !is_on;
            }
        }
    }
}
