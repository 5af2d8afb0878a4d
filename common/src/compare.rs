//! Comparing what we want with what is there, where others write to the same object.

use serde_json::{Map, Value};

/// Sets in `live` every field of `desired`, and keeps what others added. Lists whose entries have names are merged by
/// name, which keeps a hot-plugged disk and the fields that a webhook adds to an entry.
pub fn overlay(live: &mut Value, desired: &Value) {
    match (live, desired) {
        (Value::Object(live), Value::Object(desired)) => {
            for (field, value) in desired {
                overlay(live.entry(field).or_insert(Value::Null), value);
            }
        }
        (Value::Array(live), Value::Array(desired)) if desired.iter().all(|entry| entry["name"].is_string()) => {
            for (position, entry) in desired.iter().enumerate() {
                match live.iter_mut().find(|held| held["name"] == entry["name"]) {
                    Some(held) => overlay(held, entry),
                    None => live.insert(position.min(live.len()), entry.clone()),
                }
            }
        }
        (live, desired) => desired.clone_into(live),
    }
}

/// In the map at JSON pointer `path`, makes the fields that begin with `prefix` exactly those of `desired`.
pub fn take_over(live: &mut Value, desired: &Value, path: &str, prefix: &str) {
    let Some(Value::Object(fields)) = live.pointer_mut(path) else { return };
    fields.retain(|field, _| !field.starts_with(prefix));
    let wanted = desired.pointer(path).and_then(Value::as_object).into_iter().flatten();
    fields.extend(wanted.filter(|(field, _)| field.starts_with(prefix)).map(|(k, v)| (k.clone(), v.clone())));
}

/// The JSON merge patch (RFC 7386) that turns `old` into `new`. It names no field that both lack or agree on.
pub fn merge_patch(old: &Value, new: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (old, new) else { return new.clone() };
    let removed = old.keys().filter(|field| !new.contains_key(*field)).map(|field| (field.clone(), Value::Null));
    let changed = new
        .iter()
        .filter(|(field, value)| old.get(*field) != Some(value))
        .map(|(field, value)| (field.clone(), merge_patch(old.get(field).unwrap_or(&Value::Null), value)));
    Value::Object(removed.chain(changed).collect::<Map<_, _>>())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn overlay_restores_our_fields_and_keeps_what_others_added() {
        let desired = json!({"cores": 2, "disks": [{"name": "root", "bus": "virtio"}, {"name": "data"}]});
        let mut live = json!({"cores": 8, "uuid": "u", "disks": [{"name": "data", "serial": "s"}, {"name": "hot"}]});
        overlay(&mut live, &desired);
        let disks = json!([{"name": "root", "bus": "virtio"}, {"name": "data", "serial": "s"}, {"name": "hot"}]);
        assert_eq!(live, json!({"cores": 2, "uuid": "u", "disks": disks}));
    }

    #[test]
    fn take_over_removes_only_fields_with_the_prefix() {
        let mut live = json!({"labels": {"ours/old": "", "ours/kept": "changed", "theirs": ""}});
        take_over(&mut live, &json!({"labels": {"ours/kept": ""}}), "/labels", "ours/");
        assert_eq!(live, json!({"labels": {"ours/kept": "", "theirs": ""}}));
    }

    fn random(rng: &mut fastrand::Rng, depth: u8) -> Value {
        let names = ["a", "b", "c"].into_iter().filter(|_| rng.bool()).collect::<Vec<_>>().into_iter();
        match if depth == 0 { 0 } else { rng.u8(..4) } {
            0 => json!(rng.u8(..3)),
            1 => names.map(|name| json!({"name": name, "value": random(rng, depth - 1)})).collect(),
            _ => Value::Object(names.map(|name| (name.to_owned(), random(rng, depth - 1))).collect()),
        }
    }

    #[test]
    fn a_second_overlay_changes_nothing_and_merge_patches_arrive() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (old, new) = (random(&mut rng, 3), random(&mut rng, 3));
            let mut once = old.clone();
            overlay(&mut once, &new);
            let mut twice = once.clone();
            overlay(&mut twice, &new);
            assert_eq!(once, twice);

            let mut patched = old.clone();
            json_patch::merge(&mut patched, &merge_patch(&old, &new));
            assert_eq!(patched, new, "from {old}");
        }
    }
}
