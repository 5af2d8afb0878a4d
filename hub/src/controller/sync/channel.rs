//! The hub's half of the sync protocol, for one cluster. No I/O happens here.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use k8s_openapi::jiff::Timestamp;
use nave_proto::{AgentUpdate, Bundle, FULL_BATCH, Facts, Hello, HubUpdate, Report};
use prost::Message;
use tokio::sync::{Notify, oneshot};

/// Far more than a cluster holds. They bound what a subverted agent can make the hub remember.
const MOST_KEYS: usize = 100_000;
const MOST_BYTES: usize = 128 << 20;
const SUPERSEDED: &str = "the session was replaced, or the agent's key is no longer registered";

/// Tells one session from another, and wakes its sender when there may be something to send.
#[derive(Clone, Debug, Default)]
pub struct SessionId(Arc<Notify>);

impl SessionId {
    fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub async fn woken(&self) {
        self.0.notified().await;
    }

    fn wake(&self) {
        self.0.notify_one();
    }
}

pub struct Channel {
    wanted: HashMap<String, Bundle>,
    /// They outlive a session, so that a blip changes no status.
    reports: HashMap<String, Report>,
    pub orphans: BTreeSet<String>,
    pub hello: Hello,
    pub facts: Facts,
    /// When a session was last known to be live.
    pub last_live: Timestamp,
    /// When an agent was last turned away although it had the key or a good token, and why.
    pub refused: Option<(Timestamp, String)>,
    session: Option<Session>,
}

struct Session {
    id: SessionId,
    key_sha256: String,
    /// The reports so far, until the agent has listed everything.
    listing: Option<HashMap<String, Report>>,
    /// The incarnation and hash of each bundle that the agent holds.
    held: HashMap<String, (String, String)>,
    /// Keys, not bundles, so a slow agent gets the newest and no backlog.
    unsent: BTreeSet<String>,
    /// Newcomers that wait to hear whether this agent is alive.
    rivals: Vec<oneshot::Sender<()>>,
    is_probe_unsent: bool,
    /// The size of the reports that this session has left.
    bytes: usize,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.id.wake();
    }
}

/// What an update changed.
#[derive(Debug, Default)]
pub struct News {
    pub keys: Vec<String>,
    pub facts: bool,
    pub listed: bool,
}

impl Channel {
    pub fn new(expected_since: Timestamp) -> Self {
        Self {
            wanted: HashMap::new(),
            reports: HashMap::new(),
            orphans: BTreeSet::new(),
            hello: Hello::default(),
            facts: Facts::default(),
            last_live: expected_since,
            refused: None,
            session: None,
        }
    }

    /// Whether an agent is there and has listed what it holds.
    pub fn is_live(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.listing.is_none())
    }

    pub fn report(&self, key: &str) -> Option<&Report> {
        self.reports.get(key)
    }

    pub fn knows(&self, key: &str) -> bool {
        self.wanted.contains_key(key) || self.reports.contains_key(key)
    }

    /// The incarnation of the bundle that the agent holds or is about to.
    pub fn incarnation_held(&self, key: &str) -> Option<&str> {
        let wanted = self.wanted.get(key).map(|bundle| &bundle.incarnation);
        wanted.or_else(|| Some(&self.session.as_ref()?.held.get(key)?.0)).map(String::as_str)
    }

    pub fn want(&mut self, bundle: Bundle) {
        if self.wanted.get(&bundle.key).is_none_or(|wanted| wanted.hash != bundle.hash) {
            self.queue(&bundle.key);
            self.wanted.insert(bundle.key.clone(), bundle);
        }
    }

    /// Only this makes an agent drop a bundle. One that no plan has spoken of yet is left alone.
    pub fn release(&mut self, key: &str) {
        self.wanted.remove(key);
        self.queue(key);
    }

    fn queue(&mut self, key: &str) {
        if let Some(session) = self.session.as_mut().filter(|session| session.listing.is_none()) {
            session.unsent.insert(key.to_owned());
            session.id.wake();
        }
    }

    /// Whether that changed anything.
    pub fn set_orphan(&mut self, key: &str, is_orphan: bool) -> bool {
        if is_orphan { self.orphans.insert(key.to_owned()) } else { self.orphans.remove(key) }
    }

    /// Asks the agent of the current session whether it is alive, unless the newcomer is that same process. The answer
    /// is a value if it is, and an error if its session ends.
    pub fn probe_for(&mut self, newcomer: &Hello) -> Option<oneshot::Receiver<()>> {
        let can_answer = self.hello.capabilities.iter().any(|name| name == nave_proto::PROBES);
        let session = self.session.as_mut().filter(|_| can_answer && self.hello.presence != newcomer.presence)?;
        let (alive, answer) = oneshot::channel();
        session.rivals.retain(|rival| !rival.is_closed());
        session.rivals.push(alive);
        session.is_probe_unsent = true;
        session.id.wake();
        Some(answer)
    }

    pub fn begin(&mut self, key_sha256: &str, hello: Hello, now: Timestamp) -> SessionId {
        if self.is_live() {
            self.last_live = now;
        }
        let id = SessionId::default();
        self.hello = hello;
        self.session = Some(Session {
            id: id.clone(),
            key_sha256: key_sha256.to_owned(),
            listing: Some(HashMap::new()),
            held: HashMap::new(),
            unsent: BTreeSet::new(),
            rivals: Vec::new(),
            is_probe_unsent: false,
            bytes: 0,
        });
        id
    }

    /// Whether that was the current session.
    pub fn end(&mut self, id: &SessionId, now: Timestamp) -> bool {
        let ended = self.session.take_if(|session| session.id.is(id));
        if ended.as_ref().is_some_and(|session| session.listing.is_none()) {
            self.last_live = now;
        }
        ended.is_some()
    }

    pub fn admit_only(&mut self, key_sha256: Option<&str>) {
        self.session.take_if(|session| Some(session.key_sha256.as_str()) != key_sha256);
    }

    /// Ends the session, and gives every key that the channel knew.
    pub fn close(self) -> impl Iterator<Item = String> {
        self.wanted.into_keys().chain(self.reports.into_keys())
    }

    pub fn receive(&mut self, id: &SessionId, update: AgentUpdate) -> Result<News, String> {
        let session = current(&mut self.session, id)?;
        if update.alive {
            session.rivals.drain(..).for_each(|rival| rival.send(()).unwrap_or_default());
        }
        let mut news = News { facts: update.facts.is_some(), ..Default::default() };
        if let Some(facts) = update.facts {
            self.facts = facts;
        }
        let reports = session.listing.as_mut().unwrap_or(&mut self.reports);
        for gone in update.vanished.iter().filter_map(|key| reports.remove(key)) {
            session.bytes -= gone.encoded_len();
            news.keys.push(gone.key);
        }
        for report in update.reports {
            let earlier = reports.get(&report.key);
            if earlier != Some(&report) {
                session.bytes = session.bytes + report.encoded_len() - earlier.map_or(0, Message::encoded_len);
                news.keys.push(report.key.clone());
                reports.insert(report.key.clone(), report);
            }
        }
        if reports.len() > MOST_KEYS || session.bytes > MOST_BYTES {
            return Err(format!("the agent reports more than {MOST_KEYS} bundles or {} MiB", MOST_BYTES >> 20));
        }
        if let Some(listing) = session.listing.take_if(|_| update.listed) {
            let loaded = listing.values().filter(|report| !report.hash.is_empty());
            session.held = loaded.map(|r| (r.key.clone(), (r.incarnation.clone(), r.hash.clone()))).collect();
            session.unsent = self.wanted.keys().cloned().collect();
            session.id.wake();
            let earlier = std::mem::replace(&mut self.reports, listing);
            news.keys = earlier.into_keys().chain(self.reports.keys().cloned()).collect();
            news.listed = true;
        } else if session.listing.is_some() {
            news = News::default();
        }
        Ok(news)
    }

    pub fn next_update(&mut self, id: &SessionId) -> Result<Option<HubUpdate>, String> {
        let session = current(&mut self.session, id)?;
        let (mut update, mut size) =
            (HubUpdate { probe: std::mem::take(&mut session.is_probe_unsent), ..Default::default() }, 0);
        while size < FULL_BATCH
            && let Some(key) = session.unsent.pop_first()
        {
            match self.wanted.get(&key) {
                Some(bundle) if session.held.get(&key).is_some_and(|(_, hash)| *hash == bundle.hash) => {}
                Some(bundle) => {
                    size += bundle.encoded_len();
                    session.held.insert(key, (bundle.incarnation.clone(), bundle.hash.clone()));
                    update.bundles.push(bundle.clone());
                }
                None if session.held.remove(&key).is_some() => {
                    size += key.len();
                    update.released.push(key);
                }
                None => {}
            }
        }
        Ok((size > 0 || update.probe).then_some(update))
    }
}

fn current<'a>(session: &'a mut Option<Session>, id: &SessionId) -> Result<&'a mut Session, String> {
    session.as_mut().filter(|session| session.id.is(id)).ok_or_else(|| SUPERSEDED.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bundle(key: &str, hash: &str) -> Bundle {
        Bundle { key: key.into(), hash: hash.into(), ..Default::default() }
    }

    fn listing(held: &[(&str, &str)], listed: bool) -> AgentUpdate {
        let report =
            |(key, hash): &(&str, &str)| Report { key: (*key).into(), hash: (*hash).into(), ..Default::default() };
        AgentUpdate { reports: held.iter().map(report).collect(), listed, ..Default::default() }
    }

    fn connect(channel: &mut Channel) -> SessionId {
        channel.begin("key", Hello::default(), Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn after_the_listing_it_sends_what_differs_or_is_not_loaded_and_releases_nothing_unasked() {
        let mut channel = Channel::new(Timestamp::UNIX_EPOCH);
        ["same", "older", "unloaded", "absent"].into_iter().for_each(|key| channel.want(bundle(key, "2")));
        let session = connect(&mut channel);
        channel.receive(&session, listing(&[("same", "2"), ("older", "1")], false)).unwrap();
        assert_eq!(channel.next_update(&session), Ok(None));

        channel.receive(&session, listing(&[("unloaded", ""), ("unplanned", "1")], true)).unwrap();
        let bundles = ["absent", "older", "unloaded"].map(|key| bundle(key, "2")).to_vec();
        assert_eq!(channel.next_update(&session), Ok(Some(HubUpdate { bundles, ..Default::default() })));

        channel.release("unplanned");
        assert_eq!(channel.next_update(&session).unwrap().unwrap().released, ["unplanned"]);
    }

    #[test]
    fn a_slow_agent_gets_only_the_newest_value() {
        let mut channel = Channel::new(Timestamp::UNIX_EPOCH);
        let session = connect(&mut channel);
        channel.receive(&session, listing(&[], true)).unwrap();
        (0..100).for_each(|hash| channel.want(bundle("a", &hash.to_string())));
        assert_eq!(channel.next_update(&session).unwrap().unwrap().bundles, [bundle("a", "99")]);
        channel.want(bundle("a", "99"));
        assert_eq!(channel.next_update(&session), Ok(None));
    }

    #[test]
    fn a_session_that_was_replaced_or_revoked_can_neither_read_nor_report() {
        let mut channel = Channel::new(Timestamp::UNIX_EPOCH);
        let (old, new) = (connect(&mut channel), connect(&mut channel));
        assert!(channel.next_update(&old).is_err() && channel.receive(&old, listing(&[], true)).is_err());
        assert!(!channel.end(&old, Timestamp::UNIX_EPOCH) && channel.next_update(&new).is_ok());
        channel.admit_only(None);
        assert!(channel.next_update(&new).is_err());
    }
}
