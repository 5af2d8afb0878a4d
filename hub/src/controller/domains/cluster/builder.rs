//! The two ways to build a cluster.

use nave_crds::{order::KubeconfigSecret, template::ClusterTemplateSpec};

use super::{chart::Chart, hosted::Hosted, reading::Reading, workspace::Workspace};
use crate::key::Kind;

pub enum Builder<'a> {
    Hosted(Hosted<'a>),
    Chart(Chart<'a>),
}

impl<'a> Builder<'a> {
    pub fn of(home: &'a Workspace<'a>, template: &'a ClusterTemplateSpec) -> Self {
        match Hosted::of(home, template) {
            Some(hosted) => Self::Hosted(hosted),
            None => Self::Chart(Chart::of(home, template.helm_release.clone().unwrap_or_default())),
        }
    }

    pub fn kinds(&self) -> [Kind; 2] {
        match self {
            Self::Hosted(_) => [Kind::HostedCluster, Kind::NodePool],
            Self::Chart(_) => [Kind::HelmRelease, Kind::Cluster],
        }
    }

    pub fn kubeconfig(&self) -> KubeconfigSecret {
        match self {
            Self::Hosted(hosted) => hosted.kubeconfig(),
            Self::Chart(chart) => chart.kubeconfig(),
        }
    }

    pub fn read(&self) -> Reading {
        match self {
            Self::Hosted(hosted) => hosted.read(),
            Self::Chart(chart) => chart.read(),
        }
    }
}
