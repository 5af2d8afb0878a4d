//! The stand-in for OVN-Kubernetes and its persistent addresses. It carries no packets.

pub mod attach;
pub mod ipam;
pub mod network;

use ipnet::IpNet;
use serde_json::Value;

use super::json::{items, text};

/// The cluster's own network, which VMs outside a primary network join.
const POD_RANGE: IpNet = IpNet::new_assert(std::net::IpAddr::V4(std::net::Ipv4Addr::new(10, 128, 0, 0)), 14);

/// A list of CIDRs, or of layer 3's objects that hold one.
fn ranges(list: &Value) -> Vec<IpNet> {
    items(list).iter().filter_map(|entry| text(entry.get("cidr").unwrap_or(entry)).parse().ok()).collect()
}
