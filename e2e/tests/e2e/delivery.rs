//! The Secrets of a cluster's CCM and CSI driver. The sandbox runs no pods, so tests play their Deployment's status.

use kube::api::{Patch, PatchParams, PostParams};
use nave_cloud::{Account, Target, targets};
use nave_common::client::{self, describe};
use nave_crds::{
    cloud::Provider::{self, Aws, Vsphere},
    cluster::Cloud,
    credential::CredentialSpec,
};
use nave_e2e::{Kube, condition, manifests::named, succeed};
use serde_json::{Value, json};

use crate::{
    accounts::{DELIVERED, SYSTEM, cloud, credential, material, secret},
    lab::{Lab, assert_contains, replaced},
    leaks::decoded,
};

const CLUSTER: &str = "WorkloadCluster";
const STAMP: &str = "/spec/template/metadata/annotations/nave.dev~1cloud-stamp";

/// It leaves east without cloud Secrets, whatever the test before it did.
async fn lab() -> Lab {
    let lab = Lab::alone().await;
    withdraw(&lab).await;
    lab
}

async fn withdraw(lab: &Lab) {
    lab.hub.patch(CLUSTER, "east", json!({"spec": {"cloud": null}})).await;
    lab.hub.until(CLUSTER, "east", |it| it["status"]["cloud"].is_null() && condition(it, DELIVERED).is_null()).await;
}

async fn read(cluster: &Kube, target: &Target) -> Value {
    cluster.within(target.namespace).get(&format!("{:?}", target.kind), target.name).await
}

async fn holds_nothing_of(cluster: &Kube, provider: Provider) {
    for target in targets(provider) {
        assert!(read(cluster, target).await.is_null(), "{target:?} is left");
    }
}

async fn key_on(cluster: &Kube) -> String {
    String::from_utf8(cluster.within("kube-system").secret_value("aws-secret", "access_key").await).unwrap()
}

fn workload(kind: &str, name: &str) -> Value {
    let pods = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "c", "image": "none"}]}});
    named(kind, name, json!({"spec": {"selector": {"matchLabels": {"app": name}}, "template": pods}}))
}

#[tokio::test]
async fn each_provider_gets_exactly_its_objects_and_the_last_ones_go_first() {
    let lab = lab().await;
    let mut last = None;
    for provider in Provider::ALL {
        let name = lab.leads_credential(provider, "the-main-one", "the-narrow-one").await;
        let asked = lab.hub.patch(CLUSTER, "east", cloud(provider, SYSTEM, &name)).await;
        let status = lab.cloud_says("east", "AsExpected").await["status"]["cloud"].take();
        assert_eq!((&status["state"], &status["held"]["revision"]), (&json!("Delivered"), &json!(1)));

        let stored = async |kind, name| lab.hub.within(SYSTEM).get(kind, name).await;
        let spec: CredentialSpec = serde_json::from_value(stored("Credential", &name).await["spec"].take()).unwrap();
        let data = serde_json::from_value(stored("Secret", &format!("{name}-workload")).await["data"].take()).unwrap();
        let Cloud { site, .. } = serde_json::from_value(asked["spec"]["cloud"].clone()).unwrap();
        let mut everything = String::new();
        for (target, data) in Account::read(provider, &spec.endpoint, &data).unwrap().deliver("east", &site).unwrap() {
            let live = read(&lab.east, &target).await;
            let expected = data.iter().map(|(key, value)| match live["kind"] == "Secret" {
                true => (key.clone(), json!(value)),
                false => (key.clone(), json!(str::from_utf8(&value.0).unwrap())),
            });
            assert_eq!(live["data"], Value::Object(expected.collect()));
            everything += &decoded(&live);
        }
        assert!(everything.contains("the-narrow-one") && !everything.contains("the-main-one"));
        if let Some(earlier) = last.replace(provider) {
            holds_nothing_of(&lab.east, earlier).await;
        }
    }
    withdraw(&lab).await;
    holds_nothing_of(&lab.east, last.unwrap()).await;
    assert_eq!(lab.hub.get(CLUSTER, "east").await["status"]["orphanCount"], 0);
}

#[tokio::test]
async fn a_rotation_restarts_the_consumers_and_is_confirmed_once_their_old_pods_are_gone() {
    let lab = lab().await;
    let (system, pods) = (lab.hub.within(SYSTEM), lab.east.within("kube-system"));
    let (driver, manager) = ("ebs-csi-controller", "aws-cloud-controller-manager");
    pods.apply([workload("Deployment", driver), workload("DaemonSet", manager)]).await;
    let name = lab.leads_credential(Aws, "main", "first").await;
    lab.hub.patch(CLUSTER, "east", cloud(Aws, SYSTEM, &name)).await;
    let confirmed = async |revision: i64| {
        let holder = json!([{"name": "east", "state": "Delivered", "revision": revision}]);
        let status = system.until("Credential", &name, |it| it["status"]["clusters"] == holder).await["status"].take();
        assert_eq!((&status["revision"], &status["clustersBehind"]), (&json!(revision), &json!(0)));
    };
    let roll = async |updated: i64| {
        let generation = pods.get("Deployment", driver).await["metadata"]["generation"].take();
        let status = json!({"status": {"observedGeneration": generation, "replicas": 2, "updatedReplicas": updated}});
        pods.api("Deployment").patch_status(driver, &PatchParams::default(), &Patch::Merge(status)).await.unwrap();
    };
    let stamps = async || {
        let (driver, manager) = (pods.get("Deployment", driver).await, pods.get("DaemonSet", manager).await);
        [driver, manager].map(|it| it.pointer(STAMP).unwrap().clone())
    };
    confirmed(1).await;
    roll(2).await;
    let first = stamps().await;

    // The cluster never had the main account, so nothing there restarts for it.
    system.apply([secret(&name, material(Aws, "another-main"))]).await;
    confirmed(2).await;
    assert_eq!(stamps().await, first);

    system.apply([secret(&format!("{name}-workload"), material(Aws, "second"))]).await;
    assert_contains(&lab.cloud_says("east", "Applying").await.to_string(), "ebs-csi-controller is restarting");
    assert_eq!(key_on(&lab.east).await, "second");
    assert!(stamps().await.iter().zip(&first).all(|(new, old)| new != old));
    roll(1).await;
    let waiting = system.until("Credential", &name, |it| it["status"]["revision"] == 3).await;
    assert_eq!(
        (&waiting["status"]["clustersBehind"], &waiting["status"]["clusters"][0]["revision"]),
        (&json!(1), &json!(2))
    );
    roll(2).await;
    confirmed(3).await;
    let delivery = json!({"action": "Deliver", "outcome": "Committed", "credentials": [format!("{SYSTEM}/{name}")]});
    let revisions: Vec<_> = lab.records(&delivery).await.into_iter().map(|mut it| it["message"].take()).collect();
    assert_eq!(revisions, ["revision 1", "revision 2", "revision 3"]);

    // Neither drift nor restarts of Nave's own parts restart anything.
    let (third, uid) = (stamps().await, pods.uid("Secret", "aws-secret").await);
    for part in ["controller", "agent-east"] {
        lab.sandbox.part("stop", part);
        lab.sandbox.part("start", part);
    }
    pods.delete("Secret", "aws-secret").await;
    assert_contains(&decoded(&replaced(&pods, "Secret", "aws-secret", &uid).await), "second");
    pods.patch("Secret", "aws-secret", json!({"stringData": {"access_key": "other", "extra": "key"}})).await;
    pods.until("Secret", "aws-secret", |it| it["data"]["extra"].is_null() && decoded(it).contains("second")).await;
    withdraw(&lab).await;
    assert_eq!(stamps().await, third);
    pods.delete("Deployment", driver).await;
    pods.delete("DaemonSet", manager).await;
}

#[tokio::test]
async fn withdrawal_reaches_a_cluster_that_was_away() {
    let lab = lab().await;
    let name = lab.leads_credential(Vsphere, "main", "workload").await;
    lab.grant(&name).await;
    lab.hub.patch(CLUSTER, "east", cloud(Vsphere, &lab.hub.namespace, &name)).await;
    lab.cloud_says("east", "AsExpected").await;

    lab.sandbox.part("stop", "agent-east");
    lab.hub.delete("AccessGrant", &name).await;
    lab.hub.until(CLUSTER, "east", |it| it["status"]["cloud"]["state"] == "Withdrawing").await;
    // By the time the agent is back, neither the credential nor the controller that knew it is there.
    lab.hub.within(SYSTEM).delete("Credential", &name).await;
    lab.sandbox.part("kill", "controller");
    lab.sandbox.part("start", "controller");
    lab.sandbox.part("start", "agent-east");
    assert!(lab.cloud_says("east", "NotFound").await["status"]["cloud"]["held"].is_null());
    holds_nothing_of(&lab.east, Vsphere).await;
    lab.record(json!({"action": "Withdraw", "outcome": "Committed", "credentials": [format!("{SYSTEM}/{name}")]}))
        .await;
}

#[tokio::test]
async fn only_a_lead_gives_or_takes_the_main_account_and_trouble_removes_nothing() {
    let lab = lab().await;
    let (system, name) = (lab.hub.within(SYSTEM), &lab.hub.namespace);
    let set = async |spec: Value| system.patch("Credential", name, json!({"spec": spec})).await;
    system.apply([secret(name, material(Aws, "main")), credential(name, Aws, json!({}))]).await;
    lab.hub.patch(CLUSTER, "east", cloud(Aws, SYSTEM, name)).await;
    lab.cloud_says("east", "NoWorkloadSecret").await;
    lab.record(json!({"action": "Use", "outcome": "Refused", "credentials": [format!("{SYSTEM}/{name}")]})).await;
    set(json!({"deliverPrimary": true, "expiresAt": "2001-01-01T00:00:00Z"})).await;
    lab.cloud_says("east", "Expired").await;
    holds_nothing_of(&lab.east, Aws).await;
    set(json!({"expiresAt": null})).await;
    lab.cloud_says("east", "AsExpected").await;

    set(json!({"expiresAt": "2001-01-01T00:00:00Z"})).await;
    system.reason("Credential", name, "Expired").await;
    system.delete("Secret", name).await;
    lab.cloud_says("east", "Invalid").await;
    lab.hub.patch(CLUSTER, "east", cloud(Aws, SYSTEM, "mistyped")).await;
    lab.cloud_says("east", "NotFound").await;
    assert_eq!(key_on(&lab.east).await, "main");
    assert_contains(&system.try_delete("Credential", name).await.unwrap_err(), "WorkloadCluster east");

    set(json!({"deliverPrimary": false})).await;
    lab.hub.until(CLUSTER, "east", |it| it["status"]["cloud"]["held"].is_null()).await;
    holds_nothing_of(&lab.east, Aws).await;
}

#[tokio::test]
async fn a_cluster_that_is_away_holds_its_old_credential_until_it_confirms_the_new_one() {
    let lab = lab().await;
    let (system, home) = (lab.hub.within(SYSTEM), &lab.hub.namespace);
    let name = lab.leads_credential(Aws, "main", "granted").await;
    lab.grant(&name).await;
    lab.hub.patch(CLUSTER, "east", cloud(Aws, home, &name)).await;
    lab.cloud_says("east", "AsExpected").await;

    lab.sandbox.part("stop", "agent-east");
    lab.hub.apply([secret(&name, material(Aws, "own")), credential(&name, Aws, json!({}))]).await;
    lab.hub.until(CLUSTER, "east", |it| it["status"]["cloud"]["held"]["sourceNamespace"] == *home).await;
    system.apply([secret(&format!("{name}-workload"), material(Aws, "rotated"))]).await;
    assert_eq!(
        system.until("Credential", &name, |it| it["status"]["revision"] == 2).await["status"]["clustersBehind"],
        1
    );
    assert_contains(&system.try_delete("Credential", &name).await.unwrap_err(), "WorkloadCluster east");
    lab.sandbox.part("start", "agent-east");
    system.until("Credential", &name, |it| it["status"]["clusterCount"] == 0).await;
    assert_eq!(key_on(&lab.east).await, "own");
    lab.record(json!({"action": "Withdraw", "outcome": "Committed", "credentials": [format!("{SYSTEM}/{name}")]}))
        .await;

    lab.hub.delete("Credential", &name).await;
    system.until("Credential", &name, |it| it["status"]["clusters"][0]["revision"] == 2).await;
    assert_eq!(key_on(&lab.east).await, "rotated");

    // A lead who takes the main account back does so also when what is to replace it is missing.
    let set = async |spec: Value| system.patch("Credential", &name, json!({"spec": spec})).await;
    set(json!({"workloadSecretRef": null, "deliverPrimary": true})).await;
    system.until("Credential", &name, |it| it["status"]["clusters"][0]["revision"] == 3).await;
    set(json!({"workloadSecretRef": {"name": "missing"}, "deliverPrimary": null})).await;
    lab.cloud_says("east", "Invalid").await;
    holds_nothing_of(&lab.east, Aws).await;
}

#[tokio::test]
async fn a_secret_that_is_not_ours_stays_and_missing_rights_are_named() {
    let lab = lab().await;
    let pods = lab.east.within("kube-system");
    pods.apply([secret("aws-secret", json!({"access_key": "by hand"}))]).await;
    lab.hub.apply([secret("own", material(Aws, "own")), credential("own", Aws, json!({}))]).await;
    lab.hub.patch(CLUSTER, "east", cloud(Aws, &lab.hub.namespace, "own")).await;
    lab.cloud_says("east", "Conflict").await;
    withdraw(&lab).await;
    assert_eq!(key_on(&lab.east).await, "by hand");
    pods.delete("Secret", "aws-secret").await;

    let binding = pods.get("RoleBinding", "nave-agent-aws").await;
    pods.delete("RoleBinding", "nave-agent-aws").await;
    lab.hub.patch(CLUSTER, "east", cloud(Aws, &lab.hub.namespace, "own")).await;
    assert_contains(&lab.cloud_says("east", "RightsMissing").await.to_string(), "cloud/aws.yaml");
    // Naming a provider that the agent has no rights for can be taken back.
    withdraw(&lab).await;
    lab.hub.patch(CLUSTER, "east", cloud(Aws, &lab.hub.namespace, "own")).await;
    let terms = json!({"roleRef": binding["roleRef"], "subjects": binding["subjects"]});
    pods.apply([named("RoleBinding", "nave-agent-aws", terms)]).await;
    lab.cloud_says("east", "AsExpected").await;
    assert_eq!(key_on(&lab.east).await, "own");
}

#[tokio::test]
async fn the_agents_cloud_rights_reach_only_the_named_objects_and_one_annotation() {
    let lab = lab().await;
    let (pods, driver) = (lab.east.within("kube-system"), "ebs-csi-controller");
    pods.apply([workload("Deployment", driver)]).await;
    let agent =
        Kube::new(client::from_config(lab.sandbox.config_of("agent-east").await).unwrap()).within("kube-system");
    let trial = PostParams { dry_run: true, ..Default::default() };
    let create = async |kind: &str, name: &str, mut body: Value| {
        body["apiVersion"] = json!("v1");
        let object = serde_json::from_value(named(kind, name, body)).unwrap();
        agent.api(kind).create(&trial, &object).await.map(drop).map_err(|error| describe(&error))
    };
    let change = async |patch: Value| {
        let mut object = agent.get("Deployment", driver).await;
        nave_common::compare::overlay(&mut object, &patch);
        let object = serde_json::from_value(object).unwrap();
        agent.api("Deployment").replace(driver, &trial, &object).await.map(drop).map_err(|error| describe(&error))
    };
    let in_pods = |template: Value| json!({"spec": {"template": template}});
    assert_eq!(create("Secret", "aws-secret", json!({})).await, Ok(()));
    assert_eq!(change(in_pods(json!({"metadata": {"annotations": {"nave.dev/cloud-stamp": "1"}}}))).await, Ok(()));
    for (outcome, cause) in [
        (create("Secret", "another", json!({})).await, "only in the namespaces that it made"),
        (create("ConfigMap", "another", json!({})).await, "only in the namespaces that it made"),
        (create("Secret", "aws-secret", json!({"type": "bootstrap.kubernetes.io/token"})).await, "only Opaque"),
        (change(in_pods(json!({"spec": {"hostPID": true}}))).await, "change nothing else"),
        (change(in_pods(json!({"metadata": {"annotations": {"inject": "yes"}}}))).await, "change nothing else"),
        (change(json!({"spec": {"replicas": 0}})).await, "change nothing else"),
        (change(json!({"spec": {"paused": true}})).await, "change nothing else"),
        (agent.api("Secret").list(&Default::default()).await.map(drop).map_err(|it| describe(&it)), "forbidden"),
    ] {
        assert_contains(&outcome.unwrap_err(), cause);
    }
    pods.delete("Deployment", driver).await;
}

#[tokio::test]
#[ignore = "reads the examples in ../shared"]
async fn the_shared_example_works_as_written() {
    let lab = lab().await;
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/examples/credentials.yaml");
    succeed(&mut lab.sandbox.kubectl(&["apply", "-f", example]));
    lab.hub.within("team-a").ready("Credential", "vcenter").await;
    lab.cloud_says("west", "AsExpected").await;
    let csi = lab.sandbox.admin("west").await.within("vmware-system-csi").get("Secret", "vsphere-config-secret").await;
    assert_contains(&decoded(&csi), "storage@vsphere.local");
}
