//! What a Secret may hold.

use k8s_openapi::ByteString;
use nave_cloud::{Account, Data};
use nave_crds::cloud::{Endpoint, Provider, Provider::*};
use serde_json::json;

use crate::samples::*;

fn with(mut data: Data, key: &str, value: impl AsRef<[u8]>) -> Data {
    data.insert(key.to_owned(), ByteString(value.as_ref().to_vec()));
    data
}

#[test]
fn a_missing_empty_or_huge_key_is_named() {
    for provider in Provider::ALL {
        let whole = secret(provider, "s3cret");
        for key in whole.keys() {
            let mut partial = whole.clone();
            partial.remove(key);
            assert_refused(read(provider, &partial), &format!("it lacks the key {key}"));
            assert_refused(read(provider, &with(partial.clone(), key, "")), &format!("the key {key} is empty"));
            let huge = with(partial, key, "a".repeat(300_000));
            assert_refused(read(provider, &huge), &format!("the key {key} is larger than"));
        }
    }
}

#[test]
fn files_give_the_same_result_however_they_were_saved() {
    let (ca, _) = certificate(2040);
    let openstack = with(secret(Openstack, "pä ss"), "cacert", ca);
    let (chain, key) = certificate(2040);
    let azure = data(&[("clientSecret", key + &chain), ("clientID", GUID.to_owned())]);
    let others = [Aws, Gcp, Kubevirt].map(|provider| (provider, secret(provider, "s3cret")));
    for (provider, clean) in [(Openstack, openstack), (Azure, azure)].into_iter().chain(others) {
        let encodings: [fn(&str) -> Vec<u8>; 3] = [
            |text| text.into(),
            |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ];
        for encode in encodings {
            let windows = |key| format!("\u{feff}{}\r\n", text(&clean, key).trim_end().replace('\n', "\r\n"));
            let saved = clean.keys().map(|key| (key.clone(), ByteString(encode(&windows(key))))).collect();
            let (saved, clean) = (read(provider, &saved).unwrap(), read(provider, &clean).unwrap());
            assert_eq!(saved.for_cluster_api(), clean.for_cluster_api(), "{provider}");
        }
    }
}

#[test]
fn what_an_editor_may_have_added_to_a_password_is_refused() {
    for (provider, key) in [(Azure, "clientSecret"), (Vsphere, "password")] {
        let refused =
            |value: &[u8], part| assert_refused(read(provider, &with(secret(provider, "x"), key, value)), part);
        refused(b"s3cret\n", "ends with a line break");
        refused(b"s3cret\n\n", "part of the password: remove every one from its end");
        refused(b"s3cret\r\n", "ends with a line break");
        refused(b"\xef\xbb\xbfs3cret", "byte order mark");
        refused(b"\xff\xfes\0", "byte order mark");
        refused(b"p\xe4ss", "not text in UTF-8");
    }
    assert_refused(read(Aws, &secret(Aws, "two words")), "a space or a non-ASCII character at position 4");
    assert_refused(read(Azure, &data(&[("clientSecret", b"\x30\x82\x09\x01")])), "PKCS#12");
}

#[test]
fn what_cluster_api_gets_is_read_as_the_same_account_and_holds_nothing_else() {
    for provider in Provider::ALL {
        let first = read(provider, &with(secret(provider, "s3cret"), "notes", "unrelated")).unwrap();
        let copy = first.for_cluster_api();
        assert!(copy.keys().all(|key| !text(&copy, key).contains("unrelated")), "{provider}");
        let second = read(provider, &copy).unwrap();
        assert_eq!(second.for_cluster_api(), copy);
        assert_eq!(delivered(&second, &site(provider)), delivered(&first, &site(provider)));
    }
}

#[test]
fn an_azure_secret_may_name_its_own_principal() {
    let other = with(with(secret(Azure, "x"), "clientID", "other\n"), "tenantID", "elsewhere");
    let config = parsed(&delivered(&read(Azure, &other).unwrap(), &site(Azure))[0], "cloud-config");
    assert_eq!((&config["aadClientId"], &config["tenantId"]), (&json!("other"), &json!("elsewhere")));
    assert_refused(Account::read(Azure, &Endpoint::default(), &secret(Azure, "x")), "spec.azure.tenantID");
}

#[test]
fn a_vcenter_is_a_bare_host() {
    for server in ["", "https://vcenter", "vcenter:443", "a\"]\n[Global"] {
        let endpoint = from(json!({"vsphere": {"server": server}}));
        assert_refused(Account::read(Vsphere, &endpoint, &secret(Vsphere, "x")), "spec.vsphere.server");
    }
}

#[test]
fn one_entry_of_clouds_yaml_is_chosen() {
    let test = clouds_yaml("second").replace("# From Horizon.\nclouds:\n  prod", "  test");
    let both = data(&[("clouds.yaml", clouds_yaml("first") + &test)]);
    let named = |name: &str, data| Account::read(Openstack, &from(json!({"openstack": {"cloudName": name}})), data);
    assert_refused(read(Openstack, &both), "choose one with spec.openstack.cloudName");
    assert_refused(named("staging", &both), "lacks the entry");
    let only_prod = secret(Openstack, "x");
    assert_refused(named("staging", &only_prod), "lacks the entry");

    let copy = named("test", &both).unwrap().for_cluster_api();
    let auth = json!({
        "auth_url": "https://keystone.example.com:5000/v3",
        "username": "nave",
        "password": "second",
        "project_id": "0123",
        "user_domain_name": "Default",
    });
    let entry = json!({"auth": auth, "region_name": "RegionOne", "endpoint_type": "public"});
    assert_eq!(parsed(&copy, "clouds.yaml"), json!({"clouds": {"openstack": entry}}));
    assert!(named("test", &copy).is_ok(), "the name that Horizon gives stands for any");
}

#[test]
fn a_password_without_quotes_stays_text() {
    for password in ["no", "0123", "1e3", "0x1F", "1_000", "2027-01-01", "true", ".inf", "${HOME}"] {
        let copy = read(Openstack, &data(&[("clouds.yaml", clouds_yaml(password))])).unwrap().for_cluster_api();
        assert_eq!(parsed(&copy, "clouds.yaml")["clouds"]["openstack"]["auth"]["password"], password);
    }
}

#[test]
fn clouds_yaml_must_be_complete_and_name_no_file() {
    let changed = |old, new| data(&[("clouds.yaml", clouds_yaml("x").replace(old, new))]);
    for (old, new, part) in [
        ("password: x", "", "neither auth.application_credential_secret nor auth.password"),
        ("password: x", "application_credential_secret: x", "lacks auth.application_credential_id"),
        ("username: nave", "application_credential_secret: x", "has both"),
        ("username: nave", "", "lacks auth.username"),
        ("user_domain_name: Default", "", "lacks auth.user_domain_name"),
        ("project_id", "project_name", "lacks auth.project_domain_name"),
        ("project_id: 0123", "", "lacks auth.project_id"),
        ("https://", "", "no HTTP or HTTPS URL"),
        ("interface: public", "auth_type: v3oidcpassword", "auth_type"),
        ("interface: public", "cert: client.pem", "names a file in cert or key"),
        ("interface: public", "cacert: ca.pem", "put its content into the Secret's key cacert"),
        ("username: nave", "username: [nave]", "see line 6"),
        ("clouds:", "cloud:", "has no entry"),
    ] {
        assert_refused(read(Openstack, &changed(old, new)), part);
    }
    let (ca, key) = certificate(2040);
    let with_ca = |ca: &str| read(Openstack, &with(changed("interface: public", "cacert: ca.pem"), "cacert", ca));
    assert!(!text(&with_ca(&ca).unwrap().for_cluster_api(), "clouds.yaml").contains("ca.pem"));
    assert_refused(with_ca("ca.pem"), "the key cacert is not certificates in PEM");
    assert_refused(with_ca(&(ca + &key)), "holds a private key");
}

#[test]
fn aliases_cannot_blow_a_file_up() {
    let repeated = clouds_yaml(&format!("&big {}", "a".repeat(200_000))).replace("nave", "x").replace("0123", "*big");
    assert_refused(read(Openstack, &data(&[("clouds.yaml", repeated)])), "larger than 384 KiB when written out");
    let nested: String = (1..20).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    let nested = format!("a0: &a0 x\n{nested}{}", clouds_yaml("x"));
    assert_refused(read(Openstack, &data(&[("clouds.yaml", nested)])), "is not a valid clouds.yaml");
}

#[test]
fn a_gcp_key_is_a_service_accounts_and_nothing_more() {
    let changed = |field: &str, value| {
        let mut key = gcp_key("id");
        key[field] = value;
        read(Gcp, &data(&[("credentials", key.to_string())]))
    };
    assert_refused(changed("type", json!("external_account")), "must have the type service_account");
    assert_refused(changed("private_key", json!("text")), "lacks a private_key in PEM");
    assert_refused(changed("client_email", json!(null)), "lacks client_email");
    assert_refused(changed("token_uri", json!("http://example.com")), "no HTTPS URL");
    // Go would read the first of these as `type`.
    for field in ["TYPE", "credential_source"] {
        let copy = changed(field, json!("external_account")).unwrap().for_cluster_api();
        assert_eq!(parsed(&copy, "credentials"), gcp_key("id"));
    }
}

#[test]
fn a_kubeconfig_holds_its_material_inline() {
    let (ca, _) = certificate(2040);
    let unchecked = format!("insecure-skip-tls-verify: true, certificate-authority-data: {}", base64(&ca));
    for (cluster, user, part) in [
        ("", "exec: {command: login}", "exec or auth-provider"),
        ("", "token: x, auth-provider: {name: oidc}", "exec or auth-provider"),
        ("", "tokenFile: token.txt", "names a file in tokenFile"),
        ("", "client-certificate: a.pem, client-key: b.pem", "names a file in client-certificate"),
        ("certificate-authority: ca.pem", "token: x", "names a file in certificate-authority"),
        ("certificate-authority-data: DATA+OMITTED", "token: x", "certificate-authority-data that is not"),
        (&unchecked, "token: x", "has both"),
        ("", "token: REDACTED", "--raw"),
        ("", "client-key-data: eA==", "only one of"),
        ("", "username: a, password: b", "neither a token nor"),
    ] {
        assert_refused(read(Kubevirt, &data(&[("kubeconfig", kubeconfig(cluster, user))])), part);
    }
    let changed = |old, new| read(Kubevirt, &data(&[("kubeconfig", kubeconfig("", "token: x").replace(old, new))]));
    assert_refused(changed("https:", "http:"), "HTTPS");
    assert_refused(changed("current-context: vms", ""), "current-context");
    assert_refused(changed("name: robot", "name: gone"), "lacks the user");
    assert_refused(changed("guests", "Guests"), "not a valid name");
}

#[test]
fn a_kubeconfig_keeps_only_its_current_context() {
    let file = kubeconfig("tls-server-name: api", "token: x, as: lesser");
    let copy = read(Kubevirt, &data(&[("kubeconfig", &*file), ("namespace", "chosen\n")])).unwrap().for_cluster_api();
    let file = parsed(&copy, "kubeconfig");
    assert_eq!(file["users"], json!([{"name": "infra", "user": {"token": "x", "as": "lesser"}}]));
    let cluster = json!({"server": "https://infra.example.com:6443", "tls-server-name": "api"});
    assert_eq!(file["clusters"], json!([{"name": "infra", "cluster": cluster}]));
    let context = json!({"cluster": "infra", "user": "infra", "namespace": "chosen"});
    assert_eq!(file["contexts"], json!([{"name": file["current-context"], "context": context}]));
    assert_eq!(text(&copy, "namespace"), "chosen");
}
