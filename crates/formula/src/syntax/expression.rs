//! Expressions, by precedence climbing.

use miniptx_ir::Span;

use super::ast::{Comparison, ExprId, ExprKind, Operator, Precedence, StmtKind, Unary};
use super::import::library_named;
use super::lexer::{Kind, too_deep};
use super::literal::{number, string};
use super::parser::Parser;
use crate::MAX_NESTING;
use crate::diagnostic::{Code, Diagnostic, Result};

impl Parser<'_> {
    pub fn expression(&mut self) -> Result<ExprId> {
        let start = self.token().span;
        if self.kind() == Kind::Lambda {
            return self.chained(Self::lambda);
        }
        let then = self.tighter_than(Precedence::Conditional)?;
        if self.kind() != Kind::If {
            return Ok(then);
        }
        let mark = self.advance();
        let condition = self.tighter_than(Precedence::Conditional)?;
        self.expect(Kind::Else, "`else`")?;
        let otherwise = self.chained(Self::expression)?;
        Ok(self.push_marked(ExprKind::Conditional { then, condition, otherwise }, self.since(start), mark))
    }

    /// Parses one level deeper where there is no bracket for the lexer to count.
    pub fn chained(&mut self, parse: impl FnOnce(&mut Self) -> Result<ExprId>) -> Result<ExprId> {
        self.chained += 1;
        if self.chained > MAX_NESTING {
            return Err(too_deep(self.token().span));
        }
        self.stack.enter(self.token().span)?;
        let id = parse(self)?;
        self.stack.leave();
        self.chained -= 1;
        Ok(id)
    }

    /// An expression whose outermost operators all bind more tightly than `floor`.
    pub fn tighter_than(&mut self, floor: Precedence) -> Result<ExprId> {
        let start = self.token().span;
        self.stack.enter(start)?;
        let mut left = self.unary(floor)?;
        while let Some(operator) = self.operator()
            && operator.precedence() > floor
        {
            if operator.precedence() == Precedence::Comparison {
                left = self.comparisons(left, start)?;
                continue;
            }
            let mark = self.advance();
            let right = match operator {
                Operator::Power => self.chained(|parser| parser.tighter_than(Precedence::Sign))?,
                _ => self.tighter_than(operator.precedence())?,
            };
            left = self.push_marked(ExprKind::Binary(operator, left, right), self.since(start), mark);
        }
        self.stack.leave();
        Ok(left)
    }

    /// The binary operator that starts here.
    fn operator(&self) -> Option<Operator> {
        match self.kind() {
            Kind::Operator(Operator::Is) if self.kind_after() == Kind::Not => Some(Operator::IsNot),
            Kind::Operator(operator) => Some(operator),
            Kind::In => Some(Operator::In),
            Kind::Not if self.kind_after() == Kind::In => Some(Operator::NotIn),
            _ => None,
        }
    }

    fn comparisons(&mut self, first: ExprId, start: Span) -> Result<ExprId> {
        let mut rest = Vec::new();
        while let Some(operator) = self.operator()
            && operator.precedence() == Precedence::Comparison
        {
            let mark = self.advance();
            if matches!(operator, Operator::IsNot | Operator::NotIn) {
                self.advance();
            }
            let operand_start = self.token().span.start;
            let right = self.tighter_than(Precedence::Comparison)?;
            if self.operator().is_some_and(|next| next.precedence() == Precedence::Comparison) {
                self.refuse_missing_parentheses(right, operand_start)?;
            }
            rest.push(Comparison { operator, mark, right });
        }
        let mark = rest[0].mark;
        let kind = match rest[..] {
            [Comparison { operator, right, .. }] => ExprKind::Binary(operator, first, right),
            _ => ExprKind::Compare(first, rest.into()),
        };
        Ok(self.push_marked(kind, self.since(start), mark))
    }

    /// `x > 0 & x < 5` is a chain around `0 & x`, which nobody means. The chain's `middle` was read from `start`.
    fn refuse_missing_parentheses(&self, middle: ExprId, start: u32) -> Result<()> {
        match self.ast[middle].kind {
            ExprKind::Binary(operator @ (Operator::BitAnd | Operator::BitOr), left, _)
                if self.ast[middle].span.start == start && matches!(self.ast[left].kind, ExprKind::Integer(_)) =>
            {
                let message = format!("this `{operator}` binds more tightly than the comparisons around it");
                let mend =
                    format!("write `(a > 0) {operator} (b > 0)`, or if that is meant, `a > (0 {operator} b) > 0`");
                Err(Diagnostic::new(Code::Ambiguous, self.ast[middle].mark, message).with_mend(mend))
            }
            _ => Ok(()),
        }
    }

    fn unary(&mut self, floor: Precedence) -> Result<ExprId> {
        let (operator, precedence) = match self.kind() {
            Kind::Operator(Operator::Subtract) => (Unary::Negate, Precedence::Sign),
            Kind::Operator(Operator::Add) => (Unary::Plus, Precedence::Sign),
            Kind::Tilde => (Unary::Invert, Precedence::Sign),
            Kind::Not if floor <= Precedence::Not => (Unary::Not, Precedence::Not),
            Kind::Not => return Err(self.expected("a value").with_mend("put `not ...` in parentheses")),
            _ => return self.postfix(),
        };
        let mark = self.advance();
        let operand = self.chained(|parser| parser.tighter_than(precedence))?;
        Ok(self.push_marked(ExprKind::Unary(operator, operand), self.since(mark), mark))
    }

    /// An atom and the calls, subscripts and attributes after it.
    fn postfix(&mut self) -> Result<ExprId> {
        let start = self.token().span;
        let mut value = self.atom()?;
        let mut links = 0;
        loop {
            let opening = self.token().span;
            let (kind, mark) = match self.kind() {
                Kind::OpenParen => (ExprKind::Call(value, self.arguments(value)?), self.since(self.ast[value].mark)),
                Kind::OpenBracket => {
                    self.advance();
                    let index = self.tuple_of(Self::slice_or_expression)?;
                    self.expect(Kind::CloseBracket, "`]`")?;
                    (ExprKind::Subscript(value, index), self.since(opening))
                }
                Kind::Dot => {
                    self.advance();
                    let (name, span) = self.name()?;
                    (ExprKind::Attribute(value, name), span)
                }
                _ => return Ok(value),
            };
            links += 1;
            if links > MAX_NESTING {
                return Err(too_deep(mark));
            }
            value = self.push_marked(kind, self.since(start), mark);
        }
    }

    fn slice_or_expression(&mut self) -> Result<ExprId> {
        let start = self.token().span;
        let mut bounds = [None; 3];
        if self.kind() != Kind::Colon {
            let first = self.expression()?;
            if self.kind() != Kind::Colon {
                return Ok(first);
            }
            bounds[0] = Some(first);
        }
        for bound in &mut bounds[1..] {
            if self.eat(Kind::Colon) && !self.at_end_of_item() {
                *bound = Some(self.expression()?);
            }
        }
        Ok(self.push(ExprKind::Slice(bounds), self.since(start)))
    }

    fn atom(&mut self) -> Result<ExprId> {
        let start = self.token().span;
        let kind = match self.kind() {
            Kind::Name => return self.variable(),
            Kind::OpenParen if self.kind_after() != Kind::CloseParen => return self.parenthesized(),
            Kind::OpenParen => {
                self.advance();
                ExprKind::Tuple(Box::default())
            }
            Kind::OpenBracket => self.list()?,
            Kind::Number => number(self.text(), start)?,
            Kind::String => ExprKind::String(string(self.text())),
            Kind::True => ExprKind::Bool(true),
            Kind::False => ExprKind::Bool(false),
            Kind::None => ExprKind::None,
            Kind::Ellipsis => ExprKind::Ellipsis,
            _ => return Err(self.expected("a value")),
        };
        self.advance();
        Ok(self.push(kind, self.since(start)))
    }

    fn variable(&mut self) -> Result<ExprId> {
        if let Some(library) = library_named(self.text())
            && self.kind_after() == Kind::Dot
        {
            let start = self.advance();
            let path = self.submodules()?;
            self.advance();
            let name = self.member(path)?.0;
            return Ok(self.push(ExprKind::Library(library, name), self.since(start)));
        }
        let (name, span) = self.name()?;
        self.ast.names[name.0 as usize].reads.get_or_insert(span).end = span.end;
        Ok(self.push(ExprKind::Name(name), span))
    }

    fn lambda(&mut self) -> Result<ExprId> {
        let start = self.advance();
        if !matches!(self.kind(), Kind::Name | Kind::Colon) && self.kind_after() != Kind::Comma {
            return Err(self.expected("the parameters of a function"));
        }
        let parameters = self.parameters(Kind::Colon)?;
        let function = self.function(start, parameters, None, |parser| {
            let value = parser.expression()?;
            let binds = parser.scope.bindings.len();
            Ok([parser.push_statement(StmtKind::Return(Some(value)), parser.ast[value].span, binds)].into())
        })?;
        Ok(self.push_marked(ExprKind::Lambda(function), self.since(start), start))
    }
}
