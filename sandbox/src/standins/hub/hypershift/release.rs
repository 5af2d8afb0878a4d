//! Release images, which are known by their name alone, and a cluster's history of them.

use std::fmt;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use serde_json::{Value, json};

use crate::standins::{
    json::{items, text},
    world::Object,
};

const OLDEST: Version = Version([4, 14, 0]);
const NEWEST: Version = Version([5, 1, u32::MAX]);
/// Of an image whose tag names none.
const ASSUMED: Version = Version([4, 20, 0]);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version([u32; 3]);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.0;
        write!(f, "{major}.{minor}.{patch}")
    }
}

pub fn image_of(object: &Object) -> &str {
    text(&object.data["spec"]["release"]["image"])
}

pub fn version_of(image: &str) -> Version {
    let tag = image.split('@').next().and_then(|name| name.rsplit_once(':')).map_or("", |(_, tag)| tag);
    let numbers: Option<Vec<u32>> = tag.split(['.', '-']).take(3).map(|number| number.parse().ok()).collect();
    numbers.and_then(|numbers| numbers.try_into().ok()).map_or(ASSUMED, Version)
}

/// Why an image cannot be used at all.
pub fn fault(image: &str) -> Option<String> {
    let version = version_of(image);
    if image.is_empty() || image.split(['/', ':']).next().is_some_and(|host| host.ends_with(".invalid")) {
        Some(format!("failed to lookup release image \"{image}\": no such host"))
    } else if version < OLDEST {
        Some(format!("the minimum version supported is: \"{OLDEST}\". Attempting to use: \"{version}\""))
    } else {
        (version > NEWEST)
            .then(|| format!("the latest version supported is: \"5.1\". Attempting to use: \"{version}\""))
    }
}

/// The image that the cluster runs or is moving to.
pub fn desired(cluster: &Object) -> Option<&str> {
    cluster.data["status"]["version"]["desired"]["image"].as_str()
}

pub fn downgrade(cluster: &Object) -> Option<String> {
    let (from, to) = (version_of(desired(cluster)?), version_of(image_of(cluster)));
    (to.0[..2] < from.0[..2]).then(|| format!("y-stream downgrade from \"{from}\" to \"{to}\" is not supported"))
}

/// The next `status.version`. A release is first `Partial`, and `Completed` one step later at the earliest.
pub fn advance(cluster: &Object, can_complete: bool, now: Timestamp) -> Value {
    let (image, now) = (image_of(cluster), json!(Time(now)));
    let version = version_of(image).to_string();
    let mut history = items(&cluster.data["status"]["version"]["history"]).to_vec();
    match history.first_mut() {
        Some(latest) if latest["image"] == image => {
            if can_complete && latest["state"] == "Partial" {
                (latest["state"], latest["completionTime"]) = ("Completed".into(), now);
            }
        }
        latest => {
            if let Some(abandoned) = latest.filter(|latest| latest["completionTime"].is_null()) {
                abandoned["completionTime"] = now.clone();
            }
            let entry = json!({
                "state": "Partial", "image": image, "version": version,
                "startedTime": now, "completionTime": null, "verified": false,
            });
            history.insert(0, entry);
        }
    }
    json!({
        "desired": {"image": image, "version": version}, "history": history,
        "availableUpdates": null, "observedGeneration": cluster.metadata.generation,
    })
}
