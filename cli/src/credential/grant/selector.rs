//! Label selectors as kubectl writes them. kube can match and print them, but not read them.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Expression, Selector};

use crate::api::object_name;

pub fn read(text: &str) -> Result<LabelSelector> {
    let mut is_in_set = false;
    let terms = text.split(|character| {
        is_in_set = character == '(' || is_in_set && character != ')';
        character == ',' && !is_in_set
    });
    let terms: Option<Vec<Expression>> = terms.map(term).collect();
    let terms =
        terms.context("it must be like team=a, tier!=test, 'env in (dev,prod)' or a label's name, joined by commas")?;
    let selector = LabelSelector::from(Selector::from_iter(terms.clone()));
    // Stored as a map, only one of them would count, and the selector would match more than was written.
    let written: BTreeSet<String> = terms.into_iter().map(spell).collect();
    ensure!(self::terms(Some(&selector)) == written, "it gives one label two values: write 'label in (a,b)'");
    Ok(selector)
}

fn term(text: &str) -> Option<Expression> {
    if let Some((head, values)) = text.trim_end().strip_suffix(')').and_then(|text| text.split_once('(')) {
        let values =
            Some(values).filter(|values| !values.trim().is_empty())?.split(',').map(value).collect::<Option<_>>()?;
        return match head.split_whitespace().collect::<Vec<_>>()[..] {
            [name, "in"] => Some(Expression::In(key(name)?, values)),
            [name, "notin"] => Some(Expression::NotIn(key(name)?, values)),
            _ => None,
        };
    }
    if let Some((name, text)) = text.split_once("!=") {
        return Some(Expression::NotEqual(key(name)?, value(text)?));
    }
    if let Some((name, text)) = text.split_once("==").or(text.split_once('=')) {
        return Some(Expression::Equal(key(name)?, value(text)?));
    }
    match text.trim_start().strip_prefix('!') {
        Some(name) => key(name).map(Expression::DoesNotExist),
        None => key(text).map(Expression::Exists),
    }
}

fn key(text: &str) -> Option<String> {
    let text = text.trim();
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    let is_valid = prefix.is_none_or(|prefix| object_name(prefix).is_ok()) && !name.is_empty() && value(name)? == name;
    is_valid.then(|| text.into())
}

fn value(text: &str) -> Option<String> {
    let (text, marks) = (text.trim(), ['-', '_', '.']);
    let is_allowed = |character: char| character.is_ascii_alphanumeric() || marks.contains(&character);
    (text.len() <= 63 && text.chars().all(is_allowed) && text.trim_matches(marks) == text).then(|| text.into())
}

fn spell(term: Expression) -> String {
    match &term {
        Expression::NotEqual(key, value) => format!("{key} notin ({value})"),
        _ => term.to_string(),
    }
}

/// Its terms in one spelling, to compare and to show. Without any, it selects nothing.
pub fn terms(selector: Option<&LabelSelector>) -> BTreeSet<String> {
    match selector.cloned().map(Selector::try_from) {
        None => BTreeSet::new(),
        Some(Ok(selector)) => selector.into_iter().map(spell).collect(),
        Some(Err(_)) => ["(not valid)".into()].into(),
    }
}

pub fn show(selector: Option<&LabelSelector>) -> String {
    Vec::from_iter(terms(selector)).join(",")
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use nave_crds::credential::selecting;

    use super::*;

    #[test]
    fn every_form_of_term_is_read() {
        let selector = read("example.com/team == a, env in (prod, dev),tier!=test,zone notin(x),gpu,!old").unwrap();
        assert_eq!(
            show(Some(&selector)),
            "!old,env in (dev,prod),example.com/team=a,gpu,tier notin (test),zone notin (x)"
        );
        assert_eq!(terms(read(&show(Some(&selector))).ok().as_ref()), terms(Some(&selector)));
        let mut labels: BTreeMap<_, _> = [("example.com/team", "a"), ("env", "dev"), ("gpu", "")]
            .map(|(key, value)| (key.into(), value.into()))
            .into();
        assert!(selecting(Some(&selector))(&labels) && !selecting(Some(&LabelSelector::default()))(&labels));
        labels.insert("tier".into(), "test".into());
        assert!(!selecting(Some(&selector))(&labels));
    }

    #[test]
    fn what_could_select_more_than_was_meant_is_refused() {
        for text in ["", " ", "a=b,", "=b", "a=b c", "a in ()", "a in (b", "a is (b)", "a=b,a=c", "a>1", "a=b=c", "!"] {
            assert!(read(text).is_err(), "{text}");
        }
    }
}
