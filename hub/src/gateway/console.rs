//! Opens a console: a stream on the cluster's link, behind the caller's WebSocket.

use std::time::{Duration, Instant};

use http::StatusCode;
use nave_common::{
    console::{self, Refusal},
    serve::{Request, Response},
};
use nave_link::Stream;
use nave_proto::{
    ConsoleAnswer, frame,
    stream_header::{Console, Purpose},
};

use super::{Gateway, agents, front_proxy::User, route::Placement};
use crate::key::Key;

/// Longer than the agent waits for KubeVirt, and shorter than the API server waits for us.
const OPEN_DEADLINE: Duration = Duration::from_secs(40);

/// The upgrade is checked first, because dialling evicts whoever is attached. It is accepted last, so that every
/// failure is an ordinary HTTP answer.
pub async fn open(gateway: &Gateway, mut request: Request, user: User, key: Key) -> Result<Response, Refusal> {
    let Key { namespace, name, .. } = &key;
    let missing =
        || Refusal::new(StatusCode::NOT_FOUND, format!("there is no ComputeInstance {name} in namespace {namespace}"));
    let placement = gateway.routes.instance(&key).ok_or_else(missing)?;
    let (response, socket) = console::accept(&mut request)?;
    let placement = placement.ok_or_else(|| Refusal::unavailable("the instance has no VM yet: see its conditions"))?;
    let stream = dial(gateway, &key, placement).await?;
    tokio::spawn(async move {
        let Ok(socket) = socket.await else { return };
        tracing::info!(user = ?user.name, "opened the console of {key}");
        let began = Instant::now();
        let ended = console::relay(socket, stream).await;
        tracing::info!(user = ?user.name, lasted = ?began.elapsed(), error = ended.err().map(tracing::field::display), "closed the console of {key}");
    });
    Ok(response)
}

async fn dial(gateway: &Gateway, key: &Key, Placement { cluster, incarnation }: Placement) -> Result<Stream, Refusal> {
    let link = gateway
        .routes
        .link(&cluster)
        .ok_or_else(|| Refusal::unavailable(format!("cluster {cluster} is not connected")))?;
    let asking = async {
        let mut stream =
            agents::open(&link.opener, Purpose::Console(Console { key: key.to_string(), incarnation })).await?;
        let answer: ConsoleAnswer = frame::read(&mut stream).await?;
        std::io::Result::Ok((stream, answer))
    };
    let (stream, ConsoleAnswer { code, message }) = tokio::time::timeout(OPEN_DEADLINE, asking)
        .await
        .unwrap_or_else(|elapsed| Err(elapsed.into()))
        .map_err(|error| Refusal::unavailable(format!("the agent of cluster {cluster} does not answer: {error}")))?;
    match u16::try_from(code).ok().and_then(|code| StatusCode::from_u16(code).ok()) {
        Some(StatusCode::SWITCHING_PROTOCOLS) => Ok(stream),
        Some(code) if code.is_client_error() || code.is_server_error() => Err(Refusal::new(code, message)),
        _ => Err(Refusal::unavailable(message)),
    }
}
