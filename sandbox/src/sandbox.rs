//! Starting, stopping and inspecting the parts of a sandbox that has its files.

use std::{fs::File, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::future::{join_all, try_join_all};
use tokio::time::{sleep, timeout};

use crate::{
    Cluster, Layout, Part, Settings,
    api::{Admin, seconds},
    kubeconfig::Access,
    launch, part, ports,
    probe::Probe,
    process::{self, Process},
};

pub const POLL: Duration = Duration::from_millis(100);
/// Far more than any part takes alone, because tests start several sandboxes on few cores.
pub const READY_DEADLINE: Duration = Duration::from_secs(120);
/// What Kubernetes gives a pod.
const STOP_DEADLINE: Duration = Duration::from_secs(30);
/// A gateway may drain for 30 s, and has to exit after that.
const GATEWAY_STOP_DEADLINE: Duration = Duration::from_secs(35);

pub struct Sandbox {
    pub layout: Layout,
    pub settings: Settings,
    /// This program, which also runs the hub, the agents and the stand-ins.
    pub nave: PathBuf,
}

#[derive(Clone, Copy, Debug)]
pub enum State {
    Stopped,
    Running { pid: i32, ready: bool },
}

impl Sandbox {
    pub fn open(layout: &Layout) -> Result<Self> {
        Ok(Self { layout: layout.clone(), settings: layout.settings()?, nave: this_program()? })
    }

    pub async fn admin(&self, cluster: Cluster) -> Result<Admin> {
        Ok(Admin { cluster, client: Access::admin(&self.layout, &self.settings.ports, cluster)?.client().await? })
    }

    /// Starts a part unless it runs, and waits until it is ready. It cannot be while parts that it needs are stopped:
    /// then this waits only until it serves, and returns those.
    pub async fn start(&self, part: Part) -> Result<Vec<Part>> {
        let runs = |need| Process::running(&self.layout, need).is_some();
        let missing = part.missing_needs(self.settings.ports.gateways.len(), runs);
        ensure!(missing.is_empty() || part.waits_for_its_needs(), "start {} before {part}", part::names(&missing));
        let process = self.spawn(part).await.with_context(|| format!("cannot start {part}"))?;
        let exit = async {
            while process.is_running() {
                sleep(POLL).await;
            }
        };
        tokio::select! {
            biased;
            () = exit => Err(self.exited(part)),
            ready = timeout(READY_DEADLINE, self.wait_until_ready(part, missing.is_empty())) => match ready {
                Ok(ready) => ready.map(|()| missing),
                Err(_) => {
                    let last_words = process::last_words(&self.layout, part);
                    bail!("{part} is not ready after {}; {last_words}", seconds(READY_DEADLINE))
                }
            },
        }
    }

    async fn spawn(&self, part: Part) -> Result<Process> {
        if let Some(crashed) = Process::recorded(&self.layout, part).filter(|process| !process.is_running()) {
            crashed.kill_group().await?;
        }
        // Of two commands that start the same part at once, the second must find the first one's process.
        let turn = File::open(self.layout.run())?;
        turn.lock()?;
        if let Some(process) = Process::running(&self.layout, part) {
            return Ok(process);
        }
        for port in self.settings.ports.of(part) {
            ports::check_free(port).with_context(|| format!("its port {port} on 127.0.0.1 is not free"))?;
        }
        Process::spawn(&self.layout, part, launch::command(part, &self.nave, &self.layout, &self.settings))
    }

    async fn wait_until_ready(&self, part: Part, has_its_needs: bool) -> Result<()> {
        if let Some(probe) = Probe::readiness(part, &self.layout, &self.settings.ports).await? {
            let probe = if has_its_needs { probe } else { probe.liveness() };
            while !probe.passes().await {
                sleep(POLL).await;
            }
        } else if let Part::ControllerManager(cluster) = part {
            self.admin(cluster).await?.wait_for_garbage_collection().await?;
        }
        Ok(())
    }

    /// Resolves when a part that was started is no longer running.
    pub async fn first_exit(&self) -> anyhow::Error {
        let has_exited = |part: &Part| Process::recorded(&self.layout, *part).is_some_and(|it| !it.is_running());
        loop {
            match Part::all().into_iter().find(has_exited) {
                Some(part) => return self.exited(part),
                None => sleep(POLL).await,
            }
        }
    }

    fn exited(&self, part: Part) -> anyhow::Error {
        anyhow!("{part} exited; {}", process::last_words(&self.layout, part))
    }

    pub async fn states(&self) -> Result<Vec<(Part, State)>> {
        try_join_all(self.settings.ports.parts().into_iter().map(async |part| Ok((part, self.state(part).await?))))
            .await
    }

    async fn state(&self, part: Part) -> Result<State> {
        let Some(process) = Process::running(&self.layout, part) else { return Ok(State::Stopped) };
        let ready = match Probe::readiness(part, &self.layout, &self.settings.ports).await? {
            Some(probe) => probe.passes().await,
            None => true,
        };
        Ok(State::Running { pid: process.pid, ready })
    }
}

/// Sends SIGTERM and waits. Whatever is left of the part after that is killed.
pub async fn stop(layout: &Layout, part: Part) -> Result<()> {
    let deadline = if matches!(part, Part::Gateway(_)) { GATEWAY_STOP_DEADLINE } else { STOP_DEADLINE };
    if let Some(process) = Process::running(layout, part)
        && !process.terminate(deadline).await?
    {
        crate::report::note(&format!("{part} did not end within {} of SIGTERM; killing it", seconds(deadline)));
    }
    process::kill(layout, part).await
}

/// Nothing is asked to finish its work, since all that it could save is about to be removed.
pub async fn kill_all(layout: &Layout) -> Result<()> {
    join_all(Part::all().into_iter().rev().map(|part| process::kill(layout, part))).await.into_iter().collect()
}

pub fn this_program() -> Result<PathBuf> {
    std::env::current_exe().context("cannot find this program's own file")
}
