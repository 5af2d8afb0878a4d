//! From an order to a running, enrolled cluster and back. Each cluster here is a real API server.

use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use kube::Api;
use nave_common::client::refusal_code;
use nave_crds::cloud::Provider::{self, Kubevirt, Vsphere};
use nave_e2e::{
    Kube, condition, eventually,
    manifests::{like, on_cluster},
    succeed,
};
use serde_json::{Value, json};

use crate::{
    accounts::{DELIVERED, SYSTEM, material, secret},
    lab::{Lab, assert_contains, replaced, text},
    leaks::{decoded, disguises},
    ordering::{NO_RELEASE, ORDER, TEMPLATE, annotate, chart, delivered, home_of, order, refusal, shipped, shows},
};

async fn may(cluster: &Kube, user: &str, verb: &str, resource: &str, namespace: &str, name: &str) -> bool {
    let attributes = json!({"verb": verb, "resource": resource, "namespace": namespace, "name": name});
    let review: SubjectAccessReview =
        serde_json::from_value(json!({"metadata": {}, "spec": {"user": user, "resourceAttributes": attributes}}))
            .unwrap();
    Api::all(cluster.client.clone()).create(&Default::default(), &review).await.unwrap().status.unwrap().allowed
}

fn nodes(order: &Value) -> Value {
    let requests = order["status"]["nodeRequests"].as_array().into_iter().flatten();
    requests.map(|it| (text(&it["resourceClass"]), it["numberOfNodes"].clone())).collect()
}

#[tokio::test]
async fn a_chart_goes_from_grant_to_cluster_and_back_to_nothing() {
    let lab = Lab::shared().await;
    let (hub, system, (user, engineer)) = (&lab.hub, lab.hub.within(SYSTEM), lab.engineer().await);
    let credential = lab.leads_credential(Vsphere, "the-main-one", "the-first-one").await;
    lab.grant(&credential).await;
    let template = lab.template("chart", chart(Vsphere), json!({})).await;
    let listed = succeed(&mut lab.nave_as(&user, "template list"));
    assert!(listed.contains(&template) && listed.contains("vsphere.datacenter") && !listed.contains("elsewhere"));

    let parameters = "-p workersNumber=3 -p vsphere.datacenter=dc\"7\" -p vsphere.server=mine.example.com";
    succeed(
        &mut lab.nave_as(
            &user,
            &format!("order create dev -t {template} -c {credential} {parameters} --wait --timeout=2m"),
        ),
    );
    let dev = hub.ready(ORDER, "dev").await;
    let (home, name) = (hub.within(home_of(&dev)), home_of(&dev));
    assert_eq!((&dev["status"]["phase"], &dev["spec"]["admins"]), (&json!("Ready"), &json!([user])));
    assert_eq!(nodes(&dev), json!({"workers": 3}));
    let values = home.get("HelmRelease", name).await["spec"]["values"].take();
    let identity = system.get("Credential", &credential).await["status"]["identityRef"].take();
    assert_eq!(
        (&values["clusterIdentity"]["name"], &values["vsphere"]["server"]),
        (&identity["name"], &json!("vcenter.example.com"))
    );
    let open_to = async || {
        let spec = hub.get("VSphereClusterIdentity", text(&identity["name"])).await["spec"].take();
        spec["allowedNamespaces"]["selector"]["matchExpressions"][0]["values"].clone()
    };
    assert_eq!(open_to().await, json!([name]));
    lab.record(json!({"user": user, "action": "Use", "outcome": "Committed", "credentials": [format!("{SYSTEM}/{credential}")]})).await;

    // The author has one Secret of the working namespace, and the agent only those of CCM and CSI.
    for secret in ["nave-template", &format!("sh.helm.release.v1.{name}.v1")] {
        assert!(home.get("Secret", secret).await.is_object() && !may(hub, &user, "get", "secrets", name, secret).await);
    }
    let listing = engineer.within(name).api("Secret").list(&Default::default()).await;
    assert_eq!(listing.err().as_ref().and_then(refusal_code), Some(403));
    let cluster = lab.enter_cluster(&user, "dev").await;
    let held = delivered(&cluster, Vsphere, "the-first-one").await;
    assert!(!held.contains("the-main-one") && held.contains(r#"dc\"7\""#), "{held}");
    let agent = "system:serviceaccount:nave-agent:nave-agent";
    assert!(may(&cluster, agent, "update", "secrets", "kube-system", "vsphere-cloud-secret").await);
    for (verb, resource, namespace) in
        [("list", "secrets", "kube-system"), ("create", "namespaces", ""), ("list", "nodes", "")]
    {
        assert!(!may(&cluster, agent, verb, resource, namespace, "").await, "{verb} {resource}");
    }
    hub.ready("WorkloadCluster", name).await;
    hub.patch(
        "WorkloadCluster",
        name,
        json!({"spec": {"schedulable": true, "tenants": [{"namespace": hub.namespace}]}}),
    )
    .await;
    hub.until("WorkloadCluster", name, |it| it["spec"]["schedulable"] == false && it["spec"]["tenants"] == json!([]))
        .await;
    hub.apply([on_cluster(name, like("Tenant", "acme", json!({})))]).await;
    let tenant = hub.until("Tenant", "acme", |it| condition(it, "Ready")["status"] == "False").await;
    assert!(tenant["metadata"]["finalizers"].is_null(), "{tenant}");

    system.apply([secret(&format!("{credential}-workload"), material(Vsphere, "the-second-one"))]).await;
    delivered(&cluster, Vsphere, "the-second-one").await;
    let kube_system = cluster.within("kube-system");
    kube_system.until("Secret", "vcenter-config-secret", |it| decoded(it).contains("the-second-one")).await;

    // An edit of the template waits until the order asks for it.
    hub.patch(TEMPLATE, &template, json!({"spec": {"helmRelease": {"values": {"controlPlaneNumber": 5}}}})).await;
    let offered = hub.until(ORDER, "dev", |it| it["status"]["availableTemplateRevision"].is_string()).await;
    let scale = |workers: i64| json!({"spec": {"templateParameters": json!({"workersNumber": workers}).to_string()}});
    engineer.patch(ORDER, "dev", scale(1)).await;
    hub.until(ORDER, "dev", |it| nodes(it) == json!({"workers": 1}) && it["status"]["phase"] == "Ready").await;
    assert!(home.get("HelmRelease", name).await["spec"]["values"]["controlPlaneNumber"].is_null());
    engineer
        .patch(ORDER, "dev", json!({"spec": {"templateRevision": offered["status"]["availableTemplateRevision"]}}))
        .await;
    home.until("HelmRelease", name, |it| it["spec"]["values"]["controlPlaneNumber"] == 5).await;

    annotate(&home, "Cluster", name, "stand-in.nave.dev/degraded", Some("login with the-main-one failed")).await;
    let degraded = hub.says(ORDER, "dev", "ControlPlaneNotAvailable", "login with (hidden) failed").await;
    assert_eq!(degraded["status"]["phase"], "Progressing");
    annotate(&home, "Cluster", name, "stand-in.nave.dev/degraded", None).await;

    // The cluster stays in the account that it was built in.
    let moved = engineer.try_patch(ORDER, "dev", json!({"spec": {"credential": "another"}})).await;
    assert_contains(&moved.unwrap_err(), "spec.credential cannot change");
    let own = crate::accounts::credential(&credential, Vsphere, json!({"vsphere": {"server": "mine.example.com"}}));
    engineer.apply([secret(&credential, material(Vsphere, "mine")), own]).await;
    hub.says(ORDER, "dev", "CredentialNotGranted", "cannot move to").await;
    assert_eq!(home.get("HelmRelease", name).await["spec"]["values"]["vsphere"]["server"], "vcenter.example.com");
    assert_eq!(open_to().await, json!([name]));
    hub.until("Credential", &credential, |it| condition(it, "HidesGrant")["status"] == "True").await;
    engineer.delete("Credential", &credential).await;

    // Nothing new comes of an expired credential, and its mending is enough.
    system.patch("Credential", &credential, json!({"spec": {"expiresAt": "2001-01-01T00:00:00Z"}})).await;
    hub.until(ORDER, "dev", |it| it["status"]["credentialState"] == "Expired").await;
    engineer.patch(ORDER, "dev", scale(4)).await;
    hub.reason(ORDER, "dev", "CredentialExpired").await;
    assert_eq!(home.get("HelmRelease", name).await["spec"]["values"]["workersNumber"], 1);
    system.patch("Credential", &credential, json!({"spec": {"expiresAt": null}})).await;
    hub.until(ORDER, "dev", |it| nodes(it) == json!({"workers": 4})).await;

    hub.delete("AccessGrant", &credential).await;
    assert_eq!(shows(hub, "dev", DELIVERED, "NotGranted").await["status"]["credentialState"], "NotGranted");
    for secret in ["vsphere-cloud-secret", "vcenter-config-secret"] {
        kube_system.gone("Secret", secret).await;
    }
    let in_use = system.api("Credential").delete(&credential, &Default::default()).await.unwrap_err();
    assert_contains(&in_use.to_string(), &format!("ClusterOrder {}/dev", hub.namespace));
    lab.remove_order(&dev).await;
    eventually("a closed identity", async || open_to().await.as_null().ok_or("open".to_owned())).await;
    system.delete("Credential", &credential).await;
}

#[tokio::test]
async fn every_other_provider_s_chart_gets_its_identity_and_its_secrets() {
    let lab = Lab::shared().await;
    let (user, engineer) = lab.engineer().await;
    for provider in Provider::ALL.into_iter().filter(|provider| *provider != Vsphere) {
        let credential = lab.leads_credential(provider, "the-main-one", "the-narrow-one").await;
        lab.grant(&credential).await;
        let template = lab.template(provider.name(), chart(provider), json!({})).await;
        engineer.apply([order(provider.name(), &template, json!({"credential": credential}))]).await;
        let made = shows(&lab.hub, provider.name(), DELIVERED, "AsExpected").await;
        let held = delivered(&lab.enter_cluster(&user, provider.name()).await, provider, "the-narrow-one").await;
        assert!(!held.contains("the-main-one"));
        let cloud = lab.hub.get("WorkloadCluster", home_of(&made)).await["spec"]["cloud"].take();
        let field = match provider {
            Provider::Azure => "/azure/securityGroupName",
            Provider::Openstack => "/openstack/floatingNetworkID",
            Provider::Gcp => "/gcp/projectID",
            _ => "/credential/name",
        };
        assert!(cloud.pointer(field).is_some(), "{cloud}");
        lab.remove_order(&made).await;
    }
}

#[tokio::test]
async fn a_hosted_cluster_goes_from_grant_to_cluster_and_back_to_nothing() {
    const MARKER: &str = "marker-of-the-pull-secret";
    let lab = Lab::own(&["--guests", "echo"], &[("RUST_LOG", "trace")]).await;
    let (hub, (user, engineer), (other, _)) = (
        &lab.hub,
        lab.engineer().await,
        lab.person("other", &[("ClusterRole", "nave-platform-engineer", &lab.hub.namespace)]).await,
    );
    let credential = lab.leads_credential(Kubevirt, "the-main-one", "the-first-one").await;
    lab.grant(&credential).await;
    let template = lab.template("hosted", shipped("ocp-kubevirt")["spec"].take(), json!({"provider": Kubevirt})).await;
    let pull_secret = json!({"auths": {"registry.example.com": {"auth": MARKER}}}).to_string();
    let spec = |pull_secret: &str| {
        let attachment = json!({"subnetRef": "frontend"});
        json!({"credential": credential, "pullSecret": pull_secret, "sshPublicKey": "ssh-ed25519 AAAA", "networkAttachment": attachment})
    };
    let malformed = engineer.try_apply(&order("dev", &template, spec(&pull_secret[1..]))).await.unwrap_err();
    assert!(malformed.contains(".dockerconfigjson") && !malformed.contains(MARKER), "{malformed}");
    engineer.apply([order("dev", &template, spec(&pull_secret))]).await;
    shows(hub, "dev", DELIVERED, "AsExpected").await;
    let dev = hub.ready(ORDER, "dev").await;
    let (home, name) = (hub.within(home_of(&dev)), text(&dev["status"]["clusterReference"]["hostedClusterName"]));
    for step in
        ["NamespaceCreated", "ControlPlaneCreated", "ControlPlaneAvailable", "ClusterAvailable", "AgentConnected"]
    {
        assert_eq!(condition(&dev, step)["status"], "True", "{step}");
    }
    assert_contains(&lab.warning(&hub.namespace, "dev", "FieldsIgnored").await, "spec.networkAttachment");
    assert_eq!(
        home.secret_value(&format!("pullsecret-cluster-{name}"), ".dockerconfigjson").await,
        pull_secret.as_bytes()
    );
    assert!(
        may(hub, &format!("system:serviceaccount:{}:osac", home.namespace), "list", "secrets", &home.namespace, "")
            .await
    );
    let role = format!("{}-hub-access-hosted-clusters", hub.namespace);
    assert_eq!(home.get("RoleBinding", "hub-access").await["roleRef"]["name"], role);

    let cluster = lab.enter_cluster(&user, "dev").await;
    delivered(&cluster, Kubevirt, "the-first-one").await;
    let rotated = [(credential.clone(), "the-new-main"), (format!("{credential}-workload"), "the-second-one")];
    hub.within(SYSTEM).apply(rotated.map(|(name, password)| secret(&name, material(Kubevirt, password)))).await;
    delivered(&cluster, Kubevirt, "the-second-one").await;
    home.until("Secret", "nave-credential", |copy| decoded(copy).contains("the-new-main")).await;

    assert_contains(&refusal(&mut lab.nave_as(&other, "order kubeconfig dev")), "spec.admins");
    engineer.patch(ORDER, "dev", json!({"spec": {"admins": [other]}})).await;
    home.until("RoleBinding", "nave-kubeconfig", |it| {
        it["subjects"].as_array().unwrap().iter().all(|it| it["name"] == other)
    })
    .await;

    // A new leader leaves the cluster alone, and does not go back to the kubeconfig.
    let versions = async || {
        let objects = [
            home.get("HostedCluster", name).await,
            cluster.within("nave-agent").get("Secret", "nave-agent-join").await,
        ];
        objects.map(|mut object| object["metadata"]["resourceVersion"].take())
    };
    let before = versions().await;
    lab.sandbox.part("stop", "controller");
    lab.sandbox.part("start", "controller");
    hub.within(SYSTEM).apply([secret(&format!("{credential}-workload"), material(Kubevirt, "the-third-one"))]).await;
    delivered(&cluster, Kubevirt, "the-third-one").await;
    assert_eq!(versions().await, before);

    let small = format!("nodepool-{name}-small");
    let hold = async |kind, name, on: bool| {
        annotate(&home, kind, name, "stand-in.nave.dev/hold-rollout", on.then_some("")).await
    };
    let requests = |requests: Value| json!({"spec": {"nodeRequests": requests}});
    hold("NodePool", &small, true).await;
    engineer.patch(ORDER, "dev", requests(json!([{"resourceClass": "small", "numberOfNodes": 5}]))).await;
    assert_eq!(hub.says(ORDER, "dev", "Scaling", "2 of 5").await["status"]["phase"], "Progressing");
    hold("NodePool", &small, false).await;
    assert_eq!(nodes(&hub.ready(ORDER, "dev").await), json!({"small": 5}));

    let foreign =
        engineer.try_patch(ORDER, "dev", json!({"spec": {"releaseImage": "mine.example.com/release:4.23.0"}})).await;
    assert_contains(&foreign.unwrap_err(), "takes releases only from");
    let old = home.get("NodePool", &small).await["spec"]["release"].take();
    engineer.patch(ORDER, "dev", json!({"spec": {"releaseImage": NO_RELEASE}})).await;
    hub.says(ORDER, "dev", "Rejected", "the HostedCluster fails").await;
    engineer.patch(ORDER, "dev", requests(json!([{"resourceClass": "small", "numberOfNodes": 4}]))).await;
    let scaled = home.until("NodePool", &small, |pool| pool["spec"]["replicas"] == 4).await;
    assert_eq!(scaled["spec"]["release"], old, "a release that the control plane refused reached the workers");
    let emptied = engineer.try_patch(ORDER, "dev", requests(Value::Null)).await;
    assert_contains(&emptied.unwrap_err(), "set numberOfNodes to 0");
    hold("HostedCluster", name, true).await;
    engineer.patch(ORDER, "dev", json!({"spec": {"releaseImage": text(&old["image"]).replace("4.22", "4.23")}})).await;
    hub.says(ORDER, "dev", "Upgrading", "4.23").await;
    assert_eq!(home.get("NodePool", &small).await["spec"]["release"], old);
    hold("HostedCluster", name, false).await;
    assert_eq!(hub.ready(ORDER, "dev").await["status"]["version"], "4.23.0");
    assert_ne!(home.get("NodePool", &small).await["spec"]["release"], old);

    engineer.patch(ORDER, "dev", requests(json!([{"resourceClass": "large", "numberOfNodes": 1}]))).await;
    hub.until(ORDER, "dev", |it| nodes(it) == json!({"large": 1}) && it["status"]["phase"] == "Ready").await;
    annotate(&home, "HostedCluster", name, "stand-in.nave.dev/degraded", Some(&format!("cannot pull with {MARKER}")))
        .await;
    let degraded = hub.says(ORDER, "dev", "Degraded", "cannot pull with (hidden)").await;
    assert_eq!(condition(&degraded, "ClusterAvailable")["status"], "False");

    // One that is lost is made anew only on request, and joins as the other cluster that it is.
    let earlier = hub.uid("WorkloadCluster", &home.namespace).await;
    home.delete("HostedCluster", name).await;
    home.gone("HostedCluster", name).await;
    engineer.patch(ORDER, "dev", requests(json!([{"resourceClass": "large", "numberOfNodes": 2}]))).await;
    hub.reason(ORDER, "dev", "ClusterLost").await;
    assert!(home.get("HostedCluster", name).await.is_null());
    hub.delete("WorkloadCluster", &home.namespace).await;
    replaced(hub, "WorkloadCluster", &home.namespace, &earlier).await;
    hub.until(ORDER, "dev", |it| it["status"]["kubeconfigSecret"].is_object()).await;
    delivered(&lab.enter_cluster(&other, "dev").await, Kubevirt, "the-third-one").await;

    annotate(&home, "HostedCluster", name, "stand-in.nave.dev/hold-deletion", Some("")).await;
    engineer.delete(ORDER, "dev").await;
    let stuck = hub.says(ORDER, "dev", "Deleting", "hypershift.openshift.io/finalizer").await;
    assert!(hub.get("Namespace", &home.namespace).await["metadata"]["deletionTimestamp"].is_null());
    let told =
        [json!(hub.list("Event").await), json!(hub.list("CredentialAuditRecord").await), stuck["status"].clone()];
    let printed = succeed(&mut lab.nave_as(&user, "order list -o yaml"));
    annotate(&home, "HostedCluster", name, "stand-in.nave.dev/hold-deletion", None).await;
    lab.remove_order(&dev).await;
    for written in [json!(told).to_string(), printed, lab.sandbox.log("controller")] {
        assert!(!disguises(MARKER).iter().any(|marker| written.contains(marker)));
    }
}
