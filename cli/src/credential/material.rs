//! The flags that say where the material is. None of them takes a secret itself.

use std::{
    io::IsTerminal,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::jiff::Timestamp;
use nave_cloud::{Account, Data, End};
use nave_crds::{
    cloud::{Endpoint, Provider, VsphereEndpoint},
    credential::CredentialSpec,
};

use super::import::{Choice, Extras, Imported, Source};
use crate::{input, moment, output};

/// Stands in, for checking only, for a user name that stays in its Secret.
const KEPT_USER: &str = "kept@vsphere.local";

#[derive(Default, clap::Args)]
#[command(next_help_heading = "Material")]
pub struct Material {
    /// The account that builds clusters, or - for standard input
    ///
    /// It takes an AWS credentials file, key CSV or `aws iam create-access-key` JSON, the JSON of
    /// `az ad sp create-for-rbac`, a clouds.yaml, a GCP service account's key, or a kubeconfig.
    #[arg(long, value_name = "FILE")]
    from_file: Option<PathBuf>,
    /// The narrower account that clusters get for CCM and CSI, in the same forms
    #[arg(long, value_name = "FILE")]
    workload_from_file: Option<PathBuf>,
    /// AWS: the profile, if the file has several
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// AWS: the same for the workload account
    #[arg(long, value_name = "NAME", requires = "workload_from_file")]
    workload_profile: Option<String>,
    /// Azure: the subscription [default at creation: the file's]
    #[arg(long, value_name = "ID")]
    subscription: Option<String>,
    /// OpenStack: the entry of clouds.yaml, if it has several
    #[arg(long, value_name = "NAME")]
    cloud: Option<String>,
    /// OpenStack: the same for the workload account
    #[arg(long, value_name = "NAME", requires = "workload_from_file")]
    workload_cloud: Option<String>,
    /// OpenStack: the CAs of its endpoints, in PEM [default: the file that cacert names]
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// KubeVirt: the context, if the kubeconfig has several
    #[arg(long, value_name = "NAME")]
    kube_context: Option<String>,
    /// KubeVirt: the same for the workload account
    #[arg(long, value_name = "NAME", requires = "workload_from_file")]
    workload_kube_context: Option<String>,
    /// vSphere: the vCenter's name or address
    #[arg(long, value_name = "HOST")]
    server: Option<String>,
    /// vSphere: the fingerprint of its certificate, if no public CA has signed that
    #[arg(long, value_name = "HEX")]
    thumbprint: Option<String>,
    /// vSphere: the user
    #[arg(long, value_name = "USER")]
    username: Option<String>,
    /// vSphere: the password, or - for standard input [default: ask]. OpenStack: one that clouds.yaml lacks
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// vSphere: the workload account's user
    #[arg(long, value_name = "USER")]
    workload_username: Option<String>,
    /// The workload account's password
    #[arg(long, value_name = "FILE")]
    workload_password_file: Option<PathBuf>,
}

/// The flags of one account.
struct Side<'a> {
    /// What they begin with.
    prefix: &'static str,
    file: Option<&'a Path>,
    choice: Option<&'a str>,
    username: Option<&'a str>,
    password_file: Option<&'a Path>,
}

/// What was given, not yet checked.
pub struct Accounts {
    pub provider: Provider,
    pub main: Option<Imported>,
    pub workload: Option<Imported>,
}

impl Material {
    pub fn has_main(&self) -> bool {
        self.from_file.is_some() || self.username.is_some() || self.password_file.is_some()
    }

    /// `current` is the Credential that is being rotated.
    pub fn read(&self, provider: Option<Provider>, current: Option<&CredentialSpec>) -> Result<Accounts> {
        let paths = [
            &self.from_file,
            &self.workload_from_file,
            &self.password_file,
            &self.workload_password_file,
            &self.ca_file,
        ];
        let piped = paths.into_iter().flatten().filter(|path| input::is_stdin(path)).count();
        ensure!(piped <= 1, "standard input can stand for only one file");
        let [main, workload] = self.sides();
        let sources = [main.file.map(Source::read).transpose()?, workload.file.map(Source::read).transpose()?];
        let provider = match (provider, sources.iter().flatten().next()) {
            (Some(provider), _) => provider,
            (None, Some(source)) => source.provider().with_context(|| {
                format!("cannot tell which provider {} is for: say so with --provider", source.name)
            })?,
            (None, None) => Provider::Vsphere,
        };
        self.check_flags_are_for(provider)?;
        if provider == Provider::Vsphere && current.is_none() {
            ensure!(self.server.is_some(), "vsphere needs --server, the vCenter that the account is for");
        }

        let cloud_name = |endpoint: &Endpoint| endpoint.openstack.as_ref()?.cloud_name.clone();
        let ca = self.ca_file.as_deref().map(input::text).transpose()?;
        let mut extras = Extras { cloud_name: current.and_then(|spec| cloud_name(&spec.endpoint)), ca, password: None };
        let main = main.read(provider, sources[0].as_ref(), &mut extras, current.is_some())?;
        // A Credential has one cloudName for both of its Secrets.
        extras.cloud_name = main.as_ref().and_then(|main| cloud_name(&main.endpoint)).or(extras.cloud_name);
        let is_stored = current.is_some_and(|spec| spec.workload_secret_ref.is_some());
        let workload = workload.read(provider, sources[1].as_ref(), &mut extras, is_stored)?;
        Ok(Accounts { provider, main, workload })
    }

    /// Sets what the flags say of the endpoint.
    pub fn adjust(&self, endpoint: &mut Endpoint) {
        if let Some(server) = &self.server {
            endpoint.vsphere.get_or_insert_default().server = server.clone();
        }
        if let (Some(VsphereEndpoint { thumbprint, .. }), Some(given)) = (&mut endpoint.vsphere, &self.thumbprint) {
            *thumbprint = Some(given.clone()).filter(|given| !given.is_empty());
        }
        if let Some(subscription) = &self.subscription {
            endpoint.azure.get_or_insert_default().subscription_id = Some(subscription.clone());
        }
    }

    fn sides(&self) -> [Side<'_>; 2] {
        let choice = [&self.profile, &self.cloud, &self.kube_context].into_iter().find_map(Option::as_deref);
        let own = [&self.workload_profile, &self.workload_cloud, &self.workload_kube_context];
        let main = Side {
            prefix: "--",
            file: self.from_file.as_deref(),
            choice,
            username: self.username.as_deref(),
            password_file: self.password_file.as_deref(),
        };
        let workload = Side {
            prefix: "--workload-",
            file: self.workload_from_file.as_deref(),
            // With two files, the main account's choice must not hand that account to clusters.
            choice: own.into_iter().find_map(Option::as_deref).or(choice.filter(|_| self.from_file.is_none())),
            username: self.workload_username.as_deref(),
            password_file: self.workload_password_file.as_deref(),
        };
        [main, workload]
    }

    fn check_flags_are_for(&self, provider: Provider) -> Result<()> {
        use Provider::*;
        let flags: [(&str, bool, &[Provider]); 14] = [
            ("profile", self.profile.is_some(), &[Aws]),
            ("workload-profile", self.workload_profile.is_some(), &[Aws]),
            ("subscription", self.subscription.is_some(), &[Azure]),
            ("cloud", self.cloud.is_some(), &[Openstack]),
            ("workload-cloud", self.workload_cloud.is_some(), &[Openstack]),
            ("ca-file", self.ca_file.is_some(), &[Openstack]),
            ("kube-context", self.kube_context.is_some(), &[Kubevirt]),
            ("workload-kube-context", self.workload_kube_context.is_some(), &[Kubevirt]),
            ("server", self.server.is_some(), &[Vsphere]),
            ("thumbprint", self.thumbprint.is_some(), &[Vsphere]),
            ("username", self.username.is_some(), &[Vsphere]),
            ("workload-username", self.workload_username.is_some(), &[Vsphere]),
            ("password-file", self.password_file.is_some(), &[Vsphere, Openstack]),
            ("workload-password-file", self.workload_password_file.is_some(), &[Vsphere, Openstack]),
        ];
        if let Some((flag, _, owners)) = flags.iter().find(|(_, is_set, owners)| *is_set && !owners.contains(&provider))
        {
            bail!("--{flag} is for {}, and this credential is for {provider}", owners[0]);
        }
        let has_file = self.from_file.is_some() || self.workload_from_file.is_some();
        ensure!(has_file || self.ca_file.is_none(), "--ca-file is stored with a clouds.yaml: give --from-file too");
        Ok(())
    }
}

impl Side<'_> {
    /// `is_stored` says that its Secret exists, so that the user name may stay.
    fn read(
        &self,
        provider: Provider,
        source: Option<&Source>,
        extras: &mut Extras,
        is_stored: bool,
    ) -> Result<Option<Imported>> {
        let prefix = self.prefix;
        if let Some(source) = source {
            extras.password = self.password_file.map(|path| input::password(path, "Password")).transpose()?;
            let flag = match provider {
                Provider::Openstack => "cloud",
                Provider::Kubevirt => "kube-context",
                _ => "profile",
            };
            let imported =
                source.import(provider, &Choice { name: self.choice, flag: format!("{prefix}{flag}") }, extras)?;
            for path in &imported.included {
                output::note(format!("Including {}, which {} names.", path.display(), source.name));
            }
            return Ok(Some(imported));
        }
        if self.username.is_none() && self.password_file.is_none() {
            return Ok(None);
        }
        ensure!(
            provider == Provider::Vsphere,
            "{prefix}password-file completes a clouds.yaml: give {prefix}from-file too"
        );
        ensure!(is_stored || self.username.is_some(), "{prefix}password-file needs {prefix}username");
        let terminal = std::io::stdin().is_terminal().then_some(Path::new("-"));
        let path = self.password_file.or(terminal).with_context(|| {
            format!(
                "there is no terminal to ask for the password: give {prefix}password-file FILE, or - for standard input"
            )
        })?;
        let prompt = self.username.map_or("New password".into(), |user| format!("Password of {user}"));
        let mut login = Imported::default();
        login.set("password", input::password(path, &prompt)?);
        self.username.into_iter().for_each(|user| login.set("username", user));
        Ok(Some(login))
    }
}

impl Accounts {
    pub fn each(&self) -> impl Iterator<Item = &Imported> {
        self.main.iter().chain(&self.workload)
    }

    /// Refuses what the hub would find unusable in a Credential with this spec, and says what in them sets its expiry.
    pub fn check(&self, namespace: &str, spec: &CredentialSpec) -> Result<()> {
        let environment = |endpoint: &Endpoint| endpoint.azure.as_ref()?.environment.clone();
        let own = environment(&spec.endpoint).unwrap_or("AzurePublicCloud".into());
        if let Some(other) =
            self.each().filter_map(|account| environment(&account.endpoint)).find(|other| *other != own)
        {
            bail!("the principal is in {other}, and the credential is for {own}");
        }
        let mut ends = Vec::new();
        for (which, imported) in [("main", &self.main), ("workload", &self.workload)] {
            let Some(imported) = imported else { continue };
            let unusable = || format!("the {which} account is unusable");
            let account = usable(spec, imported.data.clone()).with_context(unusable)?;
            match which {
                "workload" => account.check_deliverable().with_context(unusable)?,
                _ if spec.delivers_main(namespace) => account.check_deliverable().context(
                    "clusters get the main account unless it is created with --no-delivery (deliverPrimary: false), \
                     and cannot use it",
                )?,
                _ => {}
            }
            let stated = imported.expires_at.map(|at| End { at, part: "session token" });
            ends.extend(account.end().or(stated).map(|end| (end, which)));
        }
        let decides = |end: &End| spec.expires_at.as_ref().is_none_or(|declared| end.at <= declared.0);
        if let Some((End { at, part }, which)) = ends.into_iter().min().filter(|(end, _)| decides(end)) {
            output::note(format!("The {which} account's {part} ends on {}.", moment::describe(at, Timestamp::now())));
        }
        Ok(())
    }
}

/// Whether two Secrets hold one account, however each is written and whatever other keys it has.
pub fn are_same(spec: &CredentialSpec, main: &Data, workload: &Data) -> bool {
    let read = |data| Account::read(spec.provider, &spec.endpoint, data).ok().map(|account| account.for_cluster_api());
    read(main).is_some_and(|main| Some(main) == read(workload))
}

fn usable(spec: &CredentialSpec, mut data: Data) -> Result<Account> {
    if spec.provider == Provider::Vsphere {
        data.entry("username".into()).or_insert(k8s_openapi::ByteString(KEPT_USER.into()));
    }
    let account = Account::read(spec.provider, &spec.endpoint, &data)?;
    match account.end().filter(|end| end.at <= Timestamp::now()) {
        Some(End { at, part }) => bail!("its {part} expired at {at:.0}"),
        None => Ok(account),
    }
}
