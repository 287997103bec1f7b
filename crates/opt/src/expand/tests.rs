use miniptx_ir::{Call, DType, Graph, Id, Interval, Op, Program, Scalar, Target, eval};

use crate::{Level, Pipeline};

const TARGETS: [Target; 4] = [
    Target::Gpu { arch: 50 },
    Target::Gpu { arch: 80 },
    Target::Cpu { vector_bytes: 32 },
    Target::Cpu { vector_bytes: 64 },
];

const INTEGERS: [DType; 4] = [DType::I32, DType::U32, DType::I64, DType::U64];

/// Mostly a few bits far apart, give or take one: those are the ties, the limits and the carries.
fn awkward(random: &mut fastrand::Rng, dtype: DType) -> u64 {
    let bits = dtype.bits();
    let sparse = (0..random.u32(..4)).fold(0u64, |sum, _| sum | 1 << random.u32(..bits));
    let value = match random.u32(..8) {
        0 => random.u64(..) >> random.u32(..64),
        1 => !sparse,
        2 | 3 if dtype.is_float() => {
            let power = Scalar::float(dtype, 2f64.powi(random.i32(-26..66)) * [1.0, -1.0][random.usize(..2)]);
            power.bits ^ sparse >> random.u32(..12)
        }
        4 if dtype.is_float() => Scalar::float(dtype, [f64::NAN, f64::INFINITY, -0.0, 0.0][random.usize(..4)]).bits,
        _ => sparse.wrapping_add_signed(random.i64(-1..=1)),
    };
    eval::wrap(dtype, value)
}

fn evaluate(graph: &Graph, order: &[Id], arguments: [u64; 2], values: &mut [u64]) -> Scalar {
    for &id in order {
        let sources = graph.sources(id);
        values[id.index()] = match graph.op(id) {
            Op::Const(bits) => bits,
            Op::Arg(number) => arguments[number as usize],
            op => {
                let operands = [0, 1, 2].map(|at| sources.get(at).map_or(0, |source| values[source.index()]));
                eval::apply(op, graph.dtype(sources[0]), graph.dtype(id), operands)
            }
        };
    }
    let root = order[order.len() - 1];
    Scalar { dtype: graph.dtype(root), bits: values[root.index()] }
}

/// Whether the last node of `order` is within its op's domain, given the `values` beneath it.
fn is_defined(graph: &Graph, order: &[Id], values: &[u64]) -> bool {
    let root = order[order.len() - 1];
    let operand = |at: usize| {
        let source = graph.sources(root)[at];
        Scalar { dtype: graph.dtype(source), bits: values[source.index()] }
    };
    let fits = |value: i128| Interval::of(graph.dtype(root)).contains(value);
    match graph.op(root) {
        Op::Cast if operand(0).dtype.is_float() && graph.dtype(root).is_int() => {
            operand(0).to_f64().is_finite() && fits(operand(0).to_f64() as i128)
        }
        Op::Div | Op::Rem => {
            operand(0).to_int().zip(operand(1).to_int()).and_then(|(a, b)| a.checked_div(b)).is_some_and(fits)
        }
        _ => true,
    }
}

/// Inlines a call, or turns a branch into selections, for [`evaluate`].
fn without_control(graph: &mut Graph, id: Id, sources: &[Id]) -> Id {
    match (graph.op(id), sources) {
        (Op::Call, _) => graph.inline(sources),
        (Op::If, &[condition, a, b]) => {
            let chosen = graph.select(condition, a, b);
            graph.intern(Op::Tuple, DType::Void, &[chosen])
        }
        _ => graph.rebuild(id, sources),
    }
}

/// Checks that what `build` makes of two arguments keeps its bits on every target. Returns how many changed it.
fn check(dtype: DType, build: impl Fn(&mut Graph, [Id; 2]) -> Id) -> usize {
    let mut changed = 0;
    for (target, level) in TARGETS.into_iter().flat_map(|target| [(target, Level::O0), (target, Level::O2)]) {
        let mut program = Program::new(Call::new([]));
        let arguments = [0, 1].map(|number| program.graph.arg(number, dtype));
        let original = build(&mut program.graph, arguments);
        Pipeline::for_level(level).run(&mut program, None);
        let (graph, mut expanded) = (&mut program.graph, [original]);
        let first = if target == (Target::Gpu { arch: 80 }) { super::QUICK_TO_LOAD } else { &[] };
        if !graph.rewrite(&mut expanded, &[first, &super::rules(target)].concat()) {
            continue;
        }
        changed += 1;
        graph.map(&mut expanded, |_, _| true, without_control);
        let [before, after] = [original, expanded[0]].map(|root| graph.reachable(&[root]));
        let (mut random, mut values) = (fastrand::Rng::with_seed(1), vec![0; graph.node_count()]);
        for _ in 0..if dtype == DType::F32 { 4000 } else { 400 } {
            let arguments = [(); 2].map(|()| awkward(&mut random, dtype));
            let wanted = evaluate(graph, &before, arguments, &mut values);
            if is_defined(graph, &before, &values) {
                let got = evaluate(graph, &after, arguments, &mut values);
                let same = got == wanted || (got.to_f64().is_nan() && wanted.to_f64().is_nan());
                let op = graph.op(original);
                assert!(same, "{op:?} of {dtype} {arguments:x?} for {target:?} gave {got:x?}, not {wanted:x?}");
            }
        }
    }
    changed
}

#[test]
fn casts_keep_their_bits() {
    for from in DType::ELEMENTS {
        for to in DType::ELEMENTS {
            let changed = check(from, |graph, [x, _]| graph.cast(x, to));
            assert!(changed > 0 || from == to || ![from, to].contains(&DType::Bf16));
        }
    }
}

#[test]
fn casts_of_short_integers_keep_their_bits() {
    for (dtype, count) in INTEGERS.into_iter().flat_map(|dtype| [1, 8, 11, 12, 13, 31].map(|count| (dtype, count))) {
        for to in [DType::Bf16, DType::F32, DType::F64] {
            check(dtype, |graph, [x, _]| {
                let short = graph.with_int(Op::Shr, x, count);
                graph.cast(short, to)
            });
        }
    }
}

#[test]
fn refined_quotients_and_roots_are_correctly_rounded() {
    assert!(check(DType::F32, |graph, [a, b]| graph.div(a, b)) > 0);
    assert!(check(DType::F32, |graph, [x, _]| graph.sqrt(x)) > 0);
    for divisor in [3.0, -0.0, 1e-42, 3e38, 2f64.powi(126), 2.0 - 2f64.powi(-23), f64::INFINITY] {
        assert!(check(DType::F32, |graph, [x, _]| super::with_float(graph, Op::Div, x, divisor)) > 0);
    }
}

#[test]
fn quotients_of_halves_and_integers_need_no_rare_path() {
    for dtype in [DType::F16, DType::U8, DType::I16, DType::I32, DType::U64] {
        for constant in [None, Some(-255.0), Some(2e-9), Some(9e8)] {
            for is_reversed in [false, true] {
                let changed = check(dtype, |graph, operands| {
                    let [a, b] = operands.map(|x| graph.cast(x, DType::F32));
                    let b = constant.map_or(b, |value| graph.float(DType::F32, value));
                    if is_reversed { graph.div(b, a) } else { graph.div(a, b) }
                });
                assert!(changed > 0);
            }
        }
    }
}

#[test]
fn float_extremes_keep_nan_and_order_zeros() {
    for (dtype, op) in [DType::F32, DType::F64].into_iter().flat_map(|dtype| [(dtype, Op::Min), (dtype, Op::Max)]) {
        assert!(check(dtype, |graph, [a, b]| graph.binary(op, a, b)) > 0);
        for bound in [0.0, -0.0, 1.0, f64::NEG_INFINITY, f64::NAN] {
            check(dtype, |graph, [x, _]| super::with_float(graph, op, x, bound));
        }
    }
}

#[test]
fn integer_ops_keep_their_bits() {
    for dtype in INTEGERS {
        let ops = [Op::Mul, Op::Div, Op::Rem, Op::Min, Op::Max, Op::Lt, Op::Le];
        for op in ops.into_iter().chain(dtype.is_unsigned().then_some(Op::MulHi)) {
            for count in [0, 12] {
                check(dtype, |graph, [a, b]| {
                    let a = graph.with_int(Op::Shr, a, count);
                    graph.binary(op, a, b)
                });
            }
        }
        check(dtype, |graph, [a, _]| graph.abs(a));
        check(dtype, |graph, [a, b]| {
            let count = graph.with_int(Op::And, b, dtype.bits() - 1);
            graph.shr(a, count)
        });
    }
}

#[test]
fn constant_factors_and_divisors_keep_their_bits() {
    let mut random = fastrand::Rng::with_seed(2);
    for dtype in INTEGERS {
        let limits = Interval::of(dtype);
        let awkward = [(); 4].map(|()| i128::from(awkward(&mut random, dtype)));
        for constant in [1, -1, 3, 7, -8, 10, 641, limits.lo, limits.hi].into_iter().chain(awkward) {
            for (op, count) in [(Op::Mul, 0), (Op::Div, 0), (Op::Rem, 0), (Op::Div, dtype.bits() / 2 + 1)] {
                check(dtype, |graph, [x, _]| {
                    let x = graph.with_int(Op::Shr, x, count);
                    graph.with_int(op, x, constant)
                });
            }
        }
    }
}

#[test]
fn small_dividends_keep_their_quotients_on_both_sides_of_a_multiple() {
    for (dtype, bits) in [(DType::U32, 10), (DType::U32, 16), (DType::U32, 17), (DType::U64, 33), (DType::U64, 51)] {
        for divisor in [3, 7, 10, 49, 255, 1009, 86_400, 2_147_483_647] {
            let changed = check(dtype, |graph, [x, y]| {
                let scattered = graph.with_int(Op::Mul, x, 0x7e37_79b9);
                let step = graph.with_int(Op::And, y, 1);
                let small = graph.with_int(Op::Shr, scattered, dtype.bits() - bits);
                let small = graph.with_int(Op::Xor, small, (1i128 << bits) - 1);
                let rest = graph.with_int(Op::Rem, small, divisor);
                let multiple = graph.sub(small, rest);
                let near = graph.sub(multiple, step);
                let near = graph.with_int(Op::And, near, (1i128 << bits) - 1);
                graph.with_int(Op::Div, near, divisor)
            });
            assert!(changed > 0);
        }
    }
}

#[test]
fn masked_products_keep_their_bits() {
    for dtype in [DType::I64, DType::U64] {
        for mask in [0xfffff, (1i128 << 32) - 1, (1 << 33) - 1] {
            let changed = check(dtype, |graph, [x, y]| {
                let product = graph.mul(x, y);
                graph.with_int(Op::And, product, mask)
            });
            assert!(changed > 0);
        }
    }
}
