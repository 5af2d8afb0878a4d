//! The aggregated API: who is calling, what for, and whether they may.

use std::sync::Arc;

use http::{Method, StatusCode};
use nave_common::{
    console::Refusal,
    serve::{self, Chain, Request, Response},
};
use serde_json::{Value, json};

use super::{Gateway, console, review::Access};
use crate::{
    key::{Key, Kind},
    names::{CONSOLE_GROUP, CONSOLE_VERSION},
};

pub async fn answer(gateway: Arc<Gateway>, request: Request, chain: Chain) -> Response {
    handle(&gateway, request, &chain).await.unwrap_or_else(|refusal| serve::failure(refusal.code, &refusal.message))
}

async fn handle(gateway: &Gateway, request: Request, chain: &Chain) -> Result<Response, Refusal> {
    let front_proxy = gateway.front_proxy.borrow().clone();
    let user = front_proxy.authenticate(chain, request.headers()).ok_or_else(|| {
        Refusal::new(StatusCode::UNAUTHORIZED, "consoles are served only through the hub's API server")
    })?;
    let path = request.uri().path();
    let decode = |segment| percent_encoding::percent_decode_str(segment).decode_utf8_lossy();
    let segments: Vec<_> = path.trim_matches('/').split('/').map(decode).collect();
    let segments: Vec<&str> = segments.iter().map(AsRef::as_ref).collect();
    let document = discovery(&segments);
    let access = match segments[..] {
        _ if document.is_some() => Access::Discovery(path.to_owned()),
        ["apis", CONSOLE_GROUP, CONSOLE_VERSION, "namespaces", namespace, "computeinstances", name, "console"] => {
            Access::Console(Key::new(Kind::ComputeInstance, namespace, name))
        }
        _ => return Err(Refusal::new(StatusCode::NOT_FOUND, "this API has only computeinstances/console")),
    };
    if request.method() != Method::GET {
        return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "this API has only GET"));
    }
    let allowed = gateway.reviews.allows(&user, &access).await.map_err(|cause| {
        Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, format!("cannot check the user's rights: {cause}"))
    })?;
    match access {
        _ if !allowed => Err(Refusal::new(StatusCode::FORBIDDEN, format!("user {:?} may not get {path}", user.name))),
        Access::Discovery(_) => Ok(serve::json(StatusCode::OK, &document)),
        Access::Console(key) => console::open(gateway, request, user, key).await,
    }
}

fn discovery(path: &[&str]) -> Option<Value> {
    let group_version = || format!("{CONSOLE_GROUP}/{CONSOLE_VERSION}");
    let group = || {
        let version = json!({"groupVersion": group_version(), "version": CONSOLE_VERSION});
        json!({"kind": "APIGroup", "apiVersion": "v1", "name": CONSOLE_GROUP, "versions": [version], "preferredVersion": version})
    };
    Some(match path {
        ["apis"] => json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": [group()]}),
        ["apis", CONSOLE_GROUP] => group(),
        ["apis", CONSOLE_GROUP, CONSOLE_VERSION] => json!({
            "kind": "APIResourceList", "apiVersion": "v1", "groupVersion": group_version(),
            "resources": [{
                "name": "computeinstances/console", "singularName": "", "namespaced": true,
                "kind": "ComputeInstance", "verbs": ["get"],
            }],
        }),
        _ => return None,
    })
}
