//! Stand-ins for HyperShift, Flux's helm-controller and Cluster API: one process, on the hub.
//!
//! The planners in `hypershift`, `flux` and `capi` return what the real controllers would write. `planes` runs a real
//! API server for each cluster that they bring up.

mod capi;
mod flux;
mod hypershift;
mod levers;
mod planes;
mod secrets;
#[cfg(test)]
mod tests;

use std::{net::Ipv4Addr, sync::Arc, time::Duration};

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use nave_common::{
    process::{Tasks, shutdown_signal},
    queue::Queue,
    serve::{Readiness, listen},
};

use self::planes::{Plane, Planes};
use super::{
    control::{Cast, Control, waker},
    install,
    kubevirt::vmi::Power,
    world::{Key, Kind, Object, View, World, uid_of},
    write::Write,
};
use crate::{Cluster, sandbox::Sandbox};

pub async fn run(sandbox: Sandbox) -> Result<()> {
    let shutdown = shutdown_signal()?;
    let user = sandbox.layout.pki(Cluster::Hub).stand_ins_client;
    let access = crate::kubeconfig::Access::as_user(&sandbox.layout, &sandbox.settings.ports, Cluster::Hub, &user)?;
    let client = access.client().await?;
    let probes = listen((Ipv4Addr::LOCALHOST, sandbox.settings.ports.hub.stand_ins_health).into(), "health probes");
    let (mut tasks, readiness) = (Tasks::default(), Readiness::default());
    tasks.spawn("health probes", readiness.clone().serve(probes.await?));
    let control = Control::new(client.clone(), Hub { world: World::default(), planes: Planes::new(sandbox) });

    let serve = async {
        install::hub(&client).await?;
        control.watch(&mut tasks).await;
        tasks.spawn("the stand-ins' controllers", control.clone().work(shutdown.clone()));
        readiness.set(true);
        tracing::info!("the stand-ins for HyperShift, Flux and Cluster API are ready");
        Err(tasks.failure().await)
    };
    let outcome = shutdown.run_until_cancelled(serve).await.filter(|_| !shutdown.is_cancelled());
    drop(tasks);
    let stopped = control.state.lock().planes.stop_all();
    stopped.await;
    outcome.unwrap_or(Ok(()))
}

struct Hub {
    world: World,
    planes: Planes,
}

impl Cast for Hub {
    const KINDS: &[Kind] = &Kind::HUB;

    fn world(&mut self) -> &mut World {
        &mut self.world
    }

    fn resume(&mut self, queue: &Arc<Queue<Key>>) {
        let clusters = || self.world.of_kind(Kind::HostedCluster).chain(self.world.of_kind(Kind::Cluster));
        for uid in self.planes.saved() {
            match clusters().find(|(_, cluster)| uid_of(cluster) == uid) {
                Some((key, _)) => self.planes.start(&uid, key, waker(queue, key)),
                None => self.planes.discard(&uid),
            }
        }
    }

    fn plan(&mut self, key: &Key, refusal: Option<&str>, queue: &Arc<Queue<Key>>) -> (Vec<Write>, Option<Duration>) {
        let Self { world, planes } = self;
        if planes.reap() {
            queue.mark(world.readers_of(&Key::vacancy()));
        }
        let view = world.view(Timestamp::now());
        let writes = world.objects.get(key).map(|object| {
            let uid = uid_of(object);
            let (writes, power) = plan(&view, key.kind, object, &planes.get(uid), refusal);
            match power {
                Power::On => planes.start(uid, key, waker(queue, key)),
                Power::Off => planes.end(uid),
                Power::Unchanged => {}
            }
            writes
        });
        let reads = view.into_reads();
        world.record(key, reads);
        (writes.unwrap_or_default(), None)
    }

    fn release(&mut self, uid: &str) -> bool {
        // The room is free only when the processes have ended.
        self.planes.end(uid);
        false
    }
}

fn plan(view: &View, kind: Kind, object: &Object, plane: &Plane, refusal: Option<&str>) -> (Vec<Write>, Power) {
    let writes = match kind {
        Kind::HostedCluster => return hypershift::cluster::plan(view, object, plane, refusal),
        Kind::Cluster => return capi::cluster::plan(view, object, plane),
        Kind::NodePool => Vec::from_iter(hypershift::pool::plan(view, object)),
        Kind::HelmRelease => flux::release::plan(view, object, refusal),
        Kind::MachineDeployment => Vec::from_iter(capi::workers::plan(view, object)),
        Kind::VSphereIdentity => Vec::from_iter(capi::vsphere::plan(view, object)),
        _ if capi::PROVIDERS.contains(&kind) => capi::provider::plan(view, kind, object),
        _ => Vec::new(),
    };
    (writes, Power::Unchanged)
}
