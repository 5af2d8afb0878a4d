//! The manifests that install Nave, embedded so that other crates can apply them.

use serde_json::Value;

/// The hub's namespace, service accounts, roles and admission webhook.
pub const HUB: &str = include_str!("../manifests/hub.yaml");
/// The agent's namespace, service account and roles, and the policy that confines it.
pub const AGENT: &str = include_str!("../manifests/agent.yaml");
/// A tenant, a network, a subnet, a security group and the VM `web`.
pub const QUICKSTART: &str = include_str!("../examples/quickstart.yaml");

/// The objects in a YAML text of any number of documents.
pub fn objects(yaml: &str) -> Result<Vec<Value>, serde_saphyr::Error> {
    // The KubeVirt CRDs nest deeper and hold more nodes than the parser's default budget.
    serde_saphyr::from_multiple_with_options(yaml, serde_saphyr::options! { budget: None, strict_booleans: true })
}
