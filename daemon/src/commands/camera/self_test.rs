//! `goldeye camera self-test`: sends pulses through the camera's own trigger path.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use goldeye_camera::{CameraSettings, TriggerInput};
use goldeye_events::{Batch, Consumer, Decoder, Trigger};

use crate::camera_args::{self, ShimArg};
use crate::stdout;

const PERIOD_US: u32 = 10_000;
const EDGES: usize = 100;
/// The first pulse may be cut short by the start of the stream.
const SETTLING_EDGES: usize = 2;
/// Pulses and time stamps share a clock, so this only has to cover a cable's slow edges.
const TOLERANCE_US: u64 = 100;
const PATIENCE: Duration = Duration::from_secs(5);

/// Sends 100 Hz from the camera's trigger output to its input, and checks the edges that arrive.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Which camera [default: the first]
    #[arg(long)]
    serial: Option<String>,
    /// `loopback` needs no cable; `main` tests one from the camera's trigger output to its input
    #[arg(long, value_name = "INPUT", default_value = "loopback")]
    trigger_input: TriggerInput,
    #[command(flatten)]
    shim: ShimArg,
}

struct Edges {
    channel: u8,
    seen: Vec<Trigger>,
}

impl Consumer for Edges {
    fn events(&mut self, _: Batch<'_>) {}

    fn trigger(&mut self, trigger: Trigger) {
        self.seen.extend((trigger.channel == self.channel).then_some(trigger));
    }
}

pub fn run(args: Args) -> Result<()> {
    let input = args.trigger_input;
    let settings = CameraSettings { shim: args.shim.path, trigger_input: input, ..Default::default() };
    let mut camera = camera_args::open(args.serial.as_deref(), &settings)?;
    let stream = camera.info().stream;
    let channel =
        stream.main_channel.context("the self-test needs a trigger input; leave out --trigger-input")?;
    camera.send_pulses(PERIOD_US)?;
    camera.start()?;
    let start = Instant::now();
    let mut decoder = Decoder::new(stream);
    let mut edges = Edges { channel, seen: Vec::new() };
    while edges.seen.len() < SETTLING_EDGES + EDGES && start.elapsed() < PATIENCE {
        decoder.feed(camera.read()?, &mut edges);
    }
    let suspect = if input == TriggerInput::Loopback { "the camera and its firmware" } else { "the cable" };
    let worst_us = judge(&edges.seen).map_err(|fault| {
        anyhow::anyhow!("the {input} input failed the self-test: {fault}; check {suspect}")
    })?;
    stdout::print(&format!(
        "passed: {EDGES} edges alternated on the {input} input (id {channel}), {} us apart within {worst_us} us\n",
        PERIOD_US / 2
    ))
}

/// The largest error of a half period, if the edges are those that were sent.
fn judge(edges: &[Trigger]) -> Result<u64> {
    let Some(edges) = edges.get(SETTLING_EDGES..SETTLING_EDGES + EDGES) else {
        bail!("{} edges arrived in {} s", edges.len(), PATIENCE.as_secs());
    };
    edges.array_windows().try_fold(0, |worst_us, [before, after]| {
        ensure!(before.rising != after.rising, "an edge was missed before {} us", after.t_us);
        let apart_us = after.t_us.abs_diff(before.t_us);
        let error_us = apart_us.abs_diff(u64::from(PERIOD_US / 2));
        ensure!(error_us <= TOLERANCE_US, "two edges were {apart_us} us apart, not {}", PERIOD_US / 2);
        Ok(error_us.max(worst_us))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_and_misplaced_edges_fail() {
        let edge = |index: u64| Trigger { t_us: index * 5000, channel: 6, rising: index.is_multiple_of(2) };
        let mut edges: Vec<_> = (0..110).map(edge).collect();
        edges[20].t_us += 3;
        assert_eq!(judge(&edges).unwrap(), 3);
        assert_eq!(judge(&edges[..7]).unwrap_err().to_string(), "7 edges arrived in 5 s");
        edges[50].t_us += 900;
        assert_eq!(judge(&edges).unwrap_err().to_string(), "two edges were 5900 us apart, not 5000");
        edges.remove(30);
        assert_eq!(judge(&edges).unwrap_err().to_string(), "an edge was missed before 155000 us");
    }
}
