//! Which CRDs a cluster has, so that one without a kind is not asked for it over and over.

use std::collections::BTreeSet;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, PartialObjectMeta},
};
use tokio::sync::watch::Sender;

use crate::watch::{self, Change, Select};

/// The names of the CRDs, once listed.
#[derive(Clone, Default)]
pub struct Definitions(Sender<Option<BTreeSet<String>>>);

impl Definitions {
    /// Keeps the names current, for ever.
    pub async fn follow(&self, client: &Client, mut on_change: impl FnMut(Change<String>)) {
        let on_change = |change: Change<String>| {
            self.0.send_modify(|names| {
                let names = names.get_or_insert_default();
                match &change {
                    Change::Listed(all) => *names = all.iter().cloned().collect(),
                    Change::Applied(name) => drop(names.insert(name.clone())),
                    Change::Deleted(name) => drop(names.remove(name)),
                }
            });
            on_change(change);
        };
        let digest = |crd: PartialObjectMeta<CustomResourceDefinition>| crd.name_any();
        watch::follow(Api::all(client.clone()), Select::All, digest, on_change).await;
    }

    /// Runs `follow` whenever the kind's CRD is installed, and calls `on_absence` whenever it is found not to be.
    pub async fn while_defined<F: Future<Output = ()>>(
        &self,
        resource: &ApiResource,
        follow: impl Fn() -> F,
        on_absence: impl Fn(),
    ) {
        let name = format!("{}.{}", resource.plural, resource.group);
        let until = async |is_defined: bool| {
            let has_come = |names: &Option<BTreeSet<String>>| {
                names.as_ref().is_some_and(|names| names.contains(&name) == is_defined)
            };
            drop(self.0.subscribe().wait_for(has_come).await);
        };
        loop {
            let followed = async {
                until(true).await;
                follow().await;
            };
            tokio::select! { () = until(false) => {}, () = followed => return }
            on_absence();
            until(true).await;
        }
    }
}
