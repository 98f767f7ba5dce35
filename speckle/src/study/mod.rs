//! How far the diffuser may move before a trained network fails.

mod figures;
mod plan;
mod tables;
mod trial;

use std::path::PathBuf;
use std::time::Instant;

use goldeye_io::output;
use goldeye_io::progress::{Progress, clock};
use goldeye_lab::{During, Result, refuse, require};
use goldeye_optics::{TILE, Target};
use goldeye_train::data::Storage;
use goldeye_train::{Alone, Monitor, Settings, digest};

pub use self::plan::{Plan, Scores, Study, Test, Trial};
use self::trial::{Split, Trainer};
use crate::card::Card;
use crate::shifts;
use crate::waves::{Place, Setup};

const STATE: &str = "study.json";
const CHECKPOINT: &str = "study.checkpoint";
const SMALL_EPOCHS: u64 = 3;
/// Binned to the small network's side, this window leaves about one speckle to a pixel.
const SMALL_WINDOW: usize = 320;
/// The most fractions, distances or shifts. Each is a row or a column of the figures.
const MAX_STEPS: usize = 50;
/// Pairs beyond this go to a temporary file.
const MEMORY_BYTES: usize = 2 << 30;

#[derive(Clone, Debug)]
pub struct Options {
    /// Gets the results. A study that was stopped there goes on.
    pub folder: PathBuf,
    pub preset: String,
    /// Such as [`usual_bench`]. The study sets its ballistic fraction and the size of its frames.
    pub bench: Setup,
    /// How many targets, from the end of the set, are kept for the test.
    pub tested: usize,
    /// For each network. Past the last target come distorted copies.
    pub pairs: usize,
    pub epochs: Option<u64>,
    pub ballistic_fractions: Vec<f64>,
    pub shifts_um: Vec<f64>,
    /// The camera's distances, and the ballistic fraction in that sweep.
    pub sweep_cm: Vec<f64>,
    pub sweep_ballistic: f64,
    /// Starts over, and replaces what the folder holds of another study.
    pub overwrite: bool,
}

/// The study is of the paper's question, so its U-Nets take the frames themselves.
pub const PRESETS: [&str; 2] = ["small", "paper"];

/// The paper's bench, with the window that suits a preset.
pub fn usual_bench(preset: &str) -> Setup {
    if preset == PRESETS[0] { Setup { window: SMALL_WINDOW, ..Setup::PAPER } } else { Setup::PAPER }
}

/// In rising order, each once.
fn steps(option: &str, mut values: Vec<f64>) -> Result<Vec<f64>> {
    values.sort_by(f64::total_cmp);
    values.dedup();
    require!(Options, values.len() <= MAX_STEPS, "{option} takes up to {MAX_STEPS} values");
    Ok(values)
}

impl Options {
    fn plan(&self, side: usize, targets: &Split, usual: &Settings) -> Result<Plan> {
        require!(
            Options,
            !self.ballistic_fractions.is_empty() && !self.shifts_um.is_empty() && self.tested >= 2,
            "a study needs a ballistic fraction, a shift, and two targets to test"
        );
        let epochs = if self.preset == PRESETS[0] { SMALL_EPOCHS } else { usual.epochs };
        let bench = |ballistic| Setup { ballistic, size: side, ..self.bench };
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
            pairs: self.pairs,
            epochs: self.epochs.unwrap_or(epochs),
            training_targets: targets.training.len(),
            test_targets: targets.test.len(),
            targets_digest: format!("{sum:016x}"),
            shifts_um: steps("--shift-um", self.shifts_um.clone())?,
            fractions: steps("--ballistic", self.ballistic_fractions.clone())?
                .into_iter()
                .map(bench)
                .collect(),
            distances: steps("--sweep-cm", self.sweep_cm.clone())?.into_iter().map(at_distance).collect(),
        };
        for bench in plan.benches() {
            let places = plan.shifts_um.iter().copied().chain(shifts::sweep(bench));
            let mut places = places.map(|shift_um| Place::new(bench, 0, shift_um));
            let valid = bench.validate().and(trial::resolved(bench).validate());
            valid.and(places.try_for_each(|place| place.validate())).during(|| tables::name(bench))?;
        }
        Ok(plan)
    }

    /// The study in the folder, or else a new one there.
    fn open(&self, plan: Plan, targets: &Split) -> Result<Study> {
        let state = self.folder.join(STATE);
        if state.exists() && !self.overwrite {
            let saved: Study = goldeye_io::versioned::read(&state, plan::VERSION, "speckle study")
                .during(|| format!("cannot read {}", state.display()))?;
            if let Some(difference) = plan.difference(&saved.plan)? {
                refuse!(
                    Mismatch,
                    "{} holds another study: {difference}; choose another folder, or pass --force",
                    self.folder.display()
                );
            }
            return Ok(saved);
        }
        let names = || figures::FILES.iter().chain(&tables::FILES).chain(&[CHECKPOINT]);
        output::check_folder(&self.folder, names(), self.overwrite)?;
        // What another study left must not pass for this one's.
        names().try_for_each(|name| output::remove(&self.folder.join(name)))?;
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
        Ok(output::write_folder(&self.folder, &[(STATE.into(), serde_json::to_vec(study)?)], true)?)
    }
}

/// A study whose options have been checked. Work runs on rayon's pool.
pub struct Run {
    options: Options,
    trainer: Trainer,
}

impl Run {
    pub fn new(options: Options, targets: &[Target]) -> Result<Self> {
        let targets = Split::new(targets, options.tested)?;
        let side = Card::new(&options.preset, [1; 2], [TILE; 2])?.network.side;
        let card = Card::new(&options.preset, [side; 2], [TILE; 2])?;
        let storage = Storage { memory_bytes: MEMORY_BYTES, folder: options.folder.clone() };
        let usual = card.settings(rayon::current_num_threads(), storage);
        let plan = options.plan(side, &targets, &usual)?;
        // The held-out pairs only choose the weights. The test has targets of its own.
        let settings =
            Settings { epochs: plan.epochs, known_targets: true, seed: options.bench.seed, ..usual };
        settings.check()?;
        Ok(Self { options, trainer: Trainer { plan, targets, card, settings } })
    }

    /// Roughly the working memory of one network's training.
    pub fn memory_bytes(&self) -> Result<usize> {
        Ok(self.trainer.card.memory_bytes(&self.trainer.settings, &Alone)?)
    }

    /// Where the monitor is to save the network that is in training.
    pub fn checkpoint(&self) -> PathBuf {
        self.options.folder.join(CHECKPOINT)
    }

    /// Runs what is missing, saves the study after each network, and then writes the tables and the report.
    pub fn complete(&self, monitor: &mut dyn Monitor, progress: &dyn Progress) -> Result<Study> {
        let Self { options, trainer } = self;
        let mut study = options.open(trainer.plan.clone(), &trainer.targets)?;
        let checkpoint = self.checkpoint();
        let total = trainer.plan.benches().count() * Test::BOTH.len();
        for (bench, test) in trainer.plan.benches().flat_map(|bench| Test::BOTH.map(|test| (bench, test))) {
            if study.trial(bench, test).is_some() {
                continue;
            }
            let began = Instant::now();
            let done = study.trials.len();
            let left = study
                .trials
                .last()
                .map(|last| format!("; {} left", clock(last.seconds as u64 * (total - done) as u64)));
            progress.note(&format!(
                "network {} of {total}: {test}, {}{}",
                done + 1,
                tables::name(bench),
                left.unwrap_or_default()
            ));
            if study.curve(bench).is_none() {
                study.curves.push((*bench, trial::curve(bench, progress)?));
            }
            let saved = checkpoint.exists().then(|| std::fs::read(&checkpoint)).transpose();
            let saved = saved.during(|| format!("cannot read {}", checkpoint.display()))?;
            let scores =
                trainer.test(bench, &trainer.train(bench, test, saved.as_deref(), monitor)?, progress)?;
            study.trials.push(Trial { bench: *bench, test, scores, seconds: began.elapsed().as_secs_f64() });
            // In this order, a kill between the two repeats a network, and never gives its checkpoint to the next.
            output::remove(&checkpoint)?;
            options.save(&study)?;
        }
        let mut files = figures::page(&study, &trainer.targets.test[0])?.files();
        files.extend(tables::files(&study));
        output::write_folder(&options.folder, &files, true)?;
        Ok(study)
    }
}
