//! Joins a WebSocket to a stream of bytes.

use std::{collections::VecDeque, io, time::Duration};

use bytes::{Buf, Bytes, BytesMut};
use futures::{
    SinkExt, StreamExt,
    stream::{SplitSink, SplitStream},
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf},
    time::{MissedTickBehavior, interval_at, timeout},
};
use tokio_tungstenite::tungstenite::{
    Message,
    protocol::{CloseFrame, frame::coding::CloseCode},
};

use super::{CHUNK, Socket};

/// Well inside the idle limit of any load balancer.
const PING_INTERVAL: Duration = Duration::from_secs(10);
/// A ping can be answered only once all that came before it has been read. So much is read ahead of a stalled stream.
const READ_AHEAD: usize = 1 << 20;
const CLOSE_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub enum End {
    /// The WebSocket's other end has left, with this reason if it gave one.
    Socket(Option<CloseFrame>),
    Stream(io::Result<()>),
}

/// Each direction waits only for its own reader. The stream must need no flush.
pub struct Relay<S> {
    to_socket: SplitSink<Socket, Message>,
    from_socket: SplitStream<Socket>,
    to_stream: WriteHalf<S>,
    from_stream: ReadHalf<S>,
    pub bytes_from_socket: u64,
    pub bytes_to_socket: u64,
}

impl<S: AsyncRead + AsyncWrite> Relay<S> {
    pub fn new(socket: Socket, stream: S) -> Self {
        let ((to_socket, from_socket), (from_stream, to_stream)) = (socket.split(), tokio::io::split(stream));
        Self { to_socket, from_socket, to_stream, from_stream, bytes_from_socket: 0, bytes_to_socket: 0 }
    }

    /// Carries bytes until either side ends.
    pub async fn run(&mut self) -> End {
        tokio::select! {
            end = inward(&mut self.from_socket, &mut self.to_stream, &mut self.bytes_from_socket) => end,
            end = outward(&mut self.from_stream, &mut self.to_socket, &mut self.bytes_to_socket) => end,
        }
    }

    /// Ends the stream at once, and then tells the WebSocket's other end why.
    pub async fn close(self, code: u16, reason: &str) {
        let Self { mut to_socket, mut from_socket, to_stream, from_stream, .. } = self;
        drop((to_stream, from_stream));
        // A control frame has room for no more.
        let reason = reason[..reason.floor_char_boundary(123)].into();
        let closing = async {
            let _ = to_socket.send(Message::Close(Some(CloseFrame { code: CloseCode::from(code), reason }))).await;
            // Hanging up with input unread would reset the connection, and could lose the last of the output.
            while let Some(Ok(_)) = from_socket.next().await {}
        };
        let _ = timeout(CLOSE_DEADLINE, closing).await;
    }
}

async fn inward(socket: &mut SplitStream<Socket>, stream: &mut (impl AsyncWrite + Unpin), count: &mut u64) -> End {
    let (mut unwritten, mut length) = (VecDeque::<Bytes>::new(), 0);
    // An empty or tiny message still takes room.
    let weight = |bytes: usize, messages: usize| bytes + messages * size_of::<Bytes>();
    let farewell = loop {
        let first = unwritten.front().map_or(&[][..], |first| first);
        tokio::select! {
            biased;
            written = stream.write(first), if !first.is_empty() => match written {
                Ok(0) => return End::Stream(Ok(())),
                Ok(written) => {
                    length -= written;
                    unwritten[0].advance(written);
                    unwritten.pop_front_if(|first| first.is_empty());
                }
                // The stream's other end may have stopped reading with output still on its way.
                Err(_) => (unwritten, length) = (VecDeque::new(), 0),
            },
            message = socket.next(), if weight(length, unwritten.len()) < READ_AHEAD => match message {
                Some(Ok(Message::Binary(bytes))) if !bytes.is_empty() => {
                    (length, *count) = (length + bytes.len(), *count + bytes.len() as u64);
                    // A slice would keep the socket's whole read buffer alive for as long as it waits.
                    unwritten.push_back(if unwritten.is_empty() { bytes } else { Bytes::copy_from_slice(&bytes) });
                }
                Some(Ok(Message::Close(frame))) => break frame,
                Some(Ok(_)) => {}
                // KubeVirt ends a console without a Close frame, so a failed read is an ordinary end.
                Some(Err(_)) | None => break None,
            },
        }
    };
    for bytes in unwritten {
        if !matches!(timeout(PING_INTERVAL, stream.write_all(&bytes)).await, Ok(Ok(()))) {
            break;
        }
    }
    End::Socket(farewell)
}

async fn outward(
    stream: &mut (impl AsyncRead + Unpin),
    socket: &mut SplitSink<Socket, Message>,
    count: &mut u64,
) -> End {
    let mut pings = interval_at(tokio::time::Instant::now() + PING_INTERVAL, PING_INTERVAL);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut buffer = BytesMut::new();
    loop {
        buffer.reserve(CHUNK);
        let message = tokio::select! {
            biased;
            read = stream.read_buf(&mut buffer) => match read {
                Ok(0) | Err(_) => return End::Stream(read.map(drop)),
                Ok(length) => {
                    *count += length as u64;
                    Message::Binary(buffer.split().freeze())
                }
            },
            _ = pings.tick() => Message::Ping(Bytes::new()),
        };
        if socket.send(message).await.is_err() {
            // What the socket sent before it left may still be on its way in, and `inward` then ends the relay.
            tokio::time::sleep(CLOSE_DEADLINE).await;
            return End::Socket(None);
        }
    }
}
