//! Runs a formula symbolically. Names, tuples and functions exist only here; what is left is a graph over the inputs.

mod attribute;
mod body;
mod call;
mod carried;
mod close;
mod composite;
mod counter;
mod expression;
mod flow;
mod items;
mod loops;
mod results;
mod statement;
mod stretch;

use miniptx_ir::{Argument, Call, DType, Id, Nest, Op, Program, Span, Step, Symbol as CallSymbol};
use rustc_hash::FxHashMap;

use self::call::{CallKey, Closure, RecordType, Returned};
use self::flow::Flow;
use crate::build::{Array, Builder, Trap};
use crate::diagnostic::{Code, Diagnostic, Result};
use crate::formula::{Ending, Formula, Input, Module};
use crate::stack::{Stack, with_room};
use crate::syntax::ast::{Ast, Symbol};
use crate::types::{Casting, Type};
use crate::value::{GroupKind, Value};
use crate::{MAX_NODES, library};

/// Bounds the time spent on formulas that do much without making nodes.
const MAX_WORK: usize = 4 * MAX_NODES;

/// How to lower a formula.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options {
    pub casting: Casting,
    /// Marks each value that a variable gets with an [`Op::Named`], for a debugger.
    pub keep_names: bool,
    /// Whether the inputs are followed by a mask for each, and by no `out`s. A mask is absent, or a `bool` array that
    /// is true where its input is missing. The program is then for `miniptx_opt::checks::lower_missing` to finish.
    pub masked: bool,
}

/// The program for calls like `call`, whose arguments are the formula's inputs and then, if any result has an `out`,
/// one argument for each result.
///
/// How many results there are can depend on the call. The program lists them, in buffers named after them.
pub fn lower(formula: &Formula, call: Call, options: &Options) -> Result<Program> {
    run(formula, &call, options).map(|builder| builder.program)
}

/// Whether each element of the results depends only on the inputs' elements at its own position, and not on any shape,
/// so that the call can be cut into pieces.
pub fn is_elementwise(formula: &Formula, call: &Call, options: &Options) -> Result<bool> {
    run(formula, call, options).map(|builder| !builder.uses_shapes)
}

/// What a further attempt at a formula does differently.
#[derive(Clone, Copy, Default)]
struct Care {
    /// Conditions on plain numbers are settled under guards.
    decides_numbers: bool,
    /// No array is broadcast because paths meet, where all elements take the same one.
    keeps_shapes: bool,
}

/// A plain number steers the kernel if it can, so that a new value compiles nothing. Where its paths turn out to
/// differ in shape or structure, it has to steer the compiler instead.
fn run(formula: &Formula, call: &Call, options: &Options) -> Result<Builder> {
    let has_numbers = call.arguments.iter().any(|argument| matches!(argument, Argument::Number(_)));
    let may_help = [Code::Shape, Code::Branches, Code::Loop, Code::NotConstant, Code::Recursion];
    let mut care = Care::default();
    loop {
        match attempt(formula, call, options, care) {
            Ok(None) => care.keeps_shapes = true,
            Ok(Some(builder)) => return Ok(builder),
            Err(error) if has_numbers && !care.decides_numbers && may_help.iter().any(|&code| error.is(code)) => {
                care.decides_numbers = true;
            }
            Err(error) if error.is(Code::Loop) && !care.keeps_shapes => care.keeps_shapes = true,
            Err(error) => return Err(error),
        }
    }
}

/// Gives nothing if the outcome may show a [`stretch`].
fn attempt(formula: &Formula, call: &Call, options: &Options, care: Care) -> Result<Option<Builder>> {
    with_room(|stack| {
        let ast = formula.module.ast();
        let mut lowering = Lowering {
            formula,
            module: &formula.module,
            ast,
            keeps_names: options.keep_names,
            care,
            has_stretched: false,
            builder: Builder::new(call.clone()),
            frames: vec![Frame { variables: FxHashMap::default(), parent: None, bindings: &ast.top_bindings }],
            closures: Vec::new(),
            records: Vec::new(),
            inlined: FxHashMap::default(),
            epoch: 0,
            partial_reads: 0,
            work: 0,
            reads_numbers: FxHashMap::default(),
            flow: Flow::new(Value::Unbound),
            conditions: Vec::new(),
            context: Context { frame: 0, calls: 0, loops: 0, first_condition: 0, stack },
            steps: Vec::new(),
        };
        lowering.builder.has_missing = options.masked;
        let outcome = lowering.whole_formula(call, options.casting);
        if !care.keeps_shapes && lowering.has_stretched && lowering.builder.uses_shapes {
            return Ok(None);
        }
        lowering.builder.program.steps = lowering.steps;
        outcome.map(|()| Some(lowering.builder))
    })
}

struct Lowering<'a> {
    formula: &'a Formula,
    /// The text being lowered, which is the formula's or the library's, and its tree.
    module: &'a Module,
    ast: &'a Ast,
    keeps_names: bool,
    care: Care,
    /// Whether paths met and left an array larger than Python would.
    has_stretched: bool,
    builder: Builder,
    /// The top level, the calls under way, and finished calls that closures still see.
    frames: Vec<Frame<'a>>,
    closures: Vec<Closure>,
    records: Vec<RecordType>,
    inlined: FxHashMap<CallKey, Returned>,
    /// Changes whenever a variable that some function reads from outside does.
    epoch: u64,
    /// How often a variable was read that only some paths had set.
    partial_reads: usize,
    work: usize,
    /// For each fixed node that a condition has reached, whether it depends on a plain number.
    reads_numbers: FxHashMap<Id, bool>,
    flow: Flow,
    /// What must hold for an element to be here.
    conditions: Vec<Array>,
    context: Context,
    steps: Vec<Step<Vec<Nest>>>,
}

/// How deep the lowering is, in each way that it can be.
#[derive(Clone, Copy)]
struct Context {
    frame: usize,
    calls: usize,
    loops: u32,
    /// The first of the conditions that arose inside the innermost loop.
    first_condition: usize,
    stack: Stack,
}

struct Frame<'a> {
    variables: FxHashMap<Symbol, Value>,
    /// The frame in which the function was defined.
    parent: Option<usize>,
    bindings: &'a [Symbol],
}

impl<'a> Lowering<'a> {
    fn whole_formula(&mut self, call: &Call, casting: Casting) -> Result<()> {
        let arguments = self.bind_inputs(call)?;
        self.block(&self.ast.top[..self.formula.statements])?;
        let value = match self.formula.ending {
            Ending::Expression(value) => self.expression(value)?,
            Ending::Entry(name, function) => self.enter(name, function, arguments)?,
        };
        self.store_results(&value, casting)
    }

    fn spelling(&self, name: Symbol) -> &'a str {
        self.module.spelling(name)
    }

    /// Whether some function reads a variable of this name from a scope around it. None of the library's does.
    fn is_captured(&self, name: Symbol) -> bool {
        !self.builder.in_library && self.formula.names.captured.contains(&name)
    }

    fn spend(&mut self, work: usize) -> Result<()> {
        self.work += work;
        if self.work <= MAX_WORK && self.builder.size_in_nodes() <= MAX_NODES {
            return Ok(());
        }
        let message = format!("the formula passes the budget of {MAX_NODES} nodes once its calls are inlined");
        Err(self.builder.error(Code::TooLarge, message).with_mend("write what repeats as a loop"))
    }

    /// Makes the inputs global variables where they are read as such, and returns the values of all.
    fn bind_inputs(&mut self, call: &Call) -> Result<Vec<Option<Value>>> {
        let names = &self.formula.names;
        let mut values = Vec::with_capacity(names.inputs.len());
        for ((position, input), &(name, is_global)) in (0..).zip(&names.inputs).zip(&names.symbols) {
            self.builder.move_to(input.span);
            let value = self.input(input, position, call.arguments.get(position as usize))?;
            let constant = || library::plain_constant(&input.name).map(|value| self.builder.weak_float(value).into());
            if is_global && let Some(value) = value.clone().or_else(constant) {
                self.builder.move_to(Span::default());
                self.bind(name, value);
            }
            values.push(value);
        }
        Ok(values)
    }

    fn input(&mut self, input: &Input, position: u32, argument: Option<&Argument>) -> Result<Option<Value>> {
        let builder = &mut self.builder;
        if let Some(Argument::Number(number)) = argument {
            let node = builder.node(Op::Param(CallSymbol::Number(position)), number.dtype, &[]);
            let ty = if number.dtype.is_int() { Type::INT } else { Type { dtype: number.dtype, weak: true } };
            return Ok(Some(Array::scalar(node, ty).into()));
        }
        match builder.argument(&input.name, position)? {
            Some(buffer) => {
                let (ty, shape) = (Type::strong(builder.program[buffer].dtype), builder.program[buffer].shape.clone());
                if self.keeps_names {
                    // Inputs are read before the first statement, so a debugger must not stop at their first use then.
                    builder.move_to(Span::default());
                }
                let mut node = builder.read(buffer);
                if builder.has_missing
                    && let Some(mask) = builder.argument("missing", position + self.formula.inputs().len() as u32)?
                {
                    let mask_shape = builder.program[mask].shape.clone();
                    if builder.program[mask].dtype != DType::Bool || !builder.stretches_to(&mask_shape, &shape) {
                        return Err(builder.error(Code::Shape, "a mask is a `bool` array of its input's shape"));
                    }
                    let is_missing = builder.read(mask);
                    node = builder.missing_where(node, is_missing);
                }
                Ok(Some(Array { node, ty, shape }.into()))
            }
            None if input.optional => Ok(None),
            None => Err(missing_input(builder, &input.name)),
        }
    }

    /// Runs `body` in a new frame within `parent`, whose `bindings` have no values yet.
    fn in_frame<T>(
        &mut self,
        parent: Option<usize>,
        bindings: &'a [Symbol],
        body: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.spend(bindings.len())?;
        let variables = bindings.iter().map(|&name| (name, Value::Unbound)).collect();
        let (outer, closures) = (std::mem::replace(&mut self.context.frame, self.frames.len()), self.closures.len());
        self.frames.push(Frame { variables, parent, bindings });
        let outcome = body(self)?;
        if self.closures.len() == closures {
            self.frames.truncate(self.context.frame);
        }
        self.context.frame = outer;
        Ok(outcome)
    }

    /// An assignment that a debugger is to see, as opposed to one that only goes back to an earlier state.
    fn bind(&mut self, name: Symbol, mut value: Value) {
        if self.keeps_names
            && !self.builder.in_library
            && let Value::Array(array) = &mut value
        {
            array.node = self.builder.named(self.spelling(name), array.node);
        }
        self.assign(name, value);
    }

    fn assign(&mut self, name: Symbol, value: Value) {
        let old = self.frames[self.context.frame].variables.insert(name, value);
        if old.is_some_and(|old| old != Value::Unbound) && self.is_captured(name) {
            self.epoch += 1;
        }
    }

    /// The variable in the innermost scope that has it.
    fn lookup(&self, name: Symbol) -> &Value {
        let mut scopes = std::iter::successors(Some(self.context.frame), |&frame| self.frames[frame].parent);
        scopes.find_map(|frame| self.frames[frame].variables.get(&name)).unwrap_or(&Value::Unbound)
    }

    fn read(&mut self, name: Symbol) -> Result<Value> {
        let (value, spelling) = (self.lookup(name).clone(), self.spelling(name));
        match (&value, value.items_of(GroupKind::Partial)) {
            (Value::Invalid(error), _) => Err(error.clone()),
            (Value::Unbound | Value::Unused, _) => Err(self
                .builder
                .error(Code::UnboundName, format!("`{spelling}` is read before it has a value"))
                .with_mend("give it one first; a loop's variable needs one before the loop")),
            (_, Some([Value::Array(is_set), value])) => {
                self.partial_reads += 1;
                self.require(is_set, value, &Trap::Unbound(spelling.into()))
            }
            _ => Ok(value),
        }
    }

    /// `value`, which traps where `condition` does not hold.
    fn require(&mut self, condition: &Array, value: &Value, trap: &Trap) -> Result<Value> {
        let failed = self.builder.unary(Op::Not, condition.node);
        let check = |x: Array| {
            let shape = self.builder.common_shape(&[&x, condition])?;
            Ok(Array { node: self.builder.check(x.node, failed, trap.clone()), ty: x.ty, shape })
        };
        let checked: Vec<Array> = value.arrays().into_iter().map(check).collect::<Result<_>>()?;
        Ok(value.refill(&mut checked.into_iter()))
    }
}

fn missing_input(builder: &Builder, name: &str) -> Diagnostic {
    let mend = match library::find(None, name) {
        Some(library::Item::Constant(_)) => format!("pass a value for it, or write `np.{name}` for the constant"),
        Some(_) => format!("pass a value for it, or write `np.{name}` for the function"),
        None => "pass an array or a number for it".into(),
    };
    builder.error(Code::MissingInput, format!("the input `{name}` has no value")).with_mend(mend)
}
