use serde_json::{Value, json};

use super::{Hub, NAMESPACE, annotated, key};
use crate::standins::{
    hub::levers::{DEGRADED, HOLD_DELETION},
    world::{Key, Kind},
};

const CLOUDS: &str = "clouds: {openstack: {auth: {}}}";

/// A release whose values suit every provider, and whose identity is named `id`.
fn released(chart: &str, identity_kind: &str) -> (Hub, Key, Key) {
    let (mut hub, release) = (Hub::new(), key(Kind::HelmRelease, "order"));
    let values = json!({
        "clusterIdentity": {"kind": identity_kind, "name": "id", "namespace": "vault"},
        "region": "north", "location": "north", "subscriptionID": "s", "project": "p",
        "vsphere": {"server": "vcenter.example.com", "datacenter": "dc1"},
    });
    hub.create(release.clone(), json!({"spec": {"releaseName": "dev", "chartRef": {"name": chart}, "values": values}}));
    (hub, release, key(Kind::Cluster, "dev"))
}

fn identity(hub: &mut Hub, kind: Kind, mut spec: Value) -> Key {
    let key = Key::new(kind, if kind == Kind::AzureIdentity { "vault" } else { "" }, "id");
    spec["allowedNamespaces"] = json!({});
    hub.create(key.clone(), json!({"spec": spec}));
    key
}

fn on_vsphere() -> (Hub, Key, Key, Key) {
    let (mut hub, release, cluster) = released("vsphere-standalone-cp", "VSphereClusterIdentity");
    let identity = identity(&mut hub, Kind::VSphereIdentity, json!({"secretName": "id"}));
    hub.secret("capv-system", "id", &[("username", "u"), ("password", "p")]);
    hub.expect(&cluster, "Available", "True", "");
    (hub, release, cluster, identity)
}

#[test]
fn a_cluster_comes_up_only_with_its_identity_and_that_ones_secret() {
    let secret = json!({"namespace": "vault", "name": "id"});
    let azure = json!({"type": "ServicePrincipal", "clientSecret": secret});
    let keys = [
        ("AccessKeyID", "a"),
        ("SecretAccessKey", "b"),
        ("clientSecret", "c"),
        ("username", "u"),
        ("password", "p"),
        ("clouds.yaml", CLOUDS),
        ("credentials", "{}"),
        ("kubeconfig", "k"),
    ];
    let cases = [
        ("mine", Some((Kind::AwsStaticIdentity, json!({"secretRef": "id"}))), "capa-system"),
        ("mine", Some((Kind::AzureIdentity, azure)), "vault"),
        ("mine", Some((Kind::VSphereIdentity, json!({"secretName": "id"}))), "capv-system"),
        ("mine", Some((Kind::OpenStackIdentity, json!({"secretRef": secret}))), "vault"),
        ("openstack-standalone-cp", None, NAMESPACE),
        ("gcp-standalone-cp", None, "vault"),
        ("kubevirt-standalone-cp", None, "vault"),
    ];
    for (chart, shared, home) in cases {
        let kind = shared.as_ref().map_or("Secret".to_owned(), |(kind, _)| kind.resource().kind);
        let (mut hub, _, cluster) = released(chart, &kind);
        hub.expect(&cluster, "InfrastructureReady", "False", &format!(r#"{kind} \"id\" not found"#));
        if let Some((kind, spec)) = shared {
            identity(&mut hub, kind, spec);
        }
        hub.expect(&cluster, "Available", "False", &format!(r#"not found in namespace \"{home}\""#));
        assert!(hub.planes.is_empty());
        hub.secret(home, "id", &keys);
        hub.expect(&cluster, "Available", "True", "");
        assert!(hub.get(&key(Kind::Secret, "dev-kubeconfig"))["data"]["value"].is_string());
    }
}

#[test]
fn each_link_of_a_chain_of_roles_must_allow_the_namespace() {
    let (mut hub, _, cluster) = released("aws", "AWSClusterRoleIdentity");
    let source = |kind| json!({"sourceIdentityRef": {"kind": kind, "name": "id"}});
    let role = identity(&mut hub, Kind::AwsRoleIdentity, source("AWSClusterRoleIdentity"));
    hub.expect(&cluster, "Available", "False", "has no end");
    hub.patch(&role, json!({"spec": source("AWSClusterControllerIdentity")}));
    let own = identity(&mut hub, Kind::AwsControllerIdentity, json!({}));
    hub.patch(&own, json!({"spec": {"allowedNamespaces": {"list": ["other"]}}}));
    hub.expect(&cluster, "Available", "False", "not allowed to use AWSClusterControllerIdentity");
}

#[test]
fn k0rdents_chart_for_openstack_knows_no_shared_identity() {
    let (mut hub, _, cluster) = released("openstack-standalone-cp", "OpenStackClusterIdentity");
    identity(&mut hub, Kind::OpenStackIdentity, json!({"secretRef": {"namespace": "vault", "name": "id"}}));
    hub.secret("vault", "id", &[("clouds.yaml", CLOUDS)]);
    hub.expect(&cluster, "Available", "False", r#"not found in namespace \"work\""#);
}

#[test]
fn a_release_that_cannot_be_rendered_stalls_and_makes_nothing() {
    let cases = [
        ("mine", json!({}), "cannot tell the provider"),
        ("aws", json!({"values": {"workersNumber": "2"}}), "workersNumber"),
        ("aws", json!({"values": {"controlPlaneNumber": 0}}), "controlPlaneNumber"),
        ("azure", json!({"values": {"subscriptionID": null}}), "subscriptionID"),
        ("aws", json!({"targetNamespace": "absent"}), "not found"),
        ("aws", json!({"valuesFrom": []}), "does not play"),
    ];
    for (chart, change, phrase) in cases {
        let (mut hub, release, _) = released(chart, "Secret");
        hub.patch(&release, json!({"spec": change}));
        hub.expect(&release, "Ready", "False", phrase);
        hub.expect(&release, "Stalled", "True", "");
        assert_eq!(hub.world.objects.len(), 2);
    }
}

#[test]
fn a_release_in_another_namespace_is_named_as_flux_names_it() {
    let (mut hub, release, _) = released("aws", "AWSClusterStaticIdentity");
    let target = "t".repeat(48);
    hub.create(Key::new(Kind::Namespace, "", &target), json!({}));
    hub.patch(&release, json!({"spec": {"releaseName": null, "targetNamespace": target}}));
    hub.settle();
    let (cluster, _) = hub.world.of_kind(Kind::Cluster).next().unwrap();
    assert_eq!((&cluster.namespace, cluster.name.len(), &cluster.name[39..41]), (&target, 53, "t-"));
}

#[test]
fn workers_follow_the_values_and_their_faults_reach_the_cluster() {
    let (mut hub, release, cluster, _) = on_vsphere();
    let (workers, template) = (key(Kind::MachineDeployment, "dev-md"), key(Kind::VSphereMachineTemplate, "dev-cp-mt"));
    hub.patch(&workers, annotated(DEGRADED, Some("a disk is full")));
    hub.expect(&cluster, "Available", "False", "WorkersAvailable: a disk is full");
    hub.patch(&release, json!({"spec": {"values": {"workersNumber": 0}}}));
    hub.expect(&cluster, "WorkersAvailable", "True", "NoWorkers");
    assert!(hub.get(&workers).is_null());
    assert_eq!(hub.get(&template)["spec"]["template"]["spec"]["datacenter"], "dc1");
}

#[test]
fn tearing_down_can_be_held_and_needs_the_identity_whose_secret_goes_with_it() {
    let (mut hub, release, cluster, identity) = on_vsphere();
    hub.patch(&cluster, annotated(HOLD_DELETION, Some("")));
    hub.patch(&identity, json!({"spec": {"allowedNamespaces": null}}));
    hub.delete(&release);
    hub.expect(&cluster, "Deleting", "True", "WaitingForControlPlaneDeletion");
    assert_eq!(hub.planes.len(), 1);
    hub.patch(&cluster, annotated(HOLD_DELETION, None));
    hub.expect(&cluster, "Deleting", "True", "WaitingForInfrastructureDeletion");
    hub.expect(&cluster, "InfrastructureReady", "False", "not allowed");
    hub.patch(&identity, json!({"spec": {"allowedNamespaces": {}}}));
    hub.settle();
    hub.delete(&identity);
    hub.settle();
    // The garbage collector would take the kubeconfig.
    assert_eq!(Vec::from_iter(hub.world.objects.keys().map(|key| key.name.as_str())), [NAMESPACE, "dev-kubeconfig"]);
}

#[test]
fn a_release_whose_service_account_is_gone_leaves_its_cluster_behind() {
    let (mut hub, release, cluster, _) = on_vsphere();
    hub.patch(&release, json!({"spec": {"serviceAccountName": "gone"}}));
    hub.delete(&release);
    hub.expect(&cluster, "Available", "True", "");
    assert!(hub.get(&release).is_null());
}
