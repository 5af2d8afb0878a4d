//! Reads the values of a Secret. A parser's own message quotes its input, so only its position is passed on.

use encoding_rs::{Encoding, UTF_8};
use serde::de::DeserializeOwned;
use url::Url;

use crate::{Data, Fault};

pub const KIB: usize = 1024;
/// For names, passwords and session tokens.
const MAX_VALUE: usize = 16 * KIB;
/// A bundle of all public CAs fits.
const MAX_FILE: usize = 256 * KIB;

/// One key of a Secret.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    key: &'static str,
    bytes: &'a [u8],
}

pub fn required<'a>(data: &'a Data, key: &'static str) -> Result<Entry<'a>, Fault> {
    let value = data.get(key).ok_or_else(|| Fault(format!("it lacks the key {key}")))?;
    Ok(Entry { key, bytes: &value.0 })
}

/// A blank value counts as none.
pub fn optional<'a>(data: &'a Data, key: &'static str) -> Option<Entry<'a>> {
    required(data, key).ok().filter(|entry| !entry.bytes.trim_ascii().is_empty())
}

impl Entry<'_> {
    pub fn fault(self, what: &str) -> Fault {
        Fault(format!("the key {} {what}", self.key))
    }

    pub fn contains(self, text: &str) -> bool {
        self.decode(MAX_FILE).is_ok_and(|value| value.contains(text))
    }

    /// Whether it starts as a long sequence does in DER, which no text in UTF-8 can.
    pub fn is_der(self) -> bool {
        self.bytes.starts_with(&[0x30, 0x82])
    }

    fn check_size(self, max: usize) -> Result<(), Fault> {
        match self.bytes.len() > max {
            true => Err(self.fault(&format!("is larger than {} KiB", max / KIB))),
            false => Ok(()),
        }
    }

    fn decode(self, max: usize) -> Result<String, Fault> {
        self.check_size(max)?;
        let (encoding, mark) = Encoding::for_bom(self.bytes).unwrap_or((UTF_8, 0));
        match encoding.decode_without_bom_handling_and_without_replacement(&self.bytes[mark..]) {
            None => Err(self.fault("is not text in UTF-8 or UTF-16")),
            Some(text) if text.trim().is_empty() => Err(self.fault("is empty")),
            Some(text) => Ok(text.into_owned()),
        }
    }

    /// A file, however it was saved.
    pub fn file(self) -> Result<String, Fault> {
        Ok(self.decode(MAX_FILE)?.replace("\r\n", "\n"))
    }

    /// A name, without the white space around it.
    pub fn line(self) -> Result<String, Fault> {
        let text = self.decode(MAX_VALUE)?;
        match text.trim().contains(char::is_control) {
            true => Err(self.fault("holds a line break or another control character")),
            false => Ok(text.trim().to_owned()),
        }
    }

    /// An ID or a generated key, without the white space around it.
    pub fn word(self) -> Result<String, Fault> {
        let word = self.line()?;
        match word.chars().position(|c| !c.is_ascii_graphic()) {
            Some(at) => Err(self.fault(&format!("holds a space or a non-ASCII character at position {}", at + 1))),
            None => Ok(word),
        }
    }

    /// The exact bytes. What an editor may have added is refused, because nobody can tell whether it belongs.
    pub fn password(self) -> Result<String, Fault> {
        self.check_size(MAX_VALUE)?;
        if Encoding::for_bom(self.bytes).is_some() {
            return Err(self.fault("starts with a byte order mark: store the password alone, in UTF-8"));
        }
        match str::from_utf8(self.bytes) {
            Err(_) => Err(self.fault("is not text in UTF-8")),
            Ok("") => Err(self.fault("is empty")),
            Ok(text) if text.ends_with(['\n', '\r']) => Err(self.fault(
                "ends with a line break, which would count as part of the password: remove every one from its end",
            )),
            Ok(text) => Ok(text.to_owned()),
        }
    }

    /// `what` completes "is not …".
    pub fn yaml<T: DeserializeOwned>(self, what: &str) -> Result<T, Fault> {
        let options = serde_saphyr::options! {
            with_snippet: false,
            budget: serde_saphyr::budget! { max_depth: 24, max_nodes: 20_000, max_total_scalar_bytes: 4 * MAX_FILE },
        };
        serde_saphyr::from_str_with_options(&self.file()?, options).map_err(|error| match error.location() {
            Some(at) => self.fault(&format!("is not {what}: see line {}, column {}", at.line(), at.column())),
            None => self.fault(&format!("is not {what}")),
        })
    }

    pub fn json<T: DeserializeOwned>(self, what: &str) -> Result<T, Fault> {
        serde_json::from_str(&self.file()?).map_err(|error| {
            self.fault(&format!("is not {what}: see line {}, column {}", error.line(), error.column()))
        })
    }
}

/// Go programs take an empty text for none.
pub fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}

/// Whether this is an address with one of these schemes, written out in full.
pub fn is_url(text: &str, schemes: &[&str]) -> bool {
    // The parser forgives white space and missing slashes, which Go's does not.
    text.contains("://")
        && !text.contains(|c: char| c.is_whitespace() || c.is_control() || c == '\\')
        && Url::parse(text).is_ok_and(|url| url.has_host() && schemes.contains(&url.scheme()))
}
