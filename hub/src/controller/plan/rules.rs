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
pub fn express(rule: &SecurityRule, is_inbound: bool) -> Option<Allowance> {
    let range = |field| match given(field) {
        Some(text) => text.parse().ok().filter(|range: &IpNet| range.trunc() == *range).map(Some),
        None => Some(None),
    };
    let (source, destination) = (range(&rule.source_cidr)?, range(&rule.destination_cidr)?);
    let peers = match if is_inbound { (source, destination) } else { (destination, source) } {
        // OSAC's service writes one family in each field. Two ranges of one family mean "from this to that", and a
        // policy cannot narrow the VM's own side.
        (Some(peer), Some(own)) if peer.addr().is_ipv4() == own.addr().is_ipv4() => {
            (own.prefix_len() == 0 || own == peer).then(|| vec![peer])?
        }
        _ => source.into_iter().chain(destination).collect(),
    };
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
