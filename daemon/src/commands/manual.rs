//! `goldeye manual`: manual pages, made from the command line's definition.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Command, CommandFactory};
use clap_mangen::Man;
use goldeye_io::output;

use super::Cli;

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
    let mut command = Cli::command().disable_help_subcommand(true);
    let mut pages = Vec::new();
    command.build();
    add_pages(&command, &mut pages)?;
    Ok(output::write_folder(&args.out, &pages, args.force)?)
}

fn add_pages(command: &Command, pages: &mut Vec<(String, Vec<u8>)>) -> Result<()> {
    let page = Man::new(command.clone()).source(concat!("goldeye ", env!("CARGO_PKG_VERSION")));
    let mut text = Vec::new();
    page.render(&mut text)?;
    pages.push((page.get_filename(), text));
    command
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
        .try_for_each(|command| add_pages(command, pages))
}
