//! A link on QUIC: each stream is one of its own.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use aws_lc_rs::hmac;
use quinn::{
    Connection, ConnectionError, Endpoint, EndpointConfig, RecvStream, SendStream, TokioRuntime, TransportConfig,
    TransportErrorCode, VarInt,
    crypto::rustls::{QuicClientConfig, QuicServerConfig},
};
use quinn_proto::HashedConnectionIdGenerator;
use rustls::{AlertDescription, ClientConfig};
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Acceptor, Address, Carrier, HEARTBEAT, MOST_STREAMS, Opener, SILENCE, STREAM_WINDOW, Stream, Transport, tls,
};

/// It fills a packet, because some paths pass QUIC's own small keep-alives and drop everything of a useful size.
const BEAT: [u8; 1200] = [0; 1200];
/// A gateway that has restarted answers the next packet with a reset. This is how soon there is one.
const KEEP_ALIVE: Duration = Duration::from_secs(2);
/// Sets the first retransmission, before any round trip is measured.
const ASSUMED_ROUND_TRIP: Duration = Duration::from_millis(100);
/// What may be sent and not yet acknowledged, over all streams.
const SEND_WINDOW: u64 = 16 << 20;

fn transport(streams_from_peer: u32) -> Arc<TransportConfig> {
    let mut config = TransportConfig::default();
    config
        .max_concurrent_bidi_streams(streams_from_peer.into())
        .max_concurrent_uni_streams(1_u32.into())
        .stream_receive_window(STREAM_WINDOW.into())
        .send_window(SEND_WINDOW)
        .datagram_receive_buffer_size(None)
        .initial_rtt(ASSUMED_ROUND_TRIP)
        .keep_alive_interval(Some(KEEP_ALIVE))
        .max_idle_timeout(SILENCE.try_into().ok());
    Arc::new(config)
}

pub fn stream((send, receive): (SendStream, RecvStream)) -> Stream {
    Box::new(tokio::io::join(receive, send))
}

pub fn server_config(server: &tls::Server) -> io::Result<quinn::ServerConfig> {
    let crypto = QuicServerConfig::try_from(server.config.clone()).map_err(io::Error::other)?;
    let mut config = quinn::ServerConfig::with_crypto(Arc::new(crypto));
    config.transport_config(transport(0)).max_incoming(4096).incoming_buffer_size(16 << 10);
    Ok(config)
}

/// The keys of resets and connection ids follow from the gateways' own key. A gateway that has restarted, or has taken
/// another's place behind a balancer, can then tell an agent at once that its link is gone.
pub fn listen(address: SocketAddr, server: &tls::Server) -> io::Result<Endpoint> {
    let secret = hmac::Key::new(hmac::HMAC_SHA256, server.credentials.key.secret_der());
    let mut config =
        EndpointConfig::new(Arc::new(hmac::Key::new(hmac::HMAC_SHA256, hmac::sign(&secret, b"reset").as_ref())));
    let ids = hmac::sign(&secret, b"connection ids").as_ref().first_chunk().copied().map_or(0, u64::from_be_bytes);
    config.cid_generator(move || Box::new(HashedConnectionIdGenerator::from_key(ids)));
    Endpoint::new(config, Some(server_config(server)?), std::net::UdpSocket::bind(address)?, Arc::new(TokioRuntime))
}

pub fn opener(connection: Connection) -> Opener {
    let opener = Opener { carrier: Carrier::Quic(connection.clone()), closed: CancellationToken::new() };
    let closed = opener.closed.clone();
    tokio::spawn(async move {
        closed.run_until_cancelled(heartbeat(&connection)).await;
        connection.close(VarInt::default(), b"");
        closed.cancel();
    });
    opener
}

/// Tries all the addresses of the name at once.
pub async fn dial(gateway: &Address, tls: Arc<ClientConfig>) -> io::Result<Acceptor> {
    let mut config = quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).map_err(io::Error::other)?));
    config.transport_config(transport(MOST_STREAMS));
    let attempt = async |address: SocketAddr| {
        let any = if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        let local = SocketAddr::new(if address.ip().is_loopback() { address.ip() } else { any }, 0);
        let connecting = Endpoint::client(local)?.connect_with(config.clone(), address, &gateway.host);
        connecting.map_err(io::Error::other)?.await.map_err(to_io)
    };
    let addresses = tokio::net::lookup_host((gateway.host.as_str(), gateway.port)).await?;
    let attempts: Vec<_> = addresses.map(|address| Box::pin(attempt(address))).collect();
    if attempts.is_empty() {
        return Err(io::Error::other("the name has no address"));
    }
    let (connection, _) = futures::future::select_ok(attempts).await?;

    let (streams, accepted) = mpsc::channel(MOST_STREAMS as usize);
    tokio::spawn(async move {
        let accepting = async {
            while let Ok(pair) = connection.accept_bi().await {
                let _ = streams.try_send(Ok(stream(pair)));
            }
            std::future::pending().await
        };
        tokio::select! {
            error = heartbeat(&connection) => drop(streams.try_send(Err(error))),
            () = accepting => {}
            () = streams.closed() => {}
        }
        connection.close(VarInt::default(), b"");
    });
    Ok(Acceptor { streams: accepted, transport: Transport::Quic })
}

/// Resolves when the link has ended, or its heartbeats stop arriving.
async fn heartbeat(connection: &Connection) -> io::Error {
    let beat = async {
        let mut stream = connection.open_uni().await?;
        stream.set_priority(i32::MAX)?;
        loop {
            stream.write_all(&BEAT).await?;
            sleep(HEARTBEAT).await;
        }
    };
    let listen = async {
        let mut stream = timeout(SILENCE, connection.accept_uni()).await??;
        loop {
            timeout(SILENCE, stream.read_exact(&mut { BEAT })).await?.map_err(io::Error::other)?;
        }
    };
    let Err::<std::convert::Infallible, io::Error>(_) =
        tokio::select! { ended = beat => ended, ended = listen => ended };
    match connection.close_reason() {
        None | Some(ConnectionError::TimedOut) => crate::silent(),
        Some(ConnectionError::ApplicationClosed(_)) => io::Error::other("the gateway closed the link"),
        Some(reason) => reason.into(),
    }
}

/// QUIC carries TLS alerts as codes of its own. This gives back the one that callers tell from the others.
pub fn to_io(error: ConnectionError) -> io::Error {
    let code = match &error {
        ConnectionError::TransportError(local) => Some(local.code),
        ConnectionError::ConnectionClosed(remote) => Some(remote.error_code),
        _ => None,
    };
    match code == Some(TransportErrorCode::crypto(AlertDescription::UnknownCA.into())) {
        true => io::Error::other(rustls::Error::AlertReceived(AlertDescription::UnknownCA)),
        false => error.into(),
    }
}
