//! The trigger rules.

use goldeye_events::{Edge, Encoding, Pipeline, Recipe, Segments, Stream, TriggerRule};

use crate::support::*;

fn with(trigger: TriggerRule) -> Recipe {
    Recipe { trigger, ..one_cell(SMALL) }
}

fn by(segments: Segments) -> Recipe {
    with(TriggerRule { segments, ..TriggerRule::default() })
}

fn at(t_us: u64) -> Item {
    event(1, 1, 1, t_us)
}

fn pulses(times_us: &[u64], end_us: u64) -> Vec<Item> {
    times_us.iter().flat_map(|&t_us| [rise(t_us), fall(t_us + 20)]).chain([Item::Time(end_us)]).collect()
}

#[test]
fn a_last_partial_bin_steps_only_if_it_is_half_long() {
    let log =
        run(&one_cell(SMALL), &[rise(0), at(1400), fall(1499), at(1700), rise(2000), at(3400), fall(3500)]);
    assert_eq!(log.bins().collect::<Vec<_>>(), [(1000, &[0, 0][..]), (3000, &[0, 0]), (3500, &[0, 1])]);
    assert_eq!(log.counters.in_short_bins, 1);
}

#[test]
fn short_bins_are_kept_on_request_unless_they_are_empty() {
    let mut pipeline = pipeline(Encoding::Evt2, &one_cell(SMALL));
    pipeline.keep_short_bins();
    let mut log = Log::default();
    pipeline.feed(&evt2(&[rise(0), at(1400), fall(1499), rise(2000), fall(3100)]), &mut log);
    assert_eq!(log.bins().collect::<Vec<_>>(), [(1000, &[0, 0][..]), (1499, &[0, 1]), (3000, &[0, 0])]);
    assert_eq!(pipeline.counters().in_short_bins, 0);
}

#[test]
fn steps_start_after_the_delay() {
    let log = run(
        &Recipe { delay_us: 300, ..one_cell(SMALL) },
        &[rise(100), at(399), at(400), at(1400), fall(2400)],
    );
    assert_eq!(log.bins().collect::<Vec<_>>(), [(1400, &[0, 1][..]), (2400, &[0, 1])]);
}

#[test]
fn a_dark_scene_steps_on_time_words() {
    let mut pipeline = pipeline(Encoding::Evt2, &one_cell(SMALL));
    let mut log = Log::default();
    pipeline.feed(&evt2(&[rise(0), Item::Time(2048)]), &mut log);
    assert_eq!((log.totals(), pipeline.in_segment(), pipeline.time_us()), (vec![0, 0], true, Some(2048)));
    pipeline.finish(&mut log);
    assert_eq!(log.spans(), ["0-2048 x2 cut"]);
}

#[test]
fn a_stream_may_start_inside_a_segment() {
    let log = run(&one_cell(SMALL), &[at(5), fall(900), rise(1000), fall(2000)]);
    assert_eq!((log.spans(), log.counters.trigger_faults.total()), (vec!["1000-2000 x1".into()], 0));
}

#[test]
fn an_inverted_input_opens_on_the_falling_edge() {
    let recipe = with(TriggerRule { edge: Edge::Falling, ..TriggerRule::default() });
    assert_eq!(run(&recipe, &[rise(0), fall(1000), rise(3000)]).spans(), ["1000-3000 x2"]);
}

#[test]
fn the_channel_is_0_or_else_the_first_with_edges() {
    let items = [
        edge(6, 1, 0),
        edge(3, 1, 10),
        edge(6, 0, 1000),
        edge(6, 1, 2000),
        rise(3000),
        edge(6, 0, 3500),
        fall(4000),
    ];
    assert_eq!(run(&one_cell(SMALL), &items).spans(), ["0-1000 x1", "2000-3000 x1 cut", "3000-4000 x1"]);
    let named = with(TriggerRule { channel: Some(6), ..TriggerRule::default() });
    assert_eq!(run(&named, &items).spans(), ["0-1000 x1", "2000-3500 x2"]);

    let stream = Stream { main_channel: Some(0), ..Stream::new(Encoding::Evt2, SMALL) };
    let mut log = Log::default();
    Pipeline::new(stream, &one_cell(SMALL)).unwrap().feed(&evt2(&items), &mut log);
    assert_eq!((log.spans(), log.edges.len()), (vec!["3000-4000 x1".into()], 7));
}

#[test]
fn a_minimum_pulse_gives_a_bouncing_line_the_clean_lines_bins() {
    let clean = [at(50), rise(1000), at(1001), at(1995), at(2003), at(2999), fall(3000), at(3001), at(3500)];
    let bouncing = [
        &[rise(10), fall(12), at(50)][..],
        &[rise(1000), at(1001), fall(1002), rise(1004)],
        &[fall(1990), at(1995), at(2003), rise(2005)],
        &[at(2999), fall(3000), at(3001), rise(3002), fall(3003), at(3500)],
    ];
    let log = run(&with(TriggerRule { min_pulse_us: 20, ..TriggerRule::default() }), &bouncing.concat());
    assert_eq!(log.outputs, run(&one_cell(SMALL), &clean).outputs);
    assert_eq!((log.totals(), log.counters.trigger_faults.bounces), (vec![2, 2], 8));
}

#[test]
fn a_pulse_of_exactly_the_minimum_counts() {
    let recipe = with(TriggerRule { min_pulse_us: 20, ..TriggerRule::default() });
    assert_eq!(run(&recipe, &[rise(0), fall(19), rise(100), fall(120)]).spans(), ["100-120 x0"]);
}

#[test]
fn no_event_is_lost_when_too_many_wait_on_an_edge() {
    let flood = (0..300_000).map(|i| at(i / 100));
    let items: Vec<Item> = [rise(0)].into_iter().chain(flood).chain([fall(9000)]).collect();
    let log = run(&with(TriggerRule { min_pulse_us: 5000, ..TriggerRule::default() }), &items);
    assert_eq!(log.totals(), [100_000, 100_000, 100_000, 0, 0, 0, 0, 0, 0]);
}

#[test]
fn a_start_pulse_opens_a_segment_of_fixed_length() {
    let log = run(&by(Segments::Pulse { duration_us: 3000 }), &pulses(&[0, 1000, 5000, 7990], 20_000));
    assert_eq!(log.spans(), ["0-3000 x3 trigger", "5000-7990 x3", "7990-10990 x3"]);
    assert_eq!(log.counters.trigger_faults.early_pulses, 1);
}

#[test]
fn a_train_of_pulses_is_one_target() {
    let times_us = [0, 1000, 2000, 2995, 4000, 5001, 20_000, 21_000, 40_000, 41_000, 42_000];
    let log = run(&by(Segments::Pulses { count: 3, blanks: 0 }), &pulses(&times_us, 60_000));
    assert_eq!(log.spans(), ["0-2995 x3", "2995-6004 x3", "20000-23000 x3 trigger", "40000-43000 x3"]);
    assert_eq!(log.counters.trigger_faults.short_trains, 1);
    let single = run(&by(Segments::Pulses { count: 1, blanks: 0 }), &pulses(&[0, 2000, 3000], 4096));
    assert_eq!(single.spans(), ["0-2000 x2", "2000-3000 x1", "3000-4096 x1 cut"]);
}

#[test]
fn a_timer_needs_no_trigger_and_starts_again_after_a_jump() {
    let log = run(
        &by(Segments::Timer { duration_us: 2000 }),
        &[at(64), at(2064), at(4100), at(64_000_000), at(64_001_000)],
    );
    assert_eq!(log.spans(), ["64-2064 x2", "2064-4064 x2", "4064-4100 x0 clock", "64000000-64001000 x1 cut"]);
    assert_eq!(log.totals(), [1, 0, 1, 0, 1]);
}

#[test]
fn a_clock_that_restarts_in_the_stream_ends_the_segment() {
    let items = [rise(5_000_000), at(5_001_200), at(64), fall(100), rise(1000), at(1001), fall(2000)];
    assert_eq!(run(&one_cell(SMALL), &items).spans(), ["5000000-5001200 x1 clock", "1000-2000 x1"]);
}
