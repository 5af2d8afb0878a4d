//! `nave credential` and `nave audit`, as a lead and an engineer who have only the shipped roles.

use std::{
    fs::File,
    io::Write,
    path::PathBuf,
    process::{Command, Stdio},
};

use nave_crds::marks;
use nave_e2e::{
    Kube, eventually,
    manifests::{like, named},
    succeed,
};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use serde_json::{Value, json};

use crate::lab::{Lab, assert_contains, new_namespace, text};

/// It is in all material here, and must be in nothing that a command prints, even at trace level.
const SECRET: &str = "hush-hush";
/// These clear a terminal, and make it show what follows backwards.
const CONTROLS: [&str; 2] = ["\u{1b}[2J", "\u{202e}"];
const SUBSCRIPTION: &str = "00000000-0000-0000-0000-000000000001";
const ENGINEER: &str = "nave-platform-engineer";
const VCENTER: &str = "--server vcenter.example.com --username admin@vsphere.local --password-file password";
const STORAGE: &str = "--workload-username storage@vsphere.local --workload-password-file storage";

struct Person<'a> {
    lab: &'a Lab,
    user: String,
    /// An administrator's view of the namespace that they work in.
    home: Kube,
    /// Where their commands run.
    folder: PathBuf,
}

impl<'a> Person<'a> {
    async fn lead(lab: &'a Lab) -> Self {
        Self::new(lab, lab.lead().await.0, lab.hub.within("nave-system")).await
    }

    async fn engineer(lab: &'a Lab) -> Self {
        let (user, _) = lab.person("engineer", &[("ClusterRole", ENGINEER, &lab.hub.namespace)]).await;
        Self::new(lab, user, lab.hub.clone()).await
    }

    async fn new(lab: &'a Lab, user: String, home: Kube) -> Self {
        let view = succeed(&mut lab.sandbox.kubectl(&["config", "view", "--minify", "--flatten", "-o", "json"]));
        let mut kubeconfig: Value = serde_json::from_str(&view).unwrap();
        kubeconfig["users"][0]["user"]["as"] = json!(user);
        kubeconfig["contexts"][0]["context"]["namespace"] = json!(home.namespace);
        let person = Self { lab, folder: lab.sandbox.layout.dir().join(&user), user, home };
        std::fs::create_dir(&person.folder).unwrap();
        person.save("kubeconfig", &kubeconfig.to_string());
        person.save("password", &format!(" {SECRET} \"pä$$\\word#; \n"));
        person.save("storage", &format!("{SECRET}-storage"));
        person.save("key.csv", &format!("Access key ID,Secret access key\nAKIA1,{SECRET}\n"));
        for (verb, kind) in [("list", "credentials"), ("create", "secrets")] {
            let question = ["auth", "can-i", verb, kind, "--as", &person.user, "-n", &person.home.namespace];
            let is_allowed = || lab.sandbox.kubectl(&question).output().unwrap().status.success();
            eventually("their rights", async || is_allowed().then_some(()).ok_or(format!("no right to {verb}"))).await;
        }
        person
    }

    /// As Windows PowerShell saves it, but for their own kubeconfig.
    fn save(&self, name: &str, content: &str) {
        let windows = format!("\u{feff}{}", content.replace('\n', "\r\n"));
        let windows: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        std::fs::write(self.folder.join(name), if name == "kubeconfig" { content.as_bytes() } else { &windows })
            .unwrap();
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.lab.sandbox.nave(&["--kubeconfig", "kubeconfig"]);
        command.args(line.split(' ')).current_dir(&self.folder).env("RUST_LOG", "trace");
        command
    }

    /// Standard output, and then standard error.
    #[track_caller]
    fn outcome(command: &mut Command, succeeds: bool) -> [String; 2] {
        let output = command.output().unwrap();
        let printed = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        // The second is the first in base64.
        for sign in [SECRET, "aHVzaC1odXNo"].iter().chain(&CONTROLS) {
            assert!(!printed.concat().contains(sign), "{printed:?}");
        }
        let is_log = |line: &&str| line.contains("Z TRACE ") || line.contains("Z DEBUG ");
        let notes = printed[1].split_inclusive('\n').filter(|line| !is_log(line)).collect();
        let printed = [printed[0].clone(), notes];
        assert_eq!(output.status.success(), succeeds, "{command:?}: {printed:?}");
        printed
    }

    #[track_caller]
    fn runs(&self, line: &str) -> String {
        Self::outcome(&mut self.command(line), true).concat()
    }

    #[track_caller]
    fn fails(&self, line: &str, cause: &str) {
        assert_contains(&Self::outcome(&mut self.command(line), false)[1], cause);
    }

    #[track_caller]
    fn reads(&self, line: &str) -> Value {
        serde_json::from_str(&Self::outcome(&mut self.command(&format!("{line} -o json")), true)[0]).unwrap()
    }

    async fn stored(&self, secret: &str, key: &str) -> String {
        String::from_utf8(self.home.secret_value(secret, key).await).unwrap()
    }

    async fn keys(&self, secret: &str) -> Vec<String> {
        self.home.get("Secret", secret).await["data"].as_object().unwrap().keys().cloned().collect()
    }
}

/// The fields of the line that begins with this word.
fn row<'a>(table: &'a str, first: &str) -> Vec<&'a str> {
    let mut rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    rows.find(|row| row.first() == Some(&first)).unwrap_or_else(|| panic!("no {first} in {table}"))
}

#[tokio::test]
async fn an_engineer_stores_the_file_that_each_cloud_gave_them() {
    // Other tests make sure that the hub holds no kubeconfig.
    let lab = Lab::alone().await;
    let engineer = Person::engineer(&lab).await;
    let ca = rcgen::generate_simple_self_signed(["example.com".into()]).unwrap();
    engineer.save("ca.pem", &ca.cert.pem());
    let auth = json!({"auth_url": "https://example.com/v3", "user_id": "ann", "project_id": "p"});
    let files = [
        (
            "azure",
            json!({"appId": "app", "password": SECRET, "tenant": "directory"}),
            &*format!(" --subscription {SUBSCRIPTION}"),
        ),
        (
            "openstack",
            json!({"clouds": {"a": {}, "b": {"auth": auth, "cacert": "ca.pem"}}}),
            " --cloud b --password-file password",
        ),
        (
            "gcp",
            json!({
                "type": "service_account", "project_id": "p", "client_email": "a@example.com",
                "private_key_id": SECRET, "private_key": ca.signing_key.serialize_pem(),
            }),
            "",
        ),
        (
            "kubevirt",
            json!({
                "contexts": [{"name": "infra", "context": {"cluster": "c", "user": "u", "namespace": "vms"}}],
                "clusters": [{"name": "c", "cluster": {"server": "https://example.com", "certificate-authority": "ca.pem"}}],
                "users": [{"name": "u", "user": {"token": SECRET}}],
            }),
            "",
        ),
    ];
    for (name, content, flags) in files {
        engineer.save(name, &format!("{content:#}\n"));
        let created = engineer.runs(&format!("credential create {name} --from-file {name}{flags}"));
        assert_contains(&created, "It is Ready");
        assert_eq!(created.contains("The main account's CA ends on 4096-"), ["openstack", "kubevirt"].contains(&name));
    }
    assert_contains(&engineer.runs("credential rotate kubevirt --from-file kubevirt"), "account's CA ends on");
    assert!(!engineer.runs("credential rotate kubevirt --from-file kubevirt --expires-at 1y").contains("CA ends"));
    let mut piped = engineer.command("credential create aws --from-file - --expires-at 3d");
    piped.stdin(File::open(engineer.folder.join("key.csv")).unwrap());
    assert_contains(&Person::outcome(&mut piped, true)[0], "It is Expiring, and expires on");
    engineer.runs(&format!("credential create vsphere {VCENTER} {STORAGE} --description {}", CONTROLS.concat()));

    let keys = [
        ("aws", &["AccessKeyID", "SecretAccessKey"][..]),
        ("azure", &["clientID", "clientSecret", "tenantID"]),
        ("gcp", &["credentials"]),
        ("kubevirt", &["kubeconfig"]),
        ("openstack", &["cacert", "clouds.yaml"]),
        ("vsphere", &["password", "username"]),
    ];
    let table = engineer.runs("credential list -o wide");
    for (name, keys) in keys {
        assert_eq!(engineer.keys(name).await, keys);
        let Value::Object(metadata) = lab.hub.get("Secret", name).await["metadata"].take() else { panic!("{name}") };
        assert_eq!(metadata["labels"], json!({marks::AUDITED: "true"}));
        assert_eq!(metadata["annotations"], json!({marks::CREDENTIAL: name}));
        assert!(!metadata.contains_key("ownerReferences"));
        assert_eq!(row(&table, name)[1..3], [name, if name == "aws" { "Expiring" } else { "Ready" }]);
    }
    assert_eq!(engineer.stored("vsphere", "password").await, format!(" {SECRET} \"pä$$\\word#; "));
    assert_eq!(engineer.stored("vsphere-workload", "username").await, "storage@vsphere.local");
    assert_eq!(engineer.stored("openstack", "cacert").await, ca.cert.pem());
    assert_eq!(engineer.reads("credential list")["items"][1]["spec"]["azure"], json!({"subscriptionID": SUBSCRIPTION}));
    let listed: Value = serde_saphyr::from_str(&engineer.runs("credential list -o yaml")).unwrap();
    assert_eq!(listed["items"][5]["spec"]["description"], CONTROLS.concat());
    engineer.fails("credential list -A", "forbidden");

    for (name, _) in keys {
        engineer.runs(&format!("credential delete {name} --yes"));
    }
    assert_eq!(lab.hub.list("Secret").await, [Value::Null; 0]);
    assert_contains(&engineer.runs("credential list"), "There is no credential in namespace");
}

#[tokio::test]
async fn a_create_that_fails_overwrites_nothing_and_leaves_nothing() {
    let lab = Lab::shared().await;
    let (lead, engineer) = (Person::lead(&lab).await, Person::engineer(&lab).await);
    engineer.runs("credential create first --from-file key.csv");
    lab.hub.apply([named("Secret", "second-workload", json!({"stringData": {"mine": "kept"}}))]).await;
    let before = lab.hub.list("Secret").await;

    engineer.fails(&format!("credential create first {VCENTER}"), "the credential first exists already");
    engineer.fails(&format!("credential create second {VCENTER} {STORAGE}"), "a Secret second-workload exists already");
    engineer.fails(&format!("credential create third {VCENTER} --description {}", "a".repeat(1001)), "description");
    let bare = "--workload-username storage --workload-password-file storage";
    engineer.fails(&format!("credential create third {VCENTER} {bare}"), "the workload account is unusable");
    engineer.fails(
        "credential create third --from-file key.csv --workload-from-file key.csv",
        "both accounts are the same",
    );
    engineer.fails("credential create third --from-file key.csv --cloud a", "--cloud is for openstack");
    engineer.fails("credential create third --from-file password", "say so with --provider");
    engineer.fails("credential create third --server vcenter --username a", "there is no terminal");
    engineer.fails("credential create third --identity AWSClusterRoleIdentity/prod", "nave-system");
    engineer.fails("credential create third --from-file key.csv -n nave-system", "forbidden");
    let mut elsewhere = lab.nave(&["--context", "east", "credential", "create", "third", "--from-file", "key.csv"]);
    assert_contains(&Person::outcome(elsewhere.current_dir(&lead.folder), false)[1], "it is not a hub of Nave");
    lead.fails("credential create nave-third --from-file key.csv", "nave-");
    let manifest =
        engineer.reads(&format!("credential create third {VCENTER} {STORAGE} --expires-at 2099-01-02 --dry-run"));
    assert_eq!(lab.hub.list("Secret").await, before);
    assert_eq!(lab.hub.list("Credential").await.len(), 1);

    let spec = lab.hub.try_apply(&manifest).await.unwrap()["spec"].take();
    assert_eq!([&spec["workloadSecretRef"]["name"], &spec["expiresAt"]], ["third-workload", "2099-01-02T00:00:00Z"]);
    let name = &lab.hub.namespace;
    lead.fails(&format!("credential create {name} --identity AWSClusterRoleIdentity/absent"), "stored, but Invalid");
    lead.runs(&format!("credential delete {name} --yes"));
}

#[tokio::test]
async fn a_grant_reaches_only_whom_it_names_and_an_engineers_own_wins() {
    let lab = Lab::shared().await;
    let (lead, engineer) = (Person::lead(&lab).await, Person::engineer(&lab).await);
    let (own, second, third) = (&lab.hub.namespace, new_namespace(&lab.hub).await, new_namespace(&lab.hub).await);
    let (name, b, c) = (&format!("key-{own}"), &second.namespace, &third.namespace);
    let created = lead.runs(&format!("credential create {name} --from-file key.csv"));
    assert_contains(&created, "Clusters get nothing from it");
    let grant = |flags: &str| lead.runs(&format!("credential grant {name} {flags} -n default"));
    let spec = async |grant: &str| lab.hub.get("AccessGrant", grant).await["spec"].take();
    lead.fails(&format!("credential grant {name}x --to-namespace {own}"), &format!("did you mean {name}?"));
    engineer.fails(&format!("credential grant {name} --to-namespace {own}"), "forbidden");

    std::thread::scope(|scope| {
        for namespace in [own, b] {
            scope.spawn(move || grant(&format!("--to-namespace {namespace}")));
        }
    });
    assert_contains(&grant(&format!("--to-namespace {b} {own}")), "already");
    assert_contains(&grant(&format!("--to-namespace {c} --tenant acme")), "Tenant");
    third.apply([like("Tenant", "acme", json!({}))]).await;
    let mut administrator = lab.nave(&["credential", "grant", name, "--to-namespace", c, "--tenant", "acme,other"]);
    let [_, warned] = Person::outcome(administrator.arg("--dry-run"), true);
    assert!(warned.contains(&format!("no Tenant other in {c}")) && !warned.contains("Tenant acme"), "{warned}");
    let both = std::collections::BTreeSet::from([own, b]);
    assert_eq!(spec(name).await, json!({"credentials": [name], "namespaces": both}));
    assert_eq!(
        spec(&format!("{name}-2")).await,
        json!({"credentials": [name], "namespaces": [c], "tenants": ["acme"]})
    );
    lead.fails(&format!("credential grant {name} --to-namespace {b} --name {name}-2"), "more than you asked for");
    assert_eq!(row(&lead.runs(&format!("credential usage {name}")), &format!("{name}-2"))[1..4], [c, "-", "acme"]);

    lab.hub.ready("Credential", name).await;
    assert_eq!(row(&engineer.runs("credential list"), name), [name, "aws", "Ready", "-", "Granted"]);
    assert_contains(&engineer.runs(&format!("credential usage {name}")), "only a lead can see its clusters");
    engineer.fails(&format!("credential rotate {name} --from-file key.csv"), "only a lead can rotate it");
    engineer.fails(&format!("credential delete {name} --yes"), "a lead withdraws it");
    assert_contains(&engineer.runs(&format!("credential create {name} {VCENTER}")), "Warning: ");
    assert_eq!(row(&engineer.runs("credential list"), name), [name, "vsphere", "Ready", "-", "Own"]);
    engineer.runs(&format!("credential delete {name} --yes"));
    lab.hub.until("Credential", name, |copy| copy["status"]["source"] == "Granted").await;

    lab.hub.patch("Namespace", b, json!({"metadata": {"labels": {"team": own}}})).await;
    let selected = grant(&format!("--selector team={own} --name teams-{own}"));
    assert_contains(&selected, &format!("The selector covers 1 namespace now: {b}."));
    assert!(!selected.contains("Warning"), "{selected}");
    assert_contains(&grant("--selector env!=prod --dry-run"), "matches every namespace without labels");
    grant(&format!("--name {name}-2 --withdraw --dry-run"));
    lead.fails(&format!("credential grant {name} --name {name} --withdraw --dry-run"), "is not wholly withdrawn");
    lead.fails(
        &format!("credential grant {name} --to-namespace {own} {b} --withdraw"),
        &format!("Warning: the grant teams-{own} still gives {name} to {b}"),
    );
    lab.hub.gone("Credential", name).await;
    assert!(!grant(&format!("--selector team={own} --withdraw")).contains("Warning"));
    second.gone("Credential", name).await;
    assert_contains(&lead.runs(&format!("credential delete {name} --yes")), &format!("the grant {name}-2 would cover"));
    let again = lead.runs(&format!("credential create {name} --from-file key.csv"));
    assert_contains(&again, &format!("Warning: the grant {name}-2 lists this name, so it is granted at once"));
    lead.runs(&format!("credential delete {name} --yes"));
    grant(&format!("--name {name}-2 --withdraw"));
    for grant in [name.clone(), format!("{name}-2"), format!("teams-{own}")] {
        assert_eq!(spec(&grant).await, Value::Null);
    }
}

#[tokio::test]
async fn a_rotation_replaces_the_whole_account_and_minds_the_expiry_date() {
    let lab = Lab::shared().await;
    let (lead, name) = (Person::lead(&lab).await, &lab.hub.namespace);
    let (hub, by_hand, workload) = (&lead.home, &format!("{name}-by-hand"), &format!("{name}-workload"));
    let temporary = json!({"AccessKeyID": "ASIA1", "SecretAccessKey": "old", "SessionToken": "old", "note": "kept"});
    let spec = json!({"provider": "aws", "secretRef": {"name": by_hand}, "expiresAt": "2020-01-01T00:00:00Z"});
    hub.apply([named("Secret", by_hand, json!({"stringData": temporary}))]).await;
    hub.apply([named("Credential", name, json!({"spec": spec}))]).await;
    hub.reason("Credential", name, "Expired").await;
    let rotate = |flags: &str| format!("credential rotate {name} {flags}");

    lead.fails(&rotate("--wait"), "there is nothing to change");
    lead.fails(&rotate("--from-file key.csv"), "it would stay Expired");
    lead.runs(&rotate("--from-file key.csv --no-expiry --dry-run"));
    assert_eq!(lead.stored(by_hand, "SecretAccessKey").await, "old");
    let rotated = lead.runs(&rotate("--from-file key.csv --no-expiry --wait"));
    assert_contains(&rotated, "is Ready, with no expiry date.\nIt is at revision 2");
    assert_contains(&rotated, "The old password can go.");
    assert_eq!(lead.keys(by_hand).await, ["AccessKeyID", "SecretAccessKey", "note"]);
    assert_contains(&lead.runs(&rotate("--from-file key.csv --wait")), "material that it had already");

    lead.save("narrow.csv", &format!("Access key ID,Secret access key\nAKIA2,{SECRET}\n"));
    hub.apply([named("Secret", workload, json!({}))]).await;
    lead.fails(&rotate("--from-file narrow.csv --workload-from-file key.csv"), "exists already");
    assert_eq!(lead.stored(by_hand, "AccessKeyID").await, "AKIA1");
    hub.delete("Secret", workload).await;
    lead.fails(&rotate("--workload-from-file key.csv"), "both accounts would be the same");
    lead.runs(&rotate("--workload-from-file narrow.csv --expires-at 90d --wait"));
    lab.opens_to(&lab.sandbox.user(&lead.user).await.within("nave-system"), workload).await;
    for swapped in ["--workload-from-file key.csv", "--from-file narrow.csv"] {
        lead.fails(&rotate(swapped), "both accounts would be the same");
    }
    assert_eq!(
        [lead.stored(by_hand, "AccessKeyID").await, lead.stored(workload, "AccessKeyID").await],
        ["AKIA1", "AKIA2"]
    );
    hub.patch("Secret", workload, json!({"data": {"AccessKeyID": null}})).await;
    hub.until("Credential", name, |credential| credential["status"]["state"] == "Invalid").await;
    lead.fails(&rotate("--from-file key.csv --wait"), "lacks the key AccessKeyID");
    assert_contains(&lead.runs(&format!("credential usage {name}")), "lacks the key AccessKeyID");

    assert_contains(&lead.runs(&format!("credential delete {name} --yes")), &format!("The Secret {by_hand} stays"));
    assert_eq!(hub.get("Secret", workload).await, Value::Null);
    hub.delete("Secret", by_hand).await;
}

#[tokio::test]
async fn an_account_that_clusters_cannot_use_is_stored_if_none_is_to_get_it() {
    let lab = Lab::shared().await;
    let engineer = Person::engineer(&lab).await;
    let session = json!({
        "AccessKeyId": "ASIA1", "SecretAccessKey": SECRET, "SessionToken": SECRET, "Expiration": "2099-01-02T00:00:00Z",
    });
    engineer.save("session", &session.to_string());
    engineer.fails("credential create aws --from-file session", "--no-delivery");
    let created = engineer.runs("credential create aws --from-file session --no-delivery");
    assert_contains(&created, "It is Ready");
    assert_contains(&created, "The main account's session token ends on 2099-01-02");
    assert_eq!(lab.hub.get("Credential", "aws").await["spec"]["deliverPrimary"], false);
    engineer.runs("credential rotate aws --from-file session --wait");
}

#[tokio::test]
async fn a_kept_user_name_counts_when_accounts_are_compared() {
    let lab = Lab::shared().await;
    let engineer = Person::engineer(&lab).await;
    let workload = "--workload-username admin@vsphere.local --workload-password-file storage";
    engineer.runs(&format!("credential create vcenter {VCENTER} {workload}"));
    engineer.fails("credential rotate vcenter --workload-password-file password", "both accounts would be the same");
    engineer.save("storage", &format!("{SECRET}\n\n"));
    engineer.fails("credential rotate vcenter --workload-password-file storage", "remove every one from its end");
}

#[tokio::test]
async fn a_lead_learns_when_the_old_password_can_go() {
    let lab = Lab::alone().await;
    let (lead, name) = (Person::lead(&lab).await, &lab.hub.namespace);
    lead.runs(&format!("credential create {name} {VCENTER} {STORAGE}"));
    lead.runs(&format!("credential grant {name} --to-namespace {name}"));
    let cloud = json!({"credential": {"namespace": name, "name": name}, "vsphere": {"datacenters": ["dc1"]}});
    lab.hub.patch("WorkloadCluster", "east", json!({"spec": {"cloud": cloud}})).await;
    lab.hub.until("WorkloadCluster", "east", |east| east["status"]["cloud"]["state"] == "Delivered").await;
    let rotate = format!("credential rotate {name} --workload-password-file storage --wait");
    let delivered = async |key: &str| {
        let (system, key) = (lab.east.within("kube-system"), format!("vcenter.example.com.{key}"));
        String::from_utf8(system.secret_value("vsphere-cloud-secret", &key).await).unwrap()
    };

    lead.save("storage", &format!("{SECRET}-2\n"));
    assert_contains(
        &lead.runs(&rotate),
        "revision 2, and is held by 1 cluster, with none behind.\nThe old password can go.",
    );
    assert_eq!(
        [delivered("username").await, delivered("password").await],
        ["storage@vsphere.local".into(), format!("{SECRET}-2")]
    );

    lab.sandbox.part("stop", "agent-east");
    lead.save("storage", &format!("{SECRET}-3\n"));
    lead.fails(&format!("{rotate} --timeout 1s"), "keep the old password");
    lead.home.until("Credential", name, |credential| credential["status"]["revision"] == 3).await;
    let usage = lead.runs(&format!("credential usage {name}"));
    assert_contains(&usage, "with 1 behind");
    assert_eq!(row(&usage, "east")[2], "2");
    lead.fails(&format!("credential delete {name} --yes"), "in use by WorkloadCluster east");
    let waiting = nave_e2e::Process::spawn(&mut lead.command(&rotate));
    waiting.logs("Waiting for 1 cluster: east").await;
    lab.sandbox.part("start", "agent-east");
    waiting.succeeds().await;
    assert_eq!(delivered("password").await, format!("{SECRET}-3"));
    assert_eq!(lead.reads(&format!("credential usage {name}"))["clusters"][0]["revision"], 3);

    lab.sandbox.part("stop", "agent-east");
    lab.hub.patch("WorkloadCluster", "east", json!({"spec": {"cloud": null}})).await;
    lead.home
        .until("Credential", name, |credential| credential["status"]["clusters"][0]["state"] == "Withdrawing")
        .await;
    let warned = lead.runs(&format!("credential delete {name} --dry-run"));
    assert_contains(&warned, "Warning: the cluster east has not confirmed the withdrawal");
    lab.sandbox.part("start", "agent-east");
    lab.hub.until("WorkloadCluster", "east", |east| east["status"]["cloud"].is_null()).await;
    lead.runs(&format!("credential grant {name} --to-namespace {name} --withdraw"));
    lead.runs(&format!("credential delete {name} --yes"));
    assert_eq!(lead.home.get("Secret", &format!("{name}-workload")).await, Value::Null);
}

#[tokio::test]
async fn an_engineer_sees_who_holds_their_credential_without_the_right_to_list_clusters() {
    let lab = Lab::shared().await;
    let (engineer, name) = (Person::engineer(&lab).await, &lab.hub.namespace);
    engineer.runs("credential create aws --from-file key.csv");
    assert_contains(&engineer.runs("credential usage aws"), "No cluster uses it.");
    let spec = json!({"region": name, "cloud": {"credential": {"namespace": name, "name": "aws"}}});
    lab.hub.apply([named("WorkloadCluster", name, json!({"spec": spec}))]).await;
    lab.hub.until("Credential", "aws", |credential| credential["status"]["clusterCount"] == 1).await;
    assert_eq!(row(&engineer.runs("credential usage aws"), name), [name, "Delivering", "-"]);
    assert_eq!(engineer.reads("credential usage aws")["grants"], Value::Null);
    lab.hub.delete("WorkloadCluster", name).await;
    lab.hub.gone("WorkloadCluster", name).await;
}

#[tokio::test]
async fn a_delete_asks_first_and_spares_secrets_that_are_not_its_alone() {
    let lab = Lab::shared().await;
    let engineer = Person::engineer(&lab).await;
    engineer.runs(&format!("credential create first {VCENTER} {STORAGE}"));
    let action = "delete the credential first and the Secret first and the Secret first-workload";
    engineer.fails("credential delete first", action);
    assert_contains(&engineer.runs("credential delete first --dry-run"), action);
    let answer = |line: &str, succeeds| {
        let keyboard = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
        let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
        let terminal = rustix::fs::open(ptsname(&keyboard, Vec::new()).unwrap(), flags, rustix::fs::Mode::empty());
        let mut keyboard = File::from(keyboard);
        writeln!(keyboard, "{line}").unwrap();
        Person::outcome(
            engineer.command("credential delete first").env("RUST_LOG", "info").stdin(terminal.unwrap()),
            succeeds,
        )
        .concat()
    };
    let declined = answer("", false);
    assert_contains(&declined, &format!("This will {action} in {}. Go ahead? [y/N] ", lab.hub.namespace));
    assert_contains(&declined, "nothing was changed");

    let spec = json!({"provider": "vsphere", "secretRef": {"name": "first"}, "vsphere": {"server": "other"}});
    lab.hub.delete("Secret", "first-workload").await;
    lab.hub
        .apply([named("Credential", "second", json!({"spec": spec})), named("Secret", "first-workload", json!({}))])
        .await;
    assert_contains(&answer("y", true), "The Secret first stays: another credential names it.");
    assert_eq!(lab.hub.get("Credential", "first").await, Value::Null);
    assert_eq!(lab.hub.list("Secret").await.len(), 2);
}

#[tokio::test]
async fn the_audit_trail_tells_who_did_what_and_is_safe_to_show() {
    let lab = Lab::shared().await;
    let (lead, engineer, namespace) = (Person::lead(&lab).await, Person::engineer(&lab).await, &lab.hub.namespace);
    engineer.runs("credential create audited --from-file key.csv");
    engineer.runs("credential delete audited --yes");
    engineer.fails("audit", "forbidden");
    for flags in [format!("--credential {namespace}/audited"), "--credential audited".into(), format!("-n {namespace}")]
    {
        let records = lead.reads(&format!("audit --user {} --since 1h {flags}", engineer.user))["items"].take();
        let records = records.as_array().unwrap().iter().map(|record| &record["spec"]);
        let writes = records.filter(|record| record["outcome"] == "Attempted");
        let writes: Vec<_> =
            writes.map(|record| [text(&record["action"]), text(&record["object"]["kind"])].join(" ")).collect();
        assert_eq!(writes, ["Create Secret", "Create Credential", "Delete Credential", "Delete Secret"]);
    }

    // More than a page of refusals, by someone whose name would run in a spreadsheet.
    let user = format!("=cmd|'calc,{namespace}'");
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": ENGINEER});
    let rights = json!({"roleRef": role, "subjects": [{"kind": "User", "name": user}]});
    lab.hub.apply([named("RoleBinding", "formula", rights)]).await;
    let formula = lab.sandbox.user(&user).await.within(namespace);
    let names: Vec<String> = (0..520).rev().map(|number| format!("empty-{number}")).collect();
    for name in &names {
        let empty = named("Credential", name, json!({"spec": {"provider": "aws"}}));
        eventually("a refusal", async || {
            let refusal = formula.try_apply(&empty).await.unwrap_err();
            refusal.contains("must name a Secret").then_some(()).ok_or(refusal)
        })
        .await;
    }
    let theirs = format!("audit --user {user}");
    let items = lead.reads(&theirs)["items"].take();
    let records = items.as_array().unwrap();
    let mut objects: Vec<_> = records.iter().map(|record| text(&record["spec"]["object"]["name"])).collect();
    objects.dedup();
    assert_eq!(objects, names);
    let (count, last) = (records.len(), text(&records.last().unwrap()["spec"]["time"]).to_owned());
    let printed = |flags: &str| Person::outcome(&mut lead.command(&format!("{theirs} {flags}")), true)[0].clone();
    assert_eq!(serde_saphyr::from_str::<Value>(&printed("-o yaml")).unwrap()["items"], items);
    assert_eq!(printed("-o wide").lines().count(), count + 1);
    assert_contains(&lead.runs(&format!("{theirs} --until 2001-02-03")), "No audit record matches.");
    let sheet = succeed(&mut lead.command(&format!("{theirs} --since {last} --until {last} -o csv")));
    assert_eq!(sheet.lines().count(), 2, "{sheet}");
    assert_contains(&sheet, &format!("\n\"{last}\",\"'{user}\","));

    let mut unread = lead.command(&format!("{theirs} -o json"));
    let mut unread = unread.env("RUST_LOG", "info").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(unread.stdout.take());
    let output = unread.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}
