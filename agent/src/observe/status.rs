//! Reduces an object's status to what the hub uses.

use nave_proto::{Kind, Observation, observation::Condition};
use serde_json::Value;

use crate::kinds::ObjectId;

const MOST_CONDITIONS: usize = 32;
const MOST_ADDRESSES: usize = 16;
const LONGEST_TEXT: usize = 1000;
/// The interface that the hub gives a VM. A guest agent may report others, such as a container bridge.
const INTERFACE: &str = "default";

/// The phase of a Deployment or a DaemonSet that has pods from an earlier template.
pub const ROLLING_OUT: &str = "RollingOut";

fn is_rolling_out(kind: Kind, generation: Option<i64>, status: &Value) -> bool {
    let count = |field: &str| status[field].as_i64().unwrap_or(0);
    let (pods, updated) = match kind {
        Kind::Deployment => (count("replicas"), count("updatedReplicas")),
        Kind::DaemonSet => (count("currentNumberScheduled"), count("updatedNumberScheduled")),
        _ => return false,
    };
    let is_current = status["observedGeneration"].as_i64() >= generation;
    pods > if is_current { updated } else { 0 }
}

pub fn observe(id: &ObjectId, generation: Option<i64>, status: &Value) -> Observation {
    let conditions = list(&status["conditions"]).take(MOST_CONDITIONS).map(|condition| Condition {
        r#type: text(&condition["type"]),
        is_true: condition["status"] == "True",
        reason: text(&condition["reason"]),
        message: text(&condition["message"]),
    });
    let mut addresses = Vec::new();
    for interface in list(&status["interfaces"]).filter(|interface| interface["name"] == INTERFACE) {
        for address in [&interface["ipAddress"]].into_iter().chain(list(&interface["ipAddresses"])).map(text) {
            if !address.is_empty() && !addresses.contains(&address) && addresses.len() < MOST_ADDRESSES {
                addresses.push(address);
            }
        }
    }
    Observation {
        kind: id.kind.into(),
        name: id.name.clone(),
        phase: match is_rolling_out(id.kind, generation, status) {
            true => ROLLING_OUT.into(),
            false => text(status.get("printableStatus").unwrap_or(&status["phase"])),
        },
        conditions: conditions.collect(),
        progress: text(&status["progress"]),
        addresses,
    }
}

pub fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().chars().take(LONGEST_TEXT).collect()
}
