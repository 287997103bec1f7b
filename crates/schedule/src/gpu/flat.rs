//! Threads in the order of memory, each with a few runs of neighbours.

use miniptx_ir::{Effects, Graph, Id, Kind, Op};
use rustc_hash::FxHashMap;

use super::{BLOCK, SMALL};
use crate::emit::{Coordinate, Point};
use crate::finish::Launch;
use crate::scheduler::Scheduler;
use crate::task::{Step, Stream, Task};
use crate::vectorize::VECTOR_BYTES;

/// What a thread has to have in flight for all of them together to keep memory busy.
const BYTES_IN_FLIGHT: i64 = 16;

/// With fewer elements than this all run at once anyway, so the shortest code, which loads soonest, is as fast as any.
const WORTH_VECTORS: i64 = 1 << 13;
/// About the instructions that a thread gets through in the time that a launch takes.
const LAUNCH_WORK: i64 = 512;

impl Scheduler<'_> {
    pub fn gpu_flat(&mut self, task: &Task) {
        if task.shape.is_empty() {
            return self.loop_nest(task);
        }
        let (axes, count): (Vec<_>, _) = (task.axes().collect(), self.product(&task.shape));
        let has_fold = self.contains(task.effect, Kind::Reduce);
        let streams = self.streams(&[task.effect]);
        // A thread's points share one loop, which blocks of different lengths cannot.
        let is_ragged = self.main_fold(task).is_some_and(|fold| self.free_axes(fold.extent).has(0));
        let is_large = has_fold
            || self.contains(task.effect, Kind::Loop)
            || self.weight(&[task.effect]) > LAUNCH_WORK
            || self.decide_at_least(count, WORTH_VECTORS);
        let copies = self.affordable(&[task.effect], if is_large && !is_ragged { 16 } else { 1 });
        let mut vector = self.vector_width(&streams, 0, copies);
        while task.rank() > 1 && vector > 1 && !self.decide_multiple(task.extent(0), vector) {
            vector /= 2;
        }
        // Rows of an odd length still make one dense array, whose runs go on from one row into the next.
        let crosses_rows = task.rank() > 1 && !has_fold && self.dense_vector_width(task, &streams, copies) > vector;
        if crosses_rows {
            vector = self.dense_vector_width(task, &streams, copies);
        }
        let moving = streams.iter().filter(|stream| !stream.is_store && self.step(stream, 0) != Step::Still);
        let loaded: i64 =
            moving.map(|stream| (stream.buffer, stream.bytes)).collect::<FxHashMap<_, _>>().values().sum();
        let wanted = (BYTES_IN_FLIGHT as u64).div_ceil((loaded.max(4) * vector) as u64).next_power_of_two() as i64;
        let repeats = if has_fold { 1 } else { wanted.min(copies / vector) };

        let runs = self.with_int(Op::Div, count, vector);
        let has_rest = (task.rank() == 1 || crosses_rows) && !self.decide_multiple(count, vector);
        let groups = if has_rest {
            self.ceil_div_by(count, BLOCK * repeats * vector)
        } else {
            self.ceil_div_by(runs, BLOCK * repeats)
        };
        let (group, lane) = (self.group(groups), self.lane(BLOCK));
        let thread = self.scaled_sum(group, BLOCK * repeats, lane);
        let mut points = Vec::new();
        for repeat in 0..repeats {
            let run = self.with_int(Op::Add, thread, repeat * BLOCK);
            let exists = self.is_below(run, runs);
            points.extend(if crosses_rows {
                self.dense_run(&axes, run, vector, exists)
            } else {
                self.row_run(&axes, run, vector, exists)
            });
        }
        let mut effects = Effects::default();
        self.run_task(task, &points, &mut effects);
        let any = self.is_below(thread, runs);
        effects.only_if(self, any, Graph::START);
        if has_rest {
            let (before, rest) = (effects.done(self), self.with_int(Op::And, count, vector - 1));
            let (exists, element) = (self.lt(thread, rest), self.scaled_sum(runs, vector, thread));
            let point = self.point_at(&axes, element, exists);
            self.run_task(task, &[point], &mut effects);
            effects.only_if(self, exists, before);
        }
        let effect = effects.done(self);
        self.finish(
            std::slice::from_ref(task),
            Launch { strategy: if is_large { "flat" } else { SMALL }, lanes: BLOCK, groups, effect },
        );
    }

    /// The `vector` points of a `run` that lies within one row.
    pub fn row_run(&mut self, axes: &[(u8, Id)], run: Id, vector: i64, exists: Id) -> Vec<Point> {
        let mut in_runs = axes.to_vec();
        in_runs[axes.len() - 1].1 = self.with_int(Op::Div, axes[axes.len() - 1].1, vector);
        let start = self.point_at(&in_runs, run, exists);
        let first = self.with_int(Op::Mul, start.coordinates[axes.len() - 1].index, vector);
        (0..vector).map(|step| start.with(Coordinate::new(0, self.with_int(Op::Add, first, step), exists))).collect()
    }

    fn dense_run(&mut self, axes: &[(u8, Id)], run: Id, vector: i64, exists: Id) -> Vec<Point> {
        let point = |step| {
            let step = self.index(step);
            let element = self.scaled_sum(run, vector, step);
            self.point_at(axes, element, exists)
        };
        (0..vector).map(point).collect()
    }

    /// The widest run for a task whose large arrays are all dense in its own order, or else 1.
    fn dense_vector_width(&mut self, task: &Task, streams: &[Stream], most: i64) -> i64 {
        let position = self.position(&task.shape);
        let dense = self.ravel(&position, &task.shape);
        let dense = self.algebra.polynomial(&mut self.program.graph, dense);
        let mut width = most;
        for stream in streams
            .iter()
            .filter(|stream| {
                self.free_axes(self.sources(stream.node)[2 + usize::from(stream.is_store)]) == task.all_axes()
            })
            .collect::<Vec<_>>()
        {
            width = width.min(VECTOR_BYTES / stream.bytes);
            if stream.offset != dense || !self.is_aligned(stream.buffer, width * stream.bytes) {
                return 1;
            }
        }
        width
    }
}
