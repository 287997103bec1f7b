//! Means and variances.

use miniptx_ir::Op;

use super::elementwise::extreme;
use super::reduce::{Nans, count, included, masked, reduce};
use super::{Function, function};
use crate::build::{Array, Builder, Fold};
use crate::diagnostic::{Code, Result};
use crate::syntax::ast::Operator;
use crate::types::Type;
use crate::value::Value;

const MEAN: &str = "x, axis=, dtype=, *, where=, keepdims=0";
const SPREAD: &str = "x, axis=, dtype=, *, where=, ddof=, keepdims=0";

pub(super) const FUNCTIONS: &[Function] = &[
    function(".mean", MEAN, |b, args| average(b, args, Nans::Keep)),
    function(".nanmean", MEAN, |b, args| average(b, args, Nans::Skip)),
    function(".var", SPREAD, |b, args| spread(b, args, Nans::Keep, false)),
    function(".nanvar", SPREAD, |b, args| spread(b, args, Nans::Skip, false)),
    function(".std", SPREAD, |b, args| spread(b, args, Nans::Keep, true)),
    function(".nanstd", SPREAD, |b, args| spread(b, args, Nans::Skip, true)),
];

/// The terms of a mean, with which and how many of them count, in the type that they accumulate in.
struct Sample {
    terms: Array,
    included: Option<Array>,
    count: Array,
    result: Type,
    working: Type,
}

impl Sample {
    fn new(b: &mut Builder, x: &Array, axes: &[usize], args: &[Value], nans: Nans) -> Result<Sample> {
        let (dtype, mask) = (&args[2], &args[3]);
        let x = b.as_requested(x, dtype)?;
        if dtype.given().is_some() && !x.ty.is_float() {
            return Err(b.error(Code::Type, "the `dtype` of a mean must be a float").with_mend("cast the result"));
        }
        let (included, zero) = (included(b, &x, mask, nans)?, b.weak_int(0));
        let count = if included.is_some() || b.has_missing {
            let is_present = b.is_present(&x);
            let counted = masked(b, &is_present, included.as_ref(), &zero)?;
            count(b, &counted, axes)?
        } else {
            let count = b.element_count(&axes.iter().map(|&axis| x.shape[axis]).collect::<Vec<_>>())?;
            b.size_value(count)
        };
        let (terms, result) = (masked(b, &x, included.as_ref(), &zero)?, x.ty.fractional());
        Ok(Sample { terms, included, count, result, working: result.with(result.dtype.widened()) })
    }

    fn mean(&self, b: &mut Builder, axes: &[usize]) -> Result<Array> {
        // Integers are quicker to add, and give the same sum as long as an f64 holds it exactly.
        let sizes: Vec<_> = axes.iter().map(|&axis| self.terms.shape[axis]).collect();
        let is_exact = !self.terms.ty.is_float() && b.sum_interval(self.terms.node, &sizes)?.magnitude() <= 1 << 53;
        let total = b.fold(Fold::Sum, &self.terms, axes, if is_exact { Type::INT } else { self.working })?;
        let mean = b.arithmetic(Op::Div, &total, &self.count, self.working)?;
        b.missing_if_all_are(mean, &self.terms, axes)
    }
}

fn average(b: &mut Builder, args: &[Value], nans: Nans) -> Result<Value> {
    reduce(b, args, |b, x, axes| {
        let sample = Sample::new(b, x, axes, args, nans)?;
        let mean = sample.mean(b, axes)?;
        b.astype(&mean, sample.result)
    })
}

/// The variance or its root, by two passes as in NumPy.
fn spread(b: &mut Builder, args: &[Value], nans: Nans, takes_root: bool) -> Result<Value> {
    reduce(b, args, |b, x, axes| {
        let sample = Sample::new(b, x, axes, args, nans)?;
        let (mean, ty, zero) = (sample.mean(b, axes)?, sample.working, b.weak_int(0));
        let deviation = b.arithmetic(Op::Sub, &sample.terms, &mean, ty)?;
        let deviation = masked(b, &deviation, sample.included.as_ref(), &zero)?;
        let squares = b.arithmetic(Op::Mul, &deviation, &deviation, ty)?;
        let total = b.fold(Fold::Sum, &squares, axes, ty)?;
        let total = b.missing_if_all_are(total, x, axes)?;
        let mut freedom = sample.count.clone();
        if let Some(lost) = args[4].given() {
            let lost = b.array(lost)?;
            freedom = b.apply(Operator::Subtract, &freedom, &lost)?;
            freedom = extreme(b, Op::Max, &freedom, &zero)?;
            if nans == Nans::Skip && x.ty.is_float() {
                let (is_left, nan) = (b.truth(&freedom), b.weak_float(f64::NAN));
                freedom = b.choose(&is_left, &freedom, &nan)?;
            }
        }
        b.map([&total, &freedom], ty, sample.result, |b, [total, freedom]| {
            let variance = b.binary(Op::Div, total, freedom);
            if takes_root { b.unary(Op::Sqrt, variance) } else { variance }
        })
    })
}
