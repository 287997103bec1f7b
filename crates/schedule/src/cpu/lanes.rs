//! Lanes along the innermost axis. A group has some rows, or a stretch of one.

use miniptx_ir::{DType, Effects, Graph, Id, Ids, Interval, Kind, Op, Reduction, Storage, Symbol};

use super::transposes::Across;
use crate::emit::Point;
use crate::finish::Launch;
use crate::scheduler::Scheduler;
use crate::task::{Fold, Step, Task};

/// A task of fewer elements is over sooner than further vectors are compiled.
const FEW_ELEMENTS: i64 = 1 << 13;
/// Code for this many operations on each vector has enough that is independent, and would only outgrow the caches.
pub const LONG_BODY: i64 = 1 << 10;

/// The most elements in a group. Simple formulas wait for memory, so their operations understate how long they take.
const GROUP_ELEMENTS: i64 = 1 << 12;

const CACHE_LINE: i64 = 64;

/// How the positions of a task are cut up.
pub struct Blocking {
    pub strategy: &'static str,
    pub lanes: i64,
    /// The neighbours along axis 1 that are computed at once.
    pub height: i64,
    /// The rows and the columns of a group, unless they are to follow from the work.
    pub group: Option<(Id, Id)>,
    pub across: Option<Across>,
}

impl Scheduler<'_> {
    pub fn cpu_map(&mut self, task: &Task) {
        if task.shape.is_empty() {
            return self.loop_nest(task);
        }
        if !self.cpu_transposes(task) {
            let lanes = self.lanes_for(task);
            self.cpu_blocks(task, &Blocking { strategy: "lanes", lanes, height: 1, group: None, across: None });
        }
    }

    /// Several vectors at once hide the latency of a long chain of operations. Four registers for each value measure
    /// best, even if some spill.
    fn lanes_for(&mut self, task: &Task) -> i64 {
        let (vector, elements) = (self.vector_lanes(), self.product(&task.shape));
        let [reduces, loops] = [Kind::Reduce, Kind::Loop].map(|kind| self.contains(task.effect, kind));
        if !self.options.tile
            || self.weight(&[task.effect]) > LONG_BODY
            || (task.rank() > 1 && !self.decide_at_least(task.extent(0), 16 * vector))
            || !(reduces || self.decide_at_least(elements, FEW_ELEMENTS))
        {
            return vector;
        }
        if !loops && self.main_fold(task).is_some_and(|fold| self.joins_bytes(&fold)) {
            return 4 * vector;
        }
        // Lanes that leave a loop wait for the others, and a reduction brings several terms of its own, unless it is one chain.
        let is_busy =
            loops || reduces && self.main_fold(task).is_none_or(|fold| !fold.is_chained || fold.nodes.len() > 1);
        vector * if is_busy { 2 } else { 4 } / if !reduces && self.has_doubles(&[task.effect]) { 2 } else { 1 }
    }

    /// Whether the terms of `fold` can be joined as bytes, of which one register holds four vectors of lanes.
    pub(super) fn joins_bytes(&mut self, fold: &Fold) -> bool {
        let is_small = |&node: &Id| {
            let term = self.sources(node)[1];
            match self.reduction(node) {
                Reduction::Min | Reduction::Max => self.dtype(term) == DType::Bool || self.dtype(term).is_int(),
                Reduction::Sum => self.dtype(term).is_int() && self.bounds(term).within(Interval::new(0, 1)),
                _ => false,
            }
        };
        fold.nodes.iter().all(is_small) && self.fold_streams(fold).iter().all(|stream| stream.bytes == 1)
    }

    /// Whether `roots` compute values of 64 bits, which take twice the registers.
    pub(super) fn has_doubles(&self, roots: &[Id]) -> bool {
        self.computes(roots, |dtype| dtype.size() == 8 && dtype != DType::Index)
    }

    pub(super) fn computes(&self, roots: &[Id], is_sought: fn(DType) -> bool) -> bool {
        self.post_order(roots, |id| !self.is_invariant(id)).into_iter().any(|id| is_sought(self.dtype(id)))
    }

    /// How many elements into a cache line the caller's own result starts. The first group is that much shorter, so
    /// that all the others store whole lines, which can bypass the caches.
    fn skew(&mut self, task: &Task) -> Id {
        let streams = if task.rank() == 1 && self.options.tile { self.streams(&[task.effect]) } else { Vec::new() };
        let store = streams.iter().find(|stream| stream.is_store && self.step(stream, 0) == Step::Near(1));
        match store.map(|store| (self.program[store.buffer].storage, store.bytes)) {
            Some((Storage::Argument(position), bytes))
                if !self.contains(task.effect, Kind::Reduce) && self.decide_at_least(task.extent(0), FEW_ELEMENTS) =>
            {
                let address = self.intern(Op::Param(Symbol::Address(position)), DType::Index, &[]);
                let into_line = self.with_int(Op::And, address, CACHE_LINE - 1);
                // No group is shorter than one vector.
                let (elements, most) = (self.with_int(Op::Div, into_line, bytes), self.vector_lanes() - 1);
                self.with_int(Op::And, elements, most)
            }
            _ => Graph::ZERO,
        }
    }

    pub fn cpu_blocks(
        &mut self,
        task: &Task,
        &Blocking { strategy, lanes, height, group, across: ref turned }: &Blocking,
    ) {
        let width = task.extent(0);
        let mut outer: Vec<(u8, Id)> = task.axes().filter(|&(axis, _)| axis > 0).collect();
        if let Some((_, tiles)) = outer.last_mut() {
            *tiles = self.ceil_div_by(*tiles, height);
        }
        let rows = self.product(&outer.iter().map(|&(_, extent)| extent).collect::<Ids>());
        let (group_rows, group_columns) = group.unwrap_or_else(|| {
            let each = self.work(&[task.effect]);
            let vector_work = self.with_int(Op::Mul, each, lanes * height);
            let (vectors, in_row) = (self.per_group(vector_work), self.ceil_div_by(width, lanes));
            let vectors = self.with_int(Op::Min, vectors, GROUP_ELEMENTS / lanes);
            let rows = self.div(vectors, in_row);
            (self.with_int(Op::Max, rows, 1), self.with_int(Op::Mul, vectors, lanes))
        });
        let is_one_vector = self.as_int(width) == Some(lanes.into());
        let down = if outer.is_empty() { self.index(1) } else { self.ceil_div(rows, group_rows) };
        let skew = self.skew(task);
        let skewed_width = self.add(width, skew);
        let across = if is_one_vector { self.index(1) } else { self.ceil_div(skewed_width, group_columns) };
        let groups = self.mul(down, across);
        let group = self.group(groups);
        let (row_part, column_part) =
            if outer.is_empty() { (Graph::ZERO, group) } else { (self.div(group, across), self.rem(group, across)) };
        let (mut first, mut count) =
            if is_one_vector { (Graph::ZERO, width) } else { self.part(skewed_width, column_part, group_columns) };
        if skew != Graph::ZERO {
            let (start, end) = (self.max(first, skew), self.add(first, count));
            (first, count) = (self.sub(start, skew), self.sub(end, start));
        }

        let (last_start, mut effects) = (self.last_start(task, lanes), Effects::default());
        self.for_rows(&outer, row_part, group_rows, &mut effects, |this, row, effects| {
            let rows = match row.coordinates.last() {
                Some(tile) if height > 1 => Point::grid(
                    std::slice::from_ref(&row),
                    &this.overlapping_tile(1, task.extent(1), tile.index, height),
                ),
                _ => vec![row],
            };
            this.for_vectors(lanes, (first, count), last_start, effects, |this, column, effects| {
                let mut points = Point::grid(&rows, &[column]);
                if let Some(turned) = turned {
                    this.supply_across(task, turned, &mut points, effects);
                }
                this.run_task(task, &points, effects);
            });
        });
        let effect = effects.done(self);
        self.finish(std::slice::from_ref(task), Launch { strategy, lanes, groups, effect });
    }
}
