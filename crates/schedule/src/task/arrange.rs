//! Putting a task's axes in the order of memory, and making them as few and as long as they can be.

use miniptx_ir::{Axes, DType, Graph, Id, Ids, Kind, Op, SHORT_AXIS, Target};

use super::Task;
use crate::scheduler::Scheduler;
use crate::substitute::{Image, Images};

/// The most instructions that unrolling a short axis may make.
const UNROLL_BUDGET: i64 = 1024;
/// A CPU's vectors would never be full along an axis this short, and so always need masks.
const TOO_SHORT_FOR_VECTORS: i64 = 7;

impl Scheduler<'_> {
    /// `task` with no axis of length 1, neighbours in memory innermost, and no reduction that binds one of its axes.
    pub fn arrange(&mut self, mut task: Task) -> Task {
        while let Some((axis, inner)) = self.axis_to_unravel(&task) {
            task = self.unravel_axis(&task, axis, inner);
        }
        let axes: Vec<u8> =
            task.axes().filter(|&(_, extent)| self.as_int(extent) != Some(1)).map(|(axis, _)| axis).collect();
        let order: Vec<u8> =
            self.memory_order(&[task.effect], &axes).into_iter().map(|position| axes[position]).collect();
        let mut task = self.reorder(&task, &order, &[]);
        for inner in (0..task.rank().saturating_sub(1)).rev() {
            if self.can_merge(&task, inner) {
                task = self.merge(&task, inner);
            }
        }
        while let Some((axis, length)) =
            (0..task.rank()).find_map(|axis| Some((axis, self.length_to_unroll(&task, axis)?)))
        {
            task = self.unroll(&task, axis, length);
        }
        task
    }

    /// `task` with the axes of `order` alone, from the outermost. The others are `fixed`, or else 0.
    pub fn reorder(&mut self, task: &Task, order: &[u8], fixed: &[(u8, Image)]) -> Task {
        let zero = Image::Position(self.index(0));
        let mut images: Images = fixed.into();
        images.extend(order.iter().rev().zip(0..).map(|(&axis, number)| (axis, Image::Axis(number))));
        images.extend((0..task.rank()).filter(|axis| !order.contains(axis)).map(|axis| (axis, zero)));
        let mut effect = [task.effect];
        self.substitute_all(&mut effect, &images, order.len() as u8);
        Task { shape: order.iter().map(|&axis| task.extent(axis)).collect(), effect: effect[0] }
    }

    /// An axis that a reshape has made of two, and the length of the inner one. Along those two a CPU needs no
    /// division, and sees how each array runs.
    fn axis_to_unravel(&mut self, task: &Task) -> Option<(u8, Id)> {
        const MOST_AXES: u8 = 6;
        if !self.is_tuned()
            || self.is_tuned_for_gpu()
            || task.rank() >= MOST_AXES
            || self.contains(task.effect, Kind::Reduce)
        {
            return None;
        }
        let divisions =
            self.post_order(&[task.effect], |id| self.contains(id, Kind::Div) || self.contains(id, Kind::Rem));
        divisions.into_iter().find_map(|id| {
            let [position, inner] = self.matches(id, Op::Div).or(self.matches(id, Op::Rem))?;
            let Op::Axis(axis) = self.op(position) else { return None };
            self.outer_extent(task, axis, inner).map(|_| (axis, inner))
        })
    }

    /// How many times the positive `inner` goes into the extent of `axis`, if it plainly does.
    fn outer_extent(&mut self, task: &Task, axis: u8, inner: Id) -> Option<Id> {
        let is_size = self.is_invariant(inner) && self.bounds(inner).lo > 1;
        let [whole, inner] = [task.extent(axis), inner].map(|id| self.algebra.polynomial(&mut self.program.graph, id));
        let outer = whole.divide_exactly(&inner).filter(|_| is_size)?;
        Some(self.algebra.node(&mut self.program.graph, &outer))
    }

    fn unravel_axis(&mut self, task: &Task, axis: u8, inner: Id) -> Task {
        let outer = self.outer_extent(task, axis, inner).expect("the axis was chosen for that");
        let (row, column) = (self.axis(axis + 1, outer), self.axis(axis, inner));
        let first = self.mul(row, inner);
        let mut images: Images = (axis + 1..task.rank()).map(|other| (other, Image::Axis(other + 1))).collect();
        images.push((axis, Image::Position(self.add(first, column))));
        let (mut shape, place) = (task.shape.clone(), usize::from(task.rank() - 1 - axis));
        shape[place] = inner;
        shape.insert(place, outer);
        Task { shape, effect: self.substitute(task.effect, &images) }
    }

    /// Whether every position in the task depends on `inner` and the axis outside it only through their flat offset.
    fn can_merge(&mut self, task: &Task, inner: u8) -> bool {
        let length = self.algebra.polynomial(&mut self.program.graph, task.extent(inner));
        let varies = |graph: &Graph, id| graph.free_axes(id).has(inner) || graph.free_axes(id).has(inner + 1);
        let is_linear = |graph: &Graph, id| {
            graph.dtype(id) == DType::Index && matches!(graph.op(id), Op::Add | Op::Sub | Op::Mul | Op::Neg)
        };
        let users = self.post_order(&[task.effect], |id| varies(self, id));
        let positions = users.into_iter().filter(|&id| !is_linear(self, id)).flat_map(|id| self.sources(id));
        let positions: Vec<Id> =
            positions.copied().filter(|&id| self.dtype(id) == DType::Index && varies(self, id)).collect();
        positions.into_iter().all(|position| {
            let (mut along_inner, mut along_outer) = Default::default();
            for (variables, coefficient) in self.algebra.polynomial(&mut self.program.graph, position).by_variable(self)
            {
                let is_axis = |axis| variables.iter().any(|&variable| self.op(variable) == Op::Axis(axis));
                match (is_axis(inner), is_axis(inner + 1)) {
                    (false, false) => {}
                    _ if variables.len() > 1 => return false,
                    (true, _) => along_inner = &along_inner + &coefficient,
                    _ => along_outer = &along_outer + &coefficient,
                }
            }
            &along_inner * &length == along_outer
        })
    }

    fn merge(&mut self, task: &Task, inner: u8) -> Task {
        let mut longer = task.clone();
        let extent = self.mul(task.extent(inner + 1), task.extent(inner));
        longer.shape[usize::from(task.rank() - 1 - inner)] = extent;
        let order: Vec<u8> = task.axes().map(|(axis, _)| axis).filter(|&axis| axis != inner + 1).collect();
        let position = Image::Position(self.axis(inner, extent));
        self.reorder(&longer, &order, &[(inner, position)])
    }

    /// The length of `axis`, if it is short and better written out: its elements then share one loop, and all that
    /// they have in common.
    fn length_to_unroll(&self, task: &Task, axis: u8) -> Option<i64> {
        let length = self.as_int(task.extent(axis)).filter(|&length| length <= SHORT_AXIS.into())? as i64;
        let is_better = match self.options.target {
            Target::C | Target::Interpreter => false,
            _ if self.options.plain => false,
            _ if axis == 0 && self.contains(task.effect, Kind::Reduce) => true,
            _ if task.rank() < 2 => false,
            Target::Cpu { .. } if axis == 0 && length <= TOO_SHORT_FOR_VECTORS => true,
            _ => self.repeats_work_along(task, axis) || self.repeats_terms_along(task, axis),
        };
        (is_better && length * self.weight(&[task.effect]) <= UNROLL_BUDGET).then_some(length)
    }

    fn repeats_work_along(&self, task: &Task, axis: u8) -> bool {
        const WORTH_SHARING: i64 = 12;
        let varying = self.post_order(&[task.effect], |id| self.free_axes(id).has(axis));
        let operands = varying.into_iter().flat_map(|id| self.sources(id)).copied();
        self.weight(&operands.filter(|&id| !self.free_axes(id).has(axis)).collect::<Vec<_>>()) >= WORTH_SHARING
    }

    /// Whether each position along `axis` reduces over the same large array, as the rows of a flat matrix product do.
    fn repeats_terms_along(&self, task: &Task, axis: u8) -> bool {
        let loads = self.main_fold(task).map_or_else(Vec::new, |fold| self.loads(&self.fold_operands(&fold)));
        let others = task.all_axes().without(Axes::only(axis));
        loads
            .into_iter()
            .map(|load| self.free_axes(load))
            .any(|axes| !axes.has(axis) && others.without(axes).is_empty())
    }

    fn unroll(&mut self, task: &Task, axis: u8, length: i64) -> Task {
        let order: Vec<u8> = (0..task.rank()).rev().filter(|&other| other != axis).collect();
        let copy = |position| {
            let position = Image::Position(self.index(position));
            self.reorder(task, &order, &[(axis, position)]).effect
        };
        let copies: Ids = (0..length).map(copy).collect();
        Task { shape: order.iter().map(|&axis| task.extent(axis)).collect(), effect: self.seq(&copies) }
    }
}
