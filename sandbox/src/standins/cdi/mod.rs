//! The stand-in for CDI. It makes claims and reports imports, and never pulls or stores a byte.

pub mod import;
pub mod rules;

use serde_json::Value;

/// The description of the claim, under either of its two names.
fn storage(spec: &Value) -> &Value {
    spec.get("pvc").unwrap_or(&spec["storage"])
}
