//! The Secrets beside a Credential. A lead may read and change only those that a Credential names, and create and
//! delete others.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, Client, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
};
use nave_cloud::Data;
use nave_common::client::{MANAGER, describe, refusal_code};
use nave_crds::{Credential, cloud::Provider, marks};
use serde_json::{Value, json};

use crate::{api, output};

/// Annotation on a Credential: the Secrets that were made for it, as a JSON map from name to UID.
pub const MADE: &str = "nave.dev/made-secrets";
/// A client-side apply has left the old material there.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub fn workload_name(credential: &str) -> String {
    format!("{credential}-workload")
}

/// The UIDs of the Secrets that were made for it. An edited annotation cannot reach one that has nothing to do with it.
pub fn made_for(credential: &Credential) -> BTreeMap<String, String> {
    let noted = credential.annotations().get(MADE).and_then(|text| serde_json::from_str(text).ok());
    let (mut made, own): (BTreeMap<String, String>, _) = (noted.unwrap_or_default(), credential.name_any());
    made.retain(|name, _| *name == own || *name == workload_name(&own) || names(credential, name));
    made
}

pub fn names(credential: &Credential, secret: &str) -> bool {
    credential.spec.secret_names().any(|name| name == secret)
}

/// A Secret as a write left it.
pub struct Written {
    pub name: String,
    pub version: String,
    /// Its UID, if that write made it.
    pub made: Option<String>,
}

/// The value of [`MADE`], with these added.
pub fn note_of(mut made: BTreeMap<String, String>, written: &[Written]) -> Option<String> {
    made.extend(written.iter().filter_map(|secret| Some((secret.name.clone(), secret.made.clone()?))));
    (!made.is_empty()).then(|| json!(made).to_string())
}

pub struct Secrets {
    api: Api<Secret>,
    credential: String,
    /// Only asks whether the write would be accepted.
    pub is_dry_run: bool,
}

impl Secrets {
    pub fn of(client: &Client, credential: &str) -> Self {
        Self { api: Api::default_namespaced(client.clone()), credential: credential.into(), is_dry_run: false }
    }

    pub async fn create(&self, name: &str, data: &Data) -> Result<Written> {
        let metadata = ObjectMeta {
            name: Some(name.into()),
            labels: Some([(marks::AUDITED.into(), "true".into())].into()),
            annotations: Some([(marks::CREDENTIAL.into(), self.credential.clone())].into()),
            ..Default::default()
        };
        let secret = Secret { metadata, type_: Some("Opaque".into()), data: Some(data.clone()), ..Default::default() };
        let params = PostParams { dry_run: self.is_dry_run, field_manager: Some(MANAGER.into()) };
        match self.api.create(&params, &secret).await {
            Ok(made) => Ok(Written {
                name: name.into(),
                version: made.resource_version().unwrap_or_default(),
                made: made.uid(),
            }),
            Err(kube::Error::Api(status)) if status.is_already_exists() => {
                Err(anyhow!("a Secret {name} exists already, and is left as it is: choose another name, or delete it"))
            }
            Err(error @ kube::Error::Api(_)) => Err(error).context(format!("cannot create the Secret {name}")),
            Err(error) => Err(error).context(format!("cannot tell whether the Secret {name} was created")),
        }
    }

    /// Nothing if there is no such Secret.
    pub async fn read(&self, name: &str) -> Result<Data> {
        let secret = self.api.get_opt(name).await.with_context(|| format!("cannot read the Secret {name}"))?;
        Ok(secret.and_then(|secret| secret.data).unwrap_or_default())
    }

    /// Replaces the provider's keys and keeps any others. None if there is no such Secret.
    pub async fn replace(&self, name: &str, provider: Provider, data: &Data) -> Result<Option<Written>> {
        let stale = optional_keys(provider).iter().map(|key| (key.to_string(), Value::Null));
        let data: BTreeMap<_, _> = stale.chain(data.iter().map(|(key, value)| (key.clone(), json!(value)))).collect();
        let metadata = json!({"labels": {marks::AUDITED: "true"}, "annotations": {LAST_APPLIED: null}});
        let params =
            PatchParams { dry_run: self.is_dry_run, field_manager: Some(MANAGER.into()), ..Default::default() };
        match self.api.patch_metadata(name, &params, &Patch::Merge(json!({"metadata": metadata, "data": data}))).await {
            Ok(secret) => Ok(Some(Written {
                name: name.into(),
                version: secret.resource_version().unwrap_or_default(),
                made: None,
            })),
            Err(error) if refusal_code(&error) == Some(404) => Ok(None),
            Err(error) => Err(error).context(format!("cannot change the Secret {name}")),
        }
    }

    /// Whether it was still there. Another Secret of that name stays.
    pub async fn delete(&self, name: &str, uid: &str) -> kube::Result<bool> {
        match self.api.delete(name, &api::only(Some(uid.into()))).await {
            Err(error) if matches!(refusal_code(&error), Some(404 | 409)) => Ok(false),
            deleted => deleted.map(|_| true),
        }
    }

    /// Removes the ones that these writes made.
    pub async fn take_back(&self, written: &[Written]) {
        for Written { name, made, .. } in written {
            if let Some(uid) = made
                && let Err(error) = self.delete(name, uid).await
            {
                output::warn(format!("the Secret {name} is left behind, so delete it yourself: {}", describe(&error)));
            }
        }
    }
}

/// Left over from the old material, each of these would change what the new one means.
fn optional_keys(provider: Provider) -> &'static [&'static str] {
    match provider {
        Provider::Aws => &["SessionToken"],
        Provider::Azure => &["certificate", "password"],
        Provider::Openstack => &["cacert"],
        Provider::Kubevirt => &["namespace"],
        Provider::Vsphere | Provider::Gcp => &[],
    }
}
