//! What a planner asks of the API server.

use http::{Method, header::CONTENT_TYPE};
use kube::{Client, Resource, ResourceExt};
use nave_common::compare::merge_patch;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    json::omit_empty,
    world::{Key, Kind, Object, is_deleting, name_of, namespace_of, uid_of},
};

/// The field manager of everything that the stand-ins write.
pub const MANAGER: &str = "stand-in";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Create,
    Patch,
    PatchStatus,
    PutStatus,
    Delete,
}

/// A change to an object applies only to the version that it was planned from.
#[derive(Debug)]
pub struct Write {
    pub verb: Verb,
    pub key: Key,
    pub body: Value,
    /// Whom to impersonate.
    pub user: Option<String>,
}

pub fn owner_reference(kind: Kind, owner: &Object) -> Value {
    let resource = kind.resource();
    json!({
        "apiVersion": resource.api_version, "kind": resource.kind, "name": name_of(owner), "uid": uid_of(owner),
        "controller": true, "blockOwnerDeletion": true,
    })
}

impl Write {
    /// Creates an object beside the one that is to own it.
    pub fn create(kind: Kind, name: &str, (owner_kind, owner): (Kind, &Object), mut body: Value) -> Self {
        body["metadata"]["ownerReferences"] = json!([owner_reference(owner_kind, owner)]);
        Self::create_unowned(Key::new(kind, namespace_of(owner), name), body)
    }

    pub fn create_unowned(key: Key, mut body: Value) -> Self {
        let resource = key.kind.resource();
        body["apiVersion"] = resource.api_version.into();
        body["kind"] = resource.kind.into();
        body["metadata"]["name"] = key.name.as_str().into();
        omit_empty(&mut body);
        Self { verb: Verb::Create, key, body, user: None }
    }

    pub fn patch(kind: Kind, object: &Object, mut body: Value) -> Self {
        body["metadata"]["resourceVersion"] = json!(object.metadata.resource_version);
        Self { verb: Verb::Patch, key: Key::of(kind, object), body, user: None }
    }

    /// Replaces the status, unless that would change nothing.
    pub fn status(kind: Kind, object: &Object, mut status: Value) -> Option<Self> {
        omit_empty(&mut status);
        let current = &object.data["status"];
        // A VMI has no status subresource.
        let verb = if kind == Kind::Vmi { Verb::Patch } else { Verb::PatchStatus };
        (*current != status)
            .then(|| Self { verb, ..Self::patch(kind, object, json!({"status": merge_patch(current, &status)})) })
    }

    /// The same for a status whose schema requires nulls, which no merge patch can carry.
    pub fn exact_status(kind: Kind, object: &Object, status: Value) -> Option<Self> {
        (object.data["status"] != status).then(|| {
            let mut body = json!(object);
            body["status"] = status;
            Self { verb: Verb::PutStatus, key: Key::of(kind, object), body, user: None }
        })
    }

    /// Sets these fields, unless that would change nothing.
    pub fn amend(kind: Kind, object: &Object, mut fields: Value) -> Option<Self> {
        omit_empty(&mut fields);
        let current = json!(object);
        let mut amended = current.clone();
        json_patch::merge(&mut amended, &fields);
        (amended != current).then(|| Self::patch(kind, object, fields))
    }

    /// Adds or removes a finalizer, unless that would change nothing.
    pub fn finalizer(kind: Kind, object: &Object, finalizer: &str, wanted: bool) -> Option<Self> {
        let others = object.finalizers().iter().map(String::as_str).filter(|held| *held != finalizer);
        let finalizers: Vec<_> = others.chain(wanted.then_some(finalizer)).collect();
        (finalizers.len() != object.finalizers().len())
            .then(|| Self::patch(kind, object, json!({"metadata": {"finalizers": finalizers}})))
    }

    pub fn delete(kind: Kind, object: &Object) -> Self {
        let version = &object.metadata.resource_version;
        // No kubelet would end a pod's grace period.
        let body = json!({"gracePeriodSeconds": 0, "preconditions": {"resourceVersion": version}});
        Self { verb: Verb::Delete, key: Key::of(kind, object), body, user: None }
    }

    /// Deletes an object, unless it is on its way out.
    pub fn remove(kind: Kind, object: &Object) -> Option<Self> {
        (!is_deleting(object)).then(|| Self::delete(kind, object))
    }

    /// Gives the resource version of the result. kube's own calls cannot ask for strict validation of a create.
    pub async fn send(&self, client: &Client) -> kube::Result<u64> {
        #[derive(Deserialize)]
        struct Answer {
            metadata: kube::core::ListMeta,
        }
        let Key { kind, namespace, name } = &self.key;
        let collection = Object::url_path(&kind.resource(), Some(namespace.as_str()).filter(|it| !it.is_empty()));
        let (method, path, content_type) = match self.verb {
            Verb::Create => (Method::POST, collection, "application/json"),
            Verb::Patch => (Method::PATCH, format!("{collection}/{name}"), "application/merge-patch+json"),
            Verb::PatchStatus => (Method::PATCH, format!("{collection}/{name}/status"), "application/merge-patch+json"),
            Verb::PutStatus => (Method::PUT, format!("{collection}/{name}/status"), "application/json"),
            Verb::Delete => (Method::DELETE, format!("{collection}/{name}"), "application/json"),
        };
        let request = self
            .user
            .iter()
            .fold(http::Request::builder(), |request, user| request.header("Impersonate-User", user))
            .method(method)
            .uri(format!("{path}?fieldManager={MANAGER}&fieldValidation=Strict"))
            .header(CONTENT_TYPE, content_type)
            .body(self.body.to_string().into_bytes())
            .map_err(kube::Error::HttpError)?;
        let answer: Answer = client.request(request).await?;
        Ok(answer.metadata.resource_version.and_then(|version| version.parse().ok()).unwrap_or(0))
    }
}
