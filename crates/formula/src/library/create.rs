//! Functions that make arrays and things to loop over.

use miniptx_ir::{DType, Id, Ids, Op};

use super::movement::{broadcast_to, shape_of};
use super::{Function, function};
use crate::build::{Array, Builder};
use crate::diagnostic::{Code, Result};
use crate::syntax::ast::Operator;
use crate::types::Type;
use crate::value::{GroupKind, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    function("array asarray asanyarray", "x, dtype=, *, copy=", |b, args| {
        b.on_arrays(args, |b, [x]| b.as_requested(x, &args[1]).and_then(|x| b.strengthen(&x)))
    }),
    function("zeros", "shape, dtype=", |b, args| full(b, &args[0], 0.0, &args[1])),
    function("ones", "shape, dtype=", |b, args| full(b, &args[0], 1.0, &args[1])),
    function("full", "shape, fill_value, dtype=", |b, args| {
        let (shape, fill) = (shape_of(b, &args[0])?, b.array(&args[1])?);
        let fill = b.as_requested(&fill, &args[2])?;
        broadcast_to(b, &fill, shape).map(Value::Array)
    }),
    function("zeros_like", "x, dtype=", |b, args| {
        let zero = b.weak_int(0).into();
        full_like(b, &args[0], &zero, &args[1])
    }),
    function("ones_like", "x, dtype=", |b, args| {
        let one = b.weak_int(1).into();
        full_like(b, &args[0], &one, &args[1])
    }),
    function("full_like", "x, fill_value, dtype=", |b, args| full_like(b, &args[0], &args[1], &args[2])),
    function("arange", "start, stop=, step=1, dtype=", |b, args| arange(b, args, &args[3]).map(Value::Array)),
    function("linspace", "start, stop, num=50, endpoint=1, *, dtype=", linspace),
    function("range", "start, stop=, step=1", |b, args| {
        let bounds = bounds(b, args)?;
        if let Some(bound) = bounds.iter().find(|bound| bound.ty.is_float()) {
            let error = b.error(Code::Type, format!("`range` needs integers, not {}", bound.ty));
            return Err(error.with_mend("divide with `//`, or cast with `int(...)`"));
        }
        Ok(Value::group(GroupKind::Range, bounds.map(Value::Array).into()))
    }),
    function("tuple", "items", |b, args| b.unpack(&args[0]).and_then(|items| b.group(GroupKind::Tuple, items))),
    function("list", "items", |b, args| b.unpack(&args[0]).and_then(|items| b.group(GroupKind::List, items))),
    function("slice", "first, *others", |b, args| {
        let bounds = match args[1].one_or_many() {
            [] => [Value::None, args[0].clone(), Value::None],
            [stop] => [args[0].clone(), stop.clone(), Value::None],
            [stop, step] => [&args[0], stop, step].map(Value::clone),
            _ => return Err(b.error(Code::Arguments, "`slice` takes a start, a stop and a step")),
        };
        b.group(GroupKind::Slice, bounds.into())
    }),
    function("reversed", "items", |b, args| {
        let items = b.unpack(&args[0])?;
        b.group(GroupKind::Tuple, items.into_iter().rev().collect())
    }),
    function("enumerate", "items, start=0", |b, args| {
        let (items, start) = (b.unpack(&args[0])?, b.constant(&args[1], "the start")?);
        let pair =
            |(item, number): (Value, i64)| Value::group(GroupKind::Tuple, vec![b.weak_int(number.into()).into(), item]);
        let pairs = items.into_iter().zip(start..).map(pair).collect();
        b.group(GroupKind::Tuple, pairs)
    }),
    function("zip", "*sequences, strict=0", |b, args| {
        let columns: Vec<_> = args[0].one_or_many().iter().map(|items| b.unpack(items)).collect::<Result<_>>()?;
        if b.constant(&args[1], "`strict`")? != 0 && columns.iter().any(|column| column.len() != columns[0].len()) {
            return Err(b.error(Code::Shape, "the sequences of this `zip` differ in length"));
        }
        let row = |k: usize| Value::group(GroupKind::Tuple, columns.iter().map(|column| column[k].clone()).collect());
        b.group(GroupKind::Tuple, (0..columns.iter().map(Vec::len).min().unwrap_or(0)).map(row).collect())
    }),
];

fn full(b: &mut Builder, shape: &Value, fill: f64, dtype: &Value) -> Result<Value> {
    let (shape, fill) = (shape_of(b, shape)?, b.weak_float(fill));
    let fill = b.as_requested(&fill, dtype)?;
    broadcast_to(b, &fill, shape).map(Value::Array)
}

fn full_like(b: &mut Builder, model: &Value, fill: &Value, dtype: &Value) -> Result<Value> {
    let (model, fill) = (b.array(model)?, b.array(fill)?);
    let fill = b.as_requested(&fill, dtype.given().unwrap_or(&Value::Type(model.ty)))?;
    broadcast_to(b, &fill, model.shape).map(Value::Array)
}

/// The start, stop and step, from arguments that may give only the stop.
fn bounds(b: &mut Builder, args: &[Value]) -> Result<[Array; 3]> {
    let (first, step) = (b.array(&args[0])?, b.array(&args[2])?);
    Ok(match args[1].given() {
        Some(stop) => [first, b.array(stop)?, step],
        None => [b.weak_int(0), first, step],
    })
}

/// The integers from 0 up to the fixed `length`.
fn count_up(b: &mut Builder, length: Id) -> Result<Array> {
    let shape = Ids::from([b.settled(length)?]);
    let position = b.positions(&shape)?[0];
    Ok(Array { node: b.positions_as_integers(position, shape[0]), ty: Type::INT, shape })
}

pub(crate) fn arange(b: &mut Builder, args: &[Value], dtype: &Value) -> Result<Array> {
    let [start, stop, step] = bounds(b, args)?;
    for bound in [&start, &stop, &step] {
        b.require_fixed(bound, "each bound of `arange`")?;
    }
    let moves = b.truth(&step);
    if !b.program.decide(moves.node) {
        return Err(b.error(Code::Arguments, "the step of `arange` cannot be zero"));
    }
    let values = if [&start, &stop, &step].iter().any(|bound| bound.ty.is_float()) {
        let length = b.map([&start, &stop, &step], Type::FLOAT, Type::FLOAT, |b, [start, stop, step]| {
            let distance = b.binary(Op::Sub, stop, start);
            let steps = b.binary(Op::Div, distance, step);
            let length = b.unary(Op::Ceil, steps);
            b.with_int(Op::Max, length, 0)
        })?;
        if !b.holds_int(Op::Lt, length.node, i64::MAX.into()) {
            return Err(b.error(Code::Shape, "the bounds of `arange` give its shape no finite size"));
        }
        let length = b.cast(length.node, DType::Index);
        let positions = count_up(b, length)?;
        // NumPy steps by the difference between the first two values.
        b.map([&start, &step, &positions], Type::FLOAT, Type::FLOAT, |b, [start, step, position]| {
            let second = b.binary(Op::Add, start, step);
            let step = b.binary(Op::Sub, second, start);
            let distance = b.binary(Op::Mul, position, step);
            b.binary(Op::Add, start, distance)
        })?
    } else {
        let range = b.integer_range([start, stop, step])?;
        let length = b.fixed_index(&range.count, "the length of `arange`")?;
        let positions = count_up(b, length)?;
        b.range_item(&range, &positions)?
    };
    let values = b.as_requested(&values, dtype)?;
    b.strengthen(&values)
}

fn linspace(b: &mut Builder, args: &[Value]) -> Result<Value> {
    let (start, stop) = (b.array(&args[0])?, b.array(&args[1])?);
    let (length, has_end) = (b.size(&args[2], "the number of points")?, b.constant(&args[3], "`endpoint`")? != 0);
    let (ends, positions) = (b.common_shape(&[&start, &stop])?, count_up(b, length)?);
    let positions = b.insert_axes(&positions, 1, ends.len())?;
    let reaches_end = has_end && !b.holds_int(Op::Le, length, 1);
    let gaps = b.plus(length, -i64::from(reaches_end));
    let (gaps, ty) = (b.size_value(gaps), Type::strong(start.ty.promote(stop.ty).fractional().dtype));
    let distance = b.arithmetic(Op::Sub, &stop, &start, ty)?;
    let step = b.arithmetic(Op::Div, &distance, &gaps, ty)?;
    let covered = b.arithmetic(Op::Mul, &positions, &step, ty)?;
    let mut points = b.arithmetic(Op::Add, &covered, &start, ty)?;
    if reaches_end {
        let is_last = b.apply(Operator::Equal, &positions, &gaps)?;
        let stop = b.astype(&stop, ty)?;
        points = b.choose(&is_last, &stop, &points)?;
    }
    if args[4].given().map(|dtype| b.element_type(dtype)).transpose()?.is_some_and(|ty| ty.dtype.is_int()) {
        points = b.map_floats([&points], |b, [x]| b.unary(Op::Floor, x))?;
    }
    b.as_requested(&points, &args[4]).map(Value::Array)
}
