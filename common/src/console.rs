//! Consoles as Kubernetes serves them: raw bytes in binary WebSocket messages.

use std::{io, time::Duration};

use bytes::BytesMut;
use futures::{SinkExt, StreamExt};
use http::{
    HeaderValue, StatusCode,
    header::{CONNECTION, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL, SEC_WEBSOCKET_VERSION, UPGRADE},
};
use http_body_util::{BodyExt, Limited};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Message,
        handshake::{client::generate_key, server::create_response_with_body},
        protocol::{Role, WebSocketConfig},
    },
};

use crate::serve::{Request, Response};

pub type Socket = WebSocketStream<TokioIo<Upgraded>>;

const SUBPROTOCOL: &str = "plain.kubevirt.io";
/// The most that is read, and so sent, at once.
const CHUNK: usize = 32 << 10;
/// Far above a paste or a screen update, which senders cut into pieces anyway.
const LARGEST_MESSAGE: usize = 4 << 20;
const LARGEST_REFUSAL: usize = 64 << 10;
const CLOSE_DEADLINE: Duration = Duration::from_secs(2);

/// Why a console did not open.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub code: StatusCode,
    pub message: String,
}

impl Refusal {
    pub fn new(code: StatusCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub fn unavailable(message: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message.to_string())
    }
}

/// Where a workload cluster serves a VM's serial console.
pub fn kubevirt_path(namespace: &str, name: &str) -> String {
    format!("/apis/subresources.kubevirt.io/v1/namespaces/{namespace}/virtualmachineinstances/{name}/console")
}

/// Where the hub serves an instance's serial console.
pub fn hub_path(namespace: &str, name: &str) -> String {
    let [namespace, name] =
        [namespace, name].map(|text| percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC));
    format!("/apis/console.osac.openshift.io/v1alpha1/namespaces/{namespace}/computeinstances/{name}/console")
}

/// Opens the console at `path`. kube's own `connect` insists on the subprotocols of `exec`.
pub async fn dial(client: &kube::Client, path: &str) -> Result<Socket, Refusal> {
    let request = http::Request::get(path)
        .header(CONNECTION, "Upgrade")
        .header(UPGRADE, "websocket")
        .header(SEC_WEBSOCKET_VERSION, "13")
        .header(SEC_WEBSOCKET_KEY, generate_key())
        .header(SEC_WEBSOCKET_PROTOCOL, SUBPROTOCOL)
        .body(kube::client::Body::empty())
        .map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, error.to_string()))?;
    let response = client.send(request).await.map_err(|error| Refusal::unavailable(crate::client::describe(&error)))?;
    let code = response.status();
    if code == StatusCode::SWITCHING_PROTOCOLS {
        return upgraded(hyper::upgrade::on(response), Role::Client).await.map_err(Refusal::unavailable);
    }
    let body = Limited::new(response.into_body(), LARGEST_REFUSAL).collect().await.unwrap_or_default().to_bytes();
    let message = match serde_json::from_slice::<kube::core::Status>(&body) {
        Ok(status) => status.message,
        Err(_) => String::from_utf8_lossy(&body).trim().to_owned(),
    };
    Err(Refusal::new(code, message))
}

/// Checks a request for a WebSocket. Gives the answer that accepts it, and the socket that follows that answer.
pub fn accept(
    request: &mut Request,
) -> Result<(Response, impl Future<Output = hyper::Result<Socket>> + use<>), Refusal> {
    let mut response = create_response_with_body(request, Default::default)
        .map_err(|error| Refusal::new(StatusCode::UPGRADE_REQUIRED, format!("a console needs a WebSocket: {error}")))?;
    let offers = request.headers().get_all(SEC_WEBSOCKET_PROTOCOL).iter().filter_map(|value| value.to_str().ok());
    if offers.flat_map(|list| list.split(',')).any(|offer| offer.trim() == SUBPROTOCOL) {
        response.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(SUBPROTOCOL));
    }
    Ok((response, upgraded(hyper::upgrade::on(request), Role::Server)))
}

async fn upgraded(upgrade: OnUpgrade, role: Role) -> hyper::Result<Socket> {
    let config = WebSocketConfig::default()
        .read_buffer_size(CHUNK)
        .write_buffer_size(0)
        .max_message_size(Some(LARGEST_MESSAGE))
        .max_frame_size(Some(LARGEST_MESSAGE));
    Ok(WebSocketStream::from_raw_socket(TokioIo::new(upgrade.await?), role, Some(config)).await)
}

/// Carries bytes both ways until either side ends. Each direction waits only for its own reader.
pub async fn relay(socket: Socket, stream: impl AsyncRead + AsyncWrite) -> io::Result<()> {
    let (mut to_socket, mut from_socket) = socket.split();
    let (mut from_stream, mut to_stream) = tokio::io::split(stream);
    let inward = async {
        // KubeVirt ends a console without a Close frame, so a failed read is an ordinary end.
        while let Some(Ok(message)) = from_socket.next().await {
            if let Message::Binary(bytes) = message {
                to_stream.write_all(&bytes).await?;
                to_stream.flush().await?;
            }
        }
        Ok(())
    };
    let outward = async {
        let mut buffer = BytesMut::new();
        loop {
            buffer.reserve(CHUNK);
            if from_stream.read_buf(&mut buffer).await? == 0 {
                return Ok(());
            }
            if to_socket.send(Message::Binary(buffer.split().freeze())).await.is_err() {
                return Ok(());
            }
        }
    };
    let outcome = tokio::select! { outcome = inward => outcome, outcome = outward => outcome };
    let _ = tokio::time::timeout(CLOSE_DEADLINE, futures::future::join(to_stream.shutdown(), to_socket.close())).await;
    outcome
}
