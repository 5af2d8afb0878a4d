//! A MachineDeployment, whose machines are only a number.

use serde_json::json;

use crate::standins::{
    conditions::{self, condition, observed, verdict},
    hub::levers,
    json::text,
    world::{Kind, Object, View, is_deleting, namespace_of},
    write::Write,
};

const KIND: Kind = Kind::MachineDeployment;
const FINALIZER: &str = "cluster.x-k8s.io/machinedeployment";

pub fn plan(view: &View, workers: &Object) -> Option<Write> {
    if is_deleting(workers) {
        return Write::finalizer(KIND, workers, FINALIZER, false).filter(|_| !levers::holds_deletion(workers));
    }
    let spec = &workers.data["spec"];
    let cluster = view.get(Kind::Cluster, namespace_of(workers), text(&spec["clusterName"]))?;
    if let Some(write) = Write::finalizer(KIND, workers, FINALIZER, true) {
        return Some(write);
    }
    let wanted = spec["replicas"].as_u64().unwrap_or(1);
    // A change shows as under way before it shows as done.
    let moves = ["InfrastructureReady", "ControlPlaneAvailable"].iter().all(|kind| conditions::holds(cluster, kind))
        && conditions::is_current(workers, "Available")
        && !levers::holds_rollout(workers);
    let replicas = if moves { wanted } else { workers.data["status"]["replicas"].as_u64().unwrap_or(0) };
    let degradation = levers::degradation(workers);
    let ready = replicas.saturating_sub(degradation.is_some().into());
    let shortage = (ready < wanted).then(|| format!("{ready} available replicas, at least {wanted} required"));
    let scaling = |kind: &str, holds| condition(kind, holds, &format!("{}{kind}", if holds { "" } else { "Not" }), "");
    let conditions = vec![
        verdict("Available", ["Available", "NotAvailable"], degradation.or(shortage.as_deref())),
        verdict("MachinesReady", ["Ready", "NotReady"], degradation),
        scaling("ScalingUp", replicas < wanted),
        scaling("ScalingDown", replicas > wanted),
    ];
    let phase = match replicas.cmp(&wanted) {
        std::cmp::Ordering::Less => "ScalingUp",
        std::cmp::Ordering::Equal => "Running",
        std::cmp::Ordering::Greater => "ScalingDown",
    };
    let status = json!({
        "observedGeneration": workers.metadata.generation, "phase": phase,
        "replicas": replicas, "upToDateReplicas": replicas, "readyReplicas": ready, "availableReplicas": ready,
        "conditions": observed(workers, conditions, view.now),
    });
    Write::status(KIND, workers, status)
}
