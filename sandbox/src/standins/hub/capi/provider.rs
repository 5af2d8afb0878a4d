//! A provider's cluster object, which becomes ready when its identity is usable. Its networks are only names.

use serde_json::{Value, json};

use super::identity::Login;
use crate::standins::{
    conditions::{observed, verdict},
    hub::secrets,
    json::text,
    world::{Kind, Object, View, is_deleting, name_of, owner_of, uid_of},
    write::Write,
};

pub fn is_provisioned(infrastructure: &Object) -> bool {
    let status = &infrastructure.data["status"];
    status["ready"] == true || status["initialization"]["provisioned"] == true
}

pub fn plan(view: &View, kind: Kind, object: &Object) -> Vec<Write> {
    let resource = kind.resource();
    let finalizer = format!("{}.{}", resource.kind.to_lowercase(), resource.group);
    let login = Login::new(view, object);
    let fault = login.check(kind).err();
    // Tearing down takes the identity too.
    if is_deleting(object) && fault.is_none() {
        return Vec::from_iter(Write::finalizer(kind, object, &finalizer, false));
    }
    // A provider waits until a Cluster has claimed the object.
    if owner_of(object).is_none() {
        return Vec::new();
    }
    let fault = fault.or_else(|| missing_field(kind, &object.data["spec"]));
    let mut status = object.data["status"].clone();
    let mut writes = Vec::new();
    if fault.is_none() {
        let (spec, found) = discover(kind, object);
        let first = Write::finalizer(kind, object, &finalizer, true);
        if let Some(write) = first.or_else(|| Write::amend(kind, object, json!({"spec": spec}))) {
            return vec![write];
        }
        if let Some(data) = (kind == Kind::AzureCluster).then(|| login.azure().ok()).flatten() {
            let name = format!("{}-aso-secret", name_of(object));
            writes.extend(secrets::keep(view, &name, (kind, object), json!({"data": data})));
        }
        status = found;
    }
    let ready = verdict("Ready", ["Ready", "NotReady"], fault.as_deref());
    status["conditions"] = observed(object, vec![ready], view.now);
    writes.extend(Write::status(kind, object, status));
    writes
}

fn missing_field(kind: Kind, spec: &Value) -> Option<String> {
    let needed: &[&str] = match kind {
        Kind::AwsCluster => &["region"],
        Kind::AzureCluster => &["location", "subscriptionID"],
        Kind::GcpCluster => &["project", "region"],
        Kind::VSphereCluster => &["server"],
        _ => &[],
    };
    needed.iter().find(|field| text(&spec[**field]).is_empty()).map(|field| format!("spec.{field} is empty"))
}

/// What the provider adds to the spec, and its status.
fn discover(kind: Kind, object: &Object) -> (Value, Value) {
    let (spec, name, uid) = (&object.data["spec"], name_of(object), uid_of(object));
    let named = |suffix: &str| json!({"name": format!("{name}-{suffix}")});
    let or = |value: &Value, default: &str| json!(value.as_str().filter(|it| !it.is_empty()).unwrap_or(default));
    let (mut added, mut status) = (json!({}), json!({"ready": true}));
    match kind {
        Kind::AwsCluster => added["network"]["vpc"]["id"] = or(&spec["network"]["vpc"]["id"], &format!("vpc-{uid:.8}")),
        Kind::AzureCluster if spec["networkSpec"].is_null() => {
            let group = or(&spec["resourceGroup"], name);
            let subnets = json!([
                {"role": "control-plane", "name": format!("{name}-controlplane-subnet"), "securityGroup": named("controlplane-nsg")},
                {
                    "role": "node", "name": format!("{name}-node-subnet"),
                    "securityGroup": named("node-nsg"), "routeTable": named("node-routetable"),
                },
            ]);
            added = json!({
                "resourceGroup": group, "azureEnvironment": or(&spec["azureEnvironment"], "AzurePublicCloud"),
                "networkSpec": {"vnet": {"name": format!("{name}-vnet"), "resourceGroup": group}, "subnets": subnets},
            });
        }
        Kind::GcpCluster => {
            let [project, region, network] = [&spec["project"], &spec["region"], &spec["network"]["name"]].map(text);
            let link = format!("https://www.googleapis.com/compute/v1/projects/{project}/global/networks/{network}");
            status["network"]["selfLink"] = link.into();
            let zones = ["a", "b", "c"].map(|zone| (format!("{region}-{zone}"), json!({"controlPlane": true})));
            status["failureDomains"] = zones.into_iter().collect();
        }
        Kind::OpenStackCluster => {
            let external = &spec["externalNetwork"];
            status["externalNetwork"] =
                json!({"id": or(&external["id"], uid), "name": or(&external["filter"]["name"], "public")});
        }
        Kind::VSphereCluster => status = json!({"initialization": {"provisioned": true}}),
        _ => {}
    }
    (added, status)
}
