//! Serial consoles, through the hub's API server, the gateway and the agent.

use std::{
    fs::File,
    io::{Read, Write},
    process::Stdio,
};

use http::StatusCode;
use kube::Client;
use nave_common::{client, console::dial};
use nave_e2e::{echo, manifests::named};
use nave_sandbox::Cluster;
use rustix::{
    process::{Pid, Signal, kill_process},
    pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt},
    termios::{LocalModes, tcgetattr},
};
use serde_json::json;

use crate::lab::{CI, Lab, assert_contains, text};

#[tokio::test]
async fn a_mebibyte_of_every_byte_value_crosses_unchanged() {
    let lab = Lab::shared().await;
    lab.quickstart().await;
    let mut sent: Vec<u8> = (0..=u8::MAX).cycle().take(1 << 20).collect();
    fastrand::Rng::with_seed(4).shuffle(&mut sent);
    let input = lab.sandbox.layout.dir().join("every-byte");
    std::fs::write(&input, &sent).unwrap();
    let output = lab.nave(&["console", "web"]).stdin(File::open(input).unwrap()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(output.stdout == sent, "{} bytes came back, or other ones", output.stdout.len());
}

#[tokio::test]
async fn the_terminal_is_raw_while_attached_and_restored_on_every_exit() {
    let lab = Lab::shared().await;
    lab.quickstart().await;
    for exit in ["escape key", "SIGTERM", "SIGHUP", "SIGINT", "eviction"] {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let path = ptsname(&master, Vec::new()).unwrap();
        let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
        let (terminal, mut keyboard) =
            (File::from(rustix::fs::open(path, flags, rustix::fs::Mode::empty()).unwrap()), File::from(master));
        let modes = || tcgetattr(&terminal).unwrap().local_modes;
        let before = modes();
        let mut command = lab.nave(&["console", "web"]);
        let mut child =
            command.stdin(terminal.try_clone().unwrap()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // The greeting comes once the terminal is raw.
        child.stderr.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        assert!(!modes().intersects(LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG));
        keyboard.write_all(b"a\x03\r").unwrap();
        let mut echoed = [0; 3];
        child.stdout.as_mut().unwrap().read_exact(&mut echoed).unwrap();
        assert_eq!(&echoed, b"a\x03\r");

        let signal = |signal| kill_process(Pid::from_child(&child), signal).unwrap();
        match exit {
            "escape key" => keyboard.write_all(b"\x1d").unwrap(),
            "SIGTERM" => signal(Signal::TERM),
            "SIGHUP" => signal(Signal::HUP),
            "SIGINT" => signal(Signal::INT),
            _ => echo(&mut lab.console("web").await, b"mine now").await,
        }
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.success(), exit != "eviction", "after {exit}: {output:?}");
        assert_eq!(modes(), before, "after {exit}");
    }
}

#[tokio::test]
async fn only_a_user_with_the_right_gets_in_and_only_through_the_front_proxy() {
    let lab = Lab::shared().await;
    lab.quickstart().await;
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "nave-console-user"},
        "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "Group", "name": "operators"}],
    });
    lab.hub.apply([named("RoleBinding", "operators", binding)]).await;
    let path = lab.console_path("web");
    let code = async |client: Client| {
        dial(&client, &path).await.map_or_else(|refusal| refusal.code, |_| StatusCode::SWITCHING_PROTOCOLS)
    };
    let through_hub = async |group: &str| {
        let mut config = lab.sandbox.config("hub").await;
        (config.auth_info.impersonate, config.auth_info.impersonate_groups) =
            (Some("someone".into()), Some(vec![group.into()]));
        code(client::from_config(config).unwrap()).await
    };
    nave_e2e::eventually("the binding", async || {
        Some(through_hub("operators").await).filter(|code| *code == 101).ok_or(String::new())
    })
    .await;
    assert_eq!(through_hub("visitors").await, 403);

    let (hub, east) = (lab.sandbox.layout.pki(Cluster::Hub), lab.sandbox.layout.pki(Cluster::East));
    let directly = async |certificate, user, group| code(lab.sandbox.gateway(certificate, user, group).await).await;
    assert_eq!(directly(Some(&hub.front_proxy_client), "someone", "operators").await, 101);
    assert_eq!(directly(Some(&hub.front_proxy_client), "someone", "visitors").await, 403);
    assert_eq!(directly(Some(&hub.front_proxy_client), "", "system:masters").await, 401);
    for stranger in [None, Some(&hub.admin), Some(&east.front_proxy_client)] {
        assert_eq!(directly(stranger, "admin", "system:masters").await, 401);
    }
}

#[tokio::test]
async fn discovery_lists_the_console_and_a_plain_get_evicts_nobody() {
    let lab = Lab::shared().await;
    lab.quickstart().await;
    let resources =
        lab.hub.client.list_api_group_resources("console.osac.openshift.io/v1alpha1").await.unwrap().resources;
    assert_eq!(
        resources.iter().map(|resource| &resource.name).collect::<Vec<_>>(),
        ["computeinstances/console", "computeinstances/vnc", "computeinstances/log"]
    );

    let mut attached = lab.console("web").await;
    let plain = http::Request::get(lab.console_path("web")).body(kube::client::Body::empty()).unwrap();
    assert_eq!(lab.hub.client.send(plain).await.unwrap().status(), 426);
    echo(&mut attached, b"still here").await;
}

#[tokio::test]
async fn the_command_says_why_a_console_does_not_open() {
    let lab = Lab::shared().await;
    lab.quickstart().await;
    let unplaced = nave_e2e::manifests::instance("unplaced", json!({"networkAttachments": [{"subnetRef": "none"}]}));
    lab.hub.apply([unplaced]).await;
    lab.hub.reason(CI, "unplaced", "SubnetNotFound").await;
    lab.hub.patch(CI, "web", json!({"spec": {"runStrategy": "Halted"}})).await;
    assert_eq!(text(&lab.hub.reason(CI, "web", "Stopped").await["status"]["phase"]), "Stopped");
    for (name, cause) in
        [("web", "the VM is not running"), ("unplaced", "has no VM yet"), ("ci/we b?", "no ComputeInstance we b?")]
    {
        let output = lab.nave(&["console", name]).output().unwrap();
        let complaint = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), complaint.lines().count()), (Some(1), 1), "{complaint}");
        assert_contains(&complaint, cause);
    }
}
