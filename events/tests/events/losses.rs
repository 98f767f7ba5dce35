//! Whatever is lost between the sensor and the pipeline marks its segment.

use fearless_simd::Level;
use goldeye_events::{Decoder, Encoding, ExportFormat, Exporter, Header, Recipe, Segments, Source};
use proptest::prelude::{any, proptest};
use rand::prelude::*;

use crate::support::*;

const ENCODINGS: [Encoding; 4] =
    [Encoding::Evt2, Encoding::Evt21 { legacy: false }, Encoding::Evt21 { legacy: true }, Encoding::Evt3];
const START_US: u64 = (1 << 24) - 100_000;
const TARGETS: u64 = 10;

/// Targets of 16 ms every 20 ms, with an event about every 40 us.
fn bench(rng: &mut StdRng) -> Vec<Item> {
    let mut items = Vec::new();
    for t_us in START_US..START_US + 20_000 * (TARGETS + 1) {
        match t_us - START_US {
            ..20_000 => {}
            since_us if since_us % 20_000 == 0 => items.push(rise(t_us)),
            since_us if since_us % 20_000 == 16_000 => items.push(fall(t_us)),
            _ => {}
        }
        if rng.random_ratio(1, 40) {
            items.push(event(
                rng.random_range(0..640),
                rng.random_range(0..480),
                rng.random_range(0..2),
                t_us,
            ));
        }
    }
    items
}

fn raw(encoding: Encoding, lines: &str, words: &[u8]) -> Vec<u8> {
    [lines.as_bytes(), &Header::new(encoding, VGA).to_bytes(), words].concat()
}

fn lost(log: &Log) -> Vec<u64> {
    log.segments().iter().filter(|segment| segment.damage.lost).map(|segment| segment.index).collect()
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn after_a_cut_each_segment_is_what_it_was_or_marked(seed in any::<u64>()) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let items = bench(rng);
        let mut recipe = one_cell(VGA);
        recipe.trigger.segments = *[Segments::Gate, Segments::Pulse { duration_us: 16_000 }].choose(rng).unwrap();
        for (encoding, beat_us) in ENCODINGS.map(|encoding| (encoding, 16)).into_iter().chain([(Encoding::Evt2, 64)]) {
            let words = paced(encoding, beat_us, &items);
            let whole = run_file(&recipe, &raw(encoding, "", &words));
            assert_eq!((whole.counters.defects, whole.counters.damaged_segments), Default::default());

            // From four beats' worth of bytes to several targets', at any alignment.
            let unit = if rng.random() { 1 } else { encoding.word_bytes() };
            let length = (words.len() as f64 * 10_f64.powf(rng.random_range(-2.8..-0.6))) as usize / unit * unit;
            let at = rng.random_range(0..words.len() - length) / unit * unit;
            let rest = [&words[..at], &words[at + length..]].concat();
            let log = run_file(&recipe, &raw(encoding, "", &rest));
            let case = format!("{encoding:?} {beat_us} {length} bytes at {at}: {:?}", log.spans());
            let sound = log.sound_segments();
            assert!(sound.iter().all(|segment| whole.sound_segments().contains(segment)), "{case}");
            let touched = 3 + length as u64 * (TARGETS + 1) / words.len() as u64;
            assert!(sound.len() as u64 + touched >= TARGETS, "{case}");

            // However the bytes arrive, and on any instruction set.
            let stream = Header::new(encoding, VGA).stream().unwrap();
            let plain = decode(Decoder::with_level(stream, None), &[&rest]);
            assert!(decode(Decoder::with_level(stream, Some(Level::new())), &cut(&rest, rng)) == plain, "{case}");
        }
    }

    #[test]
    fn files_that_skip_time_words_by_design_have_no_holes(seed in any::<u64>()) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let longest_us = *[20, 70, 130, 1000, 5000].choose(rng).unwrap();
        let mut t_us = 0;
        let mut next = |_| {
            t_us += rng.random_range(0..longest_us);
            event(1, 1, 1, t_us)
        };
        let items: Vec<Item> = (0..20_000).map(&mut next).collect();
        for (encoding, words) in [(Encoding::Evt2, evt2(&items)), (Encoding::Evt3, evt3(&items, rng))] {
            assert_eq!(run_file(&one_cell(VGA), &raw(encoding, "", &words)).counters.defects, Default::default());
        }
    }
}

#[test]
fn targets_within_a_hole_keep_their_numbers_also_once_converted() {
    let items = bench(&mut StdRng::seed_from_u64(1));
    for encoding in ENCODINGS {
        let bytes_before = |t_us| {
            let items: Vec<Item> =
                items.iter().copied().take_while(|item| item.t_us() < START_US + t_us).collect();
            paced(encoding, 16, &items).len()
        };
        let mut words = paced(encoding, 16, &items);
        words.drain(bytes_before(150_000)..bytes_before(185_000));
        let log = run_file(&one_cell(VGA), &raw(encoding, "", &words));
        let sound =
            |log: &Log| log.segments().iter().map(|segment| !segment.damage.any()).collect::<Vec<_>>();
        assert_eq!(sound(&log), (0..TARGETS).map(|index| !(6..9).contains(&index)).collect::<Vec<_>>());
        let defects = log.counters.defects;
        assert!(defects.holes == 1 && defects.missing_us.abs_diff(35_000) < 300, "{encoding:?} {defects:?}");

        let header = Header::new(encoding, VGA);
        let mut converted = Vec::new();
        let mut nowhere = std::io::sink();
        let mut exporter = Exporter::new(ExportFormat::Raw, &header, Some(VGA), &mut converted, &mut nowhere);
        Decoder::new(header.stream().unwrap()).feed(&words, &mut exporter);
        exporter.finish().unwrap();
        assert_eq!(sound(&run_file(&one_cell(VGA), &converted)), sound(&log));
    }
}

#[test]
fn dropped_events_and_senseless_words_mark_their_segment_alone() {
    let items = bench(&mut StdRng::seed_from_u64(2));
    let little = Encoding::Evt21 { legacy: false };
    for (encoding, extra, marks, dropped) in [
        (Encoding::Evt3, "E014 F010 F001 7000 E016 F010 F001 7000 E019 F123 F000 E0FF 9999", false, 0),
        (Encoding::Evt3, "E014 F010 F001 7000 E016 F00B F000 7000", true, 4101),
        (Encoding::Evt3, "EEDA", true, 0),
        (Encoding::Evt3, "B123", true, 0),
        (Encoding::Evt3, "2ABC", true, 0),
        (Encoding::Evt3, "4003", true, 0),
        (Encoding::Evt2, "E0000014 F0000020 E0000016 F0000020", false, 0),
        (Encoding::Evt2, "E0000014 F0000020 E0000016 F0000019", true, 7),
        (Encoding::Evt2, "50000000", true, 0),
        (Encoding::Evt2, "1155E258", true, 0),
        (little, "E0000014F0000020 E0000016F0000019", true, 7),
    ] {
        let before = items.iter().position(|item| item.t_us() > START_US + 65_000).unwrap();
        let at = paced(encoding, 16, &items[..before]).len();
        let mut words = paced(encoding, 16, &items);
        words.splice(at..at, hex(extra));
        let log = run_file(&one_cell(VGA), &raw(encoding, "", &words));
        assert_eq!(
            (lost(&log), log.counters.defects.dropped_events),
            (Vec::from_iter(marks.then_some(2)), dropped),
            "{extra}"
        );
        assert_eq!(log.counters.damaged_segments, u64::from(marks));
        let bytewise: Vec<&[u8]> = words.chunks(3).collect();
        assert_eq!(run_blocks(encoding, &one_cell(VGA), &bytewise).outputs, log.outputs, "{extra}");
    }
}

#[test]
fn a_gen31_that_is_blind_after_its_start_marks_the_segments_until_it_sees() {
    let all = bench(&mut StdRng::seed_from_u64(3));
    let is_seen = |item: &Item| !matches!(item, Item::Event(event) if event.t_us < START_US + 70_000);
    let blind: Vec<Item> =
        [Item::Time(START_US)].into_iter().chain(all.iter().copied().filter(is_seen)).collect();
    for (lines, items, marked) in [
        ("% sensor_generation 3.1\n", &blind, &[0, 1, 2][..]),
        ("% system_ID 28\n", &blind, &[0, 1, 2]),
        ("% sensor_generation 3.1\n", &all, &[]),
        ("% sensor_generation 4.2\n", &blind, &[]),
    ] {
        let bytes = raw(Encoding::Evt2, lines, &paced(Encoding::Evt2, 16, items));
        assert_eq!(lost(&run_file(&one_cell(VGA), &bytes)), marked, "{lines}");
    }
}

#[test]
fn look_alikes_are_not_misread() {
    let index = "% format EVT3;height=480;width=640\n% index_version 2.0\n% end\n";
    assert!(
        read(pipe([index.as_bytes(), &hex("8001 6005")].concat())).unwrap_err().to_string().contains("index")
    );

    let baseless = read(pipe(raw(Encoding::Evt3, "", &hex("8001 6005 0014 4FFF 50FF 3805 4001")))).unwrap();
    assert_eq!((baseless.items, baseless.defects.unplaced_words), (vec![event(5, 20, 1, 4101)], 2));

    let header = b"% evt 3.0\n% serial_number 0001\0\0\n% geometry 320x240\0\n% end\n";
    let reader = Source::new(pipe([&header[..], &hex("8001 6005 0014 280A")].concat()))
        .unwrap()
        .into_reader(None)
        .unwrap();
    assert_eq!(reader.stream().sensor.to_string(), "320x240");
    assert_eq!(drain(reader).unwrap().items, [event(10, 20, 1, 4101)]);

    let items = [event(63, 20, 1, 69), rise(70), event(64, 3, 0, 200)];
    for legacy in [false, true] {
        let words = paced(Encoding::Evt21 { legacy }, 16, &items);
        for lines in ["", "% system_ID 55\n"] {
            let header = format!("{lines}% evt 2.1\n% geometry 640x480\n% end\n");
            assert_eq!(read(pipe([header.as_bytes(), &words].concat())).unwrap().items, items);
        }
    }
}

#[test]
fn a_released_recipe_keeps_its_bytes() {
    let stored = r#"{"sensor":{"width":8,"height":8},"region":{"x":0,"y":0,"width":8,"height":8},"grid":{"width":1,"height":1},"delay_us":0,"bin_us":10,"filters":{"hot_pixels":[],"activity_us":null,"contrast":null,"anti_flicker":null},"downsampling":"pool","trigger":{"channel":null,"edge":"rising","min_pulse_us":0,"segments":{"pulses":{"count":18}}}}"#;
    let recipe: Recipe = serde_json::from_str(stored).unwrap();
    assert_eq!(recipe.trigger.segments, "pulses:18".parse().unwrap());
    assert_eq!(serde_json::to_string(&recipe).unwrap(), stored);
}
