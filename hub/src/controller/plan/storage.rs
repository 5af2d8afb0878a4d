//! Resolves a tenant's storage tiers on one cluster.

use std::collections::BTreeMap;

use nave_crds::cluster::StorageClass;

use super::{Obstacle, some_of};
use crate::controller::world::Snapshot;

pub const DEFAULT_TIER: &str = "default";
/// The value of a StorageClass's tenant label that shares it with every tenant.
const SHARED: &str = "Default";

/// For each tier, the classes that qualify. More than one is a mistake, and makes the tier unusable.
pub struct Tiers<'a>(BTreeMap<String, Vec<&'a str>>);

impl<'a> Tiers<'a> {
    pub fn on(cluster: &str, namespace: &str, tenant: &str, view: &Snapshot<'a>) -> Self {
        let status = view.cluster(cluster).and_then(|cluster| cluster.status.as_ref());
        Self::resolve(status.map_or(&[], |status| &status.storage_classes), namespace, tenant)
    }

    /// A tenant's own classes outrank shared ones, and those the cluster's default.
    fn resolve(classes: &'a [StorageClass], namespace: &str, tenant: &str) -> Self {
        let here =
            || classes.iter().filter(|class| class.tenant_namespace.as_ref().is_none_or(|only| only == namespace));
        let labelled_for = |owner: &str| {
            let mut tiers = BTreeMap::<_, Vec<_>>::new();
            for class in here().filter(|class| class.tenant.as_deref() == Some(owner)) {
                if let Some(tier) = &class.tier {
                    tiers.entry(tier.to_lowercase()).or_default().push(class.name.as_str());
                }
            }
            tiers
        };
        // Kubernetes allows several defaults, so that is no mistake. One that is labelled for a tenant is not everyone's.
        let default = here().find(|class| {
            class.is_default && class.tenant.as_deref().is_none_or(|owner| owner == SHARED || owner == tenant)
        });
        let mut tiers: BTreeMap<_, _> =
            default.map(|class| (DEFAULT_TIER.to_owned(), vec![class.name.as_str()])).into_iter().collect();
        tiers.extend(labelled_for(SHARED));
        tiers.extend(labelled_for(tenant));
        Self(tiers)
    }

    /// The usable tiers and their classes, in the order of the tiers' names.
    pub fn resolved(&self) -> impl Iterator<Item = (&str, &'a str)> {
        self.0.iter().filter(|(_, classes)| classes.len() == 1).map(|(tier, classes)| (tier.as_str(), classes[0]))
    }

    pub fn first_ambiguity(&self) -> Option<Obstacle> {
        self.0.keys().find_map(|tier| self.class(tier).err())
    }

    pub fn class(&self, tier: &str) -> Result<&'a str, Obstacle> {
        match self.0.get(tier).map(Vec::as_slice) {
            Some([only]) => Ok(only),
            Some(several) => {
                let names = some_of(several, 3, ", ").unwrap_or_default();
                let message =
                    format!("the StorageClasses {names} all claim the tier {tier}: an administrator must choose");
                Err(Obstacle::stalled("DuplicateStorageClass", message))
            }
            None => {
                let known = some_of(self.resolved().map(|(tier, _)| tier), 10, ", ").unwrap_or_else(|| "none".into());
                let message =
                    format!("the cluster has no StorageClass for the tier {tier}; this tenant's tiers there: {known}");
                Err(Obstacle::stalled("MissingStorageTier", message))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn class(name: &str, tier: &str, tenant: &str) -> StorageClass {
        StorageClass { name: name.into(), tier: Some(tier.into()), tenant: Some(tenant.into()), ..Default::default() }
    }

    #[test]
    fn own_classes_outrank_shared_ones_and_nobody_gets_anothers() {
        let classes = [
            StorageClass { name: "plain".into(), is_default: true, ..Default::default() },
            class("shared-fast", "Fast", SHARED),
            class("shared-cold", "cold", SHARED),
            class("acme-fast", "fast", "acme"),
            class("acme-cold-1", "cold", "acme"),
            class("acme-cold-2", "cold", "acme"),
            StorageClass { tenant_namespace: Some("b".into()), ..class("b-acme-gold", "gold", "acme") },
        ];
        let acme = Tiers::resolve(&classes, "a", "acme");
        assert_eq!(acme.resolved().collect::<Vec<_>>(), [("default", "plain"), ("fast", "acme-fast")]);
        assert_eq!(acme.class("cold").unwrap_err().reason, "DuplicateStorageClass");
        assert_eq!(acme.class("gold").unwrap_err().reason, "MissingStorageTier");
        assert_eq!(Tiers::resolve(&classes, "b", "acme").class("gold"), Ok("b-acme-gold"));
        let other: Vec<_> = Tiers::resolve(&classes, "a", "other").resolved().map(|(_, class)| class).collect();
        assert_eq!(other, ["shared-cold", "plain", "shared-fast"]);
    }
}
