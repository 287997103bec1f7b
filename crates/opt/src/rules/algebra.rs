//! Identities of arithmetic.

use miniptx_ir::{DType, Graph, Id, Interval, Kind, Op, Rule, Scalar};

use super::is_exactly;

pub const ALGEBRA: &[Rule] = {
    use Kind::*;
    &[
        Rule::new("identity-operand", &[Add, Sub, Mul, Div, Or, Xor, And, Shl, Shr], identity_operand),
        Rule::new("absorbing-operand", &[Mul, And, Or], absorbing_operand),
        Rule::new("equal-operands", &[Sub, Min, Max, And, Or, Xor, Lt, Le, Eq, Ne], equal_operands),
        Rule::new("times-minus-one", &[Mul], |graph, id| {
            let [x, factor] = graph.operands(id);
            is_exactly(graph, factor, -1.0).then(|| graph.neg(x))
        }),
        Rule::new("twice-negated", &[Neg, Not], |graph, id| {
            let [inner] = graph.operands(id);
            graph.matches(inner, graph.op(id)).map(|[x]| x)
        }),
        Rule::new("add-negated", &[Add, Sub], add_negated),
        Rule::new("negation-into-constant", &[Mul, Div, Fma], negation_into_constant),
        Rule::new("abs-ignores-sign", &[Abs], |graph, id| {
            let [inner] = graph.operands(id);
            matches!(graph.op(inner), Op::Neg | Op::Abs)
                .then(|| graph.operands(inner))
                .filter(|_| !graph.dtype(id).is_unsigned())
                .map(|[x]| graph.abs(x))
        }),
        Rule::new("fma-of-minus-zero", &[Fma], |graph, id| {
            let [a, b, c] = graph.operands(id);
            is_exactly(graph, c, -0.0).then(|| graph.mul(a, b))
        }),
    ]
};

/// Integers only: regrouping floats would change their rounding.
pub const REASSOCIATE: &[Rule] = {
    use Kind::*;
    &[
        Rule::new("subtract-constant", &[Sub], |graph, id| {
            let [x, constant] = graph.operands(id);
            let value = graph.as_int(constant).filter(|_| graph.dtype(id).is_signed())?;
            Some(graph.with_int(Op::Add, x, -value))
        }),
        Rule::new("gather-constants", &[Add, Mul, And, Or, Xor, Min, Max], gather_constants),
    ]
};

/// Cheaper ops for the same bits. Integer division is left to the expansion for each target.
pub const STRENGTH: &[Rule] = &[Rule::new("divide-by-power-of-two", &[Kind::Div], |graph, id| {
    let [x, divisor] = graph.operands(id);
    let value = graph.as_float(divisor)?;
    let reciprocal = Scalar::float(graph.dtype(id), value.recip());
    let is_power_of_two = value.is_normal() && value.to_bits() << 12 == 0;
    (is_power_of_two && reciprocal.to_f64() * value == 1.0).then(|| {
        let factor = graph.constant(reciprocal);
        graph.mul(x, factor)
    })
})];

fn all_ones(dtype: DType) -> i128 {
    if dtype.is_signed() { -1 } else { Interval::of(dtype).hi }
}

fn identity_operand(graph: &mut Graph, id: Id) -> Option<Id> {
    let [x, constant] = graph.operands(id);
    let is_identity = match graph.op(id) {
        // `x + 0.0` is not `x` when that is `-0.0`.
        Op::Add => is_exactly(graph, constant, -0.0),
        Op::Mul | Op::Div => is_exactly(graph, constant, 1.0),
        Op::And => graph.as_int(constant) == Some(all_ones(graph.dtype(id))),
        _ => is_exactly(graph, constant, 0.0),
    };
    is_identity.then_some(x)
}

/// Integers only: a float times zero may be NaN or `-0.0`.
fn absorbing_operand(graph: &mut Graph, id: Id) -> Option<Id> {
    let [_, constant] = graph.operands(id);
    let absorbing = if graph.op(id) == Op::Or { all_ones(graph.dtype(id)) } else { 0 };
    (graph.as_int(constant)? == absorbing).then_some(constant)
}

fn equal_operands(graph: &mut Graph, id: Id) -> Option<Id> {
    let [x, other] = graph.operands(id);
    match graph.op(id) {
        _ if x != other => None,
        Op::Min | Op::Max | Op::And | Op::Or => Some(x),
        Op::Lt => Some(Graph::FALSE),
        _ if graph.dtype(x).is_float() => None,
        op => Some(graph.int(graph.dtype(id), matches!(op, Op::Le | Op::Eq).into())),
    }
}

fn add_negated(graph: &mut Graph, id: Id) -> Option<Id> {
    let [a, b] = graph.operands(id);
    match (graph.op(id), graph.matches(a, Op::Neg), graph.matches(b, Op::Neg)) {
        (Op::Sub, _, Some([b])) => Some(graph.add(a, b)),
        (Op::Add, _, Some([b])) => Some(graph.sub(a, b)),
        (Op::Add, Some([a]), _) => Some(graph.sub(b, a)),
        _ => None,
    }
}

/// `-x * c` is `x * -c`.
fn negation_into_constant(graph: &mut Graph, id: Id) -> Option<Id> {
    let [negated, constant] = graph.operands(id);
    let [x] = graph.matches(negated, Op::Neg)?;
    graph.as_float(constant)?;
    let mut sources = miniptx_ir::Ids::from(graph.sources(id));
    (sources[0], sources[1]) = (x, graph.neg(constant));
    Some(graph.rebuild(id, &sources))
}

/// `(x + 4) + 5` is `x + (4 + 5)`.
fn gather_constants(graph: &mut Graph, id: Id) -> Option<Id> {
    let op = graph.op(id);
    let [inner, second] = graph.operands(id);
    let [x, first] = graph.matches(inner, op)?;
    graph.as_int(first).and(graph.as_int(second))?;
    let both = graph.binary(op, first, second);
    Some(graph.binary(op, x, both))
}
