//! Each file, read back by the Go library with which its consumer reads it.

use std::{fs::File, process::Command};

use nave_cloud::Data;
use nave_crds::cloud::{Provider, Provider::*};
use serde_json::{Value, json};

use crate::samples::*;

/// Files, each with what the parser must find at a JSON pointer.
#[derive(Default)]
struct Checks {
    files: Vec<Value>,
    expected: Vec<(&'static str, Value)>,
}

impl Checks {
    fn add(&mut self, format: &str, data: &Data, key: &str, pointer: &'static str, expected: Value) {
        self.files.push(json!({"format": format, "text": text(data, key)}));
        self.expected.push((pointer, expected));
    }

    fn run(self) {
        let folder = tempfile::tempdir().unwrap();
        let input = folder.path().join("files.json");
        std::fs::write(&input, json!(self.files).to_string()).unwrap();
        let output = Command::new("go")
            .args(["run", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cloud/parsers.go")])
            .envs([("GO111MODULE", "off"), ("GOPATH", "/usr/share/gocode"), ("GOFLAGS", ""), ("CGO_ENABLED", "0")])
            .env("GOCACHE", concat!(env!("CARGO_TARGET_TMPDIR"), "/go"))
            .stdin(File::open(input).unwrap())
            .output()
            .expect("go is not installed");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let found: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(found.len(), self.files.len());
        for ((found, file), (pointer, expected)) in found.iter().zip(&self.files).zip(&self.expected) {
            assert_eq!(found.pointer(pointer), Some(expected), "{file}");
        }
    }
}

fn passwords() -> Vec<String> {
    let chosen = [
        r#"a"b"c"#,
        r#"odd""#,
        "'single'",
        r"back\slash",
        r"CORP\nina\tom\",
        r#"\""#,
        r"\u0041",
        "a#b",
        "a #b",
        ";a;b",
        "$HOME${x}$(y)%s",
        " edges ",
        "  ",
        "\ttabs\t",
        "pässwörd-密码-🔑",
        "no",
        "0123",
        "null",
        "~",
        "a: b",
        "*a &b !c",
        "two\nlines",
        "x\"\n[Global]\nregion = \"y",
        "a\\\nb",
        "a \u{85} b \u{2028} c \u{2029} d",
        "\u{7f}\u{9f}\u{a0}",
        "a\u{feff}\u{fffd}\u{fffe}\u{ffff}\u{10ffff}",
        "\u{1}\u{8}\u{b}\u{c}\u{1b}",
        "a\rb",
        "a\0b",
        "end\n",
    ];
    let awkward: Vec<char> = chosen.concat().chars().collect();
    let mut random = fastrand::Rng::with_seed(2);
    let mut character = move || match random.u8(..8) {
        0 => random.char(..),
        1 => random.char('\0'..='\u{ff}'),
        2..5 => random.char('!'..='~'),
        _ => *random.choice(&awkward).unwrap(),
    };
    let made = (0..500).map(|n| (0..1 + n % 24).map(|_| character()).collect());
    chosen.into_iter().map(str::to_owned).chain(made).chain(["long ".repeat(1000)]).collect()
}

/// All the limits that the manual states.
fn can_carry(provider: Provider, password: &str) -> bool {
    let is_bare = !password.ends_with(['\n', '\r']) && !password.starts_with('\u{feff}');
    let fits_gcfg = !password.contains(['\r', '\0']);
    match provider {
        Azure => is_bare,
        Vsphere => is_bare && fits_gcfg,
        Openstack => fits_gcfg,
        Gcp => true,
        Aws | Kubevirt => password.chars().all(|c| c.is_ascii_graphic()),
    }
}

#[test]
#[ignore = "needs Debian's golang-go, with its gcfg and YAML libraries"]
fn passwords_come_back_byte_for_byte_or_are_refused_up_front() {
    let mut checks = Checks::default();
    for password in passwords() {
        for provider in Provider::ALL {
            // Keys and tokens never hold white space, so it is cut from their ends.
            let kept = match provider {
                Aws => password.strip_prefix('\u{feff}').unwrap_or(&password).trim(),
                Kubevirt => password.trim(),
                _ => &password,
            };
            let account = read(provider, &secret(provider, &password))
                .and_then(|account| account.check_deliverable().map(|()| account));
            let usable = !kept.is_empty() && can_carry(provider, kept);
            assert_eq!(account.is_ok(), usable, "{provider}: {password:?}: {:?}", account.as_ref().err());
            let Ok(account) = account else { continue };
            let (files, copy) = (delivered(&account, &site(provider)), account.for_cluster_api());
            let mut check = |format, data, key, pointer| checks.add(format, data, key, pointer, json!(kept));
            match provider {
                Aws => assert_eq!([text(&files[0], "access_key"), text(&copy, "SecretAccessKey")], [kept; 2]),
                Azure => {
                    assert_eq!(text(&copy, "clientSecret"), kept);
                    check("k8s-yaml", &files[0], "cloud-config", "/aadClientSecret");
                    check("json", &files[0], "cloud-config", "/aadClientSecret");
                }
                Vsphere => {
                    assert_eq!([text(&files[0], "vcenter.example.com.password"), text(&copy, "password")], [kept; 2]);
                    check("gcfg", &files[2], "csi-vsphere.conf", "/VirtualCenter/vcenter.example.com/Password");
                }
                Openstack => {
                    check("gcfg", &files[0], "cloud.conf", "/Global/Password");
                    check("k8s-yaml", &copy, "clouds.yaml", "/clouds/openstack/auth/password");
                }
                Gcp => check("json", &files[0], "cloud-sa.json", "/private_key_id"),
                Kubevirt => check("k8s-yaml", &files[0], "kubeconfig", "/users/0/user/token"),
            }
        }
    }
    assert!(checks.files.len() > 2000);
    checks.run();
}

#[test]
#[ignore = "needs Debian's golang-go, with its gcfg and YAML libraries"]
fn settings_come_back_as_they_were_given() {
    let mut checks = Checks::default();
    let datacenters = ["no", "0123", "Zürich #1; \"a\\b\": c"];
    let files = delivered(&account(Vsphere), &from(json!({"vsphere": {"datacenters": datacenters}})));
    let ccm = json!({
        "global": {
            "port": 443, "secretName": "vsphere-cloud-secret", "secretNamespace": "kube-system", "insecureFlag": false,
        },
        "vcenter": {"vcenter.example.com": {"server": "vcenter.example.com", "datacenters": datacenters}},
    });
    checks.add("yaml.v2", &files[1], "vsphere.conf", "", ccm);
    let login = json!({"User": r"CORP\nina", "Password": "s3cret", "Datacenters": datacenters.join(",")});
    checks.add("gcfg", &files[2], "csi-vsphere.conf", "/VirtualCenter", json!({"vcenter.example.com": login}));
    checks.add("gcfg", &files[2], "csi-vsphere.conf", "/Global/ClusterID", json!("west"));

    let gcp = json!({"gcp": {"projectID": "p", "network": "n", "subnetwork": "s", "nodeTags": ["a", "b"]}});
    let files = delivered(&account(Gcp), &from(gcp));
    for (pointer, expected) in [
        ("/Global/TokenURL", json!("nil")),
        ("/Global/Multizone", json!(true)),
        ("/Global/ProjectID", json!("p")),
        ("/Global/NetworkName", json!("n")),
        ("/Global/SubnetworkName", json!("s")),
        ("/Global/NodeTags", json!(["a", "b"])),
    ] {
        checks.add("gcfg", &files[1], "cloud.conf", pointer, expected);
    }

    let files = delivered(&account(Kubevirt), &from(json!({"kubevirt": {"storageClasses": ["no"]}})));
    checks.add("yaml.v2", &files[1], "infraStorageClassEnforcement", "/allowList", json!(["no"]));
    checks.run();
}
