use goldeye_events::{Batch, Consumer, Decoder, Defects, Event, Header, Region, Size, Trigger};
use goldeye_optics::{
    Bench, EdgeFault, Geometry, Settings, Shown, StreamFormat, Target, Targets, TriggerLine, TriggerPattern,
    Wiring,
};
use proptest::prelude::*;

#[derive(Default, PartialEq)]
pub struct Run {
    pub events: Vec<Event>,
    pub edges: Vec<Trigger>,
    pub shown: Vec<Shown>,
}

impl Consumer for Run {
    fn events(&mut self, batch: Batch<'_>) {
        self.events.extend(batch.iter());
    }

    fn trigger(&mut self, trigger: Trigger) {
        self.edges.push(trigger);
    }
}

impl Run {
    pub fn of(mut bench: Bench, targets: &[Target]) -> Self {
        let (header, _) = Header::read(&mut bench.header().as_slice()).unwrap();
        let mut decoder = Decoder::new(header.stream().unwrap());
        let mut run = Self::default();
        let mut bytes = Vec::new();
        run.shown = targets.iter().map(|target| bench.record(target, &mut bytes).clone()).collect();
        decoder.feed(&bytes, &mut run);
        assert_eq!(decoder.defects(), Defects::default());
        run
    }

    pub fn new(settings: &Settings, targets: &[Target]) -> Self {
        Self::of(Bench::new(settings, 1, 1).unwrap(), targets)
    }
}

/// No noise of any kind, and equal pixels.
pub fn ideal(geometry: Geometry) -> Settings {
    let mut settings = Settings::new(geometry);
    for name in
        ["speckle-contrast", "threshold-spread", "polarity-spread", "pixel-noise", "background-hz", "hot-hz"]
    {
        settings.set(name, 0.0).unwrap();
    }
    settings
}

pub fn near(value: f64, expected: f64, share: f64) {
    assert!((value / expected - 1.0).abs() < share, "{value} is not within {share} of {expected}");
}

#[test]
fn seeds_fix_the_recording_and_only_the_run_s_seed_moves_the_target() {
    let settings = Settings { frames: 3, ..Settings::default() };
    let run = |camera, seed| Run::of(Bench::new(&settings, camera, seed).unwrap(), &Targets::demo()[..2]);
    assert!(run(1, 1) == run(1, 1));
    assert!(run(2, 1).events != run(1, 1).events);
    assert_eq!(run(2, 1).shown, run(1, 1).shown);
    assert_ne!(run(1, 2).shown, run(1, 1).shown);

    let mut changed = Bench::new(&settings, 1, 1).unwrap();
    changed.change_camera(2);
    assert!(Run::of(changed, &Targets::demo()[..2]) == run(2, 1));
}

#[test]
fn the_blob_lies_where_the_truth_says() {
    let dot = Target::from_fn(|x, y| (10..18).contains(&x) && (10..18).contains(&y));
    // In more stray light the blob ends within the region, whose edge would otherwise pull its centroid.
    let run = Run::new(
        &Settings { stray_light: 0.02, threshold: 0.05, range_mm: 6.0, ..ideal(Geometry::Transmission) },
        &[dot],
    );
    for (frame, centre) in (1..).zip(&run.shown[0].centres) {
        let mut sum = [0.0; 2];
        let mut weight = 0.0;
        for event in run.events.iter().take_while(|event| event.t_us < run.shown[0].start_us + frame * 10_000)
        {
            let sign = if event.on { 1.0 } else { -1.0 };
            sum = [sum[0] + sign * f32::from(event.x - 256), sum[1] + sign * f32::from(event.y - 176)];
            weight += sign;
        }
        for axis in 0..2 {
            let error_px = sum[axis] / weight + 0.5 - 128.0 * centre[axis];
            // A pixel lags its light by up to a threshold, so the blob trails a little.
            assert!(error_px.abs() < if frame == 1 { 0.3 } else { 3.0 }, "frame {frame}: {error_px} px");
        }
    }
}

/// With a tile far wider than the blur the light is 1, and the pixel's rule can be followed by hand.
#[test]
fn a_pixel_fires_as_it_settles() {
    let region = Region { x: 5, y: 9, width: 1, height: 1 };
    let base = Settings { region, tile_mm: 200.0, range_mm: 0.0, frames: 1, ..ideal(Geometry::Transmission) };
    let on_times = |settings: &Settings| -> Vec<f64> {
        let run = Run::new(settings, &[Target::from_fn(|_, _| true)]);
        assert!(run.events.iter().all(|event| (event.x, event.y) == (5, 9)));
        run.events.iter().filter(|event| event.on).map(|event| (event.t_us - 64_000) as f64).collect()
    };
    let change = 201f64.ln();
    let times = on_times(&base);
    assert!(times.len().abs_diff((change / 0.15) as usize) <= 1);
    for (count, t_us) in (1..=20).zip(times) {
        near(t_us, 220.0 - 1000.0 * (1.0 - f64::from(count) * 0.15 / change).ln(), 0.02);
    }
    assert!(on_times(&Settings { imbalance: 0.5, ..base.clone() }).len().abs_diff(23) <= 1);
    let blind = on_times(&Settings { refractory_us: 300, ..base });
    assert!(blind.len() > 5 && blind.windows(2).all(|pair| pair[1] - pair[0] >= 300.0));
}

/// The values come from a separate simulation of the same physics, with NumPy's FFT, on the same 40 digits.
#[test]
fn event_counts_match_an_independent_simulation() {
    for (geometry, events, share) in
        [(Geometry::Transmission, 483_232.0, 0.01), (Geometry::Reflection, 34_106.0, 0.01)]
    {
        let run = Run::new(&Settings::new(geometry), &Targets::demo()[..40]);
        near(run.events.len() as f64 / 40.0, events, share);
    }
}

#[test]
fn in_the_dark_only_the_background_and_the_hot_pixels_fire() {
    let run = Run::new(&Settings { pixel_noise: 0.0, ..Settings::default() }, &vec![Target::default(); 8]);
    let mut counts = vec![0u32; 640 * 480];
    run.events.iter().for_each(|event| counts[usize::from(event.y) * 640 + usize::from(event.x)] += 1);
    let (hot, other): (Vec<u32>, Vec<u32>) = counts.iter().partition(|&&count| count > 20);
    assert_eq!(hot.len(), 40);
    near(hot.iter().sum::<u32>().into(), 40.0 * 500.0 * 2.0, 0.02);
    near(other.iter().sum::<u32>().into(), 640.0 * 480.0 * 0.1 * 2.0, 0.02);
}

#[test]
fn events_later_than_their_frame_are_kept() {
    let slow = Settings { frames: 4, gap_frames: 20, ..ideal(Geometry::Transmission) };
    let count = |settings: &Settings| Run::new(settings, &Targets::demo()[..1]).events.len();
    assert_eq!(count(&Settings { frame_us: 500, ..slow.clone() }), count(&slow));
}

#[test]
fn each_trigger_pattern_has_its_pulses_and_the_same_events() {
    let settings = Settings { frames: 3, gap_frames: 2, frame_us: 1000, ..Settings::default() };
    let run = |pattern, inverted, fault: Option<EdgeFault>| {
        let wiring = Wiring { trigger: TriggerLine { pattern, inverted }, ..Wiring::default() };
        let mut bench = Bench::new(&settings, 1, 1).unwrap().wired(wiring);
        fault.into_iter().for_each(|fault| bench.spoil(fault));
        Run::of(bench, &Targets::demo()[..2])
    };
    let gate = run(TriggerPattern::Gate, false, None);
    for (pattern, starts_ms, width_us) in [
        (TriggerPattern::Gate, &[64, 69][..], 3000),
        (TriggerPattern::Target, &[64, 69], 100),
        (TriggerPattern::Frame, &[64, 65, 66, 69, 70, 71], 100),
        (TriggerPattern::Picture, &[64, 65, 66, 67, 68, 69, 70, 71, 72, 73], 100),
    ] {
        for inverted in [false, true] {
            let sent = run(pattern, inverted, None);
            let edges: Vec<_> = sent.edges.iter().map(|edge| (edge.t_us, edge.rising)).collect();
            let pulse = |ms: &u64| [(ms * 1000, !inverted), (ms * 1000 + width_us, inverted)];
            assert_eq!(edges, starts_ms.iter().flat_map(pulse).collect::<Vec<_>>());
            assert!(sent.events == gate.events);
        }
        for (fault, pulses) in
            [(EdgeFault::LosePulse, starts_ms.len() - 1), (EdgeFault::AddPulse, starts_ms.len() + 1)]
        {
            let levels: Vec<_> =
                run(pattern, false, Some(fault)).edges.iter().map(|edge| edge.rising).collect();
            assert_eq!(levels, [true, false].repeat(pulses), "{pattern} with {fault}");
        }
    }
}

/// Across the wrap of its clock, and on a sensor whose last vector would not fit.
#[test]
fn evt3_holds_the_same_events_in_whole_vectors_and_skips_no_time_word() {
    let sensor = Size { width: 140, height: 128 };
    let settings = Settings { sensor, region: Region::whole(sensor), frames: 3, ..Settings::default() };
    let bench = |format| {
        let mut bench = Bench::new(&settings, 1, 1).unwrap().wired(Wiring { format, ..Wiring::default() });
        bench.set_time_us((1 << 24) - 15_001);
        bench
    };
    let [evt2, evt3] = [StreamFormat::Evt2, StreamFormat::Evt3].map(|format| {
        let mut run = Run::of(bench(format), &Targets::demo()[..2]);
        assert!(run.events.is_sorted_by_key(|event| event.t_us));
        run.events.sort_by_key(|event| (event.t_us, event.y, event.x, event.on));
        run
    });
    assert!(evt2 == evt3);

    let mut bytes = Vec::new();
    bench(StreamFormat::Evt3).record(&Targets::demo()[0], &mut bytes);
    let words: Vec<u16> = bytes.as_chunks().0.iter().map(|&word| u16::from_le_bytes(word)).collect();
    let highs: Vec<u16> = words.iter().filter(|&word| word >> 12 == 8).map(|word| word & 0xFFF).collect();
    assert_eq!(highs, (4092..4096).chain(0..=20).collect::<Vec<_>>());
    let vectors: Vec<_> = words.windows(4).filter(|words| words[0] >> 12 == 3).collect();
    assert!(vectors.len() > 100);
    for vector in vectors {
        assert!(vector[1..].iter().map(|word| word >> 12).eq([4, 4, 5]) && (vector[0] & 0x7FF) + 32 <= 140);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        ..Default::default()
    })]

    /// Also across the wrap of EVT2's clock.
    #[test]
    fn any_bench_writes_an_ordered_stream_with_its_edges(
        shares in prop::collection::vec(prop_oneof![4 => Just(None), 1 => Just(Some(0.0)), 1 => (0.0..1.0).prop_map(Some)], Settings::NUMBERS.len()),
        (width, height) in (1..40u16, 1..40u16),
        (frames, frame_us) in (1..5u32, 100..3000u32),
        start_us in prop_oneof![0..1000u64, (1u64 << 34) - 5000..1 << 34],
    ) {
        let mut settings = Settings::default();
        for (setting, share) in Settings::NUMBERS.iter().zip(shares) {
            let value = share.map_or(setting.value(&settings), |share| setting.min + share * (setting.max - setting.min));
            settings.set(setting.name, value).or_else(|_| settings.set(setting.name, value.round())).unwrap();
        }
        let settings = Settings {
            sensor: Size { width: 50, height: 41 },
            region: Region { x: 7, y: 1, width, height },
            frames,
            gap_frames: 2,
            frame_us,
            lead_us: settings.lead_us % 1000,
            jitter_us: settings.jitter_us % 100,
            hot_pixel_count: settings.hot_pixel_count % 10,
            ..settings
        };
        let bench = Bench::new(&settings, 3, 4);
        prop_assume!(bench.is_ok());
        let mut bench = bench.unwrap();
        bench.set_time_us(start_us);
        let run = Run::of(bench, &Targets::demo()[..3]);

        prop_assert!(run.events.is_sorted_by_key(|event| event.t_us));
        let edges: Vec<_> = run.edges.iter().map(|edge| (edge.t_us, edge.rising)).collect();
        let expected: Vec<_> = run.shown.iter().flat_map(|it| [(it.start_us, true), (it.stop_us, false)]).collect();
        prop_assert_eq!(edges, expected);
        for (index, shown) in (0..).zip(&run.shown) {
            prop_assert_eq!(shown.start_us, start_us + index * settings.period_us());
            let stop_us = shown.start_us + u64::from(settings.lead_us + frames * frame_us);
            prop_assert!(shown.stop_us.abs_diff(stop_us) <= settings.jitter_us.into());
            let stray_mm = |share: f32| f64::from(share - 0.5).abs() * settings.region_mm()[0];
            prop_assert!(shown.centres.iter().all(|centre| stray_mm(centre[0]) <= settings.range_mm + 1e-3));
        }
    }
}
