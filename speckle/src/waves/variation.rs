//! New targets from a few, for a network that needs thousands.

use goldeye_optics::{TILE, Target};
use rand::prelude::*;

/// The targets in order, and then round after round of distorted copies, as `seed` decides.
pub fn nth_target(targets: &[Target], index: usize, seed: u64) -> Target {
    let copy = || distorted(&targets[index % targets.len()], seed.rotate_left(32) ^ index as u64);
    targets.get(index).cloned().unwrap_or_else(copy)
}

/// The target turned, stretched, bent, moved and thickened or thinned.
fn distorted(target: &Target, seed: u64) -> Target {
    let mut rng = StdRng::seed_from_u64(seed);
    // Each coordinate moves by a polynomial: the most pixels that each of its terms gives at the digit's edge.
    let terms =
        [(); 2].map(|()| [1.0, 2.5, 2.5, 2.0, 2.0, 2.0].map(|most: f32| rng.random_range(-most..most)));
    let threshold = rng.random_range(0.25..0.85);
    let lit = |x: f32, y: f32| {
        let inside = [x, y].iter().all(|at| (0.0..TILE as f32).contains(at));
        f32::from(inside && target.is_lit(x as usize, y as usize))
    };
    let varied = Target::from_fn(|x, y| {
        let [u, v] = [x, y].map(|at| (at as f32 - (TILE - 1) as f32 / 2.0) / 10.0);
        let powers = [1.0, u, v, u * u - 0.3, u * v, v * v - 0.3];
        let [x, y] = [(x, terms[0]), (y, terms[1])]
            .map(|(at, terms)| at as f32 + terms.iter().zip(powers).map(|(a, b)| a * b).sum::<f32>());
        let left = x.floor();
        let top = y.floor();
        let row = |y| lit(left, y) * (1.0 - (x - left)) + lit(left + 1.0, y) * (x - left);
        row(top) * (1.0 - (y - top)) + row(top + 1.0) * (y - top) > threshold
    });
    if varied == Target::default() { target.clone() } else { varied }
}
