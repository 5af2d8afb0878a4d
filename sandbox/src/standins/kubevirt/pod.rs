//! A VMI's launcher pod. It is only an object, through which the serial log is found.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::standins::{
    world::{Kind, Object, View, name_of, namespace_of, owner_of, uid_of},
    write::Write,
};

pub const LOG_CONTAINER: &str = "guest-console-log";
const IMAGE: &str = "stand-in.invalid/virt-launcher";
const LONGEST_LABEL: usize = 63;
const SUFFIX: usize = 5;

pub fn find<'a>(view: &View<'a>, vmi: &Object) -> Option<&'a Object> {
    view.get(Kind::Pod, namespace_of(vmi), &name(vmi)).filter(|pod| owner_of(pod) == Some(uid_of(vmi)))
}

pub fn create(vmi: &Object, node: &str) -> Write {
    let devices = &vmi.data["spec"]["domain"]["devices"];
    let is_logged = devices["autoattachSerialConsole"] != false && devices["logSerialConsole"] != false;
    // KubeVirt declares this one as a sidecar: an init container that keeps running.
    let mut sidecar = container(LOG_CONTAINER);
    sidecar["restartPolicy"] = "Always".into();
    let annotations = json!({"kubevirt.io/domain": name_of(vmi), "kubectl.kubernetes.io/default-container": "compute"});
    let pod = json!({
        "metadata": {"generateName": prefix(vmi), "labels": labels(vmi), "annotations": annotations},
        "spec": {
            "nodeName": node, "restartPolicy": "Never", "automountServiceAccountToken": false,
            // No kubelet would confirm a graceful end, and a namespace's deletion would wait out the period.
            "terminationGracePeriodSeconds": 0,
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [container("compute")], "initContainers": is_logged.then_some([sidecar]),
        },
    });
    Write::create(Kind::Pod, &name(vmi), (Kind::Vmi, vmi), pod)
}

/// Reports the phase as a kubelet would, unless that would change nothing.
pub fn enter(pod: &Object, phase: &str) -> Option<Write> {
    let mut status = pod.data["status"].clone();
    status["phase"] = phase.into();
    Write::status(Kind::Pod, pod, status)
}

/// Nothing, when only someone's finalizer still holds the pod.
pub fn remove(pod: &Object) -> Option<Write> {
    (pod.metadata.deletion_grace_period_seconds != Some(0)).then(|| Write::delete(Kind::Pod, pod))
}

fn prefix(vmi: &Object) -> String {
    format!("virt-launcher-{}-", name_of(vmi))
}

/// Shaped like a generated name, but known in advance: a plan reads one pod, and not all of its namespace.
fn name(vmi: &Object) -> String {
    format!("{:.*}{:.SUFFIX$}", LONGEST_LABEL - SUFFIX, prefix(vmi), uid_of(vmi))
}

fn labels(vmi: &Object) -> Value {
    let name = name_of(vmi);
    let host = vmi.data["spec"]["hostname"].as_str().or(name.split('.').next()).unwrap_or_default();
    let mut labels = json!(vmi.labels());
    labels["kubevirt.io"] = "virt-launcher".into();
    labels["kubevirt.io/created-by"] = uid_of(vmi).into();
    labels["vm.kubevirt.io/name"] = format!("{host:.LONGEST_LABEL$}").into();
    labels["vmi.kubevirt.io/id"] = match name.len() {
        ..=LONGEST_LABEL => name.into(),
        _ => format!("{name:.54}-{:.8}", hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, name.as_bytes()))).into(),
    };
    labels
}

fn container(name: &str) -> Value {
    let restricted = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    json!({"name": name, "image": IMAGE, "securityContext": restricted})
}
