//! Tables of numbers with spaces between their columns, as `numpy.savetxt` writes them.

use std::io::Write;

use bytes::Bytes;

use super::header::{RECORDS_SEEN, is_wanted, sample};
use super::numbers::{reads_as_cell, reads_as_value};
use crate::error::excerpt;
use crate::memory::Spool;
use crate::{Error, Result};

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let line_break = if sample(text).contains(&b'\n') { b'\n' } else { b'\r' };
    text.split(move |&byte| byte == line_break).map(<[u8]>::trim_ascii)
}

fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|&byte| byte == b' ').filter(|word| !word.is_empty())
}

/// The text with tabs between its columns and without a title, if it is such a table. Every line keeps its number.
pub fn with_tabs(text: &[u8], wanted: &[&str]) -> Result<Option<Bytes>> {
    let top: Vec<_> = lines(sample(text)).enumerate().filter(|(_, line)| !line.is_empty()).take(RECORDS_SEEN).collect();
    let (above, rows) = top.split_at(top.iter().take_while(|(_, line)| !words(line).all(reads_as_cell)).count());
    // Padding beside another delimiter is no sign, and a row that is only partly numbers, or goes on within
    // quotes, is no title.
    let has_delimiter = |line: &[u8]| {
        line.iter().any(|byte| b"\t;|".contains(byte))
            || words(line).any(|word| word.starts_with(b",") || word.ends_with(b","))
    };
    let opens_cell = |line: &[u8]| line.iter().filter(|&&byte| byte == b'"').count() % 2 == 1;
    let is_row = |line: &[u8]| opens_cell(line) || words(line).any(reads_as_value);
    let mut uncommented = top.iter().filter(|(_, line)| !line.starts_with(b"#"));
    let is_other = uncommented
        .any(|&(number, line)| has_delimiter(line) || above.iter().any(|own| own.0 == number) && is_row(line));
    let Some(&(first_row, line)) = rows.first().filter(|_| !is_other) else { return Ok(None) };
    let width = words(line).count();
    let header = above.last().map(|&(number, line)| (number, line.strip_prefix(b"#").unwrap_or(line).trim_ascii()));
    let is_one_column = header.is_some_and(|(_, line)| is_wanted(&String::from_utf8_lossy(line), wanted));
    if width < 2 || is_one_column || rows.iter().any(|(_, line)| words(line).count() != width && reads_as_cell(line)) {
        return Ok(None);
    }
    let names = header.filter(|(_, line)| words(line).count() == width);
    // `12 250` may also be one number.
    if rows.iter().all(|(_, line)| reads_as_cell(line)) {
        match names {
            Some((_, line)) if words(line).any(|name| is_wanted(&String::from_utf8_lossy(name), wanted)) => {}
            None if header.is_some() => return Ok(None),
            _ => {
                let (row, cell) = (first_row + 1, excerpt(&String::from_utf8_lossy(line)));
                return Err(Error::new("cell", format!("row {row}: `{cell}` may be one number or {width}"))
                    .help("put commas between columns, or take the spaces out of the numbers"));
            }
        }
    }
    let mut spool = Spool::one_of(1)?;
    for (number, line) in lines(text).enumerate() {
        let kept =
            if number >= first_row { Some(line) } else { names.filter(|names| names.0 == number).map(|names| names.1) };
        spool.write_all(&words(kept.unwrap_or_default()).collect::<Vec<_>>().join(&b'\t'))?;
        spool.write_all(b"\n")?;
    }
    Ok(Some(spool.finish()?.freeze()))
}
