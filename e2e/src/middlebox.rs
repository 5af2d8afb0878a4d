//! A stand-in for a corporate network: it relays one loopback port, TCP and UDP, and drops what it is told to.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream, UdpSocket},
    runtime::Runtime,
    time::timeout,
};

/// Like a load balancer, it cuts a connection or a flow that has been quiet for this long.
const IDLE_LIMIT: Duration = Duration::from_secs(20);

#[derive(Clone, Copy)]
pub enum Udp {
    Passes,
    Blocked,
    OnlySmall,
}

pub struct Middlebox {
    pub address: String,
    udp: Arc<Mutex<Udp>>,
    /// Its own, so that it goes on while a test waits for a command.
    runtime: Option<Runtime>,
}

impl Middlebox {
    pub fn to(port: u16, udp: Udp) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (address, udp) = (format!("127.0.0.1:{}", crate::free_port()), Arc::new(Mutex::new(udp)));
        let (tcp, datagrams) =
            (std::net::TcpListener::bind(&address).unwrap(), std::net::UdpSocket::bind(&address).unwrap());
        tcp.set_nonblocking(true).and(datagrams.set_nonblocking(true)).unwrap();
        runtime.spawn(relay_tcp(tcp, port));
        runtime.spawn(relay_udp(datagrams, port, udp.clone()));
        Self { address, udp, runtime: Some(runtime) }
    }

    pub fn set(&self, udp: Udp) {
        *self.udp.lock().unwrap() = udp;
    }
}

impl Drop for Middlebox {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

async fn relay_tcp(listener: std::net::TcpListener, port: u16) {
    let listener = TcpListener::from_std(listener).unwrap();
    while let Ok((mut near, _)) = listener.accept().await {
        tokio::spawn(async move {
            let mut far = TcpStream::connect(("127.0.0.1", port)).await?;
            let (mut there, mut back) = ([0; 16 << 10], [0; 16 << 10]);
            loop {
                let either = async {
                    tokio::select! { read = near.read(&mut there) => (true, read), read = far.read(&mut back) => (false, read) }
                };
                match timeout(IDLE_LIMIT, either).await? {
                    (true, Ok(length @ 1..)) => far.write_all(&there[..length]).await?,
                    (false, Ok(length @ 1..)) => near.write_all(&back[..length]).await?,
                    _ => return std::io::Result::Ok(()),
                }
            }
        });
    }
}

async fn relay_udp(front: std::net::UdpSocket, port: u16, rule: Arc<Mutex<Udp>>) {
    let passes = move |length: usize| match *rule.lock().unwrap() {
        Udp::Passes => true,
        Udp::Blocked => false,
        Udp::OnlySmall => length <= 600,
    };
    let (front, mut flows, mut datagram) = (Arc::new(UdpSocket::from_std(front).unwrap()), HashMap::new(), [0; 2048]);
    while let Ok((length, sender)) = front.recv_from(&mut datagram).await {
        if let std::collections::hash_map::Entry::Vacant(new) = flows.entry(sender) {
            let back = new.insert(Arc::new(UdpSocket::bind("127.0.0.1:0").await.unwrap())).clone();
            let (front, passes) = (front.clone(), passes.clone());
            tokio::spawn(async move {
                let mut datagram = [0; 2048];
                while let Ok(Ok(length)) = timeout(IDLE_LIMIT, back.recv(&mut datagram)).await {
                    if passes(length) {
                        let _ = front.send_to(&datagram[..length], sender).await;
                    }
                }
            });
        }
        if passes(length) {
            let _ = flows[&sender].send_to(&datagram[..length], ("127.0.0.1", port)).await;
        }
    }
}
