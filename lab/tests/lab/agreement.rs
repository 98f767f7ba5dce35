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
    judge_edited(seed, range_mm, map, shows, |_, _| {})
}

/// The same after an `edit` of each segment's label. The beam is uneven, and its power drifts.
fn judge_edited(
    seed: u64,
    range_mm: f64,
    map: &Affine,
    shows: impl Fn(usize) -> usize,
    edit: impl Fn(usize, &mut Label),
) -> Result<Agreement, Mismatch> {
    let mut rng = StdRng::seed_from_u64(seed);
    let targets = Targets::demo();
    let walk = Walk { range_mm, min_jump_mm: 1.0, max_jump_mm: 6.0, smoothness: 0.0 };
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
        let contrast = 100 * u64::from(targets[label.target].area()) + rng.random_range(0..2000);
        let light = (targets[label.target].area() as f32).ln()
            + 0.005 * segment as f32
            + rng.random_range(-0.15..0.15);
        let levels =
            label.centres.iter().map(|[x, y]| light - 17.0 * (x - 0.45).hypot(y - 0.5).powi(2)).collect();
        Trace { segment: segment as u64, blobs, levels, contrast: contrast as f64 }
    };
    let traces: Vec<Trace> = (0..COUNT).map(trace).collect();
    let mut labels: BTreeMap<u64, Label> = (0..).zip(shown.into_iter().take(COUNT)).collect();
    labels.values_mut().enumerate().for_each(|(segment, label)| edit(segment, label));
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
        let [x, y] = found.apply([0.65, 0.35]);
let [true_x, true_y] = map.apply([0.65, 0.35]);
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
    fn wrong_targets_are_refused_although_the_positions_are_right(seed: u64, still: bool, offset in 10_usize..300) {
        let relabelled = |target: &dyn Fn(usize) -> usize| {
            let edit = |segment, label: &mut Label| label.target = target(segment);
            judge_edited(seed, if still { 0.0 } else { 10.0 }, &posed(false, 0.0, 1.0), |segment| segment, edit)
        };
        let others = relabelled(&|segment| (segment * 7 + offset) % 500);
        prop_assert!(matches!(others, Err(Mismatch::OtherTargets { .. })), "{others:?}");
        let one_out = relabelled(&|segment| segment + usize::from(segment >= 20));
        prop_assert!(matches!(one_out, Err(Mismatch::Shifted { .. } | Mismatch::TargetsShifted { .. })), "{one_out:?}");
    }

    #[test]
    fn no_map_bends_wrong_positions_onto_the_blob(seed: u64) {
        let passes = |edit: fn([f32; 2]) -> [f32; 2]| {
            let edit = |_, label: &mut Label| label.centres.iter_mut().for_each(|centre| *centre = edit(*centre));
            let agreement = judge_edited(seed, 10.0, &posed(false, 0.0, 1.0), |segment| segment, edit);
            agreement.is_ok_and(|agreement| agreement.fit.unwrap().check(REGION).is_ok())
        };
        prop_assert!(passes(|[x, y]| [0.5 * y, 0.6 * x]));
        prop_assert!(!passes(|[x, _]| [x, x]) && !passes(|[_, y]| [0.5, y]) && !passes(|[x, y]| [x, 0.3 * y]));
        prop_assert!(!passes(|centre| centre.map(|at| 50.0 * at)));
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
