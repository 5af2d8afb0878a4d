//! `spec.cloud`: delivers the Secrets of a cluster's CCM and CSI driver, confirms their revision, and withdraws them.
//!
//! Only two things remove them: the field's removal, and a lead's taking the right away. A credential that has expired,
//! is broken or is missing, as during a restore, leaves the cluster with what it has.

use std::collections::BTreeMap;

use nave_cloud::{Data, Target, TargetKind};
use nave_crds::{
    WorkloadCluster,
    audit::{Action, Outcome},
    cluster::{Cloud, CloudState, CloudStatus, Held, WorkloadClusterStatus},
};
use nave_proto::{Bundle, Object, Report, object::Upkeep, reason, report::State};
use serde_json::json;

use crate::{
    controller::{
        audit::by_controller,
        plan::{
            Conditions, Notice, Obstacle, Plan, Severity,
            bundle::{Draft, object},
            credentials::{self, UNSETTLED},
            lifecycle::applied,
        },
        world::{Claim, Delivery, Presence, Snapshot, Watched},
    },
    key::{Key, Kind},
    names::NAMESPACE,
};

const DELIVERED: &str = "CloudSecretsDelivered";

/// What a cluster is to hold.
struct Parcel {
    /// Its revision is None while the Credential's status has yet to number this material.
    held: Held,
    draft: Draft,
}

/// Fills in the part of `status` that is about the cloud. The plan has no write of its own.
pub fn plan(cluster: &WorkloadCluster, status: &mut WorkloadClusterStatus, view: &Snapshot<'_>) -> Plan {
    let plan = Plan { delivery: Delivery::Unchanged, ..Default::default() };
    let mut courier = Courier { cluster, key: cluster.key(), status, view, plan };
    let wanted = cluster.spec.cloud.as_ref().map(|cloud| (cloud, prepare(cluster, cloud, view)));
    let was_withdrawing = cluster.cloud_state() == Some(CloudState::Withdrawing);
    match (wanted, cluster.held()) {
        (None, None) => courier.clear(),
        (None, Some(held)) => courier.withdraw(held, "spec.cloud was removed"),
        (Some((_, Ok(parcel))), Some(held)) if parcel.held.provider != held.provider => {
            courier.withdraw(held, "the cluster moves to another provider");
        }
        (Some((_, Ok(parcel))), Some(held)) if held.k0rdent_names && !parcel.held.k0rdent_names => {
            courier.withdraw(held, "the Secrets lose k0rdent's names");
        }
        (Some((_, Ok(parcel))), _) => courier.deliver(parcel),
        (Some((_, Err(_))), Some(held)) if was_withdrawing || is_revoked(held, view) => {
            courier.withdraw(held, "the right to the credential was withdrawn");
        }
        (Some((_, Err(obstacle))), _) if obstacle.reason == UNSETTLED => {}
        (Some((cloud, Err(obstacle))), held) => courier.refuse(cloud, held, obstacle),
    }
    courier.plan
}

fn is_revoked(held: &Held, view: &Snapshot<'_>) -> bool {
    let leads =
        credentials::real(NAMESPACE, &held.credential.name, view).filter(|_| held.source_namespace == NAMESPACE);
    leads.is_some_and(|leads| {
        !credentials::may_deliver(leads)
            || (held.credential.namespace != NAMESPACE && !credentials::is_granted(&held.credential, view))
    })
}

fn source_of(held: &Held) -> Key {
    Key::new(Kind::Credential, &held.source_namespace, &held.credential.name)
}

fn prepare(cluster: &WorkloadCluster, cloud: &Cloud, view: &Snapshot<'_>) -> Result<Parcel, Obstacle> {
    let credential = credentials::resolve(&cloud.credential, view)?;
    let (source, provider) = (credential.key(), credential.spec.provider);
    let title = format!("the credential {}", source.path());
    let material = credentials::read(credential, view).material.map_err(|obstacle| match obstacle.reason.as_str() {
        UNSETTLED => obstacle,
        _ => Obstacle::stalled("Invalid", format!("{title} is not usable: its conditions say why")),
    })?;
    let Some(account) = &material.for_clusters else {
        let message = format!("{title} has no account for clusters: give it a workloadSecretRef, or deliverPrimary");
        return Err(Obstacle::stalled("NoWorkloadSecret", message));
    };
    let is_in_use = cluster.held().is_some_and(|held| source_of(held) == source)
        && cluster.cloud_state() != Some(CloudState::Withdrawing);
    if material.is_expired(view.now) && !is_in_use {
        return Err(Obstacle::stalled(
            "Expired",
            format!("{title} has expired, and nothing new may use it: rotate it"),
        ));
    }
    let files = account.deliver(&cluster.key().name, &cloud.site);
    let mut files = files.map_err(|fault| Obstacle::stalled("SpecInvalid", fault.to_string()))?;
    let also = nave_cloud::k0rdent_name(provider).filter(|_| cloud.k0rdent_names == Some(true));
    let copy = also.and_then(|(ours, theirs)| Some((theirs, files.iter().find(|(it, _)| *it == ours)?.1.clone())));
    files.extend(copy);

    // Whoever can see the pods can see this, so it is keyed.
    let contents: Vec<&Data> = files.iter().map(|(_, data)| data).collect();
    let stamp = view.policy().fingerprint(&json!([cluster.key().name, contents]));
    let consumers = nave_cloud::consumers(provider).iter().map(|it| Object { hash: stamp.clone(), ..render(it, None) });
    let stages = vec![files.iter().map(|(target, data)| render(target, Some(data))).collect(), consumers.collect()];
    let numbered = credential.status.as_ref().filter(|it| it.fingerprint.as_ref() == Some(&material.fingerprint));
    let held = Held {
        provider,
        k0rdent_names: also.is_some(),
        credential: cloud.credential.clone(),
        source_namespace: source.namespace,
        revision: numbered.and_then(|status| status.revision),
    };
    Ok(Parcel { held, draft: Draft { stages, ..Default::default() } })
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

struct Courier<'a> {
    cluster: &'a WorkloadCluster,
    key: Key,
    status: &'a mut WorkloadClusterStatus,
    view: &'a Snapshot<'a>,
    plan: Plan,
}

impl<'a> Courier<'a> {
    fn deliver(&mut self, Parcel { held: wanted, draft }: Parcel) {
        let unconfirmed = Held { revision: None, ..wanted.clone() };
        let state = self.cluster.cloud_state();
        let stored = self.cluster.held().filter(|_| state != Some(CloudState::Withdrawing));
        // Nothing is sent before the status says so, or a crash could leave Secrets that nobody knows to withdraw.
        let Some(stored) = stored.filter(|held| Held { revision: None, ..(*held).clone() } == unconfirmed) else {
            self.record(Action::Deliver, Outcome::Attempted, &wanted, format!("its {} Secrets", wanted.provider));
            let sending = Obstacle::waiting("Delivering", "the Secrets are on their way");
            self.show(CloudState::Delivering, Some(unconfirmed), Err(sending));
            return;
        };
        let condition = self.status.observed.condition(DELIVERED);
        let is_confirmed = state == Some(CloudState::Delivered)
            && stored.revision == wanted.revision
            && condition.is_some_and(|it| it.observed_generation == self.cluster.metadata.generation);
        let outcome = match self.send(draft.seal(&self.key, &Claim::of_cluster(&self.key.name).incarnation)) {
            Some(Ok(report)) => carried_out(report, stored),
            Some(Err(away)) if !is_confirmed => Err(away),
            Some(Err(_)) | None => return,
        };
        match (outcome, wanted.revision) {
            (Ok(()), None) => {}
            (Ok(()), Some(revision)) => {
                if stored.revision != wanted.revision {
                    self.record(Action::Deliver, Outcome::Committed, &wanted, format!("revision {revision}"));
                }
                self.show(CloudState::Delivered, Some(wanted), Ok(()));
            }
            (Err(obstacle), _) => self.hold_up(Action::Deliver, CloudState::Delivering, stored, obstacle),
        }
    }

    fn withdraw(&mut self, held: &Held, why: &str) {
        if self.cluster.cloud_state() != Some(CloudState::Withdrawing) {
            self.record(Action::Withdraw, Outcome::Attempted, held, why.to_owned());
            self.show(CloudState::Withdrawing, Some(held.clone()), Err(Obstacle::waiting("Withdrawing", why)));
            return;
        }
        let also = nave_cloud::k0rdent_name(held.provider).filter(|_| held.k0rdent_names).map(|(_, theirs)| theirs);
        let objects =
            nave_cloud::targets(held.provider).iter().chain(&also).map(|target| render(target, None)).collect();
        let removal = Draft { stages: vec![objects], ..Default::default() };
        let outcome = match self.send(removal.seal_deletion(&self.key, &Claim::of_cluster(&self.key.name).incarnation))
        {
            // No agent has enrolled, so none has been sent anything.
            _ if self.cluster.spec.identity.is_none() => Ok(()),
            Some(Ok(report)) if report.state() == State::Gone => Ok(()),
            Some(Ok(report)) => carried_out(report, held),
            Some(Err(away)) => Err(away),
            None => return,
        };
        match outcome {
            Ok(()) => {
                self.record(Action::Withdraw, Outcome::Committed, held, why.to_owned());
                self.clear();
            }
            Err(obstacle) => self.hold_up(Action::Withdraw, CloudState::Withdrawing, held, obstacle),
        }
    }

    fn refuse(&mut self, cloud: &Cloud, held: Option<&Held>, obstacle: Obstacle) {
        if held.is_none() {
            self.plan.delivery = Delivery::Nothing;
        }
        if self.show(CloudState::Refused, held.cloned(), Err(obstacle.clone())) {
            let reference = &cloud.credential;
            let own = credentials::real(&reference.namespace, &reference.name, self.view);
            let meant = own.or_else(|| credentials::real(NAMESPACE, &reference.name, self.view)).map(Watched::key);
            let meant = meant.unwrap_or_else(|| Key::new(Kind::Credential, &reference.namespace, &reference.name));
            let mut record = by_controller(Action::Use, Outcome::Refused, &self.key, &meant, obstacle.message);
            record.namespaces = vec![reference.namespace.clone()];
            self.plan.records.push(record);
        }
    }

    fn clear(&mut self) {
        self.plan.delivery = Delivery::Nothing;
        self.status.cloud = None;
        Conditions::of(&mut self.status.observed, &self.cluster.metadata, self.view.now).remove(DELIVERED);
    }

    /// Gives the report on this very bundle, or why none will come. None while one is on its way.
    fn send(&mut self, bundle: Bundle) -> Option<Result<&'a Report, Obstacle>> {
        let name = &self.key.name;
        let report = self.view.report(name, &self.key).filter(|report| report.hash == bundle.hash);
        self.plan.delivery = Delivery::Send(bundle);
        let away = Obstacle::waiting("ClusterNotConnected", format!("it goes on when cluster {name} is connected"));
        report.map(Ok).or((self.view.presence(self.cluster) == Presence::Away).then_some(Err(away)))
    }

    fn hold_up(&mut self, action: Action, state: CloudState, held: &Held, obstacle: Obstacle) {
        if self.show(state, Some(held.clone()), Err(obstacle.clone())) && obstacle.severity == Severity::Stalled {
            self.record(action, Outcome::Refused, held, obstacle.message);
        }
    }

    /// Whether the reason is a new one.
    fn show(&mut self, state: CloudState, held: Option<Held>, outcome: Result<(), Obstacle>) -> bool {
        let reason = |status: &WorkloadClusterStatus| status.observed.condition(DELIVERED).map(|it| it.reason.clone());
        let earlier = reason(self.status);
        self.status.cloud = Some(CloudStatus { state, held });
        Conditions::of(&mut self.status.observed, &self.cluster.metadata, self.view.now).check(DELIVERED, &outcome);
        let is_news = earlier != reason(self.status);
        if let Err(Obstacle { severity: Severity::Stalled, reason, message }) = outcome
            && is_news
        {
            self.plan.notices.push(Notice { is_warning: true, reason, message });
        }
        is_news
    }

    fn record(&mut self, action: Action, outcome: Outcome, held: &Held, message: String) {
        let mut record = by_controller(action, outcome, &self.key, &source_of(held), message);
        record.namespaces = vec![held.credential.namespace.clone()];
        self.plan.records.push(record);
    }
}

fn carried_out(report: &Report, held: &Held) -> Result<(), Obstacle> {
    applied(report).map_err(|mut obstacle| {
        if obstacle.reason == reason::REFUSED {
            let rights = format!("deploy/manifests/cloud/{}.yaml", held.provider);
            obstacle.message += &format!("; the agent gets its rights to these objects from {rights}");
        }
        obstacle
    })
}
