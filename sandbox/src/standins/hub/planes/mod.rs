//! The control planes of ordered clusters: a real etcd and API server each, and a stand-in for a kubelet.
//!
//! They are children of this process and in its group, so whatever kills the part kills them.

mod child;
mod kubelet;
mod pod;
mod servers;

use std::{collections::HashMap, fs, sync::Arc};

use nave_common::process::one_line;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use self::servers::Servers;
use crate::{Layout, folder::remove, sandbox::Sandbox, standins::world::Key};

/// Each takes about 230 MB of memory.
pub const MOST: usize = 10;

/// Has no `Debug`, since it holds an administrator's key.
#[derive(Clone, PartialEq, Eq)]
pub enum Plane {
    Absent,
    /// Absent, and there is no room for it.
    Crowded,
    Starting,
    Up {
        port: u16,
        kubeconfig: String,
    },
    /// Why it ended. It is started again.
    Failed(String),
    Ending,
}

impl Plane {
    pub fn exists(&self) -> bool {
        !matches!(self, Self::Absent | Self::Crowded)
    }

    /// Why its API does not answer, with a reason of our own where a real cluster has none.
    pub fn outage(&self) -> Option<(Option<&'static str>, String)> {
        Some(match self {
            Self::Up { .. } => return None,
            Self::Crowded => (
                Some("StandInLimitReached"),
                format!("a sandbox runs at most {MOST} ordered clusters: delete another one"),
            ),
            Self::Failed(cause) => (Some("StandInFailed"), cause.clone()),
            Self::Absent | Self::Starting | Self::Ending => (None, "Waiting for the API server".to_owned()),
        })
    }
}

pub struct Planes {
    sandbox: Arc<Sandbox>,
    running: HashMap<String, Running>,
    /// Stops them all, and keeps their files.
    shutdown: CancellationToken,
}

struct Running {
    plane: Arc<Mutex<Plane>>,
    end: CancellationToken,
    task: JoinHandle<()>,
}

impl Planes {
    pub fn new(sandbox: Sandbox) -> Self {
        Self { sandbox: Arc::new(sandbox), running: HashMap::new(), shutdown: CancellationToken::new() }
    }

    pub fn get(&self, uid: &str) -> Plane {
        match self.running.get(uid) {
            Some(running) if running.end.is_cancelled() => Plane::Ending,
            Some(running) => running.plane.lock().clone(),
            None if self.running.len() >= MOST => Plane::Crowded,
            None => Plane::Absent,
        }
    }

    /// Does nothing if it runs, or there is no room. `wake` is called at each change.
    pub fn start(&mut self, uid: &str, owner: &Key, wake: impl Fn() + Send + Sync + 'static) {
        if self.get(uid) != Plane::Absent {
            return;
        }
        let servers = Servers {
            sandbox: self.sandbox.clone(),
            home: Layout::new(self.sandbox.layout.ordered().join(uid)),
            logs: self.sandbox.layout.ordered_logs(&owner.namespace, &owner.name),
        };
        let (plane, end) = (Arc::new(Mutex::new(Plane::Starting)), CancellationToken::new());
        let (shared, ended, shutdown) = (plane.clone(), end.clone(), self.shutdown.clone());
        let task = tokio::spawn(async move {
            let report = |plane| {
                *shared.lock() = plane;
                wake();
            };
            let stop = async {
                tokio::select! { () = ended.cancelled() => {}, () = shutdown.cancelled() => {} }
            };
            servers.run(stop, &report).await;
            if ended.is_cancelled() {
                warn_of(remove(servers.home.dir()));
                report(Plane::Absent);
            }
        });
        self.running.insert(uid.to_owned(), Running { plane, end, task });
    }

    /// Ends its processes, and then removes its files.
    pub fn end(&mut self, uid: &str) {
        if let Some(running) = self.running.get(uid) {
            running.end.cancel();
        }
    }

    /// Forgets those that have ended, and says whether there were any.
    pub fn reap(&mut self) -> bool {
        let before = self.running.len();
        self.running.retain(|_, running| *running.plane.lock() != Plane::Absent);
        self.running.len() < before
    }

    /// The UIDs of the clusters that have files.
    pub fn saved(&self) -> Vec<String> {
        let folders = fs::read_dir(self.sandbox.layout.ordered()).into_iter().flatten().flatten();
        folders.filter_map(|folder| folder.file_name().into_string().ok()).collect()
    }

    /// Removes the files of one that does not run.
    pub fn discard(&self, uid: &str) {
        warn_of(remove(&self.sandbox.layout.ordered().join(uid)));
    }

    pub fn stop_all(&mut self) -> impl Future<Output = ()> + use<> {
        self.shutdown.cancel();
        let tasks = futures::future::join_all(self.running.drain().map(|(_, running)| running.task));
        async { drop(tasks.await) }
    }
}

fn warn_of(outcome: anyhow::Result<()>) {
    if let Err(error) = outcome {
        tracing::warn!("{}", one_line(&error));
    }
}
