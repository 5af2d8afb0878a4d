//! What the sandbox does on a cluster, as its administrator.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{
    Cluster,
    sandbox::{POLL, READY_DEADLINE},
};

const FIELD_MANAGER: &str = "nave-sandbox";

pub struct Admin {
    pub cluster: Cluster,
    pub client: Client,
}

impl Admin {
    pub async fn apply(&self, object: &Value) -> Result<()> {
        let (api, name) = self.locate(object)?;
        let params = PatchParams::apply(FIELD_MANAGER).force().validation_strict();
        let applied = api.patch(name, &params, &Patch::Apply(object)).await;
        applied.map(drop).with_context(|| format!("cannot apply {}", self.title(object)))
    }

    pub async fn apply_all(&self, objects: &[Value]) -> Result<()> {
        for object in objects {
            self.apply(object).await?;
        }
        Ok(())
    }

    pub async fn token(&self, namespace: &str, service_account: &str) -> Result<String> {
        let request = json!({"spec": {"expirationSeconds": crate::pki::LIFETIME.whole_seconds()}});
        let answer: Value = Api::<ServiceAccount>::namespaced(self.client.clone(), namespace)
            .create_subresource("token", service_account, &Default::default(), &request)
            .await
            .with_context(|| format!("cannot get a token for {service_account} on {}", self.cluster))?;
        Ok(answer["status"]["token"].as_str().context("the API server issued no token")?.to_owned())
    }

    pub async fn wait_for_condition(&self, object: &Value, condition: &str) -> Result<()> {
        let holds = |live: &Value| conditions(live).any(|held| held["type"] == condition && held["status"] == "True");
        self.wait(object, condition, holds).await
    }

    /// Waits until `is_done` says so of the live object, which is null while it does not exist.
    pub async fn wait(&self, object: &Value, goal: &str, is_done: impl Fn(&Value) -> bool) -> Result<()> {
        let (api, name) = self.locate(object)?;
        let deadline = Instant::now() + READY_DEADLINE;
        loop {
            let obstacle = match api.get_opt(name).await.map(|live| json!(live)) {
                Ok(live) if is_done(&live) => return Ok(()),
                Ok(live) => obstacle(&live, goal).to_owned(),
                Err(error) => nave_common::client::describe(&error),
            };
            if Instant::now() >= deadline {
                bail!("{} is not {goal} after {}: {obstacle}", self.title(object), seconds(READY_DEADLINE));
            }
            sleep(POLL).await;
        }
    }

    /// The garbage collector is the last of the controller manager's controllers to begin work.
    pub async fn wait_for_garbage_collection(&self) -> Result<()> {
        let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "never-existed", "uid": "0"});
        let garbage = json!({
            "apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"name": "nave-sandbox-garbage", "namespace": "kube-system", "ownerReferences": [owner]},
        });
        self.apply(&garbage).await?;
        self.wait(&garbage, "collected", Value::is_null).await
    }

    fn locate<'a>(&self, object: &'a Value) -> Result<(Api<DynamicObject>, &'a str)> {
        let kind = GroupVersionKind::try_from(&serde_json::from_value::<kube::api::TypeMeta>(object.clone())?)?;
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
        let name = object["metadata"]["name"].as_str().context("an object has no name")?;
        Ok((nave_common::client::dynamic(&self.client, &ApiResource::from_gvk(&kind), namespace), name))
    }

    fn title(&self, object: &Value) -> String {
        let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(|text| text.as_str().unwrap_or_default());
        format!("{kind} {name} on {}", self.cluster)
    }
}

pub fn seconds(duration: Duration) -> String {
    format!("{} s", duration.as_secs())
}

fn conditions(object: &Value) -> impl Iterator<Item = &Value> {
    object["status"]["conditions"].as_array().into_iter().flatten()
}

/// An object's own account of why it has not reached the goal.
fn obstacle<'a>(object: &'a Value, goal: &str) -> &'a str {
    let summary = conditions(object).find(|condition| condition["type"] == goal || condition["type"] == "Ready");
    let silence = if object.is_null() { "it does not exist" } else { "its status gives no reason" };
    summary.and_then(|condition| condition["message"].as_str()).unwrap_or(silence)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_that_fails_quotes_the_objects_own_reason() {
        let conditions =
            json!([{"type": "Stalled", "message": "no"}, {"type": "Ready", "message": "waits for a disk"}]);
        assert_eq!(obstacle(&json!({"status": {"conditions": conditions}}), "Running"), "waits for a disk");
        assert_eq!(obstacle(&json!({}), "Running"), "its status gives no reason");
        assert_eq!(obstacle(&Value::Null, "Available"), "it does not exist");
    }
}
