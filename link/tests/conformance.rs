//! What every transport of a link must do, through the public seam alone.
#![cfg(test)]

use std::{io, time::Duration};

use nave_link::{
    Acceptor, Arrival, Choice, Dialer, Listener, Opener, Stream,
    tls::{self, Credentials, Subject},
};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, ExtendedKeyUsagePurpose, IsCa, KeyPair};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

/// Makes each of these functions a test for each transport.
macro_rules! on_every_transport {
    ($($test:ident),* $(,)?) => {
        $(mod $test {
            #[tokio::test]
            async fn tcp() {
                super::$test(super::Choice::Tcp).await;
            }

            #[tokio::test]
            async fn quic() {
                super::$test(super::Choice::Quic).await;
            }
        })*
    };
}

on_every_transport!(
    bytes_cross_unchanged_both_ways_and_each_direction_ends_alone,
    what_was_written_before_a_drop_arrives,
    an_empty_write_tells_that_the_other_end_has_left_behind_unread_bytes,
    stalled_streams_hold_little_and_block_no_other,
    either_end_can_end_the_link_and_its_streams,
    both_ends_notice_a_silent_peer,
    both_ends_can_tell_that_the_ca_is_another,
    a_certificate_works_only_in_its_role_and_under_its_ca,
    a_stopped_listener_keeps_its_links_and_takes_no_new_one,
);

struct Ca(CertifiedIssuer<'static, KeyPair>);

impl Ca {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(rcgen::DnType::CommonName, tls::random_hex::<4>());
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    fn pin(&self) -> String {
        Subject::of(self.0.der()).unwrap().key_sha256
    }

    fn issue(&self, name: &str, usage: ExtendedKeyUsagePurpose) -> Credentials {
        let (key, mut params) = (KeyPair::generate().unwrap(), CertificateParams::new([name.to_owned()]).unwrap());
        params.extended_key_usages = vec![usage];
        let chain = params.signed_by(&key, &self.0).unwrap().pem() + &self.0.pem();
        Credentials::from_pem(chain.as_bytes(), key.serialize_pem().as_bytes()).unwrap()
    }

    fn server(&self, role: &str) -> Credentials {
        self.issue(role, ExtendedKeyUsagePurpose::ServerAuth)
    }

    fn gateway(&self) -> tls::Server {
        tls::Server::new(self.server(tls::GATEWAY)).unwrap()
    }

    fn agent(&self) -> Credentials {
        self.issue("east", ExtendedKeyUsagePurpose::ClientAuth)
    }
}

/// The port number must be free for UDP too.
async fn listen(server: &tls::Server) -> (Listener, nave_link::Address) {
    loop {
        let tcp = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = tcp.local_addr().unwrap().to_string().parse().unwrap();
        match Listener::new(tcp, server.clone()) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
            listener => return (listener.unwrap(), address),
        }
    }
}

async fn connect(
    by: Choice,
    server: &tls::Server,
    pin: &str,
    agent: Credentials,
) -> (io::Result<Arrival>, io::Result<Acceptor>) {
    let (mut listener, address) = listen(server).await;
    let (dialer, tls) = (Dialer::new(by), tls::client(pin, tls::GATEWAY, Some(&agent)).unwrap());
    // The listener stops once it has a caller, so that a second attempt by WebSocket fails at once.
    let gateway = async {
        let (_, handshake) = listener.accept().await;
        listener.stop();
        handshake.await
    };
    tokio::join!(gateway, dialer.dial(&address, &tls))
}

async fn link(by: Choice) -> (Opener, Acceptor) {
    let ca = Ca::new();
    let (arrival, acceptor) = connect(by, &ca.gateway(), &ca.pin(), ca.agent()).await;
    (arrival.unwrap().opener, acceptor.unwrap())
}

/// The agent learns of a stream with its first byte.
async fn stream(opener: &Opener, acceptor: &mut Acceptor) -> (Stream, Stream) {
    let mut near = opener.open().await.unwrap();
    near.write_u8(0).await.unwrap();
    let mut far = acceptor.accept().await.unwrap();
    far.read_u8().await.unwrap();
    (near, far)
}

fn noise(length: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(3);
    std::iter::repeat_with(|| rng.u8(..)).take(length).collect()
}

async fn read_all(mut stream: impl AsyncReadExt + Unpin) -> Vec<u8> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).await.unwrap();
    bytes
}

async fn bytes_cross_unchanged_both_ways_and_each_direction_ends_alone(by: Choice) {
    let (opener, mut acceptor) = link(by).await;
    let (mut near, mut far) = stream(&opener, &mut acceptor).await;
    let sent = noise(3 << 20);
    let ask = async {
        near.write_all(&sent).await.unwrap();
        near.shutdown().await.unwrap();
        read_all(near).await
    };
    let answer = async {
        let received = read_all(&mut far).await;
        far.write_all(&received).await.unwrap();
        far.shutdown().await.unwrap();
    };
    assert!(tokio::join!(ask, answer).0 == sent);
}

async fn what_was_written_before_a_drop_arrives(by: Choice) {
    let (opener, mut acceptor) = link(by).await;
    for gateway_writes in [true, false] {
        let (near, far) = stream(&opener, &mut acceptor).await;
        let (mut writer, reader) = if gateway_writes { (near, far) } else { (far, near) };
        let write = async move { writer.write_all(&noise(1 << 20)).await.unwrap() };
        assert!(tokio::join!(write, read_all(reader)).1 == noise(1 << 20));
    }
}

async fn an_empty_write_tells_that_the_other_end_has_left_behind_unread_bytes(by: Choice) {
    let (opener, mut acceptor) = link(by).await;
    let (mut near, mut far) = stream(&opener, &mut acceptor).await;
    while tokio::time::timeout(Duration::from_millis(100), near.write(&[0; 1 << 16])).await.is_ok() {}
    assert_eq!(far.write(&[]).await.unwrap(), 0);
    drop(near);
    let noticing = async {
        while far.write(&[]).await.is_ok() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), noticing).await.unwrap();
}

async fn stalled_streams_hold_little_and_block_no_other(by: Choice) {
    let (opener, mut acceptor) = link(by).await;
    let mut stalled = Vec::new();
    for _ in 0..8 {
        let (near, mut far) = stream(&opener, &mut acceptor).await;
        let mut taken = 0;
        while let Ok(length) = tokio::time::timeout(Duration::from_millis(50), far.write(&[0; 1 << 16])).await {
            taken += length.unwrap();
            assert!(taken <= 1 << 20, "a stream that nobody reads took {taken} bytes");
        }
        stalled.push((near, far));
    }
    let (near, mut far) = stream(&opener, &mut acceptor).await;
    let write = async move { far.write_all(&noise(2 << 20)).await.unwrap() };
    assert_eq!(tokio::join!(write, read_all(near)).1.len(), 2 << 20);
}

async fn either_end_can_end_the_link_and_its_streams(by: Choice) {
    let (opener, mut acceptor) = link(by).await;
    let (_near, mut far) = stream(&opener, &mut acceptor).await;
    opener.close();
    assert!(acceptor.accept().await.is_err());
    assert!(far.read_u8().await.is_err());

    let (opener, mut acceptor) = link(by).await;
    let (mut near, _far) = stream(&opener, &mut acceptor).await;
    drop(acceptor);
    opener.closed().await;
    assert!(near.read_u8().await.is_err());
}

/// The silent end runs on a runtime of its own, which is then left to stand still.
async fn both_ends_notice_a_silent_peer(by: Choice) {
    let half = async |gateway_is_silent: bool| {
        let ca = Ca::new();
        let (server, tls) = (ca.gateway(), tls::client(&ca.pin(), tls::GATEWAY, Some(&ca.agent())).unwrap());
        let ((tell, told), (freeze, frozen)) = (tokio::sync::oneshot::channel(), tokio::sync::oneshot::channel::<()>());
        let (_thaw, thawed) = std::sync::mpsc::channel::<()>();
        let gateway = async move {
            let (mut listener, address) = listen(&server).await;
            tell.send(address).unwrap();
            listener.accept().await.1.await.unwrap().opener.closed().await;
        };
        let agent = async move {
            let mut acceptor = Dialer::new(by).dial(&told.await.unwrap(), &tls).await.unwrap();
            tokio::time::sleep(Duration::from_millis(500)).await;
            drop(freeze);
            assert!(acceptor.accept().await.is_err());
        };
        let (gateway, agent) = (futures::FutureExt::boxed(gateway), futures::FutureExt::boxed(agent));
        let (silent, watching) = if gateway_is_silent { (gateway, agent) } else { (agent, gateway) };
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.spawn(silent);
            let _ = runtime.block_on(frozen);
            let _ = thawed.recv();
        });
        // Only a peer that is never noticed takes this long.
        tokio::time::timeout(Duration::from_secs(60), watching).await.is_ok()
    };
    assert_eq!(tokio::join!(half(true), half(false)), (true, true));
}

async fn both_ends_can_tell_that_the_ca_is_another(by: Choice) {
    let (ours, theirs) = (Ca::new(), Ca::new());
    let (arrival, acceptor) = connect(by, &theirs.gateway(), &ours.pin(), ours.agent()).await;
    assert!(tls::is_other_ca(&arrival.err().unwrap()));
    assert!(tls::is_other_ca(&acceptor.err().unwrap()));
}

async fn a_certificate_works_only_in_its_role_and_under_its_ca(by: Choice) {
    let (ours, theirs) = (Ca::new(), Ca::new());
    let borrowing = |mut credentials: Credentials| {
        credentials.chain[1] = ours.0.der().clone();
        credentials
    };
    let agent_as_gateway = || ours.issue(tls::GATEWAY, ExtendedKeyUsagePurpose::ClientAuth);
    for server in [ours.server(tls::CONTROLLER), agent_as_gateway(), borrowing(theirs.server(tls::GATEWAY))] {
        assert!(connect(by, &tls::Server::new(server).unwrap(), &ours.pin(), ours.agent()).await.1.is_err());
    }
    let gateway = ours.gateway();
    for (caller, is_agent, is_gateway) in [
        (ours.agent(), true, false),
        (agent_as_gateway(), true, false),
        (ours.server(tls::GATEWAY), false, true),
        (theirs.agent(), false, false),
        (borrowing(theirs.agent()), false, false),
        (theirs.server(tls::GATEWAY), false, false),
    ] {
        let (arrival, _link) = connect(by, &gateway, &ours.pin(), caller).await;
        let chain = arrival.unwrap().chain;
        assert_eq!((gateway.agent(&chain).unwrap().is_ok(), gateway.is_gateway(&chain)), (is_agent, is_gateway));
    }
}

async fn a_stopped_listener_keeps_its_links_and_takes_no_new_one(by: Choice) {
    let ca = Ca::new();
    let (mut listener, address) = listen(&ca.gateway()).await;
    let (dialer, tls) = (Dialer::new(by), tls::client(&ca.pin(), tls::GATEWAY, None).unwrap());
    let (arrival, acceptor) = tokio::join!(async { listener.accept().await.1.await }, dialer.dial(&address, &tls));
    listener.stop();
    tokio::select! {
        _ = listener.accept() => panic!("it took a caller"),
        second = dialer.dial(&address, &tls) => assert!(second.is_err()),
    }
    stream(&arrival.unwrap().opener, &mut acceptor.unwrap()).await;
}

#[tokio::test]
async fn a_crowd_that_stalls_keeps_no_agent_out() {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
    let ca = Ca::new();
    let (mut listener, address) = listen(&ca.gateway()).await;
    let mut crowd = Vec::new();
    for _ in 0..1100 {
        crowd.push(TcpStream::connect(address.to_string()).await.unwrap());
        tokio::spawn(listener.accept().await.1);
    }
    assert_eq!(crowd[0].read(&mut [0]).await.unwrap(), 0);
    let (dialer, tls) = (Dialer::new(Choice::Tcp), tls::client(&ca.pin(), tls::GATEWAY, None).unwrap());
    let (arrival, acceptor) = tokio::join!(async { listener.accept().await.1.await }, dialer.dial(&address, &tls));
    assert!(arrival.is_ok() && acceptor.is_ok());
}
