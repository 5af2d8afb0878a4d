//! VirtualNetwork: a region and bounds for its subnets.

use nave_crds::{VirtualNetwork, network::NetworkStatus, status::Observed};

use crate::controller::{
    plan::{
        Obstacle,
        bundle::Draft,
        lifecycle::{Domain, Evidence, Home},
        references,
    },
    world::{Claim, Snapshot, Topic, Watched},
};

/// What can be wrong with a network whatever else exists.
pub fn check(network: &VirtualNetwork) -> Result<Vec<ipnet::IpNet>, Obstacle> {
    super::known_strategy(&network.spec.implementation_strategy, "cudn_net")?;
    super::ranges(&network.spec.ipv4_cidr, &network.spec.ipv6_cidr)
}

impl Domain for VirtualNetwork {
    type Status = NetworkStatus;
    type Findings = ();
    const FINALIZER: &'static str = "osac.openshift.io/virtualnetwork-finalizer";

    fn status(&self) -> Option<&NetworkStatus> {
        self.status.as_ref()
    }

    fn observed(status: &mut NetworkStatus) -> &mut Observed {
        &mut status.observed
    }

    fn has_jobs(status: &NetworkStatus) -> bool {
        !status.provisioning.provisioning_jobs.is_empty()
    }

    fn settle(&self, view: &Snapshot<'_>) -> Result<Home, Obstacle> {
        check(self)?;
        Ok(Home { tenant: references::tenant(&self.metadata, view)?, cluster: None })
    }

    fn render(&self, _: &Claim, _: &Snapshot<'_>) -> (Draft, ()) {
        Default::default()
    }

    fn has_no_children(&self, claim: &Claim, view: &Snapshot<'_>) -> Result<(), Obstacle> {
        let subnets = references::subnets(self, &claim.tenant, view).into_iter();
        let sets = subnets.map(|subnet| Topic::InstancesOn(subnet.key.clone(), claim.tenant.clone()));
        references::no_instances(sets.flat_map(|set| view.members(set)))
    }

    fn describe(&self, _: Evidence<'_, ()>, _: &mut NetworkStatus) -> Result<(), Obstacle> {
        Ok(())
    }

    fn conclude(&self, outcome: &Result<(), Obstacle>, status: &mut NetworkStatus, _: &Snapshot<'_>) {
        status.phase = Some(Obstacle::phase(outcome, self.is_deleting()));
    }
}
