//! Elements that are missing, like a table's empty cells. `miniptx_opt::checks::lower_missing` says what the marks mean.

use miniptx_ir::{CheckId, DType, Graph, Id, Interval, Op};

use super::{Array, Builder, Fold};
use crate::diagnostic::Result;
use crate::types::Type;

impl Builder {
    /// `x`, missing where `condition` holds.
    pub fn missing_where(&mut self, x: Id, condition: Id) -> Id {
        self.node(Op::Check(CheckId::MISSING), self.dtype(x), &[x, condition])
    }

    pub fn may_be_missing(&self, x: Id) -> bool {
        self.has_missing && !self.is_fixed(x)
    }

    pub fn is_missing(&mut self, x: Id) -> Id {
        if self.may_be_missing(x) { self.program.graph.is_missing(x) } else { Graph::FALSE }
    }

    /// Where `x` is not missing.
    pub fn is_present(&mut self, x: &Array) -> Array {
        let is_missing = self.is_missing(x.node);
        x.with(self.unary(Op::Not, is_missing), Type::BOOL)
    }

    /// `x`, or `stand_in` where `deciding` is missing.
    pub fn unless_missing(&mut self, deciding: Id, stand_in: Id, x: Id) -> Id {
        let is_missing = self.is_missing(deciding);
        self.select(is_missing, stand_in, x)
    }

    /// The term that changes no `fold` of `terms`.
    pub(super) fn neutral_term(&mut self, fold: Fold, terms: Id) -> Id {
        let dtype = self.dtype(terms);
        let range = if dtype == DType::Bool { Interval::of(dtype) } else { self.interval(terms) };
        let (float, int) = match fold {
            Fold::Sum => (0.0, 0),
            Fold::Product => (1.0, 1),
            Fold::Min => (f64::INFINITY, range.hi),
            Fold::Max => (f64::NEG_INFINITY, range.lo),
        };
        if dtype.is_float() { self.float(dtype, float) } else { self.int(dtype, int) }
    }

    /// `terms`, such that a `fold` skips those that are missing.
    pub(super) fn skip_missing(&mut self, fold: Fold, terms: Id) -> Id {
        if !self.may_be_missing(terms) {
            return terms;
        }
        let neutral = self.neutral_term(fold, terms);
        self.unless_missing(terms, neutral, terms)
    }

    /// `folded`, which is missing where all of `x` along `axes` is.
    pub fn missing_if_all_are(&mut self, folded: Array, x: &Array, axes: &[usize]) -> Result<Array> {
        if !self.may_be_missing(x.node) {
            return Ok(folded);
        }
        let is_missing = x.with(self.is_missing(x.node), Type::BOOL);
        let all = self.fold(Fold::Min, &is_missing, axes, Type::BOOL)?;
        Ok(Array { node: self.missing_where(folded.node, all.node), ..folded })
    }
}
