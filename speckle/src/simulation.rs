//! A folder of frames from the diffuser bench, with the objects that made them.

use std::io::Write;
use std::path::PathBuf;

use goldeye_io::output::{self, Output};
use goldeye_io::progress::{Progress, Unit};
use goldeye_lab::npy;
use goldeye_lab::{During, Result, refuse, require};
use goldeye_optics::{TILE, Target};
use rayon::prelude::*;

use crate::description::{self, Description};
use crate::shifts;
use crate::waves::{Object, Place, Screen, Setup, Simulator, nth_target};

const SCREENS: &str = "screens.npy";
const DEFAULT_COUNT: usize = 500;
/// The most that one run writes.
const MAX_BYTES: f64 = (1u64 << 37) as f64;
/// Frames are made on all threads, about this many pixels at a time, and then written in order.
const BATCH_PIXELS: usize = 1 << 20;
const MAX_BATCH: usize = 256;

#[derive(Clone, Debug)]
pub struct Options {
    pub folder: PathBuf,
    pub setup: Setup,
    /// The indices of the targets that may be shown; by default to the set's last.
    pub first: usize,
    pub last: Option<usize>,
    /// Frames at each shift. Past the last target come distorted copies.
    pub count: Option<usize>,
    /// Shows a point source in place of targets, once at each shift.
    pub point: bool,
    /// By default 0, or for a point source [`shifts::sweep`].
    pub shifts_um: Option<Vec<f64>>,
    /// The targets are shared out among this many regions of the diffuser.
    pub regions: usize,
    /// Also writes the diffuser's phase at each place.
    pub screens: bool,
    pub overwrite: bool,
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

/// Writes the folder, and returns the number of frames in it. Work runs on rayon's pool.
pub fn simulate(options: &Options, all: &[Target], progress: &dyn Progress) -> Result<usize> {
    let Options { setup, regions, .. } = *options;
    setup.validate()?;
    let shifts_um = match &options.shifts_um {
        Some(list) => list.clone(),
        None if options.point => shifts::sweep(&setup),
        None => vec![0.0],
    };
    let end = all.len().saturating_sub(1);
    let Some(targets @ [_, ..]) = all.get(options.first..=options.last.unwrap_or(end)) else {
        refuse!(Options, "--first and --last must be in order, from 0 to {end}")
    };
    let count = if options.point { 1 } else { options.count.unwrap_or(DEFAULT_COUNT.min(targets.len())) };
    require!(
        Options,
        (1..=count).contains(&regions),
        "--regions {regions} needs a --count of at least as many"
    );
    let about = Description {
        version: description::VERSION,
        simulated: true,
        setup,
        frame_pixel_um: setup.frame_pixel_um(),
        screen_pitch_um: setup.screen_pitch_um(),
        point: options.point,
        frames_per_shift: count,
        regions,
        shifts_um,
    };
    let places = about.shifts_um.iter().flat_map(|&shift| (0..regions).map(move |region| (shift, region)));
    let places: Vec<(f64, usize)> = places.collect();
    places.iter().try_for_each(|&(shift, region)| Place::new(&setup, region, shift).validate())?;

    let _folder = output::Folder::make(&options.folder)?;
    let mut files = Files::create(options, &about)?;
    let task =
        progress.task("simulating", Some((count * about.shifts_um.len()) as u64), Unit::Items("frames"));
    let shown = |index| match options.point {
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
                    task.advance(1).map(|()| (index, object.clone(), simulator.frame(object)))
                };
                let frames = (start..end.min(start + batch)).into_par_iter().map(frame);
                for (index, object, frame) in frames.collect::<Result<Vec<_>, _>>()? {
                    let target = match object {
                        Object::Point => ",".into(),
                        Object::Target(_) => {
                            format!("{},{}", options.first + index % targets.len(), index >= targets.len())
                        }
                    };
                    files
                        .add(&frame, object, &format!("{shift},{region},{target}"))
                        .during(|| "cannot write the frames".into())?;
                }
            }
        }
    }
    drop(task);
    files.commit(options)
}

impl Files {
    fn create(options: &Options, about: &Description) -> Result<Self> {
        let Description { setup, frames_per_shift, regions, shifts_um, .. } = about;
        let frames = frames_per_shift * shifts_um.len();
        let screens = regions * shifts_um.len();
        let bytes = frames as f64 * (4 * setup.size.pow(2) + TILE * TILE) as f64
            + f64::from(options.screens) * (4 * screens * setup.screen_side().pow(2)) as f64;
        require!(
            Options,
            bytes <= MAX_BYTES,
            "that would write {:.0} GB, over the limit of 128 GiB; lower --count or --size",
            bytes / 1e9
        );
        output::check_free(&options.folder.join(SCREENS), options.overwrite)?;
        let start = |name: &str, head: &[u8]| {
            let mut output = Output::create(&options.folder.join(name), options.overwrite)?;
            output.write_all(head).during(|| format!("cannot write {name}")).map(|()| output)
        };
        let stack = |name, kind, count: usize, side| start(name, &npy::header(kind, count as u64, [side; 2]));
        Ok(Self {
            speckles: stack(description::SPECKLES, npy::FLOAT, frames, setup.size)?,
            objects: stack("objects.npy", npy::BYTE, frames, TILE)?,
            table: start(description::NOTES, b"frame,shift_um,region,target,distorted\n")?,
            description: start(description::NAME, (serde_json::to_string_pretty(about)? + "\n").as_bytes())?,
            screens: options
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
        written.during(|| "cannot write the screens".into())
    }

    fn add(&mut self, frame: &[f32], object: Object, cells: &str) -> std::io::Result<()> {
        let tile = match object {
            Object::Target(target) => target,
            Object::Point => {
                Target::from_fn(|x, y| [x, y].iter().all(|at| (TILE / 2 - 1..=TILE / 2).contains(at)))
            }
        };
        self.speckles.write_all(bytemuck::cast_slice(frame))?;
        self.objects.write_all(tile.levels())?;
        writeln!(self.table, "{},{cells}", self.frames)?;
        self.frames += 1;
        Ok(())
    }

    /// Completes every file, and only then gives any its name. The mark of simulation comes first.
    fn commit(self, options: &Options) -> Result<usize> {
        let Self { speckles, objects, table, description, screens, frames } = self;
        let mut outputs: Vec<Output> =
            [description, speckles, objects, table].into_iter().chain(screens).collect();
        outputs.iter_mut().try_for_each(Write::flush).during(|| "cannot write the frames".into())?;
        if options.overwrite && !options.screens {
            output::remove(&options.folder.join(SCREENS))?;
        }
        outputs.into_iter().try_for_each(Output::commit)?;
        Ok(frames)
    }
}
