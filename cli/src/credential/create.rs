//! `nave credential create`.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use kube::{Api, Client, ResourceExt, api::PostParams};
use nave_common::{
    client::{MANAGER, refusal_code},
    process::shutdown_signal,
};
use nave_crds::{
    Credential,
    cloud::Provider,
    credential::{CredentialSpec, IdentityRef, LEADS_NAMESPACE, SecretName},
};
use serde_json::json;

use super::{
    grant,
    material::{Accounts, Material, are_same},
    secrets::{self, Secrets, Written},
    state,
};
use crate::{
    api, moment,
    output::{self, DryRun},
};

/// How long a command waits for the controller's first word.
pub const BRIEFLY: Duration = Duration::from_secs(15);

pub const EXAMPLES: &str = "\
A lead keeps credentials in nave-system, which takes a RoleBinding there to nave-platform-lead, and grants them.
An engineer keeps them in their own namespace.

Examples:
  nave credential create aws-dev --from-file ~/.aws/credentials --profile dev --expires-at 90d
  az ad sp create-for-rbac --json-auth | nave credential create azure --from-file -
  nave credential create stack -n nave-system --from-file clouds.yaml --cloud admin \\
      --workload-from-file clouds.yaml --workload-cloud storage
  nave credential create vcenter -n nave-system --server vcenter.example.com \\
      --username admin@vsphere.local --password-file admin.txt --deliver-primary
  nave credential create aws-prod -n nave-system --identity AWSClusterRoleIdentity/prod";

#[derive(clap::Args)]
pub struct Arguments {
    /// The Credential. Its Secrets are named NAME and NAME-workload
    #[arg(value_parser = api::object_name)]
    name: String,
    /// The cloud [default: the one that the file is for]
    #[arg(long, value_parser = PossibleValuesParser::new(Provider::ALL.map(Provider::name))
        .try_map(|name| serde_json::from_value::<Provider>(json!(name))))]
    provider: Option<Provider>,
    /// In place of a main account, and only in nave-system: a Cluster API identity that exists
    #[arg(long, value_name = "KIND/[NAMESPACE/]NAME", value_parser = identity)]
    #[arg(conflicts_with_all = ["from_file", "username", "password_file"])]
    identity: Option<IdentityRef>,
    /// Give clusters the main account, which their administrators can then read
    #[arg(long, conflicts_with_all = ["workload_from_file", "workload_username", "workload_password_file"])]
    deliver_primary: bool,
    /// Give clusters nothing. Outside nave-system they otherwise get the main account, if there is no other
    #[arg(long, conflicts_with_all = ["deliver_primary", "workload_from_file", "workload_username", "workload_password_file"])]
    no_delivery: bool,
    /// When the material stops working: a date (UTC), a time (RFC 3339), or a span such as 90d
    #[arg(long, value_name = "TIME", value_parser = moment::ahead)]
    expires_at: Option<Timestamp>,
    /// A note for people. A grant does not show it
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    #[command(flatten)]
    dry_run: DryRun,
    #[command(flatten)]
    material: Material,
}

fn identity(text: &str) -> Result<IdentityRef> {
    let (kind, namespace, name) = match text.split('/').collect::<Vec<_>>()[..] {
        [kind, name] => (kind, None, name),
        [kind, namespace, name] => (kind, Some(namespace), name),
        _ => bail!("it must be like AWSClusterRoleIdentity/prod"),
    };
    let namespace = namespace.map(api::object_name).transpose()?;
    Ok(serde_json::from_value(json!({"kind": kind, "namespace": namespace, "name": api::object_name(name)?}))?)
}

pub async fn run(client: Client, arguments: Arguments) -> Result<()> {
    let (name, namespace) = (&arguments.name, client.default_namespace());
    let (spec, accounts) = describe(namespace, &arguments)?;
    let mut credential = Credential::new(name, spec);
    credential.metadata.namespace = Some(namespace.into());
    if let Some(syntax) = arguments.dry_run.syntax() {
        advise(&credential);
        return output::print(&syntax.render(&credential)?);
    }

    let credentials = Api::<Credential>::default_namespaced(client.clone());
    granted_copy(&credentials, name).await?;
    let grants = grant::listing(&client, namespace, name).await?;
    // From here on Ctrl-C waits for the writes, or it could leave a Secret without its Credential.
    let interrupted = shutdown_signal()?;
    let (secrets, mut written) = (Secrets::of(&client, name), Vec::new());
    let outcome = async {
        for (secret, account) in credential.spec.secret_names().zip(accounts.each()) {
            written.push(secrets.create(secret, &account.data).await?);
        }
        store(&credentials, &credential, &written).await
    };
    if let Err(error) = outcome.await {
        secrets.take_back(&written).await;
        return Err(error);
    }
    output::say(format!("Created the {} credential {name} in {namespace}.", credential.spec.provider));
    advise(&credential);
    for grant in grants.iter().flatten().map(ResourceExt::name_any) {
        output::warn(format!(
            "the grant {grant} lists this name, so it is granted at once: \
             `nave credential grant {name} --name {grant} --withdraw` ends that"
        ));
    }
    interrupted
        .run_until_cancelled(report(&credentials, name, &written))
        .await
        .context("stopped waiting for its state")?
}

fn describe(namespace: &str, arguments: &Arguments) -> Result<(CredentialSpec, Accounts)> {
    let Arguments { name, provider, identity, material, .. } = arguments;
    ensure!(
        material.has_main() || identity.is_some(),
        "give the account with --from-file, or for vsphere with --server, --username and --password-file"
    );
    let implied = identity.as_ref().map(|identity| identity.kind.provider());
    if let Some((provider, implied)) = provider.zip(implied) {
        ensure!(provider == implied, "that kind of identity is for {implied}, not for {provider}");
    }
    let accounts = material.read(provider.or(implied), None)?;
    let mut endpoint = accounts.each().next().map(|account| account.endpoint.clone()).unwrap_or_default();
    material.adjust(&mut endpoint);
    endpoint.azure.take_if(|azure| *azure == Default::default());
    let stated = accounts.each().filter_map(|account| account.expires_at);
    let spec = CredentialSpec {
        provider: accounts.provider,
        description: arguments.description.clone(),
        secret_ref: accounts.main.as_ref().map(|_| SecretName { name: name.clone() }),
        identity_ref: identity.clone(),
        workload_secret_ref: accounts.workload.as_ref().map(|_| SecretName { name: secrets::workload_name(name) }),
        deliver_primary: (arguments.deliver_primary || arguments.no_delivery).then_some(arguments.deliver_primary),
        expires_at: stated.chain(arguments.expires_at).min().map(Time),
        endpoint,
    };
    if let (Some(main), Some(workload)) = (&accounts.main, &accounts.workload) {
        ensure!(
            !are_same(&spec, &main.data, &workload.data),
            "both accounts are the same: give clusters a narrower one, or the main one with --deliver-primary"
        );
    }
    accounts.check(namespace, &spec)?;
    Ok((spec, accounts))
}

/// The sign of a grant that has this name. Anything else of that name is in the way.
async fn granted_copy(credentials: &Api<Credential>, name: &str) -> Result<Option<Credential>> {
    // Unlike a get, a list tells a free name from a cluster that is no hub, and must be sent no Secret.
    let existing = api::list(credentials, api::named(name)).await?.pop();
    ensure!(
        existing.as_ref().is_none_or(|existing| existing.spec.is_granted_copy()),
        "the credential {name} exists already: `nave credential rotate` replaces its material"
    );
    Ok(existing)
}

async fn store(credentials: &Api<Credential>, credential: &Credential, written: &[Written]) -> Result<()> {
    let (name, made) = (credential.name_any(), secrets::note_of(Default::default(), written));
    let params = PostParams { field_manager: Some(MANAGER.into()), ..Default::default() };
    let mut attempts = 0;
    loop {
        let copy = granted_copy(credentials, &name).await?;
        let mut own = credential.clone();
        own.metadata = copy.as_ref().map_or(own.metadata, |copy| copy.metadata.clone());
        own.annotations_mut().extend(made.clone().map(|made| (secrets::MADE.into(), made)));
        let stored = match copy {
            Some(_) => credentials.replace(&name, &params, &own).await,
            None => credentials.create(&params, &own).await,
        };
        let Err(error) = stored else { return Ok(()) };
        attempts += 1;
        // The controller has just made, changed or removed the sign of a grant.
        if matches!(refusal_code(&error), Some(404 | 409)) && attempts < 5 {
            continue;
        }
        // Only the answer may have been lost, and then its Secrets must stay.
        let is_ours = |found: Credential| made.is_some() && found.annotations().get(secrets::MADE) == made.as_ref();
        if matches!(refusal_code(&error), None | Some(504)) && credentials.get(&name).await.is_ok_and(is_ours) {
            return Ok(());
        }
        return Err(error).context(format!("cannot create the credential {name}"));
    }
}

fn advise(credential: &Credential) {
    let spec = &credential.spec;
    let is_leads = credential.metadata.namespace.as_deref() == Some(LEADS_NAMESPACE);
    if is_leads && spec.workload_secret_ref.is_none() && spec.deliver_primary.is_none() {
        let flags = match spec.provider {
            Provider::Vsphere => "--workload-username USER --workload-password-file FILE",
            _ => "--workload-from-file FILE",
        };
        output::note(format!(
            "Clusters get nothing from it for CCM and CSI: it has no workload account, and no --deliver-primary. \
             To add one: nave credential rotate {} -n {LEADS_NAMESPACE} {flags}",
            credential.name_any()
        ));
    }
    if spec.provider == Provider::Azure
        && spec.endpoint.azure.as_ref().is_none_or(|azure| azure.subscription_id.is_none())
    {
        output::note("It names no subscription (--subscription), so each cluster must name its own.");
    }
}

async fn report(credentials: &Api<Credential>, name: &str, written: &[Written]) -> Result<()> {
    let mut last = None;
    let status = api::watch(credentials, name, BRIEFLY, |credential| {
        let credential = credential?;
        last = state::current(&credential, &[]).cloned();
        state::current(&credential, written).cloned()
    });
    match status.await?.or(last.filter(state::is_invalid)) {
        Some(status) if state::is_invalid(&status) => {
            bail!("{name} is stored, but Invalid until you mend or delete it: {}", state::message(&status))
        }
        Some(status) => output::say(format!("It is {}.", state::summary(&status))),
        None => output::warn("the hub's controller has not checked it yet: `nave credential list` will show its state"),
    }
    Ok(())
}
