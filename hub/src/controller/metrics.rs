//! `/metrics`. It is read from the world at each scrape, so a credential that has gone leaves no series behind.

use std::sync::{Arc, OnceLock, Weak};

use http::StatusCode;
use kube::ResourceExt;
use nave_common::serve::{self, Response};
use nave_crds::{Credential, credential::CredentialState};
use prometheus_client::{
    encoding::text::encode,
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};

use super::Leader;

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Gauges = Family<Vec<(&'static str, String)>, Gauge>;

/// Empty on a replica that does not lead.
#[derive(Clone, Default)]
pub struct Metrics(Arc<OnceLock<Weak<Leader>>>);

impl Metrics {
    pub fn read_from(&self, leader: &Arc<Leader>) {
        self.0.get_or_init(|| Arc::downgrade(leader));
    }

    pub fn page(&self, path: &str) -> Option<Response> {
        if path != "/metrics" {
            return None;
        }
        let [state, expiry, behind] = [(); 3].map(|()| Gauges::default());
        if let Some(leader) = self.0.get().and_then(Weak::upgrade) {
            for credential in leader.world.lock().all::<Credential>() {
                let Some(status) = &credential.status else { continue };
                // These are all names or fixed words, which need no escaping.
                let mut labels = vec![
                    ("namespace", credential.namespace().unwrap_or_default()),
                    ("name", credential.name_any()),
                    ("provider", credential.spec.provider.to_string()),
                    ("granted", credential.spec.is_granted_copy().to_string()),
                ];
                if let Some(at) = &status.expires_at {
                    expiry.get_or_create(&labels).set(at.0.as_second());
                }
                if let Some(count) = status.clusters_behind {
                    behind.get_or_create(&labels).set(count);
                }
                labels.push(("state", format!("{:?}", status.state.unwrap_or(CredentialState::Invalid))));
                state.get_or_create(&labels).set(1);
            }
        }
        let mut registry = Registry::with_prefix("nave_credential");
        registry.register("state", "1 for the state that a credential is in", state);
        registry.register("expiry_timestamp_seconds", "When a credential ends", expiry);
        registry.register("clusters_behind", "Clusters that may hold an earlier revision of a credential", behind);
        let mut text = String::new();
        encode(&mut text, &registry).ok()?;
        Some(serve::respond(StatusCode::OK, CONTENT_TYPE, text))
    }
}
