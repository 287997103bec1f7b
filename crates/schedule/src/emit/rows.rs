//! Running a [`RowRun`] on one row.

use miniptx_ir::{Effects, Id, Ids};
use rustc_hash::FxHashMap;

use super::Point;
use crate::scheduler::Scheduler;
use crate::task::{Fold, RowRun, Task};

/// How a target's lanes go along a row.
pub trait AlongRow {
    /// The result of each reduction of `fold`, on every lane.
    fn reduce(&mut self, scheduler: &mut Scheduler, fold: &Fold, row: &Point, effects: &mut Effects) -> Vec<Id>;
    /// Runs `task`, whose innermost axis is the row.
    fn map(&mut self, scheduler: &mut Scheduler, task: &Task, row: &Point, effects: &mut Effects);
}

impl Scheduler<'_> {
    /// Runs every task of `run` on `row`. Only the lane that `is_first` stores what the row has one of.
    pub fn run_row(
        &mut self,
        run: &RowRun,
        row: &Point,
        is_first: Id,
        lanes: &mut dyn AlongRow,
        effects: &mut Effects,
    ) {
        let mut results = FxHashMap::default();
        for task in &run.tasks {
            let mut row = row.clone();
            row.known.extend(run.forwarded.iter().filter_map(|(&load, buffer)| Some((load, *results.get(buffer)?))));
            let Some(fold) = self.main_fold(task) else {
                row.coordinates.iter_mut().for_each(|along| along.axis += 1);
                return lanes.map(self, task, &row, effects);
            };
            let outer_span = self.span;
            self.span = self.span_of(fold.nodes[0]);
            let totals = lanes.reduce(self, &fold, &row, effects);
            self.span = outer_span;
            row.known.extend(fold.nodes.iter().copied().zip(totals));
            let (stores, row) = (self.stores(task), [row]);
            let values = self.evaluate(&self.store_operands(&stores), &row);
            let mut needed = Ids::new();
            for (&node, store) in stores.iter().filter_map(|node| Some((node, self.access(*node)?))) {
                results.extend(store.value.map(|value| (store.buffer, values.at(value, 0))));
                needed.extend((!run.unneeded.contains(&store.buffer)).then_some(node));
            }
            self.store_values(&needed, &values, &row, is_first, effects);
        }
    }
}
