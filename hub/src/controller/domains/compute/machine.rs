//! The manifests of a VirtualMachine and a DataVolume, with the devices that OSAC's playbook gives them.

use nave_common::compare::overlay;
use nave_crds::ComputeInstance;
use nave_link::tls::sha256;
use serde_json::{Value, json};

/// The names of the objects that a VM refers to.
#[derive(Default)]
pub struct Parts {
    /// The boot disk first.
    pub disks: Vec<String>,
    pub user_data: Option<String>,
    pub ssh_key: Option<String>,
    pub answer_file: Option<String>,
}

pub fn virtual_machine(instance: &ComputeInstance, incarnation: &str, parts: &Parts, labels: &Value) -> Value {
    let spec = &instance.spec;
    let (disks, volumes): (Vec<_>, Vec<_>) = attachments(parts).into_iter().unzip();
    let memory = gibibytes(spec.memory_gib);
    let (uuid, _) = hardware_identity(incarnation);
    let mut template = json!({
        "domain": {
            "cpu": {"cores": spec.cores},
            "memory": {"guest": memory},
            "resources": {"requests": {"memory": memory}},
            "firmware": {"uuid": uuid, "serial": uuid},
            "features": {
                "smm": {"enabled": true}, "acpi": {}, "apic": {},
                "hyperv": {"relaxed": {}, "vapic": {}, "spinlocks": {"spinlocks": 8191}},
            },
            "devices": {
                "disks": disks,
                "interfaces": [{"name": "default", "binding": {"name": "l2bridge"}}],
                "inputs": [{"name": "tablet", "type": "tablet", "bus": "usb"}],
            },
        },
        "networks": [{"name": "default", "pod": {}}],
        "volumes": volumes,
    });
    if super::is_windows(instance) {
        overlay(&mut template["domain"], &windows());
    }
    if let Some(secret) = &parts.ssh_key {
        let key = json!({"source": {"secret": {"secretName": secret}}, "propagationMethod": {"noCloud": {}}});
        template["accessCredentials"] = json!([{"sshPublicKey": key}]);
    }
    if let Some(gpu) = &spec.gpu {
        let devices =
            (0..gpu.count).map(|index| json!({"name": format!("gpu-{index}"), "deviceName": gpu.resource_name}));
        template["domain"]["devices"]["hostDevices"] = devices.collect();
    }
    // The agent watches only what has this label, and a VMI gets its labels from the template.
    let mut inherited = labels.clone();
    inherited[nave_proto::marks::MANAGED] = json!("true");
    json!({
        "metadata": {"labels": labels},
        "spec": {"runStrategy": spec.run_strategy, "template": {"metadata": {"labels": inherited}, "spec": template}},
    })
}

/// The fields that give a new VM its MAC address. A VM that exists keeps the one it has.
pub fn chosen_mac(incarnation: &str) -> Value {
    let interface = json!({"name": "default", "macAddress": hardware_identity(incarnation).1});
    json!({"spec": {"template": {"spec": {"domain": {"devices": {"interfaces": [interface]}}}}}})
}

fn windows() -> Value {
    json!({
        "cpu": {"sockets": 1, "threads": 1},
        "devices": {"tpm": {}, "rng": {}},
        "features": {"hyperv": {"spinlocks": {"spinlocks": 8192}}},
        "firmware": {"bootloader": {"efi": {"secureBoot": true}}},
        "clock": {
            "utc": {},
            "timer": {"hpet": {"present": false}, "pit": {"tickPolicy": "delay"}, "rtc": {"tickPolicy": "catchup"}, "hyperv": {}},
        },
    })
}

/// Each disk device with its volume, in the order in which the guest sees them.
fn attachments(parts: &Parts) -> Vec<(Value, Value)> {
    let pair = |name: &str, mut device: Value, mut volume: Value| {
        (device["name"], volume["name"]) = (json!(name), json!(name));
        (device, volume)
    };
    let mut disks = parts.disks.iter().enumerate().map(|(index, disk)| {
        let name = if index == 0 { "root-disk".to_owned() } else { format!("additional-disk-{index}") };
        pair(&name, json!({"disk": {"bus": "virtio"}}), json!({"dataVolume": {"name": disk}}))
    });
    let sysprep = parts.answer_file.as_ref().map(|secret| {
        pair("sysprep-disk", json!({"cdrom": {"bus": "sata"}}), json!({"sysprep": {"secret": {"name": secret}}}))
    });
    // A key is handed over through cloud-init, so it needs that disk even without user data.
    let source = parts.user_data.as_ref().map(|secret| json!({"secretRef": {"name": secret}}));
    let source = source.or(parts.ssh_key.as_ref().map(|_| json!({"userData": "#cloud-config"})));
    let cloud_init = source.map(|source| {
        pair(
            "cloud-init-disk",
            json!({"disk": {"bus": "virtio"}, "serial": "cloud-init"}),
            json!({"cloudInitNoCloud": source}),
        )
    });
    disks.next().into_iter().chain(sysprep).chain(cloud_init).chain(disks).collect()
}

/// The firmware UUID and the MAC address. They follow from the incarnation, so a VM that is made again is the same
/// machine to its guest. Running VMs depend on this derivation: never change it.
fn hardware_identity(incarnation: &str) -> (String, String) {
    let hex = sha256(incarnation.as_bytes());
    let uuid = format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..32]);
    // The first octet marks a unicast address that no vendor owns.
    let mac = (32..42).step_by(2).fold("02".to_owned(), |mac, at| mac + ":" + &hex[at..at + 2]);
    (uuid, mac)
}

pub fn data_volume_spec(source: Value, size_gib: i32, class: &str) -> Value {
    let requests = json!({"requests": {"storage": gibibytes(size_gib)}});
    json!({"source": source, "pvc": {"accessModes": ["ReadWriteOnce"], "resources": requests, "storageClassName": class}})
}

/// In the form to which Kubernetes rewrites a quantity. Any other would look like drift for ever.
fn gibibytes(amount: i32) -> String {
    let units = [(30, "Ei"), (20, "Pi"), (10, "Ti")];
    let (shift, unit) = units.into_iter().find(|(shift, _)| amount.trailing_zeros() >= *shift).unwrap_or((0, "Gi"));
    format!("{}{unit}", amount >> shift)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_canonical() {
        assert_eq!([4, 1024, 1536, 3 << 20].map(gibibytes), ["4Gi", "1Ti", "1536Gi", "3Pi"]);
    }

    #[test]
    fn the_hardware_identity_is_fixed_for_good() {
        // The SHA-256 of "abc" is ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad.
        let expected = ("ba7816bf-8f01-4fea-8141-40de5dae2223".into(), "02:b0:03:61:a3:96".into());
        assert_eq!(hardware_identity("abc"), expected);
    }
}
