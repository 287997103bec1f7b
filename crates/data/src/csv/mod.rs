//! Tables as text, as programs write them and as people save them.

mod header;
mod numbers;
mod plain;
mod records;
mod spaced;
mod write;

use std::borrow::Cow;
use std::io::Write;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_array::ArrayRef;
use arrow_array::builder::StringBuilder;
use bytes::Bytes;
use encoding_rs::{CoderResult, Encoding, UTF_8};

pub use self::numbers::{Decimal, Numbers, Parser};
use self::records::{Record, Records};
pub use self::write::{write, write_number};
use crate::error::excerpt;
use crate::memory::Spool;
use crate::parallel::in_order;
use crate::table::{Cells, Kind, arrow};
use crate::{Error, Result};

/// About how much text is decoded together.
const PART_BYTES: usize = 2 << 20;

pub struct Text {
    /// Without a byte order mark.
    bytes: Bytes,
    has_mark: bool,
    delimiter: u8,
    /// Empty if the file has none.
    header: Range<usize>,
    body: Range<usize>,
    /// Where the last line that has a number starts. Only notes follow it.
    last_figures: usize,
    /// Without the empty ones at the end.
    pub names: Vec<String>,
    numbers: Numbers,
    /// The number of rows in each part and its place, once they have been read.
    parts: OnceLock<Vec<(usize, Range<usize>)>>,
}

impl Text {
    pub fn open(file: Bytes, wanted: &[&str], decimal: Option<Decimal>) -> Result<Text> {
        let mark = Encoding::for_bom(&file);
        let bytes = match mark {
            Some((encoding, length)) if encoding == UTF_8 => file.slice(length..),
            Some((encoding, _)) => to_utf8(&file, encoding)?,
            None => file,
        };
        let bytes = spaced::with_tabs(&bytes, wanted)?.unwrap_or(bytes);
        let header::Header { delimiter, place, names } =
            header::find(&bytes, wanted).ok_or_else(|| Error::format("it has no rows"))?;
        if !place.is_empty() {
            refuse_numbers_as_names(&names, wanted)?;
        }
        let rest = &bytes[place.end..];
        let is_break = |byte: &u8| matches!(byte, b'\r' | b'\n');
        // Spreadsheets leave rows of bare delimiters at the end, and some old programs Ctrl-Z.
        let last = rest.iter().rposition(|byte| !is_break(byte) && ![delimiter, b' ', 0x1a].contains(byte));
        let first = rest.iter().position(|byte| !is_break(byte)).unwrap_or(0);
        let end = last
            .map_or(first, |last| rest[last..].iter().position(is_break).map_or(rest.len(), |length| last + length));
        let end = end - usize::from(rest[first..end].ends_with(&[0x1a]));
        let body = place.end + first..place.end + end;
        let is_read: Vec<_> = names.iter().map(|name| wanted.is_empty() || header::is_wanted(name, wanted)).collect();
        let numbers = Numbers::infer(decimal, delimiter, header::sample(&bytes[body.clone()]), &is_read);
        let last_figures = last_figures(&bytes, body.clone(), delimiter);
        Ok(Text {
            bytes,
            has_mark: mark.is_some(),
            delimiter,
            header: place,
            body,
            last_figures,
            names,
            numbers,
            parts: OnceLock::new(),
        })
    }

    pub fn has_header(&self) -> bool {
        !self.header.is_empty()
    }

    pub fn parts(&self) -> impl Iterator<Item = (usize, Range<usize>)> + Send {
        self.parts.get().expect("a table is handed out once it has been read").iter().cloned()
    }

    /// Gives `take` each part's number of rows, its cells of the `columns`, and the fraction that is done.
    pub fn read(&self, columns: &[usize], mut take: impl FnMut(usize, Vec<Cells>, f64) -> Result<()>) -> Result<()> {
        let parse = |part: Range<usize>| {
            let mut parsers: Vec<_> = columns.iter().map(|_| Parser::default()).collect();
            let rows = self.each_row(part.clone(), |record| {
                for (parser, &column) in parsers.iter_mut().zip(columns) {
                    parser
                        .push(record.field(column), self.numbers)
                        .map_err(|why| self.bad_cell(record, column, why))?;
                }
                Ok(())
            })?;
            Ok((rows, part, parsers.into_iter().map(Parser::finish).collect()))
        };
        let mut parts = Vec::new();
        in_order(
            records::parts(&self.bytes, self.body.clone(), self.delimiter, PART_BYTES),
            parse,
            |(rows, part, cells)| {
                take(rows, cells, part.end as f64 / self.body.end as f64).map(|()| parts.push((rows, part)))
            },
        )?;
        self.parts.get_or_init(|| parts);
        Ok(())
    }

    /// Visits the rows of a part, each of which has a field for every name, and counts them.
    #[inline]
    fn each_row(&self, part: Range<usize>, mut visit: impl FnMut(&Record) -> Result<()>) -> Result<usize> {
        let (mut records, mut rows, width) = (Records::new(&self.bytes, part, self.delimiter), 0, self.names.len());
        while let Some(record) = records.next() {
            if record.is_blank() && width > 1 {
                continue;
            }
            if record.len() != width || record.is_blank() || record.is_unclosed {
                self.check_shape(&record)?;
            }
            if record.place.end > self.last_figures {
                self.check_last(&record)?;
            }
            visit(&record)?;
            rows += 1;
        }
        Ok(rows)
    }

    #[cold]
    fn check_shape(&self, record: &Record) -> Result<()> {
        let (count, width) = (record.len(), self.names.len());
        let (why, mend) = if record.is_unclosed {
            ("opens a quote that is never closed".into(), "close it, or see whether the file is cut short")
        } else if record.is_blank() {
            (
                "is blank, which in a table of one column may or may not be a missing cell".into(),
                "remove it, or write NA there",
            )
        } else if count < width {
            let lacking = excerpt(&self.names[count]);
            (
                format!("has {count} of {width} cells, and none for the column `{lacking}`"),
                "add the empty cells, or remove the row if it is a note",
            )
        } else if record.fields().skip(width).any(|field| !field.trim_ascii().is_empty()) {
            (
                format!("has {count} cells, but the table has {width} columns"),
                "put quotes around any cell that holds the delimiter",
            )
        } else {
            return Ok(());
        };
        Err(Error::new("row", format!("{} {why}", self.place(record))).help(mend))
    }

    /// A row of totals would count everything twice.
    #[cold]
    fn check_last(&self, record: &Record) -> Result<()> {
        let Some((column, label)) =
            record.fields().map(<[u8]>::trim_ascii).enumerate().find(|(_, cell)| !numbers::reads_as_cell(cell))
        else {
            return Ok(());
        };
        let label = String::from_utf8_lossy(label.strip_suffix(b":").unwrap_or(label));
        let earlier = header::sample(&self.bytes[self.body.start..record.place.start]);
        let is_category = || column > 0 && memchr::memmem::find(earlier, label.as_bytes()).is_some();
        if !["total", "totals", "grand total", "sum"].contains(&&*label.to_lowercase()) || is_category() {
            return Ok(());
        }
        let (place, name) = (self.place(record), excerpt(&self.names[column]));
        Err(Error::new("row", format!("{place}, column `{name}`: `{label}` seems to begin a row of totals"))
            .help("remove the row, or move it up if it is data"))
    }

    #[cold]
    fn bad_cell(&self, record: &Record, column: usize, why: numbers::Refusal) -> Error {
        let (name, cell) = (excerpt(&self.names[column]), excerpt(&String::from_utf8_lossy(record.field(column))));
        let (why, mend) = why.explain();
        Error::new("cell", format!("{}, column `{name}`: `{cell}` {why}", self.place(record))).help(mend)
    }

    /// Rows are numbered as the lines of the file, as an editor or a spreadsheet shows them.
    fn place(&self, record: &Record) -> String {
        let before = &self.bytes[..record.place.start];
        let line_break = if before.contains(&b'\n') { b'\n' } else { b'\r' };
        format!("row {}", 1 + memchr::memchr_iter(line_break, before).count())
    }

    /// For each column, the kind of its numbers, or `None` if it has to stay text. Codes like 007 do.
    pub fn kinds(&self) -> Result<Vec<Option<Kind>>> {
        let join = |known: &mut Option<Kind>, kind: Option<Kind>| *known = known.zip(kind).and_then(|(a, b)| a.join(b));
        let mut all = vec![Some(Kind::Nothing); self.names.len()];
        let survey = |(_, part)| {
            let mut kinds = vec![Some(Kind::Nothing); self.names.len()];
            self.each_row(part, |record| {
                for (known, field) in kinds.iter_mut().zip(record.fields()).filter(|(known, _)| known.is_some()) {
                    let is_code = matches!(field.trim_ascii(), [b'0', b'0'..=b'9', ..]);
                    join(known, self.numbers.parse(field).ok().filter(|_| !is_code).map(|(kind, _)| kind));
                }
                Ok(())
            })?;
            Ok(kinds)
        };
        in_order(self.parts(), survey, |kinds| {
            all.iter_mut().zip(kinds).for_each(|(known, kind)| join(known, kind));
            Ok(())
        })?;
        Ok(all.into_iter().map(|kind| kind.filter(|&kind| kind != Kind::Oversize)).collect())
    }

    /// Every column of a part, given [`Text::kinds`].
    pub fn as_arrow(&self, part: Range<usize>, kinds: &[Option<Kind>]) -> Result<Vec<ArrayRef>> {
        let mut builders: Vec<_> =
            kinds.iter().map(|kind| kind.map(Parser::of_kind).ok_or_else(StringBuilder::new)).collect();
        self.each_row(part, |record| {
            for (column, builder) in builders.iter_mut().enumerate() {
                match (builder, record.field(column)) {
                    (Ok(parser), field) => {
                        parser.push(field, self.numbers).map_err(|why| self.bad_cell(record, column, why))?
                    }
                    (Err(texts), []) => texts.append_null(),
                    (Err(texts), field) => match String::from_utf8_lossy(field) {
                        Cow::Borrowed(text) => texts.append_value(text),
                        Cow::Owned(_) => return Err(self.bad_cell(record, column, numbers::Refusal::Encoding)),
                    },
                }
            }
            Ok(())
        })?;
        let finish = |builder: Result<Parser, StringBuilder>| match builder {
            Ok(parser) => arrow::from_cells(parser.finish()),
            Err(mut texts) => Arc::new(texts.finish()),
        };
        Ok(builders.into_iter().map(finish).collect())
    }
}

/// A first row of numbers that has the wanted one is taken for a header, unless that could also count the columns.
fn refuse_numbers_as_names(names: &[String], wanted: &[&str]) -> Result<()> {
    let is_position = |key: &&&str| key.parse().is_ok_and(|number: usize| (1..=names.len()).contains(&number));
    match wanted.iter().find(is_position) {
        Some(key) if names.iter().all(|name| numbers::reads_as_value(name.as_bytes())) => {
            Err(Error::new("column", format!("`{key}` may be a name in the first row, or the number of a column"))
                .help("give the columns names that are not numbers"))
        }
        _ => Ok(()),
    }
}

fn last_figures(text: &[u8], body: Range<usize>, delimiter: u8) -> usize {
    const MOST_NOTES: usize = 20;
    let breaks = memchr::memchr2_iter(b'\n', b'\r', &text[body.clone()]).rev();
    let starts = breaks.map(|at| body.start + at + 1).chain([body.start]);
    let has_number = |&start: &usize| {
        let mut records = Records::new(text, start..body.end, delimiter);
        records.next().is_some_and(|record| record.fields().any(numbers::reads_as_value))
    };
    starts.take(2 * MOST_NOTES).find(has_number).unwrap_or(body.end)
}

fn to_utf8(mut file: &[u8], encoding: &'static Encoding) -> Result<Bytes> {
    let (mut decoder, mut spool, mut buffer) =
        (encoding.new_decoder_with_bom_removal(), Spool::one_of(1)?, vec![0; 1 << 16]);
    loop {
        let (state, read, written, _) = decoder.decode_to_utf8(file, &mut buffer, true);
        spool.write_all(&buffer[..written])?;
        file = &file[read..];
        if state == CoderResult::InputEmpty {
            return Ok(spool.finish()?.freeze());
        }
    }
}
