//! What names a hub object, on the hub and on the wire. It has no UID, so it survives a restore.

use std::fmt;

use k8s_openapi::api::{
    core::v1::{ConfigMap, Namespace, Secret, ServiceAccount},
    rbac::v1::{Role, RoleBinding},
};
use kube::api::{ApiResource, ObjectMeta};
use nave_common::client::resource;
use nave_crds::{
    AccessGrant, ClusterOrder, ClusterTemplate, ComputeInstance, Credential, SecurityGroup, Subnet, Tenant,
    VirtualNetwork, WorkloadCluster, credential::IdentityKind,
};

const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";

macro_rules! kinds {
    (typed: $($typed:ident),*; foreign: $($foreign:ident = ($group:expr, $versions:expr, $plural:literal)),* $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind {
            $($typed,)*
            $($foreign,)*
        }

        impl Kind {
            pub const TYPED: &[Self] = &[$(Self::$typed),*];
            /// Other projects' kinds. They are held as JSON, and watched while their CRDs are installed.
            pub const FOREIGN: &[Self] = &[$(Self::$foreign),*];

            /// Part of every key that is stored on a cluster.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$typed => stringify!($typed),)*
                    $(Self::$foreign => stringify!($foreign),)*
                }
            }

            /// One for each version that Nave can work with, the best first.
            pub fn resources(self) -> Vec<ApiResource> {
                match self {
                    $(Self::$typed => vec![ApiResource::erase::<$typed>(&())],)*
                    $(Self::$foreign => $versions
                        .map(|version| resource(&format!("{}/{version}", $group), self.name(), $plural))
                        .into(),)*
                }
            }
        }
    };
}

kinds! {
    typed: WorkloadCluster, Tenant, VirtualNetwork, Subnet, SecurityGroup, ComputeInstance, Credential, AccessGrant,
        ClusterOrder, ClusterTemplate, Namespace, Secret, ConfigMap, ServiceAccount, Role, RoleBinding;
    foreign:
        AWSClusterStaticIdentity = (INFRASTRUCTURE, ["v1beta2"], "awsclusterstaticidentities"),
        AWSClusterRoleIdentity = (INFRASTRUCTURE, ["v1beta2"], "awsclusterroleidentities"),
        AWSClusterControllerIdentity = (INFRASTRUCTURE, ["v1beta2"], "awsclustercontrolleridentities"),
        AzureClusterIdentity = (INFRASTRUCTURE, ["v1beta1"], "azureclusteridentities"),
        VSphereClusterIdentity = (INFRASTRUCTURE, ["v1beta2", "v1beta1"], "vsphereclusteridentities"),
        OpenStackClusterIdentity = (INFRASTRUCTURE, ["v1alpha1"], "openstackclusteridentities"),
        HostedCluster = ("hypershift.openshift.io", ["v1beta1"], "hostedclusters"),
        NodePool = ("hypershift.openshift.io", ["v1beta1"], "nodepools"),
        HelmRelease = ("helm.toolkit.fluxcd.io", ["v2"], "helmreleases"),
        Cluster = ("cluster.x-k8s.io", ["v1beta2"], "clusters"),
        Machine = ("cluster.x-k8s.io", ["v1beta2"], "machines"),
        AWSCluster = (INFRASTRUCTURE, ["v1beta2"], "awsclusters"),
        AzureCluster = (INFRASTRUCTURE, ["v1beta1"], "azureclusters"),
        DevCluster = (INFRASTRUCTURE, ["v1beta2"], "devclusters"),
        GCPCluster = (INFRASTRUCTURE, ["v1beta1"], "gcpclusters"),
        GCPManagedCluster = (INFRASTRUCTURE, ["v1beta1"], "gcpmanagedclusters"),
        KubevirtCluster = (INFRASTRUCTURE, ["v1alpha1"], "kubevirtclusters"),
        OpenStackCluster = (INFRASTRUCTURE, ["v1beta1"], "openstackclusters"),
        VSphereCluster = (INFRASTRUCTURE, ["v1beta2", "v1beta1"], "vsphereclusters"),
        VSphereMachineTemplate = (INFRASTRUCTURE, ["v1beta2", "v1beta1"], "vspheremachinetemplates"),
}

impl Kind {
    pub fn all() -> impl Iterator<Item = Self> {
        Self::TYPED.iter().chain(Self::FOREIGN).copied()
    }

    pub fn parse(name: &str) -> Option<Self> {
        Self::all().find(|kind| kind.name() == name)
    }

    pub fn resource(self) -> ApiResource {
        self.resources().swap_remove(0)
    }

    /// Whether objects of this kind are put on a cluster. A network or a group acts only through others.
    pub fn is_placed(self) -> bool {
        matches!(self, Self::Tenant | Self::Subnet | Self::ComputeInstance)
    }

    /// A cluster's own bundle holds its cloud Secrets.
    pub fn has_bundle(self) -> bool {
        self.is_placed() || self == Self::WorkloadCluster
    }
}

impl From<IdentityKind> for Kind {
    fn from(kind: IdentityKind) -> Self {
        match kind {
            IdentityKind::AWSClusterStaticIdentity => Self::AWSClusterStaticIdentity,
            IdentityKind::AWSClusterRoleIdentity => Self::AWSClusterRoleIdentity,
            IdentityKind::AWSClusterControllerIdentity => Self::AWSClusterControllerIdentity,
            IdentityKind::AzureClusterIdentity => Self::AzureClusterIdentity,
            IdentityKind::VSphereClusterIdentity => Self::VSphereClusterIdentity,
            IdentityKind::OpenStackClusterIdentity => Self::OpenStackClusterIdentity,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub kind: Kind,
    /// Empty for a kind that has none.
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn of(kind: Kind, meta: &ObjectMeta) -> Self {
        Self::new(kind, meta.namespace.as_deref().unwrap_or_default(), meta.name.as_deref().unwrap_or_default())
    }

    pub fn cluster(name: &str) -> Self {
        Self::new(Kind::WorkloadCluster, "", name)
    }

    pub fn namespace(name: &str) -> Self {
        Self::new(Kind::Namespace, "", name)
    }

    /// `namespace/name`, or the name alone.
    pub fn path(&self) -> String {
        if self.namespace.is_empty() { self.name.clone() } else { format!("{}/{}", self.namespace, self.name) }
    }

    /// Another object of the same namespace, which is as far as a reference reaches.
    pub fn beside(&self, kind: Kind, name: &str) -> Self {
        Self::new(kind, &self.namespace, name)
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (kind, rest) = text.split_once('/')?;
        let (namespace, name) = rest.split_once('/')?;
        Some(Self::new(Kind::parse(kind)?, namespace, name))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.kind, self.namespace, self.name)
    }
}
