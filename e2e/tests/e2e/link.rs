//! The link on unfriendly networks, and one live agent for each cluster.

use std::{process::Command, time::Duration};

use nave_e2e::{Middlebox, Process, Udp, closing, condition, echo, eventually, free_port};
use nave_link::{Choice, Dialer, tls};
use nave_proto::{Presence, StreamHeader, frame, stream_header::Purpose};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::lab::{Lab, assert_contains, text};

/// A lab with `web` running and east's own agent stopped, and the gateway's port.
async fn without_agent() -> (Lab, u16) {
    let lab = Lab::alone().await;
    lab.quickstart().await;
    lab.sandbox.part("stop", "agent-east");
    let port = lab.sandbox.layout.settings().unwrap().ports.front().agent;
    (lab, port)
}

async fn listening(port: u16) {
    eventually("the port", async || {
        std::net::TcpStream::connect(("127.0.0.1", port)).map_err(|error| error.to_string())
    })
    .await;
}

#[tokio::test]
async fn the_agent_leaves_quic_when_udp_fails_and_goes_back_without_cutting_a_console() {
    let (lab, port) = without_agent().await;
    let network = Middlebox::to(port, Udp::Blocked);
    let _agent = lab.agent(&["--gateway", &network.address], &[]);
    for failure in [Udp::Blocked, Udp::OnlySmall] {
        lab.east_uses("TCP").await;
        let mut on_tcp = lab.console("web").await;
        network.set(Udp::Passes);
        lab.east_uses("QUIC").await;
        // Longer than a replaced link stays without a console.
        tokio::time::sleep(Duration::from_secs(2)).await;
        echo(&mut on_tcp, b"still on the old link").await;

        let mut on_quic = lab.console("web").await;
        echo(&mut on_quic, b"on the new one").await;
        network.set(failure);
        assert_eq!(closing(on_quic).await, (1013, "the link to cluster east has ended: open the console again".into()));
    }
    lab.east_uses("TCP").await;
    echo(&mut lab.console("web").await, b"carries on").await;
}

#[tokio::test]
#[ignore = "needs tinyproxy"]
async fn the_link_passes_a_connect_proxy_that_asks_for_a_password() {
    let (lab, _) = without_agent().await;
    let (port, settings) = (free_port(), lab.sandbox.layout.dir().join("tinyproxy.conf"));
    std::fs::write(&settings, format!("Port {port}\nListen 127.0.0.1\nBasicAuth robot s3cret\nLogLevel Connect\n"))
        .unwrap();
    let proxy = Process::spawn(Command::new("tinyproxy").arg("-d").arg("-c").arg(settings));
    listening(port).await;
    let through = |password: &str, exceptions| {
        lab.agent(
            &[],
            &[("HTTPS_PROXY", &format!("http://robot:{password}@127.0.0.1:{port}")), ("NO_PROXY", exceptions)],
        )
    };

    let refused = through("mistyped", "");
    refused.logs(&format!("the proxy http://127.0.0.1:{port}/")).await;
    assert!(!refused.log().contains("mistyped") && !refused.log().contains("syncing"));
    drop(refused);

    let agent = through("s3cret", "example.com");
    agent.logs("over TCP").await;
    echo(&mut lab.console("web").await, b"through the proxy").await;
    drop(proxy);
    agent.logs("lost the gateway").await;
    drop(agent);
    through("s3cret", "example.com,127.0.0.0/8").logs("over QUIC").await;
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn the_link_runs_in_a_websocket_behind_an_ingress_that_ends_tls() {
    let (lab, gateway) = without_agent().await;
    let dir = tempfile::tempdir().unwrap();
    let own = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let ports = [("http", free_port()), ("https", free_port())];
    let servers = ports.map(|(scheme, port)| {
        format!(
            "server {{ listen 127.0.0.1:{port} ssl; location = /nave/link {{ proxy_pass {scheme}://127.0.0.1:{gateway}; }} }}"
        )
    });
    let settings = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{
           access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
           ssl_certificate ingress.crt; ssl_certificate_key ingress.key;
           proxy_http_version 1.1; proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade;
           proxy_ssl_protocols TLSv1.3;
           {}
         }}",
        servers.join("\n")
    );
    for (file, content) in
        [("ingress.crt", own.cert.pem()), ("ingress.key", own.signing_key.serialize_pem()), ("nginx.conf", settings)]
    {
        std::fs::write(dir.path().join(file), content).unwrap();
    }
    let _nginx = Process::spawn(
        Command::new("/usr/sbin/nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(dir.path()),
    );

    for (_, port) in ports {
        listening(port).await;
        let (address, bundle) = (format!("localhost:{port}"), dir.path().join("ingress.crt"));
        lab.agent(&["--gateway", &address], &[]).logs("give its CA with --ca-bundle").await;
        let agent = lab.agent(&["--gateway", &address, "--ca-bundle", bundle.to_str().unwrap()], &[]);
        agent.logs("over WebSocket").await;
        lab.east_uses("WebSocket").await;
        echo(&mut lab.console("web").await, &[7; 300_000]).await;
    }
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn clocks_half_an_hour_apart_work_and_a_greater_skew_is_named() {
    let (lab, _) = without_agent().await;
    // The dynamic linker fills in $LIB.
    let skewed = |offset| {
        let preload = ("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1");
        lab.agent(&[], &[preload, ("FAKETIME", offset), ("FAKETIME_DONT_FAKE_MONOTONIC", "1")])
    };
    for offset in ["-30m", "+30m"] {
        let agent = skewed(offset);
        agent.logs("syncing with the hub").await;
        echo(&mut lab.console("web").await, b"on time").await;
    }
    skewed("-3h").logs("clock skew: by this machine's clock the gateway's certificate begins 1").await;
    skewed("+100d").logs("clock skew: by this machine's clock the gateway's certificate expired").await;
}

#[tokio::test]
async fn a_copy_of_a_live_agent_is_refused_and_reported_and_replaces_one_that_is_silent() {
    let (lab, _) = without_agent().await;
    let first = lab.agent(&[], &[]);
    first.logs("syncing with the hub").await;
    let mut console = lab.console("web").await;
    let copy = lab.agent(&[], &[]);
    copy.logs("another agent with the same identity is connected and answers").await;
    let east =
        lab.hub.until("WorkloadCluster", "east", |east| condition(east, "AgentRefused")["status"] == "True").await;
    assert_contains(text(&condition(&east, "AgentRefused")["message"]), "same identity");

    // A new leader knows neither of them, and must not pick the copy.
    lab.sandbox.part("kill", "controller");
    lab.sandbox.part("start", "controller");
    let refusals = lab.sandbox.log("controller").matches("same identity").count();
    lab.logs("controller", "same identity", refusals).await;
    echo(&mut console, b"never flapped").await;
    assert!(!copy.log().contains("syncing") && !first.log().contains("refuses"), "{}\n{}", first.log(), copy.log());

    let signal = |signal| kill_process(Pid::from_child(&first.child), signal).unwrap();
    signal(Signal::STOP);
    copy.logs("syncing with the hub").await;
    echo(&mut lab.console("web").await, b"by the copy").await;
    signal(Signal::CONT);
    first.logs("another agent with the same identity").await;
}

#[tokio::test]
async fn one_clusters_certificate_gets_no_console_of_another() {
    let (lab, port) = without_agent().await;
    let west =
        lab.sandbox.admin("west").await.within("nave-agent").secret_value("nave-agent-identity", "identity.json").await;
    let west = &serde_json::from_slice::<Value>(&west).unwrap()["enrolled"];
    let credentials =
        tls::Credentials::from_pem(text(&west["certificate"]).as_bytes(), text(&west["key"]).as_bytes()).unwrap();
    let config = tls::client(text(&west["caPin"]), tls::GATEWAY, Some(&credentials)).unwrap();
    let mut link = Dialer::new(Choice::Tcp).dial(&format!("127.0.0.1:{port}").parse().unwrap(), &config).await.unwrap();

    // All that a link can say of itself is which cluster it runs on, and it names east.
    let mut attendance = link.accept().await.unwrap();
    assert!(matches!(frame::read::<StreamHeader>(&mut attendance).await.unwrap().purpose, Some(Purpose::Attend(_))));
    let presence = Presence { cluster_uid: lab.east.uid("Namespace", "kube-system").await, process: "another".into() };
    frame::write(&mut attendance, &presence).await.unwrap();
    let mut next = link.accept().await.unwrap();
    assert!(matches!(frame::read::<StreamHeader>(&mut next).await.unwrap().purpose, Some(Purpose::Control(_))));
    let refusal = nave_common::console::dial(&lab.hub.client, &lab.console_path("web")).await.unwrap_err();
    assert_contains(&refusal.message, "cluster east is not connected");
    assert!(futures::FutureExt::now_or_never(link.accept()).is_none());
}
