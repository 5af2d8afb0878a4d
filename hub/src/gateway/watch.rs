//! The gateway's watches. It needs nothing else, so consoles open while no controller runs.

use std::{fmt::Debug, sync::Arc};

use anyhow::{Context, Result};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DynamicObject, PartialObjectMeta},
};
use nave_common::{
    client::dynamic,
    process::Tasks,
    watch::{Change, Select, follow, follow_one, version_of},
};
use nave_crds::{ComputeInstance, cluster::WorkloadClusterSpec, marks};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::sync::{oneshot, watch};
use tokio_util::task::TaskTracker;

use super::route::{Holder, Placement, Registration, Routes};
use crate::{
    key::{Key, Kind},
    names::{CLUSTER_LEASE_PREFIX, LEADER_LEASE, NAMESPACE, SYNC_ADDRESS},
};

pub fn registration(cluster: &DynamicObject) -> Option<Registration> {
    let spec = WorkloadClusterSpec::deserialize(&cluster.data["spec"]).ok()?;
    let key_sha256 = spec.registered_key()?.to_owned();
    Some(Registration { key_sha256, cluster_uid: spec.identity?.cluster_uid, object_uid: cluster.uid()? })
}

fn placement(instance: PartialObjectMeta<ComputeInstance>) -> (Key, Option<Placement>) {
    let marks =
        instance.labels().get(marks::CLUSTER).cloned().zip(instance.annotations().get(marks::INCARNATION).cloned());
    (
        Key::of(Kind::ComputeInstance, &instance.metadata),
        marks.map(|(cluster, incarnation)| Placement { cluster, incarnation }),
    )
}

fn holder(lease: Lease) -> (String, Option<Holder>) {
    let (name, version) = (lease.name_any(), version_of(&lease));
    match name.strip_prefix(CLUSTER_LEASE_PREFIX) {
        Some(cluster) => (
            cluster.into(),
            lease.spec.and_then(|spec| spec.holder_identity).map(|address| Holder { address, version }),
        ),
        None => (String::new(), None),
    }
}

/// Starts the watches behind the routes. The result resolves when they have listed.
pub fn routes(client: &Client, routes: &Arc<Routes>, tasks: &mut Tasks) -> impl Future<Output = ()> + use<> {
    let mut feeds = Feeds { routes, tasks, listing: TaskTracker::new() };
    let (leases, clusters) =
        (Api::namespaced(client.clone(), NAMESPACE), dynamic(client, &Kind::WorkloadCluster.resource(), ""));
    feeds.add(Api::all(client.clone()), placement, Routes::place);
    feeds.add(clusters, |cluster| (cluster.name_any(), registration(&cluster)), Routes::register);
    feeds.add(leases.clone(), holder, Routes::hold);

    let table = routes.clone();
    let on_change = move |lease: Option<Lease>| {
        let address = lease.and_then(|lease| lease.annotations().get(SYNC_ADDRESS).cloned());
        table.leader.send_if_modified(|known| std::mem::replace(known, address.clone()) != address);
    };
    let Feeds { tasks, listing, .. } = feeds;
    tasks.spawn("the watch on the leader", follow_one(leases, LEADER_LEASE, on_change));
    listing.close();
    async move { listing.wait().await }
}

struct Feeds<'a> {
    routes: &'a Arc<Routes>,
    tasks: &'a mut Tasks,
    listing: TaskTracker,
}

impl Feeds<'_> {
    fn add<K, T>(&mut self, api: Api<K>, digest: fn(K) -> T, apply: fn(&Routes, Change<T>))
    where
        K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
        T: Send + 'static,
    {
        let (routes, mut unlisted) = (self.routes.clone(), Some(self.listing.token()));
        let on_change = move |change| {
            apply(&routes, change);
            unlisted.take();
        };
        self.tasks.spawn("a watch", follow(api, Select::All, digest, on_change));
    }
}

/// Waits for a usable value in the named object, and then follows it. A later bad or missing one leaves the last in use.
pub async fn setting<K, T>(
    tasks: &mut Tasks,
    api: Api<K>,
    name: &'static str,
    parse: fn(K) -> Result<T>,
) -> Result<watch::Receiver<T>>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
    T: Send + Sync + 'static,
{
    let (first, received) = oneshot::channel();
    let (mut first, mut current) = (Some(first), None::<watch::Sender<T>>);
    let on_change = move |object: Option<K>| match (object.context("it does not exist yet").and_then(parse), &current) {
        (Err(error), _) => tracing::warn!("cannot use the {} {name}: {error}", K::kind(&())),
        (Ok(value), Some(current)) => drop(current.send_replace(value)),
        (Ok(value), None) => {
            let (sender, receiver) = watch::channel(value);
            current = Some(sender);
            first.take().map(|first| first.send(receiver));
        }
    };
    tasks.spawn("the watch on a setting", follow_one(api, name, on_change));
    Ok(received.await?)
}
