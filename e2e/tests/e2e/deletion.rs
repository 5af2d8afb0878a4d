//! Deleting removes all that was made, children first, and nothing else.

use nave_e2e::{manifests, manifests::named};
use serde_json::json;

use crate::lab::{CI, Lab, text};

#[tokio::test]
async fn deleting_in_any_order_finishes_and_no_parent_takes_a_live_vm() {
    let orders = (0..6).map(async |seed| {
        let lab = Lab::shared().await;
        let mut objects = manifests::quickstart();
        lab.hub.apply(objects.clone()).await;
        let home = lab.home_of("web").await;
        let guest = home.uid("VirtualMachineInstance", "web").await;
        objects.rotate_left(seed);
        if seed % 2 == 1 {
            objects.reverse();
        }
        let mut is_alive = true;
        for (kind, name) in objects.iter().map(|object| (text(&object["kind"]), text(&object["metadata"]["name"]))) {
            lab.hub.delete(kind, name).await;
            is_alive &= kind != CI;
            if is_alive && kind != "SecurityGroup" {
                let waiting = lab.hub.says(kind, name, "InstancesRemain", "web").await;
                assert_eq!(waiting["status"]["phase"], "Deleting");
                assert_eq!(home.uid("VirtualMachineInstance", "web").await, guest);
            }
        }
        for object in &objects {
            lab.hub.gone(text(&object["kind"]), text(&object["metadata"]["name"])).await;
        }
        lab.nothing_is_left().await;
    });
    futures::future::join_all(orders).await;
}

#[tokio::test]
async fn deleting_the_hub_namespace_finishes_and_leaves_nothing() {
    let lab = Lab::shared().await;
    let full = json!({"userDataSecretRef": {"name": "data"}, "sshKey": "ssh-ed25519 AAAA", "additionalDisks": [{"sizeGiB": 1}]});
    lab.hub.apply(manifests::quickstart()).await;
    lab.hub
        .apply([
            named("Secret", "data", json!({"stringData": {"userdata": "#cloud-config"}})),
            manifests::instance("full", full),
            manifests::instance("unattached", json!({"networkAttachments": null})),
            manifests::instance("waiting", json!({"userDataSecretRef": {"name": "never"}})),
        ])
        .await;
    for name in ["web", "full", "unattached"] {
        lab.hub.ready(CI, name).await;
    }
    lab.hub.reason(CI, "waiting", "SecretNotFound").await;
    lab.hub.delete("Namespace", &lab.hub.namespace).await;
    lab.hub.gone("Namespace", &lab.hub.namespace).await;
    lab.nothing_is_left().await;
}

#[tokio::test]
async fn a_forced_deletion_leaves_an_orphan_that_nothing_inherits_or_removes() {
    let lab = Lab::shared().await;
    let home = lab.quickstart().await;
    let guest = home.uid("VirtualMachineInstance", "web").await;
    // Unmanaged, so that the controller does not put the finalizer back before the deletion.
    let forced =
        json!({"metadata": {"finalizers": null, "annotations": {"osac.openshift.io/management-state": "unmanaged"}}});
    lab.hub.patch(CI, "web", forced.clone()).await;
    lab.hub.delete(CI, "web").await;
    let key = json!(format!("ComputeInstance/{}/web", lab.hub.namespace));
    let is_listed =
        |east: &serde_json::Value| east["status"]["orphans"].as_array().is_some_and(|orphans| orphans.contains(&key));
    lab.hub.until("WorkloadCluster", "east", is_listed).await;

    lab.hub.apply([manifests::instance("web", json!({"runStrategy": "Halted"}))]).await;
    lab.hub.says(CI, "web", "Conflict", "/web is an orphan").await;
    let refusal = nave_common::console::dial(&lab.hub.client, &lab.console_path("web")).await.unwrap_err();
    assert_eq!(refusal.code, 503, "{refusal}");
    assert!(is_listed(&lab.hub.get("WorkloadCluster", "east").await));
    assert_eq!(home.uid("VirtualMachineInstance", "web").await, guest);

    // It is taken back as the message says, and then orphaned again.
    let incarnation = home.get("VirtualMachine", "web").await["metadata"]["annotations"]["nave.dev/incarnation"].take();
    let adoption =
        json!({"metadata": {"annotations": {"nave.dev/incarnation": incarnation}}, "spec": {"runStrategy": "Always"}});
    lab.hub.patch(CI, "web", adoption).await;
    lab.hub.ready(CI, "web").await;
    lab.hub.until("WorkloadCluster", "east", |east| !is_listed(east)).await;
    lab.hub.patch(CI, "web", forced).await;
    lab.hub.delete(CI, "web").await;
    lab.hub.delete("Subnet", "frontend").await;
    lab.hub.says("Subnet", "frontend", "NamespaceOccupied", "VirtualMachine web").await;
    assert_eq!(home.uid("VirtualMachineInstance", "web").await, guest);

    for (kind, name) in [("VirtualMachine", "web"), ("DataVolume", "web-root-disk")] {
        home.delete(kind, name).await;
    }
    lab.hub.gone("Subnet", "frontend").await;
    lab.hub.until("WorkloadCluster", "east", |east| !is_listed(east)).await;
}
