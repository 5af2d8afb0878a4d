use super::*;

fn running() -> Cluster {
    let mut cluster = Cluster::new();
    cluster.create(Kind::Vm, "web", vm_with(json!({})));
    cluster.expect_vm("Running", r#""ready":true"#);
    cluster
}

fn run_of(cluster: &Cluster) -> (Value, Value) {
    let vmi = cluster.get(Kind::Vmi, "web");
    (vmi["metadata"]["uid"].clone(), vmi["status"]["interfaces"][0]["ipAddress"].clone())
}

#[test]
fn a_vm_that_cannot_start_says_why() {
    let disk = |name| json!({"volumes": [{"name": "root", "dataVolume": {"name": name}}]});
    let secret = |name| json!({"volumes": [{"name": "root", "cloudInitNoCloud": {"secretRef": {"name": name}}}]});
    let devices = |devices| json!({"domain": {"devices": devices}});
    let cases = [
        (disk("absent"), "ErrorPvcNotFound", "PVC tenant/absent does not exist"),
        (disk("failing"), "DataVolumeError", "VMINotExists"),
        (disk("slow"), "Provisioning", "VMINotExists"),
        (json!({"domain": {"cpu": {"cores": 9}}}), "ErrorUnschedulable", "1 Insufficient cpu"),
        (json!({"domain": {"memory": null}}), "Starting", "no memory is requested"),
        (secret("absent"), "Starting", "FailedMount"),
        (secret("keyless"), "Starting", "no key userdata"),
        (devices(json!({"gpus": [{"deviceName": "example.com/gpu"}]})), "Starting", "not permitted"),
        (devices(json!({"gpus": [{"deviceName": "nvidia.com/A100"}]})), "ErrorUnschedulable", "Insufficient nvidia"),
        (devices(json!({"interfaces": [{"binding": {"name": "other"}}]})), "Starting", "network binding: other"),
    ];
    for (patch, printable, phrase) in cases {
        let mut cluster = Cluster::new();
        cluster.add_disk("failing", "registry.invalid:5000");
        cluster.add_disk("slow", "slow.stand-in.test");
        cluster.create(Kind::Secret, "keyless", json!({"data": {"other": true}}));
        cluster.create(Kind::Vm, "web", vm_with(patch));
        cluster.expect_vm(printable, phrase);
    }
}

#[test]
fn each_start_is_a_new_vmi_at_the_same_address() {
    let mut cluster = running();
    let (first, address) = run_of(&cluster);
    cluster.delete(Kind::Vmi, "web");
    cluster.expect_vm("Running", "");
    assert_ne!(run_of(&cluster).0, first);

    cluster.patch(Kind::Vm, "web", json!({"spec": {"runStrategy": "Halted"}}));
    cluster.expect_vm("Stopped", "VMINotExists");
    cluster.create(Kind::Vm, "other", vm_with(json!({})));
    cluster.expect(Kind::Vmi, "other", &["10.1.0.4"]);
    cluster.patch(Kind::Vm, "web", json!({"spec": {"runStrategy": "Always"}}));
    cluster.expect_vm("Running", "");
    assert_eq!(run_of(&cluster).1, address);
}

#[test]
fn a_hot_plugged_disk_arrives_live_and_more_cores_need_a_restart() {
    let mut cluster = running();
    let before = run_of(&cluster);
    let root = json!({"name": "root", "dataVolume": {"name": "root"}});
    let volumes = json!([root, {"name": "extra", "dataVolume": {"name": "extra", "hotpluggable": true}}]);
    cluster.patch(Kind::Vm, "web", vm_with(json!({"volumes": volumes})));
    cluster.expect(Kind::Vmi, "web", &["hotplugVolume"]);
    assert!(!cluster.get(Kind::Vm, "web").to_string().contains("RestartRequired"));

    cluster.patch(Kind::Vm, "web", vm_with(json!({"domain": {"cpu": {"cores": 4}}})));
    cluster.expect_vm("Running", "RestartRequired");
    assert_eq!(run_of(&cluster), before);
}

#[test]
fn a_held_vmi_holds_its_vm_and_its_network() {
    let mut cluster = running();
    cluster.patch(Kind::Vmi, "web", json!({"metadata": {"finalizers": [vmi::FINALIZER, "example.com/hold"]}}));
    cluster.patch(Kind::Vm, "web", json!({"spec": {"runStrategy": "Halted"}}));
    cluster.expect_vm("Stopping", "PodTerminating");
    cluster.delete(Kind::Vm, "web");
    cluster.delete(Kind::Network, "primary");
    cluster.expect_vm("Terminating", "");
    cluster.expect(Kind::Network, "primary", &["network in use"]);

    cluster.patch(Kind::Vmi, "web", json!({"metadata": {"finalizers": null}}));
    cluster.settle();
    assert!(cluster.get(Kind::Vm, "web").is_null() && cluster.get(Kind::Network, "primary").is_null());
}

#[test]
fn a_guest_that_crashes_at_boot_is_retried_after_a_delay() {
    let mut cluster = Cluster::new();
    cluster.guest = Guest::Crashed;
    cluster.create(Kind::Vm, "web", vm_with(json!({})));
    cluster.expect_vm("CrashLoopBackOff", r#""consecutiveFailCount":1"#);
    cluster.guest = Guest::Up;
    cluster.expect_vm("CrashLoopBackOff", "");
    cluster.now += std::time::Duration::from_secs(10);
    cluster.expect_vm("Running", "");
}

#[test]
fn a_network_that_is_second_or_overlaps_the_cluster_is_not_created() {
    let mut cluster = running();
    let cases = [
        ("10.2.0.0/24", "primary network already exist"),
        ("10.0.0.0/8", "overlaps cluster subnet"),
        ("172.30.1.0/24", "overlaps service subnet"),
        ("100.65.0.0/24", "overlaps user defined join subnet"),
        ("fd69::/64", "overlaps masquerade subnet"),
    ];
    for (index, (subnet, complaint)) in cases.into_iter().enumerate() {
        cluster.add_network(&index.to_string(), subnet);
        cluster.expect(Kind::Network, &index.to_string(), &["SyncError", complaint]);
    }
    cluster.expect(Kind::Network, "primary", &["NetworkAttachmentDefinitionCreated"]);
}
