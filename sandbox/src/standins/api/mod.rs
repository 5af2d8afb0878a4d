//! What the API server calls: admission webhooks, and the aggregated API `subresources.kubevirt.io`.

pub mod admission;
mod subresources;

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result};
use http::StatusCode;
use nave_common::serve::{self, Chain, Request, Response};
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use tokio::net::TcpListener;

use super::{Args, control::Control};

pub const GROUP_VERSION: &str = "subresources.kubevirt.io/v1";

/// Webhook calls bring no certificate. One that is presented must be the front proxy's.
pub fn tls(args: &Args) -> Result<Arc<ServerConfig>> {
    let mut front_proxy = RootCertStore::empty();
    for certificate in certificates(&args.front_proxy_ca)? {
        front_proxy.add(certificate)?;
    }
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let callers = WebPkiClientVerifier::builder_with_provider(front_proxy.into(), provider.clone())
        .allow_unauthenticated()
        .build()?;
    let key = PrivateKeyDer::from_pem_file(&args.tls_key);
    let key = key.with_context(|| format!("cannot read a key from {}", args.tls_key.display()))?;
    let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    Ok(config.with_client_cert_verifier(callers).with_single_cert(certificates(&args.tls_cert)?, key)?.into())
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
