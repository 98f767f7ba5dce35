//! Region, filters, downsampling and binning against plain twins of their written rules.

use goldeye_events::{
    AntiFlicker, Contrast, Downsampling, Event, Filters, HotPixelRule, Recipe, Region, Segments, Size,
    TriggerRule,
};
use proptest::prelude::{any, proptest};
use rand::prelude::*;

use crate::support::*;

/// Keeps each event for which `rule(earlier events, event)` holds.
fn keep(events: Vec<Event>, rule: impl Fn(&[Event], Event) -> bool) -> Vec<Event> {
    (0..events.len()).filter(|&i| rule(&events[..i], events[i])).map(|i| events[i]).collect()
}

/// The events of `event`'s pixel, ending with it.
fn history(earlier: &[Event], event: Event) -> Vec<Event> {
    earlier.iter().copied().filter(|other| (other.x, other.y) == (event.x, event.y)).chain([event]).collect()
}

fn activity(threshold_us: u32, earlier: &[Event], event: Event) -> bool {
    let is_neighbour = |other: &Event| other.x.abs_diff(event.x).max(other.y.abs_diff(event.y)) == 1;
    earlier.iter().any(|other| is_neighbour(other) && event.t_us - other.t_us <= threshold_us.into())
}

fn contrast(rule: Contrast, earlier: &[Event], event: Event) -> bool {
    let joined =
        |pair: &&[Event]| pair[0].on == pair[1].on && pair[1].t_us - pair[0].t_us <= rule.threshold_us.into();
    let place_in_burst = history(earlier, event).windows(2).rev().take_while(joined).count();
    place_in_burst == 1 || (place_in_burst > 1 && !rule.cut_trail)
}

fn anti_flicker(rule: AntiFlicker, earlier: &[Event], event: Event) -> bool {
    let history = history(earlier, event);
    let is_start = |&i: &usize| history[i].on && (i == 0 || !history[i - 1].on);
    let starts_us: Vec<u64> = (0..history.len()).filter(is_start).map(|i| history[i].t_us).collect();
    let hz = |from_us: u64, to_us: u64| 1e6 / (to_us - from_us) as f64;
    let in_band = |pair: &&[u64]| (rule.min_hz.into()..=rule.max_hz.into()).contains(&hz(pair[0], pair[1]));
    starts_us.windows(2).rev().take_while(in_band).count() < rule.periods as usize
        || hz(starts_us[starts_us.len() - 1], event.t_us) < rule.min_hz.into()
}

fn filtered(recipe: &Recipe, mut events: Vec<Event>) -> Vec<Event> {
    let Region { x, y, width, height } = recipe.region;
    let filters = &recipe.filters;
    events.retain(|event| (x..x + width).contains(&event.x) && (y..y + height).contains(&event.y));
    events.retain(|event| !filters.hot_pixels.contains(&[event.x, event.y]));
    events = keep(events, |earlier, event| filters.activity_us.is_none_or(|us| activity(us, earlier, event)));
    events =
        keep(events, |earlier, event| filters.contrast.is_none_or(|rule| contrast(rule, earlier, event)));
    keep(events, |earlier, event| filters.anti_flicker.is_none_or(|rule| anti_flicker(rule, earlier, event)))
}

/// The bins of a gate from `start_us` to `end_us`.
fn binned(recipe: &Recipe, events: &[Event], start_us: u64, end_us: u64) -> Vec<Vec<u32>> {
    let region = recipe.region;
    let grid = recipe.grid;
    let bin_us = u64::from(recipe.bin_us);
    let cell =
        |offset: u16, cells: u16, pixels: u16| usize::from(offset) * usize::from(cells) / usize::from(pixels);
    let mut sums = vec![0_i64; grid.area()];
    let starts_us = (start_us + u64::from(recipe.delay_us)..end_us).step_by(bin_us as usize);
    let mut bin = |from_us: u64| {
        let mut counts = vec![0; 2 * grid.area()];
        for event in
            events.iter().filter(|event| (from_us..end_us.min(from_us + bin_us)).contains(&event.t_us))
        {
            let cell = cell(event.y - region.y, grid.height, region.height) * usize::from(grid.width)
                + cell(event.x - region.x, grid.width, region.width);
            sums[cell] += if event.on { 1 } else { -1 };
            match recipe.downsampling {
                Downsampling::Pool => counts[2 * cell + usize::from(event.on)] += 1,
                Downsampling::InsectEye { threshold } if sums[cell].abs() >= threshold.into() => {
                    counts[2 * cell + usize::from(sums[cell] > 0)] += 1;
                    sums[cell] = 0;
                }
                Downsampling::InsectEye { .. } => {}
            }
        }
        counts
    };
    starts_us.filter(|from_us| 2 * (end_us - from_us) >= bin_us).map(&mut bin).collect()
}

/// Any valid recipe for the small sensor, with a gate.
pub fn any_recipe(rng: &mut StdRng) -> Recipe {
    let x = rng.random_range(0..6);
    let y = rng.random_range(0..5);
    let width = rng.random_range(1..=SMALL.width - x);
    let height = rng.random_range(1..=SMALL.height - y);
    let grid = Size { width: rng.random_range(1..=width), height: rng.random_range(1..=height) };
    let mut recipe = Recipe::new(SMALL, Region { x, y, width, height }, grid, rng.random_range(10..900));
    recipe.delay_us = rng.random_range(0..400_u32).saturating_sub(200);
    recipe.filters = Filters {
        hot_pixels: (0..rng.random_range(0..4))
            .map(|_| [rng.random_range(0..12), rng.random_range(0..10)])
            .collect(),
        activity_us: rng.random_bool(0.5).then(|| rng.random_range(1..600)),
        contrast: rng
            .random_bool(0.5)
            .then(|| Contrast { threshold_us: rng.random_range(1..6000), cut_trail: rng.random() }),
        anti_flicker: rng.random_bool(0.5).then(|| AntiFlicker {
            min_hz: rng.random_range(50..200),
            max_hz: rng.random_range(200..2000),
            periods: rng.random_range(1..3),
        }),
    };
    if rng.random() {
        recipe.downsampling = Downsampling::InsectEye { threshold: rng.random_range(1..4) };
    }
    recipe
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn the_pipeline_equals_the_plain_rules(seed in any::<u64>()) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let recipe = any_recipe(rng);
        let is_event = |item| if let Item::Event(event) = item { Some(event) } else { None };
        let events: Vec<Event> = scene(rng, 8_380_000, 2000).into_iter().filter_map(is_event).collect();
        let edges_us = [200, 900, 1000, 1800].map(|i| events[i].t_us);
        let mut timed: Vec<(u64, Item)> = (0..4).map(|i| (edges_us[i], edge(0, (i % 2 == 0).into(), edges_us[i]))).collect();
        timed.extend(events.iter().map(|&event| (event.t_us, Item::Event(event))));
        timed.sort_by_key(|&(t_us, _)| t_us);
        let log = run(&recipe, &timed.into_iter().map(|(_, item)| item).collect::<Vec<_>>());

        let kept = filtered(&recipe, events);
        let expected = edges_us.chunks(2).flat_map(|gate| binned(&recipe, &kept, gate[0], gate[1]));
        assert_eq!(log.bins().map(|(_, counts)| counts.to_vec()).collect::<Vec<_>>(), expected.collect::<Vec<_>>());
        assert_eq!(log.counters.in_region - log.counters.filtered, kept.len() as u64);
    }
}

#[test]
fn cells_are_exact_at_the_largest_sizes() {
    for (pixels, cells) in
        [(2048, 1024), (2047, 1024), (2047, 1023), (1025, 1024), (1024, 1024), (1280, 7), (2048, 2048)]
    {
        let sensor = Size { width: pixels, height: 1 };
        let recipe = Recipe::new(sensor, Region::whole(sensor), Size { width: cells, height: 1 }, 1000);
        let events: Vec<Event> = (0..pixels).map(|x| Event { t_us: 5, x, y: 0, on: x % 3 == 0 }).collect();
        let items: Vec<Item> = [rise(0)]
            .into_iter()
            .chain(events.iter().copied().map(Item::Event))
            .chain([fall(1000)])
            .collect();
        assert_eq!(run(&recipe, &items).bins().next().unwrap().1, binned(&recipe, &events, 0, 1000)[0]);
    }
}

#[test]
fn anti_flicker_silences_a_lamp_and_lets_it_go_when_it_stops() {
    let mut recipe = Recipe { bin_us: 100_000, ..one_cell(SMALL) };
    recipe.filters.anti_flicker = Some(AntiFlicker { min_hz: 90, max_hz: 130, periods: 3 });
    let lamp = (0..40).map(|i| event(1, 1, (i % 2 == 0).into(), i * 5000));
    let items: Vec<Item> =
        [rise(0)].into_iter().chain(lamp).chain([event(1, 1, 0, 250_000), fall(300_000)]).collect();
    assert_eq!(run(&recipe, &items).totals(), [6, 0, 1]);
}

#[test]
fn filters_forget_what_came_before_a_restart_of_the_clock() {
    let mut recipe = one_cell(SMALL);
    recipe.filters.activity_us = Some(500);
    let items = [event(1, 1, 1, 900_000), rise(0), event(2, 1, 1, 5), event(3, 1, 1, 505), fall(1000)];
    assert_eq!(run(&recipe, &items).totals(), [1]);
}

#[test]
fn a_noisy_sensor_is_not_all_hot() {
    let mut counts = vec![100; 2 * SMALL.area()];
    counts[2 * 13] = 1900;
    let hot = HotPixelRule::default().find(SMALL, &counts, 1_000_000);
    assert_eq!(
        hot.iter().map(|pixel| (pixel.x, pixel.y, pixel.rate_hz)).collect::<Vec<_>>(),
        [(1, 1, 2000.0)]
    );
}

#[test]
fn recipes_past_a_limit_are_refused_by_name() {
    let good = || one_cell(VGA);
    let trigger = |trigger| Recipe { trigger, ..good() };
    let filters = |filters| Recipe { filters, ..good() };
    for (recipe, cause) in [
        (Recipe { region: Region { x: 65_535, y: 0, width: 2, height: 2 }, ..good() }, "outside"),
        (Recipe { grid: Size { width: 641, height: 1 }, ..good() }, "finer"),
        (Recipe { grid: Size { width: 0, height: 1 }, ..good() }, "grid's width"),
        (Recipe { bin_us: 0, ..good() }, "bin length"),
        (Recipe { delay_us: u32::MAX, ..good() }, "delay"),
        (Recipe { downsampling: Downsampling::InsectEye { threshold: 0 }, ..good() }, "insect"),
        (filters(Filters { hot_pixels: vec![[640, 0]], ..Filters::default() }), "hot pixel"),
        (
            filters(Filters {
                anti_flicker: Some(AntiFlicker { min_hz: 9, max_hz: 8, periods: 1 }),
                ..Filters::default()
            }),
            "highest",
        ),
        (trigger(TriggerRule { channel: Some(32), ..TriggerRule::default() }), "channel"),
        (
            trigger(TriggerRule { segments: Segments::Timer { duration_us: 499 }, ..TriggerRule::default() }),
            "no step",
        ),
        (
            trigger(TriggerRule {
                segments: Segments::Pulses { count: 0, blanks: 0 },
                ..TriggerRule::default()
            }),
            "pulses",
        ),
    ] {
        assert!(recipe.validate().unwrap_err().to_string().contains(cause), "{cause}");
    }
    let recipe = any_recipe(&mut StdRng::seed_from_u64(3));
    assert_eq!(serde_json::from_str::<Recipe>(&serde_json::to_string(&recipe).unwrap()).unwrap(), recipe);
}
