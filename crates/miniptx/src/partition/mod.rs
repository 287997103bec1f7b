//! Cutting a call on arrays that come in chunks into pieces, for a scheduler such as Dask's to run.
//!
//! A reduction along an axis of several chunks ends a *stage*. Each piece of that stage reduces one chunk, the
//! scheduler combines those, and later stages read the total as one more argument. The last stages give the results.
//! Within a stage everything stays fused, and intervals say which window of each argument a piece reads.

pub(crate) mod bounded;
mod chunks;
mod piece;
mod windowed;

use std::ops::Range;
use std::sync::Arc;

use miniptx_ir::{ArrayInfo, BufferId, Call, DType, Graph, Id, Op, Program, Reduction, Step, Storage};

use crate::float_mode::DefaultFloatMode;
use crate::{Error, Formula, Options, Result, Source, contain};
use chunks::Cutter;
use piece::Piece;
use windowed::Windowed;

/// A range along each axis, first axis first.
pub type Window = Vec<Range<usize>>;

/// Arrays of one shape that can be computed in pieces, all independent of each other.
#[derive(Clone, Debug)]
pub struct Stage {
    /// Before any reduction.
    pub shape: Vec<usize>,
    /// For each axis, the positions at which it is best cut, in ascending order and without its ends.
    pub cuts: Vec<Vec<usize>>,
    /// What its pieces give.
    pub kind: StageKind,
    values: Vec<Id>,
}

/// What the pieces of a [`Stage`] give.
#[derive(Clone, Debug)]
pub enum StageKind {
    /// Parts of a total, which is the call's next argument.
    Partial {
        /// Each piece has length 1 along it, and so has the total.
        axis: usize,
        /// How the parts are joined. Integers wrap.
        combine: Reduction,
        /// The type of the parts.
        dtype: DType,
    },
    /// The positions of the formula's results that a piece gives.
    Results(Vec<usize>),
}

/// A call, in stages.
pub struct Partition {
    program: Program,
    results: Vec<ArrayInfo>,
    stages: Option<Vec<Stage>>,
    source: Arc<Source>,
    options: Options,
}

impl Partition {
    /// `cuts` says, for each axis of each argument, where its chunks meet.
    pub fn new(formula: &Formula, call: &Call, cuts: &[Vec<Vec<usize>>]) -> Result<Partition> {
        let _mode = DefaultFloatMode::enter();
        let mut program = formula.program(call)?;
        let buffers = program.results.clone();
        let describe = |result: BufferId| {
            let shape = program[result].shape.clone();
            ArrayInfo::contiguous(program[result].dtype, &lengths(&mut program, &shape), 0)
        };
        let results: Vec<_> = buffers.into_iter().map(describe).collect();
        let arguments = (0..call.arguments.len() as u32).filter_map(|position| call.array(position));
        let has_elements = !arguments.chain(&results).any(|array| array.shape.contains(&0));
        let stages =
            contain(|| Ok((has_elements && can_be_cut(&mut program)).then(|| Cutter::stages(&mut program, cuts))))?;
        let (source, options) = (Arc::new(formula.source().clone()), formula.options().clone());
        Ok(Partition { program, results, stages, source, options })
    }

    /// Whether the formula ends in a tuple, even one of a single result.
    pub fn gives_tuple(&self) -> bool {
        self.program.gives_tuple
    }

    /// The type and shape of each of the formula's results.
    pub fn results(&self) -> &[ArrayInfo] {
        &self.results
    }

    /// In the order in which they can run. `None` if the call has to run in one piece: it loops over whole arrays, or
    /// an array is empty.
    pub fn stages(&self) -> Option<&[Stage]> {
        self.stages.as_deref()
    }

    /// What this `window` of a stage reads: the position of each argument, and the window of it.
    pub fn reads(&self, stage: usize, window: &[Range<usize>]) -> Result<Vec<(usize, Window)>> {
        Ok(self.piece(stage, window)?.reads())
    }

    /// The formula that gives this `window` of a stage. Its inputs are what [`Partition::reads`] lists, and it takes
    /// `out`s of just its results' types and shapes. A trap's element counts from the window's start.
    pub fn formula(self: &Arc<Self>, stage: usize, window: &[Range<usize>]) -> Result<Formula> {
        let frontend = Windowed::new(self.clone(), self.piece(stage, window)?);
        Ok(Formula::from_frontend(frontend, self.options.clone()))
    }

    fn piece(&self, number: usize, window: &[Range<usize>]) -> Result<Piece> {
        let is_within = |stage: &&Stage| {
            let fits = |(range, &length): (&Range<usize>, &usize)| !range.is_empty() && range.end <= length;
            window.len() == stage.shape.len() && window.iter().zip(&stage.shape).all(fits)
        };
        let stage = self.stages().and_then(|stages| stages.get(number)).filter(is_within);
        let stage = stage.ok_or_else(|| Error::Input(format!("stage {number} has no window {window:?}")))?;
        contain(|| Ok(Piece::new(&self.program.graph, &self.program.buffers, stage, window)))
    }
}

fn lengths(program: &mut Program, shape: &[Id]) -> Vec<usize> {
    shape.iter().map(|&length| program.sample_int(length) as usize).collect()
}

/// Whether the program is one step of array expressions: whole inputs are read, and each result is stored whole.
fn can_be_cut(program: &mut Program) -> bool {
    let positions: Vec<_> = program.buffers.iter().map(|buffer| program.graph.position(&buffer.shape)).collect();
    let (graph, mut stored) = (&program.graph, Vec::new());
    let is_plain = |id: Id| {
        let is_outside_loops = |sources: &[Id]| sources.iter().all(|&source| graph.free_loops(source).is_empty());
        match (graph.op(id), graph.access(id)) {
            (Op::Reduce(Reduction::LeftSum | Reduction::LeftProduct, _), _) => false,
            (Op::Reduce(..), _) => is_outside_loops(graph.sources(id)),
            (Op::At, _) => is_outside_loops(&graph.sources(id)[..1]),
            (_, Some(access)) => {
                let is_argument = matches!(program[access.buffer].storage, Storage::Argument(_));
                stored.extend(access.value.map(|_| access.buffer));
                (access.after, access.when) == (Graph::START, Graph::TRUE)
                    && *access.indices == *positions[access.buffer.0 as usize]
                    && (access.value.is_some() || is_argument && !program.results.contains(&access.buffer))
            }
            _ => true,
        }
    };
    let is_plain =
        matches!(program.steps[..], [Step::Run(_)]) && graph.reachable(&program.roots()).into_iter().all(is_plain);
    is_plain && stored.len() == program.results.len() && program.results.iter().all(|result| stored.contains(result))
}
