//! The audit trail of credentials.
//!
//! Admission records what is attempted, the `witness` sees from watches what of that took effect, plans record what the
//! controller does, and the API server's own audit events add reads. All of it goes through the `recorder`.

mod api_events;
mod recorder;
mod witness;

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use nave_common::process::span;
use nave_crds::audit::{Action, CredentialAuditRecordSpec, Outcome, Subject};

pub use self::{
    api_events::listen,
    recorder::Recorder,
    witness::{Witness, digest},
};
use crate::{key::Key, names::CONTROLLER_USER};

pub type Record = CredentialAuditRecordSpec;

/// The audit annotation by which admission tells `api_events` whether it has recorded a write.
pub const RECORDED: &str = "recorded";

#[derive(Clone, Debug, clap::Args)]
#[group(id = "audit")]
pub struct Settings {
    /// How long audit records are kept
    #[arg(long = "audit-retention", env = "NAVE_AUDIT_RETENTION", default_value = "90d")]
    #[arg(value_parser = span, value_name = "DURATION")]
    pub retention: Duration,
    /// Turns on the API server's audit webhook: a folder with tls.crt, tls.key, and the ca.crt of the only clients
    #[arg(long = "audit-tls-dir", env = "NAVE_AUDIT_TLS_DIR", value_name = "FOLDER")]
    tls_dir: Option<PathBuf>,
    /// Where to serve that webhook
    #[arg(long = "audit-listen", default_value = "0.0.0.0:9444", value_name = "ADDRESS")]
    listen: SocketAddr,
}

pub fn record(user: &str, action: Action, outcome: Outcome, object: &Key) -> Record {
    let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    Record {
        time: MicroTime(Timestamp::now()),
        user: user.to_owned(),
        groups: Vec::new(),
        impersonator: None,
        action,
        outcome,
        object: Subject {
            kind: object.kind.to_string(),
            namespace: given(&object.namespace),
            name: given(&object.name),
        },
        credentials: Vec::new(),
        namespaces: Vec::new(),
        message: None,
    }
}

/// For a plan, which reads no clock: the recorder sets the time.
pub fn by_controller(action: Action, outcome: Outcome, object: &Key, credential: &Key, message: String) -> Record {
    Record {
        time: MicroTime(Timestamp::UNIX_EPOCH),
        credentials: vec![credential.path()],
        message: Some(message),
        ..record(CONTROLLER_USER, action, outcome, object)
    }
}
