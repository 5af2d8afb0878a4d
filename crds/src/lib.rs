//! Nave's resource types and their validation.
//!
//! The doc comments on the types become the descriptions in the CRDs and in the API reference.

// Clippy takes two printer columns of one type for a repeated attribute.
#![allow(clippy::duplicated_attributes)]

pub mod audit;
pub mod cloud;
pub mod cluster;
pub mod compute;
pub mod credential;
pub mod gateway;
pub mod marks;
pub mod network;
pub mod order;
mod rules;
pub mod status;
pub mod template;
pub mod tenant;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinition,
};
use kube::CustomResourceExt;

pub use crate::{
    audit::CredentialAuditRecord,
    cluster::WorkloadCluster,
    compute::ComputeInstance,
    credential::{AccessGrant, Credential},
    gateway::HubGateway,
    network::{SecurityGroup, Subnet, VirtualNetwork},
    order::ClusterOrder,
    template::ClusterTemplate,
    tenant::Tenant,
};

/// Every CRD of Nave.
pub fn definitions() -> Vec<CustomResourceDefinition> {
    let mut definitions = vec![
        Tenant::crd(),
        VirtualNetwork::crd(),
        Subnet::crd(),
        SecurityGroup::crd(),
        rules::with_short_name(ComputeInstance::crd(), "it becomes a label value"),
        ClusterOrder::crd(),
        rules::with_short_name(WorkloadCluster::crd(), "it becomes a label value"),
        HubGateway::crd(),
        Credential::crd(),
        AccessGrant::crd(),
        ClusterTemplate::crd(),
    ];
    for definition in &mut definitions {
        definition.spec.names.categories = Some(vec!["nave".into()]);
        for version in &mut definition.spec.versions {
            version.additional_printer_columns.get_or_insert_default().extend(shared_columns());
        }
    }
    // A record has no status. It is in no category, because `kubectl get nave` would drown in records.
    definitions.push(CredentialAuditRecord::crd());
    definitions
}

fn shared_columns() -> [CustomResourceColumnDefinition; 4] {
    let ready = r#".status.conditions[?(@.type=="Ready")]"#;
    [
        ("Ready", "string", format!("{ready}.status"), None),
        ("Reason", "string", format!("{ready}.reason"), None),
        ("Message", "string", format!("{ready}.message"), Some(1)),
        ("Age", "date", ".metadata.creationTimestamp".into(), None),
    ]
    .map(|(name, type_, json_path, priority)| CustomResourceColumnDefinition {
        name: name.into(),
        type_: type_.into(),
        json_path,
        priority,
        ..Default::default()
    })
}

/// An optional text field. Go clients write an empty string where they mean none.
pub fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}
