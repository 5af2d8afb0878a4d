//! Callers that stall, vanish, idle or talk nonsense. The others must not notice, and memory must stay flat.

use std::time::Duration;

use futures::{SinkExt, StreamExt, future::join_all};
use nave_common::{client, console::dial};
use nave_e2e::{Middlebox, Udp, echo, eventually, footprint, manifests};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpStream, UdpSocket},
};
use tokio_tungstenite::tungstenite::Message;

use crate::lab::{CI, Lab};

/// A flood is hundreds of megabytes a second, so a leak passes this at once.
const FLAT_KIB: u64 = 16 << 10;

async fn unruly_viewers(transport: &str) {
    let lab = Lab::alone().await;
    lab.quickstart().await;
    lab.hub.apply([manifests::guest("flood"), manifests::guest("deaf"), manifests::instance("idle", json!({}))]).await;
    lab.sandbox.part("stop", "agent-east");
    let ports = lab.sandbox.layout.settings().unwrap().ports;
    let network = Middlebox::to(ports.front().agent, Udp::Passes);
    let agent = lab.agent(&["--transport", transport, "--gateway", &network.address], &[]);
    agent.logs(&format!("over {}", transport.to_uppercase())).await;
    let pids = [lab.sandbox.pid("gateway-0"), agent.child.id()];

    // Both the link and this console's own connection pass something that cuts after 20 quiet seconds.
    lab.hub.ready(CI, "idle").await;
    drop(lab.console("idle").await);
    let balancer = Middlebox::to(ports.cluster(nave_sandbox::Cluster::Hub).api, Udp::Blocked);
    let mut config = lab.sandbox.config("hub").await;
    config.cluster_url = format!("https://{}", balancer.address).parse().unwrap();
    let mut idle = dial(&client::from_config(config).unwrap(), &lab.console_path("idle")).await.unwrap();
    let idling = tokio::time::sleep(Duration::from_secs(25));

    let before = pids.map(footprint);
    let (mut flooded, mut deaf) = (lab.console("flood").await, lab.console("deaf").await);
    flooded.next().await.unwrap().unwrap();
    let shouting = async { while deaf.send(Message::binary(vec![0; 64 << 10])).await.is_ok() {} };
    assert!(tokio::time::timeout(Duration::from_secs(3), shouting).await.is_err());
    echo(&mut lab.console("web").await, b"beside stalled ones").await;
    lab.hub.apply([manifests::instance("meanwhile", json!({}))]).await;
    lab.hub.ready(CI, "meanwhile").await;
    for ((_, before), (_, now)) in before.into_iter().zip(pids.map(footprint)) {
        assert!(now < before + FLAT_KIB, "from {before} KiB to {now}");
    }
    drop((flooded, deaf));

    let (gateway, path) = (lab.sandbox.front_proxy(0).await, lab.console_path("web"));
    for round in 0..500 {
        // Some go before the answer, some right after it, some with bytes under way.
        let patience = if round % 5 == 0 { Duration::from_millis(round / 25) } else { nave_e2e::PATIENCE };
        if let Ok(opened) = tokio::time::timeout(patience, dial(&gateway, &path)).await {
            let _ = opened.unwrap().send(Message::binary(vec![0; round as usize % 3 * 20_000])).await;
        }
    }
    drop(gateway);
    eventually("all to be released", async || {
        let (log, now) = (lab.sandbox.log("gateway-0"), pids.map(footprint));
        let count =
            |verb| log.matches(&format!("{verb} the console of ComputeInstance/{}/web", lab.hub.namespace)).count();
        // Both keep a few connections to their API servers for reuse.
        let is_flat = (0..2).all(|part| now[part].0 <= before[part].0 + 4 && now[part].1 < before[part].1 + FLAT_KIB);
        let counts = [count("opened"), count("closed")];
        let is_flat =
            is_flat && log.contains(&format!("closed the console of ComputeInstance/{}/deaf", lab.hub.namespace));
        (is_flat && counts[0] > 400 && counts[0] == counts[1])
            .then_some(())
            .ok_or(format!("{before:?} {now:?} {counts:?}"))
    })
    .await;

    idling.await;
    echo(&mut idle, b"after a long silence").await;
}

#[tokio::test]
async fn unruly_viewers_on_tcp() {
    unruly_viewers("tcp").await;
}

#[tokio::test]
async fn unruly_viewers_on_quic() {
    unruly_viewers("quic").await;
}

#[tokio::test]
async fn garbage_silence_and_excess_are_refused_on_every_port() {
    let lab = Lab::alone().await;
    lab.quickstart().await;
    let mut console = lab.console("web").await;
    let ports = lab.sandbox.layout.settings().unwrap().ports;
    let (gateway, controller) = (&ports.gateways[0], &ports.controller);
    let pids = ["gateway-0", "controller"].map(|part| lab.sandbox.pid(part));
    let before = pids.map(footprint);

    let mut rng = fastrand::Rng::with_seed(9);
    let garbage: Vec<u8> = std::iter::repeat_with(|| rng.u8(..)).take(1 << 20).collect();
    let endless_head = [&b"GET / HTTP/1.1\r\nX: "[..], &vec![b'x'; 8 << 20]].concat();
    let inputs: [&[u8]; 5] = [&garbage, &endless_head, b"", b"\x16\x03\x01\x40\x00\x01", b"GET / HT"];
    let all = [
        gateway.agent,
        gateway.api,
        gateway.peer,
        gateway.health,
        controller.sync,
        controller.webhook,
        controller.health,
    ];
    let callers = all.iter().flat_map(|port| inputs.repeat(4).into_iter().map(move |input| (*port, input))).map(
        async |(port, input)| {
            let mut socket = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
            let hung_up = async { socket.write_all(input).await.and(socket.read_to_end(&mut Vec::new()).await) };
            assert!(
                tokio::time::timeout(Duration::from_secs(30), hung_up).await.is_ok(),
                "port {port} keeps a caller who sent {} bytes",
                input.len()
            );
        },
    );
    join_all(callers).await;
    let udp = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    for datagram in garbage.chunks(1250) {
        // The start of a QUIC handshake, so that it is not dropped at the first byte.
        udp.send_to(&[b"\xc0\x00\x00\x00\x01\x08", datagram].concat(), ("127.0.0.1", gateway.agent)).await.unwrap();
    }
    echo(&mut console, b"undisturbed").await;

    let _ = console.send(Message::binary(vec![0; 5 << 20])).await;
    while let Some(Ok(message)) = console.next().await {
        assert!(!message.is_binary(), "a message of 5 MiB reached the VM");
    }
    for ((_, before), (_, now)) in before.into_iter().zip(pids.map(footprint)) {
        assert!(now < before + FLAT_KIB, "from {before} KiB to {now}");
    }
}
