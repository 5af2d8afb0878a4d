//! Asks the hub's API server whether a user may, and remembers the answer for a while.

use std::time::{Duration, Instant};

use k8s_openapi::api::authorization::v1::{
    NonResourceAttributes, ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::{Api, Client};
use moka::{Expiry, future::Cache};
use nave_common::client::describe;

use super::front_proxy::User;
use crate::{
    key::Key,
    names::{CONSOLE_GROUP, CONSOLE_VERSION},
};

const ALLOWED_FOR: Duration = Duration::from_secs(300);
const DENIED_FOR: Duration = Duration::from_secs(30);
const MOST_REMEMBERED: u64 = 10_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    Discovery(String),
    /// With its subresource.
    Console(Key, &'static str),
}

pub struct Reviews {
    api: Api<SubjectAccessReview>,
    answers: Cache<(User, Access), bool>,
}

struct ByAnswer;

impl Expiry<(User, Access), bool> for ByAnswer {
    fn expire_after_create(&self, _: &(User, Access), allowed: &bool, _: Instant) -> Option<Duration> {
        Some(if *allowed { ALLOWED_FOR } else { DENIED_FOR })
    }

    fn expire_after_update(
        &self,
        key: &(User, Access),
        allowed: &bool,
        at: Instant,
        _: Option<Duration>,
    ) -> Option<Duration> {
        self.expire_after_create(key, allowed, at)
    }
}

impl Reviews {
    pub fn new(client: &Client) -> Self {
        let answers = Cache::builder().max_capacity(MOST_REMEMBERED).expire_after(ByAnswer).build();
        Self { api: Api::all(client.clone()), answers }
    }

    pub async fn allows(&self, user: &User, access: &Access) -> Result<bool, String> {
        let answer = self.answers.try_get_with((user.clone(), access.clone()), self.ask(user, access));
        answer.await.map_err(|error| describe(&error))
    }

    /// Asks afresh every `interval`, and resolves once the answer is no. No answer is not a no.
    pub async fn withdrawal(&self, user: &User, access: &Access, interval: Duration) {
        loop {
            tokio::time::sleep(interval).await;
            if let Ok(false) = self.ask(user, access).await {
                return self.answers.insert((user.clone(), access.clone()), false).await;
            }
        }
    }

    async fn ask(&self, user: &User, access: &Access) -> kube::Result<bool> {
        let review = SubjectAccessReview { spec: question(user, access), ..Default::default() };
        Ok(self.api.create(&Default::default(), &review).await?.status.is_some_and(|status| status.allowed))
    }
}

fn question(user: &User, access: &Access) -> SubjectAccessReviewSpec {
    let User { name, uid, groups, extra } = user.clone();
    let mut spec = SubjectAccessReviewSpec {
        user: Some(name),
        uid,
        groups: Some(groups),
        extra: Some(extra),
        ..Default::default()
    };
    let verb = Some("get".to_owned());
    match access.clone() {
        Access::Discovery(path) => {
            spec.non_resource_attributes = Some(NonResourceAttributes { verb, path: Some(path) })
        }
        Access::Console(Key { namespace, name, .. }, subresource) => {
            spec.resource_attributes = Some(ResourceAttributes {
                verb,
                group: Some(CONSOLE_GROUP.into()),
                version: Some(CONSOLE_VERSION.into()),
                resource: Some("computeinstances".into()),
                subresource: Some(subresource.into()),
                namespace: Some(namespace),
                name: Some(name),
                ..Default::default()
            });
        }
    }
    spec
}
