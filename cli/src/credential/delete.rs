//! `nave credential delete`.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, ensure};
use kube::{Api, Client, ResourceExt};
use nave_common::process::shutdown_signal;
use nave_crds::{Credential, cluster::CloudState};

use super::{
    grant,
    secrets::{self, Secrets},
};
use crate::{api, input, output};

/// How long the controller gets to remove what it made for the credential.
const PATIENCE: Duration = Duration::from_secs(60);

pub const EXAMPLES: &str = "\
The hub refuses while a cluster or an order uses it. Secrets that were made by hand stay, and so does the account in
the cloud.

Examples:
  nave credential delete aws-dev
  nave credential delete vcenter -n nave-system --yes";

#[derive(clap::Args)]
pub struct Arguments {
    /// The Credential
    #[arg(value_parser = api::object_name)]
    name: String,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Change nothing, and say what would go and whether the hub would allow it
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(client: Client, Arguments { name, yes, dry_run }: Arguments) -> Result<()> {
    let (credentials, namespace) = (Api::<Credential>::default_namespaced(client.clone()), client.default_namespace());
    let credential = api::find(&credentials, &name).await?;
    ensure!(
        !credential.spec.is_granted_copy(),
        "{name} is a lead's credential that is granted here: a lead withdraws it with \
         `nave credential grant {name} --to-namespace {namespace} --withdraw`"
    );
    let holders = credential.status.iter().flat_map(|status| &status.clusters);
    for holder in holders.filter(|holder| holder.state == CloudState::Withdrawing) {
        output::warn(format!(
            "the cluster {} has not confirmed the withdrawal, and holds the key until it is back: revoke the account \
             in the cloud",
            holder.name
        ));
    }
    let mut doomed = unshared(&credentials, &credential).await?;
    let with: String = doomed.keys().map(|secret| format!(" and the Secret {secret}")).collect();
    let action = format!("delete the credential {name}{with} in {namespace}");
    let refused = || format!("cannot delete the credential {name}");
    if dry_run {
        credentials.delete(&name, &api::only(credential.uid()).dry_run()).await.with_context(refused)?;
        output::say(format!("This would {action}."));
        return Ok(());
    }
    if !yes {
        input::confirm(&action)?;
    }

    // Only the Credential knows its Secrets, so a first Ctrl-C does not come between them.
    shutdown_signal()?;
    let deleted = credentials.delete(&name, &api::only(credential.uid())).await.with_context(refused)?;
    if deleted.is_left() {
        let is_gone = |now: Option<Credential>| now.is_none_or(|now| now.uid() != credential.uid()).then_some(());
        api::watch(&credentials, &name, PATIENCE, is_gone).await?.with_context(|| {
            format!("the hub's controller has not let go of {name} yet, so no Secret was deleted: try again")
        })?;
    }
    output::say(format!("Deleted the credential {name} in {namespace}."));

    let still_unshared = unshared(&credentials, &credential).await?;
    doomed.retain(|secret, _| still_unshared.contains_key(secret));
    let (secrets, mut failure) = (Secrets::of(&client, &name), Ok(()));
    for (secret, uid) in &doomed {
        match secrets.delete(secret, uid).await {
            Ok(true) => output::say(format!("Deleted the Secret {secret}.")),
            Ok(false) => output::note(format!(
                "The Secret {secret} that was made for it is gone already. Any other of that name stays."
            )),
            Err(error) => failure = Err(error).context(format!("the Secret {secret} is left, so delete it yourself")),
        }
    }
    let made = secrets::made_for(&credential);
    for secret in credential.spec.secret_names().filter(|secret| !doomed.contains_key(*secret)) {
        let reason = if made.contains_key(secret) { "another credential names it" } else { "nave did not make it" };
        output::note(format!("The Secret {secret} stays: {reason}."));
    }
    for grant in grant::listing(&client, namespace, &name).await?.iter().flatten().map(ResourceExt::name_any) {
        output::warn(format!(
            "the grant {grant} would cover a new credential of this name: \
             `nave credential grant {name} --name {grant} --withdraw` ends that"
        ));
    }
    failure
}

/// The Secrets that were made for it and that no other Credential names, with their UIDs.
async fn unshared(credentials: &Api<Credential>, own: &Credential) -> Result<BTreeMap<String, String>> {
    let mut made = secrets::made_for(own);
    if !made.is_empty() {
        let all = api::list(credentials, Default::default()).await.context("cannot tell who else uses its Secrets")?;
        for other in all.iter().filter(|other| other.uid() != own.uid()) {
            // An identity's Secret shows only in status.
            let read = other.status.iter().flat_map(|status| &status.secrets);
            let read = read.filter(|read| Some(&read.namespace) == own.metadata.namespace.as_ref());
            for secret in other.spec.secret_names().chain(read.map(|read| read.name.as_str())) {
                made.remove(secret);
            }
        }
    }
    Ok(made)
}
