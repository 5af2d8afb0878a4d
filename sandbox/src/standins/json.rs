//! Reading JSON as Go would: what is absent is empty.

use serde_json::Value;

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn fields(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value))
}

pub fn named<'a>(list: &'a Value, name: &Value) -> Option<&'a Value> {
    items(list).iter().find(|entry| entry["name"] == *name)
}

/// How many of these fields are set.
pub fn count_set(value: &Value, names: &[&str]) -> usize {
    names.iter().filter(|name| !value[**name].is_null()).count()
}

/// The value at a path of fields, made if need be. Whatever is in the way and is no object gives way.
pub fn slot<'a>(value: &'a mut Value, path: &[&str]) -> &'a mut Value {
    path.iter().fold(value, |parent, field| {
        if !parent.is_object() {
            *parent = Value::Null;
        }
        &mut parent[*field]
    })
}

/// Drops nulls and empty lists, as Go's `omitempty` does.
pub fn omit_empty(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|_, field| {
            omit_empty(field);
            !field.is_null() && !field.as_array().is_some_and(Vec::is_empty)
        }),
        Value::Array(entries) => entries.iter_mut().for_each(omit_empty),
        _ => {}
    }
}
