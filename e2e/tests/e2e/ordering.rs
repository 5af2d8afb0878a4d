//! Templates, orders and ordered clusters, for the tests of orders.

use std::process::Command;

use kube::{Config, config::Kubeconfig};
use nave_cloud::targets;
use nave_common::{client, compare::overlay};
use nave_crds::cloud::Provider;
use nave_e2e::{Kube, condition, eventually, manifests::named, succeed};
use serde_json::{Value, json};

use crate::{
    accounts::grant,
    lab::{Lab, text},
    leaks::decoded,
};

pub const ORDER: &str = "ClusterOrder";
pub const TEMPLATE: &str = "ClusterTemplate";
pub const PULL_SECRET: &str = r#"{"auths": {}}"#;
/// HyperShift's stand-in refuses it as too old, so no API server starts.
pub const NO_RELEASE: &str = "quay.io/openshift-release-dev/ocp-release:4.1.0";

pub fn order(name: &str, template: &str, mut spec: Value) -> Value {
    spec["templateID"] = json!(template);
    named(ORDER, name, json!({"spec": spec}))
}

/// One that gets all its objects on the hub, and no cluster.
pub fn idle_order(name: &str, template: &str) -> Value {
    order(name, template, json!({"pullSecret": PULL_SECRET, "releaseImage": NO_RELEASE}))
}

pub fn shipped(name: &str) -> Value {
    nave_deploy::objects(nave_deploy::TEMPLATES).unwrap().into_iter().find(|it| it["metadata"]["name"] == name).unwrap()
}

pub fn chart(provider: Provider) -> Value {
    let values = json!({
        "region": "north", "location": "north", "project": "example", "network": {"name": "default"},
        "subscriptionID": "00000000-0000-0000-0000-000000000001",
        "clusterIdentity": {"name": "not-the-credentials"}, "vsphere": {"server": "elsewhere.example.com"},
    });
    let parameters = json!([
        {"name": "workersNumber", "type": "integer", "default": 2},
        {"name": "vsphere.datacenter", "default": "dc1"},
        {"name": "vsphere.server"},
    ]);
    let source = json!({"kind": "OCIRepository", "name": format!("{provider}-standalone-cp")});
    json!({"provider": provider, "parameters": parameters, "helmRelease": {"chartRef": source, "values": values}})
}

/// Waits until a condition that describes the current spec has this reason.
pub async fn shows(hub: &Kube, name: &str, which: &str, reason: &str) -> Value {
    hub.until(ORDER, name, |order| {
        let found = condition(order, which);
        found["reason"] == reason && found["observedGeneration"] == order["metadata"]["generation"]
    })
    .await
}

pub fn home_of(order: &Value) -> &str {
    text(&order["status"]["clusterReference"]["namespace"])
}

pub async fn annotate(hub: &Kube, kind: &str, name: &str, annotation: &str, value: Option<&str>) {
    hub.patch(kind, name, json!({"metadata": {"annotations": {annotation: value}}})).await;
}

/// Waits until the provider's objects on a cluster hold this password, and gives them as text.
pub async fn delivered(cluster: &Kube, provider: Provider, password: &str) -> String {
    eventually(password, async || {
        let mut all = String::new();
        for target in targets(provider) {
            let object = cluster.within(target.namespace).get(&format!("{:?}", target.kind), target.name).await;
            all += &decoded(object.as_object().map(|_| &object).ok_or(format!("{target:?} is missing"))?);
        }
        if all.contains(password) { Ok(all) } else { Err("the Secrets hold another".into()) }
    })
    .await
}

/// The standard error of a command that must fail.
pub fn refusal(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(!output.status.success(), "{command:?} succeeded");
    String::from_utf8(output.stderr).unwrap()
}

impl Lab {
    /// Grants templates that exist to a namespace.
    pub async fn offer(&self, namespace: &str, templates: &[&str]) {
        let name = format!("{namespace}-{}", templates[0]);
        self.hub.apply([grant(&name, json!({"namespaces": [namespace], "templates": templates}))]).await;
        let is_listed = |catalogue: &Value| templates.iter().all(|name| catalogue["data"][name].is_string());
        self.hub.within(namespace).until("ConfigMap", "nave-templates", is_listed).await;
    }

    /// Makes a template for this test's namespace, and gives its name.
    pub async fn template(&self, suffix: &str, mut spec: Value, more: Value) -> String {
        let name = format!("{}-{suffix}", self.hub.namespace);
        overlay(&mut spec, &more);
        self.hub.apply([named(TEMPLATE, &name, json!({"spec": spec}))]).await;
        self.offer(&self.hub.namespace, &[&name]).await;
        name
    }

    /// `nave` as this user, in this test's namespace.
    pub fn nave_as(&self, user: &str, arguments: &str) -> Command {
        let mut file = json!(
            nave_deploy::objects(&std::fs::read_to_string(self.sandbox.layout.kubeconfig()).unwrap()).unwrap()[0]
        );
        file["users"].as_array_mut().unwrap().iter_mut().for_each(|it| it["user"]["as"] = json!(user));
        let path = self.sandbox.layout.dir().join(format!("{user}.kubeconfig"));
        std::fs::write(&path, file.to_string()).unwrap();
        let mut command = self.sandbox.nave(&["-n", &self.hub.namespace, "--kubeconfig"]);
        command.arg(path).args(arguments.split(' '));
        command
    }

    /// The ordered cluster, as one of its administrators reaches it.
    pub async fn enter_cluster(&self, user: &str, order: &str) -> Kube {
        let file =
            Kubeconfig::from_yaml(&succeed(&mut self.nave_as(user, &format!("order kubeconfig {order}")))).unwrap();
        Kube::new(
            client::from_config(Config::from_custom_kubeconfig(file, &Default::default()).await.unwrap()).unwrap(),
        )
    }

    /// Tests that share a hub delete more orders than it lets through unasked.
    pub async fn remove_order(&self, order: &Value) {
        let [namespace, name] = ["namespace", "name"].map(|field| text(&order["metadata"][field]));
        let flags = ["--yes", "--approve", "--wait", "--timeout=2m"];
        succeed(self.sandbox.nave(&["--sandbox", "-n", namespace, "order", "delete", name]).args(flags));
        let home = home_of(order);
        let is_left = |namespace: &Value| text(&namespace["metadata"]["name"]).starts_with(home);
        assert!(!self.hub.list("Namespace").await.iter().any(is_left));
        assert!(self.hub.get("WorkloadCluster", home).await.is_null());
    }
}
