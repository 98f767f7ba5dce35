use goldeye_lab::gates::{Gate, Mark, Repair, Unproved, Verdict, prove};
use proptest::prelude::*;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

const FIRST_US: i64 = 500_000;
const GATE_US: i64 = 187_000;
const GAP_US: i64 = 70_000;

/// Closing edges that are off by up to `jitter_us`, and gaps that are longer by up to `wait_us`.
fn bench(count: usize, jitter_us: i64, wait_us: i64, rng: &mut StdRng) -> Vec<Gate> {
    let mut next_us = FIRST_US;
    let gate = |segment| {
        let start_us = next_us;
        next_us += GATE_US + GAP_US + rng.random_range(0..=wait_us);
        Gate { segment, start_us, end_us: start_us + GATE_US + rng.random_range(-jitter_us..=jitter_us) }
    };
    (0..count as u64).map(gate).collect()
}

fn steady(count: usize) -> Vec<Gate> {
    bench(count, 0, 0, &mut StdRng::seed_from_u64(0))
}

fn marks(gates: &[Gate]) -> Vec<Mark> {
    let ends = gates.iter().flat_map(|gate| [(gate.start_us, true), (gate.end_us, false)]);
    ends.map(|(t_us, opens)| Mark { t_us, opens }).collect()
}

/// Loses an edge, or adds an edge or a pulse. One time in three, that is at the very start or end.
fn spoil(marks: &mut Vec<Mark>, rng: &mut StdRng) {
    let last = marks.len() - 1;
    let at = [0, last, rng.random_range(0..=last)][rng.random_range(0..6).min(2)];
    let t_us = marks[at].t_us + rng.random_range(-100_000..100_000);
    let opens = rng.random();
    match rng.random_range(0..4) {
        0 | 1 => drop(marks.remove(at)),
        2 => marks.push(Mark { t_us, opens }),
        _ => {
            let high = marks.iter().rfind(|mark| mark.t_us <= t_us).is_some_and(|mark| mark.opens);
            marks.extend([
                Mark { t_us, opens: !high },
                Mark { t_us: t_us + rng.random_range(1..200), opens: high },
            ]);
        }
    }
    marks.sort_by_key(|mark| mark.t_us);
}

/// The gates that a verdict leads to. Without a repair they are a pipeline's.
fn outcome(verdict: Verdict, marks: &[Mark]) -> Vec<Gate> {
    let Verdict::Repaired { gates, .. } = verdict else {
        let mut gates = vec![];
        let mut open = None;
        for mark in marks {
            if mark.opens {
                open.get_or_insert(mark.t_us);
            } else if let Some(start_us) = open.take() {
                gates.push(Gate { segment: gates.len() as u64, start_us, end_us: mark.t_us });
            }
        }
        return gates;
    };
    gates
}

fn is_true(gate: &Gate, truth: &[Gate]) -> bool {
    truth.get(gate.segment as usize).is_none_or(|truth| {
        (gate.start_us - truth.start_us).abs() <= 500 && (gate.end_us - truth.end_us).abs() <= GATE_US / 8
    })
}

proptest! {
    #![proptest_config(crate::seeded(4000))]

    #[test]
    fn one_fault_on_a_bench_that_keeps_time_is_always_repaired(seed: u64, count in 8_usize..40, jitter in 0_i64..2) {
        let mut rng = StdRng::seed_from_u64(seed);
        let truth = bench(count, 5000 * jitter, 0, &mut rng);
        let mut marks = marks(&truth);
        spoil(&mut marks, &mut rng);
        let gates = outcome(prove(&marks, 0, count as u64).unwrap(), &marks);
        prop_assert!(gates.len() == count && gates.iter().all(|gate| is_true(gate, &truth)), "{gates:?}");
    }

    #[test]
    fn one_fault_on_a_bench_that_waits_at_random_never_shifts_a_label(
        seed: u64, count in 4_usize..40, jitter in 0_i64..2, wait_us in 0_i64..600_000,
    ) {
        let mut rng = StdRng::seed_from_u64(seed);
        let truth = bench(count, 5000 * jitter, wait_us, &mut rng);
        let mut marks = marks(&truth);
        spoil(&mut marks, &mut rng);
        if let Ok(verdict) = prove(&marks, 0, count as u64) {
            let gates = outcome(verdict, &marks);
            prop_assert!(gates.len() + 1 >= count && gates.iter().all(|gate| is_true(gate, &truth)), "{gates:?}");
        }
    }

    #[test]
    fn several_faults_are_repaired_rightly_or_refused(seed: u64, count in 12_usize..40, faults in 2..6) {
        let mut rng = StdRng::seed_from_u64(seed);
        let truth = bench(count, 5000, 0, &mut rng);
        let mut marks = marks(&truth);
        (0..faults).for_each(|_| spoil(&mut marks, &mut rng));
        // A gate wholly lost at one end and an extra edge on the beat at the other give the very edges of a
        // recording that lost only one. That is for the events to tell.
        let first_us = marks[0].t_us;
        let last_us = marks[marks.len() - 1].t_us;
        let start = truth[0];
        let end = truth[count - 1];
        prop_assume!(!(first_us > start.end_us && last_us > end.end_us || last_us < end.start_us && first_us < start.start_us));
        if let Ok(verdict) = prove(&marks, 0, count as u64) {
            let near = |gate: &Gate| {
                truth.get(gate.segment as usize).is_none_or(|truth| (gate.start_us - truth.start_us).abs() < GATE_US / 2)
            };
            let gates = outcome(verdict, &marks);
            prop_assert!(gates.iter().all(near), "{gates:?} from {marks:?}");
        }
    }
}

fn without(gates: &[Gate], lost: &[usize]) -> Vec<Mark> {
    marks(gates)
        .into_iter()
        .enumerate()
        .filter(|(edge, _)| !lost.contains(edge))
        .map(|(_, mark)| mark)
        .collect()
}

fn repairs(marks: &[Mark], began_us: i64, expected: u64) -> Vec<Repair> {
    match prove(marks, began_us, expected) {
        Ok(Verdict::Repaired { repairs, .. }) => repairs,
        other => panic!("{other:?}"),
    }
}

#[test]
fn each_repair_names_its_segment() {
    let gates = steady(12);
    assert_eq!(prove(&marks(&gates), 0, 12), Ok(Verdict::AsRecorded { surplus: 0 }));
    assert_eq!(prove(&marks(&gates), 0, 9), Ok(Verdict::AsRecorded { surplus: 3 }));
    assert_eq!(repairs(&without(&gates, &[0, 23]), 0, 12), [Repair::LostOpening(0), Repair::LostClosing(11)]);
    assert_eq!(repairs(&without(&gates, &[8, 9]), 0, 12), [Repair::Untimed(4)]);
    // The recording began within the first target.
    assert_eq!(repairs(&without(&gates, &[0]), FIRST_US + 20_000, 12), [Repair::Untimed(0)]);
    let mut extra = marks(&gates);
    extra.insert(7, Mark { t_us: gates[3].start_us + 1000, opens: false });
    assert_eq!(repairs(&extra, 0, 12), [Repair::ExtraEdges(3)]);
}

#[test]
fn edges_lost_on_either_side_of_a_pause_are_restored() {
    let mut gates = steady(16);
    for gate in &mut gates[8..] {
        gate.start_us += 3_333_333;
        gate.end_us += 3_333_333;
    }
    assert_eq!(repairs(&without(&gates, &[15, 16]), 0, 16), [Repair::LostClosing(7), Repair::LostOpening(8)]);
}

#[test]
fn what_cannot_be_proved_is_refused_by_segment() {
    let gates = steady(12);
    let doubts =
        |marks: &[Mark], expected| prove(marks, 0, expected).map_err(|Unproved { doubts, .. }| doubts);
    // The first target or the last.
    assert_eq!(doubts(&without(&gates, &[0, 1]), 12), Err(vec![]));
    // One of two holes is a pause.
    assert_eq!(doubts(&without(&gates, &[6, 7, 16, 17]), 11), Err(vec![3, 8]));
    // With labels for only some segments, no count confirms a repair.
    assert_eq!(doubts(&without(&gates, &[5]), 9), Err(vec![2]));
    // The gaps are taken for the gates.
    let inverted: Vec<Mark> = marks(&gates).iter().map(|mark| Mark { opens: !mark.opens, ..*mark }).collect();
    assert!(doubts(&inverted, 12).is_err());
}
