//! Events, trigger edges, and the packed runs of events that the fast paths work on.

use fearless_simd::{prelude::*, u32x8};

use crate::lanes::{self, LANES};

/// A change of brightness at one pixel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// On the sensor's clock, unshifted.
    pub t_us: u64,
    pub x: u16,
    pub y: u16,
    /// Whether the pixel became brighter.
    pub on: bool,
}

/// An edge on one of the camera's trigger inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trigger {
    pub t_us: u64,
    /// The id in the stream: 0 is the main input of most cameras.
    pub channel: u8,
    pub rising: bool,
}

/// An address holds y in bits 0-10, x in bits 11-21 and the polarity in bit 22.
pub(crate) mod address {
    pub const COORDINATE: u32 = 0x7FF;
    pub const X_SHIFT: u32 = 11;
    pub const POLARITY_SHIFT: u32 = 22;

    #[inline(always)]
    pub fn pack(x: u32, y: u32, polarity: u32) -> u32 {
        polarity << POLARITY_SHIFT | x << X_SHIFT | y
    }

    #[inline(always)]
    pub fn x(address: u32) -> u32 {
        address >> X_SHIFT & COORDINATE
    }

    #[inline(always)]
    pub fn y(address: u32) -> u32 {
        address & COORDINATE
    }

    #[inline(always)]
    pub fn polarity(address: u32) -> u32 {
        address >> POLARITY_SHIFT
    }
}

/// Events in stream order, all inside the sensor.
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    pub(crate) base_us: u64,
    /// Each event's time after `base_us`.
    pub(crate) offsets_us: &'a [u32],
    pub(crate) addresses: &'a [u32],
}

impl<'a> Batch<'a> {
    pub fn len(&self) -> usize {
        self.addresses.len()
    }

    pub fn is_empty(&self) -> bool {
        self.addresses.is_empty()
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Event> + use<'a> {
        let base_us = self.base_us;
        self.offsets_us.iter().zip(self.addresses).map(move |(&offset_us, &packed)| Event {
            t_us: base_us + u64::from(offset_us),
            x: address::x(packed) as u16,
            y: address::y(packed) as u16,
            on: address::polarity(packed) == 1,
        })
    }

    /// How many of the events are ON.
    #[inline(always)]
    pub fn on_count(&self) -> u64 {
        self.addresses.iter().fold(0_u32, |sum, &packed| sum.wrapping_add(address::polarity(packed))).into()
    }

    pub(crate) fn split_at(self, index: usize) -> (Self, Self) {
        let (offsets_us, later_offsets_us) = self.offsets_us.split_at(index);
        let (addresses, later_addresses) = self.addresses.split_at(index);
        (
            Self { offsets_us, addresses, ..self },
            Self { offsets_us: later_offsets_us, addresses: later_addresses, ..self },
        )
    }

    /// Splits at the first event at or after `t_us`, and gives the latest time in the first part.
    #[inline(always)]
    pub(crate) fn split_before(self, t_us: u64) -> (Self, Self, Option<u64>) {
        let limit = u32::try_from(t_us.saturating_sub(self.base_us)).unwrap_or(u32::MAX);
        let mut count = 0;
        let mut latest = 0;
        for chunk in self.offsets_us.as_chunks::<64>().0 {
            let max = chunk.iter().fold(0, |max, &offset| offset.max(max));
            if max >= limit {
                break;
            }
            count += chunk.len();
            latest = max.max(latest);
        }
        for &offset in self.offsets_us[count..].iter().take_while(|&&offset| offset < limit) {
            count += 1;
            latest = offset.max(latest);
        }
        let (before, rest) = self.split_at(count);
        (before, rest, (count > 0).then(|| self.base_us + u64::from(latest)))
    }

    pub(crate) fn last_us(&self) -> Option<u64> {
        self.offsets_us.last().map(|&offset_us| self.base_us + u64::from(offset_us))
    }

    pub(crate) fn first_us(&self) -> Option<u64> {
        self.offsets_us.first().map(|&offset_us| self.base_us + u64::from(offset_us))
    }
}

/// Room for a batch, with slack at the end so that a kernel may store whole vectors.
#[derive(Debug)]
pub(crate) struct BatchBuffer {
    pub offsets_us: [u32; Self::ROOM],
    pub addresses: [u32; Self::ROOM],
    pub len: usize,
}

impl BatchBuffer {
    /// Small enough to stay in the first-level cache from decoding to binning.
    pub const CAPACITY: usize = 1024;
    /// A decoder looks at the length only between words, or between runs of EVT3's vectors.
    pub const ROOM: usize = 3 * Self::CAPACITY;

    pub fn new() -> Box<Self> {
        Box::new(Self { offsets_us: [0; Self::ROOM], addresses: [0; Self::ROOM], len: 0 })
    }

    #[inline(always)]
    pub fn push(&mut self, offset_us: u32, address: u32) {
        self.offsets_us[self.len] = offset_us;
        self.addresses[self.len] = address;
        self.len += 1;
    }

    /// Keeps the events whose verdict is 1. The verdicts past the last event must be 0.
    #[inline(always)]
    pub fn retain<S: Simd>(&mut self, simd: S, verdicts: &[u8; Self::CAPACITY]) {
        let blocks = &verdicts.as_chunks::<LANES>().0[..self.len.div_ceil(LANES)];
        self.len = 0;
        for (block, &verdicts) in blocks.iter().enumerate() {
            let load = |values: &[u32]| u32x8::from_slice(simd, &values[block * LANES..][..LANES]);
            let offsets_us = load(&self.offsets_us);
            let addresses = load(&self.addresses);
            self.len += self.store(self.len, offsets_us, addresses, lanes::set_of_flags(verdicts));
        }
    }

    /// Writes the lanes in `set` from `index` on, and anything after them. Returns their number.
    #[inline(always)]
    pub fn store<S: Simd>(
        &mut self,
        index: usize,
        offsets_us: u32x8<S>,
        addresses: u32x8<S>,
        set: u8,
    ) -> usize {
        lanes::compress(offsets_us, set).store_slice(&mut self.offsets_us[index..index + LANES]);
        lanes::compress(addresses, set).store_slice(&mut self.addresses[index..index + LANES]);
        set.count_ones() as usize
    }

    pub fn batch(&self, base_us: u64) -> Batch<'_> {
        Batch { base_us, offsets_us: &self.offsets_us[..self.len], addresses: &self.addresses[..self.len] }
    }
}
