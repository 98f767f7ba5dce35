//! Notices frames that are out of step with their objects.
//!
//! A brighter object sends more light, so the two brightnesses correlate. If they do so far better with the objects
//! moved by a few places, an image was lost or added on one side. Where exposure hides the brightness, no move fits.

use std::collections::BTreeSet;

use goldeye_model::Fingerprint;
use goldeye_numerics::statistics::correlation;
use goldeye_train::{Result, TrainError};

const FARTHEST_SLIP: usize = 4;
/// A slip may come anywhere, so runs of this many pairs are tried, and then of twice as many, up to all.
const SHORTEST_RUN: usize = 24;
/// By how many standard errors of Fisher's z the moved objects must fit better.
const EVIDENCE: f64 = 6.0;

/// The mean of a frame, and that of its object.
#[derive(Clone, Copy)]
pub struct Brightness {
    pub frame: f64,
    pub object: f64,
}

pub fn check(pairs: &[Brightness], objects: &[Fingerprint]) -> Result<()> {
    let lengths = (0..).map(|doublings| SHORTEST_RUN << doublings).take_while(|&length| length < pairs.len());
    for length in lengths.chain([pairs.len().max(1)]) {
        for ((run, objects), first) in
            pairs.chunks(length).zip(objects.chunks(length)).zip((0..).step_by(length))
        {
            // Another showing of an object is no new evidence.
            let distinct = objects.iter().collect::<BTreeSet<_>>().len();
            if let Some(slip) = slip(run, distinct) {
                return Err(TrainError::Data(format!(
                    "the frames are out of step with their objects: in pairs {first} to {}, the brightness of frame N \
                     follows that of object N{slip:+}. Look for an image that is missing or extra before there",
                    first + run.len() - 1
                )));
            }
        }
    }
    Ok(())
}

fn slip(run: &[Brightness], distinct: usize) -> Option<isize> {
    let fit = |slip: isize| {
        let frames = run.iter().skip(slip.min(0).unsigned_abs()).map(|pair| pair.frame);
        let objects = run.iter().skip(slip.max(0).unsigned_abs()).map(|pair| pair.object);
        correlation(frames.zip(objects)).clamp(-0.999, 0.999).atanh()
    };
    let degrees = distinct.checked_sub(FARTHEST_SLIP + 3)? as f64;
    let slips = -(FARTHEST_SLIP as isize)..=FARTHEST_SLIP as isize;
    let (best, z) = slips.map(|slip| (slip, fit(slip))).max_by(|a, b| a.1.total_cmp(&b.1))?;
    ((z - fit(0).abs()) * degrees.sqrt() > EVIDENCE).then_some(best)
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    /// Frame N shows the object `shown(N)`, and `follows` is the share of its brightness that is the object's.
    fn checked(seed: u64, distinct: usize, follows: f64, shown: impl Fn(usize) -> usize) -> Result<()> {
        let mut rng = StdRng::seed_from_u64(seed);
        let areas: Vec<f64> = (0..distinct).map(|_| rng.random()).collect();
        let others: Vec<f64> = (0..distinct).map(|_| rng.random()).collect();
        let pair = |index: usize| {
            let shown = shown(index) % distinct;
            let frame = follows * areas[shown] + (1.0 - follows) * others[shown];
            Brightness { frame, object: areas[index % distinct] }
        };
        let objects: Vec<_> = (0..400).map(|index| Fingerprint((index % distinct) as u32)).collect();
        check(&(0..400).map(pair).collect::<Vec<_>>(), &objects)
    }

    #[test]
    fn a_slip_anywhere_is_named_and_right_pairs_pass() {
        for seed in 0..20 {
            let late = checked(seed, 400, 0.8, |index| index + usize::from(index > 300)).unwrap_err();
            assert!(late.to_string().contains("object N+1"), "{late}");
            let early = checked(seed, 400, 0.6, |index| index.saturating_sub(2)).unwrap_err();
            assert!(early.to_string().contains("object N-2"), "{early}");
            for (distinct, follows) in [(400, 0.0), (400, 0.9), (3, 0.0), (9, 0.0), (30, 0.2)] {
                checked(seed, distinct, follows, |index| index).unwrap();
            }
        }
    }
}
