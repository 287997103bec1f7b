//! Reductions and products.

use miniptx_ir::{Op, Reduction};

use super::einsum::einsum;
use super::elementwise::{extreme, is_number};
use super::movement::broadcast_to;
use super::{Function, function};
use crate::build::{Array, Builder, Fold};
use crate::diagnostic::{Code, Result};
use crate::operator::weak_bool;
use crate::syntax::ast::Operator;
use crate::types::Type;
use crate::value::{GroupKind, Value};

const TOTAL: &str = "x, axis=, dtype=, *, initial=, where=, keepdims=0";
const EXTREME: &str = "x, axis=, *, initial=, where=, keepdims=0";
const EITHER_EXTREME: &str = "x, *others, axis=, initial=, where=, keepdims=0";
const LOGICAL: &str = "x, axis=, *, where=, keepdims=0";
const PLAIN: &str = "x, axis=, *, keepdims=0";

/// Whether a reduction leaves out NaNs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Nans {
    Keep,
    Skip,
}

pub(super) const FUNCTIONS: &[Function] = &[
    function("sum", "x, *others, start=, axis=, dtype=, initial=, where=, keepdims=0", python_sum),
    function("np.sum .sum", TOTAL, |b, args| total(b, args, Fold::Sum, Nans::Keep)),
    function(".nansum", TOTAL, |b, args| total(b, args, Fold::Sum, Nans::Skip)),
    function("prod", TOTAL, |b, args| {
        refuse_sequence_of_arrays(b, "prod", "a * b", &args[0], &args[1])?;
        total(b, args, Fold::Product, Nans::Keep)
    }),
    function("np.prod .prod", TOTAL, |b, args| total(b, args, Fold::Product, Nans::Keep)),
    function("math.prod", "items, *, start=1", |b, args| match &args[0] {
        Value::Array(x) if x.rank() == 1 => {
            let product = b.fold(Fold::Product, x, &[0], x.ty.accumulated())?;
            let product = b.remove_axes(&product, &[0])?.into();
            b.binary_operator(Operator::Multiply, &args[1], &product)
        }
        items => b.unpack(items).and_then(|items| combine(b, Operator::Multiply, args[1].clone(), &items)),
    }),
    function(".nanprod", TOTAL, |b, args| total(b, args, Fold::Product, Nans::Skip)),
    function("min", EITHER_EXTREME, |b, args| python_extreme(b, args, Fold::Min)),
    function("max", EITHER_EXTREME, |b, args| python_extreme(b, args, Fold::Max)),
    function("np.min", EITHER_EXTREME, |b, args| numpy_extreme(b, args, Fold::Min)),
    function("np.max", EITHER_EXTREME, |b, args| numpy_extreme(b, args, Fold::Max)),
    function("amin .min", EXTREME, |b, args| fold_extreme(b, args, Fold::Min, Nans::Keep)),
    function("amax .max", EXTREME, |b, args| fold_extreme(b, args, Fold::Max, Nans::Keep)),
    function(".nanmin", EXTREME, |b, args| fold_extreme(b, args, Fold::Min, Nans::Skip)),
    function(".nanmax", EXTREME, |b, args| fold_extreme(b, args, Fold::Max, Nans::Skip)),
    function("all", LOGICAL, |b, args| {
        refuse_sequence_of_arrays(b, "all", "a and b", &args[0], &args[1])?;
        logical(b, args, Fold::Min)
    }),
    function("any", LOGICAL, |b, args| {
        refuse_sequence_of_arrays(b, "any", "a or b", &args[0], &args[1])?;
        logical(b, args, Fold::Max)
    }),
    function("np.all .all", LOGICAL, |b, args| logical(b, args, Fold::Min)),
    function("np.any .any", LOGICAL, |b, args| logical(b, args, Fold::Max)),
    function(".count_nonzero", PLAIN, |b, args| reduce(b, args, count)),
    function(".argmin", PLAIN, |b, args| find(b, args, Reduction::ArgMin)),
    function(".argmax", PLAIN, |b, args| find(b, args, Reduction::ArgMax)),
    function(".dot", "a, b", |b, args| b.on_arrays(args, dot)),
    function("outer", "a, b", |b, args| b.on_arrays(args, outer)),
    function("einsum", "subscripts, *operands, optimize=", einsum),
];

/// Runs `fold` with `args` that start with the array and the axes, and end with `keepdims`.
pub(super) fn reduce(
    b: &mut Builder,
    args: &[Value],
    fold: impl FnOnce(&mut Builder, &Array, &[usize]) -> Result<Array>,
) -> Result<Value> {
    let x = b.array(&args[0])?;
    let mut axes = b.axes(&args[1], x.rank())?;
    axes.sort_unstable();
    let keeps_axes = b.constant(&args[args.len() - 1], "`keepdims`")? != 0;
    let folded = fold(b, &x, &axes)?;
    Ok(if keeps_axes { folded } else { b.remove_axes(&folded, &axes)? }.into())
}

/// The items of a generator that is reduced with no other argument. As in Python, they are combined per element.
fn generated<'v>(b: &Builder, args: &'v [Value]) -> Option<&'v [Value]> {
    let (keepdims, others) = args[1..].split_last()?;
    let is_alone = others.iter().all(|other| *other == Value::None) && b.literal(keepdims) == Some(0.into());
    args[0].items_of(GroupKind::Generator).filter(|_| is_alone)
}

fn combine(b: &mut Builder, operator: Operator, start: Value, items: &[Value]) -> Result<Value> {
    items.iter().try_fold(start, |all, item| b.binary_operator(operator, &all, item))
}

/// Python would combine such arrays per element, and NumPy would reduce them to one number.
fn refuse_sequence_of_arrays(b: &Builder, name: &str, per_element: &str, x: &Value, axis: &Value) -> Result<()> {
    let is_sequence = x.sequence().is_some() && x.items_of(GroupKind::Generator).is_none();
    if *axis != Value::None || !is_sequence || x.arrays().iter().all(|item| item.rank() == 0) {
        return Ok(());
    }
    Err(b
        .error(Code::Ambiguous, format!("`{name}` of a sequence of arrays has two likely meanings"))
        .with_mend(format!("write `{per_element}` or add `axis=0` to work per element, or `np.{name}` for one number")))
}

/// The elements of `x` that count, unless all do: those that `mask` chooses, and that are not NaNs to be skipped.
pub(super) fn included(b: &mut Builder, x: &Array, mask: &Value, nans: Nans) -> Result<Option<Array>> {
    let numbers = (nans == Nans::Skip && x.ty.is_float()).then(|| is_number(b, x)).transpose()?;
    let Some(mask) = mask.given() else { return Ok(numbers) };
    let mask = b.array(mask)?;
    if !mask.ty.is_bool() {
        return Err(b.error(Code::Type, format!("`where` must be a bool, not {}", mask.ty)).with_mend("compare it"));
    }
    let mask = broadcast_to(b, &mask, x.shape.clone())?;
    numbers.map_or(Ok(mask.clone()), |numbers| b.choose(&mask, &numbers, &mask)).map(Some)
}

/// `x` with `stand_in`, in its own type, for each element that is not `included`.
pub(super) fn masked(b: &mut Builder, x: &Array, included: Option<&Array>, stand_in: &Array) -> Result<Array> {
    let Some(included) = included else { return Ok(x.clone()) };
    let stand_in = b.astype(stand_in, x.ty)?;
    b.choose(included, x, &stand_in)
}

/// The `initial` of a reduction, in the result's type.
fn initial(b: &mut Builder, value: &Value, ty: Type) -> Result<Option<Array>> {
    let Some(value) = value.given() else { return Ok(None) };
    match b.array(value)? {
        x if x.rank() == 0 => b.astype(&x, ty).map(Some),
        _ => Err(b.expected("one number for `initial`", value)),
    }
}

fn extreme_name(fold: Fold) -> (&'static str, Op) {
    if fold == Fold::Min { ("min", Op::Min) } else { ("max", Op::Max) }
}

fn extreme_of_items(b: &mut Builder, fold: Fold, first: &Value, others: &[Value]) -> Result<Value> {
    others.iter().try_fold(first.clone(), |best, other| match (b.literal(&best), b.literal(other)) {
        (Some(x), Some(y)) => b.integer(if fold == Fold::Min { x.min(y) } else { x.max(y) }),
        _ if best.sequence().is_some() && other.sequence().is_some() => extreme_sequence(b, fold, &best, other),
        _ => b.on_arrays(&[best, other.clone()], |b, [x, y]| extreme(b, extreme_name(fold).1, x, y)),
    })
}

/// As in Python, the first items that differ decide, and a tie goes to the earlier sequence.
fn extreme_sequence(b: &mut Builder, fold: Fold, earlier: &Value, later: &Value) -> Result<Value> {
    let better = if fold == Fold::Min { Operator::Less } else { Operator::Greater };
    let mut wins = weak_bool(false).into();
    for (old, new) in earlier.one_or_many().iter().zip(later.one_or_many()).rev() {
        let (is_tie, is_better) = (b.binary_operator(Operator::Equal, new, old)?, b.binary_operator(better, new, old)?);
        let is_tie = b.condition(&is_tie)?;
        wins = b.merge_values(&is_tie, &wins, &is_better)?;
    }
    let wins = b.condition(&wins)?;
    b.merge_values(&wins, later, earlier)
}

fn python_extreme(b: &mut Builder, args: &[Value], fold: Fold) -> Result<Value> {
    let (name, others) = (extreme_name(fold).0, args[1].one_or_many());
    let has_keywords = args[2..5].iter().any(|value| *value != Value::None) || b.constant(&args[5], "`keepdims`")? != 0;
    if others.is_empty() || has_keywords {
        if let (Some([first, rest @ ..]), false) = (args[0].sequence(), has_keywords)
            && first.items_of(GroupKind::Tuple).is_some()
        {
            return extreme_of_items(b, fold, first, rest);
        }
        refuse_sequence_of_arrays(b, name, &format!("{name}(a, b)"), &args[0], &args[2])?;
        return numpy_extreme(b, args, fold);
    }
    extreme_of_items(b, fold, &args[0], others)
}

fn numpy_extreme(b: &mut Builder, args: &[Value], fold: Fold) -> Result<Value> {
    let name = extreme_name(fold).0;
    if !args[1].one_or_many().is_empty() {
        let message = format!("a second positional argument of this `{name}` has two likely meanings");
        let mend = format!("write `{name}(x, axis=0)` for an axis, or `{name}imum(x, 0)` to compare per element");
        return Err(b.error(Code::Ambiguous, message).with_mend(mend));
    }
    fold_extreme(b, &[&args[..1], &args[2..]].concat(), fold, Nans::Keep)
}

fn fold_extreme(b: &mut Builder, args: &[Value], fold: Fold, nans: Nans) -> Result<Value> {
    if let (Some([first, others @ ..]), Nans::Keep) = (generated(b, args), nans) {
        return extreme_of_items(b, fold, first, others);
    }
    reduce(b, args, |b, x, axes| {
        let included = included(b, x, &args[3], nans)?;
        if let Some(initial) = initial(b, &args[2], x.ty)? {
            let terms = masked(b, x, included.as_ref(), &initial)?;
            if axes.iter().any(|&axis| b.size_is(x.shape[axis], 0)) {
                return Ok(Array { shape: b.folded_shape(x, axes), ..initial });
            }
            let best = b.fold(fold, &terms, axes, x.ty)?;
            return extreme(b, extreme_name(fold).1, &best, &initial);
        }
        if args[3] != Value::None {
            let error = b.error(Code::Arguments, "`where` may choose no element, so it needs an `initial` value");
            return Err(error.with_mend(if fold == Fold::Min { "add `initial=inf`" } else { "add `initial=-inf`" }));
        }
        b.require_terms(x, axes)?;
        let Some(is_number) = included else { return b.fold(fold, x, axes, x.ty) };
        let [loser, nan] = [if fold == Fold::Min { f64::INFINITY } else { f64::NEG_INFINITY }, f64::NAN]
            .map(|value| b.weak_float(value));
        let numbers = b.choose(&is_number, x, &loser)?;
        let (best, has_number) =
            (b.fold(fold, &numbers, axes, x.ty)?, b.fold(Fold::Max, &is_number, axes, Type::BOOL)?);
        let best = b.choose(&has_number, &best, &nan)?;
        b.missing_if_all_are(best, x, axes)
    })
}

fn logical(b: &mut Builder, args: &[Value], fold: Fold) -> Result<Value> {
    let neutral = weak_bool(fold == Fold::Min);
    if let Some(items) = generated(b, args) {
        return combine(b, if fold == Fold::Min { Operator::And } else { Operator::Or }, neutral.into(), items);
    }
    reduce(b, args, |b, x, axes| {
        let (truth, included) = (b.truth(x), included(b, x, &args[2], Nans::Keep)?);
        let terms = masked(b, &truth, included.as_ref(), &neutral)?;
        b.fold(fold, &terms, axes, truth.ty)
    })
}

/// The `sum` without a prefix, whose second argument is the start to Python and the axis to NumPy.
fn python_sum(b: &mut Builder, args: &[Value]) -> Result<Value> {
    let (others, mut start, mut numpys) = (args[1].one_or_many(), &args[2], [&args[..1], &args[3..]].concat());
    let is_generator = args[0].items_of(GroupKind::Generator).is_some();
    match others {
        [] => {}
        [given] if is_generator && *start == Value::None => start = given,
        [_] | [_, _] if args[0].sequence().is_none() && numpys[1..=others.len()].iter().all(|x| *x == Value::None) => {
            numpys[1..=others.len()].clone_from_slice(others);
        }
        _ => {
            let error = b.error(Code::Ambiguous, "a further positional argument of this `sum` has two likely meanings");
            return Err(error.with_mend("name it: `axis=` or `start=`"));
        }
    }
    if let (Some(items), Some(start)) = (generated(b, &numpys), start.given()) {
        return combine(b, Operator::Add, start.clone(), items);
    }
    refuse_sequence_of_arrays(b, "sum", "a + b", &args[0], &numpys[1])?;
    let total = total(b, &numpys, Fold::Sum, Nans::Keep)?;
    start.given().map_or(Ok(total.clone()), |start| b.binary_operator(Operator::Add, start, &total))
}

fn total(b: &mut Builder, args: &[Value], fold: Fold, nans: Nans) -> Result<Value> {
    let (operator, neutral) = if fold == Fold::Sum { (Operator::Add, 0) } else { (Operator::Multiply, 1) };
    let neutral = b.weak_int(neutral);
    if let (Some(items), Nans::Keep) = (generated(b, args), nans) {
        return combine(b, operator, neutral.into(), items);
    }
    reduce(b, args, |b, x, axes| {
        let included = included(b, x, &args[4], nans)?;
        let x = masked(b, x, included.as_ref(), &neutral)?;
        let x = b.as_requested(&x, &args[2])?;
        let ty = if args[2] == Value::None { x.ty.accumulated() } else { x.ty };
        let (fold, operator) = match fold {
            Fold::Sum if ty.is_bool() => (Fold::Max, Operator::Or),
            _ if ty.is_bool() => (Fold::Min, Operator::And),
            _ => (fold, operator),
        };
        let folded = b.fold(fold, &x, axes, ty)?;
        initial(b, &args[3], ty)?.map_or(Ok(folded.clone()), |initial| b.apply(operator, &initial, &folded))
    })
}

pub(super) fn count(b: &mut Builder, x: &Array, axes: &[usize]) -> Result<Array> {
    let truth = b.truth(x);
    b.fold(Fold::Sum, &truth, axes, truth.ty.accumulated())
}

fn find(b: &mut Builder, args: &[Value], reduction: Reduction) -> Result<Value> {
    if args[1].sequence().is_some() {
        return Err(b.error(Code::Axis, "a position is along one axis, or with no `axis` in the flattened array"));
    }
    reduce(b, args, |b, x, axes| {
        if let [axis] = *axes {
            return b.find_extreme(reduction, x, axis);
        }
        let flat = b.flatten(x)?;
        let found = b.find_extreme(reduction, &flat, 0)?;
        Ok(Array { shape: x.shape.iter().map(|_| found.shape[0]).collect(), ..found })
    })
}

fn dot(b: &mut Builder, [x, y]: [&Array; 2]) -> Result<Array> {
    if x.rank() == 0 || y.rank() == 0 {
        return b.apply(Operator::Multiply, x, y);
    }
    if x.rank() == 1 || y.rank() <= 2 {
        return b.matmul(x, y);
    }
    // Every row of `x` meets every matrix of `y`.
    let rows = b.insert_axes(x, x.rank() - 1, y.rank() - 1)?;
    let product = b.matmul(&rows, y)?;
    b.remove_axes(&product, &[product.rank() - 2])
}

fn outer(b: &mut Builder, [x, y]: [&Array; 2]) -> Result<Array> {
    let (x, y) = (b.flatten(x)?, b.flatten(y)?);
    let column = b.insert_axes(&x, 1, 1)?;
    b.apply(Operator::Multiply, &column, &y)
}
