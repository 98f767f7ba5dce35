//! `goldeye speckle simulate`: frames from the diffuser bench, with the objects that made them.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use goldeye_io::output::{self, Output};
use goldeye_lab::npy;
use goldeye_optics::waves::{Object, Place, Screen, Setup, Simulator, nth_target};
use goldeye_optics::{TILE, Target};
use rayon::prelude::*;

use super::description::{self, Description};
use super::setup_args::SetupArgs;
use super::shifts;
use crate::progress::{self, Meter};
use crate::stdout;

const SCREENS: &str = "screens.npy";
const DEFAULT_COUNT: usize = 500;
/// The most that one run writes.
const MAX_BYTES: f64 = (1u64 << 37) as f64;
/// Frames are made on all threads, about this many pixels at a time, and then written in order.
const BATCH_PIXELS: usize = 1 << 20;
const MAX_BATCH: usize = 256;

/// Simulates what a camera sees of targets behind a diffuser, by wave optics.
///
/// The folder gets speckles.npy, objects.npy, frames.csv and simulation.json, which `speckle train`,
/// `reconstruct` and `correlate` read.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The folder to write
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
    /// An IDX file, an .npy file or a folder of pictures [default: the 500 demo digits]
    #[arg(long, value_name = "PATH")]
    targets: Option<PathBuf>,
    /// Index of the first target
    #[arg(long, value_name = "N", default_value_t = 0)]
    first: usize,
    /// Index of the last target that may be used, to keep the rest for a test [default: the set's last]
    #[arg(long, value_name = "N")]
    last: Option<usize>,
    /// Frames at each shift. Past the last target come distorted copies [default: 500, or all that are left]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    count: Option<u32>,
    /// Show a point source instead of targets, one frame at each shift, as `correlate` needs
    #[arg(long, conflicts_with_all = ["targets", "first", "last", "count", "regions"])]
    point: bool,
    /// The share of the light that the diffuser does not scatter, from 0 to 1
    #[arg(long, value_name = "FRACTION", default_value_t = 0.0, allow_negative_numbers = true)]
    ballistic: f64,
    /// Shifts of the diffuser, such as 10 or 0:100:5,5000 [default: 0; with --point, a sweep of 49]
    #[arg(long, aliases = ["shift", "shifts", "shifts-um"], value_name = "LIST", allow_hyphen_values = true)]
    shift_um: Option<String>,
    /// Share the targets out among this many regions of the diffuser that do not overlap
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=50))]
    regions: u32,
    /// The side of a frame, to which the window is binned [default: 256, or the window if that is smaller]
    #[arg(long, value_name = "PIXELS")]
    size: Option<usize>,
    /// Also write screens.npy: the diffuser's phase in radians behind the iris, at each shift and region
    #[arg(long)]
    screens: bool,
    /// Replace files that exist
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    setup: SetupArgs,
}

/// The files of the folder, streamed.
struct Files {
    speckles: Output,
    objects: Output,
    table: Output,
    description: Output,
    screens: Option<Output>,
    frames: usize,
}

pub fn run(args: Args) -> Result<()> {
    let mut setup = args.setup.over(Setup { ballistic: args.ballistic, point_mirrors: 1, ..Setup::PAPER });
    setup.size = args.size.unwrap_or(setup.size.min(setup.window));
    setup.validate()?;
    let shifts_um = match &args.shift_um {
        Some(list) => shifts::parse_list(list)?,
        None if args.point => shifts::sweep(&setup),
        None => vec![0.0],
    };
    let all = goldeye_lab::targets::load(args.targets.as_deref())?;
    let targets = all.get(args.first..=args.last.unwrap_or(all.len() - 1)).filter(|some| !some.is_empty());
    let targets = targets
        .with_context(|| format!("--first and --last must be in order, from 0 to {}", all.len() - 1))?;
    let count = args.count.map_or(DEFAULT_COUNT.min(targets.len()), |count| count as usize);
    let (count, regions) = (if args.point { 1 } else { count }, args.regions as usize);
    ensure!(regions <= count, "--regions {regions} needs a --count of at least as many");
    let about = Description {
        version: description::VERSION,
        simulated: true,
        setup,
        frame_pixel_um: setup.frame_pixel_um(),
        screen_pitch_um: setup.screen_pitch_um(),
        point: args.point,
        frames_per_shift: count,
        regions,
        shifts_um,
    };
    let places = about.shifts_um.iter().flat_map(|&shift| (0..regions).map(move |region| (shift, region)));
    let places: Vec<(f64, usize)> = places.collect();
    places.iter().try_for_each(|&(shift, region)| Place::new(&setup, region, shift).validate())?;

    progress::catch_signals()?;
    let _folder = output::Folder::make(&args.out)?;
    let mut files = Files::create(&args, &about)?;
    let meter = Meter::new("simulating", Some((count * about.shifts_um.len()) as u64), "frames");
    let shown = |index| match args.point {
        true => Object::Point,
        false => Object::Target(nth_target(targets, index, setup.seed)),
    };
    let batch =
        (BATCH_PIXELS / setup.size.pow(2)).clamp(rayon::current_num_threads().min(MAX_BATCH), MAX_BATCH);
    for places in places.chunks(rayon::current_num_threads()) {
        let simulators = places
            .par_iter()
            .map(|&(shift, region)| Simulator::new(&setup, Place::new(&setup, region, shift)));
        for (simulator, &(shift, region)) in simulators.collect::<Result<Vec<_>, _>>()?.iter().zip(places) {
            files.add_screen(&setup, Place::new(&setup, region, shift))?;
            let end = count * (region + 1) / regions;
            for start in (count * region / regions..end).step_by(batch) {
                let frame = |index| {
                    let object = shown(index);
                    meter.advance(1).map(|()| (index, object, simulator.frame(object)))
                };
                let frames = (start..end.min(start + batch)).into_par_iter().map(frame);
                for (index, object, frame) in frames.collect::<Result<Vec<_>, _>>()? {
                    let target = match object {
                        Object::Point => ",".into(),
                        Object::Target(_) => {
                            format!("{},{}", args.first + index % targets.len(), index >= targets.len())
                        }
                    };
                    files
                        .add(&frame, object, &format!("{shift},{region},{target}"))
                        .context("cannot write the frames")?;
                }
            }
        }
    }
    drop(meter);
    let frames = files.commit(&args)?;
    stdout::print(&format!("simulated {frames} frames of {0}x{0} in {1}\n", setup.size, args.out.display()))
}

impl Files {
    fn create(args: &Args, about: &Description) -> Result<Self> {
        let Description { setup, frames_per_shift, regions, shifts_um, .. } = about;
        let (frames, screens) = (frames_per_shift * shifts_um.len(), regions * shifts_um.len());
        let bytes = frames as f64 * (4 * setup.size.pow(2) + TILE * TILE) as f64
            + f64::from(args.screens) * (4 * screens * setup.screen_side().pow(2)) as f64;
        ensure!(
            bytes <= MAX_BYTES,
            "that would write {:.0} GB, over the limit of 128 GiB; lower --count or --size",
            bytes / 1e9
        );
        output::check_free(&args.out.join(SCREENS), args.force)?;
        let start = |name: &str, head: &[u8]| {
            let mut output = Output::create(&args.out.join(name), args.force)?;
            output.write_all(head).with_context(|| format!("cannot write {name}")).map(|()| output)
        };
        let stack = |name, kind, count: usize, side| start(name, &npy::header(kind, count as u64, [side; 2]));
        Ok(Self {
            speckles: stack(description::SPECKLES, npy::FLOAT, frames, setup.size)?,
            objects: stack("objects.npy", npy::BYTE, frames, TILE)?,
            table: start("frames.csv", b"frame,shift_um,region,target,distorted\n")?,
            description: start(description::NAME, (serde_json::to_string_pretty(about)? + "\n").as_bytes())?,
            screens: args
                .screens
                .then(|| stack(SCREENS, npy::FLOAT, screens, setup.screen_side()))
                .transpose()?,
            frames: 0,
        })
    }

    fn add_screen(&mut self, setup: &Setup, place: Place) -> Result<()> {
        let Some(screens) = &mut self.screens else { return Ok(()) };
        let written = Screen::new(setup, place)?
            .rows()
            .try_for_each(|row| screens.write_all(bytemuck::cast_slice(row)));
        written.context("cannot write the screens")
    }

    fn add(&mut self, frame: &[f32], object: Object, cells: &str) -> std::io::Result<()> {
        let tile = match object {
            Object::Target(target) => target,
            Object::Point => {
                Target::from_fn(|x, y| [x, y].iter().all(|at| (TILE / 2 - 1..=TILE / 2).contains(at)))
            }
        };
        self.speckles.write_all(bytemuck::cast_slice(frame))?;
        self.objects.write_all(&tile.to_f32().map(|lit| lit as u8 * u8::MAX))?;
        writeln!(self.table, "{},{cells}", self.frames)?;
        self.frames += 1;
        Ok(())
    }

    /// Completes every file, and only then gives any its name. The mark of simulation comes first.
    fn commit(self, args: &Args) -> Result<usize> {
        let Self { speckles, objects, table, description, screens, frames } = self;
        let mut outputs: Vec<Output> =
            [description, speckles, objects, table].into_iter().chain(screens).collect();
        outputs.iter_mut().try_for_each(Write::flush).context("cannot write the frames")?;
        if args.force && !args.screens {
            output::remove(&args.out.join(SCREENS))?;
        }
        outputs.into_iter().try_for_each(Output::commit)?;
        Ok(frames)
    }
}
