//! Several gateways and controllers.

use nave_common::console::dial;
use nave_e2e::{Process, closing, echo, eventually, free_port, manifests};
use serde_json::json;

use crate::lab::{CI, Lab, text};

/// The number of the gateway that east's Lease names.
async fn holder(lab: &Lab) -> usize {
    let lease = lab.hub.within("nave-system").get("Lease", "cluster-east").await;
    let gateways = lab.sandbox.layout.settings().unwrap().ports.gateways;
    gateways
        .iter()
        .position(|ports| text(&lease["spec"]["holderIdentity"]).ends_with(&format!(":{}", ports.peer)))
        .unwrap()
}

#[tokio::test]
async fn any_gateway_serves_any_console_through_failovers_and_a_drain() {
    let lab = Lab::own(&["--guests", "echo", "--gateways", "2"], &[("NAVE_DRAIN_TIMEOUT", "10s")]).await;
    lab.quickstart().await;
    lab.hub.apply([manifests::instance("db", json!({}))]).await;
    lab.hub.ready(CI, "db").await;
    let through = async |gateway: usize, instance: &str| {
        let (client, path) = (lab.sandbox.front_proxy(gateway).await, lab.console_path(instance));
        eventually("the console", async || dial(&client, &path).await.map_err(|refusal| refusal.message)).await
    };
    let first = holder(&lab).await;
    let second = 1 - first;
    let (mut direct, mut forwarded) = (through(first, "web").await, through(second, "db").await);
    echo(&mut forwarded, &[1; 200_000]).await;

    let sync = format!("127.0.0.1:{}", free_port());
    let mut standby = lab.sandbox.nave(&["hub", "controller", "--sync-listen", &sync, "--sync-advertise", &sync]);
    standby
        .args(["--webhook-listen=127.0.0.1:0", "--health-listen=127.0.0.1:0", "--kubeconfig"])
        .arg(lab.sandbox.layout.part_kubeconfig("controller"));
    let standby = Process::spawn(&mut standby);
    lab.sandbox.part("stop", "controller");
    standby.logs("cluster east is connected").await;
    lab.hub.apply([manifests::instance("later", json!({}))]).await;
    lab.hub.ready(CI, "later").await;
    drop(standby);
    echo(&mut direct, b"one failover later").await;
    echo(&mut forwarded, b"and with no controller").await;

    let stop = Process::spawn(&mut lab.sandbox.nave(&["sandbox", "stop", &format!("gateway-{first}")]));
    eventually("the handover", async || (holder(&lab).await == second).then_some(()).ok_or(String::new())).await;
    let mut fresh = through(second, "later").await;
    echo(&mut direct, b"while it drains").await;
    assert_eq!(closing(direct).await, (1001, "this gateway is stopping: open the console again".into()));
    assert_eq!(closing(forwarded).await.0, 1013);
    stop.succeeds().await;
    echo(&mut fresh, b"after the handover").await;

    // A crash hands nothing over. The agent finds the other gateway by itself.
    lab.sandbox.part("start", &format!("gateway-{first}"));
    lab.sandbox.part("kill", &format!("gateway-{second}"));
    echo(&mut through(first, "web").await, b"after a crash").await;
}
