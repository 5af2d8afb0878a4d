//! Keeps a link to the hub, and serves the streams that the gateway opens on it.

mod enrol;
mod hub;
mod identity;
mod sync;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Error, Result};
use nave_common::{backoff::Backoff, process::Trouble};
use nave_link::{Stream, tls};
use nave_proto::stream_header::Purpose;
use tokio::{sync::watch, task::JoinSet, time::Instant};

use self::{hub::Rejected, identity::Identity};
use crate::{Agent, console};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(3);
/// A link that lasted this long was sound, so the next is tried at once.
const SOUND_LINK: Duration = Duration::from_secs(5);
/// How often the certificate's age is compared with the wall clock, which timers do not follow.
const RENEWAL_CHECK: Duration = Duration::from_secs(60);

type Current = watch::Sender<Option<Identity>>;

/// Returns only when an agent that has no identity is refused one.
pub async fn run(agent: &Arc<Agent>) -> Error {
    let current = Current::default();
    let mut backoff = Backoff::new(FIRST_RETRY, LONGEST_RETRY);
    let (mut enrolment_trouble, mut link_trouble) = (Trouble::default(), Trouble::default());
    loop {
        match enrol::refresh(agent, &current).await {
            Err(error) if error.is::<Rejected>() && current.borrow().is_none() => return error,
            Err(error) => enrolment_trouble.report(&error),
            Ok(()) => enrolment_trouble = Trouble::default(),
        }
        let identity = current.borrow().clone();
        if let Some(identity) = identity {
            let began = Instant::now();
            let Err(error) = tokio::select! {
                ended = hold_link(agent, &identity, &current) => ended,
                never = keep_renewed(agent, &current) => never,
            };
            if began.elapsed() > SOUND_LINK {
                backoff.reset();
                link_trouble = Trouble::default();
            }
            link_trouble.report(&error);
        }
        backoff.wait().await;
    }
}

type Ended = Result<std::convert::Infallible>;

async fn keep_renewed(agent: &Agent, current: &Current) -> Ended {
    let mut trouble = Trouble::default();
    loop {
        tokio::time::sleep(RENEWAL_CHECK).await;
        let is_due = current.borrow().as_ref().is_some_and(Identity::is_due_for_renewal);
        if is_due && let Err(error) = enrol::refresh(agent, current).await {
            trouble.report(&error);
        }
    }
}

async fn hold_link(agent: &Arc<Agent>, identity: &Identity, current: &Current) -> Ended {
    let mut link = hub::dial(&identity.gateway, identity.tls(tls::GATEWAY)?).await?;
    let mut streams = JoinSet::new();
    let mut trouble = Trouble::default();
    loop {
        tokio::select! {
            accepted = link.accept() => {
                let stream = accepted.with_context(|| format!("lost the gateway at {}", identity.gateway))?;
                streams.spawn(serve(agent.clone(), stream, current.subscribe(), link.transport()));
            }
            Some(served) = streams.join_next() => match served? {
                Err(error) if error.is::<Rejected>() => return Err(error),
                Err(error) => trouble.report(&error),
                Ok(()) => {}
            },
        }
    }
}

async fn serve(
    agent: Arc<Agent>,
    mut stream: Stream,
    current: watch::Receiver<Option<Identity>>,
    transport: &'static str,
) -> Result<()> {
    match hub::purpose(&mut stream).await? {
        Purpose::Console(request) => console::serve(&agent, request, stream).await.context("a console failed"),
        Purpose::Refusal(reason) => Err(hub::refused(&reason)),
        Purpose::Control(_) => {
            // A link outlives certificates, so each session takes the newest.
            let tls = current.borrow().as_ref().context("no identity")?.tls(tls::CONTROLLER)?;
            sync::run(&agent, hub::controller(stream, tls).await?, transport).await
        }
    }
}
