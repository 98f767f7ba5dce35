//! The trigger line as displays drive it, with stray and lost pulses.

use goldeye_events::{Edge, Encoding, Header, Recipe, Segments, Showing, TriggerRule};
use proptest::prelude::{any, proptest};
use rand::prelude::*;

use crate::support::*;

const FRAME_US: u64 = 2000;
const FRAMES: u32 = 9;
const FIRST_US: u64 = 30_000;
const TARGETS: u64 = 14;
const SHOWN_US: u64 = FRAMES as u64 * FRAME_US;

/// A display that leaves `gap` frames between its targets.
#[derive(Clone, Copy, Debug)]
struct Display {
    segments: Segments,
    gap: u32,
    edge: Edge,
}

/// When a pulse starts and ends.
type Pulse = [u64; 2];

impl Display {
    fn all() -> Vec<Self> {
        let pulses = |blanks| Segments::Pulses { count: FRAMES, blanks };
        let kinds = [
            (Segments::Gate, 4),
            (Segments::Pulse { duration_us: SHOWN_US as u32 }, 4),
            (pulses(0), 1),
            (pulses(0), 6),
            (pulses(1), 1),
            (pulses(4), 4),
            (pulses(1), 6),
        ];
        let both = |(segments, gap)| [Edge::Rising, Edge::Falling].map(|edge| Self { segments, gap, edge });
        kinds.into_iter().flat_map(both).collect()
    }

    fn rule(self) -> TriggerRule {
        TriggerRule { segments: self.segments, edge: self.edge, ..TriggerRule::default() }
    }

    fn recipe(self) -> Recipe {
        Recipe { trigger: self.rule(), bin_us: FRAME_US as u32, ..one_cell(SMALL) }
    }

    fn start_us(self, target: u64) -> u64 {
        FIRST_US + target * u64::from(FRAMES + self.gap) * FRAME_US
    }

    fn pulses(self) -> Vec<Pulse> {
        let (count, width_us) = match self.segments {
            Segments::Gate => (1, SHOWN_US),
            Segments::Pulses { count, blanks } => (count + blanks, 100),
            _ => (1, 100),
        };
        let starts = (0..TARGETS).flat_map(|target| {
            (0..count.into()).map(move |pulse: u64| self.start_us(target) + pulse * FRAME_US)
        });
        starts.map(|t_us| [t_us, t_us + width_us]).collect()
    }

    /// Each target brightens as it comes, moves at each frame, and darkens as it goes. Where two pulses overlap, the
    /// line is at rest.
    fn record(self, pulses: &[Pulse]) -> Vec<u8> {
        let mut times_us = pulses.concat();
        times_us.sort_unstable();
        let level = |index: usize| u8::from(index.is_multiple_of(2) == (self.edge == Edge::Rising));
        let mut items: Vec<Item> =
            times_us.iter().enumerate().map(|(index, &t_us)| edge(0, level(index), t_us)).collect();
        for target in 0..TARGETS {
            for frame in 0..=FRAMES {
                let t_us = self.start_us(target) + u64::from(frame) * FRAME_US + 200;
                let polarity =
                    |index: u64| if frame % FRAMES == 0 { u8::from(frame == 0) } else { index as u8 % 2 };
                items
                    .extend((0..30 + 2 * target).map(|index| event(1, 1, polarity(index), t_us + 5 * index)));
            }
        }
        items.extend([Item::Time(0), Item::Time(self.start_us(TARGETS + 1))]);
        items.sort_by_key(Item::t_us);
        [Header::new(Encoding::Evt2, SMALL).to_bytes(), evt2(&items)].concat()
    }
}

#[test]
fn each_pattern_is_recognised_and_then_gives_every_target() {
    for display in Display::all() {
        let bytes = display.record(&display.pulses());
        let rhythm = preview(&bytes).rhythm.unwrap();
        for frames in [FRAMES, 0] {
            let showing = Showing { frames, frame_us: FRAME_US as u32, delay_us: 0 };
            let wanted = rhythm.calls_for(TriggerRule::default(), showing).unwrap_or_default();
            assert_eq!(wanted, display.rule(), "{display:?} {frames}");
            assert_eq!(rhythm.calls_for(wanted, showing), None);
        }
        let spans: Vec<String> = (0..TARGETS)
            .map(|target| {
                format!("{}-{} x{FRAMES}", display.start_us(target), display.start_us(target) + SHOWN_US)
            })
            .collect();
        assert_eq!(run_file(&display.recipe(), &bytes).spans(), spans, "{display:?}");
        assert_eq!(run_pipe(&display.recipe(), &bytes).spans(), spans, "{display:?}");
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn a_stray_or_lost_pulse_costs_one_segment(seed in any::<u64>()) {
        let rng = &mut StdRng::seed_from_u64(seed);
        for display in Display::all() {
            let whole = run_file(&display.recipe(), &display.record(&display.pulses())).sound_segments();
            // A live line has to show its rhythm first.
            let is_live = rng.random();
            let span_us = display.start_us(if is_live { 7 } else { 1 })..display.start_us(TARGETS - 1);
            let t_us = rng.random_range(span_us);
            let mut pulses = display.pulses();
            let fault = match rng.random_range(0..3) {
                0 => format!("lost {:?}", pulses.remove(pulses.partition_point(|pulse| pulse[0] <= t_us) - 1)),
                kind => {
                    // Every other stray keeps the frames' beat.
                    let t_us = if kind == 1 { t_us } else { t_us - t_us % FRAME_US };
                    let stray = [t_us, t_us + rng.random_range(1..80)];
                    if pulses.concat().iter().all(|edge_us| edge_us.abs_diff(t_us) > 200) {
                        pulses.push(stray);
                    }
                    format!("stray {stray:?}")
                }
            };
            let bytes = display.record(&pulses);
            let log = if is_live { run_pipe(&display.recipe(), &bytes) } else { run_file(&display.recipe(), &bytes) };
            let case = format!("{display:?} live {is_live} {fault}: {:?}", log.spans());
            let sound = log.sound_segments();
            assert!(sound.iter().all(|segment| whole.contains(segment)), "{case}");
            assert!(sound.len() + 1 >= whole.len() && log.segments().len() == whole.len(), "{case}");
        }
    }
}

#[test]
fn a_start_within_a_target_spoils_only_the_first_segment() {
    for display in Display::all().into_iter().filter(|display| display.gap == 6) {
        let whole = run_file(&display.recipe(), &display.record(&display.pulses())).sound_segments();
        for missed in 1..FRAMES as usize {
            let bytes = display.record(&display.pulses()[missed..]);
            for log in [run_file(&display.recipe(), &bytes), run_pipe(&display.recipe(), &bytes)] {
                let sound = log.sound_segments();
                let case = format!("{display:?} {missed}: {:?}", log.spans());
                assert!(
                    sound.iter().all(|segment| whole.contains(segment)) && sound.ends_with(&whole[2..]),
                    "{case}"
                );
            }
        }
    }
}

#[test]
fn a_stray_one_frame_before_the_first_target_marks_it() {
    let display = Display { segments: "pulses:9".parse().unwrap(), gap: 6, edge: Edge::Rising };
    let mut pulses = display.pulses();
    pulses.push([FIRST_US - FRAME_US, FIRST_US - FRAME_US + 100]);
    let spans = run_file(&display.recipe(), &display.record(&pulses)).spans();
    assert_eq!(spans[..2], ["28000-46000 x9 trigger", "60000-78000 x9"]);
}
