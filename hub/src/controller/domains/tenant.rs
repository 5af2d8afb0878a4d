//! Tenant: a namespace and a private network on a home cluster, and its storage tiers there.

use std::net::Ipv4Addr;

use ipnet::{IpNet, Ipv4Net};
use nave_crds::{
    Tenant,
    status::Observed,
    tenant::{TenantStatus, TierClass},
};
use nave_proto::Kind;

use crate::controller::{
    plan::{
        Conditions, Obstacle,
        bundle::Draft,
        lifecycle::{Domain, Evidence, Home},
        placement, references, segment,
        storage::Tiers,
    },
    world::{Claim, Snapshot, Topic, Watched},
};

/// Every tenant's own network has this range, as in OSAC. The networks are isolated, so they may all overlap.
const RANGES: [IpNet; 1] = [IpNet::V4(Ipv4Net::new_assert(Ipv4Addr::new(10, 200, 0, 0), 16))];

impl Domain for Tenant {
    type Status = TenantStatus;
    type Findings = ();
    const FINALIZER: &'static str = "osac.openshift.io/tenant";

    fn status(&self) -> Option<&TenantStatus> {
        self.status.as_ref()
    }

    fn observed(status: &mut TenantStatus) -> &mut Observed {
        &mut status.observed
    }

    fn has_jobs(status: &TenantStatus) -> bool {
        !status.provisioning_jobs.is_empty()
    }

    fn was_reported(status: &TenantStatus) -> bool {
        status.namespace.is_some()
    }

    fn settle(&self, view: &Snapshot<'_>) -> Result<Home, Obstacle> {
        let key = self.key();
        let request = placement::Request {
            key: &key,
            meta: &self.metadata,
            tenant: &key.name,
            region: None,
            ranges: &RANGES,
            preferred: Default::default(),
        };
        Ok(Home { cluster: Some(placement::place(&request, view)?), tenant: key.name })
    }

    fn render(&self, _: &Claim, _: &Snapshot<'_>) -> (Draft, ()) {
        (segment::draft(&self.key(), &RANGES), ())
    }

    fn has_no_children(&self, _: &Claim, view: &Snapshot<'_>) -> Result<(), Obstacle> {
        references::no_instances(view.members(Topic::InstancesOf(self.key())))
    }

    fn describe(&self, evidence: Evidence<'_, ()>, status: &mut TenantStatus) -> Result<(), Obstacle> {
        let (Evidence { claim, report, view, .. }, key) = (evidence, self.key());
        let tiers = Tiers::on(claim.cluster.as_deref().unwrap_or_default(), &key.namespace, &key.name, view);
        status.namespace = Some(segment::namespace_of(&key));
        status.storage_classes =
            tiers.resolved().map(|(tier, name)| TierClass { name: name.into(), tier: tier.into() }).collect();

        let mut conditions = Conditions::of(&mut status.observed, &self.metadata, view.now);
        let has_namespace = report.observed(Kind::Namespace).next().is_some();
        conditions.set("NamespaceReady", has_namespace, if has_namespace { "Found" } else { "NotFound" }, "");
        let has_storage = !status.storage_classes.is_empty();
        let (reason, message) = match (has_storage, tiers.first_ambiguity()) {
            (true, ambiguity) => ("Found", ambiguity.map(|obstacle| obstacle.message).unwrap_or_default()),
            (false, Some(ambiguity)) => ("MultipleFound", ambiguity.message),
            (false, None) => {
                ("NotFound", "its home cluster has no default StorageClass, and none with a tier for it".into())
            }
        };
        conditions.set("ClusterStorageReady", has_storage, reason, &message);
        segment::outcome(report)
    }

    fn conclude(&self, outcome: &Result<(), Obstacle>, status: &mut TenantStatus, _: &Snapshot<'_>) {
        status.phase = Some(format!("{:?}", Obstacle::phase(outcome, self.is_deleting())));
    }
}
