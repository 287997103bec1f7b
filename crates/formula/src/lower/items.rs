//! Making tuples and lists, and taking them apart. A comprehension is written out, item by item.

use smallvec::SmallVec;

use super::Lowering;
use crate::diagnostic::{Code, Result};
use crate::syntax::ast::{Clause, ExprId, ExprKind};
use crate::value::{GroupKind, Value};

impl<'a> Lowering<'a> {
    /// Adds the value of `item`, or if that is starred, each of its own items.
    pub(super) fn push_item(&mut self, item: ExprId, values: &mut Vec<Value>) -> Result<()> {
        if let ExprKind::Starred(items) = self.ast[item].kind {
            values.extend(self.items_of(items)?);
        } else {
            values.push(self.expression(item)?);
        }
        Ok(())
    }

    fn items_of(&mut self, iterable: ExprId) -> Result<Vec<Value>> {
        let value = self.operand_of(iterable, iterable)?;
        let items = self.builder.unpack(&value)?;
        self.spend(items.len())?;
        Ok(items)
    }

    pub(super) fn display(&mut self, id: ExprId, kind: GroupKind, items: &[ExprId]) -> Result<Value> {
        let mut values = Vec::with_capacity(items.len());
        items.iter().try_for_each(|&item| self.push_item(item, &mut values))?;
        self.move_to(id);
        self.builder.group(kind, values)
    }

    pub(super) fn comprehension(&mut self, id: ExprId, kind: GroupKind, clause: &'a Clause) -> Result<Value> {
        let (items, mut values) = (self.items_of(clause.iterable)?, Vec::new());
        self.in_frame(Some(self.context.frame), &clause.bindings, |this| {
            for item in items {
                this.assign_to(clause.target, item)?;
                if this.passes(&clause.filters)? {
                    this.push_item(clause.element, &mut values)?;
                }
            }
            Ok(())
        })?;
        self.move_to(id);
        self.builder.group(kind, values)
    }

    fn passes(&mut self, filters: &[ExprId]) -> Result<bool> {
        for &filter in filters {
            let value = self.operand_of(filter, filter)?;
            let condition = self.builder.condition(&value)?;
            self.builder.require_fixed(&condition, "the condition of a comprehension")?;
            if !self.builder.program.decide(condition.node) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn assign_to(&mut self, target: ExprId, value: Value) -> Result<()> {
        let mut pending = SmallVec::<_, 1>::inline([(target, value)]);
        while let Some((target, value)) = pending.pop() {
            self.move_to(target);
            match self.ast[target].kind {
                ExprKind::Name(name) => self.bind(name, value),
                ExprKind::Starred(rest) => pending.push((rest, value)),
                _ => {
                    let targets = self.ast.operands(target);
                    let items = self.distribute(&value, &targets)?;
                    pending.extend(targets.into_iter().zip(items).rev());
                }
            }
        }
        Ok(())
    }

    /// An item of `value` for each target, and a list of the spare ones for a starred target.
    fn distribute(&mut self, value: &Value, targets: &[ExprId]) -> Result<Vec<Value>> {
        let mut items = self.builder.unpack(value)?;
        let given = items.len();
        self.spend(given)?;
        let star = targets.iter().position(|&target| matches!(self.ast[target].kind, ExprKind::Starred(_)));
        if let (Some(star), Some(spare)) = (star, (given + 1).checked_sub(targets.len())) {
            let rest = items.drain(star..star + spare).collect();
            items.insert(star, self.builder.group(GroupKind::List, rest)?);
        }
        if items.len() != targets.len() {
            let message = format!("there are {given} values to unpack into {} names", targets.len());
            return Err(self.builder.error(Code::Shape, message));
        }
        Ok(items)
    }
}
