//! Kubeconfig files. Certificates are embedded, so a copy works from anywhere.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::{Client, Config};
use serde_json::{Value, json};

use crate::{Cluster, KeyPairFiles, Layout, Ports, folder::write_private};

/// One way into one server.
pub struct Access {
    context: &'static str,
    server: Value,
    user: Value,
}

impl Access {
    pub fn admin(layout: &Layout, ports: &Ports, cluster: Cluster) -> Result<Self> {
        Self::as_user(layout, ports, cluster, &layout.pki(cluster).admin)
    }

    pub fn as_user(layout: &Layout, ports: &Ports, cluster: Cluster, user: &KeyPairFiles) -> Result<Self> {
        Self::by_certificate(cluster.name(), ports.cluster(cluster).api, &layout.pki(cluster).ca, user)
    }

    pub fn audit_webhook(layout: &Layout, ports: &Ports) -> Result<Self> {
        let pki = layout.pki(Cluster::Hub);
        Self::by_certificate("audit", ports.controller.audit, &pki.audit_ca, &pki.audit_client)
    }

    pub fn by_token(layout: &Layout, ports: &Ports, cluster: Cluster, token: &str) -> Result<Self> {
        let server = server(ports.cluster(cluster).api, &layout.pki(cluster).ca)?;
        Ok(Self { context: cluster.name(), server, user: json!({"token": token}) })
    }

    pub fn etcd(layout: &Layout, ports: &Ports, cluster: Cluster) -> Result<Self> {
        let pki = layout.pki(cluster);
        Self::by_certificate("etcd", ports.cluster(cluster).etcd, &pki.etcd_ca, &pki.etcd)
    }

    fn by_certificate(context: &'static str, port: u16, ca: &KeyPairFiles, user: &KeyPairFiles) -> Result<Self> {
        let user = json!({"client-certificate-data": embed(&user.cert)?, "client-key-data": embed(&user.key)?});
        Ok(Self { context, server: server(port, ca)?, user })
    }

    pub async fn client(self) -> Result<Client> {
        let kubeconfig = serde_json::from_value(document(&[self]))?;
        nave_common::client::from_config(Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?)
    }
}

/// The first context is the current one.
pub fn write(path: &Path, contexts: &[Access]) -> Result<()> {
    write_private(path, format!("{:#}\n", document(contexts)))
}

fn document(contexts: &[Access]) -> Value {
    let list = |field: &str, value: fn(&Access) -> Value| -> Value {
        contexts.iter().map(|access| json!({"name": access.context, field: value(access)})).collect()
    };
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": list("cluster", |access| access.server.clone()),
        "users": list("user", |access| access.user.clone()),
        "contexts": list("context", |access| json!({"cluster": access.context, "user": access.context})),
        "current-context": contexts.first().map(|access| access.context),
    })
}

fn server(port: u16, ca: &KeyPairFiles) -> Result<Value> {
    Ok(json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority-data": embed(&ca.cert)?}))
}

fn embed(path: &Path) -> Result<String> {
    Ok(BASE64_STANDARD.encode(fs::read(path).with_context(|| format!("cannot read {}", path.display()))?))
}
