//! Text that is safe to show.

/// Whether a terminal would act on it, or reorder the line because of it.
pub fn is_active(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line, with what a terminal would act on spelled out.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match is_active(character) {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    shown
}

/// `1 cluster`, `2 clusters`.
pub fn count(number: i64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_characters_are_spelled_out_and_the_rest_is_kept() {
        let shown = super::printable("\u{1b}[2J\r\n\u{9b}\u{202e} Zoë \"CORP\\nina\"");
        assert_eq!(shown, r#"\u{1b}[2J\r\n\u{9b}\u{202e} Zoë "CORP\nina""#);
    }
}
