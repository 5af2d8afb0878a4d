//! `nave credential grant`.

mod plan;
mod selector;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use k8s_openapi::{api::core::v1::Namespace, apimachinery::pkg::apis::meta::v1::LabelSelector};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions},
};
use nave_common::{client::MANAGER, compare::merge_patch};
use nave_crds::{
    AccessGrant, Credential, Tenant,
    credential::{LEADS_NAMESPACE, selecting},
};
use serde_json::json;

use self::plan::{Change, Granting, Request};
use super::state;
use crate::{
    api,
    output::{self, DryRun, List, Syntax, Table, count},
};

/// Each lost race means that somebody else's change went through.
const ATTEMPTS: usize = 20;

pub const EXAMPLES: &str = "\
The credential is the one in nave-system, whatever -n says. Earlier namespaces keep their access. A grant is changed
only if nobody else gains or loses anything by that. A withdrawal does what it can, and fails if access remains.

Examples:
  nave credential grant vcenter --to-namespace team-a team-b
  nave credential grant vcenter --selector 'env in (dev,test)'
  nave credential grant vcenter --to-namespace shared --tenant acme
  nave credential grant vcenter --to-namespace team-b --withdraw";

#[derive(clap::Args)]
pub struct Arguments {
    /// The Credential in nave-system
    #[arg(value_name = "NAME", value_parser = api::object_name)]
    credential: String,
    /// The namespaces, by name
    #[arg(long, num_args = 1.., value_delimiter = ',', value_name = "NAMESPACE", value_parser = api::object_name)]
    to_namespace: Vec<String>,
    /// The namespaces that have these labels, now or later
    #[arg(short = 'l', long, value_parser = selector::read)]
    selector: Option<LabelSelector>,
    /// Only these Tenants in those namespaces
    #[arg(long, num_args = 1.., value_delimiter = ',', value_parser = api::object_name)]
    tenant: Vec<String>,
    /// The AccessGrant to make or change [default: one named after the credential; to withdraw, any]
    #[arg(long, value_name = "GRANT", value_parser = api::object_name)]
    name: Option<String>,
    /// Take the access away, which removes what clusters got through it. With --name alone, all of that grant's
    #[arg(long)]
    withdraw: bool,
    #[command(flatten)]
    dry_run: DryRun,
}

pub async fn run(client: Client, arguments: Arguments) -> Result<()> {
    let Arguments { credential, to_namespace, selector, tenant, name, withdraw, dry_run } = arguments;
    let has_place = !to_namespace.is_empty() || selector.is_some();
    ensure!(has_place || withdraw && name.is_some(), "say whom it concerns, with --to-namespace or --selector");
    let tenants = Some(BTreeSet::from_iter(tenant)).filter(|tenants| !tenants.is_empty());
    let request = Request { credential, namespaces: BTreeSet::from_iter(to_namespace), selector, tenants, grant: name };
    let grants = Api::<AccessGrant>::all(client.clone());
    if !withdraw {
        api::find(&Api::<Credential>::namespaced(client.clone(), LEADS_NAMESPACE), &request.credential).await?;
    }
    let mut attempts = 0;
    let [before, after] = loop {
        attempts += 1;
        match attempt(&grants, &request, withdraw, dry_run.syntax()).await {
            Err(error) if matches!(api::code(&error), Some(404 | 409)) && attempts < ATTEMPTS => {}
            result => break result?,
        }
    };
    let namespaces = api::list_if_allowed(&Api::<Namespace>::all(client.clone()), Default::default()).await?;
    let labels = namespaces.map(|all| all.iter().map(|one| (one.name_any(), one.labels().clone())).collect());
    let request = request.spelled_out(&before);
    let advice = advice(&request, withdraw, &after, labels.as_ref());
    advice.iter().for_each(output::warn);
    if withdraw {
        ensure!(advice.is_empty(), "{} is not wholly withdrawn from {}", request.credential, whom(&request));
        return Ok(());
    }
    let selected = selected(&request.selector, labels.as_ref());
    if request.selector.is_some() {
        describe_selector(&request, labels.is_some().then_some(&selected));
    }
    match &request.tenants {
        Some(tenants) => look_for(client, tenants, &(&request.namespaces | &selected)).await,
        None => Ok(()),
    }
}

/// The grants that list a credential. None if it is not a lead's, or the user may not see them.
pub async fn listing(client: &Client, namespace: &str, name: &str) -> Result<Option<Vec<AccessGrant>>> {
    if namespace != LEADS_NAMESPACE {
        return Ok(None);
    }
    let all = api::list_if_allowed(&Api::<AccessGrant>::all(client.clone()), Default::default()).await?;
    Ok(all.map(|all| all.into_iter().filter(|grant| grant.spec.credentials.contains(name)).collect()))
}

fn describe_selector(request: &Request, selected: Option<&BTreeSet<String>>) {
    output::note(match selected {
        None => "You may not list namespaces: `kubectl get accessgrants` shows how many the selector covers.".into(),
        Some(none) if none.is_empty() => "The selector covers no namespace now.".into(),
        Some(all) => format!("The selector covers {} now: {}.", count(all.len() as i64, "namespace"), some(all, 5)),
    });
    if selecting(request.selector.as_ref())(&BTreeMap::new()) {
        output::warn(
            "the selector matches every namespace without labels, such as kube-system and any new one: to narrow it, \
             withdraw it and add a label that they must have, as in 'env,env!=prod'",
        );
    }
}

async fn look_for(client: Client, tenants: &BTreeSet<String>, namespaces: &BTreeSet<String>) -> Result<()> {
    let Some(all) = api::list_if_allowed(&Api::<Tenant>::all(client), Default::default()).await? else {
        output::warn("you may not list Tenants, so the names after --tenant are not checked");
        return Ok(());
    };
    for tenant in tenants {
        let homes = all.iter().filter(|one| one.name_any() == *tenant).filter_map(Tenant::namespace).collect();
        let lacking = some(namespaces.difference(&homes), 10);
        if !lacking.is_empty() {
            output::warn(format!("there is no Tenant {tenant} in {lacking} yet: it is covered once somebody makes it"));
        }
    }
    Ok(())
}

/// Gives the grants as they were, and as they then are.
async fn attempt(
    grants: &Api<AccessGrant>,
    request: &Request,
    withdraw: bool,
    dry_run: Option<Syntax>,
) -> Result<[Vec<AccessGrant>; 2]> {
    let (name, whom) = (&request.credential, whom(request));
    let before = api::list(grants, Default::default()).await.context("cannot list the grants")?;
    let (changes, otherwise) = match withdraw {
        true => (request.withdraw(&before), format!("No grant of {name} to {whom} was changed.")),
        false => match request.grant(&before)? {
            Granting::Already(grant) => (Vec::new(), format!("The grant {grant} gives {name} to {whom} already.")),
            Granting::By(change) => (vec![*change], String::new()),
        },
    };
    match dry_run {
        Some(syntax) => preview(&changes, syntax)?,
        None => {
            for change in &changes {
                let done = apply(grants, &before, change).await?;
                output::say(match withdraw {
                    true => format!("{done}, to withdraw {name} from {whom}."),
                    false => format!("{done}, which gives {name} to {whom}."),
                });
            }
        }
    }
    if changes.is_empty() {
        if dry_run.is_some() { output::note(otherwise) } else { output::say(otherwise) }
    }
    let after = plan::after(&before, &changes);
    Ok([before, after])
}

fn preview(changes: &[Change], syntax: Syntax) -> Result<()> {
    let mut manifests = Vec::new();
    for change in changes {
        match change {
            Change::Delete(grant) => output::note(format!("This would delete the grant {}.", grant.name_any())),
            Change::Create(grant) | Change::Update(grant) => {
                manifests.push(AccessGrant::new(&grant.name_any(), grant.spec.clone()))
            }
        }
    }
    output::print(&match &manifests[..] {
        [] => String::new(),
        [only] => syntax.render(only)?,
        several => List::whole(syntax, several)?,
    })
}

/// Fails with a conflict if the grant is no longer as it was planned from.
async fn apply(grants: &Api<AccessGrant>, before: &[AccessGrant], change: &Change) -> Result<String> {
    let (Change::Create(grant) | Change::Update(grant) | Change::Delete(grant)) = change;
    let (name, field_manager) = (grant.name_any(), Some(MANAGER.to_owned()));
    let (verb, done, outcome) = match change {
        Change::Create(_) => (
            "create",
            "Created",
            grants.create(&PostParams { field_manager, ..Default::default() }, grant).await.map(drop),
        ),
        Change::Update(_) => {
            let old = before.iter().find(|old| old.name_any() == name).map(|old| &old.spec);
            let spec = merge_patch(&json!(old), &json!(grant.spec));
            let patch = Patch::Merge(json!({"metadata": {"resourceVersion": grant.resource_version()}, "spec": spec}));
            (
                "change",
                "Changed",
                grants.patch(&name, &PatchParams { field_manager, ..Default::default() }, &patch).await.map(drop),
            )
        }
        Change::Delete(_) => {
            let unchanged = Preconditions { resource_version: grant.resource_version(), uid: grant.uid() };
            (
                "delete",
                "Deleted",
                grants.delete(&name, &DeleteParams::default().preconditions(unchanged)).await.map(drop),
            )
        }
    };
    outcome.with_context(|| format!("cannot {verb} the grant {name}"))?;
    Ok(format!("{done} the grant {name}"))
}

fn whom(request: &Request) -> String {
    let selected = request.selector.as_ref().map(|labels| format!("namespaces with {}", selector::show(Some(labels))));
    let places = some(request.namespaces.iter().chain(&selected), 10);
    let places = if places.is_empty() { "its namespaces".into() } else { places };
    match &request.tenants {
        Some(tenants) => format!("tenant {} in {places}", some(tenants, 10)),
        None => places,
    }
}

/// The first few, and how many more.
fn some<'a>(names: impl IntoIterator<Item = &'a String>, limit: usize) -> String {
    let names: Vec<&str> = names.into_iter().map(String::as_str).collect();
    match names.split_at_checked(limit) {
        Some((first, rest)) if !rest.is_empty() => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// Each namespace's labels.
type Labels = BTreeMap<String, BTreeMap<String, String>>;

fn selected(by: &Option<LabelSelector>, labels: Option<&Labels>) -> BTreeSet<String> {
    let selects = selecting(by.as_ref());
    labels.into_iter().flatten().filter(|(_, labels)| selects(labels)).map(|(name, _)| name.clone()).collect()
}

/// Where access is not what the user will now believe. Without `labels`, the user may not list namespaces.
fn advice(request: &Request, withdraw: bool, grants: &[AccessGrant], labels: Option<&Labels>) -> Vec<String> {
    let name = &request.credential;
    let asked = &request.namespaces | &selected(&request.selector, labels);
    let mut lines = Vec::new();
    if let Some(labels) = labels.filter(|_| !withdraw) {
        let missing = some(request.namespaces.iter().filter(|namespace| !labels.contains_key(*namespace)), 10);
        lines.extend(
            (!missing.is_empty()).then(|| format!("there is no namespace {missing} yet: whoever makes it gets {name}")),
        );
    }
    let is_beyond = |grant: &&AccessGrant| match withdraw {
        true => request.meets_tenants_of(&grant.spec),
        false => request.tenants.is_some() && grant.spec.tenants.is_none(),
    };
    for grant in grants.iter().filter(|grant| grant.spec.credentials.contains(name)).filter(is_beyond) {
        let (spec, own, by) = (&grant.spec, grant.name_any(), selector::show(grant.spec.namespace_selector.as_ref()));
        let covered = &spec.namespaces | &selected(&spec.namespace_selector, labels);
        let is_everywhere = request.namespaces.is_empty() && request.selector.is_none();
        let shared = if is_everywhere { some(&covered, 10) } else { some(covered.intersection(&asked), 10) };
        let whom = if withdraw { "" } else { "every tenant in " };
        if !shared.is_empty() {
            lines.push(format!(
                "the grant {own} still gives {name} to {whom}{shared}: to end that, `kubectl edit accessgrant {own}`"
            ));
        } else if !by.is_empty()
            && (labels.is_none() || is_everywhere || by == selector::show(request.selector.as_ref()))
        {
            lines.push(format!("the grant {own} still gives {name} to {whom}namespaces with {by}"));
        } else if labels.is_none() && request.selector.is_some() && !covered.is_empty() {
            lines.push(format!(
                "the grant {own} still gives {name} to {whom}{}, whatever their labels",
                some(&covered, 10)
            ));
        }
    }
    lines
}

pub fn table(grants: &[AccessGrant], is_wide: bool) -> String {
    let mut table =
        Table::new(&["GRANT", "NAMESPACES", "SELECTOR", "TENANTS", "COVERS"].map(|heading| (heading, true)));
    let limit = if is_wide { usize::MAX } else { 4 };
    for grant in grants {
        let tenants = match &grant.spec.tenants {
            None => "(all)".into(),
            Some(tenants) if tenants.is_empty() => "(none)".into(),
            Some(tenants) => some(tenants, limit),
        };
        table.add([
            grant.name_any(),
            some(&grant.spec.namespaces, limit),
            selector::show(grant.spec.namespace_selector.as_ref()),
            tenants,
            state::word(grant.status.as_ref().and_then(|status| status.namespace_count)),
        ]);
    }
    table.take()
}
