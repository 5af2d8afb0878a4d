//! Nave's agent: applies what the hub renders, repairs drift, reports, and tunnels consoles.
//!
//! `observe` and `session` write to one [`State`]; `apply` plans from it and writes to the cluster.

mod apply;
mod console;
mod guard;
mod inventory;
mod kinds;
mod observe;
mod session;
mod state;

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, Result};
use k8s_openapi::api::{authentication::v1::SelfSubjectReview, core::v1::Namespace};
use kube::{Api, Client, ResourceExt};
use nave_common::{
    client::{Target, patiently},
    process::{self, Tasks},
    queue::Queue,
    serve::{self, Readiness},
};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::state::State;

/// Bundles that are applied at once.
const WORKERS: usize = 16;

#[derive(Clone, Debug, clap::Args)]
pub struct Settings {
    /// Where to serve /livez and /readyz. The agent is ready while it syncs with the hub
    #[arg(long, default_value = "0.0.0.0:8081", value_name = "ADDRESS")]
    pub health_listen: SocketAddr,
}

struct Agent {
    client: Client,
    /// The UID of `kube-system`, which tells this cluster from every other.
    cluster_uid: String,
    state: Mutex<State>,
    queue: Arc<Queue<String>>,
    watches: observe::Watches,
    /// The state holds something that the hub has not been told.
    news: Notify,
    readiness: Readiness,
}

impl Agent {
    /// Changes the state, and wakes whoever has work because of it.
    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = change(&mut state);
        self.queue.mark(state.take_due());
        if state.has_news() {
            self.news.notify_waiters();
        }
        result
    }
}

pub async fn run(target: Target, settings: Settings) -> Result<()> {
    let shutdown = process::shutdown_signal()?;
    let mut tasks = Tasks::default();
    let readiness = Readiness::default();
    tasks.spawn("health probes", readiness.clone().serve(serve::listen(settings.health_listen, "probes").await?));

    let client = target.client().await?;
    let introducing = patiently(|| introduce(&client));
    let Some(introduced) = shutdown.run_until_cancelled(introducing).await else { return Ok(()) };
    let (user, cluster_uid) = introduced?;
    let agent = Arc::new(Agent {
        client,
        cluster_uid,
        state: Mutex::new(State::new(user)),
        queue: Arc::default(),
        watches: observe::Watches::default(),
        news: Notify::new(),
        readiness,
    });
    let listed = observe::start(&agent, &mut tasks);
    let connected = async {
        listed.await;
        session::run(&agent).await
    };
    let working = agent.queue.clone().work(WORKERS, shutdown, |key| apply::turn(agent.clone(), key));
    tokio::select! {
        () = working => Ok(()),
        error = connected => Err(error),
        error = tasks.failure() => Err(error),
    }
}

/// Who the agent is to its API server, and which cluster that is.
async fn introduce(client: &Client) -> Result<(String, String)> {
    let review = Api::all(client.clone()).create(&Default::default(), &SelfSubjectReview::default()).await;
    let review = review.context("cannot reach this cluster's API server")?;
    let user = review.status.and_then(|status| status.user_info?.username).context("the API server names no user")?;
    let system = Api::<Namespace>::all(client.clone()).get_metadata("kube-system").await;
    Ok((user, system.context("cannot read the namespace kube-system")?.uid().unwrap_or_default()))
}
