//! Reductions and matrix products.

use miniptx_ir::{DType, Graph, Id, Ids, Interval, Op, Reduction};

use super::{Array, Builder, Look, Trap, holder};
use crate::diagnostic::{Code, Result};
use crate::syntax::ast::Operator;
use crate::types::Type;

/// The reductions that all others are made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fold {
    Sum,
    Product,
    Min,
    Max,
}

impl Builder {
    /// Folds `axes`, which are in ascending order, to length 1. The result has the type `ty`.
    pub fn fold(&mut self, fold: Fold, x: &Array, axes: &[usize], ty: Type) -> Result<Array> {
        let sizes: Vec<Id> = axes.iter().map(|&axis| x.shape[axis]).collect();
        let shape = self.folded_shape(x, axes);
        let terms = self.operand(x, ty)?;
        let terms = x.with(self.skip_missing(fold, terms), ty);
        self.note_crossing(&terms, Look::Reduces);
        if matches!(fold, Fold::Min | Fold::Max) && !ty.is_bool() {
            self.require_terms(x, axes)?;
        }
        let node = match fold {
            _ if self.is_empty(&sizes) => self.int(ty.dtype, matches!(fold, Fold::Product | Fold::Min).into()),
            Fold::Sum | Fold::Product if ty.dtype.is_int() => self.fold_integers(fold, &terms, axes, &sizes)?,
            _ if ty.dtype.is_int() => {
                let held = self.held(terms.node);
                let extreme = self.fold_axes(fold, &terms.with(held, ty), axes);
                self.assume(extreme, self.interval(held))
            }
            _ => {
                let folded = self.fold_axes(fold, &terms, axes);
                self.cast(folded, ty.dtype)
            }
        };
        let folded = Array { node, ty, shape };
        match fold {
            Fold::Min | Fold::Max if !ty.is_bool() => self.missing_if_all_are(folded, x, axes),
            _ => Ok(folded),
        }
    }

    pub fn folded_shape(&mut self, x: &Array, axes: &[usize]) -> Ids {
        let mut shape = x.shape.clone();
        axes.iter().for_each(|&axis| shape[axis] = self.index(1));
        shape
    }

    /// All or any of a `bool` array, as one `bool`.
    pub fn everywhere(&mut self, flags: &Array, fold: Fold) -> Result<Array> {
        let axes: Vec<usize> = (0..flags.rank()).collect();
        Ok(Array::scalar(self.fold(fold, flags, &axes, Type::BOOL)?.node, Type::BOOL))
    }

    /// Refuses to look for an extreme along `axes` if they are empty.
    pub fn require_terms(&mut self, x: &Array, axes: &[usize]) -> Result<()> {
        if !axes.iter().any(|&axis| self.size_is(x.shape[axis], 0)) {
            return Ok(());
        }
        let shape = self.describe(&x.shape);
        Err(self.error(Code::Shape, format!("an empty axis of the shape {shape} has no least or greatest element")))
    }

    /// One axis at a time, last first.
    fn fold_axes(&mut self, fold: Fold, x: &Array, axes: &[usize]) -> Id {
        let reduction = match fold {
            Fold::Sum => Reduction::Sum,
            Fold::Product => Reduction::Product,
            Fold::Min => Reduction::Min,
            Fold::Max => Reduction::Max,
        };
        axes.iter().rev().fold(x.node, |node, &axis| match self.size_is(x.shape[axis], 1) {
            true => node,
            false => self.program.graph.reduce(reduction, (x.rank() - 1 - axis) as u8, x.shape[axis], &[node]),
        })
    }

    /// Partial results may wrap: only the total is checked.
    fn fold_integers(&mut self, fold: Fold, x: &Array, axes: &[usize], sizes: &[Id]) -> Result<Id> {
        let (goal, terms) = (self.goal(x.ty, &[x.node]), self.interval(x.node));
        let exact = match fold {
            Fold::Sum => self.sum_interval(x.node, sizes)?,
            _ if terms.magnitude() <= 1 => Interval::new(-1, 1),
            _ => Interval::ANY,
        };
        let mut fold_in = |dtype: DType| {
            let terms = x.with(self.cast(x.node, dtype), x.ty);
            self.fold_axes(fold, &terms, axes)
        };
        if let Some(dtype) = holder(exact) {
            let total = fold_in(dtype);
            self.assume(total, exact);
            return Ok(self.fit(total, goal));
        }
        let wrapped = fold_in(goal.limit().widened());
        if goal.wrapping {
            return Ok(self.fit(wrapped, goal));
        }
        let estimate = self.estimate_fold(fold, x, axes, sizes)?;
        let failed = self.has_wrapped(wrapped, estimate);
        Ok(self.check(wrapped, failed, Trap::Intermediate(goal.limit())))
    }

    /// The `fold` of integers as a float, near enough for [`Builder::has_wrapped`].
    fn estimate_fold(&mut self, fold: Fold, x: &Array, axes: &[usize], sizes: &[Id]) -> Result<Id> {
        // The upper halves of the terms need no conversion and no order, and so many lower ones add up to under 2^63.
        const MOST_HALVES: i128 = (1 << 31) - 1;
        let count = self.element_count(sizes)?;
        match holder(self.interval(x.node)) {
            Some(dtype) if fold == Fold::Sum && dtype.size() == 8 && self.interval(count).hi <= MOST_HALVES => {
                let terms = self.cast(x.node, dtype);
                let halves = self.with_int(Op::Shr, terms, 32);
                let total = self.fold_axes(fold, &x.with(halves, x.ty), axes);
                let (total, scale) = (self.cast(total, DType::F64), self.int(DType::F64, 1 << 32));
                Ok(self.binary(Op::Mul, total, scale))
            }
            _ => {
                let terms = x.with(self.cast(x.node, DType::F64), x.ty);
                Ok(self.fold_axes(fold, &terms, axes))
            }
        }
    }

    /// What a sum of `term` over axes of `sizes` can come to.
    pub fn sum_interval(&mut self, term: Id, sizes: &[Id]) -> Result<Interval> {
        let count = self.element_count(sizes)?;
        Ok(Interval::apply(Op::Mul, Interval::new(0, self.classify(count).hi), self.interval(term)))
    }

    /// `ArgMin` or `ArgMax` along `axis`, which keeps length 1.
    pub fn find_extreme(&mut self, reduction: Reduction, x: &Array, axis: usize) -> Result<Array> {
        let size = x.shape[axis];
        self.require_terms(x, &[axis])?;
        self.note_crossing(x, Look::Reduces);
        let operand = self.operand(x, x.ty.numeric())?;
        let operand = if x.ty.is_float() { operand } else { self.held(operand) };
        let operand =
            if self.has_missing { self.rank_among_present(reduction, &x.with(operand, x.ty), axis) } else { operand };
        let position = match self.size_is(size, 1) {
            true => {
                let only = self.index(0);
                self.tainted_by(only, operand)
            }
            false => self.program.graph.reduce(reduction, (x.rank() - 1 - axis) as u8, size, &[operand]),
        };
        let shape = self.folded_shape(x, &[axis]);
        let found = Array { node: self.positions_as_integers(position, size), ty: Type::strong(DType::I64), shape };
        self.missing_if_all_are(found, x, &[axis])
    }

    /// Numbers that have their first extreme along `axis` where those of `x` that are not missing do. No stand-in for
    /// the missing ones would do, since it could tie with a real element.
    fn rank_among_present(&mut self, reduction: Reduction, x: &Array, axis: usize) -> Id {
        let fold = if reduction == Reduction::ArgMin { Fold::Min } else { Fold::Max };
        let terms = x.with(self.skip_missing(fold, x.node), x.ty);
        let best = self.fold_axes(fold, &terms, &[axis]);
        let (is_best, is_nan) = (self.binary(Op::Eq, x.node, best), self.binary(Op::Ne, x.node, x.node));
        let wins = self.binary(Op::Or, is_best, is_nan);
        let wins = self.unless_missing(x.node, Graph::FALSE, wins);
        let score = self.cast(wins, DType::I32);
        if fold == Fold::Min { self.unary(Op::Neg, score) } else { score }
    }

    /// `a @ b`.
    pub fn matmul(&mut self, a: &Array, b: &Array) -> Result<Array> {
        if a.rank() == 0 || b.rank() == 0 {
            return Err(self.error(Code::Shape, "`@` needs operands whose shapes have an axis").with_mend("write `*`"));
        }
        let inner = b.shape[b.rank().saturating_sub(2)];
        let batches = [a, b].map(|x| &x.shape[..x.rank().saturating_sub(2)]);
        if !self.holds(Op::Eq, a.shape[a.rank() - 1], inner) || self.broadcast(batches[0], batches[1]).is_none() {
            let (a, b) = (self.describe(&a.shape), self.describe(&b.shape));
            return Err(self
                .error(Code::Shape, format!("the shapes {a} and {b} cannot be multiplied as matrices"))
                .with_mend("the first needs as many columns as the second has rows: `.T` transposes"));
        }
        if b.rank() == 1 {
            return self.contract(a, b, 0);
        }
        let rows = self.insert_axes(a, a.rank(), 1)?;
        let columns = if a.rank() == 1 { b.clone() } else { self.insert_axes(b, b.rank() - 2, 1)? };
        self.contract(&rows, &columns, 1)
    }

    /// The sum of products along the axis that has `from_last` others after it.
    pub fn contract(&mut self, a: &Array, b: &Array, from_last: u8) -> Result<Array> {
        let ty = a.ty.promote(b.ty);
        let mut shape = self.common_shape(&[a, b])?;
        let axis = shape.len() - 1 - usize::from(from_last);
        let size = std::mem::replace(&mut shape[axis], self.index(1));
        let total = if ty.is_float() && self.interval(size).hi > 1 {
            let mut operands = [self.operand(a, ty)?, self.operand(b, ty)?];
            if self.has_missing {
                let product = self.binary(Op::Mul, operands[0], operands[1]);
                let zero = self.neutral_term(Fold::Sum, product);
                operands = operands.map(|operand| self.unless_missing(product, zero, operand));
            }
            self.note_crossing(a, Look::Reduces);
            self.note_crossing(b, Look::Reduces);
            let total = self.program.graph.reduce(Reduction::Dot, from_last, size, &operands);
            Array { node: self.cast(total, ty.dtype), ty, shape }
        } else {
            let products = self.apply(Operator::Multiply, a, b)?;
            self.fold(if ty.is_bool() { Fold::Max } else { Fold::Sum }, &products, &[axis], ty)?
        };
        self.remove_axes(&total, &[axis])
    }
}
