//! The state that all stages share, and the order in which they run.

use std::ops::{Deref, DerefMut};

use miniptx_ir::{BufferId, DType, Graph, Id, Ids, Kernel, Nest, Op, Plan, Program, Step, Symbol, Target};
use miniptx_opt::index::Algebra;
use rustc_hash::FxHashMap;

use crate::layout::Layout;
use crate::substitute::Copies;
use crate::task::Task;
use crate::{Error, Options};

/// Schedules one program. It dereferences to the program's graph, since nearly all that it does is build nodes.
pub struct Scheduler<'o> {
    pub program: Program,
    pub options: &'o Options,
    pub algebra: Algebra,
    pub layouts: FxHashMap<BufferId, Layout>,
    pub copies: Copies,
    /// Tasks that store values which the task at hand reads, in an order in which they can run.
    pub producers: Vec<Task>,
    /// The load that stands for each value which a producer of this step stores.
    pub stored: FxHashMap<Id, Id>,
    pub kernels: Vec<Kernel>,
    pub kernels_named: usize,
    /// For each buffer, whether the latest kernel to touch it went from its end to its start.
    pub ran_backwards: FxHashMap<BufferId, bool>,
    pub error: Option<Error>,
    has_one_step: bool,
}

impl Deref for Scheduler<'_> {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        &self.program.graph
    }
}

impl DerefMut for Scheduler<'_> {
    fn deref_mut(&mut self) -> &mut Graph {
        &mut self.program.graph
    }
}

impl<'o> Scheduler<'o> {
    pub fn new(program: Program, options: &'o Options, has_one_step: bool) -> Scheduler<'o> {
        let (algebra, layouts, copies, producers, stored, kernels) = Default::default();
        let (kernels_named, ran_backwards, error) = Default::default();
        Scheduler {
            program,
            options,
            algebra,
            layouts,
            copies,
            producers,
            stored,
            kernels,
            kernels_named,
            ran_backwards,
            error,
            has_one_step,
        }
    }

    /// The kernels for one step.
    pub fn kernels(&mut self, nests: Vec<Nest>) -> Vec<Kernel> {
        self.stored.clear();
        let tasks = self.rangeify(nests);
        if let ([task], true) = (&tasks[..], self.has_one_step) {
            self.allow_in_place(task);
        }
        let tasks = tasks.into_iter().map(|task| self.arrange(task)).collect();
        for mut run in self.fuse_rows(tasks) {
            match self.options.target {
                _ if run.tasks.len() == 1 => self.launch(run.tasks.remove(0)),
                Target::Gpu { .. } => self.gpu_rows(&run),
                _ => self.cpu_rows(&run),
            }
        }
        std::mem::take(&mut self.kernels)
    }

    /// Makes the kernels for an arranged task.
    pub fn launch(&mut self, mut task: Task) {
        if self.error.is_some() {
            return;
        }
        if self.options.target == Target::C {
            return self.loop_nest(&task);
        }
        self.isolate_fold(&mut task);
        self.launch_producers();
        match self.options.target {
            _ if self.is_sequential(&task) => self.loop_nest(&task),
            Target::Gpu { .. } if self.options.plain => self.lane_per_element(&task),
            Target::Gpu { .. } => self.launch_on_gpu(task),
            Target::Cpu { .. } => self.launch_on_cpu(task),
            _ => self.launch_on_interpreter(task),
        }
    }

    pub fn launch_arranged(&mut self, task: Task) {
        let task = self.arrange(task);
        self.launch(task);
    }

    fn launch_producers(&mut self) {
        for task in std::mem::take(&mut self.producers) {
            self.launch_arranged(task);
        }
    }

    pub fn into_plan(mut self, steps: Vec<Step<Kernel>>) -> Result<Plan, Error> {
        self.lay_out_the_rest();
        self.set_rules(Vec::new());
        match self.error {
            None => Ok(self.program.with_steps(steps)),
            Some(error) => Err(error),
        }
    }

    /// The node like `id` but for its `sources`, with the positions among them in their simplest form.
    pub fn remake(&mut self, id: Id, sources: &[Id]) -> Id {
        let (op, graph) = (self.op(id), &mut self.program.graph);
        let has_index = sources.iter().any(|&source| graph.dtype(source) == DType::Index);
        match *sources {
            [a, b] if has_index && op.is_comparison() => self.algebra.compare(graph, op, a, b),
            _ if has_index && (graph.dtype(id) != DType::Index || op == Op::Select) => {
                let simplest =
                    |&x: &Id| if graph.dtype(x) == DType::Index { self.algebra.simplify(graph, x) } else { x };
                let sources: Ids = sources.iter().map(simplest).collect();
                graph.rebuild(id, &sources)
            }
            _ => graph.rebuild(id, sources),
        }
    }

    /// [`Graph::map`] over nodes that are already in `order`, for a replacement that needs the scheduler.
    pub fn map_in_order(
        &mut self,
        roots: &mut [Id],
        order: &[Id],
        mut replace: impl FnMut(&mut Self, Id, &mut Ids) -> Id,
    ) {
        let mut replaced = FxHashMap::with_capacity_and_hasher(order.len(), Default::default());
        let outer_span = self.span;
        for &id in order {
            let mut sources: Ids =
                self.sources(id).iter().map(|source| *replaced.get(source).unwrap_or(source)).collect();
            self.span = self.span_of(id);
            replaced.insert(id, replace(self, id, &mut sources));
        }
        self.span = outer_span;
        roots.iter_mut().for_each(|root| *root = *replaced.get(root).unwrap_or(root));
    }

    /// Whether the schedule is for speed, rather than for reading or for checking others.
    pub fn is_tuned(&self) -> bool {
        self.options.tile
            && !self.options.plain
            && matches!(self.options.target, Target::Gpu { .. } | Target::Cpu { .. })
    }

    pub fn is_tuned_for_gpu(&self) -> bool {
        self.is_tuned() && matches!(self.options.target, Target::Gpu { .. })
    }

    pub fn simplest(&mut self, index: Id) -> Id {
        self.algebra.simplify(&mut self.program.graph, index)
    }

    /// `a * factor + b`.
    pub fn scaled_sum(&mut self, a: Id, factor: i64, b: Id) -> Id {
        let scaled = self.with_int(Op::Mul, a, factor);
        self.add(scaled, b)
    }

    /// `a / b`, rounded up.
    pub fn ceil_div(&mut self, a: Id, b: Id) -> Id {
        let most = self.with_int(Op::Add, b, -1);
        let padded = self.add(a, most);
        self.div(padded, b)
    }

    pub fn ceil_div_by(&mut self, a: Id, b: i64) -> Id {
        let b = self.index(b);
        self.ceil_div(a, b)
    }

    /// Whether the invariant `x` is at least `least`, from now on for every call that is served.
    pub fn decide_at_least(&mut self, x: Id, least: i64) -> bool {
        self.changes_with_iteration(x) || !self.program.decide_int(Op::Lt, x, least)
    }

    /// Likewise, for a decision on which more than speed depends.
    pub fn is_sure_to_reach(&mut self, x: Id, least: i64) -> bool {
        !self.changes_with_iteration(x) && self.decide_at_least(x, least)
    }

    /// Whether `x` is different in each iteration of a loop on the host, so that no guard can vouch for it.
    fn changes_with_iteration(&self, x: Id) -> bool {
        let is_iteration = |id| matches!(self.op(id), Op::Param(Symbol::Iteration(_)));
        !self.has_one_step && self.reachable(&[x]).into_iter().any(is_iteration)
    }

    /// Likewise, whether it is a multiple of the power of two `unit`.
    pub fn decide_multiple(&mut self, x: Id, unit: i64) -> bool {
        let low_bits = self.with_int(Op::And, x, unit - 1);
        !self.changes_with_iteration(x) && self.program.decide_int(Op::Eq, low_bits, 0)
    }

    /// Likewise, whether two sizes are equal. Sizes that differ in the sample cost no guard.
    pub fn decide_same(&mut self, a: Id, b: Id) -> bool {
        a == b
            || self.program.sample_int(a) == self.program.sample_int(b) && {
                let equal = self.algebra.compare(&mut self.program.graph, Op::Eq, a, b);
                self.program.decide(equal)
            }
    }

    pub fn decide_same_shape(&mut self, a: &[Id], b: &[Id]) -> bool {
        a.len() == b.len() && a.iter().zip(b).all(|(&a, &b)| self.decide_same(a, b))
    }
}
