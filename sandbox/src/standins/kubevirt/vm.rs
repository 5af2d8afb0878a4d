//! The VM controller: makes, updates and deletes a VM's VMI as its run strategy says.

use std::time::Duration;

use kube::ResourceExt;
use nave_common::compare::merge_patch;
use serde_json::{Value, json};

use super::{
    claim_names, defaults, is_hotpluggable, memory,
    status::{self, Facts},
    vmi,
};
use crate::standins::{
    cdi,
    json::{items, omit_empty, slot, text},
    world::{Kind, Object, View, is_deleting, name_of, namespace_of, owner_of, uid_of},
    write::{Write, owner_reference},
};

const FINALIZER: &str = "kubevirt.io/virtualMachineControllerFinalize";

pub struct Plan {
    pub writes: Vec<Write>,
    pub wake: Option<Duration>,
}

/// `refusal` is why a DataVolume or the VMI could not be created last time.
pub fn plan(view: &View, vm: &Object, refusal: Option<&str>) -> Plan {
    let namesake = view.get(Kind::Vmi, namespace_of(vm), name_of(vm));
    let vmi = namesake.filter(|vmi| owner_of(vmi) == Some(uid_of(vm)));
    let needs_finalizer = !is_deleting(vm);
    if (needs_finalizer || vmi.is_none())
        && let Some(write) = Write::finalizer(Kind::Vm, vm, FINALIZER, needs_finalizer)
    {
        return Plan { writes: vec![write], wake: None };
    }

    let template = &vm.data["spec"]["template"]["spec"];
    let strategy = run_strategy(vm);
    let wanted = defaults::vmi_spec(template);
    let volumes: Vec<_> =
        claim_names(template).filter_map(|name| view.get(Kind::DataVolume, namespace_of(vm), name)).collect();
    let mut facts = Facts {
        vmi,
        strategy,
        volumes: &volumes,
        should_run: matches!(strategy, "Always" | "RerunOnFailure" | "Once") && !is_deleting(vm),
        needs_restart: vmi
            .is_some_and(|vmi| !vmi::is_finished(vmi) && fixed_part(&vmi.data["spec"]) != fixed_part(&wanted)),
        failure: refusal,
        back_off: status::back_off(vm, view.now),
    };
    let mut writes = if is_deleting(vm) { Vec::new() } else { missing_volumes(view, vm) };
    match (vmi, namesake) {
        (Some(vmi), _) => writes.extend(tend(vm, vmi, &facts, &wanted)),
        (None, Some(orphan)) if owner_of(orphan).is_none() && !is_deleting(vm) => {
            let owners = json!({"metadata": {"ownerReferences": [owner_reference(Kind::Vm, vm)]}});
            writes.push(Write::patch(Kind::Vmi, orphan, owners));
        }
        (None, None)
            if facts.should_run && facts.back_off.is_none() && writes.is_empty() && volumes.iter().all(is_usable) =>
        {
            match memory(template) == 0 && vm.data["spec"]["instancetype"].is_null() {
                true => {
                    facts.failure = Some("cannot create the VMI: no memory is requested in spec.template.spec.domain")
                }
                false => writes.push(create_vmi(vm, wanted)),
            }
        }
        _ => {}
    }
    // The status goes first, so that a write that keeps failing cannot hold it back.
    let status = Write::status(Kind::Vm, vm, status::of(vm, &facts, view.now));
    Plan { writes: status.into_iter().chain(writes).collect(), wake: facts.back_off }
}

fn run_strategy(vm: &Object) -> &str {
    let spec = &vm.data["spec"];
    spec["runStrategy"].as_str().unwrap_or(if spec["running"] == true { "Always" } else { "Halted" })
}

fn is_usable(volume: &&Object) -> bool {
    matches!(cdi::import::phase(volume), "Succeeded" | "WaitForFirstConsumer" | "PendingPopulation")
}

/// A DataVolume that exists is used as it stands, whatever its template says now.
fn missing_volumes(view: &View, vm: &Object) -> Vec<Write> {
    let create = |template: &Value| {
        let (metadata, name) = (&template["metadata"], text(&template["metadata"]["name"]));
        let metadata = json!({"labels": metadata["labels"], "annotations": metadata["annotations"]});
        view.get(Kind::DataVolume, namespace_of(vm), name).is_none().then(|| {
            Write::create(
                Kind::DataVolume,
                name,
                (Kind::Vm, vm),
                json!({"metadata": metadata, "spec": template["spec"]}),
            )
        })
    };
    items(&vm.data["spec"]["dataVolumeTemplates"]).iter().filter_map(create).collect()
}

fn create_vmi(vm: &Object, spec: Value) -> Write {
    let template = &vm.data["spec"]["template"]["metadata"];
    let metadata =
        json!({"labels": template["labels"], "annotations": template["annotations"], "finalizers": [vmi::FINALIZER]});
    Write::create(Kind::Vmi, name_of(vm), (Kind::Vm, vm), json!({"metadata": metadata, "spec": spec}))
}

/// Deletes the VMI if it has to go, else passes on the changes that need no restart.
fn tend(vm: &Object, vmi: &Object, facts: &Facts, wanted: &Value) -> Option<Write> {
    let must_go = match facts.strategy {
        // The garbage collector is about to set the VMI free.
        _ if is_deleting(vm) => !vm.finalizers().iter().any(|finalizer| finalizer == "orphan"),
        "Halted" => true,
        "Always" => vmi::is_finished(vmi),
        "RerunOnFailure" => vmi::phase(vmi) == "Failed",
        _ => false,
    };
    let running = &vmi.data["spec"];
    if is_deleting(vmi) {
        None
    } else if must_go {
        Some(Write::delete(Kind::Vmi, vmi))
    } else {
        (running != wanted && !facts.needs_restart && !vmi::is_finished(vmi))
            .then(|| Write::patch(Kind::Vmi, vmi, json!({"spec": merge_patch(running, wanted)})))
    }
}

/// A VMI spec without what can change while it runs.
fn fixed_part(spec: &Value) -> Value {
    const LIVE: [&[&str]; 5] = [
        &["domain", "cpu", "sockets"],
        &["domain", "memory", "guest"],
        &["nodeSelector"],
        &["affinity"],
        &["tolerations"],
    ];
    let mut fixed = spec.clone();
    for path in LIVE {
        slot(&mut fixed, path).take();
    }
    let plugged: Vec<_> =
        items(&spec["volumes"]).iter().filter(|it| is_hotpluggable(it)).map(|it| &it["name"]).collect();
    for path in [&["volumes"][..], &["domain", "devices", "disks"]] {
        if let Value::Array(entries) = slot(&mut fixed, path) {
            entries.retain(|entry| !plugged.contains(&&entry["name"]));
        }
    }
    omit_empty(&mut fixed);
    fixed
}
