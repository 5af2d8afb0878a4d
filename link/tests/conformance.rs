//! What every transport of a link must do, through the public seam alone.
#![cfg(test)]

use std::{io, time::Duration};

use nave_link::{
    Acceptor, Opener, Stream,
    tls::{self, Credentials, Subject},
};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, ExtendedKeyUsagePurpose, IsCa, KeyPair};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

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

    fn agent(&self) -> Credentials {
        self.issue("east", ExtendedKeyUsagePurpose::ClientAuth)
    }
}

async fn connect(server: Credentials, pin: &str, agent: Credentials) -> (io::Result<Opener>, io::Result<Acceptor>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string().parse().unwrap();
    let gateway = async {
        let (socket, _) = listener.accept().await?;
        Opener::over(tokio_rustls::TlsAcceptor::from(tls::server(server).unwrap()).accept(socket).await?).await
    };
    tokio::join!(gateway, Acceptor::dial(&address, tls::client(pin, tls::GATEWAY, Some(agent)).unwrap()))
}

async fn link() -> (Opener, Acceptor) {
    let ca = Ca::new();
    let (opener, acceptor) = connect(ca.server(tls::GATEWAY), &ca.pin(), ca.agent()).await;
    (opener.unwrap(), acceptor.unwrap())
}

async fn stream(opener: &Opener, acceptor: &mut Acceptor) -> (Stream, Stream) {
    (opener.open().await.unwrap(), acceptor.accept().await.unwrap())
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

#[tokio::test]
async fn bytes_cross_unchanged_both_ways_and_each_direction_ends_alone() {
    let (opener, mut acceptor) = link().await;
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

#[tokio::test]
async fn what_was_written_before_a_drop_arrives() {
    let (opener, mut acceptor) = link().await;
    for gateway_writes in [true, false] {
        let (near, far) = stream(&opener, &mut acceptor).await;
        let (mut writer, reader) = if gateway_writes { (near, far) } else { (far, near) };
        let write = async move { writer.write_all(&noise(1 << 20)).await.unwrap() };
        assert!(tokio::join!(write, read_all(reader)).1 == noise(1 << 20));
    }
}

#[tokio::test]
async fn stalled_streams_hold_little_and_block_no_other() {
    let (opener, mut acceptor) = link().await;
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

#[tokio::test]
async fn either_end_can_end_the_link_and_its_streams() {
    let (opener, mut acceptor) = link().await;
    let (_near, mut far) = stream(&opener, &mut acceptor).await;
    opener.close();
    assert!(acceptor.accept().await.is_err());
    assert!(far.read_u8().await.is_err());

    let (opener, mut acceptor) = link().await;
    let (mut near, _far) = stream(&opener, &mut acceptor).await;
    drop(acceptor);
    opener.closed().await;
    assert!(near.read_u8().await.is_err());
}

#[tokio::test]
async fn a_silent_peer_is_noticed_within_twenty_seconds() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let _silent = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    let opener = Opener::over(listener.accept().await.unwrap().0).await.unwrap();
    tokio::time::pause();
    assert!(tokio::time::timeout(Duration::from_secs(20), opener.closed()).await.is_ok());
}

#[tokio::test]
async fn both_ends_can_tell_that_the_ca_is_another() {
    let (ours, theirs) = (Ca::new(), Ca::new());
    let (opener, acceptor) = connect(theirs.server(tls::GATEWAY), &ours.pin(), ours.agent()).await;
    assert!(tls::is_other_ca(&opener.err().unwrap()));
    assert!(tls::is_other_ca(&acceptor.err().unwrap()));
}

#[tokio::test]
async fn a_certificate_works_only_in_its_role_and_under_its_ca() {
    let (ours, theirs) = (Ca::new(), Ca::new());
    let mut borrowed_ca = theirs.server(tls::GATEWAY);
    borrowed_ca.chain[1] = ours.0.der().clone();
    let agent_as_gateway = ours.issue(tls::GATEWAY, ExtendedKeyUsagePurpose::ClientAuth);
    for server in [ours.server(tls::CONTROLLER), agent_as_gateway, borrowed_ca] {
        assert!(connect(server, &ours.pin(), ours.agent()).await.1.is_err());
    }
    for agent in [theirs.agent(), ours.server(tls::GATEWAY)] {
        assert!(connect(ours.server(tls::GATEWAY), &ours.pin(), agent).await.0.is_err());
    }
}
