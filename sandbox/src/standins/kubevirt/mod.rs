//! The stand-in for KubeVirt, and for the scheduler and kubelet that would run its launcher pods.

pub mod defaults;
mod launch;
pub mod pod;
pub mod rules;
mod schedule;
mod status;
pub mod vm;
pub mod vmi;

use serde_json::Value;

use super::{json::items, quantity};

/// The claims behind the volumes of a VMI spec.
fn claim_names(spec: &Value) -> impl Iterator<Item = &str> {
    items(&spec["volumes"]).iter().filter_map(claim_name)
}

/// A DataVolume's claim has its name.
fn claim_name(volume: &Value) -> Option<&str> {
    volume["dataVolume"]["name"].as_str().or(volume["persistentVolumeClaim"]["claimName"].as_str())
}

fn is_hotpluggable(volume: &Value) -> bool {
    volume["dataVolume"]["hotpluggable"] == true || volume["persistentVolumeClaim"]["hotpluggable"] == true
}

/// The settings of a cloud-init volume of either flavour, or null.
fn cloud_init(volume: &Value) -> &Value {
    volume.get("cloudInitNoCloud").unwrap_or(&volume["cloudInitConfigDrive"])
}

/// The resource names of the GPUs and other host devices in a VMI spec.
fn device_names(spec: &Value) -> impl Iterator<Item = &str> {
    let devices = &spec["domain"]["devices"];
    items(&devices["gpus"])
        .iter()
        .chain(items(&devices["hostDevices"]))
        .filter_map(|device| device["deviceName"].as_str())
}

/// The memory that a VMI spec asks for, in thousandths of a byte.
fn memory(spec: &Value) -> u128 {
    let (domain, resources) = (&spec["domain"], &spec["domain"]["resources"]);
    let choices = [&resources["requests"]["memory"], &domain["memory"]["guest"], &resources["limits"]["memory"]];
    choices.into_iter().map(quantity::size).find(|size| *size > 0).unwrap_or(0)
}
