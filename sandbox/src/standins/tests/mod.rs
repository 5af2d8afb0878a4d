//! The planners together, against an API server that is only a map.

mod admission;
mod launcher;
mod lifecycle;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{
    cdi,
    guest::Guest,
    json::text,
    kubevirt::{vm, vmi},
    ovn::{attach, ipam::Ipam, network},
    world::{Key, Kind, Object, World, is_deleting},
    write::{Verb, Write},
};

const NAMESPACE: &str = "tenant";

/// A VM as Nave renders one, with `patch` merged into its template's spec.
fn vm_with(patch: Value) -> Value {
    let mut spec = json!({
        "domain": {
            "cpu": {"cores": 2},
            "memory": {"guest": "2Gi"},
            "devices": {
                "disks": [{"name": "root", "disk": {"bus": "virtio"}}],
                "interfaces": [{"name": "default", "binding": {"name": "l2bridge"}}],
            },
        },
        "networks": [{"name": "default", "pod": {}}],
        "volumes": [{"name": "root", "dataVolume": {"name": "root"}}],
    });
    json_patch::merge(&mut spec, &patch);
    json!({"spec": {"runStrategy": "Always", "template": {"spec": spec}}})
}

struct Cluster {
    world: World,
    ipam: Ipam,
    /// What every VMI finds its guest doing.
    guest: Guest,
    now: Timestamp,
    created: u32,
}

impl Cluster {
    /// All that the VM of [`vm_with`] needs.
    fn new() -> Self {
        let now = Timestamp::UNIX_EPOCH;
        let mut cluster = Self { world: World::default(), ipam: Ipam::default(), guest: Guest::Up, now, created: 0 };
        for fixture in nave_deploy::objects(include_str!("../fixtures.yaml")).unwrap() {
            if let Some(kind) = Kind::WORKLOAD.into_iter().find(|kind| fixture["kind"] == kind.resource().kind) {
                cluster.create(kind, text(&fixture["metadata"]["name"]), fixture.clone());
            }
        }
        let labelled = |label: &str| json!({"metadata": {"labels": {label: "true"}}});
        cluster.create(Kind::Namespace, NAMESPACE, labelled(network::PRIMARY_LABEL));
        cluster.create(Kind::Node, "node", labelled("kubevirt.io/schedulable"));
        cluster.patch(Kind::Node, "node", json!({"status": {"allocatable": {"cpu": "8", "memory": "8Gi"}}}));
        cluster.add_network("primary", "10.1.0.0/24");
        cluster.add_disk("root", "images.example.com");
        cluster
    }

    fn add_network(&mut self, name: &str, subnet: &str) {
        let layer2 = json!({"role": "Primary", "subnets": [subnet], "ipam": {"lifecycle": "Persistent"}});
        self.create(Kind::Network, name, json!({"spec": {"topology": "Layer2", "layer2": layer2}}));
    }

    fn add_disk(&mut self, name: &str, host: &str) {
        let source = json!({"registry": {"url": format!("docker://{host}/disk")}});
        self.create(Kind::DataVolume, name, json!({"spec": {"source": source, "storage": {}}}));
    }

    fn key(kind: Kind, name: &str) -> Key {
        let namespace = match kind {
            Kind::Namespace | Kind::Node | Kind::StorageClass => "",
            Kind::KubeVirt => "kubevirt",
            Kind::Attachment => "ovn-kubernetes",
            _ => NAMESPACE,
        };
        Key::new(kind, namespace, name)
    }

    fn get(&self, kind: Kind, name: &str) -> Value {
        json!(self.world.objects.get(&Self::key(kind, name)))
    }

    fn create(&mut self, kind: Kind, name: &str, mut body: Value) {
        let key = Self::key(kind, name);
        self.created += 1;
        let identity = json!({"name": name, "namespace": key.namespace, "uid": self.created.to_string()});
        json_patch::merge(&mut body["metadata"], &identity);
        assert!(self.world.objects.insert(key, serde_json::from_value(body).unwrap()).is_none());
    }

    fn patch(&mut self, kind: Kind, name: &str, patch: Value) {
        let mut body = self.get(kind, name);
        json_patch::merge(&mut body, &patch);
        let object: Object = serde_json::from_value(body).unwrap();
        match is_deleting(&object) && object.finalizers().is_empty() {
            true => self.world.objects.remove(&Self::key(kind, name)),
            false => self.world.objects.insert(Self::key(kind, name), object),
        };
    }

    fn delete(&mut self, kind: Kind, name: &str) {
        self.patch(kind, name, json!({"metadata": {"deletionTimestamp": self.now}}));
    }

    fn plan(&mut self, key: &Key) -> Vec<Write> {
        let view = self.world.view(self.now);
        match (key.kind, self.world.objects.get(key)) {
            (Kind::Vm, Some(object)) => vm::plan(&view, object, None).writes,
            (Kind::Vmi, Some(object)) => vmi::plan(&view, object, self.guest, &mut self.ipam, None).0,
            (Kind::DataVolume, Some(object)) => cdi::import::plan(&view, object, None),
            (Kind::Network, Some(object)) => network::plan(&view, object).into_iter().collect(),
            (Kind::IpamClaim, Some(object)) => attach::plan_claim(&view, object).into_iter().collect(),
            _ => Vec::new(),
        }
    }

    /// Plans until nothing is written, though the clock moves on.
    fn settle(&mut self) {
        for _ in 0..50 {
            self.now += std::time::Duration::from_millis(300);
            let mut is_idle = true;
            for key in self.world.objects.keys().cloned().collect::<Vec<_>>() {
                for Write { verb, key, body, .. } in self.plan(&key) {
                    is_idle = false;
                    match verb {
                        Verb::Create => self.create(key.kind, &key.name, body),
                        Verb::Patch | Verb::PatchStatus | Verb::PutStatus => self.patch(key.kind, &key.name, body),
                        Verb::Delete => self.delete(key.kind, &key.name),
                    }
                }
            }
            if is_idle {
                return;
            }
        }
        panic!("the planners never come to rest");
    }

    #[track_caller]
    fn expect(&mut self, kind: Kind, name: &str, phrases: &[&str]) {
        self.settle();
        let status = self.get(kind, name)["status"].to_string();
        assert!(phrases.iter().all(|phrase| status.contains(phrase)), "{phrases:?} are not all in {status}");
    }

    #[track_caller]
    fn expect_vm(&mut self, printable: &str, phrase: &str) {
        self.expect(Kind::Vm, "web", &[&format!(r#""printableStatus":"{printable}""#), phrase]);
    }
}
