//! `nave template`.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, ResourceExt};
use nave_crds::{
    ClusterTemplate,
    template::{CATALOGUE, Offer, Parameter, is_alias},
};
use serde_json::json;

use crate::{
    api,
    output::{self, List, Output, Scope, Table},
};

const EXAMPLES: &str = "\
Examples:
  nave template list -n team-a
  nave template list vsphere-standalone
  nave template list -A               # all that exist, for a lead";

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the templates that are granted to a namespace, with their parameters
    #[command(after_help = EXAMPLES)]
    List {
        /// Only the one with this name or alias
        name: Option<String>,
        #[command(flatten)]
        scope: Scope,
        #[command(flatten)]
        output: Output,
    },
}

pub async fn run(client: Client, Command::List { name, scope, output }: Command) -> Result<()> {
    let (mut offers, place) = match scope.all_namespaces {
        true => (all(&client).await.context("cannot list the templates")?, "on this hub".to_owned()),
        false => (granted(&client).await?, format!("granted to namespace {}", client.default_namespace())),
    };
    if let Some(name) = &name {
        offers.retain(|offer| offer.name == *name || is_alias(&offer.aliases, name));
        ensure!(!offers.is_empty(), "there is no template {name} {place}");
    }
    if let Some(syntax) = output.syntax() {
        return output::print(&List::whole(syntax, &offers)?);
    }
    if offers.is_empty() {
        output::note(format!("There is no template {place}. A platform lead names them in an AccessGrant."));
        return Ok(());
    }
    output::print(&tables(&offers, output.is_wide()))
}

pub async fn granted(client: &Client) -> Result<Vec<Offer>> {
    let catalogue = Api::<ConfigMap>::default_namespaced(client.clone()).get_opt(CATALOGUE).await;
    let entries =
        catalogue.context("cannot read this namespace's templates")?.and_then(|it| it.data).unwrap_or_default();
    let offers = entries.values().map(|text| serde_json::from_str(text)).collect::<Result<_, _>>();
    offers.with_context(|| format!("the ConfigMap {CATALOGUE} has been edited: delete it, and the hub makes it again"))
}

async fn all(client: &Client) -> Result<Vec<Offer>> {
    let offer = |template: &ClusterTemplate| {
        let revision = template.status.as_ref().and_then(|status| status.revision.as_deref());
        Offer::of(&template.name_any(), revision.unwrap_or_default(), &template.spec)
    };
    Ok(api::list(&Api::all(client.clone()), Default::default()).await?.iter().map(offer).collect())
}

fn tables(offers: &[Offer], is_wide: bool) -> String {
    let headings = ["NAME", "PROVIDER", "BUILDS", "CLASSES", "REVISION", "ALIASES", "DESCRIPTION"];
    let mut templates = Table::new(&headings.map(|it| (it, is_wide || !["REVISION", "ALIASES"].contains(&it))));
    let headings = ["TEMPLATE", "PARAMETER", "TYPE", "DEFAULT", "TAKES", "DESCRIPTION"];
    let mut parameters = Table::new(&headings.map(|it| (it, true)));
    for offer in offers {
        let provider = offer.provider.map(|it| it.to_string()).unwrap_or_default();
        let (classes, aliases) = (offer.resource_classes.join(","), offer.aliases.join(","));
        let description = offer.description.clone().unwrap_or_default();
        templates.add([&offer.name, &provider, &offer.builds, &classes, &offer.revision, &aliases, &description]);
        offer.parameters.iter().for_each(|parameter| parameters.add(row(&offer.name, parameter)));
    }
    match offers.iter().all(|offer| offer.parameters.is_empty()) {
        true => templates.take(),
        false => format!("{}\n{}", templates.take(), parameters.take()),
    }
}

fn row(template: &str, parameter: &Parameter) -> [String; 6] {
    let text = |value: &serde_json::Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let bound = |bound: Option<i64>| bound.map(|it| it.to_string()).unwrap_or_default();
    let range = parameter
        .minimum
        .or(parameter.maximum)
        .map(|_| format!("{}..{}", bound(parameter.minimum), bound(parameter.maximum)));
    [
        template.into(),
        parameter.name.clone(),
        text(&json!(parameter.kind)),
        if parameter.required { "(required)".into() } else { parameter.default.as_ref().map(text).unwrap_or_default() },
        range.unwrap_or_else(|| parameter.choices.join(",")),
        parameter.description.clone().unwrap_or_default(),
    ]
}
