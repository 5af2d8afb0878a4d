//! The audit trail.

use futures::{StreamExt, stream};
use kube::api::{DeleteParams, Patch, PatchParams};
use nave_common::client::refusal_code;
use nave_crds::cloud::Provider::Aws;
use nave_e2e::{eventually, manifests::named};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpSocket,
};
use tokio_rustls::TlsConnector;

use crate::{
    accounts::{SYSTEM, cloud, credential, grant, material, secret},
    lab::{Lab, assert_contains, text},
};

const DEFINITION: &str = "credentialauditrecords.nave.dev";
const RECORD: &str = "CredentialAuditRecord";

#[tokio::test]
async fn each_change_is_recorded_with_its_user_as_attempted_and_committed_and_outlives_the_credential() {
    let lab = Lab::shared().await;
    let ((user, lead), name) = (lab.lead().await, &lab.hub.namespace);
    let mut cluster = named("WorkloadCluster", name, cloud(Aws, SYSTEM, name));
    cluster["spec"]["region"] = json!("nowhere");
    lead.create(secret(name, material(Aws, "first"))).await.unwrap();
    lead.apply([credential(name, Aws, json!({}))]).await;
    lab.opens_to(&lead, name).await;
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
    engineer.create(credential("own", Aws, json!({}))).await.unwrap();
    lab.record(json!({"user": user, "action": "Create", "outcome": "Committed"})).await;
    assert_contains(&engineer.create(credential("own", Aws, json!({}))).await.unwrap_err(), "already exists");
    // The controller's next write leaves the object just as that attempt would have made it.
    engineer.apply([secret("own", material(Aws, "any"))]).await;
    engineer.ready("Credential", "own").await;
    engineer.delete("Credential", "own").await;
    lab.record(json!({"user": user, "action": "Delete", "outcome": "Committed"})).await;
    let creations =
        |outcome| json!({"user": user, "action": "Create", "outcome": outcome, "object": {"kind": "Credential"}});
    let count = async |outcome| lab.records(&creations(outcome)).await.len();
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
    lab.opens_to(&lead, &name).await;
    let by_lead = |action: &str, verb: &str| json!({"user": lead_name, "action": action, "outcome": "Committed", "credentials": credentials, "message": verb});
    lead.delete("Secret", &name).await;
    lead.create(secret(&name, material(Aws, "again"))).await.unwrap();
    lab.record(by_lead("Create", "create")).await;
    // The answer to a patch holds the Secret, and the event may arrive when all of it is gone.
    lead.until("Secret", &name, |it| it["metadata"]["labels"].is_object()).await;
    lead.patch("Secret", &name, json!({})).await;
    lead.delete("Credential", &name).await;
    lead.delete("Secret", &name).await;
    lab.record(by_lead("Read", "patch")).await;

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
        lab.hub.try_delete("CustomResourceDefinition", DEFINITION).await.unwrap_err(),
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
    system.delete("ValidatingAdmissionPolicyBinding", "nave-audit").await;
    eventually("the policy's end", async || system.try_delete("CustomResourceDefinition", DEFINITION).await).await;
    system.gone("CustomResourceDefinition", DEFINITION).await;
    all_fail("cannot be recorded").await;
    lab.sandbox.part("stop", "controller");
    all_fail("failed calling webhook").await;
}

#[tokio::test]
async fn a_tenant_can_neither_swell_nor_misfile_records_and_is_stopped_past_its_rate() {
    let lab = Lab::own(&["--guests", "echo"], &[]).await;
    let (user, engineer) = lab.engineer().await;
    let marks = json!({
        "labels": {"nave.dev/audited": "true", "nave.dev/owned": "true"},
        "annotations": {"nave.dev/credential": "x".repeat(100_000), "nave.dev/owner": "Credential/other/theirs"},
    });
    let trial = |index: usize| named("Secret", &format!("s{index}"), json!({"metadata": marks}));
    engineer.create(trial(0)).await.unwrap();
    let record = lab.record(json!({"user": user, "action": "Create"})).await;
    assert!(record["credentials"].is_null(), "{}", record.to_string().len());

    // Admission sees each of these before storage refuses it.
    let again = || engineer.create(credential("own", Aws, json!({})));
    let outcomes: Vec<_> = stream::iter(0..1010).map(|_| again()).buffered(8).collect().await;
    let is_limited =
        |outcome: &&Result<Value, String>| outcome.as_ref().is_err_and(|it| it.contains("1000 audited changes"));
    assert!((11..20).contains(&outcomes.iter().filter(is_limited).count()));
    lab.leads_credential(Aws, "main", "workload").await;
}

#[tokio::test]
async fn a_tenants_pod_cannot_call_the_webhooks() {
    let lab = Lab::shared().await;
    let port = lab.sandbox.layout.settings().unwrap().ports.controller.webhook;
    let ca = lab.hub.within(SYSTEM).secret_value("nave-ca", "tls.crt").await;
    let pin = nave_link::tls::Subject::of_pem(&ca).unwrap().key_sha256;
    let call = async |from: &str| {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(format!("{from}:0").parse().unwrap()).unwrap();
        let stream = socket.connect(([127, 0, 0, 1], port).into()).await.unwrap();
        let tls = TlsConnector::from(nave_link::tls::client(&pin, nave_link::tls::CONTROLLER, None).unwrap());
        let mut stream = tls.connect("any".try_into().unwrap(), stream).await.unwrap();
        stream.write_all(b"POST /credentials HTTP/1.1\r\nhost: x\r\nconnection: close\r\n\r\n").await.unwrap();
        let mut answer = String::new();
        let _ = stream.read_to_string(&mut answer).await;
        answer
    };
    for (namespace, address) in [(lab.hub.namespace.as_str(), "127.0.9.1"), ("kube-system", "127.0.9.2")] {
        let pods = lab.hub.within(namespace);
        pods.until("ServiceAccount", "default", Value::is_object).await;
        pods.apply([named("Pod", "caller", json!({"spec": {"containers": [{"name": "c", "image": "none"}]}}))]).await;
        let status = Patch::Merge(json!({"status": {"podIP": address, "podIPs": [{"ip": address}]}}));
        pods.api("Pod").patch_status("caller", &PatchParams::default(), &status).await.unwrap();
    }
    eventually("the refusal", async || {
        Some(call("127.0.9.1").await).filter(|it| it.contains("is the pod")).ok_or("none".into())
    })
    .await;
    assert_contains(&call("127.0.9.2").await, "the body is not an AdmissionReview");
}
