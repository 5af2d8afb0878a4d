//! Which cluster gets a Subnet or a Tenant.

use nave_e2e::manifests::{self, instance, like, on_cluster};
use serde_json::{Value, json};

use crate::lab::{CI, Lab};

fn subnet(number: u8) -> Value {
    like("Subnet", &format!("s{number}"), json!({"ipv4Cidr": format!("10.10.{number}.0/24")}))
}

async fn cluster_of(lab: &Lab, kind: &str, name: &str) -> Value {
    lab.hub.ready(kind, name).await["metadata"]["labels"]["nave.dev/cluster"].take()
}

#[tokio::test]
async fn with_no_candidate_each_cluster_is_explained_and_placement_follows_when_one_fits() {
    let lab = Lab::alone().await;
    let set = async |spec: Value| lab.hub.patch("WorkloadCluster", "east", json!({"spec": spec})).await;
    let waits = async |cause: &str| lab.hub.says("Subnet", "frontend", "NoCluster", cause).await;
    set(json!({"schedulable": false})).await;
    lab.hub.ready("WorkloadCluster", "east").await;
    lab.hub.apply(manifests::network()).await;
    waits("no cluster fits: east is cordoned; west is in region west, not east").await;
    assert_eq!(cluster_of(&lab, "Tenant", "acme").await, "west");
    set(json!({"schedulable": true, "tenants": [{"namespace": lab.hub.namespace, "name": "other"}]})).await;
    waits("east is not open to this tenant").await;
    set(json!({"tenants": [{"namespace": lab.hub.namespace}], "reservedCidrs": ["10.10.0.0/17"]})).await;
    waits("east reserves 10.10.0.0/17").await;

    let bind = |patch: Value| {
        let patch = json!({"spec": {"configuration": {"network": {"binding": {"l2bridge": patch}}}}}).to_string();
        nave_e2e::succeed(&mut lab.sandbox.kubectl(&[
            "--context=east",
            "-n=kubevirt",
            "patch",
            "kubevirt",
            "kubevirt",
            "--type=merge",
            "-p",
            &patch,
        ]));
    };
    bind(Value::Null);
    waits("east lacks L2Bridge").await;
    set(json!({"tenants": null, "reservedCidrs": null})).await;
    bind(json!({"domainAttachmentType": "managedTap"}));
    assert_eq!(cluster_of(&lab, "Subnet", "frontend").await, "east");

    // A cordon moves nothing, and an instance still follows its subnet.
    set(json!({"schedulable": false})).await;
    lab.hub.apply([instance("web", json!({}))]).await;
    assert_eq!(cluster_of(&lab, CI, "web").await, "east");
    set(json!({"schedulable": true})).await;
}

#[tokio::test]
async fn a_pin_outranks_siblings_and_siblings_outrank_free_capacity() {
    let lab = Lab::alone().await;
    let set_region = async |region: &str| {
        lab.hub.patch("WorkloadCluster", "west", json!({"spec": {"region": region}})).await;
        lab.hub.ready("WorkloadCluster", "west").await;
    };
    // More than other tests leave on east, so that east has more room.
    let ballast = instance(
        "ballast",
        json!({"memoryGiB": 1_000_000, "runStrategy": "Halted", "networkAttachments": [{"subnetRef": "s1"}]}),
    );
    set_region("east").await;
    lab.hub.apply(manifests::network().into_iter().take(2).chain([on_cluster("west", subnet(1)), ballast])).await;
    lab.hub.reason(CI, "ballast", "Stopped").await;
    lab.hub
        .apply([
            subnet(2),
            like("VirtualNetwork", "other", json!({})),
            like("Subnet", "alone", json!({"virtualNetwork": "other"})),
        ])
        .await;
    assert_eq!([cluster_of(&lab, "Subnet", "s2").await, cluster_of(&lab, "Subnet", "alone").await], ["west", "east"]);
    lab.hub.apply([on_cluster("east", subnet(3))]).await;
    assert_eq!(cluster_of(&lab, "Subnet", "s3").await, "east");
    lab.hub.delete(CI, "ballast").await;
    set_region("west").await;

    let strayed = on_cluster("east", instance("strayed", json!({"networkAttachments": [{"subnetRef": "s1"}]})));
    lab.hub.apply([on_cluster("west", subnet(4)), on_cluster("north", subnet(5)), strayed]).await;
    lab.hub.says("Subnet", "s4", "NoCluster", "west is in region west, not east").await;
    lab.hub.says("Subnet", "s5", "NoCluster", "north, which is not a WorkloadCluster").await;
    lab.hub.says(CI, "strayed", "OtherCluster", "follows Subnet s1, which is on west").await;
}
