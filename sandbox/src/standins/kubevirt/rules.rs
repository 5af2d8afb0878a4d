//! What KubeVirt's webhook refuses in a VM, beyond its schema.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::claim_names;
use crate::standins::{
    api::admission::Causes,
    cdi,
    json::{count_set, fields, items, named, text},
    quantity::{self, Quantity},
};

const SPEC: &str = "spec.template.spec";
const RUN_STRATEGIES: [&str; 6] = ["Always", "Halted", "RerunOnFailure", "Manual", "Once", "WaitAsReceiver"];
const BINDINGS: [&str; 8] = ["binding", "bridge", "masquerade", "sriov", "slirp", "macvtap", "passt", "passtBinding"];
const RESERVED_LABELS: [&str; 5] =
    ["created-by", "nodeName", "migrationJobUID", "migrationTargetNodeName", "outdatedLauncherImage"];
const LONGEST_INLINE_DATA: usize = 2048;
/// 1M, in thousandths of a byte.
const LEAST_MEMORY: u128 = 1_000_000_000;

pub fn check(vm: &Value, namespace: &Value) -> Causes {
    let (spec, mut causes) = (&vm["spec"], Causes::default());
    causes.require(
        count_set(spec, &["runStrategy", "running"]) == 1,
        "spec.runStrategy",
        "or spec.running must be set, and not both",
    );
    let is_known = spec["runStrategy"].as_str().is_none_or(|strategy| RUN_STRATEGIES.contains(&strategy));
    causes.require(is_known, "spec.runStrategy", "is not a known run strategy");
    causes.require(spec["template"]["spec"].is_object(), SPEC, "is required");
    labels(&spec["template"]["metadata"]["labels"], &mut causes);
    volume_templates(spec, namespace, &mut causes);
    for rules in [disks, boot_order, volumes, access_credentials, networks, machine] {
        rules(&spec["template"]["spec"], &mut causes);
    }
    causes
}

/// Each entry of a list with its field path, after checking that no name repeats.
fn unique<'a>(list: &'a Value, field: &str, causes: &mut Causes) -> Vec<(String, &'a Value)> {
    let mut names = HashSet::new();
    let entries = items(list).iter().enumerate().map(|(index, entry)| (format!("{SPEC}.{field}[{index}]"), entry));
    entries
        .inspect(|(at, entry)| {
            causes.require(names.insert(text(&entry["name"])), format_args!("{at}.name"), "is not unique")
        })
        .collect()
}

fn is_name(name: &str, longest: usize, punctuation: &str) -> bool {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric();
    name.len() <= longest
        && name.starts_with(is_plain)
        && name.ends_with(is_plain)
        && name.chars().all(|letter| is_plain(letter) || punctuation.contains(letter))
}

fn is_dns_label(name: &str) -> bool {
    is_name(name, 63, "-") && !name.contains(char::is_uppercase)
}

fn labels(labels: &Value, causes: &mut Causes) {
    for (key, value) in fields(labels) {
        let at = format!("spec.template.metadata.labels[{key}]");
        let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
        let is_key = is_name(name, 63, "-_.")
            && prefix.is_none_or(|it| is_name(it, 253, "-.") && !it.contains(char::is_uppercase));
        let is_value = value.as_str().is_some_and(|value| value.is_empty() || is_name(value, 63, "-_."));
        causes.require(is_key && is_value, &at, "is not a valid label");
        causes.require(prefix != Some("kubevirt.io") || !RESERVED_LABELS.contains(&name), &at, "is reserved");
    }
}

fn volume_templates(spec: &Value, namespace: &Value, causes: &mut Causes) {
    for (index, template) in items(&spec["dataVolumeTemplates"]).iter().enumerate() {
        let (at, metadata) = (format!("spec.dataVolumeTemplates[{index}]"), &template["metadata"]);
        let name = text(&metadata["name"]);
        causes.require(
            (1..=253).contains(&name.len()),
            format_args!("{at}.metadata.name"),
            "needs 1 to 253 characters",
        );
        causes.require(
            claim_names(&spec["template"]["spec"]).any(|used| used == name),
            &at,
            "must be referenced by a volume",
        );
        let is_local = text(&metadata["namespace"]).is_empty() || metadata["namespace"] == *namespace;
        causes.require(is_local, format_args!("{at}.metadata.namespace"), "must be the VM's namespace");
        cdi::rules::check_shape(&template["spec"], &format!("{at}.spec"), causes);
    }
}

fn disks(spec: &Value, causes: &mut Causes) {
    const TARGETS: [&str; 3] = ["disk", "cdrom", "lun"];
    for (at, disk) in unique(&spec["domain"]["devices"]["disks"], "domain.devices.disks", causes) {
        causes.require(is_dns_label(text(&disk["name"])), format_args!("{at}.name"), "must be a DNS label");
        causes.require(
            named(&spec["volumes"], &disk["name"]).is_some(),
            format_args!("{at}.name"),
            "has no volume of that name",
        );
        causes.require(count_set(disk, &TARGETS) <= 1, &at, "can only have a single target type");
        for target in TARGETS {
            let is_known = matches!(text(&disk[target]["bus"]), "" | "virtio" | "sata" | "scsi" | "usb");
            causes.require(is_known, format_args!("{at}.{target}.bus"), "must be virtio, sata, scsi or usb");
        }
    }
}

fn boot_order(spec: &Value, causes: &mut Causes) {
    let mut taken = HashSet::new();
    for list in ["disks", "interfaces"] {
        for (index, device) in items(&spec["domain"]["devices"][list]).iter().enumerate() {
            let Some(order) = device["bootOrder"].as_i64() else { continue };
            let at = format!("{SPEC}.domain.devices.{list}[{index}].bootOrder");
            causes.require(
                order > 0 && taken.insert(order),
                at,
                "must be above 0, and unique among disks and interfaces",
            );
        }
    }
}

fn volumes(spec: &Value, causes: &mut Causes) {
    for (at, volume) in unique(&spec["volumes"], "volumes", causes) {
        causes.require(
            fields(volume).filter(|(field, _)| *field != "name").count() == 1,
            &at,
            "must have exactly one source",
        );
        let is_named = volume["dataVolume"].is_null() || !text(&volume["dataVolume"]["name"]).is_empty();
        causes.require(is_named, format_args!("{at}.dataVolume.name"), "must be set");
        for (flavour, settings) in fields(volume).filter(|(field, _)| field.starts_with("cloudInit")) {
            cloud_init(settings, &format!("{at}.{flavour}"), causes);
        }
    }
}

fn cloud_init(settings: &Value, at: &str, causes: &mut Causes) {
    let mut all_sources = 0;
    for fields @ [plain, encoded, _] in
        [["userData", "userDataBase64", "secretRef"], ["networkData", "networkDataBase64", "networkDataSecretRef"]]
    {
        let sources = fields.iter().filter(|field| settings.get(**field).is_some_and(|source| source != "")).count();
        all_sources += sources;
        causes.require(sources <= 1, at, &format!("must have only one source of {plain}"));
        let decoded = BASE64_STANDARD.decode(text(&settings[encoded]));
        causes.require(decoded.is_ok(), format_args!("{at}.{encoded}"), "is not valid base64");
        let length = text(&settings[plain]).len().max(decoded.map_or(0, |data| data.len()));
        causes.require(
            length <= LONGEST_INLINE_DATA,
            format_args!("{at}.{plain}"),
            "exceeds the 2048 byte limit: use a Secret",
        );
    }
    causes.require(all_sources > 0, at, "must have user data or network data");
}

fn access_credentials(spec: &Value, causes: &mut Causes) {
    for (index, entry) in items(&spec["accessCredentials"]).iter().enumerate() {
        let at = format!("{SPEC}.accessCredentials[{index}]");
        causes.require(fields(entry).count() == 1, &at, "must be either an sshPublicKey or a userPassword");
        for (kind, credential) in fields(entry) {
            for part in ["source", "propagationMethod"] {
                causes.require(
                    fields(&credential[part]).count() == 1,
                    format_args!("{at}.{kind}.{part}"),
                    "needs exactly one choice",
                );
            }
            for (method, source) in [("noCloud", "cloudInitNoCloud"), ("configDrive", "cloudInitConfigDrive")] {
                let is_met = credential["propagationMethod"][method].is_null()
                    || items(&spec["volumes"]).iter().any(|volume| !volume[source].is_null());
                causes.require(
                    is_met,
                    format_args!("{at}.{kind}.propagationMethod"),
                    &format!("requires a {source} volume"),
                );
            }
        }
    }
}

fn networks(spec: &Value, causes: &mut Causes) {
    let interfaces = &spec["domain"]["devices"]["interfaces"];
    let pod_networks = items(&spec["networks"]).iter().filter(|network| !network["pod"].is_null()).count();
    causes.require(pod_networks <= 1, format_args!("{SPEC}.networks"), "has more than one pod network");
    for (at, network) in unique(&spec["networks"], "networks", causes) {
        causes.require(
            named(interfaces, &network["name"]).is_some(),
            format_args!("{at}.name"),
            "has no interface of that name",
        );
        causes.require(
            count_set(network, &["pod", "multus", "resourceClaim"]) == 1,
            &at,
            "must have exactly one source",
        );
        let is_named = network["multus"].is_null() || !text(&network["multus"]["networkName"]).is_empty();
        causes.require(is_named, format_args!("{at}.multus.networkName"), "must be set");
    }
    for (at, interface) in unique(interfaces, "domain.devices.interfaces", causes) {
        let (name, network) = (text(&interface["name"]), named(&spec["networks"], &interface["name"]));
        let is_plain = !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it));
        causes.require(is_plain, format_args!("{at}.name"), "may hold only letters, digits, - and _");
        causes.require(network.is_some(), format_args!("{at}.name"), "has no network of that name");
        causes.require(count_set(interface, &BINDINGS) == 1, &at, "must have exactly one binding");
        let is_allowed = interface["masquerade"].is_null() || network.is_none_or(|network| !network["pod"].is_null());
        causes.require(is_allowed, format_args!("{at}.masquerade"), "works only on the pod network");
    }
}

fn machine(spec: &Value, causes: &mut Causes) {
    let domain = &spec["domain"];
    for field in ["memory/guest", "resources/requests/memory", "resources/limits/memory"] {
        let Some(amount) = domain.pointer(&format!("/{field}")) else { continue };
        let is_enough = Quantity::parse(amount).is_some_and(|amount| amount.thousandths >= LEAST_MEMORY);
        causes.require(
            is_enough,
            format_args!("{SPEC}.domain.{}", field.replace('/', ".")),
            "must be a quantity of at least 1M",
        );
    }
    let [request, limit] = ["requests", "limits"].map(|bound| quantity::size(&domain["resources"][bound]["memory"]));
    causes.require(
        limit == 0 || request <= limit,
        format_args!("{SPEC}.domain.resources.requests.memory"),
        "is above the limit",
    );

    let (efi, smm) = (&domain["firmware"]["bootloader"]["efi"], &domain["features"]["smm"]);
    let is_bootable = efi.is_null() || efi["secureBoot"] == false || !smm.is_null() && smm["enabled"] != false;
    let at = format!("{SPEC}.domain.firmware.bootloader.efi.secureBoot");
    causes.require(is_bootable, at, "is on, which requires features.smm");
    let hostname = text(&spec["hostname"]);
    causes.require(
        hostname.is_empty() || is_dns_label(hostname),
        format_args!("{SPEC}.hostname"),
        "must be a DNS label",
    );
}
