//! `goldeye speckle train`: from frames and their objects to a weights file.

use std::path::PathBuf;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use goldeye_io::output;
use goldeye_lab::fitting::check_memory;
use goldeye_options::{OptimiserArgs, thread_count};
use goldeye_speckle::{Card, CardOptions, Job, PRESETS, Pairs, size_text};
use goldeye_train::data::Storage;
use goldeye_train::{Ranks, Schedule, Settings};
use serde_json::json;

use super::pair_args::{self, PairArgs};
use crate::commands::train::ranks;
use crate::commands::train::run_files::{RunFiles, command_line};
use crate::commands::train::terminal::Terminal;
use crate::progress::{self, say};
use crate::{stdout, threads};

/// Trains a linear inverse and a U-Net to turn a frame of speckle into the object behind the diffuser.
#[derive(Debug, clap::Args)]
#[command(
    mut_arg("seed", |arg| arg.help("Fixes the initial weights and the order of the pairs")),
    mut_arg("epochs", |arg| arg.help("Passes over the pairs [default: 10, or up to 100 for few pairs; for paper 50]")),
    mut_arg("batch", |arg| arg.help("Pairs for each update, over all threads [default: 16; 32 for small, 8 for paper]")),
    mut_arg("group", |arg| arg.help(
        "Pairs that one thread normalises together; it divides the batch [default: up to 8; 16 for small, 4 for paper]"
    )),
    mut_arg("learning_rate", |arg| arg.help("AdamW's highest rate [default: 0.006; 0.004 for small, 0.0002 for paper]")),
    mut_arg("weight_decay", |arg| arg.help("How strongly weights are drawn to zero [default: 0.1; 0.3 for small, 0 for paper]")),
    mut_arg("validation", |arg| arg.help("Hold out whole objects, until they have N pairs [default: a tenth of the objects, from 20 to 500]"))
)]
pub struct Args {
    #[command(flatten)]
    pairs: PairArgs,
    #[command(flatten)]
    files: RunFiles,
    /// Fine-tune this speckle model
    #[arg(long, visible_alias = "from", value_name = "FILE", conflicts_with_all = ["preset", "side", "widths"])]
    model: Option<PathBuf>,
    /// The model will only ever see these objects: hold out other frames of them, which is no test of new ones
    #[arg(long, visible_alias = "known-objects")]
    known_targets: bool,
    /// Write the model even if it does not beat the mean image on the held-out objects
    #[arg(long)]
    allow_poor: bool,
    /// A note on the diffuser, kept in the weights file
    #[arg(long, value_name = "TEXT")]
    medium: Option<String>,
    /// Scaled pairs beyond this many MiB go to a temporary file beside OUT, and stream from there
    #[arg(long, value_name = "MIB", default_value_t = 2048)]
    memory_mib: u32,
    /// Threads to work on [default: all cores]
    #[arg(long, value_name = "N", value_parser = thread_count())]
    threads: Option<u16>,
    /// In `refined` a U-Net improves the linear inverse's estimate. In `small` it takes the frame itself; `paper` is the
    /// paper's network and schedule at 256x256 [default: refined, or small for a side above 64]
    #[arg(long, value_parser = PossibleValuesParser::new(PRESETS), help_heading = "Network")]
    preset: Option<String>,
    /// The side of the U-Net's square [default: the objects' up to 40, else 32; 32 for small, 256 for paper]
    #[arg(long, visible_alias = "size", value_name = "PIXELS", help_heading = "Network")]
    side: Option<usize>,
    /// Each level's channels, down to the bridge; multiples of 16 are the fastest [default: 16,32,64; and 128
    /// for small, and 256 for paper]
    #[arg(long, value_name = "N,N,..", value_delimiter = ',', help_heading = "Network")]
    widths: Vec<usize>,
    /// Use only the central square of each frame, with this side [default: the whole frame]
    #[arg(long, value_name = "PIXELS", help_heading = "Network")]
    crop: Option<usize>,
    #[command(flatten)]
    optimiser: OptimiserArgs,
    /// `cosine` warms up and decays to 0. `plateau` divides the rate by 10 after 5 flat epochs, and stops after 10
    /// [default: cosine; plateau for paper]
    #[arg(long, value_parser = PossibleValuesParser::new(["cosine", "plateau"]).try_map(|name| name.parse::<Schedule>()))]
    schedule: Option<Schedule>,
}

pub fn run(args: Args) -> Result<()> {
    ranks::run(|ranks| train(&args, ranks))
}

fn train(args: &Args, ranks: &dyn Ranks) -> Result<()> {
    let _claim = args.files.claim(1, ranks)?;
    let parent = args.model.as_deref().map(pair_args::model).transpose()?;
    let images = args.pairs.open()?;
    let options = CardOptions {
        preset: args.preset.clone(),
        side: args.side,
        widths: Some(args.widths.clone()).filter(|widths| !widths.is_empty()),
        crop: args.crop,
        medium: args.medium.clone(),
        command: command_line(),
    };
    let card = Card::for_images(&images, parent.as_ref(), options)?;
    let storage = Storage {
        memory_bytes: (args.memory_mib as usize) << 20,
        folder: output::folder_of(&args.files.out).into(),
    };
    let mut usual = card.settings_for(images.count(), threads::start(args.threads)?, storage);
    usual.schedule = args.schedule.unwrap_or(usual.schedule);
    let settings = &Settings { known_targets: args.known_targets, ..args.optimiser.apply(usual)? };
    let leads = ranks.rank() == 0;
    check_memory(card.memory_bytes(settings, ranks)?, settings.device, "--group, --threads or --side")?;
    if leads {
        say!(
            "training {} on {} {}pairs; frames of {}, seen at {}, and objects of {}",
            card.preset,
            images.count(),
            if images.are_simulated() { "simulated " } else { "" },
            size_text(card.frame),
            size_text(
                card.linear.filter(|_| card.refines()).map_or([card.network.side; 2], |linear| linear.seen)
            ),
            size_text(card.object),
        );
    }

    progress::catch_signals()?;
    let (trained, step_ms) = args.files.attempt(0, |path, resume| {
        let mut terminal = Terminal::new(path, leads, 1.0);
        let pairs = &Pairs::of_images(&card, settings, &images, &mut terminal)?;
        let job = Job {
            card,
            parent: parent.as_ref(),
            resume,
            pairs,
            settings,
            ranks,
            allow_poor: args.allow_poor,
        };
        job.train(&mut terminal).map(|trained| (trained, terminal.step_ms()))
    })?;
    if !leads {
        return Ok(());
    }
    let model = &trained.model;
    args.files.finish(&model.to_bytes(), 1)?;
    say!("wrote {}; held out: {}", args.files.out.display(), trained.text());
    let report = json!({
        "model": model.id(),
        "parameters": model.parameters(),
        "simulated": model.card().origin.simulated,
        "network": model.card().network,
        "batch": settings.batch,
        "step_ms": step_ms,
        "validation": trained.json(),
    });
    stdout::print(&format!("{report:#}\n"))
}
