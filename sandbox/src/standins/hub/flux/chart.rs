//! What a chart makes of its values, after k0rdent's `*-standalone-cp` charts.

use serde_json::{Value, json};

use crate::standins::{hub::capi::CLUSTER_LABEL, json::text, world::Kind};

/// k0rdent's own controller removes this when a cluster's machines are gone. Whoever takes its place has to.
const K0RDENT_FINALIZER: &str = "k0rdent.mirantis.com/cleanup";
const PROVIDER_NAMES: [(&str, Kind); 6] = [
    ("aws", Kind::AwsCluster),
    ("azure", Kind::AzureCluster),
    ("gcp", Kind::GcpCluster),
    ("kubevirt", Kind::KubevirtCluster),
    ("openstack", Kind::OpenStackCluster),
    ("vsphere", Kind::VSphereCluster),
];

pub struct Chart<'a> {
    pub name: &'a str,
    pub release: &'a str,
    pub values: &'a Value,
}

pub struct Rendered {
    pub kind: Kind,
    pub name: String,
    pub body: Value,
}

impl Chart<'_> {
    pub fn render(&self) -> Result<Vec<Rendered>, String> {
        let (provider, values, cluster) = (self.provider()?, self.values, self.release);
        let (controllers, workers) = (self.count("controlPlaneNumber", 3, 1)?, self.count("workersNumber", 2, 0)?);
        let object = |kind, suffix: &str, body| Rendered { kind, name: format!("{cluster}{suffix}"), body };
        let reference = |kind: Kind, suffix: &str| json!({"apiGroup": kind.resource().group, "kind": kind.resource().kind, "name": format!("{cluster}{suffix}")});
        let mut network =
            json!({"pods": {"cidrBlocks": ["10.244.0.0/16"]}, "services": {"cidrBlocks": ["10.96.0.0/12"]}});
        if values["clusterNetwork"].is_object() {
            json_patch::merge(&mut network, &values["clusterNetwork"]);
        }
        let spec = json!({
            "clusterNetwork": network,
            "controlPlaneRef": reference(Kind::ControlPlane, "-cp"), "infrastructureRef": reference(provider, ""),
        });
        let metadata = json!({"labels": values["clusterLabels"].as_object(), "annotations": values["clusterAnnotations"].as_object()});
        let mut objects = vec![
            object(provider, "", self.infrastructure(provider)?),
            object(
                Kind::ControlPlane,
                "-cp",
                json!({"spec": {"replicas": controllers, "version": values["k0s"]["version"]}}),
            ),
            object(Kind::Cluster, "", json!({"metadata": metadata, "spec": spec})),
        ];
        if provider == Kind::VSphereCluster {
            let fields = ["server", "thumbprint", "datacenter", "datastore", "folder", "resourcePool"];
            let machine: Value = fields.into_iter().map(|field| (field, text(&values["vsphere"][field]))).collect();
            let template =
                |suffix| object(Kind::VSphereMachineTemplate, suffix, json!({"spec": {"template": {"spec": machine}}}));
            objects.push(template("-cp-mt"));
            objects.extend((workers > 0).then(|| template("-worker-mt")));
        }
        if workers > 0 {
            let mut machines = reference(provider, "-worker-mt");
            machines["kind"] = provider.resource().kind.replace("Cluster", "MachineTemplate").into();
            let configuration = json!({
                "apiGroup": "bootstrap.cluster.x-k8s.io", "kind": "K0sWorkerConfigTemplate",
                "name": format!("{cluster}-machine-config"),
            });
            let machine = json!({"clusterName": cluster, "bootstrap": {"configRef": configuration}, "infrastructureRef": machines});
            let labels = json!({CLUSTER_LABEL: cluster});
            let spec = json!({
                "clusterName": cluster, "replicas": workers, "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": machine},
            });
            objects.push(object(Kind::MachineDeployment, "-md", json!({"spec": spec})));
        }
        Ok(objects)
    }

    /// A bare Secret is the identity of three providers, so the chart's name decides where it can.
    fn provider(&self) -> Result<Kind, String> {
        let identity = text(&self.values["clusterIdentity"]["kind"]).to_lowercase();
        let named = PROVIDER_NAMES.into_iter().find(|(name, _)| self.name.split(['-', '.']).any(|word| word == *name));
        let found = named.or_else(|| PROVIDER_NAMES.into_iter().find(|(name, _)| identity.starts_with(name)));
        found.map(|(_, kind)| kind).ok_or_else(|| {
            let names = PROVIDER_NAMES.map(|(name, _)| name).join(", ");
            format!("the stand-in cannot tell the provider: name the chart after one of {names}, or set clusterIdentity.kind")
        })
    }

    fn is_k0rdents(&self) -> bool {
        self.name.contains("-standalone-cp") || self.name.contains("-hosted-cp")
    }

    fn count(&self, field: &str, default: u64, least: u64) -> Result<u64, String> {
        let count = if self.values[field].is_null() { Some(default) } else { self.values[field].as_u64() };
        count.filter(|count| (least..=i32::MAX as u64).contains(count)).ok_or_else(|| {
            format!(
                "values don't meet the specifications of the schema: {field} must be an integer of at least {least}"
            )
        })
    }

    fn infrastructure(&self, provider: Kind) -> Result<Value, String> {
        let (values, identity) = (self.values, &self.values["clusterIdentity"]);
        let or = |value: &Value, default: &str| json!(value.as_str().filter(|it| !it.is_empty()).unwrap_or(default));
        let name = text(&identity["name"]);
        let spec = match provider {
            Kind::AwsCluster => {
                let kind = or(&identity["kind"], "AWSClusterStaticIdentity");
                json!({"region": text(&values["region"]), "identityRef": {"kind": kind, "name": name}})
            }
            Kind::AzureCluster if text(&values["subscriptionID"]).is_empty() => {
                return Err(".Values.subscriptionID is required to create a cluster".to_owned());
            }
            Kind::AzureCluster => json!({
                "location": text(&values["location"]), "subscriptionID": values["subscriptionID"], "identityRef": identity,
            }),
            Kind::GcpCluster => json!({
                "project": text(&values["project"]), "region": text(&values["region"]),
                "network": {"name": or(&values["network"]["name"], "default")},
                "credentialsRef": {"name": name, "namespace": identity["namespace"]},
            }),
            Kind::KubevirtCluster => json!({"infraClusterSecretRef": identity}),
            Kind::OpenStackCluster => {
                // k0rdent's charts pass on only the name, which then means a Secret beside the cluster.
                let is_shared = identity["kind"] == "OpenStackClusterIdentity" && !self.is_k0rdents();
                let reference = json!({
                    "type": if is_shared { "ClusterIdentity" } else { "Secret" }, "name": name,
                    "cloudName": or(&values["identityRef"]["cloudName"], "openstack"),
                    "region": or(&values["identityRef"]["region"], "RegionOne"),
                });
                json!({"identityRef": reference, "externalNetwork": values["externalNetwork"]})
            }
            _ => json!({
                "server": text(&values["vsphere"]["server"]), "thumbprint": values["vsphere"]["thumbprint"],
                "identityRef": {"kind": "VSphereClusterIdentity", "name": name},
            }),
        };
        let is_held =
            self.is_k0rdents() && [Kind::AwsCluster, Kind::AzureCluster, Kind::GcpCluster].contains(&provider);
        Ok(json!({"metadata": {"finalizers": is_held.then_some([K0RDENT_FINALIZER])}, "spec": spec}))
    }
}
