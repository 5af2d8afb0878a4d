//! Keeps the hub's own objects in place: the gateways' certificate, the webhook's CA, and the HubGateway's objects.

use std::{fmt::Debug, sync::Arc};

use k8s_openapi::{
    api::{
        admissionregistration::v1::ValidatingWebhookConfiguration,
        core::v1::{Secret, Service},
    },
    kube_aggregator::pkg::apis::apiregistration::v1::APIService,
};
use kube::{Api, Resource, api::PartialObjectMeta};
use nave_common::{
    process::one_line,
    queue::{Next, Queue},
    watch::{self, Select},
};
use nave_crds::HubGateway;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::{Leader, admission, authority::RENEWAL_CHECK, exposure};
use crate::names::{GATEWAY_SECRET, GATEWAY_SERVICE, NAMESPACE, WEBHOOK_CONFIGURATION};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Fixture {
    GatewayCertificate,
    WebhookCa,
    Exposure,
}

pub async fn keep(leader: Arc<Leader>, shutdown: CancellationToken) {
    let (client, queue) = (&leader.client, Arc::new(Queue::default()));
    let api_service = exposure::api_service_name();
    let watches = async {
        tokio::join!(
            trigger::<Secret>(
                Api::namespaced(client.clone(), NAMESPACE),
                Select::Name(GATEWAY_SECRET),
                &queue,
                Fixture::GatewayCertificate
            ),
            trigger::<ValidatingWebhookConfiguration>(
                Api::all(client.clone()),
                Select::Name(WEBHOOK_CONFIGURATION),
                &queue,
                Fixture::WebhookCa
            ),
            trigger::<HubGateway>(Api::all(client.clone()), Select::All, &queue, Fixture::Exposure),
            trigger::<Service>(
                Api::namespaced(client.clone(), NAMESPACE),
                Select::Name(GATEWAY_SERVICE),
                &queue,
                Fixture::Exposure
            ),
            trigger::<APIService>(Api::all(client.clone()), Select::Name(&api_service), &queue, Fixture::Exposure),
        )
    };
    let working = queue.clone().work(3, shutdown, |fixture| mend(leader.clone(), fixture));
    tokio::select! { () = working => {}, _ = watches => {} }
}

async fn trigger<K>(api: Api<PartialObjectMeta<K>>, select: Select<'_>, queue: &Queue<Fixture>, fixture: Fixture)
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    watch::follow(api, select, drop, |_| queue.mark([fixture])).await;
}

async fn mend(leader: Arc<Leader>, fixture: Fixture) -> Next {
    let Leader { client, authority, .. } = &*leader;
    let mended = match fixture {
        Fixture::GatewayCertificate => authority.certify_gateways(client).await.map(|()| Next::After(RENEWAL_CHECK)),
        Fixture::WebhookCa => admission::publish_ca(client, authority.certificate()).await.map(|()| Next::Idle),
        Fixture::Exposure => exposure::reconcile(client, authority).await.map(|()| Next::Idle),
    };
    mended.unwrap_or_else(|error| {
        tracing::warn!(?fixture, "{}", one_line(&error));
        Next::Retry
    })
}
