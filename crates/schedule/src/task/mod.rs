//! Tasks: what one kernel is to do, before it is spread over groups and lanes.

mod arrange;
mod cost;
mod folds;
mod reuse;
mod rows;
mod streams;

use miniptx_ir::{Axes, BufferId, Graph, Id, Ids, Kind, Kinds, Op};
use rustc_hash::FxHashSet;

pub use folds::{Fold, Split};
pub use rows::RowRun;
pub use streams::{Step, Stream};

use crate::scheduler::Scheduler;

/// A nest without `At`s, whose accesses have flat offsets.
#[derive(Clone, Debug)]
pub struct Task {
    /// From the outermost loop to the innermost, which is axis 0.
    pub shape: Ids,
    pub effect: Id,
}

impl Task {
    pub fn rank(&self) -> u8 {
        self.shape.len() as u8
    }

    pub fn extent(&self, axis: u8) -> Id {
        self.shape[self.shape.len() - 1 - usize::from(axis)]
    }

    /// Each axis with its extent, from the outermost.
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (u8, Id)> {
        (0..self.rank()).rev().zip(self.shape.clone())
    }

    pub fn all_axes(&self) -> Axes {
        (0..self.rank()).fold(Axes::default(), |all, axis| all.or(Axes::only(axis)))
    }
}

impl Scheduler<'_> {
    /// The effects that `task` does in no particular order. Unless it is sequential, they are stores.
    pub fn stores(&self, task: &Task) -> Ids {
        let is_seq = |id| self.op(id) == Op::Seq;
        let order = self.post_order_by(
            std::slice::from_ref(&task.effect),
            |id| id != Graph::START,
            |id| {
                if is_seq(id) { self.sources(id) } else { &[] }
            },
        );
        order.into_iter().filter(|&id| !is_seq(id)).collect()
    }

    /// Whether the order of the task's accesses matters, so that it has to run as written, on one lane.
    pub fn is_sequential(&self, task: &Task) -> bool {
        let orders = Kinds::of(&[Kind::Store, Kind::Seq]);
        let is_lone_store = |&id: &Id| {
            self.op(id).kind() == Kind::Store
                && self.sources(id).iter().all(|&source| !self.kinds(source).meets(orders))
        };
        task.shape.is_empty() && !self.stores(task).iter().all(is_lone_store)
    }

    /// The loads beneath `roots`.
    pub fn loads(&self, roots: &[Id]) -> Vec<Id> {
        let mut found = self.post_order(roots, |id| self.contains(id, Kind::Load));
        found.retain(|&id| self.op(id).kind() == Kind::Load);
        found
    }

    pub fn buffers_read(&self, root: Id) -> FxHashSet<BufferId> {
        self.loads(&[root]).into_iter().filter_map(|load| self.access(load)).map(|load| load.buffer).collect()
    }

    /// Whether running `task` twice at a position does no harm, since it overwrites nothing that it reads.
    pub fn can_repeat(&self, task: &Task) -> bool {
        let read = self.buffers_read(task.effect);
        let mut written = self.stores(task).into_iter().filter_map(|store| Some(self.access(store)?.buffer));
        written.all(|buffer| !read.contains(&buffer) && self.program[buffer].may_replace.is_empty())
    }

    /// Notes which inputs the results of `task`, the program's only one, may overwrite as it goes.
    pub fn allow_in_place(&mut self, task: &Task) {
        if self.is_sequential(task) || self.contains(task.effect, Kind::Reduce) {
            return;
        }
        let place = |this: &Self, id| this.access(id).map(|access| (access.buffer, access.indices[0]));
        let reads: Vec<_> = self.loads(&[task.effect]).into_iter().filter_map(|load| place(self, load)).collect();
        for store in self.stores(task) {
            let Some((written, offset)) = place(self, store).filter(|&(buffer, _)| self.is_native(buffer)) else {
                continue;
            };
            let elsewhere: FxHashSet<_> = reads.iter().filter(|read| read.1 != offset).map(|read| read.0).collect();
            let is_safe = |buffer: &BufferId| !elsewhere.contains(buffer) && self.is_native(*buffer);
            self.program[written].may_replace = reads.iter().map(|read| read.0).filter(is_safe).collect();
        }
    }
}
