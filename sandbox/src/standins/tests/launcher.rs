use super::*;
use crate::standins::guest::Quirk;

fn running(name: &str, patch: Value) -> Cluster {
    let mut cluster = Cluster::new();
    let mut vm = vm_with(patch);
    vm["spec"]["template"]["metadata"] = json!({"labels": {"tier": "front"}});
    cluster.create(Kind::Vm, name, vm);
    cluster.expect(Kind::Vmi, name, &[r#""phase":"Running""#]);
    cluster
}

#[track_caller]
fn only_pod(cluster: &Cluster) -> Value {
    let pods: Vec<_> = cluster.world.of_kind(Kind::Pod).collect();
    assert_eq!(pods.len(), 1);
    json!(pods[0].1)
}

#[test]
fn a_running_vmi_has_a_pod_that_goes_with_it() {
    let mut cluster = running("web", json!({}));
    let (pod, vmi) = (only_pod(&cluster), cluster.get(Kind::Vmi, "web"));
    let labels = json!({
        "tier": "front", "kubevirt.io": "virt-launcher", "kubevirt.io/created-by": vmi["metadata"]["uid"],
        "vm.kubevirt.io/name": "web", "vmi.kubevirt.io/id": "web",
    });
    assert_eq!(pod["metadata"]["labels"], labels);
    assert_eq!(vmi["status"]["activePods"], json!({text(&pod["metadata"]["uid"]): "node"}));
    assert_eq!(pod["spec"]["initContainers"][0]["name"], "guest-console-log");
    assert_eq!(pod["status"]["phase"], "Running");

    cluster.patch(Kind::Vm, "web", json!({"spec": {"runStrategy": "Halted"}}));
    cluster.expect_vm("Stopped", "");
    assert_eq!(cluster.world.of_kind(Kind::Pod).count(), 0);
}

#[test]
fn without_a_logged_serial_port_there_is_no_log_container() {
    for switch in ["logSerialConsole", "autoattachSerialConsole"] {
        let cluster = running("web", json!({"domain": {"devices": {switch: false}}}));
        assert!(only_pod(&cluster)["spec"]["initContainers"].is_null(), "{switch}");
    }
}

#[test]
fn a_long_name_is_cut_to_fit() {
    let metadata = &only_pod(&running(&"a".repeat(80), json!({})))["metadata"];
    let labels = &metadata["labels"];
    for name in [&metadata["name"], &labels["vm.kubevirt.io/name"], &labels["vmi.kubevirt.io/id"]] {
        assert!((59..=63).contains(&text(name).len()), "{name}");
    }
}

#[test]
fn deleting_the_pod_ends_the_vmi() {
    let mut cluster = running("web", json!({}));
    let first = cluster.get(Kind::Vmi, "web")["metadata"]["uid"].clone();
    cluster.delete(Kind::Pod, text(&only_pod(&cluster)["metadata"]["name"]));
    cluster.expect_vm("Running", "");
    assert_ne!(only_pod(&cluster)["metadata"]["ownerReferences"][0]["uid"], first);
}

#[test]
fn only_the_boot_disk_gives_a_guest_a_quirk() {
    let mut cluster = Cluster::new();
    cluster.add_disk("loud", "flood.stand-in.test:5000");
    let volumes = ["root", "loud"].map(|name| json!({"name": name, "dataVolume": {"name": name}}));
    for (order, quirk) in [(None, None), (Some(1), Some(Quirk::Flood))] {
        let disks = json!([{"name": "root"}, {"name": "loud", "bootOrder": order}]);
        let spec = json!({"domain": {"devices": {"disks": disks}}, "volumes": volumes});
        let vmi = Object::new("web", &Kind::Vmi.resource()).within(NAMESPACE).data(json!({"spec": spec}));
        assert_eq!(vmi::quirk(&cluster.world.view(cluster.now), &vmi), quirk);
    }
}
