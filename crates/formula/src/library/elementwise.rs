//! Functions that work element by element.

use std::f64::consts::PI;

use miniptx_ir::{DType, Func, Graph, Id, Op};
use num_traits::Signed;

use super::dtype::greatest;
use super::{Function, explain_absence, function};
use crate::build::{Array, Builder, Division};
use crate::diagnostic::{Code, Result};
use crate::syntax::ast::{Operator, Unary};
use crate::types::Type;
use crate::value::{GroupKind, Value};

macro_rules! math {
    ($names:literal, $function:ident) => {
        function($names, "x", |b, args| b.on_arrays::<1>(args, |b, x| b.math(Func::$function, x)))
    };
    ($names:literal, $parameters:literal, $function:ident) => {
        function($names, $parameters, |b, args| b.on_arrays::<2>(args, |b, x| b.math(Func::$function, x)))
    };
}

macro_rules! operator {
    ($names:literal, Unary::$operator:ident) => {
        function($names, "x", |b, args| b.unary_operator(Unary::$operator, &args[0]))
    };
    ($names:literal, $operator:ident) => {
        function($names, "a, b", |b, args| binary(b, Operator::$operator, &args[0], &args[1]))
    };
}

/// An operator that can be told which type to work in.
macro_rules! arithmetic {
    ($names:literal, $operator:ident) => {
        function($names, "a, b, *, dtype=", |b, args| match args[2].given() {
            None => binary(b, Operator::$operator, &args[0], &args[1]),
            Some(dtype) => b.on_arrays(args, |b, [x, y]| {
                let (x, y) = (b.as_requested(x, dtype)?, b.as_requested(y, dtype)?);
                b.apply(Operator::$operator, &x, &y)
            }),
        })
    };
}

pub(super) const FUNCTIONS: &[Function] = &[
    function("wrapping", "x", |_, args| Ok(args[0].clone())),
    math!("exp", Exp),
    math!("exp2", Exp2),
    math!("expm1", Expm1),
    math!("log", Log),
    math!("log2", Log2),
    math!("log10", Log10),
    math!("log1p", Log1p),
    math!("cbrt", Cbrt),
    math!("rsqrt", Rsqrt),
    math!("sin", Sin),
    math!("cos", Cos),
    math!("tan", Tan),
    math!("arcsin asin", Asin),
    math!("arccos acos", Acos),
    math!("arctan atan", Atan),
    math!("sinh", Sinh),
    math!("cosh", Cosh),
    math!("tanh", Tanh),
    math!("arcsinh asinh", Asinh),
    math!("arccosh acosh", Acosh),
    math!("arctanh atanh", Atanh),
    math!("erf", Erf),
    math!("erfc", Erfc),
    math!("ndtr", Ndtr),
    math!("sigmoid expit", Sigmoid),
    math!("hypot", "x, y", Hypot),
    math!("arctan2 atan2", "y, x", Atan2),
    math!("logaddexp", "a, b", Logaddexp),
    function("math.log", "x, base=", log_to_base),
    function("math.remainder", "a, b", |b, _| {
        let error = b.error(Code::Ambiguous, "`math.remainder` is not NumPy's `remainder`");
        Err(error.with_mend("write `a % b` for NumPy's, or `a - b*round(a/b)` for the nearest"))
    }),
    arithmetic!("add", Add),
    arithmetic!("subtract", Subtract),
    arithmetic!("multiply", Multiply),
    arithmetic!("divide true_divide", Divide),
    operator!("floor_divide", FloorDivide),
    operator!("remainder mod", Remainder),
    arithmetic!("power pow", Power),
    operator!("matmul", MatMul),
    operator!("bitwise_and", BitAnd),
    operator!("bitwise_or", BitOr),
    operator!("bitwise_xor", BitXor),
    operator!("left_shift bitwise_left_shift", ShiftLeft),
    operator!("right_shift bitwise_right_shift", ShiftRight),
    operator!("less", Less),
    operator!("less_equal", LessEqual),
    operator!("greater", Greater),
    operator!("greater_equal", GreaterEqual),
    operator!("equal", Equal),
    operator!("not_equal", NotEqual),
    operator!("logical_and", And),
    operator!("logical_or", Or),
    operator!("negative", Unary::Negate),
    operator!("positive .conj .conjugate real .copy", Unary::Plus),
    operator!("invert bitwise_not bitwise_invert", Unary::Invert),
    function("logical_not", "x", |b, args| b.on_arrays(args, |b, [x]| b.apply_unary(Unary::Not, x))),
    function("logical_xor", "a, b", |b, args| {
        b.on_arrays(args, |b, [x, y]| b.arithmetic(Op::Xor, x, y, x.ty.promote(y.ty).with(DType::Bool)))
    }),
    function("divmod", "a, b", |b, args| {
        let parts = [Operator::FloorDivide, Operator::Remainder].map(|op| binary(b, op, &args[0], &args[1]));
        Ok(Value::group(GroupKind::Tuple, parts.into_iter().collect::<Result<_>>()?))
    }),
    function("float_power", "a, b", |b, args| {
        b.on_arrays(args, |b, [x, y]| b.float_power(x, y, x.ty.promote(y.ty).with(DType::F64)))
    }),
    function("math.pow", "a, b", |b, args| {
        b.on_arrays(args, |b, [x, y]| b.float_power(x, y, x.ty.promote(y.ty).fractional()))
    }),
    function("fmod", "a, b", |b, args| {
        b.on_arrays(args, |b, [x, y]| b.division(Division::Remainder, Func::Fmod, x, y))
    }),
    function("square", "x", |b, args| match b.literal(&args[0]) {
        Some(literal) => b.integer(literal.pow(2)),
        None => b.on_arrays(args, |b, [x]| b.arithmetic(Op::Mul, x, x, x.ty.numeric())),
    }),
    function("reciprocal", "x", |b, args| b.on_arrays(args, reciprocal)),
    function("where", "condition, x=, y=", |b, args| {
        if args[1..].contains(&Value::None) {
            let error = b.error(Code::Arguments, "`where` needs a condition and the two values to choose from");
            return Err(explain_absence(error, "nonzero"));
        }
        b.on_arrays(args, choose)
    }),
    function("maximum", "a, b", |b, args| b.on_arrays(args, |b, [x, y]| extreme(b, Op::Max, x, y))),
    function("minimum", "a, b", |b, args| b.on_arrays(args, |b, [x, y]| extreme(b, Op::Min, x, y))),
    function("fmax", "a, b", |b, args| b.on_arrays(args, |b, x| extreme_number(b, Op::Max, x))),
    function("fmin", "a, b", |b, args| b.on_arrays(args, |b, x| extreme_number(b, Op::Min, x))),
    function(".clip", "x, a_min=, a_max=, *, min=, max=", clip),
    function("abs absolute", "x", |b, args| match b.literal(&args[0]) {
        Some(literal) => b.integer(literal.abs()),
        None => b.on_arrays(args, absolute),
    }),
    function("fabs", "x", |b, args| float_op(b, args, Op::Abs)),
    function("sqrt", "x", |b, args| float_op(b, args, Op::Sqrt)),
    function("rint", "x", |b, args| float_op(b, args, Op::Rint)),
    function("floor", "x", |b, args| to_whole(b, args, Op::Floor)),
    function("ceil", "x", |b, args| to_whole(b, args, Op::Ceil)),
    function("trunc fix", "x", |b, args| to_whole(b, args, Op::Trunc)),
    function("math.floor", "x", |b, args| to_python_whole(b, args, Op::Floor)),
    function("math.ceil", "x", |b, args| to_python_whole(b, args, Op::Ceil)),
    function("math.trunc", "x", |b, args| to_python_whole(b, args, Op::Trunc)),
    function(".bit_length", "x", |b, args| b.on_arrays(args, bit_length)),
    function(".round around", "x, decimals=0", round),
    function("fma", "a, b, c", |b, args| b.on_arrays(args, fused_multiply_add)),
    function("sign", "x", |b, args| b.on_arrays(args, sign)),
    function("signbit", "x", |b, args| test(b, args, sign_bit)),
    function("isnan", "x", |b, args| test(b, args, is_nan)),
    function("isinf", "x", |b, args| test(b, args, |b, x| against_infinity(b, Op::Eq, x))),
    function("isfinite", "x", |b, args| test(b, args, |b, x| against_infinity(b, Op::Lt, x))),
    function("copysign", "x, sign", |b, args| b.on_arrays(args, copy_sign)),
    function("nextafter", "x, toward", |b, args| b.on_arrays(args, next_after)),
    function("deg2rad radians", "x", |b, args| scale_by_ratio(b, args, [PI, 180.0])),
    function("rad2deg degrees", "x", |b, args| scale_by_ratio(b, args, [180.0, PI])),
    function("nan_to_num", "x, copy=, nan=, posinf=, neginf=", nan_to_num),
    function("imag", "x", |b, args| b.on_arrays(args, |b, [x]| Ok(x.with(b.int(x.ty.dtype, 0), x.ty)))),
];

/// An operator as NumPy's function, for which a sequence is always an array.
fn binary(b: &mut Builder, operator: Operator, x: &Value, y: &Value) -> Result<Value> {
    let [x, y] = [x, y]
        .map(|value| if value.sequence().is_some() { b.array(value).map(Value::Array) } else { Ok(value.clone()) });
    b.binary_operator(operator, &x?, &y?)
}

fn log_to_base(b: &mut Builder, args: &[Value]) -> Result<Value> {
    let mut log = |value: &Value| b.on_arrays::<1>(std::slice::from_ref(value), |b, x| b.math(Func::Log, x));
    let (natural, base) = (log(&args[0])?, args[1].given().map(log).transpose()?);
    base.map_or(Ok(natural.clone()), |base| b.binary_operator(Operator::Divide, &natural, &base))
}

fn reciprocal(b: &mut Builder, [x]: [&Array; 1]) -> Result<Array> {
    let one = b.weak_int(1);
    if x.ty.is_float() {
        b.apply(Operator::Divide, &one, x)
    } else {
        b.division(Division::Truncated, Func::FloorDiv, &one, x)
    }
}

fn choose(b: &mut Builder, [condition, x, y]: [&Array; 3]) -> Result<Array> {
    let chosen = b.choose(condition, x, y)?;
    Ok(Array { ty: Type { weak: chosen.ty.weak && condition.ty.weak, ..chosen.ty }, ..chosen })
}

pub(super) fn extreme(b: &mut Builder, op: Op, x: &Array, y: &Array) -> Result<Array> {
    b.arithmetic(op, x, y, x.ty.promote(y.ty))
}

/// The least or greatest, where a NaN loses to any number.
fn extreme_number(b: &mut Builder, op: Op, [x, y]: [&Array; 2]) -> Result<Array> {
    let ty = x.ty.promote(y.ty);
    if !ty.is_float() {
        return extreme(b, op, x, y);
    }
    b.map([x, y], ty, ty, |b, [x, y]| {
        let [x, y] = [(x, y), (y, x)].map(|(own, other)| {
            let is_nan = b.binary(Op::Ne, own, own);
            b.select(is_nan, other, own)
        });
        b.binary(op, x, y)
    })
}

fn clip(b: &mut Builder, args: &[Value]) -> Result<Value> {
    let mut x = b.array(&args[0])?;
    for (op, bound) in [(Op::Max, &args[1]), (Op::Max, &args[3]), (Op::Min, &args[2]), (Op::Min, &args[4])] {
        if let Some(bound) = bound.given() {
            let bound = b.array(bound)?;
            x = extreme(b, op, &x, &bound)?;
        }
    }
    Ok(x.into())
}

fn absolute(b: &mut Builder, [x]: [&Array; 1]) -> Result<Array> {
    match x.ty {
        ty if ty.is_bool() => Ok(x.clone()),
        ty if ty.is_float() => b.map_floats([x], |b, [x]| b.unary(Op::Abs, x)),
        ty => b.map([x], ty, ty, |b, [x]| {
            let magnitude = b.magnitude(x);
            b.fit(magnitude, b.goal(ty, &[x]))
        }),
    }
}

fn float_op(b: &mut Builder, args: &[Value], op: Op) -> Result<Value> {
    b.on_arrays(args, |b, [x]| b.map_floats([x], |b, [x]| b.unary(op, x)))
}

fn to_whole(b: &mut Builder, args: &[Value], op: Op) -> Result<Value> {
    let x = b.array(&args[0])?;
    if x.ty.is_float() { float_op(b, &[x.into()], op) } else { Ok(x.into()) }
}

/// As in Python, a plain number gives an `int`. An array keeps its type, as in NumPy.
fn to_python_whole(b: &mut Builder, args: &[Value], op: Op) -> Result<Value> {
    let whole = to_whole(b, args, op)?;
    b.on_arrays(&[whole], |b, [x]| if x.ty.weak { b.astype(x, Type::INT) } else { Ok(x.clone()) })
}

/// Of a plain integer. It is a constant, so each power of two is a class of its own.
fn bit_length(b: &mut Builder, [x]: [&Array; 1]) -> Result<Array> {
    b.fixed_index(x, "the operand of `bit_length`")?;
    let exact = b.convert(x, Type::INT)?;
    let magnitude = b.magnitude(exact);
    let magnitude = b.cast(magnitude, DType::U64);
    let bits = (0..64).find(|bits| b.holds_int(Op::Lt, magnitude, 1 << bits));
    Ok(b.weak_int(bits.unwrap_or(64)))
}

/// NumPy's method: scale by a power of ten, round half to even, and scale back.
fn round(b: &mut Builder, args: &[Value]) -> Result<Value> {
    let (x, decimals) = (b.array(&args[0])?, b.constant(&args[1], "the number of decimals")?);
    if decimals == 0 || (decimals > 0 && !x.ty.is_float()) {
        return if x.ty.is_bool() && decimals == 0 { float_op(b, args, Op::Rint) } else { to_whole(b, args, Op::Rint) };
    }
    if !x.ty.is_float() {
        return round_integer(b, &x, 10_i128.pow(decimals.unsigned_abs().min(19) as u32)).map(Value::Array);
    }
    let scale = b.weak_float(format!("1e{}", decimals.unsigned_abs()).parse().unwrap_or(f64::INFINITY));
    let [there, back] =
        if decimals > 0 { [Operator::Multiply, Operator::Divide] } else { [Operator::Divide, Operator::Multiply] };
    let scaled = b.apply(there, &x, &scale)?;
    let whole = b.map_floats([&scaled], |b, [x]| b.unary(Op::Rint, x))?;
    b.apply(back, &whole, &scale).map(Value::Array)
}

/// The nearest multiple of the even number `unit`, and of two the even multiple.
fn round_integer(b: &mut Builder, x: &Array, unit: i128) -> Result<Array> {
    let [unit, half, one] = [unit, unit / 2, 1].map(|value| b.weak_int(value));
    let (units, rest) = (b.apply(Operator::FloorDivide, x, &unit)?, b.apply(Operator::Remainder, x, &unit)?);
    let is_odd = b.apply(Operator::BitAnd, &units, &one)?;
    let nudged = b.apply(Operator::Add, &rest, &is_odd)?;
    let goes_up = b.apply(Operator::Greater, &nudged, &half)?;
    let units = b.apply(Operator::Add, &units, &goes_up)?;
    b.apply(Operator::Multiply, &units, &unit)
}

fn fused_multiply_add(b: &mut Builder, operands: [&Array; 3]) -> Result<Array> {
    let ty = Builder::floating_type(&operands);
    b.map(operands, ty, ty, |b, nodes| {
        // In f32, a 16-bit result would be rounded twice.
        let dtype = if ty.dtype.is_narrow() { DType::F64 } else { ty.dtype };
        let nodes = nodes.map(|node| b.cast(node, dtype));
        b.node(Op::Fma, dtype, &nodes)
    })
}

fn sign(b: &mut Builder, [x]: [&Array; 1]) -> Result<Array> {
    if !x.ty.is_float() {
        let (least, most) = (b.weak_int(-1), b.weak_int(1));
        let raised = extreme(b, Op::Max, x, &least)?;
        return extreme(b, Op::Min, &raised, &most);
    }
    b.map_floats([x], |b, [x]| {
        let zero = b.int(b.dtype(x), 0);
        let (is_negative, is_positive) = (b.binary(Op::Lt, x, zero), b.binary(Op::Lt, zero, x));
        let zero_or_nan = b.unary(Op::Abs, x);
        let otherwise = b.replace(is_negative, -1, zero_or_nan);
        b.replace(is_positive, 1, otherwise)
    })
}

/// A question about a float, whose answer for an integer is that for its nearest float.
fn test(b: &mut Builder, args: &[Value], ask: fn(&mut Builder, Id) -> Id) -> Result<Value> {
    b.on_arrays(args, |b, [x]| b.map([x], x.ty.floating(), x.ty.with(DType::Bool), |b, [x]| ask(b, x)))
}

fn is_nan(b: &mut Builder, x: Id) -> Id {
    let differs = b.binary(Op::Ne, x, x);
    b.unless_missing(x, Graph::TRUE, differs)
}

fn against_infinity(b: &mut Builder, comparison: Op, x: Id) -> Id {
    let (magnitude, infinity) = (b.unary(Op::Abs, x), b.float(b.dtype(x), f64::INFINITY));
    b.binary(comparison, magnitude, infinity)
}

/// Devices disagree on the sign of a NaN, so every NaN counts as positive.
fn sign_bit(b: &mut Builder, x: Id) -> Id {
    let bits = b.node(Op::Bitcast, DType::int(b.dtype(x).size(), true), &[x]);
    let (is_set, is_number) = (b.with_int(Op::Lt, bits, 0), b.binary(Op::Eq, x, x));
    b.binary(Op::And, is_set, is_number)
}

fn copy_sign(b: &mut Builder, operands: [&Array; 2]) -> Result<Array> {
    b.map_floats(operands, |b, [x, sign]| {
        let (positive, is_negative) = (b.unary(Op::Abs, x), sign_bit(b, sign));
        let negative = b.unary(Op::Neg, positive);
        b.select(is_negative, negative, positive)
    })
}

fn next_after(b: &mut Builder, operands: [&Array; 2]) -> Result<Array> {
    let dtype = Builder::floating_type(&operands).dtype;
    if !dtype.is_narrow() {
        return b.math(Func::Nextafter, operands);
    }
    // The next f32 is too near to round to another 16-bit float, but it tells the sign and the direction.
    b.map_floats(operands, |b, [x, toward]| {
        let near = b.math_node(Func::Nextafter, &[x, toward]);
        let (from, to) = (b.unary(Op::Abs, x), b.unary(Op::Abs, near));
        let (grows, shrinks) = (b.binary(Op::Lt, from, to), b.binary(Op::Lt, to, from));
        let half = b.cast(from, dtype);
        let bits = b.node(Op::Bitcast, DType::U16, &[half]);
        let bits = b.modular(Op::Add, bits, grows, DType::I32);
        let bits = b.modular(Op::Sub, bits, shrinks, DType::I32);
        let is_negative = sign_bit(b, near);
        let signed = b.with_int(Op::Or, bits, 0x8000);
        let bits = b.select(is_negative, signed, bits);
        let bits = b.cast(bits, DType::U16);
        let (stepped, unmoved) = (b.node(Op::Bitcast, dtype, &[bits]), b.cast(near, dtype));
        let moves = b.binary(Op::Or, grows, shrinks);
        b.select(moves, stepped, unmoved)
    })
}

fn scale_by_ratio(b: &mut Builder, args: &[Value], ratio: [f64; 2]) -> Result<Value> {
    b.on_arrays(args, |b, [x]| {
        b.map_floats([x], |b, [x]| {
            let [top, bottom] = ratio.map(|value| b.float(b.dtype(x), value));
            let factor = b.binary(Op::Div, top, bottom);
            b.binary(Op::Mul, x, factor)
        })
    })
}

fn nan_to_num(b: &mut Builder, args: &[Value]) -> Result<Value> {
    let x = b.array(&args[0])?;
    if !x.ty.is_float() {
        return Ok(x.into());
    }
    let (greatest, mut stand_ins) = (greatest(x.ty.dtype), Vec::new());
    for (given, default) in args[2..].iter().zip([0.0, greatest, -greatest]) {
        stand_ins.push(given.given().map_or(Ok(b.weak_float(default)), |given| b.array(given))?);
    }
    let replace = |b: &mut Builder, [x, nan, above, below]: [Id; 4]| {
        let [top, bottom] = [f64::INFINITY, f64::NEG_INFINITY].map(|end| b.float(b.dtype(x), end));
        [(Op::Ne, x, nan), (Op::Eq, top, above), (Op::Eq, bottom, below)].into_iter().fold(
            x,
            |value, (op, special, stand_in)| {
                let is_special = b.binary(op, x, special);
                b.select(is_special, stand_in, value)
            },
        )
    };
    b.map([&x, &stand_ins[0], &stand_ins[1], &stand_ins[2]], x.ty, x.ty, replace).map(Value::Array)
}

/// Where `x` is not NaN.
pub(super) fn is_number(b: &mut Builder, x: &Array) -> Result<Array> {
    if x.ty.is_float() { b.compare(Op::Eq, x, x) } else { Ok(x.with(Graph::TRUE, Type::BOOL)) }
}
