//! The files and processes of one ordered cluster. Its folder is laid out as a sandbox's, with a block of ports of its own.

use std::{fs, path::PathBuf, pin::pin, sync::Arc};

use anyhow::{Context, Result};
use nave_common::process::{Trouble, one_line};
use tokio::time::{sleep, timeout};

use super::{
    Plane,
    child::{Child, RESTART_DELAY},
    kubelet::Kubelet,
};
use crate::{
    Cluster::Ordered,
    Layout, Part, Settings,
    api::seconds,
    folder::create_private_dir,
    kubeconfig::{self, Access},
    launch, pki,
    ports::{self, Reservation},
    probe::Probe,
    sandbox::{POLL, READY_DEADLINE, Sandbox},
};

pub struct Servers {
    pub sandbox: Arc<Sandbox>,
    pub home: Layout,
    pub logs: PathBuf,
}

/// Kept outside the future that starts them, so that their end can be awaited when that is dropped.
#[derive(Default)]
struct Children {
    etcd: Option<Child>,
    api_server: Option<Child>,
    agent: Option<Child>,
}

impl Servers {
    /// Keeps the cluster running until `stop`, and returns when its processes are gone.
    pub async fn run(&self, stop: impl Future<Output = ()>, report: &(impl Fn(Plane) + Sync)) {
        let (mut stop, mut trouble) = (pin!(stop), Trouble::default());
        loop {
            let mut children = Children::default();
            let failure = tokio::select! {
                () = &mut stop => None,
                Err(error) = self.serve(&mut children, report) => Some(error),
            };
            for child in [children.agent, children.api_server, children.etcd].into_iter().flatten() {
                child.kill().await;
            }
            let Some(error) = failure else { return };
            trouble.report(&error);
            report(Plane::Failed(one_line(&error)));
            tokio::select! { () = &mut stop => return, () = sleep(RESTART_DELAY) => {} }
        }
    }

    async fn serve(&self, children: &mut Children, report: &(impl Fn(Plane) + Sync)) -> Result<()> {
        let (settings, reservation) = self.furnish()?;
        let cluster = Sandbox { layout: self.home.clone(), settings, nave: self.sandbox.nave.clone() };
        let etcd = start(&cluster, Part::Etcd(Ordered), self.logs.join("etcd.log"), &mut children.etcd).await?;
        let log = self.logs.join("apiserver.log");
        let api_server = start(&cluster, Part::ApiServer(Ordered), log, &mut children.api_server).await?;
        drop(reservation);
        let kubeconfig = fs::read_to_string(self.home.kubeconfig()).context("cannot read the cluster's kubeconfig")?;
        report(Plane::Up { port: cluster.settings.ports.cluster(Ordered).api, kubeconfig });
        let kubelet = Kubelet { admin: cluster.admin(Ordered).await?, cluster, log: self.logs.join("agent.log") };
        Err(tokio::select! {
            error = etcd.exit() => error,
            error = api_server.exit() => error,
            () = kubelet.run(&mut children.agent) => anyhow::anyhow!("the kubelet stand-in ended"),
        })
    }

    /// Makes the files, unless an earlier run did. The settings come last, and so say that all are there.
    fn furnish(&self) -> Result<(Settings, Option<Reservation>)> {
        create_private_dir(&self.logs)?;
        if self.home.settings_file().exists() {
            return Ok((self.home.settings()?, None));
        }
        let reservation = ports::reserve(1)?;
        let settings = Settings { ports: reservation.ports.clone(), ..self.sandbox.settings.clone() };
        pki::create(Ordered, &self.home.pki(Ordered))?;
        kubeconfig::write(&self.home.kubeconfig(), &[Access::admin(&self.home, &settings.ports, Ordered)?])?;
        settings.save(&self.home)?;
        Ok((settings, Some(reservation)))
    }
}

async fn start<'a>(cluster: &Sandbox, part: Part, log: PathBuf, slot: &'a mut Option<Child>) -> Result<&'a mut Child> {
    let Sandbox { layout, settings, nave } = cluster;
    for port in settings.ports.of(part) {
        ports::check_free(port).with_context(|| format!("the port {port} on 127.0.0.1 is not free"))?;
    }
    let probe = Probe::readiness(part, layout, &settings.ports).await?.context("the part has no probe")?;
    let child = slot.insert(Child::spawn(launch::command(part, nave, layout, settings), log)?);
    let ready = async {
        while !probe.passes().await {
            sleep(POLL).await;
        }
    };
    tokio::select! {
        error = child.exit() => return Err(error),
        ready = timeout(READY_DEADLINE, ready) => {
            ready.with_context(|| format!("{part} is not ready after {}", seconds(READY_DEADLINE)))?;
        }
    }
    Ok(child)
}
