//! A serial port as KubeVirt serves it: one client, the newest; binary messages only; no Close frame at the end.

use std::io;

use bytes::{Bytes, BytesMut};
use futures::{SinkExt, Stream, StreamExt};
use nave_common::console::Socket;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::mpsc::UnboundedReceiver,
};
use tokio_tungstenite::tungstenite::{self, Message};

use super::Newcomer;

/// KubeVirt never sends a longer message.
const CHUNK: usize = 32 << 10;

pub async fn echo(mut newcomers: UnboundedReceiver<Newcomer>) {
    let mut next = newcomers.recv().await;
    while let Some(client) = next {
        next = tokio::select! {
            next = newcomers.recv() => next,
            _ = echo_to(client) => newcomers.recv().await,
        };
    }
}

async fn echo_to(client: Newcomer) -> Option<()> {
    let mut socket = client?.await.ok()?;
    loop {
        let mut bytes = receive(&mut socket).await?;
        while !bytes.is_empty() {
            socket.send(Message::Binary(bytes.split_to(bytes.len().min(CHUNK)))).await.ok()?;
        }
    }
}

/// Connects each client in turn to a guest, until the guest's output ends. With no client, output is thrown away.
pub async fn serve(
    mut newcomers: UnboundedReceiver<Newcomer>,
    mut input: impl AsyncWrite + Unpin,
    mut output: impl AsyncRead + Unpin,
) {
    let mut client: Newcomer = None;
    loop {
        let session = async {
            if let Some(upgrade) = client.take()
                && let Ok(socket) = upgrade.await
            {
                relay(socket, &mut input, &mut output).await?;
            }
            tokio::io::copy(&mut output, &mut tokio::io::sink()).await
        };
        client = tokio::select! {
            Some(newcomer) = newcomers.recv() => newcomer,
            _ = session => return,
        };
    }
}

async fn relay(
    socket: Socket,
    mut input: impl AsyncWrite + Unpin,
    mut output: impl AsyncRead + Unpin,
) -> io::Result<()> {
    let (mut to_client, mut from_client) = socket.split();
    let inward = async {
        while let Some(bytes) = receive(&mut from_client).await {
            input.write_all(&bytes).await?;
        }
        Ok(())
    };
    let outward = async {
        let mut buffer = BytesMut::new();
        loop {
            buffer.reserve(CHUNK);
            if output.read_buf(&mut buffer).await? == 0 || to_client.send(buffer.split().freeze().into()).await.is_err()
            {
                return Ok(());
            }
        }
    };
    tokio::select! { ended = inward => ended, ended = outward => ended }
}

async fn receive(client: &mut (impl Stream<Item = tungstenite::Result<Message>> + Unpin)) -> Option<Bytes> {
    loop {
        if let Message::Binary(bytes) = client.next().await?.ok()? {
            return Some(bytes);
        }
    }
}
