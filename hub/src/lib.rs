//! Nave's hub: the controller and the gateway. They share names, keys and one refusal, and nothing else.

mod controller;
mod gateway;
mod key;
mod names;
mod refusals;

use nave_common::client::Target;

#[derive(Clone, Debug, clap::Subcommand)]
pub enum Command {
    /// Place and render hub objects, sync with agents, and serve admission
    Controller(controller::Settings),
    /// Hold the agents' links and serve consoles
    Gateway(gateway::Settings),
}

pub async fn run(target: Target, command: Command) -> anyhow::Result<()> {
    let shutdown = nave_common::process::shutdown_signal()?;
    let client = target.client().await?;
    match command {
        Command::Controller(settings) => controller::run(client, settings, shutdown).await,
        Command::Gateway(settings) => gateway::run(client, settings, shutdown).await,
    }
}
