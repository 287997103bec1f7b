//! The operations, and how each lays out its sources.

use strum::{Display, EnumDiscriminants, EnumIter, EnumString, IntoStaticStr};

use crate::{DType, Graph, Id, Scalar, Symbol};

/// A position in [`Program::buffers`](crate::Program::buffers).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BufferId(pub u32);

/// A position in [`Program::checks`](crate::Program::checks).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CheckId(pub u32);

impl CheckId {
    /// Makes its value missing instead of tainted. `miniptx_opt::checks::lower_missing` removes it, and the next.
    pub const MISSING: CheckId = CheckId(u32::MAX);
    /// Gives whether its second source is missing, which is itself never missing.
    pub const IS_MISSING: CheckId = CheckId(u32::MAX - 1);
}

/// The name by which a loop binds its counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LoopId(pub u32);

/// What a node computes. Brackets list its sources.
///
/// The operands of an arithmetic op have one type, which is also the result's unless the op says otherwise. Integers
/// wrap, and floats round once, to nearest. Outside the domain given here an op has an unspecified value, on which back
/// ends may differ, but it never faults.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumDiscriminants)]
#[strum_discriminants(name(Kind), derive(Hash, Display, EnumIter, EnumString, IntoStaticStr))]
#[strum_discriminants(strum(serialize_all = "snake_case"))]
pub enum Op {
    /// The bits of a [`Scalar`].
    Const(u64),
    /// A value that is fixed for a launch: `[]`, or `[least, greatest]` constants that guards vouch for.
    Param(Symbol),

    Neg,
    /// Of an integer's bits, or of a `bool`.
    Not,
    Abs,
    Sqrt,
    Floor,
    Ceil,
    Trunc,
    /// To the nearest integer, ties to even.
    Rint,
    /// Leading zero bits. Only the host has it, so the operand must be launch-invariant.
    Clz,
    /// To the node's type: integers wrap, floats round once, nonzero is true, and a float that fits an integer type
    /// drops its fraction.
    Cast,
    /// The same bits as another type of that size.
    Bitcast,
    /// The operand, which a debugger knows by this one of [`Program::names`](crate::Program::names) from here on. Only
    /// programs for C have it.
    Named(u32),
    Add,
    Sub,
    Mul,
    /// The upper half of an unsigned product.
    MulHi,
    /// Integers round toward zero; the divisor is not 0, and the quotient fits.
    Div,
    /// What an integer `Div` leaves, on the same domain.
    Rem,
    /// Of floats: NaN if either is, and `-0.0` is below `0.0`.
    Min,
    Max,
    And,
    Or,
    Xor,
    /// The count is in `0..bits`.
    Shl,
    /// Arithmetic for a signed type. The count is in `0..bits`.
    Shr,
    /// Comparisons give `bool`. With a NaN only `Ne` holds.
    Lt,
    Le,
    Eq,
    Ne,
    /// `[a, b, c]`: `a * b + c`, rounded once.
    Fma,
    /// `[condition, chosen, otherwise]`.
    Select,

    /// A function of `f32` or `f64` operands that the math library expands.
    Math(Func),
    /// One of the GPU's approximate `f32` instructions.
    Approx(Approx),

    /// `[extent]`: the position along this axis, numbered from the last.
    Axis(u8),
    /// `[x, index for axis 0, index for axis 1, …]`: `x` at another position. Every axis that is free in `x` has an
    /// index, and each is always within its axis.
    At,
    /// `[extent, x]`, or `[extent, a, b]` for [`Reduction::Dot`]: folds this axis of `x` away.
    Reduce(Reduction, u8),
    /// `[value, failed]`: the value, tainted if `failed`.
    Check(CheckId),

    /// `[extent]`: a loop's counter, from 0 up to `extent - 1`.
    Range(LoopId),
    /// `[range, initial]`: this numbered variable of the loop, at the start of an iteration. Two more sources, if
    /// given, are constants that whoever built the loop has proved to be its least and greatest value.
    Carried(u32),
    /// `[range, proceed, carried…, next…]`: the tuple of the variables' last values. The loop ends when its range does,
    /// or before the first iteration in which `proceed` is false.
    Loop,
    /// `[condition, chosen…, otherwise…]`: a tuple. What only one arm needs runs only when that arm is taken.
    If,
    /// The enclosing routine's argument of this number.
    Arg(u32),
    /// `[body, arguments…]`: the body, which has no free variables but `Arg`s and may be a `Tuple`. It stays a routine
    /// of its own in the kernel.
    Call,
    /// `[values…]`.
    Tuple,
    /// `[tuple]`: this member of it.
    Get(u32),

    /// The effect of doing nothing, where every order in memory begins.
    Start,
    /// `[nodes…]`: the effect of having run them all, in no particular order.
    Seq,
    /// `[after, when, indices…]`, first axis first: an element if `when` holds; otherwise an unspecified value, and no
    /// memory is touched. In a kernel there is one index, which counts values of the loaded type from the buffer's
    /// first element and may be negative. Any nonzero byte is a true `bool`.
    Load(BufferId),
    /// `[after, when, value, indices…]`.
    Store(BufferId),
    /// `[after, when, index]`: a tuple of this many neighbouring elements, aligned to their total size of at most 16
    /// bytes. Only GPU kernels have it.
    LoadVector(BufferId, u8),
    /// `[after, when, tuple, index]`, likewise. A CPU has it too, for any number of elements at any address.
    StoreVector(BufferId),

    /// `[count]`: which group of the launch this is.
    Group,
    /// Which lane of its group this is, of at most this many.
    Lane(u32),
    /// The lanes in a group, for a kernel that lets the caller choose.
    LaneCount,
    /// `[after]`: waits for the group's lanes, and shows each what the others stored.
    Barrier,
    /// `[after, x]`: `x` from the lane whose number is this one's xor the mask. A GPU's masks are below 32.
    Shuffle(u32),
}

/// The math library's functions. `Mod` and `FloorDiv` are Python's float `%` and `//`; `Fmod` is C's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumIter, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
#[rustfmt::skip]
pub enum Func {
    Exp, Exp2, Expm1, Log, Log2, Log10, Log1p, Cbrt, Rsqrt,
    Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh,
    Erf, Erfc, Ndtr, Sigmoid,
    Pow, Hypot, Atan2, Logaddexp, Fmod, Mod, FloorDiv, Nextafter,
}

impl Func {
    pub fn arity(self) -> usize {
        if self as u8 >= Func::Pow as u8 { 2 } else { 1 }
    }
}

/// The GPU's approximate instructions, each of one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
#[rustfmt::skip]
pub enum Approx { Exp2, Log2, Sin, Cos, Tanh, Recip, Sqrt, Rsqrt }

/// How [`Op::Reduce`] folds an axis. An empty sum is `+0`, and any other empty fold gives its identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Reduction {
    /// Pairs neighbours level by level, an odd element moving up unchanged.
    Sum,
    /// In the order of `Sum`.
    Product,
    /// Of `bool`s: all.
    Min,
    /// Of `bool`s: any.
    Max,
    /// The `Index` of the first NaN, or else of the first least element, the two zeros being equal.
    ArgMin,
    ArgMax,
    /// Of floats: `fma` chains of [`Reduction::CHAIN`] products, joined in the order of `Sum`.
    Dot,
    /// Strictly from left to right.
    LeftSum,
    LeftProduct,
}

impl Reduction {
    /// The terms in one `fma` chain of a [`Reduction::Dot`].
    pub const CHAIN: i64 = 256;

    /// The element that changes no result, bit for bit.
    pub fn identity(self, dtype: DType) -> Scalar {
        let range = crate::Interval::of(dtype);
        let (float, int) = match self {
            Self::Sum | Self::Dot | Self::LeftSum => (-0.0, 0),
            Self::Product | Self::LeftProduct => (1.0, 1),
            Self::Min | Self::ArgMin => (f64::INFINITY, range.hi),
            Self::Max | Self::ArgMax => (f64::NEG_INFINITY, range.lo),
        };
        if dtype.is_float() { Scalar::float(dtype, float) } else { Scalar::int(dtype, int) }
    }
}

impl Op {
    #[inline]
    pub fn kind(self) -> Kind {
        self.into()
    }

    /// Whether [`eval::apply`](crate::eval::apply) computes this op from its sources alone, exactly.
    #[inline]
    pub fn is_arithmetic(self) -> bool {
        Kinds::ARITHMETIC.has(self.kind())
    }

    #[inline]
    pub fn is_comparison(self) -> bool {
        matches!(self, Op::Lt | Op::Le | Op::Eq | Op::Ne)
    }

    pub fn is_commutative(self) -> bool {
        use Op::*;
        matches!(self, Add | Mul | MulHi | Min | Max | And | Or | Xor | Eq | Ne)
    }
}

/// A set of op kinds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Kinds(u64);

impl Kinds {
    pub const ALL: Kinds = Kinds(u64::MAX);
    pub const ARITHMETIC: Kinds = Kinds((2 << Kind::Select as u8) - (1 << Kind::Neg as u8));
    /// What the host can compute before a launch.
    pub const INVARIANT: Kinds = Kinds::ARITHMETIC.or(Kinds::of(&[Kind::Const, Kind::Param]));

    pub const fn of(mut kinds: &[Kind]) -> Kinds {
        let mut bits = 0;
        while let [first, rest @ ..] = kinds {
            bits |= 1 << *first as u8;
            kinds = rest;
        }
        Kinds(bits)
    }

    #[inline]
    pub const fn or(self, other: Kinds) -> Kinds {
        Kinds(self.0 | other.0)
    }

    #[inline]
    pub const fn has(self, kind: Kind) -> bool {
        self.0 >> kind as u8 & 1 != 0
    }

    #[inline]
    pub const fn meets(self, other: Kinds) -> bool {
        self.0 & other.0 != 0
    }

    #[inline]
    pub const fn within(self, other: Kinds) -> bool {
        self.0 & !other.0 == 0
    }
}

/// The sources of a load or a store, by name.
#[derive(Clone, Copy, Debug)]
pub struct Access<'g> {
    pub buffer: BufferId,
    pub after: Id,
    pub when: Id,
    /// What a store writes.
    pub value: Option<Id>,
    pub indices: &'g [Id],
}

/// The sources of a loop, by name.
#[derive(Clone, Copy, Debug)]
pub struct LoopParts<'g> {
    pub range: Id,
    pub extent: Id,
    pub proceed: Id,
    pub carried: &'g [Id],
    pub next: &'g [Id],
}

impl Graph {
    /// The parts of `id`, if it loads or stores.
    pub fn access(&self, id: Id) -> Option<Access<'_>> {
        match (self.op(id), self.sources(id)) {
            (Op::Load(buffer) | Op::LoadVector(buffer, _), &[after, when, ref indices @ ..]) => {
                Some(Access { buffer, after, when, value: None, indices })
            }
            (Op::Store(buffer) | Op::StoreVector(buffer), &[after, when, value, ref indices @ ..]) => {
                Some(Access { buffer, after, when, value: Some(value), indices })
            }
            _ => None,
        }
    }

    /// The parts of the [`Op::Loop`] `id`.
    pub fn loop_parts(&self, id: Id) -> LoopParts<'_> {
        let sources = self.sources(id);
        let (carried, next) = sources[2..].split_at(sources.len() / 2 - 1);
        LoopParts { range: sources[0], extent: self.sources(sources[0])[0], proceed: sources[1], carried, next }
    }

    /// The condition of the [`Op::If`] `id`, and what each arm yields, the chosen one first.
    pub fn if_parts(&self, id: Id) -> (Id, [&[Id]; 2]) {
        let sources = self.sources(id);
        let (chosen, otherwise) = sources[1..].split_at(sources.len() / 2);
        (sources[0], [chosen, otherwise])
    }
}
