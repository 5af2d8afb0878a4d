//! What CDI's webhook refuses in a DataVolume.

use serde_json::Value;

use super::storage;
use crate::standins::{
    api::admission::Causes,
    json::{count_set, fields, items},
    quantity,
};

pub fn check(volume: &Value, earlier: Option<&Value>) -> Causes {
    let (spec, mut causes) = (&volume["spec"], Causes::default());
    if let Some(earlier) = earlier {
        causes.require(earlier["spec"] == *spec, "spec", "is immutable: cannot update DataVolume Spec");
        return causes;
    }
    check_shape(spec, "spec", &mut causes);
    let source = &spec["source"];
    let is_clone = count_set(source, &["pvc", "snapshot"]) + count_set(spec, &["sourceRef"]) > 0;
    let size = quantity::size(&storage(spec)["resources"]["requests"]["storage"]);
    let field = if spec["pvc"].is_null() { "spec.storage" } else { "spec.pvc" };
    causes.require(size > 0 || is_clone, format_args!("{field}.resources.requests.storage"), "must be above zero");
    let has_modes = spec["pvc"].is_null() || !items(&spec["pvc"]["accessModes"]).is_empty();
    causes.require(has_modes, "spec.pvc.accessModes", "needs at least one access mode");
    if let Some(registry) = source.get("registry") {
        let is_one = count_set(registry, &["url", "imageStream"]) == 1;
        causes.require(is_one, "spec.source.registry", "needs exactly one of url and imageStream");
    }
    for (kind, schemes) in [("registry", ["docker://", "oci-archive://"]), ("http", ["http://", "https://"])] {
        if let Some(url) = source[kind]["url"].as_str() {
            let complaint = format!("has an illegal scheme: it must begin with {}", schemes.join(" or "));
            let is_legal = schemes.iter().any(|scheme| url.starts_with(scheme));
            causes.require(is_legal, format_args!("spec.source.{kind}.url"), &complaint);
        }
    }
    causes
}

/// The rules that KubeVirt also applies to a VM's `dataVolumeTemplates`.
pub fn check_shape(spec: &Value, field: &str, causes: &mut Causes) {
    causes.require(count_set(spec, &["pvc", "storage"]) == 1, field, "needs exactly one of storage and pvc");
    let sources = fields(&spec["source"]).count() + count_set(spec, &["sourceRef"]);
    let is_populated = sources == 0 && count_set(storage(spec), &["dataSource", "dataSourceRef"]) > 0;
    causes.require(sources == 1 || is_populated, format_args!("{field}.source"), "needs exactly one source");
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn volume(patch: Value) -> Value {
        let mut spec = json!({
            "source": {"registry": {"url": "docker://images.example.com/disk"}},
            "storage": {"resources": {"requests": {"storage": "20Gi"}}},
        });
        json_patch::merge(&mut spec, &patch);
        json!({"spec": spec})
    }

    fn refused_fields(volume: &Value, earlier: Option<&Value>) -> Vec<String> {
        check(volume, earlier).0.into_iter().map(|(field, _)| field).collect()
    }

    #[test]
    fn each_rule_names_its_field() {
        let size = json!({"requests": {"storage": "1Gi"}});
        let cases = [
            (json!({"source": {"registry": {"url": "images.example.com/disk"}}}), "spec.source.registry.url"),
            (json!({"source": {"registry": {"imageStream": "disk"}}}), "spec.source.registry"),
            (json!({"source": {"blank": {}}}), "spec.source"),
            (json!({"pvc": {"accessModes": ["ReadWriteOnce"], "resources": size}}), "spec"),
            (json!({"storage": null, "pvc": {"resources": size}}), "spec.pvc.accessModes"),
            (json!({"storage": {"resources": null}}), "spec.storage.resources.requests.storage"),
        ];
        for (patch, field) in cases {
            assert_eq!(refused_fields(&volume(patch), None), [field]);
        }
    }

    #[test]
    fn the_spec_is_immutable() {
        let earlier = volume(json!({}));
        assert!(refused_fields(&earlier, None).is_empty() && refused_fields(&earlier, Some(&earlier)).is_empty());
        assert_eq!(refused_fields(&volume(json!({"storage": {"storageClassName": "fast"}})), Some(&earlier)), ["spec"]);
    }
}
