//! What may be done to a Credential. Whatever this depends on is read from the API server, not from a cache.

use k8s_openapi::{api::core::v1::Namespace, jiff::Timestamp};
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams},
    core::admission::AdmissionResponse,
};
use nave_common::client::{describe, dynamic};
use nave_crds::{AccessGrant, Credential, WorkloadCluster, cluster::CloudState, marks};
use serde_json::json;

use super::Review;
use crate::{
    controller::{
        plan::{credentials, grants, local, some_of},
        world::{Entry, Watched, built_with},
    },
    key::{Key, Kind},
    names::NAMESPACE,
};

const READ_ONLY: &str = "this only shows a grant, and is read-only: a platform lead changes or withdraws it. \
                         To use an account of your own under this name, give it a spec.secretRef";

/// Gives the warnings, or the objection.
pub async fn judge(client: &Client, review: &Review) -> Result<Vec<String>, String> {
    if review.kind.kind != Kind::Credential.name() {
        return Ok(Vec::new());
    }
    let parse = |object: &Option<DynamicObject>| object.clone().map(DynamicObject::try_parse::<Credential>).transpose();
    // One that is stored and cannot be read must stay mendable.
    let old = parse(&review.old_object).unwrap_or_default();
    let new = parse(&review.object).map_err(|_| "Nave cannot read this Credential: check spec.expiresAt")?;
    let was_copy = old.as_ref().is_some_and(|old| old.spec.is_granted_copy());
    let home = review.namespace.as_deref().unwrap_or_default();
    let unanswered = |error| format!("Nave cannot check this now: {}", describe(&error));
    let namespace = async || Api::<Namespace>::all(client.clone()).get_metadata(home).await.map_err(unanswered);
    match (new, old) {
        (None, None) => Ok(Vec::new()),
        (None, Some(_)) if was_copy => {
            namespace().await?.metadata.deletion_timestamp.map(|_| Vec::new()).ok_or(READ_ONLY.into())
        }
        (None, Some(old)) => match some_of(users(client, &old.key()).await.map_err(unanswered)?, 10, ", ") {
            None => Ok(Vec::new()),
            Some(users) => Err(format!("it is in use by {users}: give them another credential, or remove them, first")),
        },
        (Some(new), _) if new.spec.is_granted_copy() => Err(match was_copy {
            true => READ_ONLY.into(),
            false => "spec.secretRef must name a Secret beside it: `nave credential create` makes both".into(),
        }),
        (Some(new), _) => {
            credentials::objection(home, &new.spec).map_or(Ok(()), Err)?;
            let mut warnings = Vec::new();
            if new.spec.expires_at.as_ref().is_some_and(|end| end.0 <= Timestamp::now()) {
                warnings.push("spec.expiresAt has passed, so nothing new can use this credential".to_owned());
            }
            if home != NAMESPACE
                && is_granted(client, &new.key(), namespace().await?.labels()).await.map_err(unanswered)?
            {
                warnings.push(credentials::hiding(&new.name_any()));
            }
            Ok(warnings)
        }
    }
}

/// One object that does not parse must not stop every write.
async fn list<K: Watched + Clone>(client: &Client) -> kube::Result<Vec<K>> {
    let objects = dynamic(client, &K::KIND.resource(), "").list(&Default::default()).await?;
    Ok(objects.into_iter().filter_map(|object| K::within(&Entry::new(K::KIND, object).body).cloned()).collect())
}

async fn is_granted(client: &Client, key: &Key, labels: &grants::Labels) -> kube::Result<bool> {
    let gives = |grant: &AccessGrant| {
        grant.spec.credentials.contains(&key.name) && grants::reaches(grant, &key.namespace, Some(labels))
    };
    Ok(list::<AccessGrant>(client).await?.iter().any(gives))
}

/// What names this credential, or holds its material and is to keep it.
async fn users(client: &Client, key: &Key) -> kube::Result<Vec<String>> {
    let is_it = |namespace: &str, name: &str| (namespace, name) == (key.namespace.as_str(), key.name.as_str());
    let uses = |cluster: &WorkloadCluster| {
        let held = cluster.held().filter(|_| cluster.cloud_state() != Some(CloudState::Withdrawing));
        cluster.spec.cloud.as_ref().is_some_and(|cloud| {
            is_it(&cloud.credential.namespace, &cloud.credential.name)
                || held.is_some_and(|held| is_it(&held.source_namespace, &held.credential.name))
        })
    };
    // An order needs it until its cluster is gone, and so does a cluster that an order has left as an orphan.
    let working = ListParams::default().labels(marks::ORDERED_IN);
    let working = Api::<Namespace>::all(client.clone()).list_metadata(&working).await?;
    let orders = working.iter().filter(|it| built_with(&it.metadata).as_ref() == Some(key));
    let orders = orders.filter_map(|it| {
        Some(format!("ClusterOrder {} (namespace {})", local::owner(&it.metadata)?.path(), it.name_any()))
    });
    let clusters = list::<WorkloadCluster>(client).await?;
    let clusters = clusters.iter().filter(|it| uses(it) && local::owner(&it.metadata).is_none());
    Ok(orders.chain(clusters.map(|cluster| format!("WorkloadCluster {}", cluster.name_any()))).collect())
}

/// `kubectl replace` drops labels. Without this one, the next write to the Secret would go unrecorded.
pub fn keep_label(review: &Review, allowed: AdmissionResponse) -> Result<AdmissionResponse, String> {
    let mut labels = review.object.as_ref().map(|secret| secret.labels().clone()).unwrap_or_default();
    labels.insert(marks::AUDITED.into(), "true".into());
    let patch = serde_json::from_value(json!([{"op": "add", "path": "/metadata/labels", "value": labels}]));
    allowed.with_patch(patch.map_err(|error| error.to_string())?).map_err(|error| error.to_string())
}
