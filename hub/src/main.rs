//! The hub's own binary.

use clap::Parser;
use nave_common::{client::Target, process};

/// The hub of Nave, on the management cluster.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(flatten)]
    target: Target,
    #[command(subcommand)]
    command: nave_hub::Command,
}

fn main() -> std::process::ExitCode {
    let Arguments { target, command } = Arguments::parse();
    process::run(nave_hub::run(target, command))
}
