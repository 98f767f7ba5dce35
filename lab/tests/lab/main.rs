//! Tests of what is read from a recording, on made-up signals whose truth is known.

mod agreement;
mod gates;
mod rigs;
mod stimulus;
mod timing;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() }
}
