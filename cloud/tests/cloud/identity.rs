//! Cluster API's identities.

use std::collections::BTreeSet;

use nave_cloud::{SecretPlace, existing_identity};
use nave_crds::{
    cloud::{Endpoint, Provider, Provider::*},
    credential::IdentityKind::{self, *},
};
use serde_json::{Value, json};

use crate::samples::*;

const WITH_IDENTITY: [Provider; 4] = [Aws, Azure, Vsphere, Openstack];

fn identity(provider: Provider, open_to: &[&str]) -> (IdentityKind, Value) {
    let open_to = open_to.iter().map(|&name| name.to_owned()).collect();
    account(provider).identity("home", "copy", &open_to).unwrap()
}

/// As the providers decide it, after a client has dropped all that is empty: no choice at all means everybody.
fn admits(provider: Provider, spec: &Value, namespace: &str) -> bool {
    let names = |list: &Value| list.as_array().unwrap().contains(&json!(namespace));
    let selector = match provider {
        Vsphere => &spec["allowedNamespaces"]["selector"],
        Openstack => &spec["namespaceSelector"],
        _ => {
            let list = &spec["allowedNamespaces"]["list"];
            return list.as_array().is_none_or(Vec::is_empty) || names(list);
        }
    };
    selector["matchExpressions"].as_array().into_iter().flatten().all(|term| {
        assert_eq!(term["key"], "kubernetes.io/metadata.name");
        match term["operator"].as_str().unwrap() {
            "In" if term["values"] != json!([]) => names(&term["values"]),
            "DoesNotExist" => false,
            _ => panic!("not a valid term: {term}"),
        }
    })
}

#[test]
fn an_identity_is_open_to_exactly_the_given_namespaces() {
    for provider in WITH_IDENTITY {
        for open_to in [&[][..], &["a"], &["a", "b"]] {
            let (kind, spec) = identity(provider, open_to);
            assert_eq!(kind.provider(), provider);
            for namespace in ["a", "b", "home", "nobody", "default"] {
                assert_eq!(admits(provider, &spec, namespace), open_to.contains(&namespace), "{spec}");
            }
            assert!(!spec.to_string().contains("s3cret"));
        }
    }
    for provider in [Gcp, Kubevirt] {
        assert!(account(provider).identity("home", "copy", &BTreeSet::new()).is_none());
    }
}

#[test]
fn an_identity_leads_back_to_its_secret() {
    for provider in WITH_IDENTITY {
        let (kind, spec) = identity(provider, &[]);
        let existing = existing_identity(kind, "elsewhere", &spec, &endpoint(provider)).unwrap();
        let namespace = matches!(provider, Azure | Openstack).then(|| "home".to_owned());
        assert_eq!(existing.secret, Some(SecretPlace { namespace, name: "copy".into() }));
        assert_eq!(existing.endpoint, endpoint(provider));
        assert_refused(existing_identity(kind, "", &json!({}), &endpoint(provider)), "it lacks spec.");
    }
    for kind in [AWSClusterRoleIdentity, AWSClusterControllerIdentity] {
        assert_eq!(existing_identity(kind, "", &json!({}), &Endpoint::default()).unwrap().secret, None);
    }
}

#[test]
fn an_azure_identity_has_a_secret_or_not_by_its_type() {
    let existing = |kind: &str, path: &str| {
        let spec =
            json!({"type": kind, "tenantID": "t", "clientID": "c", "clientSecret": {"name": "s"}, "certPath": path});
        existing_identity(AzureClusterIdentity, "beside", &spec, &endpoint(Azure))
    };
    let beside = Some(SecretPlace { namespace: Some("beside".into()), name: "s".into() });
    assert_eq!(existing("ServicePrincipalCertificate", "").unwrap().secret, beside);
    assert_eq!(existing("ServicePrincipalCertificate", "cert.pem").unwrap().secret, None);
    assert_refused(existing("Other", ""), "spec.type");
    let federated = existing("WorkloadIdentity", "").unwrap();
    assert_eq!(federated.secret, None);
    assert_eq!(federated.endpoint, from(json!({"azure": {"tenantID": "t", "clientID": "c", "subscriptionID": GUID}})));
}

#[test]
fn an_azure_certificate_makes_an_identity_of_its_type() {
    let (chain, key) = certificate(2040);
    let pem = key + &chain;
    let account = read(Azure, &secret(Azure, &pem)).unwrap();
    assert_eq!(account.identity("a", "b", &BTreeSet::new()).unwrap().1["type"], "ServicePrincipalCertificate");
    assert_eq!(account.for_cluster_api(), data(&[("clientSecret", &pem), ("certificate", &pem)]));
}

/// The API server would drop a misspelt field, and without its choice of namespaces an identity can be open to all.
fn assert_fits(value: &Value, schema: &Value) {
    match value {
        Value::Object(fields) => {
            assert_eq!(schema["type"], "object", "{value}");
            for name in schema["required"].as_array().into_iter().flatten() {
                assert!(fields.contains_key(name.as_str().unwrap()), "{value} lacks {name}");
            }
            fields.iter().for_each(|(name, field)| assert_fits(field, &schema["properties"][name]));
        }
        Value::Array(items) => items.iter().for_each(|item| assert_fits(item, &schema["items"])),
        _ => {
            assert_eq!(schema["type"], "string", "{value}");
            assert!(schema["enum"].as_array().is_none_or(|choices| choices.contains(value)), "{value}");
        }
    }
}

#[test]
#[ignore = "needs the providers' CRDs from the shared folder"]
fn identities_fit_the_providers_schemas() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/upstream/identity-crds");
    for provider in WITH_IDENTITY {
        for open_to in [&[][..], &["a"]] {
            let (kind, spec) = identity(provider, open_to);
            let plural = format!("{kind:?}").to_lowercase().replace("identity", "identities");
            let file = std::fs::read_to_string(format!("{folder}/infrastructure.cluster.x-k8s.io_{plural}.yaml"));
            let definition = nave_deploy::objects(&file.unwrap()).unwrap().remove(0);
            for version in definition["spec"]["versions"].as_array().unwrap() {
                assert_fits(&spec, &version["schema"]["openAPIV3Schema"]["properties"]["spec"]);
            }
        }
    }
}
