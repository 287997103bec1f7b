//! The instructions for nodes that touch no memory.

use miniptx_ir::{Approx, DType, Id, Interval, Op, Scalar};

use super::function::Function;
use super::syntax::{Address, Class, Operand, Register, Vector, suffix};

impl Function<'_> {
    pub fn node(&mut self, node: Id) {
        let graph = self.graph;
        let (op, dtype, sources) = (graph.op(node), graph.dtype(node), graph.sources(node));
        let value = match op {
            Op::Call => return self.call(node),
            Op::Barrier => return emit!(self, ["bar.sync"], "0"),
            Op::Arg(number) => self.arguments[number as usize],
            Op::Get(member) => self.member(sources[0], member as usize).into(),
            Op::Group => self.special("%ctaid.x", dtype).into(),
            Op::Lane(_) => self.special("%tid.x", dtype).into(),
            Op::LaneCount => self.special("%ntid.x", dtype).into(),
            Op::Shuffle(mask) => self.shuffle(sources[1], mask).into(),
            Op::Select => self.select(graph.operands(node), dtype).into(),
            Op::Cast if let Some(half) = self.compute_in_halves(node) => half.into(),
            Op::Cast | Op::Bitcast => match graph.as_const(sources[0]) {
                Some(value) if op == Op::Cast && dtype != DType::Bool => Operand::Constant(value.cast(dtype)),
                _ => {
                    let (x, from) = (self.register(sources[0]), graph.dtype(sources[0]));
                    if op == Op::Cast { self.cast(x, from, dtype) } else { self.bitcast(x, from, dtype) }.into()
                }
            },
            _ => self.compute(op, sources, dtype).into(),
        };
        self.define(node, value);
    }

    fn special(&mut self, name: &str, dtype: DType) -> Register {
        let value = self.fresh(Class::of(dtype));
        emit!(self, [if dtype.size() == 8 { "cvt.u64.u32" } else { "mov.u32" }], value, name);
        value
    }

    /// Uses an instruction that architectures before `arch` lack.
    pub fn require(&mut self, arch: u32) {
        self.arch = self.arch.max(arch);
    }

    fn compute(&mut self, op: Op, sources: &[Id], to: DType) -> Register {
        let from = self.graph.dtype(sources[0]);
        let (float, typed, bits) = (from.is_float(), suffix(from), Class::of(from).suffix());
        let signed = suffix(DType::int(from.size(), true));
        let [name, ending] = match op {
            Op::Neg => ["neg", if float { typed } else { signed }],
            Op::Not => ["not", bits],
            Op::Abs if from.is_unsigned() => ["mov", bits],
            Op::Abs => ["abs", typed],
            Op::Sqrt => ["sqrt.rn", typed],
            Op::Floor | Op::Ceil | Op::Trunc | Op::Rint => return self.round(op, sources[0]),
            Op::Clz => return self.leading_zeros(sources[0]),
            // With a rounding mode spelled out, the assembler may not fuse a multiplication with an addition.
            Op::Add => [if float { "add.rn" } else { "add" }, typed],
            Op::Sub => [if float { "sub.rn" } else { "sub" }, typed],
            Op::Mul => [if float { "mul.rn" } else { "mul.lo" }, typed],
            Op::Div => [if float { "div.rn" } else { "div" }, typed],
            Op::Fma => return self.fma(sources),
            Op::MulHi => ["mul.hi", typed],
            Op::Rem => ["rem", typed],
            Op::Min | Op::Max if float => return self.extreme(if op == Op::Min { "min" } else { "max" }, sources),
            Op::Min => ["min", typed],
            Op::Max => ["max", typed],
            Op::And => ["and", bits],
            Op::Or => ["or", bits],
            Op::Xor => ["xor", bits],
            Op::Shl => ["shl", bits],
            Op::Shr => ["shr", typed],
            Op::Lt => ["setp.lt", typed],
            Op::Le => ["setp.le", typed],
            Op::Eq => ["setp.eq", typed],
            Op::Ne => [if float { "setp.neu" } else { "setp.ne" }, typed],
            Op::Approx(function) => [self.approximation(function), typed],
            _ => unreachable!("{op:?} is not in kernels"),
        };
        let a = self.operand(sources[0]);
        let b = sources.get(1).map(|&b| match self.operand(b) {
            Operand::Register(count) if matches!(op, Op::Shl | Op::Shr) => self.cast(count, from, DType::U32).into(),
            Operand::Constant(count) if matches!(op, Op::Shl | Op::Shr) => Operand::Constant(count.cast(DType::U32)),
            // The assembler refuses a constant zero divisor, though such a quotient is never used.
            Operand::Constant(zero) if matches!(op, Op::Div | Op::Rem) && zero.to_f64() == 0.0 => {
                self.hold(Operand::Constant(zero)).into()
            }
            b => b,
        });
        let result = self.fresh(Class::of(to));
        match b {
            Some(b) => emit!(self, [name, ending], result, a, b),
            None => emit!(self, [name, ending], result, a),
        }
        result
    }

    fn approximation(&mut self, function: Approx) -> &'static str {
        match function {
            Approx::Exp2 => "ex2.approx.ftz",
            Approx::Log2 => "lg2.approx.ftz",
            Approx::Sin => "sin.approx.ftz",
            Approx::Cos => "cos.approx.ftz",
            Approx::Recip => "rcp.approx.ftz",
            Approx::Sqrt => "sqrt.approx.ftz",
            Approx::Rsqrt => "rsqrt.approx.ftz",
            Approx::Tanh => {
                self.require(75);
                "tanh.approx"
            }
        }
    }

    fn round(&mut self, op: Op, x: Id) -> Register {
        let name = match op {
            Op::Floor => "cvt.rmi",
            Op::Ceil => "cvt.rpi",
            Op::Trunc => "cvt.rzi",
            _ => "cvt.rni",
        };
        let x = self.register(x);
        let result = self.fresh(x.class);
        emit!(self, [name, x.class.suffix(), x.class.suffix()], result, x);
        result
    }

    fn leading_zeros(&mut self, x: Id) -> Register {
        let (value, count) = (self.register(x), self.fresh(Class::B32));
        emit!(self, ["clz", value.class.suffix()], count, value);
        self.cast(count, DType::U32, self.graph.dtype(x))
    }

    /// A float minimum or maximum. The plain instructions order the zeros as we do, but they drop a NaN.
    fn extreme(&mut self, name: &str, sources: &[Id]) -> Register {
        let dtype = self.graph.dtype(sources[0]);
        let (a, b, result) = (self.operand(sources[0]), self.operand(sources[1]), self.fresh(Class::of(dtype)));
        if dtype == DType::F32 && self.newest_arch >= 80 {
            self.require(80);
            emit!(self, [name, ".NaN.f32"], result, a, b);
        } else if self.graph.as_float(sources[1]).is_some_and(|limit| limit.abs() > 0.0) {
            // Against such a constant there is no tie of zeros to break, and a comparison lets NaN through.
            let passes = self.fresh(Class::Pred);
            emit!(self, [if name == "min" { "setp.gt" } else { "setp.lt" }, suffix(dtype)], passes, a, b);
            emit!(self, ["selp", suffix(dtype)], result, b, a, passes);
        } else {
            let (unordered, nan) = (self.fresh(Class::Pred), Operand::Constant(Scalar::float(dtype, f64::NAN)));
            emit!(self, [name, suffix(dtype)], result, a, b);
            emit!(self, ["setp.nan", suffix(dtype)], unordered, a, b);
            emit!(self, ["selp", suffix(dtype)], result, nan, result, unordered);
        }
        result
    }

    fn fma(&mut self, sources: &[Id]) -> Register {
        let [a, b, c] = [0, 1, 2].map(|position| self.coefficient(sources[position]));
        let dtype = self.graph.dtype(sources[0]);
        let result = self.fresh(Class::of(dtype));
        emit!(self, ["fma.rn", suffix(dtype)], result, a, b, c);
        result
    }

    /// An operand of `fma`. A machine instruction has room for only the upper half of an `f64`: any other immediate
    /// takes two moves, which would be half of a polynomial's instructions. From constant memory it takes one or none.
    fn coefficient(&mut self, node: Id) -> Operand {
        /// Half of the constant memory that a module may have.
        const MOST: usize = 4096;
        let is_wide = |value: &Scalar| value.dtype == DType::F64 && value.bits as u32 != 0;
        let Some(value) = self.graph.as_const(node).filter(|value| is_wide(value) && self.coefficients.len() < MOST)
        else {
            return self.operand(node);
        };
        let count = self.coefficients.len();
        let position = *self.coefficients.entry(value).or_insert(count);
        let loaded = self.fresh(Class::of(DType::F64));
        emit!(self, ["ld.const.f64"], loaded, Address("$coefficients", 8 * position as i64));
        loaded.into()
    }

    fn select(&mut self, [condition, chosen, otherwise]: [Id; 3], dtype: DType) -> Register {
        let (condition, chosen, otherwise) = (self.register(condition), self.operand(chosen), self.operand(otherwise));
        let result = self.fresh(Class::of(dtype));
        if dtype == DType::Bool {
            emit!(self, ["mov.pred"], result, otherwise);
            emit!(self, ["@", condition, " mov.pred"], result, chosen);
        } else {
            emit!(self, ["selp", result.class.suffix()], result, chosen, otherwise, condition);
        }
        result
    }

    fn bitcast(&mut self, x: Register, from: DType, to: DType) -> Register {
        let as_int = |dtype: DType| DType::int(dtype.size(), dtype.is_signed());
        match (x.class, Class::of(to)) {
            (Class::B16, Class::B16) => return x,
            (_, Class::B16) => return self.read_word(x, to),
            (Class::B16, _) => {
                let word = self.as_word(x);
                return self.cast(word, DType::U16, to);
            }
            (own, wanted) if own == wanted => return self.cast(x, as_int(from), as_int(to)),
            _ => {}
        }
        let result = self.fresh(Class::of(to));
        emit!(self, ["mov", Class::of(as_int(to)).suffix()], result, x);
        result
    }

    pub fn cast(&mut self, x: Register, from: DType, to: DType) -> Register {
        let same_register = to.size() >= 4 || Interval::of(from).fits(to);
        if from == to || (from.is_int() && to.is_int() && x.class == Class::of(to) && same_register) {
            return x;
        }
        if from == DType::Bf16 || (from == DType::F16 && matches!(to, DType::Bool | DType::Bf16)) {
            let single = self.fresh(Class::F32);
            match from {
                DType::Bf16 => {
                    emit!(self, ["mov.b32"], single, Vector(&[Operand::Constant(Scalar::int(from, 0)), x.into()]))
                }
                _ => emit!(self, ["cvt.f32.f16"], single, x),
            }
            return self.cast(single, DType::F32, to);
        }
        let result = self.fresh(Class::of(to));
        // The register of a narrow integer already holds its value in 32 bits.
        let source = suffix(if from.is_int() { from.widened() } else { from });
        let constant = |dtype, value| Operand::Constant(Scalar::int(dtype, value));
        match (from, to) {
            (DType::Bool, _) => {
                emit!(self, ["selp", result.class.suffix()], result, constant(to, 1), constant(to, 0), x)
            }
            (_, DType::Bool) => {
                emit!(
                    self,
                    [if from.is_float() { "setp.neu" } else { "setp.ne" }, source],
                    result,
                    x,
                    constant(from, 0)
                );
            }
            // A pair converts several times as fast as one alone.
            (DType::F32, DType::Bf16) => {
                self.require(80);
                let pair = self.fresh(Class::B32);
                emit!(self, ["cvt.rn.bf16x2.f32"], pair, constant(from, 0), x);
                return self.split_word(pair)[0];
            }
            (_, DType::Bf16) => {
                self.require(90);
                emit!(self, ["cvt.rn.bf16", source], result, x);
            }
            _ => {
                let name = match (from.is_float(), to.is_float()) {
                    (true, false) => "cvt.rzi",
                    (false, true) => "cvt.rn",
                    (true, true) if to.size() < from.size() => "cvt.rn",
                    _ => "cvt",
                };
                emit!(self, [name, suffix(to), source], result, x);
            }
        }
        result
    }

    fn shuffle(&mut self, x: Id, mask: u32) -> Register {
        let (dtype, value) = (self.graph.dtype(x), self.register(x));
        let word = self.as_word(value);
        let result = self.fresh(word.class);
        let exchange = |this: &mut Self, to: Register, from: Register| {
            emit!(this, ["shfl.sync.bfly.b32"], to, from, mask as usize, "31, -1");
        };
        if dtype.size() == 8 {
            let halves = [self.fresh(Class::B32), self.fresh(Class::B32)];
            emit!(self, ["mov.b64"], Vector(&halves), word);
            halves.into_iter().for_each(|half| exchange(self, half, half));
            emit!(self, ["mov.b64"], result, Vector(&halves));
        } else {
            exchange(self, result, word);
        }
        self.read_word(result, dtype)
    }
}
