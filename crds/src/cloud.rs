//! What differs by provider: where a credential may be sent, and what a cluster's CCM and CSI driver are told.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::rules::{DNS_LABEL, DNS_NAME, rule};

const GUID: &str = "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$";
/// A DNS name, or an IP address of either family.
const HOST: &str = "^([A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*)$";
/// SHA-1 or SHA-256.
const THUMBPRINT: &str = "^[0-9a-fA-F]{2}((:[0-9a-fA-F]{2}){19}|(:[0-9a-fA-F]{2}){31})$";
const ONE_LINE: &str = r"^[^\x00-\x1f\x7f]+$";
/// For what ends up in a list with commas between.
const LIST_ITEM: &str = r"^[^\x00-\x1f\x7f,]+$";

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    #[default]
    Aws,
    Azure,
    Vsphere,
    Openstack,
    Gcp,
    Kubevirt,
}

impl Provider {
    pub const ALL: [Self; 6] = [Self::Aws, Self::Azure, Self::Vsphere, Self::Openstack, Self::Gcp, Self::Kubevirt];

    pub fn name(self) -> &'static str {
        match self {
            Self::Aws => "aws",
            Self::Azure => "azure",
            Self::Vsphere => "vsphere",
            Self::Openstack => "openstack",
            Self::Gcp => "gcp",
            Self::Kubevirt => "kubevirt",
        }
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The part of a Credential that belongs to its provider. Nothing that uses the credential can change it.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Endpoint {
    /// For `azure`.
    pub azure: Option<AzureEndpoint>,
    /// For `vsphere`, which needs it.
    pub vsphere: Option<VsphereEndpoint>,
    /// For `openstack`.
    pub openstack: Option<OpenstackEndpoint>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AzureEndpoint {
    /// The directory, for a Secret without the key `tenantID`.
    #[serde(rename = "tenantID")]
    #[schemars(length(max = 253), pattern("^[A-Za-z0-9.-]+$"))]
    pub tenant_id: Option<String>,
    /// The application, for a Secret without the key `clientID`.
    #[serde(rename = "clientID")]
    #[schemars(length(max = 36), pattern(GUID))]
    pub client_id: Option<String>,
    /// The subscription, unless a cluster names another.
    #[serde(rename = "subscriptionID")]
    #[schemars(length(max = 36), pattern(GUID))]
    pub subscription_id: Option<String>,
    /// The cloud. Without it, `AzurePublicCloud`.
    #[schemars(length(max = 32), pattern("^Azure(Public|China|USGovernment)Cloud$"))]
    pub environment: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule(
    "!(has(self.thumbprint) && has(self.insecure) && self.insecure)",
    "give thumbprint or insecure, not both"
))]
pub struct VsphereEndpoint {
    /// The vCenter's name or address, without a scheme or a port.
    #[schemars(length(max = 253), pattern(HOST))]
    pub server: String,
    /// The fingerprint of its certificate, if no CA of the system has signed that.
    #[schemars(length(max = 95), pattern(THUMBPRINT))]
    pub thumbprint: Option<String>,
    /// True lets CCM and CSI send the password to whoever answers, without checking the certificate.
    pub insecure: Option<bool>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenstackEndpoint {
    /// The entry of `clouds.yaml`, if it has several.
    #[schemars(length(max = 253), pattern(ONE_LINE))]
    pub cloud_name: Option<String>,
}

/// What the CCM and the CSI driver need to know of one cluster. It holds no address that material is sent to.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Site {
    /// For `azure`, which needs it.
    pub azure: Option<AzureSite>,
    /// For `vsphere`, which needs it.
    pub vsphere: Option<VsphereSite>,
    /// For `openstack`.
    pub openstack: Option<OpenstackSite>,
    /// For `gcp`.
    pub gcp: Option<GcpSite>,
    /// For `kubevirt`.
    pub kubevirt: Option<KubevirtSite>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AzureSite {
    /// The resource group of its nodes.
    #[schemars(length(max = 90), pattern(ONE_LINE))]
    pub resource_group: String,
    /// Their region, such as `westeurope`.
    #[schemars(length(max = 64), pattern("^[A-Za-z0-9]+$"))]
    pub location: String,
    /// Their subscription. Without it, the credential's.
    #[serde(rename = "subscriptionID")]
    #[schemars(length(max = 36), pattern(GUID))]
    pub subscription_id: Option<String>,
    /// Their virtual network, which internal load balancers need.
    #[schemars(length(max = 64), pattern(ONE_LINE))]
    pub vnet_name: Option<String>,
    /// The resource group of that network, the security group and the route table. Without it, `resourceGroup`.
    #[schemars(length(max = 90), pattern(ONE_LINE))]
    pub vnet_resource_group: Option<String>,
    /// Their subnet, which internal load balancers need.
    #[schemars(length(max = 80), pattern(ONE_LINE))]
    pub subnet_name: Option<String>,
    /// Their network security group, which every load balancer needs.
    #[schemars(length(max = 80), pattern(ONE_LINE))]
    pub security_group_name: Option<String>,
    /// Their route table, if the CCM sets routes.
    #[schemars(length(max = 80), pattern(ONE_LINE))]
    pub route_table_name: Option<String>,
    /// What its nodes are. Without it, `vmss`, which also covers single VMs.
    #[schemars(length(max = 8), pattern("^(vmss|standard|vmssflex)$"))]
    pub vm_type: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct VsphereSite {
    /// The datacenters that hold its nodes.
    #[schemars(length(min = 1, max = 32), inner(length(max = 253), pattern(LIST_ITEM)))]
    pub datacenters: Vec<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenstackSite {
    /// The region of its nodes. Without it, `region_name` of `clouds.yaml`.
    #[schemars(length(max = 255), pattern(ONE_LINE))]
    pub region: Option<String>,
    /// The external network from which load balancers get their addresses.
    #[serde(rename = "floatingNetworkID")]
    #[schemars(length(max = 36), pattern(GUID))]
    pub floating_network_id: Option<String>,
    /// The network whose addresses count as a node's external ones.
    #[schemars(length(max = 255), pattern(ONE_LINE))]
    pub public_network_name: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GcpSite {
    /// The project of its nodes. Without it, the CCM asks the VM that it runs on.
    #[serde(rename = "projectID")]
    #[schemars(length(max = 100), pattern("^[a-z0-9][a-z0-9.:-]*$"))]
    pub project_id: Option<String>,
    /// Their network, by name. Without it, the CCM asks the VM that it runs on.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub network: Option<String>,
    /// Their subnetwork, by name.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub subnetwork: Option<String>,
    /// Their network tags, for the firewall rules of load balancers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 63), pattern(DNS_LABEL)))]
    pub node_tags: Vec<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KubevirtSite {
    /// The namespace of its VMs on the infrastructure cluster. Without it, the credential's.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub namespace: Option<String>,
    /// The infrastructure cluster's StorageClasses that it may use besides the default. Without the field, all.
    #[schemars(length(max = 64), inner(length(max = 253), pattern(DNS_NAME)))]
    pub storage_classes: Option<Vec<String>>,
}
