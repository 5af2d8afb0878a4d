//! What certificates and tokens say of their own end. No signature is checked.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use x509_parser::pem::Pem;

/// What a PEM text holds.
pub struct Bundle {
    /// In seconds, because "never" is written as a time that a `Timestamp` cannot hold.
    ends: Vec<i64>,
    has_key: bool,
}

impl Bundle {
    /// None if a block is damaged.
    fn read(pem: &[u8]) -> Option<Self> {
        let mut bundle = Self { ends: Vec::new(), has_key: false };
        for block in Pem::iter_from_buffer(pem) {
            let block = block.ok()?;
            // The label is cut at its first space, so it cannot tell a private key from other blocks.
            if block.label == "CERTIFICATE" {
                bundle.ends.push(block.parse_x509().ok()?.validity().not_after.timestamp());
            }
        }
        let holds = |label: &str| String::from_utf8_lossy(pem).contains(&format!("-----BEGIN {label}-----"));
        bundle.has_key = ["PRIVATE KEY", "RSA PRIVATE KEY", "EC PRIVATE KEY"].into_iter().any(holds);
        Some(bundle)
    }

    /// None unless it holds a certificate, and nothing damaged.
    pub fn certificates(pem: &[u8]) -> Option<Self> {
        Self::read(pem).filter(|bundle| !bundle.ends.is_empty())
    }

    /// Whether it holds a private key that needs no password.
    pub fn holds_key(pem: &[u8]) -> bool {
        Self::read(pem).is_some_and(|bundle| bundle.has_key)
    }

    /// A chain needs each of its certificates.
    pub fn first_end(&self) -> Option<Timestamp> {
        Timestamp::from_second(*self.ends.iter().min()?).ok()
    }

    /// A list of CAs may hold old ones that nothing needs.
    pub fn last_end(&self) -> Option<Timestamp> {
        Timestamp::from_second(*self.ends.iter().max()?).ok()
    }
}

/// The claim `exp`, if the token is a JWT and has one.
pub fn token_end(token: &str) -> Option<Timestamp> {
    let [_, claims, _] = token.split('.').collect::<Vec<_>>()[..] else { return None };
    let claims: Value = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(claims.trim_end_matches('=')).ok()?).ok()?;
    Timestamp::from_second(claims["exp"].as_f64()? as i64).ok()
}
