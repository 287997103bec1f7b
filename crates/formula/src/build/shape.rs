//! Sizes and shapes. They stay symbolic: each question about them is answered from the sample call, under a guard.

use miniptx_ir::{BufferId, DType, Graph, Id, Ids, Interval, MAX_RANK, Nest, Op};
use rustc_hash::FxHashMap;

use super::{Array, Builder, Crossing, Look};
use crate::diagnostic::{Code, Result};
use crate::types::Type;

/// No array has this many elements, and sums of a few such sizes still fit an `Index`.
const MAX_SIZE: i128 = 1 << 60;

/// The positions of equal shapes, in the order of their first appearance.
pub(crate) fn group_by_shape<'a>(shapes: impl IntoIterator<Item = &'a Ids>) -> Vec<Vec<usize>> {
    let (mut groups, mut numbers) = (Vec::<Vec<usize>>::new(), FxHashMap::default());
    for (position, shape) in shapes.into_iter().enumerate() {
        let number = *numbers.entry(shape).or_insert(groups.len());
        groups.resize_with(groups.len().max(number + 1), Vec::new);
        groups[number].push(position);
    }
    groups
}

impl Builder {
    pub fn index(&mut self, value: i64) -> Id {
        self.program.graph.index(value)
    }

    pub fn size_is(&self, size: Id, value: i128) -> bool {
        self.graph().as_int(size) == Some(value)
    }

    pub fn is_empty(&self, shape: &[Id]) -> bool {
        shape.iter().any(|&size| self.size_is(size, 0))
    }

    /// An `Index` as a node plus a constant.
    fn split(&self, x: Id) -> (Option<Id>, i64) {
        let constant = |x| self.graph().as_int(x).map(|value| value as i64);
        match (constant(x), self.graph().matches(x, Op::Add)) {
            (Some(value), _) => (None, value),
            (_, Some([base, offset])) if let Some(offset) = constant(offset) => (Some(base), offset),
            _ => (Some(x), 0),
        }
    }

    /// `Add` or `Sub` of `Index` nodes, with constants gathered so that `n - 1 - 1` is the same node as `n - 2`.
    pub fn offset(&mut self, op: Op, a: Id, b: Id) -> Id {
        let ((a, of_a), (b, of_b)) = (self.split(a), self.split(b));
        let zero = self.index(0);
        let (a, b) = (a.unwrap_or(zero), b.unwrap_or(zero));
        let base = if op == Op::Sub && a == b { zero } else { self.binary(op, a, b) };
        let constant = if op == Op::Sub { of_a.wrapping_sub(of_b) } else { of_a.wrapping_add(of_b) };
        self.with_int(Op::Add, base, constant.into())
    }

    pub fn plus(&mut self, a: Id, b: i64) -> Id {
        let b = self.index(b);
        self.offset(Op::Add, a, b)
    }

    /// Whether a comparison of fixed values holds, now and under a guard.
    pub fn holds(&mut self, comparison: Op, a: Id, b: Id) -> bool {
        if a == b && !self.dtype(a).is_float() {
            return matches!(comparison, Op::Eq | Op::Le);
        }
        let condition = self.binary(comparison, a, b);
        self.program.decide(condition)
    }

    pub fn holds_int(&mut self, comparison: Op, a: Id, b: i128) -> bool {
        let b = self.int(self.dtype(a), b);
        self.holds(comparison, a, b)
    }

    /// A size as the weak integer that formulas see.
    pub fn size_value(&mut self, size: Id) -> Array {
        self.uses_shapes = true;
        Array::scalar(self.cast(size, DType::I64), Type::INT)
    }

    /// An integer that is within `Index`'s range, as an `Index`.
    pub fn as_index(&mut self, x: Id) -> Id {
        match self.graph().matches(x, Op::Cast) {
            Some([size]) if self.dtype(size) == DType::Index && self.interval(size).fits(self.dtype(x)) => size,
            _ => self.cast(x, DType::Index),
        }
    }

    /// Requires one number that is known before the data is.
    pub fn require_fixed(&self, x: &Array, what: &str) -> Result<()> {
        if x.rank() == 0 && self.is_fixed(x.node) {
            return Ok(());
        }
        let error = self.error(Code::NotConstant, format!("{what} must be known before the data is"));
        Err(error.with_mend("use a literal, a size such as `x.shape[0]`, or a Python `int` passed in"))
    }

    /// A fixed integer as an `Index`, cut off far beyond every size.
    pub fn fixed_index(&mut self, x: &Array, what: &str) -> Result<Id> {
        if x.ty.is_float() {
            let error = self.error(Code::Type, format!("{what} must be an integer, not {}", x.ty));
            return Err(error.with_mend("divide with `//`, or cast with `int(...)`"));
        }
        self.require_fixed(x, what)?;
        let rounded = self.cast(x.node, DType::F64);
        let beyond = match self.dtype(x.node).is_float() {
            true => Graph::TRUE,
            false => self.outside(x.node, Interval::new(-MAX_SIZE, MAX_SIZE)),
        };
        if !self.program.decide(beyond) {
            const MOST_STEPS: u32 = 6;
            return Ok(self.size_arithmetic(x.node, MOST_STEPS));
        }
        let end = if self.holds_int(Op::Lt, rounded, 0) { -MAX_SIZE } else { MAX_SIZE };
        Ok(self.int(DType::Index, end))
    }

    /// [`Builder::as_index`], with the last `steps` of arithmetic on sizes done as `Index`. The algebra then knows, say,
    /// that `3*n` is a multiple of `n`. It trusts that no `Index` wraps, so a guard sees to that.
    fn size_arithmetic(&mut self, x: Id, steps: u32) -> Id {
        let is_wide = |id| matches!(self.dtype(id), DType::I64 | DType::U64);
        match (self.graph().op(x), self.graph().sources(x)) {
            _ if steps == 0 || !is_wide(x) => {}
            (Op::Cast, &[source]) if is_wide(source) => return self.size_arithmetic(source, steps - 1),
            (op @ (Op::Add | Op::Sub | Op::Mul), &[a, b]) => {
                let operands = [a, b].map(|operand| self.size_arithmetic(operand, steps - 1));
                let [a, b] = operands.map(|operand| self.cast(operand, DType::F64));
                let estimate = self.binary(op, a, b);
                let estimate = self.unary(Op::Abs, estimate);
                if self.holds_int(Op::Lt, estimate, MAX_SIZE) {
                    return self.binary(op, operands[0], operands[1]);
                }
            }
            _ => {}
        }
        self.as_index(x)
    }

    /// A computed length in the form that shapes hold.
    pub fn settled(&mut self, size: Id) -> Result<Id> {
        if self.holds_int(Op::Lt, size, 0) {
            let length = self.program.sample_int(size);
            return Err(self.error(Code::Shape, format!("a shape cannot have the negative size {length}")));
        }
        self.element_count(&[size])?;
        Ok(self.program.settle_size(size))
    }

    pub fn element_count(&mut self, shape: &[Id]) -> Result<Id> {
        self.uses_shapes = true;
        if self.is_empty(shape) {
            return Ok(self.index(0));
        }
        let [count, estimate] = [DType::Index, DType::F64].map(|dtype| {
            let sizes: Ids = shape.iter().map(|&size| self.cast(size, dtype)).collect();
            sizes.into_iter().reduce(|a, b| self.binary(Op::Mul, a, b)).unwrap_or_else(|| self.int(dtype, 1))
        });
        if !self.holds_int(Op::Lt, estimate, MAX_SIZE) {
            return Err(self.error(Code::Shape, "this shape passes the limit of 2**60 elements"));
        }
        Ok(count)
    }

    pub fn require_rank(&self, rank: usize) -> Result<()> {
        match rank {
            ..=MAX_RANK => Ok(()),
            _ => Err(self.error(Code::Rank, format!("rank {rank} passes the limit of {MAX_RANK} axes"))),
        }
    }

    /// The shape as the sample call has it, in Python's spelling.
    pub fn describe(&mut self, shape: &[Id]) -> String {
        let sizes: Vec<String> = shape.iter().map(|&size| self.program.sample_int(size).to_string()).collect();
        format!("({}{})", sizes.join(", "), if sizes.len() == 1 { "," } else { "" })
    }

    pub fn broadcast(&mut self, a: &[Id], b: &[Id]) -> Option<Ids> {
        let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
        let mut shape = Ids::from(long);
        for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
            if self.size_is(*size, 1) {
                *size = other;
            } else if !self.size_is(other, 1) && !self.holds(Op::Eq, *size, other) {
                return None;
            }
        }
        Some(shape)
    }

    /// Whether `from` broadcasts to `to` without making it larger.
    pub fn stretches_to(&mut self, from: &[Id], to: &[Id]) -> bool {
        self.broadcast(to, from).is_some_and(|shape| shape[..] == *to)
    }

    pub fn joint_shape(&mut self, a: &[Id], b: &[Id]) -> Result<Ids> {
        self.broadcast(a, b).ok_or_else(|| {
            let (a, b) = (self.describe(a), self.describe(b));
            self.error(Code::Shape, format!("the shapes {a} and {b} do not broadcast together"))
                .with_mend("sizes are matched from the last axis: `x[:, None]` adds one, and `keepdims=True` keeps one")
        })
    }

    pub fn common_shape(&mut self, operands: &[&Array]) -> Result<Ids> {
        operands.iter().try_fold(Ids::new(), |shape, x| self.joint_shape(&shape, &x.shape))
    }

    /// The position of a NumPy axis number, which may count from the end.
    pub fn axis_position(&self, axis: i64, rank: usize) -> Result<usize> {
        let position = if axis < 0 { axis + rank as i64 } else { axis };
        usize::try_from(position)
            .ok()
            .filter(|&position| position < rank)
            .ok_or_else(|| self.error(Code::Axis, format!("there is no axis {axis} in an array of rank {rank}")))
    }

    /// The indices that visit every element of `shape`.
    pub fn positions(&mut self, shape: &[Id]) -> Result<Ids> {
        self.require_rank(shape.len())?;
        self.uses_shapes = true;
        Ok(self.program.graph.position(shape))
    }

    /// The array of `shape` whose elements are those of `x` at `indices`, which are in range.
    pub fn at(&mut self, x: &Array, indices: &[Id], shape: Ids) -> Array {
        self.note_crossing(x, Look::Measures);
        if self.is_empty(&shape) || self.is_empty(&x.shape) {
            return Array { node: self.int(self.dtype(x.node), 0), ty: x.ty, shape };
        }
        let (zero, free) = (self.index(0), self.graph().free_axes(x.node));
        let (mut sources, mut unused, mut stays) = (Ids::from([x.node]), Ids::new(), true);
        for (axis, &index) in (0..).zip(indices.iter().rev()) {
            sources.push(if free.has(axis) { index } else { zero });
            unused.extend((!free.has(axis)).then_some(index));
            // The scheduler reads extents off the axes, so a shorter axis is a move too.
            let extent = x.shape[x.rank() - 1 - usize::from(axis)];
            stays &= !free.has(axis) || self.graph().matches(index, Op::Axis(axis)) == Some([extent]);
        }
        let mut node = x.node;
        if !stays {
            self.note_crossing(x, Look::Moves);
            node = self.node(Op::At, self.dtype(node), &sources);
            self.limits.extend(self.limits.get(&x.node).map(|&limit| (node, limit)));
        }
        Array { node: unused.into_iter().fold(node, |node, index| self.tainted_by(node, index)), ty: x.ty, shape }
    }

    pub fn note_crossing(&mut self, operand: &Array, look: Look) {
        self.uses_shapes = true;
        if !self.graph().free_loops(operand.node).is_empty() {
            self.crossings.push(Crossing { span: self.place(), operand: operand.clone(), look });
        }
    }

    /// The buffer of the argument at `position`, if that is an array.
    pub fn argument(&mut self, name: &str, position: u32) -> Result<Option<BufferId>> {
        self.require_rank(self.program.sample.call.array(position).map_or(0, |array| array.shape.len()))?;
        Ok(self.program.add_argument(name, position))
    }

    /// Each element of `buffer`.
    pub fn read(&mut self, buffer: BufferId) -> Id {
        let (dtype, shape) = (self.program[buffer].dtype, self.program[buffer].shape.clone());
        let position = self.program.graph.position(&shape);
        self.program.graph.read(buffer, dtype, &position)
    }

    /// Nests that fill each buffer with its value, one for each shape.
    pub fn write(&mut self, stores: &[(BufferId, Id)]) -> Vec<Nest> {
        let groups = group_by_shape(stores.iter().map(|&(buffer, _)| &self.program[buffer].shape));
        let nest = |group: Vec<usize>| {
            let shape = self.program[stores[group[0]].0].shape.clone();
            let graph = &mut self.program.graph;
            let position = graph.position(&shape);
            let store = |&k: &usize| graph.store(stores[k].0, Graph::START, Graph::TRUE, stores[k].1, &position);
            let effects: Ids = group.iter().map(store).collect();
            Nest { shape, effect: graph.seq(&effects) }
        };
        groups.into_iter().map(nest).collect()
    }
}
