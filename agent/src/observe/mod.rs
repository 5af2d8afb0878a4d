//! The watches that keep the inventory and the facts current.

mod facts;
mod sources;
pub mod status;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, PartialObjectMeta},
};
use nave_common::{
    client::dynamic,
    process::Tasks,
    watch::{self, Change, Progress, Select},
};
use nave_proto::{Bundle, Kind, marks};
use parking_lot::Mutex;
use tokio::sync::watch::Sender;
use tokio_util::task::{AbortOnDropHandle, TaskTracker, task_tracker::TaskTrackerToken};

use self::{
    facts::{Share, Shares},
    sources::SOURCES,
};
use crate::{
    Agent,
    inventory::Live,
    kinds::{ObjectId, Scope, resource_of},
};

#[derive(Default)]
pub struct Watches {
    progress: Mutex<HashMap<Scope, Progress>>,
    /// By namespace.
    secrets: Mutex<HashMap<String, AbortOnDropHandle<()>>>,
    shares: Mutex<Shares>,
    /// The names of the cluster's CRDs, once listed.
    definitions: Sender<Option<BTreeSet<String>>>,
}

/// Held by a watch until its first list is complete.
type Unlisted = Mutex<Option<TaskTrackerToken>>;

/// Starts the watches. The result resolves when all have listed: before that, absence means nothing.
pub fn start(agent: &Arc<Agent>, tasks: &mut Tasks) -> impl Future<Output = ()> + use<> {
    let listing = TaskTracker::new();
    let context = || (agent.clone(), Mutex::new(Some(listing.token())));

    let (owner, unlisted) = context();
    tasks.spawn("the watch on CRDs", async move { follow_definitions(&owner, &unlisted).await });

    for kind in [Kind::Namespace, Kind::RoleBinding, Kind::NetworkPolicy] {
        let (agent, unlisted) = context();
        tasks.spawn("a watch", async move { follow_inventory(&agent, &Scope::everywhere(kind), &unlisted).await });
    }
    for kind in [Kind::UserDefinedNetwork, Kind::DataVolume, Kind::VirtualMachine, Kind::VirtualMachineInstance] {
        let (agent, unlisted) = context();
        tasks.spawn("a watch", async move {
            let scope = Scope::everywhere(kind);
            let follow = || follow_inventory(&agent, &scope, &unlisted);
            while_defined(&agent, &resource_of(kind), &unlisted, follow, || forget(&agent, &scope)).await;
        });
    }

    for source in &SOURCES {
        let (agent, unlisted) = context();
        tasks.spawn("a watch", async move { source.follow(&agent, &unlisted).await });
    }

    listing.close();
    async move { listing.wait().await }
}

impl Watches {
    /// Watches the Secrets of the namespaces where this bundle has some. Each costs a connection, so only those.
    pub fn cover_secrets(&self, agent: &Arc<Agent>, bundle: &Bundle) {
        for secret in bundle.objects().filter(|object| object.kind() == Kind::Secret && !bundle.delete) {
            let mut watches = self.secrets.lock();
            if !watches.contains_key(&secret.namespace) && has_access(agent, &secret.namespace) {
                let (agent, scope) = (agent.clone(), ObjectId::of(secret).scope());
                let task = tokio::spawn(async move { follow_inventory(&agent, &scope, &Unlisted::default()).await });
                watches.insert(secret.namespace.clone(), AbortOnDropHandle::new(task));
            }
        }
    }

    fn uncover_secrets(&self, agent: &Agent) {
        for (namespace, _) in self.secrets.lock().extract_if(|namespace, _| !has_access(agent, namespace)) {
            forget(agent, &Scope { kind: Kind::Secret, namespace });
        }
    }

    /// Waits until the inventory shows these writes.
    pub async fn catch_up(&self, written: &[(Scope, u64)]) {
        for (scope, version) in written {
            let progress = self.progress.lock().get(scope).cloned();
            if let Some(progress) = progress {
                progress.reach(*version).await;
            }
        }
    }
}

fn has_access(agent: &Agent, namespace: &str) -> bool {
    agent.state.lock().inventory.get(&ObjectId::access_to(namespace)).is_some()
}

fn forget(agent: &Agent, scope: &Scope) {
    agent.watches.progress.lock().remove(scope);
    agent.update(|state| {
        let touched = state.inventory.unlist(scope);
        state.touch(touched);
    });
}

async fn follow_inventory(agent: &Agent, scope: &Scope, unlisted: &Unlisted) {
    let progress = agent.watches.progress.lock().entry(scope.clone()).or_default().clone();
    let api = dynamic(&agent.client, &resource_of(scope.kind), &scope.namespace);
    let on_change = |change: Change<Live>| {
        let version = change.items().iter().map(|live| live.version).max().unwrap_or(0);
        let may_end_access = scope.kind == Kind::RoleBinding && !matches!(change, Change::Applied(_));
        agent.update(|state| {
            let touched = state.inventory.apply(scope, change);
            state.touch(touched);
        });
        progress.advance(version);
        if may_end_access {
            agent.watches.uncover_secrets(agent);
        }
        unlisted.lock().take();
    };
    watch::follow(api, Select::Labels(marks::MANAGED), |object| Live::new(scope.kind, object), on_change).await;
}

fn share(agent: &Agent, source: &'static str, change: Change<(String, Share)>) {
    let mut shares = agent.watches.shares.lock();
    if shares.apply(source, change) {
        agent.update(|state| state.set_facts(shares.sum()));
    }
}

async fn follow_definitions(agent: &Agent, unlisted: &Unlisted) {
    let digest =
        |crd: PartialObjectMeta<CustomResourceDefinition>| (crd.name_any(), facts::definition(&crd.name_any()));
    let on_change = |change: Change<(String, Share)>| {
        agent.watches.definitions.send_modify(|names| {
            let names = names.get_or_insert_default();
            match &change {
                Change::Listed(all) => *names = all.iter().map(|(name, _)| name.clone()).collect(),
                Change::Applied((name, _)) => drop(names.insert(name.clone())),
                Change::Deleted((name, _)) => drop(names.remove(name)),
            }
        });
        share(agent, "customresourcedefinitions", change);
        unlisted.lock().take();
    };
    watch::follow(Api::all(agent.client.clone()), Select::All, digest, on_change).await;
}

/// Runs a watch whenever its CRD is installed, so that a cluster without it is not asked over and over.
async fn while_defined<F: Future<Output = ()>>(
    agent: &Agent,
    resource: &ApiResource,
    unlisted: &Unlisted,
    follow: impl Fn() -> F,
    clear: impl Fn(),
) {
    let name = format!("{}.{}", resource.plural, resource.group);
    let mut definitions = agent.watches.definitions.subscribe();
    let is = |wanted: bool| {
        let name = &name;
        move |names: &Option<BTreeSet<String>>| names.as_ref().is_some_and(|names| names.contains(name) == wanted)
    };
    loop {
        let undefined = async { drop(definitions.wait_for(is(false)).await) };
        let defined_then_followed = async {
            drop(agent.watches.definitions.subscribe().wait_for(is(true)).await);
            follow().await;
        };
        tokio::select! { () = undefined => {}, () = defined_then_followed => return }
        clear();
        unlisted.lock().take();
        drop(definitions.wait_for(is(true)).await);
    }
}
