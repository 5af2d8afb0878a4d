//! What KubeVirt fills in: in a VM at admission, and in a VMI when it is made.

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::{Value, json};

use crate::standins::{
    json::{items, named, omit_empty, slot, text},
    quantity::Quantity,
};

/// The spec that the mutating webhook stores in place of the VM's own.
pub fn vm_spec(vm: &Value, is_new: bool) -> Value {
    let mut spec = vm["spec"].clone();
    omit_empty(&mut spec);
    if !spec["template"]["spec"].is_object() {
        return spec;
    }
    let template = &mut spec["template"];
    fill(template, &["spec", "architecture"], || "amd64".into());
    fill(template, &["spec", "domain", "machine", "type"], || "q35".into());
    fill(template, &["spec", "domain", "resources"], || json!({}));
    if is_new {
        fill(template, &["metadata", "annotations", "kubevirt.io/pci-topology-version"], || "v3".into());
        fill(template, &["spec", "domain", "firmware", "uuid"], || uuid(&fastrand::u128(..).to_be_bytes()));
        fill(template, &["spec", "domain", "firmware", "serial"], || uuid(&fastrand::u128(..).to_be_bytes()));
    }
    // An update that drops the UUID does not get it back: the guest becomes another machine.
    fill(template, &["spec", "domain", "firmware", "uuid"], || uuid(text(&vm["metadata"]["name"]).as_bytes()));
    normalise_quantities(&mut spec);
    spec
}

fn fill(root: &mut Value, path: &[&str], default: impl FnOnce() -> Value) {
    let field = slot(root, path);
    if field.is_null() || *field == "" {
        *field = default();
    }
}

fn uuid(seed: &[u8]) -> Value {
    let hex = hex::encode(digest(&SHA256, seed));
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[12..15], &hex[15..18], &hex[18..30]).into()
}

fn normalise_quantities(value: &mut Value) {
    let normalise = |value: &mut Value| {
        if let Some(quantity) = Quantity::parse(value) {
            *value = quantity.canonical().into();
        }
    };
    match value {
        Value::Array(entries) => entries.iter_mut().for_each(normalise_quantities),
        Value::Object(fields) => {
            for (name, field) in fields {
                match (name.as_str(), field) {
                    ("metadata" | "nodeSelector" | "matchLabels", _) => {}
                    ("requests" | "limits", Value::Object(amounts)) => amounts.values_mut().for_each(normalise),
                    ("guest" | "maxGuest" | "capacity", amount) => normalise(amount),
                    (_, field) => normalise_quantities(field),
                }
            }
        }
        _ => {}
    }
}

/// The spec of a VMI made from this template spec: with the pod network if it has none, and a disk for each volume.
pub fn vmi_spec(template: &Value) -> Value {
    let mut spec = template.clone();
    let devices = &template["domain"]["devices"];
    if template["networks"].is_null() && devices["autoattachPodInterface"] != false {
        *slot(&mut spec, &["networks"]) = json!([{"name": "default", "pod": {}}]);
        *slot(&mut spec, &["domain", "devices", "interfaces"]) = json!([{"name": "default", "bridge": {}}]);
    }
    let names = items(&template["volumes"]).iter().map(|volume| &volume["name"]);
    let bare = names.filter(|name| named(&devices["disks"], name).or(named(&devices["filesystems"], name)).is_none());
    let disks = items(&devices["disks"]).iter().cloned().chain(bare.map(|name| json!({"name": name})));
    *slot(&mut spec, &["domain", "devices", "disks"]) = disks.collect();
    omit_empty(&mut spec);
    spec
}

#[cfg(test)]
mod tests {
    use super::*;

    fn vm(domain: Value) -> Value {
        json!({"metadata": {"name": "web"}, "spec": {"template": {"spec": {"domain": domain}}}})
    }

    #[test]
    fn a_new_vm_is_defaulted_once_and_for_all() {
        let asked =
            vm(json!({"memory": {"guest": "2048Mi"}, "resources": {"limits": {"cpu": 2}}, "devices": {"gpus": []}}));
        let spec = vm_spec(&asked, true);
        let domain = &spec["template"]["spec"]["domain"];
        assert_eq!(domain["memory"]["guest"], "2Gi");
        assert_eq!(domain["resources"]["limits"]["cpu"], "2");
        assert_eq!(domain["devices"], json!({}));
        assert_eq!(domain["machine"]["type"], "q35");
        assert_eq!(text(&domain["firmware"]["serial"]).len(), 36);
        assert_ne!(spec, vm_spec(&asked, true), "two VMs share a firmware identity");
        assert_eq!(vm_spec(&json!({"spec": spec}), false), spec);
    }

    #[test]
    fn a_uuid_that_an_update_drops_is_derived_from_the_name() {
        let firmware = || vm_spec(&vm(json!({})), false)["template"]["spec"]["domain"]["firmware"].clone();
        assert_eq!(firmware(), firmware());
        assert!(firmware()["uuid"].is_string() && firmware()["serial"].is_null());
    }
}
