//! What CCM and CSI are given.

use nave_cloud::{Account, TargetKind, targets};
use nave_crds::cloud::{Provider, Provider::*, Site};
use serde_json::json;

use crate::samples::*;

#[test]
fn exactly_the_targets_are_written_and_only_secrets_hold_material() {
    for provider in Provider::ALL {
        let objects = account(provider).deliver("west", &site(provider)).unwrap();
        assert_eq!(objects.iter().map(|(target, _)| *target).collect::<Vec<_>>(), targets(provider));
        assert_eq!(objects, account(provider).deliver("west", &site(provider)).unwrap());
        for (target, data) in objects {
            let holds_material = data.keys().any(|key| text(&data, key).contains("s3cret"));
            assert_eq!(holds_material, target.kind == TargetKind::Secret, "{target:?}");
        }
    }
}

#[test]
fn a_site_that_does_not_fit_is_refused_by_field() {
    let refused = |provider, site, part| assert_refused(account(provider).deliver("west", &from(site)), part);
    refused(Aws, json!({"gcp": {}}), "spec.cloud.gcp is set, but the credential is for aws");
    refused(Azure, json!({}), "spec.cloud.azure.resourceGroup");
    refused(Azure, json!({"azure": {"resourceGroup": "a", "location": ""}}), "spec.cloud.azure.location");
    refused(Vsphere, json!({}), "spec.cloud.vsphere.datacenters");
    refused(Vsphere, json!({"vsphere": {"datacenters": ["a,b"]}}), "spec.cloud.vsphere.datacenters");
    refused(Openstack, json!({"openstack": {"region": "a\rb"}}), "spec.cloud.openstack.region");

    let endpoint = from(json!({"azure": {"tenantID": "a", "clientID": "b"}}));
    let azure = Account::read(Azure, &endpoint, &secret(Azure, "x")).unwrap();
    assert_refused(azure.deliver("west", &site(Azure)), "spec.cloud.azure.subscriptionID");
    let homeless = data(&[("kubeconfig", kubeconfig("", "token: x").replace(", namespace: guests", ""))]);
    let kubevirt = read(Kubevirt, &homeless).unwrap();
    assert_refused(kubevirt.deliver("west", &Site::default()), "spec.cloud.kubevirt.namespace");
    for provider in [Vsphere, Kubevirt] {
        assert_refused(account(provider).deliver(&"a".repeat(65), &site(provider)), "the cluster's name");
    }
}

#[test]
fn what_a_consumer_cannot_read_is_refused_up_front() {
    let (chain, key) = certificate(2040);
    let login = |username| data(&[("username", username), ("password", "x")]);
    for (provider, secret, part) in [
        (Vsphere, secret(Vsphere, "a\rb"), "the key password holds a carriage return"),
        (Vsphere, secret(Vsphere, "a\0b"), "the key password holds a NUL"),
        (Vsphere, login("root"), "user@domain"),
        (Vsphere, login("a b@vsphere.local"), "user@domain"),
        (Vsphere, login("a@b@c"), "user@domain"),
        (Openstack, secret(Openstack, "a\rb"), "auth.password in the key clouds.yaml holds a carriage return"),
        (Aws, data(&[("AccessKeyID", "a"), ("SecretAccessKey", "b"), ("SessionToken", "c")]), "SessionToken"),
        (Azure, secret(Azure, (chain + &key).as_str()), "holds a certificate"),
    ] {
        let account = read(provider, &secret).unwrap();
        assert_refused(account.check_deliverable(), part);
        assert_refused(account.deliver("west", &site(provider)), part);
    }
}

#[test]
fn certificates_are_checked_unless_the_credential_says_otherwise() {
    let vsphere = |endpoint| {
        let account = Account::read(Vsphere, &from(json!({"vsphere": endpoint})), &secret(Vsphere, "x")).unwrap();
        let files = delivered(&account, &site(Vsphere));
        (parsed(&files[1], "vsphere.conf")["global"].clone(), text(&files[2], "csi-vsphere.conf").to_owned())
    };
    let (ccm, csi) = vsphere(json!({"server": "vc"}));
    assert!(ccm["insecureFlag"] == false && !csi.contains("insecure"));
    let (ccm, csi) = vsphere(json!({"server": "vc", "thumbprint": "ab:01"}));
    assert!(ccm["insecureFlag"] == false && !csi.contains("insecure"));
    assert!(ccm["thumbprint"] == "AB:01" && csi.contains("thumbprint = \"AB:01\""));
    let (ccm, csi) = vsphere(json!({"server": "vc", "insecure": true}));
    assert!(ccm["insecureFlag"] == true && csi.contains("insecure-flag = true"));

    let openstack = |more: &str| {
        let account = read(Openstack, &data(&[("clouds.yaml", clouds_yaml("x") + more)])).unwrap();
        text(&delivered(&account, &Site::default())[0], "cloud.conf").contains("tls-insecure = true")
    };
    assert_eq!(["", "    verify: true", "    verify: false"].map(openstack), [false, false, true]);
}

#[test]
fn a_vcenter_that_cannot_be_in_a_key_gets_numbered_keys() {
    let keys = |server: &str| {
        let endpoint = from(json!({"vsphere": {"server": server}}));
        let account = Account::read(Vsphere, &endpoint, &secret(Vsphere, "x")).unwrap();
        delivered(&account, &site(Vsphere)).remove(0).into_keys().collect::<Vec<_>>()
    };
    assert_eq!(keys("192.0.2.1"), ["192.0.2.1.password", "192.0.2.1.username"]);
    for server in ["2001:db8::1", "vc.passwords.example.com", &"a".repeat(250)] {
        assert_eq!(keys(server), ["password_0", "server_0", "username_0"]);
    }
}

#[test]
fn openstack_gets_its_ca_and_its_networks() {
    let (ca, _) = certificate(2040);
    let file = clouds_yaml("x").replace("project_id: 0123", "project_name: team\n      default_domain: default");
    let account = read(Openstack, &data(&[("clouds.yaml", file), ("cacert", ca.clone())])).unwrap();
    let site = json!({"openstack": {"region": "Two", "floatingNetworkID": "id", "publicNetworkName": "public"}});
    let config = r#"[Global]
auth-url = "https://keystone.example.com:5000/v3"
username = "nave"
password = "x"
tenant-name = "team"
user-domain-name = "Default"
tenant-domain-id = "default"
region = "Two"
os-endpoint-type = "public"
ca-file = "/etc/config/ca.crt"

[LoadBalancer]
floating-network-id = "id"

[Networking]
public-network-name = "public"
"#;
    assert_eq!(delivered(&account, &from(site)), [data(&[("cloud.conf", config), ("ca.crt", &ca)])]);
}

#[test]
fn the_site_reaches_the_other_providers_files() {
    let azure = json!({"azure": {
        "resourceGroup": "nodes", "location": "westeurope", "subscriptionID": "own", "vnetName": "net",
        "vnetResourceGroup": "shared", "subnetName": "sub", "securityGroupName": "nsg", "routeTableName": "routes",
    }});
    let expected = json!({
        "cloud": "AzurePublicCloud", "tenantId": "tenant", "aadClientId": "client", "aadClientSecret": "s3cret",
        "subscriptionId": "own", "resourceGroup": "nodes", "location": "westeurope", "vnetName": "net",
        "vnetResourceGroup": "shared", "subnetName": "sub", "securityGroupName": "nsg",
        "securityGroupResourceGroup": "shared", "routeTableName": "routes", "routeTableResourceGroup": "shared",
        "vmType": "vmss", "loadBalancerSku": "Standard", "useInstanceMetadata": true,
    });
    assert_eq!(parsed(&delivered(&account(Azure), &from(azure))[0], "cloud-config"), expected);

    let kubevirt = |site| delivered(&account(Kubevirt), &from(json!({"kubevirt": site}))).remove(1);
    let (plain, narrow) = (kubevirt(json!({})), kubevirt(json!({"namespace": "own", "storageClasses": ["fast"]})));
    assert_eq!([&plain, &narrow].map(|config| text(config, "infraClusterNamespace")), ["guests", "own"]);
    assert_eq!(text(&plain, "infraClusterLabels"), "csi-driver/cluster=west");
    assert_eq!(parsed(&plain, "infraStorageClassEnforcement"), json!({"allowAll": true, "allowDefault": true}));
    let listed = json!({"allowAll": false, "allowDefault": true, "allowList": ["fast"]});
    assert_eq!(parsed(&narrow, "infraStorageClassEnforcement"), listed);

    assert_eq!(delivered(&account(Aws), &site(Aws)), [data(&[("key_id", "AKIAEXAMPLE"), ("access_key", "s3cret")])]);
}
