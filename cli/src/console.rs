//! `nave console`.

use std::{
    io::{ErrorKind, IsTerminal},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use futures::{SinkExt, StreamExt};
use kube::Client;
use nave_common::console::{self, Socket};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::{mpsc, watch},
    time::timeout,
};
use tokio_tungstenite::tungstenite::Message;

use crate::terminal::RawTerminal;

/// Ctrl-].
const ESCAPE: u8 = 0x1d;
/// After piped input has ended, the VM's answer is over once it has been silent for this long.
const QUIET: Duration = Duration::from_secs(2);
/// Reads of standard input that may wait for a VM that takes none, so that Ctrl-] still gets through behind them.
const TYPE_AHEAD: usize = 1024;

#[derive(clap::Args)]
pub struct Arguments {
    /// The ComputeInstance
    name: String,
}

enum End {
    Left,
    Dropped,
}

pub async fn run(client: Client, Arguments { name }: Arguments) -> Result<()> {
    let path = console::hub_path(client.default_namespace(), &name);
    let socket = console::dial(&client, &path).await.with_context(|| format!("cannot open the console of {name}"))?;
    let end = if std::io::stdin().is_terminal() {
        let mut terminal = RawTerminal::enter().context("cannot take over the terminal")?;
        eprint!("Connected to {name}. Press Enter for a prompt, and Ctrl-] to leave.\r\n");
        let end = tokio::select! { end = attach(socket, true) => end, () = terminal.signalled() => Ok(End::Left) };
        drop(terminal);
        let _ = std::io::Write::write_all(&mut std::io::stderr(), b"\n");
        end
    } else {
        attach(socket, false).await
    };
    match end? {
        End::Left => Ok(()),
        End::Dropped => {
            bail!("the console of {name} has closed: the VM stopped, someone else attached, or the link was lost")
        }
    }
}

/// Piped input is plain bytes: it has no escape key.
async fn attach(socket: Socket, is_typed: bool) -> Result<End> {
    let (mut to_vm, mut from_vm) = socket.split();
    let (input, mut unsent) = mpsc::channel(TYPE_AHEAD);
    // Whether output is being written. Each change is a sign of life.
    let (busy, mut activity) = watch::channel(false);

    let read_input = async {
        let (mut stdin, mut buffer, input) = (tokio::io::stdin(), vec![0; 16 << 10], input);
        loop {
            let length = stdin.read(&mut buffer).await.context("cannot read standard input")?;
            let escape = buffer[..length].iter().position(|byte| is_typed && *byte == ESCAPE);
            let _ = input.send(buffer[..escape.unwrap_or(length)].to_vec()).await;
            if length == 0 || escape.is_some() {
                break;
            }
        }
        drop(input);
        // A moment for what was typed just before the escape key. Piped input ends below, once it is all sent.
        tokio::time::sleep(if is_typed { Duration::from_millis(50) } else { Duration::MAX }).await;
        Ok(End::Left)
    };
    let send_input = async {
        while let Some(bytes) = unsent.recv().await {
            if !bytes.is_empty() && to_vm.send(Message::Binary(bytes.into())).await.is_err() {
                return Ok(End::Dropped);
            }
        }
        while timeout(QUIET, activity.changed()).await.is_ok() || *activity.borrow() {}
        Ok(End::Left)
    };
    let write_output = async {
        let mut stdout = tokio::io::stdout();
        while let Some(Ok(message)) = from_vm.next().await {
            let Message::Binary(bytes) = message else { continue };
            busy.send_replace(true);
            match async { stdout.write_all(&bytes).await.and(stdout.flush().await) }.await {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(End::Left),
                written => written.context("cannot write to standard output")?,
            }
            busy.send_replace(false);
        }
        Ok(End::Dropped)
    };
    tokio::select! { end = read_input => end, end = send_input => end, end = write_output => end }
}
