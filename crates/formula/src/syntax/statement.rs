//! Statements.

use miniptx_ir::Span;
use smallvec::SmallVec;

use super::ast::{Block, ExprId, ExprKind, Stmt, StmtId, StmtKind, Symbol};
use super::lexer::{Kind, text_at};
use super::literal::string;
use super::parser::{Parser, unsupported};
use crate::diagnostic::{Code, Diagnostic, Result};

impl Parser<'_> {
    pub fn statements_until(&mut self, end: Kind) -> Result<Block> {
        let mut block = Vec::new();
        while !self.eat(end) {
            self.skip_decorators()?;
            let (start, binds) = (self.token().span, self.scope.bindings.len());
            let kind = match self.kind() {
                Kind::If => self.if_statement()?,
                Kind::For => self.for_statement()?,
                Kind::While => self.while_statement()?,
                Kind::Class => self.class()?,
                Kind::Def => {
                    let (name, function) = self.def()?;
                    self.scope.bindings.push(name);
                    StmtKind::Def(name, function)
                }
                _ => {
                    self.line(&mut block)?;
                    continue;
                }
            };
            block.push(self.push_statement(kind, self.since(start), binds));
        }
        Ok(block.into())
    }

    /// Adds a statement that made the scope's bindings from `binds` on.
    pub fn push_statement(&mut self, kind: StmtKind, span: Span, binds: usize) -> StmtId {
        self.ast.statements.push(Stmt { kind, span, binds: binds..self.scope.bindings.len() });
        StmtId(self.ast.statements.len() as u32 - 1)
    }

    /// A colon and the statements that it governs.
    pub fn block(&mut self) -> Result<Block> {
        let colon = self.expect(Kind::Colon, "`:`")?;
        if !self.eat(Kind::Newline) {
            let mut block = Vec::new();
            self.line(&mut block)?;
            return Ok(block.into());
        }
        if !self.eat(Kind::Indent) {
            return Err(Diagnostic::new(Code::Indentation, colon, "an indented block must follow this `:`"));
        }
        self.stack.enter(colon)?;
        let block = self.statements_until(Kind::Dedent)?;
        self.stack.leave();
        Ok(block)
    }

    /// Simple statements, separated by semicolons.
    fn line(&mut self, block: &mut Vec<StmtId>) -> Result<()> {
        loop {
            let (start, binds) = (self.token().span, self.scope.bindings.len());
            if let Some(kind) = self.simple_statement()? {
                block.push(self.push_statement(kind, self.since(start), binds));
            }
            if !self.eat(Kind::Semicolon) || self.kind() == Kind::Newline {
                return self.expect(Kind::Newline, "an operator or the end of the line").map(drop);
            }
        }
    }

    /// `None` for a statement that does nothing.
    fn simple_statement(&mut self) -> Result<Option<StmtKind>> {
        let misplaced = |parser: &Self, place| {
            let word = parser.text();
            Diagnostic::new(Code::Syntax, parser.token().span, format!("`{word}` is outside any {place}"))
        };
        Ok(Some(match self.kind() {
            Kind::Pass | Kind::String if matches!(self.kind_after(), Kind::Newline | Kind::Semicolon) => {
                self.advance();
                return Ok(None);
            }
            Kind::Import if self.kind_after() == Kind::Name => return self.import().map(|()| None),
            Kind::From if self.kind_after() == Kind::Name => self.import_from()?,
            Kind::Reserved if self.kind_after() == Kind::Name || self.kind_after() == Kind::Colon => {
                let mend = match self.text() {
                    "raise" | "try" | "except" => "to stop on a bad value, write `assert condition, \"why\"`",
                    "global" | "nonlocal" | "yield" => "`return` the value",
                    _ => "leave it out",
                };
                return Err(unsupported(self.token().span, &format!("`{}`", self.text()), mend));
            }
            Kind::Return if !self.scope.in_function => {
                return Err(misplaced(self, "function").with_mend("a formula's result is its last expression"));
            }
            Kind::Break | Kind::Continue if !self.scope.in_loop => return Err(misplaced(self, "loop")),
            Kind::Return => {
                self.advance();
                StmtKind::Return(if self.at_end_of_item() { None } else { Some(self.tuple_of(Self::expression)?) })
            }
            kind @ (Kind::Break | Kind::Continue) => {
                self.advance();
                if kind == Kind::Break { StmtKind::Break } else { StmtKind::Continue }
            }
            Kind::Assert => {
                self.advance();
                let condition = self.expression()?;
                let message = self.eat(Kind::Comma).then(|| self.expect(Kind::String, "a plain string")).transpose()?;
                StmtKind::Assert(condition, message.map(|span| string(text_at(self.source, span))))
            }
            _ => self.assignment_or_expression()?,
        }))
    }

    fn assignment_or_expression(&mut self) -> Result<StmtKind> {
        let start = self.token().span;
        let mut value = self.tuple_of(Self::expression)?;
        if let Kind::Update(operator) = self.kind() {
            if matches!(self.ast[value].kind, ExprKind::Tuple(_) | ExprKind::List(_)) {
                return Err(Diagnostic::new(Code::Syntax, self.ast[value].span, "only a single name can be updated"));
            }
            self.bind(value)?;
            let mark = self.advance();
            let operand = self.tuple_of(Self::expression)?;
            let updated = self.push_marked(ExprKind::Binary(operator, value, operand), self.since(start), mark);
            return Ok(StmtKind::Assign(SmallVec::from([value]), updated));
        }
        // As in Python, a variable's annotation is a comment.
        if matches!(self.ast[value].kind, ExprKind::Name(_)) && self.eat(Kind::Colon) {
            self.expression()?;
            if self.kind() != Kind::Assign {
                return Err(self.expected("`=`"));
            }
        }
        let mut targets = SmallVec::new();
        while self.eat(Kind::Assign) {
            self.bind(value)?;
            targets.push(value);
            value = self.tuple_of(Self::expression)?;
        }
        Ok(if targets.is_empty() { StmtKind::Expression(value) } else { StmtKind::Assign(targets, value) })
    }

    fn bind(&mut self, target: ExprId) -> Result<()> {
        let names = self.names_in(target)?;
        self.scope.bindings.extend(names);
        Ok(())
    }

    /// The names in an assignment's target.
    pub fn names_in(&self, target: ExprId) -> Result<Vec<Symbol>> {
        let (mut names, mut pending) = (Vec::new(), SmallVec::<_, 1>::inline([target]));
        while let Some(target) = pending.pop() {
            let span = self.ast[target].span;
            match &self.ast[target].kind {
                ExprKind::Name(name) => names.push(*name),
                ExprKind::Tuple(items) | ExprKind::List(items) => pending.extend(items.iter().rev().copied()),
                ExprKind::Starred(rest) => pending.push(*rest),
                ExprKind::Subscript(..) => {
                    let mend = "make a new array, as in `x = where(mask, 0, x)`, or with `pad` or `concatenate`";
                    return Err(unsupported(span, "assignment to part of an array", mend));
                }
                ExprKind::Attribute(..) => {
                    return Err(unsupported(span, "assignment to an attribute", "make a new record with `_replace`"));
                }
                _ => {
                    let error = Diagnostic::new(Code::Syntax, span, "only names can be assigned to");
                    return Err(error.with_mend("compare with `==`; define a function with `def`"));
                }
            }
        }
        Ok(names)
    }

    fn if_statement(&mut self) -> Result<StmtKind> {
        let mut arms = Vec::new();
        while arms.is_empty() || self.kind() == Kind::Elif {
            self.advance();
            arms.push((self.expression()?, self.block()?));
        }
        let otherwise = if self.eat(Kind::Else) { self.block()? } else { Block::default() };
        Ok(StmtKind::If(arms.into(), otherwise))
    }

    fn for_statement(&mut self) -> Result<StmtKind> {
        let (target, iterable) = self.for_header(|parser| parser.tuple_of(Self::expression))?;
        self.bind(target)?;
        Ok(StmtKind::For { target, iterable, body: self.loop_body()? })
    }

    fn while_statement(&mut self) -> Result<StmtKind> {
        self.advance();
        Ok(StmtKind::While(self.expression()?, self.loop_body()?))
    }

    fn loop_body(&mut self) -> Result<Block> {
        let outer = std::mem::replace(&mut self.scope.in_loop, true);
        let body = self.block()?;
        self.scope.in_loop = outer;
        if self.kind() == Kind::Else {
            return Err(unsupported(self.token().span, "`else` on a loop", "set a flag before `break`, and test it"));
        }
        Ok(body)
    }
}
