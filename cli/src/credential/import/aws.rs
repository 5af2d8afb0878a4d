//! AWS: a credentials file, a key CSV from the console, or what `aws iam create-access-key` and `aws sts` print.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, ensure};
use ini::{Ini, ParseOption};
use serde_json::Value;

use super::{Choice, Imported, Source};

/// One key's fields, by their [`plain`] names.
type Fields = BTreeMap<String, String>;

const ID: &[&str] = &["awsaccesskeyid", "accesskeyid"];
const SECRET: &[&str] = &["awssecretaccesskey", "secretaccesskey", "awssecretkey"];
const TOKEN: &[&str] = &["awssessiontoken", "sessiontoken", "awssecuritytoken"];
const DEFAULT: &str = "default";

/// Each of AWS's formats spells the same names in its own way.
fn plain(name: &str) -> String {
    name.to_lowercase().replace([' ', '_'], "")
}

pub fn is_mentioned(text: &str) -> bool {
    plain(text).contains("accesskeyid")
}

fn field<'a>(fields: &'a Fields, names: &[&str]) -> Option<&'a str> {
    names.iter().filter_map(|name| fields.get(*name)).map(|value| value.trim()).find(|value| !value.is_empty())
}

pub fn import(source: &Source, choice: &Choice) -> Result<Imported> {
    let text = source.text.trim_start();
    let heading = text.lines().next().unwrap_or_default();
    // Where the comma is the decimal mark, Excel saves with semicolons.
    let mut profiles = match heading.bytes().find(|byte| b",;=".contains(byte)) {
        _ if text.starts_with('{') => from_json(&source.json()?),
        Some(mark @ (b',' | b';')) if !heading.starts_with(['#', ';', '[']) => from_csv(&source.text, mark)?,
        _ => from_ini(&source.text)?,
    };
    // A profile that only holds a region, a role or a single sign-on is nothing to choose from.
    profiles.retain(|(name, fields)| field(fields, ID).is_some() || choice.name == Some(name));
    ensure!(!profiles.is_empty(), "it holds no access key: `aws iam create-access-key` makes one");
    let (name, fields) = choice.among("profile", profiles)?;
    let needed = |names, what| field(&fields, names).with_context(|| format!("its profile {name} has no {what}"));
    let mut imported = Imported::default();
    imported.set("AccessKeyID", needed(ID, "access key ID")?);
    imported.set("SecretAccessKey", needed(SECRET, "secret access key")?);
    if let Some(token) = field(&fields, TOKEN) {
        imported.set("SessionToken", token);
    }
    imported.expires_at = field(&fields, &["expiration"]).and_then(|time| time.parse().ok());
    Ok(imported)
}

fn from_json(document: &Value) -> Vec<(String, Fields)> {
    let key = document.get("AccessKey").or(document.get("Credentials")).unwrap_or(document);
    let texts = key.as_object().into_iter().flatten().filter_map(|(name, value)| Some((name, value.as_str()?)));
    let fields: Fields = texts.map(|(name, value)| (plain(name), value.into())).collect();
    vec![(field(&fields, &["username"]).unwrap_or(DEFAULT).into(), fields)]
}

/// A row is named after its user, or else its number.
fn from_csv(text: &str, delimiter: u8) -> Result<Vec<(String, Fields)>> {
    let broken = |error: csv::Error| {
        anyhow!("its line {} has other columns than its first", error.position().map_or(1, csv::Position::line))
    };
    let mut reader = csv::ReaderBuilder::new().delimiter(delimiter).from_reader(text.trim_end().as_bytes());
    let headings: Vec<String> = reader.headers().map_err(broken)?.iter().map(plain).collect();
    let rows = reader.records().zip(1..).map(|(row, number)| {
        let fields: Fields = headings.iter().cloned().zip(row.map_err(broken)?.iter().map(String::from)).collect();
        Ok((field(&fields, &["username"]).map_or(number.to_string(), String::from), fields))
    });
    rows.collect()
}

fn from_ini(text: &str) -> Result<Vec<(String, Fields)>> {
    let options = ParseOption { enabled_escape: false, ..Default::default() };
    let file = Ini::load_from_str_opt(text, options)
        .map_err(|error| anyhow!("it is not a credentials file, a key CSV or JSON: see line {}", error.line))?;
    let profiles = file.iter().map(|(section, properties)| {
        let name = section.unwrap_or(DEFAULT);
        // The parser reads on to the next closing mark, so such a name would hold the keys, or another's heading.
        ensure!(!name.contains(['\n', '\r']), "a profile's heading lacks its ]");
        ensure!(properties.iter().all(|(key, _)| !key.contains('\n')), "its profile {name} has a line without =");
        let fields = properties.iter().map(|(key, value)| (plain(key), value.into())).collect();
        Ok((name.strip_prefix("profile ").unwrap_or(name).trim().into(), fields))
    });
    profiles.collect()
}
