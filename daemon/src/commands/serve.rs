//! `goldeye serve`: the daemon.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{PathBufValueParser, TypedValueParser};
use goldeye_lab::dataset::usual_bench;
use goldeye_lab::weights::Weights;
use goldeye_model::Card;
use goldeye_options::{BenchArgs, ModelArgs, TriggerArgs, WiringArgs};
use goldeye_proto::Status;
use tokio::net::TcpListener;

use crate::camera_args::CameraArgs;
use crate::config::{Config, Input};
use crate::http::{self, Guard};
use crate::live::models::Models;
use crate::live::recorder::LiveRecorder;
use crate::live::result_log::Logger;
use crate::live::source::Plan;
use crate::live::store::{History, Slot, Store};
use crate::live::{self, Live};
use crate::recorder::survive_file_size_limit;
use crate::service::{self, Manager, StopSignals};
use crate::teach::Teacher;
use crate::threads;

/// Runs the daemon: events in, tracks and images out, with a dashboard and an HTTP API.
///
/// Options outrank the configuration file. `--model none` runs the set-up view alone, on any sensor.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// bench, camera, camera:SERIAL, a recording, or - for standard input [default: bench]
    #[arg(long, value_parser = PathBufValueParser::new().map(Input::from))]
    source: Option<Input>,
    #[command(flatten)]
    model: ModelArgs,
    /// The address to serve on; any but loopback needs a token [default: 127.0.0.1:8640]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// A TOML file of settings
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A file with the token that callers must send; GOLDEYE_TOKEN may hold it instead
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Where swapped weights outlive a restart, and where recordings and results go by default
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Record the source from the start
    #[arg(long)]
    record: bool,
    /// The folder for recordings [default: recordings, in the state folder or the current one]
    #[arg(long, value_name = "DIR")]
    recording_dir: Option<PathBuf>,
    /// Log each segment's track and image in this folder
    #[arg(long, value_name = "DIR")]
    results_dir: Option<PathBuf>,

    /// Play this many times faster than the sensor's clock; inf for no pacing [default: 1; inf for a pipe]
    #[arg(long, value_name = "FACTOR", help_heading = "Playback")]
    speed: Option<f64>,
    /// Start the file again each time it ends
    #[arg(long = "loop", help_heading = "Playback")]
    repeat: bool,
    /// Treat a file or pipe as a camera: never wait, and shed what the pipeline cannot take
    #[arg(long, help_heading = "Playback")]
    live: bool,
    /// Past this lag, a source that never waits has a slow network's steps skipped [default: 250]
    #[arg(long, value_name = "MS", help_heading = "Playback")]
    max_lag_ms: Option<u32>,

    /// What the bench shows: an IDX file, an .npy or a folder of pictures [default: digits built in]
    #[arg(long, value_name = "PATH", help_heading = "Virtual bench")]
    targets: Option<PathBuf>,
    /// Fixes the bench's camera, its paths and the order of its targets
    #[arg(long, default_value_t = 1, help_heading = "Virtual bench")]
    seed: u64,
    #[command(flatten)]
    wiring: WiringArgs,
    #[command(flatten)]
    bench: BenchArgs,
    #[command(flatten)]
    camera: CameraArgs,
    #[command(flatten)]
    trigger: TriggerArgs,
}

impl Args {
    /// The file's settings, changed by the options. The model is left as the file has it.
    fn config(&self) -> Result<Config> {
        let mut config = self.config.as_deref().map(Config::read).transpose()?.unwrap_or_default();
        let Config { state_dir, source, camera, trigger, model, http, recording, results, .. } = &mut config;
        if let Some(input) = &self.source {
            source.input = input.clone();
        }
        source.speed = self.speed.or(source.speed);
        source.repeat |= self.repeat;
        source.live |= self.live;
        source.max_lag_ms = self.max_lag_ms.unwrap_or(source.max_lag_ms);
        *camera = self.camera.settings_over(camera.clone())?;
        *trigger = self.trigger.or(*trigger);
        model.engine = self.model.engine.unwrap_or(model.engine);
        model.threads = self.model.threads.unwrap_or(model.threads);
        http.listen = self.listen.as_ref().unwrap_or(&http.listen).clone();
        results.log |= self.results_dir.is_some();
        for (setting, option) in [
            (state_dir, &self.state_dir),
            (&mut http.token_file, &self.token_file),
            (&mut recording.dir, &self.recording_dir),
            (&mut results.dir, &self.results_dir),
        ] {
            *setting = option.clone().or(setting.take());
        }
        config.validate()?;
        Ok(config)
    }

    /// `--model` outranks swapped weights, which outrank the configuration.
    fn models(&self, config: &Config) -> Result<Models> {
        let store = config.state_dir().map(|folder| Store::open(&folder)).transpose()?;
        let configured = || Slot::load(&config.model.weights, true);
        let history = match (&self.model.model, &store) {
            (Some(name), _) => History { current: Slot::load(name, false)?, ..History::default() },
            (None, Some(store)) => store.load(configured)?,
            (None, None) => History { current: configured()?, ..History::default() },
        };
        if let Some(store) = &store {
            store.sweep();
            for path in store.unused() {
                tracing::warn!("{} is not in use; swap it in again, or delete it", path.display());
            }
        }
        if let Some(slot) = &history.current {
            slot.weights.recipe(config.trigger.changes())?;
        }
        Ok(Models {
            chosen: self.model.model.is_some().then(|| history.clone()),
            history,
            store,
            engine: config.model.engine,
            threads: config.model.threads,
            trigger: config.trigger,
        })
    }

    fn plan(&self, config: &Config, weights: Option<&Weights>) -> Result<Plan> {
        let card = weights.map(|weights| weights.model.card());
        let is_bench = config.source.input == Input::Bench;
        ensure!(
            is_bench
                || self.bench.is_default() && self.wiring == WiringArgs::default() && self.targets.is_none(),
            "the virtual bench's options have no effect on another source; remove them"
        );
        match &config.source.input {
            Input::Bench => {
                // A swap does not change the bench, so neither may a restart that finds swapped weights.
                let named = Slot::load(self.model.model.as_ref().unwrap_or(&config.model.weights), false);
                let named = named.ok().flatten();
                let mut usual = usual_bench(named.as_ref().map(|slot| slot.weights.model.card()));
                // But a model that was taught on the bench behind a page finds that page's frame period again.
                let is_taught = |card: &&Card| {
                    card.origin.simulated && card.origin.bench.is_none() && card.steps == usual.frames
                };
                usual.frame_us = card.filter(is_taught).map_or(usual.frame_us, |card| card.recipe.bin_us);
                let settings = self.bench.settings_over(usual)?;
                let fits = card.map(|card| card.recipe.check_sensor(settings.sensor)).transpose();
                fits.context("cannot use the virtual bench")?;
                live::bench::plan(
                    &settings,
                    self.wiring.wiring(),
                    &goldeye_lab::targets::load(
                        self.targets.as_deref(),
                        card.map(|card| card.tile).unwrap_or_default(),
                        &crate::progress::Stderr,
                    )?,
                    self.seed,
                    &config.source,
                )
            }
            Input::Camera(serial) => Ok(live::camera::plan(serial.clone(), config.camera.clone())),
            Input::Recording(path) => live::replay::plan(path, &config.source, card.map(|card| &card.recipe)),
        }
    }
}

pub fn run(args: Args) -> Result<()> {
    let config = args.config()?;
    let (address, token) = config.http.access()?;
    service::start_logging();
    service::abort_on_panic();
    survive_file_size_limit();
    // candle takes every thread of rayon's pool.
    threads::start(Some(config.model.threads))?;
    let models = args.models(&config)?;
    let plan = args.plan(&config, models.history.current.as_ref().map(|slot| &*slot.weights))?;

    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .thread_name("http")
        .enable_all()
        .build()?;
    let (listener, signals) =
        runtime.block_on(async { anyhow::Ok((bind(address).await?, StopSignals::listen()?)) })?;
    let cap_bytes = u64::from(config.results.max_mb) * 1_000_000;
    let results = config.results_dir().map(|folder| Logger::start(&folder, cap_bytes)).transpose()?;
    let recorder = LiveRecorder::new(config.recordings_dir(), args.record);
    let live =
        Live::start(plan, models, Duration::from_millis(config.source.max_lag_ms.into()), recorder, results)?;

    tracing::info!("listening on http://{} with {}", listener.local_addr()?, describe(&live.status()));
    let teacher =
        Teacher::new(live.clone(), config.lessons_dir(), u64::from(config.teach.max_mb) * 1_000_000);
    let guard = Guard { token, allowed_hosts: config.http.allowed_hosts };
    let server = runtime.spawn(http::accept(
        listener,
        http::router(live.clone(), teacher.clone(), guard, config.http.max_clients.into()),
    ));
    let mut manager = Manager::ready();
    let outcome = runtime.block_on(supervise(&live, &mut manager, signals));
    manager.stopping();
    server.abort();
    teacher.close();
    live.stop();
    // A swap may still be waiting for a segment that will never close.
    runtime.shutdown_timeout(Duration::from_secs(1));
    outcome.inspect(|()| tracing::info!("stopped"))
}

async fn bind(address: SocketAddr) -> Result<TcpListener> {
    match TcpListener::bind(address).await {
        Err(error) if error.kind() == ErrorKind::AddrInUse => {
            bail!(
                "cannot listen on {address}: the port is in use; stop what has it, or choose another with --listen"
            )
        }
        listener => {
            listener.with_context(|| format!("cannot listen on {address} (choose another with --listen)"))
        }
    }
}

/// Returns at a stop signal, or with a fault that the daemon cannot go on from.
async fn supervise(live: &Arc<Live>, manager: &mut Manager, mut signals: StopSignals) -> Result<()> {
    loop {
        let status = live.tick();
        live.check()?;
        manager.update(live.stalled_for(), status.source.error.clone().unwrap_or_else(|| describe(&status)));
        if tokio::time::timeout(live::TICK, signals.received()).await.is_ok() {
            return Ok(());
        }
    }
}

fn describe(status: &Status) -> String {
    let simulated = if status.source.simulated { " (simulated)" } else { "" };
    let model = status.model.as_ref().map(|model| format!("{} model {}", model.network, model.id));
    format!("{}{simulated} and {}", status.source.name.escape_debug(), model.as_deref().unwrap_or("no model"))
}
