//! The Secrets of an instance. Only the keys that a VM needs leave the hub, and only from a Secret of its own tenant.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use nave_crds::{ComputeInstance, compute::SecretRef, given, marks};
use serde_json::Value;

use crate::{
    controller::{
        plan::Obstacle,
        world::{Snapshot, Topic, Watched, annotation, label},
    },
    key::Kind,
};

pub type Data = BTreeMap<&'static str, ByteString>;

const USER_DATA: &[&str] = &["userdata", "userData"];
const NETWORK_DATA: &[&str] = &["networkdata", "networkData"];
const ANSWER_FILE: &[&str] = &["Unattend.xml", "unattend.xml", "Autounattend.xml", "autounattend.xml"];

pub fn name_of(reference: &Option<SecretRef>) -> Option<&str> {
    given(&reference.as_ref()?.name)
}

/// In a namespace that tenants share, a Secret must say whose it is: by annotation or label, or by being owned by
/// one of the tenant's instances, as the fulfillment service's are.
pub fn read<'a>(
    instance: &ComputeInstance,
    tenant: &str,
    name: &str,
    view: &Snapshot<'a>,
) -> Result<&'a Secret, Obstacle> {
    let key = instance.key();
    let missing =
        || Obstacle::waiting("SecretNotFound", format!("Secret {name} does not exist in this namespace: create it"));
    let secret = view.secret(&key.namespace, name).ok_or_else(missing)?;
    let meta = &secret.metadata;
    let owning_instance =
        meta.owner_references.iter().flatten().find(|owner| owner.kind == Kind::ComputeInstance.name());
    let is_ours = match (annotation(meta, marks::TENANT).or(label(meta, marks::TENANT)), owning_instance) {
        (Some(owner), _) => owner == tenant,
        (None, Some(owner)) => {
            view.claim(&key.beside(Kind::ComputeInstance, &owner.name)).is_some_and(|claim| claim.tenant == tenant)
        }
        (None, None) => view.members(Topic::Tenants(key.namespace.clone())).all(|other| other.key.name == tenant),
    };
    let message = || {
        format!("Secret {name} is not marked as tenant {tenant}'s: if it is, give it the annotation {}", marks::TENANT)
    };
    if is_ours { Ok(secret) } else { Err(Obstacle::stalled("OtherTenant", message())) }
}

fn value(secret: &Secret, spellings: &[&str]) -> Option<ByteString> {
    spellings.iter().find_map(|key| secret.data.as_ref()?.get(*key)).cloned()
}

fn lacks(secret: &Secret, what: &str) -> Obstacle {
    Obstacle::stalled(
        "SecretInvalid",
        format!("Secret {} needs {what}", secret.metadata.name.as_deref().unwrap_or_default()),
    )
}

/// What a guest is set up from.
pub struct Setup {
    pub cloud_init: Data,
    pub answer_file: Option<ByteString>,
}

pub fn setup(secret: &Secret, is_windows: bool) -> Result<Setup, Obstacle> {
    let answer_file = value(secret, ANSWER_FILE).filter(|_| is_windows);
    // cloud-init ignores, without a word, user data whose first line has a byte-order mark before it.
    let unmarked = |ByteString(bytes)| ByteString(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec());
    let user_data = match (value(secret, USER_DATA), &answer_file) {
        (Some(user_data), _) => unmarked(user_data),
        (None, Some(_)) => ByteString("#cloud-config".into()),
        (None, None) => {
            return Err(lacks(
                secret,
                if is_windows { "the key userdata or Unattend.xml" } else { "the key userdata" },
            ));
        }
    };
    let network_data = value(secret, NETWORK_DATA).map(|data| ("networkdata", unmarked(data)));
    Ok(Setup { cloud_init: [("userdata", user_data)].into_iter().chain(network_data).collect(), answer_file })
}

/// An answer file that only names the computer. Windows asks for the rest on its first screen.
pub fn default_answer_file(instance: &str) -> ByteString {
    // An object's name holds nothing that XML would need escaped. Windows takes 15 characters, and no dots.
    let computer: String = instance.replace('.', "-").chars().take(15).collect();
    let component = r#"name="Microsoft-Windows-Shell-Setup" processorArchitecture="amd64" publicKeyToken="31bf3856ad364e35" language="neutral" versionScope="nonSxS""#;
    let xml = format!(
        r#"<?xml version="1.0" encoding="utf-8"?>
<unattend xmlns="urn:schemas-microsoft-com:unattend">
  <settings pass="specialize">
    <component {component}>
      <ComputerName>{}</ComputerName>
    </component>
  </settings>
</unattend>
"#,
        computer.trim_end_matches('-')
    );
    ByteString(xml.into())
}

/// The login for this image's registry alone, under the keys that CDI reads.
pub fn registry_login(secret: &Secret, image: &str) -> Result<Data, Obstacle> {
    let as_given = value(secret, &["accessKeyId"]).zip(value(secret, &["secretKey"]));
    let from_docker = || docker_login(&serde_json::from_slice(&value(secret, &[".dockerconfigjson"])?.0).ok()?, image);
    let (user, password) = as_given.or_else(from_docker).ok_or_else(|| {
        lacks(
            secret,
            "a .dockerconfigjson with a login for the image's registry, or the keys accessKeyId and secretKey",
        )
    })?;
    Ok([("accessKeyId", user), ("secretKey", password)].into())
}

fn docker_login(config: &Value, image: &str) -> Option<(ByteString, ByteString)> {
    let has_registry =
        image.split_once('/').is_some_and(|(first, _)| first.contains(['.', ':']) || first == "localhost");
    let image = if has_registry { image.to_owned() } else { format!("docker.io/{image}") };
    let scope = |key: &str| {
        let key = key.trim_start_matches("https://").trim_start_matches("http://").trim_end_matches('/');
        key.trim_end_matches("/v1").trim_end_matches("/v2").replace("index.docker.io", "docker.io")
    };
    // An entry is for a registry or for a path in one. The most specific wins.
    let covers = |scope: &str| {
        let separators: &[char] = if scope.contains('/') { &['/', ':', '@'] } else { &['/'] };
        image.strip_prefix(scope).is_some_and(|rest| rest.starts_with(separators))
    };
    let entries = config["auths"].as_object()?.iter().map(|(key, entry)| (scope(key), entry));
    let (_, entry) = entries.filter(|(scope, _)| covers(scope)).max_by_key(|(scope, _)| scope.len())?;
    let login = match (entry["username"].as_str(), entry["password"].as_str()) {
        (Some(user), Some(password)) => format!("{user}:{password}"),
        _ => String::from_utf8(BASE64_STANDARD.decode(entry["auth"].as_str()?).ok()?).ok()?,
    };
    login.split_once(':').map(|(user, password)| (ByteString(user.into()), ByteString(password.into())))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_login_for_the_images_own_registry_is_picked() {
        let config = json!({"auths": {
            "https://index.docker.io/v1/": {"auth": BASE64_STANDARD.encode("hub:pass:word")},
            "example.com": {"username": "all", "password": "p"},
            "example.com/team": {"username": "team", "password": "p"},
        }});
        let user = |image| docker_login(&config, image).map(|(user, _)| String::from_utf8(user.0).unwrap());
        assert_eq!(docker_login(&config, "fedora:43").unwrap().1.0, b"pass:word");
        assert_eq!(user("example.com/team/disk:1").as_deref(), Some("team"));
        assert_eq!(user("example.com/teammate/disk:1").as_deref(), Some("all"));
        assert_eq!(user("example.com.evil.example/disk"), None);
        assert_eq!(user("example.com:8443/disk"), None);
    }

    #[test]
    fn user_data_loses_its_byte_order_mark_and_other_keys_stay_behind() {
        let data = [("userData", "\u{feff}#cloud-config\r\n"), ("password", "secret")];
        let data = data.map(|(key, value)| (key.to_owned(), ByteString(value.into())));
        let secret = Secret { data: Some(data.into()), ..Default::default() };
        assert_eq!(
            setup(&secret, false).unwrap().cloud_init,
            [("userdata", ByteString("#cloud-config\r\n".into()))].into()
        );
    }
}
