//! A kernel as a flat list of actions on registers. Loops and branches become masks and jumps.

use miniptx_ir::{BufferId, DType, Graph, Id, Inst, Kernel, Op, Parameter, Plan, Routine};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::lanes::Operation;
use super::registers::{Allocator, Register};

/// Past this many, constants and parameters are spread over the lanes at each use instead of keeping a register.
const MOST_RESIDENTS: usize = 512;

pub struct Tape {
    pub actions: Vec<Action>,
    /// Where the kernel's own body starts, after the routines.
    pub entry: usize,
    pub register_count: usize,
    /// Registers that are filled once for a launch.
    pub residents: Vec<(Register, Fill)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Fill {
    Constant(u64),
    Parameter(usize),
    Group,
    Lane,
}

/// A load into, or a store from, `value`, in the lanes of `mask`.
pub struct Access {
    pub node: Id,
    /// A position in the interpreter's list of buffers.
    pub buffer: usize,
    pub dtype: DType,
    pub store: bool,
    pub value: Register,
    pub index: Register,
    pub mask: Register,
    /// Which member of a vector this is, and of how many.
    pub member: (u8, u8),
}

pub enum Action {
    /// The result, then three operands.
    Compute(Operation, [Register; 4]),
    Fill(Register, Fill),
    Access(Access),
    Barrier {
        node: Id,
        mask: Register,
    },
    Shuffle {
        node: Id,
        mask: Register,
        result: Register,
        value: Register,
        xor: usize,
    },
    /// Jumps if no lane is in the mask.
    Skip {
        mask: Register,
        to: usize,
    },
    /// Jumps back.
    Repeat {
        to: usize,
    },
    Call {
        to: usize,
    },
    Return,
}

impl Action {
    pub fn registers(&mut self) -> SmallVec<&mut Register, 4> {
        match self {
            Action::Compute(_, registers) => registers.iter_mut().collect(),
            Action::Access(Access { value, index, mask, .. }) => [value, index, mask].into_iter().collect(),
            Action::Shuffle { mask, result, value, .. } => [result, value, mask].into_iter().collect(),
            Action::Fill(register, _)
            | Action::Barrier { mask: register, .. }
            | Action::Skip { mask: register, .. } => [register].into_iter().collect(),
            Action::Repeat { .. } | Action::Call { .. } | Action::Return => SmallVec::new(),
        }
    }
}

pub fn record(plan: &Plan, kernel: &Kernel, buffers: &[BufferId]) -> Tape {
    let parameters = kernel.code.parameters.iter().enumerate().filter_map(|(position, parameter)| match parameter {
        Parameter::Value(node) => Some((*node, position)),
        Parameter::Buffer { .. } => None,
    });
    let mut allocator = Allocator::default();
    let all = allocator.permanent();
    let mut recorder = Recorder {
        graph: &plan.graph,
        lanes: kernel.lanes,
        buffers: buffers.iter().enumerate().map(|(position, &id)| (id, (position, plan[id].dtype))).collect(),
        parameters: parameters.collect(),
        allocator,
        actions: Vec::new(),
        residents: FxHashMap::from_iter([(Fill::Constant(1), all)]),
        values: FxHashMap::default(),
        tuples: FxHashMap::default(),
        routines: FxHashMap::default(),
        arguments: Registers::new(),
        all,
        mask: all,
    };
    kernel.code.routines.iter().for_each(|routine| recorder.routine(routine));
    let entry = recorder.actions.len();
    recorder.mask = all;
    recorder.block(&kernel.code.body);
    recorder.actions.push(Action::Return);

    let Recorder { mut actions, allocator, residents, .. } = recorder;
    let (places, register_count) = allocator.assign(&mut actions);
    let residents = residents.into_iter().map(|(fill, register)| (places[register.index()], fill)).collect();
    Tape { actions, entry, register_count, residents }
}

type Registers = SmallVec<Register, 4>;

#[derive(Clone)]
struct Callee {
    start: usize,
    mask: Register,
    arguments: Registers,
    results: Registers,
}

struct Recorder<'p> {
    graph: &'p Graph,
    lanes: u32,
    /// Each buffer's position and element type.
    buffers: FxHashMap<BufferId, (usize, DType)>,
    parameters: FxHashMap<Id, usize>,
    allocator: Allocator,
    actions: Vec<Action>,
    residents: FxHashMap<Fill, Register>,
    values: FxHashMap<Id, Register>,
    tuples: FxHashMap<Id, Registers>,
    routines: FxHashMap<Id, Callee>,
    /// Of the routine being recorded.
    arguments: Registers,
    /// The mask that holds every lane.
    all: Register,
    /// The lanes that run the code being recorded.
    mask: Register,
}

impl Recorder<'_> {
    fn filled(&mut self, fill: Fill) -> Register {
        if let Some(&register) = self.residents.get(&fill) {
            return register;
        }
        if fill != Fill::Group && self.residents.len() < MOST_RESIDENTS {
            return *self.residents.entry(fill).or_insert(self.allocator.permanent());
        }
        let register = self.allocator.fresh();
        self.actions.push(Action::Fill(register, fill));
        register
    }

    /// An effect has no value, and any register stands for it.
    fn value(&mut self, id: Id) -> Register {
        match (self.graph.op(id), self.parameters.get(&id)) {
            _ if self.graph.dtype(id) == DType::Void => self.all,
            (Op::Const(bits), _) => self.filled(Fill::Constant(bits)),
            (_, Some(&position)) => self.filled(Fill::Parameter(position)),
            _ => self.values[&id],
        }
    }

    fn values(&mut self, ids: &[Id]) -> Registers {
        ids.iter().map(|&id| self.value(id)).collect()
    }

    fn members(&mut self, tuple: Id) -> Registers {
        if self.graph.op(tuple) == Op::Tuple {
            self.values(self.graph.sources(tuple))
        } else {
            self.tuples[&tuple].clone()
        }
    }

    fn compute_into(&mut self, result: Register, op: Op, from: DType, to: DType, operands: &[Register]) {
        let [a, b, c] = [0, 1, 2].map(|position| *operands.get(position).unwrap_or(&self.all));
        self.actions.push(Action::Compute(Operation::new(op, from, to), [result, a, b, c]));
    }

    fn compute(&mut self, op: Op, from: DType, to: DType, operands: &[Register]) -> Register {
        let result = self.allocator.fresh();
        self.compute_into(result, op, from, to, operands);
        result
    }

    /// Copies in the lanes of `mask`. One lane is always in the mask of the code that it runs.
    fn copy(&mut self, target: Register, source: Register, mask: Register) {
        if target == source {
        } else if mask == self.all || self.lanes == 1 {
            self.compute_into(target, Op::Bitcast, DType::U64, DType::U64, &[source]);
        } else {
            self.compute_into(target, Op::Select, DType::Bool, DType::U64, &[mask, source, target]);
        }
    }

    fn copied(&mut self, source: Register) -> Register {
        self.compute(Op::Bitcast, DType::U64, DType::U64, &[source])
    }

    /// The running lanes in which `condition` holds.
    fn narrowed(&mut self, condition: Register) -> Register {
        if self.mask == self.all || self.lanes == 1 {
            return condition;
        }
        self.compute(Op::And, DType::Bool, DType::Bool, &[self.mask, condition])
    }

    /// A jump, taken if `mask` is empty, whose target [`Recorder::land`] sets.
    fn skip(&mut self, mask: Register) -> usize {
        self.actions.push(Action::Skip { mask, to: 0 });
        self.actions.len() - 1
    }

    fn land(&mut self, skip: usize) {
        let here = self.actions.len();
        if let Action::Skip { to, .. } = &mut self.actions[skip] {
            *to = here;
        }
    }

    fn block(&mut self, block: &[Inst]) {
        for inst in block {
            match inst {
                Inst::Node(node) => self.node(*node),
                Inst::Access { node, when } => self.access(*node, *when),
                Inst::Loop { node, head, body } => self.repeat(*node, head, body),
                Inst::If { node, arms } => self.branch(*node, arms),
            }
        }
    }

    fn node(&mut self, node: Id) {
        let (graph, mask) = (self.graph, self.mask);
        let sources = graph.sources(node);
        let register = match graph.op(node) {
            Op::Group => self.filled(Fill::Group),
            Op::Lane(_) => self.filled(Fill::Lane),
            Op::LaneCount => self.filled(Fill::Constant(self.lanes.into())),
            Op::Arg(number) => self.arguments[number as usize],
            Op::Get(member) => self.members(sources[0])[member as usize],
            Op::Call => self.call(node),
            Op::Barrier => return self.actions.push(Action::Barrier { node, mask }),
            Op::Shuffle(xor) => {
                let (value, result) = (self.value(sources[1]), self.allocator.fresh());
                self.actions.push(Action::Shuffle { node, mask, result, value, xor: xor as usize });
                result
            }
            op => {
                let operands = self.values(sources);
                self.compute(op, graph.dtype(sources[0]), graph.dtype(node), &operands)
            }
        };
        self.values.insert(node, register);
    }

    fn access(&mut self, node: Id, when: Option<Id>) {
        let graph = self.graph;
        let access = graph.access(node).expect("an access loads or stores");
        let (values, dtype): (Registers, _) = match (graph.op(node), access.value) {
            (Op::StoreVector(_), Some(tuple)) => (self.members(tuple), self.buffers[&access.buffer].1),
            (_, Some(value)) => (self.values(&[value]), graph.dtype(value)),
            (Op::LoadVector(_, count), _) => {
                ((0..count).map(|_| self.allocator.fresh()).collect(), self.buffers[&access.buffer].1)
            }
            _ => (Registers::from([self.allocator.fresh()]), graph.dtype(node)),
        };
        let mask = match when {
            Some(when) => {
                let when = self.value(when);
                self.narrowed(when)
            }
            None if self.lanes == 1 => self.all,
            None => self.mask,
        };
        let (buffer, index) = (self.buffers[&access.buffer].0, self.value(access.indices[0]));
        let (store, count) = (access.value.is_some(), values.len() as u8);
        let part = |(&value, k)| Access { node, buffer, dtype, store, value, index, mask, member: (k, count) };
        self.actions.extend(values.iter().zip(0..).map(part).map(Action::Access));
        match graph.op(node) {
            Op::Load(_) => drop(self.values.insert(node, values[0])),
            Op::LoadVector(..) => drop(self.tuples.insert(node, values)),
            _ => {}
        }
    }

    fn branch(&mut self, node: Id, arms: &[Vec<Inst>; 2]) {
        let (condition, yields) = self.graph.if_parts(node);
        let (outer, condition) = (self.mask, self.value(condition));
        let results: Registers = yields[0].iter().map(|&like| self.variable(like)).collect();
        for (first, arm, yields) in [(true, &arms[0], yields[0]), (false, &arms[1], yields[1])] {
            if arm.is_empty() && results.iter().all(|&result| result == self.all) {
                continue;
            }
            let taken = if first { condition } else { self.compute(Op::Not, DType::Bool, DType::Bool, &[condition]) };
            self.mask = self.narrowed(taken);
            let skip = self.skip(self.mask);
            self.block(arm);
            for (&result, value) in results.iter().zip(self.values(yields)) {
                self.copy(result, value, if first { self.all } else { self.mask });
            }
            self.land(skip);
            self.mask = outer;
        }
        self.tuples.insert(node, results);
    }

    /// A register for a value of the type of `like`.
    fn variable(&mut self, like: Id) -> Register {
        if self.graph.dtype(like) == DType::Void { self.all } else { self.allocator.fresh() }
    }

    fn repeat(&mut self, node: Id, head: &[Inst], body: &[Inst]) {
        let (graph, outer) = (self.graph, self.mask);
        let parts = graph.loop_parts(node);
        let counter_type = graph.dtype(parts.range);
        let [zero, one] = [0, 1].map(|bits| self.filled(Fill::Constant(bits)));
        let (extent, counter) = (self.value(parts.extent), self.copied(zero));
        self.values.insert(parts.range, counter);
        let variables: Registers = parts.carried.iter().map(|&like| self.variable(like)).collect();
        for (&carried, &variable) in parts.carried.iter().zip(&variables) {
            let initial = self.value(graph.sources(carried)[1]);
            self.copy(variable, initial, self.all);
            self.values.insert(carried, variable);
        }
        // Lanes that leave together need no mask of their own.
        let together = self.lanes == 1 || (parts.proceed == Graph::TRUE && graph.is_invariant(parts.extent));
        if !together {
            self.mask = self.copied(outer);
        }
        let leave_unless = |this: &mut Self, condition: Register| {
            if !together {
                this.compute_into(this.mask, Op::And, DType::Bool, DType::Bool, &[this.mask, condition]);
            }
            this.skip(if together { condition } else { this.mask })
        };

        let top = self.actions.len();
        let within = self.compute(Op::Lt, counter_type, DType::Bool, &[counter, extent]);
        let at_end = leave_unless(self, within);
        self.block(head);
        let early = (parts.proceed != Graph::TRUE).then(|| {
            let proceed = self.value(parts.proceed);
            leave_unless(self, proceed)
        });
        self.block(body);
        let mut next = self.values(parts.next);
        for (value, variable) in next.iter_mut().zip(&variables) {
            if value != variable && variables.contains(value) && *value != self.all {
                *value = self.copied(*value);
            }
        }
        for (&variable, value) in variables.iter().zip(next) {
            self.copy(variable, value, if together { self.all } else { self.mask });
        }
        self.compute_into(counter, Op::Add, counter_type, counter_type, &[counter, one]);
        self.actions.push(Action::Repeat { to: top });
        [Some(at_end), early].into_iter().flatten().for_each(|skip| self.land(skip));
        self.mask = outer;
        self.tuples.insert(node, variables);
    }

    fn routine(&mut self, routine: &Routine) {
        let start = self.actions.len();
        self.mask = self.allocator.permanent();
        self.arguments = routine.arguments.iter().map(|_| self.allocator.permanent()).collect();
        self.block(&routine.body);
        let results: Registers = routine.results.iter().map(|_| self.allocator.permanent()).collect();
        for (&result, value) in results.iter().zip(self.values(&routine.results)) {
            self.copy(result, value, self.all);
        }
        self.actions.push(Action::Return);
        let arguments = std::mem::take(&mut self.arguments);
        self.routines.insert(routine.node, Callee { start, mask: self.mask, arguments, results });
    }

    /// Gives the first result, which is the call's own value unless the routine's body is a tuple.
    fn call(&mut self, node: Id) -> Register {
        let sources = self.graph.sources(node);
        let callee = self.routines[&sources[0]].clone();
        for (&argument, value) in callee.arguments.iter().zip(self.values(&sources[1..])) {
            self.copy(argument, value, self.all);
        }
        self.copy(callee.mask, self.mask, self.all);
        self.actions.push(Action::Call { to: callee.start });
        let results: Registers = callee.results.iter().map(|&result| self.copied(result)).collect();
        let first = results.first().copied().unwrap_or(self.all);
        self.tuples.insert(node, results);
        first
    }
}
