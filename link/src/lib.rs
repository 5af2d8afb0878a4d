//! Byte streams between Nave's gateway and its agents, over mutual TLS 1.3.
//!
//! The agent dials, and only the gateway opens streams. [`Opener`], [`Acceptor`] and [`Stream`] are the seam: their
//! users never see the transport.

mod tcp;
pub mod tls;
mod token;

use std::{io, sync::Arc, time::Duration};

use rustls::{ClientConfig, pki_types::ServerName};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    sync::mpsc,
};
use tokio_rustls::TlsConnector;
use tokio_util::sync::CancellationToken;

pub use crate::token::{Address, JoinToken, ParseError};

const DIAL_DEADLINE: Duration = Duration::from_secs(10);

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// Ordered bytes both ways, with flow control of their own. Shutting down ends one direction. Dropping ends both,
/// after what was written has been delivered.
pub type Stream = Box<dyn Duplex>;

/// The gateway's end of a link.
#[derive(Clone)]
pub struct Opener {
    transport: tcp::Opener,
    closed: CancellationToken,
}

impl Opener {
    /// Starts a link on a connection that an agent dialled, once TLS is up.
    pub async fn over(connection: impl Duplex + 'static) -> io::Result<Self> {
        let closed = CancellationToken::new();
        Ok(Self { transport: tcp::Opener::start(connection, closed.clone()).await?, closed })
    }

    /// Does not wait for the agent, so the first bytes travel with the opening.
    pub async fn open(&self) -> io::Result<Stream> {
        self.transport.open().await
    }

    /// Ends the link and all its streams at once.
    pub fn close(&self) {
        self.closed.cancel();
    }

    pub async fn closed(&self) {
        self.closed.cancelled().await;
    }
}

/// The agent's end of a link. Dropping it ends the link.
pub struct Acceptor {
    streams: mpsc::Receiver<io::Result<Stream>>,
    transport: &'static str,
}

impl Acceptor {
    /// Resolves the name afresh on every call.
    pub async fn dial(gateway: &Address, tls: Arc<ClientConfig>) -> io::Result<Self> {
        let dialling = async {
            // The name goes out as SNI, for routers. `tls` checks the gateway's role, whatever its name.
            let name = ServerName::try_from(gateway.host.clone()).map_err(io::Error::other)?;
            let socket = TcpStream::connect((gateway.host.as_str(), gateway.port)).await?;
            socket.set_nodelay(true)?;
            tcp::serve(TlsConnector::from(tls).connect(name, socket).await?).await
        };
        Ok(Self { streams: tokio::time::timeout(DIAL_DEADLINE, dialling).await??, transport: "TCP" })
    }

    /// The next stream, or why the link ended. Cancel safe.
    pub async fn accept(&mut self) -> io::Result<Stream> {
        self.streams.recv().await.unwrap_or_else(|| Err(io::Error::other("the gateway closed the link")))
    }

    pub fn transport(&self) -> &'static str {
        self.transport
    }
}
