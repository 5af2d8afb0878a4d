//! Hub objects for tests, as variations on the quick-start example.

use nave_common::compare::overlay;
use serde_json::{Value, json};

/// Tenant `acme`, VirtualNetwork `prod`, Subnet `frontend`, SecurityGroup `https` and ComputeInstance `web`.
pub fn quickstart() -> Vec<Value> {
    nave_deploy::objects(nave_deploy::QUICKSTART).unwrap()
}

/// The example without its instance.
pub fn network() -> Vec<Value> {
    quickstart().into_iter().filter(|object| object["kind"] != "ComputeInstance").collect()
}

/// The example's object of this kind, under another name and with these fields of its spec replaced.
pub fn like(kind: &str, name: &str, spec: Value) -> Value {
    let mut object = quickstart().into_iter().find(|object| object["kind"] == kind).unwrap();
    object["metadata"]["name"] = json!(name);
    let fields = object["spec"].as_object_mut().unwrap();
    fields.extend(spec.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    object
}

pub fn instance(name: &str, spec: Value) -> Value {
    like("ComputeInstance", name, spec)
}

/// An instance whose guest is the stand-in `flood`, `sink` or `deaf`.
pub fn guest(kind: &str) -> Value {
    instance(kind, json!({"image": {"sourceType": "registry", "sourceRef": format!("{kind}.stand-in.test/disk")}}))
}

pub fn named(kind: &str, name: &str, mut body: Value) -> Value {
    overlay(&mut body, &json!({"kind": kind, "metadata": {"name": name}}));
    body
}

pub fn with_metadata(mut object: Value, metadata: Value) -> Value {
    overlay(&mut object["metadata"], &metadata);
    object
}

pub fn of_tenant(tenant: &str, object: Value) -> Value {
    with_metadata(object, json!({"annotations": {nave_crds::marks::TENANT: tenant}}))
}

pub fn on_cluster(cluster: &str, object: Value) -> Value {
    with_metadata(object, json!({"labels": {nave_crds::marks::CLUSTER: cluster}}))
}
