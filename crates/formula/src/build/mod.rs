//! Arrays and their operations, as nodes of a [`Program`]. Nothing here knows of syntax.

mod division;
mod elementwise;
mod index;
mod integer;
mod missing;
mod movement;
mod reduce;
mod shape;
mod trap;

use miniptx_ir::{Call, CheckId, DType, Func, Graph, Id, Ids, Interval, Kind, Op, Program, Scalar, Span, eval};
use rustc_hash::FxHashMap;

pub(crate) use self::division::Division;
pub(crate) use self::elementwise::Choice;
pub(crate) use self::index::Subscript;
pub(crate) use self::integer::{Goal, holder};
pub(crate) use self::movement::PadMode;
pub(crate) use self::reduce::Fold;
pub(crate) use self::shape::group_by_shape;
pub(crate) use self::trap::Trap;
use crate::diagnostic::{Code, Diagnostic};
use crate::types::Type;

/// An array or a number, as an expression in the axes of its shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Array {
    /// Of `ty`, unless that is an integer type: the exact value is then in whichever integer type can hold it, or is
    /// a float if it is a literal that none can.
    pub node: Id,
    pub ty: Type,
    /// Settled sizes, so an axis of length 0 or 1 has a constant.
    pub shape: Ids,
}

impl Array {
    pub fn scalar(node: Id, ty: Type) -> Array {
        Array { node, ty, shape: Ids::new() }
    }

    pub fn flag(value: bool) -> Array {
        Array::scalar(Graph::bool(value), Type::BOOL)
    }

    /// An array of the same shape.
    pub fn with(&self, node: Id, ty: Type) -> Array {
        Array { node, ty, shape: self.shape.clone() }
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }
}

/// A place where a loop's body sees more of a value than the element at its own position.
pub(crate) struct Crossing {
    pub span: Span,
    pub operand: Array,
    pub look: Look,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Look {
    /// At its shape alone.
    Measures,
    Moves,
    Reduces,
}

pub(crate) struct Builder {
    pub program: Program,
    /// Whether integer operations wrap as NumPy's do.
    pub wrapping: bool,
    /// Whether anything has depended on a shape, other than by broadcasting.
    pub uses_shapes: bool,
    /// Whether some input may have missing elements.
    pub has_missing: bool,
    /// Whether the text being lowered is the library's own, so that the place stays at the user's call.
    pub in_library: bool,
    pub crossings: Vec<Crossing>,
    pub latest_loop: Id,
    math_nodes: usize,
    /// Intervals tighter than the graph's, from guards and from induction over loops.
    intervals: FxHashMap<Id, Interval>,
    /// Integers that lie from 0 up to a fixed size, which the graph's intervals cannot say.
    limits: FxHashMap<Id, Id>,
    traps: FxHashMap<(Span, Trap), CheckId>,
}

impl Builder {
    pub fn new(call: Call) -> Builder {
        Builder {
            program: Program::new(call),
            wrapping: false,
            uses_shapes: false,
            has_missing: false,
            in_library: false,
            crossings: Vec::new(),
            latest_loop: Graph::FALSE,
            math_nodes: 0,
            intervals: FxHashMap::default(),
            limits: FxHashMap::default(),
            traps: FxHashMap::default(),
        }
    }

    pub fn graph(&self) -> &Graph {
        &self.program.graph
    }

    /// What the graph counts as against the budget. A math function becomes many nodes later.
    pub fn size_in_nodes(&self) -> usize {
        const NODES_PER_FUNCTION: usize = 20;
        self.graph().node_count() + (NODES_PER_FUNCTION - 1) * self.math_nodes
    }

    pub fn dtype(&self, node: Id) -> DType {
        self.graph().dtype(node)
    }

    /// The place that new nodes, traps and errors belong to.
    pub fn place(&self) -> Span {
        self.graph().span
    }

    pub fn move_to(&mut self, span: Span) {
        if !self.in_library {
            self.program.graph.span = span;
        }
    }

    #[cold]
    pub fn error(&self, code: Code, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(code, self.place(), message)
    }

    /// Whether the node is known before the data is, so that a guard can depend on it.
    pub fn is_fixed(&self, node: Id) -> bool {
        self.graph().is_invariant(node)
    }

    pub fn interval(&self, node: Id) -> Interval {
        self.intervals.get(&node).copied().unwrap_or_else(|| self.graph().bounds(node))
    }

    /// Records that `node` is always within `interval`, tainted or not.
    pub fn assume(&mut self, node: Id, interval: Interval) -> Id {
        let known = self.interval(node);
        if !known.within(interval) {
            self.intervals.insert(node, interval.clamp(known));
        }
        node
    }

    /// Records that `node` is at least 0 and less than the fixed `Index` `limit`.
    pub fn assume_below(&mut self, node: Id, limit: Id) -> Id {
        self.limits.insert(node, limit);
        node
    }

    pub fn int(&mut self, dtype: DType, value: i128) -> Id {
        self.program.graph.int(dtype, value)
    }

    pub fn float(&mut self, dtype: DType, value: f64) -> Id {
        self.program.graph.float(dtype, value)
    }

    /// A weak integer, which must fit 64 bits.
    pub fn weak_int(&mut self, value: i128) -> Array {
        Array::scalar(self.integer_constant(value), Type::INT)
    }

    pub fn weak_float(&mut self, value: f64) -> Array {
        Array::scalar(self.float(DType::F64, value), Type::FLOAT)
    }

    /// A node, folded if its sources are all constants. No more is folded, since an operand may be tainted.
    pub fn node(&mut self, op: Op, dtype: DType, sources: &[Id]) -> Id {
        let graph = &mut self.program.graph;
        if op.is_arithmetic() && sources.iter().all(|&source| graph.as_const(source).is_some()) {
            let bits = |k| sources.get(k).and_then(|&source| graph.as_const(source)).map_or(0, |value| value.bits);
            let bits = eval::apply(op, graph.dtype(sources[0]), dtype, [0, 1, 2].map(bits));
            return graph.constant(Scalar { dtype, bits });
        }
        let node = graph.node(op, dtype, sources);
        if !self.intervals.is_empty() && !dtype.is_float() {
            self.propagate(node, op, sources);
        }
        node
    }

    fn propagate(&mut self, node: Id, op: Op, sources: &[Id]) {
        let of = |&source: &Id| self.interval(source);
        let interval = match (op, sources) {
            (Op::Cast | Op::At | Op::Check(_), [x, ..]) => of(x),
            (Op::Select, [_, a, b]) => of(a).hull(of(b)),
            (Op::Neg | Op::Abs, [x]) => Interval::apply(op, of(x), of(x)),
            (_, [a, b]) if op.is_arithmetic() => Interval::apply(op, of(a), of(b)),
            _ => return,
        };
        if interval.fits(self.dtype(node)) {
            self.assume(node, interval);
        }
    }

    /// `node` under a debugger's `name` for it, with all that is known of it. Constants and sizes stay recognizable.
    pub fn named(&mut self, name: &str, node: Id) -> Id {
        let (graph, dtype) = (self.graph(), self.dtype(node));
        let may_be_size =
            dtype == DType::Index || (dtype.is_int() && self.is_fixed(node) && !graph.sources(node).is_empty());
        if graph.as_const(node).is_some() || may_be_size {
            return node;
        }
        let named = self.program.add_name(name, node);
        self.limits.extend(self.limits.get(&node).map(|&limit| (named, limit)));
        self.assume(named, self.interval(node))
    }

    pub fn math_node(&mut self, function: Func, operands: &[Id]) -> Id {
        let graph = &mut self.program.graph;
        match operands.iter().map(|&operand| graph.as_const(operand)).collect::<Option<Vec<_>>>() {
            Some(constants) => graph.constant(miniptx_math::evaluate(function, &constants)),
            None => {
                let before = graph.node_count();
                let node = graph.math(function, operands);
                self.math_nodes += graph.node_count() - before;
                node
            }
        }
    }

    pub fn unary(&mut self, op: Op, x: Id) -> Id {
        self.node(op, self.dtype(x), &[x])
    }

    pub fn binary(&mut self, op: Op, a: Id, b: Id) -> Id {
        let dtype = self.dtype(a);
        let neutral = match op {
            _ if dtype.is_float() => None,
            Op::Add | Op::Sub | Op::Or | Op::Xor | Op::Shl | Op::Shr => Some(0),
            Op::Mul | Op::Div => Some(1),
            Op::And if dtype == DType::Bool => Some(1),
            _ => None,
        };
        match neutral {
            Some(_) if self.graph().as_int(b) == neutral => a,
            Some(_) if op.is_commutative() && self.graph().as_int(a) == neutral => b,
            _ => self.node(op, if op.is_comparison() { DType::Bool } else { dtype }, &[a, b]),
        }
    }

    /// `op` of `a` and a whole number in `a`'s type.
    pub fn with_int(&mut self, op: Op, a: Id, b: i128) -> Id {
        let b = self.int(self.dtype(a), b);
        self.binary(op, a, b)
    }

    pub fn cast(&mut self, x: Id, dtype: DType) -> Id {
        if self.dtype(x) == dtype { x } else { self.node(Op::Cast, dtype, &[x]) }
    }

    pub fn select(&mut self, condition: Id, chosen: Id, otherwise: Id) -> Id {
        match (condition, chosen, otherwise) {
            (Graph::TRUE, ..) => chosen,
            (Graph::FALSE, ..) => otherwise,
            (_, Graph::TRUE, Graph::FALSE) => condition,
            _ if otherwise == condition => self.select(condition, chosen, Graph::FALSE),
            _ if chosen == condition => self.select(condition, Graph::TRUE, otherwise),
            _ => self.node(Op::Select, self.dtype(chosen), &[condition, chosen, otherwise]),
        }
    }

    /// [`Builder::select`] with a whole number for the chosen side.
    pub fn replace(&mut self, condition: Id, chosen: i128, otherwise: Id) -> Id {
        let chosen = self.int(self.dtype(otherwise), chosen);
        self.select(condition, chosen, otherwise)
    }

    /// `value`, tainted wherever `source` is.
    pub fn tainted_by(&mut self, value: Id, source: Id) -> Id {
        // A loop's variable stands for values that are not built yet.
        if !self.graph().contains(source, Kind::Check) && !self.graph().contains(source, Kind::Carried) {
            return value;
        }
        let either_way = self.cast(source, DType::Bool);
        self.node(Op::Select, self.dtype(value), &[either_way, value, value])
    }
}
