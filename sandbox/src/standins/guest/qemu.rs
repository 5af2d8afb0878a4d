//! A real guest with no disk image: the iPXE shell in the ROM of a network card that is plugged into nothing.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    process::{Child, Command},
    sync::mpsc::UnboundedReceiver,
};
use tokio_util::sync::CancellationToken;

use super::{Guest, Newcomer, serial};

const PROGRAM: &str = "qemu-system-x86_64";
/// With the last two, leaving the shell or typing `reboot` ends QEMU.
const MACHINE: &str = "-nodefaults -no-user-config -machine q35,graphics=off -accel tcg,tb-size=16 -m 32 -display none \
    -device virtio-net-pci -chardev stdio,id=serial,signal=off -serial chardev:serial \
    -boot reboot-timeout=0 -no-reboot";
const BOOT_DEADLINE: Duration = Duration::from_secs(60);
const CTRL_B: u8 = 2;

pub fn installed() -> bool {
    std::process::Command::new(PROGRAM).arg("--version").output().is_ok_and(|output| output.status.success())
}

pub async fn run(
    pid_file: PathBuf,
    newcomers: UnboundedReceiver<Newcomer>,
    stop: CancellationToken,
    report: impl Fn(Guest),
) {
    let lifetime = async {
        let mut qemu = start(&pid_file)?;
        let ended = stop.run_until_cancelled(attend(&mut qemu, newcomers, || report(Guest::Up))).await;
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
    // QEMU removes the file itself unless it is killed.
    let _ = tokio::fs::remove_file(pid_file).await;
}

fn start(pid_file: &Path) -> Result<Child> {
    let mut command = Command::new(PROGRAM);
    command.args(MACHINE.split_whitespace()).arg("-pidfile").arg(pid_file);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    command.spawn().with_context(|| format!("cannot start {PROGRAM}"))
}

async fn attend(qemu: &mut Child, newcomers: UnboundedReceiver<Newcomer>, on_prompt: impl Fn()) -> Result<()> {
    let (mut input, mut output) = qemu.stdin.take().zip(qemu.stdout.take()).context("QEMU has no pipes")?;
    let prompt = tokio::time::timeout(BOOT_DEADLINE, enter_shell(&mut input, &mut output));
    prompt.await.context("no iPXE prompt appeared")?.context("QEMU ended before the iPXE prompt")?;
    on_prompt();
    serial::serve(newcomers, input, output).await;
    let status = qemu.wait().await?;
    ensure!(status.success(), "QEMU ended with {status}");
    Ok(())
}

async fn enter_shell(mut input: impl AsyncWrite + Unpin, output: impl AsyncRead + Unpin) -> std::io::Result<()> {
    let mut output = tokio::io::BufReader::new(output);
    // iPXE offers its shell for two seconds, which a busy host can miss, so the key is also typed ahead.
    for cue in ["iPXE initialising", "Ctrl-B for"] {
        skip_past(&mut output, cue).await?;
        input.write_all(&[CTRL_B]).await?;
    }
    skip_past(&mut output, "iPXE>").await
}

async fn skip_past(mut output: impl AsyncRead + Unpin, cue: &str) -> std::io::Result<()> {
    let mut seen = Vec::new();
    while !seen.ends_with(cue.as_bytes()) {
        seen.push(output.read_u8().await?);
    }
    Ok(())
}
