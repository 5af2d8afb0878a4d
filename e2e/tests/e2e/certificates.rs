//! Certificates that last seconds. An open console lives through everything but revocation.

use nave_e2e::{closing, echo, eventually};
use nave_link::tls::Subject;
use serde_json::{Value, json};

use crate::lab::{CI, Lab, text};

#[tokio::test]
async fn a_console_lives_through_renewals_and_a_rotation_and_ends_with_revocation() {
    let lifetimes = [("NAVE_AGENT_CERTIFICATE_LIFETIME", "6s"), ("NAVE_SERVER_CERTIFICATE_LIFETIME", "30s")];
    let lab = Lab::own(&["--guests", "echo"], &lifetimes).await;
    lab.quickstart().await;
    let mut console = lab.console("web").await;
    let (system, west) = (lab.hub.within("nave-system"), lab.sandbox.admin("west").await);
    let identity = async |cluster: &nave_e2e::Kube| {
        let stored = cluster.within("nave-agent").secret_value("nave-agent-identity", "identity.json").await;
        serde_json::from_slice::<Value>(&stored).unwrap()["enrolled"].take()
    };
    let pin = async || lab.hub.get("HubGateway", "default").await["status"]["caPin"].take();
    let outlive = async |certificate: &[u8]| {
        let end = Subject::of_pem(certificate).unwrap().not_after;
        eventually("its end", async || {
            (k8s_openapi::jiff::Timestamp::now().as_second() > end).then_some(()).ok_or(String::new())
        })
        .await;
    };

    lab.sandbox.part("stop", "agent-west");
    let (old_pin, old_west, old_gateway) =
        (pin().await, identity(&west).await, system.secret_value("nave-gateway-tls", "tls.crt").await);
    lab.logs("agent-east", "renewed the certificate", 1).await;
    let mistyped =
        system.try_patch("Secret", "nave-ca", json!({"metadata": {"annotations": {"nave.dev/rotate": "true"}}})).await;
    crate::lab::assert_contains(&mistyped.unwrap_err(), "must be the overlap");
    system.patch("Secret", "nave-ca", json!({"metadata": {"annotations": {"nave.dev/rotate": "25s"}}})).await;
    lab.hub.until("HubGateway", "default", |gateway| gateway["status"]["caPin"] != old_pin).await;

    // West was away for the rotation, and is past its expiry.
    outlive(text(&old_west["certificate"]).as_bytes()).await;
    lab.sandbox.part("start", "agent-west");
    for cluster in [&west, &lab.east] {
        eventually("the new pin", async || {
            (identity(cluster).await["caPin"] == pin().await).then_some(()).ok_or(String::new())
        })
        .await;
    }
    assert_eq!(identity(&west).await["key"], old_west["key"]);
    lab.logs("controller", "the overlap of an earlier CA is over", 0).await;
    assert_eq!(String::from_utf8(system.secret_value("nave-ca", "tls.crt").await).unwrap().matches("BEGIN").count(), 1);
    outlive(&old_gateway).await;
    echo(&mut console, b"through it all").await;
    assert!(!lab.sandbox.log("gateway-0").contains("a link of cluster east"), "east's link has ended");

    // New connections work on every port, with nothing restarted but this agent.
    lab.sandbox.part("stop", "agent-west");
    lab.sandbox.part("start", "agent-west");
    let refusal =
        lab.hub.try_patch(CI, "web", json!({"metadata": {"labels": {"nave.dev/cluster": "west"}}})).await.unwrap_err();
    crate::lab::assert_contains(&refusal, "must stay east");
    let mut console = lab.console("web").await;
    echo(&mut console, b"anew").await;

    lab.hub.patch("WorkloadCluster", "east", json!({"spec": {"revoked": true}})).await;
    assert_eq!(closing(console).await, (1001, "cluster east was revoked".into()));
}
