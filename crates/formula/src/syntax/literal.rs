//! The values of number and string literals.

use miniptx_ir::Span;
use num_bigint::BigInt;

use super::ast::ExprKind;
use super::parser::unsupported;
use crate::MAX_INTEGER_BITS;
use crate::diagnostic::{Code, Diagnostic, Result};
use crate::value::too_many_bits;

pub(super) fn number(text: &str, span: Span) -> Result<ExprKind> {
    let radix = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => 16,
        [b'0', b'o' | b'O', ..] => 8,
        [b'0', b'b' | b'B', ..] => 2,
        _ => 10,
    };
    let body = if radix == 10 { text } else { text[2..].strip_prefix('_').unwrap_or(&text[2..]) };
    let is_digit = |c: char| c.is_digit(radix);
    let grouped_well =
        body.match_indices('_').all(|(at, _)| body[..at].ends_with(is_digit) && body[at + 1..].starts_with(is_digit));
    let digits = body.replace('_', "");
    let bad = || Diagnostic::new(Code::BadNumber, span, format!("`{}` is not a number", &text[..text.len().min(40)]));
    if !grouped_well {
        return Err(bad().with_mend("an underscore goes between two digits"));
    }
    if !digits.chars().all(is_digit) {
        return digits.parse().ok().filter(|_| radix == 10).map(ExprKind::Float).ok_or_else(|| {
            let (factor, name) =
                text.split_at((1..text.len().min(40)).rfind(|&end| text[..end].parse::<f64>().is_ok()).unwrap_or(0));
            match name {
                "j" | "J" => unsupported(span, "complex numbers", "keep the real and imaginary parts apart"),
                _ if radix == 10 && name.len() < 40 && name.starts_with(char::is_alphabetic) => {
                    bad().with_mend(format!("to multiply, write `{factor}*{name}`"))
                }
                _ => bad(),
            }
        });
    }
    if radix == 10 && digits.starts_with('0') && digits.contains(|c| c != '0') {
        return Err(bad().with_mend("drop the leading zeros, or start an octal number with `0o`"));
    }
    if digits.len() as u64 * u64::from(radix.ilog2()) > MAX_INTEGER_BITS {
        return Err(too_many_bits(span));
    }
    BigInt::parse_bytes(digits.as_bytes(), radix).map(ExprKind::Integer).ok_or_else(bad)
}

/// The text of a string literal. Strings are only ever messages and names, so a backslash just quotes.
pub(super) fn string(literal: &str) -> Box<str> {
    let quoted = literal.trim_start_matches(['r', 'R']);
    let quotes = if quoted.starts_with("'''") || quoted.starts_with("\"\"\"") { 3 } else { 1 };
    let body = &quoted[quotes..quoted.len() - quotes];
    if quoted.len() < literal.len() {
        return body.into();
    }
    let mut text = String::with_capacity(body.len());
    let mut characters = body.chars().peekable();
    while let Some(c) = characters.next() {
        text.push(characters.next_if(|next| c == '\\' && matches!(next, '\\' | '"' | '\'')).unwrap_or(c));
    }
    text.into()
}
