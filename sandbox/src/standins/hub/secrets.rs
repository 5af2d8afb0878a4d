//! Reading and writing Secrets. No error quotes a value.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::standins::{
    json::text,
    world::{Kind, Object, View, namespace_of},
    write::Write,
};

pub fn read(view: &View, namespace: &str, name: &str, key: &str) -> Result<Vec<u8>, String> {
    let secret = view.get(Kind::Secret, namespace, name);
    let secret = secret.ok_or_else(|| format!("Secret \"{name}\" not found in namespace \"{namespace}\""))?;
    let value = BASE64_STANDARD.decode(text(&secret.data["data"][key])).ok().filter(|value| !value.is_empty());
    value.ok_or_else(|| format!("expected key {key} in Secret \"{name}\" of namespace \"{namespace}\""))
}

pub fn encode(value: impl AsRef<[u8]>) -> Value {
    BASE64_STANDARD.encode(value).into()
}

/// Keeps a Secret beside its owner.
pub fn keep(view: &View, name: &str, owner: (Kind, &Object), body: Value) -> Option<Write> {
    match view.get(Kind::Secret, namespace_of(owner.1), name) {
        Some(secret) => Write::amend(Kind::Secret, secret, body),
        None => Some(Write::create(Kind::Secret, name, owner, body)),
    }
}
