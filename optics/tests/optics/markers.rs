//! Markers behind the slab: shown on a screen with its flaws, and read back by the pipeline.

use goldeye_events::{
    Bin, Encoding, MARKER_LEAD_FRAMES, MARKER_TAIL, Pipeline, Recipe, Segment, Segments, Sink, Stream,
    TriggerRule, marker_lead,
};
use goldeye_optics::{Bench, Geometry, Held, Light, PixelKind, Rig, Settings, Shown, Target, Targets, Walk};
use rand::prelude::*;

const FRAMES: usize = 18;
const PICTURES: usize = MARKER_LEAD_FRAMES + FRAMES + MARKER_TAIL.len();
const SIXTY_HZ_US: u32 = 16_667;

#[derive(Default)]
struct Segmented(Vec<Segment>);

impl Sink for Segmented {
    fn bin(&mut self, _: &Bin<'_>) {}

    fn close(&mut self, segment: &Segment) {
        self.0.push(*segment);
    }
}

struct Screen {
    bench: Bench,
    bytes: Vec<u8>,
    targets: Targets,
    rng: StdRng,
}

impl Screen {
    fn new(settings: &Settings) -> Self {
        let bench = Bench::new(settings, 1, 2).unwrap();
        Self { bench, bytes: vec![], targets: Targets::demo(), rng: StdRng::seed_from_u64(3) }
    }

    /// Shows a target between its markers, each picture for this many microseconds. One of 0 is skipped.
    fn show(&mut self, number: u16, length_us: impl Fn(usize) -> u32) -> Shown {
        let dot = Target::from_fn(|x, y| (x as f32 - 13.5).hypot(y as f32 - 13.5) < 7.0);
        let blink =
            |lit| if lit { Light::Tile { target: &dot, centre: [0.5; 2], level: 1.0 } } else { Light::Blank };
        let target = &self.targets[usize::from(number) % self.targets.len()];
        let walk = Walk { range_mm: 10.0, min_jump_mm: 1.0, max_jump_mm: 6.0, smoothness: 0.0 };
        let path = walk.path(&mut self.rng).take(FRAMES);
        let frames =
            path.map(|mm| Light::Tile { target, centre: mm.map(|mm| 0.5 + mm as f32 / 64.0), level: 1.0 });
        let lights = marker_lead(number).map(blink).into_iter().chain(frames).chain(MARKER_TAIL.map(blink));
        let held = lights.enumerate().map(|(picture, light)| Held { light, length_us: length_us(picture) });
        let pictures: Vec<Held> = held.filter(|held| held.length_us > 0).collect();
        self.bench
            .present(&pictures, MARKER_LEAD_FRAMES..MARKER_LEAD_FRAMES + FRAMES, &mut self.bytes)
            .clone()
    }

    fn read(&self, piece_bytes: usize) -> Vec<Segment> {
        let sensor = self.bench.settings().sensor;
        let trigger =
            TriggerRule { segments: Segments::Marker { frames: FRAMES as u32 }, ..Default::default() };
        let recipe = Recipe { trigger, ..Recipe::whole(sensor) };
        let mut pipeline = Pipeline::new(Stream::new(Encoding::Evt2, sensor), &recipe).unwrap();
        let mut segments = Segmented::default();
        self.bytes.chunks(piece_bytes).for_each(|piece| pipeline.feed(piece, &mut segments));
        pipeline.finish(&mut segments);
        segments.0
    }
}

fn lab() -> Settings {
    Rig::Lab.apply(Settings::default())
}

#[test]
fn every_marker_gives_its_number_and_its_frames_on_any_rig_and_at_any_rate() {
    let harsh = Rig::Harsh.apply(Settings::default());
    let benches = [
        ("ideal", Settings::default(), 4000),
        ("lab", lab(), SIXTY_HZ_US),
        ("lab, slowly", lab(), 100_000),
        ("harsh", harsh.clone(), 10_000),
        ("harsh", harsh, SIXTY_HZ_US),
        ("a thick slab", Settings { thickness_mm: 24.0, ..lab() }, SIXTY_HZ_US),
        ("a noisy sensor", Settings { background_hz: 5.0, leak_hz: 5.0, ..lab() }, SIXTY_HZ_US),
        ("slow pixels", PixelKind::Iebcs.apply(lab()), SIXTY_HZ_US),
        ("reflection", Settings::new(Geometry::Reflection), 22_000),
    ];
    let mut faults = vec![];
    for (name, settings, frame_us) in benches {
        let mut screen = Screen::new(&settings);
        let numbers = [4095, 0, 2731, 977, 9, 6];
        // The clock drifts by a thousandth from one target to the next.
        let show = |(index, number)| screen.show(number, |_| frame_us + index * frame_us / 1000);
        let shown: Vec<Shown> = (0..).zip(numbers).map(show).collect();
        let segments = screen.read(1 << 16);
        let read: Vec<_> = segments.iter().map(|it| (it.marker, it.steps, it.damage.any())).collect();
        if read != numbers.map(|number| (Some(number), 18, false)) {
            faults.push(format!("{name} at {frame_us} us: {read:?}"));
        }
        for (segment, shown) in segments.iter().zip(&shown) {
            for (found_us, true_us) in
                [(segment.start_us, shown.first_frame_us), (segment.end_us, shown.stop_us)]
            {
                let late = (found_us as f64 - true_us as f64) / f64::from(frame_us);
                if !(-0.12..0.06).contains(&late) {
                    faults
                        .push(format!("{name} at {frame_us} us: {:?} is {late} frames late", segment.marker));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn a_late_or_skipped_frame_anywhere_never_gives_a_whole_segment_a_wrong_number_or_time() {
    let mut screen = Screen::new(&Settings { background_hz: 0.0, ..lab() });
    let mut truths = vec![];
    for number in 0..PICTURES as u16 {
        let flawed = usize::from(number);
        let frames = [2, 0, 3][flawed % 3];
        let shown = screen.show(2 * number, |picture| 10_000 * if picture == flawed { frames } else { 1 });
        // The dark after the closing flash is of no account.
        truths.push((shown, flawed >= PICTURES - 2 || (flawed == PICTURES - 3 && frames > 0)));
        truths.push((screen.show(2 * number + 1, |_| 10_000), true));
    }
    let segments = screen.read(1 << 16);
    assert_eq!(segments.len(), truths.len());
    for (segment, (shown, is_whole)) in segments.iter().zip(&truths) {
        assert_eq!(!segment.damage.any(), *is_whole, "{segment:?}");
        if *is_whole {
            assert_eq!(segment.marker, Some(segment.index as u16));
            assert!(segment.start_us.abs_diff(shown.first_frame_us) < 1000, "{segment:?}");
        }
    }
    assert_eq!(screen.read(1001), segments);
}

#[test]
fn targets_without_markers_give_no_segment() {
    for settings in
        [Settings { frames: 200, ..lab() }, Rig::Harsh.apply(Settings { frames: 2, gap_frames: 2, ..lab() })]
    {
        let mut screen = Screen::new(&settings);
        for target in &screen.targets[..600 / (settings.frames + settings.gap_frames) as usize] {
            screen.bench.record(target, &mut screen.bytes);
        }
        assert_eq!(screen.read(1 << 16), []);
    }
}
