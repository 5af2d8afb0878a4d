//! A HostedCluster, from its first check to its deletion.

use serde_json::{Value, json};

use super::{AS_EXPECTED, FINALIZER, pools_of, release, rules};
use crate::standins::{
    conditions::{condition, observed, unknown, verdict},
    hub::{levers, planes::Plane, secrets},
    json::{items, text},
    kubevirt::vmi::Power,
    world::{Key, Kind, Object, View, is_deleting, name_of, namespace_of, uid_of},
    write::Write,
};

const KIND: Kind = Kind::HostedCluster;

pub fn plan(view: &View, cluster: &Object, plane: &Plane, refusal: Option<&str>) -> (Vec<Write>, Power) {
    if is_deleting(cluster) {
        return delete(view, cluster, plane);
    }
    if let Some(write) = Write::finalizer(KIND, cluster, FINALIZER, true).or_else(|| fill_in(cluster)) {
        return (vec![write], Power::Unchanged);
    }
    let (mut conditions, fault) = check(view, cluster);
    let mut status = cluster.data["status"].clone();
    let mut writes = Vec::new();
    // A fault stops the operator, and not a control plane that runs already.
    if fault.is_none() {
        writes.extend(namespace(view, cluster));
        if *plane == Plane::Crowded {
            view.await_vacancy();
        }
        if let Plane::Up { port, kubeconfig } = plane {
            writes.extend(publish(view, cluster, kubeconfig, &mut status));
            status["controlPlaneEndpoint"] = json!({"host": "127.0.0.1", "port": port});
            // Ingress and the console run on workers.
            let has_workers = pools_of(view, cluster).iter().any(|it| it.data["status"]["replicas"].as_u64() > Some(0));
            let is_held = levers::holds_rollout(cluster) || levers::degradation(cluster).is_some();
            status["version"] = release::advance(cluster, has_workers && !is_held, view.now);
        }
    }
    let failure = fault.as_deref().or(refusal);
    // The first reason is spelt as the operator spells it.
    conditions.push(verdict("ReconciliationSucceeded", ["ReconciliatonSucceeded", "ReconciliationError"], failure));
    conditions.extend(health(cluster, plane, fault.as_deref()));
    conditions.extend(progress(&status["version"], fault.as_deref()));
    if refusal.is_some() {
        // The writes will fail again, so this comes first, and promises nothing that they would make.
        status = cluster.data["status"].clone();
    }
    status["conditions"] = observed(cluster, conditions, view.now);
    let at = if refusal.is_some() { 0 } else { writes.len() };
    writes.splice(at..at, Write::exact_status(KIND, cluster, status));
    (writes, if fault.is_none() { Power::On } else { Power::Unchanged })
}

/// The conditions on the input, and the first fault.
fn check(view: &View, cluster: &Object) -> (Vec<Value>, Option<String>) {
    let (configuration, credentials) = (rules::configuration(view, cluster), rules::credentials(view, cluster));
    let (reason, image) = rules::release_image(view, cluster).unzip();
    let conditions = vec![
        verdict("ValidConfiguration", [AS_EXPECTED, "InvalidConfiguration"], configuration.as_deref()),
        condition("SupportedHostedCluster", true, AS_EXPECTED, ""),
        verdict("ValidReleaseImage", [AS_EXPECTED, reason.unwrap_or_default()], image.as_deref()),
        verdict("PlatformCredentialsFound", [AS_EXPECTED, "PlatformCredentialsNotFound"], credentials.as_deref()),
    ];
    (conditions, configuration.or(image).or(credentials).or_else(|| rules::other(view, cluster)))
}

fn health(cluster: &Object, plane: &Plane, fault: Option<&str>) -> [Value; 2] {
    let available = match plane.outage() {
        None => condition("Available", true, AS_EXPECTED, "The hosted control plane is available"),
        Some((reason, message)) => match fault.filter(|_| !plane.exists()) {
            Some(fault) => condition("Available", false, "WaitingForAvailable", fault),
            None => condition("Available", false, reason.unwrap_or("WaitingForAvailable"), &message),
        },
    };
    let degraded = match (levers::degradation(cluster), plane) {
        (Some(message), _) => condition("Degraded", true, "UnavailableReplicas", message),
        (None, Plane::Failed(cause)) => condition("Degraded", true, "UnavailableReplicas", cause),
        (None, Plane::Up { .. }) => condition("Degraded", false, AS_EXPECTED, ""),
        (None, _) => unknown("Degraded", "StatusUnknown", "The hosted control plane is not found"),
    };
    [available, degraded]
}

fn progress(version: &Value, fault: Option<&str>) -> Vec<Value> {
    let history = items(&version["history"]);
    let is_complete = |entry: &Value| entry["state"] == "Completed";
    let (is_settled, was_installed) = (history.first().is_some_and(is_complete), history.iter().any(is_complete));
    let mut conditions = vec![match fault {
        Some(fault) => condition("Progressing", false, "Blocked", fault),
        None if is_settled => condition("Progressing", false, AS_EXPECTED, "HostedCluster is at expected version"),
        None => {
            condition("Progressing", true, "Progressing", "HostedCluster is deploying, upgrading, or reconfiguring")
        }
    }];
    let goal = text(&version["desired"]["version"]);
    let message = format!("{} {goal}", if is_settled { "Cluster version is" } else { "Working towards" });
    let of_version = [("Available", was_installed), ("Progressing", !is_settled), ("Succeeding", was_installed)];
    conditions.extend(of_version.map(|(aspect, holds)| match format!("ClusterVersion{aspect}") {
        kind if history.is_empty() => unknown(&kind, "StatusUnknown", "Condition not found in the CVO."),
        kind => condition(&kind, holds, "FromClusterVersion", &message),
    }));
    conditions
}

/// The fields of the spec that the operator chooses.
fn fill_in(cluster: &Object) -> Option<Write> {
    let (spec, uid) = (&cluster.data["spec"], uid_of(cluster));
    let random = |length| uid.chars().filter(char::is_ascii_alphanumeric).take(length).collect::<String>();
    let stem: String = name_of(cluster).replace('.', "-").chars().take(21).collect();
    let unset = |field: &Value, value: String| text(field).is_empty().then_some(value);
    let mut chosen = json!({
        "infraID": unset(&spec["infraID"], format!("{}-{}", stem.trim_end_matches('-'), random(5))),
        "clusterID": unset(&spec["clusterID"], uid.to_owned()),
    });
    let kubevirt = &spec["platform"]["kubevirt"];
    if kubevirt.is_object() {
        chosen["platform"]["kubevirt"]["generateID"] = json!(unset(&kubevirt["generateID"], random(10)));
    }
    if kubevirt["baseDomainPassthrough"] == true {
        chosen["dns"]["baseDomain"] = json!(unset(&spec["dns"]["baseDomain"], "apps.stand-in.test".to_owned()));
    }
    Write::amend(KIND, cluster, json!({"spec": chosen}))
}

fn namespace(view: &View, cluster: &Object) -> Option<Write> {
    let name = rules::control_plane_namespace(cluster);
    let metadata = json!({
        "labels": {"hypershift.openshift.io/hosted-control-plane": "true"},
        "annotations": {rules::OWNER_ANNOTATION: rules::full_name(cluster)},
    });
    let is_missing = view.get(Kind::Namespace, "", &name).is_none();
    is_missing.then(|| Write::create_unowned(Key::new(Kind::Namespace, "", &name), json!({"metadata": metadata})))
}

fn publish(view: &View, cluster: &Object, kubeconfig: &str, status: &mut Value) -> Vec<Write> {
    let [admin, password] = ["admin-kubeconfig", "kubeadmin-password"].map(|it| format!("{}-{it}", name_of(cluster)));
    status["kubeconfig"] = json!({"name": admin});
    status["kubeadminPassword"] = json!({"name": password});
    let keep = |name: &str, key: &str, value: &str| {
        secrets::keep(view, name, (KIND, cluster), json!({"data": {key: secrets::encode(value)}}))
    };
    let mut writes = Vec::from_iter(keep(&admin, "kubeconfig", kubeconfig));
    if view.get(Kind::Secret, namespace_of(cluster), &password).is_none() {
        // It opens nothing, as no OAuth server runs.
        let letters: String = std::iter::repeat_with(fastrand::alphanumeric).take(23).collect();
        writes.extend(keep(&password, "password", &letters));
    }
    writes
}

/// The pools go first, then the control plane, then its namespace. The Secrets are left to the garbage collector.
fn delete(view: &View, cluster: &Object, plane: &Plane) -> (Vec<Write>, Power) {
    let pools = pools_of(view, cluster);
    if !pools.is_empty() || levers::holds_deletion(cluster) {
        return (pools.iter().filter_map(|pool| Write::remove(Kind::NodePool, pool)).collect(), Power::Unchanged);
    }
    let namespace = view.get(Kind::Namespace, "", &rules::control_plane_namespace(cluster));
    let write = match namespace.filter(|namespace| rules::owns(cluster, namespace)) {
        _ if plane.exists() => None,
        Some(namespace) => Write::remove(Kind::Namespace, namespace),
        None => Write::finalizer(KIND, cluster, FINALIZER, false),
    };
    (Vec::from_iter(write), Power::Off)
}
