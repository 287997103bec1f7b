//! Folds that are fed through shared memory: contractions, and chains along memory. What a term needs along one side of the tile alone is computed once for the block and kept in shared
//! memory. The next chunk is on its way while this one is used.

use miniptx_ir::{BufferId, Effects, Graph, Id, Kind, Op, Storage};

use super::tiles::{Side, Tile};
use super::{SHARED_BYTES, WARP};
use crate::emit::{Coordinate, Feed, Point, Team, Write};
use crate::scheduler::Scheduler;
use crate::task::{Fold, Step, Task};
use crate::vectorize::VECTOR_BYTES;

/// Below this, most of a tile would be empty.
pub const SMALLEST_SIDE: i64 = 24;
/// Fewer large tiles than this would leave multiprocessors idle for much of the launch.
const ENOUGH_LARGE_TILES: i64 = 512;

/// The most instructions in a term that is copied for a large tile, or for a deep chunk.
const LIGHT_TERM: i64 = 6;
/// The terms in a chunk.
const STAGED_DEPTH: i64 = 16;
/// The chains in a block, and the bytes of each in a chunk.
pub const CHAINS: i64 = 64;
const CHAIN_BYTES: i64 = 128;
/// The fewest terms in a chunk.
pub const SHALLOWEST: i64 = 4;

/// What a panel holds: one or two chunks of `depth` rows, each `pitch` elements long. A second one saves a barrier.
#[derive(Clone, Copy)]
struct Chunks {
    count: i64,
    depth: i64,
    pitch: i64,
}

/// One operand's place in shared memory.
struct Panel {
    node: Id,
    axis: u8,
    buffer: BufferId,
    /// Whether its loads run along the fold's axis, rather than along the tile's side.
    runs_along_fold: bool,
}

struct Staging<'s> {
    task: &'s Task,
    fold: &'s Fold,
    tile: &'s Tile,
    panels: Vec<Panel>,
    chunks: Chunks,
    /// The terms in whole chunks. The rest are loaded directly.
    staged_terms: Id,
    /// Which of the chunks in shared memory is being used.
    current: Id,
    /// The next chunk, on its way.
    arriving: Vec<Write>,
}

impl Scheduler<'_> {
    pub fn gpu_staged(&mut self, task: &Task) {
        let fold = self.main_fold(task).expect("a contraction has a fold");
        let operands = self.side_operands(&fold);
        let bytes: i64 = operands.iter().map(|&(node, _)| self.dtype(node).size() as i64).sum();
        let (results, weight) = (self.product(&task.shape), self.weight(&self.fold_operands(&fold)));
        // A large tile has 128 results for each thread, which fit in registers only if each takes one.
        let takes_one_register =
            |&node: &Id| self.dtype(node).size() <= 4 && !self.is_tree(self.reduction(node), self.dtype(node));
        let is_light = weight <= LIGHT_TERM && fold.nodes.len() == 1 && fold.nodes.iter().all(takes_one_register);
        let shortest = self.min(task.extent(0), task.extent(1));
        let is_large = is_light
            && self.decide_at_least(results, ENOUGH_LARGE_TILES * 128 * 128)
            && self.decide_at_least(shortest, 128);
        let longest = self.max(task.extent(0), task.extent(1));
        let lanes = if self.decide_at_least(longest, 33) { 16 } else { 8 };
        let repeats = if is_large { 2 } else { 1 };
        let side = Side { lanes, vector: 4, repeats };
        // The padding spreads a column over the banks, and keeps rows aligned.
        let pitch = side.length() + side.vector;
        let deepest = if weight <= LIGHT_TERM { STAGED_DEPTH } else { 4 };
        let Some(depth) =
            [deepest, deepest.min(8), 4].into_iter().find(|depth| 2 * depth * pitch * bytes <= SHARED_BYTES)
        else {
            return self.gpu_flat(task);
        };
        // Half the threads with twice the rows each make fewer loads from shared memory for each term.
        let taller = if is_light { 2 } else { 1 };
        let tile = self.tile(task, [side, Side { lanes: side.lanes / taller, repeats: repeats * taller, ..side }], 8);
        self.run_staged(task, &tile, &operands, Chunks { count: 2, depth, pitch });
    }

    /// The loads of `fold` that run along its terms, if they fit in shared memory. Threads that each go along a chain
    /// of their own would fetch those from as many cache lines.
    pub fn loads_to_turn(&mut self, fold: &Fold, far_axis: Option<u8>) -> Vec<(Id, u8)> {
        let is_plain = |&term: &Id| !self.contains(term, Kind::Reduce) && !self.contains(term, Kind::Loop);
        let mut streams =
            if self.fold_operands(fold).iter().all(is_plain) { self.fold_streams(fold) } else { Vec::new() };
        streams.retain(|stream| {
            self.step(stream, fold.axis).is_near() && far_axis.is_none_or(|axis| self.step(stream, axis) == Step::Far)
        });
        let fits = CHAIN_BYTES * (CHAINS + WARP / SHALLOWEST) * streams.len() as i64 <= SHARED_BYTES;
        streams.iter().filter(|_| fits).map(|stream| (stream.node, 0)).collect()
    }

    /// A thread for each result, whose terms the block loads along memory.
    pub fn gpu_chains(&mut self, task: &Task) {
        let fold = self.main_fold(task).expect("a chain is a fold");
        let (loads, side) = (self.loads_to_turn(&fold, Some(0)), Side { lanes: CHAINS, ..Side::ONE });
        let tile = self.tile(task, [side, Side::ONE], WARP);
        let mut depth = CHAIN_BYTES / loads.iter().map(|&(load, _)| self.dtype(load).size() as i64).fold(2, i64::max);
        // What is left of a short fold after the last whole chunk is not coalesced.
        while depth > SHALLOWEST && !self.decide_at_least(fold.longest, depth) {
            depth /= 2;
        }
        self.run_staged(task, &tile, &loads, Chunks { count: 1, depth, pitch: CHAINS + (WARP / depth).max(1) });
    }

    /// Launches `task` with each of `operands` in a panel along its side of the `tile`.
    fn run_staged(&mut self, task: &Task, tile: &Tile, operands: &[(Id, u8)], chunks: Chunks) {
        let Chunks { count, depth, pitch } = chunks;
        let fold = self.main_fold(task).expect("a staged task has a fold");
        let mut points = self.tile_points(task, tile);
        let panel = |&(node, axis): &(Id, u8)| {
            let buffer = self.local_buffer("panel", self.dtype(node), count * depth * pitch, Storage::Shared);
            let runs_along_fold = self
                .streams(&[node])
                .iter()
                .any(|stream| self.step(stream, axis) == Step::Far && self.step(stream, fold.axis).is_near());
            Panel { node, axis, buffer, runs_along_fold }
        };
        let panels = operands.iter().map(panel).collect();
        let length = self.fold_length(&fold, &points[0]);
        let staged_terms = self.with_int(Op::And, length, -depth);
        let mut staging = Staging {
            task,
            fold: &fold,
            tile,
            panels,
            chunks,
            staged_terms,
            current: Graph::ZERO,
            arriving: Vec::new(),
        };
        let mut effects = Effects::default();
        let totals = self.fold_together(&fold, &points, (Team::ALONE, depth), &mut staging, &mut effects);
        for (&node, totals) in fold.nodes.iter().zip(totals.chunks(points.len())) {
            points.iter_mut().zip(totals).for_each(|(point, &total)| point.known.push((node, total)));
        }
        self.finish_tile("staged", task, tile, &points, effects);
    }
}

impl Staging<'_> {
    /// Where a panel has the term at `step` of the chunk in `half`, at `place` along the tile's side.
    fn slot(&self, scheduler: &mut Scheduler, half: Id, step: Id, place: Id) -> Id {
        let row = scheduler.scaled_sum(half, self.chunks.depth, step);
        let slot = scheduler.scaled_sum(row, self.chunks.pitch, place);
        scheduler.simplest(slot)
    }

    /// Computes this thread's share of the chunk from term `first` on, which is bound for `half`.
    fn fetch(&mut self, scheduler: &mut Scheduler, first: Id, half: Id, effects: &mut Effects) {
        let exists = scheduler.lt(first, self.staged_terms);
        let mut arriving = Vec::new();
        for panel in &self.panels {
            let (length, lanes) = (self.tile.sides[usize::from(panel.axis)].length(), self.tile.lanes());
            let share = length * self.chunks.depth / lanes;
            let vector = share.min(VECTOR_BYTES / scheduler.dtype(panel.node).size() as i64);
            let origin = scheduler.with_int(Op::Mul, self.tile.number[usize::from(panel.axis)], length);
            let (mut points, mut slots) = (Vec::new(), Vec::new());
            for repeat in 0..share / vector {
                let run = scheduler.with_int(Op::Add, self.tile.lane, repeat * lanes);
                let runs_in_line = if panel.runs_along_fold { self.chunks.depth } else { length } / vector;
                let (line, run) =
                    (scheduler.with_int(Op::Div, run, runs_in_line), scheduler.with_int(Op::Rem, run, runs_in_line));
                let start = scheduler.with_int(Op::Mul, run, vector);
                let (step, place, steps, places) =
                    if panel.runs_along_fold { (start, line, vector, 1) } else { (line, start, 1, vector) };
                let first_place = scheduler.add(origin, place);
                let side = scheduler.run_along(panel.axis, self.task.extent(panel.axis), first_place, places);
                for (more_places, &along_side) in (0..).zip(&side) {
                    for more_steps in 0..steps {
                        let (step, place) = (
                            scheduler.with_int(Op::Add, step, more_steps),
                            scheduler.with_int(Op::Add, place, more_places as i64),
                        );
                        let along_fold = Coordinate::new(self.fold.axis, scheduler.add(first, step), exists);
                        points.push(self.tile.outer.with(along_side).with(along_fold));
                        slots.push(self.slot(scheduler, half, step, place));
                    }
                }
            }
            let values = scheduler.evaluate(&[panel.node], &points);
            scheduler.issue_loads(&values, effects);
            let write = |(point, index)| Write {
                buffer: panel.buffer,
                when: Graph::TRUE,
                value: values.at(panel.node, point),
                index,
                origin: panel.node,
            };
            arriving.extend(slots.into_iter().enumerate().map(write));
        }
        self.arriving = arriving;
    }
}

impl Feed for Staging<'_> {
    fn start(&mut self, scheduler: &mut Scheduler, effects: &mut Effects) {
        self.fetch(scheduler, Graph::ZERO, Graph::ZERO, effects);
        scheduler.write_all(&self.arriving, effects);
    }

    fn begin_chunk(&mut self, scheduler: &mut Scheduler, first: Id, effects: &mut Effects) {
        let chunk = scheduler.with_int(Op::Div, first, self.chunks.depth);
        let chunk = scheduler.simplest(chunk);
        self.current = scheduler.with_int(Op::And, chunk, self.chunks.count - 1);
        let (next, other_half) = (
            scheduler.with_int(Op::Add, first, self.chunks.depth),
            scheduler.with_int(Op::Xor, self.current, self.chunks.count - 1),
        );
        self.fetch(scheduler, next, other_half, effects);
        // With the barrier after them, the assembler cannot put the loads off until they are needed.
        effects.barrier(scheduler);
    }

    fn supply(&mut self, scheduler: &mut Scheduler, step: i64, points: &mut [Point], effects: &mut Effects) {
        let [width, height] = self.tile.sides.map(|side| (side.vector * side.repeats) as usize);
        let steps = points.len() / (width * height);
        for (panel, later) in self.panels.iter().flat_map(|panel| (0..steps).map(move |later| (panel, later))) {
            let (step, mut values) = (scheduler.index(step + later as i64), Vec::new());
            for place in scheduler.places(self.tile, panel.axis) {
                let (slot, dtype) = (self.slot(scheduler, self.current, step, place), scheduler.dtype(panel.node));
                values.push(effects.load(scheduler, panel.buffer, dtype, Graph::TRUE, &[slot]));
            }
            for (number, point) in points.iter_mut().skip(later).step_by(steps).enumerate() {
                point.known.push((panel.node, values[if panel.axis == 0 { number % width } else { number / width }]));
            }
        }
    }

    fn end_chunk(&mut self, scheduler: &mut Scheduler, effects: &mut Effects) {
        if self.chunks.count == 1 {
            effects.barrier(scheduler);
        }
        scheduler.write_all(&self.arriving, effects);
    }

    fn covers_all(&self, scheduler: &mut Scheduler) -> bool {
        let terms = scheduler.terms_in_all(self.fold);
        scheduler.decide_aligned(&terms, self.chunks.depth)
    }
}
