//! A VSphereClusterIdentity, which takes its Secret over and deletes it in the end.

use kube::ResourceExt;
use serde_json::json;

use crate::standins::{
    conditions::{observed, verdict},
    json::text,
    world::{Kind, Object, View, is_deleting, name_of, uid_of},
    write::Write,
};

pub const NAMESPACE: &str = "capv-system";
const KIND: Kind = Kind::VSphereIdentity;
const FINALIZER: &str = "vsphereclusteridentity/infrastructure.cluster.x-k8s.io";
const SECRET_FINALIZER: &str = "vspherecluster/infrastructure.cluster.x-k8s.io";

pub fn plan(view: &View, identity: &Object) -> Option<Write> {
    let name = text(&identity.data["spec"]["secretName"]);
    let secret = view.get(Kind::Secret, NAMESPACE, name);
    if is_deleting(identity) {
        let removal = secret.and_then(|secret| {
            Write::finalizer(Kind::Secret, secret, SECRET_FINALIZER, false)
                .or_else(|| Write::remove(Kind::Secret, secret))
        });
        let release = Write::finalizer(KIND, identity, FINALIZER, false)?;
        return removal.or(Some(release));
    }
    if let Some(write) = Write::finalizer(KIND, identity, FINALIZER, true) {
        return Some(write);
    }
    let (reason, fault) = match secret {
        None => ("SecretNotAvailable", Some(format!("Secret \"{name}\" not found in namespace \"{NAMESPACE}\""))),
        Some(secret) if is_anothers(secret, identity) => {
            ("SecretAlreadyInUse", Some("secret being used by another Cluster/VSphereIdentity".to_owned()))
        }
        Some(secret) => match take_over(secret, identity) {
            Some(write) => return Some(write),
            None => ("", None),
        },
    };
    let conditions = observed(identity, vec![verdict("Available", ["Available", reason], fault.as_deref())], view.now);
    Write::status(KIND, identity, json!({"ready": fault.is_none(), "conditions": conditions}))
}

fn is_anothers(secret: &Object, identity: &Object) -> bool {
    secret
        .owner_references()
        .iter()
        .any(|owner| owner.kind.starts_with("VSphereCluster") && owner.uid != uid_of(identity))
}

fn take_over(secret: &Object, identity: &Object) -> Option<Write> {
    if is_deleting(secret) {
        return None;
    }
    if secret.owner_references().iter().any(|owner| owner.uid == uid_of(identity)) {
        return Write::finalizer(Kind::Secret, secret, SECRET_FINALIZER, true);
    }
    let resource = KIND.resource();
    let ours = json!({"apiVersion": resource.api_version, "kind": resource.kind, "name": name_of(identity), "uid": uid_of(identity)});
    let owners: Vec<_> = secret.owner_references().iter().map(|owner| json!(owner)).chain([ours]).collect();
    Some(Write::patch(Kind::Secret, secret, json!({"metadata": {"ownerReferences": owners}})))
}
