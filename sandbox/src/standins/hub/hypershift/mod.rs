//! A stand-in for the HyperShift operator.

pub mod cluster;
pub mod pool;
mod release;
mod rules;

use crate::standins::world::{Kind, Object, View, name_of, namespace_of};

const FINALIZER: &str = "hypershift.openshift.io/finalizer";
const AS_EXPECTED: &str = "AsExpected";

fn pools_of<'a>(view: &View<'a>, cluster: &Object) -> Vec<&'a Object> {
    let mut pools = view.all(Kind::NodePool, namespace_of(cluster));
    pools.retain(|pool| pool.data["spec"]["clusterName"] == name_of(cluster));
    pools
}
