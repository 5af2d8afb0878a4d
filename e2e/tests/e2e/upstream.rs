//! Agreement with other projects' files, which are read from the folder `shared` beside the project.

use std::path::{Path, PathBuf};

use nave_e2e::{
    manifests::{like, named},
    succeed,
};
use serde_json::{Value, json};

use crate::lab::{CI, Lab, text};

fn shared(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared").join(path)
}

fn schema(definition: &Value) -> &Value {
    &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
}

/// Where we refuse what upstream's schema lets in. No manifest that works there comes near these limits.
const TIGHTER: [(&str, &str); 6] = [
    ("GiB", "maximum"),
    ("Cidr", "maxLength"),
    ("CIDR", "maxLength"),
    ("Rules", "maxItems"),
    ("additionalDisks", "maxItems"),
    ("networkAttachments[].securityGroupRefs", "maxItems"),
];

/// Lists each way in which `ours` lacks a field of `theirs` or accepts less.
fn gaps(path: &str, ours: &Value, theirs: &Value, found: &mut Vec<String>) {
    if ours["type"] != theirs["type"] {
        return found.push(format!("{path} is {}, not {}", ours["type"], theirs["type"]));
    }
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let their_enum = [list(&theirs["enum"]), list(&theirs["allOf"][0]["enum"])].concat();
    let mut narrower = Vec::new();
    if ours["enum"].is_array()
        && (their_enum.is_empty() || their_enum.iter().any(|value| !list(&ours["enum"]).contains(value)))
    {
        narrower.push("enum");
    }
    if list(&ours["required"]).iter().any(|field| !list(&theirs["required"]).contains(field)) && !path.ends_with(".") {
        narrower.push("required");
    }
    for (bound, sign) in [
        ("maximum", 1.0),
        ("maxLength", 1.0),
        ("maxItems", 1.0),
        ("minimum", -1.0),
        ("minLength", -1.0),
        ("minItems", -1.0),
    ] {
        if ours[bound]
            .as_f64()
            .is_some_and(|ours| theirs[bound].as_f64().is_none_or(|theirs| sign * ours < sign * theirs))
        {
            narrower.push(bound);
        }
    }
    // Our pattern for an order's template also allows hyphens.
    if ours["pattern"]
        .as_str()
        .is_some_and(|pattern| theirs["pattern"] != pattern && theirs["pattern"] != pattern.replace("._-]", "._]"))
    {
        narrower.push("pattern");
    }
    let is_meant = |keyword: &str| TIGHTER.iter().any(|(field, tighter)| path.ends_with(field) && keyword == *tighter);
    found.extend(
        narrower
            .into_iter()
            .filter(|keyword| !is_meant(keyword))
            .map(|keyword| format!("{path} has a narrower {keyword}")),
    );

    let fields = theirs["properties"].as_object().into_iter().flatten();
    for (name, field) in fields.filter(|(name, _)| !path.ends_with('.') || ["spec", "status"].contains(&name.as_str()))
    {
        gaps(&format!("{}.{name}", path.trim_end_matches('.')), &ours["properties"][name], field, found);
    }
    if theirs["items"].is_object() {
        gaps(&format!("{path}[]"), &ours["items"], &theirs["items"], found);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn our_schemas_are_a_superset_of_both_upstream_sets() {
    let ours: Vec<Value> = nave_crds::definitions().iter().map(|definition| json!(definition)).collect();
    let files = ["crds", "crds-monorepo"]
        .into_iter()
        .flat_map(|set| std::fs::read_dir(shared("upstream/osac").join(set)).unwrap());
    let (mut found, mut compared) = (Vec::new(), 0);
    for file in files {
        let theirs = nave_deploy::objects(&std::fs::read_to_string(file.unwrap().path()).unwrap()).unwrap().remove(0);
        let ours = ours.iter().find(|ours| ours["metadata"]["name"] == theirs["metadata"]["name"]).unwrap();
        for same in ["/spec/scope", "/spec/names/kind", "/spec/versions/0/name", "/spec/versions/0/subresources"] {
            assert_eq!(ours.pointer(same), theirs.pointer(same));
        }
        let mut short_names = theirs["spec"]["names"]["shortNames"].as_array().into_iter().flatten();
        assert!(short_names.all(|name| ours["spec"]["names"]["shortNames"].as_array().unwrap().contains(name)));
        gaps(&format!("{}.", text(&theirs["spec"]["names"]["kind"])), schema(ours), schema(&theirs), &mut found);
        compared += 1;
    }
    assert_eq!((compared, found), (12, Vec::new()));
}

#[tokio::test]
#[ignore = "needs ../shared"]
async fn the_upstream_samples_apply_unchanged_and_run() {
    let lab = Lab::alone().await;
    lab.hub.patch("WorkloadCluster", "west", json!({"spec": {"region": "us-west-1"}})).await;
    // The sample of the operator's settings names its own namespace.
    lab.hub.apply([named("Namespace", "osac-operator-system", json!({}))]).await;
    for sample in std::fs::read_dir(shared("upstream/osac/samples")).unwrap().map(|file| file.unwrap().path()) {
        let namespace =
            if sample.ends_with("osac-config-secret.yaml") { "osac-operator-system" } else { &lab.hub.namespace };
        succeed(lab.sandbox.kubectl(&["-n", namespace, "apply", "--validate=strict", "-f"]).arg(sample));
    }
    lab.hub.ready("Subnet", "subnet-sample").await;
    lab.hub.ready("SecurityGroup", "securitygroup-sample").await;
    assert!(lab.hub.get("ClusterOrder", "clusterorder-sample").await.is_object());

    // The samples lack what their instance names.
    lab.hub.says(CI, "computeinstance-sample", "TenantNotFound", "my-tenant").await;
    let missing = [
        ("VirtualNetwork", "prod"),
        ("Subnet", "my-subnet"),
        ("SecurityGroup", "web-sg"),
        ("SecurityGroup", "monitoring-sg"),
    ];
    lab.hub.apply([like("Tenant", "my-tenant", json!({}))]).await;
    lab.hub
        .apply(missing.map(|(kind, name)| nave_e2e::manifests::of_tenant("my-tenant", like(kind, name, json!({})))))
        .await;
    lab.hub.ready(CI, "computeinstance-sample").await;
    lab.hub.patch("WorkloadCluster", "west", json!({"spec": {"region": "west"}})).await;
}

#[tokio::test]
#[ignore = "needs ../shared, and NAVE_SANDBOX_CRDS set to its upstream/crds"]
async fn the_shared_example_runs_on_the_real_crds() {
    let lab = Lab::shared().await;
    for file in [
        "kubevirt.io_virtualmachines",
        "kubevirt.io_virtualmachineinstances",
        "cdi.kubevirt.io_datavolumes",
        "k8s.ovn.org_userdefinednetworks",
    ] {
        let real =
            nave_deploy::objects(&std::fs::read_to_string(shared(&format!("upstream/crds/{file}.yaml"))).unwrap())
                .unwrap()
                .remove(0);
        let installed = lab.east.get("CustomResourceDefinition", text(&real["metadata"]["name"])).await;
        let fields = |definition: &Value| {
            schema(definition)["properties"]["spec"]["properties"]
                .as_object()
                .map(|fields| fields.keys().cloned().collect::<Vec<_>>())
        };
        assert_eq!(
            (fields(&installed), &schema(&installed)["description"]),
            (fields(&real), &schema(&real)["description"]),
            "{file}"
        );
    }
    succeed(lab.sandbox.kubectl(&["-n", &lab.hub.namespace, "apply", "-f"]).arg(shared("examples/quickstart.yaml")));
    lab.hub.ready(CI, "web").await;
    succeed(
        lab.sandbox
            .kubectl(&["-n", &lab.hub.namespace, "delete", "--timeout=120s", "-f"])
            .arg(shared("examples/quickstart.yaml")),
    );
    lab.nothing_is_left().await;
}
