//! The agent's side of getting a link: QUIC where it passes, else TCP, through a proxy or inside a WebSocket if need be.

use std::{error::Error, io, pin::pin, sync::Arc, time::Duration};

use http::Uri;
use hyper_util::client::{
    legacy::connect::{HttpConnector, proxy::Tunnel},
    proxy::matcher::{Intercept, Matcher},
};
use rustls::{
    CertificateError, ClientConfig,
    pki_types::{CertificateDer, ServerName, pem::PemObject},
};
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::{TlsConnector, client::TlsStream};
use tower::ServiceExt;

use crate::{Acceptor, Address, Duplex, Transport, quic, tls, websocket};

const TCP_DEADLINE: Duration = Duration::from_secs(10);
/// Where UDP is blocked nothing says so, and this is all that waiting for QUIC costs.
const QUIC_HEAD_START: Duration = Duration::from_millis(300);
const QUIC_DEADLINE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Choice {
    #[default]
    Auto,
    Tcp,
    Quic,
}

pub struct Dialer {
    choice: Choice,
    proxies: Matcher,
    public_roots: Vec<CertificateDer<'static>>,
}

impl Dialer {
    pub fn new(choice: Choice) -> Self {
        Self { choice, proxies: Matcher::builder().build_lossy(), public_roots: Vec::new() }
    }

    /// Takes the values of `HTTPS_PROXY` and `NO_PROXY`. A proxy that cannot be used is an error, never gone around.
    pub fn with_proxy(self, proxy: &str, exceptions: &str) -> io::Result<Self> {
        // A bare # or / in a password ends the address there, and its first half would pass for a port and be logged.
        let authority = proxy.split_once("://").map_or(proxy, |(_, rest)| rest).trim_end_matches('/');
        let host = authority.rsplit('@').next().unwrap_or_default();
        let port = host.rsplit(']').next().and_then(|rest| rest.split_once(':'));
        let is_sound = !authority.contains(['#', '/', '?']) && port.is_none_or(|(_, port)| port.parse::<u16>().is_ok());
        let proxies = Matcher::builder().https(proxy).no(exceptions).build_strict().ok().filter(|_| is_sound);
        let advice = "it must be like http://user:password@host:port, with signs in the password percent-encoded";
        Ok(Self { proxies: proxies.ok_or_else(|| io::Error::other(advice))?, ..self })
    }

    /// Trusts these CAs in PEM, besides the system's, for whatever ends TLS on the way.
    pub fn with_ca_bundle(self, pem: &[u8]) -> io::Result<Self> {
        let public_roots: Vec<_> =
            CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().map_err(io::Error::other)?;
        if public_roots.is_empty() {
            return Err(io::Error::other("it holds no certificate in PEM"));
        }
        Ok(Self { public_roots, ..self })
    }

    /// Whether QUIC is worth trying. A proxy cannot carry it, and going around the proxy is not ours to decide.
    pub fn may_use_quic(&self, gateway: &Address) -> bool {
        self.choice == Choice::Quic || self.choice == Choice::Auto && matches!(self.proxy(gateway), Ok(None))
    }

    pub fn may_use_tcp(&self) -> bool {
        self.choice != Choice::Quic
    }

    /// Resolves the name afresh on every call.
    pub async fn dial(&self, gateway: &Address, tls: &Arc<ClientConfig>) -> io::Result<Acceptor> {
        let (mut quic, mut tcp) = (pin!(self.dial_quic(gateway, tls)), pin!(self.dial_tcp(gateway, tls)));
        if self.choice == Choice::Quic {
            return quic.await;
        }
        if !self.may_use_quic(gateway) {
            return tcp.await;
        }
        // Of two failures TCP's is the one to tell, because it knows more of the cause.
        match timeout(QUIC_HEAD_START, &mut quic).await {
            Ok(Ok(link)) => Ok(link),
            Ok(Err(_)) => tcp.await,
            Err(_) => tokio::select! {
                by_quic = &mut quic => match by_quic {
                    Ok(link) => Ok(link),
                    Err(_) => tcp.await,
                },
                by_tcp = &mut tcp => match by_tcp {
                    Err(error) if !tls::is_other_ca(&error) => quic.await.or(Err(error)),
                    settled => settled,
                },
            },
        }
    }

    pub async fn dial_quic(&self, gateway: &Address, tls: &Arc<ClientConfig>) -> io::Result<Acceptor> {
        timeout(QUIC_DEADLINE, quic::dial(gateway, tls.clone()))
            .await
            .map_err(|_| io::Error::other("no answer over UDP"))?
    }

    pub async fn dial_tcp(&self, gateway: &Address, tls: &Arc<ClientConfig>) -> io::Result<Acceptor> {
        use CertificateError::{ExpiredContext, NotValidYetContext, UnknownIssuer};
        let dialling = async {
            let refusal = match secure(self.connect(gateway).await?, gateway, tls).await {
                Ok(secured) => return Acceptor::over(secured).await,
                Err(refusal) => refusal,
            };
            match tls::cause(&refusal) {
                None | Some(rustls::Error::InvalidCertificate(UnknownIssuer)) => Err(refusal),
                Some(rustls::Error::InvalidCertificate(ExpiredContext { time, not_after })) => Err(skew(
                    time.as_secs().abs_diff(not_after.as_secs()),
                    "ago, so it is that far ahead, or no controller renews it",
                    "expired",
                )),
                Some(rustls::Error::InvalidCertificate(NotValidYetContext { time, not_before })) => Err(skew(
                    time.as_secs().abs_diff(not_before.as_secs()),
                    "from now, so it is at least that far behind the hub's",
                    "begins",
                )),
                // Something speaks TLS there, and it is not a gateway.
                Some(_) => self.dial_websocket(gateway, tls).await,
            }
        };
        timeout(TCP_DEADLINE, dialling).await.map_err(|_| io::Error::other("no answer over TCP"))?
    }

    async fn dial_websocket(&self, gateway: &Address, tls: &Arc<ClientConfig>) -> io::Result<Acceptor> {
        let in_between =
            |what: String| io::Error::other(format!("a proxy or an ingress on the way ends TLS, and {what}"));
        let public = tls::public_client(&self.public_roots).map_err(io::Error::other)?;
        let outer =
            secure(self.connect(gateway).await?, gateway, &public).await.map_err(|error| {
                match tls::is_other_ca(&error) {
                    true => in_between("its certificate is not trusted: give its CA with --ca-bundle".into()),
                    false => in_between(error.to_string()),
                }
            })?;
        let carrier = websocket::dial(outer, gateway)
            .await
            .map_err(|error| in_between(format!("passes no WebSocket: {error}")))?;
        let link = Acceptor::over(secure(carrier, gateway, tls).await?).await?;
        Ok(Acceptor { transport: Transport::WebSocket, ..link })
    }

    fn proxy(&self, gateway: &Address) -> io::Result<Option<Intercept>> {
        Ok(self.proxies.intercept(&uri(gateway)?))
    }

    async fn connect(&self, gateway: &Address) -> io::Result<TcpStream> {
        let mut connector = HttpConnector::new();
        connector.enforce_http(false);
        connector.set_nodelay(true);
        // Shared among the addresses of the name, so that a dead one does not use it all up.
        connector.set_connect_timeout(Some(TCP_DEADLINE / 2));
        let Some(proxy) = self.proxy(gateway)? else {
            return Ok(connector.oneshot(uri(gateway)?).await.map_err(io::Error::other)?.into_inner());
        };
        // Its address has no password in it: that is kept apart.
        let failed = |why: String| io::Error::other(format!("the proxy {}: {why}", proxy.uri()));
        if proxy.uri().scheme_str() != Some("http") {
            return Err(failed("only http:// proxies can be used".into()));
        }
        let mut tunnel = Tunnel::new(proxy.uri().clone(), connector);
        if let Some(login) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(login.clone());
        }
        let tunnelled = tunnel.oneshot(uri(gateway)?).await.map_err(|error| {
            // The library keeps the proxy's status code to itself.
            let causes = std::iter::successors(error.source(), |&cause| cause.source());
            failed(causes.last().map_or_else(
                || {
                    format!(
                        "{error}: check the user and password in HTTPS_PROXY, and that it allows CONNECT to {gateway}"
                    )
                },
                ToString::to_string,
            ))
        });
        Ok(tunnelled?.into_inner())
    }
}

fn uri(gateway: &Address) -> io::Result<Uri> {
    format!("https://{gateway}").parse().map_err(io::Error::other)
}

/// The host's name goes out as SNI, for routers.
async fn secure<S: Duplex>(connection: S, gateway: &Address, tls: &Arc<ClientConfig>) -> io::Result<TlsStream<S>> {
    let name = ServerName::try_from(gateway.host.clone()).map_err(io::Error::other)?;
    TlsConnector::from(tls.clone()).connect(name, connection).await
}

fn skew(seconds: u64, conclusion: &str, verb: &str) -> io::Error {
    let minutes = seconds.div_ceil(60);
    io::Error::other(format!(
        "clock skew: by this machine's clock the gateway's certificate {verb} {minutes} minutes {conclusion}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_address_that_would_be_misread_is_refused_without_being_quoted() {
        let with = |proxy| Dialer::new(Choice::Auto).with_proxy(proxy, "");
        for sound in
            ["http://me:se%23cret@proxy:3128/", "proxy.example.com:3128", "http://[fd00::1]:3128", "http://proxy"]
        {
            assert!(!with(sound).unwrap().may_use_quic(&"hub:443".parse().unwrap()), "{sound}");
        }
        assert!(with("").unwrap().may_use_quic(&"hub:443".parse().unwrap()));
        for misread in ["http://me:sec#ret@proxy:3128", "http://me:12/secret@proxy", "http://me:secret@proxy:259930"] {
            assert!(!with(misread).err().unwrap().to_string().contains("sec"));
        }
    }
}
