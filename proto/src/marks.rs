//! The marks on objects in a workload cluster, which are the agent's only inventory. Never change one of these names.

/// Label, with the value `true`: what the agent's watches select and its admission policy checks.
pub const MANAGED: &str = "nave.dev/managed";
/// Annotation: the key of the bundle.
pub const KEY: &str = "nave.dev/key";
/// Annotation: the incarnation of the hub object.
pub const INCARNATION: &str = "nave.dev/incarnation";
/// Annotation: the hash of the manifest that was last applied.
pub const HASH: &str = "nave.dev/hash";
/// Annotation on a VM: `<token>/<UID of the VMI that the token ends>`.
pub const RESTART: &str = "nave.dev/restart";
/// Annotation on a boot disk: the volumes and disks that were hot-plugged into its VM, in JSON.
pub const HOT_PLUGGED: &str = "nave.dev/hot-plugged";
/// Annotation on the pods of a CCM or a CSI driver: a keyed hash of the cloud Secrets that they were started with.
pub const CLOUD_STAMP: &str = "nave.dev/cloud-stamp";
