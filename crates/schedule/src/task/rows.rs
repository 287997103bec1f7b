//! Row fusion: tasks that reduce the same rows, and one that then uses those results all along them, share a kernel.
//! Each row is then read from memory once.

use miniptx_ir::{BufferId, Id, Ids, Op, Target};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Fold, Task};
use crate::scheduler::Scheduler;
use crate::substitute::{Image, Images};

/// The most tasks in one kernel.
const MAX_RUN: usize = 8;
/// The rows that fill a GPU when a block has several side by side.
const ENOUGH_COLUMNS: i64 = 1 << 12;

/// Tasks that run one after another on each row. All but the last have a fold along the row and the shape of the rows;
/// the last may instead have the row itself as its innermost axis.
pub struct RowRun {
    pub tasks: Vec<Task>,
    /// The loads that read what an earlier task of the run stores for the same row.
    pub forwarded: FxHashMap<Id, BufferId>,
    /// The scratch buffers that nothing outside the run reads.
    pub unneeded: FxHashSet<BufferId>,
    /// Whether neighbouring rows, rather than a row's terms, lie side by side in memory.
    pub is_across: bool,
}

impl RowRun {
    pub fn of(task: Task) -> RowRun {
        RowRun { tasks: vec![task], forwarded: FxHashMap::default(), unneeded: FxHashSet::default(), is_across: false }
    }

    pub fn rows(&self) -> &[Id] {
        &self.tasks[0].shape
    }
}

impl Scheduler<'_> {
    /// Groups `tasks` into runs, most of them of one task.
    pub fn fuse_rows(&mut self, tasks: Vec<Task>) -> Vec<RowRun> {
        let fuses = tasks.len() > 1 && self.is_tuned();
        let mut runs: Vec<RowRun> = Vec::new();
        let mut last_reader = FxHashMap::default();
        for task in tasks {
            let joined = runs.last().filter(|_| fuses).and_then(|run| self.join(run, &task));
            let number = runs.len() - usize::from(joined.is_some());
            if fuses {
                last_reader.extend(self.buffers_read(task.effect).into_iter().map(|buffer| (buffer, number)));
            }
            match joined {
                Some(joined) => {
                    runs[number].forwarded.extend(joined.forwarded);
                    runs[number].tasks.extend(joined.tasks);
                    runs[number].is_across = joined.is_across;
                }
                None => runs.push(RowRun::of(task)),
            }
        }
        for (number, run) in runs.iter_mut().enumerate() {
            run.unneeded = run.forwarded.values().copied().filter(|buffer| last_reader[buffer] == number).collect();
        }
        runs
    }

    /// The fold of `task`, if it has just one and its rows fit in registers or in cache; and whether they lie across
    /// memory.
    fn row_fold(&mut self, task: &Task) -> Option<(Fold, bool)> {
        let [fold] = <[Fold; 1]>::try_from(self.folds(&[task.effect])).ok()?;
        let is_simple = !self.is_sequential(task)
            && self.free_loops(fold.nodes[0]).is_empty()
            && self.can_share(&fold)
            && self.folds(&self.fold_operands(&fold)).is_empty();
        let (is_across, rows) = (is_simple && !self.runs_along_rows(task, &fold), self.product(&task.shape));
        let target = self.options.target;
        let longest = match target {
            _ if !is_simple => return None,
            Target::Gpu { .. } if !is_across => crate::gpu::LONGEST_ROW,
            Target::Gpu { .. } if self.decide_at_least(rows, ENOUGH_COLUMNS) => crate::gpu::LONGEST_COLUMN,
            Target::Cpu { .. } if !is_across => crate::cpu::LONGEST_ROW,
            _ => return None,
        };
        (!self.decide_at_least(fold.extent, longest + 1)).then_some((fold, is_across))
    }

    /// What `task` adds to `run`, if it can join it.
    fn join(&mut self, run: &RowRun, task: &Task) -> Option<RowRun> {
        let last = run.tasks.last().filter(|_| run.tasks.len() < MAX_RUN)?;
        let (fold, is_across) = self.row_fold(last)?;
        let task =
            if is_across && task.rank() > last.rank() { self.with_row_innermost(task, last)? } else { task.clone() };
        let forwarded = self.forwarded_loads(run, &task, fold.extent, is_across)?;
        Some(RowRun { forwarded, is_across, ..RowRun::of(task) })
    }

    /// `task`, with the axis innermost along which it broadcasts what `reduction` stores.
    fn with_row_innermost(&mut self, task: &Task, reduction: &Task) -> Option<Task> {
        let stored = self.access(*self.stores(reduction).first()?)?.buffer;
        let load = self.loads(&[task.effect]).into_iter().find(|&load| self.op(load) == Op::Load(stored))?;
        let row = task.all_axes().without(self.free_axes(load)).iter().next()?;
        let order: Vec<u8> = task.axes().map(|(axis, _)| axis).filter(|&axis| axis != row).chain([row]).collect();
        Some(self.reorder(task, &order, &[]))
    }

    /// The loads by which `task` reads the results of `run`, whose rows have this `length`, if it needs no other row's.
    fn forwarded_loads(
        &mut self,
        run: &RowRun,
        task: &Task,
        length: Id,
        is_across: bool,
    ) -> Option<FxHashMap<Id, BufferId>> {
        let last = run.tasks.last()?;
        let spans_row = task.shape.len() > last.shape.len();
        let mut shape = task.shape.clone();
        if !spans_row {
            shape.push(self.row_fold(task).filter(|found| found.1 == is_across)?.0.extent);
        } else if !self.folds(&[task.effect]).is_empty() {
            return None;
        }
        let renumbered: Images = (0..last.rank()).map(|axis| (axis, Image::Axis(axis + u8::from(spans_row)))).collect();
        let mut written = FxHashMap::default();
        for store in run.tasks.iter().flat_map(|task| self.stores(task)).collect::<Ids>() {
            let (buffer, offset) = self.access(store).map(|store| (store.buffer, store.indices[0]))?;
            let offset = self.substitute(offset, &renumbered);
            // Several stores to one buffer are an unrolled axis, which has no one value to pass on.
            written.entry(buffer).and_modify(|only| *only = None).or_insert(Some(self.simplest(offset)));
        }
        let mut forwarded = FxHashMap::default();
        for load in self.loads(&[task.effect]) {
            let access = self.access(load)?;
            match written.get(&access.buffer) {
                Some(&offset) if offset == Some(access.indices[0]) => _ = forwarded.insert(load, access.buffer),
                Some(_) => return None,
                None => {}
            }
        }
        let whole: Ids = run.rows().iter().copied().chain([length]).collect();
        (!forwarded.is_empty() && self.decide_same_shape(&shape, &whole)).then_some(forwarded)
    }
}
