//! Times decoding and the whole pipeline on one core, from memory.
//!
//! `cargo run --release -p goldeye-events --example decode_speed [RAW FILE...]`
//!
//! Without files it makes the stream of a saturated Gen3.1: 50 million events a second at random pixels.

use std::error::Error;
use std::fs::File;
use std::hint::black_box;
use std::io::{BufReader, Read};
use std::time::{Duration, Instant};

use goldeye_events::{
    AntiFlicker, Bin, Contrast, Decoder, Downsampling, Encoding, Event, Evt2Writer, Filters, Header,
    Pipeline, Recipe, Region, Segments, Sink, Size, Stream, Summary,
};
use rand::prelude::*;

const VGA: Size = Size { width: 640, height: 480 };
const BLOCK_BYTES: usize = 128 << 10;

struct Discard;

impl Sink for Discard {
    fn bin(&mut self, bin: &Bin<'_>) {
        black_box(bin);
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("{:>9} {:>9} {:>9}  million events/s", "decode", "bins", "filtered");
    let paths: Vec<String> = std::env::args().skip(1).collect();
    if paths.is_empty() {
        for region in [Region { x: 256, y: 176, width: 128, height: 128 }, Region::whole(VGA)] {
            let name = format!("saturated EVT2, all in a region of {}", region.size());
            report(&name, Stream::new(Encoding::Evt2, VGA), region, &saturated(region))?;
        }
    }
    for path in paths {
        let mut file = BufReader::new(File::open(&path)?);
        let (header, mut bytes) = Header::read(&mut file)?;
        file.read_to_end(&mut bytes)?;
        let stream = header.stream()?;
        report(&path, stream, Region::whole(stream.sensor), &bytes)?;
    }
    Ok(())
}

fn saturated(region: Region) -> Vec<u8> {
    let mut rng = SmallRng::seed_from_u64(0);
    let mut writer = Evt2Writer::new();
    let mut bytes = Vec::new();
    for index in 0..20_000_000 {
        let x = region.x + rng.random_range(0..region.width);
        let y = region.y + rng.random_range(0..region.height);
        writer.event(&mut bytes, Event { t_us: index / 50, x, y, on: rng.random() });
    }
    bytes
}

fn report(name: &str, stream: Stream, region: Region, bytes: &[u8]) -> Result<(), Box<dyn Error>> {
    let decode = rate(|| {
        let mut decoder = Decoder::new(stream);
        let mut summary = Summary::default();
        let start = Instant::now();
        bytes.chunks(BLOCK_BYTES).for_each(|block| decoder.feed(block, &mut summary));
        Ok((black_box(summary).events, start.elapsed()))
    })?;
    let grid = Size { width: region.width.min(64), height: region.height.min(64) };
    let mut plain = Recipe::new(stream.sensor, region, grid, 10_000);
    plain.trigger.segments = Segments::Timer { duration_us: 180_000 };
    let filters = Filters {
        hot_pixels: vec![[region.x, region.y]],
        activity_us: Some(10_000),
        contrast: Some(Contrast { threshold_us: 10_000, cut_trail: false }),
        anti_flicker: Some(AntiFlicker { min_hz: 70, max_hz: 130, periods: 7 }),
    };
    let filtered =
        Recipe { filters, downsampling: Downsampling::InsectEye { threshold: 2 }, ..plain.clone() };
    let to_bins = |recipe: &Recipe| {
        rate(|| {
            let mut pipeline = Pipeline::new(stream, recipe)?;
            let start = Instant::now();
            bytes.chunks(BLOCK_BYTES).for_each(|block| pipeline.feed(block, &mut Discard));
            Ok((pipeline.counters().events, start.elapsed()))
        })
    };
    println!("{decode:>9.0} {:>9.0} {:>9.0}  {name}", to_bins(&plain)?, to_bins(&filtered)?);
    Ok(())
}

/// The median of seven runs, in millions of events a second.
fn rate(mut run: impl FnMut() -> Result<(u64, Duration), Box<dyn Error>>) -> Result<f64, Box<dyn Error>> {
    let rates = (0..7).map(|_| run().map(|(events, time)| events as f64 / time.as_secs_f64() / 1e6));
    let mut rates = rates.collect::<Result<Vec<f64>, _>>()?;
    rates.sort_by(f64::total_cmp);
    Ok(rates[rates.len() / 2])
}
