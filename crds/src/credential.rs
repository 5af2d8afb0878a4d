//! `Credential` and `AccessGrant`.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, Time};
use kube::{
    CustomResource,
    core::{Selector, SelectorExt},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    cloud::{Endpoint, Provider},
    cluster::CloudState,
    rules::{DNS_LABEL, DNS_NAME, rule},
    status::Observed,
};

/// Where leads keep the credentials that they grant.
pub const LEADS_NAMESPACE: &str = "nave-system";

/// Which cloud, and where the material is. One that names no material is the read-only sign of a grant.
#[skip_serializing_none]
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[kube(group = "nave.dev", version = "v1alpha1", namespaced, kind = "Credential", shortname = "cred")]
#[kube(status = "CredentialStatus", doc = "A cloud account that can be used without being seen.")]
#[kube(printcolumn(name = "Provider", type_ = "string", json_path = r".spec.provider"))]
#[kube(printcolumn(name = "State", type_ = "string", json_path = r".status.state"))]
#[kube(printcolumn(name = "Expires", type_ = "string", json_path = r".status.expiresAt"))]
#[kube(printcolumn(name = "Source", type_ = "string", json_path = r".status.source"))]
#[schemars(transform = rule("!(has(self.secretRef) && has(self.identityRef))", "give secretRef or identityRef, not both"))]
#[schemars(transform = rule(
    "self.provider == oldSelf.provider || !(has(oldSelf.secretRef) || has(oldSelf.identityRef))",
    "provider cannot be changed: create a new Credential instead"
))]
#[schemars(transform = rule(
    "(!has(self.azure) || self.provider == 'azure') && (!has(self.vsphere) || self.provider == 'vsphere') \
     && (!has(self.openstack) || self.provider == 'openstack')",
    "it has the settings of another provider than its own"
))]
#[schemars(transform = rule(
    "self.provider != 'vsphere' || has(self.vsphere) || !(has(self.secretRef) || has(self.identityRef))",
    "vsphere.server must name the vCenter that this account is for"
))]
#[schemars(transform = rule(
    "!(has(self.workloadSecretRef) && has(self.deliverPrimary) && self.deliverPrimary)",
    "clusters get one account: give workloadSecretRef or deliverPrimary, not both"
))]
#[schemars(transform = rule(
    "!(has(self.secretRef) && has(self.workloadSecretRef) && self.secretRef.name == self.workloadSecretRef.name)",
    "workloadSecretRef names the main account: if clusters are to have that, use deliverPrimary in its place"
))]
pub struct CredentialSpec {
    /// The cloud. Cannot change.
    pub provider: Provider,
    /// For people. A grant does not show it.
    #[schemars(length(max = 1000))]
    pub description: Option<String>,
    /// The Secret in this namespace that holds the account that builds clusters.
    pub secret_ref: Option<SecretName>,
    /// In its place, and only in `nave-system`: a Cluster API identity that exists.
    pub identity_ref: Option<IdentityRef>,
    /// The Secret in this namespace that holds the narrower account that CCM and CSI get.
    pub workload_secret_ref: Option<SecretName>,
    /// True lets CCM and CSI have the main account, which a cluster's administrator can then read. Without the field,
    /// false in `nave-system` and true elsewhere.
    pub deliver_primary: Option<bool>,
    /// When the material stops working. A certificate or a token that ends earlier counts instead.
    pub expires_at: Option<Time>,
    #[serde(flatten)]
    pub endpoint: Endpoint,
}

impl CredentialSpec {
    /// Whether this only shows that a lead's credential of the same name is granted here.
    pub fn is_granted_copy(&self) -> bool {
        self.secret_ref.is_none() && self.identity_ref.is_none()
    }

    /// Whoever administers a cluster can read what it gets, so a lead's main account goes there only on request.
    pub fn delivers_main(&self, namespace: &str) -> bool {
        self.workload_secret_ref.is_none() && self.deliver_primary.unwrap_or(namespace != LEADS_NAMESPACE)
    }

    /// The Secrets beside it that it names.
    pub fn secret_names(&self) -> impl Iterator<Item = &str> {
        self.secret_ref.iter().chain(&self.workload_secret_ref).map(|secret| secret.name.as_str())
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct SecretName {
    /// The Secret.
    #[schemars(length(max = 253), pattern(DNS_NAME))]
    pub name: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct IdentityRef {
    /// May be left out: the kind decides it.
    #[schemars(length(max = 253))]
    pub api_version: Option<String>,
    /// The kind.
    pub kind: IdentityKind,
    /// The identity.
    #[schemars(length(max = 253), pattern(DNS_NAME))]
    pub name: String,
    /// For an AzureClusterIdentity. Without it, `nave-system`.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub namespace: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
pub enum IdentityKind {
    AWSClusterStaticIdentity,
    AWSClusterRoleIdentity,
    AWSClusterControllerIdentity,
    AzureClusterIdentity,
    VSphereClusterIdentity,
    OpenStackClusterIdentity,
}

impl IdentityKind {
    pub fn provider(self) -> Provider {
        match self {
            Self::AWSClusterStaticIdentity | Self::AWSClusterRoleIdentity | Self::AWSClusterControllerIdentity => {
                Provider::Aws
            }
            Self::AzureClusterIdentity => Provider::Azure,
            Self::VSphereClusterIdentity => Provider::Vsphere,
            Self::OpenStackClusterIdentity => Provider::Openstack,
        }
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CredentialStatus {
    #[serde(flatten)]
    pub observed: Observed,
    /// `Expired` and `Invalid` stop new use.
    pub state: Option<CredentialState>,
    /// The earliest of `spec.expiresAt` and what its certificates and tokens say.
    pub expires_at: Option<Time>,
    /// Whose it is: this namespace's, or a lead's.
    pub source: Option<Source>,
    /// Counts up whenever usable material, or where it may be sent, changes.
    pub revision: Option<i64>,
    /// Tells the controller that the material has changed. It is keyed, so no password can be guessed from it.
    pub fingerprint: Option<String>,
    /// The Secrets that hold its material, as last read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<SecretVersion>,
    /// The Cluster API identity that stands for it.
    pub identity_ref: Option<IdentityRef>,
    /// How many clusters use it or still hold it.
    pub cluster_count: Option<i64>,
    /// How many of them may still hold an earlier revision. At 0, the old password can go.
    pub clusters_behind: Option<i64>,
    /// The first twenty, those that are behind first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<Holder>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub enum CredentialState {
    Ready,
    Expiring,
    Expired,
    Invalid,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub enum Source {
    Own,
    Granted,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SecretVersion {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// The version that the rest of this status describes.
    pub resource_version: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Holder {
    /// The WorkloadCluster.
    pub name: String,
    /// Its `status.cloud.state`.
    pub state: CloudState,
    /// The revision that it has confirmed.
    pub revision: Option<i64>,
}

/// Who may use what. An empty choice means nobody.
#[skip_serializing_none]
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[kube(group = "nave.dev", version = "v1alpha1", kind = "AccessGrant", shortname = "grant")]
#[kube(status = "AccessGrantStatus", doc = "Lets namespaces use the leads' credentials and templates.")]
#[kube(printcolumn(name = "Credentials", type_ = "string", json_path = r".spec.credentials"))]
#[kube(printcolumn(name = "Namespaces", type_ = "integer", json_path = r".status.namespaceCount"))]
pub struct AccessGrantSpec {
    /// Hub namespaces, by name. One that does not exist yet is covered once it does.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Vec<String>", length(max = 20_000), inner(length(max = 63), pattern(DNS_LABEL)))]
    pub namespaces: BTreeSet<String>,
    /// More of them, by their labels. A selector without a term selects none.
    pub namespace_selector: Option<LabelSelector>,
    /// Narrows the grant to the Tenants of these names in those namespaces. Without the field, it is for all in them.
    #[schemars(length(max = 1000), inner(length(max = 253), pattern(DNS_NAME)))]
    pub tenants: Option<Vec<String>>,
    /// Credentials in `nave-system`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Vec<String>", length(max = 256), inner(length(max = 253), pattern(DNS_NAME)))]
    pub credentials: BTreeSet<String>,
    /// ClusterTemplates.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Vec<String>", length(max = 256), inner(length(max = 253), pattern(DNS_NAME)))]
    pub templates: BTreeSet<String>,
}

/// Tests a namespace's labels. A selector without a term selects nothing here, and nor does an invalid one.
pub fn selecting(selector: Option<&LabelSelector>) -> impl Fn(&BTreeMap<String, String>) -> bool + use<> {
    let selector = selector.and_then(|it| Selector::try_from(it.clone()).ok()).filter(|it| !it.selects_all());
    move |labels| selector.as_ref().is_some_and(|selector| selector.matches(labels))
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AccessGrantStatus {
    #[serde(flatten)]
    pub observed: Observed,
    /// How many namespaces it covers now.
    pub namespace_count: Option<i64>,
}
