//! Statements.

use std::collections::BTreeMap;
use std::ops::Range;

use miniptx_ir::{Graph, Op};

use super::Lowering;
use super::flow::{Condition, Part};
use super::loops::Header;
use crate::build::{Array, Trap};
use crate::diagnostic::{Code, Result};
use crate::syntax::ast::{Block, ExprId, ExprKind, Stmt, StmtId, StmtKind, Symbol};
use crate::types::Type;
use crate::value::Value;

impl Lowering<'_> {
    pub(super) fn block(&mut self, block: &[StmtId]) -> Result<()> {
        let Some((&last, others)) = block.split_last() else { return Ok(()) };
        self.context.stack.enter(self.ast[last].span)?;
        let (mut forks, mut is_reached, mut last_bindings) = (Vec::new(), true, None);
        for statement in others.iter().map(|&id| &self.ast[id]) {
            self.statement(statement)?;
            let later = statement.binds.end..self.ast[last].binds.end;
            is_reached =
                self.carry_on(&mut forks, |this| this.later_names(later, &mut last_bindings), statement.span)?;
            if !is_reached {
                break;
            }
        }
        if is_reached {
            self.statement(&self.ast[last])?;
        }
        self.context.stack.leave();
        self.join_all(forks)
    }

    /// [`Lowering::bound_names`] for ever shorter ends of one block. `last_bindings` keeps each name's last position,
    /// so that a block with many exits is not searched again for each.
    fn later_names(
        &mut self,
        positions: Range<usize>,
        last_bindings: &mut Option<BTreeMap<Symbol, usize>>,
    ) -> Result<Vec<Symbol>> {
        let bindings = &self.frames[self.context.frame].bindings[positions.clone()];
        let names = last_bindings.get_or_insert_with(|| bindings.iter().copied().zip(positions.clone()).collect());
        names.retain(|_, last| *last >= positions.start);
        self.spend(names.len())?;
        Ok(names.keys().copied().collect())
    }

    fn statement(&mut self, statement: &Stmt) -> Result<()> {
        self.builder.move_to(statement.span);
        self.spend(1)?;
        match &statement.kind {
            StmtKind::Expression(value) => self.expression_statement(*value)?,
            StmtKind::Assign(targets, value) => {
                let value = self.expression(*value)?;
                targets.iter().try_for_each(|&target| self.assign_to(target, value.clone()))?;
            }
            StmtKind::Def(name, function) => {
                let closure = self.closure(*function)?;
                self.assign(*name, Value::Function(closure));
            }
            StmtKind::Class(class) => {
                let record_type = self.record_type(*class)?;
                self.assign(self.ast[*class].name, record_type);
            }
            StmtKind::Return(value) => {
                self.flow[Part::Result] = value.map_or(Ok(Value::None), |value| self.expression(value))?;
                self.flow.leave(Part::Returned, &Array::flag(true));
            }
            StmtKind::Break => self.flow.leave(Part::Stopped, &Array::flag(true)),
            StmtKind::Continue => self.flow.leave(Part::Left, &Array::flag(true)),
            StmtKind::If(arms, otherwise) => self.if_statement(statement, arms, otherwise)?,
            StmtKind::While(condition, body) => self.loop_statement(statement, &Header::While(*condition), body)?,
            StmtKind::For { target, iterable, body } => {
                let items = self.expression(*iterable)?;
                self.move_to(*iterable);
                let header = Header::over(*target, &items, &mut self.builder)?;
                self.loop_statement(statement, &header, body)?;
            }
            StmtKind::Assert(condition, why) => self.assert_statement(statement, *condition, why.as_deref())?,
        }
        Ok(())
    }

    /// A call whose value is dropped can only assert, so one that asks to work in place would do nothing.
    fn expression_statement(&mut self, value: ExprId) -> Result<()> {
        if let ExprKind::Call(_, arguments) = &self.ast[value].kind
            && arguments.iter().filter_map(|argument| argument.keyword).any(|name| self.spelling(name) == "copy")
        {
            let error = self.builder.error(Code::Unsupported, "arrays never change, so nothing is done in place");
            return Err(error.with_mend("assign the result"));
        }
        self.expression(value).map(drop)
    }

    fn assert_statement(&mut self, statement: &Stmt, condition: ExprId, why: Option<&str>) -> Result<()> {
        let condition = self.expression(condition)?;
        self.builder.move_to(statement.span);
        if self.builder.in_library && matches!(self.condition(&condition)?, Condition::Known(false)) {
            return Err(self.builder.error(Code::Arguments, why.unwrap_or_default()));
        }
        let holds = self.builder.condition(&condition)?;
        let failed = self.builder.unary(Op::Not, holds.node);
        let checked = match self.builder.check(Graph::TRUE, failed, Trap::Assert(why.map(Into::into))) {
            Graph::TRUE => self.builder.tainted_by(Graph::TRUE, holds.node),
            checked => checked,
        };
        if checked == Graph::TRUE { Ok(()) } else { self.assert(&holds.with(checked, Type::BOOL)) }
    }

    fn if_statement(&mut self, statement: &Stmt, arms: &[(ExprId, Block)], otherwise: &Block) -> Result<()> {
        let (mut forks, mut last, mut names) = (Vec::new(), otherwise, None);
        for (test, block) in arms {
            let condition = self.expression(*test)?;
            self.move_to(*test);
            match self.condition(&condition)? {
                Condition::Known(false) => {}
                Condition::Known(true) => {
                    last = block;
                    break;
                }
                Condition::Varies(condition) => {
                    let names = match &names {
                        Some(names) => names,
                        None => names.insert(self.bound_names(statement.binds.clone())?),
                    };
                    let mut fork = self.fork(condition, names.clone(), self.ast[*test].span)?;
                    self.block(block)?;
                    self.switch(&mut fork, Value::Unused);
                    forks.push(fork);
                }
            }
        }
        self.block(last)?;
        self.join_all(forks)
    }
}
