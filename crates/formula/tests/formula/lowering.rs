//! What the graph looks like, where that decides how fast it runs.

use std::assert_matches;

use miniptx_formula::{Options, is_elementwise, parse};
use miniptx_ir::{Argument, ArrayInfo, Call, DType, Kind, Program, Step};

use crate::lowered;

const MANDELBROT: &str = "
zr = zi = 0.0
n = 0
while n < 256 and zr*zr + zi*zi <= 4:
    zr, zi = zr*zr - zi*zi + cr, 2*zr*zi + ci
    n += 1
i32(n)";

fn count(program: &Program, kind: Kind) -> usize {
    let nodes = program.graph.reachable(&program.roots());
    nodes.into_iter().filter(|&id| program.graph.op(id).kind() == kind).count()
}

fn computes_in(program: &Program, dtype: DType) -> bool {
    let (graph, nodes) = (&program.graph, program.graph.reachable(&program.roots()));
    nodes.into_iter().any(|id| graph.dtype(id) == dtype && !graph.is_invariant(id))
}

#[test]
fn intervals_spare_checks_and_wide_lanes() {
    for (text, types) in [
        ("(r*77 + g*150 + b*29) >> 8", "r:u8 g:u8 b:u8"),
        ("abs(a - b)", "a:u8 b:u8"),
        ("(a + b) // 2", "a:u16 b:u16"),
        ("a // 7 + a % 10", "a:i16"),
        ("a // k", "a:i32 k:3"),
        ("wrapping((a * 2654435761) ^ (a >> 15))", "a:u32"),
        ("table[i]", "table:f32[256] i:u8"),
        ("s = 0.0\nfor i in range(len(w)): s += w[i] * x\ns", "w:f32[50]"),
        ("x[1:] - x[:-1] + x[k]", "k:-3"),
    ] {
        let program = lowered(text, types).unwrap();
        assert_eq!(count(&program, Kind::Check), 0, "{text}");
        assert!(!computes_in(&program, DType::I64) && !computes_in(&program, DType::U64), "{text}");
    }
    for (text, types) in [("sum(a)", "a:i32"), ("sum(a * b)", "a:i8[46400,1] b:i8[46400]"), ("i64(a) * k", "a:i32 k:9")]
    {
        assert_eq!(count(&lowered(text, types).unwrap(), Kind::Check), 0, "{text}");
    }
}

#[test]
fn a_loop_counter_is_proved_small() {
    let program = lowered(MANDELBROT, "").unwrap();
    assert_eq!((count(&program, Kind::Loop), count(&program, Kind::Carried)), (1, 3));
    assert_eq!(count(&program, Kind::Check), 0, "256 is within the limit on steps");
    assert!(!computes_in(&program, DType::I64) && !computes_in(&program, DType::F64));
}

#[test]
fn a_loop_that_some_elements_skip_is_in_a_branch() {
    let program = lowered("def f(x):\n  while x > 1: x /= 2\n  return x\nwhere(x < 9, f(x), 0)", "").unwrap();
    assert_eq!(count(&program, Kind::If), 1);
}

#[test]
fn a_stencil_loop_does_not_grow_with_its_count() {
    let nodes = [10, 1000].map(|steps| {
        let text = format!("for _ in range({steps}): u = u + 0.1*(roll(u, 1) + roll(u, -1) - 2*u)\nu");
        let program = lowered(&text, "").unwrap();
        assert_matches!(program.steps[1], Step::Repeat { proceed: None, .. });
        program.graph.reachable(&program.roots()).len()
    });
    assert_eq!(nodes[0], nodes[1]);
}

#[test]
fn slices_are_affine() {
    let program = lowered("u[2:, 1:-1] + u[:-2, -2:0:-1] + u.T[1:-1, None, 2:][:, 0]", "u:f32[99,99]").unwrap();
    for kind in [Kind::Min, Kind::Max, Kind::Select, Kind::Div, Kind::Rem] {
        assert_eq!(count(&program, kind), 0, "{kind}");
    }
}

#[test]
fn results_are_named_after_their_variables() {
    let names = |text| {
        let program = lowered(text, "").unwrap();
        program.results.iter().map(|&result| program[result].name.clone()).collect::<Vec<_>>()
    };
    assert_eq!(names("x + 1"), ["result"]);
    assert_eq!(names("y = -x; y, x + 1, y"), ["y", "result1", "y2"]);
    assert_eq!(names("class P(NamedTuple): re: float; im: float\nP(x, -x)"), ["re", "im"]);
}

#[test]
fn elementwise_formulas_are_told_from_the_rest() {
    let ask = |text| {
        let formula = parse(text).unwrap();
        let matrix = Argument::Array(ArrayInfo::contiguous(DType::F32, &[3, 3], 0));
        is_elementwise(&formula, &Call::new(vec![matrix; formula.inputs().len()]), &Options::default()).unwrap()
    };
    for text in ["max(a, 0) + zeros_like(b)", "t = a, b; t[0]", MANDELBROT] {
        assert!(ask(text), "{text}");
    }
    for text in ["sum(a)", "a.T", "a @ a", "a / len(a)", "a + a[0]", "p, q, r = a; p", "a * [1, 2, 3]", "a + ones(3)"] {
        assert!(!ask(text), "{text}");
    }
}

#[test]
fn bf16_promotes_like_f16() {
    for (text, expected) in [
        ("b * 0.1 + sqrt(b) + small", DType::Bf16),
        ("mean(b) + b @ b + fma(b, b, 1) + nextafter(b, 1)", DType::Bf16),
        ("b + h", DType::F32),
        ("b + short", DType::F32),
        ("b + i32(short)", DType::F64),
    ] {
        let program = lowered(text, "b:bf16 h:f16 small:u8 short:i16").unwrap();
        assert_eq!(program[program.results[0]].dtype, expected, "{text}");
    }
}
