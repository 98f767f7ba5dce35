//! Seeded mutations of a valid file of each format. Set `GOLDEYE_FUZZ_ROUNDS` for a longer run.

use goldeye_events::{Decoder, Encoding, FormatError, Header, Source, Summary};
use rand::prelude::*;

use crate::formats::{ECF, GZIP, PLAIN, dat};
use crate::support::*;
use crate::tables::{npy, sample};

const TOKENS: [&[u8]; 12] = [
    b"\n",
    b"\r",
    b"% ",
    b"\"",
    b",",
    b";",
    b"-",
    b"e99",
    b"\xC2\xB5",
    b"99999999999999999999",
    &[0xFF; 8],
    &[0; 8],
];

fn mutate(sample: &[u8], rng: &mut StdRng) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for _ in 0..rng.random_range(1..6) {
        // Headers are short, and deserve half of the attention.
        let end = if rng.random() { bytes.len() } else { bytes.len().min(120) };
        let at = rng.random_range(0..=end);
        let token = *TOKENS.choose(rng).unwrap();
        let until = |len: usize| bytes.len().min(at + len);
        match rng.random_range(0..12) {
            0 => bytes.truncate(at),
            1 => drop(bytes.drain(at..until(rng.random_range(1..20)))),
            2 => drop(bytes.splice(at..at, token.iter().copied())),
            3 | 4 => drop(bytes.splice(at..until(token.len()), token.iter().copied())),
            _ => drop(bytes.splice(at..until(1), [rng.random()])),
        }
    }
    bytes
}

fn summarise(bytes: &[u8], triggers: Option<&[u8]>) -> Result<Summary, FormatError> {
    let mut source = Source::new(if bytes.starts_with(b"\x89HDF") || bytes.starts_with(b"#!AER") {
        file(bytes)
    } else {
        pipe(bytes)
    })?;
    if let Some(triggers) = triggers {
        source.set_triggers("triggers", pipe(triggers))?;
    }
    let mut reader = source.into_reader(None)?;
    let mut decoder = Decoder::new(reader.stream());
    let mut summary = Summary::default();
    let mut block = [0; 4096];
    while let len @ 1.. = reader.read(&mut block)? {
        decoder.feed(&block[..len], &mut summary);
    }
    let sensor = reader.stream().sensor;
    assert!(
        summary.extent.is_none_or(|extent| extent.width <= sensor.width && extent.height <= sensor.height)
    );
    Ok(summary)
}

/// No mutation may panic, hang, or give an event outside the sensor. Both outcomes must occur.
fn fuzz(sample: &[u8], triggers: Option<&[u8]>) {
    assert!(summarise(sample, triggers).unwrap().events > 0);
    let rounds = std::env::var("GOLDEYE_FUZZ_ROUNDS").map_or(1000, |rounds| rounds.parse().unwrap());
    let rng = &mut StdRng::seed_from_u64(7);
    let accepted = (0..rounds).filter(|_| match triggers.filter(|_| rng.random()) {
        Some(triggers) => summarise(sample, Some(&mutate(triggers, rng))).is_ok(),
        None => summarise(&mutate(sample, rng), triggers).is_ok(),
    });
    assert!((1..rounds).contains(&accepted.count()));
}

#[test]
fn raw() {
    let rng = &mut StdRng::seed_from_u64(1);
    let items = scene(rng, 5000, 300);
    for (encoding, words) in [(Encoding::Evt2, evt2(&items)), (Encoding::Evt3, evt3(&items, rng))] {
        fuzz(&[Header::new(encoding, SMALL).to_bytes(), words].concat(), None);
    }
    let words = evt2(&items).chunks(4).flat_map(|word| [word, &[3, 0, 0, 0]].concat()).collect();
    fuzz(&[Header::new(Encoding::Evt21 { legacy: true }, SMALL).to_bytes(), words].concat(), None);
}

#[test]
fn dat_with_triggers() {
    let records: Vec<(u32, u32)> = (0..50).map(|i| (i * 30, i << 14 | i)).collect();
    fuzz(
        &dat("% Version 2\n% Width 64\n% Height 64\n", 12, &records),
        Some(&dat("% Version 2\n", 14, &[(5, 1), (900, 0)])),
    );
}

#[test]
fn csv_with_triggers() {
    fuzz(b"%geometry:640,480\n10,20,1,1500\n11,21,0,1600\n12,22,1,1700\n", Some(b"1,0,1400\n0,0,1800\n"));
    fuzz(b"run 1\r\nt [us];x;y;p\r\n\"1.500e3\";10;20;true\r\n1600,0;11;21;-1\r\n", None);
    fuzz(
        b"640 480\n0.001500 10 20 1\n1.6e-03 11 21 0\n0.001700 12 22 1\n",
        Some(b"time (s)\n0.0014\n0.0018\n"),
    );
}

#[test]
fn hdf5() {
    for sample in [ECF, GZIP, PLAIN, &sample("columns_blosc.h5"), &sample("columns_other.h5")] {
        fuzz(sample, None);
    }
}

#[test]
fn aedat4() {
    for name in ["plain.aedat4", "lz4.aedat4", "zstd.aedat4"] {
        fuzz(&sample(name), None);
    }
}

#[test]
fn numpy_with_triggers() {
    let event = [&0.25_f64.to_le_bytes()[..], &[1, 2, 1]].concat();
    let fields = "[('t_s', '<f8'), ('x', '|u1'), ('y', '|u1'), ('p', '|b1')]";
    fuzz(&npy(fields, "3,", &event.repeat(3)), Some(&npy("'<u2'", "2,", &[5, 0, 9, 0])));
}
