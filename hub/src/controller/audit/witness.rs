//! Admission sees only attempts: a later webhook, a quota or a conflict can still fail one. So every replica watches
//! the audited kinds, and records as committed what it admitted and then saw happen.

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use kube::{Client, api::DynamicObject};
use nave_common::{
    client::dynamic,
    process::Tasks,
    watch::{Change, Select, follow, version_of},
};
use nave_crds::{
    Credential,
    audit::{Outcome, Subject},
    marks,
};
use parking_lot::Mutex;
use serde_json::json;
use tokio_util::task::TaskTracker;

use super::{Record, Recorder};
use crate::{
    controller::world::{Entry, Index, Watched, secrets_of},
    key::{Key, Kind},
    names::NAMESPACE,
};

/// The API server gives up on a request after a minute.
const ATTEMPT_LIFETIME: Duration = Duration::from_secs(120);
/// Longer than an API server holds and retries a batch of audit events.
const DEPARTURE_MEMORY: Duration = Duration::from_secs(600);

/// What a write can change of an object. It stays in memory, so it needs no key.
pub fn digest(kind: Kind, object: &DynamicObject) -> String {
    let (meta, fields) = (&object.metadata, &object.data);
    let content = match kind {
        Kind::WorkloadCluster => json!(fields["spec"]["cloud"]),
        Kind::ClusterOrder => json!(fields["spec"]["credential"]),
        _ => json!([
            [&fields["spec"], &fields["data"], &fields["immutable"]],
            ([&meta.labels, &meta.annotations].map(|map| map.iter().flatten().collect::<Vec<_>>())),
            meta.finalizers.iter().flatten().collect::<Vec<_>>(),
            meta.owner_references.iter().flatten().collect::<Vec<_>>(),
        ]),
    };
    // A create that fails because the object exists may have the same content, but never its UID.
    nave_link::tls::sha256(json!([meta.uid, content]).to_string().as_bytes())
}

struct Attempt {
    record: Record,
    /// The version that it replaces.
    after: u64,
    /// None for a deletion.
    digest: Option<String>,
    began: Instant,
}

struct Sighting {
    key: Key,
    version: u64,
    digest: String,
    is_deleting: bool,
    /// For a Credential that is no copy.
    secrets: Option<BTreeSet<Key>>,
}

impl Sighting {
    fn of(kind: Kind, object: DynamicObject) -> Self {
        let (key, version) = (Key::of(kind, &object.metadata), version_of(&object));
        let (digest, is_deleting) = (digest(kind, &object), object.metadata.deletion_timestamp.is_some());
        let entry = (kind == Kind::Credential).then(|| Entry::new(kind, object));
        let credential = entry.as_ref().and_then(|entry| Credential::within(&entry.body));
        let secrets = credential.filter(|it| !it.spec.is_granted_copy()).map(|it| secrets_of(it).collect());
        Self { key, version, digest, is_deleting, secrets }
    }
}

#[derive(Default)]
struct Memory {
    attempts: HashMap<Key, Vec<Attempt>>,
    expiries: VecDeque<(Instant, Key)>,
    credentials: HashMap<Key, Option<BTreeSet<Key>>>,
    naming: Index<Key, Key>,
    /// The audited objects that exist, by kind and namespace.
    present: Index<(Kind, String), String>,
    /// What `concerned` said of those that have gone lately. An audit event may come later than the deletion.
    departed: HashMap<Key, (Instant, Vec<String>)>,
    departures: VecDeque<(Instant, Key)>,
}

#[derive(Clone)]
pub struct Witness {
    pub recorder: Recorder,
    memory: Arc<Mutex<Memory>>,
}

impl Witness {
    /// The future resolves once the watches have listed.
    pub fn start(client: &Client, recorder: Recorder, tasks: &mut Tasks) -> (Self, impl Future<Output = ()> + use<>) {
        let (witness, listing) = (Self { recorder, memory: Arc::default() }, TaskTracker::new());
        for kind in [Kind::Credential, Kind::AccessGrant, Kind::WorkloadCluster, Kind::ClusterOrder, Kind::Secret] {
            let (witness, mut unlisted) = (witness.clone(), Some(listing.token()));
            let select = if kind == Kind::Secret { Select::Labels(marks::AUDITED) } else { Select::All };
            let on_change = move |change| {
                for record in witness.memory.lock().see(kind, change) {
                    let recorder = witness.recorder.clone();
                    tokio::spawn(async move { recorder.record_patiently(record).await });
                }
                unlisted.take();
            };
            let api = dynamic(client, &kind.resource(), "");
            tasks.spawn("a watch for the audit", follow(api, select, move |it| Sighting::of(kind, it), on_change));
        }
        listing.close();
        (witness, async move { listing.wait().await })
    }

    /// Stores an attempt, and looks out for its effect: the object at a version past `after` with this digest, or gone.
    pub async fn attempt(&self, key: Key, record: Record, after: u64, digest: Option<String>) -> kube::Result<()> {
        self.recorder.record(record.clone()).await?;
        self.memory.lock().expect(key, Attempt { record, after, digest, began: Instant::now() });
        Ok(())
    }

    /// The credentials that an object concerns, as `namespace/name`. None if it is nothing that is audited. An object
    /// without a name stands for a list.
    pub fn concerned(&self, key: &Key) -> Option<Vec<String>> {
        let memory = self.memory.lock();
        let departed = memory.departed.get(key).filter(|(at, _)| at.elapsed() < DEPARTURE_MEMORY);
        match (memory.concerned(key), departed) {
            (Some(now), _) if !now.is_empty() => Some(now),
            (_, Some((_, earlier))) => Some(earlier.clone()),
            (now, None) => now,
        }
    }
}

impl Memory {
    fn concerned(&self, key: &Key) -> Option<Vec<String>> {
        if key.name.is_empty() {
            return self.present.get(&(key.kind, key.namespace.clone())).next().map(|_| Vec::new());
        }
        let credentials: Vec<String> = match self.credentials.get(key) {
            Some(Some(_)) => vec![key.path()],
            Some(None) => vec![format!("{NAMESPACE}/{}", key.name)],
            None => self.naming.get(key).map(Key::path).collect(),
        };
        let is_present = self.present.contains(&(key.kind, key.namespace.clone()), &key.path());
        (is_present || !credentials.is_empty()).then_some(credentials)
    }

    fn note_departure(&mut self, key: Key) {
        while let Some((at, key)) = self.departures.pop_front_if(|(at, _)| at.elapsed() > DEPARTURE_MEMORY) {
            if self.departed.get(&key).is_some_and(|(latest, _)| *latest == at) {
                self.departed.remove(&key);
            }
        }
        let Some(mut credentials) = self.concerned(&key) else { return };
        if credentials.is_empty() {
            credentials = self.departed.remove(&key).map(|(_, earlier)| earlier).unwrap_or_default();
        }
        let now = Instant::now();
        self.departures.push_back((now, key.clone()));
        self.departed.insert(key, (now, credentials));
    }

    fn expect(&mut self, key: Key, attempt: Attempt) {
        while let Some((_, key)) = self.expiries.pop_front_if(|(began, _)| began.elapsed() > ATTEMPT_LIFETIME) {
            self.take(&key, |attempt| attempt.began.elapsed() > ATTEMPT_LIFETIME);
        }
        self.expiries.push_back((attempt.began, key.clone()));
        self.attempts.entry(key).or_default().push(attempt);
    }

    fn take(&mut self, key: &Key, mut is_taken: impl FnMut(&Attempt) -> bool) -> Vec<Attempt> {
        let Some(attempts) = self.attempts.get_mut(key) else { return Vec::new() };
        let taken = attempts.extract_if(.., |attempt| is_taken(attempt)).collect();
        if attempts.is_empty() {
            self.attempts.remove(key);
        }
        taken
    }

    /// Gives the records of what this shows to be committed.
    fn see(&mut self, kind: Kind, change: Change<Sighting>) -> Vec<Record> {
        let (there, gone) = match change {
            Change::Applied(sighting) => (vec![sighting], Vec::new()),
            Change::Deleted(sighting) => (Vec::new(), vec![sighting.key]),
            Change::Listed(sightings) => {
                let listed: HashSet<String> = sightings.iter().map(|sighting| sighting.key.path()).collect();
                let gone = self.present.get(&(kind, String::new())).filter(|path| !listed.contains(*path));
                let key = |path: &String| {
                    let (namespace, name) = path.split_once('/').unwrap_or(("", path));
                    Key::new(kind, namespace, name)
                };
                let gone = gone.map(key).collect();
                (sightings, gone)
            }
        };
        let mut records = Vec::new();
        for key in gone {
            let lists = shelves(&key).map(|(kind, namespace)| Key::new(kind, &namespace, ""));
            let secrets = self.credentials.get(&key).cloned().flatten().into_iter().flatten();
            secrets.chain(lists).chain([key.clone()]).for_each(|key| self.note_departure(key));
            self.forget(&key);
            records.extend(committed(self.take(&key, |attempt| attempt.digest.is_none())));
        }
        for Sighting { key, version, digest, is_deleting, secrets } in there {
            let has_happened = |attempt: &Attempt| attempt.digest.as_ref().map_or(is_deleting, |it| *it == digest);
            records.extend(committed(self.take(&key, |attempt| attempt.after < version && has_happened(attempt))));
            self.forget(&key);
            shelves(&key).into_iter().for_each(|shelf| self.present.insert(shelf, key.path()));
            if kind == Kind::Credential {
                secrets.iter().flatten().for_each(|secret| self.naming.insert(secret.clone(), key.clone()));
                self.credentials.insert(key, secrets);
            }
        }
        records
    }

    fn forget(&mut self, key: &Key) {
        shelves(key).iter().for_each(|shelf| self.present.remove(shelf, &key.path()));
        for secret in self.credentials.remove(key).flatten().into_iter().flatten() {
            self.naming.remove(&secret, key);
        }
    }
}

/// A list of its namespace finds an object, and so does a list of all.
fn shelves(key: &Key) -> [(Kind, String); 2] {
    [(key.kind, key.namespace.clone()), (key.kind, String::new())]
}

/// One record for each user among the attempts that match one change. Retries give several from one user. Between two
/// users there is no telling, and dropping either could hide the author.
fn committed(attempts: Vec<Attempt>) -> Vec<Record> {
    let live = attempts.into_iter().filter(|attempt| attempt.began.elapsed() <= ATTEMPT_LIFETIME);
    let by_user: HashMap<(String, Subject), Record> =
        live.map(|Attempt { record, .. }| ((record.user.clone(), record.object.clone()), record)).collect();
    let doubt = (by_user.len() > 1).then_some("several users attempted this same change, and one of them made it");
    let conclude = |record: Record| Record {
        time: MicroTime(Timestamp::now()),
        outcome: Outcome::Committed,
        message: doubt.map(String::from).into_iter().chain(record.message.clone()).reduce(|a, b| a + "; " + &b),
        ..record
    };
    by_user.into_values().map(conclude).collect()
}

#[cfg(test)]
mod tests {
    use nave_crds::audit::Action;

    use super::*;

    fn key() -> Key {
        Key::new(Kind::Secret, "team", "keys")
    }

    fn attempt(memory: &mut Memory, user: &str, after: u64, digest: Option<&str>) {
        let record = crate::controller::audit::record(user, Action::Update, Outcome::Attempted, &key());
        memory.expect(key(), Attempt { record, after, digest: digest.map(String::from), began: Instant::now() });
    }

    fn sighting(version: u64, digest: &str) -> Sighting {
        Sighting { key: key(), version, digest: digest.into(), is_deleting: false, secrets: None }
    }

    fn authors(memory: &mut Memory, change: Change<Sighting>) -> BTreeSet<String> {
        let records = memory.see(Kind::Secret, change);
        assert!(records.iter().all(|record| record.outcome == Outcome::Committed));
        assert!(records.iter().all(|record| record.message.is_some() == (records.len() > 1)));
        records.into_iter().map(|record| record.user).collect()
    }

    #[test]
    fn only_the_attempt_that_took_effect_is_committed_and_only_once() {
        let mut memory = Memory::default();
        attempt(&mut memory, "loser", 5, Some("theirs"));
        attempt(&mut memory, "winner", 5, Some("ours"));
        attempt(&mut memory, "winner", 5, Some("ours"));
        // A watch that lags may still show that content from an earlier time.
        assert!(authors(&mut memory, Change::Applied(sighting(4, "ours"))).is_empty());
        assert_eq!(authors(&mut memory, Change::Applied(sighting(6, "ours"))), ["winner".into()].into());
        assert!(authors(&mut memory, Change::Listed(vec![sighting(6, "ours")])).is_empty());
    }

    #[test]
    fn a_deletion_that_a_new_list_shows_names_all_who_attempted_it() {
        let mut memory = Memory::default();
        authors(&mut memory, Change::Applied(sighting(5, "any")));
        attempt(&mut memory, "one", 5, None);
        attempt(&mut memory, "other", 5, None);
        assert_eq!(authors(&mut memory, Change::Listed(Vec::new())), ["one".into(), "other".into()].into());
        assert!(memory.attempts.is_empty() && memory.present.get(&(Kind::Secret, "team".into())).next().is_none());
    }
}
