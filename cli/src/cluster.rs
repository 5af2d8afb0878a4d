//! `nave cluster`.

use std::{io::Write, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use nave_common::process::span;
use nave_crds::{HubGateway, WorkloadCluster, cluster::Join, gateway};
use nave_link::JoinToken;
use serde_json::json;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a new join token for a cluster's agent. It works once, and replaces any earlier token
    Token {
        /// The WorkloadCluster
        name: String,
        /// How long the token lasts, such as 10m or 24h
        #[arg(long, default_value = "1h", value_parser = span, value_name = "DURATION")]
        valid_for: Duration,
        /// Leave the hub as it is, and write the WorkloadCluster's spec.join to this file, for Git. It holds no secret
        #[arg(long, value_name = "FILE")]
        join_file: Option<PathBuf>,
    },
}

pub async fn run(client: Client, Command::Token { name, valid_for, join_file }: Command) -> Result<()> {
    let gateway = Api::<HubGateway>::all(client.clone()).get_opt(gateway::DEFAULT).await?;
    let status = gateway.and_then(|gateway| gateway.status).and_then(|status| status.address.zip(status.ca_pin));
    let (address, pin) =
        status.context("this cluster is not a hub, or its HubGateway named default has no address yet")?;
    let token = JoinToken::generate(&name, address.parse()?, &pin);
    let expires_at = Time(Timestamp::now().checked_add(valid_for).context("--valid-for is too long")?);
    let join = Join { secret_sha256: token.secret_sha256(), expires_at: expires_at.clone() };
    match join_file {
        Some(path) => {
            let cluster = Api::<WorkloadCluster>::all(client).get_opt(&name).await?;
            let is_revoked = cluster.is_some_and(|cluster| cluster.spec.revoked == Some(true));
            ensure!(!is_revoked, "cluster {name} is revoked, so no token would work: first remove its spec.revoked");
            std::fs::write(&path, manifest(&name, &join))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        None => store(client, &name, join).await?,
    }
    writeln!(std::io::stdout(), "{}", token.reveal())?;
    eprintln!(
        "It works once, until {:.0}. On the cluster, put it in the Secret nave-agent/nave-agent-join, under the key token.",
        expires_at.0
    );
    Ok(())
}

/// JSON is YAML, and quotes whatever needs it.
fn manifest(name: &str, join: &Join) -> String {
    let (name, join) = (json!(name), json!(join));
    format!("apiVersion: nave.dev/v1alpha1\nkind: WorkloadCluster\nmetadata:\n  name: {name}\nspec:\n  join: {join}\n")
}

async fn store(client: Client, name: &str, join: Join) -> Result<()> {
    let clusters = Api::<WorkloadCluster>::all(client);
    let cluster = clusters
        .get_opt(name)
        .await?
        .with_context(|| format!("there is no WorkloadCluster {name}: create it first"))?;
    let mut spec = json!({"join": join});
    if cluster.spec.revoked == Some(true) {
        // Lifting the revocation must not bring back a key that no controller has erased yet.
        spec["revoked"] = json!(null);
        spec["identity"] = json!(cluster.spec.identity.map(|_| json!({"keySha256": null})));
    }
    clusters.patch(name, &PatchParams::default(), &Patch::Merge(json!({"spec": spec}))).await?;
    Ok(())
}
