//! When material says that it ends.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use nave_cloud::Data;
use nave_crds::cloud::{Provider, Provider::*};

use crate::samples::*;

/// 2035 starts.
const SECONDS: i64 = 2_051_222_400;

#[track_caller]
fn assert_ends(provider: Provider, data: &Data, year: Option<i32>) {
    let end = read(provider, data).unwrap().expires_at();
    assert_eq!(end.map(|end| end.to_string()), year.map(|year| format!("{year}-01-01T00:00:00Z")));
}

fn certificates(years: &[i32]) -> String {
    years.iter().map(|&year| certificate(year).0).collect()
}

fn token(claims: &str) -> String {
    format!("token: e30.{}.c2ln", URL_SAFE_NO_PAD.encode(claims))
}

fn kubevirt(cluster: &str, user: &str) -> Data {
    data(&[("kubeconfig", kubeconfig(cluster, user))])
}

#[test]
fn passwords_and_keys_say_nothing() {
    for provider in Provider::ALL {
        assert_ends(provider, &secret(provider, "s3cret"), None);
    }
}

#[test]
fn a_token_ends_with_its_claim() {
    for (claims, year) in [
        (format!(r#"{{"exp": {SECONDS}}}"#), Some(2035)),
        (format!(r#"{{"exp": {SECONDS}.5}}"#), Some(2035)),
        (r#"{"exp": 0}"#.into(), Some(1970)),
        (r#"{"exp": 1e30}"#.into(), None),
        (r#"{"sub": "robot"}"#.into(), None),
        ("not JSON".into(), None),
    ] {
        assert_ends(Kubevirt, &kubevirt("", &token(&claims)), year);
    }
}

#[test]
fn a_chain_ends_with_its_first_certificate() {
    let (chain, key) = (certificates(&[2040, 2031, 2050]), certificate(2040).1);
    assert_ends(Azure, &secret(Azure, &format!("{key}{chain}")), Some(2031));
    assert_refused(read(Azure, &secret(Azure, &chain)), "both a certificate and its unencrypted private key");
    let user = format!("client-certificate-data: {}, client-key-data: {}", base64(&chain), base64(&key));
    assert_ends(Kubevirt, &kubevirt("", &user), Some(2031));
    assert_eq!(read(Kubevirt, &kubevirt("", &user)).unwrap().end().unwrap().part, "client certificate");
}

#[test]
fn a_ca_bundle_ends_with_its_last_certificate() {
    let openstack = |more: &str, ca| data(&[("clouds.yaml", clouds_yaml("x") + more), ("cacert", ca)]);
    assert_ends(Openstack, &openstack("", certificates(&[2001, 2045, 2033])), Some(2045));
    assert_ends(Openstack, &openstack("    verify: false", certificates(&[2001])), None);

    let mut endless = rcgen::CertificateParams::default();
    endless.not_after = rcgen::date_time_ymd(9999, 12, 31);
    let endless = endless.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem();
    assert_ends(Openstack, &openstack("", certificates(&[2001]) + &endless), None);
}

#[test]
fn a_kubeconfig_ends_with_the_first_of_its_parts() {
    let user = token(&format!(r#"{{"exp": {SECONDS}}}"#));
    for (years, end, part) in [([2001, 2032], 2032, "CA"), ([2001, 2040], 2035, "token")] {
        let cluster = format!("certificate-authority-data: {}", base64(&certificates(&years)));
        assert_ends(Kubevirt, &kubevirt(&cluster, &user), Some(end));
        assert_eq!(read(Kubevirt, &kubevirt(&cluster, &user)).unwrap().end().unwrap().part, part);
    }
}
