//! The hub's planners together, against an API server that is only a map, and control planes that start at once.

mod capi;
mod hypershift;

use std::collections::HashMap;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{plan, planes::Plane, secrets};
use crate::standins::{
    conditions,
    kubevirt::vmi::Power,
    world::{Key, Kind, Object, World, is_deleting},
    write::{Verb, Write},
};

const NAMESPACE: &str = "work";

#[derive(Default)]
struct Hub {
    world: World,
    planes: HashMap<Key, Plane>,
    is_full: bool,
    created: u32,
}

fn key(kind: Kind, name: &str) -> Key {
    Key::new(kind, NAMESPACE, name)
}

fn annotated(annotation: &str, value: Option<&str>) -> Value {
    json!({"metadata": {"annotations": {annotation: value}}})
}

impl Hub {
    fn new() -> Self {
        let mut hub = Self::default();
        hub.create(Key::new(Kind::Namespace, "", NAMESPACE), json!({}));
        hub
    }

    fn get(&self, key: &Key) -> Value {
        json!(self.world.objects.get(key))
    }

    fn create(&mut self, key: Key, mut body: Value) {
        self.created += 1;
        let identity =
            json!({"name": key.name, "namespace": key.namespace, "uid": self.created.to_string(), "generation": 1});
        json_patch::merge(&mut body["metadata"], &identity);
        assert!(self.world.objects.insert(key, serde_json::from_value(body).unwrap()).is_none());
    }

    fn secret(&mut self, namespace: &str, name: &str, data: &[(&str, &str)]) {
        let data: Value = data.iter().map(|(key, value)| (*key, secrets::encode(value))).collect();
        self.create(Key::new(Kind::Secret, namespace, name), json!({"data": data}));
    }

    fn patch(&mut self, key: &Key, patch: Value) {
        let mut body = self.get(key);
        let spec = body["spec"].clone();
        json_patch::merge(&mut body, &patch);
        let mut object: Object = serde_json::from_value(body).unwrap();
        object.metadata.generation = object.metadata.generation.map(|it| it + i64::from(object.data["spec"] != spec));
        match is_deleting(&object) && object.finalizers().is_empty() {
            true => self.world.objects.remove(key),
            false => self.world.objects.insert(key.clone(), object),
        };
    }

    fn delete(&mut self, key: &Key) {
        self.patch(key, json!({"metadata": {"deletionTimestamp": Timestamp::UNIX_EPOCH}}));
    }

    /// Plans until nothing changes, though the clock moves on.
    fn settle(&mut self) {
        for second in 0..50 {
            let mut is_idle = true;
            for key in self.world.objects.keys().cloned().collect::<Vec<_>>() {
                let Some(object) = self.world.objects.get(&key) else { continue };
                let absent = if self.is_full { Plane::Crowded } else { Plane::Absent };
                let view = self.world.view(Timestamp::from_second(second).unwrap());
                let (writes, power) = plan(&view, key.kind, object, self.planes.get(&key).unwrap_or(&absent), None);
                let up = Plane::Up { port: 1, kubeconfig: "admin".to_owned() };
                is_idle &= writes.is_empty();
                is_idle &= match power {
                    Power::On if !self.is_full => self.planes.insert(key, up).is_some(),
                    Power::Off => self.planes.remove(&key).is_none(),
                    _ => true,
                };
                writes.into_iter().for_each(|write| self.carry_out(write));
            }
            if is_idle {
                return;
            }
        }
        panic!("the planners never come to rest");
    }

    fn carry_out(&mut self, Write { verb, key, body, .. }: Write) {
        match verb {
            Verb::Create => self.create(key, body),
            Verb::Patch | Verb::PatchStatus => self.patch(&key, body),
            Verb::PutStatus => self.world.objects.get_mut(&key).unwrap().data["status"] = body["status"].clone(),
            Verb::Delete => self.delete(&key),
        }
    }

    #[track_caller]
    fn expect(&mut self, key: &Key, kind: &str, status: &str, phrase: &str) {
        self.settle();
        let found = conditions::find(&self.world.objects[key], kind);
        assert!(found["status"] == status && found.to_string().contains(phrase), "{phrase:?} is not {found}");
    }
}
