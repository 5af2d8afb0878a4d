//! OpenStack: one entry of a `clouds.yaml`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use nave_common::compare::overlay;
use nave_crds::cloud::OpenstackEndpoint;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use serde_with::skip_serializing_none;

use super::{Choice, Imported, Source, to_yaml};

/// What does not come from the file.
#[derive(Default)]
pub struct Extras {
    /// The name to store the entry under, where the Credential has one already.
    pub cloud_name: Option<String>,
    pub ca: Option<String>,
    /// Horizon leaves it out of a user's `clouds.yaml`.
    pub password: Option<String>,
}

#[derive(Deserialize)]
struct File<Entry> {
    clouds: Option<BTreeMap<String, Option<Entry>>>,
}

/// Fields that are text however they look. Read without a type, `007` would become 7, and `no` false.
#[skip_serializing_none]
#[derive(Deserialize, Serialize)]
struct Texts {
    region_name: Option<String>,
    auth: Option<AuthTexts>,
}

#[skip_serializing_none]
#[derive(Deserialize, Serialize)]
struct AuthTexts {
    application_credential_id: Option<String>,
    application_credential_name: Option<String>,
    application_credential_secret: Option<String>,
    username: Option<String>,
    user_id: Option<String>,
    password: Option<String>,
    project_id: Option<String>,
    project_name: Option<String>,
    tenant_id: Option<String>,
    tenant_name: Option<String>,
    user_domain_id: Option<String>,
    user_domain_name: Option<String>,
    project_domain_id: Option<String>,
    project_domain_name: Option<String>,
    domain_id: Option<String>,
    domain_name: Option<String>,
    default_domain: Option<String>,
    trust_id: Option<String>,
}

pub fn import(source: &Source, choice: &Choice, extras: &Extras) -> Result<Imported> {
    let entries = source.yaml::<File<Texts>>()?.clouds.unwrap_or_default();
    let (name, texts) = choice.among("cloud", entries.into_iter().collect())?;
    let mut entries = source.yaml::<File<Value>>()?.clouds.unwrap_or_default();
    let mut entry = entries.remove(&name).flatten().filter(|entry| entry["auth"].is_object());
    let entry = entry.as_mut().with_context(|| format!("its cloud {name} has no auth"))?;
    overlay(entry, &json!(texts));
    if let Some(password) = &extras.password {
        entry["auth"]["password"] = json!(password);
    }
    let has =
        |fields: &[&str]| fields.iter().any(|field| entry["auth"][field].as_str().is_some_and(|it| !it.is_empty()));
    ensure!(
        !has(&["username", "user_id"])
            || has(&["password", "application_credential_id", "application_credential_name"]),
        "its cloud {name} has no password: give that with --password-file, or for the workload account with \
         --workload-password-file"
    );

    let mut imported = Imported::default();
    let path = entry.as_object_mut().and_then(|entry| entry.remove("cacert")).unwrap_or_default();
    let ca = match (&extras.ca, path.as_str().filter(|path| !path.is_empty())) {
        (None, Some(path)) => Some(imported.include(source, "cacert", path)?),
        (given, _) => given.clone(),
    };
    ca.into_iter().for_each(|ca| imported.set("cacert", ca));
    let name = extras.cloud_name.clone().unwrap_or(name);
    imported.set("clouds.yaml", to_yaml(&json!({"clouds": {&name: entry}}))?);
    imported.endpoint.openstack = Some(OpenstackEndpoint { cloud_name: Some(name) });
    Ok(imported)
}
