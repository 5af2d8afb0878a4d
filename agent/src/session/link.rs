//! One link, and the streams that the gateway opens on it.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Error, Result, bail};
use nave_common::process::Trouble;
use nave_link::{Acceptor, Stream, Transport, tls};
use nave_proto::{frame, stream_header::Purpose};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    hub::{self, Rejected},
    sync,
};
use crate::{Agent, console};

const ATTEND_DEADLINE: Duration = Duration::from_secs(10);
/// A retired link stays this long after its last stream, for the last bytes to arrive and the gateways to reroute.
const LINGER: Duration = Duration::from_secs(1);

pub struct Link {
    agent: Arc<Agent>,
    acceptor: Acceptor,
    /// The halves of the first stream, whose ends are signals.
    from_gateway: ReadHalf<Stream>,
    to_gateway: WriteHalf<Stream>,
    asked_to_move: CancellationToken,
    retired: CancellationToken,
    streams: JoinSet<Result<()>>,
    trouble: Trouble,
}

impl Link {
    /// Waits until the gateway has taken the link.
    pub async fn attend(agent: &Arc<Agent>, mut acceptor: Acceptor) -> Result<Self> {
        let attending = async {
            let mut stream = acceptor.accept().await?;
            match hub::purpose(&mut stream).await? {
                Purpose::Attend(_) => frame::write(&mut stream, &agent.presence).await?,
                Purpose::Refusal(refusal) => return Err(hub::refused(agent, &refusal.reason, refusal.renew)),
                _ => bail!("the gateway does not ask who this agent is"),
            }
            Ok(tokio::io::split(stream))
        };
        let (from_gateway, to_gateway) = timeout(ATTEND_DEADLINE, attending)
            .await
            .map_err(std::io::Error::from)
            .context("the gateway is silent")??;
        let (asked_to_move, retired, streams, trouble) = Default::default();
        Ok(Self { agent: agent.clone(), acceptor, from_gateway, to_gateway, asked_to_move, retired, streams, trouble })
    }

    pub fn transport(&self) -> Transport {
        self.acceptor.transport()
    }

    /// Resolves when the gateway is about to stop.
    pub fn asked_to_move(&self) -> impl Future<Output = ()> + use<> {
        self.asked_to_move.clone().cancelled_owned()
    }

    /// Serves until the link ends, the hub refuses the agent, or a retired link has nothing left to do. Cancel safe.
    pub async fn serve(&mut self) -> Error {
        loop {
            let is_idle = self.retired.is_cancelled() && self.streams.is_empty();
            tokio::select! {
                accepted = self.acceptor.accept() => match accepted {
                    Ok(stream) => drop(self.streams.spawn(serve(self.agent.clone(), stream, self.transport(), self.retired.clone()))),
                    Err(error) => return Error::new(error).context("lost the gateway"),
                },
                Some(served) = self.streams.join_next() => match served.unwrap_or_else(|panic| Err(panic.into())) {
                    Err(error) if error.is::<Rejected>() && !self.retired.is_cancelled() => return error,
                    Err(error) => self.trouble.report(&error),
                    Ok(()) => {}
                },
                _ = self.from_gateway.read_u8(), if !self.asked_to_move.is_cancelled() => self.asked_to_move.cancel(),
                () = sleep(LINGER), if is_idle => return anyhow::anyhow!("its last console has closed"),
            }
        }
    }

    /// Gives up sync at once, and the link when its consoles have closed.
    pub async fn retire(mut self) {
        self.retired.cancel();
        let _ = self.to_gateway.shutdown().await;
        let why = self.serve().await;
        tracing::debug!("an earlier link has ended: {why:#}");
    }
}

async fn serve(agent: Arc<Agent>, mut stream: Stream, transport: Transport, retired: CancellationToken) -> Result<()> {
    match hub::purpose(&mut stream).await? {
        Purpose::Console(request) => console::serve(&agent, request, stream).await.context("a console failed"),
        Purpose::Probe(_) | Purpose::Attend(_) => Ok(frame::write(&mut stream, &agent.presence).await?),
        Purpose::Refusal(refusal) => Err(hub::refused(&agent, &refusal.reason, refusal.renew)),
        Purpose::Control(control) => {
            let syncing = async {
                // A link outlives certificates, so each session takes the newest.
                let tls = agent.identities.current()?.tls(tls::CONTROLLER)?;
                sync::run(&agent, hub::controller(stream, tls).await?, transport, control.contested).await
            };
            retired.run_until_cancelled(syncing).await.unwrap_or(Ok(()))
        }
    }
}
