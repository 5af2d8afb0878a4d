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
use crate::key::Kind;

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
            self.found.pull_secrets.push(hosted.pull_secret(&wishes)?);
        }
        Ok((wishes, account))
    }

    pub fn build(&mut self) -> Result<(), Obstacle> {
        let home = self.home;
        let exists = home.namespace()?.is_some();
        if !exists {
            join::was_never_there(home)?;
        }
        let pinned = home.pin()?;
        let mut chosen = self.choose(pinned.as_ref());
        if exists && pinned.is_none() {
            chosen = chosen.and_then(|present| self.may_pin_anew(present));
        }
        let earlier_revision = pinned.as_ref().map(|pin| pin.revision.clone());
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
        if self.is_unsettled(&builder.kinds()) {
            return Ok(());
        }
        teardown::release_infrastructure(home, &mut self.local);
        // The pin moves only once the provider has taken the new revision, so that a refused one can be taken back.
        let staying = earlier_revision.filter(|earlier| *earlier != pin.revision);
        let prepared = has_namespace.and_then(|()| {
            let local = &mut self.local;
            let access = home.keep_access(&pin, &builder.kubeconfig().name, local);
            let pinning = if staying.is_some() { Ok(()) } else { home.keep_pin(&pin, local) };
            all([pinning, access, account::keep_copy(home, &pin.spec, local)])
        });
        self.found.workspace = Some(prepared.clone());
        let is_there = self.observe(&builder).exists;
        let mut changed = match (&permit, &builder) {
            _ if !is_there && join::was_never_there(home).is_err() => join::was_never_there(home),
            (Err(obstacle), _) => Err(obstacle.clone()),
            _ if prepared.is_err() => prepared,
            (Ok((wishes, _)), Builder::Hosted(hosted)) => hosted.keep(wishes, account, &mut self.local),
            (Ok((wishes, _)), Builder::Chart(chart)) => chart.keep(wishes, account, &mut self.local),
        };
        if staying.is_some() {
            changed = changed.and_then(|()| home.keep_pin(&pin, &mut self.local));
        }
        self.status().template_revision = staying.or(Some(pin.revision.clone()));
        let settled = self.found.reading.as_ref().map_or(Ok(()), |reading| reading.settled.clone());
        let is_open = pin.spec.provider.is_none() || self.found.status.credential_state == Some(CredentialUse::Ready);
        self.join(&builder, &pin.spec, is_open);
        changed.and(settled)
    }

    /// Until its kinds are listed, absence means nothing. The status stands, so that a new leader does not rewrite it.
    fn is_unsettled(&mut self, kinds: &[Kind]) -> bool {
        self.found.is_unsettled |= kinds.iter().any(|kind| self.home.view.service(*kind) == Service::Unknown);
        self.found.is_unsettled
    }

    /// A cluster that has lost its copy of the template must not move to another revision unasked.
    fn may_pin_anew(&mut self, present: Pin) -> Result<Pin, Obstacle> {
        let (home, roots) = (self.home, [Kind::HostedCluster, Kind::HelmRelease]);
        let is_built = self.is_unsettled(&roots) || roots.iter().any(|kind| home.all(*kind).next().is_some());
        let known = [given(&home.order.spec.template_revision), self.found.status.template_revision.as_deref()];
        if is_built && !known.contains(&Some(&present.revision)) {
            let message = format!(
                "the Secret {}/nave-template is missing, and the template may have changed since: restore it, or set \
                 spec.templateRevision to {} to take the template as it is now",
                home.name, present.revision
            );
            return Err(Obstacle::stalled("TemplateCopyLost", message));
        }
        Ok(present)
    }

    /// A deletion can be held or stuck for long. Meanwhile rotations and changes of administrators still count.
    pub fn attend(&mut self) {
        let home = self.home;
        let (Ok(Some(namespace)), Ok(Some(pin))) = (home.namespace(), home.pin()) else { return };
        let builder = Builder::of(home, &pin.spec);
        if self.is_unsettled(&builder.kinds()) {
            return;
        }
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
        if let Builder::Hosted(hosted) = builder {
            self.found.pull_secrets.extend(hosted.stored_pull_secret());
        }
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
            // The cluster that is made in its place is another one, and needs its own installation.
            false => join::was_never_there(home).map(|()| join::remove(home, &mut self.local)),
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
