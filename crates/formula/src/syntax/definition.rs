//! Definitions of functions and records.

use miniptx_ir::Span;
use rustc_hash::FxHashSet;

use super::ast::{
    Block, Class, ClassId, ExprId, ExprKind, Function, FunctionId, Operator, Parameter, Passing, StmtKind, Symbol,
};
use super::lexer::{Kind, text_at};
use super::parser::{Parser, Scope, unsupported};
use crate::diagnostic::{Code, Diagnostic, Result};

impl Parser<'_> {
    /// `@miniptx.jit` is what every function here gets anyway.
    pub fn skip_decorators(&mut self) -> Result<()> {
        while self.kind() == Kind::Operator(Operator::MatMul) {
            self.advance();
            let decorator = self.expression()?;
            let callee = if let ExprKind::Call(callee, _) = self.ast[decorator].kind { callee } else { decorator };
            if !matches!(self.ast[callee].kind,
                ExprKind::Name(name) | ExprKind::Attribute(_, name) if self.spelling(name) == "jit")
            {
                return Err(unsupported(self.ast[decorator].span, "decorators but `@miniptx.jit`", "remove this one"));
            }
            self.expect(Kind::Newline, "the end of the line")?;
            if !matches!(self.kind(), Kind::Def | Kind::Operator(Operator::MatMul)) {
                return Err(self.expected("`def`"));
            }
        }
        Ok(())
    }

    pub fn def(&mut self) -> Result<(Symbol, FunctionId)> {
        self.advance();
        let (name, span) = self.name()?;
        self.expect(Kind::OpenParen, "`(`")?;
        let parameters = self.parameters(Kind::CloseParen)?;
        let returns = self.eat(Kind::Arrow).then(|| self.expression()).transpose()?;
        Ok((name, self.function(span, parameters, returns, Self::block)?))
    }

    /// Parses a function's body in a scope of its own.
    pub fn function(
        &mut self,
        span: Span,
        parameters: Box<[Parameter]>,
        returns: Option<ExprId>,
        body: impl FnOnce(&mut Self) -> Result<Block>,
    ) -> Result<FunctionId> {
        let bindings = parameters.iter().map(|parameter| parameter.name).collect();
        let outer = std::mem::replace(&mut self.scope, Scope { bindings, in_function: true, in_loop: false });
        let body = body(self)?;
        let bindings = std::mem::replace(&mut self.scope, outer).bindings;
        self.ast.functions.push(Function { span, parameters, returns, body, bindings });
        Ok(FunctionId(self.ast.functions.len() as u32 - 1))
    }

    /// The parameters up to and including `end`.
    pub fn parameters(&mut self, end: Kind) -> Result<Box<[Parameter]>> {
        let (mut parameters, mut passing) = (Vec::new(), Passing::Either);
        while !self.eat(end) {
            match self.kind() {
                Kind::Operator(Operator::Power) => {
                    return Err(unsupported(self.token().span, "dictionaries of arguments", "name each parameter"));
                }
                Kind::Operator(Operator::Divide) => _ = self.advance(),
                Kind::Operator(Operator::Multiply) if passing == Passing::Either => {
                    self.advance();
                    if self.kind() == Kind::Name {
                        parameters.push(self.parameter(end != Kind::Colon, Passing::Rest)?);
                    }
                    passing = Passing::KeywordOnly;
                }
                _ => parameters.push(self.parameter(end != Kind::Colon, passing)?),
            }
            if self.kind() != end {
                self.expect(Kind::Comma, if end == Kind::Colon { "`,` or `:`" } else { "`,` or `)`" })?;
            }
        }
        self.distinct(parameters)
    }

    fn parameter(&mut self, may_annotate: bool, passing: Passing) -> Result<Parameter> {
        let (name, span) = self.name()?;
        let annotation = (may_annotate && self.eat(Kind::Colon)).then(|| self.expression()).transpose()?;
        let default = self.eat(Kind::Assign).then(|| self.expression()).transpose()?;
        Ok(Parameter { name, span, annotation, default, passing })
    }

    fn distinct(&self, parameters: Vec<Parameter>) -> Result<Box<[Parameter]>> {
        let mut seen = FxHashSet::default();
        match parameters.iter().find(|parameter| !seen.insert(parameter.name)) {
            Some(&Parameter { name, span, .. }) => {
                Err(Diagnostic::new(Code::Syntax, span, format!("`{}` is declared twice", self.spelling(name))))
            }
            None => Ok(parameters.into()),
        }
    }

    pub fn class(&mut self) -> Result<StmtKind> {
        self.advance();
        let (name, span) = self.name()?;
        let base = self.eat(Kind::OpenParen).then(|| self.expression()).transpose()?;
        if !base
            .is_some_and(|base| matches!(text_at(self.source, self.ast[base].span), "NamedTuple" | "typing.NamedTuple"))
        {
            let mend = format!("write `class {}(NamedTuple):`", self.spelling(name));
            return Err(unsupported(span, "classes but records", &mend));
        }
        self.expect(Kind::CloseParen, "`)`")?;
        self.expect(Kind::Colon, "`:`")?;
        let indented = self.eat(Kind::Newline);
        if indented {
            self.expect(Kind::Indent, "the record's fields")?;
        }
        let (mut fields, mut methods) = (Vec::new(), Vec::new());
        while !self.eat(if indented { Kind::Dedent } else { Kind::Newline }) {
            self.skip_decorators()?;
            if indented && self.kind() == Kind::Def {
                let (name, method) = self.def()?;
                if self.spelling(name).starts_with("__") {
                    return Err(unsupported(
                        self.ast[method].span,
                        "special methods",
                        "give it a plain name, and call it",
                    ));
                }
                methods.push((name, method));
                continue;
            }
            if !self.eat(Kind::String) && !self.eat(Kind::Pass) {
                if self.kind_after() != Kind::Colon {
                    return Err(self.expected("a field such as `x: float`"));
                }
                fields.push(self.parameter(true, Passing::Either)?);
            }
            if !self.eat(Kind::Semicolon) && self.kind() != Kind::Newline {
                return Err(self.expected("the end of the line"));
            }
            if indented {
                self.eat(Kind::Newline);
            }
        }
        self.ast.classes.push(Class { name, fields: self.distinct(fields)?, methods: methods.into() });
        self.scope.bindings.push(name);
        Ok(StmtKind::Class(ClassId(self.ast.classes.len() as u32 - 1)))
    }
}
