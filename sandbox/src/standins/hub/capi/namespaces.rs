//! Which namespaces may use an identity. Each provider reads an absent or empty choice in its own way.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};
use serde_json::{Value, json};

use crate::standins::{
    json::items,
    world::{Kind, Object, name_of},
};

pub fn allows(kind: Kind, spec: &Value, namespace: &Object) -> bool {
    let allowed = &spec["allowedNamespaces"];
    let (list, selector) = (&allowed["list"], &allowed["selector"]);
    let names_it = || {
        items(list).contains(&name_of(namespace).into())
            || parse(selector).is_some_and(|it| !it.selects_all() && it.matches(namespace.labels()))
    };
    let selects_it = |selector| parse(selector).is_some_and(|it| it.matches(namespace.labels()));
    match kind {
        Kind::OpenStackIdentity => selects_it(&spec["namespaceSelector"]),
        _ if allowed.is_null() => false,
        Kind::VSphereIdentity => selects_it(selector),
        Kind::AzureIdentity => (list.is_null() && selector.is_null()) || names_it(),
        _ => (list.is_null() && (selector.is_null() || *selector == json!({}))) || names_it(),
    }
}

/// An absent selector is an empty one. A malformed one is none.
fn parse(selector: &Value) -> Option<Selector> {
    serde_json::from_value::<Option<LabelSelector>>(selector.clone()).ok()?.unwrap_or_default().try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_provider_reads_an_empty_choice_in_its_own_way() {
        let namespace = serde_json::from_value(json!({"metadata": {"name": "a", "labels": {"team": "a"}}})).unwrap();
        let team = |name| json!({"matchLabels": {"team": name}});
        // AWS, Azure, vSphere.
        let cases = [
            (Value::Null, [false, false, false]),
            (json!({}), [true, true, true]),
            (json!({"list": []}), [false, false, true]),
            (json!({"selector": {}}), [true, false, true]),
            (json!({"list": ["a"], "selector": team("b")}), [true, true, false]),
            (json!({"list": ["b"], "selector": team("a")}), [true, true, true]),
            (json!({"list": ["b"], "selector": {}}), [false, false, true]),
        ];
        for (allowed, expected) in cases {
            let kinds = [Kind::AwsStaticIdentity, Kind::AzureIdentity, Kind::VSphereIdentity];
            let found = kinds.map(|kind| allows(kind, &json!({"allowedNamespaces": allowed}), &namespace));
            assert_eq!(found, expected, "{allowed}");
        }
        let open_stack =
            |selector| allows(Kind::OpenStackIdentity, &json!({"namespaceSelector": selector}), &namespace);
        assert_eq!([Value::Null, json!({}), team("a"), team("b")].map(open_stack), [true, true, true, false]);
    }
}
