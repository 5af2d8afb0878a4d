//! What the operator finds wrong with a HostedCluster that its CRD accepted.

use ipnet::IpNet;
use kube::ResourceExt;
use serde_json::Value;

use super::release;
use crate::standins::{
    hub::secrets,
    json::{items, text},
    world::{Kind, Object, View, name_of, namespace_of},
};

/// On a control plane's namespace, names its HostedCluster.
pub const OWNER_ANNOTATION: &str = "hypershift.openshift.io/cluster";
const LONGEST_NAMESPACE: usize = 63;

pub fn control_plane_namespace(cluster: &Object) -> String {
    format!("{}-{}", namespace_of(cluster), name_of(cluster).replace('.', "-"))
}

pub fn full_name(cluster: &Object) -> String {
    format!("{}/{}", namespace_of(cluster), name_of(cluster))
}

pub fn owns(cluster: &Object, namespace: &Object) -> bool {
    namespace.annotations().get(OWNER_ANNOTATION) == Some(&full_name(cluster))
}

/// For `ValidConfiguration`.
pub fn configuration(view: &View, cluster: &Object) -> Option<String> {
    let spec = &cluster.data["spec"];
    let platform = text(&spec["platform"]["type"]).to_lowercase();
    let block = &spec["platform"][&platform];
    let agents = text(&block["agentNamespace"]);
    match platform.as_str() {
        "" => Some("spec.platform.type is required".to_owned()),
        "agent" | "aws" | "azure" | "openstack" if block.is_null() => {
            Some(format!("{platform} cluster needs .spec.platform.{platform} to be filled"))
        }
        "agent" if view.get(Kind::Namespace, "", agents).is_none() => {
            Some(format!("failed to get agent namespace: Namespace \"{agents}\" not found"))
        }
        _ => services(spec, platform == "aws").or_else(|| overlap(&spec["networking"])),
    }
}

fn services(spec: &Value, needs_routes: bool) -> Option<String> {
    ["APIServer", "OAuthServer", "Konnectivity", "Ignition"].into_iter().find_map(|name| {
        let Some(service) = items(&spec["services"]).iter().find(|service| service["service"] == name) else {
            return Some(format!("service type {name} not found"));
        };
        let strategy = text(&service["servicePublishingStrategy"]["type"]);
        (needs_routes && name != "APIServer" && strategy != "Route")
            .then(|| format!("service type {name} with publishing strategy {strategy} is not supported, use Route"))
    })
}

fn overlap(networking: &Value) -> Option<String> {
    let ranges = |field| {
        items(&networking[field]).iter().filter_map(move |entry| Some((field, text(&entry["cidr"]).parse().ok()?)))
    };
    let all: Vec<(&str, IpNet)> =
        ["machineNetwork", "serviceNetwork", "clusterNetwork"].into_iter().flat_map(ranges).collect();
    all.iter().enumerate().find_map(|(at, (field, range))| {
        let (other, rival) = all[at + 1..].iter().find(|(_, it)| it.contains(range) || range.contains(it))?;
        Some(format!("spec.networking.{field} and spec.networking.{other} overlap: {range} and {rival}"))
    })
}

/// For `ValidReleaseImage`: a reason and a message. The image is looked up with the pull Secret.
pub fn release_image(view: &View, cluster: &Object) -> Option<(&'static str, String)> {
    let name = text(&cluster.data["spec"]["pullSecret"]["name"]);
    let fault = match secrets::read(view, namespace_of(cluster), name, ".dockerconfigjson") {
        Err(fault) => return Some(("SecretNotFound", format!("pull secret unavailable: {fault}"))),
        Ok(config) if !serde_json::from_slice::<Value>(&config).is_ok_and(|config| config["auths"].is_object()) => {
            format!("failed to lookup release image: the pull secret \"{name}\" is not JSON with the field auths")
        }
        Ok(_) => release::fault(release::image_of(cluster)).or_else(|| release::downgrade(cluster))?,
    };
    Some(("InvalidImage", fault))
}

/// For `PlatformCredentialsFound`.
pub fn credentials(view: &View, cluster: &Object) -> Option<String> {
    let platform = &cluster.data["spec"]["platform"];
    let external = &platform["kubevirt"]["credentials"]["infraKubeConfigSecret"];
    let (name, key) = match text(&platform["type"]) {
        "OpenStack" => (&platform["openstack"]["identityRef"]["name"], "clouds.yaml"),
        "KubeVirt" if !external.is_null() => (&external["name"], text(&external["key"])),
        _ => return None,
    };
    secrets::read(view, namespace_of(cluster), text(name), key).err()
}

/// What shows only in `ReconciliationSucceeded`.
pub fn other(view: &View, cluster: &Object) -> Option<String> {
    let (spec, name) = (&cluster.data["spec"], control_plane_namespace(cluster));
    if name.len() > LONGEST_NAMESPACE {
        return Some(format!("Namespace \"{name}\" is invalid: must be no more than {LONGEST_NAMESPACE} characters"));
    }
    if view.get(Kind::Namespace, "", &name).is_some_and(|namespace| !owns(cluster, namespace)) {
        return Some(format!("the control plane's namespace \"{name}\" exists, and is not this cluster's"));
    }
    if spec["platform"]["type"] == "OpenStack" && items(&spec["networking"]["machineNetwork"]).is_empty() {
        return Some("failed to reconcile OpenStackClusterSpec, empty machine networks".to_owned());
    }
    [("sshKey", "id_rsa.pub"), ("serviceAccountSigningKey", "key")].into_iter().find_map(|(field, key)| {
        let name = spec[field]["name"].as_str().filter(|name| !name.is_empty())?;
        secrets::read(view, namespace_of(cluster), name, key).err()
    })
}
