//! Stand-ins for Cluster API and six of its infrastructure providers.

pub mod cluster;
mod identity;
mod namespaces;
pub mod provider;
pub mod vsphere;
pub mod workers;

use crate::standins::world::Kind;

pub const CLUSTER_LABEL: &str = "cluster.x-k8s.io/cluster-name";
/// The kinds that a Cluster's `infrastructureRef` can name.
pub const PROVIDERS: [Kind; 6] = [
    Kind::AwsCluster,
    Kind::AzureCluster,
    Kind::GcpCluster,
    Kind::KubevirtCluster,
    Kind::OpenStackCluster,
    Kind::VSphereCluster,
];
