//! Watches that outlive every failure, reduced to three kinds of change.

use std::{fmt::Debug, pin::pin, time::Duration};

use futures::StreamExt;
use kube::{
    Api, Resource,
    runtime::watcher::{self, Event},
};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::{backoff::Backoff, process::Trouble};

/// A watch that died in silence is replaced after this long.
const WATCH_SECONDS: u32 = 60;
const CATCH_UP_DEADLINE: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub enum Change<T> {
    /// Everything that exists. Whatever is not in it is gone.
    Listed(Vec<T>),
    Applied(T),
    Deleted(T),
}

impl<T> Change<T> {
    pub fn items(&self) -> &[T] {
        match self {
            Self::Listed(items) => items,
            Self::Applied(item) | Self::Deleted(item) => std::slice::from_ref(item),
        }
    }

    pub fn map<U>(self, mut convert: impl FnMut(T) -> U) -> Change<U> {
        match self {
            Self::Listed(items) => Change::Listed(items.into_iter().map(convert).collect()),
            Self::Applied(item) => Change::Applied(convert(item)),
            Self::Deleted(item) => Change::Deleted(convert(item)),
        }
    }
}

/// Which objects of a kind to follow.
#[derive(Clone, Copy, Debug)]
pub enum Select<'a> {
    All,
    Labels(&'a str),
    Name(&'a str),
}

/// Calls `on_change` for ever. `digest` reduces each object first, so that a long list is never held whole.
pub async fn follow<K, T>(
    api: Api<K>,
    select: Select<'_>,
    mut digest: impl FnMut(K) -> T,
    mut on_change: impl FnMut(Change<T>),
) where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let config = watcher::Config::default().timeout(WATCH_SECONDS);
    let config = match select {
        Select::All => config,
        Select::Labels(labels) => config.labels(labels),
        Select::Name(name) => config.fields(&format!("metadata.name={name}")),
    };
    let path = api.resource_url().to_owned();
    let mut digest = |mut object: K| {
        object.meta_mut().managed_fields = None;
        digest(object)
    };
    let mut events = pin!(watcher::watcher(api, config));
    let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(2));
    let mut listed = Vec::new();
    let mut trouble = Trouble::default();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(object)) => listed.push(digest(object)),
            Ok(event) => {
                backoff.reset();
                trouble = Trouble::default();
                on_change(match event {
                    Event::Apply(object) => Change::Applied(digest(object)),
                    Event::Delete(object) => Change::Deleted(digest(object)),
                    _ => Change::Listed(std::mem::take(&mut listed)),
                });
            }
            Err(error) => {
                trouble.report(&anyhow::Error::new(error).context(format!("watching {path}")));
                backoff.wait().await;
            }
        }
    }
}

/// Calls `on_change` with the object of that name, or its absence, for ever.
pub async fn follow_one<K>(api: Api<K>, name: &str, mut on_change: impl FnMut(Option<K>))
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    follow(api, Select::Name(name), std::convert::identity, |change| {
        on_change(match change {
            Change::Listed(mut objects) => objects.pop(),
            Change::Applied(object) => Some(object),
            Change::Deleted(_) => None,
        });
    })
    .await;
}

/// An object's resource version. Within one kind, a later write has a greater one.
pub fn version_of(object: &impl Resource) -> u64 {
    object.meta().resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or(0)
}

/// How far one watch has come. A writer waits here for its own write, so that it never plans from before it.
#[derive(Clone, Debug, Default)]
pub struct Progress(watch::Sender<u64>);

impl Progress {
    pub fn advance(&self, version: u64) {
        self.0.send_replace(version);
    }

    /// Gives up after a few seconds: every write carries a precondition, so planning from an old cache is only waste.
    pub async fn reach(&self, version: u64) {
        let mut seen = self.0.subscribe();
        let _ = tokio::time::timeout(CATCH_UP_DEADLINE, seen.wait_for(|seen| *seen >= version)).await;
    }
}
