//! `WorkloadCluster`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    cloud::{Provider, Site},
    rules::{DNS_LABEL, DNS_NAME, SHA256, cidr},
    status::Observed,
};

/// Where the cluster is, what may be placed on it, and how its agent proves itself.
#[skip_serializing_none]
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[kube(group = "nave.dev", version = "v1alpha1", kind = "WorkloadCluster", shortname = "wc")]
#[kube(status = "WorkloadClusterStatus", doc = "A cluster whose agent dials this hub.")]
#[kube(printcolumn(name = "Region", type_ = "string", json_path = r".spec.region"))]
#[kube(printcolumn(
    name = "Connected",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Connected")].status"#
))]
#[kube(printcolumn(name = "Schedulable", type_ = "boolean", json_path = r".spec.schedulable"))]
#[kube(printcolumn(name = "Transport", type_ = "string", json_path = r".status.transport"))]
#[kube(printcolumn(name = "Cloud", type_ = "string", json_path = r".status.cloud.state"))]
#[kube(printcolumn(name = "Version", type_ = "string", json_path = r".status.version"))]
pub struct WorkloadClusterSpec {
    /// Subnets of the networks of this region are placed here.
    #[schemars(length(min = 1, max = 253))]
    pub region: String,
    /// False cordons the cluster: it gets no new Tenant or Subnet. Instances still follow their subnets.
    #[serde(default = "yes")]
    pub schedulable: bool,
    /// Whose Tenants and Subnets may be placed here. Without the field, everyone's; with an empty list, nobody's.
    pub tenants: Option<Vec<TenantChoice>>,
    /// Ranges that no subnet here may overlap, besides those that the agent finds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub reserved_cidrs: Vec<Cidr>,
    /// The join token that may enrol an agent. It holds no secret. `nave cluster token` writes it.
    pub join: Option<Join>,
    /// The enrolled agent. The hub writes it, and a backup of the hub needs it.
    pub identity: Option<Identity>,
    /// True ends the agent's link and erases its key. To come back, it needs a new token.
    pub revoked: Option<bool>,
    /// The account for its cloud controller manager and CSI driver. Removing the field withdraws their Secrets.
    pub cloud: Option<Cloud>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Cloud {
    /// The credential.
    pub credential: CredentialRef,
    /// True also writes the Secrets under the names that k0rdent's cluster charts read, where those are others.
    #[serde(rename = "k0rdentNames")]
    pub k0rdent_names: Option<bool>,
    #[serde(flatten)]
    pub site: Site,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct CredentialRef {
    /// Whose right to it counts: `nave-system`, or a namespace that owns it or holds a grant.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub namespace: String,
    /// The Credential.
    #[schemars(length(max = 253), pattern(DNS_NAME))]
    pub name: String,
    /// For a grant that names tenants. Without it, the namespace's only Tenant.
    #[schemars(length(max = 253), pattern(DNS_NAME))]
    pub tenant: Option<String>,
}

fn yes() -> bool {
    true
}

impl WorkloadCluster {
    /// The cloud Secrets that are on the cluster, or may be.
    pub fn held(&self) -> Option<&Held> {
        self.status.as_ref()?.cloud.as_ref()?.held.as_ref()
    }

    /// Those, and the ones that they are to replace.
    pub fn holdings(&self) -> impl Iterator<Item = &Held> {
        let cloud = self.status.iter().flat_map(|status| &status.cloud);
        cloud.flat_map(|cloud| cloud.held.iter().chain(&cloud.replaced))
    }

    pub fn cloud_state(&self) -> Option<CloudState> {
        Some(self.status.as_ref()?.cloud.as_ref()?.state)
    }
}

impl WorkloadClusterSpec {
    /// The SHA-256 of the public key that may speak for this cluster.
    pub fn registered_key(&self) -> Option<&str> {
        self.identity.as_ref().filter(|_| self.revoked != Some(true))?.key_sha256.as_deref()
    }

    pub fn is_open_to(&self, namespace: &str, tenant: &str) -> bool {
        let names = |choice: &TenantChoice| {
            choice.namespace == namespace && choice.name.as_ref().is_none_or(|name| name == tenant)
        };
        self.tenants.as_ref().is_none_or(|choices| choices.iter().any(names))
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[schemars(transform = cidr)]
pub struct Cidr(pub String);

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TenantChoice {
    /// A hub namespace.
    pub namespace: String,
    /// One Tenant in it. Without it, all of them.
    pub name: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Join {
    /// The SHA-256 of the token's secret.
    #[schemars(pattern(SHA256))]
    pub secret_sha256: String,
    /// When the token stops working.
    pub expires_at: Time,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    /// The SHA-256 of the agent's public key.
    #[schemars(pattern(SHA256))]
    pub key_sha256: Option<String>,
    /// The UID of the cluster's namespace `kube-system`.
    #[serde(rename = "clusterUID")]
    pub cluster_uid: String,
    /// The `secretSha256` of the last tokens that were used. None works again, even if `join` goes back to it.
    pub joined_with: Vec<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadClusterStatus {
    #[serde(flatten)]
    pub observed: Observed,
    /// What carries the agent's link: `QUIC`, `TCP`, or `WebSocket` behind something that ends TLS.
    pub transport: Option<String>,
    /// The agent's version.
    pub version: Option<String>,
    /// Those that it has of `KubeVirt`, `CDI`, `UserDefinedNetwork`, `L2Bridge` and `PersistentIPAM`,
    /// which VMs need, and `ChosenMAC`, which lets a VM that is made again keep its MAC address.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub capabilities: Vec<String>,
    /// What its schedulable nodes offer in all.
    pub capacity: Option<Capacity>,
    /// Its StorageClasses that serve a tier or are the default.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub storage_classes: Vec<StorageClass>,
    /// The PCI devices that its KubeVirt permits.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub host_devices: Vec<HostDevice>,
    /// The ranges of its pods and services, and those that OVN-Kubernetes keeps by default.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reserved_cidrs: Vec<String>,
    /// How many bundles on the cluster belong to no hub object. They keep running.
    pub orphan_count: Option<i64>,
    /// The first hundred of them, as `Kind/namespace/name`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub orphans: Vec<String>,
    /// What has become of `spec.cloud`. The condition `CloudSecretsDelivered` explains it.
    pub cloud: Option<CloudStatus>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct CloudStatus {
    /// `Refused` means that nothing new is sent.
    pub state: CloudState,
    /// What is on the cluster, or may be. It is stored before anything is sent.
    pub held: Option<Held>,
    /// What `held` replaces, until the cluster confirms that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaced: Vec<Held>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub enum CloudState {
    Delivering,
    Delivered,
    Withdrawing,
    Refused,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Held {
    /// Whose Secrets and ConfigMaps.
    pub provider: Provider,
    /// Whether those under k0rdent's names are among them.
    #[serde(rename = "k0rdentNames", default, skip_serializing_if = "std::ops::Not::not")]
    pub k0rdent_names: bool,
    /// The reference that they were sent under.
    pub credential: CredentialRef,
    /// The namespace of the Credential that it meant: `nave-system` for a granted one.
    pub source_namespace: String,
    /// The Tenant that it meant, so that one which joins the namespace later changes nothing.
    pub tenant: Option<String>,
    /// Whether they may hold the credential's main account.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub main_account: bool,
    /// When the cluster was last without them. Consumers that started before are restarted.
    pub since: Time,
    /// The credential's revision that the cluster has confirmed: the objects are written, and their consumers restarted.
    pub revision: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Capacity {
    /// CPU cores.
    pub cores: i64,
    /// Memory in GiB.
    #[serde(rename = "memoryGiB")]
    pub memory_gib: i64,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StorageClass {
    /// The StorageClass.
    pub name: String,
    /// Its label `osac.openshift.io/storage-tier`.
    pub tier: Option<String>,
    /// Its label `osac.openshift.io/tenant`. `Default` means every tenant.
    pub tenant: Option<String>,
    /// Its label `osac.openshift.io/project`, which narrows `tenant` to one hub namespace.
    pub tenant_namespace: Option<String>,
    /// Whether it is the cluster's default.
    pub is_default: bool,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HostDevice {
    /// The PCI vendor and device.
    pub selector: String,
    /// The name by which a VM asks for it.
    pub resource_name: String,
}
