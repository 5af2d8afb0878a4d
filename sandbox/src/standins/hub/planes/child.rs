//! A process of an ordered cluster.

use std::{
    fs::File,
    path::PathBuf,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};

use crate::process::last_words_in;

/// How long one that ended by itself stays down.
pub const RESTART_DELAY: Duration = Duration::from_secs(2);

pub struct Child {
    process: tokio::process::Child,
    log: PathBuf,
}

impl Child {
    pub fn spawn(mut command: Command, log: PathBuf) -> Result<Self> {
        let output = File::options().create(true).append(true).open(&log).context(log.display().to_string())?;
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let program = command.get_program().display().to_string();
        let process = tokio::process::Command::from(command).kill_on_drop(true).spawn();
        Ok(Self { process: process.context(format!("cannot run {program}"))?, log })
    }

    /// Resolves when it ends by itself.
    pub async fn exit(&mut self) -> anyhow::Error {
        let _ = self.process.wait().await;
        anyhow!("a process exited; {}", last_words_in(&self.log))
    }

    /// Returns when it is gone.
    pub async fn kill(mut self) {
        // This fails only if it has ended already.
        let _ = self.process.kill().await;
    }
}
