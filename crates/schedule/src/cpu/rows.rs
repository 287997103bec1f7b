//! Lanes along the terms of a reduction. A group has some rows, and goes along each once for every task of the run.

use miniptx_ir::{Effects, Graph, Id, Ids, Op};

use crate::emit::{AlongRow, Direct, Partial, Point, Team};
use crate::finish::Launch;
use crate::scheduler::Scheduler;
use crate::task::{Fold, RowRun, Task};

impl Scheduler<'_> {
    pub fn cpu_rows(&mut self, run: &RowRun) {
        let lanes = self.vector_lanes();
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
}

impl AlongRow for Team {
    fn reduce(&mut self, scheduler: &mut Scheduler, fold: &Fold, row: &Point, effects: &mut Effects) -> Vec<Id> {
        let (unroll, rows) = (scheduler.terms_at_once(fold, 1), std::slice::from_ref(row));
        // Loops would take longer to start and to finish than a short row takes.
        let mut few = [2, 4].into_iter().filter(|&items| items <= unroll && !row.coordinates.is_empty());
        let Some(items) = few.find(|items| !scheduler.decide_at_least(fold.longest, items * self.item() + 1)) else {
            return scheduler.fold(fold, rows, *self, unroll, &mut Direct);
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
        scheduler.for_vectors(self.width, Graph::ZERO, task.extent(0), effects, |scheduler, column, effects| {
            scheduler.run_task(task, &[row.with(column)], effects);
        });
    }
}
