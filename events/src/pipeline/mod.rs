//! The one path from a camera's bytes to a network's input.

mod line;
mod marked;
mod output;
mod rules;
mod schedule;
mod segmenter;
mod train;

use fearless_simd::{Level, dispatch};

use self::line::Line;
pub use self::output::{Bin, Counters, Damage, Segment, Sink, TriggerFaults};
pub use self::schedule::Schedule;
use self::schedule::Scheduled;
use self::segmenter::Segmenter;
use crate::binner::Binner;
use crate::decode::{Consumer, Decoder, Stream};
use crate::event::{Batch, Trigger};
use crate::recipe::{Recipe, RecipeError};
use crate::scanner::{Gap, Mark};
use crate::survey::Survey;

/// Decodes, filters, segments and bins. Only `new` allocates, and no result depends on how the bytes are cut.
#[derive(Debug)]
pub struct Pipeline {
    decoder: Decoder,
    level: Level,
    line: Line,
    segmenter: Segmenter,
}

impl Pipeline {
    /// Fails if the recipe is not valid or is for another sensor.
    pub fn new(stream: Stream, recipe: &Recipe) -> Result<Self, RecipeError> {
        recipe.check_sensor(stream.sensor)?;
        Ok(Self {
            decoder: Decoder::new(stream),
            level: Level::new(),
            line: Line::new(stream.main_channel),
            segmenter: Segmenter::new(Binner::new(recipe)?, stream.rhythm),
        })
    }

    /// Takes the next bytes of the stream.
    pub fn feed(&mut self, bytes: &[u8], sink: &mut dyn Sink) {
        let Self { decoder, level, line, segmenter } = self;
        decoder.feed(bytes, &mut Stages { level: *level, line, segmenter, sink });
    }

    /// As [`feed`](Self::feed), with the schedule's edges in place of the stream's own.
    pub fn feed_with_edges(&mut self, bytes: &[u8], schedule: &mut Schedule, sink: &mut dyn Sink) {
        let Self { decoder, level, line, segmenter } = self;
        segmenter.numbers_are_proved = true;
        decoder
            .feed(bytes, &mut Scheduled { schedule, next: Stages { level: *level, line, segmenter, sink } });
    }

    /// Gives no empty segment for a target whose edges never came. For a caller that numbers the segments itself.
    pub fn leave_out_unseen_targets(&mut self) {
        self.segmenter.stands_in = false;
    }

    /// Gives out a segment's last bin however short it is, if it has an event. No network could use that.
    pub fn keep_short_bins(&mut self) {
        self.segmenter.keeps_short_bins = true;
    }

    /// Maps the pages that only a doubtful edge needs now, for a thread that must not wait for them then.
    pub fn map_all_pages(&mut self) {
        self.line.map_pages();
    }

    /// Passes over shed bytes. Their edges and time still count, and each segment that they touch is damaged.
    pub fn skip(&mut self, gap: &Gap, sink: &mut dyn Sink) {
        let Some(resume) = gap.resume else { return };
        let Self { decoder, level, line, segmenter } = self;
        segmenter.start_gap();
        segmenter.counters.shed_events += gap.events();
        segmenter.counters.trigger_faults.lost_edges += gap.lost_edges;
        let mut stages = Stages { level: *level, line, segmenter, sink };
        for &mark in &gap.marks {
            match mark {
                Mark::Trigger(trigger) => stages.trigger(trigger),
                Mark::Jump { from_us, to_us } => stages.jump(from_us, to_us),
                Mark::Loss { until_us } => stages.loss(until_us),
            }
        }
        match resume.time_us {
            // The jumps that a full gap dropped are unknown, so the span cannot be walked.
            Some(t_us) if gap.is_full() => stages.jump(None, t_us),
            Some(t_us) => stages.time(t_us),
            None => {}
        }
        segmenter.end_gap(gap.last_event_us);
        decoder.resume(resume);
    }

    /// Ends the stream. A segment that is still open closes as `cut`.
    pub fn finish(&mut self, sink: &mut dyn Sink) {
        self.line.settle(&mut self.segmenter, sink);
        self.segmenter.cut(sink);
        self.segmenter.forget_line();
        self.segmenter.clock_us = None;
        self.segmenter.restart_markers();
        self.decoder.finish();
    }

    /// Ends the stream and expects a new one, with its own clock. Segment numbers and counters go on.
    pub fn restart(&mut self, stream: Stream, sink: &mut dyn Sink) -> Result<(), RecipeError> {
        self.recipe().check_sensor(stream.sensor)?;
        self.finish(sink);
        self.decoder.restart(stream);
        self.line.set_main_channel(stream.main_channel);
        self.segmenter.rhythm = stream.rhythm;
        self.segmenter.forget_line();
        Ok(())
    }

    /// Changes the recipe now if no segment is open, and otherwise as soon as it closes.
    /// [`Sink::swapped`] marks the moment.
    ///
    /// Returns the binner unused if it is for another sensor, or if an earlier one is still waiting.
    pub fn swap(&mut self, binner: Box<Binner>, sink: &mut dyn Sink) -> Result<(), Box<Binner>> {
        if binner.recipe().sensor != self.recipe().sensor || self.segmenter.next_binner.is_some() {
            return Err(binner);
        }
        self.segmenter.next_binner = Some(binner);
        self.segmenter.swap_if_free(sink);
        if let Some(t_us) = self.segmenter.clock_us {
            self.segmenter.start_timer(t_us, sink);
        }
        Ok(())
    }

    /// Takes back the binner of a swap that is still waiting.
    pub fn cancel_swap(&mut self) -> Option<Box<Binner>> {
        self.segmenter.next_binner.take()
    }

    /// Starts, exchanges or stops the survey of the whole sensor, and returns the one that was running.
    pub fn replace_survey(&mut self, survey: Option<Box<Survey>>) -> Option<Box<Survey>> {
        std::mem::replace(&mut self.segmenter.survey, survey)
    }

    /// The recipe in use.
    pub fn recipe(&self) -> &Recipe {
        self.segmenter.binner.recipe()
    }

    pub fn in_segment(&self) -> bool {
        self.segmenter.in_segment()
    }

    /// The sensor's time, once the stream has given one.
    pub fn time_us(&self) -> Option<u64> {
        self.segmenter.clock_us
    }

    pub fn counters(&self) -> Counters {
        Counters { defects: self.decoder.defects(), ..self.segmenter.counters }
    }
}

/// What follows the decoder, for the length of one call.
struct Stages<'a> {
    level: Level,
    line: &'a mut Line,
    segmenter: &'a mut Segmenter,
    sink: &'a mut dyn Sink,
}

impl Consumer for Stages<'_> {
    fn events(&mut self, batch: Batch<'_>) {
        dispatch!(self.level, _simd => {
            self.segmenter.counters.events += batch.len() as u64;
            self.segmenter.counters.on_events += batch.on_count();
            self.line.events(batch, self.segmenter, self.sink);
        });
    }

    fn trigger(&mut self, trigger: Trigger) {
        self.line.trigger(trigger, self.segmenter, self.sink);
    }

    fn time(&mut self, t_us: u64) {
        self.line.time(t_us, self.segmenter, self.sink);
    }

    fn jump(&mut self, from_us: Option<u64>, to_us: u64) {
        self.line.settle(self.segmenter, self.sink);
        self.segmenter.jump(from_us, to_us, self.sink);
    }

    fn loss(&mut self, until_us: u64) {
        self.line.loss(until_us, self.segmenter);
    }
}
