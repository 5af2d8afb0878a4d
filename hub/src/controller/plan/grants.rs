//! Whom an AccessGrant covers.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Namespace;
use kube::core::{Selector, SelectorExt};
use nave_crds::{AccessGrant, credential::AccessGrantSpec};

use crate::{
    controller::world::{Snapshot, Topic, Watched},
    key::Key,
    names::NAMESPACE,
};

pub type Labels = BTreeMap<String, String>;

/// None for one that Kubernetes would refuse, and for one without a term, which there would select everything.
pub fn selector(grant: &AccessGrantSpec) -> Option<Selector> {
    Selector::try_from(grant.namespace_selector.clone()?).ok().filter(|selector| !selector.selects_all())
}

/// Whether anyone in this namespace is covered. `labels` is None for a namespace that does not exist.
pub fn reaches(grant: &AccessGrant, namespace: &str, labels: Option<&Labels>) -> bool {
    let spec = &grant.spec;
    let is_selected = || labels.zip(selector(spec)).is_some_and(|(labels, selector)| selector.matches(labels));
    !grant.is_deleting()
        && namespace != NAMESPACE
        && spec.tenants.as_ref().is_none_or(|tenants| !tenants.is_empty())
        && (spec.namespaces.contains(namespace) || is_selected())
}

/// The grants that cover anyone in this namespace.
pub fn reaching<'a>(namespace: &str, view: &Snapshot<'a>) -> Vec<&'a AccessGrant> {
    let labels = view.get::<Namespace>(&Key::namespace(namespace)).and_then(|it| it.metadata.labels.as_ref());
    let grants = view.members(Topic::Grants).filter_map(|entry| AccessGrant::within(&entry.body));
    grants.filter(|grant| reaches(grant, namespace, labels)).collect()
}

/// Whether a grant that `offers` something covers this tenant. With none named, the namespace's only Tenant is meant.
pub fn allows(
    namespace: &str,
    tenant: Option<&str>,
    offers: impl Fn(&AccessGrantSpec) -> bool,
    view: &Snapshot<'_>,
) -> bool {
    let meant = || {
        let mut tenants = view.members(Topic::Tenants(namespace.to_owned())).map(|entry| entry.key.name.as_str());
        tenant.or_else(|| tenants.next().filter(|_| tenants.next().is_none()))
    };
    reaching(namespace, view).into_iter().filter(|grant| offers(&grant.spec)).any(|grant| {
        grant.spec.tenants.as_ref().is_none_or(|named| meant().is_some_and(|meant| named.iter().any(|it| it == meant)))
    })
}
