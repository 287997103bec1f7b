//! Rearranging arrays. Nothing is copied: each movement is arithmetic on indices.

use miniptx_ir::{Id, Ids, Op};

use super::{Array, Builder, Division, Goal, Subscript, Trap};
use crate::diagnostic::{Code, Result};
use crate::types::Type;

/// What lies beyond the ends of a padded axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum PadMode {
    Constant,
    Edge,
    Wrap,
    Reflect,
    Symmetric,
}

impl Builder {
    /// Axis `k` of the result is axis `order[k]` of `x`, or a new one of length 1. Any left out has length 1.
    pub fn rearrange(&mut self, x: &Array, order: impl IntoIterator<Item = Option<usize>>) -> Result<Array> {
        let order: Vec<Option<usize>> = order.into_iter().collect();
        let (zero, one) = (self.index(0), self.index(1));
        let shape: Ids = order.iter().map(|from| from.map_or(one, |axis| x.shape[axis])).collect();
        let mut indices = Ids::from_elem(zero, x.rank());
        for (from, position) in order.into_iter().zip(self.positions(&shape)?) {
            if let Some(axis) = from {
                indices[axis] = position;
            }
        }
        Ok(self.at(x, &indices, shape))
    }

    pub fn insert_axes(&mut self, x: &Array, before: usize, count: usize) -> Result<Array> {
        let (front, back) = ((0..before).map(Some), (before..x.rank()).map(Some));
        self.rearrange(x, front.chain(std::iter::repeat_n(None, count)).chain(back))
    }

    /// Drops `axes`, which have length 1.
    pub fn remove_axes(&mut self, x: &Array, axes: &[usize]) -> Result<Array> {
        self.rearrange(x, (0..x.rank()).filter(|axis| !axes.contains(axis)).map(Some))
    }

    /// `x` with `item` as the subscript of `axis`.
    pub fn subscript_axis(&mut self, x: &Array, axis: usize, item: Subscript) -> Result<Array> {
        self.subscript(x, &[vec![Subscript::ALL; axis], vec![item]].concat())
    }

    /// Each run of `width` neighbours along `axis`, on a new last axis.
    pub fn windows(&mut self, x: &Array, axis: usize, width: Id) -> Result<Array> {
        if !self.holds(Op::Le, width, x.shape[axis]) {
            let (window, shape) = (self.program.sample_int(width), self.describe(&x.shape));
            return Err(self.error(Code::Shape, format!("a window of {window} is longer than axis {axis} of {shape}")));
        }
        let mut shape = x.shape.clone();
        let spare = self.offset(Op::Sub, shape[axis], width);
        let count = self.plus(spare, 1);
        shape[axis] = self.settled(count)?;
        shape.push(width);
        let mut indices = self.positions(&shape)?;
        indices[axis] = self.binary(Op::Add, indices[axis], indices[x.rank()]);
        Ok(self.at(x, &indices[..x.rank()], shape))
    }

    pub fn flatten(&mut self, x: &Array) -> Result<Array> {
        let count = self.element_count(&x.shape)?;
        let count = self.program.settle_size(count);
        self.reshape(x, Ids::from([count]))
    }

    /// `shape` has as many elements as `x`.
    pub fn reshape(&mut self, x: &Array, shape: Ids) -> Result<Array> {
        let position = self.positions(&shape)?;
        let mut indices = Ids::from_elem(self.index(0), x.rank());
        if self.is_empty(&shape) {
            return Ok(self.at(x, &indices, shape));
        }
        let long_axes = |shape: &[Id]| (0..shape.len()).filter(|&k| !self.size_is(shape[k], 1)).collect::<Vec<_>>();
        let (old, new) = (long_axes(&x.shape), long_axes(&shape));
        let pick = |from: &[Id], axes: &[usize]| axes.iter().map(|&k| from[k]).collect::<Ids>();
        let (mut old, mut new) = (&old[..], &new[..]);
        while !old.is_empty() {
            let [from, to] = self.matching_runs([&pick(&x.shape, old), &pick(&shape, new)]);
            let (from, to) = (old.split_off(..from).unwrap_or_default(), new.split_off(..to).unwrap_or_default());
            let offset = self.program.graph.ravel(&pick(&position, to), &pick(&shape, to));
            for (&axis, index) in from.iter().zip(self.program.graph.unravel(offset, &pick(&x.shape, from))) {
                indices[axis] = index;
            }
        }
        Ok(self.at(x, &indices, shape))
    }

    /// The fewest leading axes of two shapes that have as many elements as each other. A reshape moves nothing out of
    /// such a run, so each is divided up on its own, and an axis that keeps its size not at all.
    fn matching_runs(&mut self, shapes: [&[Id]; 2]) -> [usize; 2] {
        let mut lengths = [1, 1];
        while (0..2).all(|side| lengths[side] < shapes[side].len()) {
            let counts = [0, 1].map(|side| self.program.graph.product(&shapes[side][..lengths[side]]));
            let [old, new] = counts.map(|count| self.program.sample_int(count));
            if old == new && self.holds(Op::Eq, counts[0], counts[1]) {
                return lengths;
            }
            lengths[usize::from(new < old)] += 1;
        }
        shapes.map(<[Id]>::len)
    }

    /// `x` with `axis` made `length` long, and `source` saying which element each position along it shows.
    fn remap(&mut self, x: &Array, axis: usize, length: Id, source: impl FnOnce(&mut Self, Id) -> Id) -> Result<Array> {
        let mut shape = x.shape.clone();
        shape[axis] = length;
        let mut indices = self.positions(&shape)?;
        indices[axis] = source(self, indices[axis]);
        Ok(self.at(x, &indices, shape))
    }

    /// `index`, which is less than one `size` out of range, brought back from the other end.
    fn wrap_once(&mut self, index: Id, size: Id, below: bool, above: bool) -> Id {
        let mut wrapped = index;
        if below {
            let (is_below, from_end) = (self.with_int(Op::Lt, index, 0), self.binary(Op::Add, index, size));
            wrapped = self.select(is_below, from_end, wrapped);
        }
        if above {
            let (is_above, from_start) = (self.binary(Op::Le, size, index), self.binary(Op::Sub, index, size));
            wrapped = self.select(is_above, from_start, wrapped);
        }
        wrapped
    }

    pub fn roll(&mut self, x: &Array, axis: usize, shift: &Array) -> Result<Array> {
        if shift.rank() > 0 || shift.ty.is_float() {
            return Err(self.error(Code::Type, "the shift of `roll` must be one integer"));
        }
        let size = x.shape[axis];
        if self.is_empty(&x.shape) {
            return Ok(x.clone());
        }
        // A short literal shift keeps its offset in plain sight.
        let shift = self.convert(shift, Type::INT)?;
        let literal = self.graph().as_int(shift).filter(|shift| shift.abs() <= i32::MAX.into());
        if let Some(shift) = literal.filter(|shift| !self.holds_int(Op::Lt, size, shift.abs())) {
            return self.remap(x, axis, size, |builder, position| {
                let index = builder.plus(position, -shift as i64);
                builder.wrap_once(index, size, shift > 0, shift < 0)
            });
        }
        let length = self.size_value(size).node;
        let shift = self.divide(Division::Modulo, shift, length, Goal::EXACT, Trap::DivisionByZero);
        let shift = self.as_index(shift);
        self.remap(x, axis, size, |builder, position| {
            let index = builder.binary(Op::Sub, position, shift);
            builder.wrap_once(index, size, true, false)
        })
    }

    /// Pads one axis with copies of its own elements. `widths` are fixed and not negative.
    pub fn pad_with_elements(&mut self, x: &Array, axis: usize, widths: [Id; 2], mode: PadMode) -> Result<Array> {
        let size = x.shape[axis];
        let [before, after] = widths.map(|width| !self.holds_int(Op::Eq, width, 0));
        if !before && !after {
            return Ok(x.clone());
        }
        if self.size_is(size, 0) {
            return Err(self.error(Code::Shape, "an axis of an empty shape can be padded only with a constant"));
        }
        let length = widths.into_iter().fold(size, |length, width| self.offset(Op::Add, length, width));
        let (length, last) = (self.settled(length)?, self.plus(size, -1));
        let is_short = mode == PadMode::Edge || widths.into_iter().all(|width| self.holds(Op::Le, width, last));
        self.remap(x, axis, length, |builder, position| {
            let index = builder.offset(Op::Sub, position, widths[0]);
            let period = match mode {
                _ if builder.size_is(size, 1) => return builder.index(0),
                PadMode::Edge | PadMode::Constant => return builder.clamp_index(index, last, before, after),
                PadMode::Wrap if is_short => return builder.wrap_once(index, size, before, after),
                PadMode::Wrap => size,
                PadMode::Reflect => builder.offset(Op::Add, last, last),
                PadMode::Symmetric => builder.offset(Op::Add, size, size),
            };
            let near = if is_short { index } else { builder.binary(Op::Rem, index, period) };
            if mode == PadMode::Wrap {
                return builder.wrap_once(near, size, true, false);
            }
            // Mirror once at the start and once at the end. A symmetric mirror stands between two elements.
            let start_mirror = builder.index(-i64::from(mode == PadMode::Symmetric));
            let mirrored = builder.binary(Op::Sub, start_mirror, near);
            let forward = builder.binary(Op::Max, near, mirrored);
            let end_mirror = builder.offset(Op::Add, period, start_mirror);
            let mirrored = builder.binary(Op::Sub, end_mirror, forward);
            builder.binary(Op::Min, forward, mirrored)
        })
    }

    fn clamp_index(&mut self, index: Id, last: Id, below: bool, above: bool) -> Id {
        let index = if below { self.with_int(Op::Max, index, 0) } else { index };
        if above { self.binary(Op::Min, index, last) } else { index }
    }

    /// Joins at least one array along `axis`.
    pub fn concatenate(&mut self, parts: &[Array], axis: usize) -> Result<Array> {
        let first = &parts[0];
        let (mut length, mut starts) = (self.index(0), Vec::new());
        for part in parts {
            let mut other_axes = (0..first.rank()).filter(|&other| other != axis);
            if part.rank() != first.rank() || !other_axes.all(|k| self.holds(Op::Eq, part.shape[k], first.shape[k])) {
                let (a, b) = (self.describe(&first.shape), self.describe(&part.shape));
                return Err(
                    self.error(Code::Shape, format!("the shapes {a} and {b} cannot be joined along axis {axis}"))
                );
            }
            starts.push(length);
            length = self.offset(Op::Add, length, part.shape[axis]);
            length = self.settled(length)?;
        }
        let ty = parts.iter().fold(first.ty, |ty, part| ty.promote(part.ty));
        let mut shape = first.shape.clone();
        shape[axis] = length;
        let position = self.positions(&shape)?[axis];
        let parts: Vec<_> = parts.iter().zip(starts).filter(|(part, _)| !self.size_is(part.shape[axis], 0)).collect();
        let mut placed = Vec::new();
        for (number, &(part, start)) in parts.iter().enumerate() {
            let (size, part) = (part.shape[axis], part.with(self.convert(part, ty)?, ty));
            let part = self.remap(&part, axis, length, |builder, position| {
                let (index, last) = (builder.offset(Op::Sub, position, start), builder.plus(size, -1));
                builder.clamp_index(index, last, number > 0, number + 1 < parts.len())
            })?;
            placed.push((part, start));
        }
        let node = if placed.is_empty() { self.int(ty.dtype, 0) } else { self.part_at(position, &placed)?.node };
        Ok(Array { node, ty: Type::strong(ty.dtype), shape })
    }

    /// The last of `parts` whose start is not past `position`. Halving finds it in few steps where choices are branches.
    fn part_at(&mut self, position: Id, parts: &[(Array, Id)]) -> Result<Array> {
        let (earlier, later) = parts.split_at(parts.len() / 2);
        if earlier.is_empty() {
            return Ok(later[0].0.clone());
        }
        let is_earlier = Array::scalar(self.binary(Op::Lt, position, later[0].1), Type::BOOL);
        let (earlier, later) = (self.part_at(position, earlier)?, self.part_at(position, later)?);
        self.choose(&is_earlier, &earlier, &later)
    }

    /// Joins at least one array along a new `axis`. Plain numbers stretch to the arrays' shape.
    pub fn stack(&mut self, parts: &[Array], axis: i64) -> Result<Array> {
        let shape = parts.iter().find(|part| !part.ty.weak || part.rank() > 0).unwrap_or(&parts[0]).shape.clone();
        let axis = self.axis_position(axis, shape.len() + 1)?;
        let mut layers = Vec::with_capacity(parts.len());
        for part in parts {
            let stretched = Array { shape: shape.clone(), ..part.clone() };
            let part = if part.ty.weak && part.rank() == 0 { &stretched } else { part };
            if part.rank() != shape.len() || !(0..shape.len()).all(|k| self.holds(Op::Eq, part.shape[k], shape[k])) {
                let (a, b) = (self.describe(&shape), self.describe(&part.shape));
                return Err(
                    self.error(Code::Shape, format!("the shapes {a} and {b} differ, so they cannot be stacked"))
                );
            }
            layers.push(self.insert_axes(part, axis, 1)?);
        }
        self.concatenate(&layers, axis)
    }
}
