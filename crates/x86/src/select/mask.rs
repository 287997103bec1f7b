//! Varying `bool`s. With AVX2 a mask is a vector whose elements are all ones or all zeros; with AVX-512 it is a mask
//! register, in which any bits past the vector's elements are arbitrary.

use iced_x86::Code;
use miniptx_ir::{self as ir, DType, Id};

use super::linear::Linear;
use super::value::Value;
use super::{Selector, by_size, element_size};
use crate::isa::Isa;
use crate::mir::Operand::{Any, Imm8, In, Out};
use crate::mir::{Class, Condition, Op, Reg, Regs, Test, View};

/// How far to look for the comparison behind a `bool`.
const MOST_STEPS: usize = 16;

/// One register for each vector of a value whose elements have `size` bytes.
#[derive(Clone, Debug)]
pub struct Mask {
    pub size: usize,
    pub regs: Regs,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Logic {
    And,
    /// The second, and not the first.
    AndNot,
    Or,
    Xor,
}

impl Selector<'_> {
    /// The element size of the comparison that the `bool` `id` comes from.
    pub(super) fn natural_mask_size(&self, mut id: Id) -> usize {
        for _ in 0..MOST_STEPS {
            match (self.values.get(&id), self.graph.op(id), self.graph.sources(id)) {
                (Some(Value::Mask(mask)), ..) => return mask.size,
                (_, op, &[a, _]) if op.is_comparison() => return element_size(self.graph.dtype(a)),
                (_, ir::Op::Not | ir::Op::And | ir::Op::Or | ir::Op::Xor | ir::Op::Select, sources) => {
                    id = *sources.iter().rfind(|&&source| self.divergence.varies(source)).unwrap_or(&sources[0]);
                }
                _ => break,
            }
        }
        4
    }

    /// The lanes of the `bool` `id`, for elements of `size` bytes.
    pub(super) fn mask(&mut self, id: Id, size: usize) -> Mask {
        let mask = match self.value(id) {
            Value::Mask(mask) => mask,
            Value::Linear(linear) if !linear.has_terms() => {
                self.constant_mask(size, |lane| linear.constant_in(lane) != 0)
            }
            Value::Linear(linear) => {
                let ones = self.materialize(&linear.scaled(-1));
                let everywhere = match self.isa {
                    Isa::Avx2 => self.broadcast(ones, 4),
                    Isa::Avx512 => self.pure(Op::new(Code::VEX_Kmovw_kr_r32, [Out(View::Mask), In(ones, View::Dword)])),
                };
                Mask { size, regs: Regs::from_elem(everywhere, self.parts(size)) }
            }
            Value::Deferred(_) if self.graph.op(id) == ir::Op::And => {
                let [a, b] = self.graph.operands(id).map(|source| self.mask(source, size));
                self.logic(Logic::And, &a, &b)
            }
            Value::Deferred(_) if size < element_size(self.graph.dtype(self.graph.sources(id)[0])) => {
                let narrow = |this: &mut Self, sides: [Linear; 2]| {
                    let [a, b] = sides.map(|side| this.linear_vector(&side, size));
                    this.compare_vectors(this.graph.op(id), DType::I32, [&a, &b], None).regs
                };
                Mask {
                    size,
                    regs: self.narrow_edge(id, i32::MAX.into(), narrow, |this| this.compare_to_words(id).regs),
                }
            }
            Value::Deferred(_) => self.compare(id, None),
            _ => unreachable!("only a bool is asked for as a mask"),
        };
        self.resize_mask(&mask, size)
    }

    /// The lanes that are active and in which all `conditions` hold, unless that is sure to be all of them.
    pub(super) fn active_where(&mut self, conditions: &[Id], size: usize) -> Option<Mask> {
        let active = self.active.clone().map(|active| self.resize_mask(&active, size));
        conditions.iter().fold(active, |all, &condition| {
            let mask = self.mask(condition, size);
            Some(all.map_or(mask.clone(), |all| self.logic(Logic::And, &all, &mask)))
        })
    }

    pub(super) fn constant_mask(&mut self, size: usize, holds: impl Fn(usize) -> bool) -> Mask {
        let (parts, per_part) = (self.parts(size), self.isa.vector_bytes() / size);
        let part = |part: usize| self.constant_mask_part(size, |element| holds(part * per_part + element));
        Mask { size, regs: (0..parts).map(part).collect() }
    }

    pub(super) fn constant_mask_part(&mut self, size: usize, holds: impl Fn(usize) -> bool) -> Reg {
        if self.isa == Isa::Avx2 {
            return self.constant_vector(size, |element| -i64::from(holds(element)));
        }
        let bits = (0..64 / size).fold(0, |bits, element| bits | u16::from(holds(element)) << element);
        self.out.constant(Class::Mask, &bits.to_le_bytes())
    }

    pub(super) fn resize_mask(&mut self, mask: &Mask, size: usize) -> Mask {
        let regs = match (self.isa, size) {
            _ if mask.size == size => mask.regs.clone(),
            (Isa::Avx2, 4) => self.truncate(&mask.regs),
            (Isa::Avx2, _) => self.widening(self.codes.widen[1], &mask.regs),
            (Isa::Avx512, 4) => {
                let join = |pair: &[Reg]| self.mask_op(Code::VEX_Kunpckbw_kr_kr_kr, pair[1], pair[0]);
                mask.regs.chunks(2).map(join).collect()
            }
            (Isa::Avx512, _) => {
                let high =
                    |reg| Op::new(Code::VEX_Kshiftrw_kr_kr_imm8, [Out(View::Mask), In(reg, View::Mask), Imm8(8)]);
                mask.regs.iter().flat_map(|&reg| [reg, self.pure(high(reg))]).collect()
            }
        };
        Mask { size, regs }
    }

    fn mask_op(&mut self, code: Code, a: Reg, b: Reg) -> Reg {
        self.pure(Op::new(code, [Out(View::Mask), In(a, View::Mask), In(b, View::Mask)]))
    }

    /// `logic` on the bits of two vectors or of two mask registers.
    pub(super) fn bitwise(&mut self, logic: Logic, a: Reg, b: Reg) -> Reg {
        let (vector, mask) = match logic {
            Logic::And => (self.codes.and, Code::VEX_Kandw_kr_kr_kr),
            Logic::AndNot => (self.codes.and_not, Code::VEX_Kandnw_kr_kr_kr),
            Logic::Or => (self.codes.or, Code::VEX_Korw_kr_kr_kr),
            Logic::Xor => (self.codes.xor, Code::VEX_Kxorw_kr_kr_kr),
        };
        match (self.out.class(a), logic) {
            (Class::Mask, _) => self.mask_op(mask, a, b),
            (_, Logic::AndNot) => self.binary(vector, a, b),
            _ => self.commutative(vector, a, b),
        }
    }

    pub(super) fn logic(&mut self, logic: Logic, a: &Mask, b: &Mask) -> Mask {
        let b = self.resize_mask(b, a.size);
        Mask { size: a.size, regs: a.regs.iter().zip(b.regs).map(|(&a, b)| self.bitwise(logic, a, b)).collect() }
    }

    pub(super) fn complement(&mut self, mask: &Mask) -> Mask {
        let not = |&reg: &Reg| match self.isa {
            Isa::Avx2 => {
                let ones = self.splat_constant(4, -1);
                self.bitwise(Logic::Xor, reg, ones)
            }
            Isa::Avx512 => self.pure(Op::new(Code::VEX_Knotw_kr_kr, [Out(View::Mask), In(reg, View::Mask)])),
        };
        Mask { size: mask.size, regs: mask.regs.iter().map(not).collect() }
    }

    /// `chosen` where `mask` holds and `otherwise` elsewhere, for vectors or for masks of its size.
    pub(super) fn blend(&mut self, mask: &Mask, chosen: &[Reg], otherwise: &[Reg]) -> Regs {
        let (full, code, zero) = (self.full, by_size(self.codes.blend, mask.size), self.splat_constant(4, 0));
        let part = |((&mask, &chosen), &otherwise): ((&Reg, &Reg), &Reg)| match self.isa {
            _ if chosen == otherwise => chosen,
            Isa::Avx2 if otherwise == zero => self.bitwise(Logic::And, mask, chosen),
            Isa::Avx2 if chosen == zero => self.bitwise(Logic::AndNot, mask, otherwise),
            Isa::Avx2 => self.pure(Op::new(code, [Out(full), In(otherwise, full), Any(chosen, full), In(mask, full)])),
            Isa::Avx512 if self.out.class(chosen) == Class::Mask => {
                let (a, b) = (self.bitwise(Logic::And, mask, chosen), self.bitwise(Logic::AndNot, mask, otherwise));
                self.bitwise(Logic::Or, a, b)
            }
            Isa::Avx512 => self.pure(Op::new(code, [Out(full), In(otherwise, full), Any(chosen, full)]).merging(mask)),
        };
        mask.regs.iter().zip(chosen).zip(otherwise).map(part).collect()
    }

    /// The test that `mask` holds in some lane.
    pub(super) fn any(&mut self, mask: &Mask) -> Test {
        let (&last, rest) = mask.regs.split_last().expect("a mask has a register");
        let rest = rest.iter().copied().reduce(|a, b| self.bitwise(Logic::Or, a, b));
        let op = match self.isa {
            Isa::Avx2 => {
                let all = rest.map_or(last, |rest| self.bitwise(Logic::Or, rest, last));
                Op::new(Code::VEX_Vtestps_ymm_ymmm256, [In(all, self.full), In(all, self.full)])
            }
            Isa::Avx512 => {
                let code = by_size([Code::VEX_Kortestw_kr_kr, Code::VEX_Kortestb_kr_kr], mask.size);
                Op::new(code, [In(rest.unwrap_or(last), View::Mask), In(last, View::Mask)])
            }
        };
        Test { op, holds: Condition::NotEqual }
    }

    /// One register of a mask for 32-bit elements, as a bit for each lane in a general register.
    pub(super) fn mask_bits(&mut self, part: Reg) -> Reg {
        self.pure(match self.isa {
            Isa::Avx2 => Op::new(Code::VEX_Vmovmskps_r32_ymm, [Out(View::Dword), In(part, self.full)]),
            Isa::Avx512 => Op::new(Code::VEX_Kmovw_r32_kr, [Out(View::Dword), In(part, View::Mask)]),
        })
    }

    /// The lanes in which the comparison `id` holds, `among` those of an AVX-512 mask.
    pub(super) fn compare(&mut self, id: Id, among: Option<&Mask>) -> Mask {
        let [a, b] = self.graph.operands(id);
        let (x, y, dtype) = (self.vector(a), self.vector(b), self.graph.dtype(a));
        let as_signed = DType::int(dtype.size(), true);
        let dtype = if [a, b].iter().all(|&side| self.graph.bounds(side).fits(as_signed)) { as_signed } else { dtype };
        self.compare_vectors(self.graph.op(id), dtype, [&x, &y], among)
    }

    /// The comparison `id`, as a mask for 32-bit elements.
    pub(super) fn compare_to_words(&mut self, id: Id) -> Mask {
        let mask = self.compare(id, None);
        self.resize_mask(&mask, 4)
    }

    pub(super) fn compare_vectors(
        &mut self,
        op: ir::Op,
        dtype: DType,
        [a, b]: [&[Reg]; 2],
        among: Option<&Mask>,
    ) -> Mask {
        let (size, full) = (element_size(dtype), self.full);
        // Floats and AVX-512's integers number their predicates alike.
        let predicate = match op {
            ir::Op::Eq => 0,
            ir::Op::Lt => 1,
            ir::Op::Le => 2,
            _ => 4,
        };
        let (code, result) = match self.isa {
            Isa::Avx2 if dtype.is_float() => (self.codes.float_compare, full),
            Isa::Avx2 => return self.compare_integers_with_avx2(op, dtype, a, b),
            Isa::Avx512 if dtype.is_float() => (self.codes.float_compare, View::Mask),
            Isa::Avx512 if dtype.is_signed() => {
                ([Code::EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8, Code::EVEX_Vpcmpq_kr_k1_zmm_zmmm512b64_imm8], View::Mask)
            }
            Isa::Avx512 => (
                [Code::EVEX_Vpcmpud_kr_k1_zmm_zmmm512b32_imm8, Code::EVEX_Vpcmpuq_kr_k1_zmm_zmmm512b64_imm8],
                View::Mask,
            ),
        };
        let op = |part: usize| Op {
            mask: among.map(|among| among.regs[part]),
            ..Op::new(by_size(code, size), [Out(result), In(a[part], full), Any(b[part], full), Imm8(predicate)])
        };
        Mask { size, regs: (0..a.len()).map(|part| self.pure(op(part))).collect() }
    }

    /// AVX2 has only equality and signed `>`.
    fn compare_integers_with_avx2(&mut self, op: ir::Op, dtype: DType, a: &[Reg], b: &[Reg]) -> Mask {
        let size = element_size(dtype);
        let equal = by_size([Code::VEX_Vpcmpeqd_ymm_ymm_ymmm256, Code::VEX_Vpcmpeqq_ymm_ymm_ymmm256], size);
        let greater = by_size([Code::VEX_Vpcmpgtd_ymm_ymm_ymmm256, Code::VEX_Vpcmpgtq_ymm_ymm_ymmm256], size);
        self.lacks_instruction |= matches!(op, ir::Op::Lt | ir::Op::Le) && !dtype.is_signed();
        let part = |(&a, &b): (&Reg, &Reg)| match op {
            ir::Op::Lt => self.binary(greater, b, a),
            ir::Op::Le => self.binary(greater, a, b),
            _ => self.commutative(equal, a, b),
        };
        let mask = Mask { size, regs: a.iter().zip(b).map(part).collect() };
        if matches!(op, ir::Op::Le | ir::Op::Ne) { self.complement(&mask) } else { mask }
    }
}
