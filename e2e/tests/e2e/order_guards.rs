//! What orders may not do, and what may not happen to them. No cluster starts here.

use std::{collections::BTreeSet, path::Path};

use nave_common::client;
use nave_crds::cloud::Provider::{Aws, Openstack, Vsphere};
use nave_e2e::{Kube, condition, eventually, manifests::named, succeed};
use serde_json::{Value, json};

use crate::{
    accounts::{SYSTEM, credential, grant, material, secret},
    lab::{Lab, assert_contains, text},
    leaks::decoded,
    ordering::{
        NO_RELEASE, ORDER, PULL_SECRET, TEMPLATE, annotate, chart, home_of, idle_order, order, refusal, shipped, shows,
    },
};

#[tokio::test]
async fn admission_says_which_way_an_order_is_unusable_before_anything_exists() {
    let lab = Lab::shared().await;
    let (hub, system, (user, engineer)) = (&lab.hub, lab.hub.within(SYSTEM), lab.engineer().await);
    let template = lab.template("chart", chart(Vsphere), json!({})).await;
    let (leads, bare) = (lab.leads_credential(Vsphere, "main", "narrow").await, format!("{}-bare", hub.namespace));
    system.apply([secret(&bare, material(Vsphere, "main")), credential(&bare, Vsphere, json!({}))]).await;
    lab.grant(&bare).await;
    let own = [
        secret("aws", material(Aws, "mine")),
        credential("aws", Aws, json!({})),
        secret("broken", json!({"username": "nave@vsphere.local"})),
        credential("broken", Vsphere, json!({})),
        secret("old", material(Vsphere, "mine")),
        credential("old", Vsphere, json!({"expiresAt": "2001-01-01T00:00:00Z"})),
        credential("good", Vsphere, json!({"secretRef": {"name": "old"}})),
    ];
    engineer.apply(own).await;
    for (name, state) in [
        ("", "NotFound"),
        ("none", "NotFound"),
        (&leads, "NotGranted"),
        ("aws", "WrongProvider"),
        ("broken", "Invalid"),
        ("old", "Expired"),
        (&bare, "NoWorkloadSecret"),
    ] {
        let refused = engineer.try_apply(&order("dev", &template, json!({"credential": name}))).await;
        assert_contains(&refused.unwrap_err(), &format!("spec.credential is {state}"));
    }
    lab.record(
        json!({"user": user, "action": "Use", "outcome": "Refused", "credentials": [format!("{SYSTEM}/{leads}")]}),
    )
    .await;
    for (parameters, cause) in [
        (json!({"clusterIdentity": {"name": "theirs"}}), "no parameter \"clusterIdentity\""),
        (json!({"vsphere": {"datacenter": "a\n---\nkind: Secret"}}), "no line break"),
    ] {
        let spec = json!({"credential": "good", "templateParameters": parameters.to_string()});
        assert_contains(&engineer.try_apply(&order("dev", &template, spec)).await.unwrap_err(), cause);
    }

    // The grant decides, whatever the list in the namespace says.
    engineer.patch("ConfigMap", "nave-templates", json!({"data": {"ocp-small": "{\"name\": \"ocp-small\"}"}})).await;
    assert_contains(&engineer.try_apply(&idle_order("dev", "ocp_small")).await.unwrap_err(), "no AccessGrant");
    hub.until("ConfigMap", "nave-templates", |it| it["data"]["ocp-small"].is_null()).await;
    hub.apply([grant(&bare, json!({"namespaces": [hub.namespace], "tenants": ["acme"], "templates": ["ocp-small"]}))])
        .await;
    assert_contains(&engineer.try_apply(&idle_order("dev", "ocp_small")).await.unwrap_err(), "no AccessGrant");
    assert_contains(&refusal(&mut lab.nave_as(&user, "order create dev -t typo")), &template);
    assert!(hub.list(ORDER).await.is_empty());

    // One that is ahead of its template passed no gate, so its plan asks again.
    let late = format!("{}-late", hub.namespace);
    engineer.apply([order("early", &late, json!({"credential": leads})), order("ansibles", &late, json!({}))]).await;
    hub.reason(ORDER, "early", "TemplateNotFound").await;
    let job = json!({"jobID": "1", "type": "provision", "state": "Succeeded", "timestamp": "2001-01-01T00:00:00Z"});
    let history = kube::api::Patch::Merge(json!({"status": {"provisioningJobs": [job]}}));
    hub.api(ORDER).patch_status("ansibles", &Default::default(), &history).await.unwrap();
    lab.template("late", chart(Vsphere), json!({})).await;
    let early = hub.reason(ORDER, "early", "CredentialNotGranted").await;
    assert!(early["status"]["clusterReference"].is_null() && early["metadata"]["finalizers"].is_null());
    hub.reason(ORDER, "ansibles", "OtherProvisioner").await;
}

#[tokio::test]
async fn orders_whose_names_run_together_share_nothing() {
    let lab = Lab::shared().await;
    let (mut orders, mut domains) = (Vec::new(), Vec::new());
    for (suffix, name) in [("a-b", "c"), ("a", "b-c"), ("a", "c")] {
        let hub = lab.hub.within(&format!("{}-{suffix}", lab.hub.namespace));
        hub.apply([named("Namespace", &hub.namespace, json!({}))]).await;
        lab.offer(&hub.namespace, &["ocp-small"]).await;
        hub.apply([idle_order(name, "osac.templates.ocp_small")]).await;
        let made = hub.reason(ORDER, name, "Rejected").await;
        let home = hub.within(home_of(&made));
        assert_eq!(made["status"]["phase"], "Failed");
        assert_eq!(home.get("NodePool", &format!("nodepool-{name}-fc430")).await["spec"]["replicas"], 2);
        domains.push(home.get("HostedCluster", name).await["spec"]["dns"].take());
        assert!(
            orders.iter().all(|other| home_of(other) != home.namespace)
                && domains.iter().filter(|it| **it == domains[0]).count() == 1
        );
        orders.push(made);
    }
    lab.remove_order(&orders[0]).await;
    for other in &orders[1..] {
        let cluster = lab.hub.within(home_of(other)).get("HostedCluster", text(&other["metadata"]["name"])).await;
        assert!(cluster.is_object() && cluster["metadata"]["deletionTimestamp"].is_null());
        lab.remove_order(other).await;
    }
}

#[tokio::test]
async fn hypershift_on_openstack_gets_only_the_account_that_a_cluster_may_hold() {
    let lab = Lab::shared().await;
    let name = lab.leads_credential(Openstack, "the-main-one", "the-narrow-one").await;
    lab.grant(&name).await;
    let platform = json!({"platform": {"type": "OpenStack"}, "release": {"image": NO_RELEASE}});
    let spec = json!({"provider": Openstack, "hostedCluster": {"spec": platform}});
    let template = lab.template("hosted", spec, json!({})).await;
    lab.hub.apply([order("dev", &template, json!({"credential": name, "pullSecret": PULL_SECRET}))]).await;
    let dev = shows(&lab.hub, "dev", "NamespaceCreated", "AsExpected").await;
    let copy = async || decoded(&lab.hub.within(home_of(&dev)).get("Secret", "nave-credential").await);
    assert!(copy().await.contains("the-narrow-one") && !copy().await.contains("the-main-one"));

    lab.hub.delete("AccessGrant", &name).await;
    lab.hub.reason(ORDER, "dev", "CredentialNotGranted").await;
    let system = lab.hub.within(SYSTEM);
    system.apply([secret(&format!("{name}-workload"), material(Openstack, "the-next-one"))]).await;
    system.until("Credential", &name, |it| it["status"]["revision"] == 2).await;
    lab.hub.patch(ORDER, "dev", json!({"spec": {"admins": ["someone"]}})).await;
    lab.hub.reason(ORDER, "dev", "CredentialNotGranted").await;
    assert_contains(&copy().await, "the-narrow-one");
    lab.remove_order(&dev).await;
}

#[tokio::test]
async fn a_cluster_moves_to_another_revision_only_when_asked_and_shares_no_infra_id() {
    let lab = Lab::shared().await;
    let hub = &lab.hub;
    let fixed = json!({"hostedCluster": {"spec": {"infraID": hub.namespace}}});
    let template = lab.template("hosted", shipped("ocp-kubevirt")["spec"].take(), fixed).await;
    let foreign = json!({"pullSecret": PULL_SECRET, "releaseImage": "mine.example.com/release:4.22.0"});
    assert_contains(&hub.try_apply(&order("dev", &template, foreign)).await.unwrap_err(), "takes releases only from");
    hub.apply([idle_order("dev", &template), idle_order("twin", &template)]).await;
    let dev = hub.reason(ORDER, "dev", "Rejected").await;
    let twin = hub.reason(ORDER, "twin", "InfraIDTaken").await;
    lab.remove_order(&twin).await;

    let home = hub.within(home_of(&dev));
    let classes = async || -> Vec<Value> {
        let pools = home.list("NodePool").await.into_iter();
        pools.map(|mut pool| pool["metadata"]["labels"]["osac.openshift.io/resource_class"].take()).collect()
    };
    let large = json!([{"resourceClass": "large", "numberOfNodes": 1}]);
    hub.patch(TEMPLATE, &template, json!({"spec": {"hostedCluster": {"nodeRequests": large}}})).await;
    let offered = hub.until(ORDER, "dev", |it| it["status"]["availableTemplateRevision"].is_string()).await;
    home.delete("Secret", "nave-template").await;
    hub.reason(ORDER, "dev", "TemplateCopyLost").await;
    assert_eq!(classes().await, ["small"]);
    let revision = &offered["status"]["availableTemplateRevision"];
    hub.patch(ORDER, "dev", json!({"spec": {"templateRevision": revision}})).await;
    eventually("the new pool", async || (classes().await == ["large"]).then_some(()).ok_or("others".into())).await;
    lab.remove_order(&dev).await;
}

#[tokio::test]
async fn a_mass_delete_waits_and_uninstalling_removes_no_cluster() {
    let lab = Lab::own(&["--guests", "echo"], &[]).await;
    let (hub, names) = (&lab.hub, ["a", "b", "c", "d", "e", "f"]);
    lab.offer(&hub.namespace, &["ocp-kubevirt"]).await;
    hub.apply(names.map(|name| idle_order(name, "ocp-kubevirt"))).await;
    let mut homes = Vec::new();
    for name in names {
        homes.push(hub.within(home_of(&hub.reason(ORDER, name, "Rejected").await)));
    }
    let runs = async |home: &Kube| {
        let cluster = home.get("HostedCluster", &home.namespace).await;
        cluster.is_object() && cluster["metadata"]["deletionTimestamp"].is_null()
    };
    annotate(hub, ORDER, "f", "nave.dev/protect", Some("true")).await;
    assert_contains(&refusal(&mut lab.nave(&["order", "delete", "f", "--yes"])), "nave.dev/protect");
    annotate(hub, ORDER, "f", "nave.dev/protect", None).await;
    let in_advance =
        hub.try_patch(ORDER, "d", json!({"metadata": {"annotations": {"nave.dev/deletion": "approved"}}})).await;
    assert_contains(&in_advance.unwrap_err(), "only for an order that is being deleted");

    for name in &names[..3] {
        hub.delete(ORDER, name).await;
    }
    for name in &names[..3] {
        hub.gone(ORDER, name).await;
    }
    lab.sandbox.part("kill", "controller");
    hub.delete(ORDER, "d").await;
    lab.sandbox.part("start", "controller");
    assert_contains(&refusal(&mut lab.nave(&["order", "delete", "e", "--yes", "--wait"])), "--approve");
    let held = hub.reason(ORDER, "d", "DeleteHeld").await;
    assert!(runs(&homes[3]).await && runs(&homes[4]).await);
    lab.remove_order(&held).await;

    // A new order of an orphan's name does not get it, until it is given the orphan's mark.
    succeed(&mut lab.nave(&["order", "delete", "e", "--yes", "--orphan", "--wait"]));
    hub.apply([idle_order("e", "ocp-kubevirt")]).await;
    assert!(hub.reason(ORDER, "e", "Conflict").await["status"]["clusterReference"].is_null());
    let mark =
        hub.get("Namespace", &homes[4].namespace).await["metadata"]["annotations"]["nave.dev/incarnation"].take();
    annotate(hub, ORDER, "e", "nave.dev/incarnation", mark.as_str()).await;
    assert_eq!(home_of(&hub.reason(ORDER, "e", "Rejected").await), homes[4].namespace);

    // With an empty ledger, both would be let through.
    hub.within(SYSTEM).delete("Secret", "nave-deletes").await;
    hub.delete("CustomResourceDefinition", "clusterorders.osac.openshift.io").await;
    hub.gone("CustomResourceDefinition", "clusterorders.osac.openshift.io").await;
    assert!(runs(&homes[4]).await && runs(&homes[5]).await);
}

#[tokio::test]
async fn the_controller_s_rights_for_orders_end_at_their_working_namespaces() {
    let lab = Lab::shared().await;
    lab.offer(&lab.hub.namespace, &["ocp-kubevirt"]).await;
    lab.hub.apply([idle_order("dev", "ocp-kubevirt")]).await;
    let dev = lab.hub.reason(ORDER, "dev", "Rejected").await;
    let controller = Kube::new(client::from_config(lab.sandbox.config_of("controller").await).unwrap());
    let binding = |name, role, account: (&str, &str)| {
        let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role});
        let subject = json!({"kind": "ServiceAccount", "namespace": account.0, "name": account.1});
        named("RoleBinding", name, json!({"roleRef": role, "subjects": [subject]}))
    };
    let (theirs, working) = (lab.hub.namespace.as_str(), home_of(&dev));
    let release = json!({"spec": {"interval": "1m", "chartRef": {"kind": "HelmChart", "name": "any"}}});
    for (namespace, object, cause) in [
        (theirs, binding("osac", "admin", (theirs, "osac")), "only in an order's working namespace"),
        (
            "",
            named("Namespace", theirs, json!({"metadata": {"labels": {"nave.dev/ordered-in": "x"}}})),
            "working namespace",
        ),
        (working, binding("more", "cluster-admin", (working, "more")), "only to the account"),
        (working, binding("osac", "admin", (SYSTEM, "nave-controller")), "only to the account"),
        (working, named("HelmRelease", "any", release), "only as the account nave-chart"),
    ] {
        assert_contains(&controller.within(namespace).try_apply(&object).await.unwrap_err(), cause);
    }

    // Nor can someone who may make and mark namespaces pass one off as a working namespace.
    let rule = json!({"apiGroups": [""], "resources": ["namespaces"], "verbs": ["create", "patch"]});
    let reading = json!({"apiGroups": ["nave.dev"], "resources": ["credentials"], "verbs": ["list"]});
    lab.hub.apply([named("ClusterRole", theirs, json!({"rules": [rule, reading]}))]).await;
    let (_, maker) = lab.person("maker", &[("ClusterRole", theirs, "")]).await;
    let marked = |name: &str, mark: &str| named("Namespace", name, json!({"metadata": {"annotations": {mark: "x"}}}));
    maker.apply([marked(theirs, "example.com/note"), marked(working, "example.com/note")]).await;
    for name in [theirs, working, "never-made"] {
        assert_contains(&maker.try_apply(&marked(name, "nave.dev/built-with")).await.unwrap_err(), "Nave's to set");
    }
    lab.remove_order(&dev).await;
}

/// The controller writes with strict validation, and says so in the order if anything is refused.
async fn order_twice_on_real_crds(hypershift: &str, is_chosen: impl Fn(&str) -> bool) -> Lab {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let folders = [hypershift, "capi-crds", "identity-crds"];
    let folders =
        std::env::join_paths(folders.map(|it| root.join("../shared/upstream").join(it).canonicalize().unwrap()));
    let lab =
        Lab::own(&["--guests", "echo"], &[("NAVE_SANDBOX_CRDS", folders.unwrap().into_string().unwrap().leak())]).await;
    let (hub, system) = (&lab.hub, lab.hub.within(SYSTEM));
    system
        .apply([
            secret("azure-signing-key", json!({"key": "pem"})),
            secret("openshift-pull-secret", json!({".dockerconfigjson": "{\"auths\": {}}"})),
        ])
        .await;
    let files =
        ["deploy/templates", "deploy/examples/templates"].into_iter().flat_map(|it| root.join(it).read_dir().unwrap());
    let templates: Vec<Value> = files
        .flat_map(|file| nave_deploy::objects(&std::fs::read_to_string(file.unwrap().path()).unwrap()).unwrap())
        .collect();
    assert_eq!(templates.len(), 6);
    for mut template in templates.into_iter().filter(|it| is_chosen(text(&it["metadata"]["name"]))) {
        let name = text(&template["metadata"]["name"]).to_owned();
        let is_chart = template["spec"]["helmRelease"].is_object();
        let (kind, mut spec, change) = match is_chart {
            true => {
                let parameters =
                    |workers| json!({"controlPlaneEndpointIP": "192.0.2.1", "workersNumber": workers}).to_string();
                (
                    "HelmRelease",
                    json!({"templateParameters": parameters(1)}),
                    json!({"templateParameters": parameters(2)}),
                )
            }
            false => {
                template["spec"]["hostedCluster"]["spec"]["release"]["image"] = json!(NO_RELEASE);
                let network = json!({"podCIDR": "10.64.0.0/14", "serviceCIDR": "172.30.0.0/16"});
                let change = json!({"releaseImage": NO_RELEASE.replace(".0", ".1"), "sshPublicKey": null});
                ("HostedCluster", json!({"network": network, "sshPublicKey": "ssh-ed25519 AAAA"}), change)
            }
        };
        if let Some(provider) = [Openstack, Vsphere].into_iter().find(|it| template["spec"]["provider"] == it.name()) {
            spec["credential"] = json!(lab.leads_credential(provider, "main", "narrow").await);
            lab.grant(text(&spec["credential"])).await;
        }
        hub.apply([template]).await;
        hub.ready(TEMPLATE, &name).await;
        lab.offer(&hub.namespace, &[&name]).await;
        hub.apply([order(&name, &name, spec)]).await;
        let settled = if is_chart { "AsExpected" } else { "Rejected" };
        let home = hub.within(home_of(&hub.reason(ORDER, &name, settled).await));
        let first = home.list(kind).await.remove(0);
        hub.patch(ORDER, &name, json!({"spec": change})).await;
        let changed = hub.reason(ORDER, &name, settled).await;
        assert!(is_chart || text(&condition(&changed, "Ready")["message"]).contains("fails HyperShift's"));
        let second = home.list(kind).await.remove(0);
        let fields: BTreeSet<_> =
            [&first, &second].iter().flat_map(|it| it["spec"].as_object().unwrap().keys()).collect();
        let differing = fields.into_iter().filter(|field| first["spec"][field] != second["spec"][field]);
        let expected: &[&str] = if is_chart { &["values"] } else { &["release", "sshKey"] };
        assert_eq!(differing.map(String::as_str).collect::<Vec<_>>(), expected, "{name}");
        assert!(is_chart || home.list("NodePool").await[0]["spec"]["release"] == second["spec"]["release"]);
    }
    lab
}

#[tokio::test]
#[ignore = "needs ../shared"]
async fn the_openstack_example_passes_the_real_crds_of_the_tech_preview() {
    order_twice_on_real_crds("crds/techpreview", |name| name == "ocp-openstack").await;
}

#[tokio::test]
#[ignore = "needs ../shared"]
async fn the_other_templates_pass_the_real_crds_and_what_those_refuse_is_shown() {
    let lab = order_twice_on_real_crds("crds", |name| name != "ocp-openstack").await;
    let hub = &lab.hub;
    hub.patch(ORDER, "ocp-small", json!({"spec": {"network": {"podCIDR": "10.68.0.0/14"}}})).await;
    hub.says(ORDER, "ocp-small", "Refused", "immutable").await;
    hub.patch(TEMPLATE, "ocp-kubevirt", json!({"spec": {"hostedCluster": {"spec": {"fipps": true}}}})).await;
    hub.apply([idle_order("misspelt", "ocp-kubevirt")]).await;
    hub.says(ORDER, "misspelt", "Refused", "unknown field \"spec.fipps\"").await;

    // A revision that is refused can be taken back.
    let before = hub.until(ORDER, "ocp-kubevirt", |it| it["status"]["availableTemplateRevision"].is_string()).await;
    let ask = |revision: &Value| json!({"spec": {"templateRevision": revision}});
    hub.patch(ORDER, "ocp-kubevirt", ask(&before["status"]["availableTemplateRevision"])).await;
    let refused = hub.reason(ORDER, "ocp-kubevirt", "Refused").await;
    assert_eq!(refused["status"]["templateRevision"], before["status"]["templateRevision"]);
    hub.patch(ORDER, "ocp-kubevirt", ask(&Value::Null)).await;
    hub.reason(ORDER, "ocp-kubevirt", "Rejected").await;
}
