//! The main job: the example becomes a VM on another cluster, and stays as it was asked for.

use nave_e2e::{condition, manifests, manifests::named};
use serde_json::json;

use crate::lab::{CI, Lab, assert_contains, new_namespace, replaced, text};

#[tokio::test]
async fn the_example_runs_in_any_order_and_reports_back() {
    let lab = Lab::shared().await;
    let mut rng = fastrand::Rng::with_seed(2);
    let mut homes = Vec::new();
    for _ in 0..4 {
        let (hub, mut objects) = (new_namespace(&lab.hub).await, manifests::quickstart());
        rng.shuffle(&mut objects);
        hub.apply(objects.clone()).await;
        for object in &objects {
            let stored = hub.ready(text(&object["kind"]), text(&object["metadata"]["name"])).await;
            assert_eq!(stored["status"]["phase"], if object["kind"] == CI { "Running" } else { "Ready" });
            assert_eq!(
                [&condition(&stored, "Reconciling")["status"], &condition(&stored, "Stalled")["status"]],
                ["False"; 2]
            );
            assert_eq!(stored["metadata"]["finalizers"].as_array().unwrap().len(), 1);
            assert_eq!(text(&stored["metadata"]["annotations"]["nave.dev/incarnation"]).len(), 32);
        }
        let (web, home) = (hub.get(CI, "web").await, hub.get("Subnet", "frontend").await["status"]["namespace"].take());
        assert_eq!(web["metadata"]["labels"]["nave.dev/cluster"], "east");
        assert_eq!(
            web["status"]["virtualMachineReference"],
            json!({"namespace": home, "kubeVirtVirtualMachineName": "web"})
        );
        assert_eq!(web["status"]["tenantReference"], json!({"namespace": hub.namespace, "name": "acme"}));
        let guest = lab.east.within(text(&home)).get("VirtualMachineInstance", "web").await;
        assert_eq!(web["status"]["ipAddress"], guest["status"]["interfaces"][0]["ipAddress"]);
        assert_contains(text(&web["status"]["ipAddress"]), "10.10.1.");
        assert!(!homes.contains(&home), "two hub namespaces met in {home}");
        homes.push(home);
    }
}

#[tokio::test]
async fn the_cluster_gets_what_the_example_asks_for() {
    let lab = Lab::shared().await;
    let home = lab.quickstart().await;
    let layer2 = json!({"role": "Primary", "subnets": ["10.10.1.0/24"], "ipam": {"lifecycle": "Persistent"}});
    assert_eq!(home.get("UserDefinedNetwork", "udn").await["spec"], json!({"topology": "Layer2", "layer2": layer2}));
    let deny = json!({"podSelector": {"matchLabels": {"kubevirt.io": "virt-launcher"}}, "policyTypes": ["Ingress"]});
    assert_eq!(home.get("NetworkPolicy", "nave-default-deny").await["spec"], deny);
    let https = json!([{"from": [{"ipBlock": {"cidr": "0.0.0.0/0"}}], "ports": [{"protocol": "TCP", "port": 443}]}]);
    assert_eq!(home.get("NetworkPolicy", "nave-vm-web").await["spec"]["ingress"], https);

    let disk = home.get("DataVolume", "web-root-disk").await;
    assert_eq!(disk["spec"]["source"]["registry"]["url"], "docker://registry.example.com/disks/fedora:43");
    assert_eq!(disk["spec"]["pvc"]["resources"]["requests"]["storage"], "20Gi");
    assert!(disk["metadata"]["ownerReferences"].is_null());
    let guest = home.get("VirtualMachineInstance", "web").await;
    assert_eq!(
        (&guest["spec"]["domain"]["cpu"]["cores"], &guest["spec"]["domain"]["memory"]["guest"]),
        (&json!(2), &json!("4Gi"))
    );
    assert_eq!(guest["metadata"]["labels"]["osac.openshift.io/computeinstance"], "web");
    assert_eq!(guest["metadata"]["labels"]["osac.openshift.io/https"], "");
}

#[tokio::test]
async fn a_missing_reference_is_named_and_the_object_proceeds_when_it_appears() {
    let lab = Lab::shared().await;
    let [tenant, network, subnet, group, web] = manifests::quickstart().try_into().unwrap();
    lab.hub.apply([web]).await;
    let waiting = lab.hub.says(CI, "web", "TenantNotFound", "no Tenant").await;
    assert_eq!(
        (&waiting["status"]["phase"], &condition(&waiting, "Reconciling")["status"]),
        (&json!("Starting"), &json!("True"))
    );
    lab.hub.apply([tenant]).await;
    lab.hub.says(CI, "web", "SubnetNotFound", "Subnet frontend").await;
    lab.hub.apply([subnet]).await;
    lab.hub.says("Subnet", "frontend", "VirtualNetworkNotFound", "VirtualNetwork prod").await;
    lab.hub.says(CI, "web", "SubnetNotReady", "Subnet frontend").await;
    lab.hub.apply([network]).await;
    lab.hub.says(CI, "web", "SecurityGroupNotFound", "SecurityGroup https").await;
    lab.hub.apply([group]).await;
    lab.hub.ready(CI, "web").await;
}

#[tokio::test]
async fn drift_is_repaired_and_what_others_add_stays() {
    let lab = Lab::shared().await;
    let home = lab.quickstart().await;
    let policy = home.get("NetworkPolicy", "nave-vm-web").await;
    let widened = json!({"metadata": {"labels": {"theirs": "kept", "nave.dev/managed": null}}, "spec": {"ingress": [{}], "egress": [{}]}});
    home.patch("NetworkPolicy", "nave-vm-web", widened).await;
    let repaired = home.until("NetworkPolicy", "nave-vm-web", |live| live["spec"] == policy["spec"]).await;
    assert_eq!(
        [&repaired["metadata"]["labels"]["theirs"], &repaired["metadata"]["labels"]["nave.dev/managed"]],
        ["kept", "true"]
    );

    for (kind, name) in [
        ("NetworkPolicy", "nave-default-deny"),
        ("RoleBinding", "nave-agent-workloads"),
        ("NetworkPolicy", "nave-vm-web"),
    ] {
        let uid = home.uid(kind, name).await;
        home.delete(kind, name).await;
        replaced(&home, kind, name, &uid).await;
    }
}

#[tokio::test]
async fn a_refusal_by_the_cluster_stalls_that_instance_alone_until_it_is_lifted() {
    let lab = Lab::shared().await;
    let home = lab.quickstart().await;
    home.apply([named("ResourceQuota", "tight", json!({"spec": {"hard": {"count/secrets": "0"}}}))]).await;
    home.until("ResourceQuota", "tight", |quota| quota["status"]["used"].is_object()).await;
    lab.hub
        .apply([
            manifests::instance("keyed", json!({"sshKey": "ssh-ed25519 AAAA"})),
            manifests::instance("plain", json!({})),
        ])
        .await;
    lab.hub.says(CI, "keyed", "Refused", "exceeded quota").await;
    lab.hub.ready(CI, "plain").await;
    assert!(home.get("VirtualMachine", "keyed").await.is_null());
    home.delete("ResourceQuota", "tight").await;
    lab.hub.ready(CI, "keyed").await;
}

/// Such an object is one that was stored under another version's schema.
#[tokio::test]
async fn an_object_that_cannot_be_parsed_stops_no_other_and_keeps_its_vm() {
    const CRD: (&str, &str) = ("CustomResourceDefinition", "computeinstances.osac.openshift.io");
    let lab = Lab::alone().await;
    let home = lab.quickstart().await;
    let guest = home.uid("VirtualMachineInstance", "web").await;
    let mut versions = lab.hub.get(CRD.0, CRD.1).await["spec"]["versions"].take();
    let fields = &mut versions[0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"];
    fields["runStrategy"]["enum"] = json!(["Always", "Halted", "Manual"]);
    fields["fromANewerVersion"] = json!({"type": "string"});
    lab.hub.patch(CRD.0, CRD.1, json!({"spec": {"versions": versions}})).await;
    let change = json!({"spec": {"runStrategy": "Manual", "fromANewerVersion": "kept"}});
    nave_e2e::eventually("the new schema", async || lab.hub.try_patch(CI, "web", change.clone()).await).await;
    lab.hub.says(CI, "web", "Unreadable", "Manual").await;

    // A list, too, must get past it. The controller puts its own schema back, with the field that it does not know.
    lab.sandbox.part("stop", "controller");
    lab.sandbox.part("start", "controller");
    lab.hub.apply([manifests::instance("other", json!({}))]).await;
    lab.hub.ready(CI, "other").await;
    lab.hub.patch(CI, "web", json!({"spec": {"runStrategy": "Always"}})).await;
    assert_eq!(lab.hub.ready(CI, "web").await["spec"]["fromANewerVersion"], "kept");
    assert_eq!(home.uid("VirtualMachineInstance", "web").await, guest);
}
