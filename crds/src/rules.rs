//! CEL rules that several kinds share, as schema transforms.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{CustomResourceDefinition, ValidationRule};
use schemars::Schema;
use serde_json::{Value, json};

pub const LABEL_VALUE: &str = "^[a-z0-9]([a-z0-9._-]*[a-z0-9])?$";
pub const DNS_LABEL: &str = "^[a-z0-9]([a-z0-9-]*[a-z0-9])?$";
pub const DNS_NAME: &str = "^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$";
pub const TEMPLATE_ID: &str = "^[a-zA-Z_][a-zA-Z0-9._-]*$";
pub const SHA256: &str = "^[0-9a-f]{64}$";

fn add(schema: &mut Schema, rule: Value) {
    if let Value::Array(rules) = schema.ensure_object().entry("x-kubernetes-validations").or_insert(json!([])) {
        rules.push(rule);
    }
}

pub fn rule(rule: &'static str, message: &'static str) -> impl FnMut(&mut Schema) {
    move |schema| add(schema, json!({"rule": rule, "message": message}))
}

/// Refuses to change, add or remove these fields. An empty text or list counts as absent, as it does for Go clients.
pub fn immutable(fields: &'static [&'static str]) -> impl FnMut(&mut Schema) {
    move |schema| {
        for field in fields {
            let declared = &schema.as_value()["properties"][field];
            let is = |name: &str| declared["type"] == name || declared["type"][0] == name;
            // Optional syntax would be shorter, but hides the sizes from which the API server estimates the cost.
            let is_set = |object: &str| match is("string") || is("array") {
                true => format!("has({object}.{field}) && size({object}.{field}) > 0"),
                false => format!("has({object}.{field})"),
            };
            let (new, old) = (is_set("self"), is_set("oldSelf"));
            let rule = format!("{new} ? has(oldSelf.{field}) && self.{field} == oldSelf.{field} : !({old})");
            let message = format!("{field} cannot be changed, added or removed: create a new object instead");
            add(schema, json!({"rule": rule, "message": message, "fieldPath": format!(".{field}")}));
        }
    }
}

/// An IP range of either family, or empty.
pub fn cidr(schema: &mut Schema) {
    // The longest way to write an IPv6 range. Without a bound the API server finds the rules too costly.
    schema.insert("maxLength".into(), json!(49));
    rule("self == '' || isCIDR(self)", "must be an IP range such as 10.0.0.0/24 or fd00::/64")(schema);
    rule(
        "!isCIDR(self) || cidr(self) == cidr(self).masked()",
        "has host bits set: write the first address of the range, such as 10.0.1.0/24 for 10.0.1.5/24",
    )(schema);
}

pub fn ipv4_cidr(schema: &mut Schema) {
    cidr(schema);
    rule("!isCIDR(self) || cidr(self).ip().family() == 4", "must be an IPv4 range")(schema);
}

pub fn ipv6_cidr(schema: &mut Schema) {
    cidr(schema);
    rule("!isCIDR(self) || cidr(self).ip().family() == 6", "must be an IPv6 range")(schema);
}

/// Lets server-side apply merge a list by this field of its entries.
pub fn keyed_by(field: &'static str) -> impl FnMut(&mut Schema) {
    move |schema| {
        schema.insert("x-kubernetes-list-type".into(), json!("map"));
        schema.insert("x-kubernetes-list-map-keys".into(), json!([field]));
    }
}

/// JSON of any shape, which the API server stores as it is.
pub fn any_value(schema: &mut Schema) {
    schema.ensure_object().retain(|keyword, _| keyword == "description");
    schema.insert("x-kubernetes-preserve-unknown-fields".into(), json!(true));
}

pub fn any_object(schema: &mut Schema) {
    any_value(schema);
    schema.insert("type".into(), json!("object"));
}

/// Refuses new objects whose names are longer than 63 characters. One that is stored already can still be deleted.
pub fn with_short_name(mut definition: CustomResourceDefinition, because: &str) -> CustomResourceDefinition {
    let roots = definition.spec.versions.iter_mut().filter_map(|v| v.schema.as_mut()?.open_api_v3_schema.as_mut());
    for root in roots {
        root.x_kubernetes_validations.get_or_insert_default().push(ValidationRule {
            rule: "oldSelf.hasValue() || size(self.metadata.name) <= 63".into(),
            optional_old_self: Some(true),
            message: Some(format!("metadata.name must have at most 63 characters, because {because}")),
            ..Default::default()
        });
    }
    definition
}
