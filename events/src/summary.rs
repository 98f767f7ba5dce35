//! Counts and sums over a whole stream, by which two decoders can be compared.

use fearless_simd::{Level, dispatch};

use crate::decode::Consumer;
use crate::event::{Batch, Trigger, address};
use crate::recipe::Size;

/// The edges of one trigger channel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ChannelSummary {
    pub rising: u64,
    pub falling: u64,
    /// Edges in the same direction as the one before.
    pub repeated: u64,
    /// Pulses: rising edges followed by a falling one.
    pub pulses: u64,
    pub shortest_pulse_us: Option<u64>,
    pub longest_pulse_us: Option<u64>,
    last: Option<Trigger>,
}

/// What a stream holds. Give it to a [`Decoder`](crate::Decoder) as the consumer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub events: u64,
    pub on_events: u64,
    pub sum_x: u64,
    pub sum_y: u64,
    pub sum_t_us: u128,
    /// The times of the first and last events in the stream.
    pub first_us: Option<u64>,
    pub last_us: Option<u64>,
    /// The smallest sensor that holds every event.
    pub extent: Option<Size>,
    pub trigger_sum_t_us: u128,
    pub first_triggers: Vec<Trigger>,
    /// By channel.
    pub channels: [ChannelSummary; 32],
}

impl Summary {
    const FIRST_TRIGGERS: usize = 6;

    pub fn triggers(&self) -> u64 {
        self.channels.iter().map(|channel| channel.rising + channel.falling).sum()
    }

    /// In 32 bits, which a batch cannot overflow, so that the loop takes whole vectors.
    #[inline(always)]
    fn add(&mut self, batch: Batch<'_>) {
        let [mut on, mut sum_x, mut sum_y, mut max_x, mut max_y, mut low_us, mut high_us] = [0_u32; 7];
        for (&offset_us, &packed) in batch.offsets_us.iter().zip(batch.addresses) {
            let x = address::x(packed);
            let y = address::y(packed);
            on = on.wrapping_add(address::polarity(packed));
            sum_x = sum_x.wrapping_add(x);
            sum_y = sum_y.wrapping_add(y);
            max_x = max_x.max(x);
            max_y = max_y.max(y);
            low_us = low_us.wrapping_add(offset_us & 0xFFFF);
            high_us = high_us.wrapping_add(offset_us >> 16);
        }
        self.events += batch.len() as u64;
        self.on_events += u64::from(on);
        self.sum_x += u64::from(sum_x);
        self.sum_y += u64::from(sum_y);
        self.sum_t_us += u128::from(batch.base_us) * batch.len() as u128
            + (u128::from(high_us) << 16)
            + u128::from(low_us);
        let extent = self.extent.get_or_insert(Size { width: 0, height: 0 });
        extent.width = extent.width.max(max_x as u16 + 1);
        extent.height = extent.height.max(max_y as u16 + 1);
    }
}

impl Consumer for Summary {
    fn events(&mut self, batch: Batch<'_>) {
        self.first_us = self.first_us.or(batch.first_us());
        self.last_us = batch.last_us().or(self.last_us);
        dispatch!(Level::new(), _simd => self.add(batch));
    }

    fn trigger(&mut self, trigger: Trigger) {
        self.trigger_sum_t_us += u128::from(trigger.t_us);
        if self.first_triggers.len() < Self::FIRST_TRIGGERS {
            self.first_triggers.push(trigger);
        }
        let Some(channel) = self.channels.get_mut(usize::from(trigger.channel)) else { return };
        channel.rising += u64::from(trigger.rising);
        channel.falling += u64::from(!trigger.rising);
        match channel.last.replace(trigger) {
            Some(last) if last.rising == trigger.rising => channel.repeated += 1,
            Some(last) if last.rising => {
                let length_us = trigger.t_us.saturating_sub(last.t_us);
                channel.pulses += 1;
                channel.shortest_pulse_us =
                    Some(channel.shortest_pulse_us.unwrap_or(u64::MAX).min(length_us));
                channel.longest_pulse_us = channel.longest_pulse_us.max(Some(length_us));
            }
            _ => {}
        }
    }
}
