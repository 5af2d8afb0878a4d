//! The agent's own binary.

use clap::Parser;
use nave_common::{client::Target, process};

/// Applies what Nave's hub renders for this cluster, and tunnels consoles.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    settings: nave_agent::Settings,
}

fn main() -> std::process::ExitCode {
    let Arguments { target, settings } = Arguments::parse();
    process::run(nave_agent::run(target, settings))
}
