//! The hub's certificate authority. No I/O happens here.
//!
//! Its chain is the CA, and then for each earlier CA that still overlaps: the certificate that it gave its successor,
//! and its own. An agent that knows only an old CA follows those to the new, so it can be away during a rotation.

use std::time::Duration;

use anyhow::{Context, Result};
use nave_common::process::span;
use nave_link::tls::{self, Credentials, Subject};
use rcgen::{
    BasicConstraints, CertificateParams, CertificateSigningRequestParams, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose, PublicKeyData,
};
use time::OffsetDateTime;

use crate::names::{NAMESPACE, WEBHOOK_SERVICE};

pub const CA_LIFETIME: Duration = Duration::from_secs(3650 * 86_400);
/// Certificates begin this far in the past, for clocks that disagree.
const CLOCK_SLACK: Duration = Duration::from_secs(3600);
const PEM_END: &str = "-----END CERTIFICATE-----\n";

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Lifetimes {
    /// How long an agent's certificate lasts. It is renewed at half of that
    #[arg(long = "agent-certificate-lifetime", env = "NAVE_AGENT_CERTIFICATE_LIFETIME", default_value = "24h")]
    #[arg(value_parser = span, value_name = "DURATION")]
    pub agent: Duration,
    /// The same for gateways and controllers. Consoles outlast an outage of the controllers by at least half of it
    #[arg(long = "server-certificate-lifetime", env = "NAVE_SERVER_CERTIFICATE_LIFETIME", default_value = "2160h")]
    #[arg(value_parser = span, value_name = "DURATION")]
    pub server: Duration,
}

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

/// Certificates and a key, in PEM.
#[derive(Clone, PartialEq, Eq)]
pub struct Pem {
    pub chain: String,
    pub key: String,
}

impl Pem {
    pub fn new_ca() -> Result<Self> {
        Ok(new_ca()?.0)
    }

    /// A new CA that this one vouches for during `overlap`. This one's key is not needed again.
    pub fn rotated(&self, overlap: Duration) -> Result<Self> {
        let (Self { chain, key }, mut params) = new_ca()?;
        params.not_after = OffsetDateTime::now_utc() + overlap;
        let vouching = params.signed_by(&KeyPair::from_pem(&key)?, &self.issuer()?)?.pem();
        Ok(Self { chain: chain + &vouching + &self.chain, key })
    }

    /// Without the CAs whose overlap is over at `now`, and when the next one's is. Both in Unix seconds.
    pub fn pruned(&self, now: i64) -> Result<(Self, Option<i64>)> {
        let certificates: Vec<&str> = self.chain.split_inclusive(PEM_END).collect();
        let ends = certificates.iter().skip(1).step_by(2).map(|pem| Ok(Subject::of_pem(pem.as_bytes())?.not_after));
        let ends: Vec<i64> = ends.collect::<Result<Vec<_>>>()?.into_iter().take_while(|end| *end > now).collect();
        let chain = certificates.iter().take(1 + 2 * ends.len()).copied().collect();
        Ok((Self { chain, key: self.key.clone() }, ends.into_iter().min()))
    }

    fn issuer(&self) -> Result<Issuer<'static, KeyPair>> {
        let own = self.chain.split_inclusive(PEM_END).next().context("there is no certificate")?;
        Ok(Issuer::from_ca_cert_pem(own, KeyPair::from_pem(&self.key)?)?)
    }

    /// Agents check the role, and the API server the name of the Service.
    fn server(&self, role: &str, service: &str, lifetime: Duration) -> Result<Self> {
        let (key, mut params) = (KeyPair::generate()?, params(service, lifetime));
        let names = [role.to_owned(), format!("{service}.{NAMESPACE}.svc")];
        params.subject_alt_names = CertificateParams::new(names)?.subject_alt_names;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        Ok(Self { chain: params.signed_by(&key, &self.issuer()?)?.pem() + &self.chain, key: key.serialize_pem() })
    }

    fn credentials(&self) -> Result<Credentials> {
        Ok(Credentials::from_pem(self.chain.as_bytes(), self.key.as_bytes())?)
    }
}

pub struct Authority {
    pub ca: Pem,
    issuer: Issuer<'static, KeyPair>,
    pub pin: String,
    pub lifetimes: Lifetimes,
    /// For this controller's sync and admission ports.
    pub serving: tls::Server,
}

impl Authority {
    pub fn new(ca: Pem, lifetimes: Lifetimes) -> Result<Self> {
        let serving = tls::Server::new(ca.server(tls::CONTROLLER, WEBHOOK_SERVICE, lifetimes.server)?.credentials()?)?;
        Ok(Self { issuer: ca.issuer()?, pin: Subject::of_pem(ca.chain.as_bytes())?.key_sha256, ca, lifetimes, serving })
    }

    pub fn certify_agent(&self, cluster: &str, key: &AgentKey) -> Result<String> {
        let mut params = params(cluster, self.lifetimes.agent);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        Ok(params.signed_by(&key.0, &self.issuer)?.pem())
    }

    pub fn certify_gateways(&self) -> Result<Pem> {
        self.ca.server(tls::GATEWAY, crate::names::GATEWAY_SERVICE, self.lifetimes.server)
    }

    /// How long until a server's chain is due for renewal. None if it is, or is not what this authority would issue.
    pub fn sound_for(&self, chain: &str, now: i64) -> Option<Duration> {
        let (own, rest) = chain.split_at_checked(chain.find(PEM_END)? + PEM_END.len())?;
        let left = Duration::from_secs((Subject::of_pem(own.as_bytes()).ok()?.not_after - now).try_into().ok()?);
        left.checked_sub(self.lifetimes.server / 2)
            .filter(|until| !until.is_zero() && left <= self.lifetimes.server && rest == self.ca.chain)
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

fn new_ca() -> Result<(Pem, CertificateParams)> {
    let (key, mut params) = (KeyPair::generate()?, params(&format!("Nave CA {}", tls::random_hex::<4>()), CA_LIFETIME));
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    Ok((Pem { chain: params.self_signed(&key)?.pem(), key: key.serialize_pem() }, params))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn authority(ca: &Pem) -> Authority {
        Authority::new(ca.clone(), Lifetimes { agent: HOUR, server: HOUR }).unwrap()
    }

    async fn is_trusted(server: &Authority, pin: &str) -> bool {
        let (near, far) = tokio::io::duplex(1 << 16);
        let client = tokio_rustls::TlsConnector::from(tls::client(pin, tls::CONTROLLER, None).unwrap());
        let accepting = tokio_rustls::TlsAcceptor::from(server.serving.config.clone()).accept(far);
        tokio::join!(client.connect("any".try_into().unwrap(), near), accepting).0.is_ok()
    }

    #[tokio::test]
    async fn old_pins_and_certificates_work_for_as_long_as_their_overlap() {
        let first = Pem::new_ca().unwrap();
        let second = first.rotated(HOUR).unwrap();
        let third = second.rotated(3 * HOUR).unwrap();
        let now = OffsetDateTime::now_utc().unix_timestamp();
        let request = CertificateParams::default().serialize_request(&KeyPair::generate().unwrap()).unwrap();
        let key = AgentKey::proven_by(request.der()).unwrap();

        for (hours_later, expected) in [(0, [true; 3]), (2, [false, true, true]), (4, [false, false, true])] {
            let hub = authority(&third.pruned(now + hours_later * 3600).unwrap().0);
            for (earlier, expected) in [&first, &second, &third].map(authority).iter().zip(expected) {
                assert_eq!(is_trusted(&hub, &earlier.pin).await, expected, "after {hours_later} hours");
                let agent = Pem { chain: earlier.certify_agent("east", &key).unwrap(), key: first.key.clone() };
                assert_eq!(hub.serving.agent(&agent.credentials().unwrap().chain).unwrap().is_ok(), expected);
            }
        }
    }

    #[test]
    fn a_gateways_certificate_is_due_at_half_life_and_after_a_rotation() {
        let ca = Pem::new_ca().unwrap();
        let chain = authority(&ca).certify_gateways().unwrap().chain;
        let now = OffsetDateTime::now_utc().unix_timestamp();
        assert!(authority(&ca).sound_for(&chain, now + 1700).is_some());
        assert!(authority(&ca).sound_for(&chain, now + 1801).is_none());
        assert!(authority(&ca.rotated(HOUR).unwrap()).sound_for(&chain, now).is_none());
    }
}
