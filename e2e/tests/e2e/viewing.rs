//! VNC, the serial log, and what a viewer is told.

use std::time::Duration;

use futures::{SinkExt, StreamExt};
use nave_common::{
    client,
    console::{self, Socket, dial},
};
use nave_e2e::{
    Process, closing, echo, eventually,
    manifests::{self, named},
    succeed,
};
use nave_sandbox::Cluster;
use serde_json::json;
use tokio_tungstenite::tungstenite::Message;
use vnc::{PixelFormat, VncConnector, VncEncoding, VncEvent, X11Event};

use crate::lab::{CI, Lab, assert_contains, text};

#[tokio::test]
#[ignore = "needs QEMU and its iPXE ROMs"]
async fn another_projects_vnc_client_sees_a_real_guest_and_types_to_it() {
    let lab = Lab::own(&["--guests", "qemu"], &[]).await;
    lab.hub.apply(manifests::quickstart()).await;
    let command = Process::spawn(&mut lab.nave(&["vnc", "web", "--wait"]));
    command.logs("127.0.0.1:").await;
    let port = tokio::net::TcpStream::connect(command.log().lines().last().unwrap()).await.unwrap();
    let connector = VncConnector::new(port).set_auth_method(async { Ok(String::new()) }).add_encoding(VncEncoding::Raw);
    let viewer =
        connector.set_pixel_format(PixelFormat::bgra()).build().unwrap().try_start().await.unwrap().finish().unwrap();

    viewer.input(X11Event::FullRefresh).await.unwrap();
    let screen = async {
        loop {
            if let VncEvent::RawImage(area, pixels) = viewer.recv_event().await.unwrap() {
                let lit = pixels.chunks(4).filter(|pixel| pixel[..3] != [0; 3]).count();
                // Some lines of text, on black.
                if area.width >= 640 && (1000..pixels.len() / 8).contains(&lit) {
                    return;
                }
                viewer.input(X11Event::FullRefresh).await.unwrap();
            }
        }
    };
    tokio::time::timeout(nave_e2e::PATIENCE, screen).await.expect("no text on the screen");

    const ENTER: u32 = 0xff0d;
    for key in "vnc".chars().map(u32::from).chain([ENTER]) {
        for is_down in [true, false] {
            viewer.input(X11Event::KeyEvent((key, is_down).into())).await.unwrap();
        }
    }
    eventually("the guest's answer", async || {
        let log = succeed(&mut lab.nave(&["vm", "logs", "web"]));
        log.contains("vnc: command not found").then_some(()).ok_or(log)
    })
    .await;
    viewer.close().await.unwrap();
    drop(viewer);
    command.succeeds().await;
}

#[tokio::test]
async fn a_vnc_viewer_is_evicted_unless_the_newcomer_preserves_the_session() {
    let lab = Lab::shared().await;
    lab.quickstart().await;
    let open = async |query: &str| {
        let mut socket =
            dial(&lab.hub.client, &console::hub_path(&lab.hub.namespace, "web", &format!("vnc{query}"))).await?;
        assert_eq!(socket.next().await.unwrap().unwrap(), Message::binary(&b"RFB 003.008\n"[..]));
        Ok::<Socket, console::Refusal>(socket)
    };
    let (mut serial, mut first) = (lab.console("web").await, open("").await.unwrap());
    assert_contains(&open("?preserveSession=true").await.unwrap_err().message, "someone is viewing already");
    assert_eq!(open("?preserveSession=yes").await.unwrap_err().code, 400);
    echo(&mut first, b"preserved").await;
    let _second = open("?preserveSession=false").await.unwrap();
    assert_contains(&closing(first).await.1, "someone else attached");
    echo(&mut serial, b"the serial port is another matter").await;
}

#[tokio::test]
async fn the_log_has_what_the_vm_wrote_and_evicts_nobody() {
    let lab = Lab::shared().await;
    lab.quickstart().await;
    let mut console = lab.console("web").await;
    echo(&mut console, b"one\ntwo\n").await;
    assert_eq!(succeed(&mut lab.nave(&["vm", "logs", "web"])), "one\ntwo\n");
    let following = Process::spawn(&mut lab.nave(&["vm", "logs", "web", "--follow", "--tail", "1"]));
    following.logs("two\n").await;
    echo(&mut console, b"three\n").await;
    following.logs("three\n").await;
    assert_eq!(following.log(), "two\nthree\n");
    drop(following);
    lab.logs("gateway-0", &format!("closed the log of ComputeInstance/{}/web", lab.hub.namespace), 1).await;

    lab.hub.patch(CI, "web", json!({"spec": {"runStrategy": "Halted"}})).await;
    assert_eq!(closing(console).await, (1000, "the VM stopped or restarted".into()));
    let log = lab.sandbox.log("gateway-0");
    let line = log
        .lines()
        .find(|line| line.contains(&format!("closed the console of ComputeInstance/{}/web", lab.hub.namespace)));
    ["user=", "lasted=", "bytes_to_vm=14", "bytes_from_vm=14"]
        .iter()
        .for_each(|field| assert_contains(line.unwrap(), field));
    lab.hub.reason(CI, "web", "Stopped").await;
    assert_contains(
        &String::from_utf8_lossy(&lab.nave(&["vm", "logs", "web"]).output().unwrap().stderr),
        "the VM is not running",
    );
}

#[tokio::test]
async fn a_log_that_is_cut_short_does_not_look_whole() {
    let lab = Lab::alone().await;
    lab.quickstart().await;
    echo(&mut lab.console("web").await, b"one\n").await;
    let following = Process::spawn(&mut lab.nave(&["vm", "logs", "web", "--follow"]));
    following.logs("one\n").await;
    lab.sandbox.part("stop", "agent-east");
    following.logs("the log was cut short").await;
}

#[tokio::test]
async fn console_waits_for_a_vm_that_does_not_exist_yet() {
    let lab = Lab::shared().await;
    let waiting = Process::spawn(&mut lab.nave(&["console", "web", "--wait"]));
    waiting.logs("Waiting for web: there is no ComputeInstance web").await;
    lab.quickstart().await;
    lab.logs("gateway-0", &format!("opened the console of ComputeInstance/{}/web", lab.hub.namespace), 0).await;
    waiting.succeeds().await;
}

#[tokio::test]
async fn pings_are_answered_while_the_vm_takes_nothing() {
    let lab = Lab::alone().await;
    lab.quickstart().await;
    let mut console = lab.console("web").await;
    let signal = |signal| {
        rustix::process::kill_process(
            rustix::process::Pid::from_raw(lab.sandbox.pid("agent-east") as i32).unwrap(),
            signal,
        )
        .unwrap()
    };
    // With the agent frozen, the stream takes its window of 512 KiB and no more.
    signal(rustix::process::Signal::STOP);
    let exchange = async {
        for round in 0..12_u8 {
            console.send(Message::binary(vec![0; 64 << 10])).await.unwrap();
            console.send(Message::Ping(vec![round].into())).await.unwrap();
            while console.next().await.unwrap().unwrap() != Message::Pong(vec![round].into()) {}
        }
    };
    let answered = tokio::time::timeout(Duration::from_secs(12), exchange).await;
    signal(rustix::process::Signal::CONT);
    answered.unwrap();
}

#[tokio::test]
async fn limits_and_withdrawn_rights_end_or_refuse_a_console() {
    let lab = Lab::alone().await;
    lab.quickstart().await;
    lab.hub.apply(["b", "c", "d"].map(|name| manifests::instance(name, json!({})))).await;
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "nave-console-user"},
        "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": "visitor"}],
    });
    lab.hub.apply([named("RoleBinding", "visitor", binding)]).await;
    lab.sandbox.part("stop", "gateway-0");
    let settings =
        [("NAVE_REVIEW_INTERVAL", "1s"), ("NAVE_CONSOLES_PER_USER", "2"), ("NAVE_CONSOLES_PER_CLUSTER", "3")];
    succeed(lab.sandbox.nave(&["sandbox", "start", "gateway-0"]).envs(settings));

    let (mut own, _other) = (lab.console("web").await, lab.console("b").await);
    let mut config = lab.sandbox.config("hub").await;
    config.auth_info.impersonate = Some("visitor".into());
    let (visitor, path) = (client::from_config(config).unwrap(), lab.console_path("c"));
    let visit = eventually("the visit", async || dial(&visitor, &path).await.map_err(|refusal| refusal.message)).await;
    for (client, cause) in [(&lab.hub.client, "has 2 consoles open"), (&visitor, "cluster east has 3 consoles open")] {
        let refusal = dial(client, &lab.console_path("d")).await.unwrap_err();
        assert_eq!(refusal.code, 429);
        assert_contains(&refusal.message, cause);
    }
    lab.hub.delete("RoleBinding", "visitor").await;
    assert_eq!(closing(visit).await, (1008, "your right to this console was withdrawn".into()));
    echo(&mut own, b"others stay").await;
    lab.sandbox.part("kill", "gateway-0");
}

#[tokio::test]
async fn the_front_proxys_ca_and_header_names_reload() {
    const SETTINGS: &str = "extension-apiserver-authentication";
    let lab = Lab::alone().await;
    lab.quickstart().await;
    let (system, other) = (lab.hub.within("kube-system"), lab.sandbox.layout.pki(Cluster::East));
    let headers = [("x-other-user", "admin"), ("x-remote-group", "system:masters")];
    let client = lab.sandbox.gateway_with(0, Some(&other.front_proxy_client), &headers).await;
    let is_let_in = async |wanted: bool| {
        eventually("the reload", async || match dial(&client, &lab.console_path("web")).await {
            Err(refusal) if refusal.code == 401 && !wanted => Ok(()),
            Ok(_) if wanted => Ok(()),
            other => Err(format!("{:?}", other.err())),
        })
        .await;
    };
    is_let_in(false).await;
    let original = system.get("ConfigMap", SETTINGS).await["data"].take();
    let cas = text(&original["requestheader-client-ca-file"]).to_owned()
        + &std::fs::read_to_string(&other.front_proxy_ca.cert).unwrap();
    let changed = json!({"requestheader-client-ca-file": cas, "requestheader-username-headers": r#"["X-Remote-User","X-Other-User"]"#});
    system.patch("ConfigMap", SETTINGS, json!({"data": changed})).await;
    is_let_in(true).await;
    system.patch("ConfigMap", SETTINGS, json!({"data": original})).await;
    is_let_in(false).await;
}
