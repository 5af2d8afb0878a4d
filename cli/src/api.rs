//! Calls to the hub's API server, as every command wants them.

use std::{collections::BTreeSet, fmt::Debug, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::StreamExt;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, ListParams, Preconditions},
    runtime::{WatchStreamExt, watcher},
};
use nave_common::client::refusal_code;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use crate::output;

const PAGE: u32 = 500;

pub trait Kind: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static {}

impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static> Kind for K {}

/// A client that prints each of the API server's warnings, once. kube's own drops them.
pub fn showing_warnings(client: Client) -> Client {
    let (namespace, shown) = (client.default_namespace().to_owned(), Arc::new(Mutex::new(BTreeSet::new())));
    let service = tower::service_fn(move |request| {
        let (client, shown) = (client.clone(), shown.clone());
        async move {
            let response = client.send(request).await?;
            let warnings = response.headers().get_all(http::header::WARNING).iter().map(warning_text);
            warnings.filter(|text| shown.lock().insert(text.clone())).for_each(output::warn);
            Ok::<_, kube::Error>(response)
        }
    });
    Client::new(service, namespace)
}

/// The header is `299 - "text"`, in which only quotes and backslashes are escaped, as in JSON.
fn warning_text(header: &http::HeaderValue) -> String {
    let header = String::from_utf8_lossy(header.as_bytes());
    let text = header.splitn(3, ' ').nth(2).and_then(|quoted| serde_json::from_str(quoted).ok());
    text.unwrap_or_else(|| header.into_owned())
}

/// Reads the name of an object. It becomes part of a URL.
pub fn object_name(text: &str) -> Result<String> {
    let is_label = |label: &str| {
        let is_allowed = |character| matches!(character, 'a'..='z' | '0'..='9' | '-');
        !label.is_empty() && label.chars().all(is_allowed) && label.trim_matches('-') == label
    };
    ensure!(
        text.len() <= 253 && text.split('.').all(is_label),
        "a name has at most 253 lower-case letters, digits, - and ., with a letter or digit at each end"
    );
    Ok(text.into())
}

/// A list, a page at a time, in order of namespace and name.
pub struct Pages<K> {
    api: Api<K>,
    next: Option<ListParams>,
}

impl<K: Kind> Pages<K> {
    pub fn new(api: &Api<K>, choice: ListParams) -> Self {
        Self { api: api.clone(), next: Some(choice.limit(PAGE)) }
    }

    pub async fn next(&mut self) -> Result<Option<Vec<K>>> {
        let Some(params) = self.next.take() else { return Ok(None) };
        let (items, token) = match self.api.list(&params).await {
            Ok(page) => (page.items, page.metadata.continue_),
            // A slow reader outlasts the list's snapshot. The server then offers to go on from the same key.
            Err(kube::Error::Api(status)) if status.code == 410 => {
                let token = status.metadata.and_then(|metadata| metadata.continue_);
                (Vec::new(), Some(token.context(status.message)?))
            }
            Err(error) if refusal_code(&error) == Some(404) => {
                bail!("this cluster does not know the kind {}: it is not a hub of Nave, or an older one", K::kind(&()))
            }
            Err(error) => return Err(error.into()),
        };
        self.next = token.filter(|token| !token.is_empty()).map(|token| params.continue_token(&token));
        Ok(Some(items))
    }
}

pub async fn list<K: Kind>(api: &Api<K>, choice: ListParams) -> Result<Vec<K>> {
    let (mut pages, mut all) = (Pages::new(api, choice), Vec::new());
    while let Some(page) = pages.next().await? {
        all.extend(page);
    }
    Ok(all)
}

/// Chooses the objects of one name.
pub fn named(name: &str) -> ListParams {
    ListParams::default().fields(&format!("metadata.name={name}"))
}

/// None if the user may not list them.
pub async fn list_if_allowed<K: Kind>(api: &Api<K>, choice: ListParams) -> Result<Option<Vec<K>>> {
    match list(api, choice).await {
        Err(error) if code(&error) == Some(403) => Ok(None),
        listed => listed.map(Some),
    }
}

/// The HTTP status of a refusal.
pub fn code(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref().and_then(refusal_code)
}

/// Gets an object. If there is none, the error suggests a near name.
pub async fn find<K: Kind>(api: &Api<K>, name: &str) -> Result<K> {
    match api.get(name).await {
        Err(error) if refusal_code(&error) == Some(404) => {}
        found => return Ok(found?),
    }
    let others = list_if_allowed(api, ListParams::default()).await?.unwrap_or_default();
    let distances = others.iter().map(K::name_any).map(|other| (strsim::damerau_levenshtein(name, &other), other));
    let near = distances.min().filter(|(distance, _)| *distance <= 2);
    let place = api.namespace().map(|namespace| format!(" in namespace {namespace}")).unwrap_or_default();
    let advice = near.map(|(_, other)| format!(": did you mean {other}?")).unwrap_or_default();
    Err(anyhow!("there is no {} {name}{place}{advice}", K::kind(&())))
}

/// Deletes only the object with this UID, and not a later one of its name.
pub fn only(uid: Option<String>) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions { uid, resource_version: None })
}

/// Shows `judge` each state of an object until it gives an answer. None means that the time ran out.
pub async fn watch<K: Kind, T>(
    api: &Api<K>,
    name: &str,
    limit: Duration,
    mut judge: impl FnMut(Option<K>) -> Option<T>,
) -> Result<Option<T>> {
    let watching = async {
        let mut states = std::pin::pin!(watcher::watch_object(api.clone(), name).default_backoff());
        while let Some(state) = states.next().await {
            match state.map(&mut judge) {
                Ok(Some(answer)) => return Ok(Some(answer)),
                Err(watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error))
                    if matches!(refusal_code(&error), Some(401 | 403)) =>
                {
                    return Err(error.into());
                }
                _ => {}
            }
        }
        Ok(None)
    };
    tokio::time::timeout(limit, watching).await.unwrap_or(Ok(None))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_loses_its_wrapping_and_nothing_else() {
        let text = |header: &str| warning_text(&http::HeaderValue::from_bytes(header.as_bytes()).unwrap());
        assert_eq!(text(r#"299 - "Zoë's \"own\" a\\b wins""#), r#"Zoë's "own" a\b wins"#);
        assert_eq!(text("in no known form"), "in no known form");
    }

    #[test]
    fn a_name_cannot_leave_its_place_in_a_url() {
        assert!(object_name("vcenter-2.example").is_ok());
        for name in ["", "..", "a/b", "a?b", "a,b", "Big", "-a", "a.", &"a".repeat(254)] {
            assert!(object_name(name).is_err(), "{name}");
        }
    }
}
