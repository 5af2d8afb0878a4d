//! A VMI's life: from its checks, through its guest's boot, to its end.

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use serde_json::{Value, json};

use super::{
    claim_name, is_hotpluggable,
    launch::{self, Hold},
    pod,
};
use crate::standins::{
    cdi::import::source_host,
    conditions::{self, condition, stamped},
    guest::{Guest, Quirk},
    json::{items, named, slot, text},
    ovn::ipam::Ipam,
    world::{Kind, Object, View, is_deleting, namespace_of, uid_of},
    write::Write,
};

pub const FINALIZER: &str = "kubevirt.io/foregroundDeleteVirtualMachine";

/// What is to happen to the VMI's guest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Power {
    On,
    Off,
    Unchanged,
}

pub fn phase(vmi: &Object) -> &str {
    text(&vmi.data["status"]["phase"])
}

pub fn is_finished(vmi: &Object) -> bool {
    matches!(phase(vmi), "Succeeded" | "Failed")
}

pub fn has_run(vmi: &Object) -> bool {
    items(&vmi.data["status"]["phaseTransitionTimestamps"]).iter().any(|entry| entry["phase"] == "Running")
}

/// What the image on the boot disk makes of the guest.
pub fn quirk(view: &View, vmi: &Object) -> Option<Quirk> {
    let spec = &vmi.data["spec"];
    let disks = items(&spec["domain"]["devices"]["disks"]).iter();
    let disk = disks.min_by_key(|disk| disk["bootOrder"].as_u64().unwrap_or(u64::MAX))?;
    let claim = claim_name(named(&spec["volumes"], &disk["name"])?)?;
    Quirk::of_image_host(source_host(view.get(Kind::DataVolume, namespace_of(vmi), claim)?))
}

/// `refusal` is why an IPAMClaim or the launcher pod could not be created last time.
pub fn plan(view: &View, vmi: &Object, guest: Guest, ipam: &mut Ipam, refusal: Option<&str>) -> (Vec<Write>, Power) {
    let enter = |phase, conditions| Write::status(Kind::Vmi, vmi, status(vmi, phase, conditions, view.now));
    let launcher = pod::find(view, vmi);
    let remove_pod = || launcher.and_then(pod::remove);
    let end = |phase| [launcher.and_then(|it| pod::enter(it, phase)), enter(phase, vec![not_ready()])];
    let step = |phase, write| {
        let cause = refusal.map(|message| condition("Synchronized", false, "FailedCreate", message));
        [cause.and_then(|cause| enter(phase, vec![not_ready(), cause])), Some(write)]
    };
    let (writes, power) = match guest {
        _ if is_deleting(vmi) => {
            let terminating = condition("Ready", false, "PodTerminating", "virt-launcher pod is terminating");
            let release = Write::finalizer(Kind::Vmi, vmi, FINALIZER, false);
            ([remove_pod(), release.or_else(|| enter(phase(vmi), vec![terminating]))], Power::Off)
        }
        _ if is_finished(vmi) => ([launcher.filter(|it| is_deleting(it)).and_then(pod::remove), None], Power::Off),
        Guest::PoweredOff => (end("Succeeded"), Power::Unchanged),
        Guest::Crashed => (end("Failed"), Power::Unchanged),
        // Someone deleted the pod, and the guest goes with it.
        _ if launcher.map_or(phase(vmi) == "Running", is_deleting) => {
            ([remove_pod(), enter("Failed", vec![not_ready()])], Power::Unchanged)
        }
        _ if phase(vmi) == "Running" => {
            ([None, keep_running(vmi, conditions::holds(vmi, "Paused"), view.now)], Power::Unchanged)
        }
        _ => match (launch::prepare(view, vmi, guest, ipam), launcher) {
            (Err(Hold::Step(write)), _) => (step("Scheduling", write), Power::Unchanged),
            (Err(Hold::Blocked { phase, cause }), _) => {
                ([remove_pod(), enter(phase, vec![not_ready(), cause])], Power::Off)
            }
            (Ok(placement), None) => (step("Pending", pod::create(vmi, placement.node)), Power::Unchanged),
            (Ok(placement), Some(launcher)) if launcher.data["spec"]["nodeName"] != placement.node => {
                ([remove_pod(), None], Power::Off)
            }
            (Ok(_), Some(_)) if guest == Guest::Absent => ([None, None], Power::On),
            (Ok(placement), Some(launcher)) => {
                let mut status = match guest {
                    Guest::Up => running_status(vmi, vmi.data["spec"]["startStrategy"] == "Paused", view.now),
                    _ => status(vmi, "Scheduled", vec![not_ready()], view.now),
                };
                status["nodeName"] = placement.node.into();
                status["activePods"] = json!({uid_of(launcher): placement.node});
                status["interfaces"] = placement.interfaces.into();
                ([pod::enter(launcher, "Running"), Write::status(Kind::Vmi, vmi, status)], Power::Unchanged)
            }
        },
    };
    (writes.into_iter().flatten().collect(), power)
}

/// Brings the status of a running VMI up to date.
pub fn keep_running(vmi: &Object, paused: bool, now: Timestamp) -> Option<Write> {
    Write::status(Kind::Vmi, vmi, running_status(vmi, paused, now))
}

fn not_ready() -> Value {
    condition("Ready", false, "GuestNotRunning", "Guest VM is not reported as running")
}

fn running_status(vmi: &Object, paused: bool, now: Timestamp) -> Value {
    let mut conditions = match paused {
        true => vec![not_ready(), condition("Paused", true, "PausedByUser", "VMI was paused by user")],
        false => vec![condition("Ready", true, "", "")],
    };
    conditions.push(condition("LiveMigratable", false, "NotMigratable", "the KubeVirt stand-in does not migrate"));
    let mut status = status(vmi, "Running", conditions, now);
    let volumes = items(&vmi.data["spec"]["volumes"]).iter().zip(('a'..='z').cycle()).map(|(volume, letter)| {
        let plugged = is_hotpluggable(volume);
        json!({
            "name": volume["name"], "target": format!("vd{letter}"),
            "phase": plugged.then_some("Ready"), "hotplugVolume": plugged.then(|| json!({})),
        })
    });
    status["volumeStatus"] = volumes.collect();
    status
}

fn status(vmi: &Object, next_phase: &str, conditions: Vec<Value>, now: Timestamp) -> Value {
    let mut status = vmi.data["status"].clone();
    *slot(&mut status, &["conditions"]) = stamped(vmi, conditions, now);
    if next_phase != phase(vmi) {
        let entry = json!({"phase": next_phase, "phaseTransitionTimestamp": Time(now)});
        status["phaseTransitionTimestamps"] =
            items(&status["phaseTransitionTimestamps"]).iter().cloned().chain([entry]).collect();
        status["phase"] = next_phase.into();
    }
    status
}
