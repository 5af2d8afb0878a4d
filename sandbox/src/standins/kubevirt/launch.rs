//! What has to be in place before a VMI's guest starts, in the order in which a real launch would trip over it.

use kube::ResourceExt;
use serde_json::{Value, json};

use super::{claim_names, cloud_init, device_names, schedule};
use crate::standins::{
    cdi::import::{self, SELECTED_NODE},
    conditions::condition,
    guest::Guest,
    json::{count_set, fields, items},
    ovn::{
        attach::{self, Unattached},
        ipam::Ipam,
    },
    world::{Kind, Object, View, is_deleting, name_of, namespace_of},
    write::Write,
};

pub struct Placement<'a> {
    pub node: &'a str,
    pub interfaces: Vec<Value>,
}

/// Why the guest does not start yet.
pub enum Hold {
    /// This has to be written first.
    Step(Write),
    /// The VMI waits in this phase, with this condition.
    Blocked { phase: &'static str, cause: Value },
}

fn unsynchronized(phase: &'static str, reason: &str, message: &str) -> Hold {
    Hold::Blocked { phase, cause: condition("Synchronized", false, reason, message) }
}

pub fn prepare<'a>(view: &View<'a>, vmi: &Object, guest: Guest, ipam: &mut Ipam) -> Result<Placement<'a>, Hold> {
    let claims = find_claims(view, vmi)?;
    check_configuration(view, &vmi.data["spec"]).map_err(|fault| {
        unsynchronized("Pending", "FailedCreate", &format!("failed to render launch manifest: {fault}"))
    })?;
    check_volume_names(&vmi.data["spec"])?;
    let node = schedule::choose_node(view, vmi, guest).map_err(|message| Hold::Blocked {
        phase: "Scheduling",
        cause: condition("PodScheduled", false, "Unschedulable", &message),
    })?;
    await_disks(view, &claims, node)?;
    check_secrets(view, vmi)?;
    check_chosen_mac(view, &vmi.data["spec"])?;
    let interfaces = attach::interfaces(view, vmi, node, ipam).map_err(|unattached| match unattached {
        Unattached::Step(write) => Hold::Step(write),
        Unattached::Blocked(message) => unsynchronized("Scheduling", "FailedCreatePodSandBox", &message),
    })?;
    Ok(Placement { node: name_of(node), interfaces })
}

fn find_claims<'a>(view: &View<'a>, vmi: &Object) -> Result<Vec<&'a Object>, Hold> {
    let namespace = namespace_of(vmi);
    let find = |name| match view.get(Kind::VolumeClaim, namespace, name).filter(|claim| !is_deleting(claim)) {
        Some(claim) => Ok(claim),
        None if view.get(Kind::DataVolume, namespace, name).is_some() => Err(provisioning(name)),
        None => {
            let message = format!("PVC {namespace}/{name} does not exist, waiting for it to appear");
            Err(unsynchronized("Pending", "FailedPvcNotFound", &message))
        }
    };
    claim_names(&vmi.data["spec"]).map(find).collect()
}

fn provisioning(volume: &str) -> Hold {
    let cause = condition("Provisioning", true, "", &format!("DataVolume {volume} is not ready"));
    Hold::Blocked { phase: "Pending", cause }
}

fn check_configuration(view: &View, spec: &Value) -> Result<(), String> {
    let settings =
        view.get(Kind::KubeVirt, "kubevirt", "kubevirt").map_or(&Value::Null, |it| &it.data["spec"]["configuration"]);
    let mut bindings =
        items(&spec["domain"]["devices"]["interfaces"]).iter().filter_map(|it| it["binding"]["name"].as_str());
    if let Some(name) = bindings.find(|name| settings["network"]["binding"][*name].is_null()) {
        return Err(format!("couldn't find configuration for network binding: {name}"));
    }
    let permitted = || fields(&settings["permittedHostDevices"]).flat_map(|(_, devices)| items(devices));
    match device_names(spec).find(|name| !permitted().any(|device| device["resourceName"] == *name)) {
        Some(name) => Err(format!("HostDevice {name} is not permitted in permittedHostDevices configuration")),
        None => Ok(()),
    }
}

/// The launcher pod names the volume of an SSH key after its Secret, and such a name must be a DNS label.
fn check_volume_names(spec: &Value) -> Result<(), Hold> {
    let credentials = items(&spec["accessCredentials"]).iter().flat_map(fields);
    let secrets = credentials.filter_map(|(_, credential)| credential["source"]["secret"]["secretName"].as_str());
    match secrets.map(|secret| format!("{secret}-access-cred")).find(|name| name.len() > 63 || name.contains('.')) {
        Some(name) => Err(unsynchronized("Pending", "FailedCreate", &format!("the pod volume name {name} is invalid"))),
        None => Ok(()),
    }
}

/// A pod asks for a MAC address on its primary network through OVN's default attachment.
fn check_chosen_mac(view: &View, spec: &Value) -> Result<(), Hold> {
    let mut interfaces = items(&spec["domain"]["devices"]["interfaces"]).iter();
    if interfaces.any(|it| it["binding"]["name"] == "l2bridge" && it["macAddress"].is_string())
        && view.get(Kind::Attachment, "ovn-kubernetes", "default").is_none()
    {
        let message = "cannot find a network-attachment-definition (default) in namespace (ovn-kubernetes)";
        return Err(unsynchronized("Scheduling", "FailedCreatePodSandBox", message));
    }
    Ok(())
}

fn await_disks(view: &View, claims: &[&Object], node: &Object) -> Result<(), Hold> {
    let mut outcome = Ok(());
    for claim in claims {
        let volume = view.get(Kind::DataVolume, namespace_of(claim), name_of(claim));
        if volume.is_none_or(|volume| import::phase(volume) == "Succeeded") {
            continue;
        }
        if claim.data["status"]["phase"] != "Bound" && !claim.annotations().contains_key(SELECTED_NODE) {
            let selection = json!({"metadata": {"annotations": {SELECTED_NODE: name_of(node)}}});
            return Err(Hold::Step(Write::patch(Kind::VolumeClaim, claim, selection)));
        }
        outcome = outcome.and(Err(provisioning(name_of(claim))));
    }
    outcome
}

fn check_secrets(view: &View, vmi: &Object) -> Result<(), Hold> {
    let spec = &vmi.data["spec"];
    let mount = |name: &Value, keys: &[&str]| {
        let Some(name) = name.as_str() else { return Ok(()) };
        let secret = view.get(Kind::Secret, namespace_of(vmi), name).ok_or_else(|| {
            unsynchronized(
                "Scheduling",
                "FailedMount",
                &format!("MountVolume.SetUp failed: secret \"{name}\" not found"),
            )
        })?;
        if !keys.is_empty() && count_set(&secret.data["data"], keys) == 0 {
            let message = format!("secret \"{name}\" has no key {}", keys.join(" or "));
            return Err(unsynchronized("Scheduled", "Synchronizing with the Domain failed.", &message));
        }
        Ok(())
    };
    for volume in items(&spec["volumes"]) {
        mount(&cloud_init(volume)["secretRef"]["name"], &["userdata", "userData"])?;
        mount(&cloud_init(volume)["networkDataSecretRef"]["name"], &["networkdata", "networkData"])?;
        mount(&volume["sysprep"]["secret"]["name"], &[])?;
        if volume["secret"]["optional"] != true {
            mount(&volume["secret"]["secretName"], &[])?;
        }
    }
    let mut credentials = items(&spec["accessCredentials"]).iter().flat_map(fields);
    credentials.try_for_each(|(_, credential)| mount(&credential["source"]["secret"]["secretName"], &[]))
}
