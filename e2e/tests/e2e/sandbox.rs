//! The sandbox itself. Each test has one of its own, beside the shared one.

use std::{
    io::{Read, Write},
    process::Stdio,
};

use nave_e2e::{Sandbox, eventually, succeed};
use rustix::process::{Pid, Signal, kill_process};

use crate::lab::{Lab, NAVE, assert_contains};

/// The command lines of the live processes that were started for this sandbox.
pub fn processes_of(sandbox: &Sandbox) -> Vec<String> {
    let mark = format!("NAVE_SANDBOX_DIR={}\0", sandbox.layout.dir().display());
    let read = |process: &std::fs::DirEntry, file| {
        String::from_utf8_lossy(&std::fs::read(process.path().join(file)).unwrap_or_default()).into_owned()
    };
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    processes
        .filter(|process| read(process, "environ").contains(&mark))
        .map(|process| read(&process, "cmdline"))
        .collect()
}

#[tokio::test]
async fn a_second_sandbox_runs_the_example_and_down_leaves_no_process() {
    let _first = Lab::shared().await;
    let sandbox = Sandbox::reserve(NAVE);
    let welcome =
        succeed(&mut sandbox.nave(&["sandbox", "up", "--guests", "echo", "--transport", "tcp", "--gateways", "1"]));
    assert_contains(&welcome, "stand-ins");
    assert_contains(&succeed(&mut sandbox.kubectl(&["get", "nave"])), "Running");
    assert_contains(&succeed(&mut sandbox.kubectl(&["--context", "east", "get", "vm", "-A"])), "web");
    let status = succeed(&mut sandbox.nave(&["sandbox", "status"]));
    assert_eq!((status.matches(" ready").count(), processes_of(&sandbox).len()), (16, 16), "{status}");
    assert!(!sandbox.nave(&["sandbox", "up"]).output().unwrap().status.success());

    sandbox.part("stop", "gateway-0");
    let port = sandbox.layout.settings().unwrap().ports.gateway.agent;
    let _squatter = std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
    let refusal = sandbox.nave(&["sandbox", "start", "gateway-0"]).output().unwrap();
    assert!(!refusal.status.success());
    assert_contains(&String::from_utf8_lossy(&refusal.stderr), &port.to_string());

    succeed(&mut sandbox.nave(&["sandbox", "down"]));
    assert_eq!(processes_of(&sandbox), [""; 0]);
}

#[tokio::test]
async fn ctrl_c_during_the_start_stops_what_was_started() {
    let sandbox = Sandbox::reserve(NAVE);
    let up = sandbox
        .nave(&["sandbox", "up", "--guests", "echo"])
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let is_under_way = || processes_of(&sandbox).iter().any(|command| command.contains("kube-apiserver"));
    eventually("an API server", async || is_under_way().then_some(()).ok_or(String::new())).await;
    kill_process(Pid::from_child(&up), Signal::INT).unwrap();
    let output = up.wait_with_output().unwrap();
    assert!(!output.status.success());
    assert_contains(&String::from_utf8_lossy(&output.stderr), "interrupted");
    assert_eq!(processes_of(&sandbox), [""; 0]);
}

#[test]
#[ignore = "needs QEMU and its iPXE ROMs"]
fn the_console_reaches_the_ipxe_prompt_of_a_real_guest() {
    let sandbox = Sandbox::up(NAVE, &[]);
    assert!(processes_of(&sandbox).iter().any(|command| command.contains("qemu-system")));
    let mut console =
        sandbox.nave(&["--sandbox", "console", "web"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    // An echo would bring back the question. Only a guest knows the answer.
    console.stdin.as_mut().unwrap().write_all(b"\rnave\r").unwrap();
    let mut screen = String::new();
    while !(screen.contains("iPXE> ") && screen.contains("nave: command not found")) {
        let mut byte = [0];
        assert_eq!(console.stdout.as_mut().unwrap().read(&mut byte).unwrap(), 1, "the console closed after {screen:?}");
        screen.push(byte[0].into());
    }
    assert!(console.wait().unwrap().success());
    succeed(&mut sandbox.nave(&["sandbox", "down"]));
    assert_eq!(processes_of(&sandbox), [""; 0]);
}
