use std::collections::BTreeMap;

use nave_common::process::one_line;
use serde_json::json;

use super::*;

/// It stands in every secret place of every file here.
const SECRET: &str = "hush/hush+1";
const PEM: &str = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";

const PROFILES: &str = "\
# Keys, by profile
[default]
aws_access_key_id = AKIA1
aws_secret_access_key = other

[profile dev]
region=eu-west-1
AWS_ACCESS_KEY_ID=ASIA2
aws_secret_access_key=hush/hush+1
aws_session_token = to/ken==

[sso]
sso_session = work
";
const NEW_CSV: &str = "Access key ID,Secret access key\nAKIA1,hush/hush+1\n";
const OLD_CSV: &str = "\
User name,Password,Access key ID,Secret access key,Console login link
ann,\"a,b\",AKIA1,hush/hush+1,https://example.com/console
";
const IAM: &str = r#"{
    "AccessKey": {"UserName": "ann", "AccessKeyId": "AKIA1", "Status": "Active", "SecretAccessKey": "hush/hush+1"}
}
"#;
const PRINCIPAL: &str = r#"{
  "appId": "app", "displayName": "nave", "password": "hush/hush+1", "tenant": "directory"
}
"#;
const JSON_AUTH: &str = r#"{
  "clientId": "app", "clientSecret": "hush/hush+1", "subscriptionId": "paid", "tenantId": "directory",
  "resourceManagerEndpointUrl": "https://management.chinacloudapi.cn/"
}
"#;
const GCP: &str = r#"{
  "type": "service_account", "private_key": "hush/hush+1\n", "client_email": "a@example.com"
}
"#;
const CLOUDS: &str = "\
clouds:
  test:
    auth: {auth_url: 'https://test.example.com', password: other}
  prod:
    cacert: ca.pem
    verify: yes
    identity_api_version: 3
    region_name: 01
    auth:
      auth_url: https://prod.example.com
      username: no
      project_id: 1e10
      password: hush/hush+1
";
const KUBECONFIG: &str = "\
current-context: hub
contexts:
- {name: hub, context: {cluster: hub, user: admin}}
- {name: infra, context: {cluster: infra, user: robot, namespace: vms}}
clusters:
- {name: hub, cluster: {server: 'https://hub.example.com'}}
- {name: infra, cluster: {server: 'https://infra.example.com', certificate-authority: ca.pem}}
users:
- {name: admin, user: {token: other}}
- name: robot
  user:
    token: hush/hush+1
";

/// Imports a file beside a `ca.pem`, as the provider that it looks like or else this one.
fn import(bytes: &[u8], ca: &[u8], choice: Option<&str>, provider: Option<Provider>) -> Result<Imported, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("file"), bytes).unwrap();
    std::fs::write(folder.path().join("ca.pem"), ca).unwrap();
    let imported = Source::read(&folder.path().join("file")).and_then(|source| {
        let provider = provider.or(source.provider()).context("unknown")?;
        source.import(provider, &Choice { name: choice, flag: "--choose".into() }, &Extras::default())
    });
    imported.map_err(|error| one_line(&error))
}

/// The keys of the Secret, which must be the same however the files were saved.
fn keys(text: &str, choice: Option<&str>) -> Value {
    let saved = input::as_saved(text).into_iter().zip(input::as_saved(PEM));
    let all: Vec<Data> = saved.map(|(file, ca)| import(&file, &ca, choice, None).unwrap().data).collect();
    assert!(all.iter().all(|data| *data == all[0]));
    json!(BTreeMap::from_iter(all[0].iter().map(|(key, value)| (key, str::from_utf8(&value.0).unwrap()))))
}

fn refusal(text: &str, choice: Option<&str>, provider: Provider) -> String {
    import(text.as_bytes(), PEM.as_bytes(), choice, Some(provider)).err().unwrap()
}

fn document(text: &Value) -> Value {
    serde_saphyr::from_str(text.as_str().unwrap()).unwrap()
}

#[test]
fn each_of_aws_s_files_gives_the_same_keys() {
    let single = "[default]\naws_access_key_id = AKIA1\naws_secret_access_key = hush/hush+1\n[other]\nregion = x\n";
    let european = OLD_CSV.replace(',', ";").replace("\"a;b\"", "a,b");
    for text in [single, NEW_CSV, OLD_CSV, &european, IAM, "AWSAccessKeyId=AKIA1\nAWSSecretKey=hush/hush+1"] {
        assert_eq!(keys(text, None), json!({"AccessKeyID": "AKIA1", "SecretAccessKey": SECRET}));
    }
    let temporary = json!({"AccessKeyID": "ASIA2", "SecretAccessKey": SECRET, "SessionToken": "to/ken=="});
    assert_eq!(keys(PROFILES, Some("dev")), temporary);
    let sts = json!({"Credentials": {
        "AccessKeyId": "ASIA2", "SecretAccessKey": SECRET, "SessionToken": "to/ken==",
        "Expiration": "2030-06-30T12:00:00+00:00",
    }});
    assert_eq!(keys(&sts.to_string(), None), temporary);
    let end = import(sts.to_string().as_bytes(), b"", None, None).unwrap().expires_at;
    assert_eq!(end.unwrap().to_string(), "2030-06-30T12:00:00Z");
}

#[test]
fn both_of_azure_s_shapes_give_the_same_keys() {
    for text in [PRINCIPAL, JSON_AUTH] {
        assert_eq!(keys(text, None), json!({"clientID": "app", "clientSecret": SECRET, "tenantID": "directory"}));
    }
    let endpoint = import(JSON_AUTH.as_bytes(), b"", None, None).unwrap().endpoint;
    assert_eq!(json!(endpoint), json!({"azure": {"subscriptionID": "paid", "environment": "AzureChinaCloud"}}));
    let certificate = r#"{"appId": "app", "password": null, "tenant": "d", "fileWithCertAndPrivateKey": "ca.pem"}"#;
    assert_eq!(keys(certificate, None)["clientSecret"], PEM);
}

#[test]
fn a_gcp_key_is_kept_whole() {
    let stored = keys(GCP, None);
    assert_eq!(document(&stored["credentials"]), serde_json::from_str::<Value>(GCP).unwrap());
}

#[test]
fn only_the_chosen_cloud_is_kept_with_its_ca_and_its_texts_as_written() {
    let stored = keys(CLOUDS, Some("prod"));
    let auth =
        json!({"auth_url": "https://prod.example.com", "username": "no", "project_id": "1e10", "password": SECRET});
    let cloud = json!({"auth": auth, "region_name": "01", "verify": true, "identity_api_version": 3});
    assert_eq!(document(&stored["clouds.yaml"]), json!({"clouds": {"prod": cloud}}));
    assert_eq!(stored["cacert"], PEM);
}

#[test]
fn any_password_comes_through_a_clouds_yaml() {
    let pieces = ["'", "\"", "\\", "#", ": ", " ", "\t", "$", "é", "🔑", "007", "null", "~", "\u{85}", "\u{2028}", "%"];
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..60 {
        let password: String = (0..random.usize(1..40)).map(|_| random.choice(pieces).unwrap()).collect();
        let source = Source { name: String::new(), text: CLOUDS.into(), folder: PathBuf::new() };
        let extras = Extras { password: Some(password.clone()), cloud_name: Some("kept".into()), ca: None };
        let data = source
            .import(Provider::Openstack, &Choice { name: Some("test"), flag: String::new() }, &extras)
            .unwrap()
            .data;
        let stored: Value = serde_saphyr::from_slice(&data["clouds.yaml"].0).unwrap();
        assert_eq!(stored["clouds"]["kept"]["auth"]["password"], password);
    }
}

#[test]
fn only_the_chosen_context_is_kept_with_its_files_inlined() {
    let cluster = json!({"server": "https://infra.example.com", "certificate-authority-data": ByteString(PEM.into())});
    let expected = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "infra",
        "contexts": [{"name": "infra", "context": {"cluster": "infra", "user": "robot", "namespace": "vms"}}],
        "clusters": [{"name": "infra", "cluster": cluster}],
        "users": [{"name": "robot", "user": {"token": SECRET}}],
    });
    assert_eq!(document(&keys(KUBECONFIG, Some("infra"))["kubeconfig"]), expected);
}

#[test]
fn a_refusal_names_the_cause_and_the_choices() {
    use Provider::*;
    let cases = [
        (PROFILES, None, Aws, "more than one profile: choose with --choose from default, dev"),
        (PROFILES, Some("prod"), Aws, "no profile named prod: choose with --choose from default, dev"),
        (PROFILES, Some("sso"), Aws, "its profile sso has no access key ID"),
        (&format!("{OLD_CSV}bob,,AKIA2,other,\n"), None, Aws, "from ann, bob"),
        ("User name,Password,Console sign-in URL\nann,a,b\n", None, Aws, "`aws iam create-access-key` makes one"),
        (CLOUDS, None, Openstack, "more than one cloud: choose with --choose from prod, test"),
        (&CLOUDS.replace("ca.pem", "gone.pem"), Some("prod"), Openstack, "its cacert names a file that is not there"),
        (&CLOUDS.replace("password: hush/hush+1", ""), Some("prod"), Openstack, "give that with --password-file"),
        (KUBECONFIG, None, Kubevirt, "more than one context: choose with --choose from hub, infra"),
        (&JSON_AUTH.replace("chinacloudapi.cn", "example.com"), None, Azure, "public, China or US Government cloud"),
        (GCP, None, Azure, "is for gcp, not for azure"),
        ("{\n  \"appId\": oops", None, Azure, "see line 2, column 12"),
        (" \n", None, Gcp, "is empty"),
    ];
    for (text, choice, provider, cause) in cases {
        let message = refusal(text, choice, provider);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_password_that_yaml_would_misread_needs_quotes() {
    for password in ["!hush", "!hush hush", "!!hush", "*hush", "@hush"] {
        let message = import(CLOUDS.replace(SECRET, password).as_bytes(), b"", Some("prod"), None).err().unwrap();
        assert!(
            message.contains("line 13") && message.contains("needs quotes") && !message.contains("hush"),
            "{message}"
        );
    }
    let stored = keys(&CLOUDS.replace(SECRET, "'!hush'"), Some("prod"));
    assert_eq!(document(&stored["clouds.yaml"])["clouds"]["prod"]["auth"]["password"], "!hush");
}

#[test]
fn no_damage_to_a_file_makes_an_error_quote_its_secret() {
    use Provider::*;
    let files = [
        (PROFILES, Aws),
        (NEW_CSV, Aws),
        (OLD_CSV, Aws),
        (IAM, Aws),
        (PRINCIPAL, Azure),
        (JSON_AUTH, Azure),
        (GCP, Gcp),
        (CLOUDS, Openstack),
        (KUBECONFIG, Kubevirt),
    ];
    let (mut random, mut refusals) = (fastrand::Rng::with_seed(5), 0);
    for (text, provider) in files.into_iter().cycle().take(4000) {
        let mut text = text.to_owned();
        for _ in 0..random.usize(1..3) {
            let at = random.usize(..text.len());
            text.replace_range(
                at..at + random.usize(..2),
                random.choice(["", "\n", "\"", "[", "]", "{", ":", ",", "*", "\t"]).unwrap(),
            );
        }
        let source = Source { name: "file".into(), text, folder: PathBuf::new() };
        let choice =
            Choice { name: random.choice([None, Some("prod"), Some("infra")]).unwrap(), flag: "--choose".into() };
        if let Err(error) = source.import(provider, &choice, &Extras::default()) {
            refusals += 1;
            assert!(!format!("{error:?}").contains("hush"), "{error:?}");
        }
    }
    assert!(refusals > 2000);
}
