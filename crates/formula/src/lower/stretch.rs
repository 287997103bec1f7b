//! Where paths meet, arrays broadcast to one shape. That is right if each element has a path of its own, and harmless
//! if nothing looks at shapes. But Python keeps the shape of the one path that it takes, and a sum would show the
//! difference. So such places are noted, and a formula that has both is lowered again with none allowed.

use miniptx_ir::{Id, Kind, Op};

use super::Lowering;
use super::flow::{PARTS, State};
use super::loops::{Draft, Header, Iteration, shape_changes};
use crate::build::Array;
use crate::diagnostic::{Code, Diagnostic, Result};
use crate::sequence::MAX_UNROLLED;
use crate::syntax::ast::Stmt;
use crate::value::{GroupKind, Value};

impl Lowering<'_> {
    fn is_same_shape(&mut self, a: &[Id], b: &[Id]) -> bool {
        self.builder.stretches_to(a, b) && self.builder.stretches_to(b, a)
    }

    /// Looks at the two `sides` that `condition` chooses between.
    pub(super) fn check_sides(&mut self, condition: &Array, sides: [&Value; 2]) -> Result<()> {
        if condition.rank() > 0 || !self.sides_differ(condition, sides) || self.may_stretch() {
            return Ok(());
        }
        let message = "the paths here give different shapes, and no shape can depend on the data";
        let mend = "give both one shape, as with `zeros_like(x)`, or write `where(condition, a, b)`, which broadcasts";
        self.stretch(self.builder.error(Code::Branches, message).with_mend(mend))
    }

    /// Where elements have parted ways already, Python gives arrays no meaning.
    fn may_stretch(&self) -> bool {
        self.builder.in_library || self.conditions.iter().any(|condition| condition.rank() > 0)
    }

    fn stretch(&mut self, refusal: Diagnostic) -> Result<()> {
        self.has_stretched = true;
        if self.care.keeps_shapes { Err(refusal) } else { Ok(()) }
    }

    fn sides_differ<'v>(&mut self, condition: &Array, sides: [&'v Value; 2]) -> bool {
        let if_set = |side: &'v Value| side.items_of(GroupKind::Partial).map_or(side, |items| &items[1]);
        match sides.map(if_set) {
            [Value::Array(a), Value::Array(b)] => {
                !(self.is_same_shape(&a.shape, &b.shape) || self.fills(a, condition) || self.fills(b, condition))
            }
            [Value::Group(a), Value::Group(b)] => {
                a.items.iter().zip(&b.items).any(|(a, b)| self.sides_differ(condition, [a, b]))
            }
            _ => false,
        }
    }

    /// Whether `x` is a number that takes the other side's shape: a plain one, or one that a loop has started with.
    fn fills(&self, x: &Array, condition: &Array) -> bool {
        let graph = self.builder.graph();
        // A loop whose conditions ask only about counters can be written out instead.
        let asks_data = || {
            let within = graph.post_order(&[condition.node], |id| !graph.free_loops(id).is_empty());
            graph.contains(condition.node, Kind::Load) || within.into_iter().any(|id| graph.dtype(id).is_float())
        };
        x.rank() == 0
            && !self.builder.is_fixed(condition.node)
            && (x.ty.weak || matches!(graph.op(x.node), Op::Carried(_)) && asks_data())
    }

    /// Looks at a settled loop, which started from `before`.
    pub(super) fn check_loop(
        &mut self,
        statement: &Stmt,
        draft: &Draft,
        iteration: &Iteration,
        before: &State,
    ) -> Result<()> {
        if !iteration.is_uniform(draft) || self.may_stretch() {
            return Ok(());
        }
        let looks_within = self.builder.crossings.len() > iteration.first_crossing;
        let (mut shrinks, mut grown, mut lagging) = (false, Vec::new(), Vec::new());
        for (position, &name) in (PARTS..).zip(draft.names) {
            let (variable, next) = (&draft.variables[position], iteration.next[position].arrays());
            let was_set = before.variables[position - PARTS] != Value::Unbound;
            let is_read_later = self.ast[name].reads.is_some_and(|reads| reads.end > statement.span.end);
            let is_seen_later = is_read_later || self.is_captured(name) || was_set && self.context.loops > 0;
            // Shapes that do not even broadcast are an error only where they are read, which brings us here again.
            let clashes = matches!(variable.initial, Value::Invalid(_)) && is_read_later && self.care.keeps_shapes;
            shrinks |= clashes && self.is_short(draft);
            let mut misfits = |arrays: &[Array]| -> Vec<Array> {
                let pairs = arrays.iter().zip(&variable.forms);
                pairs.filter(|(x, form)| !self.is_same_shape(&x.shape, &form.shape)).map(|(x, _)| x.clone()).collect()
            };
            shrinks |= (is_seen_later || looks_within) && !misfits(&next).is_empty();
            if is_seen_later {
                grown.extend(if was_set { misfits(&variable.initial.arrays()) } else { Vec::new() });
                lagging.extend(misfits(&draft.first_next[position].arrays()));
            }
        }
        // Where the count is unknown, one number may fill a shape.
        let (has_arrays, has_typed) = (grown.iter().any(|x| x.rank() > 0), lagging.iter().any(|x| !x.ty.weak));
        if shrinks
            || !lagging.is_empty() && !self.settles(draft).unwrap_or(!has_typed)
            || !grown.is_empty() && !self.runs(draft, before)?.unwrap_or(!has_arrays)
        {
            return self.stretch(shape_changes(draft.span));
        }
        Ok(())
    }

    /// Whether there are enough iterations for a shape to pass from variable to variable, if that is known.
    fn settles(&mut self, draft: &Draft) -> Option<bool> {
        self.has_fixed_count(draft).then(|| !self.builder.holds_int(Op::Le, draft.extent, draft.revisions))
    }

    fn has_fixed_count(&self, draft: &Draft) -> bool {
        matches!(draft.header, Header::Counted { count, .. } if self.builder.is_fixed(count.node))
    }

    /// Whether the loop could be written out.
    fn is_short(&mut self, draft: &Draft) -> bool {
        self.has_fixed_count(draft) && self.builder.holds_int(Op::Le, draft.extent, MAX_UNROLLED.into())
    }

    /// Whether there is a first iteration, if that is known.
    fn runs(&mut self, draft: &Draft, before: &State) -> Result<Option<bool>> {
        let runs = match draft.header {
            Header::Counted { count, .. } => {
                let zero = self.builder.integer_constant(0);
                self.builder.compare_integers(Op::Lt, zero, count.node)
            }
            Header::While(test) => {
                let marks = self.marks();
                self.restore(draft.names, before.clone());
                let holds = self.expression(*test).and_then(|value| self.builder.condition(&value))?;
                self.discard(marks);
                self.builder.move_to(draft.span);
                holds.node
            }
            Header::Listed { .. } => return Ok(Some(true)),
        };
        Ok(self.builder.is_fixed(runs).then(|| self.builder.program.decide(runs)))
    }
}
