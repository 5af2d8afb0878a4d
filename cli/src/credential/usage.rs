//! `nave credential usage`.

use std::collections::BTreeSet;

use anyhow::Result;
use kube::{Api, Client, ResourceExt};
use nave_crds::{
    AccessGrant, Credential, WorkloadCluster,
    cluster::{CloudState, Held},
    credential::{CredentialState, CredentialStatus, LEADS_NAMESPACE},
};
use serde::Serialize;

use super::{grant, state};
use crate::{
    api,
    output::{self, Output, Table, count},
};

pub const EXAMPLES: &str = "\
A cluster's revision is the last one that it has confirmed. Once none is behind, the old password can go.

Examples:
  nave credential usage vcenter -n nave-system
  nave credential usage aws-dev -o json";

#[derive(clap::Args)]
pub struct Arguments {
    /// The Credential
    #[arg(value_parser = api::object_name)]
    name: String,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Usage {
    namespace: String,
    name: String,
    state: Option<CredentialState>,
    /// Why it is Invalid.
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    revision: Option<i64>,
    /// None where the user cannot know.
    cluster_count: Option<i64>,
    clusters_behind: Option<i64>,
    clusters: Vec<User>,
    /// None where the user may not see them.
    grants: Option<Vec<AccessGrant>>,
}

#[derive(Serialize)]
struct User {
    name: String,
    state: Option<CloudState>,
    revision: Option<i64>,
    #[serde(skip_serializing_if = "String::is_empty")]
    message: String,
}

pub async fn run(client: Client, Arguments { name, output }: Arguments) -> Result<()> {
    let namespace = client.default_namespace().to_owned();
    let credential = api::find(&Api::<Credential>::default_namespaced(client.clone()), &name).await?;
    let (status, is_copy) = (credential.status.clone().unwrap_or_default(), credential.spec.is_granted_copy());
    let source = if is_copy { LEADS_NAMESPACE } else { &namespace };

    let mut through = BTreeSet::from([namespace.clone()]);
    if namespace == LEADS_NAMESPACE {
        let named = api::named(&name);
        let all = api::list_if_allowed(&Api::<Credential>::all(client.clone()), named).await?;
        through.extend(
            all.iter().flatten().filter(|other| other.spec.is_granted_copy()).filter_map(Credential::namespace),
        );
    }
    let wanted = Wanted { name: &name, source, through, is_copy };
    let (clusters, cluster_count) = match api::list_if_allowed(&Api::all(client.clone()), Default::default()).await? {
        Some(all) => {
            let users: Vec<User> = all.iter().filter_map(|cluster| wanted.user(cluster)).collect();
            let number = users.len() as i64;
            (users, Some(number))
        }
        None => (from_status(&status), status.cluster_count.or((!is_copy).then_some(0))),
    };
    let mut grants = grant::listing(&client, source, &name).await?;
    grants.iter_mut().flatten().for_each(|grant| grant.metadata.managed_fields = None);
    let message = state::is_invalid(&status).then(|| state::message(&status).to_owned());
    let CredentialStatus { state, revision, clusters_behind, .. } = status;
    let usage = Usage { namespace, name, state, message, revision, cluster_count, clusters_behind, clusters, grants };
    output::print(&match output.syntax() {
        Some(syntax) => syntax.render(&usage)?,
        None => text(&usage, &status, output.is_wide()),
    })
}

struct Wanted<'a> {
    name: &'a str,
    /// The namespace that holds its material.
    source: &'a str,
    /// The namespaces in which its name means it.
    through: BTreeSet<String>,
    /// The sign of a grant stands only for its own namespace's use.
    is_copy: bool,
}

impl Wanted<'_> {
    /// A cluster that asks for the credential, or still holds it.
    fn user(&self, cluster: &WorkloadCluster) -> Option<User> {
        let cloud = cluster.status.as_ref().and_then(|status| status.cloud.as_ref());
        let is_ours = |held: &&Held| {
            (held.source_namespace == self.source && held.credential.name == self.name)
                && (!self.is_copy || self.through.contains(&held.credential.namespace))
        };
        let held = cluster.holdings().find(is_ours);
        let asked = cluster.spec.cloud.as_ref().map(|cloud| &cloud.credential);
        let asks = asked.is_some_and(|asked| asked.name == self.name && self.through.contains(&asked.namespace));
        let condition = cluster.status.as_ref().and_then(|status| status.observed.condition("CloudSecretsDelivered"));
        (asks || held.is_some()).then(|| User {
            name: cluster.name_any(),
            state: cloud.map(|cloud| cloud.state),
            revision: held.and_then(|held| held.revision),
            message: condition.map(|condition| condition.message.clone()).unwrap_or_default(),
        })
    }
}

fn from_status(status: &CredentialStatus) -> Vec<User> {
    let holders = status.clusters.iter().cloned();
    holders
        .map(|holder| User {
            name: holder.name,
            state: Some(holder.state),
            revision: holder.revision,
            message: String::new(),
        })
        .collect()
}

fn text(usage: &Usage, status: &CredentialStatus, is_wide: bool) -> String {
    let mut text = format!("{}/{} is {}.", usage.namespace, usage.name, state::summary(status));
    text.extend(usage.revision.map(|revision| format!(" It is at revision {revision}.")));
    text.extend(usage.message.as_ref().map(|message| format!("\nThe cause: {}", output::printable(message))));
    text += &match (usage.cluster_count, usage.clusters_behind) {
        (None, _) => "\nIt is a lead's credential, and only a lead can see its clusters.\n".into(),
        (Some(0), _) => "\nNo cluster uses it.\n".into(),
        (Some(all), Some(behind)) => format!("\nIt is used by {}, with {behind} behind.\n", count(all, "cluster")),
        (Some(all), None) => format!("\nIt is used by {}.\n", count(all, "cluster")),
    };
    if !usage.clusters.is_empty() {
        let mut table = Table::new(&[("CLUSTER", true), ("STATE", true), ("REVISION", true), ("MESSAGE", is_wide)]);
        for user in &usage.clusters {
            table.add([&user.name, &state::word(user.state), &state::word(user.revision), &user.message]);
        }
        text += &format!("\n{}", table.take());
        let unseen = usage.cluster_count.unwrap_or_default() - usage.clusters.len() as i64;
        text.extend((unseen > 0).then(|| format!("and {unseen} more, which only a lead can list\n")));
    }
    match usage.grants.as_deref() {
        None => {}
        Some([]) => text += "It is granted to nobody.\n",
        Some(grants) => text += &format!("\n{}", grant::table(grants, is_wide)),
    }
    text
}
