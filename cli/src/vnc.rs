//! `nave vnc`.

use std::net::Ipv4Addr;

use anyhow::{Result, bail};
use kube::Client;
use nave_common::{
    console::{End, Relay},
    serve,
};

use crate::console::{Opening, why_closed};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    opening: Opening,
    /// The loopback port for the viewer [default: a free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Fail if someone is viewing already, rather than take over
    #[arg(long)]
    preserve_session: bool,
}

/// Takes one viewer and then closes the port, because VNC has no password here and every local user can reach it.
pub async fn run(client: Client, Arguments { opening, port, preserve_session }: Arguments) -> Result<()> {
    let listener = serve::listen((Ipv4Addr::LOCALHOST, port).into(), "a VNC viewer").await?;
    let socket = opening.open(&client, &format!("vnc?preserveSession={preserve_session}")).await?;
    eprintln!("The screen of {} waits for one VNC viewer at:", opening.name);
    crate::vm::print(format!("{}\n", listener.local_addr()?).as_bytes()).await?;

    // The relay runs from now on, so that pings are answered and an end is noticed while no viewer has come.
    let (near, mut far) = tokio::io::duplex(256 << 10);
    let mut relay = Relay::new(socket, near);
    let viewing = async {
        let (mut viewer, _) = listener.accept().await?;
        drop(listener);
        viewer.set_nodelay(true)?;
        // A viewer that resets its connection has left too.
        let _ = tokio::io::copy_bidirectional(&mut viewer, &mut far).await;
        std::io::Result::Ok(())
    };
    let end = tokio::select! { end = relay.run() => end, viewed = viewing => End::Stream(viewed) };
    relay.close(1000, "").await;
    match end {
        End::Stream(viewed) => Ok(viewed?),
        End::Socket(frame) => bail!("the screen of {} has closed: {}", opening.name, why_closed(frame)),
    }
}
