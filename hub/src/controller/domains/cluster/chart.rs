//! A `helmRelease` template: Flux's HelmRelease, and the Cluster API cluster that its chart makes.

use nave_cloud::CLOUD_NAME;
use nave_crds::{
    cloud::Provider,
    order::{KubeconfigSecret, NodeRequest},
    template::HelmRelease,
};
use serde_json::{Value, json};

use super::{
    account,
    reading::{self, Reading, citing, condition, expect, is, is_deleting, url},
    spec,
    workspace::{CHART_ACCOUNT, Workspace},
};
use crate::{
    controller::{
        plan::{
            Obstacle,
            local::Local,
            orders::{Usable, Wishes},
            parameters::put,
        },
        world::Service,
    },
    key::Kind,
    names::NAMESPACE,
};

pub struct Chart<'a> {
    home: &'a Workspace<'a>,
    chart: HelmRelease,
    /// Null while there is none, as is the next.
    pub release: Value,
    pub cluster: Value,
}

impl<'a> Chart<'a> {
    /// Clouds name what they make after the cluster, so it has the name that no other order has.
    pub fn of(home: &'a Workspace<'a>, chart: HelmRelease) -> Self {
        let [release, cluster] = [Kind::HelmRelease, Kind::Cluster]
            .map(|kind| home.view.json(&home.key(kind, &home.name)).unwrap_or_default());
        Self { home, chart, release, cluster }
    }

    pub fn kubeconfig(&self) -> KubeconfigSecret {
        KubeconfigSecret { name: format!("{}-kubeconfig", self.home.name), key: "value".into() }
    }

    pub fn keep(&self, wishes: &Wishes, account: Option<&Usable<'_>>, local: &mut Local<'_>) -> Result<(), Obstacle> {
        let home = self.home;
        if home.view.service(Kind::Cluster) == Service::Absent {
            return Err(Obstacle::waiting(
                "KindNotInstalled",
                "the hub has no Cluster API with version v1beta2: install it",
            ));
        }
        // Helm would take the dying objects over, and hold the release for good once they had gone.
        if self.release.is_null() && is_deleting(&self.cluster) {
            return Err(Obstacle::waiting("NotCreated", "the Cluster of an earlier release is still being deleted"));
        }
        let mut values = wishes.values.clone();
        if let Some(account) = account {
            values["clusterIdentity"] = account::identity(home, account)?;
            endpoint(account).iter().for_each(|(place, value)| put(&mut values, place, value));
        }
        let source = &self.chart.chart_ref;
        let source = json!({"kind": source.kind, "name": source.name, "namespace": source.namespace.as_deref().unwrap_or(NAMESPACE)});
        // Flux's other remedy for a failure is to uninstall, and a cluster takes longer than Flux would wait.
        let action =
            json!({"strategy": {"name": "RetryOnFailure", "retryInterval": "1m"}, "disableWait": true, "crds": "Skip"});
        let mut spec = json!({
            "chartRef": source,
            "releaseName": home.name,
            "serviceAccountName": CHART_ACCOUNT,
            "interval": "10m",
            "install": action,
            "upgrade": action,
            "values": values,
        });
        // Flux would uninstall for a chart of another name. One that lacks this field refuses the change instead.
        let held = &self.release["spec"];
        if !held.is_null() && (held["chartRef"] != source || held["upgrade"]["chartNameChangeStrategy"].is_string()) {
            spec["upgrade"]["chartNameChangeStrategy"] = json!("InPlaceUpdate");
        }
        spec::keep(&home.key(Kind::HelmRelease, &home.name), json!({"labels": home.labels()}), spec, local, home.view)
    }

    fn released(&self) -> Result<(), Obstacle> {
        let release = &self.release;
        let ready = condition(release, "Ready");
        let seen = ready.get("observedGeneration").unwrap_or(&release["status"]["observedGeneration"]);
        let is_current = !release.is_null() && *seen == release["metadata"]["generation"];
        let has_failed = ready["reason"].as_str().is_some_and(|reason| reason.ends_with("Failed"));
        if is_current && (is(release, "Stalled", "True") || (is(release, "Ready", "False") && has_failed)) {
            return Err(Obstacle::stalled("ChartFailed", citing("Flux cannot apply the chart", release, "Ready")));
        }
        let words = if is_current { "Ready" } else { "" };
        expect(
            is_current && is(release, "Ready", "True"),
            "Applying",
            "Flux has yet to apply the chart",
            release,
            words,
        )
    }

    pub fn read(&self) -> Reading {
        let (cluster, status) = (&self.cluster, &self.cluster["status"]);
        if cluster.is_null() || is_deleting(cluster) {
            let message =
                format!("there is no Cluster {}, or it is being deleted: the chart must make one", self.home.name);
            return Reading::absent(self.released().err().unwrap_or(Obstacle::waiting("NotCreated", message)));
        }
        let answers = status["initialization"]["controlPlaneInitialized"] == true;
        let check =
            |name, wanted: bool, reason, what| expect(is(cluster, name, "True") == wanted, reason, what, cluster, name);
        let has_infrastructure = answers || status["initialization"]["infrastructureProvisioned"] == true;
        let control_plane = expect(
            has_infrastructure,
            "Provisioning",
            "the infrastructure is not ready",
            cluster,
            "InfrastructureReady",
        )
        .and(check(
            "ControlPlaneAvailable",
            true,
            "ControlPlaneNotAvailable",
            "the control plane is not available",
        ));
        let available = control_plane.clone().and(check("Available", true, "Degraded", "the cluster is not available"));
        let [has, wants] =
            ["readyReplicas", "desiredReplicas"].map(|count| status["workers"][count].as_i64().unwrap_or(0));
        let settled = (self.released().and(control_plane.clone()))
            .and(check("RollingOut", false, "Upgrading", "its machines are being replaced"))
            .and(check("ScalingUp", false, "Scaling", "it is gaining machines"))
            .and(check("ScalingDown", false, "Scaling", "it is losing machines"))
            .and(expect(
                has == wants,
                "NodesNotReady",
                &format!("it has {}", reading::counting(has, wants, "ready workers")),
                cluster,
                "WorkerMachinesReady",
            ))
            .and(available.clone());
        let workers = NodeRequest { resource_class: "workers".into(), number_of_nodes: has };
        Reading {
            exists: true,
            answers,
            control_plane,
            available,
            settled,
            nodes: status["workers"].is_object().then_some(workers).into_iter().collect(),
            version: status["controlPlane"]["versions"][0]["version"].as_str().map(String::from),
            endpoint: url(&cluster["spec"]["controlPlaneEndpoint"]),
        }
    }
}

/// Where the credential may be sent, under the names of k0rdent's charts.
fn endpoint(account: &Usable<'_>) -> Vec<(&'static str, Value)> {
    let spec = &account.credential.spec;
    match (spec.provider, &spec.endpoint.vsphere, &spec.endpoint.azure) {
        (Provider::Vsphere, Some(vcenter), _) => vec![
            ("vsphere.server", json!(vcenter.server)),
            ("vsphere.thumbprint", json!(vcenter.thumbprint.as_deref().unwrap_or_default())),
        ],
        (Provider::Azure, _, Some(azure)) => {
            azure.subscription_id.iter().map(|id| ("subscriptionID", json!(id))).collect()
        }
        (Provider::Openstack, ..) => vec![("identityRef.cloudName", json!(CLOUD_NAME))],
        _ => Vec::new(),
    }
}
