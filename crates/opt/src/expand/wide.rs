//! 64-bit and unsigned integers in vectors. What is left multiplies only operands that fit 32 bits, compares only
//! operands that fit the signed type, and converts only `i32` to and from floats.

use miniptx_ir::{DType, Graph, Id, Kind, Op, Rule};

use super::{is_parameter, is_scalar, sticky_f64, with_float};

pub const HIGH_PRODUCT: &[Rule] = &[Rule::new("wide-high-product", &[Kind::MulHi], high_product)];

pub const BEFORE_AVX512: &[Rule] = &[
    Rule::new("wide-product", &[Kind::Mul], product),
    Rule::new("low-half-of-product", &[Kind::And], low_half_of_product),
    Rule::new("wide-signed-shift", &[Kind::Shr], signed_shift),
    Rule::new("wide-min-max-abs", &[Kind::Min, Kind::Max, Kind::Abs], by_comparison),
    Rule::new("unsigned-comparison", &[Kind::Lt, Kind::Le], unsigned_comparison),
    Rule::new("wide-to-float", &[Kind::Cast], to_float),
    Rule::new("float-to-wide", &[Kind::Cast], from_float),
];

const TWO_TO_32: f64 = (1u64 << 32) as f64;
const TWO_TO_52: f64 = (1u64 << 52) as f64;

/// Adding this to an integer below 2⁵¹ in magnitude leaves that integer in the low bits of the sum.
pub const SHIFTER: f64 = 1.5 * TWO_TO_52;

fn is_wide_vector(graph: &Graph, id: Id) -> bool {
    let dtype = graph.dtype(id);
    dtype.is_int() && dtype.size() == 8 && !is_scalar(graph, id)
}

/// The low 32 bits of `x` and, unless they are sure to be zeros, the high ones.
fn halves(graph: &mut Graph, x: Id) -> (Id, Option<Id>) {
    let bits = graph.bitcast(x, DType::U64);
    if graph.bounds(bits).fits(DType::U32) {
        return (bits, None);
    }
    (graph.with_int(Op::And, bits, u32::MAX), Some(graph.with_int(Op::Shr, bits, 32)))
}

fn product(graph: &mut Graph, id: Id) -> Option<Id> {
    let [a, b] = graph.operands(id);
    let both_fit = |dtype| graph.bounds(a).fits(dtype) && graph.bounds(b).fits(dtype);
    if !is_wide_vector(graph, id) || both_fit(DType::U32) || both_fit(DType::I32) {
        return None;
    }
    // Shifts keep a strided position recognizable.
    let sparse =
        |(x, factor)| Some((x, graph.as_int(factor).filter(|factor| factor.unsigned_abs().count_ones() <= 2)?));
    if let Some((x, factor)) = [(a, b), (b, a)].into_iter().find_map(sparse) {
        let mut sum = None;
        for bit in (0..64).filter(|bit| factor.unsigned_abs() >> bit & 1 != 0) {
            let term = graph.with_int(Op::Shl, x, bit);
            sum = Some(sum.map_or(term, |sum| graph.add(sum, term)));
        }
        let sum = sum.unwrap_or_else(|| graph.int(graph.dtype(id), 0));
        return Some(if factor < 0 { graph.neg(sum) } else { sum });
    }
    let [(a_low, a_high), (b_low, b_high)] = [a, b].map(|x| halves(graph, x));
    let mut product = graph.mul(a_low, b_low);
    let crossed = [(a_high, b_low), (b_high, a_low)].map(|(high, low)| high.map(|high| graph.mul(high, low)));
    if let Some(crossed) = crossed.into_iter().flatten().reduce(|a, b| graph.add(a, b)) {
        let crossed = graph.with_int(Op::Shl, crossed, 32);
        product = graph.add(product, crossed);
    }
    Some(graph.bitcast(product, graph.dtype(id)))
}

/// A mask within the low half, as a hash takes its bucket, needs none of the crossed terms of a [`product`].
fn low_half_of_product(graph: &mut Graph, id: Id) -> Option<Id> {
    let [x, mask] = graph.operands(id);
    let [low, crossed] = graph.matches(graph.matches(x, Op::Bitcast).map_or(x, |[bits]| bits), Op::Add)?;
    let [_, count] = graph.matches(crossed, Op::Shl)?;
    (graph.as_int(count) == Some(32) && graph.bounds(mask).fits(DType::U32)).then(|| {
        let low = graph.bitcast(low, graph.dtype(id));
        graph.and(low, mask)
    })
}

fn high_product(graph: &mut Graph, id: Id) -> Option<Id> {
    if !is_wide_vector(graph, id) {
        return None;
    }
    let zero = graph.int(DType::U64, 0);
    let split = |graph: &mut Graph, x| {
        let (low, high) = halves(graph, x);
        (low, high.unwrap_or(zero))
    };
    let [(a_low, a_high), (b_low, b_high)] = graph.operands(id).map(|x| split(graph, x));
    // No sum overflows: each is a product of 32-bit numbers plus at most two more.
    let multiply_add = |graph: &mut Graph, a, b, addend| {
        let product = graph.mul(a, b);
        let sum = graph.add(product, addend);
        split(graph, sum)
    };
    let (_, carry) = multiply_add(graph, a_low, b_low, zero);
    let (middle, first_carry) = multiply_add(graph, a_high, b_low, carry);
    let (_, second_carry) = multiply_add(graph, a_low, b_high, middle);
    let (top, carries) = (graph.mul(a_high, b_high), graph.add(first_carry, second_carry));
    Some(graph.add(top, carries))
}

fn signed_shift(graph: &mut Graph, id: Id) -> Option<Id> {
    let [x, count] = graph.operands(id);
    // The back end spreads a sign by comparing.
    if !is_wide_vector(graph, id) || graph.bounds(x).lo >= 0 || graph.as_int(count) == Some(63) {
        return None;
    }
    // Flipping the sign bit adds 2⁶³, which is shifted along and taken off again.
    let [x, count] = [x, count].map(|x| graph.bitcast(x, DType::U64));
    let sign = graph.int(DType::U64, 1 << 63);
    let biased = graph.xor(x, sign);
    let [shifted, bias] = [biased, sign].map(|x| graph.shr(x, count));
    let result = graph.sub(shifted, bias);
    Some(graph.bitcast(result, graph.dtype(id)))
}

fn by_comparison(graph: &mut Graph, id: Id) -> Option<Id> {
    let [a] = is_wide_vector(graph, id).then(|| graph.operands(id))?;
    if graph.op(id) == Op::Abs {
        let (is_negative, negated) = (graph.with_int(Op::Lt, a, 0), graph.neg(a));
        return Some(graph.select(is_negative, negated, a));
    }
    let [a, b] = graph.operands(id);
    let is_less = graph.lt(a, b);
    Some(if graph.op(id) == Op::Min { graph.select(is_less, a, b) } else { graph.select(is_less, b, a) })
}

fn unsigned_comparison(graph: &mut Graph, id: Id) -> Option<Id> {
    let sides: [Id; 2] = graph.operands(id);
    let dtype = graph.dtype(sides[0]);
    let signed = DType::int(dtype.size(), true);
    if !dtype.is_unsigned() || is_scalar(graph, id) || sides.iter().all(|&side| graph.bounds(side).fits(signed)) {
        return None;
    }
    let [a, b] = sides.map(|side| {
        let flipped = graph.with_int(Op::Xor, side, 1i128 << (dtype.bits() - 1));
        graph.bitcast(flipped, signed)
    });
    Some(graph.binary(graph.op(id), a, b))
}

fn is_beyond_i32(dtype: DType) -> bool {
    dtype == DType::U32 || (dtype.is_int() && dtype.size() == 8)
}

fn to_float(graph: &mut Graph, id: Id) -> Option<Id> {
    let ([x], to) = (graph.operands(id), graph.dtype(id));
    let (from, bounds) = (graph.dtype(x), graph.bounds(x));
    if !matches!(to, DType::F32 | DType::F64) || !is_beyond_i32(from) || is_parameter(graph, id) {
        return None;
    }
    Some(if bounds.fits(DType::I32) {
        let small = graph.cast(x, DType::I32);
        // Interned as it is, or the rules in force would merge the two casts again.
        graph.intern(Op::Cast, to, &[small])
    } else if to == DType::F64 {
        to_f64(graph, x)
    } else if from == DType::U32 {
        let [high, low] = [(Op::Shr, 16), (Op::And, 0xffff)].map(|(op, constant)| {
            let half = graph.with_int(op, x, constant);
            graph.cast(half, to)
        });
        let weight = graph.float(to, 65536.0);
        graph.fma(high, weight, low)
    } else {
        let double = sticky_f64(graph, x);
        let any = graph.cast(double, to);
        if bounds.magnitude() <= 1 << 53 {
            return Some(any);
        }
        // Nearly all integers are small enough to leave the shifter's exponent as it is.
        let (bits, exact) = by_shifter(graph, x);
        let (tested, low_bits, usual) = if from.is_signed() { (bits, 52, SHIFTER.to_bits() >> 52) } else { (x, 51, 0) };
        let high = graph.with_int(Op::Shr, tested, low_bits);
        let (is_large, small) = (graph.with_int(Op::Ne, high, usual), graph.cast(exact, to));
        graph.branch(is_large, &[any], &[small])[0]
    })
}

/// The bits of `x + SHIFTER`, and `x` as an `f64`, if its magnitude is below 2⁵¹.
fn by_shifter(graph: &mut Graph, x: Id) -> (Id, Id) {
    let bits = graph.cast(x, DType::U64);
    let bits = graph.with_int(Op::Add, bits, SHIFTER.to_bits());
    let shifted = graph.bitcast(bits, DType::F64);
    (bits, with_float(graph, Op::Sub, shifted, SHIFTER))
}

/// Puts the integer, or each of its halves, into the low bits of a constant, and subtracts that constant.
fn to_f64(graph: &mut Graph, x: Id) -> Id {
    if graph.bounds(x).magnitude() < 1 << 51 {
        return by_shifter(graph, x).1;
    }
    let under = |graph: &mut Graph, op: Op, bits: Id, constant: f64| {
        let bits = graph.with_int(op, bits, constant.to_bits());
        graph.bitcast(bits, DType::F64)
    };
    let bits = graph.cast(x, DType::U64);
    // A signed high half gets its sign bit flipped too, which adds 2⁶³.
    let high_base = TWO_TO_52 * TWO_TO_32 + if graph.dtype(x).is_signed() { 2f64.powi(63) } else { 0.0 };
    let (low, high) = (graph.with_int(Op::And, bits, u32::MAX), graph.with_int(Op::Shr, bits, 32));
    let (low, high) = (under(graph, Op::Or, low, TWO_TO_52), under(graph, Op::Xor, high, high_base));
    let high = with_float(graph, Op::Sub, high, high_base + TWO_TO_52);
    graph.add(high, low)
}

fn from_float(graph: &mut Graph, id: Id) -> Option<Id> {
    let ([x], to) = (graph.operands(id), graph.dtype(id));
    if !graph.dtype(x).is_float() || !is_beyond_i32(to) || is_parameter(graph, id) {
        return None;
    }
    let shifted_bits = |graph: &mut Graph, whole: Id| {
        let shifted = with_float(graph, Op::Add, whole, SHIFTER);
        graph.bitcast(shifted, DType::U64)
    };
    let double = graph.cast(x, DType::F64);
    let whole = graph.trunc(double);
    if to == DType::U32 {
        let bits = shifted_bits(graph, whole);
        return Some(graph.cast(bits, to));
    }
    let scaled = with_float(graph, Op::Mul, whole, TWO_TO_32.recip());
    let (high, weight) = (graph.floor(scaled), graph.float(DType::F64, -TWO_TO_32));
    let low = graph.fma(high, weight, whole);
    let (high, low) = (shifted_bits(graph, high), shifted_bits(graph, low));
    let (high, low) = (graph.with_int(Op::Shl, high, 32), graph.with_int(Op::And, low, u32::MAX));
    let bits = graph.or(high, low);
    Some(graph.bitcast(bits, to))
}
