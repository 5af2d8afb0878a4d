//! `nave order delete`.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use kube::{Api, Client, ResourceExt, api::Patch};
use nave_common::process::span;
use nave_crds::{ClusterOrder, marks};
use serde_json::json;

use crate::{api, input, output};

pub const EXAMPLES: &str = "\
When many orders are deleted at once, the hub holds back the later ones: `nave order list` shows them as DeleteHeld.

Examples:
  nave order delete dev --wait
  nave order delete dev --approve     # one that is held: remove its cluster
  nave order delete dev --orphan      # one that is held or stuck: leave its cluster as it is";

#[derive(clap::Args)]
pub struct Arguments {
    /// The ClusterOrder
    #[arg(value_parser = api::object_name)]
    name: String,
    /// Remove the cluster even if the hub would hold this deletion back
    #[arg(long)]
    approve: bool,
    /// Let go of an order that is being deleted, and leave whatever remains of its cluster
    #[arg(long, conflicts_with = "approve")]
    orphan: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Wait until nothing is left
    #[arg(long)]
    wait: bool,
    /// How long --wait lasts
    #[arg(long, default_value = "1h", value_parser = span, value_name = "DURATION", requires = "wait")]
    timeout: Duration,
}

pub async fn run(client: Client, Arguments { name, approve, orphan, yes, wait, timeout }: Arguments) -> Result<()> {
    let (orders, namespace) = (Api::<ClusterOrder>::default_namespaced(client.clone()), client.default_namespace());
    let order = api::find(&orders, &name).await?;
    let is_deleting = order.metadata.deletion_timestamp.is_some();
    // The hub would begin to remove the cluster before the mark arrives.
    ensure!(
        is_deleting || !orphan,
        "--orphan is for an order whose deletion is held or stuck, and {name} is not deleted"
    );
    let fate = if orphan { "leave what remains of its cluster" } else { "its cluster with all that is on it" };
    if !yes {
        input::confirm(&format!("delete the order {name} in {namespace}, and {fate}"))?;
    }
    let refused = || format!("cannot delete the order {name}");
    let remains = is_deleting || orders.delete(&name, &api::only(order.uid())).await.with_context(refused)?.is_left();
    if remains && (approve || orphan) {
        let decision = if orphan { marks::ORPHAN } else { marks::APPROVED };
        let patch = json!({"metadata": {"uid": order.uid(), "annotations": {marks::DELETION: decision}}});
        match orders.patch(&name, &Default::default(), &Patch::Merge(patch)).await.map_err(anyhow::Error::from) {
            Err(error) if api::code(&error) != Some(404) => return Err(error.context(refused())),
            _ => {}
        }
    }
    if orphan && let Some(left) = order.status.as_ref().and_then(|status| status.cluster_reference.as_ref()) {
        output::note(format!("What remains is in the hub's namespace {}.", left.namespace));
    }
    if remains && !wait {
        output::say(format!("Deleting the order {name} in {namespace}: `nave order list` shows how far it is."));
        return Ok(());
    }
    let mut last = String::new();
    let ended = api::watch(&orders, &name, timeout, |now| {
        let Some(now) = now.filter(|now| now.uid() == order.uid()) else { return Some(Ok(())) };
        let status = now.status?;
        let (reason, message) = super::readiness(&status);
        let is_stalled = status.observed.is_true("Stalled") && status.observed.is_true("Deleting");
        last = message.into();
        let is_decided = orphan || (approve && reason == "DeleteHeld");
        (is_stalled && !is_decided).then(|| Err(anyhow!("the order {name} stays: {message}")))
    });
    ended.await?.with_context(|| format!("the order {name} is not gone yet, and its deletion goes on: {last}"))??;
    output::say(format!("Deleted the order {name} in {namespace}."));
    Ok(())
}
