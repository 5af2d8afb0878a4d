//! An API server does not prove itself to a webhook, and a forged review would become an audit record. The callers who
//! could try that are tenants' pods, and those can be told by their address.

use std::{net::IpAddr, time::Duration};

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, ResourceExt, api::ListParams};
use moka::future::Cache;
use nave_common::client::describe;

const MEMORY: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Callers {
    pods: Api<Pod>,
    /// The tenant's pod at an address, if there is one.
    known: Cache<IpAddr, Option<String>>,
}

impl Callers {
    pub fn new(client: Client) -> Self {
        Self { pods: Api::all(client), known: Cache::builder().max_capacity(10_000).time_to_live(MEMORY).build() }
    }

    pub async fn admit(&self, caller: IpAddr) -> Result<(), String> {
        let caller = caller.to_canonical();
        let on_the_pod_network = "spec.hostNetwork=false,status.phase!=Succeeded,status.phase!=Failed";
        let at_caller =
            ListParams::default().fields(&format!("status.podIP={caller},{on_the_pod_network}")).match_any();
        let find = async {
            let pods = self.pods.list_metadata(&at_caller).await?;
            let paths = pods.iter().map(|pod| format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any()));
            // The tunnels by which a hosted API server reaches its cluster end in those namespaces.
            Ok(paths.into_iter().find(|path| !path.starts_with("kube-") && !path.starts_with("openshift-")))
        };
        match self.known.try_get_with(caller, find).await {
            Ok(None) => Ok(()),
            Ok(Some(pod)) => Err(format!("only the API server may call this, and {caller} is the pod {pod}")),
            Err(error) => Err(format!("cannot tell who is calling: {}", describe(&error))),
        }
    }
}
