//! One turn of one key: plan it, and carry the plan out. The only place that writes hub objects.

use std::sync::Arc;

use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference, Secret},
    apimachinery::pkg::apis::meta::v1::Time,
    jiff::Timestamp,
};
use kube::{
    Api, Client,
    api::{ObjectMeta, Patch, PatchParams},
};
use nave_common::{
    client::{MANAGER, describe, dynamic, refusal_code},
    queue::Next,
    watch::version_of,
};
use tokio::sync::mpsc;

use super::{
    Leader, domains,
    plan::{Notice, Write},
    world::SecretName,
};
use crate::key::Key;

pub async fn turn(leader: Arc<Leader>, key: Key) -> Next {
    let advance =
        || leader.update(|world| domains::advance(world, &key, Timestamp::now(), nave_link::tls::random_hex::<16>));
    let mut advanced = advance();
    if let Err(secrets) = advanced {
        if let Err(error) = load(&leader, secrets).await {
            tracing::warn!("cannot read a Secret for {key}: {}", describe(&error));
            return Next::Retry;
        }
        advanced = advance();
    }
    // The Secret changed while it was being read.
    let Ok(effects) = advanced else { return Next::Retry };
    let next = effects.wake.map_or(Next::Idle, Next::After);
    let Some(write) = effects.write else { return next };

    let api = dynamic(&leader.client, &key.kind.resource(), &key.namespace);
    let params = PatchParams { field_manager: Some(MANAGER.into()), ..Default::default() };
    let written = match write {
        Write::Object(patch) => api.patch(&key.name, &params, &Patch::Merge(patch)).await,
        Write::Status(patch) => api.patch_status(&key.name, &params, &Patch::Merge(patch)).await,
    };
    match written {
        Ok(stored) => {
            for notice in effects.notices {
                tracing::info!(reason = notice.reason, message = ?notice.message, "{key}");
                // Events are a courtesy. In a burst the newest are dropped rather than delay any work.
                let _ = leader.events.try_send(event(&key, &stored.metadata, notice));
            }
            leader.progress[&key.kind].reach(version_of(&stored)).await;
            next
        }
        Err(error) => {
            // Those two mean that the object has changed, which its watch is about to say.
            if !matches!(refusal_code(&error), Some(404 | 409)) {
                tracing::warn!("cannot write {key}: {}", describe(&error));
            }
            Next::Retry
        }
    }
}

async fn load(leader: &Leader, secrets: Vec<SecretName>) -> kube::Result<()> {
    for (namespace, name) in secrets {
        if let Some(secret) = Api::<Secret>::namespaced(leader.client.clone(), &namespace).get_opt(&name).await? {
            leader.update(|world| world.load_secret((namespace, name), secret));
        }
    }
    Ok(())
}

fn event(key: &Key, object: &ObjectMeta, notice: Notice) -> Event {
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

pub async fn publish_events(client: Client, mut events: mpsc::Receiver<Event>) {
    while let Some(event) = events.recv().await {
        let api = Api::<Event>::namespaced(client.clone(), event.metadata.namespace.as_deref().unwrap_or_default());
        if let Err(error) = api.create(&Default::default(), &event).await {
            // A namespace that is being deleted takes none.
            tracing::debug!("cannot record an event: {}", describe(&error));
        }
    }
}
