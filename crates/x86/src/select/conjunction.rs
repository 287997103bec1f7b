//! Conditions taken apart, so that what is uniform or nearly always true costs a comparison rather than a mask.

use miniptx_ir::{self as ir, DType, Id};
use smallvec::SmallVec;

use super::Selector;
use super::linear::Linear;
use super::value::Value;
use crate::mir::{Regs, Test};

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

/// A comparison that orders a uniform integer and one that each lane adds a small constant to.
struct Edge {
    lanes: Linear,
    limit: Linear,
    /// Which operand `lanes` is.
    varying: usize,
    /// The extremes of what the lanes add.
    least: i64,
    greatest: i64,
}

impl Edge {
    fn first(&self) -> Linear {
        self.lanes.at_offset(self.least)
    }

    fn last(&self) -> Linear {
        self.lanes.at_offset(self.greatest)
    }

    /// Stand-ins for both sides, in the order of the operands.
    fn with(&self, lanes: Linear, limit: Linear) -> [Linear; 2] {
        if self.varying == 0 { [lanes, limit] } else { [limit, lanes] }
    }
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

    fn edge(&self, id: Id) -> Option<Edge> {
        let (ir::Op::Lt | ir::Op::Le, &[a, b]) = (self.graph.op(id), self.graph.sources(id)) else { return None };
        if !self.graph.dtype(a).is_int() || [a, b].iter().any(|&side| !self.graph.bounds(side).fits(DType::I64)) {
            return None;
        }
        let (a, b) = (self.linear(a)?, self.linear(b)?);
        let (varying, lanes, limit) = if a.is_uniform() { (1, b, a) } else { (0, a, b) };
        let offsets = lanes.offsets().filter(|offsets| limit.is_uniform() && is_small(offsets))?;
        Some(Edge { least: *offsets.iter().min()?, greatest: *offsets.iter().max()?, lanes, limit, varying })
    }

    /// The test that no lane of the edge `id` wraps, unless that is known.
    fn unwrapped_edge(&mut self, id: Id, edge: &Edge) -> Option<Test> {
        let may_wrap = !self.is_exact(self.graph.sources(id)[edge.varying]);
        may_wrap.then(|| self.compare_scalars(ir::Op::Le, true, &edge.first(), &edge.last()))
    }

    /// Adds the tests that the edge `id` holds in every lane: it does in the lane that fails first, and no lane wraps.
    fn test_edge(&mut self, id: Id, edge: &Edge, tests: &mut Vec<Test>) {
        tests.extend(self.unwrapped_edge(id, edge));
        let [a, b] = edge.with(if edge.varying == 0 { edge.last() } else { edge.first() }, edge.limit.clone());
        tests.push(self.compare_scalars(self.graph.op(id), true, &a, &b));
    }

    /// The edge `id` from `narrow`, which gets numbers of at most `most` that compare as its sides do. Positions have
    /// 64 bits, and so take more vectors than the values that they choose among. `wide` is for lanes that wrap.
    pub(super) fn narrow_edge(
        &mut self,
        id: Id,
        most: i64,
        narrow: impl FnOnce(&mut Self, [Linear; 2]) -> Regs,
        wide: impl FnOnce(&mut Self) -> Regs,
    ) -> Regs {
        // The lanes are numbered from 1, which leaves 0 and `above` for a limit that is outside them.
        let above = |edge: &Edge| edge.greatest - edge.least + 2;
        let Some(edge) = self.edge(id).filter(|edge| above(edge) <= most) else { return wide(self) };
        let (first, last, limit) = (edge.first(), edge.last(), &edge.limit);
        let tests = Vec::from_iter(self.unwrapped_edge(id, &edge));
        let numbered = |this: &mut Self| {
            let mut number = this.materialize(&first.clone().scaled(-1).plus(limit).at_offset(1));
            for (low, high, outside) in [(limit, &first, 0), (&last, limit, above(&edge))] {
                let (outside, test) =
                    (this.constant_scalar(outside), this.compare_scalars(ir::Op::Lt, true, low, high));
                number = this.choose(test, outside, number);
            }
            let offsets = edge.lanes.offsets().unwrap_or_default().iter().map(|offset| offset - edge.least + 1);
            narrow(this, edge.with(Linear::by_lane(offsets), Linear::register(number)))
        };
        self.either(tests, numbered, wide)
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
                self.test_edge(id, &edge, &mut all.edges);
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
