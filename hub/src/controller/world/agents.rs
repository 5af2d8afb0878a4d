//! Where the world meets the agents: what is sent to them, and what their reports make due.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use nave_crds::WorkloadCluster;
use nave_proto::{AgentUpdate, Bundle, Hello, HubUpdate, report::State};

use super::{Topic, Watched, World};
use crate::{
    controller::sync::{Channel, DUPLICATE, SessionId},
    key::Key,
};

/// What a plan wants on the cluster that its object is claimed for.
#[derive(Debug, Default)]
pub enum Delivery {
    /// No agent is to hold a bundle for it. This deletes nothing.
    #[default]
    Nothing,
    /// Whatever was sent last stands.
    Unchanged,
    Send(Bundle),
}

/// How long the status shows a refusal. An agent that is refused tries again well within it.
pub const REFUSAL_SHOWN: SignedDuration = SignedDuration::from_secs(60);

pub enum Begun {
    Session(SessionId),
    /// Gives a value if the agent that has the session is alive.
    Contested(tokio::sync::oneshot::Receiver<()>),
}

impl World {
    /// Carries out a plan's delivery, and releases the key on every other cluster.
    pub fn deliver(&mut self, key: &Key, delivery: Delivery) {
        let claim = self.entries.get(key).and_then(|entry| entry.claim.clone());
        let home = claim.as_ref().and_then(|claim| claim.cluster.as_deref());
        let incarnation = claim.as_ref().map(|claim| claim.incarnation.as_str());
        let (text, is_held) = (key.to_string(), !matches!(delivery, Delivery::Nothing));
        if let (Delivery::Send(bundle), Some(home)) = (delivery, home)
            && let Some(channel) = self.channels.get_mut(home)
        {
            channel.want(bundle);
            self.holders.insert(key.clone(), home.to_owned());
        }
        for cluster in self.holders.get(key).cloned().collect::<Vec<_>>() {
            let Some(channel) = self.channels.get_mut(&cluster) else { continue };
            let is_ours = |other: &str| home == Some(&cluster) && incarnation == Some(other);
            if !(is_held && channel.incarnation_held(&text).is_none_or(is_ours)) {
                channel.release(&text);
            }
            let left = channel.report(&text).filter(|report| report.state() != State::Gone);
            let is_orphan = left.is_some_and(|report| report.has_predecessor || !is_ours(&report.incarnation));
            if channel.set_orphan(&text, is_orphan) {
                self.due.push(Key::cluster(&cluster));
            }
            if !channel.knows(&text) {
                self.holders.remove(key, &cluster);
            }
        }
    }

    fn cluster_object(&self, name: &str) -> Option<&WorkloadCluster> {
        WorkloadCluster::within(&self.entries.get(&Key::cluster(name))?.body)
    }

    /// Keeps a channel for each WorkloadCluster, and ends a session whose key is not the registered one.
    pub(super) fn follow_cluster(&mut self, name: &str) {
        if !self.entries.contains_key(&Key::cluster(name)) {
            let keys = self.channels.remove(name).into_iter().flat_map(Channel::close);
            keys.filter_map(|key| Key::parse(&key)).for_each(|key| self.holders.remove(&key, &name.to_owned()));
            return;
        }
        let registered = self.cluster_object(name).and_then(|cluster| cluster.spec.registered_key()).map(String::from);
        let began = self.began;
        self.channels.entry(name.to_owned()).or_insert_with(|| Channel::new(began)).admit_only(registered.as_deref());
    }

    /// The channel of the agent that proved `key_sha256`, or why it gets none.
    fn admit(&mut self, cluster: &str, key_sha256: &str, hello: &Hello) -> Result<&mut Channel, String> {
        let spec = self.cluster_object(cluster).map(|cluster| &cluster.spec);
        let Some(spec) = spec.filter(|spec| spec.registered_key() == Some(key_sha256)) else {
            return Err(crate::refusals::unregistered_key(cluster));
        };
        if spec.identity.as_ref().map(|it| &it.cluster_uid) != hello.presence.as_ref().map(|it| &it.cluster_uid) {
            return Err(format!("the identity of cluster {cluster} was copied to another Kubernetes cluster"));
        }
        if hello.contested {
            return Err(DUPLICATE.into());
        }
        self.channels.get_mut(cluster).ok_or_else(|| "the cluster is unknown".into())
    }

    /// Starts a session, which replaces any earlier one. Where another process has that, it is probed first, unless
    /// that `was_probed` and did not answer.
    pub fn begin_session(
        &mut self,
        cluster: &str,
        key_sha256: &str,
        hello: &Hello,
        was_probed: bool,
        now: Timestamp,
    ) -> Result<Begun, String> {
        let channel = self.admit(cluster, key_sha256, hello)?;
        if !was_probed && let Some(answer) = channel.probe_for(hello) {
            return Ok(Begun::Contested(answer));
        }
        let session = channel.begin(key_sha256, hello.clone(), now);
        self.presence_changed(cluster);
        Ok(Begun::Session(session))
    }

    /// Shows a refusal in the cluster's status. Whether it is news.
    pub fn note_refusal(&mut self, cluster: &str, reason: &str, now: Timestamp) -> bool {
        let Some(channel) = self.channels.get_mut(cluster) else { return true };
        let earlier = channel.refused.replace((now, reason.to_owned()));
        self.due.push(Key::cluster(cluster));
        earlier.is_none_or(|(at, earlier)| earlier != reason || now.duration_since(at) > REFUSAL_SHOWN)
    }

    /// Whether that was the current session.
    pub fn end_session(&mut self, cluster: &str, session: &SessionId, now: Timestamp) -> bool {
        let ended = self.channels.get_mut(cluster).is_some_and(|channel| channel.end(session, now));
        if ended {
            self.presence_changed(cluster);
        }
        ended
    }

    pub fn receive(&mut self, cluster: &str, session: &SessionId, update: AgentUpdate) -> Result<(), String> {
        let channel = self.channels.get_mut(cluster).ok_or("the cluster is unknown")?;
        let news = channel.receive(session, update)?;
        for text in news.keys {
            match Key::parse(&text).filter(|key| key.kind.has_bundle()) {
                Some(key) => {
                    self.holders.insert(key.clone(), cluster.to_owned());
                    self.due.push(key);
                }
                None => {
                    channel.set_orphan(&text, channel.report(&text).is_some());
                    self.due.push(Key::cluster(cluster));
                }
            }
        }
        if news.listed {
            self.presence_changed(cluster);
        } else if news.facts {
            self.due.push(Key::cluster(cluster));
        }
        Ok(())
    }

    /// The next message for an agent, if there is one. Fails when its session is over.
    pub fn next_update(&mut self, cluster: &str, session: &SessionId) -> Result<Option<HubUpdate>, String> {
        self.channels.get_mut(cluster).ok_or("the cluster is unknown")?.next_update(session)
    }

    fn presence_changed(&mut self, cluster: &str) {
        self.changed(&Topic::Clusters);
        self.changed(&Topic::Object(Key::cluster(cluster)));
        self.due.push(Key::cluster(cluster));
    }
}
