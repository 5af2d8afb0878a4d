//! The scheduler. It asks whether a VMI would fit a node if it were alone there.

use std::collections::BTreeMap;

use kube::ResourceExt;
use serde_json::Value;

use super::{device_names, memory};
use crate::standins::{
    guest::{Guest, MOST_QEMU_GUESTS},
    json::{fields, text},
    quantity,
    world::{Kind, Object, View, uid_of},
};

/// A node, the same one each time, or the scheduler's complaint.
pub fn choose_node<'a>(view: &View<'a>, vmi: &Object, guest: Guest) -> Result<&'a Object, String> {
    let nodes = view.all(Kind::Node, "");
    let (mut fitting, mut objections) = (Vec::new(), BTreeMap::<String, usize>::new());
    for node in &nodes {
        match objection(node, &vmi.data["spec"]) {
            Some(objection) => *objections.entry(objection).or_default() += 1,
            None => fitting.push(*node),
        }
    }
    let none_available = |why: &str| format!("0/{} nodes are available: {why}.", nodes.len());
    if fitting.is_empty() {
        let objections: Vec<_> = objections.iter().map(|(objection, nodes)| format!("{nodes} {objection}")).collect();
        return Err(none_available(&objections.join(", ")));
    }
    if guest == Guest::NoRoom {
        view.await_vacancy();
        return Err(none_available(&format!(
            "the KubeVirt stand-in runs at most {MOST_QEMU_GUESTS} QEMU guests; \
             stop a VM, or start the sandbox with --guests echo"
        )));
    }
    Ok(fitting[uid_of(vmi).bytes().map(usize::from).sum::<usize>() % fitting.len()])
}

fn objection(node: &Object, spec: &Value) -> Option<String> {
    if node.data["spec"]["unschedulable"] == true {
        return Some("node(s) were unschedulable".to_owned());
    }
    let selector = fields(&spec["nodeSelector"]).map(|(label, value)| (label, text(value)));
    let has_label = |(label, value)| node.labels().get::<str>(label).is_some_and(|held| held == value);
    if !selector.chain([("kubevirt.io/schedulable", "true")]).all(has_label) {
        return Some("node(s) didn't match Pod's node affinity/selector".to_owned());
    }
    let topology =
        ["sockets", "cores", "threads"].map(|level| spec["domain"]["cpu"][level].as_u64().unwrap_or(1).max(1));
    let cpus = topology.into_iter().map(u128::from).fold(1000, u128::saturating_mul);
    let mut needs = BTreeMap::from([("cpu", cpus), ("memory", memory(spec))]);
    for device in device_names(spec) {
        *needs.entry(device).or_default() += 1000;
    }
    let allocatable = &node.data["status"]["allocatable"];
    let (resource, _) = needs.into_iter().find(|(resource, need)| *need > quantity::size(&allocatable[*resource]))?;
    Some(format!("Insufficient {resource}"))
}
