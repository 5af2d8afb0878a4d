//! The port that agents dial. Each link gets one stream that is spliced to the leading controller.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use nave_common::{backoff::Backoff, client::dynamic, serve};
use nave_link::{
    Opener, Stream,
    tls::{self, Subject},
};
use nave_proto::{
    StreamHeader, frame,
    stream_header::{Control, Purpose},
};
use tokio::{
    io::AsyncReadExt,
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{Instant, sleep, timeout},
};

use super::{
    Gateway,
    route::{self, Link},
};
use crate::key::Kind;

const MOST_HANDSHAKES: usize = 1024;
/// Each caller without a certificate holds one of these places for at least `ENROLMENT_SPACING`, which bounds both
/// their number and their rate.
const MOST_ENROLMENTS: usize = 64;
const ENROLMENT_SPACING: Duration = Duration::from_secs(1);
const ENROLMENT_DEADLINE: Duration = Duration::from_secs(10);
const ENROLMENT_BYTES: u64 = 64 << 10;
/// How long a refused agent gets to read why.
const FAREWELL: Duration = Duration::from_millis(500);
const DIAL_DEADLINE: Duration = Duration::from_secs(5);
/// A control stream that lasted this long was sound, so the next is tried at once.
const SOUND_STREAM: Duration = Duration::from_secs(5);

struct Port {
    gateway: Arc<Gateway>,
    handshakes: Semaphore,
    enrolments: Semaphore,
}

pub async fn serve(gateway: Arc<Gateway>, listener: TcpListener) {
    let port = Arc::new(Port {
        gateway,
        handshakes: Semaphore::new(MOST_HANDSHAKES),
        enrolments: Semaphore::new(MOST_ENROLMENTS),
    });
    serve::accept(listener, |socket, peer| {
        let port = port.clone();
        async move {
            match port.connection(socket, peer).await {
                Ok(()) => {}
                Err(error) if tls::is_other_ca(&error) => {
                    tracing::warn!(
                        "refused the agent at {}: its token or certificate is from a hub with another CA",
                        peer.ip()
                    );
                }
                Err(error) => tracing::debug!(%peer, "a connection on the agents' port failed: {error}"),
            }
        }
    })
    .await;
}

impl Port {
    async fn connection(&self, socket: TcpStream, peer: SocketAddr) -> io::Result<()> {
        let handshake = self.handshakes.try_acquire().map_err(|_| io::Error::other("too many handshakes at once"))?;
        let config = self.gateway.serving.borrow().agents.clone();
        let (stream, chain) = serve::handshake(config, socket).await?;
        drop(handshake);
        let Some(certificate) = chain.first() else {
            let _place = self.enrolments.try_acquire().map_err(|_| io::Error::other("too many enrolments at once"))?;
            let opener = Opener::over(stream).await?;
            let enrolment = async {
                let spliced = timeout(ENROLMENT_DEADLINE, self.enrolment(&opener)).await;
                opener.close();
                spliced?
            };
            return tokio::join!(enrolment, sleep(ENROLMENT_SPACING)).0;
        };
        let Subject { name, key_sha256, .. } = Subject::of(certificate).map_err(io::Error::other)?;
        let link = Arc::new(Link { opener: Opener::over(stream).await?, key_sha256, revoked: Default::default() });
        tokio::select! { () = self.hold(&name, &link, peer) => {}, () = link.opener.closed() => {} }
        self.gateway.routes.detach(&name, &link);
        link.opener.close();
        tracing::info!("the link of cluster {name} from {} has ended", peer.ip());
        Ok(())
    }

    async fn enrolment(&self, opener: &Opener) -> io::Result<()> {
        let leader =
            self.gateway.routes.leader.borrow().clone().ok_or_else(|| io::Error::other("no controller leads"))?;
        splice(opener, &leader, ENROLMENT_BYTES).await
    }

    async fn hold(&self, cluster: &str, link: &Arc<Link>, peer: SocketAddr) {
        if self.attach(cluster, link).await {
            tracing::info!("cluster {cluster} has a link from {}", peer.ip());
            link.revoked.run_until_cancelled(self.follow_leader(&link.opener)).await;
            self.gateway.routes.detach(cluster, link);
        }
        let reason = format!("its key is not the one registered for cluster {cluster}: it needs a new join token");
        tracing::warn!("refused the agent at {}: {reason}", peer.ip());
        let farewell = async { open(&link.opener, Purpose::Refusal(reason)).await?.read_u8().await };
        let _ = timeout(FAREWELL, farewell).await;
    }

    /// An agent dials the moment it has enrolled, which may be before the watch shows its key.
    async fn attach(&self, cluster: &str, link: &Arc<Link>) -> bool {
        let clusters = dynamic(&self.gateway.client, &Kind::WorkloadCluster.resource(), "");
        let mut backoff = Backoff::new(Duration::from_millis(10), Duration::from_secs(2));
        while !self.gateway.routes.attach(cluster, link) {
            let stored = clusters.get_opt(cluster).await.map(|stored| stored.as_ref().and_then(route::registered_key));
            if stored.is_ok_and(|key| key.as_ref() != Some(&link.key_sha256)) {
                return false;
            }
            backoff.wait().await;
        }
        true
    }

    /// Keeps a control stream to whichever controller leads. The link and its consoles outlast them all.
    async fn follow_leader(&self, opener: &Opener) {
        let mut leaders = self.gateway.routes.leader.subscribe();
        let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));
        loop {
            let leader = leaders.borrow_and_update().clone();
            let attempt = async {
                let Some(leader) = leader else { return std::future::pending().await };
                let began = Instant::now();
                if let Err(error) = splice(opener, &leader, u64::MAX).await {
                    tracing::debug!("a control stream to {leader} ended: {error}");
                }
                if began.elapsed() > SOUND_STREAM {
                    backoff.reset();
                }
                backoff.wait().await;
            };
            tokio::select! { () = attempt => {}, _ = leaders.changed() => {} }
        }
    }
}

pub async fn open(opener: &Opener, purpose: Purpose) -> io::Result<Stream> {
    let mut stream = opener.open().await?;
    frame::write(&mut stream, &StreamHeader { purpose: Some(purpose) }).await?;
    Ok(stream)
}

/// Copies bytes that the gateway cannot read, until either side ends.
async fn splice(opener: &Opener, leader: &str, most_from_agent: u64) -> io::Result<()> {
    let mut controller = timeout(DIAL_DEADLINE, TcpStream::connect(leader)).await??;
    controller.set_nodelay(true)?;
    let (from_agent, mut to_agent) = tokio::io::split(open(opener, Purpose::Control(Control {})).await?);
    let (mut from_controller, mut to_controller) = controller.split();
    let mut from_agent = from_agent.take(most_from_agent);
    tokio::select! {
        copied = tokio::io::copy(&mut from_agent, &mut to_controller) => copied.map(drop),
        copied = tokio::io::copy(&mut from_controller, &mut to_agent) => copied.map(drop),
    }
}
