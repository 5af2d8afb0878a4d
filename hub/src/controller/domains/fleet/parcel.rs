//! What a cluster's `spec.cloud` asks for, as objects.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use nave_cloud::{Data, Target, TargetKind};
use nave_crds::{
    WorkloadCluster,
    cluster::{Cloud, CloudState, CredentialRef, Held},
    credential::CredentialState,
};
use nave_proto::{Object, object::Upkeep};
use serde_json::json;

use crate::controller::{
    plan::{
        Obstacle,
        bundle::{Draft, object},
        credentials::{self, UNSETTLED},
        grants,
    },
    world::{Snapshot, Watched, source_of},
};

pub struct Parcel {
    /// What the status is to say once the cluster has confirmed it.
    pub held: Held,
    pub draft: Draft,
}

/// What the cluster holds and is to keep.
pub fn kept(cluster: &WorkloadCluster) -> Option<&Held> {
    cluster.held().filter(|_| cluster.cloud_state() != Some(CloudState::Withdrawing))
}

/// The reference, with the tenant that it meant when the Secrets were sent.
pub fn pinned(held: &Held) -> CredentialRef {
    CredentialRef { tenant: held.tenant.clone(), ..held.credential.clone() }
}

pub fn prepare(cluster: &WorkloadCluster, cloud: &Cloud, view: &Snapshot<'_>) -> Result<Parcel, Obstacle> {
    let (name, kept) = (cluster.key().name, kept(cluster));
    let mut reference =
        kept.filter(|held| held.credential == cloud.credential).map_or(cloud.credential.clone(), pinned);
    reference.tenant = reference.tenant.or_else(|| grants::only_tenant(&reference.namespace, view).map(String::from));
    let credential = credentials::resolve(&reference, view)?;
    let (source, provider) = (credential.key(), credential.spec.provider);
    let refusal = |reason, why| Obstacle::stalled(reason, format!("the credential {} {why}", source.path()));
    let invalid = || refusal("Invalid", "is not usable: its conditions say why");
    let material = credentials::read(credential, view).material;
    let material = material.map_err(|obstacle| if obstacle.reason == UNSETTLED { obstacle } else { invalid() })?;
    let Some(account) = &material.for_clusters else {
        let why = "has no account for clusters: give it a workloadSecretRef, or deliverPrimary";
        return Err(refusal("NoWorkloadSecret", why));
    };
    if kept.is_none_or(|held| source_of(held) != source) {
        if material.is_expired(view.now) {
            return Err(refusal("Expired", "has expired, and nothing new may use it: rotate it"));
        }
        if credential.is_deleting() {
            return Err(refusal("NotFound", "is being deleted"));
        }
    }
    // Material leaves the hub only with a revision, by when its Secrets are audited and its rotation is recorded.
    let status = credential.status.as_ref();
    if status.is_some_and(|status| status.state == Some(CredentialState::Invalid)) {
        return Err(invalid());
    }
    let numbered = status.filter(|status| status.fingerprint.as_ref() == Some(&material.fingerprint));
    let revision = numbered.ok_or_else(|| Obstacle::waiting(UNSETTLED, "its credential is being read"))?.revision;

    let files = account.deliver(&name, &cloud.site);
    let mut files = files.map_err(|fault| Obstacle::stalled("SpecInvalid", fault.to_string()))?;
    let also = nave_cloud::k0rdent_name(provider).filter(|_| cloud.k0rdent_names == Some(true));
    let copy = also.and_then(|(ours, theirs)| Some((theirs, files.iter().find(|(it, _)| *it == ours)?.1.clone())));
    files.extend(copy);
    let held = Held {
        provider,
        k0rdent_names: also.is_some(),
        credential: cloud.credential.clone(),
        source_namespace: source.namespace,
        tenant: reference.tenant,
        main_account: credential.spec.workload_secret_ref.is_none(),
        since: kept.map_or(Time(view.now), |held| held.since.clone()),
        revision,
    };
    // Whoever can see the objects' metadata or the consumers' pods can see this, so it is keyed.
    let contents: Vec<&Data> = files.iter().map(|(_, data)| data).collect();
    let stamp = view.policy().fingerprint(&json!([name, held.since, contents]));
    let stamped = |target, data| Object { hash: stamp.clone(), ..render(target, data) };
    let stages = vec![
        files.iter().map(|(target, data)| stamped(target, Some(data))).collect(),
        nave_cloud::consumers(provider).iter().map(|target| stamped(target, None)).collect(),
    ];
    Ok(Parcel { held, draft: Draft { stages, ..Default::default() } })
}

/// The names of what a withdrawal removes.
pub fn removal(held: &Held) -> Draft {
    let also = nave_cloud::k0rdent_name(held.provider).filter(|_| held.k0rdent_names).map(|(_, theirs)| theirs);
    let objects = nave_cloud::targets(held.provider).iter().chain(&also).map(|target| render(target, None)).collect();
    Draft { stages: vec![objects], ..Default::default() }
}

fn render(target: &Target, data: Option<&Data>) -> Object {
    let as_text = || -> BTreeMap<_, _> {
        data.into_iter().flatten().map(|(key, value)| (key, String::from_utf8_lossy(&value.0))).collect()
    };
    let (kind, manifest) = match target.kind {
        TargetKind::Secret => (nave_proto::Kind::CloudSecret, json!({"data": data})),
        TargetKind::ConfigMap => (nave_proto::Kind::CloudConfigMap, json!({"data": as_text()})),
        TargetKind::Deployment => (nave_proto::Kind::Deployment, json!({})),
        TargetKind::DaemonSet => (nave_proto::Kind::DaemonSet, json!({})),
    };
    object(kind, target.namespace, target.name, Upkeep::Repair, &manifest)
}
