//! Correctly rounded `f32` division and square roots from a GPU's approximate instructions. PTX has both, but the driver
//! takes as long to compile the first `div.rn` of a module as to load a whole simple kernel. Written out, they also
//! share one reciprocal among all the quotients by one divisor.

use miniptx_ir::{Approx, DType, Graph, Id, Ids, Kind, Op, Rule};

use super::{is_converted_integer, with_float};

pub const FROM_APPROXIMATIONS: &[Rule] = &[
    Rule::new("refine-quotient", &[Kind::Div], |graph, id| is_on_device(graph, id).then(|| divide(graph, id))),
    Rule::new("refine-root", &[Kind::Sqrt], |graph, id| is_on_device(graph, id).then(|| square_root(graph, id))),
];

/// For a GPU kernel too small for its speed to matter: the form that the driver compiles soonest, with no branch.
pub const QUICK_TO_LOAD: &[Rule] = &[Rule::new("divide-in-f64", &[Kind::Div], |graph, id| {
    let [a, b] = graph.operands(id);
    is_on_device(graph, id).then(|| divide_anything(graph, a, b).0)
})];

/// From here up, the remainder of a quotient or a root is exact.
const TINY: i32 = -100;

fn is_on_device(graph: &Graph, id: Id) -> bool {
    graph.dtype(id) == DType::F32 && !graph.is_invariant(id)
}

fn power_of_two(graph: &mut Graph, exponent: i32) -> Id {
    graph.float(DType::F32, 2f64.powi(exponent))
}

/// One step of Newton's method for `1 / b`.
fn refine_reciprocal(graph: &mut Graph, b: Id, guess: Id) -> Id {
    let (minus_b, one) = (graph.neg(b), graph.float(graph.dtype(b), 1.0));
    let error = graph.fma(minus_b, guess, one);
    graph.fma(guess, error, guess)
}

/// `a * reciprocal`, corrected by its remainder.
fn refine_quotient(graph: &mut Graph, a: Id, b: Id, reciprocal: Id) -> Id {
    let (guess, minus_b) = (graph.mul(a, reciprocal), graph.neg(b));
    let remainder = graph.fma(minus_b, guess, a);
    graph.fma(reciprocal, remainder, guess)
}

/// With the nearest reciprocal, one correction rounds rightly unless something underflows or overflows. Then the
/// dividend is tiny, or the result is tiny or NaN.
fn divide(graph: &mut Graph, id: Id) -> Id {
    let [a, b] = graph.operands(id);
    let (guess, reciprocal) = if graph.is_invariant(b) {
        let [one, largest, zero] = [1.0, 2f64.powi(126), 0.0].map(|value| graph.float(DType::F32, value));
        let (exact, size) = (graph.div(one, b), graph.abs(b));
        let is_normal = graph.le(size, largest);
        (exact, graph.select(is_normal, exact, zero))
    } else {
        let guess = graph.approx(Approx::Recip, b);
        (guess, refine_reciprocal(graph, b, guess))
    };
    let (quotient, tiny) = (refine_quotient(graph, a, b, reciprocal), power_of_two(graph, TINY));
    let [of_a, of_quotient] = [a, quotient].map(|x| {
        let size = graph.abs(x);
        graph.le(tiny, size)
    });
    if is_moderate(graph, a) && is_moderate(graph, b) {
        // Only a zero, an infinity or NaN is out of the ordinary, and a positive zero by a constant not even that.
        let special = graph.mul(a, guess);
        let is_sure = is_converted_integer(graph, a) && graph.as_const(b).is_some();
        return if is_sure { quotient } else { graph.select(of_quotient, quotient, special) };
    }
    let is_ordinary = graph.and(of_a, of_quotient);
    let (is_rare, routine) = (graph.not(is_ordinary), rare_division(graph));
    let rare = graph.call(&routine, &[a, b]);
    graph.branch(is_rare, &rare, &[quotient])[0]
}

/// Whether `x` is between `2^-30` and `2^64` in size if it is finite and not zero, as pixels and `f16` are.
fn is_moderate(graph: &Graph, x: Id) -> bool {
    is_converted_integer(graph, x)
        || graph.matches(x, Op::Cast).is_some_and(|[from]| graph.dtype(from) == DType::F16)
        || graph.as_float(x).is_some_and(|x| (1e-9..1e9).contains(&x.abs()))
}

/// The body of the routine for all other operands. Zeros are common among them, and most GPUs are slow in `f64`.
fn rare_division(graph: &mut Graph) -> Ids {
    let [a, b] = [0, 1].map(|number| graph.arg(number, DType::F32));
    let ((general, special), is_nonzero) = (divide_anything(graph, a, b), with_float(graph, Op::Ne, a, 0.0));
    graph.branch(is_nonzero, &[general], &[special])
}

/// The quotient, and what it is if an operand is a zero, an infinity or NaN. No quotient of `f32`s leaves the range of
/// `f64`, nor comes near enough to a tie for a second rounding to matter.
fn divide_anything(graph: &mut Graph, a: Id, b: Id) -> (Id, Id) {
    let ([one, up, down], size) = ([0, 64, -64].map(|exponent| power_of_two(graph, exponent)), graph.abs(b));
    let is_small = graph.lt(size, one);
    let scale = graph.select(is_small, up, down);
    let scaled = graph.mul(b, scale);
    let scaled_guess = graph.approx(Approx::Recip, scaled);
    let special = graph.mul(a, scaled_guess);

    let [wide_a, wide_b, scale, scaled_guess] = [a, b, scale, scaled_guess].map(|x| graph.cast(x, DType::F64));
    let guess = graph.mul(scaled_guess, scale);
    let reciprocal = refine_reciprocal(graph, wide_b, guess);
    let quotient = refine_quotient(graph, wide_a, wide_b, reciprocal);
    let (size, rounded) = (graph.abs(quotient), graph.cast(quotient, DType::F32));
    let zero = graph.float(DType::F64, 0.0);
    let is_ordinary = graph.lt(zero, size);
    (graph.select(is_ordinary, rounded, special), special)
}

fn square_root(graph: &mut Graph, id: Id) -> Id {
    let [x] = graph.operands(id);
    let [tiny, up, down] = [TINY, 64, -32].map(|exponent| power_of_two(graph, exponent));
    let (is_tiny, larger) = (graph.lt(x, tiny), graph.mul(x, up));
    let scaled = graph.select(is_tiny, larger, x);
    let inverse = graph.approx(Approx::Rsqrt, scaled);
    let (guess, half) = (graph.mul(scaled, inverse), with_float(graph, Op::Mul, inverse, 0.5));
    let minus_guess = graph.neg(guess);
    let remainder = graph.fma(minus_guess, guess, scaled);
    let root = graph.fma(remainder, half, guess);
    let smaller = graph.mul(root, down);
    let root = graph.select(is_tiny, smaller, root);
    // The zeros and infinity are their own roots, and are their own doubles too, as is only minus infinity besides.
    let doubled = graph.add(x, x);
    let (is_own_double, is_real) = (graph.eq(doubled, x), graph.eq(inverse, inverse));
    let is_own_root = graph.and(is_own_double, is_real);
    graph.select(is_own_root, x, root)
}
