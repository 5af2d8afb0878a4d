//! What the API server calls: admission webhooks, the aggregated API `subresources.kubevirt.io`, and a kubelet.

pub mod admission;
pub mod kubelet;
mod subresources;

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result};
use http::StatusCode;
use nave_common::serve::{self, Chain, Request, Response};
use rustls::{
    RootCertStore, ServerConfig,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientCertVerifierBuilder, WebPkiClientVerifier},
};
use tokio::net::TcpListener;

use super::{Args, control::Control};

pub const GROUP_VERSION: &str = "subresources.kubevirt.io/v1";

/// Webhook calls bring no certificate. One that is presented must be the front proxy's.
pub fn tls(args: &Args) -> Result<Arc<ServerConfig>> {
    server(args, callers(&args.front_proxy_ca)?.allow_unauthenticated())
}

/// Every caller must present the API server's certificate for kubelets.
pub fn kubelet_tls(args: &Args) -> Result<Arc<ServerConfig>> {
    server(args, callers(&args.kubelet_client_ca)?)
}

fn callers(ca: &Path) -> Result<ClientCertVerifierBuilder> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(ca)? {
        roots.add(certificate)?;
    }
    Ok(WebPkiClientVerifier::builder_with_provider(roots.into(), default_provider().into()))
}

fn server(args: &Args, callers: ClientCertVerifierBuilder) -> Result<Arc<ServerConfig>> {
    let key = PrivateKeyDer::from_pem_file(&args.tls_key);
    let key = key.with_context(|| format!("cannot read a key from {}", args.tls_key.display()))?;
    let config =
        ServerConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions()?;
    Ok(config.with_client_cert_verifier(callers.build()?).with_single_cert(certificates(&args.tls_cert)?, key)?.into())
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let certificates = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
    certificates.with_context(|| format!("cannot read certificates from {}", file.display()))
}

pub async fn serve(listener: TcpListener, tls: Arc<ServerConfig>, control: Arc<Control>) {
    serve::https(listener, move || tls.clone(), move |request, chain| route(control.clone(), request, chain)).await;
}

async fn route(control: Arc<Control>, request: Request, chain: Chain) -> Response {
    if let Some(webhook) = admission::Webhook::at(request.uri().path()) {
        return webhook.answer(request).await;
    }
    if chain.is_empty() || !request.headers().contains_key("x-remote-user") {
        return serve::failure(StatusCode::UNAUTHORIZED, "the KubeVirt stand-in answers only the API server");
    }
    subresources::answer(&control, request)
        .await
        .unwrap_or_else(|refusal| serve::failure(refusal.code, &refusal.message))
}
