//! The diffuser's grain: the width of a bell fitted to the correlation against shift.

use std::f64::consts::LN_2;
use std::ops::Range;

/// Two places this many grains apart give unrelated speckle.
const FAR_GRAINS: f64 = 2.5;
/// The heights at which the bell tells its width.
const FLANK: Range<f64> = 0.15..0.97;
/// The widths tried in one search.
const TRIALS: i32 = 1000;

/// What a curve tells.
#[derive(Debug, Default, PartialEq)]
pub struct Fit {
    /// None unless some shift lies on the bell's flank, and one beyond its foot.
    pub grain_um: Option<f64>,
    /// The least distance between unrelated frames.
    pub far_um: f64,
}

/// A bell of height 1 whose full width at half height is `grain`.
fn bell(shift: f64, grain: f64) -> f64 {
    (-4.0 * LN_2 * (shift / grain).powi(2)).exp()
}

/// Measures a curve of `(distance from the reference, correlation)`.
pub fn fit(curve: &[(f64, f64)]) -> Fit {
    let shifts = || curve.iter().map(|&(shift, _)| shift).filter(|&shift| shift > 0.0);
    let nearest = shifts().fold(f64::INFINITY, f64::min);
    let farthest = shifts().fold(0.0, f64::max);
    let unresolved = Fit { grain_um: None, far_um: nearest };
    if farthest == 0.0 || curve.iter().all(|&(_, correlation)| correlation > 1.0 - 1e-6) {
        return unresolved;
    }
    let rough = best_width(curve, nearest / 2.0, 8.0 * farthest);
    if bell(nearest, rough) < FLANK.start {
        return unresolved;
    }
    // A real curve has a wider foot than the bell, which would pull the fit outwards.
    let mut kept = curve.to_vec();
    kept.retain(|&(shift, _)| {
        bell(shift, rough) >= FLANK.start || shift >= (FAR_GRAINS * rough).min(farthest)
    });
    let grain = best_width(&kept, rough / 2.0, 2.0 * rough);
    let on_flank = shifts().any(|shift| FLANK.contains(&bell(shift, rough)));
    Fit { grain_um: (on_flank && farthest >= grain).then_some(grain), far_um: FAR_GRAINS * grain }
}

/// The width with which `tail + (1 - tail) bell` fits best, by least squares.
fn best_width(curve: &[(f64, f64)], least: f64, most: f64) -> f64 {
    let misfit = |grain: f64| {
        // With the fall f = 1 - bell and the loss l = 1 - correlation, l = (1 - tail) f is a line through 0.
        let mut ff = 0.0;
        let mut fl = 0.0;
        let mut ll = 0.0;
        for &(shift, correlation) in curve {
            let fall = 1.0 - bell(shift, grain);
            let loss = 1.0 - correlation;
            (ff, fl, ll) = (ff + fall * fall, fl + fall * loss, ll + loss * loss);
        }
        ll - fl * fl / ff
    };
    let ratio = (most / least).powf(1.0 / f64::from(TRIALS));
    let trials = (0..=TRIALS).map(|step| least * ratio.powi(step)).map(|width| (misfit(width), width));
    trials.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(least, |(_, width)| width)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fit_of(shifts: &[f64]) -> Fit {
        fit(&shifts.iter().map(|&shift| (shift, 0.3 + 0.7 * bell(shift, 36.0))).collect::<Vec<_>>())
    }

    #[test]
    fn a_few_shifts_give_the_width_unless_they_miss_the_flank_or_the_foot() {
        assert!((fit_of(&[0.0, 10.0, 35.0, 40.0, 100.0, 5000.0]).grain_um.unwrap() - 36.0).abs() < 0.1);
        assert_eq!(fit_of(&[0.0, 1000.0, 2000.0]), Fit { grain_um: None, far_um: 1000.0 });
        let near = fit_of(&[0.0, 5.0, 10.0]);
        assert!(near.grain_um.is_none() && near.far_um > 10.0);
    }
}
