//! Turns the files that people already have into the keys of a Secret. Whether those are usable is for `nave_cloud`.
//!
//! A parser's own message quotes its input, so only its position is passed on.

mod aws;
mod azure;
mod kubeconfig;
mod openstack;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use k8s_openapi::{ByteString, jiff::Timestamp};
use nave_cloud::Data;
use nave_crds::cloud::{Endpoint, Provider};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::openstack::Extras;
use crate::input;

/// It is not `Debug`, so that it cannot reach a log.
#[derive(Default)]
pub struct Imported {
    pub data: Data,
    /// What the file says of the Credential's own fields.
    pub endpoint: Endpoint,
    pub expires_at: Option<Timestamp>,
    /// The other files that it names, and whose content it now holds.
    pub included: Vec<PathBuf>,
}

impl Imported {
    pub fn set(&mut self, key: &str, value: impl Into<String>) {
        self.data.insert(key.into(), ByteString(value.into().into_bytes()));
    }

    /// Reads a PEM file that `source` names.
    fn include(&mut self, source: &Source, field: &str, path: &str) -> Result<String> {
        let path = match path.strip_prefix("~/").zip(std::env::home_dir()) {
            Some((rest, home)) => home.join(rest),
            None => source.folder.join(path),
        };
        // A pipe or a device could keep us waiting, and a field that holds no path at all may hold a key.
        ensure!(path.is_file(), "its {field} names a file that is not there (a path counts from this file's folder)");
        let text = input::text(&path)?;
        self.included.push(path);
        Ok(text)
    }
}

/// Which profile, cloud or context, and the flag that says so.
pub struct Choice<'a> {
    pub name: Option<&'a str>,
    pub flag: String,
}

impl Choice<'_> {
    fn among<T>(&self, noun: &str, mut entries: Vec<(String, T)>) -> Result<(String, T)> {
        ensure!(!entries.is_empty(), "it has no {noun}");
        let names = entries.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ");
        entries.retain(|(name, _)| self.name.is_none_or(|wanted| wanted == name));
        match (entries.pop(), self.name) {
            (Some(only), _) if entries.is_empty() => Ok(only),
            (_, None) => bail!("it has more than one {noun}: choose with {} from {names}", self.flag),
            (None, Some(wanted)) => bail!("it has no {noun} named {wanted}: choose with {} from {names}", self.flag),
            (Some(_), Some(wanted)) => bail!("it has more than one {noun} named {wanted}: remove all but one"),
        }
    }
}

pub struct Source {
    pub name: String,
    text: String,
    /// Where the paths in it count from.
    folder: PathBuf,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self> {
        let (name, text) = (input::name(path), input::text(path)?);
        ensure!(!text.trim().is_empty(), "{name} is empty");
        Ok(Self { name, text, folder: Path::new(".").join(path.parent().unwrap_or(path)).components().collect() })
    }

    /// The provider whose file this is, if just one's.
    pub fn provider(&self) -> Option<Provider> {
        let document = self.json::<Value>().or_else(|_| self.yaml()).unwrap_or_default();
        let has = |keys: &[&str]| keys.iter().any(|key| document.get(key).is_some());
        let is_like = |provider: &Provider| match provider {
            Provider::Aws if document.is_object() => has(&["AccessKey", "Credentials", "AccessKeyId"]),
            Provider::Aws => aws::is_mentioned(&self.text),
            Provider::Azure => has(&["appId", "clientId"]),
            Provider::Vsphere => false,
            Provider::Openstack => has(&["clouds"]) || self.text.lines().any(|line| line.trim_end() == "clouds:"),
            Provider::Gcp => has(&["type"]) && has(&["client_email", "client_id", "credential_source"]),
            Provider::Kubevirt => has(&["clusters", "contexts"]),
        };
        let mut matching = Provider::ALL.into_iter().filter(is_like);
        matching.next().filter(|_| matching.next().is_none())
    }

    pub fn import(&self, provider: Provider, choice: &Choice, extras: &Extras) -> Result<Imported> {
        if let Some(other) = self.provider().filter(|other| *other != provider) {
            bail!("{} is for {other}, not for {provider}", self.name);
        }
        let imported = match provider {
            Provider::Aws => aws::import(self, choice),
            Provider::Azure => azure::import(self),
            Provider::Vsphere => Err(anyhow!("vsphere has no such file: use --username and --password-file")),
            Provider::Openstack => openstack::import(self, choice, extras),
            Provider::Gcp => self.gcp_key(),
            Provider::Kubevirt => kubeconfig::import(self, choice),
        };
        imported.with_context(|| format!("cannot use {}", self.name))
    }

    fn gcp_key(&self) -> Result<Imported> {
        let mut imported = Imported::default();
        imported.set("credentials", format!("{:#}\n", self.json::<Value>()?));
        Ok(imported)
    }

    fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.text).map_err(|error| {
            anyhow!("it is not the JSON expected: see line {}, column {}", error.line(), error.column())
        })
    }

    fn yaml<T: DeserializeOwned>(&self) -> Result<T> {
        // Or an unquoted password that begins with ! would lose its first word.
        let options = serde_saphyr::options! {reject_unsupported_tags: true};
        serde_saphyr::from_str_with_options(&self.text, options).map_err(|error| match error.location() {
            Some(at) => anyhow!(
                "it is not the YAML expected: see line {}, column {} (a value that begins with a mark such as !, * \
                 or @ needs quotes)",
                at.line(),
                at.column()
            ),
            None => anyhow!("it is not the YAML expected"),
        })
    }
}

/// Every text is quoted, so that no reader takes a password for a number or a truth value.
fn to_yaml(document: &Value) -> Result<String> {
    let options = serde_saphyr::ser_options! {quote_all: true, prefer_block_scalars: false};
    serde_saphyr::to_string_with_options(document, options).ok().context("it cannot be written as YAML")
}
