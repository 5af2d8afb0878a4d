//! ClusterTemplate: whether it is sound, and the list of its templates that a namespace is shown.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Namespace;
use nave_crds::{
    ClusterTemplate,
    template::{CATALOGUE, Offer},
};
use serde_json::json;

use crate::{
    controller::{
        plan::{
            Conditions, Obstacle, Plan, Write, grants,
            local::{self, Act, Local},
            notices, templates,
        },
        world::{Snapshot, Watched},
    },
    key::{Key, Kind},
};

pub fn plan(template: &ClusterTemplate, view: &Snapshot<'_>) -> Plan {
    let old = template.status.clone().unwrap_or_default();
    let mut status = old.clone();
    status.revision = Some(templates::revision(&template.spec));
    let outcome = templates::check(&template.spec).map_err(|fault| Obstacle::stalled("SpecInvalid", fault));
    Conditions::of(&mut status.observed, &template.metadata, view.now).summarise(&outcome);
    let notices = notices(&old.observed, &status.observed);
    Plan { write: Write::status(Some(&old), &status), notices, ..Default::default() }
}

/// Engineers cannot list templates, whose values are the leads'. This copy only informs: the grant decides.
pub fn catalogue(namespace: &Namespace, view: &Snapshot<'_>) -> Vec<Act> {
    let home = namespace.key();
    let granted = grants::showing(&home.name, view).into_iter().flat_map(|grant| &grant.spec.templates);
    let offers = granted.filter_map(|name| {
        let spec = &view.get::<ClusterTemplate>(&Key::new(Kind::ClusterTemplate, "", name))?.spec;
        Some((name, json!(Offer::of(name, &templates::revision(spec), spec)).to_string()))
    });
    let offers: BTreeMap<_, _> = offers.collect();
    let (key, mut local) = (Key::new(Kind::ConfigMap, &home.name, CATALOGUE), Local::new(home.clone(), view));
    match view.entry(&key).map(|entry| entry.body.meta()) {
        _ if namespace.is_deleting() => {}
        // A namespace has no status to tell of a failure, which the log has.
        _ if !offers.is_empty() => drop(local.keep(&key, json!({"data": offers}), &[("/data", "")])),
        Some(meta) if local::owner(meta) == Some(home) => local.delete(&key, meta),
        _ => {}
    }
    local.acts
}
