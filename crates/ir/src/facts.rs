//! What is inferred about a node when it is made: its interval, its free variables and the ops beneath it.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{DType, Graph, Id, Interval, Kind, Kinds, LoopId, Op, Reduction, Scalar};

/// A set of axis numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Axes(pub u64);

impl Axes {
    pub fn only(axis: u8) -> Axes {
        Axes(1 << axis)
    }

    pub fn has(self, axis: u8) -> bool {
        self.0 >> axis & 1 != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn or(self, other: Axes) -> Axes {
        Axes(self.0 | other.0)
    }

    pub fn without(self, other: Axes) -> Axes {
        Axes(self.0 & !other.0)
    }

    pub fn meets(self, other: Axes) -> bool {
        self.0 & other.0 != 0
    }

    /// In ascending order, which is from the last axis to the first.
    pub fn iter(self) -> impl Iterator<Item = u8> + Clone {
        std::iter::successors(Some(self.0), |&rest| Some(rest & rest.wrapping_sub(1)))
            .take_while(|&rest| rest != 0)
            .map(|rest| rest.trailing_zeros() as u8)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Facts {
    bounds: Interval,
    kinds: Kinds,
    axes: Axes,
    loops: LoopSet,
}

/// An interned set of loops; 0 is the empty one.
type LoopSet = u32;
type Loops = SmallVec<LoopId, 4>;

#[derive(Clone, Default)]
pub(crate) struct LoopSets {
    members: Vec<Loops>,
    ids: FxHashMap<Loops, LoopSet>,
}

impl LoopSets {
    fn members(&self, set: LoopSet) -> &[LoopId] {
        set.checked_sub(1).map_or(&[], |position| &self.members[position as usize])
    }

    fn intern(&mut self, mut members: Loops) -> LoopSet {
        if members.is_empty() {
            return 0;
        }
        members.sort_unstable();
        members.dedup();
        *self.ids.entry(members).or_insert_with_key(|members| {
            self.members.push(members.clone());
            self.members.len() as LoopSet
        })
    }

    fn union(&mut self, a: LoopSet, b: LoopSet) -> LoopSet {
        if a == b || a == 0 || b == 0 {
            return a.max(b);
        }
        self.intern(self.members(a).iter().chain(self.members(b)).copied().collect())
    }
}

impl Graph {
    /// The values that an integer or `bool` node can have, provided that every op beneath it is within its domain.
    #[inline]
    pub fn bounds(&self, id: Id) -> Interval {
        self.facts[id.index()].bounds
    }

    /// The kinds of the node and of all that it reaches, so that a pass can skip what does not concern it.
    #[inline]
    pub fn kinds(&self, id: Id) -> Kinds {
        self.facts[id.index()].kinds
    }

    /// Whether the node is or reaches a node of this kind.
    #[inline]
    pub fn contains(&self, id: Id, kind: Kind) -> bool {
        self.kinds(id).has(kind)
    }

    /// Whether the node is arithmetic on constants and `Param`s alone, which the host can do.
    #[inline]
    pub fn is_invariant(&self, id: Id) -> bool {
        self.kinds(id).within(Kinds::INVARIANT)
    }

    /// The axes that the node varies along.
    #[inline]
    pub fn free_axes(&self, id: Id) -> Axes {
        self.facts[id.index()].axes
    }

    /// The loops whose iterations the node varies with.
    pub fn free_loops(&self, id: Id) -> &[LoopId] {
        self.loop_sets.members(self.facts[id.index()].loops)
    }

    pub(crate) fn infer(&mut self, op: Op, dtype: DType, sources: &[Id]) -> Facts {
        let bounds = self.infer_bounds(op, dtype, sources);
        let mut facts = Facts { bounds, kinds: Kinds::of(&[op.kind()]), axes: Axes::default(), loops: 0 };
        for source in sources {
            let below = self.facts[source.index()];
            facts.kinds = facts.kinds.or(below.kinds);
            facts.axes = facts.axes.or(below.axes);
            facts.loops = self.loop_sets.union(facts.loops, below.loops);
        }
        match (op, sources) {
            (Op::Axis(axis), _) => facts.axes = Axes::only(axis),
            (Op::Reduce(_, axis), _) => facts.axes = facts.axes.without(Axes::only(axis)),
            (Op::At, [x, indices @ ..]) => {
                let used = self.free_axes(*x).iter().filter_map(|axis| indices.get(usize::from(axis)));
                facts.axes = used.fold(Axes::default(), |axes, &index| axes.or(self.free_axes(index)));
            }
            (Op::Range(name), _) => {
                let own = self.loop_sets.intern(Loops::from([name]));
                facts.loops = self.loop_sets.union(facts.loops, own);
            }
            (Op::Loop, [range, ..]) => {
                let bound = self.op(*range);
                let outer = self.loop_sets.members(facts.loops).iter().filter(|&&name| Op::Range(name) != bound);
                facts.loops = self.loop_sets.intern(outer.copied().collect());
            }
            _ => {}
        }
        facts
    }

    /// Whether `sign` is all ones where `x` is negative and otherwise zero, as in a floored division.
    fn is_sign_of(&self, sign: Id, x: Id) -> bool {
        let last = i128::from(self.dtype(x).bits()) - 1;
        self.dtype(x).is_signed()
            && self.matches(sign, Op::Shr).is_some_and(|[shifted, by]| shifted == x && self.as_int(by) == Some(last))
    }

    fn infer_bounds(&self, op: Op, dtype: DType, sources: &[Id]) -> Interval {
        let full = Interval::of(dtype);
        if full == Interval::ANY {
            return full;
        }
        let of = |&id: &Id| self.bounds(id);
        let below = |extent: &Id| Interval::new(0, (of(extent).hi - 1).max(0));
        let exact = match (op, sources) {
            (Op::Const(bits), _) => Scalar { dtype, bits }.to_int().map_or(full, Interval::point),
            (Op::Param(_), [least, greatest]) | (Op::Carried(_), [_, _, least, greatest]) => {
                of(least).hull(of(greatest))
            }
            // A counter that seemed constant would let what depends on it be hoisted from a loop that may never run.
            (Op::Range(_), [extent]) if of(extent).lo < 1 => below(extent).hull(Interval::point(1)),
            (Op::Axis(_) | Op::Range(_) | Op::Group, [extent]) => below(extent),
            (Op::Lane(count), _) => Interval::new(0, i128::from(count.max(1) - 1)),
            (Op::LaneCount, _) => Interval::new(1, 1024),
            (Op::At | Op::Check(_), [x, ..]) | (Op::Shuffle(_), [_, x]) => of(x),
            (Op::Cast, [x]) if dtype == DType::Bool => Interval::apply(Op::Ne, of(x), Interval::point(0)),
            (Op::Cast | Op::Bitcast | Op::Named(_), [x]) => of(x),
            (Op::Not, [x]) if !dtype.is_signed() => Interval::apply(Op::Sub, Interval::point(full.hi), of(x)),
            (Op::Clz, _) => Interval::new(0, dtype.bits().into()),
            (Op::MulHi, [a, b]) => {
                Interval::new(0, ((of(a).hi as u128).saturating_mul(of(b).hi as u128) >> dtype.bits()) as i128)
            }
            (Op::Select, [_, a, b]) => of(a).hull(of(b)),
            (Op::Get(member), &[tuple]) if self.op(tuple) == Op::If => {
                let yields = self.if_parts(tuple).1.map(|arm| arm.get(member as usize).map_or(full, of));
                yields[0].hull(yields[1])
            }
            (Op::Get(member), &[tuple]) if self.op(tuple) == Op::Loop => {
                self.loop_parts(tuple).carried.get(member as usize).map_or(full, of)
            }
            (Op::Reduce(Reduction::ArgMin | Reduction::ArgMax, _), [extent, _]) => below(extent),
            (Op::Reduce(Reduction::Min | Reduction::Max, _), [extent, x]) if of(extent).lo > 0 => of(x),
            (Op::Reduce(Reduction::Sum | Reduction::LeftSum, _), [extent, x]) => {
                Interval::apply(Op::Mul, of(extent), of(x))
            }
            (Op::Xor, &[x, sign] | &[sign, x]) if self.is_sign_of(sign, x) => {
                Interval::new(0, of(&x).hi.max(!of(&x).lo))
            }
            (_, [a]) if op.is_arithmetic() => Interval::apply(op, of(a), of(a)),
            (_, [a, b]) if op.is_arithmetic() => Interval::apply(op, of(a), of(b)),
            _ => full,
        };
        match dtype {
            _ if exact.within(full) => exact,
            DType::Index => exact.clamp(full),
            _ => full,
        }
    }
}
