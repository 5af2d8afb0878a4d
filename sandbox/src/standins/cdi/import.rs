//! A DataVolume's way to `Succeeded`. This also plays the storage driver that binds its claim.

use kube::ResourceExt;
use serde_json::{Value, json};

use super::storage;
use crate::standins::{
    conditions::{condition, stamped},
    json::{fields, text},
    world::{Kind, Object, View, is_deleting, name_of, namespace_of, owner_of, uid_of},
    write::Write,
};

/// An import from a host under this domain fails for ever.
const FAILING_DOMAIN: &str = ".invalid";
/// An import from this host stays at [`SLOW_PROGRESS`] for ever.
const SLOW_HOST: &str = "slow.stand-in.test";
const SLOW_PROGRESS: &str = "45.00%";

/// The scheduler sets this on a claim when its first consumer has a node.
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const BIND_AT_ONCE: &str = "cdi.kubevirt.io/storage.bind.immediate.requested";
/// With this, CDI expects the claim to exist. Without it, CDI makes a deleted claim again, and imports anew.
const PREPOPULATED: &str = "cdi.kubevirt.io/storage.prePopulated";

enum Stage {
    /// There is no claim to import into, for this reason and with this message.
    Unclaimed(&'static str, String),
    ClassMissing(String),
    AwaitingConsumer,
    Binding,
    /// The importer's pod cannot start.
    Misconfigured(String),
    Failing(String),
    Slow,
    Done,
}

pub fn phase(volume: &Object) -> &str {
    text(&volume.data["status"]["phase"])
}

/// `refusal` is why the claim could not be created last time.
pub fn plan(view: &View, volume: &Object, refusal: Option<&str>) -> Vec<Write> {
    if is_deleting(volume) {
        return Vec::new();
    }
    let (stage, write) = match view.get(Kind::VolumeClaim, namespace_of(volume), name_of(volume)) {
        None if volume.annotations().contains_key(PREPOPULATED) => {
            (Stage::Unclaimed("NotFound", "No PVC found".into()), None)
        }
        None => make_claim(view, volume, refusal),
        Some(claim) if owner_of(claim) != Some(uid_of(volume)) => {
            let message = format!("Resource \"{}\" already exists and is not managed by DataVolume", name_of(claim));
            (Stage::Unclaimed("ErrResourceExists", message), None)
        }
        Some(claim) if claim.data["status"]["phase"] != "Bound" => bind(view, volume, claim),
        Some(_) if phase(volume) == "Succeeded" => (Stage::Done, None),
        Some(_) => (import(view, volume), None),
    };
    Write::status(Kind::DataVolume, volume, status(view, volume, stage)).into_iter().chain(write).collect()
}

fn make_claim(view: &View, volume: &Object, refusal: Option<&str>) -> (Stage, Option<Write>) {
    let mut spec = storage(&volume.data["spec"]).clone();
    let class = class_of(view, &spec);
    if spec.is_object() && spec["accessModes"].is_null() {
        if let Err(complaint) = class {
            let message = format!(
                "DataVolume.storage spec is missing accessMode and no storageClass to choose profile: {complaint}"
            );
            return (Stage::Unclaimed("ErrClaimNotValid", message), None);
        }
        spec["accessModes"] = json!(["ReadWriteOnce"]);
    }
    let stage = match refusal {
        Some(refusal) if refusal.contains("exceeded quota") => Stage::Unclaimed("ErrExceededQuota", refusal.to_owned()),
        Some(refusal) => Stage::Unclaimed("ErrClaimNotValid", refusal.to_owned()),
        None => unbound_stage(class, volume, false),
    };
    let claim = json!({"metadata": {"labels": volume.metadata.labels}, "spec": spec});
    (stage, Some(Write::create(Kind::VolumeClaim, name_of(volume), (Kind::DataVolume, volume), claim)))
}

fn bind(view: &View, volume: &Object, claim: &Object) -> (Stage, Option<Write>) {
    let spec = &claim.data["spec"];
    let stage = unbound_stage(class_of(view, spec), volume, claim.annotations().contains_key(SELECTED_NODE));
    let bound =
        json!({"phase": "Bound", "accessModes": spec["accessModes"], "capacity": spec["resources"]["requests"]});
    let write = Write::status(Kind::VolumeClaim, claim, bound).filter(|_| matches!(stage, Stage::Binding));
    (stage, write)
}

fn class_of<'a>(view: &View<'a>, claim: &Value) -> Result<&'a Object, String> {
    if let Some(name) = claim["storageClassName"].as_str() {
        return view
            .get(Kind::StorageClass, "", name)
            .ok_or(format!("storageclass.storage.k8s.io \"{name}\" not found"));
    }
    let is_default = |class: &&Object| {
        class.annotations().get("storageclass.kubernetes.io/is-default-class").is_some_and(|value| value == "true")
    };
    view.all(Kind::StorageClass, "").into_iter().find(is_default).ok_or("there is no default storage class".to_owned())
}

fn unbound_stage(class: Result<&Object, String>, volume: &Object, has_consumer: bool) -> Stage {
    let may_wait = !has_consumer && !volume.annotations().contains_key(BIND_AT_ONCE);
    match class {
        Err(complaint) => Stage::ClassMissing(complaint),
        Ok(class) if may_wait && class.data["volumeBindingMode"] == "WaitForFirstConsumer" => Stage::AwaitingConsumer,
        Ok(_) => Stage::Binding,
    }
}

fn source(volume: &Object) -> &Value {
    fields(&volume.data["spec"]["source"]).next().map_or(&Value::Null, |(_, source)| source)
}

/// Empty when the volume is not imported from a URL.
pub fn source_host(volume: &Object) -> &str {
    let address = text(&source(volume)["url"]).split_once("://").map_or("", |(_, address)| address);
    address.split(['/', ':']).next().unwrap_or_default()
}

fn import(view: &View, volume: &Object) -> Stage {
    if let Some(name) = source(volume)["secretRef"].as_str() {
        let namespace = namespace_of(volume);
        let Some(secret) = view.get(Kind::Secret, namespace, name) else {
            return Stage::Misconfigured(format!("secret \"{name}\" not found"));
        };
        if let Some(key) = ["accessKeyId", "secretKey"].into_iter().find(|key| secret.data["data"][*key].is_null()) {
            return Stage::Misconfigured(format!("couldn't find key {key} in Secret {namespace}/{name}"));
        }
    }
    match source_host(volume) {
        SLOW_HOST => Stage::Slow,
        host if host.ends_with(FAILING_DOMAIN) => Stage::Failing(format!(
            "Unable to process data: failed to pull image: dial tcp: lookup {host}: no such host (CDI stand-in)"
        )),
        _ => Stage::Done,
    }
}

fn status(view: &View, volume: &Object, stage: Stage) -> Value {
    let name = name_of(volume);
    let pending = |detail: &str| condition("Bound", false, "Pending", &format!("PVC {name} Pending{detail}"));
    let bound = || condition("Bound", true, "Bound", &format!("PVC {name} Bound"));
    let idle = |reason, message| condition("Running", false, reason, message);
    let (phase, progress, bound, running) = match &stage {
        Stage::Unclaimed(reason, message) => {
            ("Pending", "N/A", condition("Bound", false, reason, message), idle("", ""))
        }
        Stage::ClassMissing(complaint) => ("Pending", "N/A", pending(&format!(": {complaint}")), idle("", "")),
        Stage::AwaitingConsumer => ("WaitForFirstConsumer", "N/A", pending(""), idle("", "")),
        Stage::Binding => ("ImportScheduled", "N/A", pending(""), idle("", "")),
        Stage::Misconfigured(message) => {
            ("ImportScheduled", "N/A", bound(), idle("CreateContainerConfigError", message))
        }
        Stage::Failing(message) => ("ImportInProgress", "N/A", bound(), idle("Error", message)),
        Stage::Slow => ("ImportInProgress", SLOW_PROGRESS, bound(), condition("Running", true, "Pod is running", "")),
        Stage::Done => ("Succeeded", "100.0%", bound(), idle("Completed", "Import Complete")),
    };
    let ready =
        condition("Ready", phase == "Succeeded", if matches!(stage, Stage::Slow) { "TransferRunning" } else { "" }, "");
    json!({
        "phase": phase, "progress": progress, "conditions": stamped(volume, vec![bound, ready, running], view.now),
        "claimName": (!matches!(stage, Stage::Unclaimed(..))).then_some(name),
        "restartCount": matches!(stage, Stage::Failing(_)).then_some(1),
    })
}
