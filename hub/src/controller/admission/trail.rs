//! Records each write that admission sees. One that cannot be recorded is refused.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use kube::{api::DynamicObject, core::admission::AdmissionResponse};
use moka::future::Cache;
use nave_common::{client::describe, watch::version_of};
use nave_crds::{
    audit::{Action, Outcome},
    marks,
};
use serde_json::Value;

use super::Review;
use crate::{
    controller::{
        audit::{self, RECORDED, Record, Witness, digest},
        plan::{local, some_of},
        policy::Policy,
        world::annotation,
    },
    key::{Key, Kind},
    names::NAMESPACE,
};

/// Records are cluster-scoped, so no quota bounds them. These do, for each replica. A tenant's limit is for its
/// namespace, in which it can make any number of accounts.
const MOST_AN_HOUR_BY_A_LEAD: u32 = 10_000;
const MOST_AN_HOUR_IN_A_NAMESPACE: u32 = 1000;
const LONGEST_NAME: usize = 253;

#[derive(Clone)]
pub struct Trail {
    witness: Witness,
    policy: Policy,
    writes: Cache<String, Arc<AtomicU32>>,
}

impl Trail {
    pub fn new(witness: Witness, policy: Policy) -> Self {
        let writes = Cache::builder().max_capacity(100_000).time_to_live(Duration::from_secs(3600)).build();
        Self { witness, policy, writes }
    }

    fn is_a_tenants(&self, key: &Key) -> bool {
        let settings = &self.policy.credentials;
        !["", NAMESPACE, &settings.capa_namespace, &settings.capv_namespace].contains(&key.namespace.as_str())
    }

    async fn count(&self, user: &str, key: &Key) -> Result<(), String> {
        let (who, most) = match self.is_a_tenants(key) {
            true => (format!("the namespace {}", key.namespace), MOST_AN_HOUR_IN_A_NAMESPACE),
            false => (format!("the user {user}"), MOST_AN_HOUR_BY_A_LEAD),
        };
        let earlier = self.writes.get_with_by_ref(&who, async { Arc::default() }).await.fetch_add(1, Ordering::Relaxed);
        (earlier < most)
            .then_some(())
            .ok_or(format!("{who} may make {most} audited changes in an hour: try again later"))
    }

    /// Records a request with what was decided about it, which is warnings or an objection, and answers it.
    /// A write to an order has a record only if it begins to use a credential, which is `used`.
    pub async fn conclude(
        &self,
        review: &Review,
        judged: Result<Vec<String>, String>,
        used: Option<Key>,
    ) -> AdmissionResponse {
        let is_skipped = review.dry_run || (review.kind.kind == Kind::ClusterOrder.name() && used.is_none());
        let change = Change::of(review).filter(|_| !is_skipped);
        let mut response = AdmissionResponse::from(review);
        response.audit_annotations.insert(RECORDED.into(), change.is_some().to_string());
        let judged = match change {
            Some(change) => self.record(review, change, judged, used).await,
            None => judged,
        };
        match judged {
            Ok(warnings) => {
                response.warnings = Some(warnings);
                response
            }
            Err(objection) => response.deny(objection),
        }
    }

    async fn record(
        &self,
        review: &Review,
        Change { key, expected }: Change,
        judged: Result<Vec<String>, String>,
        used: Option<Key>,
    ) -> Result<Vec<String>, String> {
        let (old, new) = (review.old_object.as_ref(), review.object.as_ref());
        let user = review.user_info.username.clone().unwrap_or_default();
        self.count(&user, &key).await?;
        let groups = review.user_info.groups.clone().unwrap_or_default();
        let record = Record { groups, ..audit::record(&user, Action::Use, Outcome::Attempted, &key) };
        let record = match used {
            Some(used) => Record { credentials: vec![used.path()], namespaces: vec![key.namespace.clone()], ..record },
            None => self.describe(record, &key, old, new),
        };
        match &judged {
            Ok(_) => {
                let stored = self.witness.attempt(key, record, old.map_or(0, version_of), expected).await;
                stored.map_err(|error| format!("it cannot be recorded for the audit: {}", describe(&error)))?;
            }
            Err(objection) => {
                let refusal = Record { outcome: Outcome::Refused, message: Some(objection.clone()), ..record };
                let recorder = self.witness.recorder.clone();
                tokio::spawn(async move { recorder.record_patiently(refusal).await });
            }
        }
        judged
    }

    fn describe(
        &self,
        mut record: Record,
        key: &Key,
        old: Option<&DynamicObject>,
        new: Option<&DynamicObject>,
    ) -> Record {
        record.action = match (old, new) {
            (None, _) => Action::Create,
            (_, None) => Action::Delete,
            _ => Action::Update,
        };
        let [before, after] = [old, new].map(|object| object.map_or(&Value::Null, |object| &object.data));
        record.message = old.and(new).map(|_| changes(before, after));
        let mut credentials = BTreeSet::new();
        match key.kind {
            Kind::AccessGrant => {
                let both = |field: &str| [before, after].map(|object| texts(&object["spec"][field]));
                let ([had, has], [covered, covers]) = (both("credentials"), both("namespaces"));
                credentials.extend(had.union(&has).map(|name| format!("{NAMESPACE}/{name}")));
                let concerned = if had == has && covered != covers { &covered ^ &covers } else { &covered | &covers };
                record.namespaces = concerned.into_iter().map(String::from).collect();
                let [gained, lost] = [("gains", &covers - &covered), ("loses", &covered - &covers)]
                    .map(|(verb, names)| some_of(names, 10, ", ").map(|names| format!("it {verb} {names}")));
                let spec = &(if new.is_some() { after } else { before })["spec"];
                let terms = ["namespaceSelector", "tenants"].map(|field| Some(format!("{field} {}", spec.get(field)?)));
                let parts = [record.message, gained, lost].into_iter().chain(terms).flatten();
                record.message = parts.reduce(|all, part| all + "; " + &part);
            }
            Kind::WorkloadCluster => {
                let references = [before, after].map(|object| &object["spec"]["cloud"]["credential"]);
                for reference in references.iter().filter(|reference| reference.is_object()) {
                    let [namespace, name] =
                        ["namespace", "name"].map(|field| reference[field].as_str().unwrap_or_default());
                    let named = Key::new(Kind::Credential, namespace, name);
                    credentials.extend(self.witness.concerned(&named).unwrap_or_else(|| vec![named.path()]));
                    record.namespaces = vec![namespace.to_owned()];
                }
                let held = &before["status"]["cloud"]["held"];
                let source = held["sourceNamespace"].as_str().zip(held["credential"]["name"].as_str());
                credentials.extend(source.map(|(namespace, name)| format!("{namespace}/{name}")));
                record.action = if references[1].is_object() { Action::Use } else { record.action };
                record.message = Some(match (new, references[1].is_object()) {
                    (None, _) => "the cluster leaves the hub, and keeps what was delivered".into(),
                    (_, true) => "spec.cloud is set".into(),
                    (_, false) => "spec.cloud is removed".into(),
                });
            }
            Kind::Secret => {
                for meta in old.into_iter().chain(new).map(|secret| &secret.metadata) {
                    // A tenant can write anything into these marks.
                    let made_for = annotation(meta, marks::CREDENTIAL).filter(|name| name.len() <= LONGEST_NAME);
                    let owner = local::owner(meta).filter(|it| it.kind == Kind::Credential && !self.is_a_tenants(key));
                    let made_for = made_for.map(|name| key.beside(Kind::Credential, name));
                    credentials.extend(made_for.into_iter().chain(owner).map(|key| key.path()));
                }
                credentials.extend(self.witness.concerned(key).into_iter().flatten());
            }
            _ => credentials.extend([key.path()].into_iter().chain(self.witness.concerned(key).into_iter().flatten())),
        }
        Record { credentials: credentials.into_iter().collect(), ..record }
    }
}

struct Change {
    key: Key,
    /// The digest that the object will have. None for a deletion.
    expected: Option<String>,
}

impl Change {
    /// None for a write that changes nothing.
    fn of(review: &Review) -> Option<Self> {
        let (kind, old, new) = (Kind::parse(&review.kind.kind)?, review.old_object.as_ref(), review.object.as_ref());
        let (key, expected) = (Key::of(kind, &new.or(old)?.metadata), new.map(|new| digest(kind, new)));
        (expected != old.map(|old| digest(kind, old))).then_some(Self { key, expected })
    }
}

fn texts(list: &Value) -> BTreeSet<&str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

/// The names of the fields or keys that differ, and never their values.
fn changes(before: &Value, after: &Value) -> String {
    let differing = ["spec", "data"].into_iter().flat_map(|part| {
        let names = [before, after].into_iter().flat_map(|object| object[part].as_object()).flatten();
        let names: BTreeSet<&String> = names.map(|(name, _)| name).collect();
        names
            .into_iter()
            .filter(move |name| before[part][*name] != after[part][*name])
            .map(move |it| format!("{part}.{it}"))
    });
    format!("changed {}", some_of(differing, 10, ", ").unwrap_or_else(|| "metadata".into()))
}
