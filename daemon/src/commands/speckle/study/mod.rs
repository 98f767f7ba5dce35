//! `goldeye speckle study`: how far the diffuser may move before a trained network fails.

mod figures;
mod plan;
mod tables;
mod trial;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use clap::builder::PossibleValuesParser;
use goldeye_io::output;
use goldeye_optics::TILE;
use goldeye_optics::waves::{Place, Setup};
use goldeye_speckle::{Card, PRESETS};
use goldeye_train::TrainError;
use goldeye_train::data::Storage;
use goldeye_train::{Alone, Settings, digest};

use self::plan::{Plan, Study, Test, Trial};
use self::trial::{Split, Trainer};
use super::setup_args::SetupArgs;
use super::shifts;
use crate::commands::train::run_files::check_memory;
use crate::commands::train::terminal::Terminal;
use crate::progress::{self, Interrupted, clock, say};
use crate::{stdout, threads};

const STATE: &str = "study.json";
const CHECKPOINT: &str = "study.checkpoint";
const SMALL_EPOCHS: u64 = 3;
/// Binned to the small network's side, this window leaves about one speckle to a pixel.
const SMALL_WINDOW: usize = 320;
/// The most fractions, distances or shifts. Each is a row or a column of the figures.
const MAX_STEPS: usize = 50;
/// Pairs beyond this go to a temporary file.
const MEMORY_BYTES: usize = 2 << 30;

/// Trains and tests a network on each simulated diffuser, to find how far the diffuser may move.
///
/// Test I learns at one region of the diffuser, and Test II at five. Both run at each ballistic fraction and at
/// each distance to the camera. The folder gets study.csv and report.html. If it is stopped, the same command
/// goes on from there.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The folder for the results
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
    /// `small` takes minutes on two cores. `paper` is the paper's size: frames of 256x256, and up to 50 epochs
    #[arg(long, default_value = PRESETS[0], value_parser = PossibleValuesParser::new(PRESETS))]
    preset: String,
    /// An IDX file, an .npy file or a folder of pictures [default: the 500 demo digits]
    #[arg(long, value_name = "PATH")]
    targets: Option<PathBuf>,
    /// How many targets, from the end of the set, are kept for the test
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(2..))]
    tested: u32,
    /// Pairs for each network; past the last target come distorted copies
    #[arg(long, value_name = "N", default_value_t = 20_000, value_parser = clap::value_parser!(u32).range(50..=10_000_000))]
    pairs: u32,
    /// Passes over the pairs [default: 3, or up to 50 for paper]
    #[arg(long, value_name = "N")]
    epochs: Option<u64>,
    /// The ballistic fractions
    #[arg(long, value_name = "F,F,..", value_delimiter = ',', default_value = "0,0.1,0.3,0.5,0.7,0.9,1")]
    ballistic: Vec<f64>,
    /// The shifts at which each network is tested
    #[arg(long, aliases = ["shifts", "shifts-um"], value_name = "LIST", allow_hyphen_values = true)]
    #[arg(default_value = "0,10,35,40,100,1000,2500,3500,5000")]
    shift_um: String,
    /// The camera's distances, over which the window grows in proportion; give no value to skip this sweep
    #[arg(long, value_name = "CM,CM,..", value_delimiter = ',', num_args = 0..=1, default_value = "5,10,20")]
    sweep_cm: Vec<f64>,
    /// The ballistic fraction in that sweep; the default is that of the paper's ground glass
    #[arg(long, value_name = "FRACTION", default_value_t = 0.61)]
    sweep_ballistic: f64,
    /// Threads to work on [default: all cores]
    #[arg(long, value_name = "N", value_parser = threads::count())]
    threads: Option<u16>,
    /// Start over, and replace what the folder holds of another study
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    setup: SetupArgs,
}

/// In rising order, each once.
fn steps(option: &str, mut values: Vec<f64>) -> Result<Vec<f64>> {
    values.sort_by(f64::total_cmp);
    values.dedup();
    ensure!(values.len() <= MAX_STEPS, "{option} takes up to {MAX_STEPS} values");
    Ok(values)
}

impl Args {
    fn plan(&self, side: usize, targets: &Split, usual: &Settings) -> Result<Plan> {
        let (epochs, window) = match self.preset == PRESETS[0] {
            true => (SMALL_EPOCHS, SMALL_WINDOW),
            false => (usual.epochs, Setup::PAPER.window),
        };
        let bench = |ballistic| self.setup.over(Setup { ballistic, window, size: side, ..Setup::PAPER });
        // As in the paper, the window keeps its number of speckles.
        let at_distance = |camera_cm: f64| {
            let usual = bench(self.sweep_ballistic);
            let window = (usual.window as f64 * camera_cm / usual.camera_cm).round() as usize;
            Setup { camera_cm, window, ..usual }
        };
        let sum =
            targets.training.iter().chain(&targets.test).fold(0, |sum, target| digest(sum, &target.to_f32()));
        let plan = Plan {
            preset: self.preset.clone(),
            pairs: self.pairs as usize,
            epochs: self.epochs.unwrap_or(epochs),
            training_targets: targets.training.len(),
            test_targets: targets.test.len(),
            targets_digest: format!("{sum:016x}"),
            shifts_um: steps("--shift-um", shifts::parse_list(&self.shift_um)?)?,
            fractions: steps("--ballistic", self.ballistic.clone())?.into_iter().map(bench).collect(),
            distances: steps("--sweep-cm", self.sweep_cm.clone())?.into_iter().map(at_distance).collect(),
        };
        for bench in plan.benches() {
            let places = plan.shifts_um.iter().copied().chain(shifts::sweep(bench));
            let mut places = places.map(|shift_um| Place::new(bench, 0, shift_um));
            let valid = bench.validate().and(trial::resolved(bench).validate());
            valid.and(places.try_for_each(|place| place.validate())).with_context(|| tables::name(bench))?;
        }
        Ok(plan)
    }

    /// The study in the folder, or else a new one there.
    fn open(&self, plan: Plan, targets: &Split) -> Result<Study> {
        let state = self.out.join(STATE);
        if state.exists() && !self.force {
            let saved: Study = goldeye_io::versioned::read(&state, plan::VERSION, "speckle study")
                .with_context(|| format!("cannot read {}", state.display()))?;
            plan.check_same(&saved.plan).map_err(|error| {
                anyhow!(
                    "{} holds another study: {error}; choose another folder, or pass --force",
                    self.out.display()
                )
            })?;
            return Ok(saved);
        }
        let names = || figures::FILES.iter().chain(&tables::FILES).chain(&[CHECKPOINT]);
        output::check_folder(&self.out, names(), self.force)?;
        // What another study left must not pass for this one's.
        names().try_for_each(|name| output::remove(&self.out.join(name)))?;
        let mean_image_pcc = targets.mean_image_pcc();
        let study = Study {
            version: plan::VERSION,
            simulated: true,
            plan,
            mean_image_pcc,
            trials: vec![],
            curves: vec![],
        };
        self.save(&study)?;
        Ok(study)
    }

    fn save(&self, study: &Study) -> Result<()> {
        Ok(output::write_folder(&self.out, &[(STATE.into(), serde_json::to_vec(study)?)], true)?)
    }
}

pub fn run(args: Args) -> Result<()> {
    let targets = Split::new(&goldeye_lab::targets::load(args.targets.as_deref())?, args.tested as usize)?;
    let side = Card::new(&args.preset, [1; 2], [TILE; 2])?.network.side;
    let card = Card::new(&args.preset, [side; 2], [TILE; 2])?;
    let storage = Storage { memory_bytes: MEMORY_BYTES, folder: args.out.clone() };
    let usual = card.settings(threads::start(args.threads)?, storage);
    let plan = args.plan(side, &targets, &usual)?;
    let settings = Settings { epochs: plan.epochs, seed: plan.fractions[0].seed, ..usual };
    settings.check()?;
    check_memory(card.memory_bytes(&settings, &Alone)?, settings.device, "--threads")?;

    let mut study = args.open(plan.clone(), &targets)?;
    complete(&args, &mut study, &Trainer { plan: &plan, targets: &targets, card, settings }).map_err(
        |error| match error.is::<Interrupted>()
            || matches!(error.downcast_ref(), Some(TrainError::Interrupted))
        {
            true => anyhow!("interrupted; the same command, without --force, goes on from here"),
            false => error,
        },
    )?;
    let mut files = figures::page(&study, &targets.test[0])?.files();
    files.extend(tables::files(&study));
    output::write_folder(&args.out, &files, true)?;
    stdout::print(&format!(
        "{}\nThe report is {}\n",
        tables::text(&study),
        args.out.join("report.html").display()
    ))
}

/// Runs what is missing, and saves the study after each network.
fn complete(args: &Args, study: &mut Study, trainer: &Trainer) -> Result<()> {
    progress::catch_signals()?;
    let checkpoint = args.out.join(CHECKPOINT);
    let total = trainer.plan.benches().count() * Test::BOTH.len();
    for (bench, test) in trainer.plan.benches().flat_map(|bench| Test::BOTH.map(|test| (bench, test))) {
        if study.trial(bench, test).is_some() {
            continue;
        }
        let (began, done) = (Instant::now(), study.trials.len());
        let left = study
            .trials
            .last()
            .map(|last| format!("; {} left", clock(last.seconds as u64 * (total - done) as u64)));
        say!("network {} of {total}: {test}, {}{}", done + 1, tables::name(bench), left.unwrap_or_default());
        if study.curve(bench).is_none() {
            study.curves.push((*bench, trial::curve(bench)?));
        }
        let saved = checkpoint.exists().then(|| std::fs::read(&checkpoint)).transpose();
        let saved = saved.with_context(|| format!("cannot read {}", checkpoint.display()))?;
        let mut terminal = Terminal::new(checkpoint.clone(), true, 1.0);
        let scores = trainer.test(bench, &trainer.train(bench, test, saved.as_deref(), &mut terminal)?)?;
        study.trials.push(Trial { bench: *bench, test, scores, seconds: began.elapsed().as_secs_f64() });
        // In this order, a kill between the two repeats a network, and never gives its checkpoint to the next.
        output::remove(&checkpoint)?;
        args.save(study)?;
    }
    Ok(())
}
