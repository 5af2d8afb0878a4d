//! A Cluster: its infrastructure, then its control plane, then its workers, and the other way round in the end.

use kube::ResourceExt;
use serde_json::{Value, json};

use super::{CLUSTER_LABEL, PROVIDERS, provider};
use crate::standins::{
    conditions::{self, condition, observed, verdict},
    hub::{levers, planes::Plane, secrets},
    json::text,
    kubevirt::vmi::Power,
    world::{Kind, Object, View, is_deleting, name_of, namespace_of, owner_of},
    write::{Write, owner_reference},
};

const KIND: Kind = Kind::Cluster;
const FINALIZER: &str = "cluster.cluster.x-k8s.io";

struct Parts<'a> {
    infrastructure: Option<(Kind, &'a Object)>,
    control_plane: Option<&'a Object>,
    workers: Vec<&'a Object>,
}

pub fn plan(view: &View, cluster: &Object, plane: &Plane) -> (Vec<Write>, Power) {
    let parts = Parts::of(view, cluster);
    if is_deleting(cluster) {
        return delete(view, cluster, &parts, plane);
    }
    if let Some(write) = Write::finalizer(KIND, cluster, FINALIZER, true) {
        return (vec![write], Power::Unchanged);
    }
    let mut writes = parts.claim(cluster);
    let can_run = parts.is_provisioned() && parts.control_plane.is_some();
    if can_run && *plane == Plane::Crowded {
        view.await_vacancy();
    }
    let mut endpoint = None;
    if let Plane::Up { port, kubeconfig } = plane {
        let secret = json!({
            "metadata": {"labels": {CLUSTER_LABEL: name_of(cluster)}}, "type": "cluster.x-k8s.io/secret",
            "data": {"value": secrets::encode(kubeconfig)},
        });
        writes.extend(secrets::keep(view, &format!("{}-kubeconfig", name_of(cluster)), (KIND, cluster), secret));
        endpoint =
            Write::amend(KIND, cluster, json!({"spec": {"controlPlaneEndpoint": {"host": "127.0.0.1", "port": port}}}));
    }
    let staying = condition("Deleting", false, "NotDeleting", "");
    writes.extend(endpoint.or_else(|| status(view, cluster, &parts, plane, staying)));
    (writes, if can_run { Power::On } else { Power::Unchanged })
}

impl<'a> Parts<'a> {
    fn of(view: &View<'a>, cluster: &Object) -> Self {
        let (spec, namespace) = (&cluster.data["spec"], namespace_of(cluster));
        let reference = &spec["infrastructureRef"];
        let kind = PROVIDERS.into_iter().find(|kind| reference["kind"] == kind.resource().kind);
        let mut workers = view.all(Kind::MachineDeployment, namespace);
        workers.retain(|workers| workers.data["spec"]["clusterName"] == name_of(cluster));
        Self {
            infrastructure: kind.and_then(|kind| Some((kind, view.get(kind, namespace, text(&reference["name"]))?))),
            control_plane: view.get(Kind::ControlPlane, namespace, text(&spec["controlPlaneRef"]["name"])),
            workers,
        }
    }

    fn is_provisioned(&self) -> bool {
        self.infrastructure.is_some_and(|(_, object)| provider::is_provisioned(object))
    }

    fn claim(&self, cluster: &Object) -> Vec<Write> {
        let metadata =
            json!({"labels": {CLUSTER_LABEL: name_of(cluster)}, "ownerReferences": [owner_reference(KIND, cluster)]});
        let control_plane = self.control_plane.map(|object| (Kind::ControlPlane, object));
        let workers = self.workers.iter().map(|object| (Kind::MachineDeployment, *object));
        let unclaimed = self
            .infrastructure
            .into_iter()
            .chain(control_plane)
            .chain(workers)
            .filter(|(_, it)| owner_of(it).is_none());
        unclaimed.map(|(kind, object)| Write::patch(kind, object, json!({"metadata": metadata}))).collect()
    }

    fn infrastructure_fault(&self) -> Option<&str> {
        match self.infrastructure {
            Some((_, object)) => fault_of(object, "Ready", "Waiting for the infrastructure provider"),
            None => Some("The object that infrastructureRef names does not exist"),
        }
    }
}

fn fault_of<'a>(object: &'a Object, kind: &str, silence: &'a str) -> Option<&'a str> {
    (!conditions::holds(object, kind)).then(|| conditions::find(object, kind)["message"].as_str().unwrap_or(silence))
}

fn status(view: &View, cluster: &Object, parts: &Parts, plane: &Plane, deleting: Value) -> Option<Write> {
    let (reason, outage) = plane.outage().unzip();
    let is_initialized = outage.is_none() || conditions::holds(cluster, "ControlPlaneInitialized");
    let unavailable = levers::degradation(cluster).or(outage.as_deref());
    let short = parts.workers.iter().find_map(|it| fault_of(it, "Available", "Waiting for a MachineDeployment"));
    let mut conditions = vec![
        verdict("InfrastructureReady", ["Ready", "NotReady"], parts.infrastructure_fault()),
        verdict("ControlPlaneAvailable", ["Available", reason.flatten().unwrap_or("NotAvailable")], unavailable),
        verdict("RemoteConnectionProbe", ["ProbeSucceeded", "ProbeFailed"], outage.as_deref()),
        verdict(
            "WorkersAvailable",
            [if parts.workers.is_empty() { "NoWorkers" } else { "Available" }, "NotAvailable"],
            short,
        ),
    ];
    let faults =
        conditions.iter().filter(|it| it["status"] == "False").chain(is_deleting(cluster).then_some(&deleting));
    let summary: Vec<_> = faults.map(|it| format!("* {}: {}", text(&it["type"]), text(&it["message"]))).collect();
    let summary = (!summary.is_empty()).then(|| summary.join("\n"));
    conditions.insert(0, verdict("Available", ["Available", "NotAvailable"], summary.as_deref()));
    let uninitialized = (!is_initialized).then_some("Control plane not yet initialized");
    conditions.extend([verdict("ControlPlaneInitialized", ["Initialized", "NotInitialized"], uninitialized), deleting]);

    let phase = match is_deleting(cluster) {
        true => "Deleting",
        false if parts.is_provisioned() && is_initialized => "Provisioned",
        false => "Provisioning",
    };
    let controllers = parts.control_plane.and_then(|it| it.data["spec"]["replicas"].as_u64()).unwrap_or(0);
    let controllers_if = |holds: bool| if holds { controllers } else { 0 };
    let sum = |part: &str, field: &str| parts.workers.iter().filter_map(|it| it.data[part][field].as_u64()).sum();
    let status = json!({
        "observedGeneration": cluster.metadata.generation, "phase": phase,
        "initialization": {"infrastructureProvisioned": parts.is_provisioned(), "controlPlaneInitialized": is_initialized},
        "controlPlane": counts(controllers, controllers_if(is_initialized), controllers_if(unavailable.is_none())),
        "workers": counts(sum("spec", "replicas"), sum("status", "replicas"), sum("status", "readyReplicas")),
        "conditions": observed(cluster, conditions, view.now),
    });
    Write::status(KIND, cluster, status)
}

fn counts(desired: u64, existing: u64, ready: u64) -> Value {
    json!({
        "desiredReplicas": desired, "replicas": existing, "upToDateReplicas": existing,
        "readyReplicas": ready, "availableReplicas": ready,
    })
}

fn delete(view: &View, cluster: &Object, parts: &Parts, plane: &Plane) -> (Vec<Write>, Power) {
    let mut power = Power::Unchanged;
    let (stage, detail, removals): (_, _, Vec<_>) = if !parts.workers.is_empty() {
        let removals = parts.workers.iter().filter_map(|it| Write::remove(Kind::MachineDeployment, it));
        ("Workers", "its MachineDeployments".to_owned(), removals.collect())
    } else if levers::holds_deletion(cluster) {
        ("ControlPlane", format!("its control plane, which {} holds", levers::HOLD_DELETION), Vec::new())
    } else if plane.exists() || parts.control_plane.is_some() {
        power = Power::Off;
        let removal = parts.control_plane.and_then(|object| Write::remove(Kind::ControlPlane, object));
        ("ControlPlane", "its control plane".to_owned(), Vec::from_iter(removal))
    } else if let Some((kind, object)) = parts.infrastructure {
        let detail =
            format!("its {}, which has the finalizers {}", kind.resource().kind, object.finalizers().join(", "));
        ("Infrastructure", detail, Vec::from_iter(Write::remove(kind, object)))
    } else {
        return (Vec::from_iter(Write::finalizer(KIND, cluster, FINALIZER, false)), power);
    };
    let deleting = condition("Deleting", true, &format!("WaitingFor{stage}Deletion"), &format!("Waiting for {detail}"));
    (removals.into_iter().chain(status(view, cluster, parts, plane, deleting)).collect(), power)
}
