//! An order's `templateParameters`, checked against what its template declares. A value may be a secret, so no
//! message here holds one.

use std::collections::BTreeMap;

use nave_crds::template::{ClusterTemplateSpec, Parameter, ParameterType};
use serde_json::{Map, Value, json};

use super::some_of;

const LARGEST: usize = 128 << 10;
const LONGEST_NAME_SHOWN: usize = 40;

/// The defaults and the order's values as one object, each at its place.
pub fn resolve(template: &ClusterTemplateSpec, text: Option<&str>) -> Result<Value, String> {
    let mut given = BTreeMap::new();
    collect(&template.parameters, "", parse(text.unwrap_or_default())?, &mut given)?;
    let mut declared: Vec<&Parameter> = template.parameters.iter().collect();
    // A parameter within another one is the more exact, and goes last.
    declared.sort_by_key(|parameter| place(parameter).len());
    let mut values = json!({});
    for parameter in declared {
        let name = &parameter.name;
        let mut value = match (given.remove(name).filter(|it| !parameter.required || it != ""), &parameter.default) {
            (Some(value), _) => value,
            (None, _) if parameter.required => return Err(format!("the template needs the parameter {name}")),
            (None, Some(default)) => {
                put(&mut values, place(parameter), default);
                continue;
            }
            (None, None) => continue,
        };
        if template.helm_release.is_some() && !parameter.verbatim && !make_inert(&mut value) {
            return Err(format!("{name} may hold no line break, control character or {{{{: its chart would act on it"));
        }
        check(parameter, &value)?;
        put(&mut values, place(parameter), &value);
    }
    Ok(values)
}

pub fn place(parameter: &Parameter) -> &str {
    parameter.path.as_deref().unwrap_or(&parameter.name)
}

fn parse(text: &str) -> Result<Map<String, Value>, String> {
    let text = text.trim_start_matches('\u{feff}').trim();
    if text.len() > LARGEST {
        return Err(format!("it is over {} KiB", LARGEST >> 10));
    }
    match serde_json::from_str(if text.is_empty() { "{}" } else { text }) {
        Ok(Value::Object(fields)) => Ok(fields),
        Ok(Value::Null) => Ok(Map::new()),
        Ok(_) => Err("it must be a JSON object".into()),
        Err(error) => Err(format!("it is not JSON, at line {} column {}", error.line(), error.column())),
    }
}

fn collect(
    declared: &[Parameter],
    prefix: &str,
    fields: Map<String, Value>,
    given: &mut BTreeMap<String, Value>,
) -> Result<(), String> {
    for (field, value) in fields {
        let name = format!("{prefix}{field}");
        let within = format!("{name}.");
        match (declared.iter().any(|it| it.name == name), value) {
            (true, Value::Null) => {}
            (true, value) => {
                if given.insert(name.clone(), value).is_some() {
                    return Err(format!("it sets {name} twice"));
                }
            }
            (false, Value::Object(inner)) if declared.iter().any(|it| it.name.starts_with(&within)) => {
                collect(declared, &within, inner, given)?;
            }
            (false, _) => {
                let shown: String = name.chars().take(LONGEST_NAME_SHOWN).collect();
                let known = some_of(declared.iter().map(|it| &it.name), 12, ", ").unwrap_or("none".into());
                return Err(format!("the template has no parameter {shown:?}; it has {known}"));
            }
        }
    }
    Ok(())
}

pub fn check(parameter: &Parameter, value: &Value) -> Result<(), String> {
    let Parameter { name, choices, minimum, maximum, .. } = parameter;
    let (fits, wanted) = match parameter.kind {
        ParameterType::String => (value.is_string(), "text in quotes"),
        ParameterType::Integer => (value.is_i64(), "a whole number, without quotes"),
        ParameterType::Number => (value.is_number(), "a number, without quotes"),
        ParameterType::Boolean => (value.is_boolean(), "true or false, without quotes"),
        ParameterType::Array => (value.is_array(), "a list"),
        ParameterType::Object => (value.is_object(), "an object"),
    };
    let beyond = |bound: &Option<i64>, sign: f64| {
        bound.filter(|bound| value.as_f64().is_some_and(|number| sign * number > sign * *bound as f64))
    };
    let text = value.as_str().map_or_else(|| value.to_string(), String::from);
    match (beyond(minimum, -1.0), beyond(maximum, 1.0)) {
        _ if !fits => Err(format!("{name} must be {wanted}")),
        _ if !choices.is_empty() && !choices.contains(&text) => {
            Err(format!("{name} must be one of {}", some_of(choices, 12, ", ").unwrap_or_default()))
        }
        (Some(least), _) => Err(format!("{name} must be at least {least}")),
        (_, Some(most)) => Err(format!("{name} must be at most {most}")),
        (None, None) => Ok(()),
    }
}

/// A chart is text with values spliced in. Where it leaves one unquoted, a line break begins a field or an object of
/// the order's choosing, and `tpl` runs what follows `{{`. The line end with which a file's text comes is dropped.
fn make_inert(value: &mut Value) -> bool {
    let is_inert = |text: &str| {
        !text.contains("{{") && !text.chars().any(|c| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'))
    };
    match value {
        Value::String(text) => {
            text.truncate(text.trim_end_matches(['\r', '\n']).len());
            is_inert(text)
        }
        Value::Array(entries) => entries.iter_mut().all(make_inert),
        Value::Object(fields) => fields.iter_mut().all(|(name, value)| is_inert(name) && make_inert(value)),
        _ => true,
    }
}

/// Lays `value` over what is at a dotted place.
pub fn put(document: &mut Value, place: &str, value: &Value) {
    merge(document, &place.rsplit('.').fold(value.clone(), |inner, field| json!({field: inner})));
}

/// As Helm merges: objects field by field, and anything else as a whole.
pub fn merge(under: &mut Value, over: &Value) {
    match (under, over) {
        (Value::Object(under), Value::Object(over)) => {
            over.iter().for_each(|(field, value)| merge(under.entry(field).or_insert(Value::Null), value));
        }
        (under, over) => over.clone_into(under),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn template() -> ClusterTemplateSpec {
        let parameters = json!([
            {"name": "workers", "type": "integer", "default": 2, "minimum": 0, "maximum": 9},
            {"name": "vsphere.datacenter", "required": true},
            {"name": "size", "choices": ["small", "large"], "path": "worker.size"},
            {"name": "labels", "type": "object"},
            {"name": "script", "verbatim": true},
        ]);
        let chart = json!({"chartRef": {"kind": "HelmChart", "name": "c"}});
        serde_json::from_value(json!({"parameters": parameters, "helmRelease": chart})).unwrap()
    }

    fn with(more: Value) -> Result<Value, String> {
        let mut given = json!({"vsphere": {"datacenter": "dc1"}});
        merge(&mut given, &more);
        resolve(&template(), Some(&given.to_string()))
    }

    #[test]
    fn values_and_defaults_land_at_their_places_however_they_are_written() {
        let expected = json!({"workers": 2, "vsphere": {"datacenter": "dc1"}, "worker": {"size": "large"}});
        assert_eq!(with(json!({"size": "large", "workers": null})), Ok(expected.clone()));
        let from_windows = "\u{feff}{\"vsphere.datacenter\": \"dc1\\r\\n\",\r\n \"size\": \"large\"}\r\n";
        assert_eq!(resolve(&template(), Some(from_windows)), Ok(expected));
    }

    #[test]
    fn each_refusal_names_its_cause_and_no_value() {
        for (given, cause) in [
            (json!({"vsphere": {"server": "MARK"}}), "no parameter \"vsphere.server\"; it has workers,"),
            (json!({"clusterIdentity": {"name": "MARK"}}), "no parameter \"clusterIdentity\""),
            (json!({"vsphere": "MARK"}), "no parameter \"vsphere\""),
            (json!({"vsphere": {"datacenter": null}}), "needs the parameter vsphere.datacenter"),
            (json!({"vsphere.datacenter": "MARK"}), "sets vsphere.datacenter twice"),
            (json!({"workers": "MARK"}), "workers must be a whole number"),
            (json!({"workers": 1.5}), "workers must be a whole number"),
            (json!({"workers": -1}), "at least 0"),
            (json!({"workers": 10}), "at most 9"),
            (json!({"size": "MARK"}), "one of small, large"),
            (json!({"vsphere": {"datacenter": "MARK\n---\nkind: Secret"}}), "no line break"),
            (json!({"labels": {"a": ["{{ MARK }}"]}}), "no line break"),
            (json!({"labels": {"MARK\u{2028}": ""}}), "no line break"),
        ] {
            let refusal = with(given).unwrap_err();
            assert!(refusal.contains(cause) && !refusal.contains("MARK"), "{refusal}");
        }
        for (text, cause) in [("{\"a\": MARK", "line 1 column 7"), ("[\"MARK\"]", "JSON object")] {
            let refusal = resolve(&template(), Some(text)).unwrap_err();
            assert!(refusal.contains(cause) && !refusal.contains("MARK"), "{refusal}");
        }
        assert!(resolve(&template(), Some(&"[".repeat(LARGEST + 1))).unwrap_err().contains("128 KiB"));
    }

    #[test]
    fn text_arrives_as_it_was_given_and_changes_nothing_else() {
        let mut rng = fastrand::Rng::with_seed(6);
        let pieces = ["\"", "'", "\\", ": ", "#", "$(x)", "}", ",", "é", " ", "- ", "null"];
        for _ in 0..300 {
            let line: String = (0..8).map(|_| rng.choice(pieces).unwrap()).collect();
            let script = format!("{line}\n{{{{ .Values }}}}\n");
            let given = json!({"workers": 3, "vsphere": {"datacenter": line}, "script": script});
            assert_eq!(with(given.clone()), Ok(given));
        }
    }
}
