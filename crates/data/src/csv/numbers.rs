//! Reading a cell as a number.

use std::str::FromStr;

use arrow_buffer::Buffer;

use super::plain::{Number, integer, plain, short};
use super::records::Records;
use crate::table::{Cells, Kind};

const MISSING: [&str; 8] = ["", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n"];

/// What comes before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decimal {
    Point,
    Comma,
}

impl FromStr for Decimal {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Decimal, Self::Err> {
        match text {
            "point" | "." => Ok(Decimal::Point),
            "comma" | "," => Ok(Decimal::Comma),
            _ => Err("the decimal mark is `point` or `comma`"),
        }
    }
}

impl Decimal {
    fn other(self) -> Decimal {
        if self == Decimal::Point { Decimal::Comma } else { Decimal::Point }
    }

    fn sign(self) -> char {
        if self == Decimal::Point { '.' } else { ',' }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Text,
    Ambiguous,
    Mixed,
    Encoding,
}

impl Refusal {
    /// The cause and the mend.
    pub fn explain(self) -> (&'static str, &'static str) {
        match self {
            Refusal::Text => ("is not a number", "remove any unit or currency sign; a missing cell is empty or NA"),
            Refusal::Ambiguous => {
                ("may have a decimal mark or a thousands separator", "give --decimal point or --decimal comma")
            }
            Refusal::Mixed => ("mixes truth values and numbers in one column", "write 1 and 0 for true and false"),
            Refusal::Encoding => ("is not UTF-8 text", "save the file as UTF-8"),
        }
    }
}

/// How a table writes its numbers.
#[derive(Clone, Copy)]
pub struct Numbers {
    /// The decimal mark of the columns that are read, if the table leaves no doubt of it.
    decimal: Option<Decimal>,
    /// The mark for what is added to the table.
    pub written: Decimal,
    /// Whether the user gave it. Only then is the other mark in 1,234 taken for a thousands separator.
    is_given: bool,
}

impl Numbers {
    pub const PLAIN: Numbers = Numbers { decimal: Some(Decimal::Point), written: Decimal::Point, is_given: false };

    /// Looks in the `sample` for numbers that can be read in only one way. A column that is not read may hold dates or
    /// lists, so it can confirm the mark that goes with the delimiter, but cannot overrule it.
    pub fn infer(given: Option<Decimal>, delimiter: u8, sample: &[u8], is_read: &[bool]) -> Numbers {
        let mut records = Records::new(sample, 0..sample.len(), delimiter);
        let (mut seen, mut seen_in_read) = ([false; 2], [false; 2]);
        while let Some(record) = records.next().filter(|_| given.is_none() && seen_in_read != [true; 2]) {
            for (cell, is_read) in record.fields().zip(is_read) {
                let cell = str::from_utf8(cell).unwrap_or_default().trim();
                let readings = [Decimal::Point, Decimal::Comma].map(|decimal| spelled_with(cell, decimal));
                if let [Some((Kind::Float, _)), None] | [None, Some((Kind::Float, _))] = readings {
                    let mark = usize::from(readings[0].is_none());
                    seen[mark] = true;
                    seen_in_read[mark] |= is_read;
                }
            }
        }
        let decimal = given.or(match (seen, delimiter) {
            ([false, true], _) => Some(Decimal::Comma),
            ([true, false], _) | (_, b',') | ([false, false], b'\t' | b'|') => Some(Decimal::Point),
            _ => None,
        });
        let is_usual = (delimiter == b';') == (decimal == Some(Decimal::Comma));
        let is_sure = given.is_some() || is_usual || seen_in_read != [false; 2];
        Numbers {
            decimal: decimal.filter(|_| is_sure),
            written: decimal.unwrap_or(Decimal::Comma),
            is_given: given.is_some(),
        }
    }

    /// A missing cell has the kind [`Kind::Nothing`].
    #[inline(always)]
    pub fn parse(self, cell: &[u8]) -> Result<Number, Refusal> {
        if let Some(decimal) = self.decimal
            && let Some(number) = short(cell, decimal.sign() as u8)
        {
            return Ok(number);
        }
        self.parse_any(cell)
    }

    #[inline(never)]
    fn parse_any(self, cell: &[u8]) -> Result<Number, Refusal> {
        if let Some(number) = if self.decimal == Some(Decimal::Point) { plain(cell) } else { integer(cell) } {
            return Ok(number);
        }
        let text = str::from_utf8(cell).map_err(|_| Refusal::Text)?.trim().trim_matches('"').trim();
        if MISSING.iter().any(|word| text.eq_ignore_ascii_case(word)) {
            return Ok((Kind::Nothing, 0));
        }
        if let Some(truth) = ["false", "true"].iter().position(|word| text.eq_ignore_ascii_case(word)) {
            return Ok((Kind::Bool, u64::from_ne_bytes([truth as u8; 8])));
        }
        let decimal = self.decimal.unwrap_or(Decimal::Point);
        let own = spelled_with(text, decimal);
        if self.is_given || (self.decimal.is_some() && own.is_some() && !text.contains(decimal.other().sign())) {
            return own.ok_or(Refusal::Text);
        }
        match (own, spelled_with(text, decimal.other())) {
            (Some(own), Some(other)) if own != other => Err(Refusal::Ambiguous),
            // Where `1.200.000` is a number, `1.500` may have been misread.
            (None, Some(_)) if self.decimal.is_some() && text.contains(decimal.sign()) => Err(Refusal::Ambiguous),
            (own, other) => own.or(other).ok_or(Refusal::Text),
        }
    }
}

fn kind_with_either_mark(cell: &[u8]) -> Option<Kind> {
    let with = |decimal| Numbers { decimal: Some(decimal), written: decimal, is_given: true };
    [Decimal::Point, Decimal::Comma].into_iter().find_map(|decimal| Some(with(decimal).parse_any(cell).ok()?.0))
}

/// Whether the cell is a number with either decimal mark, a truth value, or missing.
pub fn reads_as_cell(cell: &[u8]) -> bool {
    kind_with_either_mark(cell).is_some()
}

/// Whether the cell is a number with either decimal mark, or a truth value.
pub fn reads_as_value(cell: &[u8]) -> bool {
    kind_with_either_mark(cell).is_some_and(|kind| kind != Kind::Nothing)
}

/// The number that `text` is if `decimal` is its mark. Its thousands may be set apart, by the other mark or a space.
fn spelled_with(text: &str, decimal: Decimal) -> Option<Number> {
    let is_separator = |c: char| c == decimal.other().sign() || matches!(c, ' ' | '\'' | '’' | '\u{a0}' | '\u{202f}');
    let digits = text.strip_prefix(['-', '+', '−']).unwrap_or(text);
    let (whole, fraction) = digits.split_at(digits.find(decimal.sign()).unwrap_or(digits.len()));
    let mut groups = whole.split(is_separator);
    let first = groups.next()?;
    let is_group = |group: &str| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit());
    let is_grouped = matches!(first.as_bytes(), [b'1'..=b'9', ..]) && first.len() <= 3 && groups.all(is_group);
    if digits.starts_with(['-', '+']) || (first.len() < whole.len() && !is_grouped) {
        return None;
    }
    let mut spelled = String::with_capacity(text.len());
    spelled.extend(text.starts_with(['-', '−']).then_some('-'));
    spelled.extend(whole.split(is_separator));
    spelled.extend(fraction.get(1..).into_iter().flat_map(|digits| [".", digits]));
    plain(spelled.as_bytes())
}

/// Collects the cells of a column, as the narrowest kind that holds them all.
#[derive(Default)]
pub struct Parser {
    kind: Kind,
    words: Vec<u64>,
    /// It ends at the last missing cell.
    missing: Vec<u8>,
}

impl Parser {
    pub fn of_kind(kind: Kind) -> Parser {
        Parser { kind, ..Parser::default() }
    }

    #[inline(always)]
    pub fn push(&mut self, cell: &[u8], numbers: Numbers) -> Result<(), Refusal> {
        let (kind, mut word) = numbers.parse(cell)?;
        if kind == Kind::Nothing {
            self.missing.resize(self.words.len(), 0);
            self.missing.push(1);
        } else if kind != self.kind {
            let wider = self.kind.join(kind).ok_or(Refusal::Mixed)?;
            if wider != self.kind {
                self.words.iter_mut().for_each(|word| *word = self.kind.widen(*word, wider));
            }
            (self.kind, word) = (wider, kind.widen(word, wider));
        }
        self.words.push(word);
        Ok(())
    }

    pub fn finish(mut self) -> Cells {
        if !self.missing.is_empty() {
            self.missing.resize(self.words.len(), 0);
        }
        Cells { kind: self.kind, values: Buffer::from_vec(self.words), missing: self.missing }
    }
}
