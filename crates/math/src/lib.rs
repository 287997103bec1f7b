//! The math library: each [`Func`] as a graph of basic operations, so that it inlines, vectorizes and gives the same
//! bits on every device.
//!
//! ```
//! use miniptx_ir::{DType, Func, Graph, Kind, Scalar, Target};
//! use miniptx_math::{Accuracy, evaluate, expand};
//!
//! let mut graph = Graph::default();
//! let x = graph.arg(0, DType::F32);
//! let y = expand(&mut graph, Func::Exp, &[x], Accuracy::Full, Target::C);
//! assert!(graph.contains(y, Kind::Fma));
//!
//! let thousand = Scalar::float(DType::F64, 1000.0);
//! assert_eq!(evaluate(Func::Log10, &[thousand]).to_f64(), 3.0);
//! ```
//!
//! One definition serves `f32` and `f64`; only the tables of coefficients differ. Each is built for the fewest
//! instructions that meet its error bound, from those that GPUs and AVX2 both do at full speed.

mod coefficients;
mod erf;
mod exact;
mod exp;
mod fast;
mod float;
mod hyperbolic;
mod inverse_trig;
mod log;
mod power;
mod trig;
mod value;

use std::sync::OnceLock;

use miniptx_ir::{DType, Func, Graph, Id, Ids, Kind, Op, Rule, Scalar, Target};

use crate::fast::TANH_ARCH;
use crate::value::{Builder, Value};

/// Which definitions to use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Accuracy {
    /// Within a few units in the last place, with the same bits on every target.
    #[default]
    Full,
    /// What `--fast-math` allows: shorter polynomials, and the GPU's approximate instructions.
    Fast,
}

/// `function` of `f32` or `f64` `operands`, in basic operations. Constant operands give a constant at full accuracy.
///
/// The rules in force must keep every rounding: the definitions depend on each one.
pub fn expand(graph: &mut Graph, function: Func, operands: &[Id], accuracy: Accuracy, target: Target) -> Id {
    let constant = operands.iter().all(|&operand| graph.as_const(operand).is_some());
    let builder = Builder::new(graph, if constant { Target::Interpreter } else { target });
    let (x, y) = (builder.value(operands[0]), builder.value(operands[function.arity() - 1]));
    let shortcut = if accuracy == Accuracy::Fast && !constant { fast::define(function, x, y) } else { None };
    shortcut.unwrap_or_else(|| define(function, x, y)).id()
}

/// The rule that [`expand`]s every [`Op::Math`].
pub fn rule(accuracy: Accuracy, target: Target) -> Rule {
    // A rule has no state, so each kind of target that the definitions tell apart gets a function of its own.
    fn apply<const FAST: bool, const ARCH: u32>(graph: &mut Graph, id: Id) -> Option<Id> {
        let Op::Math(function) = graph.op(id) else { return None };
        let accuracy = if FAST { Accuracy::Fast } else { Accuracy::Full };
        let target = if ARCH == 0 { Target::C } else { Target::Gpu { arch: ARCH } };
        let operands = Ids::from(graph.sources(id));
        Some(expand(graph, function, &operands, accuracy, target))
    }
    let apply = match (accuracy, target) {
        (Accuracy::Full, Target::Gpu { .. }) => apply::<false, 50>,
        (Accuracy::Full, _) => apply::<false, 0>,
        (Accuracy::Fast, Target::Gpu { arch: TANH_ARCH.. }) => apply::<true, TANH_ARCH>,
        (Accuracy::Fast, Target::Gpu { .. }) => apply::<true, 50>,
        (Accuracy::Fast, _) => apply::<true, 0>,
    };
    Rule::new("define-function", &[Kind::Math], apply)
}

/// The basic operations that `function` takes on ordinary `f32` or `f64` operands, at full accuracy.
pub fn cost(function: Func, dtype: DType) -> u32 {
    const FUNCTIONS: usize = Func::Nextafter as usize + 1;
    static COSTS: [[OnceLock<u32>; 2]; FUNCTIONS] = [const { [const { OnceLock::new() }; 2] }; FUNCTIONS];
    *COSTS[function as usize][usize::from(dtype == DType::F64)].get_or_init(|| {
        let mut graph = Graph::default();
        let operands = [graph.arg(0, dtype), graph.arg(1, dtype)];
        let mut root = [expand(&mut graph, function, &operands, Accuracy::Full, Target::C)];
        // The rare arm comes first in an `If`, so what remains without it is the ordinary path.
        graph.map(
            &mut root,
            |_, _| true,
            |graph, id, sources| match graph.op(id) {
                Op::If => graph.seq(&[&sources[..1], &sources[1 + sources.len() / 2..]].concat()),
                _ => graph.rebuild(id, sources),
            },
        );
        let is_free = |op| matches!(op, Op::Const(_) | Op::Arg(_) | Op::Get(_) | Op::Bitcast | Op::Neg | Op::Not);
        graph.reachable(&root).into_iter().filter(|&id| !is_free(graph.op(id))).count() as u32
    })
}

/// `function` of `f32` or `f64` `operands`: the bits that every device computes.
pub fn evaluate(function: Func, operands: &[Scalar]) -> Scalar {
    let mut graph = Graph::default();
    let operands: Vec<Id> = operands.iter().map(|&operand| graph.constant(operand)).collect();
    let result = expand(&mut graph, function, &operands, Accuracy::Full, Target::Interpreter);
    graph.as_const(result).expect("definitions fold on constants")
}

fn define<'a>(function: Func, x: Value<'a>, y: Value<'a>) -> Value<'a> {
    match function {
        Func::Exp => exp::exp(x),
        Func::Exp2 => exp::exp2(x),
        Func::Expm1 => exp::expm1(x),
        Func::Sigmoid => exp::sigmoid(x),
        Func::Log => log::log(x),
        Func::Log2 => log::log2(x),
        Func::Log10 => log::log10(x),
        Func::Log1p => log::log1p(x),
        Func::Logaddexp => log::logaddexp(x, y),
        Func::Pow => power::pow(x, y),
        Func::Cbrt => power::cbrt(x),
        Func::Rsqrt => 1.0 / x.sqrt(),
        Func::Hypot => power::hypot(x, y),
        Func::Sin => trig::sin(x),
        Func::Cos => trig::cos(x),
        Func::Tan => trig::tan(x),
        Func::Asin => inverse_trig::asin(x),
        Func::Acos => inverse_trig::acos(x),
        Func::Atan => inverse_trig::atan(x),
        Func::Atan2 => inverse_trig::atan2(x, y),
        Func::Sinh => hyperbolic::sinh(x),
        Func::Cosh => hyperbolic::cosh(x),
        Func::Tanh => hyperbolic::tanh(x),
        Func::Asinh => hyperbolic::asinh(x),
        Func::Acosh => hyperbolic::acosh(x),
        Func::Atanh => hyperbolic::atanh(x),
        Func::Erf => erf::erf(x),
        Func::Erfc => erf::erfc(x),
        Func::Ndtr => erf::ndtr(x),
        Func::Fmod => exact::fmod(x, y),
        Func::Mod => exact::modulo(x, y),
        Func::FloorDiv => exact::floor_div(x, y),
        Func::Nextafter => exact::nextafter(x, y),
    }
}
