//! A team of threads for each row, which holds the whole row in registers. Each warp has a stretch of it, or if the
//! rows lie across memory, a stretch of several.

use miniptx_ir::{Effects, Id, Ids, Op, Reduction};

use super::{BLOCK, WARP};
use crate::emit::{AlongRow, Coordinate, Partial, Point, SharedPart, Team};
use crate::finish::Launch;
use crate::scheduler::Scheduler;
use crate::task::{Fold, RowRun, Task};

pub const TERMS_PER_THREAD: i64 = 16;
pub const MOST_THREADS: i64 = 1024;

/// The bytes of terms that a thread holds at once.
const REGISTER_BYTES: i64 = 256;

struct RowTeam {
    /// The lanes of this warp that are on the row.
    in_warp: Team,
    /// The items that each warp has.
    items: i64,
    /// The warps on a row, and which of them this is.
    warps: i64,
    warp: Id,
    /// The rows in the block, and which of them this is.
    block_rows: i64,
    block_row: Id,
    /// Whether the row may end within a run. The first lanes then take one of those last terms each.
    is_ragged: bool,
}

impl Scheduler<'_> {
    /// How many terms of a row a thread has room for, in its code and in its registers. It needs more of narrow ones
    /// to keep memory busy.
    pub fn terms_per_thread(&mut self, effects: &[Id]) -> i64 {
        let mut loads = self.streams(effects);
        loads.retain(|stream| !stream.is_store);
        let room = 1 << (REGISTER_BYTES / loads.iter().map(|stream| stream.bytes).sum::<i64>().max(1)).max(1).ilog2();
        let largest = loads.iter().max_by_key(|stream| (self.free_axes(stream.node).iter().count(), stream.bytes));
        let is_narrow = largest.is_some_and(|stream| stream.bytes < 4);
        self.affordable(effects, TERMS_PER_THREAD << u8::from(is_narrow)).min(room)
    }

    /// What `task` does all along a row, rather than once for it.
    fn work_on_each_term(&self, task: &Task) -> Vec<Id> {
        self.main_fold(task).map_or_else(|| vec![task.effect], |fold| self.fold_operands(&fold))
    }

    pub fn gpu_rows(&mut self, run: &RowRun) {
        let first_fold = self.main_fold(&run.tasks[0]).expect("a run starts with a fold");
        let longest = first_fold.longest;
        // Each power of two is a size class.
        let capacity = (self.program.sample_int(longest).max(4) as u64).next_power_of_two() as i64;
        self.decide_at_least(longest, capacity + 1);
        self.decide_at_least(longest, capacity / 2 + 1);

        // The tasks of a run mostly load and compute the same things, so the largest sets the limit.
        let limits = run.tasks.iter().map(|task| self.terms_per_thread(&self.work_on_each_term(task)));
        let most_threads = if run.is_across { MOST_THREADS / WARP } else { MOST_THREADS };
        let terms = limits.fold(capacity / 4, i64::min).max(capacity / most_threads);
        let mut vector = terms;
        for task in &run.tasks {
            vector = match self.main_fold(task) {
                Some(fold) => {
                    let streams = self.fold_streams(&fold);
                    self.vector_width(&streams, fold.axis, vector)
                }
                None => {
                    let streams = self.streams(&[task.effect]);
                    self.vector_width(&streams, 0, vector)
                }
            };
        }
        // A lone row has a block to itself.
        let (least_threads, least_lanes) = if run.rows().is_empty() { (WARP, WARP) } else { (1, BLOCK) };
        let threads = (capacity / terms).max(least_threads);
        let columns = if run.is_across { WARP } else { 1 };
        let (block_rows, width) = (columns.max(least_lanes / threads), threads.min(WARP / columns));
        let (lanes, warps) = (threads * block_rows, threads / width);
        let length = self.terms_in_all(&first_fold);
        while vector > 1
            && !self.decide_aligned(&length, vector)
            && (vector > width || terms < TERMS_PER_THREAD / 2 || run.is_across)
        {
            vector /= 2;
        }
        let is_ragged = !self.decide_aligned(&length, vector);

        let rows = self.product(run.rows());
        let groups = self.ceil_div_by(rows, block_rows);
        let (group, lane) = (self.group(groups), self.lane(lanes));
        let counts = if run.is_across { [warps, block_rows, width] } else { [block_rows, warps, width] };
        let counts = counts.map(|count| self.index(count));
        let digits = self.unravel(lane, &counts);
        let (block_row, warp) = if run.is_across { (digits[1], digits[0]) } else { (digits[0], digits[1]) };
        let row = self.scaled_sum(group, block_rows, block_row);
        let exists = self.is_below(row, rows);
        let point = self.point_at(&run.tasks[0].axes().collect::<Vec<_>>(), row, exists);

        let in_warp = Team { lane: digits[2], width, vector };
        let mut team = RowTeam { in_warp, items: terms / vector, warps, warp, block_rows, block_row, is_ragged };
        let within_team = team.thread(self);
        let is_first = self.with_int(Op::Eq, within_team, 0);
        let is_first = self.and(is_first, exists);
        let mut effects = Effects::default();
        self.run_row(run, &point, is_first, &mut team, &mut effects);
        let effect = effects.done(self);
        self.finish(&run.tasks, Launch { strategy: "rows", lanes, groups, effect });
    }
}

impl RowTeam {
    /// This thread's number among those on its row.
    fn thread(&self, scheduler: &mut Scheduler) -> Id {
        let thread = scheduler.scaled_sum(self.warp, self.in_warp.width, self.in_warp.lane);
        scheduler.simplest(thread)
    }

    /// The terms that lie in whole runs, in a row of this `length`.
    fn in_whole_runs(&self, scheduler: &mut Scheduler, length: Id) -> Id {
        if self.is_ragged { scheduler.with_int(Op::And, length, -self.in_warp.vector) } else { length }
    }

    /// This thread's elements of those runs.
    fn coordinates(&self, scheduler: &mut Scheduler, axis: u8, length: Id) -> Vec<Coordinate> {
        let start = scheduler.with_int(Op::Mul, self.warp, self.items * self.in_warp.item());
        let whole = self.in_whole_runs(scheduler, length);
        let left = scheduler.sub(whole, start);
        scheduler.item_coordinates(axis, self.in_warp, start, self.items, Some(left))
    }

    /// The element that is this many `steps` past the last whole run.
    fn past_the_runs(&self, scheduler: &mut Scheduler, axis: u8, length: Id, steps: Id) -> Coordinate {
        let whole = self.in_whole_runs(scheduler, length);
        let index = scheduler.add(whole, steps);
        Coordinate::new(axis, index, scheduler.lt(index, length))
    }

    /// This thread's runs of `terms`, each joined. With a ragged row, the last of them is its share of the short run.
    fn join_runs(
        &self,
        scheduler: &mut Scheduler,
        reduction: Reduction,
        (terms, along): (&[Partial], &[Coordinate]),
        length: Id,
        effects: &mut Effects,
    ) -> Vec<Partial> {
        let Team { lane, vector, .. } = self.in_warp;
        let mut runs: Vec<Partial> =
            terms.chunks(vector as usize).map(|run| scheduler.combine_pairwise(reduction, run)).collect();
        if let Some(share) = runs.pop_if(|_| self.is_ragged) {
            let (short, whole) = (
                scheduler.combine_lanes(reduction, &[share], lane, vector, effects),
                self.in_whole_runs(scheduler, length),
            );
            for (run, first) in runs.iter_mut().zip(along.iter().step_by(vector as usize)) {
                let is_short = scheduler.eq(first.index, whole);
                *run = Partial::select(scheduler, is_short, short, *run);
            }
        }
        runs
    }

    /// Joins the warps' `parts` of each reduction of `fold`, through shared memory.
    fn combine_warps(
        &self,
        scheduler: &mut Scheduler,
        fold: &Fold,
        parts: Vec<Partial>,
        effects: &mut Effects,
    ) -> Vec<Partial> {
        let is_first = scheduler.with_int(Op::Eq, self.in_warp.lane, 0);
        let own_slot = scheduler.scaled_sum(self.warp, self.block_rows, self.block_row);
        let own_slot = scheduler.simplest(own_slot);
        let shared = scheduler.share(&parts, self.warps * self.block_rows, own_slot, is_first, effects);
        let width = self.warps.min(self.in_warp.width);
        let lane = scheduler.with_int(Op::Rem, self.in_warp.lane, width);
        let first = scheduler.scaled_sum(lane, self.warps / width * self.block_rows, self.block_row);
        let slots: Ids =
            (0..self.warps / width).map(|next| scheduler.with_int(Op::Add, first, next * self.block_rows)).collect();
        let join = |(&node, shared): (&Id, SharedPart)| {
            let theirs: Vec<Partial> = slots.iter().map(|&slot| shared.read(scheduler, slot, effects)).collect();
            let team = Team { lane, width, vector: theirs.len() as i64 };
            scheduler.combine_team(scheduler.reduction(node), &theirs, team, effects)
        };
        fold.nodes.iter().zip(shared).map(join).collect()
    }
}

impl AlongRow for RowTeam {
    fn reduce(&mut self, scheduler: &mut Scheduler, fold: &Fold, row: &Point, effects: &mut Effects) -> Vec<Id> {
        let (length, Team { lane, vector, .. }) = (scheduler.fold_length(fold, row), self.in_warp);
        let mut along = self.coordinates(scheduler, fold.axis, length);
        if self.is_ragged {
            let steps = scheduler.with_int(Op::Rem, lane, vector);
            along.push(self.past_the_runs(scheduler, fold.axis, length, steps));
        }
        let (points, mut parts) = (Point::grid(std::slice::from_ref(row), &along), Vec::new());
        for (&node, terms) in fold.nodes.iter().zip(scheduler.terms(fold, &points, effects)) {
            let (reduction, terms): (_, Vec<Partial>) =
                (scheduler.reduction(node), terms.into_iter().map(|term| term.0).collect());
            let runs = self.join_runs(scheduler, reduction, (&terms, &along), length, effects);
            parts.push(scheduler.combine_runs(node, runs, self.in_warp, effects));
        }
        if self.warps > 1 {
            parts = self.combine_warps(scheduler, fold, parts, effects);
        }
        parts.into_iter().map(|part| part.result(scheduler)).collect()
    }

    fn map(&mut self, scheduler: &mut Scheduler, task: &Task, row: &Point, effects: &mut Effects) {
        let mut along = self.coordinates(scheduler, 0, task.extent(0));
        if self.is_ragged {
            let steps = self.thread(scheduler);
            along.push(self.past_the_runs(scheduler, 0, task.extent(0), steps));
        }
        scheduler.run_task(task, &Point::grid(std::slice::from_ref(row), &along), effects);
    }
}
