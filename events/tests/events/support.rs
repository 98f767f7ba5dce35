//! Builds streams, and collects what comes of them.

use std::io::Cursor;

use goldeye_events::{
    Batch, Bin, Binner, Consumer, Counters, Decoder, Defects, Encoding, Event, Evt2Writer, FormatError,
    Header, Input, Pipeline, Reader, Recipe, Region, Segment, Sink, Size, Source, Stream, Trigger,
};
use proptest::test_runner::{Config, RngSeed};
use rand::prelude::*;

pub const VGA: Size = Size { width: 640, height: 480 };
pub const SMALL: Size = Size { width: 12, height: 10 };

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item {
    Event(Event),
    Edge(Trigger),
    Time(u64),
}

impl Item {
    pub fn t_us(&self) -> u64 {
        let (Self::Event(Event { t_us, .. }) | Self::Edge(Trigger { t_us, .. }) | Self::Time(t_us)) = *self;
        t_us
    }
}

pub fn event(x: u16, y: u16, p: u8, t_us: u64) -> Item {
    Item::Event(Event { t_us, x, y, on: p == 1 })
}

pub fn edge(channel: u8, value: u8, t_us: u64) -> Item {
    Item::Edge(Trigger { t_us, channel, rising: value == 1 })
}

pub fn rise(t_us: u64) -> Item {
    edge(0, 1, t_us)
}

pub fn fall(t_us: u64) -> Item {
    edge(0, 0, t_us)
}

pub fn evt2(items: &[Item]) -> Vec<u8> {
    let mut writer = Evt2Writer::new();
    let mut bytes = Vec::new();
    for &item in items {
        match item {
            Item::Event(event) => writer.event(&mut bytes, event),
            Item::Edge(trigger) => writer.trigger(&mut bytes, trigger),
            Item::Time(t_us) => writer.time(&mut bytes, t_us),
        }
    }
    bytes
}

/// EVT3 as a Gen3.1 sends it, with repeated high words and, by chance, monitoring words and vectors.
pub fn evt3(items: &[Item], rng: &mut StdRng) -> Vec<u8> {
    let mut words = Vec::new();
    let mut last_us = None;
    let mut row = None;
    for &item in items {
        let t_us = item.t_us();
        if last_us.map(|last_us| last_us >> 12) != Some(t_us >> 12) || rng.random_bool(0.2) {
            words.push(0x8000 | (t_us >> 12) as u16 & 0xFFF);
        }
        if last_us.replace(t_us) != Some(t_us) {
            words.push(0x6000 | t_us as u16 & 0xFFF);
        }
        if rng.random_bool(0.02) {
            words.extend([0xE014, 0xF00D, 0x7000]);
        }
        match item {
            Item::Event(Event { x, y, on, .. }) => {
                words.extend((row.replace(y) != Some(y)).then_some(y));
                let polarity = u16::from(on) << 11;
                let mask = 1_u32 << (x % 32);
                if rng.random_bool(0.9) {
                    words.push(0x2000 | polarity | x);
                } else {
                    let part = |shift: u32| (mask >> shift) as u16 & 0xFFF;
                    words.extend([
                        0x3000 | polarity | x & !31,
                        0x4000 | part(0),
                        0x4000 | part(12),
                        0x5000 | part(24),
                    ]);
                }
            }
            Item::Edge(edge) => words.push(0xA000 | u16::from(edge.channel) << 8 | u16::from(edge.rising)),
            Item::Time(_) => {}
        }
    }
    words.into_iter().flat_map(u16::to_le_bytes).collect()
}

/// The words of a source that tells the time every `beat_us`, events or none.
pub fn paced(encoding: Encoding, beat_us: u64, items: &[Item]) -> Vec<u8> {
    use goldeye_events::evt2::{cd_word, time_high_word, trigger_word};
    let mut bytes = Vec::new();
    let mut next_us = items[0].t_us() - items[0].t_us() % beat_us;
    for item in items {
        let beats = (next_us..=item.t_us()).step_by(beat_us as usize).map(Item::Time);
        for item in beats.chain([*item].into_iter().filter(|item| !matches!(item, Item::Time(_)))) {
            let low = 0x6000 | item.t_us() as u16 & 0xFFF;
            let (evt3, evt2, mask) = match item {
                Item::Time(t_us) => {
                    next_us = t_us + beat_us;
                    (vec![0x8000 | (t_us >> 12) as u16 & 0xFFF], time_high_word(t_us), 0)
                }
                Item::Edge(Trigger { t_us, channel, rising }) => (
                    vec![low, 0xA000 | u16::from(channel) << 8 | u16::from(rising)],
                    trigger_word(channel, rising, t_us),
                    0,
                ),
                Item::Event(Event { t_us, x, y, on }) => {
                    let base = if encoding == Encoding::Evt2 { x } else { x & !31 };
                    (
                        vec![low, y, 0x2000 | u16::from(on) << 11 | x],
                        cd_word(base, y, on, t_us),
                        1_u32 << (x - base),
                    )
                }
            };
            match encoding {
                Encoding::Evt2 => bytes.extend(evt2.to_le_bytes()),
                Encoding::Evt21 { legacy: true } => bytes.extend([evt2, mask].map(u32::to_le_bytes).concat()),
                Encoding::Evt21 { legacy: false } => {
                    bytes.extend([mask, evt2].map(u32::to_le_bytes).concat())
                }
                Encoding::Evt3 => bytes.extend(evt3.into_iter().flat_map(u16::to_le_bytes)),
            }
        }
    }
    bytes
}

/// Little-endian bytes of words or bytes written in hexadecimal.
pub fn hex(words: &str) -> Vec<u8> {
    let bytes = |word: &str| u64::from_str_radix(word, 16).unwrap().to_le_bytes()[..word.len() / 2].to_vec();
    words.split_whitespace().flat_map(bytes).collect()
}

/// Events on the small sensor in time order, with edges on channel 0 now and then.
pub fn scene(rng: &mut StdRng, start_us: u64, count: usize) -> Vec<Item> {
    let mut t_us = start_us;
    let mut high = false;
    let mut item = |_| {
        t_us += [0, 0, 1, 2, 7, rng.random_range(0..200)].choose(rng).unwrap();
        match rng.random_range(0..200) {
            0..3 => {
                high ^= rng.random_bool(0.95);
                edge(0, high.into(), t_us)
            }
            3..8 => Item::Time(t_us),
            _ => event(
                rng.random_range(0..SMALL.width),
                rng.random_range(0..SMALL.height),
                rng.random_range(0..2),
                t_us,
            ),
        }
    };
    (0..count).map(&mut item).collect()
}

pub fn without_time_words(items: &[Item]) -> Vec<Item> {
    items.iter().copied().filter(|item| !matches!(item, Item::Time(_))).collect()
}

/// Cuts bytes into blocks of very different lengths.
pub fn cut<'a>(mut bytes: &'a [u8], rng: &mut StdRng) -> Vec<&'a [u8]> {
    let longest = *[1, 7, 100, 5000].choose(rng).unwrap();
    let mut blocks = Vec::new();
    while !bytes.is_empty() {
        blocks.push(bytes.split_off(..rng.random_range(0..=longest).min(bytes.len())).unwrap());
    }
    blocks
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Decoded {
    pub items: Vec<Item>,
    pub jumps: Vec<(Option<u64>, u64)>,
    pub losses: Vec<(usize, u64)>,
    pub defects: Defects,
}

impl Consumer for Decoded {
    fn events(&mut self, batch: Batch<'_>) {
        self.items.extend(batch.iter().map(Item::Event));
    }

    fn trigger(&mut self, trigger: Trigger) {
        self.items.push(Item::Edge(trigger));
    }

    fn loss(&mut self, until_us: u64) {
        self.losses.push((self.items.len(), until_us));
    }

    fn jump(&mut self, from_us: Option<u64>, to_us: u64) {
        self.jumps.push((from_us, to_us));
    }
}

pub fn decode(mut decoder: Decoder, blocks: &[&[u8]]) -> Decoded {
    let mut decoded = Decoded::default();
    blocks.iter().for_each(|block| decoder.feed(block, &mut decoded));
    decoder.finish();
    Decoded { defects: decoder.defects(), ..decoded }
}

pub fn pipe(bytes: impl AsRef<[u8]>) -> Input {
    Input::Pipe(Box::new(Cursor::new(bytes.as_ref().to_vec())))
}

pub fn file(bytes: &[u8]) -> Input {
    use std::io::{Seek, Write};
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    file.rewind().unwrap();
    Input::File(file)
}

pub fn drain(mut reader: Reader) -> Result<Decoded, FormatError> {
    let mut bytes = Vec::new();
    let mut block = [0; 1000];
    while let len @ 1.. = reader.read(&mut block)? {
        bytes.extend(&block[..len]);
    }
    let mut decoded = decode(Decoder::new(reader.stream()), &[&bytes]);
    decoded.defects.truncated_bytes += reader.truncated_bytes();
    Ok(decoded)
}

pub fn read(input: Input) -> Result<Decoded, FormatError> {
    drain(Source::new(input)?.into_reader(None)?)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output {
    Open(u64, u64),
    Bin { step: u64, t_us: u64, counts: Vec<u32> },
    Close(Segment),
    Swapped,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Log {
    pub outputs: Vec<Output>,
    pub edges: Vec<Trigger>,
    pub counters: Counters,
}

impl Sink for Log {
    fn open(&mut self, segment: u64, t_us: u64) {
        self.outputs.push(Output::Open(segment, t_us));
    }

    fn bin(&mut self, bin: &Bin<'_>) {
        if let Some(mut lit) = bin.lit.map(<[u32]>::to_vec) {
            lit.sort_unstable();
            let not_zero = (0..).zip(bin.counts).filter(|(_, count)| **count > 0).map(|(index, _)| index);
            assert_eq!(lit, not_zero.collect::<Vec<u32>>());
        }
        self.outputs.push(Output::Bin { step: bin.step, t_us: bin.t_us, counts: bin.counts.to_vec() });
    }

    fn close(&mut self, segment: &Segment) {
        self.outputs.push(Output::Close(*segment));
    }

    fn swapped(&mut self, _: Box<Binner>) {
        self.outputs.push(Output::Swapped);
    }

    fn edge(&mut self, trigger: Trigger) {
        self.edges.push(trigger);
    }
}

impl Log {
    pub fn bins(&self) -> impl Iterator<Item = (u64, &[u32])> {
        self.outputs.iter().filter_map(|output| match output {
            Output::Bin { t_us, counts, .. } => Some((*t_us, &counts[..])),
            _ => None,
        })
    }

    pub fn totals(&self) -> Vec<u32> {
        self.bins().map(|(_, counts)| counts.iter().sum()).collect()
    }

    pub fn segments(&self) -> Vec<Segment> {
        let closed =
            |output: &Output| if let Output::Close(segment) = output { Some(*segment) } else { None };
        self.outputs.iter().filter_map(closed).collect()
    }

    /// The start and the bins of each segment that is not marked.
    pub fn sound_segments(&self) -> Vec<(u64, Vec<Output>)> {
        let each = self.outputs.split_inclusive(|output| matches!(output, Output::Close(_)));
        let sound = each.filter_map(|outputs| match outputs {
            [_, bins @ .., Output::Close(segment)] if !segment.damage.any() => {
                Some((segment.start_us, bins.to_vec()))
            }
            _ => None,
        });
        sound.collect()
    }

    /// Each segment's start, end, steps and damage.
    pub fn spans(&self) -> Vec<String> {
        let span =
            |s: &Segment| format!("{}-{} x{} {}", s.start_us, s.end_us, s.steps, s.damage).trim().into();
        self.segments().iter().map(span).collect()
    }
}

/// One cell over the whole sensor, in bins of 1 ms.
pub fn one_cell(sensor: Size) -> Recipe {
    Recipe::new(sensor, Region::whole(sensor), Size { width: 1, height: 1 }, 1000)
}

pub fn pipeline(encoding: Encoding, recipe: &Recipe) -> Pipeline {
    Pipeline::new(Stream::new(encoding, recipe.sensor), recipe).unwrap()
}

pub fn run_blocks(encoding: Encoding, recipe: &Recipe, blocks: &[&[u8]]) -> Log {
    run_stream(Stream::new(encoding, recipe.sensor), recipe, blocks)
}

pub fn preview(raw: &[u8]) -> Stream {
    Source::new(pipe(raw)).unwrap().into_reader(None).unwrap().preview().unwrap()
}

/// Runs a RAW file, whose start has been looked at beforehand.
pub fn run_file(recipe: &Recipe, raw: &[u8]) -> Log {
    let mut words = raw;
    Header::read(&mut words).unwrap();
    run_stream(preview(raw), recipe, &[words])
}

/// Runs a RAW file as it comes.
pub fn run_pipe(recipe: &Recipe, mut raw: &[u8]) -> Log {
    let stream = Header::read(&mut raw).unwrap().0.stream().unwrap();
    run_stream(stream, recipe, &[raw])
}

fn run_stream(stream: Stream, recipe: &Recipe, blocks: &[&[u8]]) -> Log {
    let mut pipeline = Pipeline::new(stream, recipe).unwrap();
    let mut log = Log::default();
    blocks.iter().for_each(|block| pipeline.feed(block, &mut log));
    pipeline.finish(&mut log);
    Log { counters: pipeline.counters(), ..log }
}

pub fn run(recipe: &Recipe, items: &[Item]) -> Log {
    run_blocks(Encoding::Evt2, recipe, &[&evt2(items)])
}
