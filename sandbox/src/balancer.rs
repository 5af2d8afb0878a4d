//! A stand-in for the Service or load balancer in front of several gateways.

use std::{
    collections::HashMap,
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result};
use nave_common::{
    process::shutdown_signal,
    serve::{self, Readiness, listen},
};
use tokio::{
    net::{TcpListener, TcpStream, UdpSocket},
    sync::mpsc,
};

use crate::{GatewayPorts, Ports, probe::Probe};

const LARGEST_DATAGRAM: usize = 64 << 10;
/// More than four gateways take, so that tests meet their limits and not this one.
const MOST_CONNECTIONS: usize = 1 << 16;
const TCP_BUFFER: usize = 64 << 10;
/// Datagrams that wait for one flow. More are dropped, as a router would drop them.
const BACKLOG: usize = 1024;
/// As long as Linux tracks a quiet UDP stream.
const FLOW_IDLE: Duration = Duration::from_secs(120);

pub async fn run(ports: &Ports) -> Result<()> {
    let shutdown = shutdown_signal()?;
    let own = ports.balancer.context("a sandbox with one gateway has no balancer")?;
    let rota = |port: fn(&GatewayPorts) -> u16| -> Result<_> {
        let backend = |gateway| Ok((loopback(port(gateway)), Probe::plain(gateway.health)?));
        let backends = ports.gateways.iter().map(backend).collect::<Result<_>>()?;
        Ok(Arc::new(Rota { backends, turn: Turn::default() }))
    };
    let datagrams = UdpSocket::bind(loopback(own.agent)).await.context("cannot listen for agents' datagrams")?;
    let agents = listen(loopback(own.agent), "agents").await?;
    let api = listen(loopback(own.api), "the console API").await?;
    let health = listen(loopback(own.health), "health probes").await?;
    let readiness = Readiness::default();
    readiness.set(true);
    tracing::info!("the stand-in for a load balancer is ready");
    tokio::select! {
        ended = forward_flows(datagrams, rota(|gateway| gateway.agent)?) => ended.context("cannot read datagrams")?,
        () = forward_connections(agents, rota(|gateway| gateway.agent)?) => {}
        () = forward_connections(api, rota(|gateway| gateway.api)?) => {}
        () = readiness.serve(health) => {}
        () = shutdown.cancelled() => {}
    }
    Ok(())
}

fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

/// The gateways behind one port.
struct Rota {
    backends: Vec<(SocketAddr, Probe)>,
    turn: Turn,
}

impl Rota {
    async fn next(&self) -> io::Result<SocketAddr> {
        let chosen = self.turn.take(self.backends.len(), |index| self.backends[index].1.passes()).await;
        chosen.map(|index| self.backends[index].0).ok_or_else(|| io::Error::other("no gateway is ready"))
    }
}

#[derive(Default)]
struct Turn(AtomicUsize);

impl Turn {
    async fn take<F: Future<Output = bool>>(&self, count: usize, is_ready: impl Fn(usize) -> F) -> Option<usize> {
        let first = self.0.fetch_add(1, Ordering::Relaxed);
        for skipped in 0..count {
            let index = (first + skipped) % count;
            if is_ready(index).await {
                // Otherwise the gateway after an unready one would get two turns.
                self.0.fetch_add(skipped, Ordering::Relaxed);
                return Some(index);
            }
        }
        None
    }
}

async fn forward_connections(listener: TcpListener, rota: Arc<Rota>) {
    serve::accept(listener, MOST_CONNECTIONS, |client, peer| {
        let rota = rota.clone();
        async move {
            if let Err(error) = connection(client, &rota).await {
                tracing::debug!(%peer, "a connection ended: {error}");
            }
        }
    })
    .await;
}

async fn connection(mut client: TcpStream, rota: &Rota) -> io::Result<()> {
    let mut gateway = TcpStream::connect(rota.next().await?).await?;
    gateway.set_nodelay(true)?;
    tokio::io::copy_bidirectional_with_sizes(&mut client, &mut gateway, TCP_BUFFER, TCP_BUFFER).await.map(drop)
}

/// A flow is all that comes from one address and port.
async fn forward_flows(front: UdpSocket, rota: Arc<Rota>) -> io::Result<()> {
    let front = Arc::new(front);
    let mut flows = HashMap::<SocketAddr, mpsc::Sender<Vec<u8>>>::new();
    let mut buffer = vec![0; LARGEST_DATAGRAM];
    loop {
        let (length, peer) = front.recv_from(&mut buffer).await?;
        if flows.get(&peer).is_none_or(mpsc::Sender::is_closed) {
            flows.retain(|_, flow| !flow.is_closed());
            let (sender, datagrams) = mpsc::channel(BACKLOG);
            flows.insert(peer, sender);
            let (front, rota) = (front.clone(), rota.clone());
            tokio::spawn(async move {
                if let Err(error) = flow(&front, peer, datagrams, &rota).await {
                    tracing::debug!(%peer, "a flow ended: {error}");
                }
            });
        }
        let _ = flows[&peer].try_send(buffer[..length].to_vec());
    }
}

/// Once the gateway has ended, the kernel refuses the next datagram, and that ends the flow.
async fn flow(
    front: &UdpSocket,
    peer: SocketAddr,
    mut datagrams: mpsc::Receiver<Vec<u8>>,
    rota: &Rota,
) -> io::Result<()> {
    let gateway = UdpSocket::bind(loopback(0)).await?;
    gateway.connect(rota.next().await?).await?;
    let mut buffer = vec![0; LARGEST_DATAGRAM];
    loop {
        tokio::select! {
            Some(datagram) = datagrams.recv() => gateway.send(&datagram).await?,
            length = gateway.recv(&mut buffer) => front.send_to(&buffer[..length?], peer).await?,
            () = tokio::time::sleep(FLOW_IDLE) => return Ok(()),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn ready_gateways_take_equal_turns() {
        let cases = [
            ([true, true, true], [0, 1, 2, 0].map(Some)),
            ([true, false, true], [0, 2, 0, 2].map(Some)),
            ([false, false, false], [None; 4]),
        ];
        for (ready, turns) in cases {
            let turn = Turn::default();
            for wanted in turns {
                assert_eq!(turn.take(3, |index| std::future::ready(ready[index])).await, wanted, "{ready:?}");
            }
        }
    }
}
