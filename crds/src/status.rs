//! The parts of status that the kinds share.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::rules::keyed_by;

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Observed {
    /// The generation of the spec that this status describes.
    pub observed_generation: Option<i64>,
    /// `Ready` sums up. `Reconciling` is true while work goes on, and `Stalled` when a person must act.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = keyed_by("type"))]
    pub conditions: Vec<Condition>,
}

impl Observed {
    pub fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == name)
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.condition(name).is_some_and(|condition| condition.status == "True")
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub enum Phase {
    Progressing,
    Ready,
    Failed,
    Deleting,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Provisioning {
    /// The hash of the spec that Ansible Automation Platform is to build.
    pub desired_config_version: Option<String>,
    /// The runs of Ansible Automation Platform for this object, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub provisioning_jobs: Vec<Job>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    /// The id of the run.
    #[serde(rename = "jobID")]
    pub job_id: String,
    /// Whether the run builds or removes.
    #[serde(rename = "type")]
    pub purpose: JobPurpose,
    /// When it was launched.
    pub timestamp: Time,
    /// How far it has come.
    pub state: JobState,
    /// Its last word.
    pub message: Option<String>,
    /// The hash of the spec that it builds.
    pub config_version: Option<String>,
    /// Whether its failure holds up the deletion of the object.
    pub block_deletion_on_failure: Option<bool>,
    /// The backend that it acts on.
    pub target: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum JobPurpose {
    Provision,
    Deprovision,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub enum JobState {
    Pending,
    Waiting,
    Running,
    Succeeded,
    Failed,
    Canceled,
    Unknown,
}
