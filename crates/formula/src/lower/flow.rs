//! Paths that differ by element. Both sides of a condition are lowered, and their states are then merged.

use std::ops::{Index, IndexMut};

use miniptx_ir::{Graph, Id, Op, Span, Symbol as CallSymbol};

use super::Lowering;
use crate::build::{Array, Fold};
use crate::diagnostic::Result;
use crate::merge::Pair;
use crate::syntax::ast::Symbol;
use crate::types::Type;
use crate::value::Value;

/// The hidden variables that say how far each element has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    /// A `bool` that is tainted where an assertion has failed.
    Asserted,
    /// The `while` iterations spent within the outermost loop, or unbound outside loops.
    Steps,
    /// Set by `continue`, `break` and `return`.
    Left,
    /// Set by `break` and `return`.
    Stopped,
    Returned,
    Result,
}

pub(super) const PARTS: usize = Part::Result as usize + 1;

#[derive(Clone)]
pub(super) struct Flow(pub [Value; PARTS]);

impl Flow {
    pub fn new(steps: Value) -> Flow {
        let flag = |value| Value::Array(Array::flag(value));
        Flow([flag(true), steps, flag(false), flag(false), flag(false), Value::Unused])
    }

    /// One of the parts that are always `bool` arrays.
    pub fn flag(&self, part: Part) -> Array {
        if let Value::Array(flag) = &self[part] { flag.clone() } else { Array::flag(false) }
    }

    /// Sets the flags from `Left` up to `last`.
    pub fn leave(&mut self, last: Part, flag: &Array) {
        self.0[Part::Left as usize..=last as usize].fill(flag.clone().into());
    }
}

impl Index<Part> for Flow {
    type Output = Value;

    fn index(&self, part: Part) -> &Value {
        &self.0[part as usize]
    }
}

impl IndexMut<Part> for Flow {
    fn index_mut(&mut self, part: Part) -> &mut Value {
        &mut self.0[part as usize]
    }
}

pub(super) enum Condition {
    Known(bool),
    Varies(Array),
}

/// The flow, and the values of some list of names.
#[derive(Clone)]
pub(super) struct State {
    pub flow: Flow,
    pub variables: Vec<Value>,
}

/// A condition whose two sides are being lowered.
pub(super) struct Fork {
    condition: Array,
    span: Span,
    names: Vec<Symbol>,
    before: State,
    /// The assertions from before, which the sides start without.
    asserted: Array,
    /// Whether it is an `and` or an `or`, which broadcasts like any operator.
    pub is_operator: bool,
    /// How the chosen side ended, and its value.
    chosen: Option<(State, Value)>,
}

impl Lowering<'_> {
    /// A condition is known if it is constant, or asks only about sizes.
    pub(super) fn condition(&mut self, value: &Value) -> Result<Condition> {
        let condition = Array { ty: Type::BOOL, ..self.builder.condition(value)? };
        let is_fixed = condition.rank() == 0 && self.builder.is_fixed(condition.node);
        if !is_fixed || (!self.builder.in_library && !self.care.decides_numbers && self.reads_numbers(condition.node)) {
            return Ok(Condition::Varies(condition));
        }
        Ok(Condition::Known(self.builder.program.decide(condition.node)))
    }

    fn reads_numbers(&mut self, root: Id) -> bool {
        let (graph, known) = (self.builder.graph(), &mut self.reads_numbers);
        for id in graph.post_order(&[root], |id| !known.contains_key(&id)) {
            let is_number = matches!(graph.op(id), Op::Param(CallSymbol::Number(_)));
            known.insert(id, is_number || graph.sources(id).iter().any(|source| known[source]));
        }
        known[&root]
    }

    /// The names at `positions` among the scope's bindings, each once.
    pub(super) fn bound_names(&mut self, positions: std::ops::Range<usize>) -> Result<Vec<Symbol>> {
        self.spend(positions.len())?;
        let mut names = self.frames[self.context.frame].bindings[positions].to_vec();
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    pub(super) fn capture(&self, names: &[Symbol]) -> State {
        State { flow: self.flow.clone(), variables: names.iter().map(|&name| self.lookup(name).clone()).collect() }
    }

    pub(super) fn restore(&mut self, names: &[Symbol], state: State) {
        self.flow = state.flow;
        names.iter().zip(state.variables).for_each(|(&name, value)| self.assign(name, value));
    }

    /// Enters the side where `condition` holds. Neither side binds any names but `names`.
    pub(super) fn fork(&mut self, condition: Array, names: Vec<Symbol>, span: Span) -> Result<Fork> {
        let asserted = self.flow.flag(Part::Asserted);
        self.flow[Part::Asserted] = Array::flag(true).into();
        self.conditions.push(condition.clone());
        let before = self.capture(&names);
        self.spend(before.variables.iter().map(Value::weight).sum())?;
        Ok(Fork { condition, span, names, before, asserted, is_operator: false, chosen: None })
    }

    /// Leaves the chosen side, which gave `value`, for the other.
    pub(super) fn switch(&mut self, fork: &mut Fork, value: Value) {
        fork.chosen = Some((self.end_of_side(&fork.names), value));
        self.restore(&fork.names, fork.before.clone());
        self.conditions.pop();
        let opposite = self.builder.unary(Op::Not, fork.condition.node);
        self.conditions.push(fork.condition.with(opposite, Type::BOOL));
    }

    fn end_of_side(&self, names: &[Symbol]) -> State {
        let mut state = self.capture(names);
        if state.flow.flag(Part::Returned).node == Graph::TRUE {
            state.variables.fill(Value::Unused);
        }
        state
    }

    /// Leaves the other side, which gave `value`, and gives each element the state and the value of its own side.
    pub(super) fn join(&mut self, fork: Fork, value: Value) -> Result<Value> {
        self.conditions.pop();
        self.builder.move_to(fork.span);
        let otherwise = self.end_of_side(&fork.names);
        let (chosen, chosen_value) = fork.chosen.unwrap_or((fork.before.clone(), Value::Unused));
        let mut pairs = vec![Pair { sides: [&chosen_value, &value], is_chosen: true }];
        for (part, (a, b)) in chosen.flow.0.iter().zip(&otherwise.flow.0).enumerate() {
            pairs.push(Pair { sides: [a, b], is_chosen: part == Part::Result as usize });
        }
        for ((a, b), before) in chosen.variables.iter().zip(&otherwise.variables).zip(&fork.before.variables) {
            pairs.push(Pair { sides: [a, b], is_chosen: a == b && a != before });
        }
        let is_users = |position| position > Part::Result as usize || position == 0 && !fork.is_operator;
        let mut check = |(position, pair): (usize, &Pair)| {
            if is_users(position) { self.check_sides(&fork.condition, pair.sides) } else { Ok(()) }
        };
        let checks: Vec<_> = pairs.iter().enumerate().map(&mut check).collect();
        let merged = self.builder.merge(&fork.condition, &pairs);
        let mut merged = checks.into_iter().zip(merged).map(|(check, value)| check.and(value));
        let mut next = || merged.next().unwrap_or(Ok(Value::Unused));
        let value = next()?;
        for part in &mut self.flow.0 {
            *part = next()?;
        }
        fork.names.iter().for_each(|&name| self.bind(name, next().unwrap_or_else(Value::Invalid)));
        self.assert(&fork.asserted)?;
        Ok(value)
    }

    /// Goes on after a statement for the elements that have not left, if there can be any. What follows binds `names`,
    /// and `forks` must be joined once it ends.
    pub(super) fn carry_on(
        &mut self,
        forks: &mut Vec<Fork>,
        names: impl FnOnce(&mut Self) -> Result<Vec<Symbol>>,
        span: Span,
    ) -> Result<bool> {
        let left = self.flow.flag(Part::Left);
        if left.node == Graph::TRUE || left.node == Graph::FALSE {
            return Ok(left.node == Graph::FALSE);
        }
        // An element that has returned never reads a variable again.
        let names = if self.flow.flag(Part::Returned) == left { Vec::new() } else { names(self)? };
        let mut fork = self.fork(left.clone(), names, span)?;
        for part in [Part::Left, Part::Stopped, Part::Returned] {
            if self.flow.flag(part) == left {
                self.flow[part] = Array::flag(true).into();
            }
        }
        self.switch(&mut fork, Value::Unused);
        self.flow = Flow::new(self.flow[Part::Steps].clone());
        forks.push(fork);
        Ok(true)
    }

    pub(super) fn join_all(&mut self, forks: Vec<Fork>) -> Result<()> {
        forks.into_iter().rev().try_for_each(|fork| self.join(fork, Value::Unused).map(drop))
    }

    /// Makes the results depend on the `bool` `checked`, and so on its taint.
    pub(super) fn assert(&mut self, checked: &Array) -> Result<()> {
        let mut both = [self.flow.flag(Part::Asserted), checked.clone()];
        if self.builder.broadcast(&both[0].shape, &both[1].shape).is_none() {
            both = [self.builder.everywhere(&both[0], Fold::Min)?, self.builder.everywhere(&both[1], Fold::Min)?];
        }
        self.flow[Part::Asserted] = self.builder.arithmetic(Op::And, &both[0], &both[1], Type::BOOL)?.into();
        Ok(())
    }
}
