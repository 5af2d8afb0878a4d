use super::*;
use crate::standins::kubevirt::rules;

fn refused_fields(vm: &Value) -> Vec<String> {
    rules::check(vm, &json!(NAMESPACE)).0.into_iter().map(|(field, _)| field).collect()
}

#[test]
fn each_rule_of_the_template_names_its_field() {
    let domain = |domain| json!({"domain": domain});
    let disks = |disks| domain(json!({"devices": {"disks": disks}}));
    let interface = |interface| domain(json!({"devices": {"interfaces": [interface]}}));
    let cloud_init = |settings| json!({"volumes": [{"name": "root", "cloudInitNoCloud": settings}]});
    let key = json!({"sshPublicKey": {"source": {"secret": {}}, "propagationMethod": {"noCloud": {}}}});
    let cases = [
        (disks(json!([{"name": "root"}, {"name": "root"}])), "domain.devices.disks[1].name"),
        (disks(json!([{"name": "other"}])), "domain.devices.disks[0].name"),
        (disks(json!([{"name": "root", "disk": {}, "cdrom": {}}])), "domain.devices.disks[0]"),
        (disks(json!([{"name": "root", "disk": {"bus": "ide"}}])), "domain.devices.disks[0].disk.bus"),
        (disks(json!([{"name": "root", "bootOrder": 0}])), "domain.devices.disks[0].bootOrder"),
        (json!({"volumes": [{"name": "root"}]}), "volumes[0]"),
        (json!({"volumes": [{"name": "root", "dataVolume": {}}]}), "volumes[0].dataVolume.name"),
        (cloud_init(json!({})), "volumes[0].cloudInitNoCloud"),
        (cloud_init(json!({"userData": "a", "secretRef": {}})), "volumes[0].cloudInitNoCloud"),
        (cloud_init(json!({"userData": "a".repeat(2049)})), "volumes[0].cloudInitNoCloud.userData"),
        (cloud_init(json!({"networkDataBase64": "!"})), "volumes[0].cloudInitNoCloud.networkDataBase64"),
        (json!({"accessCredentials": [key]}), "accessCredentials[0].sshPublicKey.propagationMethod"),
        (json!({"networks": null}), "domain.devices.interfaces[0].name"),
        (json!({"networks": [{"name": "default"}]}), "networks[0]"),
        (json!({"networks": [{"name": "default", "multus": {}}]}), "networks[0].multus.networkName"),
        (interface(json!({"name": "default", "bridge": {}, "masquerade": {}})), "domain.devices.interfaces[0]"),
        (domain(json!({"memory": {"guest": "512Ki"}})), "domain.memory.guest"),
        (
            domain(json!({"resources": {"requests": {"memory": "2Gi"}, "limits": {"memory": "1Gi"}}})),
            "domain.resources.requests.memory",
        ),
        (domain(json!({"firmware": {"bootloader": {"efi": {}}}})), "domain.firmware.bootloader.efi.secureBoot"),
        (json!({"hostname": "web.example"}), "hostname"),
    ];
    for (patch, field) in cases {
        assert_eq!(refused_fields(&vm_with(patch)), [format!("spec.template.spec.{field}")]);
    }
}

#[test]
fn each_rule_outside_the_template_names_its_field() {
    let labels = |labels| json!({"template": {"metadata": {"labels": labels}}});
    let blank = json!({"source": {"blank": {}}, "pvc": {}});
    let template = |metadata| json!({"dataVolumeTemplates": [{"metadata": metadata, "spec": blank}]});
    let cases = [
        (json!({"runStrategy": "Bogus"}), "runStrategy"),
        (json!({"runStrategy": null}), "runStrategy"),
        (json!({"running": true}), "runStrategy"),
        (labels(json!({"name": "a".repeat(64)})), "template.metadata.labels[name]"),
        (labels(json!({"kubevirt.io/nodeName": "a"})), "template.metadata.labels[kubevirt.io/nodeName]"),
        (template(json!({"name": "unused"})), "dataVolumeTemplates[0]"),
        (template(json!({"name": "root", "namespace": "other"})), "dataVolumeTemplates[0].metadata.namespace"),
    ];
    for (patch, field) in cases {
        let mut vm = vm_with(json!({}));
        json_patch::merge(&mut vm["spec"], &patch);
        assert_eq!(refused_fields(&vm), [format!("spec.{field}")]);
    }
}

#[test]
fn what_only_fails_later_is_admitted() {
    let root = json!({"name": "root", "cloudInitNoCloud": {"userData": "a".repeat(2048)}});
    let cases = [
        json!({"domain": {"memory": null}}),
        json!({"domain": {"firmware": {"bootloader": {"efi": {}}}, "features": {"smm": {}}}}),
        json!({"volumes": [root, {"name": "diskless", "sysprep": {"secret": {"name": "absent"}}}]}),
    ];
    for patch in cases {
        assert_eq!(refused_fields(&vm_with(patch)), [""; 0]);
    }
}
