//! Order-to-VM latency and a console's round trip, time to open and throughput, each beside the direct path.
#![allow(clippy::unwrap_used)]

use std::{
    pin::pin,
    time::{Duration, Instant},
};

use clap::Parser;
use futures::{SinkExt, Stream, StreamExt, future::join_all};
use kube::{
    Client,
    api::{DynamicObject, WatchEvent},
};
use nave_common::console::{self, dial};
use nave_e2e::{
    Kube, Sandbox, echo, manifests,
    timing::{HEADER, Samples, WARM_UP, row},
};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

/// Keystrokes for each opening of a console.
const KEYSTROKES: usize = 100;

#[derive(Parser)]
struct Arguments {
    /// Orders, and console openings, for each path
    #[arg(long, default_value_t = 100)]
    samples: usize,
    /// VMs to order at once, after the rest
    #[arg(long, default_value_t = 200)]
    burst: usize,
    /// Bytes for each run of a throughput measure
    #[arg(long, default_value_t = 512)]
    mebibytes: usize,
    /// Passed by cargo
    #[arg(long, hide = true)]
    bench: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let Arguments { samples, burst, mebibytes, .. } = Arguments::parse();
    println!("{HEADER}");
    let mut others = String::from("\n| Measure | Direct | Nave | Ratio |\n|---|---|---|---|\n");
    let mut other = |measure: String, [direct, nave]: [f64; 2]| {
        others += &format!("| {measure} | {direct:.1} | {nave:.1} | {:.2} |\n", nave / direct);
    };
    for transport in ["TCP", "QUIC"] {
        let flags = ["--guests", "echo", "--transport", &transport.to_lowercase()];
        let sandbox = Sandbox::up(env!("CARGO_BIN_EXE_nave-under-test"), &flags);
        let hub = sandbox.admin("hub").await.within("default");
        hub.apply(["flood", "sink"].map(manifests::guest)).await;
        let instances = join_all(["web", "flood", "sink"].map(|name| hub.ready("ComputeInstance", name))).await;
        let namespace = instances[0]["status"]["virtualMachineReference"]["namespace"].as_str().unwrap();
        let home = sandbox.admin("east").await.within(namespace);
        let paths =
            |name| [console::kubevirt_path(namespace, name, "console"), console::hub_path("default", name, "console")];

        for (name, front) in [("whole path", hub.client.clone()), ("from the gateway", sandbox.front_proxy(0).await)] {
            let clients = [home.client.clone(), front];
            let [direct, nave] = consoles(&clients, &paths("web"), samples).await;
            row(&format!("Keystroke round trip, {transport}, {name}"), &direct.1, &nave.1);
            row(&format!("Open a console, {transport}, {name}"), &direct.0, &nave.0);
            for (guest, way) in [("flood", "From"), ("sink", "To")] {
                other(
                    format!("{way} the VM, {transport}, {name} (MiB/s)"),
                    throughput(&clients, &paths(guest), guest == "sink", mebibytes).await,
                );
            }
        }
        let orders = Orders::like_web(&hub, &home).await;
        let (direct, nave) = orders.one_by_one(samples).await;
        row(&format!("Order to VM object, {transport}"), &direct, &nave);
        other(
            format!("{burst} orders at once, {transport} (s)"),
            orders.at_once(burst).await.map(|time| time.as_secs_f64()),
        );
    }
    print!("{others}");
}

/// For each path, the median of three runs in MiB/s. The sink answers one byte for each MiB.
async fn throughput(clients: &[Client; 2], paths: &[String; 2], is_to_sink: bool, mebibytes: usize) -> [f64; 2] {
    let mut timings: [Samples; 2] = Default::default();
    for _ in 0..3 {
        for ((client, path), timings) in clients.iter().zip(paths).zip(&mut timings) {
            let (mut to_vm, mut from_vm) = dial(client, path).await.unwrap().split();
            let began = Instant::now();
            let send = async {
                for _ in 0..if is_to_sink { mebibytes * 16 } else { 0 } {
                    to_vm.send(Message::binary(&[0; 64 << 10][..])).await.unwrap();
                }
            };
            let receive = async {
                let mut awaited = if is_to_sink { mebibytes } else { mebibytes << 20 };
                while awaited > 0 {
                    awaited = awaited.saturating_sub(from_vm.next().await.unwrap().unwrap().len());
                }
            };
            tokio::join!(send, receive);
            timings.0.push(began.elapsed());
        }
    }
    timings.map(|timings| mebibytes as f64 * 1e6 / timings.microseconds(50))
}

/// Times to open, and round trips, for each path. The paths take turns, because a VM has one console.
async fn consoles(clients: &[Client; 2], paths: &[String; 2], openings: usize) -> [(Samples, Samples); 2] {
    let mut timings: [(Samples, Samples); 2] = Default::default();
    for round in 0..WARM_UP + openings {
        for ((client, path), (opens, keystrokes)) in clients.iter().zip(paths).zip(&mut timings) {
            let began = Instant::now();
            let mut socket = dial(client, path).await.unwrap();
            echo(&mut socket, b"x").await;
            opens.0.extend((round >= WARM_UP).then(|| began.elapsed()));
            for _ in 0..KEYSTROKES {
                let began = Instant::now();
                echo(&mut socket, b"x").await;
                keystrokes.0.extend((round >= WARM_UP).then(|| began.elapsed()));
            }
        }
    }
    timings
}

struct Orders<'a> {
    hub: &'a Kube,
    home: &'a Kube,
    /// What the agent made for `web`: the direct path writes the same, in the same two steps.
    stages: [Vec<Value>; 2],
}

impl<'a> Orders<'a> {
    async fn like_web(hub: &'a Kube, home: &'a Kube) -> Self {
        let copy = async |kind, name| {
            let mut object = home.get(kind, name).await;
            let labels = json!({"osac.openshift.io/computeinstance": "web"});
            object
                .pointer_mut("/spec/template/metadata/labels")
                .into_iter()
                .for_each(|inherited| *inherited = labels.clone());
            json!({"apiVersion": object["apiVersion"], "kind": kind, "metadata": {"name": name, "labels": labels}, "spec": object["spec"]})
        };
        let first = vec![copy("NetworkPolicy", "nave-vm-web").await, copy("DataVolume", "web-root-disk").await];
        // A /24 would be full before a burst is over.
        hub.apply([manifests::like("Subnet", "wide", json!({"ipv4Cidr": "10.10.128.0/17"}))]).await;
        Self { hub, home, stages: [first, vec![copy("VirtualMachine", "web").await]] }
    }

    async fn create(cluster: &Kube, object: Value) {
        let api = cluster.api(object["kind"].as_str().unwrap());
        api.create(&Default::default(), &serde_json::from_value(object).unwrap()).await.unwrap();
    }

    async fn order(&self, home: &Kube, through_nave: bool, name: &str) {
        if through_nave {
            let attachment = json!({"networkAttachments": [{"subnetRef": "wide", "securityGroupRefs": ["https"]}]});
            return Self::create(self.hub, manifests::instance(name, attachment)).await;
        }
        for stage in &self.stages {
            let renamed =
                stage.iter().map(|object| serde_json::from_str(&object.to_string().replace("web", name)).unwrap());
            join_all(renamed.map(|object| Self::create(home, object))).await;
        }
    }

    /// The namespace of the orders, and the names of the VMs that appear in it from now on.
    async fn watch(&self) -> (Kube, impl Stream<Item = String>) {
        let home = self.home.within(self.hub.ready("Subnet", "wide").await["status"]["namespace"].as_str().unwrap());
        let api = home.api("VirtualMachine");
        let version = api.list_metadata(&Default::default()).await.unwrap().metadata.resource_version.unwrap();
        let added =
            api.watch(&Default::default(), &version).await.unwrap().filter_map(async |event| match event.unwrap() {
                WatchEvent::<DynamicObject>::Added(machine) => machine.metadata.name,
                _ => None,
            });
        (home, added)
    }

    /// From just before the first request to the VM's event on a watch. Each VM is running before the next order.
    async fn one_by_one(&self, count: usize) -> (Samples, Samples) {
        let (home, added) = self.watch().await;
        let (mut added, mut timings) = (pin!(added), [Samples::default(), Samples::default()]);
        for (round, through_nave) in (0..WARM_UP + count).flat_map(|round| [(round, false), (round, true)]) {
            let (name, began) = (format!("one-{round}-{through_nave}"), Instant::now());
            let seen = async { (added.next().await.unwrap(), began.elapsed()) };
            let ((), (seen, took)) = tokio::join!(self.order(&home, through_nave, &name), seen);
            assert_eq!(seen, name);
            timings[usize::from(through_nave)].0.extend((round >= WARM_UP).then_some(took));
            home.until("VirtualMachine", &name, |machine| machine["status"]["printableStatus"] == "Running").await;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        timings.into()
    }

    /// Over 16 connections, until the last VM's event. Nave goes second, on the fuller cluster.
    async fn at_once(&self, count: usize) -> [Duration; 2] {
        let mut timings = [Duration::ZERO; 2];
        for through_nave in [false, true] {
            let (home, added) = self.watch().await;
            let names: Vec<_> = (0..count).map(|number| format!("burst-{number}-{through_nave}")).collect();
            let began = Instant::now();
            let ordering =
                futures::stream::iter(&names).for_each_concurrent(16, |name| self.order(&home, through_nave, name));
            assert_eq!(tokio::join!(ordering, added.take(count).count()).1, count);
            timings[usize::from(through_nave)] = began.elapsed();
            for name in &names {
                home.until("VirtualMachine", name, |machine| machine["status"]["printableStatus"] == "Running").await;
            }
        }
        timings
    }
}
