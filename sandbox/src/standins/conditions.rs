//! Entries of `status.conditions`.

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use serde_json::{Value, json};

use super::{
    json::{items, text},
    world::Object,
};

pub fn condition(kind: &str, holds: bool, reason: &str, message: &str) -> Value {
    let mut condition = json!({"type": kind, "status": if holds { "True" } else { "False" }});
    for (field, value) in [("reason", reason), ("message", message)] {
        if !value.is_empty() {
            condition[field] = value.into();
        }
    }
    condition
}

pub fn all(object: &Object) -> &[Value] {
    items(&object.data["status"]["conditions"])
}

/// The condition of that type, or null.
pub fn find<'a>(object: &'a Object, kind: &str) -> &'a Value {
    all(object).iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

pub fn holds(object: &Object, kind: &str) -> bool {
    find(object, kind)["status"] == "True"
}

/// The object's next conditions. A time moves only when its status flips, so that planning again writes nothing.
pub fn stamped(object: &Object, mut conditions: Vec<Value>, now: Timestamp) -> Value {
    for condition in &mut conditions {
        let earlier = find(object, text(&condition["type"]));
        condition["lastTransitionTime"] = match &earlier["lastTransitionTime"] {
            since @ Value::String(_) if earlier["status"] == condition["status"] => since.clone(),
            _ => json!(Time(now)),
        };
    }
    conditions.into()
}

pub fn unknown(kind: &str, reason: &str, message: &str) -> Value {
    json!({"type": kind, "status": "Unknown", "reason": reason, "message": message})
}

/// True for the first reason, or false for the second, with the fault as its message.
pub fn verdict(kind: &str, [good, bad]: [&str; 2], fault: Option<&str>) -> Value {
    condition(kind, fault.is_none(), if fault.is_none() { good } else { bad }, fault.unwrap_or_default())
}

/// As [`stamped`], in the form of `metav1.Condition`: with a generation, and always a message.
pub fn observed(object: &Object, mut conditions: Vec<Value>, now: Timestamp) -> Value {
    for condition in &mut conditions {
        condition["observedGeneration"] = object.metadata.generation.unwrap_or_default().into();
        condition["message"] = text(&condition["message"]).into();
    }
    stamped(object, conditions, now)
}

/// Whether this condition was written for the object's present spec.
pub fn is_current(object: &Object, kind: &str) -> bool {
    find(object, kind)["observedGeneration"] == object.metadata.generation.unwrap_or_default()
}
