//! Records as CSV that is safe to open in a spreadsheet.

use anyhow::Result;
use kube::ResourceExt;
use nave_crds::CredentialAuditRecord;
use serde_json::json;

use crate::output::printable;

const HEADINGS: [&str; 13] = [
    "time",
    "user",
    "groups",
    "impersonator",
    "action",
    "outcome",
    "kind",
    "namespace",
    "name",
    "credentials",
    "namespaces",
    "message",
    "record",
];

pub fn render(records: &[CredentialAuditRecord], with_headings: bool, is_for_terminal: bool) -> Result<String> {
    // Quoted, a cell stays whole also where a spreadsheet splits at semicolons or tabs as well.
    let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(Vec::new());
    if with_headings {
        writer.write_record(HEADINGS)?;
    }
    for record in records {
        let cells = cells(record).map(inert);
        writer.write_record(if is_for_terminal { cells.map(|cell| printable(&cell)) } else { cells })?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

fn cells(record: &CredentialAuditRecord) -> [String; HEADINGS.len()] {
    let spec = record.spec.clone();
    // A group's name can hold any separator, so lists are JSON.
    let list = |items: Vec<String>| if items.is_empty() { String::new() } else { json!(items).to_string() };
    [
        format!("{:.6}", spec.time.0),
        spec.user,
        list(spec.groups),
        spec.impersonator.unwrap_or_default(),
        format!("{:?}", spec.action),
        format!("{:?}", spec.outcome),
        spec.object.kind,
        spec.object.namespace.unwrap_or_default(),
        spec.object.name.unwrap_or_default(),
        list(spec.credentials),
        list(spec.namespaces),
        spec.message.unwrap_or_default(),
        record.name_any(),
    ]
}

/// Puts `'` before what could begin a formula, and before `'` itself, so that taking one off always gives the text.
fn inert(cell: String) -> String {
    let is_risky = |first: char| "=+-@＝＋－＠'".contains(first) || first.is_whitespace() || first.is_control();
    if cell.starts_with(is_risky) { format!("'{cell}") } else { cell }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_is_a_formula_and_every_text_can_be_had_back() {
        let pieces = ["=1+1", "+", "-", "@", "＝", "'", "\"", ",", ";", "\t", "\r", "\n", " ", "\u{1b}", "é", "a"];
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..500 {
            let text: String = (0..random.usize(..5)).map(|_| random.choice(pieces).unwrap()).collect();
            let spec = json!({
                "time": "2030-06-01T12:00:00.000001Z", "action": "Read", "outcome": "Refused",
                "user": text, "groups": [text, "b"], "object": {"kind": "Secret"}, "message": text,
            });
            let records = [CredentialAuditRecord::new("r", serde_json::from_value(spec).unwrap())];
            let sheet = render(&records, true, false).unwrap();
            let rows: Vec<_> = csv::Reader::from_reader(sheet.as_bytes()).records().map(Result::unwrap).collect();
            let [row] = &rows[..] else { panic!("{sheet}") };
            let starts = ['=', '+', '-', '@', '＝', '\t', '\r', '\n', ' '];
            assert!(row.iter().all(|cell| !cell.starts_with(starts)), "{sheet}");
            assert_eq!(&row[0], "2030-06-01T12:00:00.000001Z");
            assert_eq!([&row[1], &row[11]].map(|cell| cell.strip_prefix('\'').unwrap_or(cell)), [&text, &text]);
            assert_eq!(serde_json::from_str::<Vec<String>>(&row[2]).unwrap(), [&text, "b"]);
            assert!(!render(&records, false, true).unwrap().trim_end().contains(char::is_control));
        }
    }
}
