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
        world::annotation,
    },
    key::{Key, Kind},
    names::NAMESPACE,
};

/// Records are cluster-scoped, so no quota bounds them. This is for one user on one replica.
const MOST_WRITES_AN_HOUR: u32 = 10_000;

#[derive(Clone)]
pub struct Trail {
    witness: Witness,
    writes: Cache<String, Arc<AtomicU32>>,
}

impl Trail {
    pub fn new(witness: Witness) -> Self {
        Self { witness, writes: Cache::builder().max_capacity(100_000).time_to_live(Duration::from_secs(3600)).build() }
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
        let judged = if is_skipped { judged } else { self.record(review, judged, used).await };
        let mut response = AdmissionResponse::from(review);
        response.audit_annotations.insert(RECORDED.into(), "true".into());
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
        judged: Result<Vec<String>, String>,
        used: Option<Key>,
    ) -> Result<Vec<String>, String> {
        let (old, new) = (review.old_object.as_ref(), review.object.as_ref());
        let (Some(kind), Some(object)) = (Kind::parse(&review.kind.kind), new.or(old)) else { return judged };
        let key = Key::of(kind, &object.metadata);
        let expected = new.map(|new| digest(kind, new));
        if expected == old.map(|old| digest(kind, old)) {
            return judged;
        }
        let user = review.user_info.username.clone().unwrap_or_default();
        let writes = self.writes.get_with_by_ref(&user, async { Arc::default() }).await;
        if writes.fetch_add(1, Ordering::Relaxed) >= MOST_WRITES_AN_HOUR {
            return Err(format!("one user may make {MOST_WRITES_AN_HOUR} audited changes in an hour: try again later"));
        }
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
                record.message = Some(terms(if new.is_some() { after } else { before }, record.message));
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
                record.action = if references[1].is_object() { Action::Use } else { record.action };
                record.message = Some(match (new, references[1].is_object()) {
                    (None, _) => "the cluster leaves the hub, and keeps what was delivered".into(),
                    (_, true) => "spec.cloud is set".into(),
                    (_, false) => "spec.cloud is removed".into(),
                });
            }
            Kind::Secret => {
                for meta in old.into_iter().chain(new).map(|secret| &secret.metadata) {
                    let made_for = annotation(meta, marks::CREDENTIAL).map(|name| key.beside(Kind::Credential, name));
                    credentials.extend(made_for.into_iter().chain(local::owner(meta)).map(|key| key.path()));
                }
                credentials.extend(self.witness.concerned(key).into_iter().flatten());
            }
            _ => credentials.extend([key.path()].into_iter().chain(self.witness.concerned(key).into_iter().flatten())),
        }
        Record { credentials: credentials.into_iter().collect(), ..record }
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

/// What a grant says besides its lists.
fn terms(grant: &Value, changes: Option<String>) -> String {
    let spec = &grant["spec"];
    let count = format!("it lists {} namespaces", texts(&spec["namespaces"]).len());
    let others = ["namespaceSelector", "tenants"].into_iter().filter_map(|it| Some(format!("{it} {}", spec.get(it)?)));
    changes.into_iter().chain([count]).chain(others).collect::<Vec<_>>().join("; ")
}
