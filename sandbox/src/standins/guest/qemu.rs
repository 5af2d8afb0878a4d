//! A real guest with no disk image: the iPXE shell in the ROM of a network card that is plugged into nothing.

use std::{
    fs::File,
    io,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use nave_common::console::Socket;
use tokio::{
    io::AsyncWriteExt,
    net::UnixStream,
    process::{Child, ChildStdin, ChildStdout, Command},
    sync::mpsc::UnboundedReceiver,
};
use tokio_util::sync::CancellationToken;

use super::{
    Guest, Newcomer,
    log::Recorder,
    port::{self, Output},
};

const PROGRAM: &str = "qemu-system-x86_64";
/// With `graphics=off` the BIOS joins the serial port to the screen and the keyboard, so iPXE is on both.
/// With the last two, leaving the shell or typing `reboot` ends QEMU.
const MACHINE: &str = "-nodefaults -no-user-config -machine q35,graphics=off -accel tcg,tb-size=16 -m 32 -display none \
    -device VGA,vgamem_mb=2 -device virtio-net-pci -chardev stdio,id=serial,signal=off -serial chardev:serial \
    -boot reboot-timeout=0 -no-reboot";
const BOOT_DEADLINE: Duration = Duration::from_secs(60);
const CTRL_B: u8 = 2;

/// A socket's path may have only 108 bytes, so these are never addressed by their whole path.
#[derive(Clone)]
pub struct Files {
    folder: PathBuf,
    pid: String,
    vnc: String,
}

impl Files {
    pub fn new(folder: &Path, uid: &str) -> Self {
        Self { folder: folder.to_owned(), pid: format!("{uid}.pid"), vnc: format!("{uid}.vnc") }
    }
}

pub fn installed() -> bool {
    std::process::Command::new(PROGRAM).arg("--version").output().is_ok_and(|output| output.status.success())
}

pub async fn run(
    files: Files,
    newcomers: UnboundedReceiver<Newcomer>,
    log: Recorder,
    stop: CancellationToken,
    report: impl Fn(Guest),
) {
    let lifetime = async {
        let mut qemu = start(&files)?;
        let ended = stop.run_until_cancelled(attend(&mut qemu, newcomers, log, || report(Guest::Up))).await;
        qemu.kill().await?;
        ended.transpose()
    };
    match lifetime.await {
        Ok(None) => {}
        Ok(Some(())) => report(Guest::PoweredOff),
        Err(error) => {
            tracing::warn!("a guest of the KubeVirt stand-in failed: {error:#}");
            report(Guest::Crashed);
        }
    }
    // QEMU removes them itself unless it is killed.
    for file in [&files.pid, &files.vnc] {
        let _ = tokio::fs::remove_file(files.folder.join(file)).await;
    }
}

/// Connects a client to the guest's own VNC server.
pub async fn screen(socket: Socket, files: &Files) -> io::Result<()> {
    let folder = File::open(&files.folder)?;
    let mut server = UnixStream::connect(format!("/proc/self/fd/{}/{}", folder.as_raw_fd(), files.vnc)).await?;
    drop(folder);
    let (output, input) = server.split();
    port::relay(socket, input, &mut Output::new(output, None)).await;
    Ok(())
}

fn start(files: &Files) -> Result<Child> {
    let mut command = Command::new(PROGRAM);
    command.args(MACHINE.split_whitespace()).args(["-pidfile", &files.pid, "-vnc", &format!("unix:{}", files.vnc)]);
    command.current_dir(&files.folder).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    command.spawn().with_context(|| format!("cannot start {PROGRAM}"))
}

async fn attend(
    qemu: &mut Child,
    newcomers: UnboundedReceiver<Newcomer>,
    log: Recorder,
    on_prompt: impl Fn(),
) -> Result<()> {
    let (mut input, output) = qemu.stdin.take().zip(qemu.stdout.take()).context("QEMU has no pipes")?;
    let mut output = Output::new(output, Some(log));
    let prompt = tokio::time::timeout(BOOT_DEADLINE, enter_shell(&mut input, &mut output));
    prompt.await.context("no iPXE prompt appeared")?.context("QEMU ended before the iPXE prompt")?;
    on_prompt();
    serial(newcomers, input, output).await;
    let status = qemu.wait().await?;
    ensure!(status.success(), "QEMU ended with {status}");
    Ok(())
}

async fn enter_shell(input: &mut ChildStdin, output: &mut Output<ChildStdout>) -> Option<()> {
    let mut seen = String::new();
    // iPXE offers its shell for two seconds, which a busy host can miss, so the key is also typed ahead.
    for (cue, keys) in [("iPXE initialising", &[CTRL_B][..]), ("Ctrl-B for", &[CTRL_B]), ("iPXE>", &[])] {
        while !seen.contains(cue) {
            seen += &String::from_utf8_lossy(&output.next().await?);
        }
        input.write_all(keys).await.ok()?;
    }
    Some(())
}

/// Serves one client at a time, the newest, until the guest ends. With no client, output goes only to the log.
async fn serial(mut newcomers: UnboundedReceiver<Newcomer>, mut input: ChildStdin, mut output: Output<ChildStdout>) {
    let mut client: Newcomer = None;
    loop {
        let session = async {
            if let Some(upgrade) = client.take()
                && let Ok(socket) = upgrade.await
            {
                port::relay(socket, &mut input, &mut output).await;
            }
            while output.next().await.is_some() {}
        };
        client = tokio::select! {
            Some(newcomer) = newcomers.recv() => newcomer,
            () = session => return,
        };
    }
}
