//! The depth and the width of a diffuser's relief, from its ballistic fraction and its grain.
//!
//! The phase is `depth x squash(h)`, where `h` is a Gaussian field of variance 1 with the correlation
//! `rho(d) = exp(-d^2 / length^2)`. Squashing spreads the phase almost evenly, so that about one wave of depth leaves
//! no ballistic light at all. Gaussian heights would need several, in bumps so wide that they act as lenses, and
//! the camera would see caustics in place of speckle.

use super::Setup;

/// Means over `h` are sums over this many values, up to `MAX_HEIGHT` to each side.
const NODES: usize = 160;
const MAX_HEIGHT: f64 = 8.0;
/// The terms of the series in `rho`.
const ORDERS: usize = 48;
/// The mean field falls with the depth until beyond here, and passes zero on the way.
const MAX_DEPTH_RAD: f64 = 4.0;

pub struct Relief {
    pub depth_rad: f64,
    pub length_um: f64,
}

/// From -1 to 1, with the slope at 0 that would spread a Gaussian evenly.
#[inline(always)]
pub fn squash(height: f32) -> f32 {
    height / (height * height + std::f32::consts::FRAC_PI_2).sqrt()
}

impl Relief {
    /// The ballistic fraction is `b = |<t>|^2`, for the transmission `t = exp(i phase)`. Speckles at two shifts have
    /// the covariance `|<t1 t2*>|^2 - b^2`, which must fall to half at half a grain.
    pub fn new(setup: &Setup) -> Self {
        let step = 2.0 * MAX_HEIGHT / NODES as f64;
        let nodes = (0..NODES).map(|node| {
            let height = (node as f64 + 0.5) * step - MAX_HEIGHT;
            let weight = step * (-height * height / 2.0).exp() / std::f64::consts::TAU.sqrt();
            (height, weight, f64::from(squash(height as f32)))
        });
        let mean_field =
            |depth: f64| nodes.clone().map(|(_, weight, level)| weight * (depth * level).cos()).sum::<f64>();
        let ballistic = setup.ballistic;
        let depth_rad = bisect(MAX_DEPTH_RAD, |depth| mean_field(depth) < ballistic.sqrt());

        // Mehler's formula: <t1 t2*> is the sum of |<t H_n>|^2 rho^n, over Hermite's polynomials of norm 1.
        let mut terms = [[0.0; 2]; ORDERS];
        for (height, weight, level) in nodes {
            let (sine, cosine) = (depth_rad * level).sin_cos();
            let mut hermite = [1.0, height];
            for (order, [re, im]) in (1..).map(f64::from).zip(&mut terms) {
                (*re, *im) = (*re + weight * hermite[1] * cosine, *im + weight * hermite[1] * sine);
                hermite =
                    [hermite[1], (height * hermite[1] - order.sqrt() * hermite[0]) / (order + 1.0).sqrt()];
            }
        }
        let covariance = |rho: f64| {
            let scattered = terms.iter().rfold(0.0, |sum, [re, im]| (sum + re * re + im * im) * rho);
            scattered * (scattered + 2.0 * ballistic)
        };
        let rho = bisect(1.0, |rho| covariance(rho) > covariance(1.0) / 2.0);
        Self { depth_rad, length_um: setup.grain_um / 2.0 / (-rho.ln()).sqrt() }
    }
}

/// The value from 0 to `most` at which `is_beyond` becomes true.
pub fn bisect(most: f64, is_beyond: impl Fn(f64) -> bool) -> f64 {
    (2..32).fold(most / 2.0, |value, halvings| {
        value + if is_beyond(value) { -most } else { most } * 0.5f64.powi(halvings)
    })
}
