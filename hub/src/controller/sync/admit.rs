//! Who gets an agent's certificate.

use k8s_openapi::jiff::Timestamp;
use nave_crds::cluster::{Identity, WorkloadClusterSpec};
use nave_link::tls::sha256;
use nave_proto::EnrolRequest;

pub const DUPLICATE: &str =
    "another agent with the same identity is connected and answers: stop one. The gateway logs their addresses";
const MOST_TOKENS_REMEMBERED: usize = 16;

/// The identity to store first, if it is new, or why the caller is refused. A caller who has neither the secret nor
/// the key learns nothing, not even whether the cluster exists.
pub fn admit(
    spec: Option<&WorkloadClusterSpec>,
    request: &EnrolRequest,
    key_sha256: &str,
    now: Timestamp,
) -> Result<Option<Identity>, String> {
    let name = &request.cluster;
    let renew = format!("get a new one with `nave cluster token {name}`");
    let wrong = || match request.secret.is_empty() {
        true => crate::refusals::unregistered_key(name),
        false => format!("the join token is wrong, or was replaced: {renew}"),
    };
    let spec = spec.ok_or_else(wrong)?;
    let hash = sha256(request.secret.as_bytes());
    let join = spec.join.as_ref().filter(|join| !request.secret.is_empty() && join.secret_sha256 == hash);
    let is_used = spec.identity.as_ref().is_some_and(|identity| identity.joined_with.contains(&hash));
    let is_elsewhere = spec.identity.as_ref().is_some_and(|identity| identity.cluster_uid != request.cluster_uid);
    let elsewhere = || {
        format!(
            "cluster {name} was enrolled from another Kubernetes cluster: use a token made for this one. Only if that other is gone for good, \
             remove spec.identity from the WorkloadCluster"
        )
    };

    // A renewal, or an enrolment whose answer was lost.
    if spec.registered_key() == Some(key_sha256) {
        return if is_elsewhere { Err(elsewhere()) } else { Ok(None) };
    }
    match join {
        _ if is_used => Err(format!("the join token has been used already: {renew}")),
        None => Err(wrong()),
        Some(join) if now > join.expires_at.0 => {
            Err(format!("the join token expired at {}, and the hub's clock says {now:.0}: {renew}", join.expires_at.0))
        }
        Some(_) if spec.revoked == Some(true) => {
            Err(format!("cluster {name} is revoked, and so is its token: {renew}"))
        }
        Some(_) if is_elsewhere => Err(elsewhere()),
        Some(_) => {
            let earlier = spec.identity.iter().flat_map(|identity| identity.joined_with.iter().cloned());
            let joined_with = [hash].into_iter().chain(earlier).take(MOST_TOKENS_REMEMBERED).collect();
            Ok(Some(Identity {
                key_sha256: Some(key_sha256.into()),
                cluster_uid: request.cluster_uid.clone(),
                joined_with,
            }))
        }
    }
}

/// Whether this hub works with an agent of that version. Hubs are upgraded first, and agents may lag by one minor version.
pub fn supports(hub: &str, agent: &str) -> Result<(), String> {
    let parse = |version: &str| {
        let mut numbers = version.split('.').map(|number| number.parse::<u64>().ok());
        numbers.next()?.zip(numbers.next()?)
    };
    match parse(hub).zip(parse(agent)) {
        Some((hub, agent)) if hub.0 == agent.0 && hub.1.checked_sub(agent.1).is_some_and(|lag| lag <= 1) => Ok(()),
        Some((ours, theirs)) if theirs > ours => {
            Err(format!("it is newer than the hub, which has version {hub}: upgrade the hub first"))
        }
        _ => {
            Err(format!("it is more than one minor version behind the hub, which has version {hub}: upgrade the agent"))
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
    use nave_crds::cluster::Join;

    use super::*;

    fn offering(secret: &str) -> WorkloadClusterSpec {
        let join =
            Join { secret_sha256: sha256(secret.as_bytes()), expires_at: Time(Timestamp::from_second(100).unwrap()) };
        WorkloadClusterSpec { join: Some(join), ..Default::default() }
    }

    fn ask(
        spec: &WorkloadClusterSpec,
        secret: &str,
        key: &str,
        uid: &str,
        now: i64,
    ) -> Result<Option<Identity>, String> {
        let request = EnrolRequest {
            cluster: "east".into(),
            secret: secret.into(),
            cluster_uid: uid.into(),
            ..Default::default()
        };
        admit(Some(spec), &request, key, Timestamp::from_second(now).unwrap())
    }

    #[test]
    fn a_token_works_once_but_the_same_key_may_ask_again_at_any_time() {
        let mut spec = offering("s");
        spec.identity = ask(&spec, "s", "key", "uid", 50).unwrap();
        assert_eq!(spec.registered_key(), Some("key"));
        assert_eq!(ask(&spec, "s", "key", "uid", 999), Ok(None));
        assert_eq!(ask(&spec, "", "key", "uid", 999), Ok(None));
        assert!(ask(&spec, "s", "other key", "uid", 50).unwrap_err().contains("used already"));
        assert!(ask(&spec, "", "other key", "uid", 50).unwrap_err().contains("not the one registered"));
        assert!(ask(&spec, "", "key", "other uid", 50).unwrap_err().contains("another Kubernetes cluster"));
    }

    #[test]
    fn each_refusal_names_its_cause() {
        let spec = offering("s");
        assert!(ask(&spec, "guess", "key", "uid", 50).unwrap_err().contains("is wrong"));
        assert!(ask(&spec, "s", "key", "uid", 101).unwrap_err().contains("expired at 1970-01-01T00:01:40Z"));
        assert!(ask(&offering(""), "", "key", "uid", 50).is_err());

        let identity = ask(&spec, "s", "key", "uid", 50).unwrap();
        let revoked = WorkloadClusterSpec { identity: identity.clone(), revoked: Some(true), ..offering("new") };
        assert!(ask(&revoked, "", "key", "uid", 50).is_err());
        assert!(ask(&revoked, "new", "key 2", "uid", 50).unwrap_err().contains("revoked"));
        let reissued = WorkloadClusterSpec { identity, ..offering("new") };
        assert!(ask(&reissued, "new", "key 2", "other uid", 50).unwrap_err().contains("another Kubernetes cluster"));
        let identity = ask(&reissued, "new", "key 2", "uid", 50).unwrap();
        let reverted = WorkloadClusterSpec { identity, ..offering("s") };
        assert!(ask(&reverted, "s", "key 3", "uid", 50).unwrap_err().contains("used already"));
    }

    #[test]
    fn agents_may_be_one_minor_version_behind() {
        let works = ["1.4.0", "1.4.9", "1.3.0-rc.1", "1.2.9", "1.5.0", "0.4.0", "2.4.0", ""]
            .map(|agent| supports("1.4.2", agent).is_ok());
        assert_eq!(works, [true, true, true, false, false, false, false, false]);
    }
}
