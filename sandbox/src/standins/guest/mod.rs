//! The guests behind running VMIs, each a task that owns one serial port.

mod qemu;
mod serial;

use std::{collections::HashMap, path::PathBuf};

use futures::future::BoxFuture;
use nave_common::console::Socket;
use tokio::sync::{mpsc, watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::qemu::installed as qemu_installed;
use super::Guests;

/// Each takes about 45 MB of memory.
pub const MOST_QEMU_GUESTS: usize = 16;

/// A console whose upgrade is under way. `None` only evicts the client that is attached.
pub type Newcomer = Option<BoxFuture<'static, hyper::Result<Socket>>>;

/// What a VMI has for a guest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guest {
    Absent,
    /// Absent, and there is no room for one more.
    NoRoom,
    Booting,
    Up,
    PoweredOff,
    Crashed,
}

struct Handle {
    state: watch::Receiver<Guest>,
    newcomers: mpsc::UnboundedSender<Newcomer>,
    _stop_on_drop: tokio_util::sync::DropGuard,
}

/// All guests, by the UID of their VMI.
pub struct Host {
    kind: Guests,
    folder: PathBuf,
    guests: HashMap<String, Handle>,
    tasks: TaskTracker,
    stop: CancellationToken,
}

impl Host {
    pub fn new(kind: Guests, folder: PathBuf) -> Self {
        Self { kind, folder, guests: HashMap::new(), tasks: TaskTracker::new(), stop: CancellationToken::new() }
    }

    pub fn guest(&self, uid: &str) -> Guest {
        match self.guests.get(uid) {
            Some(handle) => *handle.state.borrow(),
            None if self.kind == Guests::Qemu && self.guests.len() >= MOST_QEMU_GUESTS => Guest::NoRoom,
            None => Guest::Absent,
        }
    }

    /// Starts a guest if there is room. `on_change` is called whenever its state has changed.
    pub fn boot(&mut self, uid: &str, on_change: impl Fn() + Send + Sync + 'static) {
        if self.guest(uid) != Guest::Absent {
            return;
        }
        let (publish, state) = watch::channel(Guest::Booting);
        let (newcomers, arrivals) = mpsc::unbounded_channel();
        let stop = self.stop.child_token();
        self.guests.insert(uid.to_owned(), Handle { state, newcomers, _stop_on_drop: stop.clone().drop_guard() });
        let report = move |state| {
            publish.send_replace(state);
            on_change();
        };
        match self.kind {
            Guests::Echo => {
                report(Guest::Up);
                self.tasks.spawn(stop.run_until_cancelled_owned(serial::echo(arrivals)));
            }
            Guests::Qemu => {
                report(Guest::Booting);
                self.tasks.spawn(qemu::run(self.folder.join(format!("{uid}.pid")), arrivals, stop, report));
            }
        }
    }

    /// Says whether there is a guest to attach to.
    pub fn attach(&self, uid: &str, newcomer: Newcomer) -> bool {
        self.guests.get(uid).is_some_and(|handle| handle.newcomers.send(newcomer).is_ok())
    }

    /// Says whether there was a guest to stop.
    pub fn stop(&mut self, uid: &str) -> bool {
        self.guests.remove(uid).is_some()
    }

    /// Resolves when no guest is left.
    pub fn stop_all(&self) -> impl Future<Output = ()> + use<> {
        self.stop.cancel();
        self.tasks.close();
        let tasks = self.tasks.clone();
        async move { tasks.wait().await }
    }
}
