//! Cutting text into records and fields. A line without a quote is just split; `csv_core` reads any other.

use std::ops::Range;

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};
use memchr::{memchr, memchr2};
use wide::u8x16;

const BLOCK: usize = u64::BITS as usize;

pub struct Records<'a> {
    /// Up to the end of the part.
    text: &'a [u8],
    next: usize,
    delimiter: u8,
    /// It is slow to build, and most parts need none.
    reader: Option<Reader>,
    unquoted: Vec<u8>,
    ends: Vec<usize>,
}

pub struct Record<'a> {
    /// Without the line break.
    pub place: Range<usize>,
    pub is_quoted: bool,
    /// Whether the text ends within its quotes.
    pub is_unclosed: bool,
    contents: &'a [u8],
    /// Where each field ends in the contents.
    ends: &'a [usize],
}

impl<'a> Record<'a> {
    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn field(&self, column: usize) -> &'a [u8] {
        let start = column.checked_sub(1).map_or(0, |before| self.ends[before] + usize::from(!self.is_quoted));
        &self.contents[start..self.ends[column]]
    }

    pub fn fields(&self) -> impl Iterator<Item = &'a [u8]> {
        (0..self.len()).map(|column| self.field(column))
    }

    #[inline]
    pub fn is_blank(&self) -> bool {
        self.len() == 1 && !self.is_quoted && self.contents.trim_ascii().is_empty()
    }
}

impl<'a> Records<'a> {
    pub fn new(text: &'a [u8], part: Range<usize>, delimiter: u8) -> Records<'a> {
        Records {
            text: &text[..part.end],
            next: part.start,
            delimiter,
            reader: None,
            unquoted: Vec::new(),
            ends: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn next(&mut self) -> Option<Record<'_>> {
        let (start, rest) = (self.next, self.text.get(self.next..).filter(|rest| !rest.is_empty())?);
        let length = self.split(rest);
        if rest.get(length) == Some(&b'"') {
            return Some(self.quoted());
        }
        self.next = after_line_break(self.text, start + length);
        let (place, contents) = (start..start + length, &rest[..length]);
        Some(Record { place, is_quoted: false, is_unclosed: false, contents, ends: &self.ends })
    }

    /// Notes where the fields end, up to the first line break or quote, and gives its place. Fields are too short for
    /// `memchr` to pay, so one look at a block finds all of these.
    #[inline]
    fn split(&mut self, mut rest: &[u8]) -> usize {
        self.ends.clear();
        let mut passed = 0;
        loop {
            let (stops, mut delimiters) = match rest.first_chunk() {
                Some(block) => marks(block, self.delimiter),
                None => marks(&padded(rest), self.delimiter),
            };
            delimiters &= !stops & stops.wrapping_sub(1);
            while delimiters != 0 {
                self.ends.push(passed + delimiters.trailing_zeros() as usize);
                delimiters &= delimiters - 1;
            }
            passed += stops.trailing_zeros() as usize;
            if stops != 0 {
                self.ends.push(passed);
                return passed;
            }
            rest = &rest[BLOCK..];
        }
    }

    fn quoted(&mut self) -> Record<'_> {
        let reader = self.reader.get_or_insert_with(|| ReaderBuilder::new().delimiter(self.delimiter).build());
        let (start, mut end, mut written, mut fields) = (self.next, self.next, 0, 0);
        self.ends.resize(self.ends.capacity(), 0);
        // One more line break ends the last record, unless it is within quotes.
        let (mut is_last, mut is_unclosed) = (false, false);
        loop {
            let input = if is_unclosed {
                &[]
            } else if is_last {
                &b"\n"[..]
            } else {
                &self.text[end..]
            };
            let (state, read, more, ended) =
                reader.read_record(input, &mut self.unquoted[written..], &mut self.ends[fields..]);
            (end, written, fields) = (end + read, written + more, fields + ended);
            match state {
                ReadRecordResult::InputEmpty => (is_last, is_unclosed) = (true, is_last),
                ReadRecordResult::OutputFull => self.unquoted.resize(2 * written + 256, 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(2 * fields + 16, 0),
                ReadRecordResult::Record | ReadRecordResult::End => break,
            }
            is_last |= end >= self.text.len();
        }
        let end = (end - 1).min(self.text.len());
        self.next = after_line_break(self.text, end);
        Record { place: start..end, is_quoted: true, is_unclosed, contents: &self.unquoted, ends: &self.ends[..fields] }
    }
}

/// A bit for each line break or quote in the block, and one for each delimiter.
#[inline]
fn marks(block: &[u8; BLOCK], delimiter: u8) -> (u64, u64) {
    block.as_chunks().0.iter().rfold((0, 0), |(stops, delimiters), &bytes| {
        let is = |byte| u8x16::from_array(bytes).simd_eq(u8x16::splat(byte));
        let push = |bits: u64, found: u8x16| bits << 16 | u64::from(found.to_bitmask());
        (push(stops, is(b'\n') | is(b'\r') | is(b'"')), push(delimiters, is(delimiter)))
    })
}

#[cold]
fn padded(tail: &[u8]) -> [u8; BLOCK] {
    std::array::from_fn(|at| tail.get(at).copied().unwrap_or(b'\n'))
}

/// A line break is LF after up to two CRs, or CR alone.
#[inline]
fn after_line_break(text: &[u8], at: usize) -> usize {
    if text.get(at) == Some(&b'\n') {
        return at + 1;
    }
    let returns = text[at..].iter().take(2).take_while(|&&byte| byte == b'\r').count();
    if text.get(at + returns) == Some(&b'\n') { at + returns + 1 } else { at + 1 }
}

/// Cuts `body` between records, into parts of about `size`.
pub fn parts(text: &[u8], body: Range<usize>, delimiter: u8, size: usize) -> impl Iterator<Item = Range<usize>> {
    let mut records = Records::new(text, body.clone(), delimiter);
    std::iter::from_fn(move || {
        let (text, start) = (records.text, Some(records.next).filter(|&start| start < body.end)?);
        let wanted = body.end.min(start + size);
        let line_end = memchr2(b'\n', b'\r', &text[wanted..]).map_or(body.end, |length| wanted + length);
        if memchr(b'"', &text[start..line_end]).is_none() {
            records.next = after_line_break(text, line_end);
        }
        while records.next < wanted {
            records.next();
        }
        Some(start..records.next.min(body.end))
    })
}
