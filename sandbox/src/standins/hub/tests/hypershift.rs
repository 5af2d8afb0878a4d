use serde_json::{Value, json};

use super::{Hub, NAMESPACE, annotated, key};
use crate::standins::{
    hub::levers::{DEGRADED, HOLD_DELETION, HOLD_ROLLOUT},
    world::{Key, Kind},
};

fn release(tag: &str) -> Value {
    json!({"spec": {"release": {"image": format!("registry.example.com:5000/ocp:{tag}")}}})
}

/// A HostedCluster with a pool of two, and `change` merged into its spec.
fn hosted(name: &str, change: Value) -> (Hub, Key, Key) {
    let (mut hub, cluster, pool) = (Hub::new(), key(Kind::HostedCluster, name), key(Kind::NodePool, "pool"));
    hub.secret(NAMESPACE, "pull", &[(".dockerconfigjson", r#"{"auths": {}}"#)]);
    hub.secret(NAMESPACE, "garbled", &[(".dockerconfigjson", "auths")]);
    let services = ["APIServer", "OAuthServer", "Konnectivity", "Ignition"]
        .map(|service| json!({"service": service, "servicePublishingStrategy": {"type": "NodePort"}}));
    let platform = json!({"type": "Agent", "agent": {"agentNamespace": NAMESPACE}});
    hub.create(cluster.clone(), release("4.19.0-multi"));
    hub.patch(&cluster, json!({"spec": {"pullSecret": {"name": "pull"}, "services": services, "platform": platform}}));
    hub.patch(&cluster, json!({"spec": change}));
    hub.create(pool.clone(), release("4.19.0-multi"));
    hub.patch(&pool, json!({"spec": {"clusterName": name, "replicas": 2, "platform": {"type": "Agent"}}}));
    (hub, cluster, pool)
}

#[test]
fn bad_input_starts_nothing_and_shows_in_its_condition() {
    let ranges = json!({"clusterNetwork": [{"cidr": "10.0.0.0/8"}], "serviceNetwork": [{"cidr": "10.1.0.0/16"}]});
    let open_stack = json!({"type": "OpenStack", "openstack": {"identityRef": {"name": "pull"}}});
    let cases = [
        (json!({"pullSecret": {"name": "absent"}}), "ValidReleaseImage", "SecretNotFound"),
        (json!({"pullSecret": {"name": "garbled"}}), "ValidReleaseImage", "is not JSON"),
        (release("4.13.9")["spec"].take(), "ValidReleaseImage", "minimum version"),
        (json!({"release": {"image": "registry.invalid/ocp"}}), "ValidReleaseImage", "no such host"),
        (json!({"platform": {"agent": {"agentNamespace": "absent"}}}), "ValidConfiguration", "agent namespace"),
        (json!({"platform": {"type": "AWS"}}), "ValidConfiguration", ".spec.platform.aws"),
        (json!({"platform": {"type": "AWS", "aws": {}}}), "ValidConfiguration", "use Route"),
        (json!({"networking": ranges}), "ValidConfiguration", "overlap"),
        (json!({"platform": open_stack}), "PlatformCredentialsFound", "clouds.yaml"),
        (json!({"sshKey": {"name": "pull"}}), "ReconciliationSucceeded", "id_rsa.pub"),
    ];
    for (change, kind, phrase) in cases {
        let (mut hub, cluster, _) = hosted("dev", change);
        hub.expect(&cluster, kind, "False", phrase);
        hub.expect(&cluster, "Available", "False", "");
        assert!(hub.planes.is_empty(), "{phrase}");
    }
}

#[test]
fn the_control_planes_namespace_must_fit_and_be_its_own() {
    let (mut hub, cluster, _) = hosted(&"a".repeat(58), json!({}));
    hub.expect(&cluster, "Available", "True", "");
    let (mut hub, cluster, _) = hosted(&"a".repeat(59), json!({}));
    hub.expect(&cluster, "ReconciliationSucceeded", "False", "63 characters");

    let (mut hub, cluster, _) = hosted("a.b", json!({}));
    let taken = Key::new(Kind::Namespace, "", "work-a-b");
    hub.create(taken.clone(), json!({}));
    hub.expect(&cluster, "ReconciliationSucceeded", "False", "is not this cluster's");
    hub.delete(&cluster);
    hub.settle();
    assert!(hub.get(&cluster).is_null() && !hub.get(&taken).is_null());
}

#[test]
fn a_cluster_waits_for_room_and_is_installed_only_with_workers() {
    let (mut hub, cluster, pool) = hosted("dev", json!({}));
    hub.is_full = true;
    hub.expect(&cluster, "Available", "False", "StandInLimitReached");
    hub.is_full = false;
    hub.patch(&pool, annotated(HOLD_ROLLOUT, Some("")));
    hub.expect(&cluster, "ClusterVersionAvailable", "False", "Working towards 4.19.0");
    hub.expect(&pool, "Ready", "False", "requires 2 replicas, current 0");
    hub.patch(&pool, annotated(HOLD_ROLLOUT, None));
    hub.expect(&cluster, "ClusterVersionAvailable", "True", "");
    hub.patch(&pool, json!({"spec": {"replicas": 1}}));
    hub.expect(&pool, "Ready", "True", "");
    assert_eq!(hub.get(&pool)["status"]["replicas"], 1);

    for (message, status) in [(Some("etcd is slow"), "True"), (None, "False")] {
        hub.patch(&cluster, annotated(DEGRADED, message));
        hub.expect(&cluster, "Degraded", status, message.unwrap_or_default());
    }
}

#[test]
fn the_control_plane_is_upgraded_before_its_pools_and_never_goes_back_a_minor_version() {
    let (mut hub, cluster, pool) = hosted("dev", json!({}));
    hub.settle();
    hub.patch(&pool, release("4.20.3"));
    hub.expect(&pool, "SupportedVersionSkew", "False", "cannot be higher");
    hub.patch(&cluster, annotated(HOLD_ROLLOUT, Some("")));
    hub.patch(&cluster, release("4.20.3"));
    hub.expect(&cluster, "Progressing", "True", "");
    let states = |hub: &Hub| [0, 1].map(|at| hub.get(&cluster)["status"]["version"]["history"][at]["state"].take());
    assert_eq!(states(&hub), ["Partial", "Completed"]);
    hub.patch(&cluster, annotated(HOLD_ROLLOUT, None));
    hub.expect(&pool, "UpdatingVersion", "False", "");
    assert_eq!(states(&hub), ["Completed", "Completed"]);
    assert_eq!(hub.get(&pool)["status"]["version"], "4.20.3");

    hub.patch(&cluster, release("4.19.0"));
    hub.expect(&cluster, "ValidReleaseImage", "False", "downgrade");
    hub.expect(&cluster, "Available", "True", "");
}

#[test]
fn the_control_plane_outlives_its_pools() {
    let (mut hub, cluster, pool) = hosted("dev", json!({}));
    hub.patch(&pool, annotated(HOLD_DELETION, Some("")));
    hub.settle();
    hub.delete(&cluster);
    hub.settle();
    assert!(hub.get(&pool)["metadata"]["deletionTimestamp"].is_string() && hub.planes.len() == 1);
    hub.patch(&pool, annotated(HOLD_DELETION, None));
    hub.settle();
    let namespace = Key::new(Kind::Namespace, "", "work-dev");
    assert!([pool, cluster, namespace].iter().all(|key| hub.get(key).is_null()) && hub.planes.is_empty());
}
