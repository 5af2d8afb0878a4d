//! Join tokens and certificates, with agents of the tests' own. They run on the hub's cluster, which has no KubeVirt.

use std::process::Stdio;

use nave_e2e::{Kube, condition, eventually, manifests::named, succeed};
use nave_link::JoinToken;
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::lab::{Lab, assert_contains};

const WC: &str = "WorkloadCluster";

struct Newcomer<'a> {
    lab: &'a Lab,
    /// The namespace of the agent's Secrets.
    home: Kube,
    name: String,
}

impl<'a> Newcomer<'a> {
    async fn new(lab: &'a Lab) -> Self {
        let name = lab.hub.namespace.clone();
        let cluster = named(WC, &name, json!({"spec": {"region": "nowhere", "tenants": []}}));
        lab.hub.apply([named("Namespace", "nave-agent", json!({})), cluster]).await;
        let newcomer = Self { lab, home: lab.hub.within("nave-agent"), name };
        newcomer.forget().await;
        newcomer
    }

    fn token(&self, valid_for: &str) -> JoinToken {
        succeed(&mut self.lab.sandbox.nave(&["--sandbox", "cluster", "token", &self.name, "--valid-for", valid_for]))
            .parse()
            .unwrap()
    }

    async fn forget(&self) {
        self.home.api("Secret").delete_collection(&Default::default(), &Default::default()).await.unwrap();
    }

    async fn start(&self, token: &str) -> Child {
        self.home.apply([named("Secret", "nave-agent-join", json!({"stringData": {"token": token}}))]).await;
        let mut command =
            Command::from(self.lab.sandbox.nave(&["agent", "--health-listen", "127.0.0.1:0", "--kubeconfig"]));
        command.arg(self.lab.sandbox.layout.kubeconfig()).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap()
    }

    async fn identity(&self) -> Value {
        serde_json::from_slice(&self.home.secret_value("nave-agent-identity", "identity.json").await).unwrap()
    }

    async fn set_identity(&self, identity: Value) {
        self.home
            .patch("Secret", "nave-agent-identity", json!({"stringData": {"identity.json": identity.to_string()}}))
            .await;
    }

    async fn connected(&self, status: &str) -> Value {
        self.lab.hub.until(WC, &self.name, |cluster| condition(cluster, "Connected")["status"] == status).await
    }

    /// Runs an agent that must be refused, with one line of its own and one in the log of `hub_part`.
    async fn is_refused(&self, token: &JoinToken, agent_says: &str, hub_part: &str, hub_says: &str) {
        let earlier = self.lab.sandbox.log(hub_part).len();
        let output = self.start(&token.reveal()).await.wait_with_output().await.unwrap();
        let complaint = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), complaint.lines().count()), (Some(1), 1), "{complaint}");
        assert_contains(&complaint, agent_says);
        let log = eventually("the hub's line", async || {
            let log = self.lab.sandbox.log(hub_part).split_off(earlier);
            if log.contains(hub_says) { Ok(log) } else { Err(log) }
        })
        .await;
        assert_eq!(log.matches("WARN").count(), 1, "{log}");
        assert!(!(log + &complaint).contains(&token.secret));
        self.forget().await;
    }

    async fn leave(self) {
        self.forget().await;
        self.lab.hub.delete(WC, &self.name).await;
    }
}

#[tokio::test]
async fn a_bad_token_gets_one_line_on_each_side_and_no_connection() {
    let lab = Lab::alone().await;
    let newcomer = Newcomer::new(&lab).await;
    let expired = newcomer.token("1s");
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    newcomer.is_refused(&expired, "the join token expired at", "controller", "the join token expired at").await;
    let good = newcomer.token("1h");
    let wrong = JoinToken { secret: "0".repeat(64), ..good.clone() };
    newcomer.is_refused(&wrong, "the join token is wrong", "controller", "the join token is wrong").await;
    let for_east = JoinToken { cluster: "east".into(), ..good.clone() };
    newcomer.is_refused(&for_east, "the join token is wrong", "controller", "cluster east").await;
    let other_ca = JoinToken { ca_pin: "0".repeat(64), ..good.clone() };
    newcomer.is_refused(&other_ca, "has another CA", "gateway-0", "another CA").await;
    let cut = newcomer.start(&good.reveal()[..100]).await.wait_with_output().await.unwrap();
    assert_contains(&String::from_utf8(cut.stderr).unwrap(), "cut short");
    let cluster = lab.hub.reason(WC, &newcomer.name, "NotEnrolled").await;
    assert!(cluster["spec"]["identity"].is_null() && !cluster.to_string().contains(&good.secret));

    let mut agent = newcomer.start(&format!("\u{feff}{}\r\n", good.reveal())).await;
    newcomer.connected("True").await;
    // A cluster that is open to nobody needs no KubeVirt.
    lab.hub.ready(WC, &newcomer.name).await;
    lab.hub.patch(WC, &newcomer.name, json!({"spec": {"tenants": [{"namespace": lab.hub.namespace}]}})).await;
    lab.hub
        .says(WC, &newcomer.name, "CapabilitiesMissing", "KubeVirt, CDI, UserDefinedNetwork, L2Bridge, PersistentIPAM")
        .await;
    agent.kill().await.unwrap();
    newcomer.forget().await;
    newcomer.is_refused(&good, "used already", "controller", "used already").await;
    newcomer.leave().await;
}

#[tokio::test]
async fn an_enrolment_that_was_cut_short_or_has_expired_goes_on_with_the_same_key() {
    let lab = Lab::alone().await;
    let newcomer = Newcomer::new(&lab).await;
    let token = newcomer.token("1h").reveal();
    let mut agent = newcomer.start(&token).await;
    newcomer.connected("True").await;
    let enrolled = newcomer.identity().await["enrolled"].take();

    let mut unsigned = enrolled.clone();
    unsigned["certificate"] = json!("");
    let mut params = rcgen::CertificateParams::default();
    params.not_after = rcgen::date_time_ymd(2001, 1, 1);
    let mut expired = enrolled.clone();
    // By its own clock it is not due. The gateway says otherwise.
    expired["certificate"] = json!(
        params.self_signed(&rcgen::KeyPair::from_pem(crate::lab::text(&enrolled["key"])).unwrap()).unwrap().pem()
    );

    for stored in [json!({"enrolling": unsigned}), json!({"enrolled": expired})] {
        agent.kill().await.unwrap();
        newcomer.set_identity(stored).await;
        let line = format!("cluster {} is connected", newcomer.name);
        let sessions = || lab.sandbox.log("controller").matches(&line).count();
        let earlier = sessions();
        agent = newcomer.start(&token).await;
        eventually("a new session", async || (sessions() > earlier).then_some(()).ok_or(String::new())).await;
        assert_eq!(newcomer.identity().await["enrolled"]["key"], enrolled["key"]);
    }
    agent.kill().await.unwrap();
    newcomer.leave().await;
}

#[tokio::test]
async fn a_join_from_git_enrols_once_and_a_second_cluster_of_that_name_is_reported() {
    let lab = Lab::alone().await;
    let newcomer = Newcomer::new(&lab).await;
    let file = lab.sandbox.layout.dir().join("join.yaml");
    let declare = |name: &str| {
        let token = succeed(lab.nave(&["cluster", "token", name, "--join-file"]).arg(&file));
        assert!(!std::fs::read_to_string(&file).unwrap().contains(&token.parse::<JoinToken>().unwrap().secret));
        succeed(
            lab.sandbox
                .kubectl(&["apply", "--server-side", "--force-conflicts", "--field-manager=git", "-f"])
                .arg(&file),
        );
        token
    };
    let mut agent = newcomer.start(&declare(&newcomer.name)).await;
    newcomer.connected("True").await;
    agent.kill().await.unwrap();
    newcomer.forget().await;

    let second = declare("west").parse().unwrap();
    newcomer.is_refused(&second, "enrolled from another Kubernetes cluster", "controller", "cluster west").await;
    let west = lab.hub.until(WC, "west", |west| condition(west, "AgentRefused")["status"] == "True").await;
    assert_eq!(condition(&west, "Ready")["status"], "True");
    newcomer.leave().await;
}

#[tokio::test]
async fn a_revoked_agent_is_out_until_it_gets_a_new_token_and_a_new_key() {
    let lab = Lab::alone().await;
    let newcomer = Newcomer::new(&lab).await;
    let mut agent = newcomer.start(&newcomer.token("1h").reveal()).await;
    let first = newcomer.connected("True").await["spec"]["identity"]["keySha256"].take();
    lab.hub.patch(WC, &newcomer.name, json!({"spec": {"revoked": true}})).await;
    assert!(lab.hub.reason(WC, &newcomer.name, "Revoked").await["spec"]["identity"]["keySha256"].is_null());
    let refusal = format!("not the one registered for cluster {}", newcomer.name);
    eventually("the refusal", async || {
        lab.sandbox.log("gateway-0").contains(&refusal).then_some(()).ok_or(String::new())
    })
    .await;

    let token = newcomer.token("1h").reveal();
    newcomer.home.apply([named("Secret", "nave-agent-join", json!({"stringData": {"token": token}}))]).await;
    let second = newcomer.connected("True").await["spec"]["identity"]["keySha256"].take();
    assert_ne!(second, first);

    // An agent that is connected takes a new token too.
    let token = newcomer.token("1h").reveal();
    newcomer.home.apply([named("Secret", "nave-agent-join", json!({"stringData": {"token": token}}))]).await;
    lab.hub.until(WC, &newcomer.name, |cluster| cluster["spec"]["identity"]["keySha256"] != second).await;
    lab.logs("controller", &format!("cluster {} is connected", newcomer.name), 2).await;
    agent.kill().await.unwrap();
    newcomer.leave().await;
}
