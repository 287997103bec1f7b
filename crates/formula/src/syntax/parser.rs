//! The parser's state, and the steps that statements and expressions share.

use miniptx_ir::Span;
use rustc_hash::FxHashMap;

use super::ast::{Ast, Expr, ExprId, ExprKind, Name, Symbol};
use super::lexer::{Kind, Token, text_at, tokenize};
use crate::diagnostic::{Code, Diagnostic, Result};
use crate::stack::{Stack, with_room};

pub(crate) fn parse(source: &str) -> Result<Ast> {
    let tokens = tokenize(source)?;
    with_room(|stack| {
        let mut parser = Parser {
            source,
            tokens: &tokens,
            next: 0,
            ast: Ast { expressions: Vec::with_capacity(tokens.len()), ..Ast::default() },
            symbols: FxHashMap::default(),
            scope: Scope::default(),
            chained: 0,
            stack,
        };
        parser.ast.top = parser.statements_until(Kind::End)?;
        Ok(Ast { top_bindings: parser.scope.bindings, ..parser.ast })
    })
}

pub(super) struct Parser<'a> {
    pub source: &'a str,
    tokens: &'a [Token],
    next: usize,
    pub ast: Ast,
    symbols: FxHashMap<&'a str, Symbol>,
    pub scope: Scope,
    /// Levels of nesting that have no bracket, as in `---x`.
    pub chained: usize,
    pub stack: Stack,
}

/// The top level, or the function being parsed.
#[derive(Default)]
pub(super) struct Scope {
    pub bindings: Vec<Symbol>,
    pub in_function: bool,
    pub in_loop: bool,
}

impl<'a> Parser<'a> {
    pub fn token(&self) -> Token {
        self.tokens[self.next]
    }

    pub fn kind(&self) -> Kind {
        self.token().kind
    }

    pub fn token_after(&self) -> Token {
        *self.tokens.get(self.next + 1).unwrap_or(&self.tokens[self.next])
    }

    pub fn kind_after(&self) -> Kind {
        self.token_after().kind
    }

    pub fn text(&self) -> &'a str {
        text_at(self.source, self.token().span)
    }

    pub fn advance(&mut self) -> Span {
        let span = self.token().span;
        self.next = (self.next + 1).min(self.tokens.len() - 1);
        span
    }

    pub fn eat(&mut self, kind: Kind) -> bool {
        let found = self.kind() == kind;
        if found {
            self.advance();
        }
        found
    }

    pub fn expect(&mut self, kind: Kind, what: &str) -> Result<Span> {
        if self.kind() == kind { Ok(self.advance()) } else { Err(self.expected(what)) }
    }

    /// From the start of `first` to the end of the last token read.
    pub fn since(&self, first: Span) -> Span {
        Span { start: first.start, end: self.tokens[self.next - 1].span.end }
    }

    pub fn name(&mut self) -> Result<(Symbol, Span)> {
        let quotes = u32::from(self.text().starts_with('`'));
        let span = self.expect(Kind::Name, "a name")?;
        let spelling = Span { start: span.start + quotes, end: span.end - quotes };
        let symbol = *self.symbols.entry(text_at(self.source, spelling)).or_insert_with(|| {
            self.ast.names.push(Name { spelling, reads: None });
            Symbol(self.ast.names.len() as u32 - 1)
        });
        Ok((symbol, span))
    }

    pub fn spelling(&self, name: Symbol) -> &'a str {
        text_at(self.source, self.ast[name].spelling)
    }

    pub fn push(&mut self, kind: ExprKind, span: Span) -> ExprId {
        self.push_marked(kind, span, span)
    }

    pub fn push_marked(&mut self, kind: ExprKind, span: Span, mark: Span) -> ExprId {
        self.ast.expressions.push(Expr { kind, span, mark });
        ExprId(self.ast.expressions.len() as u32 - 1)
    }

    /// The error for an unexpected token, with the mend that the token makes likely.
    pub fn expected(&self, what: &str) -> Diagnostic {
        let Token { kind, span } = self.token();
        let text = self.text();
        let found = match kind {
            Kind::Newline => "the end of the line".into(),
            Kind::End => "the end of the formula".into(),
            Kind::Dedent => "the end of the block".into(),
            Kind::Indent => {
                return Diagnostic::new(Code::Indentation, span, "this line is indented, but opens no block")
                    .with_mend("to continue the line before it, put both inside parentheses");
            }
            Kind::String => "a string".into(),
            _ => format!("`{}`", &text[..text.floor_char_boundary(40)]),
        };
        let error = Diagnostic::new(Code::Syntax, span, format!("expected {what}, found {found}"));
        let previous = self.next.checked_sub(1).map(|at| self.tokens[at]);
        let after_value = previous.is_some_and(|token| {
            matches!(token.kind, Kind::Name | Kind::Number | Kind::CloseParen | Kind::CloseBracket)
        });
        let is_word = kind != Kind::Name && text.bytes().all(|byte| byte.is_ascii_alphabetic()) && !text.is_empty();
        let mend = match (previous.map_or("", |token| text_at(self.source, token.span)), text) {
            ("&", "&") => "write `&` or `and`".into(),
            ("|", "|") => "write `|` or `or`".into(),
            ("<", ">") => "write `!=`".into(),
            ("lambda", _) => "a value named lambda goes in backticks: `lambda`".into(),
            (_, ":") | (":", "=") if text == "=" || self.kind_after() == Kind::Assign => {
                "bind a name with `=`, in a statement of its own".into()
            }
            (_, "then") => "write `a if condition else b`".into(),
            (_, "=") => "compare with `==`".into(),
            (_, "for") if after_value => "put a comprehension in brackets".into(),
            _ if is_word && !after_value => format!("a value named {text} goes in backticks: `{text}`"),
            _ if after_value && matches!(kind, Kind::Name | Kind::Number) => {
                "an operator is missing; a name with spaces goes in backticks".into()
            }
            _ => return error,
        };
        error.with_mend(mend)
    }
}

pub(super) fn unsupported(span: Span, what: &str, mend: &str) -> Diagnostic {
    Diagnostic::new(Code::Unsupported, span, format!("formulas have no {what}")).with_mend(mend)
}
