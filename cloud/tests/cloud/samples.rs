//! A usable account of each provider, and ways to vary it.

use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::ByteString;
use nave_cloud::{Account, Data, Fault};
use nave_crds::cloud::{Endpoint, Provider, Site};
use serde_json::{Value, json};

pub const GUID: &str = "11111111-2222-3333-4444-555555555555";

pub fn data<V: AsRef<[u8]>>(entries: &[(&str, V)]) -> Data {
    entries.iter().map(|(key, value)| ((*key).to_owned(), ByteString(value.as_ref().to_vec()))).collect()
}

pub fn text<'a>(data: &'a Data, key: &str) -> &'a str {
    str::from_utf8(&data[key].0).unwrap()
}

pub fn parsed(data: &Data, key: &str) -> Value {
    serde_json::from_str(text(data, key)).unwrap()
}

pub fn from<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

pub fn endpoint(provider: Provider) -> Endpoint {
    from(match provider {
        Provider::Azure => json!({"azure": {"tenantID": "tenant", "clientID": "client", "subscriptionID": GUID}}),
        Provider::Vsphere => json!({"vsphere": {"server": "vcenter.example.com"}}),
        _ => json!({}),
    })
}

pub fn site(provider: Provider) -> Site {
    from(match provider {
        Provider::Azure => json!({"azure": {"resourceGroup": "nodes", "location": "westeurope"}}),
        Provider::Vsphere => json!({"vsphere": {"datacenters": ["dc1", "no"]}}),
        _ => json!({}),
    })
}

pub fn read(provider: Provider, data: &Data) -> Result<Account, Fault> {
    Account::read(provider, &endpoint(provider), data)
}

pub fn account(provider: Provider) -> Account {
    read(provider, &secret(provider, "s3cret")).unwrap()
}

/// The data of each target, for the cluster `west`.
pub fn delivered(account: &Account, site: &Site) -> Vec<Data> {
    account.deliver("west", site).unwrap().into_iter().map(|(_, data)| data).collect()
}

/// A certificate that ends with the first day of this year, and its key.
pub fn certificate(year: i32) -> (String, String) {
    let key = rcgen::KeyPair::generate().unwrap();
    let mut params = rcgen::CertificateParams::default();
    params.not_after = rcgen::date_time_ymd(year, 1, 1);
    (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
}

pub fn base64(text: &str) -> String {
    STANDARD.encode(text)
}

/// In YAML's double quotes, in ASCII alone.
pub fn quoted(text: &str) -> String {
    let escape = |c: char| if c.is_ascii_alphanumeric() { c.to_string() } else { format!("\\U{:08x}", u32::from(c)) };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// `password` is YAML.
pub fn clouds_yaml(password: &str) -> String {
    format!(
        "# From Horizon.
clouds:
  prod:
    auth:
      auth_url: https://keystone.example.com:5000/v3
      username: nave
      password: {password}
      project_id: 0123
      user_domain_name: Default
    region_name: RegionOne
    interface: public
    identity_api_version: 3
"
    )
}

/// `cluster` and `user` are the further fields of each, in YAML's flow style.
pub fn kubeconfig(cluster: &str, user: &str) -> String {
    format!(
        "apiVersion: v1
kind: Config
current-context: vms
contexts:
- name: other
  context: {{cluster: main, user: other}}
- name: vms
  context: {{cluster: main, user: robot, namespace: guests}}
clusters:
- name: main
  cluster: {{server: 'https://infra.example.com:6443', {cluster}}}
users:
- name: other
  user: {{exec: {{command: unrelated}}}}
- name: robot
  user: {{{user}}}
"
    )
}

pub fn gcp_key(id: &str) -> Value {
    json!({
        "type": "service_account",
        "project_id": "project",
        "private_key_id": id,
        "private_key": "-----BEGIN PRIVATE KEY-----\nc3RhbmQtaW4=\n-----END PRIVATE KEY-----\n",
        "client_email": "nave@project.iam.gserviceaccount.com",
        "token_uri": "https://oauth2.googleapis.com/token",
    })
}

/// A Secret that holds this password where the provider has its most secret text.
pub fn secret(provider: Provider, password: &str) -> Data {
    match provider {
        Provider::Aws => data(&[("AccessKeyID", "AKIAEXAMPLE"), ("SecretAccessKey", password)]),
        Provider::Azure => data(&[("clientSecret", password)]),
        Provider::Vsphere => data(&[("username", r"CORP\nina"), ("password", password)]),
        Provider::Openstack => data(&[("clouds.yaml", clouds_yaml(&quoted(password)))]),
        Provider::Gcp => data(&[("credentials", format!("{:#}\n", gcp_key(password)))]),
        Provider::Kubevirt => data(&[("kubeconfig", kubeconfig("", &format!("token: {}", quoted(password))))]),
    }
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T, Fault>, part: &str) {
    let Err(fault) = result else { panic!("accepted, but expected: {part}") };
    assert!(fault.to_string().contains(part), "`{fault}` does not say `{part}`");
}
