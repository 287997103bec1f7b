//! Contractions. What the terms need along the lanes is first packed into panels, one vector wide and the whole fold
//! long, so that the inner loop reads it in order. Each panel stays in cache while all the rows go by.

use miniptx_ir::{DType, Graph, Id, Ids, Op};

use super::lanes::Blocking;
use crate::scheduler::Scheduler;
use crate::substitute::{Image, Images};
use crate::task::{Fold, Split, Step, Task};

/// A long fold with at most `FEW_RESULTS` is not packed, but taken this many terms at a time.
const CACHED_TERMS: i64 = 1 << 10;
const FEW_RESULTS: i64 = 1 << 14;
/// The panels from which the rows are packed too, if their terms lie far apart.
const WORTH_TURNING: i64 = 4;

impl Scheduler<'_> {
    /// Launches `task` if it is a contraction.
    pub fn cpu_panels(&mut self, task: &Task, fold: &Fold) -> bool {
        let vector = self.vector_lanes();
        let Some(task) = self.as_contraction(task, fold, vector) else { return false };
        let fold = self.main_fold(&task).expect("a contraction has a fold");
        let (lanes, height) = self.register_tile(&task, &fold);
        let blocking = Blocking { strategy: "panels", lanes, height, group: None, across: None };
        if self.is_long_and_narrow(&task, &fold) {
            let block = self.index(CACHED_TERMS);
            let (blocks, rest) = self.split(&task, &fold, block, Split::Outermost);
            self.cpu_blocks(&blocks, &blocking);
            self.launch(rest);
            return true;
        }

        // The axes become: those outside, which panel, the rows, and the place within the panel.
        let (rank, width, lane_extent) = (task.rank(), task.extent(0), self.index(lanes));
        let panels = self.ceil_div_by(width, lanes);
        let (panel, place) = (self.axis(2, panels), self.axis(0, lane_extent));
        // The last panel steps back to fit.
        let (own, last) = (self.with_int(Op::Mul, panel, lanes), self.with_int(Op::Add, width, -lanes));
        let first = self.min(own, last);
        let column = self.add(first, place);
        let mut images: Images = (2..rank).map(|axis| (axis, Image::Axis(axis + 1))).collect();
        images.push((0, Image::Position(column)));
        let mut stores = self.stores(&task);
        self.substitute_all(&mut stores, &images, rank + 1);
        let is_own = self.le(own, column);
        for store in &mut stores {
            let mut sources = Ids::from(self.sources(*store));
            sources[1] = self.and(sources[1], is_own);
            *store = self.rebuild(*store, &sources);
        }
        let mut shape = task.shape.clone();
        shape.insert(usize::from(rank) - 2, panels);
        shape[usize::from(rank)] = lane_extent;
        let mut task = Task { shape, effect: self.seq(&stores) };

        let fold = self.main_fold(&task).expect("a contraction has a fold");
        let mut packed = Vec::new();
        for (node, side) in self.side_operands(&fold) {
            let (terms, along_side) = ((fold.axis, fold.extent), (side, task.extent(side)));
            if side == 0 {
                packed.push((node, self.pack(&task, node, [terms, along_side])));
            } else if self.streams(&[node]).iter().any(|stream| self.step(stream, fold.axis) == Step::Far)
                && self.decide_at_least(width, WORTH_TURNING * lanes)
            {
                packed.push((node, self.pack(&task, node, [along_side, terms])));
            }
        }
        task.effect = self.replace(task.effect, &packed);
        self.cpu_blocks(&task, &blocking);
        true
    }

    /// Whether a panel would outgrow the cache, while a stretch of the operands as they lie would stay in it.
    fn is_long_and_narrow(&mut self, task: &Task, fold: &Fold) -> bool {
        let results = self.product(&task.shape);
        self.fold_streams(fold).iter().all(|stream| matches!(self.step(stream, 0), Step::Still | Step::Near(1)))
            && self.can_split(fold)
            && self.decide_at_least(fold.extent, 8 * CACHED_TERMS)
            && !self.decide_at_least(results, FEW_RESULTS + 1)
    }

    /// The lanes and the rows whose running results fill about three quarters of the registers.
    fn register_tile(&mut self, task: &Task, fold: &Fold) -> (i64, i64) {
        let vector = self.vector_lanes();
        // A machine with wider vectors than AVX2's has 32 registers.
        let registers = if vector > 8 { 32 } else { 16 };
        let size = |&node: &Id| {
            self.dtype(self.sources(node)[1]).size().div_ceil(4) as i64 + i64::from(self.dtype(node) == DType::Index)
        };
        let each: i64 = fold.nodes.iter().map(size).sum();
        let mut vectors = (registers / 8 / each).max(1);
        while vectors > 1 && !self.decide_at_least(task.extent(0), vectors * vector) {
            vectors /= 2;
        }
        let spare = if fold.is_chained { 6 } else { 4 };
        (vectors * vector, (registers * spare / 8 / (vectors * each)).clamp(1, spare))
    }

    /// Has `operand` stored with the `inner` axes last, and gives the load that stands for it.
    fn pack(&mut self, task: &Task, operand: Id, inner: [(u8, Id); 2]) -> Id {
        let outer = task.axes().filter(|&(axis, _)| axis > 1 && self.free_axes(operand).has(axis));
        let axes: Vec<(u8, Id)> = outer.chain(inner).collect();
        let shape: Ids = axes.iter().map(|&(_, extent)| extent).collect();
        let numbered: Images =
            axes.iter().rev().zip(0..).map(|(&(axis, _), number)| (axis, Image::Axis(number))).collect();
        let value = self.substitute(operand, &numbered);
        let (buffer, effect) = self.store_in_scratch(value, &shape, "it is packed in the order in which it is read");
        let lanes = self.program.sample_int(task.extent(0));
        let packing = Task { shape, effect };
        if !self.cpu_transposes(&packing) {
            self.cpu_blocks(&packing, &Blocking { strategy: "lanes", lanes, height: 1, group: None, across: None });
        }
        let indices: Ids = axes.iter().map(|&(axis, extent)| self.axis(axis, extent)).collect();
        self.flat_load(buffer, Graph::START, Graph::TRUE, &indices)
    }
}
