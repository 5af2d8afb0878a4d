//! A NodePool, whose nodes are only a number.

use serde_json::json;

use super::{AS_EXPECTED, FINALIZER, release};
use crate::standins::{
    conditions::{self, condition, observed, verdict},
    hub::levers,
    json::text,
    world::{Kind, Object, View, is_deleting, namespace_of},
    write::Write,
};

const KIND: Kind = Kind::NodePool;

pub fn plan(view: &View, pool: &Object) -> Option<Write> {
    if is_deleting(pool) {
        return Write::finalizer(KIND, pool, FINALIZER, false).filter(|_| !levers::holds_deletion(pool));
    }
    let (spec, earlier) = (&pool.data["spec"], &pool.data["status"]);
    // Without its cluster, the operator writes nothing at all.
    let cluster = view.get(Kind::HostedCluster, namespace_of(pool), text(&spec["clusterName"]))?;
    if let Some(write) = Write::finalizer(KIND, pool, FINALIZER, true) {
        return Some(write);
    }
    let wanted_version = release::version_of(release::image_of(pool));
    let (image, platform) = (release::fault(release::image_of(pool)), platform_fault(pool, cluster));
    let skew =
        release::desired(cluster).map(release::version_of).filter(|ceiling| wanted_version > *ceiling).map(|ceiling| {
            format!("NodePool version {wanted_version} cannot be higher than the HostedCluster version {ceiling}")
        });
    let fault = image.as_deref().or(platform.as_deref()).or(skew.as_deref());

    let wanted = spec["replicas"].as_u64().or(spec["autoScaling"]["min"].as_u64()).unwrap_or(0);
    let wanted_version = wanted_version.to_string();
    // A change shows as under way before it shows as done.
    let moves = fault.is_none()
        && conditions::holds(cluster, "Available")
        && conditions::is_current(pool, "Ready")
        && !levers::holds_rollout(pool);
    let degradation = levers::degradation(pool);
    let (replicas, version) = match moves {
        true => (wanted.saturating_sub(degradation.is_some().into()), Some(wanted_version.as_str())),
        false => (earlier["replicas"].as_u64().unwrap_or(0), earlier["version"].as_str()),
    };
    let shortage = (replicas < wanted || version.is_none())
        .then(|| format!("Minimum availability requires {wanted} replicas, current {replicas} available"));
    let unready = degradation.or(shortage.as_deref());
    let conditions = vec![
        verdict("ValidReleaseImage", [AS_EXPECTED, "ValidationFailed"], image.as_deref()),
        verdict("ValidPlatformConfig", [AS_EXPECTED, "ValidationFailed"], platform.as_deref()),
        verdict("SupportedVersionSkew", [AS_EXPECTED, "UnsupportedSkew"], skew.as_deref()),
        condition("UpdatingVersion", fault.is_none() && version != Some(&wanted_version), AS_EXPECTED, ""),
        condition("UpdatingConfig", false, AS_EXPECTED, ""),
        verdict("AllMachinesReady", [AS_EXPECTED, "WaitingForInfrastructure"], unready),
        verdict("AllNodesHealthy", [AS_EXPECTED, "NodeConditionsFailed"], unready),
        verdict("Ready", [AS_EXPECTED, "WaitingForAvailableMachines"], unready),
    ];
    let status = json!({"replicas": replicas, "version": version, "conditions": observed(pool, conditions, view.now)});
    Write::status(KIND, pool, status)
}

fn platform_fault(pool: &Object, cluster: &Object) -> Option<String> {
    let platform = &pool.data["spec"]["platform"];
    let (ours, theirs) = (text(&platform["type"]), text(&cluster.data["spec"]["platform"]["type"]));
    let block = ours.to_lowercase();
    if ours != theirs {
        return Some(format!("the NodePool's platform is {ours}, and its HostedCluster's is {theirs}"));
    }
    (["aws", "azure", "kubevirt", "openstack"].contains(&block.as_str()) && platform[&block].is_null())
        .then(|| format!("the NodePool needs .spec.platform.{block} to be filled"))
}
