//! The clusters and processes of a sandbox, and what each needs.

use std::{fmt, str::FromStr};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cluster {
    Hub,
    East,
    West,
}

impl Cluster {
    pub const ALL: [Self; 3] = [Self::Hub, Self::East, Self::West];
    pub const WORKLOAD: [Self; 2] = [Self::East, Self::West];

    /// Also its kubeconfig context and, for a workload cluster, its region.
    pub fn name(self) -> &'static str {
        match self {
            Self::Hub => "hub",
            Self::East => "east",
            Self::West => "west",
        }
    }
}

impl fmt::Display for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// One process of a sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Etcd(Cluster),
    ApiServer(Cluster),
    ControllerManager(Cluster),
    Controller,
    Gateway,
    StandIns(Cluster),
    Agent(Cluster),
}

impl Part {
    pub fn all() -> Vec<Self> {
        let control_plane = |cluster| [Self::Etcd(cluster), Self::ApiServer(cluster), Self::ControllerManager(cluster)];
        let mut parts = Vec::from(control_plane(Cluster::Hub));
        parts.extend([Self::Controller, Self::Gateway]);
        for cluster in Cluster::WORKLOAD {
            parts.extend(control_plane(cluster));
            parts.extend([Self::StandIns(cluster), Self::Agent(cluster)]);
        }
        parts
    }

    /// The parts without which this one does not become ready.
    pub(crate) fn needs(self) -> Vec<Self> {
        let api = |cluster| vec![Self::Etcd(cluster), Self::ApiServer(cluster)];
        match self {
            Self::Etcd(_) => Vec::new(),
            Self::ApiServer(cluster) => vec![Self::Etcd(cluster)],
            Self::ControllerManager(cluster) | Self::StandIns(cluster) => api(cluster),
            Self::Controller | Self::Gateway => api(Cluster::Hub),
            Self::Agent(cluster) => [api(cluster), api(Cluster::Hub), vec![Self::Controller, Self::Gateway]].concat(),
        }
    }

    /// Kubernetes' programs give up when what they need is away. Nave's wait for it.
    pub(crate) fn waits_for_its_needs(self) -> bool {
        matches!(self, Self::Controller | Self::Gateway | Self::Agent(_))
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self {
            Self::Etcd(cluster) => format!("etcd-{cluster}"),
            Self::ApiServer(cluster) => format!("apiserver-{cluster}"),
            Self::ControllerManager(cluster) => format!("controller-manager-{cluster}"),
            Self::Controller => "controller".to_owned(),
            Self::Gateway => "gateway-0".to_owned(),
            Self::StandIns(cluster) => format!("stand-ins-{cluster}"),
            Self::Agent(cluster) => format!("agent-{cluster}"),
        })
    }
}

impl FromStr for Part {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let parts = Self::all();
        let found = parts.iter().copied().find(|part| part.to_string() == name);
        found.ok_or_else(|| format!("the parts are {}", names(&parts)))
    }
}

pub(crate) fn names(parts: &[Part]) -> String {
    parts.iter().map(Part::to_string).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_is_found_by_its_name() {
        for part in Part::all() {
            assert_eq!(part.to_string().parse(), Ok(part));
        }
    }

    #[test]
    fn an_unknown_name_is_answered_with_the_known_ones() {
        let complaint = "agent-hub".parse::<Part>().unwrap_err();
        assert!(complaint.contains("gateway-0") && complaint.contains("agent-east"), "{complaint}");
    }
}
