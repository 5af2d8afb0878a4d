//! What both the gateway and the controller may tell an agent.

pub fn unregistered_key(cluster: &str) -> String {
    format!(
        "its key is not the one registered for cluster {cluster}: it was revoked or replaced, and needs a new join token"
    )
}
