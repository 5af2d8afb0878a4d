//! What may be done to a Credential. Whatever this depends on is read from the API server, not from a cache.

use k8s_openapi::{api::core::v1::Namespace, jiff::Timestamp};
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams},
    core::admission::AdmissionResponse,
};
use nave_common::client::{describe, dynamic};
use nave_crds::{Credential, WorkloadCluster, cluster::CloudState, marks};
use serde_json::json;

use super::Review;
use crate::{
    controller::{
        plan::{credentials, local, some_of},
        world::{Entry, Watched, built_with, source_of},
    },
    key::{Key, Kind},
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
        (None, Some(old)) => match some_of(users(client, &old).await.map_err(unanswered)?, 10, ", ") {
            None => Ok(Vec::new()),
            Some(users) => Err(format!("it is in use by {users}: give them another credential, or remove them, first")),
        },
        (Some(new), _) if new.spec.is_granted_copy() => Err(match was_copy {
            true => READ_ONLY.into(),
            false => "spec.secretRef must name a Secret beside it: `nave credential create` makes both".into(),
        }),
        (Some(new), old) => {
            credentials::objection(home, &new.spec).map_or(Ok(()), Err)?;
            let mut warnings = Vec::new();
            if new.spec.expires_at.as_ref().is_some_and(|end| end.0 <= Timestamp::now()) {
                warnings.push("spec.expiresAt has passed, so nothing new can use this credential".to_owned());
            }
            if was_copy || old.as_ref().is_some_and(hides) {
                warnings.push(credentials::hiding(&new.name_any()));
            }
            Ok(warnings)
        }
    }
}

fn hides(credential: &Credential) -> bool {
    credential.status.as_ref().is_some_and(|status| status.observed.is_true(credentials::HIDES_GRANT))
}

/// One object that does not parse must not stop every write.
async fn list<K: Watched + Clone>(client: &Client) -> kube::Result<Vec<K>> {
    let objects = dynamic(client, &K::KIND.resource(), "").list(&Default::default()).await?;
    Ok(objects.into_iter().filter_map(|object| K::within(&Entry::new(K::KIND, object).body).cloned()).collect())
}

/// What names this credential, or holds its material and is to keep it.
async fn users(client: &Client, credential: &Credential) -> kube::Result<Vec<String>> {
    let key = &credential.key();
    let uses = |cluster: &WorkloadCluster| {
        let is_withdrawing = cluster.cloud_state() == Some(CloudState::Withdrawing);
        cluster.spec.cloud.as_ref().is_some_and(|cloud| {
            Key::new(Kind::Credential, &cloud.credential.namespace, &cloud.credential.name) == *key
                || (!is_withdrawing && cluster.holdings().any(|held| source_of(held) == *key))
        })
    };
    // An order needs it until its cluster is gone, and so does a cluster that an order has left as an orphan.
    let working = ListParams::default().labels(marks::ORDERED_IN);
    let working = Api::<Namespace>::all(client.clone()).list_metadata(&working).await?;
    let orders = working.iter().filter(|it| built_with(&it.metadata).as_ref() == Some(key));
    let orders = orders.filter_map(|it| {
        Some(format!("ClusterOrder {} (namespace {})", local::owner(&it.metadata)?.path(), it.name_any()))
    });
    // Without one that hides a grant, clusters go back to the granted one.
    let clusters = if hides(credential) { Vec::new() } else { list::<WorkloadCluster>(client).await? };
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
