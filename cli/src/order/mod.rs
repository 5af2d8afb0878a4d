//! `nave order`.

mod create;
mod delete;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, ResourceExt};
use nave_common::client::refusal_code;
use nave_crds::{ClusterOrder, order::ClusterOrderStatus};
use serde_json::{Value, json};

use crate::{
    api,
    output::{self, List, Output, Scope, Table},
};

const HIDDEN: &str = "(hidden)";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Order a cluster from a template
    #[command(after_help = create::EXAMPLES)]
    Create(Box<create::Arguments>),
    /// List the orders of a namespace
    List {
        #[command(flatten)]
        scope: Scope,
        #[command(flatten)]
        output: Output,
    },
    /// Print the administrator's kubeconfig of an ordered cluster
    #[command(after_help = "Example:\n  (umask 077; nave order kubeconfig dev > dev.kubeconfig)")]
    Kubeconfig {
        /// The ClusterOrder
        #[arg(value_parser = api::object_name)]
        name: String,
    },
    /// Delete an order, and its cluster with all that is on it
    #[command(after_help = delete::EXAMPLES)]
    Delete(delete::Arguments),
}

pub async fn run(client: Client, command: Command) -> Result<()> {
    match command {
        Command::Create(arguments) => create::run(client, *arguments).await,
        Command::List { scope, output } => list(client, scope, output).await,
        Command::Kubeconfig { name } => kubeconfig(client, &name).await,
        Command::Delete(arguments) => delete::run(client, arguments).await,
    }
}

/// The reason and the message of `Ready`.
fn readiness(status: &ClusterOrderStatus) -> (&str, &str) {
    status.observed.condition("Ready").map_or(("", "the hub has not looked at it yet"), |it| (&it.reason, &it.message))
}

/// The order without its pull secret, wherever that may be.
fn printable(mut order: ClusterOrder) -> ClusterOrder {
    order.metadata.managed_fields = None;
    order.annotations_mut().remove("kubectl.kubernetes.io/last-applied-configuration");
    order.spec.pull_secret = order.spec.pull_secret.map(|_| HIDDEN.into());
    let parameters = order.spec.template_parameters.as_deref().and_then(|text| serde_json::from_str(text).ok());
    if let Some(Value::Object(mut fields)) = parameters {
        let is_secret = |value: &Value| value.as_str().is_some_and(|text| text.contains("\"auths\""));
        fields.values_mut().filter(|value| is_secret(value)).for_each(|value| *value = json!(HIDDEN));
        order.spec.template_parameters = Some(json!(fields).to_string());
    }
    order
}

async fn list(client: Client, scope: Scope, output: Output) -> Result<()> {
    let (orders, place) = match scope.all_namespaces {
        true => (Api::<ClusterOrder>::all(client), "any namespace".into()),
        false => (Api::default_namespaced(client.clone()), format!("namespace {}", client.default_namespace())),
    };
    let orders = api::list(&orders, Default::default()).await.context("cannot list the orders")?;
    if let Some(syntax) = output.syntax() {
        return output::print(&List::whole(syntax, &Vec::from_iter(orders.into_iter().map(printable)))?);
    }
    if orders.is_empty() {
        output::note(format!("There is no order in {place}."));
        return Ok(());
    }
    let always = ["NAME", "TEMPLATE", "PHASE", "REASON", "NODES", "CREDENTIAL", "AGENT"].map(|heading| (heading, true));
    let wide = ["VERSION", "NEW-REVISION", "API", "MESSAGE"].map(|heading| (heading, output.is_wide()));
    let mut table = Table::new(&[&[("NAMESPACE", scope.all_namespaces)][..], &always, &wide].concat());
    orders.iter().for_each(|order| table.add(row(order)));
    output::print(&table.take())
}

fn row(order: &ClusterOrder) -> [String; 12] {
    let status = order.status.clone().unwrap_or_default();
    let (reason, message) = if status.observed.is_true("Ready") { ("", "") } else { readiness(&status) };
    let nodes = status.node_requests.iter().map(|it| format!("{}={}", it.resource_class, it.number_of_nodes));
    let state = status.credential_state.map(|state| format!(":{state:?}")).unwrap_or_default();
    let agent = status.observed.condition("AgentConnected");
    [
        order.namespace().unwrap_or_default(),
        order.name_any(),
        order.spec.template_id.clone(),
        status.phase.map(|phase| format!("{phase:?}")).unwrap_or_default(),
        reason.into(),
        nodes.collect::<Vec<_>>().join(","),
        order.spec.credential.as_ref().map(|name| format!("{name}{state}")).unwrap_or_default(),
        agent.map_or("", |it| if it.status == "True" { "Connected" } else { &it.reason }).into(),
        status.version.clone().unwrap_or_default(),
        status.available_template_revision.clone().unwrap_or_default(),
        status.api_endpoint.clone().unwrap_or_default(),
        message.into(),
    ]
}

async fn kubeconfig(client: Client, name: &str) -> Result<()> {
    let status =
        api::find(&Api::<ClusterOrder>::default_namespaced(client.clone()), name).await?.status.unwrap_or_default();
    let early = || format!("the cluster {name} has no kubeconfig yet: {}", readiness(&status).1);
    let (home, place) = status.cluster_reference.as_ref().zip(status.kubeconfig_secret.as_ref()).with_context(early)?;
    let secrets = Api::<Secret>::namespaced(client, &api::object_name(&home.namespace)?);
    let secret = match secrets.get_opt(&api::object_name(&place.name)?).await {
        Err(error) if refusal_code(&error) == Some(403) => {
            bail!("only those in spec.admins of the order {name} may read its kubeconfig, and you are not among them")
        }
        found => found?,
    };
    let text = secret.and_then(|secret| secret.data?.remove(&place.key)).with_context(early)?;
    output::print(&String::from_utf8_lossy(&text.0))
}
