//! A rotation's way to a cluster, the cost of the audit, and a grant to many namespaces, each beside the direct path.
#![allow(clippy::unwrap_used)]

use std::{
    collections::HashSet,
    pin::pin,
    time::{Duration, Instant},
};

use clap::Parser;
use futures::{Stream, StreamExt, stream};
use kube::api::{WatchEvent, WatchParams};
use nave_e2e::{
    Kube, Sandbox, footprint,
    manifests::named,
    succeed,
    timing::{HEADER, Samples, WARM_UP, row},
};
use serde_json::{Value, json};

/// As many as the controller has workers.
const CONNECTIONS: usize = 16;

#[derive(Parser)]
struct Arguments {
    /// Rotations for each path
    #[arg(long, default_value_t = 100)]
    samples: usize,
    /// The sizes of grants, each to new namespaces
    #[arg(long, default_values_t = [100, 1000], num_args = 1..)]
    namespaces: Vec<usize>,
    /// Passed by cargo
    #[arg(long, hide = true)]
    bench: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let Arguments { samples, namespaces, .. } = Arguments::parse();
    let sandbox = Sandbox::up(env!("CARGO_BIN_EXE_nave-under-test"), &["--empty", "--guests", "echo"]);
    let hub = sandbox.admin("hub").await.within("nave-system");
    let east = sandbox.admin("east").await.within("kube-system");
    let spec = json!({"provider": "aws", "secretRef": {"name": "aws"}, "deliverPrimary": true});
    let secret = |name| named("Secret", name, keys("first"));
    hub.apply([secret("aws"), secret("plain"), named("Credential", "aws", json!({"spec": spec}))]).await;
    east.apply([secret("plain")]).await;
    let cloud = json!({"spec": {"cloud": {"credential": {"namespace": "nave-system", "name": "aws"}}}});
    hub.patch("WorkloadCluster", "east", cloud).await;
    hub.until("Credential", "aws", |it| is_confirmed(it, 1)).await;

    println!("{HEADER}");
    rotations(&sandbox, &hub, &east, samples).await;
    println!("\n| Namespaces | Direct (s) | Nave (s) | Ratio | Controller's memory (MiB) |\n|---|---|---|---|---|");
    for count in namespaces {
        let [direct, nave] = grant(&hub, count).await.map(|time| time.as_secs_f64());
        let memory = footprint(sandbox.pid("controller")).1 >> 10;
        println!("| {count} | {direct:.1} | {nave:.1} | {:.2} | {memory} |", nave / direct);
    }
}

fn keys(password: &str) -> Value {
    json!({"stringData": {"AccessKeyID": "example", "SecretAccessKey": password}})
}

fn is_confirmed(credential: &Value, revision: usize) -> bool {
    credential["status"]["clusters"][0]["revision"] == revision
}

/// Every change to the objects of a kind from now on.
async fn changes(cluster: &Kube, kind: &str) -> impl Stream<Item = Value> + use<> {
    let api = cluster.api(kind);
    let version = api.list_metadata(&Default::default()).await.unwrap().metadata.resource_version.unwrap();
    api.watch(&WatchParams::default(), &version).await.unwrap().filter_map(async |event| match event.unwrap() {
        WatchEvent::Added(object) | WatchEvent::Modified(object) => Some(json!(object)),
        _ => None,
    })
}

async fn rotations(sandbox: &Sandbox, hub: &Kube, east: &Kube, samples: usize) {
    let mut timings: [Samples; 7] = Default::default();
    let file = tempfile::NamedTempFile::new().unwrap();
    for round in 0..WARM_UP + samples {
        let (mut secrets, mut credentials) =
            (pin!(changes(east, "Secret").await), pin!(changes(hub, "Credential").await));
        let password = || keys(&format!("round-{round}"));
        let timed = async |write: std::pin::Pin<&mut dyn Future<Output = Value>>, began: Instant| {
            write.await;
            began.elapsed()
        };
        let plain_write = timed(pin!(hub.patch("Secret", "plain", password())), Instant::now()).await;

        let began = Instant::now();
        let seen = async { secrets.next().await.map(|_| began.elapsed()).unwrap() };
        let (_, direct) = tokio::join!(east.patch("Secret", "plain", password()), seen);

        let began = Instant::now();
        let arrival = async { secrets.next().await.map(|_| began.elapsed()).unwrap() };
        let confirmation = async {
            while !is_confirmed(&credentials.next().await.unwrap(), 2 * round + 2) {}
            began.elapsed()
        };
        let write = pin!(hub.patch("Secret", "aws", password()));
        let (audited_write, arrival, confirmation) = tokio::join!(timed(write, began), arrival, confirmation);

        std::fs::write(&file, format!("[default]\naws_access_key_id=example\naws_secret_access_key=file-{round}\n"))
            .unwrap();
        let run = |mut command: std::process::Command| {
            let began = Instant::now();
            succeed(&mut command);
            began.elapsed()
        };
        let patch = keys(&format!("file-{round}")).to_string();
        let kubectl =
            run(sandbox.kubectl(&["--context=east", "-nkube-system", "patch", "secret", "plain", "-p", &patch]));
        let rotate = ["--sandbox", "-nnave-system", "credential", "rotate", "aws", "--wait", "--from-file"];
        let command = run(sandbox.nave(&[&rotate[..], &[file.path().to_str().unwrap()]].concat()));

        let times = [plain_write, audited_write, direct, arrival, confirmation, kubectl, command];
        timings.iter_mut().zip(times).for_each(|(samples, time)| samples.0.extend((round >= WARM_UP).then_some(time)));
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let [plain_write, audited_write, direct, arrival, confirmation, kubectl, command] = &timings;
    row("A write to an audited Secret", plain_write, audited_write);
    row("Rotation, until the cluster has it", direct, arrival);
    row("Rotation, until it is confirmed", direct, confirmation);
    row("`nave credential rotate --wait`", kubectl, command);
}

/// The direct path creates a ConfigMap in each namespace and then changes it, as a copy is made and given its status.
async fn grant(hub: &Kube, count: usize) -> [Duration; 2] {
    let names: Vec<_> = (0..count).map(|index| format!("team-{count}-{index}")).collect();
    stream::iter(&names).for_each_concurrent(CONNECTIONS, |it| hub.apply([named("Namespace", it, json!({}))])).await;
    // The controller manager gives each its service account meanwhile.
    for name in &names {
        hub.within(name).until("ServiceAccount", "default", Value::is_object).await;
    }
    let began = Instant::now();
    let write_twice = async |name: &String| {
        let home = hub.within(name);
        home.apply([named("ConfigMap", "aws", json!({"data": {"provider": "aws"}}))]).await;
        home.patch("ConfigMap", "aws", json!({"data": {"state": "Ready"}})).await;
    };
    stream::iter(&names).for_each_concurrent(CONNECTIONS, write_twice).await;
    let direct = began.elapsed();

    let (mut copies, mut ready) = (pin!(changes(&hub.within(""), "Credential").await), HashSet::new());
    let (spec, began) = (json!({"spec": {"namespaces": names, "credentials": ["aws"]}}), Instant::now());
    hub.apply([named("AccessGrant", &format!("grant-{count}"), spec)]).await;
    while ready.len() < count {
        let copy = copies.next().await.unwrap();
        ready.extend((copy["status"]["source"] == "Granted").then(|| copy["metadata"]["namespace"].to_string()));
    }
    [direct, began.elapsed()]
}
