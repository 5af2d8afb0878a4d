//! Guests that are only a few lines of code behind their ports. With no client they do nothing.

use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use nave_common::console::Socket;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_tungstenite::tungstenite::Message;

use super::{
    Newcomer,
    log::Recorder,
    port::{CHUNK, receive},
};

const RFB_VERSION: &[u8] = b"RFB 003.008\n";
const FLOOD_LINE: &[u8; 64] = b"flood.stand-in.test 0123456789 abcdefghijklmnopqrstuvwxyz ....\r\n";
const MIB: usize = 1 << 20;
/// What the socket to a guest holds. Until it is full, KubeVirt reads on, so it answers pings and sees a client leave.
const SOCKET_BUFFER: usize = 64 << 10;

/// What a serial port does in place of echoing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quirk {
    Flood,
    Sink,
    Deaf,
}

impl Quirk {
    pub fn of_image_host(host: &str) -> Option<Self> {
        match host {
            "flood.stand-in.test" => Some(Self::Flood),
            "sink.stand-in.test" => Some(Self::Sink),
            "deaf.stand-in.test" => Some(Self::Deaf),
            _ => None,
        }
    }
}

/// Serves one client at a time, the newest.
pub async fn serial(quirk: Option<Quirk>, mut newcomers: UnboundedReceiver<Newcomer>, log: Recorder) {
    let mut next = newcomers.recv().await;
    while let Some(client) = next {
        // Boxed, so that a guest with no client stays small.
        let session = Box::pin(async {
            let socket = client?.await.ok()?;
            match quirk {
                None => echo(socket, |bytes| log.record(bytes)).await,
                Some(Quirk::Flood) => flood(socket, &log).await,
                Some(Quirk::Sink) => sink(socket, &log).await,
                Some(Quirk::Deaf) => ignore(socket).await,
            }
        });
        next = tokio::select! {
            next = newcomers.recv() => next,
            _ = session => newcomers.recv().await,
        };
    }
}

/// Speaks first, as a VNC server does, and knows nothing else of the protocol.
pub async fn screen(mut socket: Socket) -> Option<()> {
    socket.send(Message::binary(RFB_VERSION)).await.ok()?;
    echo(socket, |_| {}).await
}

async fn echo(mut socket: Socket, record: impl Fn(&[u8])) -> Option<()> {
    loop {
        let mut bytes = receive(&mut socket).await?;
        while !bytes.is_empty() {
            let piece = bytes.split_to(bytes.len().min(CHUNK));
            record(&piece);
            socket.send(Message::Binary(piece)).await.ok()?;
        }
    }
}

async fn flood(socket: Socket, log: &Recorder) -> Option<()> {
    let (mut to_client, mut from_client) = socket.split();
    let lines = Bytes::from(FLOOD_LINE.repeat(CHUNK / FLOOD_LINE.len()));
    let inward = async { while receive(&mut from_client).await.is_some() {} };
    let outward = async {
        while to_client.send(Message::Binary(lines.clone())).await.is_ok() {
            log.record(&lines);
        }
    };
    tokio::select! { () = inward => None, () = outward => None }
}

async fn sink(mut socket: Socket, log: &Recorder) -> Option<()> {
    let mut unanswered = 0;
    loop {
        unanswered += receive(&mut socket).await?.len();
        if unanswered >= MIB {
            let dots = vec![b'.'; unanswered / MIB];
            unanswered %= MIB;
            log.record(&dots);
            socket.send(Message::binary(dots)).await.ok()?;
        }
    }
}

async fn ignore(mut socket: Socket) -> Option<()> {
    let mut buffered = 0;
    while buffered < SOCKET_BUFFER {
        buffered += receive(&mut socket).await?.len();
    }
    std::future::pending().await
}
