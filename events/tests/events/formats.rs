//! DAT, CSV and HDF5, and writing.

use goldeye_events::{Decoder, Encoding, ExportFormat, Exporter, Format, Header, Size, Source, Stream};
use proptest::prelude::{any, proptest};
use rand::prelude::*;

use crate::support::*;

pub const ECF: &[u8] = include_bytes!("data/ecf.hdf5");
pub const GZIP: &[u8] = include_bytes!("data/gzip.hdf5");
pub const PLAIN: &[u8] = include_bytes!("data/plain.hdf5");

pub fn dat(header: &str, kind: u8, records: &[(u32, u32)]) -> Vec<u8> {
    let records = records.iter().flat_map(|&(t_us, data)| [t_us.to_le_bytes(), data.to_le_bytes()]).flatten();
    header.bytes().chain([kind, 8]).chain(records).collect()
}

pub fn with_triggers(events: impl AsRef<[u8]>, triggers: impl AsRef<[u8]>) -> Result<Decoded, String> {
    let read = || {
        let mut source = Source::new(pipe(events))?;
        source.set_triggers("edges", pipe(triggers))?;
        drain(source.into_reader(None)?)
    };
    read().map_err(|error| {
        format!("{error}: {}", std::error::Error::source(&error).map_or(String::new(), |e| e.to_string()))
    })
}

pub fn refusal(bytes: impl AsRef<[u8]>) -> String {
    read(pipe(bytes)).unwrap_err().to_string()
}

#[test]
fn dat_is_read_with_its_triggers_and_across_its_wrap() {
    let cd = 1 << 28 | 20 << 14 | 10;
    let mut events =
        dat("% Version 2\n% Width 640\n% Height 480\n", 12, &[(u32::MAX, cd), (3, cd), (4, 700), (5, 9000)]);
    events.extend([1, 2, 3]);
    let decoded =
        with_triggers(events, dat("% Version 2\n", 14, &[(u32::MAX, 6 << 26 | 1), (4, 0)])).unwrap();
    let wrap_us = 1 << 32;
    let expected = [
        edge(6, 1, wrap_us - 1),
        event(10, 20, 1, wrap_us - 1),
        event(10, 20, 1, wrap_us + 3),
        fall(wrap_us + 4),
    ];
    assert_eq!(decoded.items, expected);
    assert_eq!((decoded.defects.outside_sensor, decoded.defects.truncated_bytes), (2, 3));
}

#[test]
fn old_dat_layouts_are_read() {
    assert_eq!(
        read(pipe(dat("% Version 1\n", 0, &[(7, 1 << 17 | 20 << 9 | 10)]))).unwrap().items,
        [event(10, 20, 1, 7)]
    );
    assert_eq!(read(pipe(dat("", 0, &[(7, 20 << 14 | 10)]))).unwrap().items, [event(10, 20, 0, 7)]);
    assert!(refusal(dat("% Version 2\n", 14, &[])).contains("holds triggers"));
    assert!(refusal(dat("% Version 2\n", 3, &[])).contains("type 3"));
}

#[test]
fn a_file_without_a_size_must_fit_the_assumed_one() {
    let reader = |sensor| Source::new(pipe("11,9,1,5\n")).unwrap().into_reader(Some(sensor)).unwrap();
    assert_eq!((reader(SMALL).stated_sensor(), reader(SMALL).stream().sensor), (None, SMALL));
    assert_eq!(drain(reader(SMALL)).unwrap().items, [event(11, 9, 1, 5)]);
    assert!(drain(reader(Size { width: 11, height: 10 })).unwrap_err().to_string().contains("(11, 9)"));
}

#[test]
fn csv_is_read_as_people_save_it() {
    for text in [
        "10,20,1,1500\n11,21,0,7139845\n",
        "\u{feff}%geometry:640,480\r\n10,20,1,1500\r\n\r\n,,,\r\n11,21,0,7139845",
        "Dark run, 2 January\n\nT (\u{b5}s);Polarity;Y;X;note\n1500;TRUE;20;10;a, b\n7139845;-1;21;11;\n",
        "\"x\",\"y\",\"p\",\"t\"\r\"10\",\"20\",\"1\",\"1500\"\r\"11\",\"21\",\"0\",\"7139845\"\r",
        "Run 3, 12, 2026\n2026-03-12;14:02;640;480\n\nx;y;p;t\n10;20;1;1500\n11;21;0;7139845\n",
        "# x y p t\n  10   20 1 1500\n  11   21 0 7139845 \n",
        "% geometry 640x480\n10\t20\t1\t1500\n11\t21\t0\t7139845\n",
        ",x,y,p,timestamp_us\n0, 10, 20, 1, 1500.0\n1, 11, 21, 0, 7139845.0\n",
        "1.00e+01,2.00e+01,1.0e+00,1.500000e+03\n1.10e+01,2.10e+01,0.0e+00,7.139845000e+06\n",
    ] {
        let items = read(pipe(text)).unwrap_or_else(|error| panic!("{text:?}: {error}")).items;
        assert_eq!(items, [event(10, 20, 1, 1500), event(11, 21, 0, 7_139_845)], "{text:?}");
    }
    let sized = Source::new(pipe("\"%geometry:640\";480;;\n1;2;1;5\n")).unwrap().into_reader(None).unwrap();
    assert_eq!((sized.format(), sized.stated_sensor()), (Format::Csv, Some(VGA)));
}

#[test]
fn doubtful_csv_is_refused_with_its_line() {
    for (text, cause) in [
        ("1,2,1,5\n\n1,2,1,0.5\n", "line 3: t is \"0.5\""),
        ("%geometry:9,9\r\n1,2,1,5\r\n1,2,1,7.14E+06\r\n", "line 3: t is \"7.14E+06\""),
        ("1;2;1;5\n1;2;1;6.000\n", "line 2: t is \"6.000\""),
        ("1,2,1,5\n1,2,1", "line 2: t is missing"),
        ("1,2,1,5\n1,2,1,5,6\n", "line 2: it has 5 columns"),
        ("1500,10,20,2\n", "line 1: p is \"20\""),
        ("x,y,p,t_min\n1,2,1,5\n", "is t"),
        ("x,y,p,t,time\n1,2,1,5,6\n", "more than one"),
        ("1,2,1,5\n#N/A,2,1,6\n", "line 2: x is \"#N/A\""),
        ("#REF!,?,1,5\n1,2,1,6\n", "line 1: x is \"#REF!\""),
        ("1,2,1,5\nx,y,p,t\n1,2,1,6\n", "line 2: x is \"x\""),
        ("row,col,p,t\n1,2,1,5\n", "is x"),
        ("1,6,7139840\n", "holds triggers"),
        ("1,2,1,-5\n", "-5 us"),
        ("1,2,1,5\n1,2,1,1589163147368868\n", "12 days"),
        ("5000,2,1,5\n", "2048"),
        (&format!("1,2,1,5\n\"{}", "1,2,1,5\n".repeat(30_000)), "longer than"),
    ] {
        assert!(refusal(text).contains(cause), "{cause}: {}", refusal(text));
    }
    assert!(
        with_triggers("1,2,1,5\n", "1,0,4\n1,0,x\n")
            .unwrap_err()
            .starts_with("its trigger file edges: line 2")
    );
    assert!(with_triggers("1,2,1,5\n", "1,40,4\n").unwrap_err().contains("channel 40"));
    assert_eq!(with_triggers("1,2,1,5\n", "").unwrap().items, [event(1, 2, 1, 5)]);
}

#[test]
fn other_formats_are_refused_by_name() {
    assert!(refusal(b"#!AER-DAT3.1\r\n\x10\x0b\0\0").contains("AEDAT3"));
    assert!(refusal(b"\x1F\x8B\x08\0").contains("gzip"));
    assert!(refusal("").contains("empty"));
    assert!(refusal("Dear reader,\nthis is a letter.\n").contains("not an event recording"));
    assert!(refusal([0; 100]).contains("not an event recording"));
    assert!(refusal(ECF).contains("pipe"));
}

/// What `data/make_hdf5.py` stores.
pub fn stored() -> Vec<Item> {
    let row = |i: u64| {
        event(
            (i * 2 % 640) as u16,
            (i / 40) as u16,
            (i / 150 % 2) as u8,
            1000 + i / 20 * 3 + i / 300 * 70_000,
        )
    };
    let mut items: Vec<Item> = (0..700).map(row).collect();
    items.insert(0, rise(1000));
    items.push(edge(6, 0, 200_000));
    items
}

#[test]
fn hdf5_is_read_with_ecf_with_gzip_and_without_chunks() {
    for bytes in [ECF, GZIP, PLAIN] {
        let reader = Source::new(file(bytes)).unwrap().into_reader(None).unwrap();
        assert_eq!((reader.format(), reader.stated_sensor()), (Format::Hdf5, Some(VGA)));
        assert_eq!(reader.header().get("serial_number"), Some("0042"));
        assert_eq!(drain(reader).unwrap().items, stored());
        assert!(read(file(&bytes[..bytes.len() / 2])).is_err());
    }
}

pub fn export(format: ExportFormat, stream: Stream, bytes: &[u8]) -> [Vec<u8>; 2] {
    let mut events = Vec::new();
    let mut triggers = Vec::new();
    let mut exporter = Exporter::new(format, &Header::default(), Some(SMALL), &mut events, &mut triggers);
    Decoder::new(stream).feed(bytes, &mut exporter);
    let starts = exporter.finish().unwrap();
    let mut files = [events, triggers];
    files.iter_mut().zip(starts).for_each(|(file, start)| file[..start.len()].copy_from_slice(&start));
    files
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn conversions_keep_every_event_and_edge(seed in any::<u64>(), periods in 0..100_000_u64) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let epoch_us = periods << 34;
        let items = scene(rng, epoch_us + (1 << 34) - 40_000, 5000);
        let stream = Stream { epoch_us, ..Stream::new(Encoding::Evt2, SMALL) };
        let [raw, _] = export(ExportFormat::Raw, stream, &evt2(&items));
        assert_eq!(read(pipe(raw)).unwrap().items, without_time_words(&items));

        let [events, triggers] = export(ExportFormat::Csv, stream, &evt2(&items));
        let mut edges_first = without_time_words(&items);
        edges_first.sort_by_key(|item| match item {
            Item::Event(event) => (event.t_us, 1),
            Item::Edge(edge) => (edge.t_us, 0),
            Item::Time(_) => unreachable!(),
        });
        assert_eq!(with_triggers(events, triggers).unwrap().items, edges_first);
        let [events, triggers] = export(ExportFormat::Npy, stream, &evt2(&items));
        assert_eq!(with_triggers(events, triggers).unwrap().items, edges_first);
    }
}

#[test]
fn a_long_silence_stays_a_silence_in_raw() {
    let ticks = (1..30).map(|second| Item::Time(second * 1_000_000));
    let items: Vec<Item> =
        [rise(0)].into_iter().chain(ticks).chain([fall(30_000_000), rise(90_000_000)]).collect();
    let [raw, _] = export(ExportFormat::Raw, Stream::new(Encoding::Evt2, SMALL), &evt2(&items));
    assert_eq!(read(pipe(raw)).unwrap().jumps, [(None, 0), (Some(30_000_000), 90_000_000)]);
}
