//! Azure: a service principal. CCM and CSI read one Secret through the API, so nothing is written on a node.

use nave_crds::cloud::{AzureEndpoint, AzureSite};
use serde_json::json;

use crate::{
    Data, Fault, Target,
    TargetKind::{DaemonSet, Deployment, Secret},
    expiry::{Bundle, End, holds_key},
    input::{Entry, given, optional, required},
    output::{data, document},
    target::KUBE_SYSTEM,
};

const CONFIG: Target = Secret.at(KUBE_SYSTEM, "azure-cloud-provider");
pub const TARGETS: &[Target] = &[CONFIG];
pub const CONSUMERS: &[Target] = &[
    Deployment.at(KUBE_SYSTEM, "csi-azuredisk-controller"),
    DaemonSet.at(KUBE_SYSTEM, "csi-azuredisk-node"),
    DaemonSet.at(KUBE_SYSTEM, "csi-azuredisk-node-win"),
];

#[derive(Clone)]
pub struct Principal {
    pub tenant_id: String,
    pub client_id: String,
    proof: Proof,
    endpoint: AzureEndpoint,
}

#[derive(Clone)]
enum Proof {
    ClientSecret(String),
    Certificate { pem: String, end: Option<End> },
}

impl Proof {
    fn read(entry: Entry) -> Result<Self, Fault> {
        if entry.is_der() {
            return Err(entry.fault("looks like PKCS#12: convert it to PEM with `openssl pkcs12 -nodes`"));
        }
        if !entry.contains("-----BEGIN ") {
            return entry.password().map(Self::ClientSecret);
        }
        let pem = entry.file()?;
        match Bundle::certificates(pem.as_bytes()).filter(|_| holds_key(pem.as_bytes())) {
            Some(chain) => Ok(Self::Certificate { pem, end: chain.first_end() }),
            None => Err(entry.fault("is PEM, but does not hold both a certificate and its unencrypted private key")),
        }
    }
}

impl Principal {
    pub fn read(endpoint: Option<&AzureEndpoint>, data: &Data) -> Result<Self, Fault> {
        let endpoint = endpoint.cloned().unwrap_or_default();
        let id = |key, otherwise| match (optional(data, key), given(otherwise)) {
            (Some(entry), _) => entry.word(),
            (None, Some(id)) => Ok(id.to_owned()),
            (None, None) => Err(Fault(format!("it lacks the key {key}, and the Credential has no spec.azure.{key}"))),
        };
        Ok(Self {
            proof: Proof::read(required(data, "clientSecret")?)?,
            tenant_id: id("tenantID", &endpoint.tenant_id)?,
            client_id: id("clientID", &endpoint.client_id)?,
            endpoint,
        })
    }

    pub fn end(&self) -> Option<End> {
        match self.proof {
            Proof::ClientSecret(_) => None,
            Proof::Certificate { end, .. } => end,
        }
    }

    pub fn identity_type(&self) -> &'static str {
        match self.proof {
            Proof::ClientSecret(_) => "ServicePrincipal",
            Proof::Certificate { .. } => "ServicePrincipalCertificate",
        }
    }

    pub fn client_secret(&self) -> Result<&str, Fault> {
        match &self.proof {
            Proof::ClientSecret(secret) => Ok(secret),
            Proof::Certificate { .. } => Err(Fault::new(
                "the key clientSecret holds a certificate, which CCM and CSI read only from a file: \
                 give clusters a principal with a client secret",
            )),
        }
    }

    pub fn deliver(&self, site: Option<&AzureSite>) -> Result<Vec<(Target, Data)>, Fault> {
        let lacks = |field| Fault(format!("spec.cloud.azure.{field} is missing: CCM and CSI need it"));
        let site = site.filter(|site| !site.resource_group.is_empty()).ok_or_else(|| lacks("resourceGroup"))?;
        if site.location.is_empty() {
            return Err(lacks("location"));
        }
        let subscription = given(&site.subscription_id).or(given(&self.endpoint.subscription_id)).ok_or_else(|| {
            Fault::new("spec.cloud.azure.subscriptionID is missing, and the Credential names no subscription either")
        })?;
        let config = document(json!({
            "cloud": given(&self.endpoint.environment).unwrap_or("AzurePublicCloud"),
            "tenantId": self.tenant_id,
            "aadClientId": self.client_id,
            "aadClientSecret": self.client_secret()?,
            "subscriptionId": subscription,
            "resourceGroup": site.resource_group,
            "location": site.location,
            "vnetName": site.vnet_name,
            "vnetResourceGroup": site.vnet_resource_group,
            "subnetName": site.subnet_name,
            "securityGroupName": site.security_group_name,
            "securityGroupResourceGroup": site.vnet_resource_group,
            "routeTableName": site.route_table_name,
            "routeTableResourceGroup": site.vnet_resource_group,
            "vmType": given(&site.vm_type).unwrap_or("vmss"),
            "loadBalancerSku": "Standard",
            "useInstanceMetadata": true,
        }));
        Ok(vec![(CONFIG, data([("cloud-config", &*config)]))])
    }

    pub fn for_cluster_api(&self) -> Data {
        match &self.proof {
            Proof::ClientSecret(secret) => data([("clientSecret", &**secret)]),
            // CAPZ reads the first key, and copies the second for Azure Service Operator.
            Proof::Certificate { pem, .. } => data([("clientSecret", &**pem), ("certificate", pem)]),
        }
    }
}
