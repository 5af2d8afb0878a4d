//! Holding one agent's link: making it the route to its cluster, and splicing it to the leading controller.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use nave_common::{backoff::Backoff, client::MANAGER, process::Trouble, watch::version_of};
use nave_link::{Opener, Stream};
use nave_proto::{
    PROBE_DEADLINE, Presence, StreamHeader, frame,
    stream_header::{Attend, Control, Probe, Purpose},
};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::{
    Gateway, peers,
    route::{Link, Registration, Route, Standing},
};
use crate::names::{CLUSTER_LEASE_PREFIX, NAMESPACE};

const DIAL_DEADLINE: Duration = Duration::from_secs(5);
/// A control stream that lasted this long was sound, so the next is tried at once.
const SOUND_STREAM: Duration = Duration::from_secs(5);
/// How often a link that is not the route looks whether the one that is still answers.
const RECHECK: Duration = Duration::from_secs(2);

/// `cluster` is empty unless the opener leads to another gateway.
pub async fn open(opener: &Opener, cluster: &str, purpose: Purpose) -> io::Result<Stream> {
    let mut stream = opener.open().await?;
    frame::write(&mut stream, &StreamHeader { purpose: Some(purpose), cluster: cluster.into() }).await?;
    Ok(stream)
}

struct Held<'a> {
    gateway: &'a Gateway,
    cluster: &'a str,
    link: &'a Arc<Link>,
    peer: SocketAddr,
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.gateway.routes.set_standing(self.cluster, self.link, None);
        tracing::info!("a link of cluster {} from {} has ended", self.cluster, self.peer.ip());
    }
}

/// Returns if the agent does not say who it is. Otherwise it runs until it is dropped.
pub async fn hold(gateway: &Gateway, cluster: &str, link: &Arc<Link>, registration: Registration, peer: SocketAddr) {
    let held = Held { gateway, cluster, link, peer };
    let Ok(Ok((presence, attendance))) =
        timeout(DIAL_DEADLINE, ask(open(&link.opener, "", Purpose::Attend(Attend {})))).await
    else {
        return;
    };
    tracing::info!("cluster {cluster} has a link from {}", peer.ip());
    let (mut from_agent, mut to_agent) = tokio::io::split(attendance);
    let is_rival = watch::Sender::new(None);
    let ask_to_move = async {
        gateway.draining.cancelled().await;
        let _ = to_agent.shutdown().await;
        std::future::pending().await
    };
    tokio::select! {
        _ = from_agent.read_u8() => {}
        () = ask_to_move => {}
        () = held.keep_route(&presence, &registration, &is_rival) => {}
        () = held.follow_leader(is_rival.subscribe()) => {}
    }
    if *is_rival.borrow() == Some(false) {
        gateway.routes.set_standing(cluster, link, Some(Standing::Retired));
    }
    std::future::pending().await
}

async fn ask(opening: impl Future<Output = io::Result<Stream>>) -> io::Result<(Presence, Stream)> {
    let mut stream = opening.await?;
    Ok((frame::read(&mut stream).await?, stream))
}

impl Held<'_> {
    /// Makes this link the route, unless another process with the same key is the route and answers. The controller
    /// decides the same for sync, and it is the one that tells the loser.
    async fn keep_route(
        &self,
        presence: &Presence,
        registration: &Registration,
        is_rival: &watch::Sender<Option<bool>>,
    ) {
        let mut has_served = false;
        loop {
            let route = self.gateway.routes.route(self.cluster);
            if matches!(&route, Some(Route::Local(link)) if Arc::ptr_eq(link, self.link)) {
                self.link.rerouted.notified().await;
                continue;
            }
            let incumbent = self.probe(route).await;
            let loses = presence.cluster_uid != registration.cluster_uid
                || incumbent.as_ref().is_some_and(|other| other != presence);
            is_rival.send_replace(Some(loses));
            // A process that answers on another link, after this one has served, has moved on.
            if !(loses || has_served && incumbent.is_some()) {
                self.become_route(registration).await;
                if !std::mem::replace(&mut has_served, true) {
                    continue;
                }
            }
            // Also after taking the route back: two gateways that cannot reach each other would do that without pause.
            sleep(RECHECK).await;
        }
    }

    /// Who answers on that route. A link here that is silent is closed, which ends its sync session too.
    async fn probe(&self, route: Option<Route>) -> Option<Presence> {
        let route = route?;
        let answer =
            timeout(PROBE_DEADLINE, ask(peers::open(self.gateway, &route, self.cluster, Purpose::Probe(Probe {}))))
                .await;
        if let (Err(_), Route::Local(silent)) = (&answer, route) {
            silent.opener.close();
        }
        Some(answer.ok()?.ok()?.0)
    }

    async fn become_route(&self, registration: &Registration) {
        let (routes, name) = (&self.gateway.routes, format!("{CLUSTER_LEASE_PREFIX}{}", self.cluster));
        routes.set_standing(self.cluster, self.link, Some(Standing::Serving(u64::MAX)));
        let owner = json!({"apiVersion": "nave.dev/v1alpha1", "kind": "WorkloadCluster", "name": self.cluster, "uid": registration.object_uid});
        let lease = Patch::Apply(json!({
            "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name, "ownerReferences": [owner]},
            "spec": {"holderIdentity": routes.own_address, "acquireTime": MicroTime(Timestamp::now())},
        }));
        let leases = Api::<Lease>::namespaced(self.gateway.client.clone(), NAMESPACE);
        let (mut backoff, mut trouble) =
            (Backoff::new(Duration::from_millis(100), Duration::from_secs(5)), Trouble::default());
        loop {
            match leases.patch(&name, &PatchParams::apply(MANAGER).force(), &lease).await {
                Ok(stored) => {
                    return routes.set_standing(self.cluster, self.link, Some(Standing::Serving(version_of(&stored))));
                }
                Err(error) => {
                    trouble.report(&anyhow::Error::new(error).context(format!("cannot write the Lease {name}")))
                }
            }
            backoff.wait().await;
        }
    }

    /// Keeps a control stream to whichever controller leads. The link and its consoles outlast them all.
    async fn follow_leader(&self, mut is_rival: watch::Receiver<Option<bool>>) {
        drop(is_rival.wait_for(Option::is_some).await);
        let mut leaders = self.gateway.routes.leader.subscribe();
        let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));
        loop {
            let leader = leaders.borrow_and_update().clone();
            let attempt = async {
                let Some(leader) = leader else { return std::future::pending().await };
                let began = Instant::now();
                let spliced = async {
                    // A copy that hides its loss from a new leader must still not be heard before the incumbent.
                    if *is_rival.borrow() == Some(true) {
                        drop(dial(&leader).await?);
                        sleep(RECHECK + Duration::from_millis(500)).await;
                    }
                    let control = Control { contested: *is_rival.borrow() == Some(true) };
                    splice(&self.link.opener, control, dial(&leader).await?, u64::MAX).await
                };
                if let Err(error) = spliced.await {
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

pub async fn dial(address: &str) -> io::Result<TcpStream> {
    let socket = timeout(DIAL_DEADLINE, TcpStream::connect(address)).await??;
    socket.set_nodelay(true)?;
    Ok(socket)
}

/// Copies bytes that the gateway cannot read, until either side ends.
pub async fn splice(
    opener: &Opener,
    control: Control,
    mut controller: TcpStream,
    most_from_agent: u64,
) -> io::Result<()> {
    let (from_agent, mut to_agent) = tokio::io::split(open(opener, "", Purpose::Control(control)).await?);
    let (mut from_controller, mut to_controller) = controller.split();
    let mut from_agent = from_agent.take(most_from_agent);
    tokio::select! {
        copied = tokio::io::copy(&mut from_agent, &mut to_controller) => copied.map(drop),
        copied = tokio::io::copy(&mut from_controller, &mut to_agent) => copied.map(drop),
    }
}
