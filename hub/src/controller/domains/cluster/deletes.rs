//! The hold on mass deletes of orders. Its ledger is a Secret of the hub's, and has a plan of its own.

use k8s_openapi::ByteString;
use nave_crds::{ClusterOrder, marks};
use serde_json::json;

use super::workspace::Workspace;
use crate::{
    controller::{
        plan::{
            Obstacle, Plan,
            hold::{Ledger, Request, Verdict},
            local::Local,
        },
        world::{Snapshot, Topic, Watched, annotation},
    },
    key::Key,
    names::{DELETES_SECRET, NAMESPACE},
};

const KEY: &str = "clusterorders.json";

fn stored(view: &Snapshot<'_>) -> Ledger {
    let data = view.secret(NAMESPACE, DELETES_SECRET).and_then(|secret| secret.data.as_ref()?.get(KEY));
    data.and_then(|text| serde_json::from_slice(&text.0).ok()).unwrap_or_default()
}

fn id(order: &ClusterOrder) -> &str {
    order.metadata.uid.as_deref().unwrap_or_default()
}

fn is_protected(order: &ClusterOrder) -> bool {
    annotation(&order.metadata, marks::PROTECT).is_some_and(|value| value != "false")
}

pub fn is_released(order: &ClusterOrder) -> bool {
    annotation(&order.metadata, marks::DELETION) == Some(marks::ORPHAN)
}

pub fn plan(key: &Key, view: &Snapshot<'_>) -> Plan {
    let with_clusters = |topic| {
        let orders = view.members(topic).filter_map(|entry| ClusterOrder::within(&entry.body));
        orders.filter(|order| matches!(Workspace::of(order, view).namespace(), Ok(Some(_))))
    };
    let mut leaving: Vec<_> =
        with_clusters(Topic::DeletedOrders).filter(|it| !is_protected(it) && !is_released(it)).collect();
    if leaving.is_empty() {
        return Plan::default();
    }
    leaving.sort_by_key(|order| &order.metadata.deletion_timestamp);
    let is_approved = |order: &ClusterOrder| annotation(&order.metadata, marks::DELETION) == Some(marks::APPROVED);
    let requests: Vec<_> = leaving.iter().map(|it| Request { id: id(it), is_approved: is_approved(it) }).collect();
    let staying = with_clusters(Topic::Orders).count() - leaving.len();
    let mut ledger = stored(view);
    ledger.decide(&requests, staying, view.policy().orders.delete_limit(), view.now);
    let mut local = Local::new(key.clone(), view);
    // The orders say that they wait, and the log says why the write fails.
    let _ = local.keep(key, json!({"data": {KEY: ByteString(json!(ledger).to_string().into())}}), &[]);
    local.into_plan()
}

/// Whether the order's cluster may go.
pub fn verdict(order: &ClusterOrder, view: &Snapshot<'_>) -> Result<(), Obstacle> {
    if is_protected(order) {
        return Err(Obstacle::stalled(
            "Protected",
            format!("the cluster stays while the order has {}", marks::PROTECT),
        ));
    }
    match stored(view).0.get(id(order)) {
        Some(Verdict::Passed(_)) => Ok(()),
        None => Err(Obstacle::waiting("Deleting", format!("it is being counted in {NAMESPACE}/{DELETES_SECRET}"))),
        Some(Verdict::Held) => {
            let name = order.key().name;
            let message = format!(
                "many orders were deleted at once, so this cluster still runs. `nave order delete {name} --approve` \
                 removes it, and `--orphan` lets the order go without it"
            );
            Err(Obstacle::stalled("DeleteHeld", message))
        }
    }
}
