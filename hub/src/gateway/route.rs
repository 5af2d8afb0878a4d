//! Where things are, from watches alone, so that consoles open while no controller runs.

use std::{collections::HashMap, sync::Arc};

use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, PartialObjectMeta},
};
use nave_common::{
    client::dynamic,
    process::Tasks,
    watch::{self, Change, Select},
};
use nave_crds::{ComputeInstance, cluster::WorkloadClusterSpec, marks};
use nave_link::Opener;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::watch::Sender;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    key::{Key, Kind},
    names::{LEADER_LEASE, NAMESPACE, SYNC_ADDRESS},
};

/// Where an instance's VM is. The agent finds it by key and incarnation, so a forged label reaches nobody else's.
#[derive(Clone)]
pub struct Placement {
    pub cluster: String,
    pub incarnation: String,
}

#[derive(Clone)]
pub struct Link {
    pub opener: Opener,
    pub key_sha256: String,
    /// Cancelled when the key stops being the registered one.
    pub revoked: CancellationToken,
}

#[derive(Default)]
pub struct Routes {
    /// The sync address of the leading controller.
    pub leader: Sender<Option<String>>,
    /// An instance that is not placed yet has `None`.
    instances: Mutex<HashMap<Key, Option<Placement>>>,
    clusters: Mutex<Clusters>,
}

#[derive(Default)]
struct Clusters {
    registered_keys: HashMap<String, Option<String>>,
    /// The newest last.
    links: HashMap<String, Vec<Arc<Link>>>,
}

impl Routes {
    pub fn instance(&self, key: &Key) -> Option<Option<Placement>> {
        self.instances.lock().get(key).cloned()
    }

    pub fn link(&self, cluster: &str) -> Option<Arc<Link>> {
        self.clusters.lock().links.get(cluster)?.last().cloned()
    }

    /// Routes to the link, if its key is the registered one.
    pub fn attach(&self, cluster: &str, link: &Arc<Link>) -> bool {
        let mut clusters = self.clusters.lock();
        let is_registered = clusters.admits(cluster, link);
        if is_registered {
            clusters.links.entry(cluster.to_owned()).or_default().push(link.clone());
        }
        is_registered
    }

    pub fn detach(&self, cluster: &str, link: &Arc<Link>) {
        let links = &mut self.clusters.lock().links;
        if let Some(held) = links.get_mut(cluster) {
            held.retain(|held| !Arc::ptr_eq(held, link));
            if held.is_empty() {
                links.remove(cluster);
            }
        }
    }

    fn register(&self, change: Change<(String, Option<String>)>) {
        let mut clusters = self.clusters.lock();
        let affected: Vec<String> = match &change {
            Change::Listed(_) => clusters.links.keys().cloned().collect(),
            Change::Applied((name, _)) | Change::Deleted((name, _)) => vec![name.clone()],
        };
        mirror(&mut clusters.registered_keys, change);
        for name in affected {
            let links = clusters.links.get(&name).into_iter().flatten();
            links.filter(|link| !clusters.admits(&name, link)).for_each(|link| link.revoked.cancel());
        }
    }
}

impl Clusters {
    fn admits(&self, cluster: &str, link: &Link) -> bool {
        self.registered_keys.get(cluster).and_then(Option::as_ref) == Some(&link.key_sha256)
    }
}

fn mirror<K: Eq + std::hash::Hash, V>(map: &mut HashMap<K, V>, change: Change<(K, V)>) {
    match change {
        Change::Listed(all) => *map = all.into_iter().collect(),
        Change::Applied((key, value)) => drop(map.insert(key, value)),
        Change::Deleted((key, _)) => drop(map.remove(&key)),
    }
}

pub fn registered_key(cluster: &DynamicObject) -> Option<String> {
    WorkloadClusterSpec::deserialize(&cluster.data["spec"]).ok()?.registered_key().map(String::from)
}

/// Starts the watches. The result resolves when instances and clusters are listed.
pub fn follow(client: &Client, routes: &Arc<Routes>, tasks: &mut Tasks) -> impl Future<Output = ()> + use<> {
    let listing = TaskTracker::new();

    let (table, mut unlisted) = (routes.clone(), Some(listing.token()));
    let digest = |instance: PartialObjectMeta<ComputeInstance>| {
        let marks =
            instance.labels().get(marks::CLUSTER).cloned().zip(instance.annotations().get(marks::INCARNATION).cloned());
        (
            Key::of(Kind::ComputeInstance, &instance.metadata),
            marks.map(|(cluster, incarnation)| Placement { cluster, incarnation }),
        )
    };
    let on_change = move |change| {
        mirror(&mut table.instances.lock(), change);
        unlisted.take();
    };
    tasks.spawn("the watch on instances", watch::follow(Api::all(client.clone()), Select::All, digest, on_change));

    let (table, mut unlisted) = (routes.clone(), Some(listing.token()));
    let digest = |cluster: DynamicObject| (cluster.name_any(), registered_key(&cluster));
    let on_change = move |change| {
        table.register(change);
        unlisted.take();
    };
    let clusters = dynamic(client, &Kind::WorkloadCluster.resource(), "");
    tasks.spawn("the watch on clusters", watch::follow(clusters, Select::All, digest, on_change));

    let table = routes.clone();
    let on_change = move |lease: Option<Lease>| {
        let address = lease.and_then(|lease| lease.annotations().get(SYNC_ADDRESS).cloned());
        table.leader.send_if_modified(|known| std::mem::replace(known, address.clone()) != address);
    };
    tasks.spawn(
        "the watch on the leader",
        watch::follow_one(Api::namespaced(client.clone(), NAMESPACE), LEADER_LEASE, on_change),
    );

    listing.close();
    async move { listing.wait().await }
}
