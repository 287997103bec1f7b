//! Uniform integers and `bool`s, in general registers. Each is extended to 64 bits as its type is.

use iced_x86::{Code, Register};
use miniptx_ir::{self as ir, DType, Id};

use super::Selector;
use super::linear::Linear;
use super::value::Value;
use crate::mir::Operand::{Any, Fixed, Imm8, Imm32, In, Out, Tied};
use crate::mir::View::{Byte, Dword, Qword, Word};
use crate::mir::{Condition, Freedom, Op, Reg, Test, View};

impl Selector<'_> {
    pub(super) fn scalar_arithmetic(&mut self, id: Id) -> Value {
        let (graph, dtype) = (self.graph, self.graph.dtype(id));
        let (op, sources) = (graph.op(id), graph.sources(id));
        let result = match (op, sources) {
            (ir::Op::Select, &[condition, chosen, otherwise]) => {
                let (chosen, otherwise) = (self.scalar(chosen), self.scalar(otherwise));
                let test = self.test(condition);
                self.choose(test, chosen, otherwise)
            }
            (ir::Op::Cast, &[x]) => {
                let test = self.nonzero(x);
                self.truth(test)
            }
            _ if op.is_comparison() => {
                let test = self.comparison(id).expect("the operands are uniform integers");
                self.truth(test)
            }
            (_, &[a]) => self.scalar_unary(op, dtype, a),
            (_, &[a, b]) => self.scalar_binary(op, dtype, a, b),
            _ => unreachable!("{op:?} is not defined on integers"),
        };
        let may_wrap = matches!(op, ir::Op::Not | ir::Op::Abs | ir::Op::Mul | ir::Op::Shl | ir::Op::Div);
        Value::Linear(Linear::register(if may_wrap { self.wrap_scalar(result, dtype) } else { result }))
    }

    fn scalar_unary(&mut self, op: ir::Op, dtype: DType, a: Id) -> Reg {
        let x = self.scalar(a);
        match op {
            ir::Op::Not => self.pure(Op::new(Code::Not_rm64, [Tied(x, Qword)])),
            ir::Op::Abs if dtype.is_signed() => {
                let negated = self.pure(Op::new(Code::Neg_rm64, [Tied(x, Qword)]));
                self.choose(with_constant(x, Condition::Less, 0), negated, x)
            }
            _ => {
                self.lacks_instruction |= op != ir::Op::Abs;
                x
            }
        }
    }

    fn scalar_binary(&mut self, op: ir::Op, dtype: DType, a: Id, b: Id) -> Reg {
        let (x, y) = (self.scalar(a), self.scalar(b));
        let in_place = |code| Op::new(code, [Tied(x, Qword), Any(y, Qword)]).with(Freedom::Commutes);
        let shift = |code, x, count| Op::new(code, [Out(Qword), Any(x, Qword), In(count, Qword)]);
        match op {
            ir::Op::Mul => self.pure(in_place(Code::Imul_r64_rm64)),
            ir::Op::And => self.pure(in_place(Code::And_r64_rm64)),
            ir::Op::Or => self.pure(in_place(Code::Or_r64_rm64)),
            ir::Op::Xor => self.pure(in_place(Code::Xor_r64_rm64)),
            ir::Op::Shl => self.pure(shift(Code::VEX_Shlx_r64_rm64_r64, x, y)),
            ir::Op::Shr if dtype.is_signed() => self.pure(shift(Code::VEX_Sarx_r64_rm64_r64, x, y)),
            ir::Op::Shr => self.pure(shift(Code::VEX_Shrx_r64_rm64_r64, x, y)),
            ir::Op::Min | ir::Op::Max => {
                let less =
                    self.compare_scalars(ir::Op::Lt, dtype.is_signed(), &Linear::register(x), &Linear::register(y));
                if op == ir::Op::Min { self.choose(less, x, y) } else { self.choose(less, y, x) }
            }
            ir::Op::MulHi if dtype.size() == 4 => {
                let (product, half) = (self.pure(in_place(Code::Imul_r64_rm64)), self.constant_scalar(32));
                self.pure(shift(Code::VEX_Shrx_r64_rm64_r64, product, half))
            }
            ir::Op::MulHi => {
                self.out.effect(Op::new(Code::Mov_r64_rm64, [Fixed(Register::RAX), Any(x, Qword)]));
                self.out.effect(Op::new(Code::Mul_rm64, [Any(y, Qword)]));
                self.copy_of(Register::RDX)
            }
            ir::Op::Div | ir::Op::Rem => self.divide(op, dtype.is_signed(), x, b),
            _ => unreachable!("{op:?} of uniform integers is linear"),
        }
    }

    fn copy_of(&mut self, register: Register) -> Reg {
        self.out.pinned(Op::new(Code::Mov_r64_rm64, [Out(Qword), Fixed(register)]))
    }

    fn divide(&mut self, op: ir::Op, signed: bool, dividend: Reg, divisor: Id) -> Reg {
        let (known, divisor) = (self.graph.as_int(divisor), self.scalar(divisor));
        match known {
            Some(power) if signed && op == ir::Op::Div && power.count_ones() == 1 => {
                let biased = self.materialize(&Linear::register(dividend).at_offset(power as i64 - 1));
                let toward_zero = self.choose(with_constant(dividend, Condition::Less, 0), biased, dividend);
                self.pure(Op::new(Code::Sar_rm64_imm8, [Tied(toward_zero, Qword), Imm8(power.ilog2() as u8)]))
            }
            Some(..-1 | 1..) => self.divide_unchecked(op, signed, dividend, divisor),
            // The instruction faults on a divisor of 0 and may on -1, so for those it divides by 1 instead.
            _ => {
                let shifted = self.materialize(&Linear::register(divisor).at_offset(signed.into()));
                let (faults, one) =
                    (with_constant(shifted, Condition::NotAbove, signed.into()), self.constant_scalar(1));
                let safe = self.choose(faults, one, divisor);
                let result = self.divide_unchecked(op, signed, dividend, safe);
                if op == ir::Op::Rem || !signed {
                    return result;
                }
                let negated = self.pure(Op::new(Code::Neg_rm64, [Tied(result, Qword)]));
                self.choose(faults, negated, result)
            }
        }
    }

    fn divide_unchecked(&mut self, op: ir::Op, signed: bool, dividend: Reg, divisor: Reg) -> Reg {
        self.out.effect(Op::new(Code::Mov_r64_rm64, [Fixed(Register::RAX), Any(dividend, Qword)]));
        let zero_high = Op::new(Code::Xor_r32_rm32, [Fixed(Register::EDX), Fixed(Register::EDX)]);
        self.out.effect(if signed { Op::new(Code::Cqo, []) } else { zero_high });
        self.out.effect(Op::new(if signed { Code::Idiv_rm64 } else { Code::Div_rm64 }, [Any(divisor, Qword)]));
        self.copy_of(if op == ir::Op::Rem { Register::RDX } else { Register::RAX })
    }

    /// Cuts `x` down to `dtype` and extends it again.
    pub(super) fn wrap_scalar(&mut self, x: Reg, dtype: DType) -> Reg {
        if dtype == DType::Bool {
            return self.pure(Op::new(Code::And_rm64_imm32, [Tied(x, Qword), Imm32(1)]));
        }
        match extending_move(dtype) {
            (_, _, Qword) => x,
            (code, to, from) => self.pure(Op::new(code, [Out(to), Any(x, from)])),
        }
    }

    pub(super) fn choose(&mut self, test: Test, chosen: Reg, otherwise: Reg) -> Reg {
        let code = test.holds.conditional_move();
        self.out.after_compare(test.op, Op::new(code, [Tied(otherwise, Qword), Any(chosen, Qword)]))
    }

    /// 1 if `test` holds, else 0.
    pub(super) fn truth(&mut self, test: Test) -> Reg {
        let (one, zero) = (self.constant_scalar(1), self.constant_scalar(0));
        self.choose(test, one, zero)
    }

    fn nonzero(&mut self, id: Id) -> Test {
        with_constant(self.scalar(id), Condition::NotEqual, 0)
    }

    /// The test for the uniform `bool` `id`.
    pub(super) fn test(&mut self, id: Id) -> Test {
        self.comparison(id).unwrap_or_else(|| self.nonzero(id))
    }

    /// The test that `id` makes, if it compares uniform integers that the kernel has.
    fn comparison(&mut self, id: Id) -> Option<Test> {
        let (op, &[a, b]) = (self.graph.op(id), self.graph.sources(id)) else { return None };
        let dtype = self.graph.dtype(a);
        let [a, b] = [a, b].map(|side| self.linear(side).filter(Linear::is_uniform));
        let (a, b) = a.zip(b).filter(|_| op.is_comparison() && !dtype.is_float())?;
        Some(self.compare_scalars(op, dtype.is_signed(), &a, &b))
    }

    pub(super) fn compare_scalars(&mut self, op: ir::Op, signed: bool, a: &Linear, b: &Linear) -> Test {
        let holds = match (op, signed) {
            (ir::Op::Lt, true) => Condition::Less,
            (ir::Op::Lt, false) => Condition::Below,
            (ir::Op::Le, true) => Condition::NotGreater,
            (ir::Op::Le, false) => Condition::NotAbove,
            (ir::Op::Eq, _) => Condition::Equal,
            _ => Condition::NotEqual,
        };
        let a = self.materialize(a);
        match b.known().and_then(|constant| i32::try_from(constant).ok()) {
            Some(constant) => with_constant(a, holds, constant),
            None => Test { op: Op::new(Code::Cmp_r64_rm64, [In(a, Qword), Any(self.materialize(b), Qword)]), holds },
        }
    }
}

pub fn with_constant(x: Reg, holds: Condition, constant: i32) -> Test {
    Test { op: Op::new(Code::Cmp_rm64_imm32, [Any(x, Qword), Imm32(constant)]), holds }
}

/// The move that extends a `dtype` to 64 bits, with the views of its result and of its source.
pub fn extending_move(dtype: DType) -> (Code, View, View) {
    match (dtype.size(), dtype.is_signed()) {
        (1, true) => (Code::Movsx_r64_rm8, Qword, Byte),
        (1, false) => (Code::Movzx_r32_rm8, Dword, Byte),
        (2, true) => (Code::Movsx_r64_rm16, Qword, Word),
        (2, false) => (Code::Movzx_r32_rm16, Dword, Word),
        (4, true) => (Code::Movsxd_r64_rm32, Qword, Dword),
        (4, false) => (Code::Mov_r32_rm32, Dword, Dword),
        _ => (Code::Mov_r64_rm64, Qword, Qword),
    }
}
