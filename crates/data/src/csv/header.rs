//! Finding a text table's delimiter and header, below whatever title it has.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::ops::Range;

use super::numbers::{reads_as_cell, reads_as_value};
use super::records::Records;

/// The first wins a tie.
const DELIMITERS: [u8; 4] = *b",;\t|";

/// The header is among this many records.
pub const RECORDS_SEEN: usize = 100;

pub struct Header {
    pub delimiter: u8,
    /// Empty, and before the first row, if the table has no header.
    pub place: Range<usize>,
    pub names: Vec<String>,
}

/// Whole lines from the start of `text`.
pub fn sample(text: &[u8]) -> &[u8] {
    const BYTES: usize = 1 << 18;
    let line_end = text.get(BYTES..).and_then(|rest| memchr::memchr2(b'\n', b'\r', rest));
    line_end.map_or(text, |length| &text[..BYTES + length])
}

struct Row {
    place: Range<usize>,
    cells: Vec<String>,
}

impl Row {
    /// Up to the last cell that holds something.
    fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    fn is_data(&self) -> bool {
        self.cells.iter().all(|cell| reads_as_cell(cell.as_bytes()))
    }

    fn is_title(&self) -> bool {
        self.cells.iter().filter(|cell| !cell.is_empty()).count() < 2
    }

    /// Whether it is a further row of the table that `above` is in, whatever names its cells may spell.
    fn continues(&self, above: &Row) -> bool {
        let is_value = |cell: &String| reads_as_value(cell.as_bytes());
        self.cells.len() == above.cells.len()
            && (above.is_data() || !above.is_title())
            && self.cells.iter().zip(&above.cells).any(|(own, above)| is_value(own) && is_value(above))
    }
}

pub fn is_wanted(name: &str, wanted: &[&str]) -> bool {
    wanted.iter().any(|wanted| wanted.trim().to_lowercase() == name.to_lowercase())
}

struct Candidate {
    header: Header,
    merit: (usize, bool, usize, usize),
    /// Whether its delimiter is one that goes with decimal commas, and cuts every row alike.
    cuts_all: bool,
}

/// The header that has most of the `wanted` names, and then the one that best fits the rows below it.
pub fn find(text: &[u8], wanted: &[&str]) -> Option<Header> {
    let [by_comma, others @ ..] = DELIMITERS.map(|delimiter| best_for(sample(text), delimiter, wanted));
    // Commas are in names and numbers too, so they give way to a semicolon or a tab that fits.
    let by_comma = by_comma.filter(|own| {
        !others.iter().flatten().any(|other| other.cuts_all && other.header.place.start <= own.header.place.start)
    });
    let candidates = by_comma.into_iter().chain(others.into_iter().flatten());
    candidates.min_by_key(|candidate| Reverse(candidate.merit)).map(|candidate| candidate.header)
}

fn best_for(text: &[u8], delimiter: u8, wanted: &[&str]) -> Option<Candidate> {
    let (mut records, mut rows) = (Records::new(text, 0..text.len(), delimiter), Vec::new());
    while let Some(record) = records.next().filter(|_| rows.len() < RECORDS_SEEN) {
        let row = Row { place: record.place.clone(), cells: record.fields().map(name).collect() };
        // `""` is how programs write the missing cell of one column.
        rows.extend((row.width() > 0 || record.is_quoted && record.len() == 1).then_some(row));
    }
    let wanted: Vec<_> = wanted.iter().map(|name| name.trim().to_lowercase()).collect();
    let found = |at: usize| {
        let cells: HashSet<_> = rows[at].cells.iter().map(|cell| cell.to_lowercase()).collect();
        let is_within = at > 0 && rows[at].continues(&rows[at - 1]);
        wanted.iter().filter(|name| !is_within && cells.contains(*name)).count()
    };
    // No row of numbers is ever skipped as a title, unless the wanted names come later.
    let first_data = rows.iter().position(Row::is_data).unwrap_or(rows.len()).max(1);
    let at = (0..rows.len()).max_by_key(|&at| (found(at), at < first_data, !rows[at].is_title(), Reverse(at)))?;
    let (found, row, below) = (found(at), &rows[at], &rows[at + 1..]);
    let (place, names): (_, Vec<String>) = match found > 0 || !row.is_data() {
        true => (row.place.clone(), row.cells[..row.width()].into()),
        false => (row.place.start..row.place.start, (1..=row.cells.len()).map(|number| number.to_string()).collect()),
    };
    let fitting = below.iter().filter(|row| row.width() <= names.len() && names.len() <= row.cells.len()).count();
    let is_padding = row.cells.iter().any(|cell| cell.ends_with(','));
    Some(Candidate {
        merit: (found, 2 * fitting >= below.len(), names.len(), fitting),
        cuts_all: delimiter != b'|' && names.len() > 1 && fitting == below.len() && !is_padding,
        header: Header { delimiter, place, names },
    })
}

/// Without padding, and the quotes that padding has hidden.
fn name(field: &[u8]) -> String {
    let text = String::from_utf8_lossy(field);
    let text = text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'));
    text.strip_circumfix('"', '"').unwrap_or(text).trim().into()
}
