//! Region, filters and downsampling: the part of a pipeline that belongs to one recipe.

use fearless_simd::{Level, dispatch, prelude::*, u32x8};

use crate::event::{Batch, BatchBuffer, address};
use crate::filter::{FilterChain, touched};
use crate::histogram::Histogram;
use crate::lanes::{self, LANES};
use crate::recipe::{Downsampling, Recipe, RecipeError};

/// `x * cells / pixels` equals `x * ceil(2^22 * cells / pixels) >> 22` for every `x < pixels <= 2^11`,
/// and the product fits 32 bits for up to 2^10 cells. Where every pixel is a cell, no bits are needed.
const SCALE_BITS: u32 = 22;

/// A checked recipe with all the memory that it needs. Build it away from the hot thread.
#[derive(Debug)]
pub struct Binner {
    recipe: Recipe,
    level: Level,
    filters: FilterChain,
    selected: Box<BatchBuffer>,
    pub(crate) histogram: Histogram,
    /// The insect eye's sum in each cell; empty with plain pooling.
    sums: Vec<i32>,
}

/// What became of the events given to [`Binner::add`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub in_region: u64,
    pub kept: u64,
}

impl Binner {
    pub fn new(recipe: &Recipe) -> Result<Box<Self>, RecipeError> {
        recipe.validate()?;
        let integrates = matches!(recipe.downsampling, Downsampling::InsectEye { .. });
        Ok(Box::new(Self {
            recipe: recipe.clone(),
            level: Level::new(),
            filters: FilterChain::new(recipe),
            selected: BatchBuffer::new(),
            histogram: Histogram::new(recipe.bin_len()),
            sums: touched(0, if integrates { recipe.grid.area() } else { 0 }),
        }))
    }

    pub fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    pub(crate) fn clear_segment(&mut self) {
        self.histogram.clear();
        self.sums.fill(0);
    }

    /// Makes the filters forget every event before a break of the clock.
    pub(crate) fn forget(&mut self, t_us: u64) {
        self.filters.forget(t_us);
    }

    /// Runs events through the filters and, if `counting`, adds those that pass to the bin.
    pub(crate) fn add(&mut self, batch: Batch<'_>, counting: bool) -> Tally {
        dispatch!(self.level, simd => self.add_with(simd, batch, counting))
    }

    #[inline(always)]
    fn add_with<S: Simd>(&mut self, simd: S, mut batch: Batch<'_>, counting: bool) -> Tally {
        let mut tally = Tally::default();
        while !batch.is_empty() {
            let part;
            (part, batch) = batch.split_at(batch.len().min(BatchBuffer::CAPACITY));
            self.select(simd, part);
            tally.in_region += self.selected.len as u64;
            self.filters.apply(self.level, part.base_us, &mut self.selected);
            tally.kept += self.selected.len as u64;
            if counting {
                self.count();
            }
        }
        tally
    }

    /// Keeps the events in the region, with addresses that count from its corner.
    #[inline(always)]
    fn select<S: Simd>(&mut self, simd: S, batch: Batch<'_>) {
        let region = self.recipe.region;
        let [x, y, width, height] = [region.x, region.y, region.width, region.height].map(u32::from);
        let corner = address::pack(x, y, 0);
        let selected = &mut *self.selected;
        let (offsets_us, last_offsets_us) = batch.offsets_us.as_chunks::<LANES>();
        let (addresses, last_addresses) = batch.addresses.as_chunks::<LANES>();
        let mut len = 0;
        for (offsets_us, addresses) in offsets_us.iter().zip(addresses) {
            let packed = u32x8::load_array_ref(simd, addresses);
            let inside = lanes::set_of(
                (((packed >> address::X_SHIFT) & address::COORDINATE) - x).simd_lt(width)
                    & ((packed & address::COORDINATE) - y).simd_lt(height),
            );
            len += selected.store(len, u32x8::load_array_ref(simd, offsets_us), packed - corner, inside);
        }
        selected.len = len;
        for (&offset_us, &packed) in last_offsets_us.iter().zip(last_addresses) {
            if region.contains(address::x(packed) as u16, address::y(packed) as u16) {
                selected.push(offset_us, packed - corner);
            }
        }
    }

    #[inline(always)]
    fn count(&mut self) {
        let Recipe { region, grid, downsampling, .. } = self.recipe;
        let bits = if grid == region.size() { 0 } else { SCALE_BITS };
        let scale = |cells: u16, pixels: u16| (u64::from(cells) << bits).div_ceil(pixels.into()) as u32;
        let scale_x = scale(grid.width, region.width);
        let scale_y = scale(grid.height, region.height);
        let indices = &mut self.selected.addresses[..self.selected.len];
        for packed in indices.iter_mut() {
            let column = address::x(*packed).wrapping_mul(scale_x) >> bits;
            let row = address::y(*packed).wrapping_mul(scale_y) >> bits;
            *packed = (row * u32::from(grid.width) + column) << 1 | address::polarity(*packed);
        }
        match downsampling {
            Downsampling::Pool => self.histogram.add(indices, |_| true),
            Downsampling::InsectEye { threshold } => self.histogram.add(indices, |index| {
                let sum = &mut self.sums[index as usize >> 1];
                *sum += 2 * (index as i32 & 1) - 1;
                // Only a step in this event's direction can reach a threshold.
                let fires = sum.unsigned_abs() == threshold;
                *sum = std::hint::select_unpredictable(fires, 0, *sum);
                fires
            }),
        }
    }
}
