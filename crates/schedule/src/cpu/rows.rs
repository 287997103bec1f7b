//! Lanes along the terms of a reduction. A group has some rows, and goes along each once for every task of the run.

use miniptx_ir::{Effects, Graph, Id, Ids, Kind, Op};

use super::lanes::LONG_BODY;
use crate::emit::{AlongRow, Direct, Partial, Point, Team};
use crate::finish::Launch;
use crate::scheduler::Scheduler;
use crate::task::{Fold, RowRun, Step, Task};

/// About the operations in a term whose latency a processor no longer hides by itself.
const COSTLY_TERM: i64 = 14;

impl Scheduler<'_> {
    pub fn cpu_rows(&mut self, run: &RowRun) {
        let lanes = self.lanes_along(run);
        let mut team = Team { lane: self.lane(lanes), width: lanes, vector: 1 };
        let is_first = self.with_int(Op::Lt, team.lane, 1);
        let effects: Ids = run.tasks.iter().map(|task| task.effect).collect();
        let (work, rows) = (self.work(&effects), self.product(run.rows()));
        let group_rows = self.per_group(work);
        let groups = self.ceil_div(rows, group_rows);
        let group = self.group(groups);
        let mut effects = Effects::default();
        self.for_rows(
            &run.tasks[0].axes().collect::<Vec<_>>(),
            group,
            group_rows,
            &mut effects,
            |this, row, effects| {
                this.run_row(run, &row, is_first, &mut team, effects);
            },
        );
        let effect = effects.done(self);
        self.finish(&run.tasks, Launch { strategy: "rows", lanes, groups, effect });
    }

    /// Several vectors at once hide the latency of costly terms, in rows long enough to make up for a longer tail.
    fn lanes_along(&mut self, run: &RowRun) -> i64 {
        let folds: Vec<Fold> = run.tasks.iter().filter_map(|task| self.main_fold(task)).collect();
        let terms: Ids = folds.iter().flat_map(|fold| self.fold_operands(fold)).collect();
        let vector = self.vector_lanes();
        let joins_bytes = folds.iter().all(|fold| self.joins_bytes(fold));
        let lanes = vector * if self.has_doubles(&terms) && !joins_bytes { 2 } else { 4 };
        // Rounding to 16 bits after each operation makes even a short term costly.
        let least = if self.computes(&terms, |dtype| dtype.is_float() && dtype.is_narrow()) { 4 } else { COSTLY_TERM };
        let pays = self.options.tile
            && (if joins_bytes { 1 } else { least }..=LONG_BODY).contains(&self.weight(&terms))
            && terms.iter().all(|&term| !self.contains(term, Kind::Loop) && !self.contains(term, Kind::Reduce))
            && folds.iter().all(|fold| self.is_dense(fold) && self.decide_at_least(fold.longest, 16 * lanes));
        if pays { lanes } else { vector }
    }

    /// Whether neighbouring terms load neighbours. Picking them apart would take the registers of further vectors.
    fn is_dense(&mut self, fold: &Fold) -> bool {
        let streams = self.fold_streams(fold);
        streams.iter().all(|stream| matches!(self.step(stream, fold.axis), Step::Still | Step::Near(1)))
    }
}

impl AlongRow for Team {
    fn reduce(&mut self, scheduler: &mut Scheduler, fold: &Fold, row: &Point, effects: &mut Effects) -> Vec<Id> {
        let most = if self.width > scheduler.vector_lanes() { 4 } else { i64::MAX };
        let (unroll, rows) = (scheduler.terms_at_once(fold, 1).min(most), std::slice::from_ref(row));
        // Loops would take longer to start and to finish than a short row takes.
        let mut few = [2, 4].into_iter().filter(|&items| items <= unroll && !row.coordinates.is_empty());
        let Some(items) = few.find(|items| !scheduler.decide_at_least(fold.longest, items * self.item() + 1)) else {
            return scheduler.fold_together(fold, rows, (*self, unroll), &mut Direct, effects);
        };
        let length = scheduler.fold_length(fold, row);
        let along = scheduler.item_coordinates(fold.axis, *self, Graph::ZERO, items, Some(length));
        let terms = scheduler.terms(fold, &Point::grid(rows, &along), effects);
        let total = |(&node, terms): (&Id, Vec<(Partial, _)>)| {
            let parts: Vec<Partial> = terms.into_iter().map(|term| term.0).collect();
            scheduler.combine_runs(node, parts, *self, effects).result(scheduler)
        };
        fold.nodes.iter().zip(terms).map(total).collect()
    }

    fn map(&mut self, scheduler: &mut Scheduler, task: &Task, row: &Point, effects: &mut Effects) {
        let (whole_row, last_start) = ((Graph::ZERO, task.extent(0)), scheduler.last_start(task, self.width));
        scheduler.for_vectors(self.width, whole_row, last_start, effects, |scheduler, column, effects| {
            scheduler.run_task(task, &[row.with(column)], effects);
        });
    }
}
