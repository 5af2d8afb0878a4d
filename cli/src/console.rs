//! `nave console`.

use std::{io::IsTerminal, time::Duration};

use anyhow::{Context, Result, bail};
use futures::{SinkExt, StreamExt};
use kube::Client;
use nave_common::console::{self, Refusal, Socket};
use tokio::{
    io::AsyncReadExt,
    sync::{mpsc, watch},
    time::timeout,
};
use tokio_tungstenite::tungstenite::{Message, protocol::CloseFrame};

use crate::terminal::RawTerminal;

/// Ctrl-].
const ESCAPE: u8 = 0x1d;
/// After piped input has ended, the VM's answer is over once it has been silent for this long.
const QUIET: Duration = Duration::from_secs(2);
/// Reads of standard input that may wait for a VM that takes none, so that Ctrl-] still gets through behind them.
const TYPE_AHEAD: usize = 1024;
const RETRY: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Opening {
    /// The ComputeInstance
    #[arg(value_parser = instance_name)]
    pub name: String,
    /// Wait until the VM exists and runs
    #[arg(long)]
    wait: bool,
}

impl Opening {
    pub async fn open(&self, client: &Client, subresource: &str) -> Result<Socket> {
        let (name, mut waiting_for) = (&self.name, String::new());
        let path = console::hub_path(client.default_namespace(), name, subresource);
        loop {
            match console::dial(client, &path).await.map_err(advise) {
                // Starting, stopped or not there yet, failed, or on a cluster that is away.
                Err(refusal) if self.wait && matches!(refusal.code.as_u16(), 400 | 404 | 409 | 503) => {
                    if std::mem::replace(&mut waiting_for, refusal.message.clone()) != refusal.message {
                        eprintln!("Waiting for {name}: {refusal}");
                    }
                }
                opened => return opened.with_context(|| format!("cannot open the console of {name}")),
            }
            tokio::time::sleep(RETRY).await;
        }
    }
}

/// Takes `ci/web` too, which is how kubectl names things.
pub fn instance_name(text: &str) -> Result<String> {
    Ok(text.rsplit('/').next().unwrap_or(text).to_owned())
}

/// Adds the next step to the refusals that come from the hub's API server rather than from Nave.
pub fn advise(refusal: Refusal) -> Refusal {
    let advice = match refusal.code.as_u16() {
        401 => "the hub does not accept the credentials in your kubeconfig: log in again",
        503 if refusal.message.contains("dialing backend") || refusal.message == "service unavailable" => {
            "the hub's API server reaches no gateway: see `kubectl get hubgateway default -o wide`"
        }
        _ => return refusal,
    };
    Refusal::new(refusal.code, advice)
}

/// The reason comes from another machine, and must not drive the terminal.
pub fn why_closed(frame: Option<CloseFrame>) -> String {
    frame.map_or("the connection to the hub was lost".into(), |frame| frame.reason.replace(char::is_control, " "))
}

enum End {
    Left,
    Dropped(Option<CloseFrame>),
}

pub async fn run(client: Client, opening: Opening) -> Result<()> {
    let (socket, name) = (opening.open(&client, "console").await?, opening.name);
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
        End::Dropped(frame) => bail!("the console of {name} has closed: {}", why_closed(frame)),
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
                // The other direction learns why.
                return std::future::pending().await;
            }
        }
        while timeout(QUIET, activity.changed()).await.is_ok() || *activity.borrow() {}
        Ok(End::Left)
    };
    let write_output = async {
        loop {
            match from_vm.next().await {
                Some(Ok(Message::Binary(bytes))) => {
                    busy.send_replace(true);
                    if !crate::vm::print(&bytes).await? {
                        return Ok(End::Left);
                    }
                    busy.send_replace(false);
                }
                Some(Ok(Message::Close(frame))) => return Ok(End::Dropped(frame)),
                Some(Ok(_)) => {}
                Some(Err(_)) | None => return Ok(End::Dropped(None)),
            }
        }
    };
    tokio::select! { end = read_input => end, end = send_input => end, end = write_output => end }
}
