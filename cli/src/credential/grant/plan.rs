//! Which grant to change, and how.
//!
//! A grant gives each thing that it lists to each of its tenants in each of its namespaces. So it can grow or shrink
//! along one of those three only where the request accounts for all of the other two.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use nave_crds::{AccessGrant, credential::AccessGrantSpec};

use super::selector::terms;

#[derive(Clone, Default)]
pub struct Request {
    pub credential: String,
    pub namespaces: BTreeSet<String>,
    pub selector: Option<LabelSelector>,
    /// None means all of them.
    pub tenants: Option<BTreeSet<String>>,
    /// The one grant that may change.
    pub grant: Option<String>,
}

pub enum Change {
    Create(AccessGrant),
    Update(AccessGrant),
    Delete(AccessGrant),
}

pub enum Granting {
    /// This grant gives all of it.
    Already(String),
    By(Box<Change>),
}

fn tenants(spec: &AccessGrantSpec) -> Option<BTreeSet<String>> {
    spec.tenants.as_ref().map(|tenants| tenants.iter().cloned().collect())
}

impl Request {
    fn is_alone_in(&self, spec: &AccessGrantSpec) -> bool {
        spec.templates.is_empty() && spec.credentials.iter().eq([&self.credential])
    }

    fn has_selector_of(&self, spec: &AccessGrantSpec) -> bool {
        terms(self.selector.as_ref()) == terms(spec.namespace_selector.as_ref())
    }

    /// Whether the grant is for at least one of the tenants in question.
    pub fn meets_tenants_of(&self, spec: &AccessGrantSpec) -> bool {
        let is_asked = |tenant| self.tenants.as_ref().is_none_or(|asked| asked.contains(tenant));
        spec.tenants.as_ref().is_none_or(|tenants| tenants.iter().any(is_asked))
    }

    fn is_given_by(&self, spec: &AccessGrantSpec) -> bool {
        spec.credentials.contains(&self.credential)
            && self.namespaces.is_subset(&spec.namespaces)
            && (self.selector.is_none() || self.has_selector_of(spec))
            && tenants(spec).map_or(self.tenants.is_none(), |given| {
                self.tenants.as_ref().is_some_and(|asked| asked.is_subset(&given))
            })
    }

    /// The grant with exactly this request added, if it can say that.
    fn added_to(&self, spec: &AccessGrantSpec) -> Option<AccessGrantSpec> {
        let same_places = self.namespaces == spec.namespaces && self.has_selector_of(spec);
        let mut new = spec.clone();
        match (self.is_alone_in(spec), same_places, self.tenants == tenants(spec)) {
            (true, _, true) => {
                new.namespaces.extend(self.namespaces.clone());
                if self.selector.is_some() && !self.has_selector_of(spec) {
                    terms(spec.namespace_selector.as_ref()).is_empty().then_some(())?;
                    new.namespace_selector = self.selector.clone();
                }
            }
            (false, true, true) => new.credentials.extend([self.credential.clone()]),
            // Whoever leaves out --tenant has more likely forgotten it than means everybody.
            (true, true, false) => new.tenants = Some(tenants(spec)?.union(self.tenants.as_ref()?).cloned().collect()),
            _ => return None,
        }
        Some(new)
    }

    pub fn grant(&self, grants: &[AccessGrant]) -> Result<Granting> {
        let mut open =
            grants.iter().filter(|grant| self.may_change(grant) && grant.metadata.deletion_timestamp.is_none());
        if let Some(grant) = open.find(|grant| self.is_given_by(&grant.spec)) {
            return Ok(Granting::Already(grant.name_any()));
        }
        let named = |name: &str| grants.iter().find(|grant| grant.name_any() == name);
        let names: Vec<String> = match &self.grant {
            Some(name) => vec![name.clone()],
            None => [self.credential.clone()]
                .into_iter()
                .chain((2..grants.len() + 2).map(|number| format!("{}-{number}", self.credential)))
                .collect(),
        };
        // Unless it was named, a grant that holds anything else is somebody else's.
        let existing = names.iter().filter_map(|name| named(name));
        let mut ours = existing.filter(|grant| self.grant.is_some() || self.is_alone_in(&grant.spec));
        let update = ours.find_map(|grant| Some(AccessGrant { spec: self.added_to(&grant.spec)?, ..grant.clone() }));
        if let Some(grant) = update {
            return Ok(Granting::By(Change::Update(grant).into()));
        }
        let free = names.iter().find(|name| named(name).is_none()).with_context(|| {
            format!(
                "the grant {} has other credentials, templates, namespaces or tenants, so adding this would give away \
                 more than you asked for: choose another --name, or none",
                names[0]
            )
        })?;
        let spec = AccessGrantSpec {
            namespaces: self.namespaces.clone(),
            namespace_selector: self.selector.clone(),
            tenants: self.tenants.clone().map(Vec::from_iter),
            credentials: [self.credential.clone()].into(),
            templates: BTreeSet::new(),
        };
        Ok(Granting::By(Change::Create(AccessGrant::new(free, spec)).into()))
    }

    /// A request that names only a grant is about those whom that grant covered.
    pub fn spelled_out(self, grants: &[AccessGrant]) -> Self {
        match grants.iter().find(|grant| self.may_change(grant)) {
            Some(AccessGrant { spec, .. }) if self.namespaces.is_empty() && self.selector.is_none() => Self {
                namespaces: spec.namespaces.clone(),
                selector: spec.namespace_selector.clone(),
                tenants: self.tenants.or(tenants(spec)),
                ..self
            },
            _ => self,
        }
    }

    fn may_change(&self, grant: &AccessGrant) -> bool {
        self.grant.as_ref().is_none_or(|name| *name == grant.name_any())
    }

    /// Takes it out of every grant that can lose it and nothing else. Without a place, it means every place.
    pub fn withdraw(&self, grants: &[AccessGrant]) -> Vec<Change> {
        let giving =
            grants.iter().filter(|grant| self.may_change(grant) && grant.spec.credentials.contains(&self.credential));
        giving.filter(|grant| self.meets_tenants_of(&grant.spec)).filter_map(|grant| self.taken_from(grant)).collect()
    }

    fn taken_from(&self, grant: &AccessGrant) -> Option<Change> {
        let (spec, mut new) = (&grant.spec, grant.clone());
        let mut elsewhere = spec.clone();
        elsewhere.namespaces.retain(|namespace| !self.namespaces.contains(namespace));
        elsewhere.namespace_selector.take_if(|_| self.selector.is_some() && self.has_selector_of(spec));
        let is_everywhere = self.namespaces.is_empty() && self.selector.is_none();
        (is_everywhere || elsewhere != *spec).then_some(())?;
        let all_places =
            is_everywhere || elsewhere.namespaces.is_empty() && terms(elsewhere.namespace_selector.as_ref()).is_empty();
        let all_tenants =
            self.tenants.as_ref().is_none_or(|asked| tenants(spec).is_some_and(|given| given.is_subset(asked)));
        match (self.is_alone_in(spec), all_places, all_tenants) {
            (true, true, true) => return Some(Change::Delete(new)),
            (false, true, true) => new.spec.credentials.retain(|name| *name != self.credential),
            (true, false, true) => new.spec = elsewhere,
            (true, true, false) => {
                new.spec.tenants = Some(tenants(spec)?.difference(self.tenants.as_ref()?).cloned().collect())
            }
            _ => return None,
        }
        Some(Change::Update(new))
    }
}

/// The grants as they are after these changes.
pub fn after(grants: &[AccessGrant], changes: &[Change]) -> Vec<AccessGrant> {
    let mut grants = grants.to_vec();
    for change in changes {
        let (Change::Create(grant) | Change::Update(grant) | Change::Delete(grant)) = change;
        grants.retain(|other| other.metadata.name != grant.metadata.name);
        grants.extend((!matches!(change, Change::Delete(_))).then(|| grant.clone()));
    }
    grants
}

#[cfg(test)]
mod tests {
    use super::{super::selector, *};

    type Access = BTreeSet<(String, String, &'static str)>;

    /// Every thing, place and tenant. A selector stands for a place of its own.
    fn access(grants: &[AccessGrant]) -> Access {
        let mut access = Access::new();
        for AccessGrant { spec, .. } in grants {
            for thing in spec.credentials.iter().chain(&spec.templates) {
                for place in spec.namespaces.iter().chain(&terms(spec.namespace_selector.as_ref())) {
                    let is_given = |tenant: &&str| tenants(spec).is_none_or(|given| given.contains(*tenant));
                    access.extend(
                        ["x", "y", "other"]
                            .into_iter()
                            .filter(is_given)
                            .map(|tenant| (thing.clone(), place.clone(), tenant)),
                    );
                }
            }
        }
        access
    }

    fn granted(request: &Request, grants: &[AccessGrant]) -> Option<Vec<AccessGrant>> {
        Some(match request.grant(grants).ok()? {
            Granting::Already(_) => grants.to_vec(),
            Granting::By(change) => after(grants, &[*change]),
        })
    }

    fn some(random: &mut fastrand::Rng, names: &[&str]) -> BTreeSet<String> {
        names.iter().filter(|_| random.bool()).map(|name| name.to_string()).collect()
    }

    fn any_request(random: &mut fastrand::Rng) -> Request {
        let namespaces = some(random, &["a", "b"]);
        let labels = random.choice(["team=a", "team=b"]).filter(|_| namespaces.is_empty() || random.u8(..4) == 0);
        Request {
            credential: "c".into(),
            namespaces,
            selector: labels.map(|labels| selector::read(labels).unwrap()),
            tenants: Some(some(random, &["x", "y"])).filter(|tenants| !tenants.is_empty() && random.bool()),
            grant: random.choice(["c", "g", "new"]).filter(|_| random.bool()).map(String::from),
        }
    }

    #[test]
    fn nobody_gains_or_loses_anything_but_what_was_asked() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..5000 {
            let grants = ["c", "c-2", "g"].map(|name| {
                let Request { namespaces, selector, .. } = any_request(&mut random);
                let spec = AccessGrantSpec {
                    namespaces,
                    namespace_selector: selector,
                    tenants: Some(some(&mut random, &["x", "y"]).into_iter().collect()).filter(|_| random.bool()),
                    credentials: some(&mut random, &["c", "c", "d"]),
                    templates: Some("t".into()).filter(|_| random.u8(..4) == 0).into_iter().collect(),
                };
                AccessGrant::new(name, spec)
            });
            let request = any_request(&mut random);
            let (before, asked) = (access(&grants), access(&granted(&request, &[]).unwrap()));
            match granted(&request, &grants) {
                Some(grants) => {
                    assert_eq!(access(&grants), &before | &asked);
                    assert!(matches!(request.grant(&grants), Ok(Granting::Already(_))));
                }
                None => assert!(request.grant.is_some()),
            }
            let grants = after(&grants, &request.withdraw(&grants));
            assert!(access(&grants).is_subset(&before) && (&before - &access(&grants)).is_subset(&asked));
            assert!(request.withdraw(&grants).is_empty());
        }
    }

    #[test]
    fn namespaces_share_one_grant_which_goes_with_the_last() {
        let to = |namespace: &str| Request {
            credential: "c".into(),
            namespaces: [namespace.into()].into(),
            ..Default::default()
        };
        let narrow = Request { tenants: Some(["x".into()].into()), ..to("z") };
        let grants =
            [to("a"), narrow, to("b")].iter().fold(Vec::new(), |grants, request| granted(request, &grants).unwrap());
        let places = |grants: &[AccessGrant]| {
            BTreeSet::from_iter(grants.iter().map(|grant| format!("{} {:?}", grant.name_any(), grant.spec.namespaces)))
        };
        assert_eq!(Vec::from_iter(places(&grants)), [r#"c {"a", "b"}"#, r#"c-2 {"z"}"#]);
        let grants =
            ["a", "z"].iter().fold(grants, |grants, namespace| after(&grants, &to(namespace).withdraw(&grants)));
        assert_eq!(Vec::from_iter(places(&grants)), [r#"c {"b"}"#]);
    }
}
