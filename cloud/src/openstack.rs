//! OpenStack: one entry of a `clouds.yaml`, and the CAs that its endpoints are checked against.

use std::collections::BTreeMap;

use nave_crds::cloud::{OpenstackEndpoint, OpenstackSite};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::json;

use crate::{
    Data, Fault, Target,
    TargetKind::{DaemonSet, Deployment, Secret},
    expiry::{Bundle, End},
    input::{Entry, given, is_url, optional, required},
    output::{Gcfg, data, document},
    target::KUBE_SYSTEM,
};

pub const CONFIG: Target = Secret.at(KUBE_SYSTEM, "cloud-config");
pub const TARGETS: &[Target] = &[CONFIG];
pub const CONSUMERS: &[Target] = &[
    DaemonSet.at(KUBE_SYSTEM, "openstack-cloud-controller-manager"),
    Deployment.at(KUBE_SYSTEM, "openstack-cinder-csi-controllerplugin"),
    DaemonSet.at(KUBE_SYSTEM, "openstack-cinder-csi-nodeplugin"),
    Deployment.at(KUBE_SYSTEM, "csi-cinder-controllerplugin"),
    DaemonSet.at(KUBE_SYSTEM, "csi-cinder-nodeplugin"),
];

/// The only entry of the `clouds.yaml` that Cluster API gets, and so the `cloudName` of every cluster.
pub const CLOUD_NAME: &str = "openstack";
/// Where upstream's charts and manifests mount the Secret.
const MOUNT: &str = "/etc/config";
const CA_KEY: &str = "ca.crt";

#[derive(Deserialize)]
struct File {
    #[serde(default)]
    clouds: BTreeMap<String, Settings>,
}

#[derive(Clone, Deserialize)]
struct Settings {
    #[serde(default)]
    auth: Auth,
    auth_type: Option<String>,
    region_name: Option<String>,
    interface: Option<String>,
    endpoint_type: Option<String>,
    verify: Option<bool>,
    cacert: Option<String>,
    cert: Option<IgnoredAny>,
    key: Option<IgnoredAny>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
struct Auth {
    auth_url: Option<String>,
    application_credential_id: Option<String>,
    application_credential_name: Option<String>,
    application_credential_secret: Option<String>,
    username: Option<String>,
    user_id: Option<String>,
    password: Option<String>,
    #[serde(alias = "tenant_id")]
    project_id: Option<String>,
    #[serde(alias = "tenant_name")]
    project_name: Option<String>,
    user_domain_id: Option<String>,
    user_domain_name: Option<String>,
    project_domain_id: Option<String>,
    project_domain_name: Option<String>,
    domain_id: Option<String>,
    domain_name: Option<String>,
    default_domain: Option<String>,
    trust_id: Option<String>,
}

impl Auth {
    /// `cloud.conf` has no default domain.
    fn apply_default_domain(&mut self) {
        let Some(default) = self.default_domain.take() else { return };
        if given(&self.domain_id).or(given(&self.domain_name)).is_some() {
            return;
        }
        let domains = [
            (&mut self.user_domain_id, &self.user_domain_name),
            (&mut self.project_domain_id, &self.project_domain_name),
        ];
        for (id, name) in domains {
            if given(id).or(given(name)).is_none() {
                *id = Some(default.clone());
            }
        }
    }

    /// Says what Keystone's Go client would miss.
    fn check(&self) -> Result<(), &'static str> {
        let has = |field| given(field).is_some();
        let has_domain = |id, name| [id, name, &self.domain_id, &self.domain_name].into_iter().any(has);
        let check_user = || match (has(&self.user_id), has(&self.username)) {
            (false, false) => Err("lacks auth.username"),
            (false, true) if !has_domain(&self.user_domain_id, &self.user_domain_name) => {
                Err("lacks auth.user_domain_name")
            }
            _ => Ok(()),
        };
        let check_project = || match (has(&self.project_id) || has(&self.trust_id), has(&self.project_name)) {
            (false, false) => Err("lacks auth.project_id or auth.project_name"),
            (false, true) if !has_domain(&self.project_domain_id, &self.project_domain_name) => {
                Err("lacks auth.project_domain_name")
            }
            _ => Ok(()),
        };
        if !is_url(given(&self.auth_url).ok_or("lacks auth.auth_url")?, &["https", "http"]) {
            return Err("has an auth.auth_url that is no HTTP or HTTPS URL");
        }
        match (has(&self.application_credential_secret), has(&self.password)) {
            (false, false) => Err("has neither auth.application_credential_secret nor auth.password"),
            (true, true) => Err("has both auth.application_credential_secret and auth.password: remove one"),
            (false, true) => check_user().and(check_project()),
            (true, false) if has(&self.application_credential_id) => Ok(()),
            (true, false) if has(&self.application_credential_name) => check_user(),
            (true, false) => Err("lacks auth.application_credential_id"),
        }
    }

    /// Each field as `cloud.conf` names it, as `clouds.yaml` does, and its value.
    fn fields(&self) -> [(&'static str, &'static str, &Option<String>); 16] {
        [
            ("auth-url", "auth_url", &self.auth_url),
            ("application-credential-id", "application_credential_id", &self.application_credential_id),
            ("application-credential-name", "application_credential_name", &self.application_credential_name),
            ("application-credential-secret", "application_credential_secret", &self.application_credential_secret),
            ("username", "username", &self.username),
            ("user-id", "user_id", &self.user_id),
            ("password", "password", &self.password),
            ("tenant-id", "project_id", &self.project_id),
            ("tenant-name", "project_name", &self.project_name),
            ("user-domain-id", "user_domain_id", &self.user_domain_id),
            ("user-domain-name", "user_domain_name", &self.user_domain_name),
            ("tenant-domain-id", "project_domain_id", &self.project_domain_id),
            ("tenant-domain-name", "project_domain_name", &self.project_domain_name),
            ("domain-id", "domain_id", &self.domain_id),
            ("domain-name", "domain_name", &self.domain_name),
            ("trust-id", "trust_id", &self.trust_id),
        ]
    }
}

#[derive(Clone)]
pub struct Cloud {
    settings: Settings,
    cacert: Option<String>,
    pub end: Option<End>,
}

fn choose(entry: Entry, name: Option<&str>) -> Result<Settings, Fault> {
    let mut clouds = entry.yaml::<File>("a valid clouds.yaml")?.clouds;
    if let Some(settings) = name.and_then(|name| clouds.remove(name)) {
        return Ok(settings);
    }
    match (clouds.pop_first(), name) {
        (None, _) => Err(entry.fault("has no entry under clouds")),
        // Horizon gives every download this name, and one cloudName must do for both Secrets of a Credential.
        (Some((only, settings)), _) if clouds.is_empty() && (name.is_none() || only == CLOUD_NAME) => Ok(settings),
        (_, Some(_)) => Err(entry.fault("lacks the entry that spec.openstack.cloudName names")),
        (_, None) => Err(entry.fault("has several entries: choose one with spec.openstack.cloudName")),
    }
}

impl Cloud {
    pub fn read(endpoint: Option<&OpenstackEndpoint>, data: &Data) -> Result<Self, Fault> {
        let entry = required(data, "clouds.yaml")?;
        let mut settings = choose(entry, endpoint.and_then(|endpoint| given(&endpoint.cloud_name)))?;
        let known = ["password", "v3password", "v3applicationcredential"];
        if given(&settings.auth_type).is_some_and(|kind| !known.contains(&kind)) {
            return Err(entry.fault("has an auth_type other than password, v3password or v3applicationcredential"));
        }
        settings.auth.apply_default_domain();
        settings.auth.check().map_err(|what| entry.fault(what))?;
        if settings.cert.is_some() || settings.key.is_some() {
            return Err(entry.fault("names a file in cert or key: client certificates are not supported"));
        }
        let Some(ca) = optional(data, "cacert") else {
            return match given(&settings.cacert) {
                Some(_) => Err(entry.fault("names a file in cacert: put its content into the Secret's key cacert")),
                None => Ok(Self { settings, cacert: None, end: None }),
            };
        };
        let pem = ca.file()?;
        let bundle = Bundle::certificates(pem.as_bytes()).ok_or_else(|| ca.fault("is not certificates in PEM"))?;
        if pem.contains("PRIVATE KEY-----") {
            return Err(ca.fault("holds a private key, which clusters must not get: leave only the certificates"));
        }
        let end = bundle.last_end().filter(|_| settings.verify != Some(false));
        Ok(Self { settings, cacert: Some(pem), end })
    }

    fn interface(&self) -> Option<&str> {
        given(&self.settings.endpoint_type).or(given(&self.settings.interface))
    }

    pub fn check_deliverable(&self) -> Result<(), Fault> {
        self.deliver(&OpenstackSite::default()).map(drop)
    }

    pub fn deliver(&self, site: &OpenstackSite) -> Result<Vec<(Target, Data)>, Fault> {
        let mut file = Gcfg::default();
        file.section("Global");
        for (name, origin, value) in self.settings.auth.fields() {
            if let Some(value) = given(value) {
                file.set(name, value, &format!("auth.{origin} in the key clouds.yaml"))?;
            }
        }
        match (given(&site.region), given(&self.settings.region_name)) {
            (Some(region), _) => file.set("region", region, "spec.cloud.openstack.region")?,
            (None, Some(region)) => file.set("region", region, "region_name in the key clouds.yaml")?,
            (None, None) => {}
        }
        if let Some(interface) = self.interface() {
            file.set("os-endpoint-type", interface.trim_end_matches("URL"), "interface in the key clouds.yaml")?;
        }
        if self.cacert.is_some() {
            file.set("ca-file", &format!("{MOUNT}/{CA_KEY}"), "the key cacert")?;
        }
        if self.settings.verify == Some(false) {
            file.set_word("tls-insecure", "true");
        }
        if let Some(id) = given(&site.floating_network_id) {
            file.section("LoadBalancer");
            file.set("floating-network-id", id, "spec.cloud.openstack.floatingNetworkID")?;
        }
        if let Some(name) = given(&site.public_network_name) {
            file.section("Networking");
            file.set("public-network-name", name, "spec.cloud.openstack.publicNetworkName")?;
        }
        let ca = self.cacert.as_deref().map(|pem| (CA_KEY, pem));
        Ok(vec![(CONFIG, data([("cloud.conf", file.text())].into_iter().chain(ca)))])
    }

    pub fn for_cluster_api(&self) -> Data {
        let clouds = document(json!({"clouds": {CLOUD_NAME: {
            "auth": self.settings.auth,
            "auth_type": self.settings.auth_type,
            "region_name": self.settings.region_name,
            "endpoint_type": self.interface(),
            "verify": self.settings.verify,
        }}}));
        data([("clouds.yaml", &*clouds)].into_iter().chain(self.cacert.as_deref().map(|pem| ("cacert", pem))))
    }
}
