//! The watches that fill the world: one for each kind, and one on the names and versions of Secrets.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt, api::PartialObjectMeta};
use nave_common::{
    client::dynamic,
    process::Tasks,
    watch::{Change, Select, follow, version_of},
};
use tokio_util::task::TaskTracker;

use super::{Leader, world::Entry};
use crate::key::Kind;

/// Starts the watches. The result resolves when all have listed: before that, absence means nothing.
pub fn start(leader: &Arc<Leader>, tasks: &mut Tasks) -> impl Future<Output = ()> + use<> {
    let listing = TaskTracker::new();
    for kind in Kind::ALL {
        let (leader, mut unlisted) = (leader.clone(), Some(listing.token()));
        tasks.spawn("a watch", async move {
            let on_change = |change: Change<Entry>| {
                let version = change.items().iter().map(|entry| entry.version).max().unwrap_or(0);
                leader.update(|world| world.apply(kind, change));
                leader.progress[&kind].advance(version);
                unlisted.take();
            };
            let api = dynamic(&leader.client, &kind.resource(), "");
            follow(api, Select::All, |object| Entry::new(kind, object), on_change).await;
        });
    }
    let (leader, mut unlisted) = (leader.clone(), Some(listing.token()));
    tasks.spawn("the watch on Secrets", async move {
        let digest = |secret: PartialObjectMeta<Secret>| {
            ((secret.namespace().unwrap_or_default(), secret.name_any()), version_of(&secret))
        };
        let on_change = |change| {
            leader.update(|world| world.apply_secrets(change));
            unlisted.take();
        };
        follow(Api::all(leader.client.clone()), Select::All, digest, on_change).await;
    });
    listing.close();
    async move { listing.wait().await }
}
