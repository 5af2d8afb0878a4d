//! A VMI's life: from its checks, through its guest's boot, to its end.

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use serde_json::{Value, json};

use super::{
    is_hotpluggable,
    launch::{self, Hold},
};
use crate::standins::{
    conditions::{self, condition, stamped},
    guest::Guest,
    json::{items, slot, text},
    ovn::ipam::Ipam,
    world::{Kind, Object, View, is_deleting},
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

/// `refusal` is why an IPAMClaim could not be created last time.
pub fn plan(view: &View, vmi: &Object, guest: Guest, ipam: &mut Ipam, refusal: Option<&str>) -> (Vec<Write>, Power) {
    let enter = |phase, conditions| Write::status(Kind::Vmi, vmi, status(vmi, phase, conditions, view.now));
    let (write, power) = match guest {
        _ if is_deleting(vmi) => {
            let terminating = condition("Ready", false, "PodTerminating", "virt-launcher pod is terminating");
            (
                Write::finalizer(Kind::Vmi, vmi, FINALIZER, false).or_else(|| enter(phase(vmi), vec![terminating])),
                Power::Off,
            )
        }
        _ if is_finished(vmi) => (None, Power::Off),
        Guest::PoweredOff => (enter("Succeeded", vec![not_ready()]), Power::Unchanged),
        Guest::Crashed => (enter("Failed", vec![not_ready()]), Power::Unchanged),
        _ if phase(vmi) == "Running" => {
            (keep_running(vmi, conditions::holds(vmi, "Paused"), view.now), Power::Unchanged)
        }
        _ => match launch::prepare(view, vmi, guest, ipam) {
            Err(Hold::Step(write)) => {
                let cause = refusal.map(|message| condition("Synchronized", false, "FailedCreate", message));
                let status = cause.and_then(|cause| enter("Scheduling", vec![not_ready(), cause]));
                return (status.into_iter().chain([write]).collect(), Power::Unchanged);
            }
            Err(Hold::Blocked { phase, cause }) => (enter(phase, vec![not_ready(), cause]), Power::Off),
            Ok(_) if guest == Guest::Absent => (None, Power::On),
            Ok(placement) => {
                let mut status = match guest {
                    Guest::Up => running_status(vmi, vmi.data["spec"]["startStrategy"] == "Paused", view.now),
                    _ => status(vmi, "Scheduled", vec![not_ready()], view.now),
                };
                status["nodeName"] = placement.node.into();
                status["interfaces"] = placement.interfaces.into();
                (Write::status(Kind::Vmi, vmi, status), Power::Unchanged)
            }
        },
    };
    (write.into_iter().collect(), power)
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
