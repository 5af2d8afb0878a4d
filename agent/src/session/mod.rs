//! Keeps a link to the hub: dials again when it ends, and moves to a new one when that is better.

mod enrol;
mod hub;
mod identity;
mod link;
mod sync;

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Error, Result};
use nave_common::{backoff::Backoff, process::Trouble};
use nave_link::{Acceptor, Transport, tls};
use tokio::{task::JoinSet, time::Instant};

pub use self::identity::Identities;
use self::{hub::Rejected, link::Link};
use crate::Agent;

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(3);
/// A link that lasted this long was sound, so the next is tried at once.
const SOUND_LINK: Duration = Duration::from_secs(5);
/// While on TCP, QUIC is tried again after these delays. They start over only once QUIC has held for the longer one.
const QUIC_RETRY: (Duration, Duration) = (Duration::from_secs(3), Duration::from_secs(120));

/// Returns only when an agent that has no identity is refused one.
pub async fn run(agent: &Arc<Agent>) -> Error {
    let mut backoff = Backoff::new(FIRST_RETRY, LONGEST_RETRY);
    let mut links = Links { agent, retired: JoinSet::new(), quic_retry: Backoff::new(QUIC_RETRY.0, QUIC_RETRY.1) };
    let (mut enrolment_trouble, mut link_trouble) = (Trouble::default(), Trouble::default());
    loop {
        match enrol::refresh(agent).await {
            Err(error) if error.is::<Rejected>() && agent.identities.current().is_err() => return error,
            Err(error) => enrolment_trouble.report(&error),
            Ok(()) => enrolment_trouble = Trouble::default(),
        }
        if agent.identities.current().is_ok() {
            let began = Instant::now();
            let Err(error) =
                tokio::select! { ended = links.hold() => ended, never = enrol::keep_renewed(agent) => never };
            if error.is::<Rejected>() {
                // Another agent may be in charge of these objects now, with newer bundles.
                agent.update(|state| state.release_all());
            } else if began.elapsed() > SOUND_LINK {
                backoff.reset();
                link_trouble = Trouble::default();
            }
            link_trouble.report(&error);
        }
        backoff.wait().await;
    }
}

struct Links<'a> {
    agent: &'a Arc<Agent>,
    /// Links that have been replaced, and stay for the consoles on them.
    retired: JoinSet<()>,
    quic_retry: Backoff,
}

impl Links<'_> {
    /// Ends when the current link does. A link is replaced only by one that is up already.
    async fn hold(&mut self) -> Result<Infallible> {
        let mut link = Link::attend(self.agent, dial(self.agent, false).await?).await?;
        loop {
            let (began, transport, asked_to_move) = (Instant::now(), link.transport(), link.asked_to_move());
            let (agent, quic_retry) = (self.agent, &mut self.quic_retry);
            let may_improve = transport != Transport::Quic && agent.dialer.may_use_quic(&agent.identities.gateway()?);
            let elsewhere = async {
                asked_to_move.await;
                replacement(agent, false, &mut Backoff::new(FIRST_RETRY, LONGEST_RETRY)).await
            };
            let better = tokio::select! {
                error = link.serve() => Err(error),
                better = elsewhere => Ok(better),
                better = replacement(agent, true, quic_retry), if may_improve => Ok(better),
            };
            if transport == Transport::Quic && began.elapsed() > QUIC_RETRY.1 {
                self.quic_retry.reset();
            }
            let earlier = std::mem::replace(&mut link, better?);
            tracing::info!("moved to a new link over {}", link.transport());
            while self.retired.try_join_next().is_some() {}
            self.retired.spawn(earlier.retire());
        }
    }
}

async fn replacement(agent: &Arc<Agent>, only_quic: bool, backoff: &mut Backoff) -> Link {
    loop {
        backoff.wait().await;
        match async { Link::attend(agent, dial(agent, only_quic).await?).await }.await {
            Ok(link) => return link,
            Err(error) => tracing::debug!("no new link yet: {error:#}"),
        }
    }
}

async fn dial(agent: &Agent, only_quic: bool) -> Result<Acceptor> {
    let (gateway, tls) = (agent.identities.gateway()?, agent.identities.current()?.tls(tls::GATEWAY)?);
    if only_quic { Ok(agent.dialer.dial_quic(&gateway, &tls).await?) } else { hub::dial(agent, &gateway, &tls).await }
}
