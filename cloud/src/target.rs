//! The objects that are written on a cluster, and the workloads that must restart to read them.

use nave_crds::cloud::Provider;

use crate::{aws, azure, gcp, kubevirt, openstack, vsphere};

pub(crate) const KUBE_SYSTEM: &str = "kube-system";

#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum TargetKind {
    Secret,
    ConfigMap,
    Deployment,
    DaemonSet,
}

#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Target {
    pub kind: TargetKind,
    pub namespace: &'static str,
    pub name: &'static str,
}

impl TargetKind {
    pub(crate) const fn at(self, namespace: &'static str, name: &'static str) -> Target {
        Target { kind: self, namespace, name }
    }
}

/// The Secrets and ConfigMaps. The data of a ConfigMap is UTF-8 and never holds material.
pub fn targets(provider: Provider) -> &'static [Target] {
    match provider {
        Provider::Aws => aws::TARGETS,
        Provider::Azure => azure::TARGETS,
        Provider::Vsphere => vsphere::TARGETS,
        Provider::Openstack => openstack::TARGETS,
        Provider::Gcp => gcp::TARGETS,
        Provider::Kubevirt => kubevirt::TARGETS,
    }
}

/// One of the [`targets`], and the other name under which k0rdent's cluster charts look for it.
pub fn k0rdent_name(provider: Provider) -> Option<(Target, Target)> {
    let theirs = |name| TargetKind::Secret.at(KUBE_SYSTEM, name);
    match provider {
        Provider::Vsphere => Some((vsphere::CSI_CONFIG, theirs("vcenter-config-secret"))),
        Provider::Openstack => Some((openstack::CONFIG, theirs("openstack-cloud-config"))),
        Provider::Aws | Provider::Azure | Provider::Gcp | Provider::Kubevirt => None,
    }
}

/// The Deployments and DaemonSets that do not reload, under upstream's names. A cluster may have only some of them.
pub fn consumers(provider: Provider) -> &'static [Target] {
    match provider {
        Provider::Aws => aws::CONSUMERS,
        Provider::Azure => azure::CONSUMERS,
        Provider::Vsphere => vsphere::CONSUMERS,
        Provider::Openstack => openstack::CONSUMERS,
        Provider::Gcp => gcp::CONSUMERS,
        Provider::Kubevirt => kubevirt::CONSUMERS,
    }
}
