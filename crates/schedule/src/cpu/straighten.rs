//! Loads through a clamp, a wrap or a division. Their offsets are straight lines with a few corners, so most vectors
//! have no corner inside them and need no gather. Likewise, most vectors lie within one part of a concatenation.

use miniptx_ir::{DType, Graph, Id, Ids, Kind, Op};
use miniptx_opt::index::Term;

use crate::scheduler::Scheduler;
use crate::task::Step;

/// The operations in a choice, about those of three parts, from which testing for a side costs less than computing it.
const WORTH_SKIPPING: i64 = 12;

impl Scheduler<'_> {
    /// `effect`, with each such load done as a plain one for every vector whose offsets are evenly spaced.
    pub fn straighten_loads(&mut self, effect: Id, lanes: i64) -> Id {
        let mut root = [effect];
        let order = self.post_order(&root, |id| self.contains(id, Kind::Load) && self.contains(id, Kind::Lane));
        self.map_in_order(&mut root, &order, |this, id, sources| {
            let straightened = match this.op(id) {
                Op::Load(_) => this.straighten(id, sources, lanes),
                Op::Select if this.costs_at_least(id, WORTH_SKIPPING) => this.skip_unchosen(sources, lanes),
                _ => None,
            };
            straightened.unwrap_or_else(|| this.rebuild(id, sources))
        });
        root[0]
    }

    /// A choice by position between two sides that both load, which computes only a side that some lane takes.
    fn skip_unchosen(&mut self, sources: &[Id], lanes: i64) -> Option<Id> {
        let &[condition, chosen, otherwise] = sources else { return None };
        let [a, b] = self.matches(condition, Op::Lt).or(self.matches(condition, Op::Le))?;
        if self.dtype(a) != DType::Index
            || self.contains(condition, Kind::Load)
            || !(self.contains(chosen, Kind::Load) && self.contains(otherwise, Kind::Load))
        {
            return None;
        }
        if !self.contains(condition, Kind::Lane) {
            return Some(self.branch(condition, &[chosen], &[otherwise])[0]);
        }
        // Each side is a straight line, so the outcome changes at most once along a vector.
        let difference = self.sub(a, b);
        self.slope(difference).filter(|&(atom, _)| self.op(atom).kind() == Kind::Lane)?;
        let [first, last] = [0, lanes - 1].map(|lane| self.on_lane(&[condition], lane)[0]);
        let (some, all, dtype) = (self.or(first, last), self.and(first, last), self.dtype(chosen));
        let (not_all, unused) = (self.not(all), self.int(dtype, 0));
        let [chosen, otherwise] =
            [(some, chosen), (not_all, otherwise)].map(|(taken, side)| self.branch(taken, &[side], &[unused])[0]);
        Some(self.select(condition, chosen, otherwise))
    }

    /// The one part of `position` that varies among the lanes, and its constant factor.
    fn slope(&mut self, position: Id) -> Option<(Id, i64)> {
        let position = self.algebra.polynomial(&mut self.program.graph, position);
        let varies = |term: &&Term| term.atoms.iter().any(|&atom| self.contains(atom, Kind::Lane));
        match position.terms().iter().filter(varies).collect::<Vec<_>>()[..] {
            [term] if let [atom] = term.atoms[..] => Some((atom, term.factor)),
            _ => None,
        }
    }

    fn straighten(&mut self, load: Id, sources: &[Id], lanes: i64) -> Option<Id> {
        let &[after, when, offset] = sources else { return None };
        // What lies beneath any other value does not matter, and in a chain of lookups it is the whole chain.
        let edges = |id| if matches!(self.dtype(id), DType::Index | DType::Bool) { self.sources(id) } else { &[] };
        let varying = self.post_order_by(std::slice::from_ref(&offset), |id| self.contains(id, Kind::Lane), edges);
        let (mut pieces, mut is_clamp) = (Vec::new(), true);
        for id in varying {
            let operands = Ids::from(self.sources(id));
            let is_uniform = |position: usize| !self.contains(operands[position], Kind::Lane);
            is_clamp &= match self.op(id) {
                Op::Add | Op::Sub | Op::Min | Op::Max => is_uniform(0) || is_uniform(1),
                op => matches!(op, Op::Lane(_) | Op::Neg),
            };
            // What is the same at both ends of a vector only if the node has no corner between them.
            let piece = match self.op(id) {
                _ if !matches!(self.dtype(id), DType::Index | DType::Bool) => return None,
                Op::Lane(_) | Op::Add | Op::Sub | Op::Neg | Op::Select => continue,
                Op::Mul if is_uniform(0) || is_uniform(1) => continue,
                Op::Lt | Op::Le => id,
                Op::Min | Op::Max => self.intern(Op::Le, DType::Bool, &[operands[0], operands[1]]),
                Op::Div | Op::Rem
                    if is_uniform(1) && self.as_int(operands[1]).is_none_or(|length| length > lanes.into()) =>
                {
                    self.intern(Op::Div, DType::Index, &[operands[0], operands[1]])
                }
                _ => return None,
            };
            pieces.push(piece);
        }
        if pieces.is_empty() {
            return None;
        }
        // A clamp moves one way, by at most one element for each lane, so its ends tell all.
        if is_clamp {
            pieces.clear();
        }
        pieces.push(offset);
        let [first, last] = [0, lanes - 1].map(|lane| self.on_lane(&pieces, lane));
        let (start, end) = (first[pieces.len() - 1], last[pieces.len() - 1]);
        let mut is_straight = Graph::TRUE;
        for (&a, &b) in first.iter().zip(&last).take(pieces.len() - 1) {
            let differs = if self.dtype(a) == DType::Bool { self.xor(a, b) } else { self.ne(a, b) };
            let agrees = self.not(differs);
            is_straight = self.and(is_straight, agrees);
        }
        let (lane, distance) = (self.lane(lanes), self.sub(end, start));
        let mut value = self.rebuild(load, sources);
        let usual = self.slope(offset).map(|(_, factor)| factor).filter(|factor| factor.abs() <= Step::NEAR);
        for step in [0, usual.unwrap_or(1)] {
            let has_step = self.with_int(Op::Eq, distance, step * (lanes - 1));
            let applies = self.and(is_straight, has_step);
            let straight = self.scaled_sum(lane, step, start);
            // Coming after its condition makes this load no other one's twin, so that it stays inside its arm.
            let after = self.seq(&[after, applies]);
            let plain = self.rebuild(load, &[after, when, straight]);
            value = self.branch(applies, &[plain], &[value])[0];
        }
        Some(value)
    }

    /// `nodes` as the lane of this number has them.
    fn on_lane(&mut self, nodes: &[Id], number: i64) -> Vec<Id> {
        let mut nodes = nodes.to_vec();
        self.map(
            &mut nodes,
            |graph, id| graph.contains(id, Kind::Lane),
            |graph, id, sources| match graph.op(id) {
                Op::Lane(_) => graph.index(number),
                _ => graph.rebuild(id, sources),
            },
        );
        nodes
    }
}
