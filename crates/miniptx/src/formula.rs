//! A formula, and the compiling of its plans.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use miniptx_formula::{Casting, Diagnostic};
use miniptx_ir::{Argument, Buffer, Call, Check, DEFAULT_MAX_STEPS, Plan, Program, Storage, Target};
use miniptx_opt::checks::{self, Locator};
use miniptx_opt::{Level, Pipeline};
use rustc_hash::FxHashMap;

use crate::cache::{Cache, Variant};
use crate::compiled::Compiled;
use crate::error::contain;
use crate::float_mode::DefaultFloatMode;
use crate::frontend::Text;
use crate::{Device, Error, Frontend, Gpu, Input, Located, Order, Result, Source, Trap, host, layout};

/// How to compile and run a formula.
#[derive(Clone, Debug)]
pub struct Options {
    /// Where calls on host arrays run.
    pub device: Device,
    /// Allows contraction, reassociation and approximate functions, and so gives up the same bits everywhere.
    pub fast_math: bool,
    /// An element traps after this many iterations of `while` loops.
    pub max_steps: u64,
    /// Which conversions to an `out`'s type are allowed.
    pub casting: Casting,
    /// How hard to optimize. Every level gives the same bits.
    pub level: Level,
    /// Runs instead of the level's passes.
    pub pipeline: Option<Pipeline>,
    /// Schedules one element for each lane, with nothing tuned.
    pub plain: bool,
    /// Gives debuggers and profilers the source's lines. On the CPU it builds through C, and keeps variables too.
    pub debug: bool,
}

impl Default for Options {
    fn default() -> Options {
        let (device, fast_math, casting, level, pipeline, plain, debug) = Default::default();
        Options { device, fast_math, max_steps: DEFAULT_MAX_STEPS, casting, level, pipeline, plain, debug }
    }
}

impl Options {
    /// What the scheduler is told for this target.
    pub fn for_target(&self, target: Target) -> miniptx_schedule::Options {
        // The loop passes would mix up the iterations that a debugger steps through.
        let level = if self.keeps_names(target) { self.level.min(Level::O1) } else { self.level };
        let pipeline = self.pipeline.clone().unwrap_or_else(|| Pipeline::for_level(level));
        let mut options = miniptx_schedule::Options::with_pipeline(target, pipeline);
        (options.fast_math, options.plain) = (self.fast_math, self.plain);
        options
    }

    fn keeps_names(&self, target: Target) -> bool {
        self.debug && target == Target::C
    }
}

/// A parsed formula. It compiles a plan for each kind of call when that first comes, and keeps the latest of them.
/// Any number of threads may call it at once.
pub struct Formula {
    frontend: Box<dyn Frontend>,
    positions: FxHashMap<String, usize>,
    options: Options,
    cache: Cache,
    compilations: AtomicU64,
}

impl Formula {
    /// Parses `text`, with the default options.
    pub fn new(text: &str) -> Result<Formula> {
        Formula::with_options(text, Options::default())
    }

    /// Parses `text`.
    pub fn with_options(text: &str, options: Options) -> Result<Formula> {
        Formula::from_source(Source::formula(text), None, options)
    }

    /// Parses the text of a file. With an `entry`, the formula is a call of that function.
    pub fn from_source(source: Source, entry: Option<&str>, options: Options) -> Result<Formula> {
        let _mode = DefaultFloatMode::enter();
        Ok(Formula::from_frontend(contain(|| Text::parse(source, entry, options.casting))?, options))
    }

    /// A formula in some other language.
    pub fn from_frontend(frontend: impl Frontend + 'static, options: Options) -> Formula {
        Formula::from_box(Box::new(frontend), options)
    }

    /// The same formula for inputs with missing elements. Its inputs are these, then an optional `bool` array for each
    /// that is true where it is missing; its results are likewise followed by theirs. It takes no `out`s.
    ///
    /// What depends on a missing element is missing and cannot trap, `isnan` is true for it, and reductions skip it.
    pub fn masked(&self) -> Result<Formula> {
        let unknown = || Error::Input("only formulas can have inputs with missing elements".into());
        Ok(Formula::from_box(self.frontend.masked().ok_or_else(unknown)?, self.options.clone()))
    }

    fn from_box(frontend: Box<dyn Frontend>, options: Options) -> Formula {
        let positions = frontend.inputs().iter().map(|input| input.name.clone()).zip(0..).collect();
        let (cache, compilations) = Default::default();
        Formula { frontend, positions, options, cache, compilations }
    }

    /// The text that it was parsed from.
    pub fn source(&self) -> &Source {
        self.frontend.source()
    }

    /// The inputs, in the order of a [`Call`]'s arguments.
    pub fn inputs(&self) -> &[Input] {
        self.frontend.inputs()
    }

    /// The options that it was made with.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Whether each element of the results depends only on the inputs' elements at that position.
    pub fn is_elementwise(&self, call: &Call) -> bool {
        self.frontend.is_elementwise(call)
    }

    pub(crate) fn overwrites_outs(&self) -> bool {
        self.frontend.overwrites_outs()
    }

    /// How many plans its calls have needed so far.
    pub fn compilations(&self) -> u64 {
        self.compilations.load(Ordering::Relaxed)
    }

    /// The position of the input `name`.
    pub fn position(&self, name: &str) -> Result<usize> {
        self.positions.get(name).copied().ok_or_else(|| {
            let required = self.inputs().iter().filter(|input| !input.optional);
            let names: Vec<_> = required.take(20).map(|input| format!("`{}`", input.name)).collect();
            let known =
                if names.is_empty() { "it needs none".into() } else { format!("it needs {}", names.join(", ")) };
            Error::Input(format!("the formula has no input `{name}`; {known}"))
        })
    }

    /// A call with every input absent.
    #[inline]
    pub fn blank_call(&self) -> Call {
        Call { max_steps: self.options.max_steps, ..Call::new(self.inputs().iter().map(|_| Argument::Absent)) }
    }

    /// The program for `call`, as written. The call's arrays need not exist.
    pub fn program(&self, call: &Call) -> Result<Program> {
        self.program_for(call, Target::Interpreter)
    }

    fn program_for(&self, call: &Call, target: Target) -> Result<Program> {
        (0..call.arguments.len() as u32).filter_map(|position| call.array(position)).try_for_each(layout::check)?;
        let lower = if self.options.keeps_names(target) { Frontend::program_with_names } else { Frontend::program };
        contain(|| lower(&*self.frontend, call).map_err(|diagnostic| Error::Formula(self.locate(diagnostic))))
    }

    /// The plan that `call` would run on `target`, which this machine need not have.
    pub fn plan(&self, call: &Call, target: Target) -> Result<Plan> {
        let _mode = DefaultFloatMode::enter();
        // C is wanted as a function that stands alone.
        let call = Call { covers_short_sizes: target == Target::C, ..call.clone() };
        self.schedule(self.program_for(&call, target)?, target, Order::Keep)
    }

    fn schedule(&self, mut program: Program, target: Target, order: Order) -> Result<Plan> {
        if order == Order::ColumnMajor {
            for Buffer { shape, strides, .. } in
                program.buffers.iter_mut().filter(|buffer| buffer.storage == Storage::Result)
            {
                *strides = (0..shape.len()).map(|axis| program.graph.product(&shape[..axis])).collect();
            }
        }
        program.source_map = self.options.debug.then(|| Arc::new(self.source().map()));
        let mut options = self.options.for_target(target);
        options.row_major |= order == Order::RowMajor;
        contain(|| {
            miniptx_schedule::compile(program, &options).map_err(|error| match error {
                miniptx_schedule::Error::Invalid(_) => Error::Bug(error.to_string()),
                _ => Error::Input(error.to_string()),
            })
        })
    }

    /// The cached plan for `call`, or a new one. Its table is left in `values`.
    #[inline]
    pub(crate) fn plan_for(&self, variant: Variant, call: &Call, values: &mut Vec<u64>) -> Result<Arc<Compiled>> {
        self.cache.find(variant, call, values).map_or_else(|| self.add_plan(variant, call, values), Ok)
    }

    #[cold]
    fn add_plan(&self, variant: Variant, call: &Call, values: &mut Vec<u64>) -> Result<Arc<Compiled>> {
        let compiled =
            Arc::new(self.compile(self.program_for(call, target(variant.device)?)?, variant, call, values)?);
        self.cache.insert(variant, call, compiled.clone());
        self.compilations.fetch_add(1, Ordering::Relaxed);
        Ok(compiled)
    }

    /// A plan for this one call that finds which check fails.
    pub(crate) fn locating_plan(
        &self,
        variant: Variant,
        call: &Call,
        values: &mut Vec<u64>,
    ) -> Result<(Compiled, Locator)> {
        let mut program = self.program(call)?;
        let locator = contain(|| Ok(checks::locate(&mut program)))?;
        Ok((self.compile(program, variant, call, values)?, locator))
    }

    fn compile(&self, program: Program, variant: Variant, call: &Call, values: &mut Vec<u64>) -> Result<Compiled> {
        let plan = self.schedule(program, target(variant.device)?, variant.order)?;
        let compiled = contain(|| Ok(Compiled::new(plan, variant.device)))?;
        if !compiled.serves(call, values) {
            return Err(Error::Bug("a plan's guards refuse the call that it was compiled for".into()));
        }
        Ok(compiled)
    }

    fn locate(&self, diagnostic: Diagnostic) -> Located {
        Located { diagnostic, source: self.frontend.source().clone() }
    }

    pub(crate) fn trap(&self, check: &Check, element: Vec<usize>) -> Error {
        let mut diagnostic = Diagnostic::new(&check.code, check.span, &check.cause);
        if !check.mend.is_empty() {
            diagnostic = diagnostic.with_mend(&check.mend);
        }
        Error::Trap(Box::new(Trap { located: self.locate(diagnostic), element }))
    }
}

fn target(device: Device) -> Result<Target> {
    match device {
        Device::Gpu(ordinal) => Ok(Target::Gpu { arch: Gpu::get(ordinal)?.arch }),
        device => host::target(device),
    }
}

impl std::fmt::Debug for Formula {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_tuple("Formula").field(&self.source().text).finish()
    }
}
