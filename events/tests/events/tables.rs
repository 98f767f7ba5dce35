//! Events as other programs save them: text in any order and unit, NumPy, columns in HDF5, and AEDAT4.

use goldeye_events::{Format, Size, Source, npy_header};
use proptest::prelude::{any, proptest};
use rand::prelude::*;

use crate::formats::{refusal, stored, with_triggers};
use crate::support::*;

/// What `data/make_tables.py` adds to every time.
const UNIX_US: u64 = 1_700_000_000_000_000;

pub fn sample(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/events/data/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

pub fn npy(kind: &str, sizes: &str, data: &[u8]) -> Vec<u8> {
    [&npy_header(kind, sizes)[..], data].concat()
}

fn stored_events() -> Vec<Item> {
    let events = stored().into_iter().filter_map(|item| match item {
        Item::Event(it) => Some(event(it.x, it.y, it.on.into(), UNIX_US + it.t_us)),
        _ => None,
    });
    events.collect()
}

fn sensor_of(text: &str) -> Option<Size> {
    Source::new(pipe(text)).unwrap().into_reader(None).unwrap().stated_sensor()
}

#[test]
fn text_is_read_in_any_order_and_unit() {
    for text in [
        "0.001500 10 20 1\n7.139845 11 21 0\n",
        "# Format is time (float s), x, y, polarity (0=off, 1=on)\n0.0015 10 20 1\n7.139845000219 11 21 -1\n",
        "0,001500;10;20;1\r\n7,139845;11;21;0\r\n",
        "1.500000000000000031e-03 1.0e+01 2.0e+01 1.0e+00\n7.139844999999999997e+00 1.1e+01 2.1e+01 0.0e+00\n",
        "1500 10 20 1\n7139845 11 21 0\n",
        "10,20,1500,true\n11,21,7139845,false\n",
        "timestamp x y polarity\n0.001500000 10 20 1\n7.139845000 11 21 -1\n",
        "time (ms) y x p\n1.5 20 10 1\n7139.845 21 11 0\n",
        "x,y,p,t_ns\n10,20,1,1499999\n11,21,0,7139845200\n",
        "t,x@640,y@480,on\n1500,10,20,1\n7139845,11,21,0\n",
        "640 480\n0.001500 10 20 1\n7.139845 11 21 0\n",
    ] {
        let items = read(pipe(text)).unwrap_or_else(|error| panic!("{text:?}: {error}")).items;
        assert_eq!(items, [event(10, 20, 1, 1500), event(11, 21, 0, 7_139_845)], "{text:?}");
    }
    for text in ["1700000000.000001499 1 2 1\n", "1700000000000001499 1 2 1\n"] {
        assert_eq!(read(pipe(text)).unwrap().items, [event(1, 2, 1, UNIX_US + 1)], "{text}");
    }
    for above in ["640 480", "640;480;;", "640x480", "t,x@640,y@480,p", "# width: 640\n# Height = 480"] {
        assert_eq!(sensor_of(&format!("{above}\n0.0015,10,20,1\n")), Some(VGA), "{above}");
    }
    assert_eq!(sensor_of("Run 12\n0.0015,10,20,1\n"), None);
}

#[test]
fn text_that_may_mean_two_things_is_refused() {
    let each = |line: fn(f64) -> String| (1..100).map(|index| line(f64::from(index))).collect::<String>();
    for (text, cause) in [
        ("100 10 20 1\n200 11 21 0\n", "ambiguous: it may be t,x,y,p or x,y,t,p"),
        ("5 1 1 0\n6 2 0 1\n", "ambiguous"),
        ("1.500 10 20 1\n7139.845 11 21 0\n", "t_s or t_ms"),
        (&each(|index| format!("{:.6} 1 2 1\n", 5.0 + 0.009 * index)), "t_s, t_ms or t_us"),
        (&each(|index| format!("{:.6} 1 2 1\n", 1.37 * index)), "t_s, t_ms or t_us"),
        ("1,2,1,5\n1,2,1,6.12345\n1,2,1,7\n", "line 2: t is \"6.12345\""),
        ("480 640\n0.0015 500 20 1\n", "width first"),
        ("0.0015 10.5 20 1\n0.0016 10 20 1\n", "ambiguous"),
        ("t x y p\n0.0015 10.5 20 1\n", "line 2: x is \"10.5\""),
    ] {
        assert!(refusal(text).contains(cause), "{cause}: {}", refusal(text));
    }
}

#[test]
fn triggers_are_read_as_edges_or_as_times() {
    let edges = |events: &str, triggers: &[u8]| {
        let mut items = with_triggers(events, triggers)?.items;
        items.retain(|item| matches!(item, Item::Edge(_)));
        Ok::<_, String>(items)
    };
    let in_us = "1,2,1,5\n";
    for text in [
        "1000 0 1\n2500 0 0\n",
        "1000,1,0\n2500,0,0\n",
        "1000\t1\n2500\t0\n",
        "time (ms),edge\n1,rising\n2.5,falling\n",
    ] {
        assert_eq!(edges(in_us, text.as_bytes()), Ok(vec![rise(1000), fall(2500)]), "{text}");
    }
    assert_eq!(edges(in_us, b"1000 6 1\n2500 6 0\n"), Ok(vec![edge(6, 1, 1000), edge(6, 0, 2500)]));
    let times = npy("'<f8'", "2,", &[0.001_f64.to_le_bytes(), 0.0025_f64.to_le_bytes()].concat());
    for list in [
        &b"1000\n2500"[..],
        b"Run 3\n2026-03-12\n0.001000\r\n0.002500\r\n",
        b"t_ms\n1\n2.5\n",
        b",t\n0,1000\n1,2500\n",
        &times,
    ] {
        let found = edges(in_us, list);
        assert_eq!(found, Ok(vec![rise(1000), rise(2500)]), "{}", String::from_utf8_lossy(list));
    }
    assert_eq!(edges("0.000005 1 2 1\n", b"0.5\n1\n"), Ok(vec![rise(500_000), rise(1_000_000)]));
    assert!(edges(in_us, b"0.5\n1\n").unwrap_err().contains("t_s or t_ms"));
    for damaged in
        ["t\nn/a\n2500\n", "t,p\n?,1\n2500,0\n", "Run 3\nNaN\n2500\n", "Run 3\nN/A\n2500\n", "\ninf\n2500\n"]
    {
        assert!(edges(in_us, damaged.as_bytes()).unwrap_err().contains("line 2: t is"), "{damaged}");
    }
    assert!(edges(in_us, b"t,id,state\n1000,0,1\n2500,0,0\n").unwrap_err().contains("is p"));
    assert!(edges(in_us, b"t,state\n1000,1\n2500,0\n").unwrap_err().contains("is p"));
}

proptest! {
    #![proptest_config(seeded(60))]

    /// Whatever the order, the unit and the separator, the result is right or there is none.
    #[test]
    fn text_without_names_is_never_misread(seed in any::<u64>()) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let count = *[1, 3, 30, 5000].choose(rng).unwrap();
        let side = *[2, 8, 640].choose(rng).unwrap();
        let mut t_us = *[2, 900, UNIX_US].choose(rng).unwrap();
        let order = *["xypt", "txyp", "xytp"].choose(rng).unwrap();
        let separator = *[",", " ", "\t", ";"].choose(rng).unwrap();
        let in_seconds = rng.random();
        let mut items = Vec::new();
        let mut text = String::new();
        for _ in 0..count {
            t_us += rng.random_range(1..20);
            let [x, y, on] = [side, side, 2].map(|limit| rng.random_range(0..limit));
            items.push(event(x, y, on as u8, t_us));
            let field = |column| match column {
                'x' => x.to_string(),
                'y' => y.to_string(),
                'p' => on.to_string(),
                _ if in_seconds => format!("{}.{:06}", t_us / 1_000_000, t_us % 1_000_000),
                _ => t_us.to_string(),
            };
            text += &(order.chars().map(field).collect::<Vec<_>>().join(separator) + "\n");
        }
        match read(pipe(&text)) {
            Ok(decoded) => assert_eq!(decoded.items, items),
            Err(error) => assert!(count < 30 && error.to_string().contains("ambiguous"), "{error}"),
        }
    }
}

#[test]
fn numpy_arrays_are_read_with_any_types_and_padding() {
    let expected = [event(10, 20, 1, 3000), event(11, 21, 0, 7_139_845)];
    let rows = [(10_u8, 20_u8, 1_u8, 3000_u32), (11, 21, 0, 7_139_845)];
    let array = |kind, sizes, record: fn(u8, u8, u8, u32) -> Vec<u8>| {
        npy(kind, sizes, &rows.map(|(x, y, on, t_us)| record(x, y, on, t_us)).concat())
    };
    let padded = array(
        "[('t', '>u4'), ('', '|V2'), ('y', '|i1'), ('note', '<U1'), ('x', '<u2'), (('p', 'on'), '|b1')]",
        "2,",
        |x, y, on, t_us| [&t_us.to_be_bytes()[..], &[9, 9, y, 65, 0, 0, 0, x, 0, on]].concat(),
    );
    let floats = array("'<f8'", "2, 4", |x, y, on, t_us| {
        [x.into(), y.into(), f64::from(t_us) / 1e6, 2.0 * f64::from(on) - 1.0].map(f64::to_le_bytes).concat()
    });
    let whole = array("'<i4'", "2, 4", |x, y, on, t_us| {
        [t_us, x.into(), y.into(), on.into()].map(u32::to_le_bytes).concat()
    });
    for bytes in [&padded, &floats, &whole] {
        assert_eq!(read(pipe(bytes)).unwrap().items, expected);
    }
    let cut = read(pipe(&padded[..padded.len() - 1])).unwrap();
    assert_eq!((&cut.items[..], cut.defects.truncated_bytes), (&expected[..1], 14));
    let bytes = "[('x', '|u1'), ('y', '|u1'), ('t', '|u1'), ('p', '|u1')]";
    assert!(read(pipe(npy(bytes, "0,", &[]))).unwrap().items.is_empty());
    for (file, cause) in [
        (npy(bytes, "2,", &[1, 2, 3, 1, 1, 2, 3, 7]), "row 1, counted from 0: p is \"7\""),
        (npy("'|u1'", "1, 28, 28", &[0; 784]), "shape"),
        (npy("'|O'", "1,", &[0; 8]), "objects"),
        (npy("[('x', '|u1'), ('y', '|u1'), ('t', '|u1')]", "1,", &[0; 3]), "is p"),
    ] {
        assert!(refusal(&file).contains(cause), "{cause}: {}", refusal(&file));
    }
}

#[test]
fn hdf5_columns_are_read_with_every_codec() {
    for name in ["columns_blosc.h5", "columns_other.h5"] {
        let reader = Source::new(file(&sample(name))).unwrap().into_reader(None).unwrap();
        assert_eq!((reader.format(), reader.stated_sensor()), (Format::Hdf5, Some(VGA)));
        assert_eq!(drain(reader).unwrap().items, stored_events(), "{name}");
    }
}

#[test]
fn aedat4_is_read_with_its_triggers_and_says_when_it_is_cut() {
    let expected = [&[rise(UNIX_US + 1000)], &stored_events()[..100], &[fall(UNIX_US + 200_000)]].concat();
    for name in ["plain.aedat4", "lz4.aedat4", "zstd.aedat4"] {
        let bytes = sample(name);
        let reader = Source::new(file(&bytes)).unwrap().into_reader(None).unwrap();
        assert_eq!((reader.format(), reader.stated_sensor()), (Format::Aedat4, Some(VGA)));
        let whole = drain(reader).unwrap();
        assert_eq!((whole.items, whole.defects), (expected.clone(), Default::default()), "{name}");
        let cut = read(file(&bytes[..bytes.len() - 5])).unwrap();
        assert!(cut.items == expected[1..101] && cut.defects.truncated_bytes > 5, "{name}");
        assert!(refusal(&bytes).contains("pipe"));
    }
}
