//! A VM's status.

use std::time::Duration;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use serde_json::{Value, json};

use super::vmi;
use crate::standins::{
    cdi,
    conditions::{self, condition, stamped},
    json::text,
    world::{Object, is_deleting, uid_of},
};

pub struct Facts<'a> {
    pub vmi: Option<&'a Object>,
    pub strategy: &'a str,
    pub volumes: &'a [&'a Object],
    pub should_run: bool,
    pub needs_restart: bool,
    /// Why something that the VM needs cannot be created.
    pub failure: Option<&'a str>,
    /// How long the next start waits, after VMIs that failed before they ran.
    pub back_off: Option<Duration>,
}

pub fn of(vm: &Object, facts: &Facts, now: Timestamp) -> Value {
    let earlier = &vm.data["status"];
    let mut conditions = facts.vmi.map(conditions::all).unwrap_or_default().to_vec();
    match facts.vmi {
        None => conditions.push(condition("Ready", false, "VMINotExists", "VMI does not exist")),
        Some(vmi) if conditions::find(vmi, "Ready").is_null() => {
            conditions.push(condition("Ready", false, "VMIConditionMissing", "VMI is missing the Ready condition"));
        }
        Some(_) => {}
    }
    conditions.extend(facts.failure.map(|message| condition("Failure", true, "FailedCreate", message)));
    if facts.needs_restart {
        conditions.push(condition(
            "RestartRequired",
            true,
            "",
            "a field of the template changed that only a restart applies",
        ));
    }
    // Both generations speak of the VMI, and stand still while there is none.
    let generation =
        |field: &str, moves: bool| if moves { json!(vm.metadata.generation) } else { earlier[field].clone() };
    json!({
        "printableStatus": printable(vm, facts),
        "conditions": stamped(vm, conditions, now),
        "created": facts.vmi.map(|_| true),
        "ready": facts.vmi.is_some_and(|vmi| conditions::holds(vmi, "Ready")).then_some(true),
        "runStrategy": facts.strategy,
        "desiredGeneration": generation("desiredGeneration", facts.vmi.is_some()),
        "observedGeneration": generation("observedGeneration", facts.vmi.is_some() && !facts.needs_restart),
        "startFailure": start_failure(&earlier["startFailure"], facts, now),
    })
}

fn printable(vm: &Object, facts: &Facts) -> &'static str {
    let live = facts.vmi.filter(|vmi| !vmi::is_finished(vmi));
    let is_running = live.is_some_and(|vmi| vmi::phase(vmi) == "Running");
    let reason = |kind| live.map_or("", |vmi| text(&conditions::find(vmi, kind)["reason"]));
    let has_volume = |test: fn(&Object) -> bool| facts.volumes.iter().any(|volume| test(volume));
    let is_due = facts.vmi.is_none() && facts.should_run;
    let in_order = [
        ("Terminating", is_deleting(vm)),
        ("Stopping", live.is_some_and(|vmi| is_deleting(vmi) || facts.strategy == "Halted")),
        ("Paused", is_running && live.is_some_and(|vmi| conditions::holds(vmi, "Paused"))),
        ("Running", is_running),
        ("ErrorPvcNotFound", reason("Synchronized") == "FailedPvcNotFound"),
        ("DataVolumeError", has_volume(|volume| conditions::find(volume, "Running")["reason"] == "Error")),
        ("ErrorUnschedulable", reason("PodScheduled") == "Unschedulable"),
        (
            "Provisioning",
            has_volume(|volume| !matches!(cdi::import::phase(volume), "Succeeded" | "WaitForFirstConsumer")),
        ),
        (
            "WaitingForVolumeBinding",
            facts.should_run && has_volume(|it| cdi::import::phase(it) == "WaitForFirstConsumer"),
        ),
        ("Starting", live.is_some() || is_due && facts.back_off.is_none()),
        ("CrashLoopBackOff", is_due),
    ];
    in_order.into_iter().find(|(_, applies)| *applies).map_or("Stopped", |(status, _)| status)
}

fn start_failure(earlier: &Value, facts: &Facts, now: Timestamp) -> Value {
    match facts.vmi {
        _ if !facts.should_run => Value::Null,
        Some(vmi) if vmi::has_run(vmi) => Value::Null,
        Some(vmi) if vmi::phase(vmi) == "Failed" && earlier["lastFailedVMIUID"] != uid_of(vmi) => {
            let failures = earlier["consecutiveFailCount"].as_u64().unwrap_or(0) + 1;
            let retry = Time(now + Duration::from_secs((10 * failures * failures).min(300)));
            json!({"consecutiveFailCount": failures, "lastFailedVMIUID": uid_of(vmi), "retryAfterTimestamp": retry})
        }
        _ => earlier.clone(),
    }
}

pub fn back_off(vm: &Object, now: Timestamp) -> Option<Duration> {
    let retry: Timestamp = text(&vm.data["status"]["startFailure"]["retryAfterTimestamp"]).parse().ok()?;
    now.duration_until(retry).try_into().ok()
}
