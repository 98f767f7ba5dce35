//! `goldeye completions`: shell completions, made from the command line's definition.

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use crate::stdout;

/// Prints a shell's completion script
///
/// For bash: `mkdir -p ~/.local/share/bash-completion/completions`, and then
/// `goldeye completions bash > ~/.local/share/bash-completion/completions/goldeye`
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The shell to complete in
    shell: Shell,
}

pub fn run(args: Args) -> Result<()> {
    // `generate` panics if a write fails, so it gets memory to write to.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "goldeye", &mut script);
    stdout::print(&String::from_utf8(script)?)
}
