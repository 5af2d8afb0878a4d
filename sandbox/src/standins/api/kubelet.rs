//! The stand-in for the kubelets of all nodes. It serves only the logs of launcher pods.

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use futures::StreamExt;
use http::{HeaderValue, Method, StatusCode, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::Frame;
use nave_common::{
    console::Refusal,
    serve::{self, Request},
};
use rustls::ServerConfig;
use tokio::net::TcpListener;

use crate::standins::{
    control::Control,
    guest::log::Selection,
    kubevirt::pod::LOG_CONTAINER,
    world::{Key, Kind, owner_of},
};

type Body = UnsyncBoxBody<Bytes, Infallible>;

/// `tls` lets in only the API server, which has checked the user's rights and the container's name.
pub async fn serve(listener: TcpListener, tls: Arc<ServerConfig>, control: Arc<Control>) {
    serve::https(listener, move || tls.clone(), move |request, _| std::future::ready(answer(&control, &request))).await;
}

fn answer(control: &Control, request: &Request) -> http::Response<Body> {
    let (code, body) = match container_log(control, request) {
        Ok(body) => (StatusCode::OK, body),
        Err(refusal) => (refusal.code, Full::from(refusal.message).boxed_unsync()),
    };
    let mut response = http::Response::new(body);
    *response.status_mut() = code;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    response
}

fn container_log(control: &Control, request: &Request) -> Result<Body, Refusal> {
    let path: Vec<_> = request.uri().path().split('/').skip(1).collect();
    let (&Method::GET, ["containerLogs", namespace, pod, container]) = (request.method(), &path[..]) else {
        return Err(Refusal::new(StatusCode::NOT_FOUND, "the kubelet stand-in serves only container logs"));
    };
    let selection = selection(request.uri().query().unwrap_or_default())?;
    let state = control.state.lock();
    let vmi = state.world.objects.get(&Key::new(Kind::Pod, namespace, pod)).and_then(owner_of);
    let waiting = || format!("container \"{container}\" in pod \"{pod}\" is waiting to start: ContainerCreating");
    let log =
        vmi.and_then(|uid| state.host.log(uid)).ok_or_else(|| Refusal::new(StatusCode::BAD_REQUEST, waiting()))?;
    if *container != LOG_CONTAINER {
        return Ok(Body::default());
    }
    Ok(StreamBody::new(log.read(selection).map(|bytes| Ok(Frame::data(bytes)))).boxed_unsync())
}

fn selection(query: &str) -> Result<Selection, Refusal> {
    let mut selection = Selection::default();
    for option in query.split_terminator('&') {
        let refusal = || Refusal::new(StatusCode::BAD_REQUEST, format!("the kubelet stand-in does not play {option}"));
        match option.split_once('=') {
            Some(("follow", value)) => selection.follow = value.parse().map_err(|_| refusal())?,
            Some(("tailLines", value)) => selection.tail_lines = Some(value.parse().map_err(|_| refusal())?),
            Some(("limitBytes", value)) => selection.limit_bytes = Some(value.parse().map_err(|_| refusal())?),
            _ => return Err(refusal()),
        }
    }
    Ok(selection)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_is_honoured_or_refused() {
        assert_eq!(selection("").unwrap(), Selection::default());
        let all = Selection { follow: true, tail_lines: Some(0), limit_bytes: Some(7) };
        assert_eq!(selection("follow=true&limitBytes=7&tailLines=0").unwrap(), all);
        for query in ["tailLines=-1", "timestamps=true", "follow"] {
            assert!(selection(query).unwrap_err().message.ends_with(query));
        }
    }
}
