//! What a camera says about the events that it has dropped.
//!
//! With event rate control, it reports five thousand times a second how many events went in, and how many came out.
//! An overflow in its readout has markers of its own.

/// The subtypes of monitoring words.
const EVENTS_IN: u16 = 0x014;
const EVENTS_OUT: u16 = 0x016;
const DROP_MARKERS: [u16; 3] = [0xED6, 0xED8, DROP_MARKER];
pub(super) const DROP_MARKER: u16 = 0xEDA;
const COUNT: u32 = (1 << 22) - 1;

/// EVT3's type for a monitoring word.
const OTHER: u16 = 0xE000;
/// EVT3 sends the two counts together, each as a subtype and three words of 12, 12 and 4 bits.
const RECORD_WORDS: usize = 8;

/// A camera's report that it has dropped events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dropped {
    Events(u64),
    Uncounted,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Monitor {
    /// EVT2: the subtype whose value comes next, and the count of events that went in.
    subtype: u16,
    events_in: Option<u32>,
    /// EVT3: the last words of the stream.
    history: [[u8; 2]; RECORD_WORDS - 1],
}

fn shortfall(events_in: u32, events_out: u32) -> Option<Dropped> {
    let dropped = (events_in & COUNT).saturating_sub(events_out & COUNT);
    (dropped > 0).then_some(Dropped::Events(dropped.into()))
}

impl Monitor {
    /// A monitoring word of EVT2 or EVT2.1.
    pub fn announce(&mut self, subtype: u16) -> Option<Dropped> {
        self.subtype = subtype;
        DROP_MARKERS.contains(&subtype).then_some(Dropped::Uncounted)
    }

    /// The value that follows it.
    pub fn value(&mut self, value: u32) -> Option<Dropped> {
        match std::mem::take(&mut self.subtype) {
            EVENTS_IN => self.events_in = Some(value),
            EVENTS_OUT => return shortfall(self.events_in.take()?, value),
            _ => {}
        }
        None
    }

    /// The first report among EVT3's next `words`, and how many words that takes.
    #[inline(always)]
    pub fn find(&self, words: &[[u8; 2]]) -> Option<(usize, Dropped)> {
        const BEFORE: usize = RECORD_WORDS - 1;
        const STRIDE: usize = 64;
        let first_among = |words: &[[u8; 2]]| (1..).zip(words.windows(RECORD_WORDS)).find_map(report);
        let (head, _) = words.split_at(words.len().min(BEFORE));
        let mut joined = [[0; 2]; 2 * BEFORE];
        joined[..BEFORE].copy_from_slice(&self.history);
        joined[BEFORE..][..head.len()].copy_from_slice(head);
        if let found @ Some(_) = first_among(&joined[..BEFORE + head.len()]) {
            return found;
        }
        for start in (0..words.len()).step_by(STRIDE) {
            let stretch = &words[start..words.len().min(start + BEFORE + STRIDE)];
            // Without a branch, so that it takes whole vectors.
            let may_report = <&[_; BEFORE + STRIDE]>::try_from(stretch).map_or(true, |stretch| {
                (0..STRIDE).fold(false, |any, at| {
                    let word = |offset: usize| u16::from_le_bytes(stretch[at + offset]);
                    let differ = (word(1) ^ word(5)) | (word(2) ^ word(6)) != 0;
                    any | (word(4) == OTHER | EVENTS_OUT) & differ | (word(7) & 0xFFF0 == OTHER | 0xED0)
                })
            });
            if may_report && let Some((count, dropped)) = first_among(stretch) {
                return Some((start + BEFORE + count, dropped));
            }
        }
        None
    }

    /// Notes EVT3 words that have been decoded.
    pub fn remember(&mut self, words: &[[u8; 2]]) {
        let count = words.len().min(self.history.len());
        self.history.rotate_left(count);
        self.history[RECORD_WORDS - 1 - count..].copy_from_slice(&words[words.len() - count..]);
    }
}

/// The report that ends with the last word of `record`, if one does.
fn report((count, record): (usize, &[[u8; 2]])) -> Option<(usize, Dropped)> {
    let word = |at: usize| u16::from_le_bytes(record[at]);
    let value = |at: usize| {
        let continued = word(at) >> 12 == 0xF && word(at + 1) >> 12 == 0xF;
        continued.then(|| u32::from(word(at) & 0xFFF) | u32::from(word(at + 1) & 0xFFF) << 12)
    };
    if DROP_MARKERS.contains(&(word(7) ^ OTHER)) {
        Some((count, Dropped::Uncounted))
    } else if word(0) == OTHER | EVENTS_IN && word(4) == OTHER | EVENTS_OUT {
        Some((count, shortfall(value(1)?, value(5)?)?))
    } else {
        None
    }
}
