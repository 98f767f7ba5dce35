//! The decoders, the writer and RAW headers.

use fearless_simd::Level;
use goldeye_events::{
    Decoder, Encoding, Evt2Writer, Header, MAX_HEADER_BYTES, Size, Stream, Summary, TimeWords,
};
use proptest::prelude::{any, proptest};
use rand::prelude::*;

use crate::support::*;

/// Every instruction set that this machine can run.
fn levels() -> Vec<Level> {
    let mut levels = vec![Level::new(), Level::baseline()];
    #[cfg(target_arch = "x86_64")]
    {
        levels.extend(Level::new().as_avx2().map(Level::Avx2));
        levels.extend(Level::new().as_sse4_2().map(Level::Sse4_2));
    }
    levels.dedup_by_key(|level| std::mem::discriminant(level));
    levels
}

/// A valid stream with some of its bytes overwritten.
pub fn damaged(encoding: Encoding, rng: &mut StdRng) -> Vec<u8> {
    let start_us =
        *[0, (1 << 23) - 9000, (1 << 24) - 9000, Evt2Writer::PERIOD_US - 9000].choose(rng).unwrap();
    let items = scene(rng, start_us, 3000);
    let mut bytes = if encoding == Encoding::Evt3 { evt3(&items, rng) } else { evt2(&items) };
    for _ in 0..*[0, 3, 30, 3000].choose(rng).unwrap() {
        *bytes.choose_mut(rng).unwrap() = rng.random();
    }
    bytes
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn what_is_written_is_decoded(seed in any::<u64>()) {
        let rng = &mut StdRng::seed_from_u64(seed);
        for (encoding, period_us) in [(Encoding::Evt2, Evt2Writer::PERIOD_US), (Encoding::Evt3, 1 << 24)] {
            let start_us = period_us - rng.random_range(1000..90_000);
            let items = scene(rng, start_us, 4000);
            let bytes = if encoding == Encoding::Evt3 { evt3(&items, rng) } else { evt2(&items) };
            let decoded = decode(Decoder::new(Stream::new(encoding, SMALL)), &cut(&bytes, rng));
            assert_eq!(decoded.items, without_time_words(&items));
            assert_eq!(decoded.defects, Default::default());
        }
    }

    #[test]
    fn kernels_equal_the_word_by_word_decoder_however_the_bytes_are_cut(seed in any::<u64>()) {
        let rng = &mut StdRng::seed_from_u64(seed);
        for encoding in [Encoding::Evt2, Encoding::Evt3, Encoding::Evt21 { legacy: true }] {
            let bytes = damaged(encoding, rng);
            let time_words = *[TimeWords::Sparse, TimeWords::Unknown, TimeWords::EveryTick, TimeWords::EveryBeat].choose(rng).unwrap();
            let stream = Stream { time_words, ..Stream::new(encoding, SMALL) };
            let plain = decode(Decoder::with_level(stream, None), &[&bytes]);
            for level in levels() {
                assert_eq!(decode(Decoder::with_level(stream, Some(level)), &[&bytes]), plain);
                assert_eq!(decode(Decoder::with_level(stream, Some(level)), &cut(&bytes, rng)), plain);
            }
        }
    }

    #[test]
    fn the_writer_keeps_any_sequence_of_times(seed in any::<u64>()) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let near_a_wrap = |rng: &mut StdRng| {
            let spread_us = *[100, 1 << 17, 1 << 30, 1 << 33].choose(rng).unwrap();
            rng.random_range(1..5) * Evt2Writer::PERIOD_US + rng.random_range(0..2 * spread_us) - spread_us
        };
        let times = [5].into_iter().chain((0..30).map(|_| near_a_wrap(rng)));
        let items: Vec<Item> = times.map(|t_us| event(1, 2, 1, t_us)).collect();
        assert_eq!(decode(Decoder::new(Stream::new(Encoding::Evt2, SMALL)), &[&evt2(&items)]).items, items);
    }

    #[test]
    fn a_summary_equals_plain_sums(seed in any::<u64>()) {
        let items = scene(&mut StdRng::seed_from_u64(seed), 8_380_000, 3000);
        let mut summary = Summary::default();
        Decoder::new(Stream::new(Encoding::Evt2, SMALL)).feed(&evt2(&items), &mut summary);
        let mut sums = [0; 5];
        for item in items {
            if let Item::Event(event) = item {
                let terms = [1, event.on.into(), event.x.into(), event.y.into(), event.t_us];
                sums = std::array::from_fn(|i| sums[i] + terms[i]);
            }
        }
        assert_eq!([summary.events, summary.on_events, summary.sum_x, summary.sum_y, summary.sum_t_us as u64], sums);
        assert_eq!(summary.extent, Some(SMALL));
    }
}

#[test]
fn dense_vectors_decode_as_they_do_word_by_word() {
    let rng = &mut StdRng::seed_from_u64(1);
    let mut words = vec![0x8001_u16];
    for index in 0..20_000 {
        let polarity = rng.random_range(0..2) << 11;
        words.extend([
            0x6000 | (index / 5),
            rng.random_range(0..481),
            0x3000 | polarity | rng.random_range(0..630),
        ]);
        for _ in 0..rng.random_range(0..12) {
            let mask = *[0, 0xFFF, 0xFFF, rng.random_range(0..0x1000)].choose(rng).unwrap();
            words.push(
                *[0x4000 | mask, 0x4000 | mask, 0x5000 | mask, 0x2000 | polarity | 77].choose(rng).unwrap(),
            );
        }
    }
    words.extend((0..2000).flat_map(|_| [0x0001, 0x3000].into_iter().chain([0x4FFF; 50])));
    words.extend([0x4FFF; 7000]);
    let bytes: Vec<u8> = words.into_iter().flat_map(u16::to_le_bytes).collect();
    let stream = Stream::new(Encoding::Evt3, VGA);
    let plain = decode(Decoder::with_level(stream, None), &[&bytes]);
    assert!(plain.items.len() > 1_000_000 && plain.defects.outside_sensor > 80_000);
    for level in levels() {
        assert!(decode(Decoder::with_level(stream, Some(level)), &[&bytes]) == plain);
    }
}

#[test]
fn evt21_is_read_in_both_word_orders() {
    let little = hex("00000000 80000001 80000005 11410014 00000000 A1800601");
    let legacy = hex("80000001 00000000 11410014 80000005 A1800601 00000000");
    for (header, words) in [
        ("% format EVT21;height=480;width=640;endianness=little\n", &little),
        ("% evt 2.1\n% geometry 640x480\n% endianness legacy\n", &legacy),
        ("% evt 2.1\n% geometry 640x480\n", &legacy),
        ("% evt 2.1\n% geometry 640x480\n% system_ID 55\n", &little),
        ("% evt 2.1\n% geometry 640x480\n% integrator_name Other\n", &little),
    ] {
        let items = read(pipe([header.as_bytes(), b"% end\n", words].concat())).unwrap().items;
        assert_eq!(
            items,
            [event(32, 20, 1, 69), event(34, 20, 1, 69), event(63, 20, 1, 69), edge(6, 1, 70)],
            "{header}"
        );
    }
}

#[test]
fn evt3_vectors_advance_and_stop_at_the_sensors_edge() {
    let words = hex("8001 6005 0014 3A70 4801 A001 5081 1015 280A 0815 280A");
    let decoded = decode(Decoder::new(Stream::new(Encoding::Evt3, VGA)), &[&words]);
    let at = |x| event(x, 20, 1, 4101);
    assert_eq!(decoded.items, [at(624), at(635), rise(4101), at(636)]);
    assert_eq!(decoded.defects.outside_sensor, 2);
}

#[test]
fn a_header_survives_writing_and_keeps_its_text_on_one_line() {
    let mut header = Header::new(Encoding::Evt3, VGA);
    header.set("medium", "milk\n% evt 2.0");
    let (again, rest) = Header::read(&mut &[&header.to_bytes()[..], b"% "].concat()[..]).unwrap();
    assert_eq!((&again, &rest[..]), (&header, &b""[..]));
    assert_eq!(
        again.stream().unwrap(),
        Stream { time_words: TimeWords::Unknown, ..Stream::new(Encoding::Evt3, VGA) }
    );
}

#[test]
fn a_header_from_metavision_3_keeps_the_bare_format_name() {
    let header = Header::parse("% system_ID 21\n% evt 2.0").unwrap().with_layout(Encoding::Evt2, VGA);
    assert_eq!((header.get("format"), header.get("geometry")), (Some("EVT2"), Some("640x480")));
    assert_eq!(Header::new(Encoding::Evt2, VGA).get("format"), Some("EVT2;height=480;width=640"));
}

#[test]
fn headers_give_a_size_or_a_reason() {
    let stream = |text: &str| {
        Header::parse(text).and_then(|header| header.stream()).map_err(|error| error.to_string())
    };
    let hd = Stream {
        time_words: TimeWords::Unknown,
        ..Stream::new(Encoding::Evt3, Size { width: 1280, height: 720 })
    };
    assert_eq!(stream("% system_ID 49\r\n% end\r\n"), Ok(hd));
    assert_eq!(stream("% evt 2.0\n% evt 3.0\n% geometry 1280x720"), Ok(hd));
    for (text, cause) in [
        ("% system_ID 49\n% integrator_name Other", "no encoding"),
        ("% format EVT4;height=4;width=4", "EVT4"),
        ("% format EVT3;height=480;width=640\n% geometry 320x320", "two sensor sizes"),
        ("% evt 3.0\n% geometry 65535x65535", "2048"),
        ("% evt 3.0\n% geometry 99999999999x1", "2048"),
        ("% evt 3.0\n% geometry 0x0", "2048"),
        ("% evt 3.0\n% geometry 4x4\n% epoch_us 18446744056529682432", "epoch_us"),
    ] {
        assert!(stream(text).unwrap_err().contains(cause), "{text}");
    }
    assert!(stream(&"% key value\n".repeat(MAX_HEADER_BYTES / 10)).unwrap_err().contains("limit"));
    assert!(
        read(pipe("% evt 3.0\n% geometry 640x48")).unwrap_err().to_string().contains("inside its header")
    );
}

#[test]
fn data_that_starts_like_a_header_line_is_data() {
    let bytes = [&b"% system_ID 40\n"[..], &hex("2025 8001 6005 0014 280A")].concat();
    assert_eq!(read(pipe(bytes)).unwrap().items, [event(10, 20, 1, 4101)]);
}
