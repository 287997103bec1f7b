//! The reductions of a task: finding them, and splitting a long one into blocks that can run side by side.

use miniptx_ir::{Axes, DType, Id, Ids, Kind, Op, Reduction, Target};
use miniptx_opt::index::Polynomial;
use rustc_hash::FxHashMap;

use super::{Step, Stream, Task};
use crate::scheduler::Scheduler;
use crate::substitute::{Image, Images};

/// The most elements of a value larger than its inputs that are stored so that a reduction inside it can spread out.
const MAX_STORED_BROADCAST: i64 = 1 << 22;

/// Reductions that can share one loop.
#[derive(Clone, Debug)]
pub struct Fold {
    pub nodes: Ids,
    pub axis: u8,
    /// It varies only in a block of a split reduction.
    pub extent: Id,
    /// An invariant bound on the extent.
    pub longest: Id,
    /// Whether they are `Dot`s, whose chains need loops of their own.
    pub is_chained: bool,
}

/// Where the axis of the blocks goes when a fold is split.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Split {
    Innermost,
    Outermost,
}

impl Scheduler<'_> {
    /// The reductions beneath `roots` that are inside no other.
    pub fn folds(&self, roots: &[Id]) -> Vec<Fold> {
        let is_reduction = |id| self.op(id).kind() == Kind::Reduce;
        let order = self.post_order_by(
            roots,
            |id| self.contains(id, Kind::Reduce),
            |id| if is_reduction(id) { &[] } else { self.sources(id) },
        );
        self.group_folds(order)
    }

    /// Groups the reductions among `nodes`.
    pub fn group_folds(&self, nodes: impl IntoIterator<Item = Id>) -> Vec<Fold> {
        let mut folds: Vec<Fold> = Vec::new();
        let mut known = FxHashMap::default();
        for node in nodes {
            let Op::Reduce(reduction, axis) = self.op(node) else { continue };
            let (extent, is_chained) = (self.sources(node)[0], reduction == Reduction::Dot);
            // A reduction inside a loop shares nothing, or it would drag the others into that loop.
            let key = (axis, extent, is_chained, (!self.free_loops(node).is_empty()).then_some(node));
            let position = *known.entry(key).or_insert(folds.len());
            if position == folds.len() {
                let longest = if self.is_invariant(extent) { extent } else { self.sources(extent)[1] };
                folds.push(Fold { nodes: Ids::new(), axis, extent, longest, is_chained });
            }
            folds[position].nodes.push(node);
        }
        folds
    }

    /// The fold that the task is scheduled around: its only one outside loops, once it has been isolated.
    pub fn main_fold(&self, task: &Task) -> Option<Fold> {
        self.folds(&[task.effect]).into_iter().find(|fold| self.free_loops(fold.nodes[0]).is_empty())
    }

    pub fn fold_operands(&self, fold: &Fold) -> Vec<Id> {
        fold.nodes.iter().flat_map(|&node| &self.sources(node)[1..]).copied().collect()
    }

    /// The extent of `fold`, or for a block of a split one, what is left from its start on. Whatever divides both
    /// this and the longest extent divides every block's.
    pub fn terms_in_all(&mut self, fold: &Fold) -> Polynomial {
        let left = if self.is_invariant(fold.extent) { fold.extent } else { self.sources(fold.extent)[0] };
        self.algebra.polynomial(&mut self.program.graph, left)
    }

    pub fn reduction(&self, node: Id) -> Reduction {
        let Op::Reduce(reduction, _) = self.op(node) else { unreachable!("a fold holds reductions") };
        reduction
    }

    /// The streams of a fold that move along its axis.
    pub fn fold_streams(&mut self, fold: &Fold) -> Vec<Stream> {
        let mut streams = self.streams(&self.fold_operands(fold));
        streams.retain(|stream| self.step(stream, fold.axis) != Step::Still);
        streams
    }

    /// Whether the result depends on pairing neighbours exactly as documented.
    pub fn is_tree(&self, reduction: Reduction, dtype: DType) -> bool {
        let may_regroup = self.options.fast_math && self.options.target != Target::C;
        matches!(reduction, Reduction::Sum | Reduction::Product) && dtype.is_float() && !may_regroup
    }

    /// Whether aligned blocks of the fold can be reduced on their own.
    pub fn can_split(&self, fold: &Fold) -> bool {
        let is_strict = |&node: &Id| {
            matches!(self.reduction(node), Reduction::LeftSum | Reduction::LeftProduct) && self.dtype(node).is_float()
        };
        !fold.nodes.iter().any(is_strict)
    }

    /// Whether lanes that hold neighbouring terms can reduce them together.
    pub fn can_share(&self, fold: &Fold) -> bool {
        self.can_split(fold) && !fold.is_chained
    }

    /// Whether neighbouring lanes do better on neighbouring terms of `fold` than on neighbouring results of `task`.
    pub fn runs_along_rows(&mut self, task: &Task, fold: &Fold) -> bool {
        const ENOUGH_COLUMNS: i64 = 16;
        let streams = self.fold_streams(fold);
        let far = |axis| streams.iter().filter(|stream| self.step(stream, axis) == Step::Far).count();
        let is_flat = self.fold_operands(fold).iter().all(|&operand| !self.contains(operand, Kind::Reduce));
        let (along_rows, along_columns) = (far(fold.axis), far(0));
        self.can_share(fold)
            && (task.rank() == 0
                || is_flat && (along_rows < along_columns || !self.decide_at_least(task.extent(0), ENOUGH_COLUMNS)))
    }

    /// Leaves `task` with at most one fold outside its loops, and none if it is sequential. The others get producers.
    pub fn isolate_fold(&mut self, task: &mut Task) {
        if !self.contains(task.effect, Kind::Reduce) {
            return;
        }
        // What was stored for other tasks may not have been computed yet, and may be this very task's value.
        self.stored.clear();
        let surrounding: Vec<(u8, Id)> = task.axes().collect();
        let mut keeps_one = !self.is_sequential(task);
        for fold in self.folds(&[task.effect]) {
            if !fold.nodes.iter().all(|&node| self.can_store(node)) {
                continue;
            }
            let varies_everywhere = fold.nodes.iter().any(|&node| self.free_axes(node) == task.all_axes());
            if keeps_one && varies_everywhere {
                keeps_one = false;
                self.store_inner_folds(task, &fold);
                continue;
            }
            for &node in &fold.nodes {
                if varies_everywhere || task.shape.is_empty() {
                    self.store_value(node, "a kernel is laid out for one reduction, and this is another");
                } else {
                    self.store_broadcast_operands(&mut [node], &surrounding);
                }
            }
        }
        self.reuse_stored(std::slice::from_mut(&mut task.effect));
    }

    /// Stores the terms of `fold` if they are reductions themselves and take little memory, so that each kernel has one
    /// reduction and can choose its best direction.
    fn store_inner_folds(&mut self, task: &Task, fold: &Fold) {
        let terms: Ids = task.shape.iter().copied().chain([fold.longest]).collect();
        let terms = self.product(&terms);
        let earlier = std::mem::take(&mut self.producers);
        for operand in self.fold_operands(fold) {
            if self.contains(operand, Kind::Reduce)
                && self.can_store(operand)
                && (self.is_within_an_array(operand) || !self.decide_at_least(terms, MAX_STORED_BROADCAST))
            {
                self.store_value(operand, "it is a reduction within another, and each has a best direction");
            }
        }
        self.producers = [earlier, self.fuse_producers()].concat();
    }

    /// The task that reduces each `block` of the terms of `fold`, and the task that finishes from those. A block is a
    /// power of two, so it is a subtree of the documented order.
    pub fn split(&mut self, task: &Task, fold: &Fold, block: Id, place: Split) -> (Task, Task) {
        let blocks = self.ceil_div(fold.extent, block);
        let (rank, shift) = (task.rank(), u8::from(place == Split::Innermost));
        let insert = |items: &[Id], item: Id| -> Ids {
            let mut items = Ids::from(items);
            items.insert(if place == Split::Innermost { items.len() } else { 0 }, item);
            items
        };
        let shape = insert(&task.shape, blocks);
        let term_axis = self.unused_axis(Axes::default(), rank + 1);
        let (number, within) = (self.axis(if shift == 1 { 0 } else { rank }, blocks), self.axis(term_axis, block));
        let first = self.mul(number, block);
        let (term, left) = (self.add(first, within), self.sub(fold.extent, first));
        let extent = self.intern(Op::Min, DType::Index, &[left, block]);
        let mut images: Images = (0..rank).map(|axis| (axis, Image::Axis(axis + shift))).collect();
        images.push((fold.axis, Image::Position(term)));

        let (position, each_block) = (self.position(&task.shape), self.axis(fold.axis, blocks));
        let mut stores = Ids::new();
        let mut partial = |this: &mut Self, value: Id, block: Id| {
            let (buffer, store) = this.store_in_scratch(
                value,
                &shape,
                "it has too few results to fill the device, so its blocks are reduced apart",
            );
            stores.push(store);
            this.load_scratch(buffer, this.dtype(value), &insert(&position, block))
        };
        let (mut finished, outer_span) = (Vec::new(), self.span);
        for &node in &fold.nodes {
            self.span = self.span_of(node);
            let mut operands = Ids::from(&self.sources(node)[1..]);
            self.substitute_all(&mut operands, &images, rank + 1);
            let reduction = self.reduction(node);
            let (of_block, of_blocks) = match reduction {
                Reduction::ArgMin => (Reduction::Min, reduction),
                Reduction::ArgMax => (Reduction::Max, reduction),
                Reduction::Dot => (reduction, Reduction::Sum),
                _ => (reduction, reduction),
            };
            let value = self.reduce(of_block, term_axis, extent, &operands);
            let values = partial(self, value, each_block);
            let mut result = self.reduce(of_blocks, fold.axis, blocks, &[values]);
            let is_position = self.dtype(node) == DType::Index && of_block != reduction;
            if is_position && place == Split::Innermost && matches!(self.options.target, Target::Cpu { .. }) {
                result = self.search_block(task, node, result, block);
            } else if is_position {
                let best = self.reduce(reduction, term_axis, extent, &operands);
                let best = self.add(first, best);
                result = partial(self, best, result);
            }
            finished.push((node, result));
        }
        self.span = outer_span;
        let rest = self.replace(task.effect, &finished);
        let effect = self.seq(&stores);
        (Task { shape, effect }, Task { shape: task.shape.clone(), effect: rest })
    }

    /// The position `node`, given the `number` of the block that has it. Keeping track of positions costs several
    /// times what an extreme does, so only that block is searched. A short one steps back, among lesser terms.
    fn search_block(&mut self, task: &Task, node: Id, number: Id, block: Id) -> Id {
        let Op::Reduce(reduction, axis) = self.op(node) else { unreachable!("a fold holds reductions") };
        let (buffer, effect) = self.store_in_scratch(number, &task.shape, "it is the only block to be searched");
        self.producers.push(Task { shape: task.shape.clone(), effect });
        let (position, mut sources) = (self.position(&task.shape), Ids::from(self.sources(node)));
        let number = self.load_scratch(buffer, DType::Index, &position);
        let (own, last) = (self.mul(number, block), self.sub(sources[0], block));
        let (first, within) = (self.min(own, last), self.axis(axis, block));
        let term = self.add(first, within);
        self.substitute_all(&mut sources[1..], &[(axis, Image::Position(term))], task.rank());
        let found = self.reduce(reduction, axis, block, &sources[1..]);
        self.add(first, found)
    }

    /// The task of the whole blocks among the innermost `blocks` of a split, and that of the last if it may be short.
    pub fn peel_last_block(&mut self, blocks: &Task, terms: Id) -> (Task, Option<Task>) {
        let fold = self.main_fold(blocks).expect("blocks have a fold");
        let mut whole =
            Task { shape: blocks.shape.clone(), effect: self.replace(blocks.effect, &[(fold.extent, fold.longest)]) };
        if self.as_int(fold.longest).is_some_and(|block| self.decide_multiple(terms, block as i64)) {
            return (whole, None);
        }
        let last = self.with_int(Op::Add, blocks.extent(0), -1);
        whole.shape[usize::from(blocks.rank()) - 1] = last;
        let others: Vec<u8> = (1..blocks.rank()).rev().collect();
        (whole, Some(self.reorder(blocks, &others, &[(0, Image::Position(last))])))
    }

    /// The least power of two, of at least `least`, that cuts `fold` into blocks of which all `results` together have
    /// about `wanted`. The host computes it for each call.
    pub fn block_for(&mut self, fold: &Fold, results: Id, wanted: i64, least: i64) -> Id {
        let least = if fold.is_chained { least.max(Reduction::CHAIN) } else { least };
        let terms = self.mul(fold.extent, results);
        let block = self.ceil_div_by(terms, wanted);
        self.power_of_two_from(block, least)
    }

    /// The least power of two that is at least `x`, and at least the power of two `least`.
    pub fn power_of_two_from(&mut self, x: Id, least: i64) -> Id {
        let units = self.ceil_div_by(x, least);
        let units = self.with_int(Op::Max, units, 1);
        let below = self.with_int(Op::Add, units, -1);
        let (zeros, one, width) = (self.unary(Op::Clz, below), self.index(1), self.index(64));
        let exponent = self.sub(width, zeros);
        let power = self.shl(one, exponent);
        let power = self.max(power, one);
        self.with_int(Op::Mul, power, least)
    }
}
