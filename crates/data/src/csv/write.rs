//! Writing a table as text.

use core::fmt::NumBuffer;
use std::io::Write;

use arrow_array::RecordBatch;
use arrow_schema::DataType;
use miniptx::{DType, Scalar};

use super::records::{Record, Records};
use super::{Decimal, Text};
use crate::error::excerpt;
use crate::format::Format;
use crate::table::{Contents, Kept, Part, Sheet, arrow};
use crate::{Error, Named, Result};

const CELLS_PER_PART: usize = 1 << 16;

/// With the fewest digits that read back as the same value.
#[inline(always)]
pub fn write_number(out: &mut Vec<u8>, number: Scalar) {
    let mut put = |text: &str| append_short(out, text.as_bytes());
    match number.dtype {
        DType::F64 => put(zmij::Buffer::new().format(f64::from_bits(number.bits))),
        DType::Bool => put(if number.bits == 0 { "false" } else { "true" }),
        dtype if dtype.is_float() => put(zmij::Buffer::new().format(number.to_f64() as f32)),
        dtype if dtype.is_signed() => put((number.bits as i64).format_into(&mut NumBuffer::new())),
        _ => put(number.bits.format_into(&mut NumBuffer::new())),
    }
}

/// Numbers differ in length at random, so `memcpy`'s choice of a method is mispredicted. These moves overlap instead.
#[inline(always)]
fn append_short(out: &mut Vec<u8>, text: &[u8]) {
    const MOVE: usize = 4;
    const LONGEST: usize = 24;
    if !(MOVE..=LONGEST).contains(&text.len()) {
        return out.extend_from_slice(text);
    }
    let start = out.len();
    out.extend_from_slice(&[0; LONGEST]);
    let room = &mut out[start..start + text.len()];
    for number in 0..LONGEST / MOVE {
        let at = (number * MOVE).min(text.len() - MOVE);
        room[at..at + MOVE].copy_from_slice(&text[at..at + MOVE]);
    }
    out.truncate(start + text.len());
}

/// A kept table's own, as far as the format allows. Each cell is followed by the delimiter, until the row is ended.
#[derive(Clone, Copy)]
struct Style {
    delimiter: u8,
    decimal: Decimal,
    line_break: &'static [u8],
}

impl Style {
    fn field(self, out: &mut Vec<u8>, field: &[u8]) {
        if field
            .iter()
            .any(|&byte| matches!(byte, b'"' | b'\r' | b'\n' | b',' | b';' | b'\t') || byte == self.delimiter)
        {
            out.push(b'"');
            field.iter().for_each(|&byte| out.extend(std::iter::repeat_n(byte, 1 + usize::from(byte == b'"'))));
            out.push(b'"');
        } else {
            out.extend_from_slice(field);
        }
        out.push(self.delimiter);
    }

    /// Text that was not in a text table before. An apostrophe keeps a spreadsheet from running it.
    fn text(self, out: &mut Vec<u8>, text: &str) {
        let is_live = text.starts_with(['\t', '\r'])
            || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        if is_live { self.field(out, format!("'{text}").as_bytes()) } else { self.field(out, text.as_bytes()) }
    }

    /// The first `width` fields of a record of `table`, byte for byte where they can be.
    #[inline]
    fn keep(self, out: &mut Vec<u8>, table: &Text, record: &Record) {
        if self.delimiter == table.delimiter && record.len() == table.names.len() {
            out.extend_from_slice(&table.bytes[record.place.clone()]);
            out.push(self.delimiter);
        } else {
            record.fields().take(table.names.len()).for_each(|field| self.field(out, field));
        }
    }

    /// The results' cells, and the end of the row.
    #[inline(always)]
    fn finish_row(self, out: &mut Vec<u8>, columns: &[Named], row: usize) {
        for column in columns {
            let start = out.len();
            if let Some(number) = column.array.get(&[row]) {
                write_number(out, number);
            }
            if self.decimal == Decimal::Comma {
                out[start..].iter_mut().filter(|byte| **byte == b'.').for_each(|point| *point = b',');
                if self.delimiter == b',' {
                    out.insert(start, b'"');
                    out.push(b'"');
                }
            }
            out.push(self.delimiter);
        }
        self.end_line(out);
    }

    #[inline(always)]
    fn end_line(self, out: &mut Vec<u8>) {
        out.pop();
        // A last line of nothing but delimiters would not read back as a row.
        if out.iter().rfind(|&&byte| byte != self.delimiter).is_none_or(|&byte| byte == b'\n') {
            out.extend_from_slice(b"\"\"");
        }
        self.line_break.iter().for_each(|&byte| out.push(byte));
    }

    fn batch(self, out: &mut Vec<u8>, batch: &RecordBatch, columns: &[Named], first_row: usize) -> Result<()> {
        let mut spellings = Vec::new();
        for (column, field) in batch.columns().iter().zip(batch.schema_ref().fields()) {
            let spelling = arrow::spelling(column).ok_or_else(|| {
                Error::format(format!(
                    "the column `{}` has the type {}, which text cannot hold",
                    excerpt(field.name()),
                    field.data_type()
                ))
                .help("write Parquet or Arrow, or leave --append out")
            })?;
            let values =
                if let DataType::Dictionary(_, values) = field.data_type() { values } else { field.data_type() };
            spellings.push((spelling, values, column.logical_nulls(), field.name()));
        }
        for row in 0..batch.num_rows() {
            for (spelling, values, nulls, name) in &spellings {
                let text = spelling(row);
                if text.is_none() && values.is_temporal() && nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                    let why = format!("the column `{}` has a time that no calendar shows", excerpt(name));
                    return Err(Error::format(why).help("write Parquet or Arrow, or leave --append out"));
                }
                let text = text.unwrap_or_default();
                if values.is_numeric() { self.field(out, text.as_bytes()) } else { self.text(out, &text) }
            }
            self.finish_row(out, columns, first_row + row);
        }
        Ok(())
    }
}

pub fn write(mut out: impl Write, sheet: &Sheet, format: Format) -> Result<()> {
    let text = sheet.kept.and_then(|table| if let Contents::Text(text) = &table.contents { Some(text) } else { None });
    let own_delimiter = text.map(|text| text.delimiter).filter(|&delimiter| delimiter != b'\t');
    let style = Style {
        delimiter: if format == Format::Tsv { b'\t' } else { own_delimiter.unwrap_or(b',') },
        decimal: text.map_or(Decimal::Point, |text| text.numbers.written),
        line_break: if text.is_some_and(|text| text.bytes[text.header.end..].starts_with(b"\r\n")) {
            b"\r\n"
        } else {
            b"\n"
        },
    };

    let mut header = Vec::from(if text.is_some_and(|text| text.has_mark) { "\u{feff}" } else { "" });
    match text.filter(|text| text.has_header()) {
        Some(text) => {
            let mut records = Records::new(&text.bytes, text.header.clone(), text.delimiter);
            records.next().iter().for_each(|record| style.keep(&mut header, text, record));
        }
        None => sheet.kept.iter().flat_map(|table| &table.names).for_each(|name| style.text(&mut header, name)),
    }
    sheet.columns.iter().for_each(|column| style.text(&mut header, &column.name));
    style.end_line(&mut header);
    out.write_all(&header)?;

    let encode = |columns: &[Named], Part { mut rows, kept }| {
        let mut encoded = Vec::with_capacity(rows.len() * columns.len() * 24);
        match (kept, text) {
            (Kept::Text(part), Some(text)) => {
                encoded.reserve(encoded.capacity() + part.len());
                text.each_row(part, |record| {
                    style.keep(&mut encoded, text, record);
                    style.finish_row(&mut encoded, columns, rows.next().expect("the part's rows were counted"));
                    Ok(())
                })?;
            }
            (Kept::Batch(batch), _) => style.batch(&mut encoded, &batch, columns, rows.start)?,
            _ => rows.for_each(|row| style.finish_row(&mut encoded, columns, row)),
        }
        Ok(encoded)
    };
    sheet.write_parts(CELLS_PER_PART, encode, |encoded| Ok(out.write_all(&encoded)?))
}
