//! Connects a stream from the gateway to a VM's console.

use anyhow::Result;
use http::StatusCode;
use nave_common::console::{self, Refusal};
use nave_link::Stream;
use nave_proto::{ConsoleAnswer, Kind, frame, stream_header::Console};

use crate::{Agent, kinds::ObjectId, state::State};

pub async fn serve(agent: &Agent, request: Console, mut stream: Stream) -> Result<()> {
    let machine = find(&agent.state.lock(), &request);
    let dialled = match machine {
        Ok(id) => console::dial(&agent.client, &console::kubevirt_path(&id.namespace, &id.name)).await.map_err(explain),
        Err(refusal) => Err(refusal),
    };
    let (code, message) = match &dialled {
        Ok(_) => (StatusCode::SWITCHING_PROTOCOLS, String::new()),
        Err(refusal) => (refusal.code, refusal.message.chars().take(1000).collect()),
    };
    frame::write(&mut stream, &ConsoleAnswer { code: code.as_u16().into(), message }).await?;
    if let Ok(socket) = dialled {
        console::relay(socket, stream).await?;
    }
    Ok(())
}

/// The VM is found by the marks that the agent put on it, never by a name that came with the request.
fn find(state: &State, request: &Console) -> Result<ObjectId, Refusal> {
    let bundle = state.loaded(&request.key).map(|loaded| &loaded.bundle);
    // A clone carries the same marks. Without a bundle, which an agent lacks while no controller runs, refuse to guess.
    let is_named =
        |id: &ObjectId| bundle.is_none_or(|bundle| bundle.objects().any(|object| ObjectId::of(object) == *id));
    let mut machines = state.inventory.owned_by(&request.key).filter(|(live, owner)| {
        live.id.kind == Kind::VirtualMachine && owner.incarnation == request.incarnation && is_named(&live.id)
    });
    match (machines.next(), machines.next()) {
        (Some((live, _)), None) => Ok(live.id.clone()),
        (None, _) => Err(Refusal::unavailable("the instance has no VM on its cluster: see its conditions")),
        (Some(_), Some(_)) => Err(Refusal::unavailable("several VMs on the cluster carry the instance's marks")),
    }
}

fn explain(refusal: Refusal) -> Refusal {
    match refusal.code {
        StatusCode::NOT_FOUND => Refusal::new(refusal.code, format!("the VM is not running: {refusal}")),
        // These are about the agent's rights. Passed on, they would seem to be about the user's.
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            Refusal::unavailable(format!("the agent was refused: {refusal}"))
        }
        _ => refusal,
    }
}
