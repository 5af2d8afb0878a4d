//! The aggregated API: discovery, and a VMI's `console`, `pause` and `unpause`.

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
    guest::Guest,
    kubevirt::vmi,
    world::{Key, Kind, Object, is_deleting, uid_of},
};

pub async fn answer(control: &Control, mut request: Request) -> Result<Response, Refusal> {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let unknown =
        || Refusal::new(StatusCode::NOT_FOUND, format!("the KubeVirt stand-in does not serve {method} {}", uri.path()));
    let path =
        uri.path().strip_prefix("/apis/").and_then(|path| path.strip_prefix(GROUP_VERSION)).ok_or_else(unknown)?;
    match (&method, &path.split('/').skip(1).collect::<Vec<_>>()[..]) {
        (&Method::GET, [] | [""]) => Ok(discovery()),
        (&Method::GET, ["namespaces", namespace, "virtualmachineinstances", name, "console"]) => {
            open_console(control, &Key::new(Kind::Vmi, namespace, name), &mut request)
        }
        (&Method::PUT, ["namespaces", namespace, "virtualmachineinstances", name, verb @ ("pause" | "unpause")]) => {
            set_paused(control, namespace, name, *verb == "pause").await
        }
        _ => Err(unknown()),
    }
}

fn discovery() -> Response {
    let resources = [("console", "get"), ("pause", "update"), ("unpause", "update")].map(|(subresource, verb)| {
        let name = format!("virtualmachineinstances/{subresource}");
        json!({"name": name, "singularName": "", "namespaced": true, "kind": "VirtualMachineInstance", "verbs": [verb]})
    });
    let list =
        json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": GROUP_VERSION, "resources": resources});
    serve::json(StatusCode::OK, &list)
}

fn open_console(control: &Control, key: &Key, request: &mut Request) -> Result<Response, Refusal> {
    let (response, newcomer) = match console::accept(request) {
        Ok((response, upgrade)) => (Ok(response), Some(upgrade.boxed())),
        // KubeVirt dials the guest before it looks at the request, so even this evicts the current client.
        Err(refusal) => (Err(Refusal::new(StatusCode::BAD_REQUEST, refusal.message)), None),
    };
    let state = control.state.lock();
    let missing = || format!("virtualmachineinstance.kubevirt.io \"{}\" not found", key.name);
    let vmi = state.world.objects.get(key).ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, missing()))?;
    check_console(vmi, state.host.guest(uid_of(vmi)))?;
    if !state.host.attach(uid_of(vmi), newcomer) {
        return Err(not_running(StatusCode::BAD_REQUEST));
    }
    response
}

fn check_console(vmi: &Object, guest: Guest) -> Result<(), Refusal> {
    if vmi.data["spec"]["domain"]["devices"]["autoattachSerialConsole"] == false {
        return Err(Refusal::new(StatusCode::BAD_REQUEST, "No serial consoles are present."));
    }
    match vmi::phase(vmi) {
        "Running" => Ok(()),
        "Failed" => Err(Refusal::new(StatusCode::CONFLICT, "VMI is in failed status")),
        // A client can learn that the VMI runs before our own watch does.
        _ if guest == Guest::Up => Ok(()),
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

    #[test]
    fn only_a_running_vmi_with_a_serial_port_has_a_console() {
        let cases = [("Running", true, 101), ("Running", false, 400), ("Scheduled", true, 400), ("Failed", true, 409)];
        for (phase, serial, code) in cases {
            let devices = json!({"autoattachSerialConsole": serial});
            let data = json!({"spec": {"domain": {"devices": devices}}, "status": {"phase": phase}});
            let answer = check_console(&Object::new("web", &Kind::Vmi.resource()).data(data), Guest::Booting);
            assert_eq!(answer.map_or_else(|refusal| refusal.code.as_u16(), |()| 101), code, "{phase}");
        }
    }
}
