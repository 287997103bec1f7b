//! Functions that rearrange an array or tell of its shape.

use miniptx_ir::{Id, Ids, Op};
use strum::VariantNames;

use super::{Function, function};
use crate::build::{Array, Builder, Look, PadMode, Subscript};
use crate::diagnostic::{Code, Result};
use crate::types::Type;
use crate::value::{GroupKind, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    function("shape", "x", |b, args| {
        let sizes = measured(b, &args[0])?.into_iter().map(|size| b.size_value(size).into()).collect();
        Ok(Value::group(GroupKind::Tuple, sizes))
    }),
    function("ndim", "x", |b, args| measured(b, &args[0]).map(|shape| b.weak_int(shape.len() as i128).into())),
    function("size", "x, axis=", |b, args| {
        let shape = measured(b, &args[0])?;
        let sizes: Ids = b.axes(&args[1], shape.len())?.into_iter().map(|axis| shape[axis]).collect();
        b.element_count(&sizes).map(|count| b.size_value(count).into())
    }),
    function("len", "x", |b, args| match (&args[0], args[0].sequence()) {
        (_, Some(items)) => Ok(b.weak_int(items.len() as i128).into()),
        (Value::Array(x), _) if x.rank() > 0 => measured(b, &args[0]).map(|shape| b.size_value(shape[0]).into()),
        (other, _) => b.counted(other).map(|(_, count)| count.into()),
    }),
    function(".item", "x", |b, args| b.on_arrays(args, |b, [x]| item(b, x))),
    function("ascontiguousarray", "x, dtype=", |b, args| {
        b.on_arrays(args, |b, [x]| {
            let x = b.as_requested(x, &args[1]).and_then(|x| b.strengthen(&x))?;
            if x.rank() == 0 { b.insert_axes(&x, 0, 1) } else { Ok(x) }
        })
    }),
    function(".transpose permute_dims", "x, *order, axes=", |b, args| {
        b.on_arrays(args, |b, [x]| transpose(b, x, args))
    }),
    function("matrix_transpose", "x", |b, args| {
        let [first, second] = [-2, -1].map(|axis| b.weak_int(axis).into());
        b.on_arrays(args, |b, [x]| swap_axes(b, x, &first, &second))
    }),
    function(".swapaxes", "x, axis1, axis2", |b, args| b.on_arrays(args, |b, [x]| swap_axes(b, x, &args[1], &args[2]))),
    function("moveaxis", "x, source, destination", |b, args| b.on_arrays(args, |b, [x]| move_axes(b, x, args))),
    function(".reshape", "x, *sizes, shape=, order=", |b, args| {
        let mut sizes = listed(&args[1], &args[2]).to_vec();
        in_order(b, &args[0], &args[3], |b, x, is_reversed| {
            if is_reversed {
                sizes.reverse();
            }
            reshape(b, x, &sizes)
        })
    }),
    function(".ravel .flatten", "x, order=", |b, args| in_order(b, &args[0], &args[1], |b, x, _| b.flatten(x))),
    function("broadcast_to", "x, shape", |b, args| {
        let shape = shape_of(b, &args[1])?;
        b.on_arrays(args, |b, [x]| broadcast_to(b, x, shape))
    }),
    function(".squeeze", "x, axis=", |b, args| b.on_arrays(args, |b, [x]| squeeze(b, x, &args[1]))),
    function("expand_dims", "x, axis", |b, args| {
        b.on_arrays(args, |b, [x]| {
            let rank = x.rank() + args[1].one_or_many().len();
            b.require_rank(rank)?;
            let (new, mut old) = (b.axes(&args[1], rank)?, 0..x.rank());
            b.rearrange(x, (0..rank).map(|axis| if new.contains(&axis) { None } else { old.next() }))
        })
    }),
    function("flip", "x, axis=", |b, args| {
        b.on_arrays(args, |b, [x]| {
            let (axes, backward) = (b.axes(&args[1], x.rank())?, Subscript::Slice([None, None, Some(b.index(-1))]));
            axes.into_iter().try_fold(x.clone(), |x, axis| b.subscript_axis(&x, axis, backward.clone()))
        })
    }),
    function("roll", "x, shift, axis=", |b, args| b.on_arrays(args, |b, [x]| roll(b, x, &args[1], &args[2]))),
    function("pad", "x, pad_width, mode=, *, constant_values=0", |b, args| b.on_arrays(args, |b, [x]| pad(b, x, args))),
    function("stack", "arrays, axis=0", |b, args| {
        let (parts, axis) = (parts(b, &args[0])?, b.constant(&args[1], "an axis")?);
        b.stack(&parts, axis).map(Value::Array)
    }),
    function("concatenate concat", "arrays, axis=0", concatenate),
    function(".take", "x, indices, axis=, *, mode=", |b, args| b.on_arrays(args, |b, [x, at]| take(b, x, at, args))),
    function("sliding_window_view", "x, window_shape, axis=", |b, args| {
        b.on_arrays(args, |b, [x]| {
            let (widths, axes) = (shape_of(b, &args[1])?, b.axes(&args[2], x.rank())?);
            if widths.len() != axes.len() {
                return Err(b.error(Code::Arguments, "the window needs one size for each axis, or each of `axis`"));
            }
            axes.into_iter().zip(widths).try_fold(x.clone(), |x, (axis, width)| b.windows(&x, axis, width))
        })
    }),
    function("normalize_axis_index", "axis, ndim", |b, args| {
        let rank = rank_of(b, &args[1])?;
        b.axis(&args[0], rank).map(|axis| b.weak_int(axis as i128).into())
    }),
    function("normalize_axis_tuple", "axis, ndim", |b, args| {
        let rank = rank_of(b, &args[1])?;
        let axes = b.axes(&args[0], rank)?.into_iter().map(|axis| b.weak_int(axis as i128).into());
        Ok(Value::group(GroupKind::Tuple, axes.collect()))
    }),
];

/// A list given as one sequence, as separate arguments, or by keyword.
fn listed<'v>(separate: &'v Value, keyword: &'v Value) -> &'v [Value] {
    match separate.one_or_many() {
        [] => keyword.given().map_or(&[], Value::one_or_many),
        [only] => only.given().map_or(&[], Value::one_or_many),
        several => several,
    }
}

fn transpose(b: &mut Builder, x: &Array, args: &[Value]) -> Result<Array> {
    let order = match listed(&args[1], &args[2]) {
        [] => (0..x.rank()).rev().collect(),
        axes => b.axes(&Value::group(GroupKind::Tuple, axes.into()), x.rank())?,
    };
    if order.len() != x.rank() {
        return Err(b.error(Code::Axis, format!("the order must name all {} axes", x.rank())));
    }
    b.rearrange(x, order.into_iter().map(Some))
}

fn rank_of(b: &mut Builder, value: &Value) -> Result<usize> {
    let rank = b.constant(value, "a rank")?.max(0) as usize;
    b.require_rank(rank).map(|()| rank)
}

/// The only element, as a plain number.
fn item(b: &mut Builder, x: &Array) -> Result<Array> {
    if !x.shape.iter().all(|&size| b.size_is(size, 1)) {
        let shape = b.describe(&x.shape);
        return Err(b.error(Code::Shape, format!("an array of shape {shape} is not one item")));
    }
    let only = b.remove_axes(x, &Vec::from_iter(0..x.rank()))?;
    let plain = if x.ty.is_bool() {
        Type { weak: true, ..x.ty }
    } else if x.ty.is_float() {
        Type::FLOAT
    } else {
        Type::INT
    };
    Ok(only.with(b.convert(&only, plain)?, plain))
}

fn take(b: &mut Builder, x: &Array, indices: &Array, args: &[Value]) -> Result<Array> {
    let (x, axis) = match args[2].given() {
        Some(axis) => (x.clone(), b.axis(axis, x.rank())?),
        None => (b.flatten(x)?, 0),
    };
    let indices = match args[3].given() {
        None => indices.clone(),
        Some(Value::String(mode)) if &**mode == "raise" => indices.clone(),
        Some(Value::String(mode)) if matches!(&**mode, "clip" | "wrap") => {
            b.confine(indices, x.shape[axis], &**mode == "wrap")?
        }
        Some(_) => return Err(b.error(Code::Arguments, "the mode of `take` is \"raise\", \"clip\" or \"wrap\"")),
    };
    b.subscript_axis(&x, axis, Subscript::Lookup(indices))
}

fn move_axes(b: &mut Builder, x: &Array, args: &[Value]) -> Result<Array> {
    let (sources, destinations) = (b.axes(&args[1], x.rank())?, b.axes(&args[2], x.rank())?);
    if sources.len() != destinations.len() {
        return Err(b.error(Code::Axis, "`moveaxis` needs one destination for each source"));
    }
    let mut staying = (0..x.rank()).filter(|axis| !sources.contains(axis));
    let moved_to = |axis| destinations.iter().position(|&to| to == axis).map(|k| sources[k]);
    b.rearrange(x, (0..x.rank()).map(|axis| moved_to(axis).or_else(|| staying.next())))
}

fn swap_axes(b: &mut Builder, x: &Array, first: &Value, second: &Value) -> Result<Array> {
    let mut order: Vec<_> = (0..x.rank()).map(Some).collect();
    order.swap(b.axis(first, x.rank())?, b.axis(second, x.rank())?);
    b.rearrange(x, order)
}

pub(super) fn shape_of(b: &mut Builder, value: &Value) -> Result<Ids> {
    b.require_rank(value.one_or_many().len())?;
    let settle = |size| b.size(size, "a size").and_then(|size| b.settled(size));
    let shape: Ids = value.one_or_many().iter().map(settle).collect::<Result<_>>()?;
    b.element_count(&shape)?;
    Ok(shape)
}

/// Runs `reshape`, which counts elements last axis first. For Fortran's order, it gets and gives reversed axes.
fn in_order(
    b: &mut Builder,
    x: &Value,
    order: &Value,
    reshape: impl FnOnce(&mut Builder, &Array, bool) -> Result<Array>,
) -> Result<Value> {
    let (x, reversed) = (b.array(x)?, |b: &mut Builder, x: &Array| b.rearrange(x, (0..x.rank()).rev().map(Some)));
    match order {
        Value::None => reshape(b, &x, false),
        Value::String(order) if &**order == "C" => reshape(b, &x, false),
        Value::String(order) if &**order == "F" => {
            reversed(b, &x).and_then(|x| reshape(b, &x, true)).and_then(|x| reversed(b, &x))
        }
        _ => Err(b.error(Code::Arguments, "the order is \"C\" or \"F\": no result depends on the layout in memory")),
    }
    .map(Value::Array)
}

fn reshape(b: &mut Builder, x: &Array, sizes: &[Value]) -> Result<Array> {
    b.require_rank(sizes.len())?;
    let asked: Ids = sizes.iter().map(|size| b.size(size, "a size")).collect::<Result<_>>()?;
    let unknown = asked.iter().position(|&size| b.holds_int(Op::Eq, size, -1));
    let known = asked.iter().enumerate().filter(|&(axis, _)| Some(axis) != unknown);
    let mut shape: Ids = known.map(|(_, &size)| b.settled(size)).collect::<Result<_>>()?;
    let count = b.element_count(&x.shape)?;
    if let Some(axis) = unknown.filter(|_| !b.is_empty(&shape)) {
        // Cancelling the sizes that both shapes have usually leaves no division.
        let (mut above, mut below) = (x.shape.clone(), Ids::new());
        for &size in &shape {
            match above.iter().position(|&other| other == size) {
                Some(shared) => _ = above.remove(shared),
                None => below.push(size),
            }
        }
        let (above, below) = (b.element_count(&above)?, b.element_count(&below)?);
        let size = b.binary(Op::Div, above, below);
        shape.insert(axis, b.settled(size)?);
    }
    let new_count = b.element_count(&shape)?;
    if shape.len() != asked.len() || !b.holds(Op::Eq, count, new_count) {
        let (from, to) = (b.describe(&x.shape), b.describe(&asked));
        return Err(b.error(Code::Shape, format!("an array of shape {from} cannot take the shape {to}")));
    }
    b.reshape(x, shape)
}

pub(super) fn broadcast_to(b: &mut Builder, x: &Array, shape: Ids) -> Result<Array> {
    if !b.stretches_to(&x.shape, &shape) {
        let (from, to) = (b.describe(&x.shape), b.describe(&shape));
        return Err(b.error(Code::Shape, format!("the shape {from} does not broadcast to {to}")));
    }
    Ok(Array { shape, ..b.strengthen(x)? })
}

fn squeeze(b: &mut Builder, x: &Array, axis: &Value) -> Result<Array> {
    let (short, long): (Vec<_>, Vec<_>) = b.axes(axis, x.rank())?.into_iter().partition(|&k| b.size_is(x.shape[k], 1));
    if let (Some(_), Some(long)) = (axis.given(), long.first()) {
        let shape = b.describe(&x.shape);
        return Err(b.error(Code::Shape, format!("axis {long} of the shape {shape} does not have length 1")));
    }
    b.remove_axes(x, &short)
}

fn roll(b: &mut Builder, x: &Array, shift: &Value, axis: &Value) -> Result<Array> {
    let Some(axis) = axis.given() else {
        let (flat, only_axis) = (b.flatten(x)?, b.weak_int(0).into());
        let rolled = roll(b, &flat, shift, &only_axis)?;
        return b.reshape(&rolled, x.shape.clone());
    };
    let (shifts, axes) = (b.arrays(shift.one_or_many())?, axis.one_or_many());
    if shifts.len() != axes.len() && shifts.len() != 1 && axes.len() != 1 {
        return Err(b.error(Code::Arguments, "`roll` needs one shift for each axis"));
    }
    let mut rolls = shifts.iter().cycle().zip(axes.iter().cycle()).take(shifts.len().max(axes.len()));
    rolls.try_fold(x.clone(), |x, (shift, axis)| b.axis(axis, x.rank()).and_then(|axis| b.roll(&x, axis, shift)))
}

/// What applies before and after each axis, from one value, one pair, or a pair for each axis.
fn for_each_end<'v>(b: &Builder, value: &'v Value, rank: usize) -> Result<Vec<[&'v Value; 2]>> {
    let pair = |value: &'v Value| match value.one_or_many() {
        [both] => Some([both, both]),
        [before, after] => Some([before, after]),
        _ => None,
    };
    let pairs = match value.one_or_many() {
        items if items.iter().all(|item| item.sequence().is_none()) => pair(value).map(|pair| vec![pair; rank]),
        [only] => pair(only).map(|pair| vec![pair; rank]),
        items => items.iter().map(pair).collect::<Option<Vec<_>>>().filter(|pairs| pairs.len() == rank),
    };
    pairs.ok_or_else(|| {
        b.error(Code::Arguments, format!("`pad` needs one value, one pair, or a pair for each of {rank} axes"))
    })
}

fn pad(b: &mut Builder, x: &Array, args: &[Value]) -> Result<Array> {
    let mode = match &args[2] {
        Value::None => PadMode::Constant,
        Value::String(name) => name.parse().map_err(|_| {
            let modes = PadMode::VARIANTS.join(", ");
            b.error(Code::Arguments, format!("`pad` has no mode {name:?}")).with_mend(format!("the modes are {modes}"))
        })?,
        other => return Err(b.expected("a mode such as \"edge\"", other)),
    };
    if mode != PadMode::Constant && b.literal(&args[3]) != Some(0.into()) {
        return Err(b.error(Code::Arguments, "only the constant mode of `pad` takes `constant_values`"));
    }
    let fills = for_each_end(b, &args[3], x.rank())?;
    let mut padded = x.clone();
    for (axis, [before, after]) in for_each_end(b, &args[1], x.rank())?.into_iter().enumerate() {
        let widths = [b.size(before, "a width")?, b.size(after, "a width")?];
        let widths: [Id; 2] = [b.settled(widths[0])?, b.settled(widths[1])?];
        if mode != PadMode::Constant {
            padded = b.pad_with_elements(&padded, axis, widths, mode)?;
            continue;
        }
        let mut margin = |end: usize| {
            let (fill, mut shape) = (b.array(fills[axis][end])?, padded.shape.clone());
            if fill.rank() > 0 {
                return Err(b.expected("one number to pad with", fills[axis][end]));
            }
            shape[axis] = widths[end];
            Ok(Array { shape, ..b.astype(&fill, x.ty)? })
        };
        let parts = [margin(0)?, padded.clone(), margin(1)?];
        padded = b.concatenate(&parts, axis)?;
    }
    Ok(padded)
}

fn parts(b: &mut Builder, value: &Value) -> Result<Vec<Array>> {
    match value.sequence() {
        Some([]) => Err(b.error(Code::Shape, "there are no arrays to join")),
        Some(items) => b.arrays(items),
        None => Err(b
            .expected("a list of arrays", value)
            .with_mend("put them in brackets, as `[a, b]`; `tuple(x)` is the rows of `x`")),
    }
}

fn concatenate(b: &mut Builder, args: &[Value]) -> Result<Value> {
    let mut parts = parts(b, &args[0])?;
    if args[1] == Value::None {
        parts = parts.iter().map(|part| b.flatten(part)).collect::<Result<_>>()?;
    }
    let axis = args[1].given().map_or(Ok(0), |axis| b.axis(axis, parts[0].rank()))?;
    b.concatenate(&parts, axis).map(Value::Array)
}

fn measured(b: &mut Builder, x: &Value) -> Result<Ids> {
    let x = b.array(x)?;
    b.note_crossing(&x, Look::Measures);
    Ok(x.shape)
}
