//! Finds a formula's inputs: the names that it may read before it has set them.

use miniptx_ir::Span;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::diagnostic::{Code, Diagnostic, Result};
use crate::formula::{Ending, Input, Module};
use crate::library;
use crate::stack::{Stack, with_room};
use crate::syntax::ast::{Ast, Clause, ExprId, ExprKind, FunctionId, Parameter, Passing, StmtId, StmtKind, Symbol};
use crate::syntax::lexer::text_at;

#[derive(Clone, Debug, Default)]
pub(crate) struct Names {
    pub inputs: Vec<Input>,
    /// Each input's name, and whether it is read as a global rather than only passed to the entry.
    pub symbols: Vec<(Symbol, bool)>,
    /// The names that a function reads from a scope around it.
    pub captured: FxHashSet<Symbol>,
    pub called: Vec<Symbol>,
}

/// Whether the top level has set a name by now.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Set {
    #[default]
    No,
    Maybe,
    Yes,
}

#[derive(Clone, Default)]
struct Usage {
    set: Set,
    is_set_somewhere: bool,
    is_function: bool,
    is_called: bool,
    /// How many functions lie around the innermost scope that has it as a local, counting that one.
    scope: Option<u32>,
    /// Functions of this name, which are looked into only once it is used.
    unread: Vec<FunctionId>,
    /// Where it is first read as an input, and whether it may be left out.
    input: Option<(Span, bool)>,
}

struct Resolver<'a> {
    module: &'a Module,
    ast: &'a Ast,
    usage: Vec<Usage>,
    /// What `set` was before each change, so that a branch can be undone.
    changes: Vec<(Symbol, Set)>,
    /// Functions whose names were just used.
    reached: Vec<FunctionId>,
    /// How many functions, and how many clauses of comprehensions, lie around here.
    depth: u32,
    clauses: u32,
    stack: Stack,
    names: Names,
}

pub(crate) fn resolve(module: &Module, statements: &[StmtId], ending: Ending) -> Result<Names> {
    with_room(|stack| {
        let ast = module.ast();
        let mut usage = vec![Usage::default(); ast.names.len()];
        ast.top_bindings.iter().for_each(|name| usage[name.0 as usize].is_set_somewhere = true);
        let (changes, reached, names) = Default::default();
        let mut resolver = Resolver { module, ast, usage, changes, reached, depth: 0, clauses: 0, stack, names };
        resolver.block(statements)?;
        let parameters = match ending {
            Ending::Expression(value) => resolver.expression(value).map(|()| &[][..])?,
            Ending::Entry(name, function) => {
                resolver.names.called.clear();
                resolver.usage(name).is_called = false;
                resolver.call(name, ast[function].span)?;
                &ast[function].parameters[..]
            }
        };
        resolver.follow_calls()?;
        refuse_broken_lines(module, &ast.top, true)?;
        Ok(resolver.finish(parameters))
    })
}

/// A line that starts with a sign is a statement of its own, though its author may think that it continues the last.
fn refuse_broken_lines(module: &Module, block: &[StmtId], has_result: bool) -> Result<()> {
    let ast = module.ast();
    let has_sign = |id: StmtId| text_at(module.source(), ast[id].span).starts_with(['+', '-']);
    let is_expression = |id: StmtId| matches!(ast[id].kind, StmtKind::Expression(_));
    for (position, &id) in block.iter().enumerate().skip(1) {
        if has_sign(id) && (is_expression(block[position - 1]) || position + 1 < block.len() || !has_result) {
            let message = "this line does not continue the one before it, so a value would be dropped";
            return Err(Diagnostic::new(Code::UnusedValue, ast[id].span, message)
                .with_mend("to spread an expression over lines, put it in parentheses"));
        }
    }
    Ok(())
}

impl Resolver<'_> {
    fn usage(&mut self, name: Symbol) -> &mut Usage {
        &mut self.usage[name.0 as usize]
    }

    fn finish(mut self, parameters: &[Parameter]) -> Names {
        let mut add = |name: Symbol, is_global, span, optional, annotation| {
            self.names.symbols.push((name, is_global));
            self.names.inputs.push(Input { name: self.module.spelling(name).into(), span, optional, annotation });
        };
        for parameter in parameters {
            let annotation = parameter.annotation.map(|id| text_at(self.module.source(), self.ast[id].span).into());
            let is_global = self.usage[parameter.name.0 as usize].input.take().is_some();
            let optional = parameter.default.is_some() || parameter.passing == Passing::Rest;
            add(parameter.name, is_global, parameter.span, optional, annotation);
        }
        let mut free: Vec<_> = (0..).zip(&self.usage).filter_map(|(name, usage)| Some((usage.input?, name))).collect();
        free.sort_unstable();
        for ((span, optional), name) in free {
            add(Symbol(name), true, span, optional, None);
        }
        self.names
    }

    fn set(&mut self, name: Symbol, set: Set) {
        if self.depth == 0 {
            let before = std::mem::replace(&mut self.usage(name).set, set);
            self.changes.push((name, before));
        }
    }

    /// Notes a use of `name`, and returns whether it is a global's.
    fn mention(&mut self, name: Symbol) -> bool {
        let scope = self.usage(name).scope;
        if scope.unwrap_or(0) != self.depth {
            self.names.captured.insert(name);
        }
        if scope.is_none() {
            self.reached.append(&mut self.usage[name.0 as usize].unread);
        }
        scope.is_none()
    }

    fn read(&mut self, name: Symbol, span: Span) {
        if !self.mention(name) || self.usage(name).set == Set::Yes {
            return;
        }
        // A function may well be called only after the top level has set the name.
        let may_be_set = self.usage(name).set == Set::Maybe || (self.depth > 0 && self.usage(name).is_set_somewhere);
        let optional = may_be_set || library::plain_constant(self.module.spelling(name)).is_some();
        let input = self.usage(name).input.get_or_insert((span, optional));
        *input = (input.0.min(span), input.1 && optional);
    }

    fn call(&mut self, name: Symbol, span: Span) -> Result<()> {
        let (is_global, spelling) = (self.mention(name), self.module.spelling(name));
        if self.depth == 0 && self.usage(name).is_function && !std::mem::replace(&mut self.usage(name).is_called, true)
        {
            self.names.called.push(name);
        }
        if !is_global || self.usage(name).is_set_somewhere || library::find_callable(spelling).is_some() {
            return Ok(());
        }
        let own = self.ast.top_bindings.iter().map(|&name| self.module.spelling(name));
        let callable = library::library_names().filter(|name| library::find_callable(name).is_some());
        let error = Diagnostic::new(Code::UnknownFunction, span, format!("there is no function `{spelling}`"))
            .with_mend(format!("define it with `def`; or, to multiply, write `{spelling} * (...)`"))
            .with_suggestion(spelling, own.chain(callable.map(|name| name as &str)));
        Err(library::explain_absence(error, spelling))
    }

    /// Looks into the functions that the top level has just reached.
    fn follow_calls(&mut self) -> Result<()> {
        while self.depth == 0
            && let Some(function) = self.reached.pop()
        {
            self.function(function)?;
        }
        Ok(())
    }

    fn in_scope(&mut self, bindings: &[Symbol], visit: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let depth = self.depth;
        let outer: Vec<_> = bindings.iter().map(|&name| self.usage(name).scope.replace(depth)).collect();
        visit(self)?;
        bindings.iter().zip(outer).rev().for_each(|(&name, scope)| self.usage(name).scope = scope);
        Ok(())
    }

    fn function(&mut self, id: FunctionId) -> Result<()> {
        let function = &self.ast[id];
        self.depth += 1;
        self.in_scope(&function.bindings, |this| this.block(&function.body))?;
        self.depth -= 1;
        Ok(())
    }

    fn clause(&mut self, clause: &Clause) -> Result<()> {
        self.stack.enter(self.ast[clause.target].span)?;
        self.clauses += 1;
        let mut parts = clause.filters.iter().chain([&clause.element]);
        self.in_scope(&clause.bindings, |this| parts.try_for_each(|&part| this.expression(part)))?;
        self.clauses -= 1;
        self.stack.leave();
        Ok(())
    }

    fn expression(&mut self, root: ExprId) -> Result<()> {
        let mut pending = vec![root];
        while let Some(id) = pending.pop() {
            let (mut operands, span) = (self.ast.operands(id), self.ast[id].span);
            match self.ast[id].kind {
                ExprKind::Name(name) => self.read(name, span),
                ExprKind::Lambda(function) => self.function(function)?,
                ExprKind::Comprehension(clause) | ExprKind::Generator(clause) => self.clause(&self.ast[clause])?,
                ExprKind::Call(callee, _) if let ExprKind::Name(name) = self.ast[callee].kind => {
                    self.call(name, self.ast[callee].span)?;
                    operands.remove(0);
                }
                _ => {}
            }
            pending.extend(operands.into_iter().rev());
        }
        if self.clauses == 0 { self.follow_calls() } else { Ok(()) }
    }

    fn block(&mut self, block: &[StmtId]) -> Result<()> {
        if let Some(&first) = block.first() {
            self.stack.enter(self.ast[first].span)?;
            refuse_broken_lines(self.module, block, false)?;
            block.iter().try_for_each(|&statement| self.statement(statement))?;
            self.stack.leave();
        }
        Ok(())
    }

    fn define(&mut self, name: Symbol, functions: impl Iterator<Item = FunctionId> + Clone) -> Result<()> {
        for id in functions.clone() {
            let mut defaults = self.ast[id].parameters.iter().filter_map(|parameter| parameter.default);
            defaults.try_for_each(|default| self.expression(default))?;
        }
        self.set(name, Set::Yes);
        // A function that was looked into already may call this one too.
        if self.depth > 0 || self.names.captured.contains(&name) {
            return functions.into_iter().try_for_each(|id| self.function(id));
        }
        self.usage(name).unread.extend(functions);
        Ok(())
    }

    fn statement(&mut self, id: StmtId) -> Result<()> {
        if let Some((name, function)) = self.module.defined_by(id) {
            self.usage(name).is_function |= self.depth == 0;
            if self.ast.top.binary_search(&id).is_ok() {
                self.usage(name).unread.clear();
            }
            return self.define(name, [function].into_iter());
        }
        match &self.ast[id].kind {
            StmtKind::Expression(value) | StmtKind::Return(Some(value)) | StmtKind::Assert(value, _) => {
                self.expression(*value)
            }
            StmtKind::Assign(targets, value) => {
                self.expression(*value)?;
                targets.iter().for_each(|&target| self.assign(target));
                Ok(())
            }
            StmtKind::Class(class) => {
                let class = &self.ast[*class];
                class
                    .fields
                    .iter()
                    .filter_map(|field| field.default)
                    .try_for_each(|default| self.expression(default))?;
                self.define(class.name, class.methods.iter().map(|method| method.1))
            }
            StmtKind::If(arms, otherwise) => {
                arms.iter().try_for_each(|arm| self.expression(arm.0))?;
                self.one_of(arms.iter().map(|arm| (None, &arm.1[..])).chain([(None, &otherwise[..])]))
            }
            StmtKind::For { target, iterable, body } => {
                self.expression(*iterable)?;
                self.one_of([(Some(*target), &body[..]), (None, &[])].into_iter())
            }
            StmtKind::While(condition, body) => {
                self.expression(*condition)?;
                self.one_of([(None, &body[..]), (None, &[])].into_iter())
            }
            StmtKind::Def(..) | StmtKind::Return(None) | StmtKind::Break | StmtKind::Continue => Ok(()),
        }
    }

    fn assign(&mut self, target: ExprId) {
        let mut pending = vec![target];
        while let Some(id) = pending.pop() {
            match self.ast[id].kind {
                ExprKind::Name(name) => self.set(name, Set::Yes),
                _ => pending.extend(self.ast.operands(id)),
            }
        }
    }

    /// Visits blocks of which exactly one runs, each after assigning to its target if it has one.
    fn one_of<'b>(&mut self, paths: impl Iterator<Item = (Option<ExprId>, &'b [StmtId])>) -> Result<()> {
        let (mut count, mut certain) = (0, FxHashMap::<Symbol, usize>::default());
        for (target, block) in paths {
            let start = self.changes.len();
            target.into_iter().for_each(|target| self.assign(target));
            self.block(block)?;
            let changes = self.changes.split_off(start);
            for name in changes.iter().map(|change| change.0).collect::<FxHashSet<_>>() {
                *certain.entry(name).or_default() += usize::from(self.usage(name).set == Set::Yes);
            }
            changes.into_iter().rev().for_each(|(name, before)| self.usage(name).set = before);
            count += 1;
        }
        for (name, paths) in certain {
            let is_certain = paths == count || self.usage(name).set == Set::Yes;
            self.set(name, if is_certain { Set::Yes } else { Set::Maybe });
        }
        Ok(())
    }
}
