//! `ClusterTemplate`, and what a namespace is shown of those that it may use.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_with::skip_serializing_none;

use crate::{
    cloud::{Provider, Site},
    credential::SecretName,
    order::NodeRequest,
    rules::{DNS_LABEL, DNS_NAME, TEMPLATE_ID, any_object, any_value, keyed_by, rule},
    status::Observed,
};

/// The ConfigMap that lists, in a namespace, the templates granted to it: an [`Offer`] as JSON under each name.
pub const CATALOGUE: &str = "nave-templates";
const DOTTED: &str = r"^[a-zA-Z0-9_-]+(\.[a-zA-Z0-9_-]+)*$";

/// Either a `hostedCluster` or a `helmRelease`. An edit reaches a cluster that exists only when its order asks.
#[skip_serializing_none]
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[kube(group = "nave.dev", version = "v1alpha1", kind = "ClusterTemplate", shortname = "ctpl")]
#[kube(status = "ClusterTemplateStatus", doc = "What a ClusterOrder builds.")]
#[kube(printcolumn(name = "Provider", type_ = "string", json_path = r".spec.provider"))]
#[kube(printcolumn(name = "Revision", type_ = "string", json_path = r".status.revision"))]
#[schemars(transform = rule(
    "has(self.hostedCluster) != has(self.helmRelease)",
    "give exactly one of hostedCluster and helmRelease"
))]
#[schemars(transform = rule("has(self.provider) || !has(self.cloud)", "cloud needs a provider"))]
pub struct ClusterTemplateSpec {
    /// For those who order it.
    #[schemars(length(max = 1000))]
    pub description: Option<String>,
    /// Other values of an order's `templateID` that mean this template, such as OSAC's ids.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 253), pattern(TEMPLATE_ID)))]
    pub aliases: Vec<String>,
    /// With it, an order must name a credential of this cloud.
    pub provider: Option<Provider>,
    /// What the cluster's CCM and CSI driver are told, over what Nave reads from the provider's objects.
    pub cloud: Option<Site>,
    /// All that an order's `templateParameters` may set.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 128), transform = keyed_by("name"))]
    pub parameters: Vec<Parameter>,
    /// A HyperShift HostedCluster, and a NodePool for each node request.
    pub hosted_cluster: Option<HostedCluster>,
    /// A Flux HelmRelease whose chart makes a Cluster API cluster with the name of the release.
    pub helm_release: Option<HelmRelease>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Parameter {
    /// Dots stand for nesting: an order sets `a.b` with `{"a": {"b": 1}}` or `{"a.b": 1}`.
    #[schemars(length(max = 253), pattern(DOTTED))]
    pub name: String,
    /// What it takes.
    #[serde(rename = "type", default)]
    pub kind: ParameterType,
    /// For those who order it.
    #[schemars(length(max = 1000))]
    pub description: Option<String>,
    /// Whether an order must set it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub required: bool,
    /// The value for an order that does not set it. Everyone who may use the template sees it.
    #[serde(default)]
    #[schemars(transform = any_value)]
    pub default: Option<Value>,
    /// The only texts that it takes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub choices: Vec<String>,
    /// The least number that it takes.
    pub minimum: Option<i64>,
    /// The greatest.
    pub maximum: Option<i64>,
    /// True lets text for a chart hold line breaks and `{{`. Set it only if the chart quotes this value and does not
    /// pass it to `tpl`: otherwise an order could add objects of its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub verbatim: bool,
    /// Where the value goes, if not under `name`: a place in the chart's values, or for a `hostedCluster` one under
    /// `spec` or `nodePool`, or `pullSecret` or `sshPublicKey`.
    #[schemars(length(max = 253), pattern(DOTTED))]
    pub path: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ParameterType {
    #[default]
    String,
    Integer,
    Number,
    Boolean,
    Array,
    Object,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HostedCluster {
    /// The HostedCluster's spec. Nave adds the pull secret, the SSH key, the credential, and the order's release and
    /// networks.
    #[schemars(transform = any_object)]
    pub spec: Map<String, Value>,
    /// The spec of every NodePool. Nave adds the cluster, the release, the platform's type and the replicas.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(transform = any_object)]
    pub node_pool: Map<String, Value>,
    /// The classes that a node request may name. Without any, it may name every class.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), transform = keyed_by("name"))]
    pub resource_classes: Vec<ResourceClass>,
    /// The workers of an order that asks for none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub node_requests: Vec<NodeRequest>,
    /// A Secret in `nave-system` with the key `.dockerconfigjson`, for an order that brings no pull secret. The
    /// cluster's administrators can read it.
    pub pull_secret_ref: Option<SecretName>,
    /// A Secret in `nave-system` with the key `key`, which becomes the cluster's `serviceAccountSigningKey`.
    pub signing_key_ref: Option<SecretName>,
    /// The image repositories that a release may come from. A release runs on the hub. Without any, only that of
    /// the template's own release. `*` allows all, and so lets whoever orders run their own code on the hub.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub release_repositories: Vec<String>,
    /// More labels for the HostedCluster.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceClass {
    /// The class.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// What its NodePool has besides the template's `nodePool`.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(transform = any_object)]
    pub node_pool: Map<String, Value>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HelmRelease {
    /// The Flux source that holds the chart.
    pub chart_ref: ChartRef,
    /// The order's parameters are laid over these, and the credential's identity and endpoint over both.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(transform = any_object)]
    pub values: Map<String, Value>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ChartRef {
    /// Its kind.
    pub kind: ChartKind,
    /// Its name.
    #[schemars(length(max = 253), pattern(DNS_NAME))]
    pub name: String,
    /// Without it, `nave-system`.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub namespace: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub enum ChartKind {
    #[default]
    OCIRepository,
    HelmChart,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterTemplateStatus {
    #[serde(flatten)]
    pub observed: Observed,
    /// Names this version of what it builds. An order moves to it with `spec.templateRevision`.
    pub revision: Option<String>,
}

/// What those who may order a template see of it: never its values.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Offer {
    pub name: String,
    /// `hostedCluster` or `helmRelease`.
    pub builds: String,
    pub revision: String,
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
    pub provider: Option<Provider>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parameters: Vec<Parameter>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resource_classes: Vec<String>,
}

impl Offer {
    pub fn of(name: &str, revision: &str, spec: &ClusterTemplateSpec) -> Self {
        let classes = spec.hosted_cluster.iter().flat_map(|hosted| &hosted.resource_classes);
        Self {
            name: name.into(),
            builds: if spec.hosted_cluster.is_some() { "hostedCluster" } else { "helmRelease" }.into(),
            revision: revision.into(),
            description: spec.description.clone(),
            aliases: spec.aliases.clone(),
            provider: spec.provider,
            parameters: spec.parameters.iter().map(|it| Parameter { path: None, ..it.clone() }).collect(),
            resource_classes: classes.map(|class| class.name.clone()).collect(),
        }
    }
}

/// Whether an order's `templateID` is one of these aliases. As in OSAC, an id without a dot is in `osac.templates`.
pub fn is_alias(aliases: &[String], id: &str) -> bool {
    let is_short_for = |alias: &str| !id.contains('.') && alias.strip_prefix("osac.templates.") == Some(id);
    aliases.iter().any(|alias| alias == id || is_short_for(alias))
}
