//! Credential: whether its material is usable and until when, and which clusters have its newest revision.

pub mod copy;
pub mod grant;
mod identity;
pub mod leads;
pub mod leftovers;

use std::time::Duration;

use k8s_openapi::{api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use nave_crds::{
    Credential, WorkloadCluster,
    audit::{Action, Outcome},
    cluster::CloudState,
    credential::{CredentialState, CredentialStatus, Holder, SecretVersion, Source},
    marks,
};
use serde_json::json;

use crate::{
    controller::{
        audit::by_controller,
        plan::{
            Conditions, Notice, Obstacle, Plan, Write, alarm,
            credentials::{self, HIDES_GRANT, Reading, UNSETTLED},
            grants,
            local::Local,
            notices,
        },
        world::{Snapshot, Topic, Watched, label, secrets_of, source_of},
    },
    key::{Key, Kind},
    names::NAMESPACE,
};

const MOST_CLUSTERS_LISTED: usize = 20;
/// Timers do not follow the wall clock, which a suspended machine or NTP can move.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const EXPIRING: &str = "Expiring";

pub fn plan(credential: &Credential, view: &Snapshot<'_>) -> Plan {
    if credential.spec.is_granted_copy() {
        return copy::plan(credential, view);
    }
    let (key, old) = (credential.key(), credential.status.clone().unwrap_or_default());
    let Reading { secrets, material } = credentials::read(credential, view);
    if material.as_ref().is_err_and(|obstacle| obstacle.reason == UNSETTLED) {
        return Plan::default();
    }
    if let Some(write) = name_first(credential, &old, &secrets) {
        return Plan { write: Some(write), ..Default::default() };
    }
    let mut local = Local::new(key.clone(), view);
    let labelled: Vec<_> = secrets.iter().map(|secret| audited(secret, &mut local)).collect();
    let material = material.and_then(|material| labelled.into_iter().try_for_each(|it| it).map(|()| material));

    let mut status = CredentialStatus { source: Some(Source::Own), ..old.clone() };
    status.secrets = secrets.into_iter().map(version_of).collect();
    let mut records = Vec::new();
    if let Ok(material) = &material {
        if old.fingerprint.as_ref() != Some(&material.fingerprint) {
            let revision = old.revision.unwrap_or(0).saturating_add(1);
            (status.revision, status.fingerprint) = (Some(revision), Some(material.fingerprint.clone()));
            let rotation =
                by_controller(Action::Rotate, Outcome::Committed, &key, &key, format!("revision {revision}"));
            records.extend(old.revision.map(|_| rotation));
        }
        identity::keep(credential, material, &mut status, &mut local, view);
    }
    let declared = credential.spec.expires_at.clone();
    status.expires_at = material.as_ref().map_or(declared, |material| material.expires_at.map(Time));
    let (state, wake) = state_at(status.expires_at.as_ref().map(|time| time.0), view);
    status.state = Some(if material.is_ok() { state } else { CredentialState::Invalid });
    list_holders(&key, &mut status, view);

    let mut conditions = Conditions::of(&mut status.observed, &credential.metadata, view.now);
    let hidden = grants::showing(&key.namespace, view).iter().any(|grant| grant.spec.credentials.contains(&key.name));
    match hidden && credentials::real(NAMESPACE, &key.name, view).is_some() {
        true => conditions.set(HIDES_GRANT, true, HIDES_GRANT, &credentials::hiding(&key.name)),
        false => conditions.remove(HIDES_GRANT),
    }
    let advice = "rotate it with `nave credential rotate`";
    let mut notices = conclude(credential, &mut status, material.map(drop), advice, view);
    notices.extend(alarm(HIDES_GRANT, &old.observed, &status.observed));
    Plan { write: Write::status(Some(&old), &status), records, notices, wake, ..local.into_plan() }
}

/// Only status names the Secret behind an identity, and until it does, `leftovers` would take the label off again.
fn name_first(credential: &Credential, old: &CredentialStatus, secrets: &[&Secret]) -> Option<Write> {
    let is_named = |secret: &Secret| secrets_of(credential).any(|it| it == Key::of(Kind::Secret, &secret.metadata));
    let unnamed = secrets.iter().filter(|secret| !is_named(secret));
    let mut status = old.clone();
    // No version, because the rest of the status does not describe it yet.
    status.secrets.extend(unnamed.map(|it| SecretVersion { resource_version: String::new(), ..version_of(it) }));
    Write::status(Some(old), &status)
}

/// The webhook selects by this label, so material counts only once writes to it are recorded.
fn audited(secret: &Secret, local: &mut Local<'_>) -> Result<(), Obstacle> {
    let meta = &secret.metadata;
    if label(meta, marks::AUDITED) == Some("true") {
        return Ok(());
    }
    let patch = json!({"metadata": {"labels": {marks::AUDITED: "true"}}});
    Err(local.patch(&Key::of(Kind::Secret, meta), meta.resource_version.as_deref(), patch))
}

fn version_of(secret: &Secret) -> SecretVersion {
    let Key { namespace, name, .. } = Key::of(Kind::Secret, &secret.metadata);
    SecretVersion { namespace, name, resource_version: secret.metadata.resource_version.clone().unwrap_or_default() }
}

/// The state of sound material, and when to look again.
fn state_at(end: Option<Timestamp>, view: &Snapshot<'_>) -> (CredentialState, Option<Duration>) {
    let Some(end) = end else { return (CredentialState::Ready, None) };
    let left = Duration::try_from(end.duration_since(view.now)).unwrap_or_default();
    match (left, left.saturating_sub(view.policy().credentials.expiry_warning)) {
        (Duration::ZERO, _) => (CredentialState::Expired, None),
        (left, Duration::ZERO) => (CredentialState::Expiring, Some(left.min(LONGEST_WAIT))),
        (_, until_warning) => (CredentialState::Ready, Some(until_warning.min(LONGEST_WAIT))),
    }
}

fn list_holders(key: &Key, status: &mut CredentialStatus, view: &Snapshot<'_>) {
    let holders = view.members(Topic::HoldersOf(key.clone())).filter_map(|entry| {
        let cluster = WorkloadCluster::within(&entry.body)?;
        // One that is moving to another credential gets no rotation of this one, and has what it confirmed last.
        let held = cluster.holdings().find(|held| source_of(held) == *key)?;
        Some(Holder { name: entry.key.name.clone(), state: cluster.cloud_state()?, revision: held.revision })
    });
    // One that is losing the credential needs no password, old or new.
    let (behind, others): (Vec<_>, Vec<_>) =
        holders.partition(|holder| holder.state != CloudState::Withdrawing && holder.revision != status.revision);
    status.clusters_behind = behind.len().try_into().ok();
    status.cluster_count = (behind.len() + others.len()).try_into().ok();
    status.clusters = behind.into_iter().chain(others).take(MOST_CLUSTERS_LISTED).collect();
}

/// Sets the conditions that follow from the state, the same for a credential and its copies, and gives the events.
fn conclude(
    credential: &Credential,
    status: &mut CredentialStatus,
    soundness: Result<(), Obstacle>,
    advice: &str,
    view: &Snapshot<'_>,
) -> Vec<Notice> {
    let end = status.expires_at.as_ref().map(|time| format!("{:.0}", time.0)).unwrap_or_default();
    let outcome = soundness.and_then(|()| match status.state {
        Some(CredentialState::Expired) => {
            Err(Obstacle::stalled("Expired", format!("it expired at {end}, and nothing new may use it: {advice}")))
        }
        _ => Ok(()),
    });
    let mut conditions = Conditions::of(&mut status.observed, &credential.metadata, view.now);
    conditions.summarise(&outcome);
    match status.state {
        Some(CredentialState::Expiring) => {
            conditions.set(EXPIRING, true, EXPIRING, &format!("it expires at {end}: {advice}"));
        }
        _ => conditions.remove(EXPIRING),
    }
    let old = credential.status.as_ref().map(|status| status.observed.clone()).unwrap_or_default();
    notices(&old, &status.observed).into_iter().chain(alarm(EXPIRING, &old, &status.observed)).collect()
}
