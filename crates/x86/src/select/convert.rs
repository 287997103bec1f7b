//! Casts between vectors.

use iced_x86::Code;
use miniptx_ir::{self as ir, DType, Id};

use super::arithmetic::Shift;
use super::mask::{Logic, Mask};
use super::value::Value;
use super::{Selector, by_size, element_size};
use crate::isa::{Isa, MISSING};
use crate::mir::Operand::{Any, Imm8, In, Out};
use crate::mir::{Op, Reg, Regs, View};

impl Selector<'_> {
    pub(super) fn convert(&mut self, id: Id) -> Value {
        let [source] = self.graph.operands(id);
        let (mut from, to) = (self.graph.dtype(source), self.graph.dtype(id));
        if from == DType::Bool {
            let mask = self.mask(source, element_size(to));
            return if to == DType::Bool { Value::Mask(mask) } else { Value::Vector(self.ones_where(&mask, to)) };
        }
        let mut x = self.vector(source);
        if from == DType::F16 && to != from && self.graph.op(id) == ir::Op::Cast {
            (x, from) = (self.between_floats(from, DType::F32, &x), DType::F32);
        }
        let bounds = self.graph.bounds(source);
        Value::Vector(match (self.graph.op(id), from.is_float(), to.is_float()) {
            _ if from == to => x,
            (ir::Op::Cast, ..) if to == DType::Bool => return Value::Mask(self.nonzero_lanes(&x, from)),
            (ir::Op::Bitcast, ..) | (_, false, false) => {
                let resized = match (element_size(from), element_size(to)) {
                    (4, 8) => self.widening(self.codes.widen[usize::from(from.is_signed())], &x),
                    (8, 4) => self.truncate(&x),
                    _ => x,
                };
                // A narrow float's bits are extended with zeros, as an unsigned integer is.
                let same_bits = from.size() == to.size() && !from.is_signed() && !to.is_signed();
                if same_bits || bounds.fits(to) && to.is_int() { resized } else { self.wrap_lanes(resized, to) }
            }
            (_, false, true) => {
                let signed = bounds.fits(DType::int(element_size(from), true));
                let code = by_size(by_size(self.codes.int_to_float[usize::from(signed)], from.size()), to.size());
                self.resizing(if to.is_narrow() { MISSING } else { code }, from, to, &x)
            }
            (_, true, false) => {
                let signed = to.is_signed() || to.is_narrow();
                let code = by_size(by_size(self.codes.float_to_int[usize::from(signed)], to.size()), from.size());
                let whole = self.resizing(if from.is_narrow() { MISSING } else { code }, from, to, &x);
                self.wrap_lanes(whole, to)
            }
            (_, true, true) => self.between_floats(from, to, &x),
        })
    }

    /// 1 of `dtype` where `mask` holds, and 0 elsewhere.
    pub(super) fn ones_where(&mut self, mask: &Mask, dtype: DType) -> Regs {
        let [one, zero]: [Regs; 2] = [1, 0].map(|value| {
            let constant = self.splat_constant(mask.size, ir::Scalar::int(dtype, value).bits as i64);
            Regs::from_elem(constant, mask.regs.len())
        });
        self.blend(mask, &one, &zero)
    }

    pub(super) fn nonzero_lanes(&mut self, x: &[Reg], dtype: DType) -> Mask {
        self.lacks_instruction |= dtype.is_float() && dtype.is_narrow();
        let zeros = Regs::from_elem(self.splat_constant(4, 0), x.len());
        self.compare_vectors(ir::Op::Ne, dtype, [x, &zeros], None)
    }

    /// Cuts 32-bit elements down to a narrow `dtype` and extends them again.
    pub(super) fn wrap_lanes(&mut self, x: Regs, dtype: DType) -> Regs {
        if !dtype.is_narrow() {
            return x;
        }
        let spare = 32 - dtype.bits() as u8;
        let wrap = |x| {
            if dtype.is_signed() {
                let high = self.shift_by(Shift::Left, 4, x, spare);
                self.shift_by(Shift::ArithmeticRight, 4, high, spare)
            } else {
                let low_bits = self.splat_constant(4, (1 << dtype.bits()) - 1);
                self.bitwise(Logic::And, x, low_bits)
            }
        };
        x.into_iter().map(wrap).collect()
    }

    fn between_floats(&mut self, from: DType, to: DType, x: &[Reg]) -> Regs {
        let codes = self.codes;
        match (from, to) {
            (DType::F32, DType::F64) => self.resizing(codes.f32_to_f64, from, to, x),
            (DType::F64, DType::F32) => self.resizing(codes.f64_to_f32, from, to, x),
            (DType::F16, DType::F32) => x.iter().map(|&x| self.widen_halves(x)).collect(),
            (DType::F32, DType::F16) => x.iter().map(|&x| self.round_to_halves(x)).collect(),
            _ => self.resizing(MISSING, from, to, x),
        }
    }

    /// Half a vector register.
    pub(super) fn half(&self) -> View {
        View::vector(self.isa.vector_bytes() / 2)
    }

    /// Applies `code`, which takes or gives half a vector if the types' sizes differ.
    fn resizing(&mut self, code: Code, from: DType, to: DType, x: &[Reg]) -> Regs {
        match (element_size(from), element_size(to)) {
            (4, 8) => self.widening(code, x),
            (8, 4) => {
                let (full, half, count) = (self.full, self.half(), self.width / 2);
                let pair = |pair: &[Reg]| {
                    let halves = [pair[0], pair[1]].map(|x| self.pure(Op::new(code, [Out(half), Any(x, full)])));
                    self.permute(4, |element| Some((halves[element / count], element % count)))
                };
                x.chunks(2).map(pair).collect()
            }
            _ => x.iter().map(|&x| self.unary(code, x)).collect(),
        }
    }

    /// Applies `code`, from half a vector to a whole one, to both halves of each of `x`.
    pub(super) fn widening(&mut self, code: Code, x: &[Reg]) -> Regs {
        let (full, half) = (self.full, self.half());
        let halves = |&x: &Reg| [x, self.upper_half(x)].map(|x| self.pure(Op::new(code, [Out(full), Any(x, half)])));
        x.iter().flat_map(halves).collect()
    }

    pub(super) fn upper_half(&mut self, x: Reg) -> Reg {
        let code = match self.isa {
            Isa::Avx2 => Code::VEX_Vextractf128_xmmm128_ymm_imm8,
            Isa::Avx512 => Code::EVEX_Vextractf64x4_ymmm256_k1z_zmm_imm8,
        };
        self.pure(Op::new(code, [Out(self.half()), In(x, self.full), Imm8(1)]))
    }

    /// The low halves of 64-bit elements.
    pub(super) fn truncate(&mut self, x: &[Reg]) -> Regs {
        let width = self.width;
        x.chunks(2)
            .map(|pair| self.permute(4, |element| Some((pair[2 * element / width], 2 * element % width))))
            .collect()
    }

    /// One full vector of the narrow elements in `regs`. They are within their type, so packing saturates none.
    pub(super) fn pack_whole(&mut self, regs: &[Reg], dtype: DType) -> Reg {
        let [to_words, to_bytes] = self.codes.pack.map(|by_sign| by_sign[usize::from(dtype.is_signed())]);
        let words: Regs = regs.chunks(2).map(|pair| self.binary(to_words, pair[0], pair[1])).collect();
        let mixed = if let [low, high] = words[..] { self.binary(to_bytes, low, high) } else { words[0] };
        // Each 16-byte block now has a piece of every register.
        let (from_each, in_piece) = (self.width / regs.len(), 4 / regs.len());
        self.permute(4, |element| {
            let (reg, within) = (element / from_each, element % from_each);
            Some((mixed, within / in_piece * 4 + reg * in_piece + within % in_piece))
        })
    }

    /// The low `size` bytes, 1 or 2, of each 32-bit element, together at the start of a register.
    pub(super) fn pack(&mut self, x: Reg, size: usize) -> Reg {
        if self.isa == Isa::Avx512 {
            let packed = View::vector(self.width * size);
            return self.pure(Op::new(narrowing_store(size), [Out(packed), In(x, self.full)]));
        }
        let to_front = self.constant_vector(1, |byte| (byte % 16 / size * 4 + byte % size) as i64 % 16);
        let in_blocks = self.binary(self.codes.shuffle_bytes, x, to_front);
        self.permute(4, |element| (element < 2 * size).then(|| (in_blocks, element / size * 4 + element % size)))
    }
}

/// AVX-512's move of the low `size` bytes of each 32-bit element.
pub fn narrowing_store(size: usize) -> Code {
    if size == 1 { Code::EVEX_Vpmovdb_xmmm128_k1z_zmm } else { Code::EVEX_Vpmovdw_ymmm256_k1z_zmm }
}
