//! One turn of an order: what it may have, what must be written for that, and what it has.

use nave_cloud::k0rdent_name;
use nave_crds::{
    audit::{Action, Outcome},
    cluster::Cloud,
    given,
    order::{ClusterOrderStatus, CredentialUse},
    template::ClusterTemplateSpec,
};

use super::{
    account, all,
    builder::Builder,
    hosted::Hosted,
    join,
    reading::Reading,
    site,
    status::Findings,
    teardown,
    workspace::{Pin, Workspace},
};
use crate::controller::{
    audit::by_controller,
    plan::{
        Obstacle, Plan, Severity,
        local::Local,
        orders::{self, Usable, Wishes},
        templates,
    },
    world::{Service, Watched},
};

pub struct Turn<'a> {
    home: &'a Workspace<'a>,
    pub local: Local<'a>,
    plan: Plan,
    found: Findings,
}

impl<'a> Turn<'a> {
    pub fn new(home: &'a Workspace<'a>) -> Self {
        let local = Local::new(home.order.key(), home.view);
        Self { home, local, plan: Plan::default(), found: Findings::of(home.order) }
    }

    /// Whether an order that has nothing yet could be built.
    pub fn check(&mut self) -> Result<(), Obstacle> {
        self.choose(None).and_then(|pin| self.permit(&pin.spec).map(drop))
    }

    fn status(&mut self) -> &mut ClusterOrderStatus {
        &mut self.found.status
    }

    /// The template to build from: the pinned one, unless there is none or the order asks for the present one.
    fn choose(&mut self, pinned: Option<&Pin>) -> Result<Pin, Obstacle> {
        let (order, view) = (self.home.order, self.home.view);
        let present = templates::resolve(&order.spec.template_id, &order.key().namespace, orders::tenant(order), view)
            .map(|template| Pin { revision: templates::revision(&template.spec), spec: template.spec.clone() });
        let newer = present.as_ref().ok().filter(|it| pinned.is_some_and(|pinned| pinned.revision != it.revision));
        self.status().available_template_revision = newer.map(|it| it.revision.clone());
        let asked = given(&order.spec.template_revision);
        if let Some(pinned) = pinned.filter(|pinned| asked.is_none_or(|asked| asked == pinned.revision)) {
            return Ok(pinned.clone());
        }
        let present = present?;
        if asked.is_some_and(|asked| asked != present.revision) {
            let message =
                format!("spec.templateRevision must be the template's present one, {}, or unset", present.revision);
            return Err(Obstacle::stalled("RevisionNotAvailable", message));
        }
        let nature = |pin: &Pin| (pin.spec.provider, templates::platform(&pin.spec).map(String::from));
        if pinned.is_some_and(|pinned| nature(pinned) != nature(&present)) {
            let message =
                "the template now has another provider or platform: unset spec.templateRevision, or order anew";
            return Err(Obstacle::stalled("RevisionNotAvailable", message));
        }
        Ok(present)
    }

    fn gate(&mut self, template: &ClusterTemplateSpec) -> Result<Option<Usable<'a>>, Obstacle> {
        let Some(provider) = template.provider else { return Ok(None) };
        let usable = account::gate(self.home, provider);
        let state = usable.as_ref().map_or_else(|refusal| refusal.state, |_| Some(CredentialUse::Ready));
        self.status().credential_state = state.or(self.found.status.credential_state);
        usable.map(Some).map_err(|refusal| refusal.obstacle)
    }

    fn permit(&mut self, template: &ClusterTemplateSpec) -> Result<(Wishes, Option<Usable<'a>>), Obstacle> {
        self.found.ignored = orders::ignored(self.home.order, template);
        let account = self.gate(template)?;
        let wishes = orders::wishes(self.home.order, template)?;
        if let Some(hosted) = Hosted::of(self.home, template) {
            self.found.pull_secret = Some(hosted.pull_secret(&wishes)?);
        }
        Ok((wishes, account))
    }

    pub fn build(&mut self) -> Result<(), Obstacle> {
        let home = self.home;
        let exists = home.namespace()?.is_some();
        let pinned = home.pin()?;
        let chosen = self.choose(pinned.as_ref());
        let permit = match (&chosen, &pinned) {
            (Ok(pin), _) => self.permit(&pin.spec),
            (Err(obstacle), Some(pinned)) => self.permit(&pinned.spec).and(Err(obstacle.clone())),
            (Err(obstacle), None) => Err(obstacle.clone()),
        };
        let pin = match (chosen, &permit, pinned) {
            (Ok(pin), Ok(_), _) | (_, _, Some(pin)) => pin,
            (_, _, None) => return permit.map(drop),
        };
        let builder = Builder::of(home, &pin.spec);
        let account = permit.as_ref().ok().and_then(|(_, account)| account.as_ref());
        let credential = account.map(|it| it.credential.key()).or(home.credential());
        let has_namespace = home.keep_namespace(credential.as_ref(), &mut self.local);
        if !exists {
            return has_namespace;
        }
        // Until then, absence means nothing. The status stands, so that a new leader does not rewrite it.
        if builder.kinds().iter().any(|kind| home.view.service(*kind) == Service::Unknown) {
            self.found.is_unsettled = true;
            return Ok(());
        }
        self.status().template_revision = Some(pin.revision.clone());
        teardown::release_infrastructure(home, &mut self.local);
        let prepared = has_namespace.and_then(|()| {
            let local = &mut self.local;
            let access = home.keep_access(&pin, &builder.kubeconfig().name, local);
            all([home.keep_pin(&pin, local), access, account::keep_copy(home, &pin.spec, local)])
        });
        self.found.workspace = Some(prepared.clone());
        let changed = match (&permit, &builder) {
            (Err(obstacle), _) => Err(obstacle.clone()),
            _ if prepared.is_err() => prepared,
            (Ok((wishes, _)), Builder::Hosted(hosted)) => hosted.keep(wishes, account, &mut self.local),
            (Ok((wishes, _)), Builder::Chart(chart)) => chart.keep(wishes, account, &mut self.local),
        };
        let settled = self.observe(&builder).settled.clone();
        let is_open = pin.spec.provider.is_none() || self.found.status.credential_state == Some(CredentialUse::Ready);
        self.join(&builder, &pin.spec, is_open);
        changed.and(settled)
    }

    /// A deletion can be held or stuck for long. Meanwhile rotations and changes of administrators still count.
    pub fn attend(&mut self) {
        let home = self.home;
        let (Ok(Some(namespace)), Ok(Some(pin))) = (home.namespace(), home.pin()) else { return };
        let builder = Builder::of(home, &pin.spec);
        if self.observe(&builder).exists {
            self.found.connection = Some(join::connection(home));
        }
        if !namespace.is_deleting() && self.local.acts.is_empty() {
            let access = home.keep_access(&pin, &builder.kubeconfig().name, &mut self.local);
            self.found.workspace = Some(all([access, account::keep_copy(home, &pin.spec, &mut self.local)]));
        }
    }

    fn observe(&mut self, builder: &Builder<'_>) -> &Reading {
        let reading = builder.read();
        self.status().kubeconfig_secret = Some(builder.kubeconfig()).filter(|_| reading.exists);
        self.found.hosted_cluster = match builder {
            Builder::Hosted(hosted) if !hosted.live.is_null() => hosted.name.clone(),
            _ => String::new(),
        };
        self.found.reading.insert(reading)
    }

    /// `is_open` says that the credential allows something new.
    fn join(&mut self, builder: &Builder<'_>, template: &ClusterTemplateSpec, is_open: bool) {
        let home = self.home;
        let (exists, answers) = self.found.reading.as_ref().map_or((false, false), |it| (it.exists, it.answers));
        let site = template.provider.map(|provider| site::read(provider, builder, home, template));
        let is_named_apart = template.helm_release.is_some() && template.provider.and_then(k0rdent_name).is_some();
        let cloud = site.clone().and_then(Result::ok).zip(orders::credential_ref(home.order)).filter(|_| is_open);
        let cloud =
            cloud.map(|(site, credential)| Cloud { credential, k0rdent_names: is_named_apart.then_some(true), site });
        let kept = match exists {
            // The cluster that is made in its place is another one, and enrols anew.
            false => {
                join::remove(home, &mut self.local);
                Ok(())
            }
            true if join::cluster(home).is_none() && !(answers && is_open) => Ok(()),
            true => join::keep(home, cloud, &mut self.local),
        };
        if exists && answers && is_open {
            (self.plan.install, self.plan.wake) = join::install(home, builder.kubeconfig(), template.provider);
        }
        let stalled = kept.err().filter(|obstacle| obstacle.severity == Severity::Stalled).map_or(Ok(()), Err);
        let connection = stalled.clone().and(join::connection(home));
        self.found.delivery = site.map(|site| match join::cluster(home) {
            Some(cluster) => stalled.and(site).and(join::relay(cluster, "CloudSecretsDelivered")),
            None => connection.clone(),
        });
        self.found.connection = Some(connection);
    }

    pub fn conclude(mut self, outcome: Result<(), Obstacle>) -> Plan {
        let (home, order) = (self.home, self.home.order);
        let old = order.status.clone().unwrap_or_default();
        let state = self.found.status.credential_state;
        if state != old.credential_state
            && let Some(meant) = orders::meant_credential(order, home.view)
        {
            let (result, message) = match &outcome {
                Err(obstacle) if state != Some(CredentialUse::Ready) => (Outcome::Refused, obstacle.message.clone()),
                _ => (Outcome::Committed, format!("it builds in the namespace {}", home.name)),
            };
            let mut record = by_controller(Action::Use, result, &order.key(), &meant, message);
            record.namespaces = vec![order.key().namespace];
            self.plan.records.push(record);
        }
        let Plan { write, notices, .. } = self.found.conclude(outcome, home);
        let records = if write.is_some() { self.plan.records } else { Vec::new() };
        Plan { write, notices, records, acts: self.local.acts, ..self.plan }
    }
}
