//! What differs by provider: where a credential may be sent, and what a cluster's CCM and CSI driver are told.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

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
    pub tenant_id: Option<String>,
    /// The application, for a Secret without the key `clientID`.
    #[serde(rename = "clientID")]
    pub client_id: Option<String>,
    /// The subscription, unless a cluster names another.
    #[serde(rename = "subscriptionID")]
    pub subscription_id: Option<String>,
    /// The cloud. Without it, `AzurePublicCloud`.
    pub environment: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct VsphereEndpoint {
    /// The vCenter's name or address.
    pub server: String,
    /// The fingerprint of its certificate, if no CA of the system has signed that.
    pub thumbprint: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenstackEndpoint {
    /// The entry of `clouds.yaml`, if it has several.
    pub cloud_name: Option<String>,
}

/// What the CCM and the CSI driver need to know of one cluster. It holds no address that material is sent to.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Site {
    /// For `vsphere`, which needs it.
    pub vsphere: Option<VsphereSite>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct VsphereSite {
    /// The datacenters that hold its nodes.
    pub datacenters: Vec<String>,
}
