//! `HubGateway`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::status::Observed;

/// The HubGateway that join tokens and consoles use.
pub const DEFAULT: &str = "default";

/// Where the gateways are.
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[kube(group = "nave.dev", version = "v1alpha1", kind = "HubGateway", status = "HubGatewayStatus")]
#[kube(doc = "The hub's gateways, which hold the agents' links and serve consoles. Only the one named default counts.")]
#[kube(printcolumn(name = "Type", type_ = "string", json_path = r".spec.expose.type"))]
#[kube(printcolumn(name = "Address", type_ = "string", json_path = r".status.address"))]
pub struct HubGatewaySpec {
    /// How agents reach them.
    pub expose: Expose,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Expose {
    /// `External` names gateways that something else runs.
    #[serde(rename = "type")]
    pub kind: ExposeKind,
    /// The name or address that agents dial.
    #[schemars(length(min = 1, max = 253), pattern(r"^[a-z0-9.:-]+$"))]
    pub host: String,
    /// The port that agents dial.
    #[serde(default = "default_port")]
    #[schemars(range(min = 1, max = 65535))]
    pub port: i32,
    /// The name or IPv4 address at which the hub's API server reaches them. Without it, `host`.
    #[schemars(length(min = 1, max = 253), pattern(r"^[a-z0-9.-]+$"))]
    pub api_host: Option<String>,
    /// The port at which it does.
    #[serde(default = "default_api_port")]
    #[schemars(range(min = 1, max = 65535))]
    pub api_port: i32,
}

fn default_port() -> i32 {
    7443
}

fn default_api_port() -> i32 {
    8443
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub enum ExposeKind {
    #[default]
    External,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HubGatewayStatus {
    #[serde(flatten)]
    pub observed: Observed,
    /// The `host:port` that join tokens carry.
    pub address: Option<String>,
    /// The SHA-256 of the CA's public key, which join tokens carry too.
    pub ca_pin: Option<String>,
}
