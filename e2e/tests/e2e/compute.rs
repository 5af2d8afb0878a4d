//! ComputeInstance: every field takes effect, and the status says what is going on.

use nave_e2e::{
    Kube, condition, eventually,
    manifests::{self, instance, named, with_metadata},
};
use serde_json::{Value, json};

use crate::lab::{CI, Lab, assert_contains, replaced, text};

const VMI: &str = "VirtualMachineInstance";

async fn template(home: &Kube, name: &str) -> Value {
    home.get("VirtualMachine", name).await["spec"]["template"]["spec"].take()
}

fn names(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|entry| text(&entry["name"])).collect()
}

#[tokio::test]
async fn stop_start_and_restart() {
    let lab = Lab::shared().await;
    let home = lab.quickstart().await;
    let address = lab.hub.get(CI, "web").await["status"]["ipAddress"].take();
    let change = async |spec: Value| lab.hub.patch(CI, "web", json!({"spec": spec})).await;

    change(json!({"runStrategy": "Halted", "restartRequestedAt": "2030-01-01T00:00:00Z"})).await;
    let stopped = lab.hub.reason(CI, "web", "Stopped").await;
    assert_eq!([&stopped["status"]["phase"], &condition(&stopped, "Reconciling")["status"]], ["Stopped", "False"]);
    assert!(stopped["status"]["ipAddress"].is_null() && stopped["status"]["ipAddresses"].is_null());
    assert_eq!(stopped["status"]["lastRestartedAt"], "2030-01-01T00:00:00Z");
    change(json!({"runStrategy": "Always"})).await;
    assert_eq!(lab.hub.ready(CI, "web").await["status"]["ipAddress"], address);

    let first = home.uid(VMI, "web").await;
    for older in [json!("2029-01-01T00:00:00Z"), Value::Null, json!("2030-01-01T01:00:00+01:00")] {
        change(json!({"restartRequestedAt": older})).await;
        let is_honoured = condition(&lab.hub.ready(CI, "web").await, "SpecHonoured")["status"] == "True";
        assert_eq!(is_honoured, older != "2029-01-01T00:00:00Z");
        assert_eq!(home.uid(VMI, "web").await, first, "after {older}");
    }
    change(json!({"restartRequestedAt": "2030-01-01T00:00:01.5Z"})).await;
    assert_eq!(lab.hub.ready(CI, "web").await["status"]["lastRestartedAt"], "2030-01-01T00:00:01Z");
    assert_ne!(home.uid(VMI, "web").await, first);

    eventually("the events", async || {
        let events = lab.hub.list("Event").await;
        let of_web = events.iter().filter(|event| event["involvedObject"]["name"] == "web");
        let reasons: Vec<_> = of_web.map(|event| text(&event["reason"])).collect();
        let has_all = ["InfrastructureReady", "Ready", "Stopped", "RestartInProgress"]
            .iter()
            .all(|reason| reasons.contains(reason));
        has_all.then_some(()).ok_or(format!("{reasons:?}"))
    })
    .await;
}

#[tokio::test]
async fn a_paused_vm_shows_as_paused_and_what_others_write_in_status_stays() {
    let lab = Lab::shared().await;
    let home = lab.quickstart().await;
    let theirs = kube::api::Patch::Merge(json!({"status": {"externalIPAddress": "192.0.2.7"}}));
    lab.hub.api(CI).patch_status("web", &Default::default(), &theirs).await.unwrap();
    let path =
        format!("/apis/subresources.kubevirt.io/v1/namespaces/{}/virtualmachineinstances/web/pause", home.namespace);
    home.client.request_text(http::Request::put(path).body(Vec::new()).unwrap()).await.unwrap();
    let paused = lab.hub.reason(CI, "web", "Paused").await;
    assert_eq!([&paused["status"]["phase"], &paused["status"]["externalIPAddress"]], ["Paused", "192.0.2.7"]);
}

#[tokio::test]
async fn large_user_data_may_arrive_late_and_follows_its_secret() {
    let lab = Lab::shared().await;
    lab.hub.apply(manifests::network()).await;
    lab.hub
        .apply([instance("web", json!({"userDataSecretRef": {"name": "data"}, "sshKey": "ssh-ed25519 AAAA me\r\n"}))])
        .await;
    lab.hub.says(CI, "web", "SecretNotFound", "Secret data").await;
    lab.hub.apply([named("Secret", "data", json!({"stringData": {"password": "hunter2"}}))]).await;
    lab.hub.says(CI, "web", "SecretInvalid", "the key userdata").await;
    let large = format!("#cloud-config\n# {}", "x".repeat(1_000_000));
    lab.hub.patch("Secret", "data", json!({"stringData": {"userdata": large}})).await;

    let home = lab.home_of("web").await;
    assert!(home.secret_value("web-user-data", "userdata").await == large.as_bytes());
    assert!(home.get("Secret", "web-user-data").await["data"]["password"].is_null());
    assert_eq!(home.secret_value("web-ssh-public-key", "ssh-public-key").await, b"ssh-ed25519 AAAA me");
    let spec = template(&home, "web").await;
    assert_eq!(spec["volumes"][1]["cloudInitNoCloud"], json!({"secretRef": {"name": "web-user-data"}}));
    assert_eq!(spec["accessCredentials"][0]["sshPublicKey"]["source"]["secret"]["secretName"], "web-ssh-public-key");

    let guest = home.uid(VMI, "web").await;
    lab.hub.patch("Secret", "data", json!({"data": {"userdata": "bmV3"}})).await;
    let copy = home.until("Secret", "web-user-data", |copy| copy["data"]["userdata"] == "bmV3").await;
    home.delete("Secret", "web-user-data").await;
    replaced(&home, "Secret", "web-user-data", text(&copy["metadata"]["uid"])).await;
    assert_eq!(home.uid(VMI, "web").await, guest);

    // Without its Secret on the hub, the instance keeps the copy and can still be stopped and started.
    lab.hub.delete("Secret", "data").await;
    for (strategy, reason) in [("Halted", "Stopped"), ("Always", "AsExpected")] {
        lab.hub.patch(CI, "web", json!({"spec": {"runStrategy": strategy}})).await;
        lab.hub.reason(CI, "web", reason).await;
    }
}

#[tokio::test]
async fn windows_gpus_and_a_pull_secret() {
    let lab = Lab::shared().await;
    let login = json!({"auths": {"registry.example.com": {"username": "robot", "password": "pw"}, "other.example.com": {"auth": "YTpi"}}});
    let gpu = |selector: &str| json!({"count": 2, "pciDeviceSelector": selector, "resourceName": "nvidia.com/A100"});
    let image = json!({"sourceType": "registry", "sourceRef": "docker://registry.example.com/win:11", "pullSecretRef": {"name": "login"}});
    let spec =
        json!({"guestOSFamily": "windows", "gpu": gpu("10de:20b0"), "image": image, "sshKey": "ssh-ed25519 AAAA"});
    lab.hub.apply(manifests::network()).await;
    lab.hub
        .apply([instance("a.long-windows-name", spec), instance("other-gpu", json!({"gpu": gpu("10DE:FFFF")}))])
        .await;
    lab.hub.says(CI, "other-gpu", "GPUNotPermitted", "it permits: 10DE:20B0 as nvidia.com/A100").await;
    lab.hub.says(CI, "a.long-windows-name", "SecretNotFound", "Secret login").await;
    let secret =
        json!({"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": login.to_string()}});
    lab.hub.apply([named("Secret", "login", secret)]).await;

    let home = lab.home_of("a.long-windows-name").await;
    let spec = template(&home, "a.long-windows-name").await;
    assert_eq!(spec["domain"]["firmware"]["bootloader"]["efi"]["secureBoot"], true);
    assert_eq!(names(&spec["domain"]["devices"]["disks"]), ["root-disk", "sysprep-disk"]);
    assert_eq!(spec["domain"]["devices"]["hostDevices"][1], json!({"name": "gpu-1", "deviceName": "nvidia.com/A100"}));
    let answers = String::from_utf8(home.secret_value("a.long-windows-name-sysprep", "Unattend.xml").await).unwrap();
    assert_contains(&answers, "<ComputerName>a-long-windows</ComputerName>");
    let source = json!({"url": "docker://registry.example.com/win:11", "secretRef": "a.long-windows-name-pull-secret"});
    assert_eq!(home.get("DataVolume", "a.long-windows-name-root-disk").await["spec"]["source"]["registry"], source);
    assert_eq!(
        home.get("Secret", text(&source["secretRef"])).await["data"],
        json!({"accessKeyId": "cm9ib3Q=", "secretKey": "cHc="})
    );
    assert_contains(
        text(&condition(&lab.hub.get(CI, "a.long-windows-name").await, "SpecHonoured")["message"]),
        "sshKey",
    );
}

#[tokio::test]
async fn disks_go_to_the_classes_of_their_tiers() {
    let lab = Lab::shared().await;
    let disks = json!({"additionalDisks": [{"sizeGiB": 1024, "storageTier": "fast"}, {"sizeGiB": 5}]});
    lab.hub.apply([manifests::on_cluster("east", manifests::like("Tenant", "acme", json!({})))]).await;
    lab.hub.apply(manifests::network().into_iter().skip(1).chain([instance("web", disks)])).await;
    lab.hub.says(CI, "web", "MissingStorageTier", "tier fast; this tenant's tiers there: default").await;

    let name = format!("fast-{}", lab.hub.namespace);
    let labels = json!({"osac.openshift.io/tenant": "acme", "osac.openshift.io/project": lab.hub.namespace, "osac.openshift.io/storage-tier": "fast"});
    let class = named(
        "StorageClass",
        &name,
        json!({"provisioner": "example.com/disks", "volumeBindingMode": "WaitForFirstConsumer"}),
    );
    lab.east.apply([with_metadata(class, json!({"labels": labels}))]).await;
    let home = lab.home_of("web").await;
    for (disk, class, size) in
        [("web-root-disk", "standard", "20Gi"), ("web-disk-1", name.as_str(), "1Ti"), ("web-disk-2", "standard", "5Gi")]
    {
        let claim = &home.get("DataVolume", disk).await["spec"]["pvc"];
        assert_eq!([&claim["storageClassName"], &claim["resources"]["requests"]["storage"]], [class, size]);
    }
    assert_eq!(
        names(&template(&home, "web").await["volumes"]),
        ["root-disk", "additional-disk-1", "additional-disk-2"]
    );
    let tiers = json!([{"tier": "default", "name": "standard"}, {"tier": "fast", "name": name}]);
    lab.hub.until("Tenant", "acme", |tenant| tenant["status"]["storageClasses"] == tiers).await;
}

#[tokio::test]
async fn the_status_says_why_a_vm_does_not_boot_and_what_was_ignored() {
    let lab = Lab::shared().await;
    let image = |reference: &str| json!({"image": {"sourceType": "registry", "sourceRef": reference}});
    let second =
        json!({"networkAttachments": [{"subnetRef": "frontend"}, {"subnetRef": "backend"}], "templateID": "custom"});
    lab.hub.apply(manifests::network()).await;
    lab.hub
        .apply([
            instance("slow", image("slow.stand-in.test/disk")),
            instance("typo", image("registry.invalid/disk")),
            instance("huge", json!({"memoryGiB": 5000})),
            instance("second", second),
        ])
        .await;
    for (name, reason, cause, phase) in [
        ("slow", "ProvisioningStorage", "disk slow-root-disk is ImportInProgress, 45.00%", "Starting"),
        ("typo", "ProvisioningFailed", "no such host", "Failed"),
        ("huge", "Scheduling", "Insufficient memory", "Starting"),
    ] {
        let stuck = lab.hub.says(CI, name, reason, cause).await;
        assert_eq!([&stuck["status"]["phase"], &condition(&stuck, "Provisioned")["reason"]], [phase, reason]);
    }
    let ignored = condition(&lab.hub.ready(CI, "second").await, "SpecHonoured").clone();
    assert_eq!(ignored["status"], "False");
    assert_contains(text(&ignored["message"]), "networkAttachments after the first");
    assert_contains(text(&ignored["message"]), "templateID");
}

#[tokio::test]
async fn the_machine_stays_the_same_through_updates_and_repairs() {
    let lab = Lab::shared().await;
    let home = lab.quickstart().await;
    let hardware = |spec: &Value| (spec["domain"]["firmware"].clone(), spec["domain"]["devices"]["interfaces"].clone());
    let mut spec = template(&home, "web").await;
    let original = hardware(&spec);
    assert!(original.0["uuid"].is_string() && original.1[0]["macAddress"].is_string());
    let blank = json!({"source": {"blank": {}}, "pvc": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    home.apply([named("DataVolume", "plugged", json!({"spec": blank}))]).await;
    spec["volumes"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "plugged", "dataVolume": {"name": "plugged", "hotpluggable": true}}));
    spec["domain"]["devices"]["disks"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "plugged", "disk": {"bus": "scsi"}}));
    spec["domain"]["cpu"]["cores"] = json!(7);
    home.patch("VirtualMachine", "web", json!({"spec": {"template": {"spec": spec}}})).await;
    home.until("VirtualMachine", "web", |machine| machine["spec"]["template"]["spec"]["domain"]["cpu"]["cores"] == 2)
        .await;
    lab.hub.patch(CI, "web", json!({"spec": {"restartRequestedAt": "2030-01-01T00:00:00Z", "networkAttachments": [{"subnetRef": "frontend"}]}})).await;
    lab.hub.ready(CI, "web").await;
    assert_eq!(hardware(&template(&home, "web").await), original);

    // A VM that is deleted by hand comes back on its own disks, the hot-plugged one too.
    let (machine, disk) = (home.uid("VirtualMachine", "web").await, home.uid("DataVolume", "web-root-disk").await);
    for is_deleted in [false, true] {
        if is_deleted {
            home.delete("VirtualMachine", "web").await;
            replaced(&home, "VirtualMachine", "web", &machine).await;
        }
        let spec = template(&home, "web").await;
        assert_eq!(
            [names(&spec["volumes"]), names(&spec["domain"]["devices"]["disks"])],
            [["root-disk", "plugged"]; 2]
        );
        assert_eq!(hardware(&spec), original);
    }
    assert_eq!(home.uid("DataVolume", "web-root-disk").await, disk);
}

#[tokio::test]
async fn a_lost_disk_is_never_made_again_blank() {
    let lab = Lab::alone().await;
    let home = lab.quickstart().await;
    // With the agent away, only the hub remembers that there was a disk.
    lab.sandbox.part("stop", "agent-east");
    for (kind, name) in [("VirtualMachine", "web"), ("DataVolume", "web-root-disk")] {
        home.delete(kind, name).await;
        home.gone(kind, name).await;
    }
    lab.sandbox.part("start", "agent-east");
    let lost = lab.hub.says(CI, "web", "DiskLost", "web-root-disk").await;
    assert_eq!([&lost["status"]["phase"], &condition(&lost, "Stalled")["status"]], ["Failed", "True"]);
    assert!(home.list("DataVolume").await.is_empty() && home.list("VirtualMachine").await.is_empty());
    lab.hub.delete(CI, "web").await;
    lab.hub.gone(CI, "web").await;
}

#[tokio::test]
async fn a_disk_whose_claim_is_deleted_is_lost_too() {
    let lab = Lab::shared().await;
    let home = lab.quickstart().await;
    lab.hub.patch(CI, "web", json!({"spec": {"runStrategy": "Halted"}})).await;
    lab.hub.reason(CI, "web", "Stopped").await;
    home.delete("PersistentVolumeClaim", "web-root-disk").await;
    lab.hub.says(CI, "web", "DiskLost", "PersistentVolumeClaim").await;
    assert!(home.list("PersistentVolumeClaim").await.is_empty());
}

#[tokio::test]
async fn a_vm_names_its_mac_address_only_where_the_network_takes_one() {
    const NAD: &str = "NetworkAttachmentDefinition";
    let lab = Lab::alone().await;
    let ovn = lab.east.within("ovn-kubernetes");
    let has = async |wanted: bool| {
        let is_listed = |east: &Value| east["status"]["capabilities"].as_array().unwrap().contains(&json!("ChosenMAC"));
        lab.hub.until("WorkloadCluster", "east", |east| is_listed(east) == wanted).await;
    };
    ovn.delete(NAD, "default").await;
    has(false).await;
    let home = lab.quickstart().await;
    ovn.apply([named(NAD, "default", json!({"spec": {}}))]).await;
    has(true).await;
    lab.hub.patch(CI, "web", json!({"spec": {"runStrategy": "Halted"}})).await;
    lab.hub.reason(CI, "web", "Stopped").await;
    let interfaces = json!([{"name": "default", "binding": {"name": "l2bridge"}}]);
    assert_eq!(template(&home, "web").await["domain"]["devices"]["interfaces"], interfaces);
}

#[tokio::test]
async fn an_instance_with_no_attachment_runs_in_its_tenants_network() {
    let lab = Lab::shared().await;
    let tenant = manifests::on_cluster("west", manifests::like("Tenant", "acme", json!({})));
    lab.hub.apply([instance("web", json!({"networkAttachments": null})), tenant]).await;
    let (web, tenant) = (lab.hub.ready(CI, "web").await, lab.hub.ready("Tenant", "acme").await);
    assert_eq!(web["metadata"]["labels"]["nave.dev/cluster"], "west");
    assert_eq!(web["status"]["virtualMachineReference"]["namespace"], tenant["status"]["namespace"]);
    assert_contains(text(&web["status"]["ipAddress"]), "10.200.");
    assert_eq!(condition(&tenant, "NamespaceReady")["reason"], "Found");
    nave_e2e::echo(&mut lab.console("web").await, b"on west").await;
}
