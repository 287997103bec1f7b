//! Turns a settled body into a loop: one in the kernel that each element runs alone, or one on the host around whole
//! arrays.

use miniptx_ir::{DType, Graph, Id, Ids, Op, OpenLoop, Step, Storage, Symbol as CallSymbol};

use super::Lowering;
use super::body::{Body, Carried};
use super::counter::count_iterations;
use super::flow::{PARTS, Part, State};
use super::loops::{Draft, Iteration};
use crate::build::{Array, Builder, Fold, Trap, group_by_shape};
use crate::diagnostic::Result;
use crate::syntax::ast::{Stmt, Symbol};
use crate::types::Type;
use crate::value::{GroupKind, Value};

/// The last value of each carried array that is needed, and a `bool` that is tainted where the loop did not end.
struct Outcome {
    last: Vec<Option<Array>>,
    ended: Array,
}

impl Lowering<'_> {
    pub(super) fn close(
        &mut self,
        statement: &Stmt,
        draft: Draft,
        iteration: Iteration,
        before: State,
        is_whole: bool,
    ) -> Result<()> {
        let mut body = self.body(statement, &draft, &iteration, &before)?;
        count_iterations(&mut self.builder, &mut body);
        let Outcome { last, ended } = if is_whole { self.close_on_host(&body)? } else { self.close_in_kernel(&body)? };
        let mut last = last.into_iter();
        let values = draft.variables.iter().enumerate().map(|(position, variable)| {
            // An array whose elements never change may still get another shape.
            let mut forms = variable.forms.iter().filter(|_| position >= PARTS);
            variable.initial.map_arrays(&mut |initial| {
                let shape = forms.next().map_or(&initial.shape, |form| &form.shape);
                last.next().flatten().unwrap_or_else(|| Array { shape: shape.clone(), ..initial.clone() })
            })
        });
        let mut parts: Vec<Value> = values.collect();
        let mut variables = parts.split_off(PARTS);
        if let Some(invalid) =
            parts.iter().find_map(|part| if let Value::Invalid(error) = part { Some(error) } else { None })
        {
            return Err(invalid.clone());
        }
        // What every iteration sets is certain to be set, once there has been one.
        for (value, next) in variables.iter_mut().zip(&iteration.next[PARTS..]) {
            if let (Some([_, inner]), Some([is_set, _])) =
                (value.items_of(GroupKind::Partial), next.items_of(GroupKind::Partial))
                && *is_set == Array::flag(true).into()
                && self.runs_at_least_once(&body)
            {
                *value = inner.clone();
            }
        }
        let mut flow = before.flow;
        let asserted = flow.flag(Part::Asserted);
        for part in [Part::Asserted, Part::Steps, Part::Returned, Part::Result] {
            if part != Part::Steps || (!is_whole && flow[part] != Value::Unbound) {
                flow[part] = parts[part as usize].clone();
            }
        }
        let has_result = flow[Part::Result] != Value::Unused;
        let only_returns_end_it = body.is_while
            && body.condition.node == Graph::TRUE
            && iteration.next[Part::Stopped as usize] == iteration.next[Part::Returned as usize];
        let returned = if has_result && only_returns_end_it { Array::flag(true) } else { flow.flag(Part::Returned) };
        flow.leave(Part::Returned, &returned);
        self.restore(draft.names, State { flow, variables });
        // An endless loop traps even if nothing is taken from it.
        let is_read_later = |&name: &Symbol| self.ast[name].reads.is_some_and(|reads| reads.end > statement.span.end);
        if !has_result && !draft.names.iter().any(is_read_later) {
            self.assert(&ended)?;
        }
        self.assert(&asserted)
    }

    fn runs_at_least_once(&mut self, body: &Body) -> bool {
        body.condition.node == Graph::TRUE && !self.builder.holds_int(Op::Le, body.extent, 0)
    }

    fn close_in_kernel(&mut self, body: &Body) -> Result<Outcome> {
        let (builder, stop) = (&mut self.builder, &body.carried[body.stopped]);
        let stopped = stop.form.load(builder, if stop.changes() { stop.start } else { Graph::FALSE });
        let varied = builder.common_shape(&[&body.condition, &stopped, &body.has_steps_left])?;
        let wants_more = builder.replace(stopped.node, 0, body.condition.node);
        let proceed = builder.binary(Op::And, wants_more, body.has_steps_left.node);

        // A loop varies along every axis that any of its variables does, so each shape gets a loop of its own.
        let needed = body.needed(builder.graph(), body.wanted(), &[proceed]);
        let shape_of = |&position: &usize| builder.joint_shape(&body.carried[position].form.shape, &varied);
        let shapes: Vec<Ids> = needed.iter().map(shape_of).collect::<Result<_>>()?;
        let mut groups = group_by_shape(&shapes);
        groups.resize_with(groups.len().max(1), Vec::new);
        let mut outcome = Outcome { last: vec![None; body.carried.len()], ended: Array::flag(true) };
        for group in groups {
            let members = body.needed(builder.graph(), group.iter().map(|&k| needed[k]), &[proceed]);
            let (last, unfinished) = run_in_kernel(builder, body, &members, [proceed, wants_more]);
            let unfinished = if body.is_while { unfinished } else { Graph::FALSE };
            let shape = group.first().map_or(&varied, |&k| &shapes[k]);
            for position in group.iter().map(|&k| needed[k]) {
                let member = members.partition_point(|&member| member < position);
                let value = body.carried[position].form.load(builder, last[member]);
                let node = builder.check(value.node, unfinished, Trap::MaxSteps);
                outcome.last[position] = Some(Array { node, ty: value.ty, shape: shape.clone() });
            }
            if unfinished != Graph::FALSE {
                let node = builder.check(Graph::TRUE, unfinished, Trap::MaxSteps);
                outcome.ended = Array { node, ty: Type::BOOL, shape: shape.clone() };
            }
        }
        Ok(outcome)
    }

    /// Keeps each array in a pair of buffers that trade places. Whatever is stored is checked there and then.
    fn close_on_host(&mut self, body: &Body) -> Result<Outcome> {
        let mut is_reached = Graph::TRUE;
        for condition in &self.conditions[self.context.first_condition..] {
            let anywhere = self.builder.everywhere(condition, Fold::Max)?;
            is_reached = self.builder.select(is_reached, anywhere.node, Graph::FALSE);
        }
        let (builder, inner_steps) = (&mut self.builder, self.steps.split_off(body.first_step));
        let condition = body.condition.node;
        let keeps_going = builder.unary(Op::Not, body.carried[body.stopped].next);
        let keeps_going = builder.select(condition, keeps_going, Graph::FALSE);
        let mut roots = Vec::new();
        let inner_steps = Step::expand(inner_steps, &mut |nests| {
            roots.extend(nests.iter().map(|nest| nest.effect));
            vec![nests]
        });
        let needed = body.needed(builder.graph(), body.wanted(), &[&roots[..], &[keeps_going]].concat());

        let (mut first_stores, mut targets, mut values, mut swaps) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut stored = Vec::new();
        for Carried { form, start, initial, next, .. } in needed.iter().map(|&position| &body.carried[position]) {
            let is_compact = form.ty.is_float() || form.interval.fits(form.ty.dtype) && form.ty.dtype.is_narrow();
            let dtype = if is_compact { form.ty.dtype } else { form.storage() };
            let [now, then] =
                ["current", "next"].map(|name| builder.program.add_buffer(name, dtype, &form.shape, Storage::Scratch));
            let (zero, element) = (builder.int(form.storage(), 0), builder.read(now));
            let (initial, next) =
                (builder.select(is_reached, *initial, zero), builder.select(condition, *next, *start));
            first_stores.push((now, builder.cast(initial, dtype)));
            stored.push(builder.cast(next, dtype));
            values.push(builder.cast(element, form.storage()));
            targets.push(then);
            swaps.push((now, then));
        }
        let may_stop = keeps_going != Graph::TRUE || is_reached != Graph::TRUE || body.is_while;
        let proceed = may_stop.then(|| builder.program.add_buffer("proceed", DType::Bool, &[], Storage::Scratch));
        first_stores.extend(proceed.map(|buffer| (buffer, is_reached)));
        let stores: Vec<_> =
            targets.into_iter().zip(stored).chain(proceed.map(|buffer| (buffer, keeps_going))).collect();
        let last_nests = builder.write(&stores);
        roots.extend(last_nests.iter().map(|nest| nest.effect));

        let counter = builder.node(Op::Param(CallSymbol::Iteration(self.context.loops)), DType::Index, &[]);
        let counter = builder.cast(counter, builder.dtype(body.range));
        body.substitute(&mut builder.program.graph, &mut roots, counter, &needed, &values);
        let mut roots = roots.into_iter();
        let steps = Step::expand([inner_steps, vec![Step::Run(last_nests)]].concat(), &mut |mut nests| {
            nests.iter_mut().zip(&mut roots).for_each(|(nest, effect)| nest.effect = effect);
            vec![nests]
        });
        // Seeing that the condition has turned false takes an iteration, which changes nothing.
        let count = builder.cast(body.extent, DType::Index);
        let count = builder.plus(count, (body.is_while && condition != Graph::TRUE).into());
        self.steps.push(Step::Run(builder.write(&first_stores)));
        self.steps.push(Step::Repeat { count, proceed, body: steps, swaps });

        let unfinished = proceed.filter(|_| body.is_while).map_or(Graph::FALSE, |buffer| builder.read(buffer));
        let mut last = vec![None; body.carried.len()];
        for (&position, value) in needed.iter().zip(values) {
            let value = body.carried[position].form.load(builder, value);
            last[position] = Some(Array { node: builder.check(value.node, unfinished, Trap::MaxSteps), ..value });
        }
        Ok(Outcome { last, ended: Array::scalar(builder.check(Graph::TRUE, unfinished, Trap::MaxSteps), Type::BOOL) })
    }
}

/// A `Loop` over the arrays at `members`. Returns their last values, and `wants_more` of those.
fn run_in_kernel(builder: &mut Builder, body: &Body, members: &[usize], [proceed, wants_more]: [Id; 2]) -> (Ids, Id) {
    let range = builder.program.graph.fresh_range(body.extent);
    let arrays = || members.iter().map(|&position| &body.carried[position]);
    let carried = arrays().enumerate().map(|(k, array)| array.form.carried(builder, k, range, array.initial)).collect();
    let open = OpenLoop { range, carried };
    let graph = &mut builder.program.graph;
    let mut roots: Vec<Id> = [proceed].into_iter().chain(arrays().map(|array| array.next)).collect();
    body.substitute(graph, &mut roots, range, members, &open.carried);
    let last = graph.close_loop(&open, roots[0], &roots[1..]);
    let mut unfinished = [wants_more];
    body.substitute(graph, &mut unfinished, body.extent, members, &last);
    builder.latest_loop = last.first().copied().unwrap_or(builder.latest_loop);
    (last, unfinished[0])
}
