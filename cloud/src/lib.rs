//! All that is particular to a cloud provider: what its Secret holds, and what Cluster API, CCM and CSI are given.
//!
//! Nothing here does I/O. No file of a user is passed on as it came: each is rebuilt from the fields that were checked,
//! so a consumer's parser cannot find in it what ours did not see.

mod aws;
mod azure;
mod expiry;
mod gcp;
mod identity;
mod input;
mod kubevirt;
mod openstack;
mod output;
mod target;
mod vsphere;

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::{ByteString, jiff::Timestamp};
use nave_crds::{
    cloud::{Endpoint, Provider, Site},
    credential::IdentityKind,
};
use serde_json::Value;

pub use crate::{
    expiry::End,
    identity::{Existing, SecretPlace, existing_identity},
    openstack::CLOUD_NAME,
    target::{Target, TargetKind, consumers, k0rdent_name, targets},
};

/// Whatever is made from an account of this size fits into a Secret.
const MAX_WRITTEN: usize = 384 * input::KIB;

/// The keys and values of a Secret or a ConfigMap.
pub type Data = BTreeMap<String, ByteString>;

/// What is wrong. It names keys and positions, never a value, and reads well after "Secret NAME: ".
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Fault(String);

impl Fault {
    fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

/// The material of one Secret, checked. It is not `Debug`, so that it cannot reach a log.
#[derive(Clone)]
pub struct Account(Material);

#[derive(Clone)]
enum Material {
    Aws(aws::AccessKey),
    Azure(azure::Principal),
    Vsphere(vsphere::Login),
    Openstack(Box<openstack::Cloud>),
    Gcp(gcp::Key),
    Kubevirt(kubevirt::Access),
}

impl Account {
    /// Checks a Secret with the keys that the provider's Cluster API controller reads. Other keys are ignored.
    pub fn read(provider: Provider, endpoint: &Endpoint, data: &Data) -> Result<Account, Fault> {
        let account = Self(match provider {
            Provider::Aws => Material::Aws(aws::AccessKey::read(data)?),
            Provider::Azure => Material::Azure(azure::Principal::read(endpoint.azure.as_ref(), data)?),
            Provider::Vsphere => Material::Vsphere(vsphere::Login::read(endpoint.vsphere.as_ref(), data)?),
            Provider::Openstack => {
                Material::Openstack(Box::new(openstack::Cloud::read(endpoint.openstack.as_ref(), data)?))
            }
            Provider::Gcp => Material::Gcp(gcp::Key::read(data)?),
            Provider::Kubevirt => Material::Kubevirt(kubevirt::Access::read(data)?),
        });
        // YAML aliases and escapes can make much of little.
        if account.for_cluster_api().values().map(|value| value.0.len()).sum::<usize>() > MAX_WRITTEN {
            return Err(Fault(format!("it is larger than {} KiB when written out", MAX_WRITTEN / input::KIB)));
        }
        Ok(account)
    }

    pub fn provider(&self) -> Provider {
        match &self.0 {
            Material::Aws(_) => Provider::Aws,
            Material::Azure(_) => Provider::Azure,
            Material::Vsphere(_) => Provider::Vsphere,
            Material::Openstack(_) => Provider::Openstack,
            Material::Gcp(_) => Provider::Gcp,
            Material::Kubevirt(_) => Provider::Kubevirt,
        }
    }

    pub fn expires_at(&self) -> Option<Timestamp> {
        self.end().map(|end| end.at)
    }

    /// The first of its own certificates and tokens to end. A CA bundle ends with the last of its certificates.
    pub fn end(&self) -> Option<End> {
        match &self.0 {
            Material::Azure(principal) => principal.end(),
            Material::Openstack(cloud) => cloud.end,
            Material::Kubevirt(access) => access.end,
            Material::Aws(_) | Material::Vsphere(_) | Material::Gcp(_) => None,
        }
    }

    /// Refuses what Cluster API could use, but the provider's CCM or CSI driver could not.
    pub fn check_deliverable(&self) -> Result<(), Fault> {
        match &self.0 {
            Material::Aws(key) => key.check_deliverable(),
            Material::Azure(principal) => principal.client_secret().map(drop),
            Material::Vsphere(login) => login.check_deliverable(),
            Material::Openstack(cloud) => cloud.check_deliverable(),
            Material::Gcp(_) | Material::Kubevirt(_) => Ok(()),
        }
    }

    /// The objects of [`targets`], in that order, for the WorkloadCluster of this name.
    pub fn deliver(&self, cluster_id: &str, site: &Site) -> Result<Vec<(Target, Data)>, Fault> {
        self.check_deliverable()?;
        check_site_is_for(self.provider(), site)?;
        Ok(match &self.0 {
            Material::Aws(key) => key.deliver(),
            Material::Azure(principal) => principal.deliver(site.azure.as_ref())?,
            Material::Vsphere(login) => login.deliver(cluster_id, site.vsphere.as_ref())?,
            Material::Openstack(cloud) => cloud.deliver(&site.openstack.clone().unwrap_or_default())?,
            Material::Gcp(key) => key.deliver(&site.gcp.clone().unwrap_or_default())?,
            Material::Kubevirt(access) => access.deliver(cluster_id, &site.kubevirt.clone().unwrap_or_default())?,
        })
    }

    /// The Secret data that the Cluster API provider reads, and nothing else.
    pub fn for_cluster_api(&self) -> Data {
        match &self.0 {
            Material::Aws(key) => key.for_cluster_api(),
            Material::Azure(principal) => principal.for_cluster_api(),
            Material::Vsphere(login) => login.for_cluster_api(),
            Material::Openstack(cloud) => cloud.for_cluster_api(),
            Material::Gcp(key) => key.for_cluster_api(),
            Material::Kubevirt(access) => access.for_cluster_api(),
        }
    }

    /// The kind and `spec` of the identity for a Secret that holds [`Self::for_cluster_api`], open to exactly these
    /// namespaces. AWS and vSphere look for the Secret in their controller's namespace, whatever is given here.
    pub fn identity(
        &self,
        secret_namespace: &str,
        secret_name: &str,
        open_to: &BTreeSet<String>,
    ) -> Option<(IdentityKind, Value)> {
        match &self.0 {
            Material::Aws(_) => Some(identity::aws(secret_name, open_to)),
            Material::Azure(principal) => Some(identity::azure(principal, secret_namespace, secret_name, open_to)),
            Material::Vsphere(_) => Some(identity::vsphere(secret_name, open_to)),
            Material::Openstack(_) => Some(identity::openstack(secret_namespace, secret_name, open_to)),
            Material::Gcp(_) | Material::Kubevirt(_) => None,
        }
    }
}

fn check_site_is_for(provider: Provider, site: &Site) -> Result<(), Fault> {
    let Site { azure, vsphere, openstack, gcp, kubevirt } = site;
    let blocks = [
        (Provider::Azure, azure.is_some()),
        (Provider::Vsphere, vsphere.is_some()),
        (Provider::Openstack, openstack.is_some()),
        (Provider::Gcp, gcp.is_some()),
        (Provider::Kubevirt, kubevirt.is_some()),
    ];
    match blocks.into_iter().find(|&(owner, is_set)| is_set && owner != provider) {
        Some((other, _)) => Err(Fault(format!("spec.cloud.{other} is set, but the credential is for {provider}"))),
        None => Ok(()),
    }
}
