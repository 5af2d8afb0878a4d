//! Detached processes that a later command can find again, and never mistakes for someone else's.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rustix::{
    io::Errno,
    process::{Pid, Signal, kill_process, kill_process_group},
};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use crate::{
    Layout, Part,
    folder::{remove, write_private},
};

/// Children inherit this variable, by which we know them after their parent has died.
const MARK_VARIABLE: &str = "NAVE_SANDBOX_MARK";
const POLL: Duration = Duration::from_millis(20);
const KILL_DEADLINE: Duration = Duration::from_secs(30);
const LOG_TAIL_BYTES: u64 = 4096;

/// A part's process, which leads a process group. An id alone would not do: ids are reused.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Process {
    pub pid: i32,
    boot: String,
    started: u64,
    mark: u64,
}

impl Process {
    /// This never yields, so a cancelled `up` leaves no process without a record.
    pub fn spawn(layout: &Layout, part: Part, mut command: Command) -> Result<Self> {
        let log = layout.log(part);
        let log = File::options().create(true).append(true).open(&log).context(log.display().to_string())?;
        let (boot, mark) = (boot_id()?, fastrand::u64(..));
        command.env(MARK_VARIABLE, mark.to_string()).process_group(0);
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let program = command.get_program().display().to_string();
        let mut child = tokio::process::Command::from(command).spawn().context(format!("cannot run {program}"))?;
        let record = || -> Result<Self> {
            let pid = child.id().context("the process has no id")?.try_into()?;
            let started = Stat::read(pid).context("the process is not in /proc")?.started;
            let process = Self { pid, boot, started, mark };
            write_private(&record_file(layout, part), serde_json::to_vec(&process)?)?;
            write_private(&layout.pid_file(part), format!("{pid}\n"))?;
            Ok(process)
        };
        record().inspect_err(|_| drop(child.start_kill()))
    }

    /// The process last started for a part since the machine booted, running or not.
    pub fn recorded(layout: &Layout, part: Part) -> Option<Self> {
        let process: Self = serde_json::from_slice(&fs::read(record_file(layout, part)).ok()?).ok()?;
        (process.boot == boot_id().ok()?).then_some(process)
    }

    pub fn running(layout: &Layout, part: Part) -> Option<Self> {
        Self::recorded(layout, part).filter(Self::is_running)
    }

    pub fn is_running(&self) -> bool {
        Stat::read(self.pid).is_some_and(|stat| stat.started == self.started && stat.alive)
    }

    /// Asks the process to end, and says whether it did in time.
    pub async fn terminate(&self, patience: Duration) -> Result<bool> {
        if self.is_running() {
            self.signal(kill_process, Signal::TERM)?;
            // A suspended process would never see the request.
            self.signal(kill_process, Signal::CONT)?;
        }
        Ok(until(patience, || !self.is_running()).await)
    }

    /// Kills whatever is left of the process and its children, and waits until it is gone.
    pub async fn kill_group(&self) -> Result<()> {
        if self.is_running() || self.group().any(|pid| self.has_marked(pid)) {
            self.signal(kill_process_group, Signal::KILL)?;
            let is_gone = until(KILL_DEADLINE, || self.group().next().is_none()).await;
            ensure!(is_gone, "process group {} outlived SIGKILL", self.pid);
        }
        Ok(())
    }

    fn signal(&self, send: fn(Pid, Signal) -> rustix::io::Result<()>, signal: Signal) -> Result<()> {
        match send(Pid::from_raw(self.pid).context("the process id is 0")?, signal) {
            Err(Errno::SRCH) => Ok(()),
            sent => sent.with_context(|| format!("cannot signal process {}", self.pid)),
        }
    }

    /// The living members of the process group that has this process's id.
    fn group(&self) -> impl Iterator<Item = i32> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        pids.filter(|pid| Stat::read(*pid).is_some_and(|stat| stat.group == self.pid && stat.alive))
    }

    fn has_marked(&self, pid: i32) -> bool {
        let mark = format!("{MARK_VARIABLE}={}", self.mark);
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        environment.split(|byte| *byte == 0).any(|entry| entry == mark.as_bytes())
    }
}

/// Kills a part with all its children, waits until they are gone, and forgets it.
pub async fn kill(layout: &Layout, part: Part) -> Result<()> {
    let Some(process) = Process::recorded(layout, part) else { return Ok(()) };
    process.kill_group().await.with_context(|| format!("cannot kill {part}"))?;
    // Another command may have started the part again meanwhile.
    if Process::recorded(layout, part).is_some_and(|latest| latest.mark == process.mark) {
        remove(&layout.pid_file(part))?;
        remove(&record_file(layout, part))?;
    }
    Ok(())
}

/// What a part last wrote, which is where programs say why they give up.
pub fn last_words(layout: &Layout, part: Part) -> String {
    last_words_in(&layout.log(part))
}

pub fn last_words_in(log: &Path) -> String {
    let tail = || -> io::Result<Vec<u8>> {
        let (mut file, mut tail) = (File::open(log)?, Vec::new());
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LOG_TAIL_BYTES)))?;
        file.read_to_end(&mut tail)?;
        Ok(tail)
    };
    // A refused flag is followed by a hint to read the help.
    let is_telling = |line: &&str| !line.trim().is_empty() && !line.starts_with("For more information");
    match String::from_utf8_lossy(&tail().unwrap_or_default()).lines().rfind(is_telling) {
        Some(line) => format!("{} ends with: {}", log.display(), line.trim()),
        None => format!("{} is empty", log.display()),
    }
}

async fn until(patience: Duration, condition: impl Fn() -> bool) -> bool {
    let wait = async {
        while !condition() {
            sleep(POLL).await;
        }
    };
    timeout(patience, wait).await.is_ok()
}

fn record_file(layout: &Layout, part: Part) -> PathBuf {
    layout.pid_file(part).with_extension("json")
}

fn boot_id() -> Result<String> {
    Ok(fs::read_to_string("/proc/sys/kernel/random/boot_id").context("cannot read the boot id")?.trim().to_owned())
}

/// The fields of `/proc/PID/stat` that we use.
#[derive(Debug, PartialEq)]
struct Stat {
    alive: bool,
    group: i32,
    /// Clock ticks since boot.
    started: u64,
}

impl Stat {
    fn read(pid: i32) -> Option<Self> {
        Self::parse(&String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/stat")).ok()?))
    }

    fn parse(line: &str) -> Option<Self> {
        // The program's name, in brackets, can hold anything. Fields are numbered as in proc(5).
        let after_name: Vec<&str> = line.rsplit_once(')')?.1.split_whitespace().collect();
        let field = |number: usize| after_name.get(number - 3).copied();
        // A zombie may never be reaped. It keeps its ports only until its last other thread has ended.
        let is_dead = matches!(field(3)?, "Z" | "X") && field(20)?.parse::<u32>().ok()? <= 1;
        Some(Self { alive: !is_dead, group: field(5)?.parse().ok()?, started: field(22)?.parse().ok()? })
    }
}

#[cfg(test)]
mod tests;
