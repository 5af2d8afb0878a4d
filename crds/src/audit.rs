//! `CredentialAuditRecord`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::rules::rule;

/// It cannot be changed. Its name begins with its time, so a list is in order.
#[skip_serializing_none]
#[derive(Clone, CustomResource, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[kube(group = "nave.dev", version = "v1alpha1", kind = "CredentialAuditRecord", shortname = "car")]
#[kube(doc = "Who did what to a credential, when, and with what outcome.", selectable = ".spec.user")]
#[kube(printcolumn(name = "User", type_ = "string", json_path = r".spec.user"))]
#[kube(printcolumn(name = "Action", type_ = "string", json_path = r".spec.action"))]
#[kube(printcolumn(name = "Outcome", type_ = "string", json_path = r".spec.outcome"))]
#[kube(printcolumn(name = "Kind", type_ = "string", json_path = r".spec.object.kind"))]
#[kube(printcolumn(name = "Namespace", type_ = "string", json_path = r".spec.object.namespace"))]
#[kube(printcolumn(name = "Object", type_ = "string", json_path = r".spec.object.name"))]
#[schemars(transform = rule("self == oldSelf", "an audit record cannot be changed"))]
pub struct CredentialAuditRecordSpec {
    /// When.
    pub time: MicroTime,
    /// Who, as the API server knows them. What Nave does by itself is under the controller's account.
    pub user: String,
    /// Their groups.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// Who acted in that user's name. Only the API server's audit webhook tells.
    pub impersonator: Option<String>,
    /// What.
    pub action: Action,
    /// `Attempted` passed Nave's admission, and `Committed` follows once it has taken effect.
    pub outcome: Outcome,
    /// To what.
    pub object: Subject,
    /// The credentials that this concerns, as `namespace/name`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub credentials: Vec<String>,
    /// The other namespaces that it concerns: those that a grant gains or loses, a thousand to a record, or that of a use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    /// Which fields changed, which revision arrived, or why it was refused. Never a value from a Secret.
    pub message: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
pub enum Action {
    Create,
    Update,
    Delete,
    Read,
    Rotate,
    Use,
    Deliver,
    Withdraw,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
pub enum Outcome {
    Attempted,
    Committed,
    Refused,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
pub struct Subject {
    /// Its kind.
    pub kind: String,
    /// Its namespace. A list without one covers all of them.
    pub namespace: Option<String>,
    /// Its name. A list or a watch has none.
    pub name: Option<String>,
}
