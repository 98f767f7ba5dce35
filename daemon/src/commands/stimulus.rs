//! `goldeye stimulus`: the pictures for a display, with their labels and a manifest.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::value_parser;
use goldeye_events::{MARKER_FRAME_US, MARKER_NUMBERS, Size};
use goldeye_lab::stimulus::{
    self, Batch, Device, GRID_SIDE, MAX_DISPLAY_SIDE, Manifest, Pattern, Screen, VERSION,
};
use goldeye_optics::{Geometry, Settings, TILE, TileFormat, Walk};
use goldeye_options::TileArgs;
use serde::de::DeserializeOwned;

use crate::progress::{self, Stderr, say};

/// Three digits number a batch.
const MAX_BATCHES: usize = 1000;
/// Three digits number the pictures of a target too.
const MAX_PICTURES: usize = 1000;
const DEFAULT_BATCH: usize = 500;
const DEFAULT_COUNT: usize = 2000;
const GRID_PASSES: usize = 8;
const BLINK_US: u32 = 100_000;

/// Makes the frames for a DMD or an E-ink display, with their labels; also a dot grid and an alignment target.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The folder to make
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
    /// move: each target jumps about at random. fade: it fades in and out. grid: a dot visits a 5 x 5 grid, for
    /// `goldeye calibrate`. blink: a letter F blinks, for alignment [default: move; on E-ink, fade]
    #[arg(long, value_parser = word::<Pattern>(&["move", "fade", "grid", "blink"]))]
    pattern: Option<Pattern>,
    /// dmd: 1-bit PNG, white on black, also for a monitor. eink: 8-bit PNG, black on white. For DMDs in pattern mode,
    /// dlpc900: 1-bit BMP, 400 to a batch. dlp4500: 1-bit BMP for pixels that are not square. vialux: an array
    #[arg(long, default_value = "dmd", value_parser = word::<Device>(&["dmd", "eink", "dlpc900", "dlp4500", "vialux"]))]
    display: Device,
    /// The display's size in pixels [default: 1024x768; dlpc900 1920x1080; dlp4500 912x1140]
    #[arg(long, value_name = "WIDTHxHEIGHT", value_parser = display_size)]
    size: Option<Size>,
    /// Blink a dot before and after each target, so that a recording needs no trigger line
    #[arg(long)]
    markers: bool,
    /// The length of the display's shorter side, where its image meets the medium. Every length, and every track
    /// in millimetres, is by this measure
    #[arg(long, value_name = "MM", default_value_t = 64.0)]
    field_mm: f64,
    /// An IDX file, an .npy file, a folder of pictures, or `shapes` or `shapes:SEED` for generated ones
    /// [default: the 500 demo digits]
    #[arg(long, value_name = "PATH")]
    targets: Option<PathBuf>,
    #[command(flatten)]
    tile: TileArgs,
    /// Index of the first target
    #[arg(long, value_name = "N", default_value_t = 0)]
    first: usize,
    /// How many targets, starting over at the end of the set [default: 2000, or all that are left; 8 passes of the
    /// grid; 1 of blink]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    count: Option<u32>,
    /// Targets in a batch, which is recorded in one go [default: 500; dlpc900: as many as 400 pictures hold]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000))]
    batch_size: Option<u32>,
    /// Frames for each target [default: 18; the grid has 25]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(2..=1000))]
    frames: Option<u32>,
    /// How long each frame is to be shown; it is only noted in the manifest [default: 10000; on E-ink 22000; for
    /// blink 100000]
    #[arg(long, value_name = "US", value_parser = value_parser!(u32).range(100..=1_000_000))]
    frame_us: Option<u32>,
    /// The width of a target's tile; a dot is half as wide [default: 28/64 of the field; on E-ink 42/64]
    #[arg(long, value_name = "MM")]
    tile_mm: Option<f64>,
    /// How far the tile's centre strays from the display's, in x and in y [default: 10/64 of the field]
    #[arg(long, value_name = "MM")]
    range_mm: Option<f64>,
    /// The shortest jump between two frames [default: 1/64 of the field]
    #[arg(long, value_name = "MM")]
    min_jump_mm: Option<f64>,
    /// The longest jump between two frames [default: 6/64 of the field]
    #[arg(long, value_name = "MM")]
    max_jump_mm: Option<f64>,
    /// How far the target keeps its course: 0 jumps in any direction, 0.9 is a smooth path and 1 a straight one
    #[arg(long, value_name = "SHARE", default_value_t = 0.0)]
    smoothness: f64,
    /// Fixes the paths
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Replace an earlier stimulus in OUT. Other files there are kept
    #[arg(long)]
    force: bool,
}

/// An option that is spelt as in the manifest.
fn word<T: DeserializeOwned + Clone + Send + Sync + 'static>(
    words: &[&'static str],
) -> impl TypedValueParser<Value = T> + use<T> {
    PossibleValuesParser::new(words.to_vec()).try_map(|word| serde_json::from_value::<T>(word.into()))
}

/// A display may be larger than a sensor.
fn display_size(text: &str) -> Result<Size, String> {
    let side =
        |side: &str| side.trim().parse().ok().filter(|side| (TILE as u16..=MAX_DISPLAY_SIDE).contains(side));
    let size =
        text.split_once(['x', 'X', ',']).and_then(|(w, h)| Some(Size { width: side(w)?, height: side(h)? }));
    size.ok_or(format!("expected WIDTHxHEIGHT, each from {TILE} to {MAX_DISPLAY_SIDE}, such as 1920x1080"))
}

impl Args {
    /// The virtual bench's proportions, changed by the options.
    fn layout(&self, bench: &Settings, pattern: Pattern, tile: TileFormat) -> Result<(Screen, Walk)> {
        let field_mm = self.field_mm;
        ensure!(
            (0.01..=10_000.0).contains(&field_mm),
            "--field-mm must be from 0.01 to 10000, not {field_mm}"
        );
        let length =
            |given: Option<f64>, usual: f64| given.unwrap_or(usual * field_mm / bench.region_mm()[0]);
        let tile_mm = length(self.tile_mm, bench.tile_mm);
        let moving = Settings::default();
        let walk = Walk {
            range_mm: length(self.range_mm, moving.range_mm),
            min_jump_mm: length(self.min_jump_mm, moving.min_jump_mm),
            max_jump_mm: length(self.max_jump_mm, moving.max_jump_mm),
            smoothness: self.smoothness,
        };
        ensure!((0.0..=1.0).contains(&walk.smoothness), "--smoothness must be from 0 to 1");
        ensure!(
            (0.0..=walk.max_jump_mm).contains(&walk.min_jump_mm) && walk.max_jump_mm <= field_mm,
            "the jumps must be from 0 to --field-mm, and --min-jump-mm at most --max-jump-mm"
        );
        let moves = matches!(pattern, Pattern::Move | Pattern::Grid);
        ensure!(
            walk.range_mm >= 0.0 && tile_mm + if moves { 2.0 * walk.range_mm } else { 0.0 } <= field_mm,
            "a tile of {tile_mm} mm that strays by {} mm does not stay on a field of {field_mm} mm; lower --tile-mm \
             or --range-mm",
            walk.range_mm
        );
        let size = self.size.unwrap_or(self.display.usual_size());
        let mut screen = Screen { device: self.display, size, field_mm, tile_pixels: 0 };
        screen.tile_pixels = (tile_mm / screen.pixel_mm()).round() as u16;
        ensure!(
            usize::from(screen.tile_pixels) >= tile.size,
            "the tile would be {} of the display's pixels wide, and a target has {}; raise --tile-mm",
            screen.tile_pixels,
            tile.size
        );
        Ok((screen, walk))
    }

    /// The targets in a batch, within what the display, the markers and the files' names allow.
    fn batch_size(&self, manifest: &Manifest, count: usize) -> Result<usize> {
        let pictures = manifest.pictures();
        let room = self.display.most_pictures();
        let most = room.unwrap_or(MAX_PICTURES);
        ensure!(
            pictures <= most,
            "a target would take {pictures} pictures, and may take {most}; lower --frames"
        );
        let fitting = room.map(|room| room / pictures);
        let size = self.batch_size.map(|size| size as usize).or(fitting).unwrap_or(DEFAULT_BATCH);
        if let Some(fitting) = fitting {
            ensure!(
                size.min(count) <= fitting,
                "the display takes {most} pictures at a time, which hold {fitting} targets; lower --batch-size"
            );
        }
        if self.markers {
            ensure!(
                size.min(count) <= MARKER_NUMBERS.into(),
                "markers number {MARKER_NUMBERS} targets in a batch; lower --batch-size"
            );
            ensure!(
                MARKER_FRAME_US.contains(&manifest.frame_us),
                "markers are read in frames of 1000 to 125000 us; change --frame-us"
            );
        }
        let remedy = if fitting == Some(size) { "lower --count" } else { "raise --batch-size" };
        ensure!(count.div_ceil(size) <= MAX_BATCHES, "that is over {MAX_BATCHES} batches; {remedy}");
        Ok(size)
    }
}

pub fn run(args: Args) -> Result<()> {
    let (bench, usual_pattern) = match args.display {
        Device::Eink => (Settings::new(Geometry::Reflection), Pattern::Fade),
        _ => (Settings::new(Geometry::Transmission), Pattern::Move),
    };
    let pattern = args.pattern.unwrap_or(usual_pattern);
    let own = pattern.target().map(|_| ("this pattern", TileFormat::default()));
    let tile = args.tile.changes().format(own)?;
    let (screen, walk) = args.layout(&bench, pattern, tile)?;
    let targets = match pattern.target() {
        Some(target) => {
            ensure!(args.targets.is_none(), "this pattern has a target of its own; leave out --targets");
            vec![target]
        }
        None => goldeye_lab::targets::load(args.targets.as_deref(), tile, &Stderr)?.to_vec(),
    };
    ensure!(args.first < targets.len(), "--first must be below {}, the number of targets", targets.len());
    ensure!(
        pattern != Pattern::Grid || args.frames.is_none(),
        "the grid has a frame for each dot; leave out --frames"
    );
    let (count, frames, frame_us) = match pattern {
        Pattern::Grid => (GRID_PASSES, (GRID_SIDE * GRID_SIDE) as u32, bench.frame_us),
        Pattern::Blink => (1, bench.frames, BLINK_US),
        Pattern::Move | Pattern::Fade => {
            (DEFAULT_COUNT.min(targets.len() - args.first), bench.frames, bench.frame_us)
        }
    };
    let count = args.count.map_or(count, |count| count as usize);
    let mut manifest = Manifest {
        version: VERSION,
        pattern,
        screen,
        tile,
        frames: args.frames.unwrap_or(frames),
        frame_us: args.frame_us.unwrap_or(frame_us),
        markers: args.markers,
        seed: args.seed,
        batches: Vec::new(),
    };
    let size = args.batch_size(&manifest, count)?;
    let batch = |index: usize| Batch {
        name: format!("batch-{index:03}"),
        first_target: (args.first + index * size) % targets.len(),
        segments: size.min(count - index * size),
    };
    manifest.batches = (0..count.div_ceil(size)).map(batch).collect();
    progress::catch_signals()?;
    let targets = &targets[..targets.len().min(args.first + count)];
    let is_shown = |index: &usize| (index + targets.len() - args.first) % targets.len() < count;
    let blank: Vec<usize> =
        (0..targets.len()).filter(is_shown).filter(|&index| targets[index].area() == 0).collect();
    if let Some(first) = blank.first() {
        say!(
            "{} of the targets will show nothing, as their images are evenly dark; the first is target {first}",
            blank.len()
        );
    }
    stimulus::write(&args.out, &manifest, (targets, args.first), &walk, args.force, &Stderr)?;
    say!(
        "wrote {}: {count} segments of {} frames in {} batches, at {} pixels; the tile is {:.1} mm of a field of {} mm",
        args.out.display(),
        manifest.frames,
        manifest.batches.len(),
        screen.size,
        screen.tile_mm(),
        screen.field_mm
    );
    Ok(())
}
