//! Expressions.

use miniptx_ir::Graph;
use smallvec::SmallVec;

use super::Lowering;
use super::flow::Condition;
use crate::build::{Array, Subscript};
use crate::diagnostic::{Code, Result};
use crate::library;
use crate::operator::weak_bool;
use crate::syntax::ast::{Comparison, ExprId, ExprKind, Operator};
use crate::value::{GroupKind, Value};

impl Lowering<'_> {
    pub(super) fn expression(&mut self, id: ExprId) -> Result<Value> {
        self.context.stack.enter(self.ast[id].mark)?;
        // A long sum leans to the left, so following that side in a loop keeps the stack flat.
        let (mut first, mut pending) = (id, SmallVec::<_, 8>::new());
        while let ExprKind::Binary(operator, left, right) = self.ast[first].kind {
            pending.push((first, operator, right));
            first = left;
        }
        let mut value = self.operand(first)?;
        for (id, operator, right) in pending.into_iter().rev() {
            value = match operator {
                Operator::And | Operator::Or => self.logical(id, operator, value, right)?,
                _ => {
                    let right = self.expression(right)?;
                    self.move_to(id);
                    self.binary(operator, &value, &right)?
                }
            };
        }
        self.context.stack.leave();
        Ok(value)
    }

    /// An operator, with the work that it does on sequences paid for.
    fn binary(&mut self, operator: Operator, left: &Value, right: &Value) -> Result<Value> {
        let value = self.builder.binary_operator(operator, left, right)?;
        self.spend(left.weight().max(right.weight()).max(value.weight()) - 1)?;
        Ok(value)
    }

    pub(super) fn move_to(&mut self, id: ExprId) {
        self.builder.move_to(self.ast[id].mark);
    }

    /// The value of `operand`, leaving the place at `id`.
    pub(super) fn operand_of(&mut self, id: ExprId, operand: ExprId) -> Result<Value> {
        let value = self.expression(operand)?;
        self.move_to(id);
        Ok(value)
    }

    fn operand(&mut self, id: ExprId) -> Result<Value> {
        self.move_to(id);
        self.spend(1)?;
        match &self.ast[id].kind {
            ExprKind::Integer(value) => self.builder.integer(value.clone()),
            ExprKind::Float(value) => Ok(self.builder.weak_float(*value).into()),
            ExprKind::Bool(value) => Ok(weak_bool(*value).into()),
            ExprKind::String(text) => Ok(Value::String((**text).into())),
            ExprKind::None => Ok(Value::None),
            ExprKind::Ellipsis => Ok(Value::Ellipsis),
            ExprKind::Name(name) => self.read(*name),
            &ExprKind::Library(module, name) => {
                let name = self.spelling(name);
                let item = library::find(Some(module), name).ok_or_else(|| {
                    let error = self.builder.error(Code::UnknownFunction, format!("formulas have no `{name}`"));
                    library::explain_absence(error.with_suggestion(name, library::library_names()), name)
                })?;
                Ok(self.builder.library_value(item))
            }
            &ExprKind::Unary(operator, x) => {
                let x = self.operand_of(id, x)?;
                self.builder.unary_operator(operator, &x)
            }
            ExprKind::Binary(..) => self.expression(id),
            ExprKind::Compare(first, rest) => self.comparisons(*first, rest),
            &ExprKind::Conditional { then, condition, otherwise } => {
                let condition = self.operand_of(id, condition)?;
                self.conditional(id, &condition, |this| this.expression(then), |this| this.expression(otherwise))
            }
            ExprKind::Call(callee, arguments) => self.call(id, *callee, arguments),
            &ExprKind::Attribute(owner, name) => {
                let owner = self.operand_of(id, owner)?;
                self.attribute(&owner, name)
            }
            &ExprKind::Subscript(owner, index) => {
                let (owner, index) = (self.expression(owner)?, self.operand_of(id, index)?);
                self.subscript(&owner, &index)
            }
            ExprKind::Slice(bounds) => {
                let bounds = bounds.map(|bound| bound.map_or(Ok(Value::None), |bound| self.operand_of(id, bound)));
                self.builder.group(GroupKind::Slice, bounds.into_iter().collect::<Result<_>>()?)
            }
            ExprKind::Tuple(items) => self.display(id, GroupKind::Tuple, items),
            ExprKind::List(items) => self.display(id, GroupKind::List, items),
            ExprKind::Starred(_) => self.display(id, GroupKind::Tuple, &[id]),
            &ExprKind::Comprehension(clause) => self.comprehension(id, GroupKind::List, &self.ast[clause]),
            &ExprKind::Generator(clause) => self.comprehension(id, GroupKind::Generator, &self.ast[clause]),
            ExprKind::Lambda(function) => self.closure(*function).map(Value::Function),
        }
    }

    /// As in Python, the outcome is one of the operands.
    fn logical(&mut self, id: ExprId, operator: Operator, left: Value, right: ExprId) -> Result<Value> {
        self.move_to(id);
        let (first, second) = (|_: &mut Self| Ok(left.clone()), |this: &mut Self| this.expression(right));
        if operator == Operator::And {
            self.conditional(id, &left, second, first)
        } else {
            self.conditional(id, &left, first, second)
        }
    }

    fn conditional(
        &mut self,
        id: ExprId,
        condition: &Value,
        chosen: impl FnOnce(&mut Self) -> Result<Value>,
        otherwise: impl FnOnce(&mut Self) -> Result<Value>,
    ) -> Result<Value> {
        match self.condition(condition)? {
            Condition::Known(true) => chosen(self),
            Condition::Known(false) => otherwise(self),
            Condition::Varies(condition) => {
                let mut fork = self.fork(condition, Vec::new(), self.ast[id].mark)?;
                fork.is_operator = matches!(self.ast[id].kind, ExprKind::Binary(..));
                let value = chosen(self)?;
                self.switch(&mut fork, value);
                let value = otherwise(self)?;
                self.join(fork, value)
            }
        }
    }

    fn comparisons(&mut self, first: ExprId, rest: &[Comparison]) -> Result<Value> {
        let (mut left, mut all) = (self.expression(first)?, weak_bool(true));
        for &Comparison { operator, mark, right } in rest {
            if all.node == Graph::FALSE && all.rank() == 0 {
                break;
            }
            let right = self.expression(right)?;
            self.builder.move_to(mark);
            let holds = self.binary(operator, &left, &right)?;
            let holds = self.builder.condition(&holds)?;
            all = self.builder.choose(&all, &holds, &Array::scalar(Graph::FALSE, all.ty))?;
            left = right;
        }
        Ok(all.into())
    }

    fn subscript(&mut self, owner: &Value, index: &Value) -> Result<Value> {
        if let Some(items) = owner.sequence() {
            return match self.subscript_item(index)? {
                Subscript::Lookup(index) => self.builder.pick(items, &index),
                Subscript::Slice(bounds) => {
                    let items = self.builder.slice_items(items, bounds)?;
                    self.spend(items.len())?;
                    Ok(Value::group(owner.sequence_kind(), items))
                }
                _ => Err(self.builder.expected("an integer or a slice", index)),
            };
        }
        let array = self.builder.array(owner)?;
        let items = index.items_of(GroupKind::Tuple).unwrap_or(std::slice::from_ref(index));
        let items: Vec<_> = items.iter().map(|item| self.subscript_item(item)).collect::<Result<_>>()?;
        self.builder.subscript(&array, &items).map(Value::Array)
    }

    fn subscript_item(&mut self, item: &Value) -> Result<Subscript> {
        Ok(match (item, item.items_of(GroupKind::Slice)) {
            (Value::None, _) => Subscript::NewAxis,
            (Value::Ellipsis, _) => Subscript::Ellipsis,
            (_, Some([start, stop, step])) => {
                let mut bound =
                    |value: &Value| value.given().map(|value| self.builder.size(value, "a slice's bound")).transpose();
                Subscript::Slice([bound(start)?, bound(stop)?, bound(step)?])
            }
            _ => Subscript::Lookup(self.builder.array(item)?),
        })
    }
}
