//! The audit trail.

use kube::api::{DeleteParams, Patch, PatchParams};
use nave_common::client::refusal_code;
use nave_crds::cloud::Provider::Aws;
use nave_e2e::{eventually, manifests::named};
use serde_json::{Value, json};

use crate::{
    accounts::{SYSTEM, cloud, credential, grant, material, secret},
    lab::{Lab, assert_contains, text},
};

const RECORD: &str = "CredentialAuditRecord";

#[tokio::test]
async fn each_change_is_recorded_with_its_user_as_attempted_and_committed_and_outlives_the_credential() {
    let lab = Lab::shared().await;
    let ((user, lead), name) = (lab.lead().await, &lab.hub.namespace);
    let mut cluster = named("WorkloadCluster", name, cloud(Aws, SYSTEM, name));
    cluster["spec"]["region"] = json!("nowhere");
    lead.apply([secret(name, material(Aws, "first")), credential(name, Aws, json!({}))]).await;
    lead.ready("Credential", name).await;
    let described = |text: &str| json!({"spec": {"description": text}});
    let trial = PatchParams::default().dry_run();
    lead.api("Credential").patch(name, &trial, &Patch::Merge(described("a dry run"))).await.unwrap();
    lead.api("Credential").delete(name, &DeleteParams::default().dry_run()).await.unwrap();
    lead.patch("Credential", name, described("for real")).await;
    // As `kubectl replace` does it: without the label.
    let mut replacement = secret(name, material(Aws, "second"));
    replacement["apiVersion"] = json!("v1");
    let replacement = serde_json::from_value(replacement).unwrap();
    let replaced = lead.api("Secret").replace(name, &Default::default(), &replacement).await.unwrap();
    assert_eq!(json!(replaced.metadata.labels), json!({"nave.dev/audited": "true"}));
    lab.record(json!({"action": "Rotate", "credentials": [format!("{SYSTEM}/{name}")], "message": "revision 2"})).await;
    lead.apply([grant(name, json!({"namespaces": [name], "credentials": [name]})), cluster]).await;
    lead.try_delete("Credential", name).await.unwrap_err();
    lab.hub.delete("WorkloadCluster", name).await;
    for kind in ["AccessGrant", "Secret", "Credential"] {
        lead.delete(kind, name).await;
    }

    let changes = [
        "Create AccessGrant",
        "Create Credential",
        "Delete AccessGrant",
        "Delete Credential",
        "Delete Secret",
        "Update Credential",
        "Update Secret",
        "Use WorkloadCluster",
    ];
    let recorded = async |outcome: &str| {
        let fields = json!({"user": user, "outcome": outcome, "credentials": [format!("{SYSTEM}/{name}")]});
        let mut records = lab.records(&fields).await;
        // Only the API server's own events tell of these, and name who impersonated the user.
        records.retain(|record| record["impersonator"].is_null());
        assert!(records.iter().all(|record| record["groups"] == json!(["people", "system:authenticated"])));
        let what = |record: &Value| format!("{} {}", text(&record["action"]), text(&record["object"]["kind"]));
        let mut seen: Vec<_> = records.iter().map(what).collect();
        seen.sort();
        seen
    };
    eventually("the commits", async || {
        let seen = [recorded("Committed").await, recorded("Refused").await];
        (seen == [&changes[..], &["Delete Credential"]]).then_some(()).ok_or(format!("{seen:?}"))
    })
    .await;
    // The API server asks again when the controller's write comes between.
    let mut attempts = recorded("Attempted").await;
    attempts.dedup();
    assert_eq!(attempts, changes);
    let update = lab.record(json!({"user": user, "action": "Update", "object": {"kind": "Secret"}})).await;
    assert_eq!(update["message"], "changed data.SecretAccessKey");
    let log = lab.sandbox.log("controller");
    let mut logged = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    assert!(logged.any(|line| line["record"] == update));
}

#[tokio::test]
async fn an_attempt_that_fails_later_is_never_committed() {
    let lab = Lab::shared().await;
    let (user, engineer) = lab.engineer().await;
    let first = credential("own", Aws, json!({}));
    engineer.apply([first]).await;
    let mut again = credential("own", Aws, json!({"description": "again"}));
    again["apiVersion"] = json!("nave.dev/v1alpha1");
    let refused = engineer.api("Credential").create(&Default::default(), &serde_json::from_value(again).unwrap()).await;
    assert_eq!(refusal_code(&refused.unwrap_err()), Some(409));
    engineer.delete("Credential", "own").await;
    lab.record(json!({"user": user, "action": "Delete", "outcome": "Committed"})).await;
    lab.record(json!({"user": user, "action": "Create", "outcome": "Committed"})).await;
    let count = async |outcome| lab.records(&json!({"user": user, "action": "Create", "outcome": outcome})).await.len();
    assert_eq!((count("Attempted").await, count("Committed").await), (2, 1));
}

#[tokio::test]
async fn reads_and_what_rbac_refuses_show_through_the_api_servers_audit_webhook() {
    let lab = Lab::shared().await;
    let name = lab.leads_credential(Aws, "main", "workload").await;
    lab.grant(&name).await;
    let (user, engineer) = lab.engineer().await;
    let credentials = json!([format!("{SYSTEM}/{name}")]);
    engineer.apply([secret("unrelated", json!({}))]).await;
    engineer.get("Secret", "unrelated").await;
    for _ in 0..5 {
        engineer.within(SYSTEM).api("Secret").get(&name).await.unwrap_err();
    }
    engineer.get("Credential", &name).await;
    let read = lab.record(json!({"user": user, "outcome": "Committed", "credentials": credentials})).await;
    assert_eq!((&read["action"], &read["impersonator"]), (&json!("Read"), &json!("admin")));
    let of_secrets = lab.records(&json!({"user": user, "object": {"kind": "Secret"}})).await;
    let [refusal] = &of_secrets[..] else { panic!("{of_secrets:?}") };
    assert_eq!((&refusal["outcome"], &refusal["credentials"]), (&json!("Refused"), &credentials));

    // A Secret that is made again has no label yet, so admission does not see that.
    let (lead_name, lead) = lab.lead().await;
    lead.delete("Secret", &name).await;
    lead.apply([secret(&name, material(Aws, "again"))]).await;
    lab.record(json!({"user": lead_name, "impersonator": "admin", "credentials": credentials, "message": "patch"}))
        .await;

    // Only the API server may tell of reads.
    let kubeconfig = std::fs::read(lab.sandbox.layout.audit_kubeconfig()).unwrap();
    let mut config =
        kube::Config::from_custom_kubeconfig(serde_json::from_slice(&kubeconfig).unwrap(), &Default::default())
            .await
            .unwrap();
    let post = async |config: kube::Config| {
        let request = http::Request::post("/").body(br#"{"items": []}"#.to_vec()).unwrap();
        nave_common::client::from_config(config).unwrap().request_text(request).await.is_ok()
    };
    assert!(post(config.clone()).await);
    for other in [lab.sandbox.config("hub").await.auth_info, Default::default()] {
        config.auth_info = other;
        assert!(!post(config.clone()).await);
    }
}

#[tokio::test]
async fn nobody_edits_a_record_and_an_auditor_reads_them_and_no_secret() {
    let lab = Lab::shared().await;
    let name = lab.leads_credential(Aws, "main", "workload").await;
    let (_, auditor) = lab.person("auditor", &[("ClusterRole", "nave-auditor", "")]).await;
    let record = auditor.list(RECORD).await.remove(0);
    let (first, forged) = (text(&record["metadata"]["name"]), named(RECORD, "forged", json!({"spec": record["spec"]})));
    for refusal in [
        lab.hub.try_patch(RECORD, first, json!({"spec": {"user": "another"}})).await.unwrap_err(),
        lab.hub.try_patch(RECORD, first, json!({"metadata": {"labels": {"a": "b"}}})).await.unwrap_err(),
        lab.hub.try_apply(&forged).await.unwrap_err(),
        lab.hub.try_delete(RECORD, first).await.unwrap_err(),
    ] {
        assert_contains(&refusal, "an audit record cannot be changed");
    }
    assert_eq!(refusal_code(&auditor.within(SYSTEM).api("Secret").get(&name).await.unwrap_err()), Some(403));
    assert_contains(&auditor.within(SYSTEM).try_delete("Credential", &name).await.unwrap_err(), "forbidden");
}

#[tokio::test]
async fn a_write_that_cannot_be_recorded_fails_and_old_records_go() {
    let lab = Lab::own(&["--guests", "echo"], &[("NAVE_AUDIT_RETENTION", "5s")]).await;
    let name = lab.leads_credential(Aws, "main", "workload").await;
    let system = lab.hub.within(SYSTEM);
    let creation = json!({"action": "Create", "outcome": "Attempted"});
    eventually("retention", async || lab.records(&creation).await.pop().map_or(Ok(()), |it| Err(it.to_string()))).await;
    assert_contains(&lab.sandbox.log("controller"), r#""action":"Create""#);

    let all_fail = async |cause: &str| {
        for refusal in [
            system.try_apply(&secret(&name, material(Aws, "unrecorded"))).await.map(drop),
            system.try_patch("Secret", &name, json!({"metadata": {"labels": null}, "data": null})).await.map(drop),
            system.try_apply(&credential("new", Aws, json!({}))).await.map(drop),
            system.try_apply(&grant("new", json!({}))).await.map(drop),
            system.try_patch("WorkloadCluster", "east", cloud(Aws, SYSTEM, &name)).await.map(drop),
            system.try_delete("Credential", &name).await,
        ] {
            assert_contains(&refusal.unwrap_err(), cause);
        }
        system.apply([secret("unrelated", json!({"cause": cause}))]).await;
        system.patch("WorkloadCluster", "east", json!({"spec": {"region": cause}})).await;
    };
    system.delete("CustomResourceDefinition", "credentialauditrecords.nave.dev").await;
    system.gone("CustomResourceDefinition", "credentialauditrecords.nave.dev").await;
    all_fail("cannot be recorded").await;
    lab.sandbox.part("stop", "controller");
    all_fail("failed calling webhook").await;
}
