//! Networks, subnets and security groups.

use nave_e2e::{
    condition, eventually,
    manifests::{self, instance, like, with_metadata},
};
use serde_json::{Value, json};

use crate::lab::{CI, Lab, assert_contains, text};

#[tokio::test]
async fn ipv6_and_dual_stack_under_a_parent_named_by_its_uuid() {
    let lab = Lab::shared().await;
    let uuid = "6f1c0a52-0000-4000-8000-000000000001";
    let parent = like("VirtualNetwork", "prod", json!({"ipv6Cidr": "fd10::/48", "implementationStrategy": "cudn_net"}));
    lab.hub
        .apply([
            like("Tenant", "acme", json!({})),
            with_metadata(parent, json!({"labels": {"osac.openshift.io/virtualnetwork-uuid": uuid}})),
            like("SecurityGroup", "https", json!({})),
            like("Subnet", "frontend", json!({"virtualNetwork": uuid, "ipv6Cidr": "FD10:0:0:1::/64"})),
            like("Subnet", "six", json!({"ipv4Cidr": null, "ipv6Cidr": "fd10:0:0:2::/64"})),
            instance("both", json!({})),
            instance("six", json!({"networkAttachments": [{"subnetRef": "six"}]})),
        ])
        .await;
    assert_eq!(lab.hub.ready(CI, "both").await["status"]["ipAddresses"], json!(["10.10.1.3", "fd10:0:0:1::3"]));
    assert_eq!(lab.hub.ready(CI, "six").await["status"]["ipAddress"], "fd10:0:0:2::3");
}

#[tokio::test]
async fn a_subnet_must_fit_its_parent_its_siblings_and_its_cluster() {
    let lab = Lab::shared().await;
    lab.hub.apply(manifests::network()).await;
    lab.hub.ready("Subnet", "frontend").await;
    lab.hub
        .apply([
            like("VirtualNetwork", "wide", json!({"ipv4Cidr": "0.0.0.0/0"})),
            like("VirtualNetwork", "odd", json!({"implementationStrategy": "vlan"})),
        ])
        .await;
    lab.hub.says("VirtualNetwork", "odd", "UnknownStrategy", "the known ones are: cudn_net").await;
    for (name, spec, reason, cause) in [
        (
            "outside",
            json!({"ipv4Cidr": "10.11.0.0/24"}),
            "OutsideNetwork",
            "10.11.0.0/24 does not lie in its network's 10.10.0.0/16",
        ),
        ("family", json!({"ipv4Cidr": null, "ipv6Cidr": "fd00::/64"}), "OutsideNetwork", "no range of the family"),
        ("tiny", json!({"ipv4Cidr": "10.10.9.0/30"}), "InvalidRange", "the smallest subnet is a /29"),
        ("around", json!({"ipv4Cidr": "10.10.0.0/20"}), "Overlap", "10.10.1.0/24 of Subnet frontend"),
        (
            "pods",
            json!({"virtualNetwork": "wide", "ipv4Cidr": "10.128.5.0/24"}),
            "NoCluster",
            "east reserves 10.128.0.0/15",
        ),
        (
            "services",
            json!({"virtualNetwork": "wide", "ipv4Cidr": "172.16.0.0/12"}),
            "NoCluster",
            "east reserves 172.30.0.0/16",
        ),
        (
            "join",
            json!({"virtualNetwork": "wide", "ipv4Cidr": "100.65.0.0/24"}),
            "NoCluster",
            "east reserves 100.64.0.0/15",
        ),
    ] {
        lab.hub.apply([like("Subnet", name, spec)]).await;
        let refused = lab.hub.says("Subnet", name, reason, cause).await;
        assert!(refused["metadata"]["finalizers"].is_null() && refused["status"]["namespace"].is_null());
    }
    // Subnets of different networks may overlap, and a range is free again once its subnet is gone.
    lab.hub.apply([like("Subnet", "twin", json!({"virtualNetwork": "wide"}))]).await;
    lab.hub.ready("Subnet", "twin").await;
    lab.hub.delete("Subnet", "frontend").await;
    lab.hub.ready("Subnet", "around").await;
}

#[tokio::test]
async fn a_parent_that_comes_back_as_another_does_not_take_in_the_old_subnets() {
    let lab = Lab::shared().await;
    lab.hub.apply(manifests::network()).await;
    lab.hub.ready("Subnet", "frontend").await;
    for (spec, cause) in
        [(json!({"ipv4Cidr": "10.99.0.0/16"}), "does not lie in"), (json!({"region": "west"}), "its network in west")]
    {
        lab.hub.delete("VirtualNetwork", "prod").await;
        lab.hub.reason("Subnet", "frontend", "VirtualNetworkNotFound").await;
        lab.hub.apply([like("VirtualNetwork", "prod", spec)]).await;
        lab.hub.says("Subnet", "frontend", "OutsideNetwork", cause).await;
    }
    lab.hub.apply([instance("web", json!({}))]).await;
    lab.hub.reason(CI, "web", "SubnetNotReady").await;
}

#[tokio::test]
async fn of_overlapping_subnets_created_at_once_exactly_one_wins() {
    let lab = Lab::shared().await;
    let subnets: Vec<_> = (0..12)
        .map(|number| like("Subnet", &format!("s{number}"), json!({"ipv4Cidr": format!("10.10.{}.0/24", number % 3)})))
        .collect();
    lab.hub.apply(manifests::network().into_iter().take(2)).await;
    lab.hub.ready("VirtualNetwork", "prod").await;
    futures::future::try_join_all(subnets.iter().map(|subnet| lab.hub.try_apply(subnet))).await.unwrap();
    let is = |subnet: &Value, reason: &str| condition(subnet, "Ready")["reason"] == reason;
    let settled = eventually("all to settle", async || {
        let all = lab.hub.list("Subnet").await;
        if all.iter().all(|subnet| is(subnet, "AsExpected") || is(subnet, "Overlap")) {
            Ok(all)
        } else {
            Err(json!(all).to_string())
        }
    })
    .await;
    let mut winners: Vec<_> = settled
        .iter()
        .filter(|subnet| is(subnet, "AsExpected"))
        .map(|subnet| text(&subnet["spec"]["ipv4Cidr"]))
        .collect();
    winners.sort_unstable();
    assert_eq!(winners, ["10.10.0.0/24", "10.10.1.0/24", "10.10.2.0/24"]);
}

#[tokio::test]
async fn groups_change_with_no_restart_and_a_missing_one_allows_nothing() {
    let lab = Lab::shared().await;
    let home = lab.quickstart().await;
    let guest = home.uid("VirtualMachineInstance", "web").await;
    let policy_is = async |mut expected: Value| {
        expected["podSelector"] =
            json!({"matchLabels": {"osac.openshift.io/computeinstance": "web", "kubevirt.io": "virt-launcher"}});
        home.until("NetworkPolicy", "nave-vm-web", |policy| policy["spec"] == expected).await;
    };
    let attach = async |groups: Value| {
        lab.hub
            .patch(
                CI,
                "web",
                json!({"spec": {"networkAttachments": [{"subnetRef": "frontend", "securityGroupRefs": groups}]}}),
            )
            .await
    };

    let rules = json!({
        "ingressRules": [{"protocol": "icmp"}, {"protocol": "udp", "portFrom": 5000, "portTo": 5010, "sourceCidr": "192.0.2.0/24", "destinationCidr": "2001:db8::/32"}],
        "egressRules": [{"protocol": "all", "destinationCidr": "10.0.0.0/8"}],
    });
    let group = lab.hub.patch("SecurityGroup", "https", json!({"spec": rules})).await;
    let peers = json!([{"ipBlock": {"cidr": "192.0.2.0/24"}}, {"ipBlock": {"cidr": "2001:db8::/32"}}]);
    policy_is(json!({
        "policyTypes": ["Ingress", "Egress"],
        "ingress": [{"from": peers, "ports": [{"protocol": "UDP", "port": 5000, "endPort": 5010}]}],
        "egress": [{"to": [{"ipBlock": {"cidr": "10.0.0.0/8"}}]}],
    }))
    .await;
    let group = lab.hub.ready("SecurityGroup", text(&group["metadata"]["name"])).await;
    assert_contains(
        text(&condition(&group, "RulesEnforced")["message"]),
        "ingressRules[0] (NetworkPolicy cannot express ICMP",
    );

    lab.hub.delete("SecurityGroup", "https").await;
    policy_is(json!({"policyTypes": ["Ingress", "Egress"]})).await;
    assert_eq!(lab.hub.says(CI, "web", "SecurityGroupNotFound", "https").await["status"]["phase"], "Running");

    // A group of this name must not overwrite the label by which the firewall finds the VM.
    lab.hub.apply([like("SecurityGroup", "computeinstance", json!({"ingressRules": null}))]).await;
    attach(json!(["computeinstance"])).await;
    policy_is(json!({"policyTypes": ["Ingress"]})).await;
    lab.hub.ready(CI, "web").await;
    let labels = &home.get("VirtualMachine", "web").await["spec"]["template"]["metadata"]["labels"];
    assert_eq!(*labels, json!({"osac.openshift.io/computeinstance": "web", "nave.dev/managed": "true"}));

    attach(json!([])).await;
    policy_is(json!({"policyTypes": ["Ingress"], "ingress": [{"from": [{"podSelector": {}}]}]})).await;
    assert_eq!(home.uid("VirtualMachineInstance", "web").await, guest);
}
