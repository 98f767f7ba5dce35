//! One step of a study: a network trained and tested on a bench, or that bench's correlation curve.

use goldeye_io::progress::{Progress, Unit};
use goldeye_lab::{Result, require};
use goldeye_numerics::score::{Likeness, Scorer, pcc};
use goldeye_numerics::statistics::Moments;
use goldeye_optics::{TILE, Target};
use goldeye_train::TrainError;
use goldeye_train::data::mean_tile;
use goldeye_train::{Alone, Monitor, Settings};
use rayon::prelude::*;

use super::plan::{Plan, Scores, Test};
use crate::card::{Card, Model};
use crate::job::Job;
use crate::pairs::Pairs;
use crate::reconstructor::Reconstructor;
use crate::shifts;
use crate::waves::correlation::{Correlation, correlate};
use crate::waves::{Object, Place, Setup, Simulator, nth_target};

/// The targets, split so that no network sees a test target or a distorted copy of one.
pub struct Split {
    pub training: Vec<Target>,
    pub test: Vec<Target>,
}

impl Split {
    /// The last `tested` targets are for the test.
    pub fn new(all: &[Target], tested: usize) -> Result<Self> {
        let (training, test) = all.split_at(all.len().saturating_sub(tested));
        let apart: std::collections::HashSet<_> = test.iter().collect();
        let training: Vec<_> = training.iter().filter(|target| !apart.contains(target)).cloned().collect();
        require!(
            Options,
            !training.is_empty(),
            "testing on {tested} of the {} targets leaves no other to learn from; lower --tested",
            all.len()
        );
        Ok(Self { training, test: test.into() })
    }

    pub fn mean_image_pcc(&self) -> f64 {
        let mean = mean_tile(self.training.iter().map(Target::to_f32));
        self.test.iter().map(|target| pcc(&mean, &target.to_f32())).sum::<f64>() / self.test.len() as f64
    }
}

/// What every trial of a study shares.
pub struct Trainer {
    pub plan: Plan,
    pub targets: Split,
    pub card: Card,
    pub settings: Settings,
}

impl Trainer {
    /// Every network starts from the same weights and sees the same targets, so only the light differs.
    pub fn train(
        &self,
        bench: &Setup,
        test: Test,
        resume: Option<&[u8]>,
        monitor: &mut dyn Monitor,
    ) -> Result<Model> {
        let regions = (0..test.regions())
            .into_par_iter()
            .map(|region| Simulator::new(bench, Place::new(bench, region, 0.0)));
        let (regions, count) = (regions.collect::<Result<Vec<_>, _>>()?, self.plan.pairs);
        let pair = |index| -> Result<_, TrainError> {
            let target = nth_target(&self.targets.training, index, bench.seed);
            Ok((
                regions[index * regions.len() / count].frame(Object::Target(target.clone())),
                target.to_f32(),
            ))
        };
        let card = self.card.clone().with_linear(count);
        let settings = &self.settings;
        let pairs = &Pairs::gather(&card, settings, count, &pair, monitor)?;
        Ok(Job { card, parent: None, resume, pairs, settings, ranks: &Alone, allow_poor: true }
            .train(monitor)?
            .model)
    }

    pub fn test(&self, bench: &Setup, model: &Model, progress: &dyn Progress) -> Result<Vec<Scores>> {
        let mut network = Reconstructor::new(model, self.settings.device, self.settings.threads)?;
        let mut scorer = Scorer::new([TILE; 2]);
        let targets = &self.targets.test;
        let task = progress.task(
            "testing",
            Some((self.plan.shifts_um.len() * targets.len()) as u64),
            Unit::Items("frames"),
        );
        let at_shift = |&shift_um: &f64| {
            let simulator = Simulator::new(bench, Place::new(bench, 0, shift_um))?;
            let mut all = Vec::new();
            let mut linear = Vec::new();
            let mut example = None;
            for targets in targets.chunks(network.appetite()) {
                let frames: Vec<_> = targets
                    .par_iter()
                    .map(|target| simulator.frame(Object::Target(target.clone())))
                    .collect();
                let images = network.run(&frames)?;
                all.extend(
                    images.iter().zip(targets).map(|(made, target)| scorer.of(&made.image, &target.to_f32())),
                );
                linear.extend(
                    images
                        .iter()
                        .zip(targets)
                        .filter_map(|(made, target)| Some(pcc(made.linear.as_ref()?, &target.to_f32()))),
                );
                example.get_or_insert_with(|| {
                    images[0].image.iter().map(|grey| (grey * 255.0).round() as u8).collect()
                });
                task.advance(targets.len() as u64)?;
            }
            let Likeness { pcc, ssim, mse, .. } = Likeness::mean(&all);
            let spread = all.iter().map(|one| one.pcc).collect::<Moments>().standard_deviation();
            let pcc_error = spread.unwrap_or(0.0) / (all.len() as f64).sqrt();
            let linear_pcc = (!linear.is_empty()).then(|| linear.iter().sum::<f64>() / linear.len() as f64);
            Ok(Scores { pcc, pcc_error, ssim, mse, linear_pcc, example: example.unwrap_or_default() })
        };
        self.plan.shifts_um.iter().map(at_shift).collect()
    }
}

/// The bench with frames fine enough to resolve its speckle, whatever the network sees.
pub fn resolved(bench: &Setup) -> Setup {
    Setup { size: Setup::PAPER.size.min(bench.window), ..*bench }
}

pub fn curve(bench: &Setup, progress: &dyn Progress) -> Result<Correlation> {
    let bench = resolved(bench);
    let shifts_um = shifts::sweep(&bench);
    let task = progress.task("correlating", Some(shifts_um.len() as u64), Unit::Items("frames"));
    let frame = |&shift_um: &f64| -> Result<_> {
        task.advance(1)?;
        Ok(Simulator::new(&bench, Place::new(&bench, 0, shift_um))?.frame(Object::Point))
    };
    let frames = shifts_um.par_iter().map(frame).collect::<Result<Vec<_>>>()?;
    correlate(frames.len(), bench.size, Some(&shifts_um), &|index| Ok(frames[index].clone()))
}
