//! What the API server refuses at once, naming field and cause.

use nave_e2e::manifests::{self, instance, like, with_metadata};
use serde_json::json;

use crate::lab::{CI, Lab, assert_contains};

#[tokio::test]
async fn malformed_values_are_refused() {
    let lab = Lab::shared().await;
    let rule = |rule| like("SecurityGroup", "x", json!({"egressRules": [rule]}));
    let annotated =
        |name: &str, value: &str| with_metadata(instance("x", json!({})), json!({"annotations": {name: value}}));
    for (object, field, cause) in [
        (like("VirtualNetwork", "x", json!({"ipv4Cidr": "10.0.0.0"})), "spec.ipv4Cidr", "must be an IP range"),
        (like("VirtualNetwork", "x", json!({"ipv4Cidr": "010.0.0.0/8"})), "spec.ipv4Cidr", "must be an IP range"),
        (like("VirtualNetwork", "x", json!({"ipv6Cidr": "10.0.0.0/8"})), "spec.ipv6Cidr", "must be an IPv6 range"),
        (like("Subnet", "x", json!({"ipv4Cidr": "10.10.1.5/24"})), "spec.ipv4Cidr", "host bits"),
        (like("Subnet", "x", json!({"ipv4Cidr": "fd00::/64"})), "spec.ipv4Cidr", "must be an IPv4 range"),
        (like("Subnet", "x", json!({"ipv4Cidr": null})), "spec", "needs ipv4Cidr, ipv6Cidr or both"),
        (rule(json!({"protocol": "tcp", "portFrom": 90, "portTo": 80})), "spec.egressRules[0]", "reversed"),
        (rule(json!({"protocol": "tcp", "portTo": 80})), "spec.egressRules[0]", "portTo needs portFrom"),
        (
            rule(json!({"protocol": "all", "destinationCidr": "fd00::1/64"})),
            "spec.egressRules[0].destinationCidr",
            "host bits",
        ),
        (instance("x", json!({"sshKey": "~/.ssh/id_rsa.pub"})), "spec.sshKey", "text of a public key"),
        (instance("x", json!({"memoryGiB": 4_096_000_000_u64})), "spec.memoryGiB", "less than or equal"),
        (
            instance("x", json!({"image": {"sourceType": "registry", "sourceRef": "https://example.com/a.qcow2"}})),
            "spec.image.sourceRef",
            "container image",
        ),
        (instance(&"x".repeat(64), json!({})), "metadata.name", "at most 63 characters"),
        (annotated("nave.dev/incarnation", "mine"), "nave.dev/incarnation", "leave it out"),
        (annotated("nave.dev/provisioner", "puppet"), "nave.dev/provisioner", "must be native"),
    ] {
        let refusal = lab.hub.try_apply(&object).await.unwrap_err();
        assert_contains(&refusal, field);
        assert_contains(&refusal, cause);
    }
}

#[tokio::test]
async fn fixed_fields_and_the_stored_placement_cannot_be_changed_added_or_removed() {
    let lab = Lab::shared().await;
    lab.quickstart().await;
    lab.hub.apply([instance("keyed", json!({"sshKey": "ssh-ed25519 AAAA", "networkAttachments": null}))]).await;
    let spec = |spec| json!({"spec": spec});
    let annotation = |name: &str, value: Option<&str>| json!({"metadata": {"annotations": {name: value}}});
    let cluster = |value: Option<&str>| json!({"metadata": {"labels": {"nave.dev/cluster": value}}});
    for (kind, name, patch, field) in [
        (CI, "web", spec(json!({"cores": 4})), "spec.cores"),
        (CI, "web", spec(json!({"bootDisk": {"storageTier": "fast"}})), "spec.bootDisk"),
        (CI, "web", spec(json!({"additionalDisks": [{"sizeGiB": 1}]})), "spec.additionalDisks"),
        (CI, "web", spec(json!({"userDataSecretRef": {"name": "x"}})), "spec.userDataSecretRef"),
        (CI, "web", spec(json!({"networkAttachments": null})), "networkAttachments"),
        (CI, "web", spec(json!({"networkAttachments": [{"subnetRef": "other"}]})), "networkAttachments"),
        (CI, "keyed", spec(json!({"networkAttachments": [{"subnetRef": "frontend"}]})), "networkAttachments"),
        (CI, "keyed", spec(json!({"sshKey": null})), "spec.sshKey"),
        ("Subnet", "frontend", spec(json!({"ipv6Cidr": "fd00::/64"})), "spec.ipv6Cidr"),
        ("VirtualNetwork", "prod", spec(json!({"ipv4Cidr": null})), "spec.ipv4Cidr"),
        ("SecurityGroup", "https", spec(json!({"virtualNetwork": "other"})), "spec.virtualNetwork"),
        (CI, "web", cluster(Some("west")), "nave.dev/cluster] is fixed for the life of the object, and must stay east"),
        ("Subnet", "frontend", cluster(None), "nave.dev/cluster"),
        (CI, "web", annotation("nave.dev/incarnation", None), "nave.dev/incarnation"),
        (CI, "web", annotation("nave.dev/provisioner", None), "nave.dev/provisioner"),
        ("SecurityGroup", "https", annotation("osac.openshift.io/tenant", Some("other")), "osac.openshift.io/tenant"),
    ] {
        assert_contains(&lab.hub.try_patch(kind, name, patch).await.unwrap_err(), field);
    }
    // Go clients write empty values where there were none, and applying the same manifests again is no change.
    lab.hub.patch(CI, "web", spec(json!({"sshKey": "", "additionalDisks": []}))).await;
    lab.hub.apply(manifests::quickstart()).await;
}

#[tokio::test]
async fn awkward_names_work() {
    let lab = Lab::shared().await;
    let longest = ["a".repeat(63), "b".repeat(63), "c".repeat(63), "d".repeat(61)].join(".");
    let (tenant, vm) = (longest.as_str(), format!("{}.{}", "v".repeat(31), "m".repeat(31)));
    lab.hub.apply([
        like("Tenant", tenant, json!({})),
        like("VirtualNetwork", &longest, json!({})),
        like("SecurityGroup", &longest, json!({"virtualNetwork": longest})),
        like("Subnet", &longest, json!({"virtualNetwork": longest})),
        like("Subnet", "kube-system", json!({"virtualNetwork": longest, "ipv4Cidr": "10.10.2.0/24"})),
        instance(&vm, json!({"sshKey": "ssh-ed25519 AAAA", "networkAttachments": [{"subnetRef": longest, "securityGroupRefs": [longest]}]})),
        instance("kube-system", json!({"networkAttachments": [{"subnetRef": "kube-system"}]})),
        instance("0", json!({"networkAttachments": null})),
    ])
    .await;
    for name in [vm.as_str(), "kube-system", "0"] {
        lab.hub.ready(CI, name).await;
        nave_e2e::echo(&mut lab.console(name).await, b"hello").await;
    }
    assert!(lab.home_of("kube-system").await.namespace.starts_with("nave-kube-system-"));
}
