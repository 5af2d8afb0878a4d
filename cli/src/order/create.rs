//! `nave order create`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use kube::{Api, Client, ResourceExt, api::PostParams};
use nave_common::process::span;
use nave_crds::{
    ClusterOrder, marks,
    order::{ClusterNetwork, ClusterOrderSpec, NodeRequest},
    template::{Offer, ParameterType, is_alias},
};
use serde_json::{Map, Value, json};

use crate::{
    api, input,
    output::{self, DryRun},
    template,
};

pub const EXAMPLES: &str = "\
`nave template list` shows your templates and their parameters, and `nave credential list` your credentials.

Examples:
  nave order create dev --template vsphere-standalone --credential vcenter -p vsphere.datacenter=dc1 --wait
  nave order create lab --template ocp-kubevirt --nodes medium=3 --pull-secret-file pull-secret.json";

#[derive(clap::Args)]
pub struct Arguments {
    /// The ClusterOrder
    #[arg(value_parser = api::object_name)]
    name: String,
    /// The name or an alias of a template
    #[arg(short, long, value_name = "NAME")]
    template: String,
    /// The credential, for a template that names a provider
    #[arg(short, long, value_name = "NAME", value_parser = api::object_name)]
    credential: Option<String>,
    /// One of the template's parameters. A list or an object is written as JSON. May be repeated
    #[arg(short, long = "parameter", value_name = "NAME=VALUE")]
    parameters: Vec<String>,
    /// More of them, as an object in JSON or YAML
    #[arg(long, value_name = "FILE")]
    parameters_file: Option<PathBuf>,
    /// Workers of one class. May be repeated [default: the template's]
    #[arg(long, value_name = "CLASS=COUNT", value_parser = node_request)]
    nodes: Vec<NodeRequest>,
    /// The .dockerconfigjson for OpenShift's images. Whoever can read the order can read it
    #[arg(long, value_name = "FILE")]
    pull_secret_file: Option<PathBuf>,
    /// A public SSH key for the nodes
    #[arg(long, value_name = "FILE")]
    ssh_key_file: Option<PathBuf>,
    /// The OpenShift release [default: the template's]
    #[arg(long, value_name = "IMAGE")]
    release_image: Option<String>,
    /// The range of its pods
    #[arg(long, value_name = "CIDR")]
    pod_cidr: Option<String>,
    /// The range of its services
    #[arg(long, value_name = "CIDR")]
    service_cidr: Option<String>,
    /// Who may read its kubeconfig: a user, or group:NAME. May be repeated [default: you]
    #[arg(long = "admin", value_name = "NAME")]
    admins: Vec<String>,
    /// The Tenant, in a namespace that has several
    #[arg(long, value_name = "NAME", value_parser = api::object_name)]
    tenant: Option<String>,
    /// Wait until it is ready, has joined the hub and has its cloud Secrets
    #[arg(long, conflicts_with = "dry_run")]
    wait: bool,
    /// How long --wait lasts
    #[arg(long, default_value = "1h", value_parser = span, value_name = "DURATION", requires = "wait")]
    timeout: Duration,
    #[command(flatten)]
    dry_run: DryRun,
}

fn node_request(text: &str) -> Result<NodeRequest> {
    let (class, count) = text.split_once('=').context("write it like small=3")?;
    Ok(NodeRequest { resource_class: class.into(), number_of_nodes: count.parse::<u16>().context("its count")?.into() })
}

pub async fn run(client: Client, arguments: Arguments) -> Result<()> {
    let (name, id) = (&arguments.name, &arguments.template);
    let offers = template::granted(&client).await?;
    let offer = offers.iter().find(|it| it.name == *id).or(offers.iter().find(|it| is_alias(&it.aliases, id)));
    // The hub would take the order and wait for the template, and an order's template cannot be changed.
    let offer = offer.with_context(|| {
        let names: Vec<_> = offers.iter().map(|offer| offer.name.as_str()).collect();
        let names = if names.is_empty() { "none".into() } else { names.join(", ") };
        format!("no template {id} is granted to namespace {}, which has {names}", client.default_namespace())
    })?;
    let files = [&arguments.parameters_file, &arguments.pull_secret_file, &arguments.ssh_key_file];
    let from_stdin = files.iter().filter(|path| path.as_deref().is_some_and(input::is_stdin));
    ensure!(from_stdin.count() <= 1, "only one file can be standard input");
    let [parameters_file, pull_secret, ssh_key] = files.map(|path| path.as_deref().map(input::text).transpose());
    let parameters = parameters(offer, parameters_file?, &arguments.parameters)?;
    let network = ClusterNetwork { pod_cidr: arguments.pod_cidr, service_cidr: arguments.service_cidr };
    let spec = ClusterOrderSpec {
        template_id: id.clone(),
        template_parameters: (!parameters.is_empty()).then(|| json!(parameters).to_string()),
        credential: arguments.credential,
        admins: Some(arguments.admins).filter(|admins| !admins.is_empty()),
        node_requests: arguments.nodes,
        pull_secret: pull_secret?.map(|text| text.trim().into()),
        ssh_public_key: ssh_key?.map(|text| text.trim().into()),
        release_image: arguments.release_image,
        network: Some(network).filter(|network| *network != ClusterNetwork::default()),
        ..Default::default()
    };
    let mut order = ClusterOrder::new(name, spec);
    order.annotations_mut().extend(arguments.tenant.map(|tenant| (marks::TENANT.into(), tenant)));

    let (orders, syntax) = (Api::<ClusterOrder>::default_namespaced(client.clone()), arguments.dry_run.syntax());
    let params = PostParams { dry_run: syntax.is_some(), ..Default::default() };
    let stored = orders.create(&params, &order).await.with_context(|| format!("cannot order {name}"))?;
    if let Some(syntax) = syntax {
        return output::print(&syntax.render(&super::printable(stored))?);
    }
    output::say(format!("Ordered the cluster {name} in {}.", client.default_namespace()));
    if arguments.wait {
        wait(&orders, name, arguments.timeout).await?;
        output::say(format!("It is ready: `nave order kubeconfig {name}` prints its kubeconfig."));
    }
    Ok(())
}

/// The template's types decide how an argument is read, so `name=007` stays text.
fn parameters(offer: &Offer, file: Option<String>, arguments: &[String]) -> Result<Map<String, Value>> {
    // The parser's own error would quote the file.
    let parse =
        |text: String| serde_saphyr::from_str_with_options(&text, serde_saphyr::options! { strict_booleans: true });
    let fields: Option<Option<Map<String, Value>>> = file.map_or(Some(None), |text| parse(text).ok());
    let mut fields = fields.context("--parameters-file must hold one object, in JSON or YAML")?.unwrap_or_default();
    for argument in arguments {
        let (name, text) = argument.split_once('=').context("write a parameter like workersNumber=3")?;
        let value = match offer.parameters.iter().find(|it| it.name == name).map(|it| it.kind) {
            None | Some(ParameterType::String) => json!(text),
            // The hub says what it should have been.
            Some(_) => serde_json::from_str(text).unwrap_or(json!(text)),
        };
        ensure!(fields.insert(name.into(), value).is_none(), "the parameter {name} is given twice");
    }
    Ok(fields)
}

async fn wait(orders: &Api<ClusterOrder>, name: &str, limit: Duration) -> Result<()> {
    let mut last = String::new();
    let ended = api::watch(orders, name, limit, |order| {
        let Some(order) = order.filter(|it| it.metadata.deletion_timestamp.is_none()) else {
            return Some(Err(anyhow!("the order {name} was deleted")));
        };
        let observed = order.status?.observed;
        let steps = ["Ready", "AgentConnected", "CloudSecretsDelivered"].map(|step| observed.condition(step));
        let Some(open) = steps.into_iter().flatten().find(|step| step.status != "True") else {
            return observed.is_true("Ready").then_some(Ok(()));
        };
        if observed.is_true("Stalled") {
            return Some(Err(anyhow!("the order {name} stays, and is stalled: {}", open.message)));
        }
        if std::mem::replace(&mut last, open.message.clone()) != open.message {
            output::note(format!("{}: {}", open.reason, open.message));
        }
        None
    });
    ended.await?.with_context(|| format!("the order {name} is not done yet, and goes on: {last}"))?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_argument_is_read_as_its_parameter_s_type() {
        let declared =
            json!([{"name": "code"}, {"name": "workers", "type": "integer"}, {"name": "dns", "type": "array"}]);
        let offer = serde_json::from_value(json!({"parameters": declared})).unwrap();
        let arguments = ["code=007=x", "workers=3", "dns=[\"a\"]"].map(String::from);
        let read = parameters(&offer, Some("zone: no\n".into()), &arguments).unwrap();
        assert_eq!(json!(read), json!({"code": "007=x", "workers": 3, "dns": ["a"], "zone": "no"}));
        assert!(parameters(&offer, Some("workers: 1".into()), &arguments).unwrap_err().to_string().contains("twice"));
        assert!(!parameters(&offer, Some("a: [MARK".into()), &[]).unwrap_err().to_string().contains("MARK"));
    }
}
