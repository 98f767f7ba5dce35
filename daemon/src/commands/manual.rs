//! `goldeye manual`: manual pages, made from the command line's definition.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_mangen::Man;

use super::Cli;
use crate::output;

/// Writes a manual page for each command
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The folder for the pages, such as ~/.local/share/man/man1
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Replace pages that exist
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args) -> Result<()> {
    fs::create_dir_all(&args.out).with_context(|| format!("cannot create {}", args.out.display()))?;
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    write_pages(&command, &args.out, args.force)
}

fn write_pages(command: &Command, folder: &Path, overwrite: bool) -> Result<()> {
    let page = Man::new(command.clone()).source(concat!("goldeye ", env!("CARGO_PKG_VERSION")));
    let mut text = Vec::new();
    page.render(&mut text)?;
    output::write(&folder.join(page.get_filename()), &text, overwrite)?;
    command
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
        .try_for_each(|command| write_pages(command, folder, overwrite))
}
