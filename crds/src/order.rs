//! `ClusterOrder`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    rules::{immutable, ipv4_cidr, keyed_by},
    status::{Job, Observed, Phase, Provisioning},
};

/// What to build.
#[skip_serializing_none]
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[kube(group = "osac.openshift.io", version = "v1alpha1", namespaced, kind = "ClusterOrder", shortname = "cord")]
#[kube(status = "ClusterOrderStatus", doc = "A cluster from a template. Nave stores orders and does not act on them.")]
#[kube(printcolumn(name = "Template", type_ = "string", json_path = r".spec.templateID"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = r".status.phase"))]
#[schemars(transform = immutable(&["templateID"]))]
pub struct ClusterOrderSpec {
    /// The template. Cannot change.
    #[serde(rename = "templateID")]
    #[schemars(pattern(r"^[a-zA-Z_][a-zA-Z0-9._-]*$"))]
    pub template_id: String,
    /// A JSON object of values for the template.
    pub template_parameters: Option<String>,
    /// The workers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub node_requests: Vec<NodeRequest>,
    /// Registry credentials for the release, as the text of a `.dockerconfigjson`.
    #[schemars(length(max = 262_144))]
    pub pull_secret: Option<String>,
    /// A public key for the nodes.
    #[schemars(length(max = 16_384))]
    pub ssh_public_key: Option<String>,
    /// The OpenShift release.
    #[schemars(length(max = 512), pattern(r"^.+/.+:.+$"))]
    pub release_image: Option<String>,
    /// The cluster's own address ranges.
    pub network: Option<ClusterNetwork>,
    /// The subnet of its nodes.
    pub network_attachment: Option<OrderAttachment>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeRequest {
    /// The class of host.
    pub resource_class: String,
    /// How many.
    pub number_of_nodes: i64,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterNetwork {
    /// For pods.
    #[serde(rename = "podCIDR")]
    #[schemars(transform = ipv4_cidr)]
    pub pod_cidr: Option<String>,
    /// For services.
    #[serde(rename = "serviceCIDR")]
    #[schemars(transform = ipv4_cidr)]
    pub service_cidr: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = immutable(&["subnetRef"]))]
pub struct OrderAttachment {
    /// The name of a Subnet. Cannot change.
    #[schemars(length(min = 1, max = 253))]
    pub subnet_ref: String,
    /// The names of SecurityGroups.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub security_group_refs: Vec<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterOrderStatus {
    #[serde(flatten)]
    pub observed: Observed,
    #[serde(flatten)]
    pub provisioning: Provisioning,
    /// The state in one word.
    pub phase: Option<Phase>,
    /// The address of the cluster's API.
    pub api_endpoint: Option<String>,
    /// The address of its ingress.
    pub ingress_endpoint: Option<String>,
    /// The objects that make it up on the hub.
    pub cluster_reference: Option<ClusterReference>,
    /// The workers that it has.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub node_requests: Vec<NodeRequest>,
    /// The hosts behind those workers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = keyed_by("name"))]
    pub node_sets: Vec<NodeSet>,
    /// The runs of Ansible Automation Platform for its storage.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cluster_storage_jobs: Vec<Job>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterReference {
    /// The working namespace.
    pub namespace: String,
    /// The HostedCluster in it.
    pub hosted_cluster_name: String,
    /// The ServiceAccount in it.
    pub service_account_name: String,
    /// That account's RoleBinding.
    pub role_binding_name: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeSet {
    /// The set.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The interface by which its hosts join the subnet.
    pub fabric_interface: Option<String>,
    /// Its hosts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = keyed_by("agentName"))]
    pub agents: Vec<Host>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Host {
    /// The host's Agent object.
    #[schemars(length(min = 1))]
    pub agent_name: String,
    /// Its host name.
    pub host_name: Option<String>,
    /// Its address.
    pub ip_address: Option<String>,
    /// The Subnet of that address.
    pub subnet_ref: Option<String>,
}
