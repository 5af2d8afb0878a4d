//! Who holds which address. Turns run side by side, so this is settled in memory before anything is written.

use std::{
    collections::{BTreeMap, HashMap, btree_map::Entry},
    net::IpAddr,
};

use ipnet::IpNet;

use super::POD_RANGE;

/// Where a network's addresses come from: one from each subnet.
#[derive(Debug, Default)]
pub struct Pool {
    pub subnets: Vec<IpNet>,
    pub excluded: Vec<IpNet>,
}

#[derive(Default)]
pub struct Ipam {
    /// By the UID of the claim or VMI that holds them.
    leases: HashMap<String, Vec<Lease>>,
    /// How many hold each address of a scope: a claim and its VMI can both hold one.
    holders: HashMap<String, BTreeMap<IpAddr, usize>>,
}

struct Lease {
    namespace: String,
    interface: String,
    addresses: Vec<IpAddr>,
}

/// Tenant networks may overlap each other, while the pod network spans all namespaces.
fn scope(namespace: &str, address: IpAddr) -> &str {
    if POD_RANGE.contains(&address) { "" } else { namespace }
}

impl Ipam {
    /// The holder's addresses on this interface, the same each time. `None` when a subnet is full.
    pub fn lease(&mut self, holder: &str, namespace: &str, interface: &str, pool: &Pool) -> Option<Vec<IpAddr>> {
        if let Some(lease) = self.leases.get(holder).into_iter().flatten().find(|lease| lease.interface == interface) {
            return Some(lease.addresses.clone());
        }
        let lowest_free = |subnet: &IpNet| {
            let taken = self.holders.get(scope(namespace, subnet.network()));
            // The first two hosts are the gateway and the management port.
            subnet.trunc().hosts().filter(|address| *address != subnet.network()).skip(2).find(|address| {
                !taken.is_some_and(|taken| taken.contains_key(address))
                    && !pool.excluded.iter().any(|range| range.contains(address))
            })
        };
        let addresses = pool.subnets.iter().map(lowest_free).collect::<Option<Vec<_>>>()?;
        self.hold(holder, namespace, interface, addresses.clone());
        Some(addresses)
    }

    pub fn hold(&mut self, holder: &str, namespace: &str, interface: &str, addresses: Vec<IpAddr>) {
        for address in &addresses {
            *self.holders.entry(scope(namespace, *address).to_owned()).or_default().entry(*address).or_default() += 1;
        }
        let lease = Lease { namespace: namespace.to_owned(), interface: interface.to_owned(), addresses };
        self.leases.entry(holder.to_owned()).or_default().push(lease);
    }

    /// Says whether it held any.
    pub fn release(&mut self, holder: &str) -> bool {
        let Some(leases) = self.leases.remove(holder) else { return false };
        for Lease { namespace, addresses, .. } in leases {
            for address in addresses {
                let taken = self.holders.entry(scope(&namespace, address).to_owned()).or_default();
                if let Entry::Occupied(holders) = taken.entry(address).and_modify(|holders| *holders -= 1)
                    && *holders.get() == 0
                {
                    holders.remove();
                }
            }
        }
        self.holders.retain(|_, taken| !taken.is_empty());
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pool(subnets: &[&str]) -> Pool {
        Pool { subnets: subnets.iter().map(|subnet| subnet.parse().unwrap()).collect(), excluded: Vec::new() }
    }

    fn lease(ipam: &mut Ipam, holder: &str, namespace: &str, pool: &Pool) -> String {
        let addresses = ipam.lease(holder, namespace, "default", pool).unwrap_or_default();
        addresses.iter().map(IpAddr::to_string).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_holder_keeps_one_address_of_each_family_past_gateway_and_management_port() {
        let (mut ipam, pool) = (Ipam::default(), pool(&["10.1.0.9/24", "fd10::/64"]));
        assert_eq!(lease(&mut ipam, "a", "ns", &pool), "10.1.0.3 fd10::3");
        assert_eq!(lease(&mut ipam, "b", "ns", &pool), "10.1.0.4 fd10::4");
        assert_eq!(lease(&mut ipam, "a", "ns", &pool), "10.1.0.3 fd10::3");
    }

    #[test]
    fn a_full_subnet_has_room_again_once_every_holder_of_an_address_is_gone() {
        let (mut ipam, mut pool) = (Ipam::default(), pool(&["10.1.0.0/29"]));
        pool.excluded = vec!["10.1.0.3/32".parse().unwrap(), "10.1.0.4/31".parse().unwrap()];
        assert_eq!(lease(&mut ipam, "claim", "ns", &pool), "10.1.0.6");
        ipam.hold("vmi", "ns", "default", vec!["10.1.0.6".parse().unwrap()]);
        assert!(ipam.release("vmi"));
        assert_eq!(lease(&mut ipam, "late", "ns", &pool), "");
        assert!(ipam.release("claim"));
        assert_eq!(lease(&mut ipam, "late", "ns", &pool), "10.1.0.6");
    }

    #[test]
    fn namespaces_share_the_pod_network_and_nothing_else() {
        let (mut ipam, tenant, pods) = (Ipam::default(), pool(&["10.1.0.0/24"]), pool(&["10.128.0.0/16"]));
        assert_eq!(lease(&mut ipam, "a", "one", &tenant), lease(&mut ipam, "b", "two", &tenant));
        assert_ne!(lease(&mut ipam, "c", "one", &pods), lease(&mut ipam, "d", "two", &pods));
    }
}
