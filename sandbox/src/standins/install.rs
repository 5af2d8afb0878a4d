//! Makes an empty cluster look like one with the projects that the stand-ins play. Every step can be repeated.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::try_join_all;
use k8s_openapi::jiff::Timestamp;
use kube::{
    Api, Client,
    api::{ApiResource, GroupVersionKind, Patch, PatchParams},
};
use nave_common::{backoff::Backoff, client::dynamic};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    api::{GROUP_VERSION, admission},
    conditions::condition,
    crds,
    json::{items, text},
    ovn::network::PRIMARY_LABEL,
    world::{Kind, Object},
    write::MANAGER,
};

const FIXTURES: &str = include_str!("fixtures.yaml");
const NODES: u8 = 3;
/// How long the API server may take to act on a CRD, webhook or policy.
const EFFECT_DEADLINE: Duration = Duration::from_secs(60);

/// The CRDs, and the objects that exist before any VM does.
pub async fn cluster(client: &Client, name: &str, kubelet_port: u16) -> Result<()> {
    let (custom, built_in): (Vec<_>, Vec<_>) = nave_deploy::objects(FIXTURES)?
        .into_iter()
        .partition(|object| ["KubeVirt", "NetworkAttachmentDefinition"].contains(&text(&object["kind"])));
    let built_in = async {
        for object in &built_in {
            apply(client, object).await?;
        }
        try_join_all((0..NODES).map(|index| node(client, name, index, kubelet_port))).await
    };
    tokio::try_join!(built_in, kinds(client, crds::WORKLOAD))?;
    try_join_all(custom.iter().map(|object| apply(client, object))).await?;
    let deployed =
        json!({"status": {"phase": "Deployed", "conditions": [condition("Available", true, "StandIn", "")]}});
    let settings = dynamic(client, &Kind::KubeVirt.resource(), "kubevirt");
    settings.patch_status("kubevirt", &merging(), &Patch::Merge(deployed)).await?;
    Ok(())
}

/// Gives the hub the identity kinds of Cluster API's providers, the namespaces where two of them look for Secrets, and
/// the one where the template `ocp-small` looks for hosts.
pub async fn identities(client: &Client) -> Result<()> {
    for name in ["capa-system", "capv-system", "hardware-inventory"] {
        apply(client, &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).await?;
    }
    kinds(client, crds::IDENTITIES).await
}

/// The hub's other kinds, and the identity that the AWS provider makes for itself.
pub async fn hub(client: &Client) -> Result<()> {
    let own = json!({
        "apiVersion": Kind::AwsControllerIdentity.resource().api_version, "kind": "AWSClusterControllerIdentity",
        "metadata": {"name": "default"}, "spec": {"allowedNamespaces": {}},
    });
    tokio::try_join!(kinds(client, crds::HUB), apply(client, &own)).map(drop)
}

async fn kinds(client: &Client, minimal: &str) -> Result<()> {
    try_join_all(crds::load(minimal).await?.iter().map(|crd| define(client, crd))).await.map(drop)
}

async fn define(client: &Client, crd: &Value) -> Result<()> {
    apply(client, crd).await?;
    let spec = &crd["spec"];
    let version = items(&spec["versions"]).iter().find(|version| version["storage"] == true);
    let version = version.map_or("", |version| text(&version["name"]));
    let path = format!("/apis/{}/{version}/{}?limit=1", text(&spec["group"]), text(&spec["names"]["plural"]));
    eventually(crds::name(crd), || get(client, &path)).await
}

async fn node(client: &Client, cluster: &str, index: u8, kubelet_port: u16) -> Result<()> {
    let name = format!("{cluster}-stand-in-{index}");
    let pods = format!("10.{}.0.0/16", 128 + index);
    let labels =
        json!({"kubevirt.io/schedulable": "true", "kubernetes.io/hostname": name, "kubernetes.io/arch": "amd64"});
    let node = json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels},
        "spec": {"podCIDR": pods, "podCIDRs": [pods]},
    });
    apply(client, &node).await?;
    let nodes = dynamic(client, &Kind::Node.resource(), "");
    let room = json!({"cpu": "128", "memory": "1Ti", "pods": "1000", "nvidia.com/A100": "4"});
    let ready = condition("Ready", true, "StandIn", "a stand-in for a node: it runs no containers");
    let status = json!({"status": {
        "capacity": room, "allocatable": room, "conditions": [ready],
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
    }});
    nodes.patch_status(&name, &merging(), &Patch::Merge(status)).await?;
    // Admission taints a new node as not ready, and no node controller runs to lift that.
    nodes.patch(&name, &merging(), &Patch::Merge(json!({"spec": {"taints": null}}))).await?;
    Ok(())
}

/// Points the API server at our webhooks and consoles, and returns once it uses them.
pub async fn register(client: &Client, port: u16, ca: &[u8]) -> Result<()> {
    let ca = BASE64_STANDARD.encode(ca);
    for configuration in admission::configurations(port, &ca) {
        apply(client, &configuration).await?;
    }
    // A change makes the API server check at once, where after an outage it would wait up to 30 s.
    let started = json!({"stand-in.nave.dev/started": Timestamp::now().to_string()});
    let service = json!({
        "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
        "metadata": {"name": "v1.subresources.kubevirt.io", "annotations": started},
        "spec": {
            "group": "subresources.kubevirt.io", "version": "v1", "groupPriorityMinimum": 1000, "versionPriority": 15,
            "service": {"namespace": "kubevirt", "name": "virt-api", "port": port}, "caBundle": ca,
        },
    });
    apply(client, &service).await?;

    let discovery = format!("/apis/{GROUP_VERSION}");
    eventually("the console API", || get(client, &discovery)).await?;
    let vm = json!({
        "apiVersion": "kubevirt.io/v1", "kind": "VirtualMachine",
        "metadata": {"name": "probe", "namespace": "kubevirt"},
        "spec": {"runStrategy": "Probe", "template": {}},
    });
    eventually("the webhooks", || refused(client, &vm)).await?;
    let relabelled = json!({"name": "kubevirt", "labels": {PRIMARY_LABEL: ""}});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": relabelled});
    eventually("the namespace policy", || refused(client, &namespace)).await
}

/// Nothing can be watched to learn that the API server has loaded a webhook or a policy, so this asks until it has.
async fn eventually<F: Future<Output = Result<()>>>(what: &str, attempt: impl Fn() -> F) -> Result<()> {
    let deadline = Instant::now() + EFFECT_DEADLINE;
    let mut backoff = Backoff::new(Duration::from_millis(10), Duration::from_millis(100));
    loop {
        match attempt().await {
            Err(_) if Instant::now() < deadline => backoff.wait().await,
            outcome => {
                return outcome.with_context(|| format!("the API server does not serve {what} of the stand-ins"));
            }
        }
    }
}

async fn get(client: &Client, path: &str) -> Result<()> {
    client.request_text(http::Request::get(path).body(Vec::new())?).await?;
    Ok(())
}

async fn refused(client: &Client, object: &Value) -> Result<()> {
    let (api, name) = locate(client, object);
    match api.patch(name, &applying().dry_run(), &Patch::Apply(object)).await {
        Err(kube::Error::Api(status)) if status.code == 422 && status.message.contains(MANAGER) => Ok(()),
        Err(error) => Err(error.into()),
        Ok(_) => Err(anyhow!("it accepts an invalid {}", text(&object["kind"]))),
    }
}

async fn apply(client: &Client, object: &Value) -> Result<()> {
    let (api, name) = locate(client, object);
    let applied = api.patch_metadata(name, &applying(), &Patch::Apply(object)).await;
    applied.map(drop).with_context(|| format!("the stand-ins cannot apply {} {name}", text(&object["kind"])))
}

fn locate<'a>(client: &Client, object: &'a Value) -> (Api<Object>, &'a str) {
    let api_version = text(&object["apiVersion"]);
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    // The plural of a kind that is played cannot always be guessed.
    let played = Kind::WORKLOAD.into_iter().map(Kind::resource).find(|played| object["kind"] == played.kind);
    let resource =
        played.unwrap_or_else(|| ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, text(&object["kind"]))));
    (dynamic(client, &resource, text(&object["metadata"]["namespace"])), text(&object["metadata"]["name"]))
}

fn merging() -> PatchParams {
    PatchParams::apply(MANAGER).validation_strict()
}

fn applying() -> PatchParams {
    merging().force()
}
