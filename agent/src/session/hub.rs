//! Reaching the gateway and, through it, the controller.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use nave_link::{Acceptor, Address, Stream, tls};
use nave_proto::{LARGEST_MESSAGE, StreamHeader, frame, hub_client::HubClient, stream_header::Purpose};
use rustls::ClientConfig;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Code, body::Body};
use tower::util::BoxCloneService;

use crate::Agent;

/// A refusal that retrying cannot mend.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Rejected(pub String);

type Channel = BoxCloneService<http::Request<Body>, http::Response<hyper::body::Incoming>, hyper::Error>;

pub type Calls = HubClient<Channel>;

pub struct Controller {
    pub calls: Calls,
    _connection: AbortOnDropHandle<hyper::Result<()>>,
}

pub async fn dial(agent: &Agent, gateway: &Address, tls: &Arc<ClientConfig>) -> Result<Acceptor> {
    agent.dialer.dial(gateway, tls).await.map_err(|error| unreachable(gateway, error))
}

pub fn unreachable(gateway: &Address, error: std::io::Error) -> anyhow::Error {
    match tls::is_other_ca(&error) {
        true => anyhow!(Rejected(format!(
            "the hub at {gateway} has another CA than the join token pins: get a new token from that hub"
        ))),
        false => anyhow!(error).context(format!("cannot reach the gateway at {gateway}")),
    }
}

pub async fn purpose(stream: &mut Stream) -> Result<Purpose> {
    let header: StreamHeader = frame::read(stream).await?;
    header.purpose.context("the gateway opened a kind of stream that this agent does not know")
}

/// Runs TLS of its own inside the control stream, so the gateway can neither read nor forge what follows.
pub async fn controller(stream: Stream, tls: Arc<ClientConfig>) -> Result<Controller> {
    let secured = tokio_rustls::TlsConnector::from(tls).connect(tls::CONTROLLER.try_into()?, stream).await;
    let (sender, connection) = hyper::client::conn::http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(nave_proto::PING_INTERVAL)
        .keep_alive_timeout(nave_proto::PONG_DEADLINE)
        .handshake(TokioIo::new(secured.context("cannot reach the controller")?))
        .await?;
    let channel = tower::service_fn(move |request| sender.clone().send_request(request));
    let calls = HubClient::with_origin(BoxCloneService::new(channel), format!("https://{}", tls::CONTROLLER).parse()?)
        .max_decoding_message_size(LARGEST_MESSAGE);
    Ok(Controller { calls, _connection: AbortOnDropHandle::new(tokio::spawn(connection)) })
}

pub fn explain(agent: &Agent, status: &tonic::Status) -> anyhow::Error {
    match status.code() {
        Code::PermissionDenied => refused(agent, status.message(), false),
        Code::Unauthenticated => refused(agent, status.message(), true),
        _ => anyhow!("lost the controller: {}", status.message()),
    }
}

pub fn refused(agent: &Agent, reason: &str, is_mended_by_renewal: bool) -> anyhow::Error {
    if is_mended_by_renewal {
        agent.identities.renew_now();
        return anyhow!("the hub wants a new certificate: {reason}");
    }
    anyhow!(Rejected(format!("the hub refuses this agent: {reason}")))
}
