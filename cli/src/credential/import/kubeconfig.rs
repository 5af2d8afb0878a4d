//! KubeVirt: one context of a kubeconfig.

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use kube::config::Kubeconfig;
use serde_json::{Value, json};

use super::{Choice, Imported, Source, to_yaml};

pub fn import(source: &Source, choice: &Choice) -> Result<Imported> {
    let file: Kubeconfig = source.yaml()?;
    // The current context settles nothing: in a person's own file, it is most likely their access to the hub.
    let contexts = file.contexts.into_iter().filter_map(|named| Some((named.name, named.context?)));
    let (name, context) = choice.among("context", contexts.collect())?;
    let lacks = |what| format!("it lacks the {what} of its context {name}");
    let cluster = file.clusters.into_iter().find(|named| named.name == context.cluster);
    let cluster = cluster.and_then(|named| named.cluster).with_context(|| lacks("cluster"))?;
    let user = file.auth_infos.into_iter().find(|named| Some(&named.name) == context.user.as_ref());
    let user = user.and_then(|named| named.auth_info).with_context(|| lacks("user"))?;

    let mut imported = Imported::default();
    let cluster = flatten(&mut imported, source, json!(cluster), &["certificate-authority"])?;
    let user = flatten(&mut imported, source, json!(user), &["client-certificate", "client-key"])?;
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": flatten(&mut imported, source, json!(context), &[])?}],
        "clusters": [{"name": context.cluster, "cluster": cluster}],
        "users": [{"name": context.user, "user": user}],
    });
    imported.set("kubeconfig", to_yaml(&kubeconfig)?);
    Ok(imported)
}

/// Puts the files that these fields name in their place, and drops what only the user's own tools read.
fn flatten(imported: &mut Imported, source: &Source, mut part: Value, fields: &[&str]) -> Result<Value> {
    let Some(entries) = part.as_object_mut() else { return Ok(part) };
    entries.retain(|key, value| key != "extensions" && !value.is_null() && value != "");
    for field in fields {
        let inline = format!("{field}-data");
        if let Some(Value::String(path)) = entries.remove(*field).filter(|_| !entries.contains_key(&inline)) {
            entries.insert(inline, json!(ByteString(imported.include(source, field, &path)?.into_bytes())));
        }
    }
    Ok(part)
}
