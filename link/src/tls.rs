//! Who may be at each end. One CA signs three roles, and a certificate of one role is useless in another.
//!
//! A server is checked by its role and the CA's pin, never by the name that was dialled, so a gateway's address can
//! change without a new certificate.

use std::sync::Arc;

use aws_lc_rs::digest;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, ServerConfig, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{CryptoProvider, aws_lc_rs::default_provider, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::WebPkiClientVerifier,
    version::TLS13,
};
use x509_parser::{certificate::X509Certificate, prelude::FromDer};

/// The DNS name in a gateway's certificate.
pub const GATEWAY: &str = "gateway.nave.internal";
/// The DNS name in a controller's certificate.
pub const CONTROLLER: &str = "controller.nave.internal";

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes))
}

/// `N` bytes from the system's generator, in hexadecimal.
pub fn random_hex<const N: usize>() -> String {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).expect("AWS-LC aborts rather than return without randomness");
    hex::encode(bytes)
}

/// A private key and its certificates, the holder's own first.
pub struct Credentials {
    pub chain: Vec<CertificateDer<'static>>,
    pub key: PrivateKeyDer<'static>,
}

impl Credentials {
    pub fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self, Error> {
        let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>();
        Ok(Self {
            chain: chain.map_err(|_| CertificateError::BadEncoding)?,
            key: PrivateKeyDer::from_pem_slice(key).map_err(|_| Error::General("the key is not in PEM".into()))?,
        })
    }
}

/// What a certificate says of its holder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subject {
    /// The common name. For an agent, its cluster.
    pub name: String,
    /// For a CA, this is its pin.
    pub key_sha256: String,
    /// Unix seconds.
    pub not_before: i64,
    pub not_after: i64,
}

impl Subject {
    pub fn of(certificate: &CertificateDer<'_>) -> Result<Self, Error> {
        let (_, parsed) = X509Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding)?;
        let name = parsed.subject().iter_common_name().next().and_then(|name| name.as_str().ok());
        Ok(Self {
            name: name.unwrap_or_default().to_owned(),
            key_sha256: sha256(parsed.public_key().raw),
            not_before: parsed.validity().not_before.timestamp(),
            not_after: parsed.validity().not_after.timestamp(),
        })
    }

    pub fn of_pem(certificate: &[u8]) -> Result<Self, Error> {
        Self::of(&CertificateDer::from_pem_slice(certificate).map_err(|_| CertificateError::BadEncoding)?)
    }

    /// When the certificate is due for renewal, in Unix seconds.
    pub fn half_life(&self) -> i64 {
        self.not_before.midpoint(self.not_after)
    }
}

/// For a gateway or a controller, whose chain ends with the CA. A caller may come without a certificate, to enrol.
pub fn server(credentials: Credentials) -> Result<Arc<ServerConfig>, Error> {
    let provider = Arc::new(default_provider());
    let agents = WebPkiClientVerifier::builder_with_provider(roots(credentials.chain.last())?, provider.clone())
        .allow_unauthenticated()
        .build()
        .map_err(|error| Error::General(error.to_string()))?;
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&[&TLS13])?
        .with_client_cert_verifier(agents)
        .with_single_cert(credentials.chain, credentials.key)?;
    // A resumed session would skip the check of the agent's certificate.
    config.send_tls13_tickets = 0;
    Ok(Arc::new(config))
}

/// For an agent that dials the holder of `role`.
pub fn client(ca_pin: &str, role: &'static str, credentials: Option<Credentials>) -> Result<Arc<ClientConfig>, Error> {
    let provider = Arc::new(default_provider());
    let role = ServerName::try_from(role).map_err(|error| Error::General(error.to_string()))?;
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&[&TLS13])?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(PinnedCa { pin: ca_pin.to_owned(), role, provider }));
    Ok(Arc::new(match credentials {
        Some(credentials) => builder.with_client_auth_cert(credentials.chain, credentials.key)?,
        None => builder.with_no_client_auth(),
    }))
}

/// Whether a handshake failed because the two ends belong to different CAs. Either end can ask.
pub fn is_other_ca(error: &std::io::Error) -> bool {
    matches!(
        error.get_ref().and_then(|inner| inner.downcast_ref()),
        Some(
            Error::InvalidCertificate(CertificateError::UnknownIssuer)
                | Error::AlertReceived(rustls::AlertDescription::UnknownCA)
        )
    )
}

fn roots(ca: Option<&CertificateDer<'_>>) -> Result<Arc<RootCertStore>, Error> {
    let mut roots = RootCertStore::empty();
    roots.add(ca.ok_or(CertificateError::UnknownIssuer)?.clone())?;
    Ok(Arc::new(roots))
}

/// Finds the pinned CA among the certificates that the server sent, and then verifies as usual.
#[derive(Debug)]
struct PinnedCa {
    pin: String,
    role: ServerName<'static>,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for PinnedCa {
    fn verify_server_cert(
        &self,
        server: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        _dialled: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let ca = others.iter().find(|other| Subject::of(other).is_ok_and(|ca| ca.key_sha256 == self.pin));
        WebPkiServerVerifier::builder_with_provider(roots(ca)?, self.provider.clone())
            .build()
            .map_err(|error| Error::General(error.to_string()))?
            .verify_server_cert(server, &[], &self.role, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
