use std::collections::BTreeMap;

use goldeye_events::{Affine, Region};
use goldeye_lab::Label;
use goldeye_lab::agreement::{Agreement, Mismatch, check};
use goldeye_lab::blob::Trace;
use goldeye_optics::{Targets, Walk};
use proptest::prelude::*;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

const REGION: Region = Region { x: 256, y: 176, width: 128, height: 128 };
const COUNT: usize = 80;

/// Labels, and traces that are of the label that `shows` names, seen through `map`.
fn judge(
    seed: u64,
    range_mm: f64,
    map: &Affine,
    shows: impl Fn(usize) -> usize,
) -> Result<Agreement, Mismatch> {
    let (mut rng, targets) = (StdRng::seed_from_u64(seed), Targets::demo());
    let walk = Walk { range_mm, min_jump_mm: 1.0, max_jump_mm: 6.0 };
    let mut label = |target| {
        let centres = walk.path(&mut rng).take(18).map(|mm| mm.map(|mm| (0.5 + mm / 64.0) as f32)).collect();
        Label { target, centres }
    };
    let shown: Vec<Label> = (0..2 * COUNT).map(&mut label).collect();
    let trace = |segment| {
        let label = &shown[shows(segment)];
        let blob = |centre: &[f32; 2]| {
            Some(map.apply(centre.map(f64::from)).map(|at| at + rng.random_range(-1.0..1.0)))
        };
        let blobs = label.centres.iter().map(blob).collect();
        let events = 100 * u64::from(targets[label.target].area()) + rng.random_range(0..2000);
        Trace { segment: segment as u64, blobs, events }
    };
    let traces: Vec<Trace> = (0..COUNT).map(trace).collect();
    let labels: BTreeMap<u64, Label> = (0..).zip(shown.into_iter().take(COUNT)).collect();
    check(&traces, &labels, &targets, 128.0)
}

fn posed(mirrored: bool, turn_deg: f64, scale: f64) -> Affine {
    let centre = Affine::scaling([1.0; 2], [320.0, 240.0]);
    Affine::centred(128.0).then(&Affine::pose(mirrored, turn_deg, scale)).then(&centre)
}

proptest! {
    #![proptest_config(crate::seeded(100))]

    #[test]
    fn the_map_is_found_in_any_pose(seed: u64, mirrored: bool, turn_deg in -180.0..180.0, scale in 0.5..0.88) {
        let map = posed(mirrored, turn_deg, scale);
        let found = judge(seed, 10.0, &map, |segment| segment).unwrap().fit.unwrap().settle(&[], &[REGION]);
        let ([x, y], [true_x, true_y]) = (found.apply([0.65, 0.35]), map.apply([0.65, 0.35]));
        prop_assert!((x - true_x).hypot(y - true_y) < 0.7, "{found:?}");
    }

    #[test]
    fn a_shift_is_named_where_it_starts(seed: u64, from in 1_usize..50, later: bool, still: bool) {
        let shows = |segment| if segment < from { segment } else if later { segment + 1 } else { segment - 1 };
        let verdict = judge(seed, if still { 0.0 } else { 10.0 }, &posed(true, 0.0, 1.0), shows);
        let Err(Mismatch::Shifted { segment, fits }) = verdict else { panic!("{verdict:?}") };
        prop_assert!(segment.abs_diff(from as u64) <= if still { 6 } else { 3 } && (fits > segment) == later, "{segment}");
    }

    #[test]
    fn labels_that_are_right_are_confirmed_and_kept_exactly(seed: u64, still: bool) {
        let agreement = judge(seed, if still { 0.0 } else { 10.0 }, &posed(false, 0.5, 0.98), |segment| segment).unwrap();
        prop_assert!(agreement.confirmed && agreement.strays.is_empty());
        prop_assert_eq!(agreement.fit.unwrap().settle(&[], &[REGION]), Affine::onto(REGION));
    }
}

#[test]
fn another_recordings_labels_are_refused_and_a_single_wrong_one_is_left_out() {
    let map = posed(false, 0.0, 1.0);
    assert_eq!(judge(0, 10.0, &map, |segment| segment + COUNT).unwrap_err(), Mismatch::Unrelated(0));
    let one_wrong = judge(0, 10.0, &map, |segment| if segment == 9 { COUNT + 9 } else { segment });
    assert_eq!(one_wrong.unwrap().strays, [9]);
}
