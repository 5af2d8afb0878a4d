//! `nave credential`.

mod create;
mod delete;
mod grant;
mod import;
mod list;
mod material;
mod rotate;
mod secrets;
mod state;
mod usage;

use anyhow::Result;
use kube::Client;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Store a cloud account, from the file that you already have
    #[command(after_help = create::EXAMPLES)]
    Create(Box<create::Arguments>),
    /// List the credentials that can be used in a namespace
    #[command(after_help = list::EXAMPLES)]
    List(list::Arguments),
    /// Let namespaces use a credential of nave-system, or withdraw that
    #[command(after_help = grant::EXAMPLES)]
    Grant(grant::Arguments),
    /// Replace a credential's material, and follow it to the clusters
    #[command(after_help = rotate::EXAMPLES)]
    Rotate(Box<rotate::Arguments>),
    /// Show the clusters that hold a credential, and its grants
    #[command(after_help = usage::EXAMPLES)]
    Usage(usage::Arguments),
    /// Delete a credential, and the Secrets that were made for it
    #[command(after_help = delete::EXAMPLES)]
    Delete(delete::Arguments),
}

pub async fn run(client: Client, command: Command) -> Result<()> {
    match command {
        Command::Create(arguments) => create::run(client, *arguments).await,
        Command::List(arguments) => list::run(client, arguments).await,
        Command::Grant(arguments) => grant::run(client, arguments).await,
        Command::Rotate(arguments) => rotate::run(client, *arguments).await,
        Command::Usage(arguments) => usage::run(client, arguments).await,
        Command::Delete(arguments) => delete::run(client, arguments).await,
    }
}
