//! The shell around the planners: watches in, writes out.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use kube::Client;
use nave_common::{
    client::{describe, dynamic, refusal_code},
    process::Tasks,
    queue::{Next, Queue},
    watch::{Change, Progress, Select, follow, version_of},
};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{
    workload::Workload,
    world::{Key, Kind, Object, World, uid_of},
    write::{Verb, Write},
};

/// Enough to keep the API server busy while each turn waits for its own writes to show in the watches.
const TURNS_AT_ONCE: usize = 16;

/// The stand-ins of one cluster, with what they keep besides its objects.
pub trait Cast: Send + 'static {
    const KINDS: &[Kind];

    /// Drops what no planner needs.
    fn digest(object: Object) -> Object {
        object
    }

    fn world(&mut self) -> &mut World;

    /// Brings back what ran before this process did.
    fn resume(&mut self, queue: &Arc<Queue<Key>>);

    /// The writes for a key, and when to plan again though nothing changes.
    fn plan(&mut self, key: &Key, refusal: Option<&str>, queue: &Arc<Queue<Key>>) -> (Vec<Write>, Option<Duration>);

    /// Ends what an object that is gone held, and says whether that made room.
    fn release(&mut self, uid: &str) -> bool;
}

pub struct Control<C = Workload> {
    pub client: Client,
    pub state: Mutex<C>,
    queue: Arc<Queue<Key>>,
    progress: HashMap<Kind, Progress>,
    /// Why the API server last refused to create something for this object, which its status then tells.
    refusals: Mutex<HashMap<Key, String>>,
}

impl<C: Cast> Control<C> {
    pub fn new(client: Client, cast: C) -> Arc<Self> {
        let progress = C::KINDS.iter().map(|kind| (*kind, Progress::default())).collect();
        Arc::new(Self { client, state: Mutex::new(cast), queue: Arc::default(), progress, refusals: Mutex::default() })
    }

    /// Returns once every kind is listed, and what ran before this process did is on its way back.
    pub async fn watch(self: &Arc<Self>, tasks: &mut Tasks) {
        let mut lists = Vec::new();
        for &kind in C::KINDS {
            let (listed, list) = oneshot::channel();
            lists.push(list);
            let (control, mut listed) = (self.clone(), Some(listed));
            let on_change = move |change| {
                control.observe(kind, change);
                listed.take().map(|listed| listed.send(()));
            };
            let api = dynamic(&self.client, &kind.resource(), "");
            tasks.spawn("a watch", follow(api, Select::All, C::digest, on_change));
        }
        futures::future::join_all(lists).await;
        self.state.lock().resume(&self.queue);
    }

    fn observe(&self, kind: Kind, change: Change<Object>) {
        let state = &mut *self.state.lock();
        let (present, absent, version) = match change {
            Change::Applied(object) => {
                let version = version_of(&object);
                (vec![object], Vec::new(), version)
            }
            Change::Deleted(object) => (Vec::new(), vec![Key::of(kind, &object)], version_of(&object)),
            Change::Listed(objects) => {
                let listed: HashSet<_> = objects.iter().map(|object| Key::of(kind, object)).collect();
                let absent = state.world().of_kind(kind).map(|(key, _)| key).filter(|key| !listed.contains(key));
                let version = objects.iter().map(version_of).max().unwrap_or(0);
                (objects, absent.cloned().collect(), version)
            }
        };
        for key in absent {
            self.queue.mark(replace(state, key, None));
        }
        for object in present {
            self.queue.mark(replace(state, Key::of(kind, &object), Some(object)));
        }
        self.progress[&kind].advance(version);
    }

    pub async fn work(self: Arc<Self>, shutdown: CancellationToken) {
        self.queue.clone().work(TURNS_AT_ONCE, shutdown, |key| self.clone().turn(key)).await;
    }

    async fn turn(self: Arc<Self>, key: Key) -> Next {
        let refusal = self.refusals.lock().get(&key).cloned();
        let (writes, wake) = self.state.lock().plan(&key, refusal.as_deref(), &self.queue);
        let mut next = wake.map_or(Next::Idle, Next::After);
        let mut written = Vec::new();
        for write in writes {
            match write.send(&self.client).await {
                Ok(version) => written.push((write.key.kind, version)),
                Err(error) => {
                    self.note_failure(&key, &write, &error);
                    next = Next::Retry;
                    break;
                }
            }
        }
        if next != Next::Retry {
            self.refusals.lock().remove(&key);
        }
        for (kind, version) in written {
            self.progress[&kind].reach(version).await;
        }
        next
    }

    fn note_failure(&self, key: &Key, write: &Write, error: &kube::Error) {
        let (code, cause) = (refusal_code(error), describe(error));
        // These two only say that the plan was made from an old cache.
        if !matches!(code, Some(404 | 409)) && self.queue.failures(key).is_multiple_of(10) {
            let Key { kind, namespace, name } = &write.key;
            tracing::warn!("a stand-in cannot write {} {namespace}/{name}: {cause}", kind.resource().kind);
        }
        if (write.verb == Verb::Create || write.user.is_some()) && matches!(code, Some(400 | 403 | 422)) {
            self.refusals.lock().insert(key.clone(), cause);
        }
    }
}

/// Stores or forgets an object, and gives the keys to plan again.
fn replace(cast: &mut impl Cast, key: Key, object: Option<Object>) -> Vec<Key> {
    let world = cast.world();
    let mut stale = world.readers_of(&key);
    let successor = object.as_ref().map(|object| uid_of(object).to_owned());
    let earlier = match object {
        Some(object) => world.objects.insert(key.clone(), object),
        None => world.objects.remove(&key),
    };
    if let Some(gone) = earlier.as_ref().map(uid_of).filter(|uid| Some(*uid) != successor.as_deref())
        && cast.release(gone)
    {
        stale.extend(cast.world().readers_of(&Key::vacancy()));
    }
    stale.push(key);
    stale
}

pub fn waker(queue: &Arc<Queue<Key>>, key: &Key) -> impl Fn() + Send + Sync + use<> {
    let (queue, key) = (queue.clone(), key.clone());
    move || queue.mark([key.clone()])
}
