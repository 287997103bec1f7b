//! Exact integer arithmetic. Each value is held in the narrowest machine type that its interval fits, and is checked
//! only if that interval passes 64 bits.

use miniptx_ir::{DType, Graph, Id, Interval, Op};
use num_integer::Integer;

use super::{Builder, Trap};

/// Fixed counts and plain numbers are guarded to stay within one of these, which spares most checks on them.
const MAGNITUDE_CLASSES: [i128; 2] = [1 << 30, 1 << 46];

/// What an operation owes its caller: an exact value of some type, or one wrapped into it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Goal {
    pub dtype: DType,
    pub wrapping: bool,
}

impl Goal {
    pub const EXACT: Goal = Goal { dtype: DType::I64, wrapping: false };

    /// The type whose range a value may use freely.
    pub fn limit(self) -> DType {
        if self.wrapping || self.dtype == DType::U64 { self.dtype } else { DType::I64 }
    }
}

/// The cheapest type with arithmetic that holds all of `interval`.
pub(crate) fn holder(interval: Interval) -> Option<DType> {
    [DType::I32, DType::U32, DType::I64, DType::U64].into_iter().find(|&dtype| interval.fits(dtype))
}

impl Builder {
    pub fn integer_constant(&mut self, value: i128) -> Id {
        self.int(holder(Interval::point(value)).unwrap_or(DType::U64), value)
    }

    /// `x` in its [`holder`].
    pub fn held(&mut self, x: Id) -> Id {
        self.cast(x, holder(self.interval(x)).unwrap_or(self.dtype(x)))
    }

    /// Tightens the interval of `x`, if it is fixed, by a guard on its magnitude.
    pub fn classify(&mut self, x: Id) -> Interval {
        if self.is_fixed(x) {
            for class in MAGNITUDE_CLASSES.map(|most| Interval::new(-most, most)) {
                let beyond = self.outside(x, class);
                if self.settle(beyond) == Graph::FALSE {
                    self.assume(x, class);
                    break;
                }
            }
        }
        self.interval(x)
    }

    /// Whether `x` lies outside `allowed`. The answer is not tainted if intervals give it.
    pub fn outside(&mut self, x: Id, allowed: Interval) -> Id {
        let actual = self.interval(x);
        if actual.within(allowed) {
            return Graph::FALSE;
        }
        if allowed.lo.max(actual.lo) > allowed.hi.min(actual.hi) {
            return Graph::TRUE;
        }
        let x = self.held(x);
        let [least, most] =
            [allowed.lo, allowed.hi].map(|end| self.int(self.dtype(x), end.clamp(actual.lo, actual.hi)));
        let below = if actual.lo < allowed.lo { self.binary(Op::Lt, x, least) } else { Graph::FALSE };
        let above = if actual.hi > allowed.hi { self.binary(Op::Lt, most, x) } else { Graph::FALSE };
        self.binary(Op::Or, below, above)
    }

    pub fn is_negative(&mut self, x: Id) -> Id {
        self.outside(x, Interval::new(0, i128::MAX))
    }

    /// `x` within the range of `dtype`, or else trapping.
    pub fn narrow(&mut self, x: Id, dtype: DType, trap: Trap) -> Id {
        let failed = self.outside(x, Interval::of(dtype));
        let wrapped = self.wrap(x, dtype);
        self.check(wrapped, failed, trap)
    }

    fn wrap(&mut self, x: Id, dtype: DType) -> Id {
        if self.interval(x).fits(dtype) { x } else { self.cast(x, dtype) }
    }

    /// The exact value `x`, within the goal's limit.
    pub fn fit(&mut self, x: Id, goal: Goal) -> Id {
        let limit = goal.limit();
        if goal.wrapping { self.wrap(x, limit) } else { self.narrow(x, limit, Trap::Intermediate(limit)) }
    }

    /// `op` modulo the size of `dtype`.
    pub fn modular(&mut self, op: Op, a: Id, b: Id, dtype: DType) -> Id {
        let (a, b) = (self.cast(a, dtype), self.cast(b, dtype));
        self.binary(op, a, b)
    }

    /// `Add`, `Sub`, `Mul`, `And`, `Or` or `Xor`: the ops whose low bits depend only on their operands' low bits.
    pub fn ring(&mut self, op: Op, a: Id, b: Id, goal: Goal) -> Id {
        let (of_a, of_b) = (self.interval(a), self.interval(b));
        let (exact, limit) = (Interval::apply(op, of_a, of_b), goal.limit());
        if let Some(least) = holder(exact)
            && (exact.fits(limit) || !goal.wrapping)
        {
            let dtype = holder(exact.hull(of_a).hull(of_b)).unwrap_or(least);
            let value = self.modular(op, a, b, dtype);
            self.assume(value, exact);
            return self.fit(value, goal);
        }
        let wrapped = self.modular(op, a, b, limit.widened());
        if goal.wrapping {
            return self.cast(wrapped, limit);
        }
        let failed = self.overflows(op, a, b, wrapped);
        self.check(wrapped, failed, Trap::Intermediate(limit))
    }

    /// Whether `wrapped` differs from the exact `op` of `a` and `b`.
    fn overflows(&mut self, op: Op, a: Id, b: Id, wrapped: Id) -> Id {
        let dtype = self.dtype(wrapped);
        let Interval { lo, hi } = Interval::of(dtype);
        let (of_a, of_b) = (self.interval(a), self.interval(b));
        match (op, of_a.as_point(), of_b.as_point()) {
            (Op::And | Op::Or | Op::Xor, ..) => {
                let [a, b, wrapped] = [a, b, wrapped].map(|x| self.is_negative(x));
                let sign = self.binary(op, a, b);
                self.binary(Op::Xor, sign, wrapped)
            }
            (Op::Add | Op::Mul, Some(_), None) => self.overflows(op, b, a, wrapped),
            (Op::Add, _, Some(c)) => self.outside(a, Interval::new(lo - c, hi - c)),
            (Op::Sub, _, Some(c)) => self.outside(a, Interval::new(lo + c, hi + c)),
            (Op::Sub, Some(c), _) => self.outside(b, Interval::new(c - hi, c - lo)),
            (Op::Mul, _, Some(c)) if c != 0 => {
                let (first, last) = if c > 0 { (lo, hi) } else { (hi, lo) };
                self.outside(a, Interval::new(Integer::div_ceil(&first, &c), Integer::div_floor(&last, &c)))
            }
            (Op::Add | Op::Sub, ..) if of_a.hull(of_b).fits(dtype) => {
                // The result moves from `a` the way that `b` says, unless it wraps.
                let a = self.cast(a, dtype);
                let backward =
                    if op == Op::Add { self.binary(Op::Lt, wrapped, a) } else { self.binary(Op::Lt, a, wrapped) };
                let meant_to = self.is_negative(b);
                self.binary(Op::Xor, backward, meant_to)
            }
            _ => {
                let estimate = self.modular(op, a, b, DType::F64);
                self.has_wrapped(wrapped, estimate)
            }
        }
    }

    /// Whether the 64-bit `wrapped` lost something, given a float `estimate` of its exact value. It would be off by a
    /// multiple of 2^64, which dwarfs the estimate's error.
    pub fn has_wrapped(&mut self, wrapped: Id, estimate: Id) -> Id {
        let error = self.modular(Op::Sub, estimate, wrapped, DType::F64);
        let (error, half_a_turn) = (self.unary(Op::Abs, error), self.int(DType::F64, 1 << 63));
        self.binary(Op::Lt, half_a_turn, error)
    }

    pub fn negate(&mut self, x: Id, goal: Goal) -> Id {
        let zero = self.integer_constant(0);
        self.ring(Op::Sub, zero, x, goal)
    }

    /// `~x`, which for an unsigned type flips only that type's bits.
    pub fn invert(&mut self, x: Id, goal: Goal) -> Id {
        let (x, ones) =
            if goal.dtype.is_unsigned() { (self.wrap(x, goal.dtype), Interval::of(goal.dtype).hi) } else { (x, -1) };
        let ones = self.integer_constant(ones);
        self.ring(Op::Sub, ones, x, goal)
    }

    /// `abs(x)`, which always fits an unsigned type.
    pub fn magnitude(&mut self, x: Id) -> Id {
        let interval = self.interval(x);
        if interval.lo >= 0 {
            return x;
        }
        let x = self.held(x);
        let (absolute, exact) = (self.unary(Op::Abs, x), Interval::apply(Op::Abs, interval, interval));
        if exact.fits(self.dtype(x)) {
            return absolute;
        }
        let unsigned = self.cast(absolute, DType::int(self.dtype(x).size(), false));
        self.assume(unsigned, exact)
    }

    /// A comparison, exact whatever the signs.
    pub fn compare_integers(&mut self, op: Op, a: Id, b: Id) -> Id {
        if let Some(dtype) = holder(self.interval(a).hull(self.interval(b))) {
            return self.modular(op, a, b, dtype);
        }
        let as_unsigned = self.modular(op, a, b, DType::U64);
        let first_is_signed = self.interval(a).lo < 0;
        let negative = self.is_negative(if first_is_signed { a } else { b });
        if op == Op::Ne || (op != Op::Eq && first_is_signed) {
            return self.binary(Op::Or, negative, as_unsigned);
        }
        let comparable = self.unary(Op::Not, negative);
        self.binary(Op::And, comparable, as_unsigned)
    }

    /// Both values in one type, to select between. If there is none, each must fit the goal where it is chosen.
    pub fn in_one_holder(&mut self, a: Id, b: Id, goal: Goal) -> [Id; 2] {
        if self.dtype(a) == self.dtype(b) {
            return [a, b];
        }
        match holder(self.interval(a).hull(self.interval(b))) {
            Some(dtype) => [a, b].map(|x| self.cast(x, dtype)),
            None => [a, b].map(|x| {
                let fitted = self.fit(x, goal);
                self.cast(fitted, goal.limit())
            }),
        }
    }

    /// `Min` or `Max`.
    pub fn extreme(&mut self, op: Op, a: Id, b: Id, goal: Goal) -> Id {
        if let Some(dtype) = holder(self.interval(a).hull(self.interval(b))) {
            return self.modular(op, a, b, dtype);
        }
        let less = self.compare_integers(Op::Lt, a, b);
        let [a, b] = self.in_one_holder(a, b, goal);
        if op == Op::Min { self.select(less, a, b) } else { self.select(less, b, a) }
    }

    /// `x` moved into `0..=most`.
    fn clamp_count(&mut self, x: Id, most: i128) -> Id {
        let mut x = self.held(x);
        if self.interval(x).lo < 0 {
            x = self.with_int(Op::Max, x, 0);
        }
        if self.interval(x).hi > most { self.with_int(Op::Min, x, most) } else { x }
    }

    /// `Shl` or `Shr`.
    pub fn shift(&mut self, op: Op, a: Id, count: Id, goal: Goal) -> Id {
        let negative = self.is_negative(count);
        let exact = Interval::apply(op, self.interval(a), self.interval(count));
        let shifted = match holder(exact.hull(self.interval(a))) {
            Some(dtype) if op == Op::Shr || !goal.wrapping => self.shift_in(op, a, count, dtype),
            _ if goal.wrapping => self.shift_in(op, a, count, goal.dtype.widened()),
            _ => {
                let (one, bounded) = (self.int(DType::U64, 1), self.clamp_count(count, 63));
                let power = self.modular(Op::Shl, one, bounded, DType::U64);
                let product = self.ring(Op::Mul, a, power, goal);
                let too_far = self.outside(count, Interval::new(i128::MIN, 63));
                let nonzero = self.cast(a, DType::Bool);
                let failed = self.binary(Op::And, too_far, nonzero);
                self.check(product, failed, Trap::Intermediate(goal.limit()))
            }
        };
        let fitted = self.fit(shifted, goal);
        if goal.wrapping { fitted } else { self.check(fitted, negative, Trap::NegativeShift) }
    }

    /// A shift in `dtype`, by which a count that is negative or too large shifts everything out.
    fn shift_in(&mut self, op: Op, a: Id, count: Id, dtype: DType) -> Id {
        let last = i128::from(dtype.bits()) - 1;
        let beyond = self.outside(count, Interval::new(0, last));
        let bounded = self.clamp_count(count, last);
        let shifted = self.modular(op, a, bounded, dtype);
        if beyond == Graph::FALSE {
            return shifted;
        }
        let (a, zero) = (self.cast(a, dtype), self.int(dtype, 0));
        let rest =
            if op == Op::Shr && dtype.is_signed() { self.with_int(Op::Shr, a, last) } else { self.tainted_by(zero, a) };
        let rest = self.tainted_by(rest, count);
        self.select(beyond, rest, shifted)
    }

    /// Squares and multiplies, from the exponent's highest bit, so that no partial result passes the last.
    pub fn integer_power(&mut self, base: Id, exponent: Id, goal: Goal) -> Id {
        let negative = self.is_negative(exponent);
        let mut bits = self.clamp_count(exponent, i128::MAX);
        let mut power = self.integer_constant(1);
        if self.graph().as_int(base) == Some(2) {
            power = self.shift(Op::Shl, power, bits, goal);
            return self.check(power, negative, Trap::NegativePower);
        }
        if !goal.wrapping && self.interval(bits).hi > 65 {
            // Past 64, only -1, 0 and 1 have a power that fits, and for them only the parity matters.
            let parity = self.with_int(Op::And, bits, 1);
            let stand_in = self.with_int(Op::Add, parity, 64);
            bits = self.binary(Op::Min, bits, stand_in);
        }
        let width = self.interval(bits).hi.cast_unsigned().bit_width();
        for position in (0..width).rev() {
            power = self.ring(Op::Mul, power, power, goal);
            let bit = self.with_int(Op::And, bits, 1 << position);
            let is_set = self.cast(bit, DType::Bool);
            if is_set != Graph::FALSE {
                let multiplied = self.ring(Op::Mul, power, base, goal);
                let [multiplied, kept] = self.in_one_holder(multiplied, power, goal);
                power = self.select(is_set, multiplied, kept);
            }
        }
        if self.interval(bits).lo == 0 {
            power = self.tainted_by(power, base);
            power = self.tainted_by(power, exponent);
        }
        self.check(power, negative, Trap::NegativePower)
    }

    /// The float `x` without its fraction, which must fit `dtype`.
    pub fn truncate(&mut self, x: Id, dtype: DType) -> Id {
        let float = self.dtype(x).widened();
        let (x, range) = (self.cast(x, float), Interval::of(dtype));
        let (least, before) = (self.int(float, range.lo), self.float(float, range.lo as f64 - 1.0));
        let after = self.float(float, (range.hi + 1) as f64);
        let above = if before == least { self.binary(Op::Le, least, x) } else { self.binary(Op::Lt, before, x) };
        let below = self.binary(Op::Lt, x, after);
        let fits = self.binary(Op::And, above, below);
        let failed = self.unary(Op::Not, fits);
        let safe = self.replace(failed, 0, x);
        let whole = self.cast(safe, dtype.widened());
        self.assume(whole, range);
        self.check(whole, failed, Trap::FloatCast(dtype))
    }
}
