//! `nave cluster`.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::Time,
    jiff::{SignedDuration, Timestamp},
};
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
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
        #[arg(long, default_value = "1h", value_name = "DURATION")]
        valid_for: SignedDuration,
    },
}

pub async fn run(client: Client, Command::Token { name, valid_for }: Command) -> Result<()> {
    ensure!(valid_for.is_positive(), "--valid-for must be more than nothing");
    let gateway = Api::<HubGateway>::all(client.clone()).get_opt(gateway::DEFAULT).await?;
    let status = gateway.and_then(|gateway| gateway.status).and_then(|status| status.address.zip(status.ca_pin));
    let (address, pin) = status.context("the hub has no HubGateway named default with an address in its status")?;
    let clusters = Api::<WorkloadCluster>::all(client);
    let cluster = clusters
        .get_opt(&name)
        .await?
        .with_context(|| format!("there is no WorkloadCluster {name}: create it first"))?;

    let token = JoinToken::generate(&name, address.parse()?, &pin);
    let expires_at = Time(Timestamp::now().checked_add(valid_for).context("--valid-for is too long")?);
    let mut spec = json!({"join": Join { secret_sha256: token.secret_sha256(), expires_at: expires_at.clone() }});
    if cluster.spec.revoked == Some(true) {
        // Lifting the revocation must not bring back a key that no controller has erased yet.
        spec["revoked"] = json!(null);
        spec["identity"] = json!(cluster.spec.identity.map(|_| json!({"keySha256": null})));
    }
    clusters.patch(&name, &PatchParams::default(), &Patch::Merge(json!({"spec": spec}))).await?;
    writeln!(std::io::stdout(), "{}", token.reveal())?;
    eprintln!(
        "It works once, until {:.0}. On the cluster, put it in the Secret nave-agent/nave-agent-join, under the key token.",
        expires_at.0
    );
    Ok(())
}
