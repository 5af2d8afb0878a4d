//! Reduces an object's status to what the hub uses.

use nave_proto::{Observation, observation::Condition};
use serde_json::Value;

use crate::kinds::ObjectId;

const MOST_CONDITIONS: usize = 32;
const MOST_ADDRESSES: usize = 16;
const LONGEST_TEXT: usize = 1000;
/// The interface that the hub gives a VM. A guest agent may report others, such as a container bridge.
const INTERFACE: &str = "default";

pub fn observe(id: &ObjectId, status: &Value) -> Observation {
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
        phase: text(status.get("printableStatus").unwrap_or(&status["phase"])),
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
