//! What a Credential's status says.

use k8s_openapi::jiff::Timestamp;
use nave_crds::{
    Credential,
    cluster::CloudState,
    credential::{CredentialState, CredentialStatus, Holder},
};

use super::secrets::Written;
use crate::{moment, output::count};

/// The status, once it describes the current spec and these writes.
pub fn current<'a>(credential: &'a Credential, written: &[Written]) -> Option<&'a CredentialStatus> {
    let status = credential.status.as_ref().filter(|status| status.state.is_some())?;
    let has_read = |secret: &Written| {
        status.secrets.iter().any(|read| {
            Some(&read.namespace) == credential.metadata.namespace.as_ref()
                && read.name == secret.name
                && is_at_least(&read.resource_version, &secret.version)
        })
    };
    (status.observed.observed_generation == credential.metadata.generation && written.iter().all(has_read))
        .then_some(status)
}

fn is_at_least(version: &str, other: &str) -> bool {
    let number = |version: &str| version.parse::<u128>().ok();
    number(version).zip(number(other)).map_or(version == other, |(version, other)| version >= other)
}

pub fn is_invalid(status: &CredentialStatus) -> bool {
    status.state == Some(CredentialState::Invalid)
}

pub fn message(status: &CredentialStatus) -> &str {
    status.observed.condition("Ready").map_or("", |ready| &ready.message)
}

/// The name of a state or a source, or nothing.
pub fn word(value: Option<impl std::fmt::Debug>) -> String {
    value.map(|value| format!("{value:?}")).unwrap_or_default()
}

pub fn expiry(status: &CredentialStatus) -> Option<String> {
    status.expires_at.as_ref().map(|end| moment::describe(end.0, Timestamp::now()))
}

/// `Ready, and expires on 2030-06-30 (in 12d)`.
pub fn summary(status: &CredentialStatus) -> String {
    match (status.state, expiry(status)) {
        (None, _) => "not checked yet".into(),
        (Some(CredentialState::Expired), Some(end)) => format!("Expired since {end}, so nothing new can use it"),
        (Some(state), Some(end)) => format!("{state:?}, and expires on {end}"),
        (Some(state), None) => format!("{state:?}, with no expiry date"),
    }
}

/// `3 clusters: east (at revision 1), west (at revision 1) and 1 more`, or None once the old password can go.
pub fn behind(status: &CredentialStatus) -> Option<String> {
    if let Some(identity) = status.observed.condition("IdentityReady").filter(|it| it.status != "True") {
        return Some(format!("its Cluster API identity: {}", identity.message));
    }
    let number = status.clusters_behind.filter(|number| *number > 0)?;
    let first = status.clusters.iter().take(usize::try_from(number).unwrap_or_default());
    let names: Vec<String> = first.map(lag).collect();
    let more = Some(number - names.len() as i64).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
    Some(format!("{}: {}{}", count(number, "cluster"), names.join(", "), more.unwrap_or_default()))
}

fn lag(Holder { name, state, revision }: &Holder) -> String {
    let revision = revision.map_or("nothing confirmed".into(), |revision| format!("at revision {revision}"));
    match state {
        CloudState::Refused => format!("{name} ({revision}, Refused)"),
        _ => format!("{name} ({revision})"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn credential(status: Value) -> Credential {
        let metadata = json!({"name": "c", "namespace": "a", "generation": 2});
        serde_json::from_value(json!({"metadata": metadata, "spec": {"provider": "aws"}, "status": status})).unwrap()
    }

    #[test]
    fn a_status_counts_once_it_has_seen_the_spec_and_every_write() {
        let written = [Written { name: "s".into(), version: "100".into(), made: None }];
        let counts = |generation: i64, namespace: &str, version: &str| {
            let secrets = json!([{"namespace": namespace, "name": "s", "resourceVersion": version}]);
            let status = json!({"state": "Ready", "observedGeneration": generation, "secrets": secrets});
            current(&credential(status), &written).is_some()
        };
        assert!(counts(2, "a", "100") && counts(2, "a", "1000"));
        assert!(!counts(2, "a", "99") && !counts(1, "a", "100") && !counts(2, "b", "100"));
    }

    #[test]
    fn only_the_clusters_that_are_behind_are_named() {
        let clusters =
            json!([{"name": "east", "state": "Delivered", "revision": 1}, {"name": "west", "state": "Refused"}]);
        let text =
            |number: i64| behind(&credential(json!({"clustersBehind": number, "clusters": clusters})).status.unwrap());
        assert_eq!(text(0), None);
        assert_eq!(text(1).unwrap(), "1 cluster: east (at revision 1)");
        assert_eq!(text(5).unwrap(), "5 clusters: east (at revision 1), west (nothing confirmed, Refused) and 3 more");
    }
}
