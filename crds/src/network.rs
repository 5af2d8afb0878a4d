//! `VirtualNetwork`, `Subnet` and `SecurityGroup`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    rules::{cidr, immutable, ipv4_cidr, ipv6_cidr, rule},
    status::{Observed, Phase, Provisioning},
};

/// No field can change.
#[skip_serializing_none]
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[kube(group = "osac.openshift.io", version = "v1alpha1", namespaced, kind = "VirtualNetwork", shortname = "vnet")]
#[kube(status = "NetworkStatus", doc = "A region, and the address ranges that bound its subnets.")]
#[kube(printcolumn(name = "Region", type_ = "string", json_path = r".spec.region"))]
#[kube(printcolumn(name = "IPv4CIDR", type_ = "string", json_path = r".spec.ipv4Cidr"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = r".status.phase"))]
#[schemars(transform = immutable(&["region", "ipv4Cidr", "ipv6Cidr", "networkClass", "implementationStrategy"]))]
pub struct VirtualNetworkSpec {
    /// Its subnets go to clusters of this region.
    pub region: String,
    /// Every IPv4 subnet lies in this range.
    #[schemars(transform = ipv4_cidr)]
    pub ipv4_cidr: Option<String>,
    /// Every IPv6 subnet lies in this range.
    #[schemars(transform = ipv6_cidr)]
    pub ipv6_cidr: Option<String>,
    /// The site's own name for this kind of network. Nave does not read it.
    pub network_class: Option<String>,
    /// Empty or `cudn_net`: layer-2 networks of OVN-Kubernetes.
    pub implementation_strategy: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NetworkStatus {
    #[serde(flatten)]
    pub observed: Observed,
    #[serde(flatten)]
    pub provisioning: Provisioning,
    /// The state in one word.
    pub phase: Option<Phase>,
    /// The id that an outside network controller gave it.
    pub backend_network_id: Option<String>,
}

/// No field can change. The label `nave.dev/cluster`, set at creation, chooses the cluster.
#[skip_serializing_none]
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[kube(group = "osac.openshift.io", version = "v1alpha1", namespaced, kind = "Subnet", shortname = "subnet")]
#[kube(status = "SubnetStatus", doc = "One layer-2 segment with its own namespace, on one cluster.")]
#[kube(printcolumn(name = "VirtualNetwork", type_ = "string", json_path = r".spec.virtualNetwork"))]
#[kube(printcolumn(name = "IPv4CIDR", type_ = "string", json_path = r".spec.ipv4Cidr"))]
#[kube(printcolumn(name = "Cluster", type_ = "string", json_path = r".metadata.labels.nave\.dev/cluster"))]
#[kube(printcolumn(
    name = "Connected",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="ClusterConnected")].status"#
))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = r".status.phase"))]
#[schemars(transform = immutable(&["virtualNetwork", "ipv4Cidr", "ipv6Cidr"]))]
#[schemars(transform = rule(
    "has(self.ipv4Cidr) && self.ipv4Cidr != '' || has(self.ipv6Cidr) && self.ipv6Cidr != ''",
    "a subnet needs ipv4Cidr, ipv6Cidr or both",
))]
pub struct SubnetSpec {
    /// The parent: the value of its label `osac.openshift.io/virtualnetwork-uuid`, else its name.
    pub virtual_network: String,
    /// The IPv4 range, inside the parent's.
    #[schemars(transform = ipv4_cidr)]
    pub ipv4_cidr: Option<String>,
    /// The IPv6 range, inside the parent's.
    #[schemars(transform = ipv6_cidr)]
    pub ipv6_cidr: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SubnetStatus {
    #[serde(flatten)]
    pub network: NetworkStatus,
    /// The subnet's namespace on its cluster.
    pub namespace: Option<String>,
    /// The region that it was placed for.
    pub region: Option<String>,
}

/// Rules can change at any time, and reach running VMs without a restart.
#[skip_serializing_none]
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[kube(group = "osac.openshift.io", version = "v1alpha1", namespaced, kind = "SecurityGroup", shortname = "sg")]
#[kube(status = "SecurityGroupStatus", doc = "Allow rules for the VMs that name it.")]
#[kube(printcolumn(name = "VirtualNetwork", type_ = "string", json_path = r".spec.virtualNetwork"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = r".status.phase"))]
#[kube(printcolumn(
    name = "Enforced",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="RulesEnforced")].status"#
))]
#[schemars(transform = immutable(&["virtualNetwork", "implementationStrategy"]))]
pub struct SecurityGroupSpec {
    /// The network whose VMs may use it: the value of its uuid label, else its name. Cannot change.
    pub virtual_network: String,
    /// Empty or `network_policy`. Cannot change.
    pub implementation_strategy: Option<String>,
    /// What may reach the VMs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub ingress_rules: Vec<SecurityRule>,
    /// What the VMs may reach. Once one of a VM's groups has such a rule, all else is denied, DNS included.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub egress_rules: Vec<SecurityRule>,
}

/// In both directions one range, or two of different families, name the peers. With none, the rule is for every peer.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("!has(self.portTo) || has(self.portFrom)", "portTo needs portFrom"))]
#[schemars(transform = rule(
    "!has(self.portTo) || !has(self.portFrom) || self.portFrom <= self.portTo",
    "the port range is reversed: portFrom must not be above portTo",
))]
pub struct SecurityRule {
    /// `all` includes ICMP, unless ports are given. `icmp` alone cannot be enforced, and allows nothing.
    pub protocol: Protocol,
    /// The first port. Without it, every port.
    #[schemars(range(min = 1, max = 65535))]
    pub port_from: Option<i32>,
    /// The last port. Without it, `portFrom` alone.
    #[schemars(range(min = 1, max = 65535))]
    pub port_to: Option<i32>,
    /// A range of peers, of either family.
    #[schemars(transform = cidr)]
    pub source_cidr: Option<String>,
    /// The same. Beside a `sourceCidr` of the same family, the two mean "from this to that".
    #[schemars(transform = cidr)]
    pub destination_cidr: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
    Icmp,
    All,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SecurityGroupStatus {
    #[serde(flatten)]
    pub observed: Observed,
    #[serde(flatten)]
    pub provisioning: Provisioning,
    /// The state in one word.
    pub phase: Option<Phase>,
    /// The id that an outside network controller gave it.
    pub backend_security_group_id: Option<String>,
}
