//! Arithmetic on vectors.

use miniptx_ir::{self as ir, DType, Id};

use super::mask::{Logic, Mask};
use super::value::Value;
use super::{Selector, by_size, element_size};
use crate::isa::{Isa, MISSING};
use crate::mir::Operand::{Any, Imm8, In, Out, Tied};
use crate::mir::{Freedom, Op, Reg, Regs};

/// In the order of [`Codes::shift`](crate::isa::Codes::shift).
#[derive(Clone, Copy)]
pub enum Shift {
    Left,
    LogicalRight,
    ArithmeticRight,
}

/// Rounding leaves the inexact flag alone.
const QUIETLY: u8 = 8;

impl Selector<'_> {
    pub(super) fn vector_arithmetic(&mut self, id: Id) -> Value {
        let (op, dtype) = (self.graph.op(id), self.graph.dtype(id));
        match op {
            ir::Op::Cast | ir::Op::Bitcast => self.convert(id),
            _ if op.is_comparison() => Value::Mask(self.compare(id, None)),
            _ if dtype == DType::Bool => Value::Mask(self.boolean(id)),
            ir::Op::Select => Value::Vector(self.choose_lanes(id)),
            _ if dtype.is_float() => Value::Vector(self.float_arithmetic(id)),
            _ => Value::Vector(self.integer_arithmetic(id)),
        }
    }

    fn map(&mut self, a: Id, mut part: impl FnMut(&mut Self, Reg) -> Reg) -> Regs {
        self.vector(a).into_iter().map(|a| part(self, a)).collect()
    }

    fn zip(&mut self, [a, b]: [Id; 2], mut part: impl FnMut(&mut Self, Reg, Reg) -> Reg) -> Regs {
        let (a, b) = (self.vector(a), self.vector(b));
        a.into_iter().zip(b).map(|(a, b)| part(self, a, b)).collect()
    }

    /// The logic of `And`, `Or` or `Xor` `id`, and its operands, having looked through a `Not`.
    fn logic_of(&self, id: Id) -> (Logic, [Id; 2]) {
        let [a, b] = self.graph.operands(id);
        match (self.graph.op(id), self.look_through(a, ir::Op::Not), self.look_through(b, ir::Op::Not)) {
            (ir::Op::And, Some([a]), _) => (Logic::AndNot, [a, b]),
            (ir::Op::And, _, Some([b])) => (Logic::AndNot, [b, a]),
            (ir::Op::And, ..) => (Logic::And, [a, b]),
            (ir::Op::Or, ..) => (Logic::Or, [a, b]),
            _ => (Logic::Xor, [a, b]),
        }
    }

    fn boolean(&mut self, id: Id) -> Mask {
        let size = self.natural_mask_size(id);
        match (self.graph.op(id), self.graph.sources(id)) {
            (ir::Op::Not, &[a]) => {
                let a = self.mask(a, size);
                self.complement(&a)
            }
            (ir::Op::Select, _) => {
                let [condition, chosen, otherwise] = self.graph.operands(id).map(|source| self.mask(source, size));
                Mask { size, regs: self.blend(&condition, &chosen.regs, &otherwise.regs) }
            }
            _ => {
                let (logic, sources) = self.logic_of(id);
                let [a, b] = sources.map(|source| self.mask(source, size));
                // Comparing under the first mask saves an instruction, and one of only seven mask registers.
                let compares_alike = self.graph.op(sources[1]).is_comparison()
                    && matches!(self.values.get(&sources[1]), Some(Value::Mask(own)) if own.size == size);
                if logic == Logic::And && self.isa == Isa::Avx512 && compares_alike {
                    return self.compare(sources[1], Some(&a));
                }
                self.logic(logic, &a, &b)
            }
        }
    }

    fn choose_lanes(&mut self, id: Id) -> Regs {
        let [mut condition, mut chosen, mut otherwise] = self.graph.operands(id);
        if let Some([opposite]) = self.look_through(condition, ir::Op::Not) {
            (condition, chosen, otherwise) = (opposite, otherwise, chosen);
        }
        let (dtype, codes) = (self.graph.dtype(id), self.codes);
        let size = element_size(dtype);
        if let Some(known) = self.linear(condition).filter(|linear| !linear.has_terms()) {
            return self.interleave([otherwise, chosen], |lane| known.constant_in(lane) != 0);
        }
        let extreme = match self.look_through(condition, ir::Op::Lt).filter(|_| dtype.is_float()) {
            Some(compared) if compared == [chosen, otherwise] => Some(codes.float_lesser),
            Some(compared) if compared == [otherwise, chosen] => Some(codes.float_greater),
            _ => None,
        };
        if let Some(code) = extreme {
            return self.zip([chosen, otherwise], |this, a, b| this.binary(by_size(code, size), a, b));
        }
        let (mask, chosen, otherwise) = (self.mask(condition, size), self.vector(chosen), self.vector(otherwise));
        self.blend(&mask, &chosen, &otherwise)
    }

    fn float_arithmetic(&mut self, id: Id) -> Regs {
        let (op, sources, codes, full) = (self.graph.op(id), self.graph.sources(id), self.codes, self.full);
        let size = self.graph.dtype(id).size();
        let pick = |pair| by_size(pair, size);
        let sign = 1 << (size * 8 - 1);
        match (op, sources) {
            (ir::Op::Neg | ir::Op::Abs, &[a]) => {
                let (logic, bits) = if op == ir::Op::Neg { (Logic::Xor, sign) } else { (Logic::And, !sign) };
                let bits = self.splat_constant(size, bits);
                self.map(a, |this, a| this.bitwise(logic, a, bits))
            }
            (ir::Op::Sqrt, &[a]) => self.map(a, |this, a| this.unary(pick(codes.sqrt), a)),
            (_, &[a]) => {
                let mode = [ir::Op::Rint, ir::Op::Floor, ir::Op::Ceil, ir::Op::Trunc].iter().position(|&x| x == op);
                let mode = Imm8(mode.expect("the other unary ops round") as u8 | QUIETLY);
                self.map(a, |this, a| this.pure(Op::new(pick(codes.round), [Out(full), Any(a, full), mode])))
            }
            (ir::Op::Add, &[a, b]) => self.zip([a, b], |this, a, b| this.commutative(pick(codes.float_add), a, b)),
            (ir::Op::Mul, &[a, b]) => self.zip([a, b], |this, a, b| this.commutative(pick(codes.float_mul), a, b)),
            (ir::Op::Sub, &[a, b]) => self.zip([a, b], |this, a, b| this.binary(pick(codes.float_sub), a, b)),
            (ir::Op::Div, &[a, b]) => self.zip([a, b], |this, a, b| this.binary(pick(codes.float_div), a, b)),
            (_, &[a, b]) => self.zip([a, b], |this, a, b| this.binary(MISSING, a, b)),
            _ => {
                let [(a, minus_a), (b, minus_b), (c, minus_c)] = self.graph.operands(id).map(|source| {
                    let negated = self.look_through(source, ir::Op::Neg);
                    (self.vector(negated.map_or(source, |[x]| x)), negated.is_some())
                });
                let [form_132, form_213, form_231] =
                    codes.fused[usize::from(minus_a != minus_b)][usize::from(minus_c)].map(pick);
                let fused = |((a, b), c)| {
                    let op = Op::new(form_231, [Tied(c, full), In(a, full), Any(b, full)]);
                    self.pure(op.with(Freedom::Fused(form_132, form_213)))
                };
                a.into_iter().zip(b).zip(c).map(fused).collect()
            }
        }
    }

    fn integer_arithmetic(&mut self, id: Id) -> Regs {
        let (graph, codes) = (self.graph, self.codes);
        let (op, dtype, sources) = (graph.op(id), graph.dtype(id), graph.sources(id));
        let (size, signed) = (dtype.size(), usize::from(dtype.is_signed()));
        let pick = |pair| by_size(pair, size);
        let all_fit = |narrower| size == 8 && sources.iter().all(|&source| graph.bounds(source).fits(narrower));
        let commutative = match (op, sources) {
            (ir::Op::Neg, &[a]) => {
                let zero = self.splat_constant(size, 0);
                return self.map(a, |this, a| this.binary(pick(codes.sub), zero, a));
            }
            (ir::Op::Not, &[a]) => {
                let ones = self.splat_constant(size, -1);
                return self.map(a, |this, a| this.bitwise(Logic::Xor, a, ones));
            }
            (ir::Op::Abs, &[a]) if dtype.is_unsigned() => return self.vector(a),
            (_, &[a]) => {
                return self.map(a, |this, a| this.unary(if op == ir::Op::Abs { pick(codes.abs) } else { MISSING }, a));
            }
            (ir::Op::Sub, &[a, b]) => return self.zip([a, b], |this, a, b| this.binary(pick(codes.sub), a, b)),
            (ir::Op::And | ir::Op::Or | ir::Op::Xor, _) => {
                let (logic, sources) = self.logic_of(id);
                return self.zip(sources, |this, a, b| this.bitwise(logic, a, b));
            }
            (ir::Op::Shl, &[a, count]) => return self.shift(Shift::Left, a, count),
            (ir::Op::Shr, &[a, count]) if graph.bounds(a).lo >= 0 => return self.shift(Shift::LogicalRight, a, count),
            (ir::Op::Shr, &[a, count]) if signed == 1 && self.isa == Isa::Avx2 && graph.as_int(count) == Some(63) => {
                let (x, zero) = (self.vector(a), self.splat_constant(size, 0));
                return self.compare_vectors(ir::Op::Lt, dtype, [&x, &vec![zero; x.len()]], None).regs;
            }
            (ir::Op::Shr, &[a, count]) => return self.shift(Shift::ArithmeticRight, a, count),
            (ir::Op::MulHi, &[a, b]) if size == 4 => return self.zip([a, b], Self::high_products),
            (ir::Op::Add, _) => pick(codes.add),
            (ir::Op::Mul, _) if all_fit(DType::U32) => {
                let factors = graph.operands(id).map(|factor| self.with_any_high_half(factor));
                return self.zip(factors, |this, a, b| this.commutative(codes.mul_halves[0], a, b));
            }
            (ir::Op::Mul, _) if all_fit(DType::I32) => codes.mul_halves[1],
            (ir::Op::Mul, _) => pick(codes.mul),
            (ir::Op::Min, _) => pick(codes.min[signed]),
            (ir::Op::Max, _) => pick(codes.max[signed]),
            _ => MISSING,
        };
        self.zip(graph.operands(id), |this, a, b| this.commutative(commutative, a, b))
    }

    /// `x`, or what it is the low half of.
    fn with_any_high_half(&self, x: Id) -> Id {
        match self.look_through(x, ir::Op::And) {
            Some([whole, mask]) if self.graph.as_int(mask) == Some(u32::MAX.into()) => whole,
            _ => x,
        }
    }

    fn shift(&mut self, kind: Shift, a: Id, count: Id) -> Regs {
        let size = self.graph.dtype(a).size();
        match self.graph.as_int(count) {
            Some(count) => self.map(a, |this, a| this.shift_by(kind, size, a, count as u8)),
            None => self.zip([a, count], |this, a, count| {
                this.binary(by_size(this.codes.shift[kind as usize], size), a, count)
            }),
        }
    }

    pub(super) fn shift_by(&mut self, kind: Shift, size: usize, a: Reg, count: u8) -> Reg {
        let code = by_size(self.codes.shift_by_constant[kind as usize], size);
        self.pure(Op::new(code, [Out(self.full), In(a, self.full), Imm8(count)]))
    }

    /// The upper halves of 32-bit products: the even elements' and the odd ones', each multiplied in 64 bits.
    fn high_products(&mut self, a: Reg, b: Reg) -> Reg {
        let even = self.commutative(self.codes.mul_halves[0], a, b);
        let [a, b] = [a, b].map(|x| self.shift_by(Shift::LogicalRight, 8, x, 32));
        let odd = self.commutative(self.codes.mul_halves[0], a, b);
        let even = self.shift_by(Shift::LogicalRight, 8, even, 32);
        self.permute(4, |element| Some((if element % 2 == 0 { even } else { odd }, element)))
    }
}
