//! Everything that plans read: hub objects, Secrets, and what the agents report. No I/O happens here.
//!
//! A plan reads through a [`Snapshot`], which notes each [`Topic`] that it touches. When a topic changes, exactly the
//! keys that read it are due again, so no list of who depends on whom can fall out of date.

mod agents;
mod entry;
mod index;
mod snapshot;

use std::collections::{BTreeSet, HashMap, HashSet};

use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use nave_common::watch::{Change, version_of};

use self::index::Index;
pub use self::{
    agents::{Begun, Delivery, REFUSAL_SHOWN},
    entry::{Body, Claim, Entry, Unreadable, Watched, annotation, label},
    snapshot::{Presence, Snapshot},
};
use super::sync::Channel;
use crate::key::{Key, Kind};

/// Namespace and name.
pub type SecretName = (String, String);

/// One thing that a plan can read. A leading `String` is a hub namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Topic {
    Object(Key),
    Secret(SecretName),
    Clusters,
    Tenants(String),
    NetworksWithUuid(String, String),
    /// By the text of `spec.virtualNetwork`.
    SubnetsNaming(String, String),
    /// The claimed instances of a Tenant.
    InstancesOf(Key),
    /// The claimed instances on a Subnet, of one tenant.
    InstancesOn(Key, String),
}

struct KnownSecret {
    version: u64,
    /// Held only while some plan reads it.
    content: Option<Box<Secret>>,
}

pub struct World {
    /// When this controller began to lead, and so to expect agents.
    began: Timestamp,
    entries: HashMap<Key, Entry>,
    secrets: HashMap<SecretName, KnownSecret>,
    members: Index<Topic, Key>,
    readers: Index<Topic, Key>,
    reads: HashMap<Key, BTreeSet<Topic>>,
    /// GiB of memory that instances take, by cluster.
    memory_taken: HashMap<String, i64>,
    channels: HashMap<String, Channel>,
    /// The clusters that report a key, or are meant to hold it.
    holders: Index<Key, String>,
    due: Vec<Key>,
}

impl World {
    pub fn new(began: Timestamp) -> Self {
        Self {
            began,
            entries: HashMap::new(),
            secrets: HashMap::new(),
            members: Index::default(),
            readers: Index::default(),
            reads: HashMap::new(),
            memory_taken: HashMap::new(),
            channels: HashMap::new(),
            holders: Index::default(),
            due: Vec::new(),
        }
    }

    /// The keys that need planning.
    pub fn take_due(&mut self) -> Vec<Key> {
        std::mem::take(&mut self.due)
    }

    pub fn entry(&self, key: &Key) -> Option<&Entry> {
        self.entries.get(key)
    }

    pub fn apply(&mut self, kind: Kind, change: Change<Entry>) {
        match change {
            Change::Applied(entry) => self.put(entry),
            Change::Deleted(entry) => self.replace(entry.key, None),
            Change::Listed(entries) => {
                let listed: HashSet<&Key> = entries.iter().map(|entry| &entry.key).collect();
                let gone = self.entries.keys().filter(|key| key.kind == kind && !listed.contains(key));
                gone.cloned().collect::<Vec<_>>().into_iter().for_each(|key| self.replace(key, None));
                entries.into_iter().for_each(|entry| self.put(entry));
            }
        }
    }

    fn put(&mut self, entry: Entry) {
        if self.entries.get(&entry.key).is_none_or(|known| known.version != entry.version) {
            self.replace(entry.key.clone(), Some(entry));
        }
    }

    fn replace(&mut self, key: Key, entry: Option<Entry>) {
        self.unlink(&key);
        entry.into_iter().for_each(|entry| self.link(entry));
        if key.kind == Kind::WorkloadCluster {
            self.follow_cluster(&key.name);
        }
        self.changed(&Topic::Object(key.clone()));
        self.due.push(key);
    }

    /// Makes a claim count from now on, although its write is still to come.
    pub fn reserve(&mut self, key: &Key, claim: Claim) {
        if let Some(entry) = self.unlink(key) {
            self.link(Entry { claim: Some(claim), ..entry });
        }
    }

    fn link(&mut self, entry: Entry) {
        for set in entry.sets() {
            self.changed_by(&set, &entry.key);
            self.members.insert(set, entry.key.clone());
        }
        if let Some((cluster, memory)) = entry.load() {
            *self.memory_taken.entry(cluster.to_owned()).or_default() += memory;
        }
        self.entries.insert(entry.key.clone(), entry);
    }

    fn unlink(&mut self, key: &Key) -> Option<Entry> {
        let entry = self.entries.remove(key)?;
        for set in entry.sets() {
            self.changed_by(&set, key);
            self.members.remove(&set, key);
        }
        if let Some((cluster, memory)) = entry.load() {
            *self.memory_taken.entry(cluster.to_owned()).or_default() -= memory;
        }
        Some(entry)
    }

    fn changed(&mut self, topic: &Topic) {
        self.due.extend(self.readers.get(topic).cloned());
    }

    /// A key that woke itself by reserving would retry a failing write with no delay.
    fn changed_by(&mut self, topic: &Topic, cause: &Key) {
        self.due.extend(self.readers.get(topic).filter(|reader| *reader != cause).cloned());
    }

    /// Follows which Secrets exist, and their versions.
    pub fn apply_secrets(&mut self, change: Change<(SecretName, u64)>) {
        match change {
            Change::Applied((name, version)) => self.set_secret(name, Some(version)),
            Change::Deleted((name, _)) => self.set_secret(name, None),
            Change::Listed(secrets) => {
                let mut versions: HashMap<_, _> = self.secrets.keys().map(|name| (name.clone(), None)).collect();
                versions.extend(secrets.into_iter().map(|(name, version)| (name, Some(version))));
                versions.into_iter().for_each(|(name, version)| self.set_secret(name, version));
            }
        }
    }

    fn set_secret(&mut self, name: SecretName, version: Option<u64>) {
        if self.secrets.get(&name).map(|known| known.version) != version {
            match version {
                Some(version) => self.secrets.insert(name.clone(), KnownSecret { version, content: None }),
                None => self.secrets.remove(&name),
            };
            self.changed(&Topic::Secret(name));
        }
    }

    /// Keeps a Secret that was fetched for a plan, unless the watch has seen a later one.
    pub fn load_secret(&mut self, name: SecretName, secret: Secret) {
        if let Some(known) = self.secrets.get_mut(&name).filter(|known| known.version <= version_of(&secret)) {
            known.content = Some(Box::new(secret));
        }
    }

    /// Replaces what the last plan of `key` read.
    pub fn note_reads(&mut self, key: &Key, topics: BTreeSet<Topic>) {
        let earlier = self.reads.remove(key).unwrap_or_default();
        for topic in earlier.difference(&topics) {
            self.readers.remove(topic, key);
            if let Topic::Secret(name) = topic
                && self.readers.get(topic).next().is_none()
                && let Some(known) = self.secrets.get_mut(name)
            {
                known.content = None;
            }
        }
        topics.difference(&earlier).for_each(|topic| self.readers.insert(topic.clone(), key.clone()));
        if !topics.is_empty() {
            self.reads.insert(key.clone(), topics);
        }
    }
}
