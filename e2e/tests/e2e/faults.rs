//! Parts die and come back. No VM is lost or restarted, and nobody has to help.

use std::{collections::BTreeMap, time::Duration};

use nave_e2e::{Kube, condition, echo, eventually, manifests};
use serde_json::json;

use crate::lab::{CI, Lab, replaced};

async fn identities(home: &Kube, name: &str) -> [String; 3] {
    let disk = format!("{name}-root-disk");
    [
        home.uid("VirtualMachine", name).await,
        home.uid("VirtualMachineInstance", name).await,
        home.uid("DataVolume", &disk).await,
    ]
}

#[tokio::test]
async fn killing_any_part_in_the_middle_of_work_loses_no_vm() {
    let lab = Lab::alone().await;
    let home = lab.quickstart().await;
    let before = identities(&home, "web").await;
    let parts = ["controller", "gateway-0", "agent-east", "apiserver-east"];
    for part in parts {
        let names: Vec<_> = (0..8).map(|number| format!("{part}-{number}")).collect();
        lab.hub.apply(names[..5].iter().map(|name| manifests::instance(name, json!({})))).await;
        lab.hub.delete(CI, &names[0]).await;
        lab.sandbox.part("kill", part);
        lab.hub.apply(names[5..].iter().map(|name| manifests::instance(name, json!({})))).await;
        lab.hub.delete(CI, &names[1]).await;
        lab.sandbox.part("start", part);
        for name in &names[2..] {
            lab.hub.ready(CI, name).await;
        }
        for name in &names[..2] {
            lab.hub.gone(CI, name).await;
        }
        echo(&mut lab.console("web").await, b"back").await;
        assert_eq!(identities(&home, "web").await, before, "after killing {part}");
    }
    for kind in ["VirtualMachine", "DataVolume"] {
        assert_eq!(home.list(kind).await.len(), 1 + 6 * parts.len(), "{kind}");
    }
}

#[tokio::test]
async fn consoles_and_repairs_go_on_with_no_controller() {
    let lab = Lab::alone().await;
    let home = lab.quickstart().await;
    let mut attached = lab.console("web").await;
    lab.sandbox.part("kill", "controller");
    echo(&mut attached, b"an open one stays").await;
    echo(&mut lab.console("web").await, b"a new one opens").await;

    lab.sandbox.part("kill", "gateway-0");
    let uid = home.uid("NetworkPolicy", "nave-vm-web").await;
    home.delete("NetworkPolicy", "nave-vm-web").await;
    replaced(&home, "NetworkPolicy", "nave-vm-web", &uid).await;

    // A fresh agent holds no bundle, and finds the VM by its marks.
    lab.sandbox.part("kill", "agent-east");
    for part in ["gateway-0", "agent-east"] {
        lab.sandbox.part("start", part);
    }
    echo(&mut lab.console("web").await, b"by its marks").await;
}

#[tokio::test]
async fn sigterm_ends_the_controller_in_good_order() {
    let lab = Lab::alone().await;
    lab.hub.apply(manifests::network()).await;
    let names: Vec<_> = (0..20).map(|number| format!("vm-{number}")).collect();
    lab.hub.apply(names.iter().map(|name| manifests::instance(name, json!({})))).await;
    let earlier = lab.sandbox.log("controller").len();
    lab.sandbox.part("stop", "controller");
    assert!(!lab.sandbox.log("controller")[earlier..].contains("error:"));
    let leases =
        kube::Api::<k8s_openapi::api::coordination::v1::Lease>::namespaced(lab.hub.client.clone(), "nave-system");
    assert_eq!(leases.get("nave-controller").await.unwrap().spec.unwrap().holder_identity, None);
    lab.sandbox.part("start", "controller");
    for name in &names {
        lab.hub.ready(CI, name).await;
    }
}

#[tokio::test]
async fn a_cluster_that_is_away_shows_as_away_and_catches_up() {
    let lab = Lab::alone().await;
    let home = lab.quickstart().await;
    lab.hub.apply([manifests::instance("doomed", json!({}))]).await;
    lab.hub.ready(CI, "doomed").await;
    let before = identities(&home, "web").await;
    lab.sandbox.part("stop", "agent-east");
    lab.hub.delete(CI, "doomed").await;
    let stale = lab.hub.until(CI, "web", |web| condition(web, "ClusterConnected")["status"] == "False").await;
    assert_eq!(stale["status"]["phase"], "Running");
    lab.hub.says(CI, "doomed", "ClusterNotConnected", "east").await;
    lab.hub.apply([manifests::like("Subnet", "late", json!({"ipv4Cidr": "10.10.2.0/24"}))]).await;
    lab.hub.says("Subnet", "late", "NoCluster", "east is not connected").await;

    lab.sandbox.part("start", "agent-east");
    lab.hub.until(CI, "web", |web| condition(web, "ClusterConnected")["status"] == "True").await;
    lab.hub.gone(CI, "doomed").await;
    lab.hub.ready("Subnet", "late").await;
    assert_eq!(identities(&home, "web").await, before);
}

#[tokio::test]
async fn a_restart_happens_once_across_a_crash_of_any_part() {
    let lab = Lab::alone().await;
    let home = lab.quickstart().await;
    for (minute, part) in ["agent-east", "gateway-0", "controller"].into_iter().enumerate() {
        // The finalizer keeps the old guest stopping, so the crash falls in the middle of the restart.
        let old = home.uid("VirtualMachineInstance", "web").await;
        let hold = |operation: serde_json::Value| {
            let patch = json!([operation]).to_string();
            nave_e2e::succeed(&mut lab.sandbox.kubectl(&[
                "--context=east",
                "-n",
                &home.namespace,
                "patch",
                "vmi",
                "web",
                "--type=json",
                "-p",
                &patch,
            ]));
        };
        hold(json!({"op": "add", "path": "/metadata/finalizers", "value": ["example.com/hold"]}));
        let requested = format!("2020-01-01T00:0{minute}:00Z");
        lab.hub.patch(CI, "web", json!({"spec": {"restartRequestedAt": requested}})).await;
        home.until("VirtualMachineInstance", "web", |guest| guest["metadata"]["deletionTimestamp"].is_string()).await;
        lab.hub.until(CI, "web", |web| condition(web, "RestartInProgress")["status"] == "True").await;
        lab.sandbox.part("kill", part);
        hold(json!({"op": "add", "path": "/metadata/finalizers", "value": []}));
        let new = replaced(&home, "VirtualMachineInstance", "web", &old).await;
        lab.sandbox.part("start", part);

        let done = lab.hub.until(CI, "web", |web| web["status"]["lastRestartedAt"] == requested).await;
        assert_eq!(
            [&condition(&done, "RestartInProgress")["status"], &condition(&done, "Ready")["status"]],
            ["False", "True"]
        );
        assert_eq!(home.uid("VirtualMachineInstance", "web").await, new["metadata"]["uid"], "after killing {part}");
    }
}

/// How many writes an API server has been asked for, by kind and verb, of the kinds that Nave writes.
async fn writes(cluster: &Kube) -> BTreeMap<String, String> {
    let metrics = cluster.client.request_text(http::Request::get("/metrics").body(Vec::new()).unwrap()).await.unwrap();
    let is_write = |line: &&str| {
        ["POST", "PUT", "PATCH", "APPLY", "DELETE"].iter().any(|verb| line.contains(&format!("verb=\"{verb}\"")))
    };
    let ours = [
        "osac.openshift.io",
        "nave.dev",
        "kubevirt.io",
        "k8s.ovn.org",
        "networkpolicies",
        "rolebindings",
        "\"secrets",
        "\"namespaces",
    ];
    let lines = metrics
        .lines()
        .filter(|line| line.starts_with("apiserver_request_total") && ours.iter().any(|kind| line.contains(kind)));
    lines
        .filter(is_write)
        .filter_map(|line| line.rsplit_once(' '))
        .map(|(name, count)| (name.into(), count.into()))
        .collect()
}

#[tokio::test]
async fn an_idle_system_writes_nothing_even_when_its_parts_restart() {
    let lab = Lab::alone().await;
    lab.hub.apply([manifests::instance("windows", json!({"guestOSFamily": "windows", "memoryGiB": 1024}))]).await;
    lab.quickstart().await;
    lab.hub.ready(CI, "windows").await;
    let count = async || (writes(&lab.hub).await, writes(&lab.east).await);
    // What other tests left must come to rest too.
    let at_rest = async || {
        eventually("three quiet seconds", async || {
            let before = count().await;
            tokio::time::sleep(Duration::from_secs(3)).await;
            if count().await == before { Ok(before) } else { Err("writes go on".into()) }
        })
        .await
    };
    let changes_recorded = async || {
        let records = lab.hub.list("CredentialAuditRecord").await;
        records.iter().filter(|record| record["spec"]["action"] != "Read").count()
    };
    let (before, recorded) = (at_rest().await, changes_recorded().await);
    assert!(!before.0.is_empty() && !before.1.is_empty());
    for part in ["controller", "gateway-0", "agent-east"] {
        lab.sandbox.part("kill", part);
        lab.sandbox.part("start", part);
    }
    let mut after = at_rest().await;
    // These rightly say that the gateway was gone for a moment, and which transport won the race.
    let mut before = before;
    for counts in [&mut before.0, &mut after.0] {
        counts.retain(|name, _| !name.contains("hubgateways") && !name.contains("workloadclusters"));
        // The stand-ins go on watching Secrets, and those reads are recorded.
        counts.retain(|name, _| !name.contains("credentialauditrecords"));
    }
    assert_eq!(after, before);
    assert_eq!(changes_recorded().await, recorded);
}
