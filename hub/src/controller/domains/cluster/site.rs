//! What CCM and CSI must know of a cluster, read from its provider's objects.

use nave_crds::{
    cloud::{Provider, Site},
    template::ClusterTemplateSpec,
};
use serde_json::{Value, json};

use super::{builder::Builder, reading::list, workspace::Workspace};
use crate::{
    controller::plan::{Obstacle, parameters::merge},
    key::Kind,
};

/// The template's own `cloud` wins.
pub fn read(
    provider: Provider,
    builder: &Builder<'_>,
    home: &Workspace<'_>,
    template: &ClusterTemplateSpec,
) -> Result<Site, Obstacle> {
    let objects = |kind| home.all(kind).map(|entry| entry.body.to_json());
    let found = match builder {
        Builder::Hosted(hosted) => of_platform(provider, &hosted.live["spec"]["platform"]),
        Builder::Chart(chart) => match provider {
            Provider::Azure => objects(Kind::AzureCluster).next().map(|it| azure(&it["spec"])),
            Provider::Openstack => objects(Kind::OpenStackCluster).next().as_ref().map(openstack),
            Provider::Gcp => objects(Kind::GCPCluster).next().map(|it| gcp(&it["spec"], &home.name)),
            Provider::Vsphere => vsphere(objects(Kind::VSphereMachineTemplate), &chart.release["spec"]["values"]),
            Provider::Aws | Provider::Kubevirt => None,
        },
    };
    let mut site = found.map_or(json!({}), |found| json!({provider.name(): found}));
    merge(&mut site, &json!(template.cloud.clone().unwrap_or_default()));
    let is_needed = matches!(provider, Provider::Azure | Provider::Vsphere);
    let site = serde_json::from_value(site.clone()).ok().filter(|_| !is_needed || site[provider.name()].is_object());
    site.ok_or_else(|| {
        let message =
            format!("no object of the provider says where the cluster is, nor does the template's cloud.{provider}");
        Obstacle::waiting("SiteUnknown", message)
    })
}

/// Without the fields that are unset.
fn given(mut site: Value) -> Value {
    site.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null() && value != ""));
    site
}

fn azure(spec: &Value) -> Value {
    let network = &spec["networkSpec"];
    let subnet = ["node", "cluster"].iter().find_map(|role| list(&network["subnets"]).find(|it| it["role"] == *role));
    let subnet = subnet.unwrap_or(&Value::Null);
    given(json!({
        "resourceGroup": spec["resourceGroup"],
        "location": spec["location"],
        "subscriptionID": spec["subscriptionID"],
        "vnetName": network["vnet"]["name"],
        "vnetResourceGroup": network["vnet"]["resourceGroup"],
        "subnetName": subnet["name"],
        "securityGroupName": subnet["securityGroup"]["name"],
        "routeTableName": subnet["routeTable"]["name"],
    }))
}

fn openstack(cluster: &Value) -> Value {
    let (region, external) = (&cluster["spec"]["identityRef"]["region"], &cluster["status"]["externalNetwork"]);
    given(json!({"region": region, "floatingNetworkID": external["id"], "publicNetworkName": external["name"]}))
}

/// The provider tags every instance with the name of its cluster.
fn gcp(spec: &Value, cluster: &str) -> Value {
    given(json!({"projectID": spec["project"], "network": spec["network"]["name"], "nodeTags": [cluster]}))
}

/// A VSphereCluster names no datacenter: its machines do. For a chart without templates of them, its values do.
fn vsphere(templates: impl Iterator<Item = Value>, values: &Value) -> Option<Value> {
    let name = |value: &Value| value.as_str().filter(|name| !name.is_empty()).map(String::from);
    let mut names: std::collections::BTreeSet<_> =
        templates.filter_map(|it| name(&it["spec"]["template"]["spec"]["datacenter"])).collect();
    if names.is_empty() {
        names.insert(name(&values["vsphere"]["datacenter"])?);
    }
    Some(json!({"datacenters": names}))
}

fn of_platform(provider: Provider, platform: &Value) -> Option<Value> {
    let block = platform.get(provider.name())?;
    match provider {
        Provider::Azure => Some(azure(block)),
        Provider::Openstack => Some(given(json!({"region": block["identityRef"]["region"]}))),
        Provider::Kubevirt => Some(given(json!({"namespace": block["credentials"]["infraNamespace"]}))),
        Provider::Aws | Provider::Vsphere | Provider::Gcp => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_provider_s_objects_give_a_site_that_the_api_takes() {
        let subnet = |role, name: &str| json!({"role": role, "name": name, "securityGroup": {"name": format!("{name}-nsg")}, "routeTable": {"name": ""}});
        let network = json!({"vnet": {"name": "v"}, "subnets": [subnet("control-plane", "cp"), subnet("node", "n")]});
        let machines = ["dc2", "dc1", "dc2"].map(|name| json!({"spec": {"template": {"spec": {"datacenter": name}}}}));
        let found = json!({
            "azure": azure(&json!({"resourceGroup": "g", "location": "westus", "networkSpec": network})),
            "openstack": openstack(&json!({"spec": {"identityRef": {"region": "r"}}, "status": {"externalNetwork": {"id": "i", "name": "ext"}}})),
            "gcp": gcp(&json!({"project": "p", "network": {"name": "default"}}), "dev-1"),
            "vsphere": vsphere(machines.into_iter(), &json!({"vsphere": {"datacenter": "unused"}})),
        });
        let expected = json!({
            "azure": {"resourceGroup": "g", "location": "westus", "vnetName": "v", "subnetName": "n", "securityGroupName": "n-nsg"},
            "openstack": {"region": "r", "floatingNetworkID": "i", "publicNetworkName": "ext"},
            "gcp": {"projectID": "p", "network": "default", "nodeTags": ["dev-1"]},
            "vsphere": {"datacenters": ["dc1", "dc2"]},
        });
        assert_eq!(json!(serde_json::from_value::<Site>(found).unwrap()), expected);
    }
}
