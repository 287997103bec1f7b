//! A whole computation: its buffers, its steps, and the guards that say which calls it serves.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{BufferId, Call, CheckId, DType, Graph, Id, Ids, Op, Scalar, SourceMap, Span, Symbol, eval};

pub const MAX_RANK: usize = 64;

/// The longest axis that gets a kernel of its own, when a call has an array of rank 2 or more.
pub const SHORT_AXIS: i64 = 16;

/// Whose memory a buffer is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Storage {
    /// The call's argument at this position: an input, an `out`, or both.
    Argument(u32),
    /// Allocated by the runtime, dense in the order of the buffer's strides, aligned to 16 bytes, and handed to the
    /// caller.
    Result,
    /// Likewise, but dropped after the call. It starts with arbitrary contents.
    Scratch,
    /// Two `u64`s that start as zeros, of which the first is nonzero after a trap. See `miniptx_opt::checks`.
    Faults,
    /// Of constant size, one for each group of a kernel, aligned to 16 bytes.
    Shared,
    /// Of constant size, one for each lane.
    Private,
}

/// An array in memory.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// For people. It is the user's text, so a back end has to escape it.
    pub name: String,
    pub dtype: DType,
    /// Invariant `Index` nodes, first axis first.
    pub shape: Ids,
    pub storage: Storage,
    /// In elements. The scheduler chooses them for `Result` and `Scratch` buffers that have none.
    pub strides: Ids,
    /// In a plan: the arguments that are read only at the position being written, and before it is. This buffer may
    /// be the very same elements as one of those.
    pub may_replace: Vec<BufferId>,
    /// For scratch that the scheduler adds: the place of the value in it, and why that is stored. For people.
    pub stored_for: Option<(Span, &'static str)>,
}

/// What to tell the user when an [`Op::Check`] fails.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Check {
    /// Of two checks that fail for one element, the one whose span starts first is reported.
    pub span: Span,
    /// The diagnostic's stable code.
    pub code: String,
    pub cause: String,
    pub mend: String,
}

/// An effect that runs once at every position of a shape, in any order or all at once. So, unless the shape is empty,
/// no position reads or writes what another one writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Nest {
    /// Invariant `Index` nodes, first axis first.
    pub shape: Ids,
    /// In a nest with axes: stores that come after [`Graph::START`], or a `Seq` of them. Without axes: any sequential
    /// code, though only loads after `START` may be under an `At` or a `Reduce`.
    pub effect: Id,
}

/// Part of a program. Steps run in order, and each sees memory as those before it left it.
#[derive(Clone, Debug)]
pub enum Step<Work> {
    Run(Work),
    /// A loop on the host.
    Repeat {
        /// An invariant `Index`: the most iterations.
        count: Id,
        /// A `bool` scratch buffer of rank 0, read before each iteration: the loop ends if it is false.
        proceed: Option<BufferId>,
        body: Vec<Step<Work>>,
        /// Scratch buffers of one shape and type that trade their memory after each iteration.
        swaps: Vec<(BufferId, BufferId)>,
    },
}

impl<Work> Step<Work> {
    fn collect<'s>(steps: &'s [Self], all: &mut Vec<&'s Work>) {
        for step in steps {
            match step {
                Step::Run(work) => all.push(work),
                Step::Repeat { body, .. } => Self::collect(body, all),
            }
        }
    }

    /// Replaces each piece of work, in order, by any number of others.
    pub fn expand<New>(steps: Vec<Self>, replace: &mut impl FnMut(Work) -> Vec<New>) -> Vec<Step<New>> {
        let mut expanded = Vec::new();
        for step in steps {
            match step {
                Step::Run(work) => expanded.extend(replace(work).into_iter().map(Step::Run)),
                Step::Repeat { count, proceed, body, swaps } => {
                    expanded.push(Step::Repeat { count, proceed, body: Self::expand(body, replace), swaps });
                }
            }
        }
        expanded
    }
}

/// A computation, compiled for one sample call and valid for every call of that signature whose guards hold.
///
/// A front end's unit of work is a set of nests that are independent of each other, and so may share values and
/// kernels. A [`Plan`](crate::Plan)'s is a kernel.
#[derive(Clone, Debug)]
pub struct Program<Work = Vec<Nest>> {
    pub graph: Graph,
    pub buffers: Vec<Buffer>,
    /// The buffers that hold the results, in order.
    pub results: Vec<BufferId>,
    /// Whether the source gives its results as a tuple, which for a single one their number does not tell.
    pub gives_tuple: bool,
    pub checks: Vec<Check>,
    pub steps: Vec<Step<Work>>,
    pub sample: Sample,
    /// What each [`Op::Named`] is called. Their order is the one in which the source gives them their values.
    pub names: Vec<String>,
    /// With one, back ends tell debuggers where each instruction comes from.
    pub source_map: Option<Arc<SourceMap>>,
}

/// The call that a program is compiled for, and what the compiler has relied on about it.
#[derive(Clone, Debug)]
pub struct Sample {
    pub call: Call,
    guards: Vec<Id>,
    guarded: FxHashSet<Id>,
    values: FxHashMap<Id, u64>,
    /// The node that stands for all the arguments' axes of one length.
    sizes: FxHashMap<i64, Id>,
    has_matrices: bool,
}

impl<Work> Index<BufferId> for Program<Work> {
    type Output = Buffer;

    fn index(&self, id: BufferId) -> &Buffer {
        &self.buffers[id.0 as usize]
    }
}

impl<Work> IndexMut<BufferId> for Program<Work> {
    fn index_mut(&mut self, id: BufferId) -> &mut Buffer {
        &mut self.buffers[id.0 as usize]
    }
}

impl Program {
    /// An empty program for `call`.
    pub fn new(call: Call) -> Program {
        let positions = 0..call.arguments.len() as u32;
        let has_matrices = positions.filter_map(|position| call.array(position)).any(|array| array.shape.len() >= 2);
        let (guards, guarded, values, sizes) = Default::default();
        let sample = Sample { call, guards, guarded, values, sizes, has_matrices };
        let (graph, buffers, results, gives_tuple, checks, steps, names, source_map) = Default::default();
        Program { graph, buffers, results, gives_tuple, checks, steps, sample, names, source_map }
    }

    /// The effect of every nest.
    pub fn roots(&self) -> Vec<Id> {
        self.work().into_iter().flatten().map(|nest| nest.effect).collect()
    }

    /// Lets `change` replace the effect of every nest, all at once so that what they share is visited once.
    pub fn map_roots<T>(&mut self, change: impl FnOnce(&mut Graph, &mut [Id]) -> T) -> T {
        let mut roots = self.roots();
        let outcome = change(&mut self.graph, &mut roots);
        let mut roots = roots.into_iter();
        self.steps = Step::expand(std::mem::take(&mut self.steps), &mut |mut nests| {
            nests.iter_mut().zip(&mut roots).for_each(|(nest, root)| nest.effect = root);
            vec![nests]
        });
        outcome
    }
}

impl<Work> Program<Work> {
    /// Every piece of work, in the order written.
    pub fn work(&self) -> Vec<&Work> {
        let mut all = Vec::new();
        Step::collect(&self.steps, &mut all);
        all
    }

    /// The same program with other steps.
    pub fn with_steps<New>(self, steps: Vec<Step<New>>) -> Program<New> {
        let Program { graph, buffers, results, gives_tuple, checks, sample, names, source_map, .. } = self;
        Program { graph, buffers, results, gives_tuple, checks, steps, sample, names, source_map }
    }

    pub fn add_buffer(&mut self, name: &str, dtype: DType, shape: &[Id], storage: Storage) -> BufferId {
        let (name, shape, (strides, may_replace, stored_for)) = (name.into(), shape.into(), Default::default());
        self.buffers.push(Buffer { name, dtype, shape, storage, strides, may_replace, stored_for });
        BufferId(self.buffers.len() as u32 - 1)
    }

    /// The buffer for the argument at `position`, if that is an array. Its sizes are settled, and axes of equal length
    /// share one node.
    pub fn add_argument(&mut self, name: &str, position: u32) -> Option<BufferId> {
        let array = self.sample.call.array(position)?;
        let (dtype, rank) = (array.dtype, array.shape.len());
        let shape: Ids = (0..rank).map(|axis| self.argument_size(Symbol::Size(position, axis as u8))).collect();
        Some(self.add_buffer(name, dtype, &shape, Storage::Argument(position)))
    }

    fn argument_size(&mut self, symbol: Symbol) -> Id {
        let any_size = self.graph.intern(Op::Param(symbol), DType::Index, &[]);
        let length = self.sample_int(any_size);
        let (size, guard) = if length <= 1 || (length <= SHORT_AXIS && self.sample.has_matrices) {
            let size = self.graph.index(length);
            (size, self.graph.eq(any_size, size))
        } else if let Some(&size) = self.sample.sizes.get(&length) {
            (size, self.graph.eq(any_size, size))
        } else {
            let shortest = if self.sample.has_matrices { SHORT_AXIS + 1 } else { 2 };
            let least = self.graph.index(if self.sample.call.covers_short_sizes { 1 } else { shortest });
            let greatest = self.graph.index(i64::MAX);
            let size = self.graph.intern(Op::Param(symbol), DType::Index, &[least, greatest]);
            self.sample.sizes.insert(length, size);
            (size, self.graph.le(least, any_size))
        };
        self.guard(guard);
        size
    }

    /// `value`, which a debugger can show as `name`. A narrow one is shown in the type that it is computed in.
    pub fn add_name(&mut self, name: &str, value: Id) -> Id {
        let (dtype, graph) = (self.graph.dtype(value), &mut self.graph);
        let shown = match dtype {
            _ if !dtype.is_narrow() => dtype,
            _ if dtype.is_float() => DType::F32,
            _ => DType::I32,
        };
        let wide = graph.cast(value, shown);
        let named = graph.node(Op::Named(self.names.len() as u32), shown, &[wide]);
        self.names.push(name.into());
        graph.cast(named, dtype)
    }

    pub fn add_check(&mut self, check: Check) -> CheckId {
        self.checks.push(check);
        CheckId(self.checks.len() as u32 - 1)
    }

    /// The invariant `bool`s that must hold for a call, in the order in which to test them.
    pub fn guards(&self) -> &[Id] {
        &self.sample.guards
    }

    /// Restricts the program to calls for which the invariant `condition` holds.
    pub fn guard(&mut self, condition: Id) {
        if self.graph.bounds(condition).lo == 0 && self.sample.guarded.insert(condition) {
            self.sample.guards.push(condition);
        }
    }

    /// Whether the invariant `condition` holds, for the sample and from now on for every call that is served.
    pub fn decide(&mut self, condition: Id) -> bool {
        let holds = self.sample_value(condition).bits != 0;
        let guard = if holds { condition } else { self.graph.not(condition) };
        self.guard(guard);
        holds
    }

    /// [`Program::decide`] for a comparison of the invariant `x` with a constant.
    pub fn decide_int(&mut self, comparison: Op, x: Id, constant: i64) -> bool {
        let condition = self.graph.with_int(comparison, x, constant);
        self.decide(condition)
    }

    /// The value of the invariant integer `x`, which every call that is served shares from now on.
    pub fn fix(&mut self, x: Id) -> i64 {
        let value = self.sample_int(x);
        self.decide_int(Op::Eq, x, value);
        value
    }

    /// Gives a computed size the form that every extent must have: a constant if it is 0 or 1, since those behave
    /// differently, and otherwise guarded to stay above 1.
    pub fn settle_size(&mut self, size: Id) -> Id {
        if self.graph.bounds(size).as_point().is_some() || self.decide_int(Op::Le, size, 1) {
            let length = self.fix(size);
            return self.graph.index(length);
        }
        size
    }

    /// The sample's value of the invariant node `root`. No guard is added, so only speed and messages may depend on it.
    pub fn sample_value(&mut self, root: Id) -> Scalar {
        let (graph, Sample { call, values, .. }) = (&self.graph, &mut self.sample);
        let known = |values: &FxHashMap<Id, u64>, id: Id| match graph.op(id) {
            Op::Const(bits) => Some(bits),
            Op::Param(symbol) => Some(call.value(symbol).unwrap_or(0)),
            _ => values.get(&id).copied(),
        };
        let mut stack = Ids::from([root]);
        loop {
            let id = stack[stack.len() - 1];
            let sources = graph.sources(id);
            if let Some(bits) = known(values, id) {
                stack.pop();
                if stack.is_empty() {
                    return Scalar { dtype: graph.dtype(root), bits };
                }
            } else if let Some(&unknown) = sources.iter().find(|&&source| known(values, source).is_none()) {
                stack.push(unknown);
            } else {
                let operands = [0, 1, 2].map(|k| sources.get(k).and_then(|&source| known(values, source)).unwrap_or(0));
                values.insert(id, eval::apply(graph.op(id), graph.dtype(sources[0]), graph.dtype(id), operands));
            }
        }
    }

    /// [`Program::sample_value`] of a signed integer.
    pub fn sample_int(&mut self, root: Id) -> i64 {
        self.sample_value(root).bits as i64
    }
}
