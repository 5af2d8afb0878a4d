//! The one hop between gateways. It is a link like an agent's, on which the gateway that dials opens the streams.

use std::{io, sync::Arc, time::Duration};

use moka::future::Cache;
use nave_common::serve;
use nave_link::{
    Acceptor, Opener, Stream,
    tls::{self, Subject},
};
use nave_proto::{StreamHeader, frame, stream_header::Purpose};
use tokio::{net::TcpListener, time::timeout};

use super::{Gateway, holding, route::Route};

const MOST_PEERS: usize = 256;
const DEADLINE: Duration = Duration::from_secs(5);
const COPY_BUFFER: usize = 32 << 10;

/// By address.
pub struct Peers(Cache<String, Opener>);

impl Default for Peers {
    fn default() -> Self {
        Self(Cache::new(MOST_PEERS as u64))
    }
}

/// Opens a stream to a cluster's agent, here or through another gateway.
pub async fn open(gateway: &Gateway, route: &Route, cluster: &str, purpose: Purpose) -> io::Result<Stream> {
    let address = match route {
        Route::Local(link) => return holding::open(&link.opener, "", purpose).await,
        Route::Peer(address) => address,
    };
    let Peers(links) = &gateway.peers;
    if links.get(address).await.is_some_and(|link| link.is_closed()) {
        links.invalidate(address).await;
    }
    let link = links.try_get_with_by_ref(address, async { timeout(DEADLINE, dial(gateway, address)).await? }).await;
    let link = link.inspect_err(|error| tracing::debug!("cannot reach the gateway at {address}: {error}"));
    holding::open(&link.map_err(io::Error::other)?, cluster, purpose).await
}

async fn dial(gateway: &Gateway, address: &str) -> io::Result<Opener> {
    let own = gateway.serving.borrow().link.credentials.clone();
    let ca = own.chain.get(1).and_then(|ca| Subject::of(ca).ok()).ok_or_else(|| io::Error::other("no CA"))?;
    let config = tls::client(&ca.key_sha256, tls::GATEWAY, Some(&own)).map_err(io::Error::other)?;
    let name = tls::GATEWAY.try_into().map_err(io::Error::other)?;
    Opener::over(tokio_rustls::TlsConnector::from(config).connect(name, holding::dial(address).await?).await?).await
}

pub async fn serve(gateway: Arc<Gateway>, listener: TcpListener) {
    serve::accept(listener, MOST_PEERS, |socket, peer| {
        let gateway = gateway.clone();
        async move {
            let serving = gateway.serving.borrow().link.clone();
            let Ok((stream, chain)) = serve::handshake(serving.config.clone(), socket).await else { return };
            if !serving.is_gateway(&chain) {
                return tracing::warn!("refused {} on the port for gateways: it is not one of this hub's", peer.ip());
            }
            let Ok(Ok(mut link)) = timeout(DEADLINE, Acceptor::over(stream)).await else { return };
            let (mut rotations, arrived) = (gateway.serving.clone(), rustls::pki_types::UnixTime::now());
            loop {
                tokio::select! {
                    accepted = link.accept() => match accepted {
                        Ok(stream) => drop(gateway.consoles.spawn(forward(gateway.clone(), stream))),
                        Err(_) => return,
                    },
                    // The end of an overlap must put out a stolen certificate. Mere expiry cuts no console.
                    Ok(()) = rotations.changed() => if !rotations.borrow_and_update().link.is_gateway_at(&chain, arrived) {
                        return tracing::info!("ended the link from the gateway at {}, whose CA is gone", peer.ip());
                    },
                }
            }
        }
    })
    .await;
}

async fn forward(gateway: Arc<Gateway>, mut stream: Stream) -> io::Result<()> {
    let StreamHeader { cluster, purpose } = timeout(DEADLINE, frame::read(&mut stream)).await??;
    let (Some(link), Some(purpose @ (Purpose::Console(_) | Purpose::Probe(_)))) =
        (gateway.routes.local(&cluster), purpose)
    else {
        return Ok(());
    };
    let mut agent = holding::open(&link.opener, "", purpose).await?;
    tokio::select! {
        copied = tokio::io::copy_bidirectional_with_sizes(&mut stream, &mut agent, COPY_BUFFER, COPY_BUFFER) => copied.map(drop),
        () = link.revoked.cancelled() => Ok(()),
        () = link.opener.closed() => Ok(()),
        () = gateway.stopping.cancelled() => Ok(()),
    }
}
