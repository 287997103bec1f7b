//! Choosing how a task is spread over a CPU's threads and vector lanes.
//!
//! | strategy | for | the lanes are |
//! | --- | --- | --- |
//! | `lanes` | elementwise work, column reductions | neighbouring results |
//! | `panels` | contractions | neighbouring results, in several rows at once, fed from a packed copy |
//! | `rows` | reductions along memory, and what uses them | neighbouring terms |
//! | `transposes` | inputs that run across the results | neighbouring results, fed from squares turned in registers |

mod lanes;
mod panels;
mod rows;
mod straighten;
mod transposes;

use miniptx_ir::{Effects, Graph, Id, Kind, Op, Target};

use crate::emit::{Coordinate, Point};
use crate::scheduler::Scheduler;
use crate::task::{Fold, RowRun, Split, Step, Task};

/// The most terms in a row that is reduced in one piece, and read again from cache by what uses it.
pub const LONGEST_ROW: i64 = 1 << 17;

/// About the operations in one group: enough to hide the cost of starting it, and few enough to share out evenly.
const GROUP_WORK: i64 = 1 << 16;
/// The groups that keep every thread of a large machine busy.
const ENOUGH_GROUPS: i64 = 64;

impl Scheduler<'_> {
    /// The 32-bit elements in one vector.
    fn vector_lanes(&self) -> i64 {
        let Target::Cpu { vector_bytes } = self.options.target else { unreachable!("only a CPU has these strategies") };
        i64::from(vector_bytes / 4)
    }

    pub fn launch_on_cpu(&mut self, task: Task) {
        let Some(fold) = self.main_fold(&task) else { return self.cpu_map(&task) };
        if self.cpu_panels(&task, &fold) {
            return;
        }
        let results = self.product(&task.shape);
        let (block, place) = if self.runs_along_rows(&task, &fold) {
            if !self.decide_at_least(fold.extent, LONGEST_ROW + 1) || self.decide_at_least(results, ENOUGH_GROUPS) {
                return self.cpu_rows(&RowRun::of(task));
            }
            (self.index(LONGEST_ROW / 4), Split::Innermost)
        } else {
            let Some(block) = self.column_block(&task, &fold, results) else { return self.cpu_map(&task) };
            (block, Split::Outermost)
        };
        let (blocks, rest) = self.split(&task, &fold, block, place);
        if place == Split::Innermost {
            self.cpu_rows(&RowRun::of(blocks));
        } else if task.rank() == 0 {
            // The blocks are the lanes, which load for each other and so need equal lengths.
            let (whole, last) = self.peel_last_block(&blocks, fold.extent);
            [whole].into_iter().chain(last).for_each(|task| self.cpu_map(&task));
        } else {
            self.cpu_map(&blocks);
        }
        self.launch(rest);
    }

    /// How many terms to reduce at a time with the lanes across results, if not all. Going all the way down each
    /// column would fetch every row of a matrix once for each vector in it, and might leave threads idle.
    fn column_block(&mut self, task: &Task, fold: &Fold, results: Id) -> Option<Id> {
        const CACHED_TERMS: i64 = 1 << 15;
        let terms = self.mul(results, fold.extent);
        let shortest = if fold.is_chained { miniptx_ir::Reduction::CHAIN } else { 32 };
        // One chain waits for each of its steps, so it pays to have several as soon as they fill the lanes.
        let least_terms = if task.rank() == 0 { self.vector_lanes() * shortest } else { 4 * CACHED_TERMS };
        if !self.can_split(fold)
            || !self.decide_at_least(fold.extent, 2 * shortest)
            || !self.decide_at_least(terms, least_terms)
        {
            return None;
        }
        let streams = self.fold_streams(fold);
        if task.rank() > 0
            && streams.iter().any(|stream| self.step(stream, 0).is_near() && self.step(stream, fold.axis) == Step::Far)
        {
            // A prefetcher follows only so many rows at once.
            let cached = self.index(CACHED_TERMS / 2);
            let rows = self.div(cached, task.extent(0));
            // Narrow terms have wider partial results, so it takes more of them to make up for storing one.
            let least = if streams.iter().all(|stream| stream.bytes == 1) { 16 } else { 8 };
            return Some(self.power_of_two_from(rows, if fold.is_chained { shortest } else { least }));
        }
        (!self.decide_at_least(results, ENOUGH_GROUPS * 8))
            .then(|| self.block_for(fold, results, ENOUGH_GROUPS * 64, shortest))
    }

    /// Runs `body` for each vector of `count` elements of axis 0 from `first` on. A vector that would start past
    /// `last_start`, if that is given, steps back and repeats some elements, so that no access needs a mask.
    fn for_vectors(
        &mut self,
        lanes: i64,
        (first, count): (Id, Id),
        last_start: Option<Id>,
        effects: &mut Effects,
        body: impl FnOnce(&mut Self, Coordinate, &mut Effects),
    ) {
        let (vectors, lane) = (self.ceil_div_by(count, lanes), self.lane(lanes));
        if self.as_int(count) == Some(lanes.into()) {
            let index = self.add(first, lane);
            return body(self, Coordinate::new(0, index, Graph::TRUE), effects);
        }
        let each = effects.open_loop(self, vectors, &[]);
        let (start, left) = (self.scaled_sum(each.range, lanes, first), self.scaled_sum(each.range, -lanes, count));
        let is_whole = self.as_int(count).is_some_and(|count| count % i128::from(lanes) == 0);
        let (start, exists) = match last_start {
            _ if is_whole => (start, Graph::TRUE),
            Some(last) => (self.min(start, last), Graph::TRUE),
            None => (start, self.lt(lane, left)),
        };
        let index = self.add(start, lane);
        body(self, Coordinate::new(0, index, exists), effects);
        effects.close_loop(self, &each, Graph::TRUE, &[]);
    }

    /// Where the last whole vector in a row of `task` starts, if short ones may step back to there.
    fn last_start(&mut self, task: &Task, lanes: i64) -> Option<Id> {
        let width = task.extent(0);
        let tail_matters = task.rank() > 1 || self.contains(task.effect, Kind::Reduce);
        let steps_back = self.options.tile && tail_matters && self.can_repeat(task);
        (steps_back && self.is_sure_to_reach(width, lanes)).then(|| self.with_int(Op::Add, width, -lanes))
    }

    /// Runs `body` at each of the `size` positions of `axes` that are part `number` of them, in row-major order.
    fn for_rows(
        &mut self,
        axes: &[(u8, Id)],
        number: Id,
        size: Id,
        effects: &mut Effects,
        body: impl FnOnce(&mut Self, Point, &mut Effects),
    ) {
        if axes.is_empty() {
            return body(self, Point::default(), effects);
        }
        let rows = self.product(&axes.iter().map(|&(_, extent)| extent).collect::<Vec<_>>());
        let (first, count) = self.part(rows, number, size);
        let each = effects.open_loop(self, count, &[]);
        let row = self.add(first, each.range);
        let point = self.point_at(axes, row, Graph::TRUE);
        body(self, point, effects);
        effects.close_loop(self, &each, Graph::TRUE, &[]);
    }

    /// The start and the length of part `number` of `total` things, cut into parts of `size`.
    fn part(&mut self, total: Id, number: Id, size: Id) -> (Id, Id) {
        let first = self.mul(number, size);
        let left = self.sub(total, first);
        (first, self.min(left, size))
    }

    /// How many things of this much `work` each make a group.
    fn per_group(&mut self, work: Id) -> Id {
        let budget = self.index(GROUP_WORK);
        let count = self.div(budget, work);
        self.with_int(Op::Max, count, 1)
    }
}
