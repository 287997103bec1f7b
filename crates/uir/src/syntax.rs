//! The lexical rules: bytes to statements made of tokens.

use std::fmt;

use smallvec::SmallVec;

use crate::error::{Position, Result, require};
use crate::limits;
use crate::types::{Dtype, Literal};

const BLANKS: [char; 2] = [' ', '\t'];

/// A piece of one line.
#[derive(Clone, Copy)]
pub(crate) struct Token<'a> {
    pub text: &'a str,
    pub at: Position,
}

pub(crate) struct Statement<'a> {
    /// Without its `%`.
    pub name: Token<'a>,
    pub op: Token<'a>,
    pub operands: SmallVec<Token<'a>, 4>,
    pub attributes: SmallVec<(Token<'a>, Token<'a>), 3>,
}

/// The statements of a file, one for each line that has one.
pub(crate) fn statements(source: &[u8]) -> Result<impl Iterator<Item = Result<Statement<'_>>>> {
    let start = Position::START;
    require!(source.len() <= limits::FILE_BYTES, start, "the file passes the limit of {} bytes", limits::FILE_BYTES);
    let utf16 = source.starts_with(b"\xff\xfe") || source.starts_with(b"\xfe\xff");
    require!(!utf16, start, "the file is UTF-16; save it as UTF-8");
    // Such a file would be one line, and often one comment.
    let has_old_line_ends = !source.contains(&b'\n') && source.trim_ascii_end().contains(&b'\r');
    require!(!has_old_line_ends, start, "lines end in a carriage return alone; save the file with LF or CRLF");
    let lines = source.strip_prefix("\u{feff}".as_bytes()).unwrap_or(source).split(|&byte| byte == b'\n');
    let mut next = start;
    Ok(lines.filter_map(move |bytes| {
        let at = next;
        next = Position { line: at.line + 1, column: 1, ..at.plus(bytes.len() + 1) };
        statement(at, bytes).transpose()
    }))
}

fn statement(at: Position, bytes: &[u8]) -> Result<Option<Statement<'_>>> {
    let text = str::from_utf8(bytes)
        .map_err(|error| at.plus(error.valid_up_to()).invalid("the file is not UTF-8; save it as UTF-8"))?;
    let text = text.strip_suffix('\r').unwrap_or(text);
    let code = text.split_once('#').map_or(text, |(code, _)| code);
    let mut rest = Token { text: code, at };
    if !rest.skip_blanks() {
        return Ok(None);
    }
    require!(rest.eat("%"), rest.at, "expected `%name = op ...`, found {}", rest.word());
    let name = rest.take_while(is_name_byte);
    require!(!name.text.is_empty(), name.at, "expected a name of letters, digits and `_` after `%`");
    rest.skip_blanks();
    require!(rest.eat("="), rest.at, "expected `=` after %{}, found {}", name.text, rest.word());
    require!(rest.skip_blanks(), rest.at, "expected an op after `=`");

    let mut statement = Statement { name, op: rest.word(), operands: SmallVec::new(), attributes: SmallVec::new() };
    while rest.skip_blanks() {
        if rest.text.bytes().find(|byte| !byte.is_ascii_lowercase()) == Some(b'=') {
            statement.attributes.push(attribute(&mut rest)?);
        } else {
            let operand = rest.word();
            require!(statement.attributes.is_empty(), operand.at, "the operand {operand} follows an attribute");
            statement.operands.push(operand);
        }
    }
    Ok(Some(statement))
}

fn attribute<'a>(rest: &mut Token<'a>) -> Result<(Token<'a>, Token<'a>)> {
    let key = rest.take_while(|byte| byte != b'=');
    rest.eat("=");
    let value = if rest.text.starts_with('[') {
        let close = rest.text.find(']').ok_or_else(|| rest.at.invalid("this `[` is never closed"))?;
        let list = rest.take(close + 1);
        require!(rest.word().text.is_empty(), list.at, "expected a blank after this list");
        list
    } else {
        rest.word()
    };
    require!(!key.text.is_empty() && !value.text.is_empty(), key.at, "write an attribute as key=value, with no blanks");
    Ok((key, value))
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

impl<'a> Token<'a> {
    /// Splits off the first `length` bytes.
    fn take(&mut self, length: usize) -> Token<'a> {
        let (head, tail) = self.text.split_at(length);
        let taken = Token { text: head, at: self.at };
        self.text = tail;
        self.at = self.at.plus(length);
        taken
    }

    /// `keep` must treat all bytes outside ASCII alike, so that no character is split.
    fn take_while(&mut self, keep: impl Fn(u8) -> bool) -> Token<'a> {
        self.take(self.text.bytes().position(|byte| !keep(byte)).unwrap_or(self.text.len()))
    }

    fn eat(&mut self, prefix: &str) -> bool {
        let found = self.text.starts_with(prefix);
        if found {
            self.take(prefix.len());
        }
        found
    }

    /// Whether anything is left afterwards.
    fn skip_blanks(&mut self) -> bool {
        self.take_while(|byte| BLANKS.contains(&byte.into()));
        !self.text.is_empty()
    }

    fn word(&mut self) -> Token<'a> {
        self.take_while(|byte| !BLANKS.contains(&byte.into()))
    }

    /// The name in `%name`.
    pub fn reference(self) -> Option<&'a str> {
        self.text.strip_prefix('%').filter(|name| !name.is_empty() && name.bytes().all(is_name_byte))
    }

    fn is_integer(self) -> bool {
        let digits = self.text.strip_prefix('-').unwrap_or(self.text);
        !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
    }

    pub fn integer(self) -> Result<i32> {
        require!(self.is_integer(), self.at, "expected an integer, found {self}");
        self.text.parse().map_err(|_| self.at.invalid(format!("{self} does not fit in i32")))
    }

    /// An integer no less than `least`; `what` names it in the error.
    pub fn at_least(self, least: u32, what: &str) -> Result<u32> {
        let value = u32::try_from(self.integer()?).ok().filter(|&value| value >= least);
        value.ok_or_else(|| self.at.invalid(format!("{what} must be at least {least}, but is {}", self.text)))
    }

    pub fn literal(self) -> Result<Literal> {
        if self.is_integer() {
            return self.integer().map(Literal::from);
        }
        if let Ok(truth) = self.text.parse::<bool>() {
            return Ok(truth.into());
        }
        // Rust's grammar is the format's, but for a leading `+` and further spellings of infinity and NaN.
        let unsigned = self.text.strip_prefix('-').unwrap_or(self.text);
        let plain = unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.');
        match self.text.parse::<f64>() {
            Ok(_) if self.text == "nan" => Ok(f32::NAN.into()),
            Ok(value) if plain || unsigned == "inf" => Ok((value as f32).into()),
            _ => Err(self.at.invalid(format!("{self} is not a literal like 7, -0.5, 1e9, inf, nan or true"))),
        }
    }

    pub fn dtype(self) -> Result<Dtype> {
        self.text.parse().map_err(|_| self.at.invalid(format!("{self} is not a dtype: use bool, i32 or f32")))
    }

    /// The items of a list.
    pub fn items(mut self) -> Result<impl Iterator<Item = Token<'a>>> {
        require!(self.eat("["), self.at, "expected a list like [2 3], found {self}");
        let mut rest = self.take(self.text.len() - 1);
        Ok(std::iter::from_fn(move || rest.skip_blanks().then(|| rest.word())))
    }
}

/// Quotes the token for a message: on one line, not too long, with invisible characters spelled out.
impl fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = &self.text[..self.text.floor_char_boundary(40)];
        write!(f, "`{}{}`", shown.escape_default(), if shown.len() < self.text.len() { "..." } else { "" })
    }
}
