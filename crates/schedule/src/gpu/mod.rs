//! Choosing how a task is spread over a GPU's threads.
//!
//! | strategy | for | a thread has |
//! | --- | --- | --- |
//! | `small` | few elements | one of them |
//! | `flat` | elementwise work, reductions with results enough | a few runs of neighbours, in the order of memory |
//! | `tiles` | stencils, reductions that share their terms' loads | a small rectangle of results |
//! | `transposed` | arrays that run along different axes | a rectangle, partly turned in shared memory |
//! | `staged` | contractions, `fma` chains along memory | a rectangle or one result, fed through shared memory |
//! | `columns` | reductions across memory | a stretch of the terms of a few results |
//! | `rows` | reductions along memory or of short columns, and what uses them | a part of one row, held in registers |

mod columns;
mod flat;
mod rare;
mod rows;
mod staged;
mod tiles;
mod transposed;

use miniptx_ir::{Id, Reduction};
use miniptx_opt::index::Polynomial;
use rustc_hash::FxHashMap;

use crate::scheduler::Scheduler;
use crate::task::{Fold, RowRun, Split, Step, Stream, Task};
use crate::vectorize::VECTOR_BYTES;
pub use rare::share_rare_branches;

/// The strategy for which the time to load the kernel is all that counts.
pub const SMALL: &str = "small";

/// The most terms that one block holds in registers.
pub const LONGEST_ROW: i64 = rows::MOST_THREADS * rows::TERMS_PER_THREAD;

/// Likewise for each of the columns that a block has side by side. Longer ones are faster read twice.
pub const LONGEST_COLUMN: i64 = 256;

/// The shared memory that a kernel may declare without asking the driver for more.
const SHARED_BYTES: i64 = 48 << 10;
const WARP: i64 = 32;
/// The threads in a block, unless a strategy has a reason for another number.
const BLOCK: i64 = 256;
/// About as many threads as the largest GPUs run at once.
const THREADS: i64 = 1 << 18;
/// The results, a few dozen for each thread, that a contraction needs to fill the device.
const CONTRACTION_RESULTS: i64 = 1 << 22;
/// The instructions that a thread's copies of a body may add up to. The driver's time to load a kernel grows with it.
const CODE_BUDGET: i64 = 768;
/// The most bytes that one thread's run spans, beyond which a warp's accesses crowd each other out of the cache.
/// Narrow elements with gaps between them are loaded one by one, and bear only a quarter of that.
const LONGEST_RUN: i64 = 48;

impl Scheduler<'_> {
    pub fn launch_on_gpu(&mut self, task: Task) {
        let Some(fold) = self.main_fold(&task) else { return self.gpu_map(&task) };
        if let Some(task) = self.as_contraction(&task, &fold, staged::SMALLEST_SIDE) {
            return self.launch_contraction(task);
        }
        let results = self.product(&task.shape);
        if self.runs_along_rows(&task, &fold) {
            return self.launch_rows(task, &fold);
        }
        if !self.decide_at_least(results, THREADS) && self.gpu_columns(&task, &fold) {
            return;
        }
        if self.is_small_and_thin(&fold, results) {
            return self.launch_rows(task, &fold);
        }
        if self.launch_chains(&task, &fold, results) {
            return;
        }
        let shares_terms = self.shares_terms(&task, &fold);
        // Many short blocks leave no multiprocessor waiting for another at the end.
        self.launch_in_blocks(task, &fold, results, 16 * THREADS, 32, |this, task| {
            if shares_terms { this.gpu_shared_terms(task) } else { this.gpu_flat(task) }
        });
    }

    /// Launches `task` by `strategy`, first split into blocks of at least `least` terms if it has so few `results`
    /// that it is far from `wanted` of them.
    fn launch_in_blocks(
        &mut self,
        task: Task,
        fold: &Fold,
        results: Id,
        wanted: i64,
        least: i64,
        strategy: impl Fn(&mut Self, &Task),
    ) {
        let shortest = if fold.is_chained { Reduction::CHAIN } else { least };
        if !self.can_split(fold)
            || self.decide_at_least(results, THREADS)
            || !self.decide_at_least(fold.extent, 2 * shortest)
        {
            return strategy(self, &task);
        }
        let block = self.block_for(fold, results, wanted, least);
        let (blocks, rest) = self.split(&task, fold, block, Split::Outermost);
        strategy(self, &blocks);
        self.launch(rest);
    }

    fn launch_contraction(&mut self, task: Task) {
        let fold = self.main_fold(&task).expect("a contraction has a fold");
        let results = self.product(&task.shape);
        self.launch_in_blocks(task, &fold, results, CONTRACTION_RESULTS, 256, Self::gpu_staged);
    }

    /// Launches `task` if its fold has many terms that lie along memory, but has to take them in order.
    fn launch_chains(&mut self, task: &Task, fold: &Fold, results: Id) -> bool {
        let terms = self.mul(results, fold.extent);
        if self.can_share(fold) || !self.is_tuned() || !self.decide_at_least(terms, 1 << 18) {
            return false;
        }
        if task.rank() > 0 && self.decide_at_least(task.extent(0), staged::CHAINS) {
            let turns = !self.loads_to_turn(fold, Some(0)).is_empty()
                && self.decide_at_least(fold.extent, 4 * staged::SHALLOWEST);
            if turns {
                self.launch_in_blocks(task.clone(), fold, results, 16 * THREADS, 32, Self::gpu_chains);
            }
            return turns;
        }
        if !fold.is_chained
            || self.loads_to_turn(fold, None).is_empty()
            || !self.decide_at_least(fold.extent, staged::CHAINS * Reduction::CHAIN)
        {
            return false;
        }
        let chain = self.index(Reduction::CHAIN);
        let (chains, rest) = self.split(task, fold, chain, Split::Innermost);
        let (whole, last) = self.peel_last_block(&chains, fold.extent);
        last.inspect(|last| self.gpu_flat(last));
        self.gpu_chains(&whole);
        self.launch(rest);
        true
    }

    /// Whether the terms fit in cache and have few results, so that reading across memory beats another launch.
    fn is_small_and_thin(&mut self, fold: &Fold, results: Id) -> bool {
        let terms = self.mul(results, fold.extent);
        self.can_share(fold) && !self.decide_at_least(results, 4096) && !self.decide_at_least(terms, 1 << 20)
    }

    /// Whether neighbouring results read the same terms, so that a thread gains by computing several.
    fn shares_terms(&mut self, task: &Task, fold: &Fold) -> bool {
        let streams = self.fold_streams(fold);
        task.rank() > 0
            && streams.iter().all(|stream| self.step(stream, 0) == Step::Still)
            && self.decide_at_least(task.extent(0), 4 * BLOCK)
    }

    fn launch_rows(&mut self, task: Task, fold: &Fold) {
        let longest = rows::MOST_THREADS * self.terms_per_thread(&self.fold_operands(fold));
        if !self.decide_at_least(fold.extent, longest + 1) {
            return self.gpu_rows(&RowRun::of(task));
        }
        let block = self.index(if longest >= LONGEST_ROW { longest / 2 } else { longest / 4 });
        let (blocks, rest) = self.split(&task, fold, block, Split::Innermost);
        self.gpu_rows(&RowRun::of(blocks));
        self.launch(rest);
    }

    fn gpu_map(&mut self, task: &Task) {
        if !self.gpu_transpose(task) && !self.gpu_stencil(task) {
            self.gpu_flat(task);
        }
    }

    /// How many copies of `roots` a thread can afford, up to `most`: a power of two.
    fn affordable(&self, roots: &[Id], most: i64) -> i64 {
        let has_loop = roots.iter().any(|&root| self.contains(root, miniptx_ir::Kind::Loop));
        let most = if self.options.tile && !has_loop { most } else { 1 };
        1 << (CODE_BUDGET / self.weight(roots)).clamp(1, most.max(1)).ilog2()
    }

    /// The most neighbours along `axis`, up to `most`, that each of the `streams` which runs along it moves in one
    /// access.
    fn vector_width(&mut self, streams: &[Stream], axis: u8, most: i64) -> i64 {
        let along: Vec<&Stream> = streams.iter().filter(|stream| self.step(stream, axis).is_near()).collect();
        let widest = along.iter().map(|stream| stream.bytes).max().unwrap_or(VECTOR_BYTES);
        let mut width = most.min(VECTOR_BYTES / widest);
        let mut streams_in = FxHashMap::<_, i64>::default();
        along.iter().for_each(|stream| *streams_in.entry(stream.buffer).or_default() += 1);
        for stream in &along {
            let Step::Near(elements) = self.step(stream, axis) else { continue };
            let has_gaps = streams_in[&stream.buffer] < elements.abs();
            let longest = if has_gaps && stream.bytes < 4 { LONGEST_RUN / 4 } else { LONGEST_RUN };
            while width > 1 && width * elements.abs() * stream.bytes > longest {
                width /= 2;
            }
        }
        for stream in along.into_iter().filter(|stream| self.step(stream, axis) == Step::Near(1)).collect::<Vec<_>>() {
            let varies =
                |term: &&miniptx_opt::index::Term| term.atoms.iter().any(|&atom| self.free_axes(atom).has(axis));
            let rest: Polynomial = stream.offset.terms().iter().filter(|term| !varies(term)).cloned().collect();
            // A load that is a few elements off is a wide one and its neighbours, which other loads often want too.
            let rest = if stream.is_store { rest } else { rest.plus(-rest.offset()) };
            while width > 1
                && !(self.decide_aligned(&rest, width) && self.is_aligned(stream.buffer, width * stream.bytes))
            {
                width /= 2;
            }
        }
        width
    }
}
