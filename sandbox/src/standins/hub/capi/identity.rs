//! Whether a provider could log in for a cluster. Nothing is sent anywhere, so any well-formed material is right.

use serde_json::{Value, json};

use super::{namespaces, vsphere};
use crate::standins::{
    hub::secrets,
    json::text,
    world::{Kind, Object, View, namespace_of},
};

const AWS_NAMESPACE: &str = "capa-system";
const LONGEST_ROLE_CHAIN: usize = 10;

pub struct Login<'a> {
    view: &'a View<'a>,
    spec: &'a Value,
    namespace: &'a str,
}

impl<'a> Login<'a> {
    pub fn new(view: &'a View<'a>, infrastructure: &'a Object) -> Self {
        Self { view, spec: &infrastructure.data["spec"], namespace: namespace_of(infrastructure) }
    }

    pub fn check(&self, provider: Kind) -> Result<(), String> {
        match provider {
            Kind::AwsCluster => self.aws(),
            Kind::AzureCluster => self.azure().map(drop),
            Kind::GcpCluster => self.gcp(),
            Kind::KubevirtCluster => self.kubevirt(),
            Kind::OpenStackCluster => self.open_stack(),
            _ => self.vsphere(),
        }
    }

    /// An identity that exists and that the cluster's namespace may use.
    fn identity(&self, kind: Kind, namespace: &str, name: &Value) -> Result<&'a Object, String> {
        let title = format!("{} \"{}\"", kind.resource().kind, text(name));
        let identity = self.view.get(kind, namespace, text(name)).ok_or_else(|| format!("{title} not found"))?;
        let ours = self.view.get(Kind::Namespace, "", self.namespace);
        match ours.is_some_and(|ours| namespaces::allows(kind, &identity.data["spec"], ours)) {
            true => Ok(identity),
            false => Err(format!("namespace {} is not allowed to use {title}", self.namespace)),
        }
    }

    fn has_keys(&self, namespace: &str, name: &Value, keys: [&str; 2]) -> Result<(), String> {
        keys.into_iter().try_for_each(|key| secrets::read(self.view, namespace, text(name), key).map(drop))
    }

    fn namespace_in(&self, reference: &'a Value) -> &'a str {
        reference["namespace"].as_str().filter(|it| !it.is_empty()).unwrap_or(self.namespace)
    }

    fn aws(&self) -> Result<(), String> {
        let own = json!({"kind": "AWSClusterControllerIdentity", "name": "default"});
        let mut reference = Some(&self.spec["identityRef"]).filter(|it| !it.is_null()).unwrap_or(&own);
        for _ in 0..LONGEST_ROLE_CHAIN {
            let find = |kind| self.identity(kind, "", &reference["name"]).map(|identity| &identity.data["spec"]);
            reference = match text(&reference["kind"]) {
                "AWSClusterControllerIdentity" => return find(Kind::AwsControllerIdentity).map(drop),
                "AWSClusterStaticIdentity" => {
                    let secret = &find(Kind::AwsStaticIdentity)?["secretRef"];
                    return self.has_keys(AWS_NAMESPACE, secret, ["AccessKeyID", "SecretAccessKey"]);
                }
                "AWSClusterRoleIdentity" => &find(Kind::AwsRoleIdentity)?["sourceIdentityRef"],
                other => return Err(format!("no such kind of AWS identity: \"{other}\"")),
            };
        }
        Err(format!("the chain of roles has no end after {LONGEST_ROLE_CHAIN} links"))
    }

    /// Gives the data of the Secret that the provider keeps beside the cluster.
    pub fn azure(&self) -> Result<Value, String> {
        let reference = &self.spec["identityRef"];
        let identity =
            &self.identity(Kind::AzureIdentity, self.namespace_in(reference), &reference["name"])?.data["spec"];
        let mut data = json!({
            "AZURE_SUBSCRIPTION_ID": secrets::encode(text(&self.spec["subscriptionID"])),
            "AZURE_TENANT_ID": secrets::encode(text(&identity["tenantID"])),
            "AZURE_CLIENT_ID": secrets::encode(text(&identity["clientID"])),
        });
        let source = &identity["clientSecret"];
        let read =
            |key| secrets::read(self.view, text(&source["namespace"]), text(&source["name"]), key).map(secrets::encode);
        match text(&identity["type"]) {
            "ServicePrincipal" | "ManualServicePrincipal" => data["AZURE_CLIENT_SECRET"] = read("clientSecret")?,
            "ServicePrincipalCertificate" => {
                data["AZURE_CLIENT_CERTIFICATE"] = read("clientSecret").and(read("certificate"))?
            }
            _ => {}
        }
        Ok(data)
    }

    fn gcp(&self) -> Result<(), String> {
        let reference = &self.spec["credentialsRef"];
        let name = text(&reference["name"]);
        let key = secrets::read(self.view, text(&reference["namespace"]), name, "credentials")?;
        let is_key = serde_json::from_slice::<Value>(&key).is_ok_and(|key| key.is_object());
        is_key.then_some(()).ok_or_else(|| format!("the key credentials of Secret \"{name}\" is not JSON"))
    }

    fn kubevirt(&self) -> Result<(), String> {
        match &self.spec["infraClusterSecretRef"] {
            Value::Null => Ok(()),
            secret => {
                secrets::read(self.view, self.namespace_in(secret), text(&secret["name"]), "kubeconfig").map(drop)
            }
        }
    }

    fn open_stack(&self) -> Result<(), String> {
        let reference = &self.spec["identityRef"];
        let (namespace, name) = if reference["type"] == "ClusterIdentity" {
            let secret = &self.identity(Kind::OpenStackIdentity, "", &reference["name"])?.data["spec"]["secretRef"];
            (text(&secret["namespace"]), text(&secret["name"]))
        } else {
            (self.namespace, text(&reference["name"]))
        };
        let file = secrets::read(self.view, namespace, name, "clouds.yaml")?;
        let documents = nave_deploy::objects(&String::from_utf8_lossy(&file)).unwrap_or_default();
        let cloud = text(&reference["cloudName"]);
        let has_cloud = documents.first().is_some_and(|file| file["clouds"][cloud].is_object());
        has_cloud.then_some(()).ok_or_else(|| format!("the clouds.yaml of Secret \"{name}\" has no cloud \"{cloud}\""))
    }

    fn vsphere(&self) -> Result<(), String> {
        let (reference, keys) = (&self.spec["identityRef"], ["username", "password"]);
        if reference["kind"] == "Secret" {
            return self.has_keys(self.namespace, &reference["name"], keys);
        }
        let identity = self.identity(Kind::VSphereIdentity, "", &reference["name"])?;
        self.has_keys(vsphere::NAMESPACE, &identity.data["spec"]["secretName"], keys)?;
        let is_ready = identity.data["status"]["ready"] == true;
        is_ready.then_some(()).ok_or_else(|| format!("VSphereClusterIdentity {} is not ready", reference["name"]))
    }
}
