//! Getting a certificate: first with a join token, and from then on by proving the key.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use nave_link::{JoinToken, tls};
use nave_proto::{EnrolRequest, stream_header::Purpose};
use rcgen::{CertificateParams, KeyPair};

use super::{
    hub::{self, Rejected},
    identity::{self, Identity, Store, Stored},
};
use crate::Agent;

const DEADLINE: Duration = Duration::from_secs(20);

/// Brings `current` up to date with the Secrets: enrols with a token that is new, and renews at half life.
pub async fn refresh(agent: &Agent, current: &tokio::sync::watch::Sender<Option<Identity>>) -> Result<()> {
    let store = Store::new(&agent.client);
    let mut stored = store.load().await?;
    stored.enrolled = stored.enrolled.or(current.borrow().clone());
    let joined = match store.token().await? {
        Ok(Some(token)) if stored.enrolled.as_ref().is_some_and(|identity| identity.is_for(&token)) => Ok(()),
        Ok(Some(token)) => join(agent, &store, &mut stored, &token).await,
        Ok(None) if stored.enrolled.is_some() => Ok(()),
        Ok(None) => Err(anyhow!(identity::missing_token())),
        Err(error) => Err(anyhow!(Rejected(format!("{error:#}")))),
    };
    current.send_replace(stored.enrolled.clone());
    // A bad token must not keep an identity that works from being renewed.
    if let Some(identity) = stored.enrolled.as_mut().filter(|identity| identity.is_due_for_renewal()) {
        identity.certificate = certify(agent, identity, "").await.context("cannot renew the certificate")?;
        current.send_replace(stored.enrolled.clone());
        store.save(&stored).await?;
        tracing::info!("renewed the certificate");
    }
    joined
}

async fn join(agent: &Agent, store: &Store, stored: &mut Stored, token: &JoinToken) -> Result<()> {
    let mut identity = match stored.enrolling.clone().filter(|identity| identity.is_for(token)) {
        Some(identity) => identity,
        None => {
            let identity = Identity::for_token(token)?;
            stored.enrolling = Some(identity.clone());
            store.save(stored).await?;
            identity
        }
    };
    identity.certificate = certify(agent, &identity, &token.secret).await?;
    *stored = Stored { enrolled: Some(identity), enrolling: None };
    store.save(stored).await?;
    tracing::info!("enrolled as cluster {}", token.cluster);
    Ok(())
}

async fn certify(agent: &Agent, identity: &Identity, secret: &str) -> Result<String> {
    let proof = CertificateParams::default().serialize_request(&KeyPair::from_pem(&identity.key)?)?;
    let request = EnrolRequest {
        cluster: identity.cluster.clone(),
        secret: secret.to_owned(),
        certificate_request: proof.der().to_vec().into(),
        cluster_uid: agent.cluster_uid.clone(),
    };
    let anonymous = |role| tls::client(&identity.ca_pin, role, None);
    let asking = async {
        let mut link = hub::dial(&identity.gateway, anonymous(tls::GATEWAY)?).await?;
        let mut stream = link.accept().await.context("the gateway reaches no controller")?;
        let Purpose::Control(_) = hub::purpose(&mut stream).await? else { bail!("the gateway offers no enrolment") };
        let mut controller = hub::controller(stream, anonymous(tls::CONTROLLER)?).await?;
        Ok(controller.calls.enrol(request).await.map_err(hub::explain)?.into_inner().certificate_pem)
    };
    tokio::time::timeout(DEADLINE, asking).await.context("the hub does not answer")?
}
