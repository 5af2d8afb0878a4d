//! A HelmRelease: install, upgrade and uninstall, with the rights of its service account.

use aws_lc_rs::digest::{SHA256, digest};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::chart::{Chart, Rendered};
use crate::standins::{
    conditions::{self, condition, observed, unknown},
    hub::{capi::PROVIDERS, secrets},
    json::text,
    world::{Key, Kind, Object, View, is_deleting, name_of, namespace_of},
    write::Write,
};

const KIND: Kind = Kind::HelmRelease;
const FINALIZER: &str = "finalizers.fluxcd.io";
const NAME_LABEL: &str = "helm.toolkit.fluxcd.io/name";
const NAMESPACE_LABEL: &str = "helm.toolkit.fluxcd.io/namespace";
const LONGEST_NAME: usize = 53;
/// No chart is fetched, so none has a version.
const CHART_VERSION: &str = "0.0.0-stand-in";

struct Release<'a> {
    view: &'a View<'a>,
    object: &'a Object,
    spec: &'a Value,
    /// Helm's name for it.
    name: String,
    target: &'a str,
    storage: &'a str,
    chart: &'a str,
}

pub fn plan(view: &View, object: &Object, refusal: Option<&str>) -> Vec<Write> {
    let spec = &object.data["spec"];
    let namespace = |field: &str| spec[field].as_str().unwrap_or(namespace_of(object));
    let chart = spec["chartRef"]["name"].as_str().unwrap_or(text(&spec["chart"]["spec"]["chart"]));
    let (target, storage) = (namespace("targetNamespace"), namespace("storageNamespace"));
    let release = Release { view, object, spec, name: helm_name(object), target, storage, chart };
    if is_deleting(object) {
        release.uninstall(refusal)
    } else if let Some(write) = Write::finalizer(KIND, object, FINALIZER, true) {
        vec![write]
    } else if spec["suspend"] == true {
        Vec::new()
    } else {
        release.deploy(refusal)
    }
}

fn helm_name(object: &Object) -> String {
    let spec = &object.data["spec"];
    let name = match (spec["releaseName"].as_str(), spec["targetNamespace"].as_str()) {
        (Some(name), _) => name.to_owned(),
        (None, Some(target)) => format!("{target}-{}", name_of(object)),
        (None, None) => name_of(object).to_owned(),
    };
    if name.len() <= LONGEST_NAME { name } else { format!("{name:.40}-{:.12}", sha256(&name)) }
}

fn sha256(text: &str) -> String {
    hex::encode(digest(&SHA256, text.as_bytes()))
}

impl Release<'_> {
    /// The last release that succeeded, or null.
    fn latest(&self) -> &Value {
        &self.object.data["status"]["history"][0]
    }

    /// Only a change of the release writes objects: drift stays.
    fn deploy(&self, refusal: Option<&str>) -> Vec<Write> {
        let (latest, Self { name, target, chart, .. }) = (self.latest(), self);
        let values = format!("sha256:{}", sha256(&self.spec["values"].to_string()));
        let is_in_place = latest["name"] == *name && latest["namespace"] == *target;
        let is_same = is_in_place && latest["configDigest"] == values && latest["chartName"] == *chart;
        // An upgrade that failed halfway is undone by another.
        if is_same && conditions::holds(self.object, "Ready") {
            return Vec::from_iter(self.succeeded(latest));
        }
        let action = if latest.is_null() { "Install" } else { "Upgrade" };
        let failed = |cause: &str| {
            let (reason, verb) = (format!("{action}Failed"), action.to_lowercase());
            let message = format!("Helm {verb} failed for release {target}/{name} with chart {chart}: {cause}");
            ["Ready", "Released"].map(|kind| condition(kind, false, &reason, &message)).to_vec()
        };
        let objects = match self.render() {
            Ok(objects) => objects,
            Err(cause) => {
                let stalled = condition("Stalled", true, "RetriesExceeded", "Failed after 1 attempt(s)");
                return Vec::from_iter(self.status([failed(&cause), vec![stalled]].concat(), latest));
            }
        };
        let message = format!("Running '{}' action", action.to_lowercase());
        let progressing =
            || vec![condition("Reconciling", true, "Progressing", &message), unknown("Ready", "Progressing", &message)];
        let under_way = self.status(refusal.map_or_else(progressing, failed), latest);
        let now = json!(Time(self.view.now));
        let next = json!({
            "name": name, "namespace": target, "version": latest["version"].as_u64().unwrap_or(0) + 1,
            "status": "deployed", "chartName": chart, "chartVersion": CHART_VERSION,
            "configDigest": values, "digest": values,
            "firstDeployed": if latest.is_null() { &now } else { &latest["firstDeployed"] }, "lastDeployed": now,
        });
        // A second status in one turn would be refused as planned from an old version.
        let done = under_way.is_none().then(|| self.succeeded(&next)).flatten();
        let changes = self.record().into_iter().chain(self.apply(objects));
        under_way.into_iter().chain(changes.map(|write| self.impersonating(write))).chain(done).collect()
    }

    fn render(&self) -> Result<Vec<Rendered>, String> {
        let latest = self.latest();
        if let Some(field) = ["valuesFrom", "kubeConfig", "postRenderers"].iter().find(|it| !self.spec[**it].is_null())
        {
            return Err(format!("the stand-in does not play spec.{field}"));
        }
        if !latest.is_null() && (latest["name"] != self.name || latest["namespace"] != self.target) {
            return Err("the release's name or namespace changed, for which Flux would delete the cluster".to_owned());
        }
        if let Some(missing) =
            [self.target, self.storage].iter().find(|it| self.view.get(Kind::Namespace, "", it).is_none())
        {
            return Err(format!("namespaces \"{missing}\" not found"));
        }
        Chart { name: self.chart, release: &self.name, values: &self.spec["values"] }.render()
    }

    fn record_name(&self) -> String {
        format!("sh.helm.release.v1.{}.v1", self.name)
    }

    /// Helm keeps each release, with its values, in a Secret. Here one Secret holds the latest values.
    fn record(&self) -> Option<Write> {
        let body = json!({
            "metadata": {"labels": {"owner": "helm", "name": self.name}}, "type": "helm.sh/release.v1",
            "data": {"release": secrets::encode(self.spec["values"].to_string())},
        });
        self.put(Key::new(Kind::Secret, self.storage, &self.record_name()), body)
    }

    fn apply(&self, objects: Vec<Rendered>) -> Vec<Write> {
        let is_rendered = |kind, name: &str| objects.iter().any(|it| it.kind == kind && it.name == name);
        let dropped = self.installed(self.target).into_iter().filter(|(kind, it)| !is_rendered(*kind, name_of(it)));
        let mut writes: Vec<_> = dropped.filter_map(|(kind, object)| Write::remove(kind, object)).collect();
        let marks = json!({
            "labels": {
                NAME_LABEL: name_of(self.object), NAMESPACE_LABEL: namespace_of(self.object),
                "app.kubernetes.io/managed-by": "Helm",
            },
            "annotations": {"meta.helm.sh/release-name": self.name, "meta.helm.sh/release-namespace": self.target},
        });
        for Rendered { kind, name, mut body } in objects {
            if self.spec["commonMetadata"].is_object() {
                json_patch::merge(&mut body["metadata"], &self.spec["commonMetadata"]);
            }
            json_patch::merge(&mut body["metadata"], &marks);
            writes.extend(self.put(Key::new(kind, self.target, &name), body));
        }
        writes
    }

    fn put(&self, key: Key, mut body: Value) -> Option<Write> {
        let Some(live) = self.view.get(key.kind, &key.namespace, &key.name) else {
            return Some(Write::create_unowned(key, body));
        };
        // By now the list is shared with the controllers.
        body["metadata"]["finalizers"] = Value::Null;
        Write::amend(key.kind, live, body)
    }

    fn installed(&self, namespace: &str) -> Vec<(Kind, &Object)> {
        let kinds = [Kind::Cluster, Kind::MachineDeployment, Kind::ControlPlane, Kind::VSphereMachineTemplate];
        let of_kind = |kind| self.view.all(kind, namespace).into_iter().map(move |object| (kind, object));
        let marks = [(NAME_LABEL, name_of(self.object)), (NAMESPACE_LABEL, namespace_of(self.object))];
        let is_ours = |object: &Object| {
            marks.iter().all(|(label, ours)| object.labels().get(*label).is_some_and(|it| it == ours))
        };
        kinds.into_iter().chain(PROVIDERS).flat_map(of_kind).filter(|(_, object)| is_ours(object)).collect()
    }

    fn uninstall(&self, refusal: Option<&str>) -> Vec<Write> {
        let account = self.spec["serviceAccountName"].as_str();
        let lacks_account =
            account.is_some_and(|name| self.view.get(Kind::ServiceAccount, namespace_of(self.object), name).is_none());
        let release = Vec::from_iter(Write::finalizer(KIND, self.object, FINALIZER, false));
        // Flux then leaves the objects where they are.
        if lacks_account || self.spec["suspend"] == true || conditions::all(self.object).is_empty() {
            return release;
        }
        let objects = self.installed(self.latest()["namespace"].as_str().unwrap_or(self.target));
        let mut removals: Vec<_> = objects.iter().filter_map(|(kind, object)| Write::remove(*kind, object)).collect();
        if objects.is_empty() || (removals.is_empty() && self.spec["uninstall"]["disableWait"] == true) {
            match self.view.get(Kind::Secret, self.storage, &self.record_name()) {
                Some(record) => removals.extend(Write::remove(Kind::Secret, record)),
                None => return release,
            }
        }
        let ready = match refusal {
            Some(cause) => condition("Ready", false, "UninstallFailed", &format!("Helm uninstall failed: {cause}")),
            None => unknown("Ready", "Progressing", "Running 'uninstall' action"),
        };
        let status = self.status(vec![ready], self.latest());
        status.into_iter().chain(removals.into_iter().map(|write| self.impersonating(write))).collect()
    }

    fn impersonating(&self, write: Write) -> Write {
        let account = self.spec["serviceAccountName"].as_str();
        Write {
            user: account.map(|name| format!("system:serviceaccount:{}:{name}", namespace_of(self.object))),
            ..write
        }
    }

    fn succeeded(&self, latest: &Value) -> Option<Write> {
        let (Self { name, target, chart, .. }, version) = (self, &latest["version"]);
        let action = if version == 1 { "Install" } else { "Upgrade" };
        let verb = action.to_lowercase();
        let message = format!("Helm {verb} succeeded for release {target}/{name}.v{version} with chart {chart}");
        let conditions =
            ["Ready", "Released"].map(|kind| condition(kind, true, &format!("{action}Succeeded"), &message));
        self.status(conditions.to_vec(), latest)
    }

    fn status(&self, conditions: Vec<Value>, latest: &Value) -> Option<Write> {
        let generation = self.object.metadata.generation;
        // As in Flux, the generation counts as observed only when the attempt is over.
        let is_over = conditions.iter().all(|condition| condition["status"] != "Unknown");
        let earlier = self.object.data["status"]["observedGeneration"].as_i64().unwrap_or(-1);
        let status = json!({
            "observedGeneration": if is_over { generation } else { Some(earlier) },
            "lastAttemptedGeneration": generation,
            "storageNamespace": self.storage, "history": (!latest.is_null()).then_some([latest]),
            "conditions": observed(self.object, conditions, self.view.now),
        });
        Write::status(KIND, self.object, status)
    }
}
