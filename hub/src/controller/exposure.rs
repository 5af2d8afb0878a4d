//! The HubGateway reconciler: points the API server at the gateways, and publishes what join tokens carry.

use anyhow::Result;
use k8s_openapi::{
    ByteString, api::core::v1::Service, jiff::Timestamp, kube_aggregator::pkg::apis::apiregistration::v1::APIService,
};
use kube::{
    Api, Client, Resource,
    api::{Patch, PatchParams},
};
use nave_common::client::{MANAGER, describe};
use nave_crds::{HubGateway, gateway::DEFAULT};
use nave_link::Address;
use serde_json::{Value, json};

use super::{
    authority::Authority,
    plan::{Conditions, Obstacle},
};
use crate::names::{CONSOLE_GROUP, CONSOLE_VERSION, GATEWAY_SERVICE, NAMESPACE};

pub fn api_service_name() -> String {
    format!("{CONSOLE_VERSION}.{CONSOLE_GROUP}")
}

pub async fn reconcile(client: &Client, authority: &Authority) -> Result<()> {
    let gateways = Api::<HubGateway>::all(client.clone());
    let mut failure = None;
    for gateway in gateways.list(&Default::default()).await? {
        let name = gateway.metadata.name.as_deref().unwrap_or_default();
        let mut status = gateway.status.clone().unwrap_or_default();
        let outcome = if name == DEFAULT {
            let expose = &gateway.spec.expose;
            status.address = Some(Address { host: expose.host.clone(), port: expose.port.try_into()? }.to_string());
            status.ca_pin = Some(authority.pin.clone());
            expose_api(client, &gateway, authority).await.unwrap_or_else(|error| {
                let obstacle = Obstacle::stalled("Refused", describe(&error));
                failure = Some(error);
                Err(obstacle)
            })
        } else {
            Err(Obstacle::stalled("NotDefault", format!("only the HubGateway named {DEFAULT} counts: delete this one")))
        };
        Conditions::of(&mut status.observed, &gateway.metadata, Timestamp::now()).summarise(&outcome);
        if json!(status) != json!(gateway.status) {
            gateways.patch_status(name, &PatchParams::default(), &Patch::Merge(json!({"status": status}))).await?;
        }
    }
    failure.map_or(Ok(()), |error| Err(error.into()))
}

async fn expose_api(
    client: &Client,
    gateway: &HubGateway,
    authority: &Authority,
) -> kube::Result<Result<(), Obstacle>> {
    if gateway.metadata.deletion_timestamp.is_some() {
        return Ok(Err(Obstacle::waiting("Deleting", "it is being deleted")));
    }
    let [service, api_service] = render(gateway, &authority.ca.chain).map(Patch::Apply);
    let params = PatchParams::apply(MANAGER).force();
    Api::<Service>::namespaced(client.clone(), NAMESPACE).patch(GATEWAY_SERVICE, &params, &service).await?;
    let stored = Api::<APIService>::all(client.clone()).patch(&api_service_name(), &params, &api_service).await?;
    let conditions = stored.status.and_then(|status| status.conditions).unwrap_or_default();
    Ok(match conditions.into_iter().find(|condition| condition.type_ == "Available") {
        Some(available) if available.status == "True" => Ok(()),
        // The API server's own message holds a port number that changes with each try.
        _ => Err(Obstacle::waiting(
            "ConsolesUnavailable",
            format!("the API server reaches no gateway: see `kubectl describe apiservice {}`", api_service_name()),
        )),
    })
}

fn render(gateway: &HubGateway, ca: &str) -> [Value; 2] {
    let expose = &gateway.spec.expose;
    let metadata = |name: &str| json!({"name": name, "ownerReferences": [gateway.controller_owner_ref(&())]});
    let service = json!({
        "apiVersion": "v1", "kind": "Service", "metadata": metadata(GATEWAY_SERVICE),
        "spec": {"type": "ExternalName", "externalName": expose.api_host.as_ref().unwrap_or(&expose.host)},
    });
    let api_service = json!({
        "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": metadata(&api_service_name()),
        "spec": {
            "group": CONSOLE_GROUP, "version": CONSOLE_VERSION, "groupPriorityMinimum": 1000, "versionPriority": 15,
            "service": {"namespace": NAMESPACE, "name": GATEWAY_SERVICE, "port": expose.api_port},
            "caBundle": ByteString(ca.into()),
        },
    });
    [service, api_service]
}
