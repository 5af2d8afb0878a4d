//! Which Credential a reference means, and what its material is. No message here holds a value from a Secret.

use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use nave_cloud::{Account, Data, Fault};
use nave_crds::{
    Credential,
    cloud::{Endpoint, Provider},
    cluster::CredentialRef,
    credential::{CredentialSpec, IdentityKind, IdentityRef},
};
use serde_json::json;

use super::{Obstacle, grants};
use crate::{
    controller::world::{Service, Snapshot, Watched},
    key::{Key, Kind},
    names::{NAMESPACE, RESERVED_PREFIX},
};

/// The reason of an obstacle that says nothing about the credential: a kind has not been listed yet.
pub const UNSETTLED: &str = "Unsettled";

/// The condition of a namespace's own credential that has the name of a granted one.
pub const HIDES_GRANT: &str = "HidesGrant";

/// A Credential that names material. The sign of a grant never counts, whatever has been written into it.
pub fn real<'a>(namespace: &str, name: &str, view: &Snapshot<'a>) -> Option<&'a Credential> {
    view.get::<Credential>(&Key::new(Kind::Credential, namespace, name)).filter(|it| !it.spec.is_granted_copy())
}

pub fn is_granted(reference: &CredentialRef, view: &Snapshot<'_>) -> bool {
    let CredentialRef { namespace, name, tenant } = reference;
    grants::allows(namespace, tenant.as_deref(), |grant| grant.credentials.contains(name), view)
}

/// The namespace's own credential of that name, or else the lead's, if a grant allows it.
pub fn resolve<'a>(reference: &CredentialRef, view: &Snapshot<'a>) -> Result<&'a Credential, Obstacle> {
    let CredentialRef { namespace, name, .. } = reference;
    if let Some(own) = real(namespace, name, view) {
        return Ok(own);
    }
    match real(NAMESPACE, name, view) {
        Some(leads) if is_granted(reference, view) => Ok(leads),
        Some(_) => Err(Obstacle::stalled(
            "NotGranted",
            format!("no AccessGrant gives the credential {name} to this tenant of {namespace}: ask a platform lead"),
        )),
        None => Err(Obstacle::waiting("NotFound", format!("{namespace} has no credential {name}: create it"))),
    }
}

pub fn hiding(name: &str) -> String {
    format!(
        "this namespace's own credential {name} takes the place of the granted one, also on clusters that have that"
    )
}

/// What is wrong with a spec in this namespace. Admission says it first, and plans do not rely on that.
pub fn objection(namespace: &str, spec: &CredentialSpec) -> Option<String> {
    if let Some(identity) = &spec.identity_ref {
        if namespace != NAMESPACE {
            return Some(format!("spec.identityRef is allowed only in {NAMESPACE}: name a Secret in spec.secretRef"));
        }
        if identity.kind.provider() != spec.provider {
            return Some(format!("spec.identityRef: {:?} is no identity of provider {}", identity.kind, spec.provider));
        }
    }
    let reserved = spec.secret_names().find(|name| is_reserved(namespace, name))?;
    Some(format!("the Secret {reserved} cannot be used: names that begin with {RESERVED_PREFIX} are the hub's own"))
}

pub fn is_reserved(namespace: &str, secret: &str) -> bool {
    namespace == NAMESPACE && secret.starts_with(RESERVED_PREFIX)
}

/// Whether it has an account that clusters may get.
pub fn may_deliver(credential: &Credential) -> bool {
    let spec = &credential.spec;
    spec.workload_secret_ref.is_some() || spec.delivers_main(&credential.key().namespace)
}

pub struct Material {
    /// None for an identity that needs no Secret.
    pub primary: Option<Account>,
    /// What CCM and CSI get.
    pub for_clusters: Option<Account>,
    pub expires_at: Option<Timestamp>,
    pub fingerprint: String,
}

impl Material {
    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|end| end <= now)
    }
}

pub struct Reading<'a> {
    /// Those that it got as far as finding, and that may hold material.
    pub secrets: Vec<&'a Secret>,
    pub material: Result<Material, Obstacle>,
}

pub fn read<'a>(credential: &Credential, view: &Snapshot<'a>) -> Reading<'a> {
    let mut reader = Reader { key: credential.key(), view, secrets: Vec::new() };
    let material = reader.material(credential);
    Reading { secrets: reader.secrets, material }
}

pub fn identity_key(identity: &IdentityRef) -> Key {
    let is_namespaced = identity.kind == IdentityKind::AzureClusterIdentity;
    let namespace = if is_namespaced { identity.namespace.as_deref().unwrap_or(NAMESPACE) } else { "" };
    Key::new(identity.kind.into(), namespace, &identity.name)
}

/// Where a provider's controller looks for the Secret of an identity.
pub fn secret_namespace<'a>(provider: Provider, view: &Snapshot<'a>) -> &'a str {
    match provider {
        Provider::Aws => &view.policy().credentials.capa_namespace,
        Provider::Vsphere => &view.policy().credentials.capv_namespace,
        _ => NAMESPACE,
    }
}

struct Reader<'a, 'v> {
    key: Key,
    view: &'v Snapshot<'a>,
    secrets: Vec<&'a Secret>,
}

impl<'a> Reader<'a, '_> {
    fn material(&mut self, credential: &Credential) -> Result<Material, Obstacle> {
        let spec = &credential.spec;
        if let Some(objection) = objection(&self.key.namespace, spec) {
            return Err(Obstacle::stalled("SpecInvalid", objection));
        }
        let workload = spec.workload_secret_ref.as_ref().map(|it| self.key.beside(Kind::Secret, &it.name));
        let workload = workload.map(|key| self.find(key));
        let (primary, endpoint) = match &spec.identity_ref {
            Some(identity) => self.behind(identity, spec)?,
            None => (spec.secret_ref.as_ref().map(|it| self.key.beside(Kind::Secret, &it.name)), spec.endpoint.clone()),
        };
        let primary = primary.map(|key| self.find(key)).transpose()?;
        let delivered = workload.transpose()?.or_else(|| primary.clone().filter(|_| may_deliver(credential)));
        if delivered.is_none() && spec.deliver_primary == Some(true) {
            let message = "its identity has no Secret to deliver: replace deliverPrimary by a workloadSecretRef";
            return Err(Obstacle::stalled("SpecInvalid", message));
        }

        let open = |(key, data): &(Key, &Data)| Account::read(spec.provider, &endpoint, data).map_err(invalid(key));
        let open_for_clusters = |found: &(Key, &Data)| {
            open(found).and_then(|account| account.check_deliverable().map(|()| account).map_err(invalid(&found.0)))
        };
        let data = [&primary, &delivered].map(|found| found.as_ref().map(|(_, data)| data));
        let fingerprint = self.view.policy().fingerprint(&json!([self.key.to_string(), endpoint, data]));
        let primary = primary.as_ref().map(open).transpose()?;
        let for_clusters = delivered.as_ref().map(open_for_clusters).transpose()?;
        let own_ends = primary.iter().chain(&for_clusters).filter_map(Account::expires_at);
        let expires_at = own_ends.chain(spec.expires_at.as_ref().map(|time| time.0)).min();
        Ok(Material { primary, for_clusters, expires_at, fingerprint })
    }

    /// The Secret of an identity that exists, and the endpoint with what the identity says.
    fn behind(&self, identity: &IdentityRef, spec: &CredentialSpec) -> Result<(Option<Key>, Endpoint), Obstacle> {
        let key = identity_key(identity);
        let title = format!("{} {}", key.kind, key.path());
        let object = match (self.view.service(key.kind), self.view.json(&key)) {
            (Service::Unknown, _) => {
                return Err(Obstacle::waiting(UNSETTLED, format!("the hub is listing {}", key.kind)));
            }
            (_, None) => {
                return Err(Obstacle::waiting("IdentityNotFound", format!("{title} does not exist: create it")));
            }
            (_, Some(object)) => object,
        };
        let existing = nave_cloud::existing_identity(identity.kind, &key.namespace, &object["spec"], &spec.endpoint)
            .map_err(|fault| Obstacle::stalled("IdentityInvalid", format!("{title}: {fault}")))?;
        let usual = secret_namespace(spec.provider, self.view);
        let secret =
            existing.secret.map(|at| Key::new(Kind::Secret, at.namespace.as_deref().unwrap_or(usual), &at.name));
        Ok((secret, existing.endpoint))
    }

    fn find(&mut self, key: Key) -> Result<(Key, &'a Data), Obstacle> {
        static EMPTY: Data = Data::new();
        let path = key.path();
        if is_reserved(&key.namespace, &key.name) {
            return Err(Obstacle::stalled("SecretInvalid", format!("Secret {path} is the hub's own")));
        }
        let missing = || Obstacle::waiting("SecretNotFound", format!("Secret {path} does not exist: create it"));
        let secret = self.view.secret(&key.namespace, &key.name).ok_or_else(missing)?;
        // Labelling a token or a Helm release would put Nave's webhook in the way of whatever keeps it.
        if !matches!(secret.type_.as_deref(), None | Some("Opaque" | "kubernetes.io/basic-auth")) {
            return Err(Obstacle::stalled("SecretInvalid", format!("Secret {path} must be of type Opaque")));
        }
        if !self.secrets.iter().any(|known| std::ptr::eq(*known, secret)) {
            self.secrets.push(secret);
        }
        Ok((key, secret.data.as_ref().unwrap_or(&EMPTY)))
    }
}

fn invalid(secret: &Key) -> impl Fn(Fault) -> Obstacle {
    move |fault| Obstacle::stalled("SecretInvalid", format!("Secret {}: {fault}", secret.path()))
}
