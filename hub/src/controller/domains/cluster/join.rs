//! Enrols an ordered cluster: a WorkloadCluster that takes no VM, and an agent that only delivers cloud Secrets.

use std::time::Duration;

use nave_crds::{WorkloadCluster, cloud::Provider, cluster::Cloud, order::KubeconfigSecret};
use serde_json::json;

use super::workspace::Workspace;
use crate::{
    controller::{
        installer::{Install, is_due},
        plan::{
            Obstacle,
            local::{self, Local},
        },
        world::Watched,
    },
    key::Key,
};

const REGION: &str = "ordered";

pub fn cluster<'a>(home: &Workspace<'a>) -> Option<&'a WorkloadCluster> {
    home.view.cluster(&home.name).filter(|it| local::owner(&it.metadata) == Some(home.order.key()))
}

/// Without `cloud`, the one that it has stays: the cluster's own plan decides what a lost right takes away.
pub fn keep(home: &Workspace<'_>, cloud: Option<Cloud>, local: &mut Local<'_>) -> Result<(), Obstacle> {
    let mut spec = json!({"region": REGION, "schedulable": false, "tenants": []});
    let exact: Vec<_> = [("/spec", "tenants")].into_iter().chain(cloud.as_ref().map(|_| ("/spec", "cloud"))).collect();
    cloud.into_iter().for_each(|cloud| spec["cloud"] = json!(cloud));
    local.keep(&Key::cluster(&home.name), json!({"metadata": {"labels": home.labels()}, "spec": spec}), &exact)
}

/// For a cluster that is not there. One that has run is never replaced unasked: it may be on its way back from a
/// backup, or still be running under the same names.
pub fn was_never_there(home: &Workspace<'_>) -> Result<(), Obstacle> {
    if cluster(home).is_none_or(|cluster| cluster.spec.identity.is_none()) {
        return Ok(());
    }
    let message = format!(
        "its cluster is gone from the hub. Restore the namespace {0}, or delete the order. Deleting the WorkloadCluster \
         {0} has a new, empty cluster built",
        home.name
    );
    Err(Obstacle::stalled("ClusterLost", message))
}

pub fn remove(home: &Workspace<'_>, local: &mut Local<'_>) {
    cluster(home).into_iter().for_each(|cluster| local.delete(&cluster.key(), &cluster.metadata));
}

/// The installation to start, or when the token of the last one ends unused.
pub fn install(
    home: &Workspace<'_>,
    kubeconfig: KubeconfigSecret,
    provider: Option<Provider>,
) -> (Option<Install>, Option<Duration>) {
    let Some(cluster) = cluster(home) else { return (None, None) };
    if is_due(cluster, home.view.now) {
        let (cluster, KubeconfigSecret { name, key }) = (home.name.clone(), kubeconfig);
        return (Some(Install { cluster, secret: name, key, provider }), None);
    }
    let join = cluster.spec.join.as_ref().filter(|_| cluster.spec.identity.is_none());
    (None, join.and_then(|join| join.expires_at.0.duration_since(home.view.now).try_into().ok()))
}

pub fn connection(home: &Workspace<'_>) -> Result<(), Obstacle> {
    let unanswered = || Obstacle::waiting("NotJoined", "it joins once its API answers");
    let cluster = cluster(home).ok_or_else(unanswered)?;
    let was_heard = cluster.status.as_ref().is_some_and(|status| status.version.is_some());
    if cluster.spec.registered_key().is_some() && !was_heard {
        return Err(Obstacle::waiting("Connecting", "its agent has enrolled, and is connecting"));
    }
    if cluster.spec.identity.is_some() {
        return relay(cluster, "Connected");
    }
    Err(match home.view.install_failure(&home.name) {
        Some(failure) => {
            Obstacle::waiting("InstallFailed", format!("the hub keeps trying to install the agent: {failure}"))
        }
        None if is_due(cluster, home.view.now) => Obstacle::waiting("Installing", "the hub is installing the agent"),
        None => Obstacle::waiting(
            "NotEnrolled",
            "the Deployment nave-agent/nave-agent has not called the hub: it needs a node, its image and the gateway",
        ),
    })
}

/// A condition of the WorkloadCluster.
pub fn relay(cluster: &WorkloadCluster, name: &str) -> Result<(), Obstacle> {
    let condition = cluster.status.as_ref().and_then(|status| status.observed.condition(name));
    match condition {
        Some(it) if it.status == "True" => Ok(()),
        Some(it) if it.observed_generation == cluster.metadata.generation => {
            Err(Obstacle::waiting(&it.reason, &it.message))
        }
        _ => Err(Obstacle::waiting("NotJoined", "the cluster is joining the hub")),
    }
}
