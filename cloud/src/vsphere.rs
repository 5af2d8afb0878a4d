//! vSphere: a user and a password for one vCenter.

use std::net::Ipv6Addr;

use nave_crds::cloud::{VsphereEndpoint, VsphereSite};
use serde_json::json;

use crate::{
    Data, Fault, Target,
    TargetKind::{ConfigMap, Secret},
    input::{given, required},
    output::{Gcfg, data, document},
    target::KUBE_SYSTEM,
};

const CCM_LOGIN: Target = Secret.at(KUBE_SYSTEM, "vsphere-cloud-secret");
/// The only name under which upstream's chart mounts a ConfigMap that it has not made itself.
const CCM_CONFIG: Target = ConfigMap.at(KUBE_SYSTEM, "cloud-config");
pub const CSI_CONFIG: Target = Secret.at("vmware-system-csi", "vsphere-config-secret");
pub const TARGETS: &[Target] = &[CCM_LOGIN, CCM_CONFIG, CSI_CONFIG];
/// The CCM reads its Secret again when a login fails, and both watch their files.
pub const CONSUMERS: &[Target] = &[];

const MAX_CLUSTER_ID: usize = 64;

#[derive(Clone)]
pub struct Login {
    username: String,
    password: String,
    endpoint: VsphereEndpoint,
}

impl Login {
    pub fn read(endpoint: Option<&VsphereEndpoint>, data: &Data) -> Result<Self, Fault> {
        let endpoint = endpoint.filter(|endpoint| is_host(&endpoint.server)).ok_or_else(|| {
            Fault::new("spec.vsphere.server must be the vCenter's name or address, without a scheme or a port")
        })?;
        Ok(Self {
            username: required(data, "username")?.line()?,
            password: required(data, "password")?.password()?,
            endpoint: endpoint.clone(),
        })
    }

    pub fn check_deliverable(&self) -> Result<(), Fault> {
        if !has_domain(&self.username) {
            return Err(Fault::new(
                "the key username must have the form user@domain or DOMAIN\\user, in ASCII letters, digits, dots \
                 and hyphens (and underscores in the user): the vSphere CSI driver accepts no other",
            ));
        }
        self.add_login(&mut Gcfg::default())
    }

    fn add_login(&self, file: &mut Gcfg) -> Result<(), Fault> {
        file.set("user", &self.username, "the key username")?;
        file.set("password", &self.password, "the key password")
    }

    pub fn deliver(&self, cluster_id: &str, site: Option<&VsphereSite>) -> Result<Vec<(Target, Data)>, Fault> {
        let datacenters = site.map(|site| &site.datacenters[..]).unwrap_or_default();
        if datacenters.is_empty() {
            return Err(Fault::new("spec.cloud.vsphere.datacenters must name the datacenters that hold the nodes"));
        }
        if datacenters.iter().any(|name| name.trim().is_empty() || name.contains(',')) {
            return Err(Fault::new("spec.cloud.vsphere.datacenters has a name that is empty or holds a comma"));
        }
        if cluster_id.len() > MAX_CLUSTER_ID {
            return Err(Fault(format!(
                "the cluster's name is its ID in vCenter, which may have at most {MAX_CLUSTER_ID} characters"
            )));
        }
        Ok(vec![
            (CCM_LOGIN, self.ccm_login()),
            (CCM_CONFIG, data([("vsphere.conf", &*self.ccm_config(datacenters))])),
            (CSI_CONFIG, data([("csi-vsphere.conf", self.csi_config(cluster_id, datacenters)?.text())])),
        ])
    }

    fn ccm_login(&self) -> Data {
        let server = &*self.endpoint.server;
        // The usual keys start with the server. A key has no colon and at most 253 characters, and the CCM cuts it
        // at the first ".username" or ".password".
        if [":", ".username", ".password"].iter().any(|part| server.contains(part))
            || server.len() + ".username".len() > 253
        {
            return data([("server_0", server), ("username_0", &self.username), ("password_0", &self.password)]);
        }
        data([(&*format!("{server}.username"), &*self.username), (&format!("{server}.password"), &self.password)])
    }

    fn ccm_config(&self, datacenters: &[String]) -> String {
        let server = &self.endpoint.server;
        document(json!({
            "global": {
                "port": 443,
                "secretName": CCM_LOGIN.name,
                "secretNamespace": CCM_LOGIN.namespace,
                "thumbprint": self.thumbprint(),
                "insecureFlag": self.is_insecure(),
            },
            "vcenter": {server: {"server": server, "datacenters": datacenters}},
        }))
    }

    fn csi_config(&self, cluster_id: &str, datacenters: &[String]) -> Result<Gcfg, Fault> {
        let mut file = Gcfg::default();
        file.section("Global");
        file.set("cluster-id", cluster_id, "the cluster's name")?;
        if let Some(thumbprint) = self.thumbprint() {
            file.set("thumbprint", &thumbprint, "spec.vsphere.thumbprint")?;
        }
        file.section(&format!("VirtualCenter \"{}\"", self.endpoint.server));
        self.add_login(&mut file)?;
        file.set("datacenters", &datacenters.join(","), "spec.cloud.vsphere.datacenters")?;
        if self.is_insecure() {
            file.set_word("insecure-flag", "true");
        }
        Ok(file)
    }

    /// The consumers compare it as text with one in capitals.
    fn thumbprint(&self) -> Option<String> {
        given(&self.endpoint.thumbprint).map(str::to_ascii_uppercase)
    }

    fn is_insecure(&self) -> bool {
        self.endpoint.insecure == Some(true) && self.thumbprint().is_none()
    }

    pub fn for_cluster_api(&self) -> Data {
        data([("username", &*self.username), ("password", &self.password)])
    }
}

fn is_made_of(text: &str, punctuation: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

fn is_host(server: &str) -> bool {
    is_made_of(server, ".-") || server.parse::<Ipv6Addr>().is_ok()
}

fn has_domain(username: &str) -> bool {
    let parts = username.split_once('\\').or_else(|| username.split_once('@').map(|(user, domain)| (domain, user)));
    parts.is_some_and(|(domain, user)| is_made_of(domain, ".-") && is_made_of(user, "._-"))
}
