//! Small models and recordings, for tests of the plumbing around the network.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use goldeye_events::{Encoding, Event, Evt2Writer, Header, Recipe, Region, Size, Trigger};
use goldeye_model::{Card, Model, Network, Origin};
use goldeye_proto::Step;
use goldeye_train::TrainError;
use goldeye_train::data::{Sample, Samples};
use goldeye_train::tune_spike_rate;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tempfile::TempDir;

use super::{goldeye, succeeds};

pub const SENSOR: Size = Size { width: 40, height: 32 };
pub const STEPS: u64 = 6;
pub const BIN_US: u64 = 1000;
/// From one opening edge to the next.
pub const PERIOD_US: u64 = 10_000;

/// A temporary folder.
pub struct Folder(TempDir);

/// A row of `tracks.csv`, or the same fields of a `step` message.
pub type Row = (u64, u32, u64, f32, f32, bool, bool, bool);

impl Default for Folder {
    fn default() -> Self {
        Self(TempDir::new().unwrap())
    }
}

impl Folder {
    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    /// Gives the file's path.
    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> String {
        fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }

    /// The binary with these words, to be run in this folder.
    pub fn command(&self, line: &str) -> Command {
        let mut command = goldeye();
        command.args(line.split_whitespace()).current_dir(&self.0);
        command
    }

    /// Runs a command that must succeed, and gives its standard output and standard error.
    #[track_caller]
    pub fn run(&self, line: &str) -> (String, String) {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(status.success(), "{line} failed: {stderr}");
        (stdout, stderr)
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> serde_json::Value {
        serde_json::from_str(&self.run(line).0).unwrap()
    }

    /// Runs `infer`, and gives its rows and the bytes of its images.
    pub fn infer(&self, recording: &[u8], weights: &[u8]) -> (Vec<Row>, Vec<u8>) {
        let file = self.write("infer.raw", recording);
        let model = self.write("infer.safetensors", weights);
        succeeds(goldeye().args(["infer", &file, "--model", &model, "--out", &self.path("out"), "--force"]));
        let images = npy(self.path("out/images.npy"));
        (rows(self.path("out/tracks.csv")), bytemuck::cast_slice(&images).into())
    }
}

pub fn rows(tracks: impl AsRef<Path>) -> Vec<Row> {
    csv::Reader::from_path(tracks).unwrap().deserialize().map(Result::unwrap).collect()
}

/// Any CSV file, as rows of text by column.
pub fn table(path: impl AsRef<Path>) -> Vec<BTreeMap<String, String>> {
    csv::Reader::from_path(path).unwrap().deserialize().map(Result::unwrap).collect()
}

pub fn npy(path: impl AsRef<Path>) -> Vec<f32> {
    npyz::NpyFile::new(fs::read(path).unwrap().as_slice()).unwrap().into_vec().unwrap()
}

pub fn row(step: &Step) -> Row {
    (step.segment, step.step, step.t_us, step.x, step.y, step.present, step.damaged, step.unvalidated)
}

pub fn recipe() -> Recipe {
    let region = Region { x: 4, y: 0, width: 32, height: 32 };
    Recipe::new(SENSOR, region, Size { width: 16, height: 16 }, BIN_US as u32)
}

/// An untrained model that says it comes from a simulation. Each seed gives other answers.
pub fn weights(seed: u64) -> Vec<u8> {
    weights_for(recipe(), seed)
}

pub fn weights_for(recipe: Recipe, seed: u64) -> Vec<u8> {
    let mut network = Network::preset("paper-small").unwrap();
    network.widen(0.5);
    let origin = Origin { simulated: true, ..Origin::default() };
    let noise = Noise(recipe.bin_len());
    // Merely untrained, it would be silent, and every comparison of its answers would hold trivially.
    tune_spike_rate(Card::new(network, recipe, STEPS as u32, 0.5, origin), &noise, 0.2, seed)
        .unwrap()
        .to_bytes()
}

/// One sample of sparse random counts, in bins of this length.
struct Noise(usize);

impl Samples for Noise {
    fn varies(&self) -> bool {
        false
    }

    fn count(&self) -> usize {
        1
    }

    fn sample(&self, _: usize, _: u64) -> Result<Sample, TrainError> {
        let mut rng = StdRng::seed_from_u64(0);
        let counts = (0..self.0 * STEPS as usize).map(|_| if rng.random_bool(0.1) { 5.0 } else { 0.0 });
        Ok(Sample { counts: counts.collect(), tile: vec![0.0; 784], centres: vec![[0.5; 2]; STEPS as usize] })
    }
}

pub fn id(weights: &[u8]) -> String {
    Model::from_bytes(weights).unwrap().id().into()
}

/// The header of a recording that does not say it is simulated.
pub fn header() -> Vec<u8> {
    Header::new(Encoding::Evt2, SENSOR).to_bytes()
}

/// The words of one segment, in a piece for each bin. The last piece closes it.
///
/// Each piece ends with the time word that closes its bin, so its step needs no later byte.
pub fn bins(segment: u64) -> Vec<Vec<u8>> {
    let mut writer = Evt2Writer::new();
    let mut rng = StdRng::seed_from_u64(segment);
    let start_us = (segment + 1) * PERIOD_US;
    let piece = |step| {
        let mut bytes = Vec::new();
        let t_us = start_us + step * BIN_US;
        if step == 0 {
            writer.trigger(&mut bytes, Trigger { t_us, channel: 0, rising: true });
        }
        let left = rng.random_range(0..28);
        let top = rng.random_range(0..20);
        for index in 0..300 {
            let x = left + rng.random_range(0..12);
            let y = top + rng.random_range(0..12);
            writer.event(&mut bytes, Event { t_us: t_us + 100 + 2 * index, x, y, on: rng.random_bool(0.8) });
        }
        if step == STEPS - 1 {
            writer.trigger(&mut bytes, Trigger { t_us: t_us + BIN_US, channel: 0, rising: false });
        }
        writer.time(&mut bytes, t_us + BIN_US + 64);
        bytes
    };
    (0..STEPS).map(piece).collect()
}

/// The same recording, saying that it is simulated.
pub fn simulated(recording: &[u8]) -> Vec<u8> {
    [b"% integrator_name simulated\n", recording].concat()
}

/// A whole recording of this many segments.
pub fn recording(segments: u64) -> Vec<u8> {
    header().into_iter().chain((0..segments).flat_map(bins).flatten()).collect()
}
