//! Request-header authentication: the API server's front proxy, and only it, says who a caller is.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result};
use http::HeaderMap;
use k8s_openapi::api::core::v1::ConfigMap;
use nave_link::tls::Subject;
use rustls::{
    RootCertStore,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, UnixTime, pem::PemObject},
    server::{WebPkiClientVerifier, danger::ClientCertVerifier},
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct User {
    pub name: String,
    pub uid: Option<String>,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

pub struct FrontProxy {
    verifier: Arc<dyn ClientCertVerifier>,
    /// Empty allows any certificate of the CA.
    allowed_names: Vec<String>,
    headers: HeaderNames,
}

struct HeaderNames {
    user: Vec<String>,
    uid: Vec<String>,
    groups: Vec<String>,
    extra_prefixes: Vec<String>,
}

impl FrontProxy {
    /// From `kube-system/extension-apiserver-authentication`. Its other CA, for ordinary clients, vouches for no header.
    pub fn new(settings: ConfigMap) -> Result<Self> {
        let data = settings.data.unwrap_or_default();
        let list = |name: &str| -> Result<Vec<String>> {
            let json = data.get(&format!("requestheader-{name}")).filter(|json| !json.is_empty());
            Ok(json.map(|json| serde_json::from_str::<Option<_>>(json)).transpose()?.flatten().unwrap_or_default())
        };
        let lowercase = |name| list(name).map(|names| names.iter().map(|name| name.to_lowercase()).collect());
        let ca = data.get("requestheader-client-ca-file").context("the API server has no front-proxy CA")?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(ca.as_bytes()).flatten());
        Ok(Self {
            verifier: WebPkiClientVerifier::builder_with_provider(Arc::new(roots), Arc::new(default_provider()))
                .build()?,
            allowed_names: list("allowed-names")?,
            headers: HeaderNames {
                user: lowercase("username-headers")?,
                uid: lowercase("uid-headers")?,
                groups: lowercase("group-headers")?,
                extra_prefixes: lowercase("extra-headers-prefix")?,
            },
        })
    }

    pub fn authenticate(&self, chain: &[CertificateDer<'_>], headers: &HeaderMap) -> Option<User> {
        let (certificate, intermediates) = chain.split_first()?;
        self.verifier.verify_client_cert(certificate, intermediates, UnixTime::now()).ok()?;
        let is_allowed =
            self.allowed_names.is_empty() || self.allowed_names.contains(&Subject::of(certificate).ok()?.name);
        self.headers.user(headers).filter(|_| is_allowed)
    }
}

impl HeaderNames {
    fn user(&self, headers: &HeaderMap) -> Option<User> {
        let values = |names: &[String]| {
            let values = names.iter().flat_map(|name| headers.get_all(name)).filter(|value| !value.is_empty());
            values.map(|value| String::from_utf8(value.as_bytes().to_vec()).ok()).collect::<Option<Vec<_>>>()
        };
        let name = values(&self.user)?.into_iter().next()?;
        let mut groups = values(&self.groups)?;
        let is_classed =
            groups.iter().any(|group| group == "system:authenticated" || group == "system:unauthenticated");
        if !is_classed && name != "system:anonymous" {
            groups.push("system:authenticated".into());
        }
        // Extras can narrow a user's rights, as the scopes of an OpenShift token do.
        let mut extra = BTreeMap::<_, Vec<_>>::new();
        for header in headers.keys() {
            if let Some(key) = self.extra_prefixes.iter().find_map(|prefix| header.as_str().strip_prefix(prefix)) {
                let decoded = percent_encoding::percent_decode_str(key).decode_utf8().unwrap_or(key.into());
                extra.entry(decoded.into_owned()).or_default().extend(values(&[header.to_string()])?);
            }
        }
        Some(User { name, uid: values(&self.uid)?.into_iter().next(), groups, extra })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn user(headers: &[(&'static str, &'static str)]) -> Option<User> {
        let names = HeaderNames {
            user: vec!["x-remote-user".into()],
            uid: vec![],
            groups: vec!["x-remote-group".into()],
            extra_prefixes: vec!["x-remote-extra-".into()],
        };
        names.user(
            &headers
                .iter()
                .map(|(name, value)| (name.parse().unwrap(), http::HeaderValue::from_bytes(value.as_bytes()).unwrap()))
                .collect(),
        )
    }

    #[test]
    fn reads_headers_as_the_api_server_writes_them() {
        let found = user(&[
            ("X-Remote-User", "zoë"),
            ("X-Remote-Uid", "not configured"),
            ("X-Remote-Group", "a,b"),
            ("X-Remote-Group", "c"),
            ("X-Remote-Extra-Example.com%2fScope", "one%2f"),
            ("X-Remote-Extra-Example.com%2fScope", "two"),
        ]);
        let expected = User {
            name: "zoë".into(),
            uid: None,
            groups: ["a,b", "c", "system:authenticated"].map(String::from).into(),
            extra: [("example.com/scope".into(), vec!["one%2f".into(), "two".into()])].into(),
        };
        assert_eq!(found, Some(expected));
    }

    #[test]
    fn nobody_and_the_anonymous_are_not_authenticated() {
        assert_eq!(user(&[("X-Remote-User", ""), ("X-Remote-Group", "system:masters")]), None);
        assert!(user(&[("X-Remote-User", "system:anonymous")]).unwrap().groups.is_empty());
    }
}
