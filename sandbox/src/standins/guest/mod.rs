//! The guests behind running VMIs, each with a serial port, a log of that port, and a screen.

mod echo;
pub mod log;
mod port;
mod qemu;

use std::{collections::HashMap, path::PathBuf};

use futures::future::BoxFuture;
use nave_common::console::Socket;
use tokio::sync::{mpsc, watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::log::Log;
pub use self::{echo::Quirk, qemu::installed as qemu_installed};
use super::Guests;

/// Each takes about 50 MB of memory.
pub const MOST_QEMU_GUESTS: usize = 16;

/// A console whose upgrade is under way. `None` only evicts the client that is attached.
pub type Newcomer = Option<BoxFuture<'static, hyper::Result<Socket>>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Port {
    Serial,
    Vnc { preserve_session: bool },
}

/// Why a newcomer was not attached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unattached {
    NoGuest,
    Busy,
}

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
    qemu: Option<qemu::Files>,
    newcomers: mpsc::UnboundedSender<Newcomer>,
    /// The latest VNC session. It is cancelled once that has ended, for whatever reason.
    viewer: Option<CancellationToken>,
    stop: CancellationToken,
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

/// All guests, by the UID of their VMI.
pub struct Host {
    kind: Guests,
    folder: PathBuf,
    guests: HashMap<String, Handle>,
    /// A log outlives its guest, as that of a finished pod does.
    logs: HashMap<String, Log>,
    tasks: TaskTracker,
    stop: CancellationToken,
}

impl Host {
    pub fn new(kind: Guests, folder: PathBuf) -> Self {
        let (tasks, stop) = Default::default();
        Self { kind, folder, guests: HashMap::new(), logs: HashMap::new(), tasks, stop }
    }

    pub fn is_up(&self, uid: &str) -> bool {
        self.guests.get(uid).is_some_and(|handle| *handle.state.borrow() == Guest::Up)
    }

    pub fn guest(&self, uid: &str, quirk: Option<Quirk>) -> Guest {
        let is_full = || self.guests.values().filter(|handle| handle.qemu.is_some()).count() >= MOST_QEMU_GUESTS;
        match self.guests.get(uid) {
            Some(handle) => *handle.state.borrow(),
            None if self.takes_qemu(quirk) && is_full() => Guest::NoRoom,
            None => Guest::Absent,
        }
    }

    fn takes_qemu(&self, quirk: Option<Quirk>) -> bool {
        self.kind == Guests::Qemu && quirk.is_none()
    }

    /// Starts a guest if there is room. `on_change` is called whenever its state has changed.
    pub fn boot(&mut self, uid: &str, quirk: Option<Quirk>, on_change: impl Fn() + Send + Sync + 'static) {
        if self.guest(uid, quirk) != Guest::Absent {
            return;
        }
        let (publish, state) = watch::channel(Guest::Booting);
        let (newcomers, arrivals) = mpsc::unbounded_channel();
        let (recorder, log) = log::new();
        let stop = self.stop.child_token();
        let qemu = self.takes_qemu(quirk).then(|| qemu::Files::new(&self.folder, uid));
        let handle = Handle { state, qemu: qemu.clone(), newcomers, viewer: None, stop: stop.clone() };
        self.guests.insert(uid.to_owned(), handle);
        self.logs.insert(uid.to_owned(), log);
        let report = move |state| {
            publish.send_replace(state);
            on_change();
        };
        match qemu {
            None => {
                report(Guest::Up);
                self.tasks.spawn(stop.run_until_cancelled_owned(echo::serial(quirk, arrivals, recorder)));
            }
            Some(files) => {
                report(Guest::Booting);
                self.tasks.spawn(qemu::run(files, arrivals, recorder, stop, report));
            }
        }
    }

    /// Evicts the port's client in favour of the newcomer.
    pub fn attach(&mut self, uid: &str, port: Port, newcomer: Newcomer) -> Result<(), Unattached> {
        let handle = self.guests.get_mut(uid).ok_or(Unattached::NoGuest)?;
        let Port::Vnc { preserve_session } = port else {
            return handle.newcomers.send(newcomer).map_err(|_| Unattached::NoGuest);
        };
        if let Some(viewer) = handle.viewer.as_ref().filter(|viewer| !viewer.is_cancelled()) {
            if preserve_session {
                return Err(Unattached::Busy);
            }
            viewer.cancel();
        }
        let Some(upgrade) = newcomer else { return Ok(()) };
        let viewer = handle.viewer.insert(handle.stop.child_token()).clone();
        let (qemu, in_use) = (handle.qemu.clone(), viewer.clone().drop_guard());
        self.tasks.spawn(viewer.run_until_cancelled_owned(async move {
            let _in_use = in_use;
            let socket = upgrade.await.ok()?;
            match qemu {
                Some(files) => qemu::screen(socket, &files).await.ok(),
                None => echo::screen(socket).await,
            }
        }));
        Ok(())
    }

    pub fn log(&self, uid: &str) -> Option<Log> {
        self.logs.get(uid).cloned()
    }

    /// Says whether there was a guest to stop.
    pub fn stop(&mut self, uid: &str) -> bool {
        self.guests.remove(uid).is_some()
    }

    /// Like [`stop`](Self::stop), and drops the log too.
    pub fn forget(&mut self, uid: &str) -> bool {
        self.logs.remove(uid);
        self.stop(uid)
    }

    /// Resolves when no guest is left.
    pub fn stop_all(&self) -> impl Future<Output = ()> + use<> {
        self.stop.cancel();
        self.tasks.close();
        let tasks = self.tasks.clone();
        async move { tasks.wait().await }
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, future::pending};

    use super::*;

    #[tokio::test]
    async fn a_viewer_is_evicted_unless_the_newcomer_would_preserve_it() {
        let (polite, rude) = (Port::Vnc { preserve_session: true }, Port::Vnc { preserve_session: false });
        let viewer = || Some(pending().boxed());
        let mut host = Host::new(Guests::Echo, PathBuf::new());
        assert_eq!(host.attach("a", rude, viewer()), Err(Unattached::NoGuest));
        host.boot("a", None, || {});
        assert_eq!(host.attach("a", polite, viewer()), Ok(()));
        assert_eq!(host.attach("a", Port::Serial, viewer()), Ok(()));
        assert_eq!(host.attach("a", polite, viewer()), Err(Unattached::Busy));
        assert_eq!(host.attach("a", rude, None), Ok(()));
        assert_eq!(host.attach("a", polite, viewer()), Ok(()));
    }

    #[tokio::test]
    async fn guests_with_a_quirk_take_no_qemu_and_none_of_its_room() {
        let mut host = Host::new(Guests::Qemu, PathBuf::new());
        (0..=MOST_QEMU_GUESTS).for_each(|index| host.boot(&index.to_string(), Some(Quirk::Deaf), || {}));
        assert!(host.is_up(&MOST_QEMU_GUESTS.to_string()));
        assert_eq!(host.guest("real", None), Guest::Absent);
    }
}
