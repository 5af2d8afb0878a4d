//! What certificates and tokens say of their own end. No signature is checked.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use x509_parser::pem::Pem;

/// When an account stops working. The earlier of two is the lesser.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct End {
    pub at: Timestamp,
    /// What ends then: `client certificate`, `token` or `CA`.
    pub part: &'static str,
}

impl End {
    fn new(seconds: i64, part: &'static str) -> Option<Self> {
        Some(Self { at: Timestamp::from_second(seconds).ok()?, part })
    }
}

/// The certificates of a PEM text.
pub struct Bundle {
    /// In seconds, because "never" is written as a time that a `Timestamp` cannot hold.
    ends: Vec<i64>,
}

/// Whether a PEM text holds a private key that needs no password, and nothing damaged.
pub fn holds_key(pem: &[u8]) -> bool {
    let is_key = |block: &Pem| ["PRIVATE KEY", "RSA PRIVATE KEY", "EC PRIVATE KEY"].contains(&&*block.label);
    Pem::iter_from_buffer(pem).collect::<Result<Vec<_>, _>>().is_ok_and(|blocks| blocks.iter().any(is_key))
}

impl Bundle {
    /// None unless it holds a certificate, and nothing damaged.
    pub fn certificates(pem: &[u8]) -> Option<Self> {
        let mut ends = Vec::new();
        for block in Pem::iter_from_buffer(pem) {
            let block = block.ok()?;
            if block.label == "CERTIFICATE" {
                ends.push(block.parse_x509().ok()?.validity().not_after.timestamp());
            }
        }
        (!ends.is_empty()).then_some(Self { ends })
    }

    /// A chain needs each of its certificates.
    pub fn first_end(&self) -> Option<End> {
        End::new(*self.ends.iter().min()?, "client certificate")
    }

    /// A list of CAs may hold old ones that nothing needs.
    pub fn last_end(&self) -> Option<End> {
        End::new(*self.ends.iter().max()?, "CA")
    }
}

/// The claim `exp`, if the token is a JWT and has one.
pub fn token_end(token: &str) -> Option<End> {
    let [_, claims, _] = token.split('.').collect::<Vec<_>>()[..] else { return None };
    let claims: Value = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(claims.trim_end_matches('=')).ok()?).ok()?;
    End::new(claims["exp"].as_f64()? as i64, "token")
}
