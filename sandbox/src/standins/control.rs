//! The shell around the planners: watches in, writes and guests out.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use k8s_openapi::jiff::Timestamp;
use kube::Client;
use nave_common::{
    client::{describe, dynamic, refusal_code},
    process::Tasks,
    queue::{Next, Queue},
    watch::{Change, Progress, Select, follow, version_of},
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{
    cdi,
    guest::Host,
    kubevirt::{
        vm,
        vmi::{self, Power},
    },
    ovn::{attach, ipam::Ipam, network},
    world::{Key, Kind, Object, World, is_deleting, uid_of},
    write::{Verb, Write},
};

/// Enough to keep the API server busy while each turn waits for its own writes to show in the watches.
const TURNS_AT_ONCE: usize = 16;

pub struct Control {
    pub client: Client,
    pub state: Mutex<State>,
    queue: Arc<Queue<Key>>,
    progress: HashMap<Kind, Progress>,
}

pub struct State {
    pub world: World,
    pub host: Host,
    ipam: Ipam,
    /// Why the API server last refused to create something for this object, which its status then tells.
    refusals: HashMap<Key, String>,
}

impl Control {
    pub fn new(client: Client, host: Host) -> Arc<Self> {
        let state = State { world: World::default(), host, ipam: Ipam::default(), refusals: HashMap::new() };
        let progress = Kind::ALL.into_iter().map(|kind| (kind, Progress::default())).collect();
        Arc::new(Self { client, state: Mutex::new(state), queue: Arc::default(), progress })
    }

    /// Returns once every kind is listed, and what ran before this process did has its addresses and guests back.
    pub async fn watch(self: &Arc<Self>, tasks: &mut Tasks) {
        let mut lists = Vec::new();
        for kind in Kind::ALL {
            let (listed, list) = oneshot::channel();
            lists.push(list);
            let (control, mut listed) = (self.clone(), Some(listed));
            let on_change = move |change| {
                control.observe(kind, change);
                listed.take().map(|listed| listed.send(()));
            };
            let api = dynamic(&self.client, &kind.resource(), "");
            tasks.spawn("a watch", follow(api, Select::All, without_secret_values, on_change));
        }
        futures::future::join_all(lists).await;

        let State { world, host, ipam, .. } = &mut *self.state.lock();
        attach::restore(world, ipam);
        for (key, vmi) in world.of_kind(Kind::Vmi).filter(|(_, vmi)| vmi::phase(vmi) == "Running" && !is_deleting(vmi))
        {
            host.boot(uid_of(vmi), vmi::quirk(&world.view(Timestamp::now()), vmi), self.waker(key));
        }
    }

    fn waker(&self, key: &Key) -> impl Fn() + Send + Sync + use<> {
        let (queue, key) = (self.queue.clone(), key.clone());
        move || queue.mark([key.clone()])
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
                let absent = state.world.of_kind(kind).map(|(key, _)| key).filter(|key| !listed.contains(key));
                let version = objects.iter().map(version_of).max().unwrap_or(0);
                (objects, absent.cloned().collect(), version)
            }
        };
        for key in absent {
            self.queue.mark(state.replace(key, None));
        }
        for object in present {
            self.queue.mark(state.replace(Key::of(kind, &object), Some(object)));
        }
        self.progress[&kind].advance(version);
    }

    pub async fn work(self: Arc<Self>, shutdown: CancellationToken) {
        self.queue.clone().work(TURNS_AT_ONCE, shutdown, |key| self.clone().turn(key)).await;
    }

    async fn turn(self: Arc<Self>, key: Key) -> Next {
        let (writes, wake) = self.plan(&key);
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
            self.state.lock().refusals.remove(&key);
        }
        for (kind, version) in written {
            self.progress[&kind].reach(version).await;
        }
        next
    }

    fn plan(&self, key: &Key) -> (Vec<Write>, Option<Duration>) {
        let State { world, host, ipam, refusals } = &mut *self.state.lock();
        let view = world.view(Timestamp::now());
        let refusal = refusals.get(key).map(String::as_str);
        let mut wake = None;
        let writes = match (key.kind, world.objects.get(key)) {
            (Kind::Vm, Some(vm)) => {
                let plan = vm::plan(&view, vm, refusal);
                wake = plan.wake;
                plan.writes
            }
            (Kind::Vmi, Some(vmi)) => {
                let quirk = vmi::quirk(&view, vmi);
                let (writes, power) = vmi::plan(&view, vmi, host.guest(uid_of(vmi), quirk), ipam, refusal);
                // Under the same lock as the plan, so that two VMIs cannot take the last room for a guest.
                match power {
                    Power::On => host.boot(uid_of(vmi), quirk, self.waker(key)),
                    Power::Off if host.stop(uid_of(vmi)) => self.queue.mark(world.readers_of(&Key::vacancy())),
                    Power::Off | Power::Unchanged => {}
                }
                writes
            }
            (Kind::DataVolume, Some(volume)) => cdi::import::plan(&view, volume, refusal),
            (Kind::Network, Some(network)) => network::plan(&view, network).into_iter().collect(),
            (Kind::IpamClaim, Some(claim)) => attach::plan_claim(&view, claim).into_iter().collect(),
            _ => Vec::new(),
        };
        let reads = view.into_reads();
        world.record(key, reads);
        (writes, wake)
    }

    fn note_failure(&self, key: &Key, write: &Write, error: &kube::Error) {
        let (code, cause) = (refusal_code(error), describe(error));
        // These two only say that the plan was made from an old cache.
        if !matches!(code, Some(404 | 409)) && self.queue.failures(key).is_multiple_of(10) {
            let Key { kind, namespace, name } = &write.key;
            tracing::warn!("a stand-in cannot write {} {namespace}/{name}: {cause}", kind.resource().kind);
        }
        if write.verb == Verb::Create && matches!(code, Some(400 | 403 | 422)) {
            self.state.lock().refusals.insert(key.clone(), cause);
        }
    }

    pub async fn stop_guests(&self) {
        let stopped = self.state.lock().host.stop_all();
        stopped.await;
    }
}

impl State {
    /// Stores or forgets an object, and gives the keys to plan again.
    fn replace(&mut self, key: Key, object: Option<Object>) -> Vec<Key> {
        let mut stale = self.world.readers_of(&key);
        let successor = object.as_ref().map(|object| uid_of(object).to_owned());
        let earlier = match object {
            Some(object) => self.world.objects.insert(key.clone(), object),
            None => self.world.objects.remove(&key),
        };
        if let Some(gone) = earlier.as_ref().map(uid_of).filter(|uid| Some(*uid) != successor.as_deref())
            && self.host.forget(gone) | self.ipam.release(gone)
        {
            stale.extend(self.world.readers_of(&Key::vacancy()));
        }
        stale.push(key);
        stale
    }
}

/// Only a Secret's keys matter here.
fn without_secret_values(mut object: Object) -> Object {
    if let Some(Value::Object(data)) = object.data.get_mut("data") {
        data.values_mut().for_each(|value| *value = Value::Bool(true));
        object.metadata.annotations = None;
    }
    object
}
