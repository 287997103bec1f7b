//! From a [`Program`] to a [`Plan`]: what is stored and what is recomputed, how arrays lie in memory, and which lane of
//! which group computes what.
//!
//! | stage | modules | result |
//! | --- | --- | --- |
//! | rangeify | `tabulate`, `rangeify`, `substitute`, `layout` | tasks: loop nests over flat offsets, with no `At` left |
//! | shape | `task` | axes ordered and merged, rows fused, long reductions split |
//! | emit | `gpu`, `cpu`, `simple`, on top of `emit` | one effect for each kernel, in terms of groups and lanes |
//! | finish | `finish`, `vectorize`, `narrow` | only ops that the target has, in order |

mod cpu;
mod emit;
mod finish;
mod gpu;
mod layout;
mod narrow;
mod rangeify;
mod scheduler;
mod simple;
mod substitute;
mod tabulate;
mod task;
mod uses;
mod vectorize;

use std::fmt;

use miniptx_ir::{Invalid, MAX_RANK, Plan, Program, Span, Step, Target};
use miniptx_opt::{Level, Pipeline, Round, checks};

pub use gpu::SMALL;
use scheduler::Scheduler;

/// How to compile a program.
#[derive(Clone, Debug)]
pub struct Options {
    pub target: Target,
    pub pipeline: Pipeline,
    /// Whether a lane may compute several elements at once, to share loads and to use wide ones.
    pub tile: bool,
    /// For a GPU: the readable kernel, with one element for each thread, that any launch covering the count may run.
    pub plain: bool,
    /// Allows contraction, reassociation and approximate functions.
    pub fast_math: bool,
    /// Lays results out row by row, rather than like the inputs.
    pub row_major: bool,
}

impl Options {
    pub fn new(target: Target, level: Level) -> Options {
        Options::with_pipeline(target, Pipeline::for_level(level))
    }

    pub fn with_pipeline(target: Target, pipeline: Pipeline) -> Options {
        let tile = pipeline.has("tile");
        Options { target, pipeline, tile, plain: false, fast_math: false, row_major: target == Target::C }
    }
}

/// Why a program has no plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// Nested reductions and the result have more than [`MAX_RANK`] axes between them.
    TooManyAxes,
    /// A front end or a pass broke a rule of the IR. Only builds with debug assertions look for this.
    Invalid(Invalid),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Error::TooManyAxes => write!(f, "an intermediate value passes the limit of {MAX_RANK} axes"),
            Error::Invalid(invalid) => invalid.fmt(f),
        }
    }
}

impl std::error::Error for Error {}

/// Lowers the checks of `program` and runs the pipeline on it, reporting each round to `trace`.
pub fn optimize(program: &mut Program, options: &Options, trace: Option<&mut Vec<Round>>) -> Result<(), Error> {
    verify_in_debug(program)?;
    // What belongs to no one node, such as a thread's index, has no place in the source.
    program.graph.span = Span::default();
    checks::detect(program);
    options.pipeline.run(program, trace);
    verify_in_debug(program)
}

/// Makes the kernels of a program that has been through [`optimize`].
pub fn schedule(mut program: Program, options: &Options) -> Result<Plan, Error> {
    let steps = std::mem::take(&mut program.steps);
    let mut scheduler = Scheduler::new(program, options, matches!(steps[..], [Step::Run(_)]));
    let steps = Step::expand(steps, &mut |nests| scheduler.kernels(nests));
    scheduler.into_plan(steps)
}

/// [`optimize`], then [`schedule`].
pub fn compile(mut program: Program, options: &Options) -> Result<Plan, Error> {
    optimize(&mut program, options, None)?;
    schedule(program, options)
}

fn verify_in_debug(program: &Program) -> Result<(), Error> {
    if cfg!(debug_assertions) { miniptx_ir::verify(program).map_err(Error::Invalid) } else { Ok(()) }
}
