//! `ClusterOrder`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    rules::{TEMPLATE_ID, immutable, ipv4_cidr, keyed_by},
    status::{Job, Observed, Phase, Provisioning},
};

/// What to build.
#[skip_serializing_none]
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[kube(group = "osac.openshift.io", version = "v1alpha1", namespaced, kind = "ClusterOrder", shortname = "cord")]
#[kube(status = "ClusterOrderStatus", doc = "A cluster from a template.")]
#[kube(printcolumn(name = "Template", type_ = "string", json_path = r".spec.templateID"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = r".status.phase"))]
#[kube(printcolumn(name = "Credential", type_ = "string", json_path = r".status.credentialState"))]
#[schemars(transform = immutable(&["templateID"]))]
pub struct ClusterOrderSpec {
    /// The name or an alias of a ClusterTemplate that is granted to this namespace. Cannot change.
    #[serde(rename = "templateID")]
    #[schemars(pattern(TEMPLATE_ID))]
    pub template_id: String,
    /// A JSON object of values for the template.
    pub template_parameters: Option<String>,
    /// Set it to `status.availableTemplateRevision` to move the cluster to the template as it is now.
    #[schemars(length(max = 64))]
    pub template_revision: Option<String>,
    /// A Credential that is usable in this namespace, for a template that names a provider.
    #[schemars(length(max = 253), pattern(r"^([a-z0-9]([a-z0-9.-]*[a-z0-9])?)?$"))]
    pub credential: Option<String>,
    /// Who may read the cluster's kubeconfig: users by name, and groups as `group:NAME`. Without the field, the author.
    #[schemars(length(max = 64), inner(length(min = 1, max = 512)))]
    pub admins: Option<Vec<String>>,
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
    /// The subnet of its nodes. No template can honour it, which the condition `FieldsIgnored` says.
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
    /// Whether its credential can be used. Unless it is `Ready`, nothing new is created.
    pub credential_state: Option<CredentialUse>,
    /// The revision of the template that the cluster is built from.
    pub template_revision: Option<String>,
    /// The template's present revision, if that is another.
    pub available_template_revision: Option<String>,
    /// The release that the cluster runs.
    pub version: Option<String>,
    /// The Secret in the working namespace that `spec.admins` may read.
    pub kubeconfig_secret: Option<KubeconfigSecret>,
    /// The WorkloadCluster under which it has joined this hub.
    pub workload_cluster: Option<String>,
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

#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub enum CredentialUse {
    Ready,
    NotFound,
    NotGranted,
    WrongProvider,
    NoWorkloadSecret,
    Expired,
    Invalid,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct KubeconfigSecret {
    /// The Secret.
    pub name: String,
    /// The key in it.
    pub key: String,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterReference {
    /// The working namespace.
    pub namespace: String,
    /// The HostedCluster in it. Empty until there is one, and for a chart.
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
