//! WorkloadCluster: whether its agent is there, and what it reports of the cluster.

mod cloud;
mod parcel;

use std::time::Duration;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use nave_crds::{
    WorkloadCluster,
    cluster::{Capacity, HostDevice, StorageClass, WorkloadClusterStatus},
};
use serde_json::json;

use crate::controller::{
    plan::{Conditions, Obstacle, Plan, Write, alarm, notices, placement},
    sync::Channel,
    world::{REFUSAL_SHOWN, Snapshot},
};

/// How long a cluster may be silent before it shows as away. A restart of an agent or a gateway takes less.
pub const GRACE: SignedDuration = SignedDuration::from_secs(30);
const MOST_ORPHANS_LISTED: usize = 100;

pub fn plan(cluster: &WorkloadCluster, view: &Snapshot<'_>) -> Plan {
    let (name, spec) = (cluster.name_any(), &cluster.spec);
    let is_revoked = spec.revoked == Some(true);
    if is_revoked && spec.identity.as_ref().is_some_and(|identity| identity.key_sha256.is_some()) {
        return Plan {
            write: Some(Write::Object(json!({"spec": {"identity": {"keySha256": null}}}))),
            ..Default::default()
        };
    }
    let Some(channel) = view.channel(&name) else { return Plan::default() };
    let old = cluster.status.clone().unwrap_or_default();
    let mut status = old.clone();
    let is_lost = !channel.is_live() && old.observed.is_true("Connected");
    let grace_left = time_left(GRACE, channel.last_live, view).filter(|_| is_lost);

    let next_step = format!("give its agent a token from `nave cluster token {name}`");
    let connection = if is_revoked {
        Err(Obstacle::stalled("Revoked", format!("the agent is revoked: to bring the cluster back, {next_step}")))
    } else if spec.registered_key().is_none() {
        Err(Obstacle::waiting("NotEnrolled", format!("no agent has enrolled: {next_step}")))
    } else if channel.is_live() || grace_left.is_some() {
        Ok(())
    } else {
        Err(Obstacle::waiting(
            "Disconnected",
            "the agent is not connected: see its log, and whether it reaches the gateway",
        ))
    };
    if channel.is_live() {
        copy_reports(channel, &mut status);
    }
    let outcome = connection.clone().and_then(|()| match placement::lacking(&status.capabilities) {
        // It is open to nobody's VMs, as an ordered cluster is.
        _ if spec.tenants.as_ref().is_some_and(Vec::is_empty) => Ok(()),
        Some(lacking) => {
            Err(Obstacle::stalled("CapabilitiesMissing", format!("it can run no VM until it has {lacking}")))
        }
        None => Ok(()),
    });
    let mut conditions = Conditions::of(&mut status.observed, &cluster.metadata, view.now);
    conditions.check("Connected", &connection);
    conditions.summarise(&outcome);
    let refusal =
        channel.refused.as_ref().and_then(|(at, reason)| Some((time_left(REFUSAL_SHOWN, *at, view)?, reason)));
    match refusal {
        Some((_, reason)) => {
            conditions.set("AgentRefused", true, "AgentRefused", &format!("an agent was refused: {reason}"))
        }
        None => conditions.plain("AgentRefused", false),
    }
    let cloud = cloud::plan(cluster, &mut status, view);
    let mut notices = notices(&old.observed, &status.observed);
    notices.extend(alarm("AgentRefused", &old.observed, &status.observed).into_iter().chain(cloud.notices));
    Plan {
        write: Write::status(Some(&old), &status),
        notices,
        wake: grace_left.into_iter().chain(refusal.map(|(left, _)| left)).min(),
        ..cloud
    }
}

fn time_left(span: SignedDuration, since: Timestamp, view: &Snapshot<'_>) -> Option<Duration> {
    Duration::try_from(span - view.now.duration_since(since)).ok().filter(|left| !left.is_zero())
}

fn copy_reports(channel: &Channel, status: &mut WorkloadClusterStatus) {
    let facts = channel.facts.clone();
    let given = |text: String| Some(text).filter(|text| !text.is_empty());
    let classes = facts.storage_classes.into_iter().map(|class| StorageClass {
        name: class.name,
        tier: given(class.tier),
        tenant: given(class.tenant),
        tenant_namespace: given(class.tenant_namespace),
        is_default: class.is_default,
    });
    let devices = facts.host_devices.into_iter();
    status.version = Some(channel.hello.version.clone());
    status.transport = Some(channel.hello.transport.clone());
    status.capabilities = facts.capabilities;
    status.capacity = Some(Capacity { cores: facts.cores, memory_gib: facts.memory_gib });
    status.storage_classes = classes.collect();
    status.host_devices =
        devices.map(|device| HostDevice { selector: device.selector, resource_name: device.resource_name }).collect();
    status.reserved_cidrs = facts.reserved_cidrs;
    status.orphan_count = channel.orphans.len().try_into().ok();
    status.orphans = channel.orphans.iter().take(MOST_ORPHANS_LISTED).cloned().collect();
}
