//! Writes the formats that consumers read.

use k8s_openapi::ByteString;
use serde_json::Value;

use crate::{Data, Fault};

pub fn data<'a>(entries: impl IntoIterator<Item = (&'a str, &'a str)>) -> Data {
    entries.into_iter().map(|(key, value)| (key.to_owned(), ByteString(value.into()))).collect()
}

/// JSON that Go's YAML parsers read as the same value. Fields that are null are left out.
pub fn document(mut value: Value) -> String {
    drop_nulls(&mut value);
    let mut text = String::new();
    for c in format!("{value:#}\n").chars() {
        match c {
            // YAML 1.1 forbids these, or takes them for line breaks. They can only be within a string.
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                text += &format!("\\u{:04x}", u32::from(c));
            }
            _ => text.push(c),
        }
    }
    text
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// A file for Go's gcfg, which knows four escapes and drops or rejects what they cannot express.
#[derive(Default)]
pub struct Gcfg(String);

impl Gcfg {
    pub fn section(&mut self, header: &str) {
        let gap = if self.0.is_empty() { "" } else { "\n" };
        self.0 += &format!("{gap}[{header}]\n");
    }

    /// `origin` says in a fault where the value came from.
    pub fn set(&mut self, name: &str, value: &str, origin: &str) -> Result<(), Fault> {
        if let Some(c) = value.chars().find(|c| matches!(c, '\r' | '\0')) {
            let what = if c == '\r' { "a carriage return" } else { "a NUL character" };
            return Err(Fault(format!("{origin} holds {what}, which the files of CCM and CSI cannot carry")));
        }
        let escaped = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace('\t', r"\t");
        self.0 += &format!("{name} = \"{escaped}\"\n");
        Ok(())
    }

    pub fn set_word(&mut self, name: &str, word: &'static str) {
        self.0 += &format!("{name} = {word}\n");
    }

    pub fn text(&self) -> &str {
        &self.0
    }
}
