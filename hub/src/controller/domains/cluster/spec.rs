//! Keeps the spec of another project's object. Its controller and its CRD's defaults write there too, and much of it
//! cannot change, so a patch names only what differs from what Nave asks.

use nave_crds::marks;
use serde_json::{Map, Value, json};

use crate::{
    controller::{
        plan::{Obstacle, local::Local},
        world::Snapshot,
    },
    key::Key,
};

pub fn keep(
    key: &Key,
    mut meta: Value,
    spec: Value,
    local: &mut Local<'_>,
    view: &Snapshot<'_>,
) -> Result<(), Obstacle> {
    let live = view.json(key);
    if live.is_some() {
        local.keep(key, json!({"metadata": meta}), &[])?;
    }
    meta["annotations"][marks::APPLIED] = json!(spec.to_string());
    let Some(live) = live else { return local.keep(key, json!({"metadata": meta, "spec": spec}), &[]) };
    let earlier = live["metadata"]["annotations"][marks::APPLIED].as_str();
    let earlier: Value = earlier.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    match changes(&earlier, &spec, &live["spec"]) {
        None if earlier == spec => Ok(()),
        changes => {
            let patch = json!({"metadata": meta, "spec": changes.unwrap_or(json!({}))});
            Err(local.patch(key, live["metadata"]["resourceVersion"].as_str(), patch))
        }
    }
}

/// The merge patch that gives `live` all of `wanted`, and takes from it what only `earlier` asked for.
fn changes(earlier: &Value, wanted: &Value, live: &Value) -> Option<Value> {
    let (Value::Object(fields), Value::Object(held)) = (wanted, live) else {
        let has_changed = !earlier.is_null() && earlier != wanted && live != wanted;
        return (has_changed || !holds(live, wanted)).then(|| wanted.clone());
    };
    let dropped = earlier.as_object().into_iter().flatten().map(|(field, _)| field);
    let dropped = dropped.filter(|field| !fields.contains_key(*field) && held.contains_key(*field));
    let changed =
        fields.iter().filter_map(|(field, value)| Some((field, changes(&earlier[field], value, &live[field])?)));
    let patch: Map<_, _> =
        dropped.map(|field| (field, Value::Null)).chain(changed).map(|(k, v)| (k.clone(), v)).collect();
    (!patch.is_empty()).then_some(Value::Object(patch))
}

/// Whether `live` is `wanted`, but for fields that were added.
fn holds(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(field, value)| holds(&live[field], value)),
        (Value::Array(held), Value::Array(entries)) => {
            held.len() == entries.len() && held.iter().zip(entries).all(|(live, wanted)| holds(live, wanted))
        }
        // The API server writes 2.0 as 2.
        (Value::Number(live), Value::Number(wanted)) => live.as_f64() == wanted.as_f64(),
        _ => live == wanted,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_leaves_what_others_set_and_takes_back_what_is_no_longer_asked() {
        let earlier = json!({"sshKey": {"name": "k"}, "replicas": 2, "services": [{"service": "API"}]});
        let mut live = json!({"sshKey": {"name": "k"}, "replicas": 2, "infraID": "x", "services": [{"service": "API", "port": 1}]});
        assert_eq!(changes(&earlier, &earlier, &live), None);

        let wanted = json!({"replicas": 3, "services": [{"service": "API"}]});
        let patch = changes(&earlier, &wanted, &live).unwrap();
        assert_eq!(patch, json!({"sshKey": null, "replicas": 3}));
        json_patch::merge(&mut live, &patch);
        assert_eq!(changes(&wanted, &wanted, &live), None);

        live["replicas"] = json!(0);
        assert_eq!(changes(&wanted, &wanted, &live), Some(json!({"replicas": 3})));
        let fewer = json!({"taints": [{"key": "a"}]});
        let more = json!({"taints": [{"key": "a", "value": "b"}]});
        assert_eq!(changes(&more, &fewer, &more), Some(fewer));
    }
}
