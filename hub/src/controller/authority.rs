//! The hub's certificate authority.

use std::{sync::Arc, time::Duration as Interval};

use anyhow::{Context, Result, bail};
use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use kube::{
    Api, Client,
    api::{DynamicObject, Patch, PatchParams},
};
use nave_common::client::{MANAGER, dynamic, refusal_code};
use nave_link::tls::{self, Credentials, Subject};
use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, CertificateSigningRequestParams, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose, PublicKeyData,
};
use rustls::ServerConfig;
use serde_json::json;
use time::{Duration, OffsetDateTime};

use crate::{
    key::Kind,
    names::{CA_SECRET, GATEWAY_SECRET, GATEWAY_SERVICE, NAMESPACE, WEBHOOK_SERVICE, tls_pair},
};

const CA_LIFETIME: Duration = Duration::days(3650);
const AGENT_LIFETIME: Duration = Duration::days(1);
/// Long, so that gateways keep serving consoles through a long outage of the controllers.
const SERVER_LIFETIME: Duration = Duration::days(90);
/// Certificates begin this far in the past, for clocks that disagree.
const CLOCK_SLACK: Duration = Duration::hours(1);
pub const RENEWAL_CHECK: Interval = Interval::from_secs(3600);

/// A public key whose holder signed a request.
pub struct AgentKey(rcgen::PublicKey);

impl AgentKey {
    /// The names and flags in the request are the caller's own wishes, and are dropped.
    pub fn proven_by(request: &[u8]) -> Result<Self> {
        Ok(Self(CertificateSigningRequestParams::from_der(&request.into())?.public_key))
    }

    pub fn sha256(&self) -> String {
        tls::sha256(&self.0.subject_public_key_info())
    }
}

pub struct Authority {
    signer: Signer,
    pub pin: String,
    serving: Mutex<Arc<ServerConfig>>,
}

struct Signer {
    issuer: Issuer<'static, KeyPair>,
    certificate: String,
}

impl Authority {
    /// Reads the CA, or makes one for a hub that has never enrolled a cluster.
    pub async fn open(client: &Client) -> Result<Self> {
        let secrets = Api::<Secret>::namespaced(client.clone(), NAMESPACE);
        let secret = match secrets.get_opt(CA_SECRET).await? {
            Some(secret) => secret,
            None => {
                let clusters = dynamic(client, &Kind::WorkloadCluster.resource(), "").list(&Default::default()).await?;
                let is_enrolled = |cluster: &&DynamicObject| cluster.data["spec"]["identity"]["keySha256"].is_string();
                if let Some(name) = clusters.iter().find(is_enrolled).and_then(|cluster| cluster.metadata.name.as_ref())
                {
                    bail!("it is missing, and a new one would lock out enrolled clusters such as {name}: restore it");
                }
                match secrets.create(&Default::default(), &new_ca()?).await {
                    Err(error) if refusal_code(&error) == Some(409) => secrets.get(CA_SECRET).await?,
                    created => created?,
                }
            }
        };
        let (certificate, key) = tls_pair(&secret).context("it lacks tls.crt or tls.key")?;
        let (certificate, key) = (str::from_utf8(certificate)?.to_owned(), KeyPair::from_pem(str::from_utf8(key)?)?);
        let pin = Subject::of_pem(certificate.as_bytes())?.key_sha256;
        let signer = Signer { issuer: Issuer::from_ca_cert_pem(&certificate, key)?, certificate };
        Ok(Self { serving: Mutex::new(signer.controller()?), signer, pin })
    }

    /// The CA's certificate in PEM.
    pub fn certificate(&self) -> &str {
        &self.signer.certificate
    }

    /// For this controller's sync and admission ports.
    pub fn serving(&self) -> Arc<ServerConfig> {
        self.serving.lock().clone()
    }

    pub fn renew_serving(&self) -> Result<()> {
        *self.serving.lock() = self.signer.controller()?;
        Ok(())
    }

    pub fn certify_agent(&self, cluster: &str, key: &AgentKey) -> Result<String> {
        let mut params = params(cluster, AGENT_LIFETIME);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        Ok(params.signed_by(&key.0, &self.signer.issuer)?.pem())
    }

    /// Gives the gateways a certificate, unless theirs is from this CA and younger than half its life.
    pub async fn certify_gateways(&self, client: &Client) -> Result<()> {
        let secrets = Api::<Secret>::namespaced(client.clone(), NAMESPACE);
        let is_sound = |(chain, _): (&[u8], &[u8])| {
            chain.ends_with(self.certificate().as_bytes())
                && Subject::of_pem(chain).is_ok_and(|subject| Timestamp::now().as_second() < subject.half_life())
        };
        if !secrets.get_opt(GATEWAY_SECRET).await?.as_ref().and_then(tls_pair).is_some_and(is_sound) {
            let (chain, key) = self.signer.server(tls::GATEWAY, GATEWAY_SERVICE)?;
            let secret = Patch::Apply(tls_secret(GATEWAY_SECRET, chain, key)?);
            secrets.patch(GATEWAY_SECRET, &PatchParams::apply(MANAGER).force(), &secret).await?;
        }
        Ok(())
    }
}

impl Signer {
    /// A chain and its key in PEM. Agents check the role; the API server checks the name of the Service.
    fn server(&self, role: &str, service: &str) -> Result<(String, String)> {
        let (key, mut params) = (KeyPair::generate()?, params(service, SERVER_LIFETIME));
        params.subject_alt_names =
            CertificateParams::new([role.to_owned(), format!("{service}.{NAMESPACE}.svc")])?.subject_alt_names;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        Ok((params.signed_by(&key, &self.issuer)?.pem() + &self.certificate, key.serialize_pem()))
    }

    fn controller(&self) -> Result<Arc<ServerConfig>> {
        let (chain, key) = self.server(tls::CONTROLLER, WEBHOOK_SERVICE)?;
        Ok(tls::server(Credentials::from_pem(chain.as_bytes(), key.as_bytes())?)?)
    }
}

fn params(name: &str, lifetime: Duration) -> CertificateParams {
    let (mut params, now) = (CertificateParams::default(), OffsetDateTime::now_utc());
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    (params.not_before, params.not_after) = (now - CLOCK_SLACK, now + lifetime);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params
}

fn new_ca() -> Result<Secret> {
    // With a name of its own, a certificate of another hub's CA is told from a forged one.
    let (key, mut params) = (KeyPair::generate()?, params(&format!("Nave CA {}", tls::random_hex::<4>()), CA_LIFETIME));
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    tls_secret(CA_SECRET, params.self_signed(&key)?.pem(), key.serialize_pem())
}

fn tls_secret(name: &str, chain: String, key: String) -> Result<Secret> {
    let [chain, key] = [chain, key].map(|pem| k8s_openapi::ByteString(pem.into()));
    let secret =
        json!({"metadata": {"name": name}, "type": "kubernetes.io/tls", "data": {"tls.crt": chain, "tls.key": key}});
    Ok(serde_json::from_value(secret)?)
}
