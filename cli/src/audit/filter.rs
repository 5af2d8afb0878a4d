//! Which records are asked for.

use std::collections::BTreeSet;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use nave_crds::{audit::CredentialAuditRecordSpec as Record, given};

use crate::api::object_name;

#[derive(Clone)]
pub struct Wanted {
    pub name: String,
    /// Where it is. For a name alone, where one is known to be or to have been.
    pub namespaces: BTreeSet<String>,
    pub is_in_any_namespace: bool,
}

impl Wanted {
    pub fn read(text: &str) -> Result<Self> {
        let (namespace, name) = text.split_once('/').map_or((None, text), |(namespace, name)| (Some(namespace), name));
        let namespaces = namespace.into_iter().map(object_name).collect::<Result<_>>()?;
        Ok(Self { name: object_name(name)?, namespaces, is_in_any_namespace: namespace.is_none() })
    }

    fn admits(&mut self, record: &Record) -> bool {
        let homes = credentials(record).filter(|(_, name)| *name == self.name).map(|(namespace, _)| namespace);
        let homes: Vec<&str> = homes.collect();
        if self.is_in_any_namespace {
            // Of a credential that has been deleted, only its earlier records tell where it was.
            self.namespaces.extend(homes.iter().map(|home| home.to_string()));
        }
        // A list or a watch names nothing, and shows whatever is in its namespace.
        let object = &record.object;
        let is_list = given(&object.name).is_none() && matches!(object.kind.as_str(), "Secret" | "Credential");
        homes.iter().any(|home| self.namespaces.contains(*home))
            || is_list && self.namespaces.iter().any(|home| given(&object.namespace).is_none_or(|own| own == home))
    }
}

#[derive(Default)]
pub struct Filter {
    pub credential: Option<Wanted>,
    pub user: Option<String>,
    pub namespace: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl Filter {
    /// What the API server can filter for us.
    pub fn field_selector(&self) -> Option<String> {
        let needs_all = self.credential.as_ref().is_some_and(|wanted| wanted.is_in_any_namespace);
        let user = self.user.as_ref().filter(|_| !needs_all)?;
        Some(format!("spec.user={}", user.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=")))
    }

    /// Show it every record, oldest first.
    pub fn admits(&mut self, record: &Record) -> bool {
        let concerns = |namespace: &String| {
            record.object.namespace.as_ref() == Some(namespace)
                || record.namespaces.contains(namespace)
                || credentials(record).any(|(home, _)| home == namespace)
        };
        self.credential.as_mut().is_none_or(|wanted| wanted.admits(record))
            && self.user.as_ref().is_none_or(|user| *user == record.user)
            && self.namespace.as_ref().is_none_or(concerns)
            && self.since.is_none_or(|since| record.time.0 >= since)
            && !self.is_too_late(record)
    }

    pub fn is_too_late(&self, record: &Record) -> bool {
        self.until.is_some_and(|until| record.time.0 > until)
    }
}

fn credentials(record: &Record) -> impl Iterator<Item = (&str, &str)> {
    record.credentials.iter().filter_map(|credential| credential.split_once('/'))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The days of June 2030 whose records pass.
    fn days(mut filter: Filter) -> Vec<usize> {
        let records = [
            ("ann", json!({"kind": "Credential", "namespace": "leads", "name": "vc"}), vec!["leads/vc"], vec![]),
            ("ann", json!({"kind": "AccessGrant", "name": "g"}), vec!["leads/vc", "leads/aws"], vec!["a"]),
            ("bob", json!({"kind": "Secret", "namespace": "b", "name": "s"}), vec!["b/vc"], vec![]),
            ("bob", json!({"kind": "Secret", "namespace": "leads"}), vec![], vec![]),
            ("eve", json!({"kind": "Credential"}), vec![], vec![]),
            ("eve", json!({"kind": "Secret", "namespace": "a"}), vec![], vec![]),
            ("eve", json!({"kind": "AccessGrant"}), vec![], vec![]),
            ("eve", json!({"kind": "Secret", "namespace": "leads", "name": "vc2"}), vec!["leads/vc2"], vec![]),
        ];
        let passing = (1..).zip(records).filter(|(day, (user, object, credentials, namespaces))| {
            let record = json!({
                "time": format!("2030-06-0{day}T12:00:00.000000Z"), "action": "Read", "outcome": "Committed",
                "user": user, "object": object, "credentials": credentials, "namespaces": namespaces,
            });
            filter.admits(&serde_json::from_value(record).unwrap())
        });
        passing.map(|(day, _)| day).collect()
    }

    fn of(credential: &str) -> Filter {
        Filter { credential: Some(Wanted::read(credential).unwrap()), ..Default::default() }
    }

    #[test]
    fn a_credential_has_its_own_records_and_the_lists_that_showed_it() {
        assert_eq!(days(of("leads/vc")), [1, 2, 4, 5]);
        assert_eq!(days(of("b/vc")), [3, 5]);
        assert_eq!(days(of("vc")), [1, 2, 3, 4, 5]);
        assert_eq!(days(Filter { user: Some("bob".into()), ..of("vc") }), [3, 4]);
        assert_eq!(days(of("never")), [0; 0]);
    }

    #[test]
    fn a_namespace_is_the_objects_a_credentials_or_one_concerned() {
        let within = |namespace: &str| days(Filter { namespace: Some(namespace.into()), ..Default::default() });
        assert_eq!(within("leads"), [1, 2, 4, 8]);
        assert_eq!(within("a"), [2, 6]);
    }

    #[test]
    fn both_ends_of_a_period_count() {
        let (since, until) = ("2030-06-02T12:00:00Z".parse().ok(), "2030-06-04T12:00:00Z".parse().ok());
        assert_eq!(days(Filter { since, until, ..Default::default() }), [2, 3, 4]);
    }

    #[test]
    fn a_user_stays_one_term_of_the_field_selector() {
        let filter = Filter { user: Some(r"CN=a\b,O=c".into()), ..Default::default() };
        assert_eq!(filter.field_selector().unwrap(), r"spec.user=CN\=a\\b\,O\=c");
    }
}
