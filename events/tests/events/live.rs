//! What a live stream adds: arbitrary blocks, gaps, swaps, restarts and the survey.

use goldeye_events::{Binner, Edge, Encoding, Gap, Recipe, Scanner, Segments, Stream, Survey, TriggerRule};
use proptest::prelude::{any, proptest};
use rand::prelude::*;

use crate::decoding::damaged;
use crate::filters::any_recipe;
use crate::support::*;

pub fn any_recipe_and_rule(rng: &mut StdRng) -> Recipe {
    let duration_us = rng.random_range(700..4000);
    let count = rng.random_range(1..4);
    let rules = [
        Segments::Gate,
        Segments::Pulse { duration_us },
        Segments::Pulses { count, blanks: 0 },
        Segments::Timer { duration_us },
    ];
    let trigger = TriggerRule {
        channel: rng.random_bool(0.5).then_some(0),
        edge: if rng.random() { Edge::Rising } else { Edge::Falling },
        min_pulse_us: *[0, 0, 30, 700].choose(rng).unwrap(),
        segments: *rules.choose(rng).unwrap(),
    };
    Recipe { trigger, ..any_recipe(rng) }
}

fn valid(encoding: Encoding, rng: &mut StdRng) -> Vec<u8> {
    let items = scene(rng, (1 << 24) - 30_000, 4000);
    if encoding == Encoding::Evt3 { evt3(&items, rng) } else { evt2(&items) }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn block_boundaries_never_change_a_result(seed in any::<u64>()) {
        let rng = &mut StdRng::seed_from_u64(seed);
        for encoding in [Encoding::Evt2, Encoding::Evt3] {
            let mut recipe = any_recipe_and_rule(rng);
            let bytes = if rng.random() { valid(encoding, rng) } else {
                // Damaged time words step by seconds, which would be millions of short bins.
                if let Segments::Timer { duration_us } = &mut recipe.trigger.segments {
                    *duration_us = 900_000;
                } else if let Segments::Pulse { duration_us } = &mut recipe.trigger.segments {
                    *duration_us += 150_000;
                }
                recipe.bin_us = 300_000;
                damaged(encoding, rng)
            };
            assert_eq!(run_blocks(encoding, &recipe, &cut(&bytes, rng)), run_blocks(encoding, &recipe, &[&bytes]));
        }
    }

    #[test]
    fn shedding_keeps_every_edge_and_marks_every_segment_that_it_changes(seed in any::<u64>()) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let encoding = if rng.random() { Encoding::Evt2 } else { Encoding::Evt3 };
        let mut recipe = any_recipe_and_rule(rng);
        // Anti-flicker remembers a pixel's last polarity for ever.
        recipe.filters.anti_flicker = None;
        let bytes = valid(encoding, rng);
        let whole = run_blocks(encoding, &recipe, &[&bytes]);

        let mut pipeline = pipeline(encoding, &recipe);
        let mut log = Log::default();
        let mut scanner = Scanner::new(Stream::new(encoding, SMALL));
        let mut gap = Gap::default();
        let mut rest = &bytes[..];
        let mut shedding = rng.random();
        while let Some(block) = rest.split_off(..rng.random_range(1..3000).min(rest.len())).filter(|b| !b.is_empty()) {
            if shedding {
                cut(block, rng).into_iter().for_each(|part| scanner.shed(part, &mut gap));
                pipeline.skip(&gap, &mut log);
                gap.clear();
            } else {
                scanner.pass(block);
                pipeline.feed(block, &mut log);
            }
            shedding = rng.random_bool(0.3);
        }
        pipeline.finish(&mut log);

        let counters = pipeline.counters();
        assert_eq!((&log.edges, counters.events + counters.shed_events), (&whole.edges, whole.counters.events));
        assert_eq!(log.segments().len(), whole.segments().len());
        for (segment, expected) in log.segments().into_iter().zip(whole.segments()) {
            assert_eq!(segment.start_us, expected.start_us);
            assert!(segment.damage.shed || segment == expected, "{segment:?} {expected:?}");
            assert!(segment.damage.cut || segment.steps == expected.steps, "{segment:?} {expected:?}");
        }
    }
}

fn binner(bin_us: u32) -> Box<Binner> {
    Binner::new(&Recipe { bin_us, ..one_cell(SMALL) }).unwrap()
}

#[test]
fn a_swap_waits_for_the_segment_to_close_even_within_a_block() {
    let items = [rise(0), event(1, 1, 1, 10), fall(2000), rise(2001), event(1, 1, 0, 2001), fall(4001)];
    let bytes = evt2(&items);
    let mut pipeline = pipeline(Encoding::Evt2, &one_cell(SMALL));
    let mut log = Log::default();
    pipeline.feed(&bytes[..8], &mut log);
    assert!(pipeline.swap(binner(500), &mut log).is_ok());
    assert!(pipeline.swap(binner(100), &mut log).is_err());
    assert_eq!(pipeline.recipe().bin_us, 1000);
    pipeline.feed(&bytes[8..], &mut log);
    assert_eq!(log.spans(), ["0-2000 x2", "2001-4001 x4"]);
    assert_eq!(log.totals(), [1, 0, 1, 0, 0, 0]);
    assert_eq!(log.outputs[4..6], [Output::Swapped, Output::Open(1, 2001)]);

    assert!(pipeline.swap(binner(100), &mut log).is_ok());
    assert_eq!((log.outputs.last(), pipeline.recipe().bin_us), (Some(&Output::Swapped), 100));
    assert!(pipeline.swap(Binner::new(&one_cell(VGA)).unwrap(), &mut log).is_err());
}

#[test]
fn a_swap_fits_between_segments_that_touch() {
    let mut recipe = one_cell(SMALL);
    recipe.trigger.segments = Segments::Timer { duration_us: 2000 };
    let mut pipeline = pipeline(Encoding::Evt2, &recipe);
    let mut log = Log::default();
    let bytes = evt2(&[event(1, 1, 1, 0), event(1, 1, 1, 1999), event(1, 1, 1, 2000), Item::Time(4096)]);
    pipeline.feed(&bytes[..8], &mut log);
    recipe.filters.hot_pixels = vec![[1, 1]];
    assert!(pipeline.swap(Binner::new(&recipe).unwrap(), &mut log).is_ok());
    pipeline.feed(&bytes[8..], &mut log);
    assert_eq!(log.totals(), [1, 1, 0, 0]);
}

#[test]
fn numbering_goes_on_after_a_restart() {
    let mut pipeline = pipeline(Encoding::Evt2, &one_cell(SMALL));
    let mut log = Log::default();
    pipeline.feed(&[evt2(&[rise(9_000_000), Item::Time(9_001_024)]), vec![0]].concat(), &mut log);
    assert!(pipeline.restart(Stream::new(Encoding::Evt3, VGA), &mut log).is_err());
    pipeline.restart(Stream::new(Encoding::Evt3, SMALL), &mut log).unwrap();
    pipeline.feed(&hex("8000 6000 A001 0001 2001 63E8 A000"), &mut log);
    assert_eq!(log.spans(), ["9000000-9001024 x1 cut", "0-1000 x1"]);
    let counters = pipeline.counters();
    assert_eq!(
        (log.segments()[1].index, counters.trigger_faults.total(), counters.defects.time_reversals),
        (1, 0, 0)
    );
}

#[test]
fn the_survey_sees_the_whole_sensor() {
    let mut recipe = one_cell(SMALL);
    recipe.region = "0,0,2,2".parse().unwrap();
    let mut pipeline = pipeline(Encoding::Evt2, &recipe);
    pipeline.replace_survey(Some(Survey::new(SMALL, 100, 3)));
    let items = [
        event(5, 1, 0, 1),
        rise(50),
        event(5, 1, 1, 149),
        event(0, 0, 0, 150),
        fall(200),
        event(5, 1, 1, 349),
        event(5, 1, 1, 350),
    ];
    pipeline.feed(&evt2(&items), &mut Log::default());
    let survey = pipeline.replace_survey(None).unwrap();
    let counters = pipeline.counters();
    assert_eq!(survey.counts()[2 * 17..][..2], [1, 3]);
    assert_eq!(survey.since_edge(), [[0, 1], [1, 0], [0, 1]]);
    assert_eq!((counters.events, counters.on_events, counters.in_region), (5, 3, 1));
}
