//! Turns notices into Events.

use futures::StreamExt;
use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::Time,
    jiff::Timestamp,
};
use kube::{Api, Client, api::ObjectMeta};
use nave_common::client::{MANAGER, describe};
use tokio::sync::mpsc;

use super::plan::Notice;
use crate::key::Key;

const WRITERS: usize = 4;

pub fn event(key: &Key, object: &ObjectMeta, notice: Notice) -> Event {
    let now = Some(Time(Timestamp::now()));
    let prefix = key.name.chars().take(50).collect::<String>();
    Event {
        metadata: ObjectMeta {
            generate_name: Some(format!("{}-", prefix.trim_end_matches('.'))),
            // Kubernetes keeps the events of objects without a namespace there.
            namespace: Some(object.namespace.clone().unwrap_or_else(|| "default".into())),
            ..Default::default()
        },
        involved_object: ObjectReference {
            api_version: Some(key.kind.resource().api_version),
            kind: Some(key.kind.to_string()),
            namespace: object.namespace.clone(),
            name: object.name.clone(),
            uid: object.uid.clone(),
            ..Default::default()
        },
        type_: Some(if notice.is_warning { "Warning" } else { "Normal" }.into()),
        reason: Some(notice.reason),
        message: Some(notice.message),
        source: Some(EventSource { component: Some(MANAGER.into()), host: None }),
        count: Some(1),
        first_timestamp: now.clone(),
        last_timestamp: now,
        ..Default::default()
    }
}

pub async fn publish(client: Client, mut events: mpsc::Receiver<Event>) {
    let record = |event: Event| {
        let api = Api::<Event>::namespaced(client.clone(), event.metadata.namespace.as_deref().unwrap_or_default());
        async move {
            if let Err(error) = api.create(&Default::default(), &event).await {
                // A namespace that is being deleted takes none.
                tracing::debug!("cannot record an event: {}", describe(&error));
            }
        }
    };
    futures::stream::poll_fn(|context| events.poll_recv(context)).for_each_concurrent(WRITERS, record).await;
}
