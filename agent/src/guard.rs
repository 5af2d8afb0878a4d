//! What the agent accepts from the hub. The cluster's admission policy says the same, should the agent be subverted.

use nave_proto::{Bundle, Kind, Object, Stage, object::Exact};
use serde_json::{Value, json};

use crate::kinds::{ObjectId, WORKLOAD_ROLE};

/// Why the agent will not act on this bundle at all.
pub fn objection(bundle: &Bundle) -> Option<String> {
    bundle.objects().find_map(|object| {
        let fault = fault_of(object)?;
        Some(format!("the agent refuses {object:?}: {fault}"))
    })
}

fn fault_of(object: &Object) -> Option<&'static str> {
    let kind = object.kind();
    if matches!(kind, Kind::Unspecified | Kind::RoleBinding | Kind::VirtualMachineInstance) {
        return Some("it writes no such kind for the hub; if the hub is newer, upgrade the agent");
    }
    // Names go into URLs.
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '.')
    };
    let is_placed = if kind == Kind::Namespace { object.namespace.is_empty() } else { is_name(&object.namespace) };
    if !is_name(&object.name) || !is_placed {
        return Some("that is not a valid name");
    }
    let initial = Some(&object.initial).filter(|initial| !initial.is_empty());
    [&object.manifest].into_iter().chain(initial).find_map(|json| fault_in(kind, json))
}

fn fault_in(kind: Kind, json: &[u8]) -> Option<&'static str> {
    let Ok(manifest @ Value::Object(_)) = serde_json::from_slice(json) else {
        return Some("its manifest is not a JSON object");
    };
    if kind.is_secret() && manifest.get("type").is_some_and(|name| name != "Opaque") {
        return Some("only Opaque Secrets are allowed");
    }
    let mut volumes = manifest["spec"]["template"]["spec"]["volumes"].as_array().into_iter().flatten();
    volumes
        .any(|volume| volume.get("hostDisk").or(volume.get("serviceAccount")).is_some())
        .then_some("host disks and service-account volumes are not allowed")
}

/// After each namespace, adds the binding that lets `user`, the agent, work in it. The hub cannot name a binding.
pub fn with_access(mut bundle: Bundle, user: &str) -> Bundle {
    let stages = std::mem::take(&mut bundle.stages).into_iter().flat_map(|stage| {
        let namespaces = stage.objects.iter().filter(|object| object.kind() == Kind::Namespace);
        let access = Stage { objects: namespaces.map(|namespace| binding(&namespace.name, user)).collect() };
        [stage, access]
    });
    Bundle { stages: stages.filter(|stage| !stage.objects.is_empty()).collect(), ..bundle }
}

fn binding(namespace: &str, user: &str) -> Object {
    let id = ObjectId::access_to(namespace);
    let manifest = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": WORKLOAD_ROLE},
        "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": user}],
    })
    .to_string();
    Object {
        kind: id.kind.into(),
        namespace: id.namespace,
        name: id.name,
        hash: nave_link::tls::sha256(manifest.as_bytes())[..32].to_owned(),
        manifest: manifest.into(),
        exact: vec![Exact { path: String::new(), prefix: "subjects".into() }],
        ..Default::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(kind: i32, namespace: &str, name: &str, manifest: Value) -> Option<String> {
        let (namespace, name, manifest) = (namespace.into(), name.into(), manifest.to_string().into());
        let objects = vec![Object { kind, namespace, name, manifest, ..Default::default() }];
        objection(&Bundle { stages: vec![Stage { objects }], ..Default::default() })
    }

    #[test]
    fn refuses_what_would_widen_the_agents_reach() {
        let vm = |volume: Value| json!({"spec": {"template": {"spec": {"volumes": [volume]}}}});
        let (secret, machine) = (Kind::Secret.into(), Kind::VirtualMachine.into());
        assert_eq!(judge(secret, "n", "a.b-c", json!({"type": "Opaque"})), None);
        assert_eq!(judge(machine, "n", "web", vm(json!({"dataVolume": {}}))), None);
        for (objection, expected) in [
            (judge(Kind::RoleBinding.into(), "n", "x", json!({})), "no such kind"),
            (judge(99, "n", "x", json!({})), "no such kind"),
            (judge(secret, "n", "../../kube-system/secrets/x", json!({})), "valid name"),
            (judge(secret, "", "x", json!({})), "valid name"),
            (judge(secret, "n", "x", json!([])), "JSON object"),
            (judge(secret, "n", "x", json!({"type": "kubernetes.io/service-account-token"})), "Opaque"),
            (judge(Kind::CloudSecret.into(), "n", "x", json!({"type": "bootstrap.kubernetes.io/token"})), "Opaque"),
            (judge(machine, "n", "x", vm(json!({"hostDisk": {}}))), "host disks"),
            (judge(machine, "n", "x", vm(json!({"serviceAccount": {}}))), "host disks"),
        ] {
            assert!(objection.as_ref().is_some_and(|text| text.contains(expected)), "{objection:?} lacks {expected}");
        }
    }
}
