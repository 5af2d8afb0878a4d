//! KubeVirt: a kubeconfig for the infrastructure cluster. The CCM runs there, so only the CSI driver is served.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use nave_crds::cloud::KubevirtSite;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::json;

use crate::{
    Data, Fault, Target,
    TargetKind::{ConfigMap, Deployment, Secret},
    expiry::{Bundle, End, holds_key, token_end},
    input::{Entry, given, is_url, optional, required},
    output::{data, document},
};

const NAMESPACE: &str = "kubevirt-csi-driver";
const KUBECONFIG: Target = Secret.at(NAMESPACE, "infra-cluster-credentials");
const CONFIG: Target = ConfigMap.at(NAMESPACE, "driver-config");
pub const TARGETS: &[Target] = &[KUBECONFIG, CONFIG];
pub const CONSUMERS: &[Target] = &[Deployment.at(NAMESPACE, "kubevirt-csi-controller")];

const MAX_LABEL_VALUE: usize = 63;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct File {
    current_context: Option<String>,
    contexts: Option<Vec<Named>>,
    clusters: Option<Vec<Named>>,
    users: Option<Vec<Named>>,
}

/// An item of any of the three lists.
#[derive(Deserialize)]
struct Named {
    name: Option<String>,
    context: Option<Context>,
    cluster: Option<Cluster>,
    user: Option<User>,
}

#[derive(Deserialize)]
struct Context {
    cluster: Option<String>,
    user: Option<String>,
    namespace: Option<String>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
struct Cluster {
    server: Option<String>,
    tls_server_name: Option<String>,
    insecure_skip_tls_verify: Option<bool>,
    certificate_authority_data: Option<String>,
    proxy_url: Option<String>,
    #[serde(skip_serializing)]
    certificate_authority: Option<String>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
struct User {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    // Without these, an account that was meant to act as a lesser one would act as itself.
    r#as: Option<String>,
    as_uid: Option<String>,
    as_groups: Option<Vec<String>>,
    as_user_extra: Option<BTreeMap<String, Vec<String>>>,
    #[serde(skip_serializing)]
    exec: Option<IgnoredAny>,
    #[serde(skip_serializing)]
    auth_provider: Option<IgnoredAny>,
    #[serde(skip_serializing, rename = "tokenFile")]
    token_file: Option<String>,
    #[serde(skip_serializing)]
    client_certificate: Option<String>,
    #[serde(skip_serializing)]
    client_key: Option<String>,
}

fn find(list: Option<Vec<Named>>, name: &Option<String>) -> Option<Named> {
    let name = given(name)?;
    list?.into_iter().find(|item| given(&item.name) == Some(name))
}

fn pem(base64: &str) -> Option<Vec<u8>> {
    STANDARD.decode(base64.replace(['\r', '\n'], "")).ok()
}

impl Cluster {
    /// When its CAs end.
    fn check(&self) -> Result<Option<End>, &'static str> {
        if given(&self.certificate_authority).is_some() {
            return Err("names a file in certificate-authority: use `kubectl config view --flatten`");
        }
        if !given(&self.server).is_some_and(|server| is_url(server, &["https"])) {
            return Err("lacks a server that is an HTTPS URL");
        }
        if given(&self.proxy_url).is_some_and(|proxy| !is_url(proxy, &["http", "https", "socks5"])) {
            return Err("has a proxy-url that is no HTTP, HTTPS or SOCKS5 URL");
        }
        let Some(authorities) = given(&self.certificate_authority_data) else { return Ok(None) };
        if self.insecure_skip_tls_verify == Some(true) {
            return Err("has both certificate-authority-data and insecure-skip-tls-verify, which clients refuse");
        }
        let bundle = pem(authorities).and_then(|pem| Bundle::certificates(&pem));
        Ok(bundle.ok_or("has certificate-authority-data that is not certificates in PEM and base64")?.last_end())
    }
}

impl User {
    /// When its certificate or its token ends.
    fn check(&self) -> Result<Option<End>, &'static str> {
        if self.exec.is_some() || self.auth_provider.is_some() {
            return Err("has a user with exec or auth-provider, which run programs: use a service account's token");
        }
        if given(&self.token_file).is_some() {
            return Err("names a file in tokenFile: put its content into token");
        }
        if given(&self.client_certificate).or(given(&self.client_key)).is_some() {
            return Err("names a file in client-certificate or client-key: use `kubectl config view --flatten`");
        }
        let token = given(&self.token);
        if token.is_some_and(|token| token == "REDACTED") {
            return Err("has a token that kubectl has redacted: export it with `kubectl config view --raw`");
        }
        if token.is_some_and(|token| !token.chars().all(|c| c.is_ascii_graphic())) {
            return Err("has a token that holds white space or a character outside ASCII");
        }
        let certificate_end = match (given(&self.client_certificate_data), given(&self.client_key_data)) {
            (None, None) if token.is_some() => None,
            (None, None) => return Err("has a user with neither a token nor client-certificate-data"),
            (Some(chain), Some(key)) => {
                if !pem(key).is_some_and(|pem| holds_key(&pem)) {
                    return Err("has client-key-data that is not a private key in PEM and base64");
                }
                let chain = pem(chain).and_then(|pem| Bundle::certificates(&pem));
                chain.ok_or("has client-certificate-data that is not a certificate in PEM and base64")?.first_end()
            }
            _ => return Err("has only one of client-certificate-data and client-key-data"),
        };
        Ok(certificate_end.into_iter().chain(token.and_then(token_end)).min())
    }
}

#[derive(Clone)]
pub struct Access {
    /// The current context alone.
    kubeconfig: String,
    namespace: Option<String>,
    pub end: Option<End>,
}

impl Access {
    pub fn read(data: &Data) -> Result<Self, Fault> {
        let entry = required(data, "kubeconfig")?;
        let file: File = entry.yaml("a valid kubeconfig")?;
        let lacks = |what| entry.fault(&format!("lacks {what}"));
        let context = find(file.contexts, &file.current_context).and_then(|item| item.context);
        let context = context.ok_or_else(|| lacks("a current-context that names one of its contexts"))?;
        let cluster = find(file.clusters, &context.cluster).and_then(|item| item.cluster);
        let cluster = cluster.ok_or_else(|| lacks("the cluster of its current context"))?;
        let user = find(file.users, &context.user).and_then(|item| item.user);
        let mut user = user.ok_or_else(|| lacks("the user of its current context"))?;
        user.token = user.token.map(|token| token.trim().to_owned());

        let ends =
            [user.check().map_err(|what| entry.fault(what))?, cluster.check().map_err(|what| entry.fault(what))?];
        let namespace = optional(data, "namespace").map(Entry::word).transpose()?;
        let namespace = namespace.or(given(&context.namespace).map(str::to_owned));
        if namespace.as_deref().is_some_and(|name| !is_namespace(name)) {
            return Err(Fault::new("the key namespace, or else the current context's namespace, is not a valid name"));
        }
        let kubeconfig = document(json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "infra",
            "contexts": [{"name": "infra", "context": {"cluster": "infra", "user": "infra", "namespace": namespace}}],
            "clusters": [{"name": "infra", "cluster": cluster}],
            "users": [{"name": "infra", "user": user}],
        }));
        Ok(Self { kubeconfig, namespace, end: ends.into_iter().flatten().min() })
    }

    pub fn deliver(&self, cluster_id: &str, site: &KubevirtSite) -> Result<Vec<(Target, Data)>, Fault> {
        let namespace = given(&site.namespace).or(given(&self.namespace)).ok_or_else(|| {
            Fault::new("spec.cloud.kubevirt.namespace is missing, and the credential names no namespace either")
        })?;
        if cluster_id.len() > MAX_LABEL_VALUE {
            return Err(Fault(format!(
                "the cluster's name labels its volumes, so it may have at most {MAX_LABEL_VALUE} characters"
            )));
        }
        let classes = &site.storage_classes;
        let enforcement = document(json!({"allowAll": classes.is_none(), "allowDefault": true, "allowList": classes}));
        let config = data([
            ("infraClusterNamespace", namespace),
            ("infraClusterLabels", &format!("csi-driver/cluster={cluster_id}")),
            ("infraStorageClassEnforcement", &enforcement),
        ]);
        Ok(vec![(KUBECONFIG, data([("kubeconfig", &*self.kubeconfig)])), (CONFIG, config)])
    }

    pub fn for_cluster_api(&self) -> Data {
        let namespace = self.namespace.as_deref().map(|name| ("namespace", name));
        data([("kubeconfig", &*self.kubeconfig)].into_iter().chain(namespace))
    }
}

fn is_namespace(name: &str) -> bool {
    name.len() <= 63
        && name.trim_matches('-') == name
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}
