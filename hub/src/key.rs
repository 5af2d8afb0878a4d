//! What names a hub object, on the hub and on the wire. It has no UID, so it survives a restore.

use std::fmt;

use kube::{
    Resource,
    api::{ApiResource, ObjectMeta},
};
use nave_crds::{ComputeInstance, SecurityGroup, Subnet, Tenant, VirtualNetwork, WorkloadCluster};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    WorkloadCluster,
    Tenant,
    VirtualNetwork,
    Subnet,
    SecurityGroup,
    ComputeInstance,
}

impl Kind {
    pub const ALL: [Self; 6] = [
        Self::WorkloadCluster,
        Self::Tenant,
        Self::VirtualNetwork,
        Self::Subnet,
        Self::SecurityGroup,
        Self::ComputeInstance,
    ];

    /// Part of every key that is stored on a cluster.
    pub fn name(self) -> &'static str {
        match self {
            Self::WorkloadCluster => "WorkloadCluster",
            Self::Tenant => "Tenant",
            Self::VirtualNetwork => "VirtualNetwork",
            Self::Subnet => "Subnet",
            Self::SecurityGroup => "SecurityGroup",
            Self::ComputeInstance => "ComputeInstance",
        }
    }

    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    pub fn resource(self) -> ApiResource {
        fn of<K: Resource<DynamicType = ()>>() -> ApiResource {
            ApiResource::erase::<K>(&())
        }
        match self {
            Self::WorkloadCluster => of::<WorkloadCluster>(),
            Self::Tenant => of::<Tenant>(),
            Self::VirtualNetwork => of::<VirtualNetwork>(),
            Self::Subnet => of::<Subnet>(),
            Self::SecurityGroup => of::<SecurityGroup>(),
            Self::ComputeInstance => of::<ComputeInstance>(),
        }
    }

    /// Whether objects of this kind have a cluster and a bundle. A network or a group acts only through others.
    pub fn is_placed(self) -> bool {
        matches!(self, Self::Tenant | Self::Subnet | Self::ComputeInstance)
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
    /// Empty for a WorkloadCluster.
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
