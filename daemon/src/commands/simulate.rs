//! `goldeye simulate`: a recording from the virtual bench, with its labels.

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};
use goldeye_options::SimulationArgs;

use crate::progress::{Stderr, say};

/// Writes a simulated recording (RAW) and its labels (CSV).
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    simulation: SimulationArgs,
}

pub fn run(Args { simulation: args }: Args) -> Result<()> {
    let simulation = args.simulation(&Stderr)?;
    let labels = args.labels();
    if !args.is_to_file() {
        ensure!(!io::stdout().is_terminal(), "a recording is binary; pipe it, or give --out a file name");
        return Ok(simulation.send(&mut io::stdout().lock(), labels.as_deref(), args.force, &Stderr)?);
    }
    simulation.save(&args.out, labels.as_deref(), args.force, &Stderr)?;
    let labels = labels.map(|path| format!(" and {}", path.display())).unwrap_or_default();
    say!("simulated {} targets: {}{labels}", simulation.programme.segments(), args.out.display());
    Ok(())
}
