//! The gRPC service that agents reach through a gateway.

mod admit;
mod channel;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use hyper::server::conn::http2;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use k8s_openapi::jiff::Timestamp;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use nave_common::{client::describe, serve, watch::version_of};
use nave_crds::WorkloadCluster;
use nave_link::tls::{Subject, sha256};
use nave_proto::{
    AgentUpdate, EnrolRequest, EnrolResponse, Hello, HubUpdate, LARGEST_MESSAGE, Welcome,
    hub_server::{Hub, HubServer},
};
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Request, Response, Status, Streaming};

pub use self::{
    admit::DUPLICATE,
    channel::{Channel, SessionId},
};
use super::{
    Leader,
    authority::AgentKey,
    world::{Begun, World},
};
use crate::key::Kind;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const MOST_CONNECTIONS: usize = 20_000;
const HELLO_DEADLINE: Duration = Duration::from_secs(10);
/// Without a certificate a caller can only enrol, which takes one small message and a moment.
const LARGEST_ENROLMENT: usize = 16 << 10;
const ENROLMENT_DEADLINE: Duration = Duration::from_secs(20);

pub async fn serve(leader: Arc<Leader>, listener: TcpListener) {
    serve::accept(listener, MOST_CONNECTIONS, |socket, _| {
        let leader = leader.clone();
        async move {
            let serving = leader.authority.borrow().serving.clone();
            let (stream, chain) = match serve::handshake(serving.config.clone(), socket).await {
                Ok(secured) => secured,
                Err(error) => return tracing::debug!("a handshake with an agent failed: {error}"),
            };
            let caller = serving.agent(&chain).unwrap_or(Err(rustls::Error::NoCertificatesPresented));
            let (largest, deadline) = match caller {
                Ok(_) => (LARGEST_MESSAGE, Duration::MAX),
                Err(_) => (LARGEST_ENROLMENT, ENROLMENT_DEADLINE),
            };
            let service = HubServer::new(Service { leader, caller, has_asked: AtomicBool::new(false) })
                .max_decoding_message_size(largest);
            let connection = http2::Builder::new(TokioExecutor::new())
                .timer(TokioTimer::new())
                .keep_alive_interval(nave_proto::PING_INTERVAL)
                .keep_alive_timeout(nave_proto::PONG_DEADLINE)
                .max_concurrent_streams(2)
                .serve_connection(TokioIo::new(stream), TowerToHyperService::new(service));
            if let Ok(Err(error)) = tokio::time::timeout(deadline, connection).await {
                tracing::debug!("a connection from an agent ended: {error}");
            }
        }
    })
    .await;
}

struct Service {
    leader: Arc<Leader>,
    caller: Result<Subject, rustls::Error>,
    has_asked: AtomicBool,
}

fn refuse(cluster: &str, reason: String) -> Status {
    tracing::warn!("refused an agent of cluster {cluster}: {reason}");
    Status::permission_denied(reason)
}

#[tonic::async_trait]
impl Hub for Service {
    async fn enrol(&self, request: Request<EnrolRequest>) -> Result<Response<EnrolResponse>, Status> {
        // Gateways limit connections. Each request costs one to the API server, so a stranger gets one for each.
        if self.caller.is_err() && self.has_asked.swap(true, Ordering::Relaxed) {
            return Err(Status::resource_exhausted("one enrolment for each connection"));
        }
        let request = request.into_inner();
        let name = &request.cluster;
        // These come from anyone, and go into a URL, a log and an object.
        let is_plain = |text: &str| {
            text.len() <= 63
                && text.starts_with(|c: char| c.is_ascii_alphanumeric())
                && text.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-' || c == b'.')
        };
        if !is_plain(name) || !is_plain(&request.cluster_uid) {
            return Err(refuse("with an impossible name", "the join token is mistyped".into()));
        }
        let key = AgentKey::proven_by(&request.certificate_request)
            .map_err(|error| refuse(name, format!("its certificate request is invalid: {error}")))?;

        // Read from the API server: a token may be a millisecond old, and must not work twice.
        let clusters = Api::<WorkloadCluster>::all(self.leader.client.clone());
        let unavailable = |error| Status::unavailable(describe(&error));
        let cluster = clusters.get_opt(name).await.map_err(unavailable)?;
        let admitted =
            admit::admit(cluster.as_ref().map(|cluster| &cluster.spec), &request, &key.sha256(), Timestamp::now());
        let join = cluster.as_ref().and_then(|cluster| cluster.spec.join.as_ref());
        let has_token = join.is_some_and(|join| join.secret_sha256 == sha256(request.secret.as_bytes()));
        let refusal = |reason| if has_token { self.refuse_openly(name, reason) } else { refuse(name, reason) };
        if let (Some(identity), Some(cluster)) = (admitted.map_err(refusal)?, cluster) {
            let patch = json!({"metadata": {"resourceVersion": cluster.metadata.resource_version}, "spec": {"identity": identity}});
            let stored =
                clusters.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await.map_err(unavailable)?;
            self.leader.progress[&Kind::WorkloadCluster].reach(version_of(&stored)).await;
            tracing::info!("enrolled an agent for cluster {name}");
        }
        let authority = self.leader.authority.borrow().clone();
        Ok(Response::new(EnrolResponse {
            certificate_pem: authority
                .certify_agent(name, &key)
                .map_err(|error| Status::internal(error.to_string()))?,
            ca_pin: authority.pin.clone(),
            renew_after_seconds: authority.lifetimes.agent.as_secs() / 2,
        }))
    }

    type SyncStream = BoxStream<'static, Result<HubUpdate, Status>>;

    async fn sync(&self, request: Request<Streaming<AgentUpdate>>) -> Result<Response<Self::SyncStream>, Status> {
        // The certificate alone says which cluster this is.
        let caller = self.caller.as_ref().map_err(|error| Status::unauthenticated(error.to_string()))?;
        let mut from_agent = request.into_inner();
        let first = tokio::time::timeout(HELLO_DEADLINE, from_agent.message()).await.unwrap_or(Ok(None))?;
        let hello = first.and_then(|update| update.hello).ok_or_else(|| Status::invalid_argument("no hello"))?;
        let id = self.begin(caller, &hello).await.map_err(|reason| self.refuse_openly(&caller.name, reason))?;
        tracing::info!("cluster {} is connected", caller.name);

        let session = Arc::new(Session { leader: self.leader.clone(), cluster: caller.name.clone(), id });
        let listening = AbortOnDropHandle::new(tokio::spawn(session.clone().listen(from_agent)));
        let mut authorities = self.leader.authority.clone();
        authorities.mark_changed();
        let updates =
            stream::unfold((session, listening, authorities), async |(session, listening, mut authorities)| {
                let update = tokio::select! {
                    biased;
                    Ok(()) = authorities.changed() => welcome(&authorities.borrow().pin),
                    update = session.next_update() => update?,
                };
                Some((Ok(update), (session, listening, authorities)))
            });
        Ok(Response::new(updates.boxed()))
    }
}

fn welcome(ca_pin: &str) -> HubUpdate {
    let welcome =
        Welcome { version: VERSION.into(), capabilities: vec![nave_proto::PROBES.into()], ca_pin: ca_pin.into() };
    HubUpdate { welcome: Some(welcome), ..Default::default() }
}

impl Service {
    async fn begin(&self, caller: &Subject, hello: &Hello) -> Result<SessionId, String> {
        admit::supports(VERSION, &hello.version)?;
        let mut was_probed = false;
        loop {
            let begin = |world: &mut World| {
                world.begin_session(&caller.name, &caller.key_sha256, hello, was_probed, Timestamp::now())
            };
            match self.leader.update(begin)? {
                Begun::Session(id) => return Ok(id),
                Begun::Contested(answer) => match tokio::time::timeout(nave_proto::PROBE_DEADLINE, answer).await {
                    Ok(Ok(())) => return Err(admit::DUPLICATE.into()),
                    // That session has ended, and a third process may have the next.
                    Ok(Err(_)) => {}
                    Err(_) => was_probed = true,
                },
            }
        }
    }

    /// For a caller who has the cluster's key or its token. A stranger cannot make the hub write anything.
    fn refuse_openly(&self, cluster: &str, reason: String) -> Status {
        match self.leader.update(|world| world.note_refusal(cluster, &reason, Timestamp::now())) {
            true => refuse(cluster, reason),
            false => Status::permission_denied(reason),
        }
    }
}

struct Session {
    leader: Arc<Leader>,
    cluster: String,
    id: SessionId,
}

impl Session {
    async fn listen(self: Arc<Self>, mut from_agent: Streaming<AgentUpdate>) {
        while let Ok(Some(update)) = from_agent.message().await {
            if let Err(reason) = self.leader.update(|world| world.receive(&self.cluster, &self.id, update)) {
                tracing::warn!("ending the session of cluster {}: {reason}", self.cluster);
                break;
            }
        }
        self.end();
    }

    /// Each update is put together only when the connection can take it.
    async fn next_update(&self) -> Option<HubUpdate> {
        loop {
            let next = self.leader.world.lock().next_update(&self.cluster, &self.id).ok()?;
            match next {
                Some(update) => return Some(update),
                None => self.id.woken().await,
            }
        }
    }

    fn end(&self) {
        if self.leader.update(|world| world.end_session(&self.cluster, &self.id, Timestamp::now())) {
            tracing::info!("cluster {} is disconnected", self.cluster);
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.end();
    }
}
