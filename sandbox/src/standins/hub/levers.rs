//! Annotations with which a test brings about what real clusters do by themselves, and at no chosen moment.

use kube::ResourceExt;

use crate::standins::world::Object;

pub const DEGRADED: &str = "stand-in.nave.dev/degraded";
pub const HOLD_DELETION: &str = "stand-in.nave.dev/hold-deletion";
pub const HOLD_ROLLOUT: &str = "stand-in.nave.dev/hold-rollout";

/// What is to be reported as wrong.
pub fn degradation(object: &Object) -> Option<&str> {
    object.annotations().get(DEGRADED).map(String::as_str)
}

pub fn holds_deletion(object: &Object) -> bool {
    object.annotations().contains_key(HOLD_DELETION)
}

pub fn holds_rollout(object: &Object) -> bool {
    object.annotations().contains_key(HOLD_ROLLOUT)
}
