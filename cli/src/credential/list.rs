//! `nave credential list`.

use anyhow::{Context, Result};
use kube::{Api, Client, ResourceExt};
use nave_crds::Credential;

use super::state;
use crate::{
    api,
    output::{self, List, Output, Scope, Table},
};

pub const EXAMPLES: &str = "\
Examples:
  nave credential list -n team-a
  nave credential list -A -o wide";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    output: Output,
}

pub async fn run(client: Client, Arguments { scope, output }: Arguments) -> Result<()> {
    let (credentials, place) = match scope.all_namespaces {
        true => (Api::<Credential>::all(client), "any namespace".into()),
        false => (Api::default_namespaced(client.clone()), format!("namespace {}", client.default_namespace())),
    };
    let credentials = api::list(&credentials, Default::default()).await.context("cannot list the credentials")?;
    if let Some(syntax) = output.syntax() {
        return output::print(&List::whole(syntax, &credentials)?);
    }
    if credentials.is_empty() {
        output::note(format!("There is no credential in {place}."));
        return Ok(());
    }
    let always = ["NAME", "PROVIDER", "STATE", "EXPIRES", "SOURCE"].map(|heading| (heading, true));
    let wide = ["REVISION", "CLUSTERS", "MESSAGE"].map(|heading| (heading, output.is_wide()));
    let mut table = Table::new(&[&[("NAMESPACE", scope.all_namespaces)][..], &always, &wide].concat());
    credentials.iter().for_each(|credential| table.add(row(credential)));
    output::print(&table.take())
}

fn row(credential: &Credential) -> [String; 9] {
    let status = credential.status.clone().unwrap_or_default();
    let behind = status.clusters_behind.filter(|number| *number > 0).map(|number| format!(" ({number} behind)"));
    [
        credential.namespace().unwrap_or_default(),
        credential.name_any(),
        credential.spec.provider.to_string(),
        state::word(status.state),
        state::expiry(&status).unwrap_or_default(),
        state::word(status.source),
        state::word(status.revision),
        state::word(status.cluster_count) + &behind.unwrap_or_default(),
        state::message(&status).into(),
    ]
}
