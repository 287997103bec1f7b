//! Finding a text table's delimiter and header, below whatever title it has.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::ops::Range;

use super::numbers::Numbers;
use super::records::Records;
use crate::table::Kind;

/// The first wins a tie.
const DELIMITERS: [u8; 4] = *b",;\t|";

/// The header is among this many records.
const RECORDS_SEEN: usize = 100;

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
        let kind = |cell: &String| Numbers::PLAIN.parse(cell.replace(',', ".").as_bytes()).map(|(kind, _)| kind);
        self.cells.iter().all(|cell| kind(cell).is_ok())
            && self.cells.iter().any(|cell| kind(cell) != Ok(Kind::Nothing))
    }
}

/// The header that has most of the `wanted` names, and then the one that best fits the rows below it.
pub fn find(text: &[u8], wanted: &[&str]) -> Option<Header> {
    let candidates = DELIMITERS.into_iter().filter_map(|delimiter| best_for(sample(text), delimiter, wanted));
    candidates.min_by_key(|(merit, _)| Reverse(*merit)).map(|(_, header)| header)
}

fn best_for(text: &[u8], delimiter: u8, wanted: &[&str]) -> Option<((usize, bool, usize, usize), Header)> {
    let (mut records, mut rows) = (Records::new(text, 0..text.len(), delimiter), Vec::new());
    while let Some(record) = records.next().filter(|_| rows.len() < RECORDS_SEEN) {
        let row = Row { place: record.place.clone(), cells: record.fields().map(name).collect() };
        rows.extend((row.width() > 0).then_some(row));
    }
    let wanted: Vec<_> = wanted.iter().map(|name| name.trim().to_lowercase()).collect();
    let found = |row: &Row| {
        let cells: HashSet<_> = row.cells.iter().map(|cell| cell.to_lowercase()).collect();
        wanted.iter().filter(|name| cells.contains(*name)).count()
    };
    // No row of numbers is ever skipped as a title, unless the wanted names come later.
    let first_data = rows.iter().position(Row::is_data).unwrap_or(rows.len()).max(1);
    let merit = |&at: &usize| {
        let is_no_title = rows[at].cells.iter().filter(|cell| !cell.is_empty()).count() > 1;
        (found(&rows[at]), at < first_data, is_no_title, Reverse(at))
    };
    let at = (0..rows.len()).max_by_key(merit)?;
    let (found, below) = (found(&rows[at]), &rows[at + 1..]);
    let row = &rows[at];
    let (place, cells): (_, Vec<String>) = match found > 0 || !row.is_data() {
        true => (row.place.clone(), row.cells[..row.width()].into()),
        false => (row.place.start..row.place.start, (1..=row.cells.len()).map(|number| number.to_string()).collect()),
    };
    let fitting = below.iter().filter(|row| row.width() <= cells.len() && cells.len() <= row.cells.len()).count();
    Some(((found, 2 * fitting >= below.len(), cells.len(), fitting), Header { delimiter, place, names: cells }))
}

/// Without padding, and the quotes that padding has hidden.
fn name(field: &[u8]) -> String {
    let text = String::from_utf8_lossy(field);
    let text = text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'));
    text.strip_circumfix('"', '"').unwrap_or(text).trim().into()
}
