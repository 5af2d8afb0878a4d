//! A guest's port as KubeVirt serves it: binary messages only, and no Close frame at the end.

use bytes::{Bytes, BytesMut};
use futures::{SinkExt, Stream, StreamExt};
use nave_common::console::Socket;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_tungstenite::tungstenite::{self, Message};

use super::log::Recorder;

/// KubeVirt never sends a longer message.
pub const CHUNK: usize = 32 << 10;

/// What a guest writes to a port.
pub struct Output<R> {
    pipe: R,
    log: Option<Recorder>,
    buffer: BytesMut,
}

impl<R: AsyncRead + Unpin> Output<R> {
    pub fn new(pipe: R, log: Option<Recorder>) -> Self {
        Self { pipe, log, buffer: BytesMut::new() }
    }

    /// `None` when the guest has ended.
    pub async fn next(&mut self) -> Option<Bytes> {
        self.buffer.reserve(CHUNK);
        (&mut self.pipe).take(CHUNK as u64).read_buf(&mut self.buffer).await.ok().filter(|length| *length > 0)?;
        if let Some(log) = &self.log {
            log.record(&self.buffer);
        }
        Some(self.buffer.split().freeze())
    }
}

/// Carries bytes both ways until the client or the guest ends.
pub async fn relay(socket: Socket, mut input: impl AsyncWrite + Unpin, output: &mut Output<impl AsyncRead + Unpin>) {
    let (mut to_client, mut from_client) = socket.split();
    let inward = async {
        while let Some(bytes) = receive(&mut from_client).await
            && input.write_all(&bytes).await.is_ok()
        {}
    };
    let outward = async {
        while let Some(bytes) = output.next().await
            && to_client.send(Message::Binary(bytes)).await.is_ok()
        {}
    };
    tokio::select! { () = inward => {}, () = outward => {} }
}

/// `None` when the client has gone.
pub async fn receive(client: &mut (impl Stream<Item = tungstenite::Result<Message>> + Unpin)) -> Option<Bytes> {
    loop {
        if let Message::Binary(bytes) = client.next().await?.ok()? {
            return Some(bytes);
        }
    }
}
