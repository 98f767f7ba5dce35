//! Which targets a lesson learns from, and which others it is checked on.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use goldeye_io::progress::{Progress, Silent, Task, Unit};
use goldeye_lab::LabError;
use goldeye_model::{Fingerprint, Model};
use goldeye_numerics::TileFormat;
use goldeye_optics::Target;
use goldeye_proto::{LessonParent, LessonPlan, TargetSet};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

use super::shelf::Shelf;
use super::upload;
use crate::live::Refusal;
use crate::sync::lock;

/// With fewer, the interval of a score says little.
const LEAST_CHECKED: usize = 20;

pub struct Chosen {
    pub training: Vec<Target>,
    pub check: Vec<Target>,
    pub tile: TileFormat,
}

/// Keeps what the reader says of shrinking and thresholding.
#[derive(Default)]
struct Notes(Mutex<Vec<String>>);

impl Progress for Notes {
    fn task(&self, _: &str, _: Option<u64>, _: Unit) -> Box<dyn Task + '_> {
        Box::new(Silent)
    }

    fn note(&self, text: &str) {
        lock(&self.0).push(text.into());
    }
}

pub fn builtin_name(parent: LessonParent) -> Option<&'static str> {
    match parent {
        LessonParent::Transmission => Some("transmission"),
        LessonParent::General => Some("general"),
        LessonParent::Running => None,
    }
}

/// The targets that differ and are not blank, and the reader's notes.
pub fn distinct(path: Option<&Path>, format: TileFormat) -> Result<(Vec<Target>, Vec<String>), LabError> {
    let notes = Notes::default();
    let targets = goldeye_lab::targets::load(path, format, &notes)?;
    let mut seen = HashSet::new();
    let distinct = targets.iter().filter(|&target| target.centre().is_some() && seen.insert(target));
    Ok((distinct.cloned().collect(), lock(&notes.0).clone()))
}

pub fn choose(
    shelf: &Shelf,
    plan: &LessonPlan,
    parent: &Model,
    running: Option<&Model>,
) -> Result<(Chosen, Vec<String>), Refusal> {
    let path = match plan.targets {
        TargetSet::Digits => None,
        TargetSet::Shapes => Some(PathBuf::from("shapes")),
        TargetSet::Uploaded => Some(upload::path(shelf).ok_or_else(|| {
            Refusal::NotNow("no targets have been uploaded; PUT them to /api/teach/targets".into())
        })?),
    };
    let tile = parent.card().tile;
    let (targets, notes) = distinct(path.as_deref(), tile).map_err(anyhow::Error::from)?;
    let is_learnt = |target: &Target| {
        let fingerprint = Fingerprint::of(&target.to_f32());
        [Some(parent), running]
            .into_iter()
            .flatten()
            .any(|model| model.training_targets().contains(&fingerprint))
    };
    let (training, check) = split(targets, plan.count as usize, plan.seed, is_learnt)?;
    Ok((Chosen { training, check, tile }, notes))
}

/// Those to learn from, and those to check on. The check takes what neither model has learnt, and so tests both.
fn split(
    mut targets: Vec<Target>,
    count: usize,
    seed: u32,
    is_learnt: impl Fn(&Target) -> bool,
) -> Result<(Vec<Target>, Vec<Target>), Refusal> {
    let checked = LEAST_CHECKED.max(count / 5);
    if targets.len() < count + checked {
        return Err(Refusal::Invalid(format!(
            "learning from {count} targets takes {checked} more to check on, and there are only {} different ones; \
             lower the count, or upload more",
            targets.len()
        )));
    }
    targets.shuffle(&mut StdRng::seed_from_u64(seed.into()));
    targets.sort_by_cached_key(is_learnt);
    Ok((targets[checked..][..count].to_vec(), targets[..checked].to_vec()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_check_has_no_target_of_the_lesson_nor_one_that_a_model_has_learnt() {
        let (digits, _) = distinct(None, TileFormat::default()).unwrap();
        let is_learnt = |target: &Target| digits[..470].contains(target);
        let (training, check) = split(digits.clone(), 150, 3, is_learnt).unwrap();
        assert_eq!((training.len(), check.len()), (150, 30));
        assert!(!check.iter().any(|target| is_learnt(target) || training.contains(target)));
        assert!(split(digits.clone(), 417, 0, is_learnt).is_ok());
        assert!(split(digits.clone(), 418, 0, is_learnt).is_err());
    }
}
