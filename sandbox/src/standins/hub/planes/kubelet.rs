//! A stand-in for an ordered cluster's kubelet and Deployment controller, which knows one Deployment: the agent's.

use std::{path::PathBuf, process::Command};

use anyhow::{Result, bail};
use k8s_openapi::jiff::Timestamp;
use nave_common::{client::dynamic, process::one_line, watch::follow_one};
use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};

use super::{
    child::{Child, RESTART_DELAY},
    pod,
};
use crate::{
    Cluster::Ordered,
    Part,
    api::Admin,
    kubeconfig::{self, Access},
    sandbox::Sandbox,
    standins::{
        conditions::{stamped, verdict},
        world::{Kind, Object, is_deleting, uid_of},
        write::Write,
    },
};

/// The Deployment's name, and its namespace's.
const AGENT: &str = "nave-agent";

pub struct Kubelet {
    pub cluster: Sandbox,
    pub admin: Admin,
    pub log: PathBuf,
}

impl Kubelet {
    pub async fn run(&self, agent: &mut Option<Child>) {
        let (sender, deployments) = watch::channel(None);
        let api = dynamic(&self.admin.client, &Kind::Deployment.resource(), AGENT);
        let follow = follow_one(api, AGENT, |deployment| drop(sender.send_replace(deployment)));
        tokio::join!(follow, self.tend(deployments, agent));
    }

    async fn tend(&self, mut deployments: watch::Receiver<Option<Object>>, agent: &mut Option<Child>) {
        // What the agent was last started from, and why it does not run.
        let (mut started, mut fault) = (None, None);
        loop {
            let deployment = deployments.borrow_and_update().clone();
            let wanted = deployment.as_ref().filter(|it| !is_deleting(it) && it.data["spec"]["replicas"] != 0);
            let wanted = wanted.map(|it| (uid_of(it).to_owned(), it.data["spec"]["template"].clone()));
            if wanted != started {
                if let Some(outdated) = agent.take() {
                    outdated.kill().await;
                }
                fault = None;
                if let Some((_, template)) = &wanted {
                    fault = self.start(&template["spec"], agent).await.err().map(|error| one_line(&error));
                }
                started = wanted;
            }
            let write = deployment.and_then(|it| status(&it, started.is_some(), fault.as_deref()));
            let is_told = match write {
                Some(write) => write.send(&self.admin.client).await.is_ok(),
                None => true,
            };
            tokio::select! {
                _ = deployments.changed() => {}
                Some(error) = async { Some(agent.as_mut()?.exit().await) } => {
                    (*agent, fault) = (None, Some(one_line(&error)));
                }
                () = sleep(RESTART_DELAY), if fault.is_some() || !is_told => started = started.filter(|_| fault.is_none()),
            }
        }
    }

    async fn start(&self, pod: &Value, agent: &mut Option<Child>) -> Result<()> {
        if let Some(obstacle) = pod::obstacle(pod) {
            bail!(obstacle);
        }
        let Sandbox { layout, settings, nave } = &self.cluster;
        let token = self.admin.token(AGENT, pod["serviceAccountName"].as_str().unwrap_or("default")).await?;
        let file = layout.part_kubeconfig(Part::Agent(Ordered));
        kubeconfig::write(&file, &[Access::by_token(layout, &settings.ports, Ordered, &token)?])?;
        let mut command = Command::new(nave);
        command.arg("agent").args(pod::arguments(pod)).envs(pod::variables(pod));
        command.arg("--kubeconfig").arg(file).args(["--health-listen", "127.0.0.1:0"]);
        *agent = Some(Child::spawn(command, self.log.clone())?);
        Ok(())
    }
}

fn status(deployment: &Object, is_wanted: bool, fault: Option<&str>) -> Option<Write> {
    let available = verdict("Available", ["MinimumReplicasAvailable", "MinimumReplicasUnavailable"], fault);
    // The API server leaves out a zero.
    let one_if = |holds: bool| holds.then_some(1);
    let runs = is_wanted && fault.is_none();
    let mut conditions = stamped(deployment, vec![available], Timestamp::now());
    conditions[0]["lastUpdateTime"] = conditions[0]["lastTransitionTime"].clone();
    let status = json!({
        "observedGeneration": deployment.metadata.generation, "conditions": conditions,
        "replicas": one_if(is_wanted), "updatedReplicas": one_if(is_wanted),
        "readyReplicas": one_if(runs), "availableReplicas": one_if(runs), "unavailableReplicas": one_if(fault.is_some()),
    });
    Write::status(Kind::Deployment, deployment, status)
}
