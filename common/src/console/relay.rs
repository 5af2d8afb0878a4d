//! Joins a WebSocket to a stream of bytes.

use std::{
    collections::VecDeque,
    io,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use bytes::{Buf, Bytes, BytesMut};
use futures::{
    SinkExt, StreamExt,
    stream::{SplitSink, SplitStream},
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf},
    time::{Interval, MissedTickBehavior, interval_at, timeout},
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
        let health = Health::default();
        tokio::select! {
            end = inward(&mut self.from_socket, &mut self.to_stream, &mut self.bytes_from_socket, &health) => end,
            end = outward(&mut self.from_stream, &mut self.to_socket, &mut self.bytes_to_socket, &health) => end,
            end = health.deadlock() => end,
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

/// A side that has left may have bytes on their way, and its end comes only after them. If the other side has stopped
/// taking any, that end never comes.
#[derive(Default)]
struct Health {
    socket_left: AtomicBool,
    stream_left: AtomicBool,
    has_moved: AtomicBool,
}

impl Health {
    async fn deadlock(&self) -> End {
        loop {
            let (socket_left, stream_left) = (self.socket_left.load(Relaxed), self.stream_left.load(Relaxed));
            tokio::time::sleep(PING_INTERVAL).await;
            match (self.has_moved.swap(false, Relaxed), socket_left, stream_left) {
                (false, true, _) => return End::Socket(None),
                (false, _, true) => return End::Stream(Ok(())),
                _ => {}
            }
        }
    }
}

fn ticks() -> Interval {
    let mut ticks = interval_at(tokio::time::Instant::now() + PING_INTERVAL, PING_INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}

async fn inward(
    socket: &mut SplitStream<Socket>,
    stream: &mut (impl AsyncWrite + Unpin),
    count: &mut u64,
    health: &Health,
) -> End {
    let (mut unwritten, mut length, mut checks) = (VecDeque::<Bytes>::new(), 0, ticks());
    let (mut farewell, mut is_check_due) = (None, false);
    while farewell.is_none() || !unwritten.is_empty() {
        // A tiny message takes more room than its length.
        let has_room = length + unwritten.len() * size_of::<Bytes>() < READ_AHEAD;
        let first = unwritten.front().map_or(&[][..], |first| first);
        tokio::select! {
            biased;
            // An empty write asks whether the stream's other end is still there.
            written = stream.write(first), if !first.is_empty() || is_check_due => {
                is_check_due = false;
                match (written, unwritten.front_mut()) {
                    (Ok(written @ 1..), Some(first)) => {
                        length -= written;
                        first.advance(written);
                        unwritten.pop_front_if(|first| first.is_empty());
                        health.has_moved.store(true, Relaxed);
                    }
                    (Ok(_), None) => {}
                    _ => {
                        (unwritten, length) = (VecDeque::new(), 0);
                        health.stream_left.store(true, Relaxed);
                    }
                }
            }
            message = socket.next(), if has_room && farewell.is_none() => match message {
                Some(Ok(Message::Binary(bytes))) if !bytes.is_empty() => {
                    (length, *count) = (length + bytes.len(), *count + bytes.len() as u64);
                    // A slice would keep the socket's whole read buffer alive for as long as it waits.
                    unwritten.push_back(if unwritten.is_empty() { bytes } else { Bytes::copy_from_slice(&bytes) });
                }
                Some(Ok(Message::Close(frame))) => farewell = Some(frame),
                Some(Ok(_)) => {}
                // KubeVirt ends a console without a Close frame, so a failed read is an ordinary end.
                Some(Err(_)) | None => farewell = Some(None),
            },
            _ = checks.tick() => is_check_due = true,
        }
        health.socket_left.fetch_or(farewell.is_some(), Relaxed);
    }
    End::Socket(farewell.flatten())
}

async fn outward(
    stream: &mut (impl AsyncRead + Unpin),
    socket: &mut SplitSink<Socket, Message>,
    count: &mut u64,
    health: &Health,
) -> End {
    let (mut buffer, mut pings) = (BytesMut::new(), ticks());
    loop {
        buffer.reserve(CHUNK);
        let message = tokio::select! {
            biased;
            read = stream.read_buf(&mut buffer) => match read {
                Ok(0) | Err(_) => return End::Stream(read.map(drop)),
                Ok(length) => {
                    *count += length as u64;
                    health.has_moved.store(true, Relaxed);
                    Message::Binary(buffer.split().freeze())
                }
            },
            _ = pings.tick() => Message::Ping(Bytes::new()),
        };
        if socket.send(message).await.is_err() {
            health.socket_left.store(true, Relaxed);
            return std::future::pending().await;
        }
    }
}
