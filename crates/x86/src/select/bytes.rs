//! A second form for integers and `bool`s that come from bytes: the low byte of each lane, side by side.
//!
//! An instruction then does four times the lanes. Both forms are selected, and a store of bytes takes this one if it
//! can, which mostly leaves the other unused. A `bool` is 0 or 1 here, so no mask is needed.

use miniptx_ir::{DType, Id, Op};

use super::Selector;
use super::arithmetic::Shift;
use super::linear::Linear;
use super::mask::{Logic, Mask};
use super::memory::{Elements, Offsets};
use super::value::Value;
use crate::mir::Operand::{In, Out};
use crate::mir::{self, Address, Reg, Regs, View};

impl Selector<'_> {
    /// The bytes at `start`. A tail takes them from the `lanes` that it has loaded under its mask.
    pub(super) fn load_bytes(&mut self, start: Address, dtype: DType, lanes: &[Reg], tail: Option<&Mask>) -> Regs {
        let bytes = match tail {
            None => self.load_vectors(start, self.parts(1)),
            Some(_) => self.pack_bytes(lanes, dtype),
        };
        if dtype == DType::Bool { bytes.into_iter().map(|x| self.nonzero_bytes(x)).collect() } else { bytes }
    }

    /// Writes `bytes` to `elements`, which are at `start`. A tail spreads them over lanes, to store under its mask.
    pub(super) fn store_bytes(&mut self, elements: &Elements, start: Address, bytes: &[Reg], tail: Option<&Mask>) {
        if tail.is_none() {
            return self.store_run(elements, start, bytes);
        }
        let (origin, offsets) = (self.staging(1), Offsets::Known(Linear::by_lane(0..self.lanes as i64)));
        self.store_vectors(origin, bytes);
        let lanes = self.load_lanes(&Elements { origin, offsets, ..*elements }, None);
        self.store_lanes(elements, &lanes, tail);
    }

    /// The low bytes of the arithmetic node `id`, if those of its sources decide them.
    pub(super) fn byte_arithmetic(&mut self, id: Id) -> Option<Regs> {
        let (graph, sources) = (self.graph, self.graph.sources(id));
        if !sources.iter().any(|source| self.low_bytes.contains_key(source))
            || sources.iter().chain([&id]).any(|&value| graph.dtype(value).is_float())
        {
            return None;
        }
        self.compute_bytes(id)
    }

    fn compute_bytes(&mut self, id: Id) -> Option<Regs> {
        let sources = self.graph.sources(id);
        let operands: Vec<Regs> = sources.iter().map(|&source| self.bytes_of(source)).collect::<Option<_>>()?;
        let part = |part: usize| self.byte_op(id, &operands.iter().map(|regs| regs[part]).collect::<Regs>());
        (0..operands[0].len()).map(part).collect()
    }

    /// A node is selected again in each arm that uses it, and may not have this form in all of them.
    pub(super) fn set_low_bytes(&mut self, id: Id, bytes: Option<Regs>) {
        match bytes {
            Some(bytes) => self.low_bytes.insert(id, bytes),
            None => self.low_bytes.remove(&id),
        };
    }

    /// The lanes of `id` from its bytes, if it joins so many terms that spreading them out costs less than the terms
    /// would as lanes. That is how a reduction takes in a chunk.
    pub(super) fn spread_bytes(&mut self, id: Id) -> Option<Value> {
        let (graph, op) = (self.graph, self.graph.op(id));
        let joins = matches!(op, Op::Min | Op::Max | Op::Add | Op::And | Op::Or)
            && graph.sources(id).iter().all(|&source| graph.op(source) == op);
        let (bytes, is_bool) = (self.low_bytes.get(&id).filter(|_| joins)?.clone(), graph.dtype(id) == DType::Bool);
        let sign = [DType::U8, DType::I8].iter().position(|&byte| is_bool || graph.bounds(id).fits(byte))?;
        let (extend, words) = (self.codes.extend[sign][0], self.width / 4);
        let part = |part: usize| {
            let front = self.permute(4, |word| (word < words).then(|| (bytes[part / 4], part % 4 * words + word)));
            self.pure(mir::Op::new(extend, [Out(self.full), In(front, View::Xmm)]))
        };
        let lanes: Regs = (0..4 * bytes.len()).map(part).collect();
        Some(match graph.dtype(id).size() {
            _ if is_bool => Value::Mask(self.nonzero_lanes(&lanes, DType::I32)),
            8 => Value::Vector(self.widening(self.codes.widen[sign], &lanes)),
            _ => Value::Vector(lanes),
        })
    }

    /// The bytes of `id`, whose type is a byte, even if it has only lanes so far.
    pub(super) fn packed_bytes(&mut self, id: Id) -> Regs {
        self.bytes_of(id).unwrap_or_else(|| {
            let lanes = self.vector(id);
            self.pack_bytes(&lanes, self.graph.dtype(id))
        })
    }

    fn pack_bytes(&mut self, lanes: &[Reg], dtype: DType) -> Regs {
        lanes.chunks(4).map(|lanes| self.pack_whole(lanes, dtype)).collect()
    }

    fn bytes_of(&mut self, id: Id) -> Option<Regs> {
        let is_deferred = |id| matches!(self.values.get(&id), Some(Value::Deferred(_)));
        match self.graph.op(id) {
            _ if self.is_uniform(id) => self.linear(id).map(|linear| self.linear_bytes(&linear)),
            Op::And if is_deferred(id) => self.compute_bytes(id),
            Op::Not if is_deferred(self.graph.sources(id)[0]) => self.compute_bytes(id),
            op if is_deferred(id) => {
                let narrow = |this: &mut Self, sides: [Linear; 2]| {
                    let [a, b] = sides.map(|side| this.linear_bytes(&side));
                    a.into_iter().zip(b).map(|(a, b)| this.compare_bytes(op, 0, a, b)).collect()
                };
                Some(self.narrow_edge(id, u8::MAX.into(), narrow, |this| {
                    let mask = this.compare_to_words(id);
                    let lanes = this.ones_where(&mask, DType::I32);
                    this.pack_bytes(&lanes, DType::U8)
                }))
            }
            _ => self.low_bytes.get(&id).cloned(),
        }
    }

    /// For a `linear` that is uniform or known.
    fn linear_bytes(&mut self, linear: &Linear) -> Regs {
        let (parts, per_part) = (self.parts(1), self.isa.vector_bytes());
        if !linear.has_terms() {
            let part = |part: usize| self.constant_vector(1, |byte| linear.constant_in(part * per_part + byte));
            return (0..parts).map(part).collect();
        }
        let (lanes, first) = (self.linear_vector(linear, 4), self.splat_byte(0));
        Regs::from_elem(self.binary(self.codes.shuffle_bytes, lanes[0], first), parts)
    }

    fn byte_op(&mut self, id: Id, operands: &[Reg]) -> Option<Reg> {
        let (graph, codes) = (self.graph, self.codes);
        let (op, sources, is_bool) = (graph.op(id), graph.sources(id), graph.dtype(id) == DType::Bool);
        // Order and equality need the whole values: unsigned, or else signed.
        let whole = [DType::U8, DType::I8].iter().position(|&byte| sources.iter().all(|&x| graph.bounds(x).fits(byte)));
        let shift = || graph.as_int(sources[1]).filter(|count| (0..8).contains(count)).map(|count| count as u8);
        Some(match (op, operands) {
            (Op::Cast, &[a]) if is_bool => whole.map(|_| self.nonzero_bytes(a))?,
            (Op::Cast | Op::Bitcast, &[a]) => a,
            (Op::Not, &[a]) => self.with_byte(Logic::Xor, a, if is_bool { 1 } else { u8::MAX }),
            (Op::And, &[a, b]) => self.bitwise(Logic::And, a, b),
            (Op::Or, &[a, b]) => self.bitwise(Logic::Or, a, b),
            (Op::Xor, &[a, b]) => self.bitwise(Logic::Xor, a, b),
            (Op::Add, &[a, b]) => self.commutative(codes.byte_add, a, b),
            (Op::Sub, &[a, b]) => self.binary(codes.byte_sub, a, b),
            (Op::Min, &[a, b]) => self.commutative(codes.byte_min[whole?], a, b),
            (Op::Max, &[a, b]) => self.commutative(codes.byte_max[whole?], a, b),
            (Op::Shl, &[a, _]) => {
                let moved = self.shift_by(Shift::Left, 4, a, shift()?);
                self.with_byte(Logic::And, moved, u8::MAX << shift()?)
            }
            (Op::Shr, &[a, _]) if whole == Some(0) => {
                let moved = self.shift_by(Shift::LogicalRight, 4, a, shift()?);
                self.with_byte(Logic::And, moved, u8::MAX >> shift()?)
            }
            (Op::Eq | Op::Ne | Op::Lt | Op::Le, &[a, b]) => self.compare_bytes(op, whole?, a, b),
            (Op::Select, &[condition, chosen, otherwise]) => {
                let zero = self.splat_byte(0);
                let ones = self.binary(codes.byte_sub, zero, condition);
                let [a, b] = [self.bitwise(Logic::And, ones, chosen), self.bitwise(Logic::AndNot, ones, otherwise)];
                self.bitwise(Logic::Or, a, b)
            }
            _ => return None,
        })
    }

    /// `sign` is 1 for signed bytes, and else 0.
    fn compare_bytes(&mut self, op: Op, sign: usize, a: Reg, b: Reg) -> Reg {
        // `a < b` where their maximum is not `a`, and `a <= b` where it is `b`.
        let greater = self.commutative(self.codes.byte_max[sign], a, b);
        let difference = match op {
            Op::Lt => self.bitwise(Logic::Xor, greater, a),
            Op::Le => self.bitwise(Logic::Xor, greater, b),
            _ => self.bitwise(Logic::Xor, a, b),
        };
        let differs = self.nonzero_bytes(difference);
        if matches!(op, Op::Eq | Op::Le) { self.with_byte(Logic::Xor, differs, 1) } else { differs }
    }

    fn splat_byte(&mut self, byte: u8) -> Reg {
        self.constant_vector(1, |_| byte.into())
    }

    fn with_byte(&mut self, logic: Logic, a: Reg, byte: u8) -> Reg {
        let b = self.splat_byte(byte);
        self.bitwise(logic, a, b)
    }

    fn nonzero_bytes(&mut self, x: Reg) -> Reg {
        let one = self.splat_byte(1);
        self.commutative(self.codes.byte_min[0], x, one)
    }
}
