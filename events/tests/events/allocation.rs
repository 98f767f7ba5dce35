//! The hot thread must not allocate or free.

use goldeye_events::{
    Bin, Binner, Encoding, Gap, MARKER_TAIL, Scanner, Segments, Sink, Stream, Survey, marker_lead,
};
use rand::prelude::*;

use crate::live::any_recipe_and_rule;
use crate::support::*;

#[derive(Default)]
struct Tally {
    bins: u64,
    old: Option<Box<Binner>>,
}

impl Sink for Tally {
    fn bin(&mut self, _: &Bin<'_>) {
        self.bins += 1;
    }

    fn swapped(&mut self, old: Box<Binner>) {
        self.old = Some(old);
    }
}

#[test]
fn feeding_skipping_and_swapping_leave_the_heap_alone() {
    let rng = &mut StdRng::seed_from_u64(1);
    for _ in 0..30 {
        let bytes = evt2(&scene(rng, 0, 6000));
        let stream = Stream::new(Encoding::Evt2, SMALL);
        let mut scanner = Scanner::new(stream);
        let mut gap = Gap::default();
        scanner.pass(&bytes[..9001]);
        scanner.shed(&bytes[9001..12_000], &mut gap);
        let mut pipeline = pipeline(Encoding::Evt2, &any_recipe_and_rule(rng));
        pipeline.replace_survey(Some(Survey::new(SMALL, 100, 50)));
        let next = Binner::new(&any_recipe_and_rule(rng)).unwrap();
        let mut tally = Tally::default();
        let heap = allocation_counter::measure(|| {
            pipeline.feed(&bytes[..9001], &mut tally);
            assert!(pipeline.swap(next, &mut tally).is_ok());
            pipeline.skip(&gap, &mut tally);
            pipeline.feed(&bytes[12_000..], &mut tally);
            pipeline.restart(stream, &mut tally).unwrap();
        });
        assert_eq!((heap.count_total, heap.count_current), (0, 0));
        assert!(tally.bins > 0 && tally.old.is_some());
    }
}

#[test]
fn reading_markers_leaves_the_heap_alone() {
    let frames =
        (0..3).flat_map(|number| marker_lead(number).into_iter().chain([true; 4]).chain(MARKER_TAIL));
    let lit: Vec<bool> = [false].into_iter().chain(frames).collect();
    let changes = (1..).zip(lit.windows(2)).filter(|(_, pair)| pair[0] != pair[1]);
    let bursts = changes
        .flat_map(|(frame, pair)| (0..500).map(move |us| event(1, 1, pair[1].into(), frame * 10_000 + us)));
    let bytes = evt2(&[event(1, 1, 0, 0)].into_iter().chain(bursts).collect::<Vec<_>>());
    let mut recipe = one_cell(SMALL);
    recipe.trigger.segments = Segments::Marker { frames: 4 };
    let mut pipeline = pipeline(Encoding::Evt2, &recipe);
    let mut tally = Tally::default();
    let heap = allocation_counter::measure(|| pipeline.feed(&bytes, &mut tally));
    assert_eq!((heap.count_total, tally.bins), (0, 12));
}
