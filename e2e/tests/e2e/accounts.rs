//! Cloud accounts, people and records, for the tests of credentials.

use base64::{Engine, prelude::BASE64_STANDARD};
use nave_common::compare::overlay;
use nave_crds::cloud::Provider;
use nave_e2e::{Kube, eventually, manifests::named};
use serde_json::{Value, json};

use crate::lab::Lab;

pub const SYSTEM: &str = "nave-system";
pub const DELIVERED: &str = "CloudSecretsDelivered";
const GUID: &str = "00000000-0000-0000-0000-000000000001";

/// The keys of a sound Secret whose password is this.
pub fn material(provider: Provider, password: &str) -> Value {
    match provider {
        Provider::Aws => json!({"AccessKeyID": "example", "SecretAccessKey": password}),
        Provider::Azure => json!({"tenantID": GUID, "clientID": GUID, "clientSecret": password}),
        Provider::Vsphere => json!({"username": "nave@vsphere.local", "password": password}),
        Provider::Openstack => {
            let auth = json!({
                "auth_url": "https://keystone.example.com/v3",
                "application_credential_id": "example", "application_credential_secret": password,
            });
            let cloud = json!({"auth": auth, "auth_type": "v3applicationcredential", "region_name": "one"});
            json!({"clouds.yaml": json!({"clouds": {"ours": cloud}}).to_string()})
        }
        Provider::Gcp => {
            let key = json!({
                "type": "service_account", "project_id": "example", "private_key_id": password,
                "private_key": rcgen::KeyPair::generate().unwrap().serialize_pem(),
                "client_email": "nave@example.iam.gserviceaccount.com", "token_uri": "https://oauth2.googleapis.com/token",
            });
            json!({"credentials": key.to_string()})
        }
        Provider::Kubevirt => {
            let kubeconfig = json!({
                "current-context": "c",
                "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c", "namespace": "vms"}}],
                "clusters": [{"name": "c", "cluster": {"server": "https://infra.example.com"}}],
                "users": [{"name": "c", "user": {"token": password}}],
            });
            json!({"kubeconfig": kubeconfig.to_string()})
        }
    }
}

pub fn secret(name: &str, keys: Value) -> Value {
    let encoded = keys.as_object().unwrap().iter().map(|(key, it)| (key, BASE64_STANDARD.encode(it.as_str().unwrap())));
    named("Secret", name, json!({"data": encoded.collect::<std::collections::BTreeMap<_, _>>()}))
}

/// A Credential whose main Secret has its own name, with more fields in its spec.
pub fn credential(name: &str, provider: Provider, more: Value) -> Value {
    let mut spec = json!({"provider": provider, "secretRef": {"name": name}});
    if provider == Provider::Vsphere {
        spec["vsphere"] = json!({"server": "vcenter.example.com"});
    }
    overlay(&mut spec, &more);
    spec.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    named("Credential", name, json!({"spec": spec}))
}

pub fn grant(name: &str, spec: Value) -> Value {
    named("AccessGrant", name, json!({"spec": spec}))
}

/// A patch for a WorkloadCluster.
pub fn cloud(provider: Provider, namespace: &str, name: &str) -> Value {
    let mut cloud = json!({"credential": {"namespace": namespace, "name": name}, "azure": null, "vsphere": null});
    match provider {
        Provider::Azure => {
            cloud["azure"] = json!({"resourceGroup": "nodes", "location": "north", "subscriptionID": GUID})
        }
        Provider::Vsphere => cloud["vsphere"] = json!({"datacenters": ["dc1"]}),
        _ => {}
    }
    json!({"spec": {"cloud": cloud}})
}

impl Lab {
    /// Makes a lead's credential with the Secrets `<name>` and `<name>-workload`, and gives its name.
    pub async fn leads_credential(&self, provider: Provider, main: &str, workload: &str) -> String {
        let (system, name) = (self.hub.within(SYSTEM), format!("{}-{provider}", self.hub.namespace));
        let workload_name = format!("{name}-workload");
        let objects = [
            secret(&name, material(provider, main)),
            secret(&workload_name, material(provider, workload)),
            credential(&name, provider, json!({"workloadSecretRef": {"name": workload_name}})),
        ];
        system.apply(objects).await;
        system.ready("Credential", &name).await;
        name
    }

    /// Grants it to this test's namespace, by an AccessGrant of the same name, and waits for the copy.
    pub async fn grant(&self, name: &str) {
        self.hub.apply([grant(name, json!({"namespaces": [self.hub.namespace], "credentials": [name]}))]).await;
        self.hub.ready("Credential", name).await;
    }

    /// A new user with these roles, each given as its kind, its name, and the namespace of its binding or none.
    pub async fn person(&self, name: &str, roles: &[(&str, &str, &str)]) -> (String, Kube) {
        let user = format!("{name}-{}", self.hub.namespace);
        for (kind, role, namespace) in roles {
            let binding = json!({
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": role},
                "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": user}],
            });
            let binding_kind = if namespace.is_empty() { "ClusterRoleBinding" } else { "RoleBinding" };
            self.hub.within(namespace).apply([named(binding_kind, &format!("{user}-{role}"), binding)]).await;
        }
        let person = self.sandbox.user(&user).await.within(&self.hub.namespace);
        eventually("the binding", async || {
            person.api("Credential").list(&Default::default()).await.map_err(|error| error.to_string())
        })
        .await;
        (user, person)
    }

    /// An engineer who is also the administrator of this test's namespace.
    pub async fn engineer(&self) -> (String, Kube) {
        let home = self.hub.namespace.as_str();
        self.person("engineer", &[("ClusterRole", "admin", home), ("ClusterRole", "nave-platform-engineer", home)])
            .await
    }

    pub async fn lead(&self) -> (String, Kube) {
        let roles = [("Role", "nave-platform-lead", SYSTEM), ("ClusterRole", "nave-platform-lead", "")];
        let (name, lead) = self.person("lead", &roles).await;
        (name, lead.within(SYSTEM))
    }

    /// Waits until a lead may change the Secret of a new Credential.
    pub async fn opens_to(&self, lead: &Kube, secret: &str) {
        let trial = kube::api::PostParams { dry_run: true, ..Default::default() };
        eventually("the lead's rights", async || {
            let stored = self.hub.within(SYSTEM).api("Secret").get(secret).await.unwrap();
            lead.api("Secret").replace(secret, &trial, &stored).await.map_err(|error| error.to_string())
        })
        .await;
    }

    /// Waits until the cluster's cloud Secrets have this reason for its current spec, and gives the cluster.
    pub async fn cloud_says(&self, cluster: &str, reason: &str) -> Value {
        let says = |cluster: &Value| {
            let condition = nave_e2e::condition(cluster, DELIVERED);
            condition["reason"] == reason && condition["observedGeneration"] == cluster["metadata"]["generation"]
        };
        self.hub.until("WorkloadCluster", cluster, says).await
    }

    /// The specs of the audit records that have these fields, oldest first.
    pub async fn records(&self, fields: &Value) -> Vec<Value> {
        let has_fields = |spec: &Value| {
            let mut with = spec.clone();
            overlay(&mut with, fields);
            with == *spec
        };
        self.hub
            .list("CredentialAuditRecord")
            .await
            .into_iter()
            .map(|mut it| it["spec"].take())
            .filter(has_fields)
            .collect()
    }

    /// Waits for one.
    pub async fn record(&self, fields: Value) -> Value {
        eventually("a record", async || self.records(&fields).await.pop().ok_or(format!("none has {fields}"))).await
    }

    /// Waits for a warning about an object in this namespace, and gives its message.
    pub async fn warning(&self, namespace: &str, object: &str, reason: &str) -> String {
        eventually(reason, async || {
            let is_it = |event: &&Value| {
                event["involvedObject"]["name"] == object && event["reason"] == reason && event["type"] == "Warning"
            };
            let events = self.hub.within(namespace).list("Event").await;
            events.iter().find(is_it).map(|event| event["message"].to_string()).ok_or("no such event".to_owned())
        })
        .await
    }
}
