//! The admission webhooks of KubeVirt and CDI.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::StatusCode;
use nave_common::serve::{self, Request, Response};
use serde_json::{Value, json};

use crate::standins::{cdi, kubevirt, world::Kind};

/// What is wrong with an object, as pairs of field and complaint.
#[derive(Debug, Default)]
pub struct Causes(pub Vec<(String, String)>);

impl Causes {
    pub fn require(&mut self, holds: bool, field: impl ToString, complaint: &str) {
        if !holds {
            self.0.push((field.to_string(), complaint.to_owned()));
        }
    }
}

#[derive(Clone, Copy)]
pub enum Webhook {
    DefaultVm,
    ValidateVm,
    ValidateDataVolume,
}

pub fn configurations(port: u16, ca: &str) -> [Value; 2] {
    let configuration = |kind: &str, webhooks: &[Webhook]| {
        let webhooks: Vec<_> = webhooks.iter().map(|webhook| webhook.registration(port, ca)).collect();
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "stand-ins"},
            "webhooks": webhooks,
        })
    };
    [
        configuration("MutatingWebhookConfiguration", &[Webhook::DefaultVm]),
        configuration("ValidatingWebhookConfiguration", &[Webhook::ValidateVm, Webhook::ValidateDataVolume]),
    ]
}

impl Webhook {
    pub fn at(path: &str) -> Option<Self> {
        let all = [Self::DefaultVm, Self::ValidateVm, Self::ValidateDataVolume];
        all.into_iter().find(|webhook| path.strip_prefix('/') == Some(webhook.name()))
    }

    fn name(self) -> &'static str {
        match self {
            Self::DefaultVm => "virtualmachine-mutator.stand-in.kubevirt.io",
            Self::ValidateVm => "virtualmachine-validator.stand-in.kubevirt.io",
            Self::ValidateDataVolume => "datavolume-validator.stand-in.cdi.kubevirt.io",
        }
    }

    fn registration(self, port: u16, ca: &str) -> Value {
        let resource = if matches!(self, Self::ValidateDataVolume) { Kind::DataVolume } else { Kind::Vm }.resource();
        json!({
            "name": self.name(), "admissionReviewVersions": ["v1"], "sideEffects": "None", "failurePolicy": "Fail",
            "clientConfig": {"url": format!("https://127.0.0.1:{port}/{}", self.name()), "caBundle": ca},
            "rules": [{
                "apiGroups": [resource.group], "apiVersions": [resource.version], "resources": [resource.plural],
                "operations": ["CREATE", "UPDATE"],
            }],
        })
    }

    pub async fn answer(self, request: Request) -> Response {
        let review: Value = match serve::read_json(request).await {
            Ok(review) => review,
            Err(error) => return serve::failure(StatusCode::BAD_REQUEST, &format!("not an admission review: {error}")),
        };
        let request = &review["request"];
        let (object, earlier) = (&request["object"], Some(&request["oldObject"]).filter(|earlier| !earlier.is_null()));
        let mut response = match self {
            Self::DefaultVm => {
                let spec = kubevirt::defaults::vm_spec(object, earlier.is_none());
                let patch = json!([{"op": "add", "path": "/spec", "value": spec}]);
                json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())})
            }
            Self::ValidateVm => verdict(kubevirt::rules::check(object, &request["namespace"])),
            Self::ValidateDataVolume => verdict(cdi::rules::check(object, earlier)),
        };
        response["uid"] = request["uid"].clone();
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
        serve::json(StatusCode::OK, &review)
    }
}

fn verdict(Causes(causes): Causes) -> Value {
    if causes.is_empty() {
        return json!({"allowed": true});
    }
    let sentences: Vec<_> = causes.iter().map(|(field, complaint)| format!("{field} {complaint}")).collect();
    let details = causes.iter().zip(&sentences);
    let details =
        details.map(|((field, _), message)| json!({"reason": "FieldValueInvalid", "field": field, "message": message}));
    let details = json!({"causes": details.collect::<Value>()});
    let status = json!({"code": 422, "reason": "Invalid", "message": sentences.join(", "), "details": details});
    json!({"allowed": false, "status": status})
}
