//! Rangeify: pushing every change of position down to the loads, and choosing which values to store on the way.
//!
//! A value is recomputed wherever it is used unless that would repeat real work: because it is broadcast along a long
//! axis, or is wanted at several positions. A stored value gets a task and a scratch buffer of its own.

use miniptx_ir::{
    Axes, BufferId, DType, Graph, Id, Ids, Kind, Kinds, Nest, Op, Reduction, SHORT_AXIS, Storage, Target,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::scheduler::Scheduler;
use crate::substitute::{Image, Images};
use crate::task::Task;
use crate::uses::{self, Uses};

/// The operations for each element that storing a value and loading it again are worth.
const WORTH_STORING: i64 = 64;
/// Likewise for a value that is broadcast, which is stored once and used many times.
const WORTH_STORING_ONCE: i64 = 12;
/// The elements from which a kernel is long enough to repay one more launch.
const WORTH_A_LAUNCH: i64 = 1 << 16;
/// The most nodes that are copied rather than stored, which keeps code and compile time linear.
const MAX_COPY: usize = 256;
/// Likewise for a value that is larger than every array it is made of.
const MAX_BROADCAST_COPY: usize = 4096;

impl Scheduler<'_> {
    /// The tasks that do what `nests` do, in order.
    pub fn rangeify(&mut self, mut nests: Vec<Nest>) -> Vec<Task> {
        nests.retain(|nest| nest.shape.iter().all(|&extent| self.as_int(extent) != Some(0)));
        let mut effects: Vec<Id> = nests.iter().map(|nest| nest.effect).collect();
        self.tabulate(&mut effects);
        let touches_arrays = Kinds::of(&[Kind::Axis, Kind::At, Kind::Reduce, Kind::Load, Kind::Store]);
        let order = self.post_order(&effects, |id| self.kinds(id).meets(touches_arrays));
        let moves = effects.iter().any(|&effect| self.kinds(effect).meets(Kinds::of(&[Kind::At, Kind::Reduce])));
        let uses = if moves { uses::count(self, &order) } else { FxHashMap::default() };
        self.map_in_order(&mut effects, &order, |this, id, sources| {
            let lowered = match this.op(id) {
                Op::At => this.move_position(sources),
                Op::Reduce(reduction, axis) => {
                    let is_shared = uses[&this.sources(id)[1]].users > 1;
                    this.lower_reduction(reduction, axis, sources, is_shared)
                }
                Op::Load(buffer) => this.flat_load(buffer, sources[0], sources[1], &sources[2..]),
                Op::Store(buffer) => {
                    this.store_broadcast_operands(sources, &[]);
                    this.lay_out_result(buffer, sources[2], &sources[3..]);
                    this.flat_store(buffer, sources[0], sources[1], sources[2], &sources[3..])
                }
                _ => {
                    this.store_broadcast_operands(sources, &[]);
                    this.remake(id, sources)
                }
            };
            match uses.get(&id).and_then(Uses::positions_that_meet) {
                Some(positions) if this.repeats_work(lowered, positions) => {
                    this.store_value(lowered, "it costs too much to compute at each use")
                }
                // In a chain of normalizations, each reduction would compute all the steps before it again.
                _ if this.contains(id, Kind::Reduce)
                    && uses.get(&id).is_some_and(Uses::is_reduced_often)
                    && this.repeats_work(lowered, 2) =>
                {
                    this.store_value(lowered, "it costs too much to compute in each of its reductions")
                }
                _ => lowered,
            }
        });
        self.reuse_stored(&mut effects);
        let mut tasks = self.fuse_producers();
        let mut last: Vec<Task> = Vec::new();
        for (nest, effect) in nests.iter().zip(effects).filter(|&(_, effect)| effect != Graph::START) {
            self.join_or_push(&mut last, Task { shape: nest.shape.clone(), effect });
        }
        tasks.append(&mut last);
        tasks
    }

    /// An `At` of `sources`.
    fn move_position(&mut self, sources: &[Id]) -> Id {
        let (mut x, indices) = (sources[0], &sources[1..]);
        let images: Images =
            self.free_axes(x).iter().map(|axis| (axis, Image::Position(indices[usize::from(axis)]))).collect();
        let is_lookup = indices.iter().any(|&index| self.contains(index, Kind::Load));
        let spreads = self.free_axes(x).iter().count()
            < indices.iter().fold(Axes::default(), |all, &i| all.or(self.free_axes(i))).iter().count();
        let repeats = self.contains(x, Kind::Reduce) && (is_lookup || spreads && self.is_within_an_array(x));
        if self.can_store(x) && (repeats || self.is_too_long_to_copy(x)) {
            let why = if repeats { "it is a reduction that is read repeatedly" } else { "it is too long to copy" };
            x = self.store_value(x, why);
        } else if is_lookup && self.is_written_table(x) {
            x = self.store_value(x, "it is a table that is written out, and each lookup would go through all of it");
        }
        self.substitute(x, &images)
    }

    /// Whether `x` is a list of numbers, long enough that a load beats choosing among them.
    fn is_written_table(&mut self, x: Id) -> bool {
        self.is_tuned()
            && self.can_store(x)
            && !self.contains(x, Kind::Load)
            && self.costs_at_least(x, WORTH_STORING / 2)
            && {
                let entries = self.elements_along(x, self.free_axes(x));
                self.as_int(entries).is_some_and(|entries| entries <= MAX_COPY as i128)
            }
    }

    fn lower_reduction(&mut self, reduction: Reduction, axis: u8, sources: &mut [Id], is_shared: bool) -> Id {
        let (extent, operands) = (self.simplest(sources[0]), &mut sources[1..]);
        self.store_broadcast_operands(operands, &[]);
        if is_shared && self.can_store(operands[0]) && self.is_too_long_to_copy(operands[0]) {
            operands[0] = self.store_value(operands[0], "it is too long to copy into each of its reductions");
        }
        let has_order = self.is_tree(reduction, self.dtype(operands[0]));
        let unrolls = self.options.target != Target::C || has_order;
        let fixed = self.as_int(extent).map(|length| length as i64);
        let unrolls = unrolls && self.is_small(operands, MAX_COPY);
        match fixed.or_else(|| if unrolls { self.fix_short_fold(axis, extent, operands) } else { None }) {
            Some(length) if length <= 1 || (unrolls && length <= SHORT_AXIS) => {
                self.unrolled_fold(reduction, axis, length, operands)
            }
            _ => self.reduce(reduction, axis, extent, operands),
        }
    }

    /// The `extent` of a fold over a few coefficients, if it has so many results that it deserves a plan of its own.
    fn fix_short_fold(&mut self, axis: u8, extent: Id, operands: &[Id]) -> Option<i64> {
        let widest = *operands.iter().max_by_key(|&&operand| self.free_axes(operand).iter().count())?;
        let results = self.elements_along(widest, self.free_axes(widest).without(Axes::only(axis)));
        let is_short = self.is_tuned()
            && self.as_int(results).is_none()
            && self.is_invariant(extent)
            && !self.decide_at_least(extent, SHORT_AXIS + 1)
            && self.decide_at_least(results, WORTH_A_LAUNCH);
        is_short.then(|| self.program.fix(extent))
    }

    /// The product of the extents of `axes`, which are free in `x`.
    pub fn elements_along(&mut self, x: Id, axes: Axes) -> Id {
        let shape: Ids = axes.iter().map(|axis| self.extent_of(x, axis)).collect();
        self.product(&shape)
    }

    /// Stores each of `operands` that is costly and would be computed again along an axis that only the others have, or
    /// that is among the `surrounding` ones.
    pub fn store_broadcast_operands(&mut self, operands: &mut [Id], surrounding: &[(u8, Id)]) {
        let own = operands.iter().fold(Axes::default(), |all, &operand| all.or(self.free_axes(operand)));
        let all = surrounding.iter().fold(own, |all, &(axis, _)| all.or(Axes::only(axis)));
        for position in 0..operands.len() {
            let x = operands[position];
            if self.free_axes(x) == all || !self.can_store(x) {
                continue;
            }
            let extent = |axis| match operands.iter().filter(|&&other| self.free_axes(other).has(axis)).min() {
                Some(&other) => self.extent_of(other, axis),
                None => surrounding.iter().find(|&&(known, _)| known == axis).expect("it is one of `all`").1,
            };
            let missing: Ids = all.without(self.free_axes(x)).iter().map(extent).collect();
            if self.is_worth_storing_once(x, &missing) {
                operands[position] = self.store_value(x, "it is broadcast, and would be computed again and again");
            }
        }
    }

    fn is_worth_storing_once(&mut self, x: Id, missing: &[Id]) -> bool {
        let repeats = self.product(missing);
        let is_short = self.as_int(repeats).is_some_and(|repeats| repeats <= SHORT_AXIS.into());
        if self.contains(x, Kind::Reduce) {
            return !is_short || self.is_within_an_array(x);
        }
        if is_short || !self.is_tuned() || self.free_axes(x).is_empty() || !self.costs_at_least(x, WORTH_STORING_ONCE) {
            return false;
        }
        let elements = self.elements_along(x, self.free_axes(x));
        let elements = self.mul(elements, repeats);
        self.is_within_an_array(x) && self.decide_at_least(elements, WORTH_A_LAUNCH)
    }

    /// Whether computing `x` at this many `positions` is more work than storing it.
    fn repeats_work(&self, x: Id, positions: i64) -> bool {
        self.can_store(x)
            && !self.free_axes(x).is_empty()
            && (self.contains(x, Kind::Reduce) || self.costs_at_least(x, WORTH_STORING / (positions - 1)))
            && self.is_within_an_array(x)
    }

    fn is_too_long_to_copy(&self, x: Id) -> bool {
        !self.is_small(&[x], MAX_COPY) && (self.is_within_an_array(x) || !self.is_small(&[x], MAX_BROADCAST_COPY))
    }

    /// Whether `x` is computed, and once for the whole step.
    pub fn can_store(&self, x: Id) -> bool {
        let is_plain_load = matches!(self.op(x), Op::Load(_)) && !self.contains(x, Kind::Reduce);
        let is_value = self.dtype(x) != DType::Void && !self.contains(x, Kind::Store) && self.free_loops(x).is_empty();
        is_value && !is_plain_load && !self.is_invariant(x) && !matches!(self.op(x), Op::Axis(_))
    }

    /// Whether `x` has no more axes than one of the arrays that it is made of, so that storing it takes little memory.
    pub fn is_within_an_array(&self, x: Id) -> bool {
        let axes = self.free_axes(x);
        let mut found = axes.iter().count() <= 1;
        self.post_order(&[x], |id| {
            let covers = axes.without(self.free_axes(id)).is_empty();
            found = found || covers && (matches!(self.op(id), Op::Load(_)) || id != x && self.stored.contains_key(&id));
            covers && !found
        });
        found
    }

    /// Has `x` computed by a task of its own, and gives the load that stands for it.
    pub fn store_value(&mut self, x: Id, why: &'static str) -> Id {
        if let Some(&load) = self.stored.get(&x) {
            return load;
        }
        let mut axes: Vec<u8> = self.free_axes(x).iter().collect();
        axes.reverse();
        let axes: Vec<u8> = self.memory_order(&[x], &axes).into_iter().map(|position| axes[position]).collect();
        let shape: Ids = axes.iter().map(|&axis| self.extent_of(x, axis)).collect();
        let numbered: Images = axes.iter().rev().zip(0..).map(|(&axis, number)| (axis, Image::Axis(number))).collect();
        let mut value = [x];
        self.reuse_stored(&mut value);
        let value = self.substitute(value[0], &numbered);
        let (buffer, effect) = self.store_in_scratch(value, &shape, why);
        self.producers.push(Task { shape: shape.clone(), effect });

        let indices: Ids = axes.iter().zip(&shape).map(|(&axis, &extent)| self.axis(axis, extent)).collect();
        let load = self.load_scratch(buffer, self.dtype(x), &indices);
        self.stored.insert(x, load);
        load
    }

    /// A new row-major buffer, and the store that fills it with `value` in a task of this `shape`.
    pub fn store_in_scratch(&mut self, value: Id, shape: &[Id], why: &'static str) -> (BufferId, Id) {
        let dtype = self.stored_type(value);
        let name = format!("tmp{}", self.program.buffers.len());
        let buffer = self.program.add_buffer(&name, dtype, shape, Storage::Scratch);
        self.program[buffer].stored_for = Some((self.span_of(value), why));
        let (value, position) = (self.cast(value, dtype), self.position(shape));
        (buffer, self.flat_store(buffer, Graph::START, Graph::TRUE, value, &position))
    }

    /// The type that `value` has in memory.
    pub fn stored_type(&self, value: Id) -> DType {
        if self.dtype(value) == DType::Index { DType::I64 } else { self.dtype(value) }
    }

    pub fn load_scratch(&mut self, buffer: BufferId, dtype: DType, indices: &[Id]) -> Id {
        let load = self.flat_load(buffer, Graph::START, Graph::TRUE, indices);
        self.cast(load, dtype)
    }

    /// Makes `roots` load what is stored anyway, rather than compute it again.
    pub fn reuse_stored(&mut self, roots: &mut [Id]) {
        if self.stored.is_empty() {
            return;
        }
        let stops = |id| if self.stored.contains_key(&id) { &[][..] } else { self.sources(id) };
        let order = self.post_order_by(roots, |id| !self.is_invariant(id), stops);
        self.map_in_order(roots, &order, |this, id, sources| match this.stored.get(&id) {
            Some(&load) => load,
            None => this.rebuild(id, sources),
        });
    }

    /// Lays a new result out like what it is computed from, as NumPy does.
    fn lay_out_result(&mut self, buffer: BufferId, value: Id, indices: &[Id]) {
        let is_open = self.program[buffer].storage == Storage::Result && self.program[buffer].strides.is_empty();
        if is_open && indices.len() > 1 && !self.options.row_major {
            let axes: Vec<u8> = (0..indices.len() as u8).rev().collect();
            let order = self.memory_order(&[value], &axes);
            self.lay_out_densely(buffer, &order);
        }
    }

    /// The producers in order, with those that can share a kernel joined.
    pub fn fuse_producers(&mut self) -> Vec<Task> {
        let mut levels: Vec<Vec<Task>> = Vec::new();
        let mut level_after: FxHashMap<BufferId, usize> = FxHashMap::default();
        for task in std::mem::take(&mut self.producers) {
            let reads: FxHashSet<BufferId> = self.buffers_read(task.effect);
            let level = reads.iter().filter_map(|buffer| level_after.get(buffer)).copied().max().unwrap_or(0);
            level_after.extend(self.access(task.effect).map(|store| (store.buffer, level + 1)));
            levels.resize_with(levels.len().max(level + 1), Vec::new);
            self.join_or_push(&mut levels[level], task);
        }
        levels.into_iter().flatten().collect()
    }

    /// Adds `task` to others that it is independent of, in one kernel with one of them if their shapes agree.
    fn join_or_push(&mut self, tasks: &mut Vec<Task>, task: Task) {
        const RECENT: usize = 8;
        for earlier in tasks.iter_mut().rev().take(RECENT) {
            if self.is_sequential(earlier) == self.is_sequential(&task)
                && self.decide_same_shape(&earlier.shape, &task.shape)
            {
                earlier.effect = self.seq(&[earlier.effect, task.effect]);
                return;
            }
        }
        tasks.push(task);
    }
}
