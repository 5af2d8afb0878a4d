//! The aggregated API: discovery, and a VMI's `console`, `vnc`, `pause` and `unpause`.

use futures::FutureExt;
use http::{Method, StatusCode};
use k8s_openapi::jiff::Timestamp;
use nave_common::{
    client::{describe, dynamic, refusal_code},
    console::{self, Refusal},
    serve::{self, Request, Response},
};
use serde_json::json;

use super::GROUP_VERSION;
use crate::standins::{
    conditions,
    control::Control,
    guest::{Port, Unattached},
    kubevirt::vmi,
    world::{Key, Kind, Object, is_deleting, uid_of},
};

/// virt-api passes virt-handler's 503 on as an error of its own.
const BUSY: &str = "Internal error occurred: Can't connect to websocket (503): websocket: bad handshake: \
    Active VNC connection. Request denied.";

pub async fn answer(control: &Control, mut request: Request) -> Result<Response, Refusal> {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let unknown =
        || Refusal::new(StatusCode::NOT_FOUND, format!("the KubeVirt stand-in does not serve {method} {}", uri.path()));
    let path =
        uri.path().strip_prefix("/apis/").and_then(|path| path.strip_prefix(GROUP_VERSION)).ok_or_else(unknown)?;
    match (&method, &path.split('/').skip(1).collect::<Vec<_>>()[..]) {
        (&Method::GET, [] | [""]) => Ok(discovery()),
        (&Method::GET, ["namespaces", namespace, "virtualmachineinstances", name, "console"]) => {
            open_console(control, &Key::new(Kind::Vmi, namespace, name), Port::Serial, &mut request)
        }
        (&Method::GET, ["namespaces", namespace, "virtualmachineinstances", name, "vnc"]) => {
            let port = Port::Vnc { preserve_session: preserves_session(uri.query().unwrap_or_default()) };
            open_console(control, &Key::new(Kind::Vmi, namespace, name), port, &mut request)
        }
        (&Method::PUT, ["namespaces", namespace, "virtualmachineinstances", name, verb @ ("pause" | "unpause")]) => {
            set_paused(control, namespace, name, *verb == "pause").await
        }
        _ => Err(unknown()),
    }
}

fn discovery() -> Response {
    let verbs = [("console", "get"), ("vnc", "get"), ("pause", "update"), ("unpause", "update")];
    let resources = verbs.map(|(subresource, verb)| {
        let name = format!("virtualmachineinstances/{subresource}");
        json!({"name": name, "singularName": "", "namespaced": true, "kind": "VirtualMachineInstance", "verbs": [verb]})
    });
    let list =
        json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": GROUP_VERSION, "resources": resources});
    serve::json(StatusCode::OK, &list)
}

/// KubeVirt reads the first value as Go reads a boolean, and takes anything else for false.
fn preserves_session(query: &str) -> bool {
    let value = query.split('&').find_map(|option| option.strip_prefix("preserveSession="));
    matches!(value, Some("1" | "t" | "T" | "true" | "True" | "TRUE"))
}

fn open_console(control: &Control, key: &Key, port: Port, request: &mut Request) -> Result<Response, Refusal> {
    let (response, newcomer) = match console::accept(request) {
        Ok((response, upgrade)) => (Ok(response), Some(upgrade.boxed())),
        // KubeVirt dials the guest before it looks at the request, so even this evicts the current client.
        Err(refusal) => (Err(Refusal::new(StatusCode::BAD_REQUEST, refusal.message)), None),
    };
    let state = &mut *control.state.lock();
    let missing = || format!("virtualmachineinstance.kubevirt.io \"{}\" not found", key.name);
    let vmi = state.world.objects.get(key).ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, missing()))?;
    check_console(vmi, port, state.host.is_up(uid_of(vmi)))?;
    match state.host.attach(uid_of(vmi), port, newcomer) {
        Ok(()) => response,
        Err(Unattached::NoGuest) => Err(not_running(StatusCode::BAD_REQUEST)),
        Err(Unattached::Busy) => Err(Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, BUSY)),
    }
}

fn check_console(vmi: &Object, port: Port, guest_is_up: bool) -> Result<(), Refusal> {
    let (device, absent) = match port {
        Port::Serial => ("autoattachSerialConsole", "No serial consoles are present."),
        Port::Vnc { .. } => ("autoattachGraphicsDevice", "No graphics devices are present."),
    };
    if vmi.data["spec"]["domain"]["devices"][device] == false {
        return Err(Refusal::new(StatusCode::BAD_REQUEST, absent));
    }
    match vmi::phase(vmi) {
        "Running" => Ok(()),
        "Failed" if port == Port::Serial => Err(Refusal::new(StatusCode::CONFLICT, "VMI is in failed status")),
        // A client can learn that the VMI runs before our own watch does.
        _ if guest_is_up && !vmi::is_finished(vmi) => Ok(()),
        _ => Err(not_running(StatusCode::BAD_REQUEST)),
    }
}

fn not_running(code: StatusCode) -> Refusal {
    Refusal::new(code, "VMI is not running")
}

async fn set_paused(control: &Control, namespace: &str, name: &str, paused: bool) -> Result<Response, Refusal> {
    let passed_on = |error: kube::Error| {
        let code = refusal_code(&error).and_then(|code| StatusCode::from_u16(code).ok());
        Refusal::new(code.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), describe(&error))
    };
    let vmi = dynamic(&control.client, &Kind::Vmi.resource(), namespace).get(name).await.map_err(passed_on)?;
    if vmi::phase(&vmi) != "Running" || is_deleting(&vmi) {
        return Err(not_running(StatusCode::CONFLICT));
    }
    if conditions::holds(&vmi, "Paused") == paused {
        return Err(Refusal::new(
            StatusCode::CONFLICT,
            if paused { "VMI is already paused" } else { "VMI is not paused" },
        ));
    }
    if let Some(write) = vmi::keep_running(&vmi, paused, Timestamp::now()) {
        write.send(&control.client).await.map_err(passed_on)?;
    }
    Ok(Response::default())
}

#[cfg(test)]
mod tests {
    use super::*;

    const VNC: Port = Port::Vnc { preserve_session: false };

    #[test]
    fn only_a_running_vmi_with_the_device_has_a_console() {
        let cases = [
            ("Running", json!({}), [101, 101]),
            ("Running", json!({"autoattachSerialConsole": false}), [400, 101]),
            ("Running", json!({"autoattachGraphicsDevice": false}), [101, 400]),
            ("Scheduled", json!({}), [400, 400]),
            ("Failed", json!({}), [409, 400]),
        ];
        for (phase, devices, codes) in cases {
            let data = json!({"spec": {"domain": {"devices": devices}}, "status": {"phase": phase}});
            let vmi = Object::new("web", &Kind::Vmi.resource()).data(data);
            let code = |port| check_console(&vmi, port, false).map_or_else(|refusal| refusal.code.as_u16(), |()| 101);
            assert_eq!([Port::Serial, VNC].map(code), codes, "{phase} {devices}");
        }
    }

    #[test]
    fn a_missing_or_unparsable_option_preserves_nothing() {
        assert!(["preserveSession=true", "a=b&preserveSession=1"].into_iter().all(preserves_session));
        assert!(!["", "preserveSession=false", "preserveSession=yes"].into_iter().any(preserves_session));
    }
}
