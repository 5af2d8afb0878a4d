//! A link on TCP: HTTP/2 with the roles reversed. The gateway is the client, and each stream is one request.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use h2::{Ping, PingPong, Reason, RecvStream, SendStream, client::ResponseFuture};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    sync::mpsc,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{Duplex, HEARTBEAT, MOST_STREAMS, SILENCE, STREAM_WINDOW, Stream};

/// Room for every stream's window, so that stalled streams never block another.
const LINK_WINDOW: u32 = MOST_STREAMS * STREAM_WINDOW;
const FRAME: u32 = 64 << 10;
/// How long a dropped stream waits for its peer to read the rest and end.
const LINGER: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Opener(h2::client::SendRequest<Bytes>);

impl Opener {
    pub async fn start(connection: impl Duplex + 'static, closed: CancellationToken) -> io::Result<Self> {
        let (requests, mut connection) = h2::client::Builder::new()
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(LINK_WINDOW)
            .max_frame_size(FRAME)
            .max_send_buffer_size(FRAME as usize)
            .max_header_list_size(1024)
            .enable_push(false)
            .handshake(connection)
            .await
            .map_err(to_io)?;
        let pings = connection.ping_pong();
        tokio::spawn(async move {
            let _ended = closed.clone().drop_guard();
            tokio::select! { _ = connection => {}, _ = silence(pings) => {}, () = closed.cancelled() => {} }
        });
        Ok(Self(requests))
    }

    pub async fn open(&self) -> io::Result<Stream> {
        let request = http::Request::post("https://link/").body(()).map_err(io::Error::other)?;
        let mut requests = self.0.clone().ready().await.map_err(to_io)?;
        let (response, send) = requests.send_request(request, false).map_err(to_io)?;
        Ok(H2Stream::boxed(send, Inbound::Awaited(response)))
    }
}

/// Drives the agent's end until the link or the receiver ends.
pub async fn serve(connection: impl Duplex + 'static) -> io::Result<mpsc::Receiver<io::Result<Stream>>> {
    let mut connection = h2::server::Builder::new()
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(LINK_WINDOW)
        .max_frame_size(FRAME)
        .max_send_buffer_size(FRAME as usize)
        .max_concurrent_streams(MOST_STREAMS)
        .handshake(connection)
        .await
        .map_err(to_io)?;
    let pings = connection.ping_pong();
    let (streams, accepted) = mpsc::channel(MOST_STREAMS as usize);
    tokio::spawn(async move {
        let accepting = async {
            while let Some(request) = connection.accept().await {
                let (request, mut respond) = request.map_err(to_io)?;
                // This fails only for a stream that the gateway has given up already.
                if let Ok(send) = respond.send_response(http::Response::new(()), false) {
                    let _ = streams.try_send(Ok(H2Stream::boxed(send, Inbound::Open(request.into_body()))));
                }
            }
            Ok(())
        };
        let ended = tokio::select! {
            ended = accepting => ended,
            error = silence(pings) => Err(error),
            () = streams.closed() => Ok(()),
        };
        if let Err(error) = ended {
            let _ = streams.try_send(Err(error));
        }
    });
    Ok(accepted)
}

/// Resolves when the peer stops answering pings.
async fn silence(pings: Option<PingPong>) -> io::Error {
    let Some(mut pings) = pings else { return std::future::pending().await };
    loop {
        sleep(HEARTBEAT).await;
        match timeout(SILENCE - HEARTBEAT, pings.ping(Ping::opaque())).await {
            Ok(Ok(_)) => {}
            Ok(Err(error)) => return to_io(error),
            Err(_) => return crate::silent(),
        }
    }
}

fn to_io(error: h2::Error) -> io::Error {
    if error.is_io() { error.into_io().unwrap_or_else(|| io::ErrorKind::Other.into()) } else { io::Error::other(error) }
}

enum Inbound {
    Awaited(ResponseFuture),
    Open(RecvStream),
    Ended,
}

impl Inbound {
    fn poll_data(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Option<Bytes>>> {
        let failure = loop {
            match self {
                Self::Awaited(response) => match ready!(Pin::new(response).poll(cx)) {
                    Ok(response) => *self = Self::Open(response.into_body()),
                    Err(error) => break Some(error),
                },
                Self::Open(body) => match ready!(body.poll_data(cx)) {
                    Some(Ok(data)) => {
                        body.flow_control().release_capacity(data.len()).map_err(to_io)?;
                        return Poll::Ready(Ok(Some(data)));
                    }
                    ended => break ended.and_then(Result::err),
                },
                Self::Ended => break None,
            }
        };
        *self = Self::Ended;
        match failure.filter(|error| error.reason() != Some(Reason::NO_ERROR)) {
            Some(error) => Poll::Ready(Err(to_io(error))),
            None => Poll::Ready(Ok(None)),
        }
    }
}

struct H2Stream {
    send: SendStream<Bytes>,
    inbound: Inbound,
    unread: Bytes,
}

impl H2Stream {
    fn boxed(send: SendStream<Bytes>, inbound: Inbound) -> Stream {
        Box::new(Self { send, inbound, unread: Bytes::new() })
    }

    fn finish(&mut self) {
        // This fails only when the direction has ended already.
        let _ = self.send.send_data(Bytes::new(), true);
    }
}

impl AsyncRead for H2Stream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        while self.unread.is_empty() {
            let Some(data) = ready!(self.inbound.poll_data(cx))? else { return Poll::Ready(Ok(())) };
            self.unread = data;
        }
        let length = self.unread.len().min(buffer.remaining());
        buffer.put_slice(&self.unread.split_to(length));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for H2Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if bytes.is_empty() {
            return Poll::Ready(if self.send.poll_reset(cx).is_ready() {
                Err(io::ErrorKind::BrokenPipe.into())
            } else {
                Ok(0)
            });
        }
        self.send.reserve_capacity(bytes.len());
        while self.send.capacity() == 0 {
            ready!(self.send.poll_capacity(cx)).ok_or(io::ErrorKind::BrokenPipe)?.map_err(to_io)?;
        }
        let length = self.send.capacity().min(bytes.len());
        self.send.send_data(Bytes::copy_from_slice(&bytes[..length]), false).map_err(to_io)?;
        Poll::Ready(Ok(length))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.finish();
        Poll::Ready(Ok(()))
    }
}

impl Drop for H2Stream {
    /// h2 resets a stream when its last handle goes, and discards what is queued: a VM's last words, say.
    fn drop(&mut self) {
        self.finish();
        let mut inbound = std::mem::replace(&mut self.inbound, Inbound::Ended);
        if let (false, Ok(runtime)) = (matches!(inbound, Inbound::Ended), tokio::runtime::Handle::try_current()) {
            runtime.spawn(timeout(LINGER, async move {
                while let Ok(Some(_)) = std::future::poll_fn(|cx| inbound.poll_data(cx)).await {}
            }));
        }
    }
}
