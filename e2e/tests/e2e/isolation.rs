//! Two tenants. Nothing that one can write gets it into the other's network, Secret, disk or console.

use nave_common::console::dial;
use nave_e2e::{
    Kube,
    manifests::{self, instance, like, named, of_tenant, with_metadata},
};
use serde_json::{Value, json};

use crate::lab::{CI, Lab, new_namespace};

const UUID_LABEL: &str = "osac.openshift.io/virtualnetwork-uuid";

fn attached(subnet: &str, groups: &[&str]) -> Value {
    json!({"networkAttachments": [{"subnetRef": subnet, "securityGroupRefs": groups}]})
}

/// The marks of an object, as a copy of it would carry them.
async fn marks(hub: &Kube, kind: &str, name: &str) -> Value {
    let metadata = &hub.get(kind, name).await["metadata"];
    json!({"labels": metadata["labels"], "annotations": metadata["annotations"], "finalizers": metadata["finalizers"]})
}

#[tokio::test]
async fn in_one_namespace_no_reference_crosses_to_another_tenant() {
    let lab = Lab::shared().await;
    let secret = || json!({"stringData": {"userdata": "#cloud-config", "accessKeyId": "a", "secretKey": "b"}});
    let ours = |object| of_tenant("rival", object);
    lab.hub.apply([like("Tenant", "acme", json!({})), like("Tenant", "rival", json!({}))]).await;
    lab.hub.apply(manifests::quickstart().into_iter().skip(1).map(|object| of_tenant("acme", object))).await;
    let home = lab.home_of("web").await;
    let owner = json!({"apiVersion": "osac.openshift.io/v1alpha1", "kind": CI, "name": "web", "uid": lab.hub.uid(CI, "web").await});
    lab.hub
        .apply([
            of_tenant("acme", named("Secret", "marked", secret())),
            with_metadata(named("Secret", "owned", secret()), json!({"ownerReferences": [owner]})),
            named("Secret", "unmarked", secret()),
            // Its uuid is the name of the other tenant's network.
            ours(with_metadata(like("VirtualNetwork", "own", json!({})), json!({"labels": {UUID_LABEL: "prod"}}))),
            ours(like("Subnet", "own", json!({"virtualNetwork": "own"}))),
            of_tenant("acme", like("VirtualNetwork", "private", json!({}))),
        ])
        .await;

    let with = |field: &str, value: Value| {
        let mut spec = attached("own", &[]);
        spec[field] = value;
        spec
    };
    let pulling = json!({"sourceType": "registry", "sourceRef": "example.com/x", "pullSecretRef": {"name": "marked"}});
    let forged = with_metadata(instance("forged", attached("frontend", &[])), marks(&lab.hub, CI, "web").await);
    for object in [
        instance("subnet", attached("frontend", &[])),
        instance("group", attached("own", &["https"])),
        instance("marked", with("userDataSecretRef", json!({"name": "marked"}))),
        instance("owned", with("userDataSecretRef", json!({"name": "owned"}))),
        instance("unmarked", with("userDataSecretRef", json!({"name": "unmarked"}))),
        instance("pulling", with("image", pulling)),
        like("Subnet", "inside", json!({"virtualNetwork": "private"})),
        like("SecurityGroup", "inside", json!({"virtualNetwork": "private"})),
        forged,
    ] {
        let stored = lab.hub.try_apply(&ours(object)).await.unwrap();
        lab.hub
            .reason(stored["kind"].as_str().unwrap(), stored["metadata"]["name"].as_str().unwrap(), "OtherTenant")
            .await;
    }
    lab.hub.apply([instance("unnamed", json!({}))]).await;
    lab.hub.says(CI, "unnamed", "TenantAmbiguous", "osac.openshift.io/tenant").await;

    // OSAC's operator trusts this annotation.
    let steered = with_metadata(
        instance("steered", attached("own", &[])),
        json!({"annotations": {"osac.openshift.io/subnet-target-namespace": home.namespace}}),
    );
    lab.hub.apply([ours(steered), of_tenant("acme", instance("second", with_secret("owned")))]).await;
    let rivals_home = lab.home_of("steered").await;
    assert_ne!(rivals_home.namespace, home.namespace);
    assert!(rivals_home.list("Secret").await.is_empty());
    assert_eq!(lab.home_of("second").await.namespace, home.namespace);
    assert_eq!(home.list("VirtualMachine").await.len(), 2);
    assert_eq!(dial(&lab.hub.client, &lab.console_path("forged")).await.unwrap_err().code, 503);
}

fn with_secret(name: &str) -> Value {
    json!({"userDataSecretRef": {"name": name}})
}

#[tokio::test]
async fn a_copy_of_everything_in_another_namespace_reaches_nothing_of_the_original() {
    let lab = Lab::shared().await;
    let home = lab.quickstart().await;
    let (disk, mut attached) = (home.uid("DataVolume", "web-root-disk").await, lab.console("web").await);
    let other = new_namespace(&lab.hub).await;
    for object in manifests::quickstart() {
        let marks =
            marks(&lab.hub, object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap()).await;
        other.apply([with_metadata(object, marks)]).await;
    }
    let copy = other.ready(CI, "web").await;
    assert_ne!(copy["status"]["virtualMachineReference"]["namespace"], home.namespace);

    // Had it reached the original's console, it would have evicted the one who is attached.
    let mut theirs =
        dial(&other.client, &nave_common::console::hub_path(&other.namespace, "web", "console")).await.unwrap();
    nave_e2e::echo(&mut theirs, b"theirs").await;
    nave_e2e::echo(&mut attached, b"ours").await;
    other.delete(CI, "web").await;
    other.gone(CI, "web").await;
    assert_eq!(home.uid("DataVolume", "web-root-disk").await, disk);
}

#[tokio::test]
async fn marks_on_a_new_object_do_not_open_a_closed_cluster() {
    let lab = Lab::alone().await;
    let set = async |spec: Value| {
        lab.hub.patch("WorkloadCluster", "west", json!({"spec": spec})).await;
        lab.hub.ready("WorkloadCluster", "west").await;
    };
    let marks = json!({
        "labels": {"nave.dev/cluster": "west"}, "finalizers": ["osac.openshift.io/tenant"],
        "annotations": {"nave.dev/incarnation": "0".repeat(32), "nave.dev/provisioner": "native"},
    });
    let forged = with_metadata(like("Tenant", "acme", json!({})), marks);
    set(json!({"tenants": []})).await;
    crate::lab::assert_contains(
        &lab.hub.try_apply(&forged).await.unwrap_err(),
        "cluster west is not open to tenant acme",
    );
    set(json!({"tenants": null, "schedulable": false})).await;
    lab.hub.apply([forged]).await;
    lab.hub.says("Tenant", "acme", "NoCluster", "west is cordoned").await;
    lab.nothing_is_left().await;
    set(json!({"schedulable": true})).await;
}
