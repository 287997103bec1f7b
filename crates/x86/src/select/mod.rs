//! Instruction selection: a kernel's nodes to machine instructions over virtual registers.
//!
//! What is the same in every lane is computed once: integers in general registers, floats in one vector. Integers that
//! are linear in such values and in the lane number stay symbolic until something needs them, which is how addresses
//! become displacements and tails become one comparison. Instructions that turn out unused are dropped later, so a
//! node may look through its sources for a better instruction without asking who else uses them.

mod arithmetic;
mod bytes;
mod call;
mod conjunction;
mod control;
mod convert;
mod divergence;
mod halves;
mod linear;
mod mask;
mod memory;
mod permute;
mod scalar;
mod scattered;
mod single;
mod value;
mod windows;

use iced_x86::Code;
use miniptx_ir::{self as ir, BufferId, DType, Graph, Id, Kernel, Parameter, Plan, Storage};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::builder::Builder;
use crate::isa::{Codes, Isa, MISSING};
use crate::mir::Operand::{Any, Imm8, In, Out};
use crate::mir::{Address, Class, Freedom, Home, Mir, Op, Reg, Regs, View};
use crate::{Error, frame};
use call::Routine;
use divergence::Divergence;
use linear::Linear;
use mask::Mask;
use value::Value;

/// The most lanes in a group.
const MAX_LANES: usize = 256;

struct Selector<'a> {
    plan: &'a Plan,
    graph: &'a Graph,
    isa: Isa,
    codes: &'static Codes,
    /// A whole vector register.
    full: View,
    /// The 32-bit elements in one.
    width: usize,
    /// The lanes of the code being selected. Sequential code has one vector of them, all alike.
    lanes: usize,
    is_sequential: bool,
    divergence: Divergence,
    out: Builder,
    values: FxHashMap<Id, Value>,
    tuples: FxHashMap<Id, Vec<Option<Value>>>,
    /// The values that also have the form of [`bytes`].
    low_bytes: FxHashMap<Id, Regs>,
    /// That form of the first result of a branch.
    yielded_bytes: FxHashMap<Id, Regs>,
    /// The vectors of `f16` that also have the form of [`halves`].
    packed_halves: FxHashMap<Reg, Reg>,
    /// Where each buffer's first element is.
    buffers: FxHashMap<BufferId, Address>,
    /// The buffers that are never streamed, since the kernel reads them.
    cached: FxHashSet<BufferId>,
    routines: FxHashMap<Id, Routine>,
    arguments: Vec<Value>,
    /// The lanes that run the current code, unless all do.
    active: Option<Mask>,
    /// Frame space for taking vectors apart, once something needs it.
    staging: Option<u32>,
    lacks_instruction: bool,
}

pub fn select(plan: &Plan, kernel: &Kernel, isa: Isa) -> Result<Mir, Error> {
    let (code, width, lanes) = (&kernel.code, isa.vector_bytes() / 4, kernel.lanes as usize);
    if lanes != 1 && !(lanes.is_power_of_two() && (width..=MAX_LANES).contains(&lanes)) {
        return Err(Error::Unsupported(format!("a kernel of {lanes} lanes for {isa}")));
    }
    let (mut nodes, mut cached) = (0, FxHashSet::from_iter(code.locals.iter().copied()));
    ir::Inst::visit_all(&code.body, &mut |inst| {
        nodes += 1;
        if let ir::Op::Load(buffer) = plan.graph.op(inst.node()) {
            cached.insert(buffer);
        }
    });
    let mut selector = Selector {
        plan,
        graph: &plan.graph,
        isa,
        codes: isa.codes(),
        full: isa.view(),
        width,
        lanes: width,
        is_sequential: lanes == 1,
        divergence: Divergence::new(plan, kernel),
        out: Builder::new(frame::PARAMETERS as usize + 8 * code.parameters.len(), nodes * (lanes / width + 1)),
        values: FxHashMap::with_capacity_and_hasher(nodes, Default::default()),
        tuples: FxHashMap::default(),
        low_bytes: FxHashMap::default(),
        yielded_bytes: FxHashMap::default(),
        packed_halves: FxHashMap::default(),
        buffers: FxHashMap::default(),
        cached,
        routines: FxHashMap::default(),
        arguments: Vec::new(),
        active: None,
        staging: None,
        lacks_instruction: false,
    };
    selector.declare(code, lanes);
    for (number, routine) in (1..).zip(&code.routines) {
        selector.routine(number, routine)?;
    }
    selector.lanes = lanes.max(width);
    selector.out.begin_function(0);
    selector.block(&code.body)?;
    selector.out.end_function();
    Ok(selector.out.finish())
}

/// The bytes that a value of `dtype` takes in a vector. Narrow integers are extended, and narrow floats are their bits.
fn element_size(dtype: DType) -> usize {
    dtype.size().max(4)
}

/// Picks from a [`BySize`](crate::isa::BySize).
fn by_size<T: Copy>(pair: [T; 2], size: usize) -> T {
    pair[usize::from(size == 8)]
}

impl Selector<'_> {
    /// Says where the parameters and the local buffers are.
    fn declare(&mut self, code: &ir::Code, lanes: usize) {
        for (offset, parameter) in (frame::PARAMETERS..).step_by(8).zip(&code.parameters) {
            let word = self.out.resident(Class::General, Home::Frame(offset));
            match *parameter {
                Parameter::Buffer { buffer, .. } => {
                    self.buffers.insert(buffer, Address { base: Some(word), ..Address::default() });
                }
                Parameter::Value(id) if self.graph.dtype(id).is_float() => {
                    self.values.insert(id, Value::InFrame(offset));
                }
                Parameter::Value(id) => _ = self.values.insert(id, Value::Linear(Linear::register(word))),
            }
        }
        for &local in &code.locals {
            let buffer = &self.plan[local];
            let copies = if buffer.storage == Storage::Private { lanes } else { 1 };
            let lengths = buffer.shape.iter().map(|&length| self.graph.bounds(length).hi as usize);
            let bytes = lengths.fold(buffer.dtype.size() * copies, usize::saturating_mul);
            let offset = self.out.reserve(bytes);
            self.buffers.insert(local, Address::frame(offset));
        }
    }

    fn block(&mut self, block: &[ir::Inst]) -> Result<(), Error> {
        for inst in block {
            match inst {
                ir::Inst::Node(node) => self.node(*node),
                ir::Inst::Access { node, when } => self.access(*node, *when),
                ir::Inst::Loop { node, head, body } => self.repeat(*node, head, body)?,
                ir::Inst::If { node, arms } => self.branch(*node, arms)?,
            }
            if self.lacks_instruction {
                let (op, dtype) = (self.graph.op(inst.node()), self.graph.dtype(inst.node()));
                let sources: Vec<DType> =
                    self.graph.sources(inst.node()).iter().map(|&id| self.graph.dtype(id)).collect();
                return Err(Error::Unsupported(format!("{op:?} from {sources:?} to {dtype:?} for {}", self.isa)));
            }
        }
        Ok(())
    }

    fn node(&mut self, id: Id) {
        let sources = self.graph.sources(id);
        let value = match self.graph.op(id) {
            ir::Op::Barrier => return,
            ir::Op::Call => return self.call(id),
            ir::Op::Group => {
                Value::Linear(Linear::register(self.out.resident(Class::General, Home::Frame(frame::GROUP))))
            }
            ir::Op::Lane(_) if self.is_sequential => Value::Linear(Linear::constant(0)),
            ir::Op::Lane(_) => Value::Linear(Linear::by_lane(0..self.lanes as i64)),
            ir::Op::LaneCount => {
                Value::Linear(Linear::constant(if self.is_sequential { 1 } else { self.lanes as i64 }))
            }
            ir::Op::Arg(number) => self.arguments[number as usize].clone(),
            ir::Op::Get(member) if self.graph.op(sources[0]) == ir::Op::Tuple => {
                self.value(self.graph.sources(sources[0])[member as usize])
            }
            ir::Op::Get(member) => {
                self.set_low_bytes(id, self.yielded_bytes.get(&sources[0]).filter(|_| member == 0).cloned());
                self.tuples[&sources[0]][member as usize].clone().expect("a used member has a value")
            }
            ir::Op::Shuffle(distance) if (distance as usize) < self.lanes => {
                self.shuffle(sources[1], distance as usize)
            }
            op if op.is_arithmetic() => {
                let bytes = self.byte_arithmetic(id);
                self.set_low_bytes(id, bytes);
                self.spread_bytes(id).unwrap_or_else(|| self.arithmetic(id))
            }
            _ => return self.lacks_instruction = true,
        };
        self.values.insert(id, value);
    }

    fn arithmetic(&mut self, id: Id) -> Value {
        if let Some(linear) = self.fold(id).or_else(|| self.linear_form(id)) {
            return Value::Linear(linear);
        }
        let (graph, dtype) = (self.graph, self.graph.dtype(id));
        let sources = graph.sources(id);
        if !sources.iter().all(|&source| self.is_uniform(source)) {
            return self.defer(id).unwrap_or_else(|| self.vector_arithmetic(id));
        }
        if !dtype.is_float() && sources.iter().all(|&source| !graph.dtype(source).is_float()) {
            return self.scalar_arithmetic(id);
        }
        // Value numbering merges the equal instructions for the other vectors.
        let everywhere = self.vector_arithmetic(id);
        self.first_lane(everywhere, dtype)
    }

    /// The operands of `id` if its op is `op` and the kernel computes it, rather than getting it as a parameter.
    fn look_through<const N: usize>(&self, id: Id, op: ir::Op) -> Option<[Id; N]> {
        self.graph.matches(id, op).filter(|_| !self.graph.is_invariant(id))
    }

    /// The registers in a value whose elements have `size` bytes.
    fn parts(&self, size: usize) -> usize {
        self.lanes * size / self.isa.vector_bytes()
    }

    fn pure(&mut self, op: Op) -> Reg {
        self.lacks_instruction |= op.code == MISSING;
        self.out.pure(op)
    }

    fn unary(&mut self, code: Code, a: Reg) -> Reg {
        self.pure(Op::new(code, [Out(self.full), Any(a, self.full)]))
    }

    fn binary(&mut self, code: Code, a: Reg, b: Reg) -> Reg {
        self.pure(Op::new(code, [Out(self.full), In(a, self.full), Any(b, self.full)]))
    }

    fn commutative(&mut self, code: Code, a: Reg, b: Reg) -> Reg {
        self.pure(Op::new(code, [Out(self.full), In(a, self.full), Any(b, self.full)]).with(Freedom::Commutes))
    }

    fn binary_with(&mut self, code: Code, a: Reg, b: Reg, control: u8) -> Reg {
        self.pure(Op::new(code, [Out(self.full), In(a, self.full), Any(b, self.full), Imm8(control)]))
    }
}
