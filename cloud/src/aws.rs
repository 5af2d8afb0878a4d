//! AWS: an access key, which CCM and CSI take from environment variables.

use crate::{
    Data, Fault, Target,
    TargetKind::{DaemonSet, Deployment, Secret},
    input::{Entry, optional, required},
    output::data,
    target::KUBE_SYSTEM,
};

const KEYS: Target = Secret.at(KUBE_SYSTEM, "aws-secret");
pub const TARGETS: &[Target] = &[KEYS];
pub const CONSUMERS: &[Target] =
    &[DaemonSet.at(KUBE_SYSTEM, "aws-cloud-controller-manager"), Deployment.at(KUBE_SYSTEM, "ebs-csi-controller")];

#[derive(Clone)]
pub struct AccessKey {
    id: String,
    secret: String,
    session_token: Option<String>,
}

impl AccessKey {
    pub fn read(data: &Data) -> Result<Self, Fault> {
        Ok(Self {
            id: required(data, "AccessKeyID")?.word()?,
            secret: required(data, "SecretAccessKey")?.word()?,
            session_token: optional(data, "SessionToken").map(Entry::word).transpose()?,
        })
    }

    pub fn check_deliverable(&self) -> Result<(), Fault> {
        match self.session_token {
            Some(_) => Err(Fault::new(
                "it has the key SessionToken, which the EBS CSI driver does not read: give clusters an IAM user's key",
            )),
            None => Ok(()),
        }
    }

    pub fn deliver(&self) -> Vec<(Target, Data)> {
        vec![(KEYS, data([("key_id", &*self.id), ("access_key", &self.secret)]))]
    }

    pub fn for_cluster_api(&self) -> Data {
        let token = self.session_token.as_deref().map(|token| ("SessionToken", token));
        data([("AccessKeyID", &*self.id), ("SecretAccessKey", &self.secret)].into_iter().chain(token))
    }
}
