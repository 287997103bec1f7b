//! Conversions to and from the 16-bit floats. Each rounds once.

use miniptx_ir::{DType, Graph, Id, Kind, Op, Rule};

use super::{is_parameter, sticky_f64};

const CAST: &[Kind] = &[Kind::Cast];
const UPPER_HALF: u32 = 0xffff_0000;
/// Enough to see through an expanded minimum or maximum.
const SHORT_DEPTH: u32 = 2;

pub const SOFT_BF16: &[Rule] = &[Rule::new("round-to-bf16", CAST, |graph, id| {
    narrow(graph, id, DType::Bf16, |graph, x| f32_to_bf16(graph, x, true))
})];

pub const BF16_ON_X86: &[Rule] = &[
    Rule::new("round-to-bf16", CAST, |graph, id| {
        narrow(graph, id, DType::Bf16, |graph, x| {
            if is_short(graph, x, SHORT_DEPTH) {
                let bits = graph.bitcast(x, DType::U32);
                return upper_half(graph, bits);
            }
            f32_to_bf16(graph, x, !has_short_nans(graph, x))
        })
    }),
    Rule::new("widen-bf16", CAST, widen_bf16),
];

// The last cast is interned as it is, or the rules in force would merge the two casts again.
pub const F16_THROUGH_F32: &[Rule] = &[Rule::new("f16-through-f32", CAST, |graph, id| {
    narrow(graph, id, DType::F16, |graph, x| graph.intern(Op::Cast, DType::F16, &[x]))
})];

pub const BF16_THROUGH_F32: &[Rule] = &[Rule::new("bf16-through-f32", CAST, |graph, id| {
    narrow(graph, id, DType::Bf16, |graph, x| graph.intern(Op::Cast, DType::Bf16, &[x]))
})];

/// The operand of the cast `id`, if the kernel has to convert it.
fn converted(graph: &Graph, id: Id) -> Option<Id> {
    let [x] = graph.operands(id);
    (graph.dtype(x) != graph.dtype(id) && !is_parameter(graph, id)).then_some(x)
}

fn widen_bf16(graph: &mut Graph, id: Id) -> Option<Id> {
    let x = converted(graph, id).filter(|&x| graph.dtype(x) == DType::Bf16)?;
    let bits = if let Some(rounded) = upper_half_of(graph, x) {
        graph.with_int(Op::And, rounded, UPPER_HALF)
    } else {
        let bits = graph.bitcast(x, DType::U16);
        let bits = graph.cast(bits, DType::U32);
        graph.with_int(Op::Shl, bits, 16)
    };
    let single = graph.bitcast(bits, DType::F32);
    Some(graph.cast(single, graph.dtype(id)))
}

fn narrow(graph: &mut Graph, id: Id, half: DType, from_f32: fn(&mut Graph, Id) -> Id) -> Option<Id> {
    let x = converted(graph, id).filter(|_| graph.dtype(id) == half)?;
    let dtype = graph.dtype(x);
    // An integer that `f32` has to round is infinite in `f16` either way.
    let is_exact = if dtype.is_float() {
        dtype != DType::F64
    } else {
        half == DType::F16 || graph.bounds(x).magnitude() <= 1 << 24
    };
    let single = if is_exact {
        graph.cast(x, DType::F32)
    } else {
        let double = if dtype.is_float() { x } else { sticky_f64(graph, x) };
        round_to_odd(graph, double)
    };
    Some(from_f32(graph, single))
}

/// The `f64` `x` as an `f32`: itself, or else the odd one of its neighbours, which is never a tie for a narrower float.
fn round_to_odd(graph: &mut Graph, x: Id) -> Id {
    let nearest = graph.cast(x, DType::F32);
    let again = graph.cast(nearest, DType::F64);
    let [exact, rounded] = [x, again].map(|x| graph.abs(x));
    let [went_up, is_inexact] = [graph.lt(exact, rounded), graph.ne(exact, rounded)].map(|x| graph.cast(x, DType::I32));
    let bits = graph.bitcast(nearest, DType::I32);
    let toward_zero = graph.sub(bits, went_up);
    let odd = graph.or(toward_zero, is_inexact);
    graph.bitcast(odd, DType::F32)
}

/// Rounding would carry out of a NaN whose lower half is not zero, so that needs a `guard`.
fn f32_to_bf16(graph: &mut Graph, x: Id, guard: bool) -> Id {
    let bits = graph.bitcast(x, DType::U32);
    let kept = graph.with_int(Op::Shr, bits, 16);
    let is_odd = graph.with_int(Op::And, kept, 1);
    let almost_half_up = graph.with_int(Op::Add, bits, 0x7fff);
    let mut rounded = graph.add(almost_half_up, is_odd);
    if guard {
        let (is_nan, nan) = (graph.ne(x, x), graph.int(DType::U32, f32::NAN.to_bits().into()));
        rounded = graph.select(is_nan, nan, rounded);
    }
    upper_half(graph, rounded)
}

fn upper_half(graph: &mut Graph, bits: Id) -> Id {
    let result = graph.with_int(Op::Shr, bits, 16);
    let result = graph.cast(result, DType::U16);
    graph.bitcast(result, DType::Bf16)
}

/// The 32 bits whose upper half [`upper_half`] made `x` from.
fn upper_half_of(graph: &Graph, x: Id) -> Option<Id> {
    let [short] = graph.matches(x, Op::Bitcast)?;
    let [shifted] = graph.matches(short, Op::Cast)?;
    let [bits, count] = graph.matches(shifted, Op::Shr)?;
    (graph.dtype(bits) == DType::U32 && graph.as_int(count) == Some(16)).then_some(bits)
}

/// Whether the lower half of the `f32` `x` is zero, so that it is a `bf16` already.
fn is_short(graph: &Graph, x: Id, depth: u32) -> bool {
    let inner = |x| depth > 0 && is_short(graph, x, depth - 1);
    match (graph.op(x), graph.sources(x)) {
        (Op::Bitcast, &[bits]) => {
            let by = graph.sources(bits).get(1).and_then(|&by| graph.as_int(by));
            [(Op::And, Some(UPPER_HALF.into())), (Op::Shl, Some(16))].contains(&(graph.op(bits), by))
        }
        (Op::Neg | Op::Abs, &[x]) => inner(x),
        (Op::Add, &[x, zero]) if graph.as_float(zero) == Some(0.0) => inner(x),
        (Op::Select, &[_, a, b]) => inner(a) && inner(b),
        _ => graph.as_const(x).is_some_and(|constant| constant.bits as u32 & !UPPER_HALF == 0),
    }
}

/// Whether `x` is an operation on widened `bf16`s. An x86 then gives an operand's NaN or its own, whose lower half is zero.
fn has_short_nans(graph: &Graph, x: Id) -> bool {
    let has_no_other = |&x: &Id| graph.as_float(x).is_some_and(|value| !value.is_nan()) || is_short(graph, x, 0);
    matches!(graph.op(x), Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Sqrt) && graph.sources(x).iter().all(has_no_other)
}
