//! Google Cloud: the key of a service account.

use nave_crds::cloud::GcpSite;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    Data, Fault, Target,
    TargetKind::{ConfigMap, DaemonSet, Deployment, Secret},
    expiry::holds_key,
    input::{given, is_url, required},
    output::{Gcfg, data, document},
    target::KUBE_SYSTEM,
};

const CSI_NAMESPACE: &str = "gce-pd-csi-driver";
const CCM_KEY: Target = Secret.at(KUBE_SYSTEM, "gcp-cloud-sa");
const CCM_CONFIG: Target = ConfigMap.at(KUBE_SYSTEM, "gcp-cloud-config");
const CSI_KEY: Target = Secret.at(CSI_NAMESPACE, "cloud-sa");
pub const TARGETS: &[Target] = &[CCM_KEY, CCM_CONFIG, CSI_KEY];
pub const CONSUMERS: &[Target] = &[
    DaemonSet.at(KUBE_SYSTEM, "cloud-controller-manager"),
    Deployment.at(CSI_NAMESPACE, "csi-gce-pd-controller"),
    // k0rdent's charts.
    DaemonSet.at(KUBE_SYSTEM, "gcp-cloud-controller-manager"),
    Deployment.at(KUBE_SYSTEM, "csi-gce-pd-controller"),
];

/// The fields that Google's libraries read of a service account's key.
#[derive(Deserialize, Serialize)]
struct Fields {
    r#type: Option<String>,
    project_id: Option<String>,
    private_key_id: Option<String>,
    private_key: Option<String>,
    client_email: Option<String>,
    client_id: Option<String>,
    token_uri: Option<String>,
    universe_domain: Option<String>,
}

#[derive(Clone)]
pub struct Key(String);

impl Key {
    pub fn read(data: &Data) -> Result<Self, Fault> {
        let entry = required(data, "credentials")?;
        let key: Fields = entry.json("a service account's key in JSON")?;
        if given(&key.r#type) != Some("service_account") {
            return Err(entry.fault("must have the type service_account: other types can name files and commands"));
        }
        for (name, field) in [("project_id", &key.project_id), ("client_email", &key.client_email)] {
            given(field).ok_or_else(|| entry.fault(&format!("lacks {name}")))?;
        }
        if !given(&key.private_key).is_some_and(|pem| holds_key(pem.as_bytes())) {
            return Err(entry.fault("lacks a private_key in PEM"));
        }
        if given(&key.token_uri).is_some_and(|uri| !is_url(uri, &["https"])) {
            return Err(entry.fault("has a token_uri that is no HTTPS URL"));
        }
        Ok(Self(document(json!(key))))
    }

    pub fn deliver(&self, site: &GcpSite) -> Result<Vec<(Target, Data)>, Fault> {
        let mut file = Gcfg::default();
        file.section("Global");
        // With any other value the CCM uses the account of its VM.
        file.set_word("token-url", "nil");
        file.set_word("multizone", "true");
        let names = [
            ("project-id", "projectID", given(&site.project_id)),
            ("network-name", "network", given(&site.network)),
            ("subnetwork-name", "subnetwork", given(&site.subnetwork)),
        ];
        let tags = site.node_tags.iter().map(|tag| ("node-tags", "nodeTags", Some(&**tag)));
        for (name, field, value) in names.into_iter().chain(tags) {
            if let Some(value) = value {
                file.set(name, value, &format!("spec.cloud.gcp.{field}"))?;
            }
        }
        let key = data([("cloud-sa.json", &*self.0)]);
        Ok(vec![(CCM_KEY, key.clone()), (CCM_CONFIG, data([("cloud.conf", file.text())])), (CSI_KEY, key)])
    }

    pub fn for_cluster_api(&self) -> Data {
        data([("credentials", &*self.0)])
    }
}
