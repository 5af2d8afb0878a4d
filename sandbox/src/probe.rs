//! Asking a running part how it is.

use std::time::Duration;

use anyhow::Result;
use kube::{Client, Config};

use crate::{Layout, Part, Ports, kubeconfig::Access};

const ANSWER_DEADLINE: Duration = Duration::from_secs(3);

pub struct Probe {
    client: Client,
    path: &'static str,
}

impl Probe {
    /// `None` for a controller manager, which listens nowhere.
    pub async fn readiness(part: Part, layout: &Layout, ports: &Ports) -> Result<Option<Self>> {
        let (access, path) = match part {
            Part::Etcd(cluster) => (Access::etcd(layout, ports, cluster)?, "/health"),
            Part::ApiServer(cluster) => (Access::admin(layout, ports, cluster)?, "/readyz"),
            _ => return ports.health(part).map(Self::plain).transpose(),
        };
        Ok(Some(Self { client: access.client().await?, path }))
    }

    /// For the health port of one of Nave's parts.
    pub fn plain(port: u16) -> Result<Self> {
        let client = nave_common::client::from_config(Config::new(format!("http://127.0.0.1:{port}").parse()?))?;
        Ok(Self { client, path: "/readyz" })
    }

    /// Asks only whether the part serves at all.
    pub fn liveness(self) -> Self {
        Self { path: "/livez", ..self }
    }

    pub async fn passes(&self) -> bool {
        let mut request = http::Request::new(Vec::new());
        *request.uri_mut() = http::Uri::from_static(self.path);
        matches!(tokio::time::timeout(ANSWER_DEADLINE, self.client.request_text(request)).await, Ok(Ok(_)))
    }
}
