//! Clears up after a Credential: its identity, that one's Secret, and the label on Secrets that it named.
//!
//! Each of these looks for its Credential, so none needs a finalizer to outlive a controller that is away.

use kube::api::ObjectMeta;
use nave_crds::marks;
use serde_json::json;

use crate::{
    controller::{
        plan::{
            Plan, credentials,
            local::{self, Local},
        },
        world::{Snapshot, Topic, annotation, label},
    },
    key::{Key, Kind},
};

pub fn plan_identity(key: &Key, meta: &ObjectMeta, view: &Snapshot<'_>) -> Plan {
    let mut local = Local::new(key.clone(), view);
    if let Some(owner) = local::owner(meta).filter(|owner| owner.kind == Kind::Credential)
        && credentials::real(&owner.namespace, &owner.name, view).is_none_or(|it| it.spec.secret_ref.is_none())
    {
        local.delete(key, meta);
    }
    local.into_plan()
}

pub fn plan_secret(key: &Key, view: &Snapshot<'_>) -> Plan {
    let Some(meta) = view.secret(&key.namespace, &key.name).map(|secret| &secret.metadata) else {
        return Plan::default();
    };
    if local::owner(meta).is_some() {
        return plan_identity(key, meta, view);
    }
    let mut local = Local::new(key.clone(), view);
    // The command line makes a Secret a moment before its Credential.
    if label(meta, marks::AUDITED).is_some()
        && annotation(meta, marks::CREDENTIAL).is_none()
        && view.members(Topic::CredentialsNaming(key.clone())).next().is_none()
    {
        local.patch(key, meta.resource_version.as_deref(), json!({"metadata": {"labels": {marks::AUDITED: null}}}));
    }
    local.into_plan()
}
