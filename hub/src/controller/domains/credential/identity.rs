//! The Cluster API identity that stands for a credential.
//!
//! It gets a Secret of its own: providers read theirs from fixed namespaces, and delete them with the identity.

use std::collections::BTreeSet;

use nave_crds::{
    Credential,
    credential::{CredentialStatus, IdentityRef},
    marks,
};
use serde_json::json;

use crate::{
    controller::{
        plan::{
            Conditions,
            credentials::{self, Material},
            local::Local,
            segment,
        },
        world::{Service, Snapshot, Topic, Watched},
    },
    key::{Key, Kind},
    names::{NAMESPACE, RESERVED_PREFIX},
};

const IDENTITY_READY: &str = "IdentityReady";
/// Anything added to these would open the identity to more namespaces.
const EXACT: [(&str, &str); 2] = [("/spec", "allowedNamespaces"), ("/spec", "namespaceSelector")];

/// The namespaces in which Cluster API builds with this credential. A grant alone opens it to none: providers copy
/// material into a cluster's namespace, where its tenant would read it.
fn open_to(credential: &Key, view: &Snapshot<'_>) -> BTreeSet<String> {
    view.members(Topic::BuiltWith(credential.clone())).map(|entry| entry.key.name.clone()).collect()
}

pub fn keep(
    credential: &Credential,
    material: &Material,
    status: &mut CredentialStatus,
    local: &mut Local<'_>,
    view: &Snapshot<'_>,
) {
    let (key, spec) = (credential.key(), &credential.spec);
    let name = format!("{RESERVED_PREFIX}{}", segment::namespace_of(&key));
    let secret = Key::new(Kind::Secret, credentials::secret_namespace(spec.provider, view), &name);
    let account = material.primary.as_ref().filter(|_| spec.identity_ref.is_none());
    let wanted = account.and_then(|it| Some((it, it.identity(&secret.namespace, &name, &open_to(&key, view))?)));
    let mut conditions = Conditions::of(&mut status.observed, &credential.metadata, view.now);

    let Some((account, (kind, identity_spec))) = wanted else {
        conditions.remove(IDENTITY_READY);
        status.identity_ref = spec.identity_ref.clone().map(|identity| complete(identity, view));
        return;
    };
    let identity = IdentityRef { api_version: None, kind, name, namespace: Some(NAMESPACE.into()) };
    match view.service(kind.into()) {
        Service::Unknown => {}
        // A hub without this provider of Cluster API needs no identity.
        Service::Absent => {
            conditions.remove(IDENTITY_READY);
            status.identity_ref = None;
        }
        Service::Served(_) => {
            let body = json!({"metadata": {"labels": {marks::AUDITED: "true"}}, "data": account.for_cluster_api()});
            let outcome = local.keep(&secret, body, &[("/data", "")]).and_then(|()| {
                local.keep(&credentials::identity_key(&identity), json!({"spec": identity_spec}), &EXACT)
            });
            conditions.check(IDENTITY_READY, &outcome);
            status.identity_ref = view.entry(&credentials::identity_key(&identity)).map(|_| complete(identity, view));
        }
    }
}

fn complete(identity: IdentityRef, view: &Snapshot<'_>) -> IdentityRef {
    let Key { kind, namespace, .. } = credentials::identity_key(&identity);
    let api_version = match view.service(kind) {
        Service::Served(resource) => Some(resource.api_version),
        Service::Unknown | Service::Absent => None,
    };
    IdentityRef { api_version, namespace: Some(namespace).filter(|it| !it.is_empty()), ..identity }
}
