//! Evaluating a task at the positions that one lane is responsible for. Every strategy is built on this.
//!
//! All of a lane's points are evaluated together. Interning then shares what they have in common, and their reductions
//! run in one loop, which is all that register tiling takes.

mod combine;
mod fold;
mod rows;
mod tree;

use miniptx_ir::{Axes, BufferId, DType, Effects, Graph, Id, Ids, Kind, Kinds, Op, Storage, Target};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

pub use combine::{Partial, SharedPart};
pub use fold::{Direct, Feed, Team};
pub use rows::AlongRow;

use crate::scheduler::Scheduler;
use crate::task::Task;

/// The most loads that are issued ahead of all arithmetic.
const MAX_EARLY_LOADS: usize = 64;

/// Where a point is along one axis.
#[derive(Clone, Copy, Debug)]
pub struct Coordinate {
    pub axis: u8,
    pub index: Id,
    /// Whether the index is within the axis.
    pub exists: Id,
    /// Whether it exists and no other point stores there.
    pub is_own: Id,
}

impl Coordinate {
    pub fn new(axis: u8, index: Id, exists: Id) -> Coordinate {
        Coordinate { axis, index, exists, is_own: exists }
    }
}

/// One position of a task.
#[derive(Clone, Debug, Default)]
pub struct Point {
    pub coordinates: SmallVec<Coordinate, 4>,
    /// Nodes whose values here the strategy has found by other means. All points of a lane have the same ones.
    pub known: Vec<(Id, Id)>,
}

impl Point {
    /// This point, at `coordinate` along that axis.
    pub fn with(&self, coordinate: Coordinate) -> Point {
        let mut point = self.clone();
        point.coordinates.retain(|other| other.axis != coordinate.axis);
        point.coordinates.push(coordinate);
        point
    }

    /// Each of `points` at each of `coordinates`.
    pub fn grid(points: &[Point], coordinates: &[Coordinate]) -> Vec<Point> {
        points.iter().flat_map(|point| coordinates.iter().map(|&coordinate| point.with(coordinate))).collect()
    }
}

/// The values of some nodes at each of some points.
pub struct Values {
    points: usize,
    starts: FxHashMap<Id, usize>,
    values: Vec<Id>,
    /// The loads among them that can run first of all.
    loads: Vec<Id>,
}

impl Values {
    pub fn at(&self, node: Id, point: usize) -> Id {
        self.starts.get(&node).map_or(node, |start| self.values[start + point])
    }

    fn insert(&mut self, node: Id, values: impl IntoIterator<Item = Id>) {
        self.starts.insert(node, self.values.len());
        self.values.extend(values);
        debug_assert_eq!(self.values.len() % self.points, 0);
    }
}

impl Scheduler<'_> {
    pub fn group(&mut self, count: Id) -> Id {
        self.intern(Op::Group, DType::Index, &[count])
    }

    pub fn lane(&mut self, lanes: i64) -> Id {
        self.intern(Op::Lane(lanes as u32), DType::Index, &[])
    }

    pub fn local_buffer(&mut self, name: &str, dtype: DType, length: i64, storage: Storage) -> BufferId {
        let (name, length) = (format!("{name}{}", self.program.buffers.len()), self.index(length));
        self.program.add_buffer(&name, dtype, &[length], storage)
    }

    /// Whether `index < extent`, for an index that may lie past the end.
    pub fn is_below(&mut self, index: Id, extent: Id) -> Id {
        self.algebra.compare(&mut self.program.graph, Op::Lt, index, extent)
    }

    /// The point at the row-major `offset` within `axes`, which are given from the outermost.
    pub fn point_at(&mut self, axes: &[(u8, Id)], offset: Id, exists: Id) -> Point {
        let shape: Ids = axes.iter().map(|&(_, extent)| extent).collect();
        let indices = self.unravel(offset, &shape);
        let coordinates = axes.iter().zip(indices).map(|(&(axis, _), index)| Coordinate::new(axis, index, exists));
        Point { coordinates: coordinates.collect(), known: Vec::new() }
    }

    /// The `count` neighbours from `tile * count` on, along an axis at least that long. The last tile steps back to
    /// fit, so no load needs a predicate, and stores only what is new.
    pub fn overlapping_tile(&mut self, axis: u8, extent: Id, tile: Id, count: i64) -> Vec<Coordinate> {
        let (own, last) = (self.with_int(Op::Mul, tile, count), self.with_int(Op::Add, extent, -count));
        let first = if count > 1 { self.min(own, last) } else { own };
        let coordinate = |step| {
            let index = self.with_int(Op::Add, first, step);
            let is_own = if step == count - 1 { Graph::TRUE } else { self.le(own, index) };
            Coordinate { axis, index, exists: Graph::TRUE, is_own }
        };
        (0..count).map(coordinate).collect()
    }

    fn all_of(&mut self, first: Id, conditions: impl Iterator<Item = Id>) -> Id {
        let mut conditions: Ids = conditions.chain([first]).filter(|&condition| condition != Graph::TRUE).collect();
        conditions.sort_unstable();
        conditions.dedup();
        conditions.into_iter().reduce(|a, b| self.and(a, b)).unwrap_or(Graph::TRUE)
    }

    /// `condition`, and that `point` exists along `axes`.
    fn exists(&mut self, point: &Point, axes: Axes, condition: Id) -> Id {
        self.all_of(condition, point.coordinates.iter().filter(|along| axes.has(along.axis)).map(|along| along.exists))
    }

    /// `roots` at each of `points`. Reductions that are not known there run in a loop on this lane alone.
    pub fn evaluate(&mut self, roots: &[Id], points: &[Point]) -> Values {
        let mut values =
            Values { points: points.len(), starts: FxHashMap::default(), values: Vec::new(), loads: Vec::new() };
        for (position, &(node, _)) in points[0].known.iter().enumerate() {
            values.insert(node, points.iter().map(|point| point.known[position].1));
        }
        let varying = Kinds::of(&[Kind::Axis, Kind::Reduce, Kind::Load]);
        let order = self.post_order_by(
            roots,
            |id| self.kinds(id).meets(varying) && !values.starts.contains_key(&id),
            |id| if self.op(id).kind() == Kind::Reduce { &[] } else { self.sources(id) },
        );
        for fold in self.group_folds(order.iter().copied()) {
            let unroll = self.terms_at_once(&fold, points.len());
            let results = self.fold(&fold, points, Team::ALONE, unroll, &mut Direct);
            for (&node, results) in fold.nodes.iter().zip(results.chunks(points.len())) {
                values.insert(node, results.iter().copied());
            }
        }
        let outer_span = self.span;
        let (mut row, mut sources) = (Vec::with_capacity(points.len()), Ids::new());
        for id in order.into_iter().filter(|&id| self.op(id).kind() != Kind::Reduce).collect::<Vec<_>>() {
            self.span = self.span_of(id);
            for (number, point) in points.iter().enumerate() {
                sources.clear();
                sources.extend(self.sources(id).iter().map(|&source| values.at(source, number)));
                row.push(self.evaluate_node(id, &mut sources, point));
            }
            if self.op(id).kind() == Kind::Load && self.free_loops(id).is_empty() {
                values.loads.extend(&row);
            }
            values.insert(id, row.drain(..));
        }
        self.span = outer_span;
        values
    }

    fn evaluate_node(&mut self, id: Id, sources: &mut [Id], point: &Point) -> Id {
        match self.op(id) {
            Op::Axis(axis) => {
                let along = point.coordinates.iter().find(|along| along.axis == axis);
                return along.expect("a point has every axis of its task").index;
            }
            Op::Load(_) => sources[1] = self.exists(point, self.free_axes(id), sources[1]),
            // A point past the end computes on arbitrary values, and must not keep a loop going with them.
            Op::Loop => sources[1] = self.exists(point, self.free_axes(id), sources[1]),
            _ => {}
        }
        self.remake(id, sources)
    }

    /// On a GPU, makes the loads of `values` come first, so that they are all in flight before anything waits for one.
    pub fn issue_loads(&mut self, values: &Values, effects: &mut Effects) {
        if matches!(self.options.target, Target::Gpu { .. }) && values.loads.len() <= MAX_EARLY_LOADS {
            values.loads.iter().for_each(|&load| _ = effects.pin(load));
        }
    }

    /// Does the stores of `task` at each of `points`, after all its loads, so that a result may replace an input.
    pub fn run_task(&mut self, task: &Task, points: &[Point], effects: &mut Effects) {
        let stores = self.stores(task);
        let values = self.evaluate(&self.store_operands(&stores), points);
        self.issue_loads(&values, effects);
        self.store_values(&stores, &values, points, Graph::TRUE, effects);
    }

    pub fn store_operands(&self, stores: &[Id]) -> Vec<Id> {
        stores.iter().flat_map(|&store| &self.sources(store)[1..]).copied().collect()
    }

    /// Does `stores`, whose operands are among `values`, on the lanes for which `condition` holds.
    pub fn store_values(
        &mut self,
        stores: &[Id],
        values: &Values,
        points: &[Point],
        condition: Id,
        effects: &mut Effects,
    ) {
        let mut writes = Vec::new();
        let mut flags = FxHashMap::default();
        for &store in stores {
            let Op::Store(buffer) = self.op(store) else { unreachable!("a task that is not sequential only stores") };
            for (number, point) in points.iter().enumerate() {
                let [_, when, value, index] = self.operands(store).map(|operand| values.at(operand, number));
                let when = self.all_of(when, point.coordinates.iter().map(|along| along.is_own).chain([condition]));
                let write = Write { buffer, when, value, index: self.simplest(index), origin: store };
                // All the points' traps share one store.
                if self.program[buffer].storage == Storage::Faults
                    && let earlier = *flags.entry((value, index)).or_insert(writes.len())
                    && let Some(Write { when: either, .. }) = writes.get_mut(earlier)
                {
                    *either = self.or(*either, when);
                } else {
                    writes.push(write);
                }
            }
        }
        let mut pinned = FxHashSet::default();
        for operand in writes.iter().flat_map(|write| [write.value, write.when]).filter(|_| writes.len() > 1) {
            if self.contains(operand, Kind::Load) && pinned.insert(operand) {
                effects.pin(operand);
            }
        }
        self.write_all(&writes, effects);
    }
}

/// A store that has not been put in order yet.
#[derive(Clone, Copy, Debug)]
pub struct Write {
    pub buffer: BufferId,
    pub when: Id,
    pub value: Id,
    pub index: Id,
    /// The node whose place in the source it has.
    pub origin: Id,
}
