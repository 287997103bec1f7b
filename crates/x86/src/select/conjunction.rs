//! Conditions taken apart, so that what is uniform or nearly always true costs a comparison rather than a mask.

use miniptx_ir::{self as ir, DType, Id};
use smallvec::SmallVec;

use super::Selector;
use super::linear::Linear;
use super::value::Value;
use crate::mir::Test;

/// The most nodes in a deferred `bool`, which also bounds the registers that its tests hold.
const MOST_DEFERRED: u8 = 9;

/// The most terms that a condition is split into. The tests of each hold up to two registers.
const MOST_TERMS: usize = 5;

/// A condition, as the conjunction of three kinds of terms.
#[derive(Default)]
pub struct Conjunction {
    /// The uniform ones.
    pub uniform: Vec<Test>,
    /// For those that compare the lane number with something uniform: that they hold in every lane.
    pub edges: Vec<Test>,
    pub edge_nodes: SmallVec<Id, 2>,
    pub others: SmallVec<Id, 2>,
}

impl Selector<'_> {
    /// Puts off a comparison that a tail makes, and conjunctions with one: mostly they hold in every lane.
    pub(super) fn defer(&self, id: Id) -> Option<Value> {
        if self.edge(id).is_some() {
            return Some(Value::Deferred(1));
        }
        let sizes = self.graph.matches::<2>(id, ir::Op::And)?.map(|source| match self.values.get(&source) {
            Some(&Value::Deferred(nodes)) => nodes,
            _ => 0,
        });
        let nodes = sizes[0] + sizes[1];
        (1..MOST_DEFERRED).contains(&nodes).then_some(Value::Deferred(nodes + 1))
    }

    /// If `id` orders a uniform integer and one that each lane adds a small constant to: both sides, and which varies.
    fn edge(&self, id: Id) -> Option<([Linear; 2], usize)> {
        let (ir::Op::Lt | ir::Op::Le, &[a, b]) = (self.graph.op(id), self.graph.sources(id)) else { return None };
        if !self.graph.dtype(a).is_int() || [a, b].iter().any(|&side| !self.graph.bounds(side).fits(DType::I64)) {
            return None;
        }
        let sides = [self.linear(a)?, self.linear(b)?];
        let varying = usize::from(sides[0].is_uniform());
        (sides[1 - varying].is_uniform() && sides[varying].offsets().is_some_and(is_small)).then_some((sides, varying))
    }

    /// Adds the tests that the edge `id` holds in every lane: it does in the lane that fails first, and no lane wraps.
    fn test_edge(&mut self, id: Id, (mut sides, varying): ([Linear; 2], usize), tests: &mut Vec<Test>) {
        let offsets = sides[varying].offsets().unwrap_or_default();
        let [least, greatest] =
            [offsets.iter().min(), offsets.iter().max()].map(|end| sides[varying].at_offset(*end.unwrap_or(&0)));
        if !self.is_exact(self.graph.sources(id)[varying]) {
            tests.push(self.compare_scalars(ir::Op::Le, true, &least, &greatest));
        }
        sides[varying] = if varying == 0 { greatest } else { least };
        tests.push(self.compare_scalars(self.graph.op(id), true, &sides[0], &sides[1]));
    }

    pub(super) fn conjunction(&mut self, condition: Id) -> Conjunction {
        let mut all = Conjunction::default();
        let mut pending: SmallVec<Id, 4> = SmallVec::from([condition]);
        let mut terms = 1;
        while let Some(id) = pending.pop() {
            let is_deferred = matches!(self.values.get(&id), Some(Value::Deferred(_)));
            let factors = self.look_through::<2>(id, ir::Op::And).filter(|_| terms < MOST_TERMS);
            if let Some(factors) = factors.filter(|factors| is_deferred || factors.iter().any(|&x| self.is_uniform(x)))
            {
                pending.extend(factors);
                terms += 1;
            } else if self.is_uniform(id) {
                all.uniform.push(self.test(id));
            } else if let Some(edge) = self.edge(id).filter(|_| is_deferred) {
                self.test_edge(id, edge, &mut all.edges);
                all.edge_nodes.push(id);
            } else {
                all.others.push(id);
            }
        }
        all
    }
}

/// Whether no difference between `offsets` wraps, so that they are in the order of the sums that they are part of.
pub fn is_small(offsets: &[i64]) -> bool {
    offsets.iter().all(|offset| offset.unsigned_abs() < 1 << 24)
}
