//! What commas separate: tuples, lists and arguments, and the comprehensions that stand for them.

use super::ast::{Argument, Clause, ClauseId, ExprId, ExprKind, Library, Operator, Precedence};
use super::lexer::Kind;
use super::parser::{Parser, unsupported};
use crate::diagnostic::{Code, Diagnostic, Result};
use crate::library;
use crate::types::named_type;

type Parse<'a> = fn(&mut Parser<'a>) -> Result<ExprId>;

impl<'a> Parser<'a> {
    /// One item, or a tuple of several without parentheses.
    pub fn tuple_of(&mut self, item: Parse<'a>) -> Result<ExprId> {
        let start = self.token().span;
        let first = self.maybe_starred(item)?;
        if self.kind() != Kind::Comma {
            return self.unstarred(first);
        }
        let mut items = vec![first];
        while self.eat(Kind::Comma) && (self.kind() == Kind::Colon || !self.at_end_of_item()) {
            items.push(self.maybe_starred(item)?);
        }
        Ok(self.push(ExprKind::Tuple(items.into()), self.since(start)))
    }

    pub fn at_end_of_item(&self) -> bool {
        use Kind::*;
        matches!(self.kind(), Comma | Colon | CloseParen | CloseBracket | Newline | Semicolon | Assign | In)
    }

    fn maybe_starred(&mut self, item: Parse<'a>) -> Result<ExprId> {
        if self.kind() != Kind::Operator(Operator::Multiply) {
            return item(self);
        }
        let star = self.advance();
        let items = self.tighter_than(Precedence::Comparison)?;
        Ok(self.push_marked(ExprKind::Starred(items), self.since(star), star))
    }

    fn unstarred(&self, item: ExprId) -> Result<ExprId> {
        match self.ast[item].kind {
            ExprKind::Starred(_) => {
                Err(Diagnostic::new(Code::Syntax, self.ast[item].mark, "expected a value, found `*`"))
            }
            _ => Ok(item),
        }
    }

    /// The names after a `for`, its `in`, and what they go through.
    pub fn for_header(&mut self, iterable: Parse<'a>) -> Result<(ExprId, ExprId)> {
        self.advance();
        let target = self.tuple_of(|parser| parser.tighter_than(Precedence::Comparison))?;
        self.expect(Kind::In, "`in`")?;
        Ok((target, iterable(self)?))
    }

    /// The clauses of a comprehension, after its `element`.
    fn clauses(&mut self, element: ExprId) -> Result<ClauseId> {
        let operand: Parse<'a> = |parser| parser.tighter_than(Precedence::Conditional);
        let mut element = self.unstarred(element)?;
        let (target, iterable) = self.for_header(operand)?;
        let (bindings, mut filters) = (self.names_in(target)?, Vec::new());
        while self.eat(Kind::If) {
            filters.push(operand(self)?);
        }
        if self.kind() == Kind::For {
            element = self.chained(|parser| {
                let start = parser.token().span;
                let inner = parser.clauses(element)?;
                let inner = parser.push(ExprKind::Comprehension(inner), parser.since(start));
                Ok(parser.push(ExprKind::Starred(inner), parser.since(start)))
            })?;
        }
        self.ast.clauses.push(Clause { target, iterable, filters: filters.into(), element, bindings });
        Ok(ClauseId(self.ast.clauses.len() as u32 - 1))
    }

    /// `element`, or the generator that it starts.
    fn maybe_generator(&mut self, element: ExprId) -> Result<ExprId> {
        if self.kind() != Kind::For {
            return Ok(element);
        }
        let clause = self.clauses(element)?;
        Ok(self.push(ExprKind::Generator(clause), self.since(self.ast[element].span)))
    }

    pub fn parenthesized(&mut self) -> Result<ExprId> {
        self.advance();
        let inner = self.tuple_of(Self::expression)?;
        let inner = self.maybe_generator(inner)?;
        self.expect(Kind::CloseParen, "`)`")?;
        Ok(inner)
    }

    /// A list or its comprehension, up to its closing bracket.
    pub fn list(&mut self) -> Result<ExprKind> {
        let mut items = Vec::new();
        self.advance();
        while self.kind() != Kind::CloseBracket {
            items.push(self.maybe_starred(Self::expression)?);
            if let (&[element], Kind::For) = (&items[..], self.kind()) {
                let clause = self.clauses(element)?;
                let is_closed = self.kind() == Kind::CloseBracket;
                return if is_closed { Ok(ExprKind::Comprehension(clause)) } else { Err(self.expected("`]`")) };
            }
            if self.kind() != Kind::CloseBracket {
                self.expect(Kind::Comma, "`,` or `]`")?;
            }
        }
        Ok(ExprKind::List(items.into()))
    }

    pub fn arguments(&mut self, callee: ExprId) -> Result<Box<[Argument]>> {
        let mut arguments: Vec<Argument> = Vec::new();
        self.advance();
        while !self.eat(Kind::CloseParen) {
            let span = self.token().span;
            if self.kind() == Kind::Operator(Operator::Power) {
                return Err(unsupported(span, "dictionaries of arguments", "write each keyword out"));
            }
            let argument = if self.kind_after() == Kind::Assign {
                let keyword = Some(self.name()?.0);
                self.advance();
                Argument { keyword, value: self.expression()? }
            } else if arguments.last().is_some_and(|last| last.keyword.is_some()) {
                return Err(Diagnostic::new(Code::Syntax, span, "a positional argument follows a keyword argument"));
            } else {
                let value = self.maybe_starred(Self::expression)?;
                Argument { keyword: None, value: self.maybe_generator(value)? }
            };
            self.recognize_type(callee, arguments.len(), &argument);
            arguments.push(argument);
            if self.kind() != Kind::CloseParen {
                self.expect(Kind::Comma, "`,` or `)`")?;
            }
        }
        Ok(arguments.into())
    }

    /// Where a `dtype` is wanted, a name such as `f32` is the type rather than an input.
    fn recognize_type(&mut self, callee: ExprId, position: usize, argument: &Argument) {
        let ExprKind::Name(name) = self.ast[argument.value].kind else { return };
        if named_type(self.spelling(name)).is_none() {
            return;
        }
        let parameter = match (argument.keyword, &self.ast[callee].kind) {
            (Some(keyword), _) => Some(self.spelling(keyword)),
            (_, &(ExprKind::Name(callee) | ExprKind::Library(_, callee))) => {
                library::parameter_name(self.spelling(callee), position)
            }
            (_, &ExprKind::Attribute(_, method)) => library::parameter_name(self.spelling(method), position + 1),
            _ => None,
        };
        if parameter == Some("dtype") {
            self.ast.expressions[argument.value.0 as usize].kind = ExprKind::Library(Library::NumPy, name);
        }
    }
}
