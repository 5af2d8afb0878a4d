//! Cluster API's identities. In each kind an empty choice of namespaces means all of them, so none is ever written.

use std::collections::BTreeSet;

use nave_crds::{cloud::Endpoint, credential::IdentityKind};
use serde_json::{Value, json};

use crate::{Fault, azure::Principal};

/// The API server sets it on every namespace, and nobody can change it.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

fn selector(open_to: &BTreeSet<String>) -> Value {
    match open_to.is_empty() {
        // `In` needs a value.
        true => json!({"matchExpressions": [{"key": NAME_LABEL, "operator": "DoesNotExist"}]}),
        false => json!({"matchExpressions": [{"key": NAME_LABEL, "operator": "In", "values": open_to}]}),
    }
}

/// An empty list would mean nobody, but only until a Go client writes the object back without it.
fn list(open_to: &BTreeSet<String>) -> Value {
    match open_to.is_empty() {
        true => json!({"list": ["nobody.nave.dev"]}), // No namespace has a dot in its name.
        false => json!({"list": open_to}),
    }
}

pub fn aws(secret: &str, open_to: &BTreeSet<String>) -> (IdentityKind, Value) {
    (IdentityKind::AWSClusterStaticIdentity, json!({"secretRef": secret, "allowedNamespaces": list(open_to)}))
}

pub fn azure(principal: &Principal, namespace: &str, name: &str, open_to: &BTreeSet<String>) -> (IdentityKind, Value) {
    let spec = json!({
        "type": principal.identity_type(),
        "tenantID": principal.tenant_id,
        "clientID": principal.client_id,
        "clientSecret": {"namespace": namespace, "name": name},
        "allowedNamespaces": list(open_to),
    });
    (IdentityKind::AzureClusterIdentity, spec)
}

pub fn vsphere(secret: &str, open_to: &BTreeSet<String>) -> (IdentityKind, Value) {
    let spec = json!({"secretName": secret, "allowedNamespaces": {"selector": selector(open_to)}});
    (IdentityKind::VSphereClusterIdentity, spec)
}

pub fn openstack(namespace: &str, name: &str, open_to: &BTreeSet<String>) -> (IdentityKind, Value) {
    let spec = json!({"secretRef": {"namespace": namespace, "name": name}, "namespaceSelector": selector(open_to)});
    (IdentityKind::OpenStackClusterIdentity, spec)
}

/// What an identity that someone else made stands for.
#[derive(Clone, Debug, PartialEq)]
pub struct Existing {
    /// None for a role, or for an identity that the cloud gives to the controller itself.
    pub secret: Option<SecretPlace>,
    /// The Credential's, with what the identity adds.
    pub endpoint: Endpoint,
}

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct SecretPlace {
    /// None means the namespace of the provider's controller.
    pub namespace: Option<String>,
    pub name: String,
}

/// Reads the `spec` of an identity.
pub fn existing_identity(
    kind: IdentityKind,
    identity_namespace: &str,
    spec: &Value,
    endpoint: &Endpoint,
) -> Result<Existing, Fault> {
    let field = |path: &str| {
        let value = path.split('.').fold(spec, |value, name| &value[name]);
        let text = value.as_str().filter(|text| !text.is_empty());
        text.map(str::to_owned).ok_or_else(|| Fault(format!("it lacks spec.{path}")))
    };
    let mut endpoint = endpoint.clone();
    let secret = match kind {
        IdentityKind::AWSClusterRoleIdentity | IdentityKind::AWSClusterControllerIdentity => None,
        IdentityKind::AWSClusterStaticIdentity => Some(SecretPlace { namespace: None, name: field("secretRef")? }),
        IdentityKind::VSphereClusterIdentity => Some(SecretPlace { namespace: None, name: field("secretName")? }),
        IdentityKind::OpenStackClusterIdentity => {
            Some(SecretPlace { namespace: Some(field("secretRef.namespace")?), name: field("secretRef.name")? })
        }
        IdentityKind::AzureClusterIdentity => {
            let azure = endpoint.azure.get_or_insert_default();
            azure.tenant_id = Some(field("tenantID")?);
            azure.client_id = Some(field("clientID")?);
            match field("type")?.as_str() {
                "WorkloadIdentity" | "UserAssignedMSI" | "UserAssignedIdentityCredential" => None,
                "ServicePrincipalCertificate" if field("certPath").is_ok() => None,
                "ServicePrincipal" | "ManualServicePrincipal" | "ServicePrincipalCertificate" => Some(SecretPlace {
                    namespace: Some(field("clientSecret.namespace").unwrap_or_else(|_| identity_namespace.to_owned())),
                    name: field("clientSecret.name")?,
                }),
                _ => return Err(Fault::new("its spec.type is not one that Nave knows")),
            }
        }
    };
    Ok(Existing { secret, endpoint })
}
