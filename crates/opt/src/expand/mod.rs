//! What a target has no instruction for, in terms of what it has. These rules run last, so back ends only spell.

mod division;
mod extremes;
mod halves;
mod quotients;
mod wide;

use miniptx_ir::{DType, Graph, Id, Kind, Kinds, Op, Rule, Target};

pub use quotients::QUICK_TO_LOAD;

/// The name of the one expansion that is only for speed.
pub const DIVIDE_BY_CONSTANT: &str = "divide-by-constant";

/// The rules that leave only what the back end for `target` takes.
pub fn rules(target: Target) -> Vec<Rule> {
    let sets: &[&[Rule]] = match target {
        Target::Interpreter | Target::C => &[],
        Target::Gpu { arch: ..80 } => {
            &[halves::SOFT_BF16, division::BY_CONSTANT, FROM_NARROW, quotients::FROM_APPROXIMATIONS]
        }
        Target::Gpu { arch: 80..90 } => {
            &[halves::BF16_THROUGH_F32, division::BY_CONSTANT, FROM_NARROW, quotients::FROM_APPROXIMATIONS]
        }
        Target::Gpu { .. } => &[division::BY_CONSTANT, FROM_NARROW, quotients::FROM_APPROXIMATIONS],
        Target::Cpu { vector_bytes } => &[
            halves::F16_THROUGH_F32,
            halves::BF16_ON_X86,
            extremes::FLOAT,
            division::IN_VECTORS,
            wide::HIGH_PRODUCT,
            if vector_bytes < 64 { wide::BEFORE_AVX512 } else { &[] },
        ],
    };
    sets.concat()
}

const MAGIC: f32 = (3 << 22) as f32;

/// A GPU converts 8- and 16-bit integers at a quarter of the speed at which it adds them to the bits of a float whose
/// last place is 1.
const FROM_NARROW: &[Rule] = &[Rule::new("convert-by-adding", &[Kind::Cast], |graph, id| {
    let [x] = graph.operands(id);
    (graph.dtype(id) == DType::F32 && graph.dtype(x).is_int() && graph.dtype(x).is_narrow() && !is_parameter(graph, id))
        .then(|| {
            let wide = graph.cast(x, DType::I32);
            let op = if graph.dtype(x).is_signed() { Op::Add } else { Op::Or };
            let bits = graph.with_int(op, wide, MAGIC.to_bits());
            let shifted = graph.bitcast(bits, DType::F32);
            with_float(graph, Op::Sub, shifted, MAGIC.into())
        })
})];

/// Whether the float `x` was converted from an integer, by a cast or by [`FROM_NARROW`].
fn is_converted_integer(graph: &Graph, x: Id) -> bool {
    let by_adding = || {
        let [shifted, magic] = graph.matches(x, Op::Sub)?;
        let [bits] = graph.matches(shifted, Op::Bitcast)?;
        let [wide, offset] = graph.matches(bits, Op::Add).or(graph.matches(bits, Op::Or))?;
        let is_magic = graph.as_float(magic)? == MAGIC.into() && graph.as_int(offset)? == MAGIC.to_bits().into();
        Some(
            is_magic
                && graph.bounds(wide).magnitude() <= 1 << 16
                && (graph.op(bits) == Op::Add || graph.bounds(wide).lo >= 0),
        )
    };
    graph.matches(x, Op::Cast).is_some_and(|[from]| graph.dtype(from).is_int()) || by_adding() == Some(true)
}

/// Whether the host computes `id` before the launch, which it can do for any op.
fn is_parameter(graph: &Graph, id: Id) -> bool {
    graph.is_invariant(id) && graph.contains(id, Kind::Param)
}

/// Whether the integer `id` is plainly the same in all lanes. A CPU has scalar instructions for all of those.
fn is_scalar(graph: &Graph, id: Id) -> bool {
    graph.kinds(id).within(Kinds::INVARIANT.or(Kinds::of(&[Kind::Group, Kind::Range])))
}

fn unsigned(dtype: DType) -> DType {
    DType::int(dtype.size(), false)
}

/// `op` of `a` and the constant `b`, in `a`'s float type.
fn with_float(graph: &mut Graph, op: Op, a: Id, b: f64) -> Id {
    let b = graph.float(graph.dtype(a), b);
    graph.binary(op, a, b)
}

/// `op` of the bits of two floats.
fn on_bits(graph: &mut Graph, op: Op, a: Id, b: Id) -> Id {
    let dtype = graph.dtype(a);
    let [a, b] = [a, b].map(|x| graph.bitcast(x, unsigned(dtype)));
    let bits = graph.binary(op, a, b);
    graph.bitcast(bits, dtype)
}

/// The integer `x` as an `f64` that rounds to any narrower float as `x` does: bits that do not fit set the last that does.
fn sticky_f64(graph: &mut Graph, x: Id) -> Id {
    const DROPPED: i128 = 0x7ff;
    if graph.bounds(x).magnitude() <= 1 << 53 {
        return graph.cast(x, DType::F64);
    }
    let dropped = graph.with_int(Op::And, x, DROPPED);
    let carried = graph.with_int(Op::Add, dropped, DROPPED);
    let marked = graph.or(x, carried);
    let short = graph.with_int(Op::And, marked, !DROPPED);
    let bits = graph.bitcast(x, DType::U64);
    let shifted = graph.with_int(Op::Add, bits, if graph.dtype(x).is_signed() { 1i128 << 52 } else { 0 });
    let excess = graph.with_int(Op::Shr, shifted, 53);
    let fits = graph.with_int(Op::Eq, excess, 0);
    let exact = graph.select(fits, x, short);
    graph.cast(exact, DType::F64)
}

#[cfg(test)]
mod tests;
