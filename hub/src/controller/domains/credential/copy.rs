//! The read-only Credential that shows a grant in a namespace. It has a provider, a state and an expiry, and no power.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Namespace;
use nave_crds::{
    Credential,
    credential::{CredentialState, CredentialStatus, Source},
};
use serde_json::json;

use crate::{
    controller::{
        plan::{
            Obstacle, Plan, Write, credentials, grants,
            local::{Local, Verb},
        },
        world::{Snapshot, Watched},
    },
    key::{Key, Kind},
    names::NAMESPACE,
};

/// Creates the copies that a namespace lacks.
pub fn plan_namespace(namespace: &Namespace, view: &Snapshot<'_>) -> Plan {
    let home = namespace.key();
    let grants = if namespace.is_deleting() { Vec::new() } else { grants::showing(&home.name, view) };
    let names: BTreeSet<&String> = grants.into_iter().flat_map(|grant| &grant.spec.credentials).collect();
    let mut local = Local::new(home.clone(), view);
    for name in names {
        let key = Key::new(Kind::Credential, &home.name, name);
        if view.entry(&key).is_none()
            && let Some(source) = credentials::real(NAMESPACE, name, view)
        {
            local.act(&key, Verb::Create(json!({"spec": {"provider": source.spec.provider}})));
        }
    }
    local.into_plan()
}

pub fn plan(copy: &Credential, view: &Snapshot<'_>) -> Plan {
    let key = copy.key();
    let is_granted = grants::showing(&key.namespace, view).iter().any(|it| it.spec.credentials.contains(&key.name));
    let source = credentials::real(NAMESPACE, &key.name, view);
    let Some(source) = source.filter(|source| is_granted && source.spec.provider == copy.spec.provider) else {
        let mut local = Local::new(key.clone(), view);
        local.delete(&key, &copy.metadata);
        return local.into_plan();
    };
    let Some(shown) = source.status.as_ref().filter(|status| status.state.is_some()) else { return Plan::default() };
    let mut status = CredentialStatus {
        observed: copy.status.as_ref().map(|status| status.observed.clone()).unwrap_or_default(),
        state: shown.state,
        expires_at: shown.expires_at.clone(),
        source: Some(Source::Granted),
        ..Default::default()
    };
    let soundness = match shown.state {
        Some(CredentialState::Invalid) => {
            Err(Obstacle::stalled("Invalid", "the granted credential is not usable: tell a platform lead"))
        }
        _ => Ok(()),
    };
    let mut notices = super::conclude(copy, &mut status, soundness, "ask a platform lead to rotate it", view);
    // A grant to a thousand namespaces is no news in each of them.
    notices.retain(|notice| notice.is_warning || copy.status.is_some());
    Plan { write: Write::status(copy.status.as_ref(), &status), notices, ..Default::default() }
}
