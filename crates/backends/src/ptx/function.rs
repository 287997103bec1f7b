//! The state of the function being printed: its registers, and where each node's value is.

use miniptx_ir::{BufferId, DType, Graph, Id, Kernel, Plan, Scalar};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::memory::Bases;
use super::syntax::{Address, Class, Label, Operand, Register, suffix};
use super::{EARLY_LAUNCH_ARCH, Module, OLDEST_ARCH};

pub type Registers = SmallVec<Register, 4>;

/// Where a node's value or a buffer's address is.
#[derive(Clone, Copy)]
pub enum Place {
    Operand(Operand),
    /// At this position in the parameter table. It is read at each use, so that it does not hold a register.
    Table(usize),
}

/// The members of a tuple.
#[derive(Clone)]
pub enum Members {
    /// `None` stands for an effect.
    Apart(SmallVec<Option<Register>, 4>),
    /// Narrow elements of this type, side by side in 32-bit words.
    Packed(DType, Registers),
}

/// Prints one function after another.
pub struct Function<'p> {
    pub plan: &'p Plan,
    pub graph: &'p Graph,
    /// The oldest architecture that has every instruction so far.
    pub arch: u32,
    /// The architecture that the plan is for, whose instructions may be used.
    pub newest_arch: u32,
    pub early_launch: bool,
    pub body: Module,
    pub kernel: Option<&'p Kernel>,
    pub counts: [u32; Class::ALL.len()],
    labels: usize,
    /// By node.
    pub places: Vec<Option<Place>>,
    /// By node: whether anything needs it other than as the index of an access.
    pub needed: Vec<bool>,
    pub tuples: FxHashMap<Id, Members>,
    /// By buffer.
    pub pointers: Vec<Option<Place>>,
    pub bases: Bases,
    /// The buffers whose memory may change while the kernel runs.
    pub changing: FxHashSet<BufferId>,
    pub arguments: SmallVec<Operand, 4>,
    /// The registers that hold the kernel's parameters and the addresses of its locals.
    pub environment: Registers,
    pub loop_depth: u32,
    /// The numbers in the module's constant memory, and their positions.
    pub coefficients: FxHashMap<Scalar, usize>,
}

/// The type in which a value crosses from one function to another.
pub fn word(dtype: DType) -> DType {
    if dtype.size() < 4 { DType::U32 } else { dtype }
}

impl<'p> Function<'p> {
    pub fn new(plan: &'p Plan, newest_arch: u32, early_launch: bool) -> Function<'p> {
        let graph = &plan.graph;
        Function {
            plan,
            graph,
            arch: if early_launch { EARLY_LAUNCH_ARCH } else { OLDEST_ARCH },
            newest_arch,
            early_launch,
            body: Module::default(),
            kernel: None,
            counts: Default::default(),
            labels: 0,
            places: vec![None; graph.node_count()],
            needed: vec![false; graph.node_count()],
            tuples: FxHashMap::default(),
            pointers: vec![None; plan.buffers.len()],
            bases: Bases::default(),
            changing: FxHashSet::default(),
            arguments: SmallVec::new(),
            environment: Registers::new(),
            loop_depth: 0,
            coefficients: FxHashMap::default(),
        }
    }

    pub fn fresh(&mut self, class: Class) -> Register {
        let count = &mut self.counts[class as usize];
        *count += 1;
        Register { class, number: *count - 1 }
    }

    pub fn label(&mut self, name: &'static str) -> Label {
        self.labels += 1;
        Label(name, self.labels)
    }

    pub fn define(&mut self, node: Id, value: impl Into<Operand>) {
        self.places[node.index()] = Some(Place::Operand(value.into()));
    }

    pub fn operand(&mut self, node: Id) -> Operand {
        match (self.graph.as_const(node), self.places[node.index()]) {
            // No instruction but `mov` takes a constant predicate.
            (Some(value), _) if value.dtype == DType::Bool => self.hold(Operand::Constant(value)).into(),
            (Some(value), _) => Operand::Constant(value),
            (_, place) => self.fetch(place.expect("a value is defined before its uses"), self.graph.dtype(node)),
        }
    }

    pub fn fetch(&mut self, place: Place, dtype: DType) -> Operand {
        match place {
            Place::Operand(operand) => operand,
            Place::Table(position) => {
                let (table, value) = (self.environment[0], self.fresh(Class::of(word(dtype))));
                let space = if self.early_launch { "ld.global" } else { "ld.global.nc" };
                emit!(self, [space, suffix(word(dtype))], value, Address(table, 8 * position as i64));
                self.read_word(value, dtype).into()
            }
        }
    }

    pub fn register(&mut self, node: Id) -> Register {
        let operand = self.operand(node);
        self.hold(operand)
    }

    /// The operand in a register.
    pub fn hold(&mut self, operand: Operand) -> Register {
        match operand {
            Operand::Register(register) => register,
            Operand::Constant(value) => self.copied(Class::of(value.dtype), operand),
        }
    }

    pub fn copied(&mut self, class: Class, value: Operand) -> Register {
        let copy = self.fresh(class);
        emit!(self, ["mov", class.suffix()], copy, value);
        copy
    }

    /// A predicate as 0 or 1, and a half in 32 bits; any other register as it is.
    pub fn as_word(&mut self, value: Register) -> Register {
        if !matches!(value.class, Class::Pred | Class::B16) {
            return value;
        }
        let word = self.fresh(Class::B32);
        match value.class {
            Class::Pred => emit!(self, ["selp.b32"], word, "1, 0", value),
            _ => emit!(self, ["cvt.u32.u16"], word, value),
        }
        word
    }

    /// Undoes [`Function::as_word`] for a value of type `dtype`.
    pub fn read_word(&mut self, word: Register, dtype: DType) -> Register {
        if word.class == Class::of(dtype) {
            return word;
        }
        let value = self.fresh(Class::of(dtype));
        match value.class {
            Class::Pred => emit!(self, ["setp.ne.b32"], value, word, "0"),
            _ => emit!(self, ["cvt.u16.u32"], value, word),
        }
        value
    }

    /// Attributes the lines that `print` adds to `node`.
    pub fn attribute<T>(&mut self, node: Id, print: impl FnOnce(&mut Self) -> T) -> T {
        let start = self.body.text.len();
        let outcome = print(self);
        if self.body.text.len() > start {
            self.body.origins.push((start..self.body.text.len(), node));
        }
        outcome
    }
}
