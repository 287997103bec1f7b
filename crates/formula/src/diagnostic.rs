//! Errors with a stable code, a place in the source and a likely mend.

use std::fmt;
use std::ops::Deref;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use miniptx_ir::Span;

pub(crate) type Result<T> = std::result::Result<T, Diagnostic>;

/// Every kind of error in a formula, and of trap. The names are stable, and `docs/errors.md` explains each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Code {
    BadCharacter,
    BadNumber,
    Syntax,
    Indentation,
    Unsupported,
    NoResult,
    UnusedValue,
    TooLong,
    TooDeep,
    TooLarge,
    UnknownFunction,
    UnknownAttribute,
    UnknownEntry,
    UnboundName,
    MissingInput,
    Arguments,
    Type,
    Ambiguous,
    Overflow,
    Shape,
    Axis,
    Index,
    Rank,
    NotConstant,
    Recursion,
    Branches,
    Loop,
    Annotation,
    Out,
    DivisionByZero,
    NegativePower,
    NegativeShift,
    MaxSteps,
    Assert,
}

/// An error at a place in some source text. It is one pointer wide, so results that carry it stay small.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Diagnostic(Box<Details>);

/// What a [`Diagnostic`] says.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Details {
    /// A [`Code`], or the code of whichever other stage made the diagnostic.
    pub code: String,
    pub span: Span,
    pub message: String,
    pub mend: Option<String>,
}

impl Deref for Diagnostic {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl Diagnostic {
    #[cold]
    pub fn new(code: impl ToString, span: Span, message: impl Into<String>) -> Self {
        Self(Box::new(Details { code: code.to_string(), span, message: message.into(), mend: None }))
    }

    #[must_use]
    pub fn with_mend(mut self, mend: impl Into<String>) -> Self {
        self.0.mend = Some(mend.into());
        self
    }

    #[must_use]
    pub(crate) fn moved_to(mut self, span: Span) -> Self {
        self.0.span = span;
        self
    }

    /// Suggests the candidate that `name` is most likely a misspelling of, if there is one.
    #[must_use]
    pub fn with_suggestion<'a>(self, name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Self {
        let name = name.to_lowercase();
        let slack = (name.chars().count() / 3).max(1);
        let nearest = candidates
            .into_iter()
            .filter(|candidate| candidate.len().abs_diff(name.len()) <= slack && candidate.len() <= 64)
            .map(|candidate| {
                let distance = strsim::osa_distance(&name, &candidate.to_lowercase());
                (distance, !candidate.starts_with(&name), candidate)
            })
            .min();
        match nearest {
            Some((distance, _, candidate)) if distance <= slack && distance < name.len() => {
                self.with_mend(format!("did you mean `{candidate}`?"))
            }
            _ => self,
        }
    }

    pub fn is(&self, code: Code) -> bool {
        self.code == <&str>::from(code)
    }

    /// The message and its code on one line, then the [`excerpt`](Self::excerpt).
    pub fn render(&self, source: &str, file: &str) -> String {
        format!("{self}\n{}", self.excerpt(source, file))
    }

    /// `FILE:LINE:COL`, the source line with the place marked, and the mend.
    pub fn excerpt(&self, source: &str, file: &str) -> String {
        let place = Place::find(source, self.span);
        let snippet = Snippet::source(place.text)
            .path(file)
            .line_start(place.line)
            .annotation(AnnotationKind::Primary.span(place.marked));
        let mend = self.mend.as_deref().map(|mend| Level::HELP.message(mend));
        Renderer::plain().render(&[Group::with_level(Level::ERROR).element(snippet).elements(mend)])
    }

    /// The line and the column, in characters, both counted from 1.
    pub fn line_and_column(&self, source: &str) -> (usize, usize) {
        let place = Place::find(source, self.span);
        (place.line, place.text[..place.marked.start].chars().count() + 1)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} [{}]", self.message, self.code)
    }
}

impl std::error::Error for Diagnostic {}

/// The line on which a span starts.
struct Place<'a> {
    line: usize,
    text: &'a str,
    marked: std::ops::Range<usize>,
}

impl<'a> Place<'a> {
    fn find(source: &'a str, span: Span) -> Self {
        let start = source.floor_char_boundary(span.start as usize);
        let before = &source[..start];
        let line = 1 + before.matches(['\n', '\r']).count() - before.matches("\r\n").count();
        let byte_order_mark = before.len() - before.trim_start_matches('\u{feff}').len();
        let first = before.rfind(['\n', '\r']).map_or(byte_order_mark, |at| at + 1);
        let last = source[start..].find(['\n', '\r']).map_or(source.len(), |at| start + at);
        let end = source.floor_char_boundary(span.end as usize).clamp(start, last);
        Self { line, text: &source[first..last], marked: start - first..end - first }
    }
}
