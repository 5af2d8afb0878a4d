//! The gateway: holds the agents' links, and serves consoles as an aggregated API.

mod agents;
mod api;
mod console;
mod front_proxy;
mod review;
mod route;

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, Client};
use nave_common::{
    process::Tasks,
    serve::{self, Readiness},
    watch::follow_one,
};
use nave_link::tls::{self, Credentials};
use rustls::ServerConfig;
use tokio::sync::watch;

use self::{front_proxy::FrontProxy, review::Reviews, route::Routes};
use crate::names::{GATEWAY_SECRET, NAMESPACE, tls_pair};

#[derive(Clone, Debug, clap::Args)]
pub struct Settings {
    /// Where agents dial in. This is the only port to expose to other networks
    #[arg(long, default_value = "0.0.0.0:7443", value_name = "ADDRESS")]
    agent_listen: SocketAddr,
    /// Where to serve consoles to the hub's API server
    #[arg(long, default_value = "0.0.0.0:8443", value_name = "ADDRESS")]
    api_listen: SocketAddr,
    /// Where to serve /livez and /readyz
    #[arg(long, default_value = "0.0.0.0:8081", value_name = "ADDRESS")]
    health_listen: SocketAddr,
}

struct Gateway {
    client: Client,
    routes: Arc<Routes>,
    reviews: Reviews,
    serving: watch::Receiver<Serving>,
    front_proxy: watch::Receiver<Arc<FrontProxy>>,
}

/// One certificate, for the two ports.
#[derive(Clone)]
struct Serving {
    agents: Arc<ServerConfig>,
    api: Arc<ServerConfig>,
}

impl Serving {
    fn new(secret: Secret) -> Result<Self> {
        let (chain, key) = tls_pair(&secret).context("it lacks tls.crt or tls.key")?;
        let credentials = || Credentials::from_pem(chain, key);
        Ok(Self { agents: tls::server(credentials()?)?, api: front_proxy::tls(credentials()?)? })
    }
}

pub async fn run(client: Client, settings: Settings) -> Result<()> {
    let mut tasks = Tasks::default();
    let readiness = Readiness::default();
    let agent_listener = serve::listen(settings.agent_listen, "agents").await?;
    let api_listener = serve::listen(settings.api_listen, "the console API").await?;
    tasks.spawn("health probes", readiness.clone().serve(serve::listen(settings.health_listen, "probes").await?));

    let routes = Arc::new(Routes::default());
    let listed = route::follow(&client, &routes, &mut tasks);
    let secrets = Api::<Secret>::namespaced(client.clone(), NAMESPACE);
    let serving = setting(&mut tasks, secrets, GATEWAY_SECRET, Serving::new).await?;
    let settings_maps = Api::<ConfigMap>::namespaced(client.clone(), "kube-system");
    let parse = |map| FrontProxy::new(map).map(Arc::new);
    let front_proxy = setting(&mut tasks, settings_maps, "extension-apiserver-authentication", parse).await?;
    listed.await;

    let gateway = Arc::new(Gateway { reviews: Reviews::new(&client), client, routes, serving, front_proxy });
    tasks.spawn("the agents' port", agents::serve(gateway.clone(), agent_listener));
    let serving = gateway.serving.clone();
    let answer = move |request, chain| api::answer(gateway.clone(), request, chain);
    tasks.spawn("the console API", serve::https(api_listener, move || serving.borrow().api.clone(), answer));
    readiness.set(true);
    tracing::info!("serving agents on {} and consoles on {}", settings.agent_listen, settings.api_listen);
    Err(tasks.failure().await)
}

/// Waits for a usable value in the named object, and then follows it. A later bad or missing one leaves the last in use.
async fn setting<K, T>(
    tasks: &mut Tasks,
    api: Api<K>,
    name: &'static str,
    parse: fn(K) -> Result<T>,
) -> Result<watch::Receiver<T>>
where
    K: kube::Resource<DynamicType = ()> + Clone + serde::de::DeserializeOwned + std::fmt::Debug + Send + 'static,
    T: Send + Sync + 'static,
{
    let (first, received) = tokio::sync::oneshot::channel();
    let (mut first, mut current) = (Some(first), None::<watch::Sender<T>>);
    let on_change = move |object: Option<K>| match (object.context("it does not exist yet").and_then(parse), &current) {
        (Err(error), _) => tracing::warn!("cannot use the {} {name}: {error}", K::kind(&())),
        (Ok(value), Some(current)) => drop(current.send_replace(value)),
        (Ok(value), None) => {
            let (sender, receiver) = watch::channel(value);
            current = Some(sender);
            first.take().map(|first| first.send(receiver));
        }
    };
    tasks.spawn("the watch on a setting", follow_one(api, name, on_change));
    Ok(received.await?)
}
