//! What people hand to a command: files as they save them, passwords, and a yes or no.

use std::{
    fs::File,
    io::{self, IsTerminal, Read, Write},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// As much as a Secret can hold.
const LIMIT: usize = 1 << 20;

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// How to call it in a message.
pub fn name(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { path.display().to_string() }
}

/// The text of a file, or of standard input for `-`, with Unix line endings.
pub fn text(path: &Path) -> Result<String> {
    Ok(read(path)?.replace("\r\n", "\n"))
}

/// All that a file holds but one final line ending. A terminal is asked, with no echo.
pub fn password(path: &Path, prompt: &str) -> Result<String> {
    if is_stdin(path) && io::stdin().is_terminal() {
        return rpassword::prompt_password(format!("{prompt}: ")).context("cannot read the password");
    }
    let text = read(path)?;
    Ok(text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text).into())
}

/// Fails unless a person says yes. `action` is like `delete this and that`.
pub fn confirm(action: &str) -> Result<()> {
    ensure!(io::stdin().is_terminal(), "this would {action}: to go ahead, pass --yes");
    write!(io::stderr(), "This will {}. Go ahead? [y/N] ", crate::output::printable(action))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was changed");
    Ok(())
}

fn read(path: &Path) -> Result<String> {
    let attempt = || {
        let source: Box<dyn Read> = if is_stdin(path) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let mut bytes = Vec::new();
        source.take(LIMIT as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() <= LIMIT, "it is larger than 1 MiB");
        decode(&bytes)
    };
    attempt().with_context(|| format!("cannot read {}", name(path)))
}

fn decode(bytes: &[u8]) -> Result<String> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or(match bytes {
        [1..=255, 0, ..] => (UTF_16LE, 0),
        [0, 1..=255, ..] => (UTF_16BE, 0),
        _ => (UTF_8, 0),
    });
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]);
    Ok(text.filter(|text| !text.contains('\0')).context("it is not text in UTF-8 or UTF-16")?.into_owned())
}

/// The ways in which editors and shells save one text.
#[cfg(test)]
pub fn as_saved(text: &str) -> Vec<Vec<u8>> {
    let windows = text.replace('\n', "\r\n");
    let marked = format!("\u{feff}{windows}");
    vec![
        text.into(),
        windows.clone().into(),
        marked.clone().into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ]
}

#[cfg(test)]
mod tests {
    use nave_common::process::one_line;

    use super::*;

    fn password_of(bytes: &[u8]) -> Result<String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        password(file.path(), "")
    }

    #[test]
    fn a_password_loses_one_line_ending_and_nothing_else() {
        let password = " \"pä$$\\w#;rd\"🔑\t ";
        for saved in [as_saved(password), as_saved(&format!("{password}\n"))].concat() {
            assert_eq!(password_of(&saved).unwrap(), password);
        }
        assert_eq!(password_of(b"a\n\n").unwrap(), "a\n");
    }

    #[test]
    fn what_is_not_text_or_too_large_is_refused() {
        for bytes in [&b"caf\xe9"[..], b"\xff\xfea", b"ab\0c"] {
            assert!(one_line(&password_of(bytes).unwrap_err()).ends_with("it is not text in UTF-8 or UTF-16"));
        }
        assert!(one_line(&password_of(&vec![b'a'; LIMIT + 1]).unwrap_err()).ends_with("larger than 1 MiB"));
    }
}
