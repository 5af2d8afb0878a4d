//! Tables in the manner of kubectl.

use unicode_width::UnicodeWidthStr;

use super::printable;

const GAP: usize = 3;
/// A longer cell pushes the rest of its own row aside, rather than widen every row.
const WIDEST: usize = 64;

pub struct Table {
    is_shown: Vec<bool>,
    widths: Vec<usize>,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// Each column's heading, and whether it is shown.
    pub fn new(columns: &[(&str, bool)]) -> Self {
        let is_shown = columns.iter().map(|(_, is_shown)| *is_shown).collect();
        let mut table = Self { is_shown, widths: vec![0; columns.len()], rows: Vec::new() };
        table.add(columns.iter().map(|(heading, _)| heading));
        table
    }

    /// A cell for every column, shown or not. An empty one becomes `-`, so that the fields of a row can be counted.
    pub fn add(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        let shown = cells.into_iter().zip(&self.is_shown).filter(|(_, is_shown)| **is_shown);
        let text = |cell: &str| if cell.is_empty() { "-".into() } else { printable(cell) };
        let row: Vec<String> = shown.map(|(cell, _)| text(cell.as_ref())).collect();
        for (width, cell) in self.widths.iter_mut().zip(&row) {
            *width = cell.width().min(WIDEST).max(*width);
        }
        self.rows.push(row);
    }

    /// The lines added since the last call. Columns only grow, so a long list can be printed a page at a time.
    pub fn take(&mut self) -> String {
        let mut text = String::new();
        for row in self.rows.drain(..) {
            let mut padding = 0;
            for (cell, width) in row.iter().zip(&self.widths) {
                text.extend(std::iter::repeat_n(' ', padding));
                text += cell;
                padding = width.saturating_sub(cell.width()) + GAP;
            }
            text.push('\n');
        }
        text
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn columns_line_up_across_pages_and_a_cell_stays_on_its_line() {
        let mut table = super::Table::new(&[("NAME", true), ("HIDDEN", false), ("NOTE", true)]);
        table.add(["東京東京", "x", "a\nb"]);
        assert_eq!(table.take(), "NAME       NOTE\n東京東京   a\\nb\n");
        table.add(["b", "x", ""]);
        assert_eq!(table.take(), "b          -\n");
    }
}
