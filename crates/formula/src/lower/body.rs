//! A settled loop body, as a flat list of the arrays that go around it.

use miniptx_ir::{Graph, Id, Op, Span};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Lowering;
use super::carried::Form;
use super::flow::{PARTS, Part, State};
use super::loops::{Draft, Header, Iteration, varies_with};
use crate::build::Array;
use crate::diagnostic::Result;
use crate::syntax::ast::Stmt;
use crate::value::Value;

/// One array that goes around the loop. The nodes are of its form's storage type.
pub(super) struct Carried {
    pub form: Form,
    pub start: Id,
    pub initial: Id,
    pub next: Id,
    /// Whether anything after the loop may read it.
    pub is_wanted: bool,
}

pub(super) struct Body {
    pub range: Id,
    pub extent: Id,
    pub is_while: bool,
    pub condition: Array,
    pub has_steps_left: Array,
    pub carried: Vec<Carried>,
    /// The position of the flag that `break` and `return` set.
    pub stopped: usize,
    pub first_step: usize,
}

impl Carried {
    pub fn changes(&self) -> bool {
        self.next != self.start && self.next != self.initial
    }
}

impl Body {
    /// The arrays that change among `wanted`, and all those that they or `roots` depend on.
    pub fn needed(&self, graph: &Graph, wanted: impl IntoIterator<Item = usize>, roots: &[Id]) -> Vec<usize> {
        let changing = self.carried.iter().enumerate().filter(|(_, carried)| carried.changes());
        let positions: FxHashMap<Id, usize> = changing.map(|(position, carried)| (carried.start, position)).collect();
        let mut pending: Vec<Id> = wanted.into_iter().map(|position| self.carried[position].start).collect();
        pending.extend(roots);
        let (mut seen, mut needed) = (FxHashSet::default(), Vec::new());
        while let Some(node) = pending.pop() {
            if varies_with(graph, node, self.range) && seen.insert(node) {
                pending.extend(graph.sources(node));
                if let Some(&position) = positions.get(&node) {
                    needed.push(position);
                    pending.push(self.carried[position].next);
                }
            }
        }
        needed.sort_unstable();
        needed
    }

    pub fn wanted(&self) -> impl Iterator<Item = usize> {
        (0..self.carried.len()).filter(|&position| self.carried[position].is_wanted)
    }

    /// Copies `roots` with `counter` for the range, and `values` for the placeholders at `positions`.
    pub fn substitute(&self, graph: &mut Graph, roots: &mut [Id], counter: Id, positions: &[usize], values: &[Id]) {
        let unchanged =
            self.carried.iter().filter(|carried| !carried.changes()).map(|carried| (carried.start, carried.initial));
        let changed = positions.iter().zip(values).map(|(&position, &value)| (self.carried[position].start, value));
        let replaced: FxHashMap<Id, Id> = unchanged.chain(changed).chain([(self.range, counter)]).collect();
        graph.map(
            roots,
            |graph, node| varies_with(graph, node, self.range),
            |graph, node, sources| replaced.get(&node).copied().unwrap_or_else(|| graph.rebuild(node, sources)),
        );
    }
}

impl Lowering<'_> {
    /// Every array of every variable, with a placeholder now also for those that the body did not read.
    pub(super) fn body(
        &mut self,
        statement: &Stmt,
        draft: &Draft,
        iteration: &Iteration,
        before: &State,
    ) -> Result<Body> {
        let (mut carried, mut stopped) = (Vec::new(), 0);
        let mut unused_numbers = iteration.starts.iter().map(Vec::len).sum::<usize>()..;
        for (position, variable) in draft.variables.iter().enumerate() {
            let is_wanted = match position.checked_sub(PARTS).map(|position| draft.names[position]) {
                Some(name) => {
                    let outside = |reads: Span| reads.start < statement.span.start || reads.end > statement.span.end;
                    before.variables[position - PARTS] != Value::Unbound
                        || self.ast[name].reads.is_some_and(outside)
                        || self.is_captured(name)
                }
                None if position == Part::Steps as usize => before.flow[Part::Steps] != Value::Unbound,
                None => position != Part::Left as usize && position != Part::Stopped as usize,
            };
            if position == Part::Stopped as usize {
                stopped = carried.len();
            }
            let arrays = variable.initial.arrays().into_iter().zip(iteration.next[position].arrays());
            for (number, (form, (initial, next))) in variable.forms.iter().zip(arrays).enumerate() {
                let builder = &mut self.builder;
                let start = match iteration.starts[position].get(number) {
                    Some(&start) => start,
                    None => form.placeholder(builder, unused_numbers.next().unwrap_or_default(), iteration.range),
                };
                let (initial, mut next) = (form.store(builder, &initial)?, form.store(builder, &next)?);
                if position == Part::Asserted as usize {
                    next = builder.binary(Op::And, start, next);
                }
                carried.push(Carried { form: form.clone(), start, initial, next, is_wanted });
            }
        }
        Ok(Body {
            range: iteration.range,
            extent: draft.extent,
            is_while: matches!(draft.header, Header::While(_)),
            condition: iteration.condition.clone(),
            has_steps_left: iteration.has_steps_left.clone(),
            carried,
            stopped,
            first_step: iteration.first_step,
        })
    }
}
