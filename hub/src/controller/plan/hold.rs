//! Mass deletes wait. One ledger decides for all objects of a kind, and they act on what it has stored, so no race
//! and no restart lets one more through.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub count: usize,
    pub percent: usize,
    pub window: Duration,
}

/// An object that is being deleted.
pub struct Request<'a> {
    pub id: &'a str,
    pub is_approved: bool,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Verdict {
    /// When it was let through.
    Passed(Timestamp),
    /// Until a person decides: time alone frees nothing.
    Held,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Ledger(pub BTreeMap<String, Verdict>);

impl Ledger {
    /// `requests` are all that are being deleted, oldest first. `staying` counts the others.
    pub fn decide(&mut self, requests: &[Request<'_>], staying: usize, limit: Limit, now: Timestamp) {
        let is_recent = |verdict: &Verdict| match verdict {
            Verdict::Passed(at) => {
                Duration::try_from(now.duration_since(*at)).ok().is_none_or(|ago| ago < limit.window)
            }
            Verdict::Held => false,
        };
        self.0.retain(|id, verdict| is_recent(verdict) || requests.iter().any(|request| request.id == id));
        let mut passed = self.0.values().filter(|verdict| is_recent(verdict)).count();
        let waiting: Vec<_> =
            requests.iter().filter(|it| !matches!(self.0.get(it.id), Some(Verdict::Passed(_)))).collect();
        let all = staying + passed + waiting.len();
        for request in waiting {
            let is_few = passed < limit.count || (passed + 1) * 100 <= limit.percent * all;
            let passes = request.is_approved || (is_few && !self.0.contains_key(request.id));
            self.0.insert(request.id.to_owned(), if passes { Verdict::Passed(now) } else { Verdict::Held });
            passed += usize::from(passes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: Limit = Limit { count: 3, percent: 25, window: Duration::from_secs(600) };

    /// The ids that are held. Those in capitals are approved.
    fn held(ledger: &mut Ledger, ids: &str, staying: usize, second: i64) -> String {
        let lower = ids.to_lowercase();
        let request = |at| Request { id: &lower[at..=at], is_approved: ids[at..=at] != lower[at..=at] };
        let requests: Vec<_> = (0..ids.len()).map(request).collect();
        ledger.decide(&requests, staying, LIMIT, Timestamp::from_second(second).unwrap());
        *ledger = serde_json::from_str(&serde_json::to_string(ledger).unwrap()).unwrap();
        ledger.0.iter().filter(|(_, verdict)| **verdict == Verdict::Held).map(|(id, _)| id.as_str()).collect()
    }

    #[test]
    fn deletes_wait_only_past_both_the_count_and_the_share() {
        assert_eq!(held(&mut Ledger::default(), "abc", 0, 0), "");
        assert_eq!(held(&mut Ledger::default(), "abcde", 0, 0), "de");
        assert_eq!(held(&mut Ledger::default(), "abcdef", 14, 0), "f");
    }

    #[test]
    fn finished_deletes_count_for_the_window_and_a_held_one_waits_for_a_person() {
        let mut ledger = Ledger::default();
        assert_eq!(held(&mut ledger, "abc", 3, 0), "");
        assert_eq!(held(&mut ledger, "d", 2, 599), "d");
        assert_eq!(held(&mut ledger, "de", 1, 9000), "d");
        assert_eq!(held(&mut ledger, "D", 1, 9001), "");
        held(&mut ledger, "", 1, 20_000);
        assert_eq!(ledger, Ledger::default());
    }
}
