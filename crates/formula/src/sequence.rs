//! What can be looped over or unpacked: ranges, tuples, and the rows of an array.

use miniptx_ir::{DType, Graph, Id, Interval, Op};

use crate::build::{Array, Builder, Division, Goal, Subscript, Trap, holder};
use crate::diagnostic::{Code, Result};
use crate::types::Type;
use crate::value::{GroupKind, Value};

/// The most items that are spelled out one by one, from a range or an array.
pub(crate) const MAX_UNROLLED: i64 = 4096;

pub(crate) struct IntegerRange {
    start: Array,
    stop: Id,
    step: Array,
    pub count: Array,
}

/// Items that are computed from their position.
pub(crate) enum Counted {
    Range(IntegerRange),
    Rows(Array),
}

impl Builder {
    pub fn integer_range(&mut self, bounds: [Array; 3]) -> Result<IntegerRange> {
        let count = self.map(bounds.each_ref(), Type::INT, Type::INT, |builder, bounds| {
            let [start, stop, step] = bounds;
            bounds.into_iter().for_each(|bound| _ = builder.classify(bound));
            let count = if builder.graph().as_int(step) == Some(1) {
                builder.ring(Op::Sub, stop, start, Goal::EXACT)
            } else {
                let back = builder.ring(Op::Sub, start, stop, Goal::EXACT);
                let steps_back = builder.divide(Division::Floor, back, step, Goal::EXACT, Trap::ZeroStep);
                builder.negate(steps_back, Goal::EXACT)
            };
            let zero = builder.integer_constant(0);
            if builder.interval(count).lo >= 0 { count } else { builder.extreme(Op::Max, count, zero, Goal::EXACT) }
        })?;
        let [start, stop, step] = bounds;
        Ok(IntegerRange { start, stop: stop.node, step, count })
    }

    /// The item at `position`, which is less than the range's count.
    pub fn range_item(&mut self, range: &IntegerRange, position: &Array) -> Result<Array> {
        self.map([&range.start, &range.step, position], Type::INT, Type::INT, |builder, [start, step, position]| {
            let distances = Interval::apply(Op::Mul, builder.interval(position), builder.interval(step));
            let reached = Interval::apply(Op::Add, builder.interval(start), distances);
            let items = reached.clamp(builder.interval(start).hull(builder.interval(range.stop)));
            let dtype = holder(reached).unwrap_or(DType::I64);
            let distance = builder.modular(Op::Mul, position, step, dtype);
            let item = builder.modular(Op::Add, start, distance, dtype);
            // An element with a shorter range than its neighbours' may be taken past its stop.
            if builder.is_fixed(range.count.node) && items.fits(dtype) {
                builder.assume(item, items);
                if builder.interval(start).lo >= 0 && builder.interval(step).lo > 0 && builder.is_fixed(range.stop) {
                    let limit = builder.as_index(range.stop);
                    builder.assume_below(item, limit);
                }
            }
            item
        })
    }

    /// The items of a range or an array, and how many there are.
    pub fn counted(&mut self, value: &Value) -> Result<(Counted, Array)> {
        match (value, value.items_of(GroupKind::Range)) {
            (Value::Array(x), _) if x.rank() > 0 => Ok((Counted::Rows(x.clone()), self.size_value(x.shape[0]))),
            (_, Some([start, stop, step])) => {
                let bounds = [self.array(start)?, self.array(stop)?, self.array(step)?];
                let range = self.integer_range(bounds)?;
                let count = range.count.clone();
                Ok((Counted::Range(range), count))
            }
            _ => Err(self.expected("a range, a tuple or an array", value)),
        }
    }

    pub fn counted_item(&mut self, items: &Counted, position: Id) -> Result<Value> {
        let position = Array::scalar(position, Type::INT);
        Ok(Value::Array(match items {
            Counted::Range(range) => self.range_item(range, &position)?,
            Counted::Rows(x) => self.subscript(x, &[Subscript::Lookup(position)])?,
        }))
    }

    pub fn require_unrollable(&self, count: i64) -> Result<()> {
        if count <= MAX_UNROLLED {
            return Ok(());
        }
        let error = self.error(Code::TooLarge, format!("the items pass the limit of {MAX_UNROLLED} to write out"));
        Err(error.with_mend("loop over `range(len(x))` with a `for` statement, and index"))
    }

    /// Every item, which specializes the program for their number.
    pub fn unpack(&mut self, value: &Value) -> Result<Vec<Value>> {
        if let Some(items) = value.sequence() {
            return Ok(items.into());
        }
        let (items, count) = self.counted(value)?;
        let count = self.constant(&count.into(), "the number of items")?;
        self.require_unrollable(count)?;
        let item = |position: i64| {
            let position = self.integer_constant(position.into());
            self.counted_item(&items, position)
        };
        (0..count).map(item).collect()
    }

    pub fn slice_items(&mut self, items: &[Value], bounds: [Option<Id>; 3]) -> Result<Vec<Value>> {
        let size = self.index(items.len() as i64);
        let [start, step, length] = self.slice(size, bounds)?.map(|part| self.program.fix(part));
        Ok((0..length).map(|position| items[(start + position * step) as usize].clone()).collect())
    }

    /// `items[index]`, where each element may choose another item.
    pub fn pick(&mut self, items: &[Value], index: &Array) -> Result<Value> {
        let length = self.index(items.len() as i64);
        let (position, missed) = self.lookup(index, length)?;
        if let (Some(position), Graph::FALSE) = (self.graph().as_int(position), missed) {
            return Ok(items[position as usize].clone());
        }
        let Some((last, others)) = items.split_last() else {
            return Err(self.error(Code::Index, "the tuple is empty"));
        };
        let (mut picked, position) = (last.clone(), self.cast(position, DType::I32));
        for (number, item) in others.iter().enumerate().rev() {
            let is_this = index.with(self.with_int(Op::Eq, position, number as i128), Type::BOOL);
            picked = self.merge_values(&is_this, item, &picked)?;
        }
        let shapes: Vec<_> = picked.arrays().iter().map(|x| self.common_shape(&[x, index])).collect::<Result<_>>()?;
        let mut shapes = shapes.into_iter();
        Ok(picked.map_arrays(&mut |x| {
            let node = if others.is_empty() { self.tainted_by(x.node, position) } else { x.node };
            let node = self.check(node, missed, Trap::Index);
            Array { node, ty: x.ty, shape: shapes.next().unwrap_or_default() }
        }))
    }
}
