//! Getting a certificate: first with a join token, and from then on by proving the key.

use std::{convert::Infallible, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use k8s_openapi::jiff::Timestamp;
use nave_common::{backoff::Backoff, process::Trouble};
use nave_link::{JoinToken, tls};
use nave_proto::{EnrolRequest, stream_header::Purpose};
use rcgen::{CertificateParams, KeyPair};

use super::{
    hub::{self, Rejected},
    identity::{self, Identity, Store, Stored},
};
use crate::Agent;

const DEADLINE: Duration = Duration::from_secs(20);

/// Brings the identity up to date with the Secrets: enrols with a token that is new, and renews when that is due.
pub async fn refresh(agent: &Agent) -> Result<()> {
    let (store, identities) = (Store::new(&agent.client), &agent.identities);
    // The link must not depend on this cluster's API server, which may be what the hub needs to hear about.
    let joined = follow_secrets(agent, &store).await;
    if let Some(mut identity) = identities.current().ok().filter(Identity::is_due_for_renewal) {
        certify(agent, &mut identity, "").await.context("cannot renew the certificate")?;
        identities.set(identity.clone());
        tracing::info!("renewed the certificate");
        store.save(&Stored { enrolled: Some(identity), ..store.load().await? }).await?;
    }
    joined
}

/// Renews in place: the link and its consoles go on.
pub async fn keep_renewed(agent: &Agent) -> Result<Infallible> {
    let (mut backoff, mut trouble) =
        (Backoff::new(Duration::from_millis(200), Duration::from_secs(30)), Trouble::default());
    loop {
        agent.identities.renewal_due().await;
        backoff.wait().await;
        if let Err(error) = refresh(agent).await {
            trouble.report(&error);
        }
        if !agent.identities.current()?.is_due_for_renewal() {
            backoff.reset();
        }
    }
}

async fn follow_secrets(agent: &Agent, store: &Store) -> Result<()> {
    let mut stored = store.load().await?;
    // For the same key, what is in memory is at least as new.
    let known = agent.identities.current().ok();
    let known = known.filter(|known| stored.enrolled.as_ref().is_none_or(|stored| stored.key == known.key));
    stored.enrolled = known.or(stored.enrolled);
    if let Some(identity) = &stored.enrolled {
        agent.identities.set(identity.clone());
    }
    match store.token().await? {
        Ok(Some(token)) if stored.enrolled.as_ref().is_some_and(|identity| identity.is_for(&token)) => Ok(()),
        Ok(Some(token)) => join(agent, store, stored, &token).await,
        Ok(None) if stored.enrolled.is_some() => Ok(()),
        Ok(None) => Err(anyhow!(identity::missing_token())),
        Err(error) => Err(anyhow!(Rejected(format!("{error:#}")))),
    }
}

async fn join(agent: &Agent, store: &Store, stored: Stored, token: &JoinToken) -> Result<()> {
    let earlier_try = stored.enrolling.filter(|identity| identity.is_for(token));
    let mut identity = Identity::for_token(token, earlier_try.as_ref().map(|identity| identity.key.clone()))?;
    if earlier_try.is_none() {
        store.save(&Stored { enrolled: stored.enrolled, enrolling: Some(identity.clone()) }).await?;
    }
    certify(agent, &mut identity, &token.secret).await?;
    store.save(&Stored { enrolled: Some(identity.clone()), enrolling: None }).await?;
    agent.identities.set(identity);
    tracing::info!("enrolled as cluster {}", token.cluster);
    Ok(())
}

async fn certify(agent: &Agent, identity: &mut Identity, secret: &str) -> Result<()> {
    let proof = CertificateParams::default().serialize_request(&KeyPair::from_pem(&identity.key)?)?;
    let request = EnrolRequest {
        cluster: identity.cluster.clone(),
        secret: secret.to_owned(),
        certificate_request: proof.der().to_vec().into(),
        cluster_uid: agent.presence.cluster_uid.clone(),
    };
    let anonymous = |role| tls::client(&identity.ca_pin, role, None);
    let asking = async {
        let mut link = hub::dial(agent, &agent.identities.gateway_of(identity)?, &anonymous(tls::GATEWAY)?).await?;
        let mut stream = link.accept().await.context("the gateway is busy, or reaches no controller")?;
        let Purpose::Control(_) = hub::purpose(&mut stream).await? else { bail!("the gateway offers no enrolment") };
        let mut controller = hub::controller(stream, anonymous(tls::CONTROLLER)?).await?;
        Ok(controller.calls.enrol(request).await.map_err(|status| hub::explain(agent, &status))?.into_inner())
    };
    let answer = tokio::time::timeout(DEADLINE, asking).await.context("the hub does not answer")??;
    identity.renew_at = Timestamp::now().as_second().saturating_add_unsigned(answer.renew_after_seconds);
    (identity.certificate, identity.ca_pin) = (answer.certificate_pem, answer.ca_pin);
    Ok(())
}
