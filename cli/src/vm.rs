//! `nave vm`.

use std::io::ErrorKind;

use anyhow::{Context, Result};
use http_body_util::BodyExt;
use kube::Client;
use nave_common::console;
use tokio::io::AsyncWriteExt;

/// A response can only break off. It has no way to say why.
const CUT_SHORT: &str = "the log was cut short: the link to its cluster, a gateway, or your right to it is gone";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print what a VM has written to its serial port since it started
    Logs {
        /// The ComputeInstance
        #[arg(value_parser = crate::console::instance_name)]
        name: String,
        /// Go on printing what it writes
        #[arg(short, long)]
        follow: bool,
        /// Begin this many lines from the end
        #[arg(long, value_name = "LINES")]
        tail: Option<u32>,
    },
}

pub async fn run(client: Client, Command::Logs { name, follow, tail }: Command) -> Result<()> {
    let mut path = console::hub_path(client.default_namespace(), &name, &format!("log?follow={follow}"));
    path.extend(tail.map(|lines| format!("&tailLines={lines}")));
    let mut log = console::get(&client, &path)
        .await
        .map_err(crate::console::advise)
        .with_context(|| format!("cannot read the log of {name}"))?;
    while let Some(frame) = log.frame().await {
        if !print(&frame.ok().context(CUT_SHORT)?.into_data().unwrap_or_default()).await? {
            break;
        }
    }
    Ok(())
}

/// Whether anyone is still reading.
pub async fn print(bytes: &[u8]) -> Result<bool> {
    let mut stdout = tokio::io::stdout();
    match async { stdout.write_all(bytes).await.and(stdout.flush().await) }.await {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).context("cannot write to standard output"),
    }
}
