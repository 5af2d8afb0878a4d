//! JSON and YAML for scripts.

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

use super::text::is_active;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Syntax {
    Json,
    Yaml,
}

impl Syntax {
    /// One whole document.
    pub fn render(self, object: &impl Serialize) -> Result<String> {
        let object = tidy(object)?;
        match self {
            Self::Json => Ok(json(&object)? + "\n"),
            Self::Yaml => yaml(&object)?.map_or_else(|| Self::Json.render(&object), Ok),
        }
    }
}

/// A `List` as kubectl prints it, rendered an item at a time.
pub struct List {
    syntax: Syntax,
    is_begun: bool,
}

impl List {
    pub fn new(syntax: Syntax) -> Self {
        Self { syntax, is_begun: false }
    }

    pub fn whole(syntax: Syntax, objects: &[impl Serialize]) -> Result<String> {
        let mut list = Self::new(syntax);
        Ok(objects.iter().map(|object| list.item(object)).collect::<Result<String>>()? + list.end())
    }

    pub fn item(&mut self, object: &impl Serialize) -> Result<String> {
        let object = tidy(object)?;
        let lead = match (self.syntax, std::mem::replace(&mut self.is_begun, true)) {
            (Syntax::Json, false) => "{\n  \"apiVersion\": \"v1\",\n  \"kind\": \"List\",\n  \"items\": [\n    ",
            (Syntax::Json, true) => ",\n    ",
            (Syntax::Yaml, false) => "apiVersion: v1\nkind: List\nitems:\n- ",
            (Syntax::Yaml, true) => "- ",
        };
        let text = self.syntax.render(&object)?;
        Ok(match self.syntax {
            Syntax::Json => format!("{lead}{}", text.trim_end().replace('\n', "\n    ")),
            Syntax::Yaml => format!("{lead}{}\n", text.trim_end_matches('\n').replace('\n', "\n  ")),
        })
    }

    pub fn end(&self) -> &'static str {
        match (self.syntax, self.is_begun) {
            (Syntax::Json, false) => "{\n  \"apiVersion\": \"v1\",\n  \"kind\": \"List\",\n  \"items\": []\n}\n",
            (Syntax::Json, true) => "\n  ]\n}\n",
            (Syntax::Yaml, false) => "apiVersion: v1\nkind: List\nitems: []\n",
            (Syntax::Yaml, true) => "",
        }
    }
}

fn tidy(object: &impl Serialize) -> Result<Value> {
    let mut object = serde_json::to_value(object)?;
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.remove("managedFields");
    }
    Ok(object)
}

/// serde_json escapes only the controls below the space. The others can only be inside strings, where `\u` is allowed.
fn json(object: &Value) -> Result<String> {
    let mut text = String::new();
    for character in serde_json::to_string_pretty(object)?.chars() {
        match is_raw(character) {
            true => text += &format!("\\u{:04x}", u32::from(character)),
            false => text.push(character),
        }
    }
    Ok(text)
}

/// None if it would hold a character that a terminal acts on. JSON is YAML too, and escapes that.
fn yaml(object: &Value) -> Result<Option<String>> {
    let text = serde_saphyr::to_string_with_options(object, serde_saphyr::ser_options! {prefer_block_scalars: false})?;
    Ok(Some(text).filter(|text| !text.contains(is_raw)))
}

fn is_raw(character: char) -> bool {
    character != '\n' && is_active(character)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_reads_back_the_same_and_holds_no_control_character() {
        let pieces =
            ["\n", " ", "\t", "\u{1b}", "\u{7f}", "\u{85}", "\u{202e}", "no", "012", ": ", "#", "'", "\"", "é"];
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..300 {
            let mut text = || (0..random.usize(..5)).map(|_| random.choice(pieces).unwrap()).collect::<String>();
            let items: Vec<Value> =
                (0..round % 3).map(|_| json!({"a": {"b": [text(), text()]}, "z": text()})).collect();
            for syntax in [Syntax::Json, Syntax::Yaml] {
                let printed = List::whole(syntax, &items).unwrap();
                let read: Value = match syntax {
                    Syntax::Json => serde_json::from_str(&printed).unwrap(),
                    Syntax::Yaml => serde_saphyr::from_str(&printed).unwrap(),
                };
                assert_eq!(read, json!({"apiVersion": "v1", "kind": "List", "items": items}), "{printed}");
                assert!(!printed.contains(is_raw), "{printed:?}");
            }
        }
    }
}
