//! The API server's audit webhook. Reads, and requests that RBAC refuses, never reach admission and show only here.
//!
//! It has a certificate of its own, because an API server reads its audit settings once, before Nave's CA exists.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use http::StatusCode;
use k8s_openapi::{api::authentication::v1::UserInfo, apimachinery::pkg::apis::meta::v1::MicroTime};
use nave_common::{
    client::describe,
    process::{Tasks, one_line},
    serve::{self, Request, Response},
};
use nave_crds::audit::{Action, Outcome};
use nave_link::tls::Credentials;
use rustls::{
    RootCertStore, ServerConfig,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use serde::Deserialize;
use serde_json::json;

use super::{RECORDED, Record, Settings, Witness, record, recorder::LONGEST_MEMORY};
use crate::{
    key::{Key, Kind},
    names::CONTROLLER_USER,
};

/// Controllers list and watch all day, and a script may poll. The log has every one of those.
const WINDOW_FOR_ONE: Duration = Duration::from_secs(60);
const WINDOW_FOR_LISTS: Duration = LONGEST_MEMORY;

#[derive(Deserialize)]
struct EventList {
    items: Vec<Event>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    stage: String,
    #[serde(rename = "requestURI")]
    request_uri: String,
    verb: String,
    user: UserInfo,
    impersonated_user: Option<UserInfo>,
    #[serde(default)]
    object_ref: ObjectRef,
    #[serde(default)]
    response_status: ResponseStatus,
    request_received_timestamp: MicroTime,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ObjectRef {
    api_group: String,
    resource: String,
    namespace: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseStatus {
    code: u16,
}

pub async fn listen(settings: &Settings, witness: Witness, tasks: &mut Tasks) -> Result<()> {
    let Some(folder) = settings.tls_dir.clone() else { return Ok(()) };
    let first = load_tls(&folder)?;
    // Read for each connection, so that the files can be renewed.
    let tls = move || {
        load_tls(&folder).inspect_err(|error| tracing::warn!("{}", one_line(error))).unwrap_or_else(|_| first.clone())
    };
    let listener = serve::listen(settings.listen, "the audit webhook").await?;
    tasks.spawn("the audit webhook", serve::https(listener, tls, move |request, _| answer(witness.clone(), request)));
    Ok(())
}

fn load_tls(folder: &Path) -> Result<Arc<ServerConfig>> {
    let read = |path: PathBuf| std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()));
    let load = || -> Result<_> {
        let own = Credentials::from_pem(&read(folder.join("tls.crt"))?, &read(folder.join("tls.key"))?)?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&read(folder.join("ca.crt"))?).flatten());
        let provider = Arc::new(default_provider());
        let clients = WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider.clone());
        let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let config = config.with_client_cert_verifier(clients.build().context("ca.crt")?);
        Ok(Arc::new(config.with_single_cert(own.chain, own.key)?))
    };
    load().context("cannot use --audit-tls-dir")
}

async fn answer(witness: Witness, request: Request) -> Response {
    let Ok(EventList { items }) = serve::read_json(request).await else {
        return serve::failure(StatusCode::BAD_REQUEST, "the body is not an EventList of audit.k8s.io/v1");
    };
    for (key, record) in items.into_iter().filter_map(interpret) {
        let Some(credentials) = witness.concerned(&key) else { continue };
        let window = if key.name.is_empty() { WINDOW_FOR_LISTS } else { WINDOW_FOR_ONE };
        if let Err(error) = witness.recorder.record_sparingly(window, Record { credentials, ..record }).await {
            // The API server sends the batch again.
            return serve::failure(StatusCode::INTERNAL_SERVER_ERROR, &describe(&error));
        }
    }
    serve::json(StatusCode::OK, &json!({}))
}

/// The record of an event that admission has not made one for.
fn interpret(event: Event) -> Option<(Key, Record)> {
    let ObjectRef { api_group, resource, namespace, name } = &event.object_ref;
    let kind = [Kind::Secret, Kind::Credential, Kind::AccessGrant].into_iter().find(|kind| {
        let ours = kind.resource();
        (&ours.group, &ours.plural) == (api_group, resource)
    })?;
    let action = match event.verb.as_str() {
        "get" | "list" | "watch" => Action::Read,
        "create" => Action::Create,
        "update" | "patch" => Action::Update,
        "delete" | "deletecollection" => Action::Delete,
        _ => return None,
    };
    let admission = event.annotations.iter().find(|(key, _)| key.ends_with(&format!(".nave.dev/{RECORDED}")));
    let query = event.request_uri.split_once('?').unwrap_or_default().1;
    let is_dry_run = query.split('&').any(|parameter| parameter == "dryRun=All");
    let may_quote = kind == Kind::Secret && matches!(event.verb.as_str(), "patch" | "delete");
    let (action, outcome) = match (event.response_status.code, admission.map(|(_, it)| it == "true")) {
        (_, Some(true)) => return None,
        (200..300, _) if action == Action::Read => (action, Outcome::Committed),
        (403, _) if action == Action::Read || !is_dry_run => (action, Outcome::Refused),
        // A dry run, a patch that changes nothing and one that does not decode are all answered with the Secret.
        (200..300, Some(false)) | (422, None) if may_quote => (Action::Read, Outcome::Committed),
        // A Secret that is deleted and made again lacks its label for a moment, and the webhook does not select it.
        (200..300, None)
            if kind == Kind::Secret && !is_dry_run && matches!(action, Action::Create | Action::Update) =>
        {
            (action, Outcome::Committed)
        }
        _ => return None,
    };
    // A watch is reported when it begins, and again when it ends.
    let stage =
        if event.verb == "watch" && outcome == Outcome::Committed { "ResponseStarted" } else { "ResponseComplete" };
    let impersonator = event.impersonated_user.as_ref().and(event.user.username.clone());
    let UserInfo { username, groups, .. } = event.impersonated_user.unwrap_or(event.user);
    let user = username.unwrap_or_default();
    if event.stage != stage || (user == CONTROLLER_USER && impersonator.is_none()) {
        return None;
    }
    let key = Key::new(kind, namespace, name);
    let record = Record {
        time: event.request_received_timestamp,
        groups: groups.unwrap_or_default(),
        impersonator,
        message: Some(event.verb),
        ..record(&user, action, outcome, &key)
    };
    Some((key, record))
}
