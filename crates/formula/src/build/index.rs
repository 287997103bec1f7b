//! Subscripts: integers, slices, new axes and lookups by arrays.

use miniptx_ir::{DType, Graph, Id, Ids, Interval, Op};

use super::{Array, Builder, Division, Goal, Trap};
use crate::diagnostic::{Code, Result};
use crate::types::Type;

/// One item between the brackets.
#[derive(Clone, Debug)]
pub(crate) enum Subscript {
    /// One integer, or an array of them.
    Lookup(Array),
    /// Fixed `Index` nodes for the start, the stop and the step.
    Slice([Option<Id>; 3]),
    NewAxis,
    Ellipsis,
}

impl Subscript {
    pub const ALL: Subscript = Subscript::Slice([None; 3]);
}

/// Where the index along one axis of the source comes from.
enum Source {
    /// `start + step * position`, along this axis of the result, not counting the lookups' axes.
    Stepped {
        start: Id,
        step: Id,
        axis: usize,
    },
    Lookup(Array),
}

impl Builder {
    pub fn subscript(&mut self, x: &Array, items: &[Subscript]) -> Result<Array> {
        let (mut shape, mut sources) = (Ids::new(), Vec::new());
        let (mut lookup_shape, mut lookup_axis) = (Ids::new(), None);
        // As in NumPy, the lookups' axes take their place if they are neighbours, and otherwise come first.
        let is_lookup = |item: &Subscript| matches!(item, Subscript::Lookup(_));
        let together = items.chunk_by(|a, b| is_lookup(a) == is_lookup(b)).filter(|run| is_lookup(&run[0])).count() < 2;
        for item in self.spell_out(x, items)? {
            match item {
                Subscript::Slice(bounds) => {
                    let [start, step, length] = self.slice(x.shape[sources.len()], bounds)?;
                    sources.push(Source::Stepped { start, step, axis: shape.len() });
                    shape.push(length);
                }
                Subscript::Lookup(index) => {
                    lookup_shape = self.joint_shape(&lookup_shape, &index.shape)?;
                    lookup_axis.get_or_insert(if together { shape.len() } else { 0 });
                    sources.push(Source::Lookup(index));
                }
                Subscript::NewAxis | Subscript::Ellipsis => shape.push(self.index(1)),
            }
        }
        let first = lookup_axis.unwrap_or(0);
        let after = first + lookup_shape.len();
        shape.insert_from_slice_copy(first, &lookup_shape);
        let position = self.positions(&shape)?;
        let (mut indices, mut failed) = (Ids::new(), Graph::FALSE);
        for (source, &size) in sources.iter().zip(&x.shape) {
            indices.push(match source {
                &Source::Stepped { start, step, axis } => {
                    let along = position[if axis < first { axis } else { axis + lookup_shape.len() }];
                    let distance = self.binary(Op::Mul, along, step);
                    self.binary(Op::Add, distance, start)
                }
                Source::Lookup(index) => {
                    let placed = self.at(index, &position[after - index.rank()..after], shape.clone());
                    let (index, missed) = self.lookup(if index.rank() == 0 { index } else { &placed }, size)?;
                    failed = self.binary(Op::Or, failed, missed);
                    index
                }
            });
        }
        let found = self.at(x, &indices, shape);
        Ok(Array { node: self.check(found.node, failed, Trap::Index), ..found })
    }

    /// The items with whole slices in place of `...`, or after the last.
    fn spell_out(&mut self, x: &Array, items: &[Subscript]) -> Result<Vec<Subscript>> {
        let used = items.iter().filter(|item| matches!(item, Subscript::Lookup(_) | Subscript::Slice(_))).count();
        let Some(rest) = x.rank().checked_sub(used) else {
            let shape = self.describe(&x.shape);
            return Err(self.error(Code::Index, format!("too many indices ({used}) for an array of shape {shape}")));
        };
        let mut parts = items.split(|item| matches!(item, Subscript::Ellipsis));
        let (before, after) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        if parts.next().is_some() {
            return Err(self.error(Code::Index, "a subscript can have only one `...`"));
        }
        Ok([before, &vec![Subscript::ALL; rest], after].concat())
    }

    /// The start, step and length of a slice of an axis of `size`.
    pub fn slice(&mut self, size: Id, [start, stop, step]: [Option<Id>; 3]) -> Result<[Id; 3]> {
        let step = step.unwrap_or(self.index(1));
        if self.holds_int(Op::Eq, step, 0) {
            return Err(self.error(Code::Index, "the step of a slice cannot be zero"));
        }
        let backward = self.holds_int(Op::Lt, step, 0);
        let (lowest, highest) = (self.index(-i64::from(backward)), self.plus(size, -i64::from(backward)));
        let mut resolve = |bound: Id| {
            if !self.holds_int(Op::Lt, bound, 0) {
                return if self.holds(Op::Le, bound, highest) { bound } else { highest };
            }
            let from_end = self.offset(Op::Add, size, bound);
            if self.holds_int(Op::Lt, from_end, 0) { lowest } else { from_end }
        };
        let (first, last) = if backward { (highest, lowest) } else { (lowest, highest) };
        let (start, stop) = (start.map_or(first, &mut resolve), stop.map_or(last, &mut resolve));
        let (low, high) = if backward { (stop, start) } else { (start, stop) };
        let distance = self.offset(Op::Sub, high, low);
        if self.holds_int(Op::Le, distance, 0) {
            return Ok([start, step, self.index(0)]);
        }
        let (stride, gaps) = (self.unary(Op::Abs, step), self.plus(distance, -1));
        let gaps = self.binary(Op::Div, gaps, stride);
        let length = self.plus(gaps, 1);
        Ok([start, step, self.program.settle_size(length)])
    }

    /// An `Index` that is always within an axis of `size`, and whether it stands in for one that was not.
    pub fn lookup(&mut self, index: &Array, size: Id) -> Result<(Id, Id)> {
        if !index.ty.dtype.is_int() {
            let mend = match index.ty.is_bool() {
                true => "no shape can depend on the data: write `where(mask, x, 0)`, or `mean(x, where=mask)`",
                false => "divide with `//`, or cast with `i64(...)`",
            };
            return Err(self
                .error(Code::Type, format!("an index must be an integer, not {}", index.ty))
                .with_mend(mend));
        }
        let node = self.convert(index, Type::INT)?;
        if self.is_always_within(node, size) {
            return Ok((self.as_index(node), Graph::FALSE));
        }
        let is_negative = self.is_negative(node);
        let is_negative = self.settle(is_negative);
        let (signed, length) = (self.cast(node, DType::I64), self.cast(size, DType::I64));
        let from_end = self.binary(Op::Add, signed, length);
        let counted = self.select(is_negative, from_end, signed);
        // Whatever is still negative is huge as an unsigned number, so one comparison tests both ends.
        let missed = self.modular(Op::Le, length, counted, DType::U64);
        let missed = self.settle(missed);
        if let (Graph::TRUE, Some(literal)) = (missed, self.graph().as_int(node).filter(|_| index.rank() == 0)) {
            let size = self.program.sample_int(size);
            return Err(self.error(Code::Index, format!("index {literal} is out of range for an axis of size {size}")));
        }
        if missed == Graph::FALSE && self.is_fixed(node) {
            let index = self.as_index(node);
            return Ok((if is_negative == Graph::TRUE { self.offset(Op::Add, size, index) } else { index }, missed));
        }
        let safe = self.replace(missed, 0, counted);
        let safe = self.cast(safe, DType::Index);
        Ok((if missed == Graph::TRUE { self.tainted_by(safe, node) } else { safe }, missed))
    }

    /// `index` moved to the nearest end of an axis of `size`, or around it, so that its lookup needs no check.
    pub fn confine(&mut self, index: &Array, size: Id, wraps: bool) -> Result<Array> {
        if !index.ty.dtype.is_int() || self.size_is(size, 0) {
            return Ok(index.clone());
        }
        let (node, length) = (self.convert(index, Type::INT)?, self.size_value(size).node);
        let most = self.classify(length).hi - 1;
        let confined = if wraps {
            self.divide(Division::Modulo, node, length, Goal::EXACT, Trap::DivisionByZero)
        } else {
            let (zero, last) = (self.integer_constant(0), self.plus(size, -1));
            let last = self.cast(last, DType::I64);
            self.assume(last, Interval::new(0, most));
            let lowered = self.extreme(Op::Min, node, last, Goal::EXACT);
            self.extreme(Op::Max, lowered, zero, Goal::EXACT)
        };
        Ok(index.with(self.assume_below(confined, size), index.ty))
    }

    fn is_always_within(&mut self, index: Id, size: Id) -> bool {
        if let Some(&limit) = self.limits.get(&index) {
            return self.holds(Op::Le, limit, size);
        }
        let interval = self.interval(index);
        interval.within(Interval::new(0, u32::MAX.into())) && !self.holds_int(Op::Le, size, interval.hi)
    }

    /// The positions along an axis, as integers.
    pub fn positions_as_integers(&mut self, position: Id, size: Id) -> Id {
        let most = self.classify(size).hi;
        let integer = self.cast(position, if most <= i32::MAX.into() { DType::I32 } else { DType::I64 });
        self.assume(integer, Interval::new(0, (most - 1).max(0)));
        self.assume_below(integer, size)
    }
}
