//! Integer division: by a constant through its reciprocal, and otherwise through `f64`.

use miniptx_ir::{DType, Graph, Id, Kind, Op, Rule};

use super::wide::SHIFTER;
use super::{DIVIDE_BY_CONSTANT, is_parameter, is_scalar, unsigned, with_float};

const DIVISION: &[Kind] = &[Kind::Div, Kind::Rem];

pub const BY_CONSTANT: &[Rule] = &[Rule::new(DIVIDE_BY_CONSTANT, DIVISION, |graph, id| {
    divide(graph, id, |graph, a, b| by_constant(graph, a, graph.as_int(b)?, times_reciprocal))
})];

/// No CPU divides vectors of integers. A scalar keeps its instruction, and with it its interval.
pub const IN_VECTORS: &[Rule] = &[Rule::new("divide-vectors", DIVISION, |graph, id| {
    divide(graph, id, |graph, a, b| match graph.as_int(b) {
        _ if is_scalar(graph, a) && is_scalar(graph, b) => None,
        divisor => divisor
            .and_then(|divisor| by_constant(graph, a, divisor, without_high_product))
            .or_else(|| Some(through_floats(graph, a, b))),
    })
})];

fn divide(graph: &mut Graph, id: Id, quotient: fn(&mut Graph, Id, Id) -> Option<Id>) -> Option<Id> {
    let ([a, b], is_remainder) = (graph.operands(id), graph.op(id) == Op::Rem);
    if graph.dtype(id).is_float() || is_parameter(graph, id) {
        return None;
    }
    if let Some(power) = graph.as_int(b).filter(|&divisor| divisor.count_ones() == 1 && graph.bounds(a).lo >= 0) {
        return Some(if is_remainder {
            graph.with_int(Op::And, a, power - 1)
        } else {
            graph.with_int(Op::Shr, a, power.ilog2())
        });
    }
    let quotient = quotient(graph, a, b)?;
    if !is_remainder {
        return Some(quotient);
    }
    let multiple = graph.mul(quotient, b);
    Some(graph.sub(a, multiple))
}

/// `a / b`, given how to divide their magnitudes, which are unsigned.
fn by_magnitudes(graph: &mut Graph, a: Id, b: Id, divide: impl FnOnce(&mut Graph, Id, Id) -> Id) -> Id {
    let dtype = graph.dtype(a);
    let mut is_negative = None;
    let [a, b] = [a, b].map(|mut x| {
        if graph.bounds(x).lo < 0 {
            let own = graph.with_int(Op::Lt, x, 0);
            is_negative = Some(is_negative.map_or(own, |other| graph.xor(own, other)));
            x = graph.abs(x);
        }
        graph.bitcast(x, unsigned(dtype))
    });
    let quotient = divide(graph, a, b);
    let quotient = graph.bitcast(quotient, dtype);
    is_negative.map_or(quotient, |is_negative| {
        let negated = graph.neg(quotient);
        graph.select(is_negative, negated, quotient)
    })
}

fn by_constant(graph: &mut Graph, a: Id, divisor: i128, divide: fn(&mut Graph, Id, u128, u128) -> Id) -> Option<Id> {
    let (most, size) = (graph.bounds(a).magnitude() as u128, divisor.unsigned_abs());
    let b = graph.int(graph.dtype(a), divisor);
    (divisor != 0).then(|| {
        by_magnitudes(graph, a, b, |graph, a, _| {
            let dtype = graph.dtype(a);
            let narrowest = if most.max(size) <= u32::MAX.into() { DType::U32 } else { dtype };
            let a = graph.cast(a, narrowest);
            let quotient = divide(graph, a, most, size);
            graph.cast(quotient, dtype)
        })
    })
}

/// The unsigned `a`, which is at most `most`, over `divisor`: Granlund and Montgomery's method.
fn times_reciprocal(graph: &mut Graph, a: Id, most: u128, divisor: u128) -> Id {
    let (bits, shift) = (graph.dtype(a).bits(), divisor.ilog2());
    if divisor.is_power_of_two() {
        return graph.with_int(Op::Shr, a, shift);
    }
    let scale = 1u128 << (bits + shift);
    let reciprocal = scale / divisor + 1;
    let excess = divisor - scale % divisor;
    let high = if excess * most < scale {
        graph.with_int(Op::MulHi, a, reciprocal as i128)
    } else {
        // The reciprocal needs one bit more than the type has, so its top bit is added in without overflow.
        let low_bits = (((2 << shift) - divisor) << bits) / divisor + 1;
        let partial = graph.with_int(Op::MulHi, a, low_bits as i128);
        let rest = graph.sub(a, partial);
        let half = graph.with_int(Op::Shr, rest, 1);
        graph.add(half, partial)
    };
    graph.with_int(Op::Shr, high, shift)
}

/// As [`times_reciprocal`], whose high product takes several vector instructions. A small `a` needs none.
fn without_high_product(graph: &mut Graph, a: Id, most: u128, divisor: u128) -> Id {
    if divisor.is_power_of_two() || most >= 1 << 51 || divisor > most {
        return times_reciprocal(graph, a, most, divisor);
    }
    if graph.dtype(a) == DType::U64 {
        // Centred, a quotient is `1 / (2 * divisor)` from any tie, which is more than the reciprocal's error moves it.
        let (exact, reciprocal) = (graph.cast(a, DType::F64), graph.float(DType::F64, (divisor as f64).recip()));
        let centred = with_float(graph, Op::Sub, exact, (divisor - 1) as f64 / 2.0);
        let shifter = graph.float(DType::F64, SHIFTER);
        let rounded = graph.fma(centred, reciprocal, shifter);
        let bits = graph.bitcast(rounded, DType::U64);
        return graph.with_int(Op::And, bits, (1i128 << (most / divisor).bit_width()) - 1);
    }
    let reciprocal = |shift: u32| (1 << shift) / divisor + 1;
    let is_exact = |&shift: &u32| (reciprocal(shift) * divisor - (1 << shift)) * most < 1 << shift;
    let Some(shift) = (0..32).find(is_exact).filter(|&shift| reciprocal(shift) * most <= u32::MAX.into()) else {
        return times_reciprocal(graph, a, most, divisor);
    };
    let product = graph.with_int(Op::Mul, a, reciprocal(shift) as i128);
    graph.with_int(Op::Shr, product, shift)
}

fn through_floats(graph: &mut Graph, a: Id, b: Id) -> Id {
    // A quotient of such integers is too far from the next whole number to be rounded up to it.
    if graph.bounds(a).magnitude() < 1 << 53 {
        let [x, y] = [a, b].map(|x| graph.cast(x, DType::F64));
        let quotient = graph.div(x, y);
        return graph.cast(quotient, graph.dtype(a));
    }
    by_magnitudes(graph, a, b, |graph, a, b| {
        // The reciprocal is low by more than four roundings can make up, so no estimate is too high. The first leaves
        // a quotient below 2¹⁶, and the second one of 0 or 1.
        let (almost_one, divisor) = (graph.float(DType::F64, 1.0 - 2f64.powi(-50)), graph.cast(b, DType::F64));
        let reciprocal = graph.div(almost_one, divisor);
        let mut rest = a;
        let [first, second] = [(); 2].map(|()| {
            let dividend = graph.cast(rest, DType::F64);
            let estimate = graph.mul(dividend, reciprocal);
            let estimate = graph.cast(estimate, DType::U64);
            let multiple = graph.mul(estimate, b);
            rest = graph.sub(rest, multiple);
            estimate
        });
        let once_more = graph.le(b, rest);
        let (last, sum) = (graph.cast(once_more, DType::U64), graph.add(first, second));
        graph.add(sum, last)
    })
}
