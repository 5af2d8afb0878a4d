//! `nave credential rotate`.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
};
use nave_cloud::Data;
use nave_common::{
    client::MANAGER,
    compare::merge_patch,
    process::{shutdown_signal, span},
};
use nave_crds::{
    Credential,
    cloud::{Endpoint, Provider},
    credential::{CredentialSpec, CredentialStatus, SecretName},
};
use serde_json::json;

use super::{
    import::Imported,
    material::{Accounts, Material, are_same},
    secrets::{self, Secrets, Written},
    state,
};
use crate::{
    api, moment,
    output::{self, DryRun, count},
};

pub const EXAMPLES: &str = "\
Make the new key first, rotate with --wait, and only then retire the old one. An account is replaced whole: a session
token, CA or namespace that the new one lacks is removed. Only vSphere's user name stays if you give none.

Examples:
  aws iam create-access-key | nave credential rotate aws-dev --from-file - --expires-at 90d --wait
  nave credential rotate vcenter -n nave-system --workload-password-file new.txt --wait
  nave credential rotate vcenter -n nave-system --expires-at 2031-06-30";

#[derive(clap::Args)]
pub struct Arguments {
    /// The Credential
    #[arg(value_parser = api::object_name)]
    name: String,
    /// When the material now stops working: a date (UTC), a time (RFC 3339), or a span such as 90d
    #[arg(long, value_name = "TIME", value_parser = moment::ahead)]
    expires_at: Option<Timestamp>,
    /// Remove the expiry date
    #[arg(long, conflicts_with = "expires_at")]
    no_expiry: bool,
    /// Wait until every cluster has confirmed the new material
    #[arg(long)]
    wait: bool,
    /// How long to wait
    #[arg(long, default_value = "5m", value_parser = span, value_name = "DURATION", requires = "wait")]
    timeout: Duration,
    #[command(flatten)]
    dry_run: DryRun,
    #[command(flatten)]
    material: Material,
}

pub async fn run(client: Client, arguments: Arguments) -> Result<()> {
    let Arguments { name, material, .. } = &arguments;
    let credentials = Api::<Credential>::default_namespaced(client.clone());
    let before = api::find(&credentials, name).await?;
    ensure!(
        !before.spec.is_granted_copy(),
        "{name} is a lead's credential that is granted here: only a lead can rotate it"
    );
    ensure!(
        before.spec.secret_ref.is_some() || !material.has_main(),
        "the main account of {name} is a Cluster API identity: change that identity or its Secret instead"
    );
    let accounts = material.read(Some(before.spec.provider), Some(&before.spec))?;
    let spec = new_spec(&before.spec, &accounts, &arguments)?;
    accounts.check(client.default_namespace(), &spec)?;
    let targets = [(&spec.secret_ref, &accounts.main), (&spec.workload_secret_ref, &accounts.workload)];
    let writes: Vec<_> =
        targets.iter().filter_map(|(to, account)| Some((&*to.as_ref()?.name, account.as_ref()?))).collect();
    check_sharing(&credentials, &before, &writes).await?;
    let secrets = Secrets::of(&client, name);
    check_accounts_differ(&secrets, &before, &spec, &writes).await?;
    if let Some(syntax) = arguments.dry_run.syntax() {
        writes.iter().for_each(|(secret, _)| output::note(format!("This would write the Secret {secret}.")));
        let mut after = Credential::new(name, spec.clone());
        after.metadata.namespace = before.namespace();
        return output::print(&syntax.render(&after)?);
    }

    let interrupted = shutdown_signal()?;
    let mut rotation = Rotation { credentials: &credentials, secrets, before: &before, spec: &spec };
    // Clusters may have a write before it could be undone, so a refusal must come before the first of several writes.
    if writes.len() + usize::from(spec != before.spec) > 1 {
        rotation.secrets.is_dry_run = true;
        rotation.write(&writes, &mut Vec::new()).await?;
        rotation.secrets.is_dry_run = false;
    }
    let mut written = Vec::new();
    if let Err(error) = rotation.write(&writes, &mut written).await {
        written.retain(|secret| secret.made.is_some() && !secrets::names(&before, &secret.name));
        rotation.secrets.take_back(&written).await;
        return Err(error);
    }
    if arguments.wait {
        let waiting = interrupted.run_until_cancelled(wait(&credentials, &before, &written, arguments.timeout));
        return waiting.await.context("stopped waiting: keep the old password for now")?;
    }
    if !written.is_empty() {
        let namespace = client.default_namespace();
        output::note(format!(
            "Keep the old password until `nave credential usage {name} -n {namespace}` shows no cluster behind."
        ));
    }
    Ok(())
}

fn new_spec(old: &CredentialSpec, accounts: &Accounts, arguments: &Arguments) -> Result<CredentialSpec> {
    let mut spec = old.clone();
    arguments.material.adjust(&mut spec.endpoint);
    if accounts.workload.is_some() && old.workload_secret_ref.is_none() {
        spec.workload_secret_ref = Some(SecretName { name: secrets::workload_name(&arguments.name) });
        if spec.deliver_primary.take() == Some(true) {
            output::note("Clusters get the workload account in place of the main one, which they have seen.");
        }
    }
    let subscription = |endpoint: &Endpoint| endpoint.azure.as_ref()?.subscription_id.clone();
    let mut named = accounts.each().filter_map(|account| subscription(&account.endpoint));
    if let Some(other) = named.find(|named| subscription(&spec.endpoint).as_ref() != Some(named)) {
        output::warn(format!(
            "the file names the subscription {other}, but only --subscription changes the credential's"
        ));
    }
    let (given, is_dated) = (accounts.each().count(), arguments.no_expiry || arguments.expires_at.is_some());
    ensure!(
        given > 0 || is_dated || spec != *old,
        "there is nothing to change: give new material, such as --from-file or --password-file, or --expires-at"
    );
    let stated = accounts.each().filter_map(|account| account.expires_at).min();
    // The old date may be that of an account that stays.
    let is_superseded = is_dated || stated.is_some() && given == spec.secret_names().count();
    let kept = old.expires_at.as_ref().map(|end| end.0).filter(|_| !is_superseded);
    if let Some(end) = kept.filter(|_| given > 0) {
        let (now, advice) = (Timestamp::now(), "give --expires-at or --no-expiry");
        ensure!(end > now, "its expiry date is {}, so it would stay Expired: {advice}", moment::describe(end, now));
        output::note(format!(
            "Its expiry date stays {}. If that was the old material's, {advice}.",
            moment::describe(end, now)
        ));
    }
    spec.expires_at =
        [kept, stated, arguments.expires_at].into_iter().flatten().min().filter(|_| !arguments.no_expiry).map(Time);
    Ok(spec)
}

/// A file given with the wrong flag would hand the main account to clusters.
async fn check_accounts_differ(
    secrets: &Secrets,
    before: &Credential,
    spec: &CredentialSpec,
    writes: &[(&str, &Imported)],
) -> Result<()> {
    let (Some(main), Some(workload), [_, ..]) = (&spec.secret_ref, &spec.workload_secret_ref, writes) else {
        return Ok(());
    };
    let afterwards = async |name: &str| {
        let given = writes.iter().find(|(secret, _)| *secret == name).map(|(_, account)| account.data.clone());
        // vSphere's user name may stay.
        let stays = secrets::names(before, name) && (given.is_none() || spec.provider == Provider::Vsphere);
        let stored = if stays { secrets.read(name).await? } else { Data::new() };
        anyhow::Ok(Data::from_iter(stored.into_iter().chain(given.unwrap_or_default())))
    };
    ensure!(
        !are_same(spec, &afterwards(&main.name).await?, &afterwards(&workload.name).await?),
        "both accounts would be the same, so clusters would get the main one: the flags that begin with --workload- \
         take the narrower account, and the others the main one"
    );
    Ok(())
}

/// A Secret that was made by hand can serve more than one account.
async fn check_sharing(credentials: &Api<Credential>, own: &Credential, writes: &[(&str, &Imported)]) -> Result<()> {
    let all = api::list_if_allowed(credentials, Default::default()).await?.unwrap_or_default();
    for other in all.iter().filter(|other| other.uid() != own.uid()) {
        for (secret, _) in writes.iter().filter(|(secret, _)| secrets::names(other, secret)) {
            let name = other.name_any();
            ensure!(
                other.spec.endpoint.openstack == own.spec.endpoint.openstack,
                "the credential {name} uses another cloud of the Secret {secret}, which would be lost: \
                 give each its own Secret"
            );
            output::warn(format!("the credential {name} names the Secret {secret} too: check its usage as well"));
        }
    }
    Ok(())
}

struct Rotation<'a> {
    credentials: &'a Api<Credential>,
    secrets: Secrets,
    before: &'a Credential,
    spec: &'a CredentialSpec,
}

impl Rotation<'_> {
    async fn write(&self, writes: &[(&str, &Imported)], written: &mut Vec<Written>) -> Result<()> {
        let (name, is_dry_run) = (self.before.name_any(), self.secrets.is_dry_run);
        let say = |line: String| (!is_dry_run).then(|| output::say(line));
        for (secret, Imported { data, .. }) in writes {
            let replaced = match secrets::names(self.before, secret) {
                true => self.secrets.replace(secret, self.spec.provider, data).await?,
                false => None,
            };
            let is_whole = self.spec.endpoint.vsphere.is_none() || data.contains_key("username");
            written.push(match replaced {
                Some(replaced) => replaced,
                None if is_whole => self.secrets.create(secret, data).await?,
                None => bail!("the Secret {secret} is gone, and its user name with it: give that too"),
            });
            say(format!("Wrote the Secret {secret}."));
        }
        let noted = secrets::made_for(self.before);
        let made = secrets::note_of(noted, written).filter(|_| written.iter().any(|secret| secret.made.is_some()));
        if made.is_some() || *self.spec != self.before.spec {
            // Only what differs, and no resourceVersion: the controller is writing status because of the Secrets.
            let spec = merge_patch(&json!(self.before.spec), &json!(self.spec));
            let mut patch = json!({"metadata": {"uid": self.before.uid()}, "spec": spec});
            made.into_iter().for_each(|made| patch["metadata"]["annotations"] = json!({secrets::MADE: made}));
            let params = PatchParams { dry_run: is_dry_run, field_manager: Some(MANAGER.into()), ..Default::default() };
            let patched = self.credentials.patch(&name, &params, &Patch::Merge(patch)).await;
            patched.with_context(|| format!("cannot change the credential {name}"))?;
            say(format!("Updated the credential {name}."));
        }
        Ok(())
    }
}

async fn wait(credentials: &Api<Credential>, before: &Credential, written: &[Written], limit: Duration) -> Result<()> {
    let name = before.name_any();
    let mut awaited = String::from("the hub's controller to read it");
    let mut fault = None;
    let outcome = api::watch(credentials, &name, limit, |credential| {
        let Some(credential) = credential.filter(|credential| credential.uid() == before.uid()) else {
            return Some(Err("it has been deleted".to_owned()));
        };
        fault = credential
            .status
            .as_ref()
            .filter(|status| state::is_invalid(status))
            .map(|status| state::message(status).to_owned());
        let status = state::current(&credential, written)?;
        if let Some(fault) = &fault {
            return Some(Err(format!("it is Invalid: {fault}")));
        }
        let Some(behind) = state::behind(status) else { return Some(Ok(status.clone())) };
        if behind != awaited {
            output::note(format!("Waiting for {behind}"));
            awaited = behind;
        }
        None
    });
    match outcome.await? {
        Some(Ok(status)) => conclude(before, &status, !written.is_empty()),
        Some(Err(reason)) => bail!("keep the old password of {name}: {reason}"),
        None => {
            let fault = fault.map(|fault| format!(" (it is Invalid: {fault})")).unwrap_or_default();
            bail!(
                "keep the old password of {name}: the change is stored, but the time ran out waiting for {awaited}{fault}"
            )
        }
    }
    Ok(())
}

fn conclude(before: &Credential, status: &CredentialStatus, has_new_material: bool) {
    let (name, revision) = (before.name_any(), status.revision.unwrap_or_default());
    output::say(format!("{name} is {}.", state::summary(status)));
    let holders = match status.cluster_count.unwrap_or_default() {
        0 => "no cluster holds it".into(),
        number => format!("is held by {}, with none behind", count(number, "cluster")),
    };
    output::say(format!("It is at revision {revision}, and {holders}."));
    match state::current(before, &[]).and_then(|status| status.revision) == status.revision {
        _ if !has_new_material => {}
        true => output::say("That is the material that it had already. Any password from before it can go."),
        false => output::say("The old password can go."),
    }
}
