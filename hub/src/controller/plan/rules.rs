//! One security-group rule in the terms of NetworkPolicy.

use ipnet::IpNet;
use nave_crds::{
    given,
    network::{Protocol, SecurityRule},
};

/// As in NetworkPolicy, an empty list means any.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Allowance {
    pub peers: Vec<IpNet>,
    pub protocols: &'static [&'static str],
    pub ports: Option<(u16, u16)>,
}

/// None for a rule that cannot be said exactly. Leaving out the part that cannot would widen it.
pub fn express(rule: &SecurityRule) -> Option<Allowance> {
    let peers = [&rule.source_cidr, &rule.destination_cidr].into_iter().filter_map(given);
    let peers =
        peers.map(|text| text.parse().ok().filter(|range: &IpNet| range.trunc() == *range)).collect::<Option<_>>()?;
    let port = |number: i32| u16::try_from(number).ok().filter(|port| *port > 0);
    let ports = match (rule.port_from, rule.port_to) {
        (None, None) => None,
        (None, Some(_)) => return None,
        (Some(first), last) => {
            Some(Some((port(first)?, port(last.unwrap_or(first))?)).filter(|(first, last)| first <= last)?)
        }
    };
    let protocols: &[&str] = match (rule.protocol, ports) {
        (Protocol::Icmp, _) => return None,
        (Protocol::Tcp, _) => &["TCP"],
        (Protocol::Udp, _) => &["UDP"],
        (Protocol::All, Some(_)) => &["TCP", "UDP", "SCTP"],
        (Protocol::All, None) => &[],
    };
    Some(Allowance { peers, protocols, ports })
}
