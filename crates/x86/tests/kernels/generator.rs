//! Random kernels in which every op stays within its domain.

use miniptx_ir::{Argument, BufferId, Call, DType, Effects, Graph, Id, Ids, Interval, Op, Program, Storage, Symbol};

use crate::harness::{GROUPS, awkward};

const PRIVATE_LENGTH: i128 = 4;

pub struct Generator {
    pub program: Program,
    pub effects: Effects,
    pub random: fastrand::Rng,
    pub lanes: u32,
    pub lane: Id,
    /// The values in scope.
    pub values: Vec<Id>,
    private: BufferId,
}

impl Generator {
    /// A kernel with a parameter of each type, in the order of [`DType::ELEMENTS`], and its group and lane.
    pub fn new(seed: u64, lanes: u32) -> Generator {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut program =
            Program::new(Call::new(DType::ELEMENTS.map(|dtype| Argument::Number(awkward(&mut random, dtype)))));
        let (graph, position) = (&mut program.graph, if random.bool() { DType::I32 } else { DType::I64 });
        let parameter = |(number, dtype)| graph.node(Op::Param(Symbol::Number(number)), dtype, &[]);
        let mut values: Vec<Id> = (0..).zip(DType::ELEMENTS).map(parameter).collect();
        let (groups, length) = (graph.index(GROUPS as i64), graph.index(PRIVATE_LENGTH as i64));
        let lane = graph.node(Op::Lane(lanes), position, &[]);
        values.extend([graph.node(Op::Group, position, &[groups]), lane]);
        let private = program.add_buffer("private", DType::ELEMENTS[random.usize(..13)], &[length], Storage::Private);
        let mut generator = Generator { program, effects: Effects::default(), random, lanes, lane, values, private };
        for index in 0..PRIVATE_LENGTH {
            let (index, value) =
                (generator.graph().int(position, index), generator.value(generator.program[private].dtype));
            generator.effects.store(&mut generator.program.graph, private, Graph::TRUE, value, &[index]);
        }
        generator
    }

    pub fn finish(mut self) -> (Program, Id) {
        let effect = self.effects.done(&mut self.program.graph);
        (self.program, effect)
    }

    pub fn graph(&mut self) -> &mut Graph {
        &mut self.program.graph
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.random.usize(..items.len())]
    }

    fn any_value(&mut self) -> Id {
        let recent = if self.random.bool() { self.values.len().saturating_sub(6) } else { 0 };
        self.values[self.random.usize(recent..self.values.len())]
    }

    pub fn value(&mut self, dtype: DType) -> Id {
        if self.random.u32(..10) == 0 {
            let constant = awkward(&mut self.random, dtype);
            return self.graph().constant(constant);
        }
        let candidates = [(); 4].map(|()| self.any_value());
        let alike = candidates.into_iter().find(|&x| self.program.graph.dtype(x) == dtype);
        match alike {
            Some(alike) => alike,
            None if dtype == DType::Bool => self.arithmetic_of(&[Op::Lt, Op::Le, Op::Eq, Op::Ne]),
            None => self.apply(Op::Cast, dtype, &candidates[..1]),
        }
    }

    /// `op`, of operands that are first brought within its domain.
    pub fn apply(&mut self, op: Op, to: DType, operands: &[Id]) -> Id {
        let (graph, mut operands) = (&mut self.program.graph, Ids::from(operands));
        let (x, from) = (operands[0], graph.dtype(operands[0]));
        let mut unless = |graph: &mut Graph, at: usize, is_fine: Id| {
            let one = graph.int(from, 1);
            operands[at] = graph.select(is_fine, operands[at], one);
        };
        match op {
            Op::Cast | Op::Bitcast if from.is_float() && from != to && (op == Op::Bitcast || to.is_int()) => {
                let (wide, limits) = (graph.cast(x, DType::F64), Interval::of(to));
                let limits =
                    if op == Op::Cast { [limits.lo as f64 - 1.0, limits.hi as f64 + 1.0] } else { [-1e300, 1e300] };
                let [least, greatest] = limits.map(|limit| graph.float(DType::F64, limit));
                let (above, below) = (graph.lt(least, wide), graph.lt(wide, greatest));
                let is_within = graph.and(above, below);
                unless(graph, 0, is_within);
            }
            Op::Div | Op::Rem if from.is_int() => {
                let is_not_least = graph.with_int(Op::Ne, x, Interval::of(from).lo);
                unless(graph, 0, is_not_least);
                let (is_not_zero, one) = (graph.with_int(Op::Ne, operands[1], 0), graph.int(from, 1));
                if graph.as_int(operands[1]).is_none_or(|divisor| divisor == 0) {
                    operands[1] = graph.select(is_not_zero, operands[1], one);
                }
            }
            Op::Shl | Op::Shr => operands[1] = graph.with_int(Op::And, operands[1], from.bits() - 1),
            _ => {}
        }
        graph.node(op, to, &operands)
    }

    fn arithmetic_of(&mut self, ops: &[Op]) -> Id {
        loop {
            let (op, dtype) = (self.pick(ops), self.pick(&DType::ELEMENTS));
            if let Some(arity) = arity(op, dtype) {
                let operands: Ids = (0..arity).map(|_| self.value(dtype)).collect();
                return self.apply(op, if op.is_comparison() { DType::Bool } else { dtype }, &operands);
            }
        }
    }

    fn arithmetic(&mut self) {
        let x = self.any_value();
        let (dtype, other) = (self.program.graph.dtype(x), self.pick(&DType::ELEMENTS));
        let value = match self.random.u32(..8) {
            0 if dtype.size() == other.size() && ![dtype, other].contains(&DType::Bool) => {
                self.apply(Op::Bitcast, other, &[x])
            }
            0 | 1 => self.apply(Op::Cast, other, &[x]),
            2 => {
                let (condition, otherwise) = (self.condition(), self.value(dtype));
                self.graph().select(condition, x, otherwise)
            }
            _ => self.arithmetic_of(&OPS),
        };
        self.values.push(value);
    }

    /// An integer of the positions' type, from 0 to `mask`.
    fn small(&mut self, mask: i128) -> Id {
        let dtype = self.program.graph.dtype(self.lane);
        let x = self.value(dtype);
        self.graph().with_int(Op::And, x, mask)
    }

    fn condition(&mut self) -> Id {
        let (lane, limit) = (self.lane, self.random.u32(..=self.lanes));
        match self.random.u32(..7) {
            0 => self.graph().with_int(Op::Lt, lane, limit),
            2 => {
                // Near the greatest integer, some lanes wrap.
                let dtype = self.program.graph.dtype(lane);
                let (start, end) = (self.value(dtype), self.value(dtype));
                let start = self.graph().with_int(Op::Xor, start, Interval::of(dtype).hi * i128::from(limit % 2));
                let position = self.graph().add(start, lane);
                if limit % 4 < 2 { self.graph().lt(position, end) } else { self.graph().le(end, position) }
            }
            1 => {
                let bit = self.graph().with_int(Op::And, lane, 1 << (limit % 6));
                self.graph().with_int(Op::Eq, bit, 0)
            }
            _ => self.value(DType::Bool),
        }
    }

    /// A new buffer, an index into it that is different in each lane if `is_store`, and a predicate that keeps it in range.
    fn access(&mut self, dtype: DType, is_store: bool) -> (BufferId, Id, Id) {
        let (lane, lanes, group) = (self.lane, i128::from(self.lanes), self.values[DType::ELEMENTS.len()]);
        let (stride, scattered) = (self.pick(&[1, 1, 1, -1, 2, 3, 4, -2, 7, 40]), self.small(63));
        let mut when = if self.random.u32(..3) == 0 { self.condition() } else { Graph::TRUE };
        let (pattern, is_short) = (self.random.u32(..8), self.random.u32(..3) == 0);
        let (graph, one_lane) = (&mut self.program.graph, self.random.u32(..self.lanes));
        let own = match pattern {
            0 if is_store => {
                let is_mine = graph.with_int(Op::Eq, lane, one_lane);
                when = graph.and(when, is_mine);
                group
            }
            0 => group,
            1 if is_store => {
                let start = graph.with_int(Op::Mul, lane, 64);
                graph.add(start, scattered)
            }
            1 => scattered,
            2 if !is_store => graph.with_int(Op::Div, lane, stride * stride),
            3 => graph.with_int(Op::Xor, lane, one_lane),
            _ => {
                let offset = graph.with_int(Op::Mul, lane, stride);
                graph.with_int(Op::Add, offset, (lanes - 1) * (-stride).max(0))
            }
        };
        let start = graph.with_int(Op::Mul, group, graph.bounds(own).hi + 1);
        let mut index = graph.add(start, own);
        let mut length = graph.bounds(index).hi + 1;
        if is_short {
            let cut = self.random.i128(0..length);
            length -= cut;
            let is_inside = if self.random.bool() {
                graph.with_int(Op::Lt, index, length)
            } else {
                index = graph.with_int(Op::Sub, index, cut);
                let zero = graph.int(graph.dtype(index), 0);
                graph.le(zero, index)
            };
            when = if when == Graph::TRUE { is_inside } else { graph.and(when, is_inside) };
        }
        let (length, name) = (graph.index(length as i64), format!("{dtype} of pattern {pattern}, stride {stride}"));
        (self.program.add_buffer(&name, dtype, &[length], Storage::Scratch), index, when)
    }

    pub fn load(&mut self, dtype: DType) -> Id {
        let (buffer, index, when) = self.access(dtype, false);
        let (loaded, zero) =
            (self.program.graph.load(buffer, dtype, Graph::START, when, &[index]), self.graph().int(dtype, 0));
        self.graph().select(when, loaded, zero)
    }

    pub fn store(&mut self, value: Id) {
        let (buffer, index, when) = self.access(self.program.graph.dtype(value), true);
        self.effects.store(&mut self.program.graph, buffer, when, value, &[index]);
    }

    /// Stores `value` from every lane.
    pub fn keep(&mut self, value: Id) {
        let (dtype, length) = (self.program.graph.dtype(value), self.program.graph.index(self.lanes.into()));
        let name = format!("{:?} to {dtype}", self.program.graph.op(value));
        let buffer = self.program.add_buffer(&name, dtype, &[length], Storage::Scratch);
        self.effects.store(&mut self.program.graph, buffer, Graph::TRUE, value, &[self.lane]);
    }

    /// Runs some statements, and gives values of these `dtypes` from their scope.
    fn scope(&mut self, depth: u32, in_lockstep: bool, dtypes: &[DType]) -> Ids {
        let outside = self.values.len();
        let count = self.random.u32(..10);
        self.statements(count, depth, in_lockstep);
        let values = dtypes.iter().map(|&dtype| self.value(dtype)).collect();
        self.values.truncate(outside);
        values
    }

    fn some_types(&mut self) -> Vec<DType> {
        let most = self.pick(&[3, 3, 20]);
        (0..self.random.u32(1..=most)).map(|_| self.pick(&DType::ELEMENTS)).collect()
    }

    fn branch(&mut self, depth: u32) {
        let (condition, dtypes, before) =
            (self.condition(), self.some_types(), self.effects.done(&mut self.program.graph));
        let [chosen, otherwise] = [(); 2].map(|()| {
            self.effects = Effects::after(before);
            let mut values = self.scope(depth, false, &dtypes);
            values.push(self.effects.done(&mut self.program.graph));
            values
        });
        let mut results = self.graph().branch(condition, &chosen, &otherwise);
        self.effects = Effects::after(results.pop().unwrap());
        self.values.extend(results);
    }

    fn repeat(&mut self, depth: u32, in_lockstep: bool) {
        let is_counted = self.random.bool();
        let extent = if is_counted || self.random.bool() {
            self.program.graph.int(DType::I32, self.random.i128(0..5))
        } else {
            self.small(3)
        };
        let dtypes = self.some_types();
        let initial: Ids = dtypes.iter().map(|&dtype| self.value(dtype)).collect();
        let (open, outside) = (self.effects.open_loop(&mut self.program.graph, extent, &initial), self.values.len());
        self.values.extend(open.carried[..dtypes.len()].iter().chain([&open.range]));
        let proceed = if is_counted { Graph::TRUE } else { self.condition() };
        let next = self.scope(depth, in_lockstep && is_counted, &dtypes);
        self.values.truncate(outside);
        let results = self.effects.close_loop(&mut self.program.graph, &open, proceed, &next);
        self.values.extend(results);
    }

    fn call(&mut self) {
        let (takes, gives) = (self.some_types(), self.some_types());
        let arguments: Ids = takes.iter().map(|&dtype| self.value(dtype)).collect();
        let inside = (0..).zip(takes).map(|(number, dtype)| self.program.graph.arg(number, dtype)).collect();
        let outside = std::mem::replace(&mut self.values, inside);
        for _ in 0..4 {
            let value = self.arithmetic_of(&OPS);
            self.values.push(value);
        }
        let results: Ids = gives.iter().map(|&dtype| self.value(dtype)).collect();
        self.values = outside;
        self.values.extend(self.program.graph.call(&results, &arguments));
    }

    pub fn statements(&mut self, count: u32, depth: u32, in_lockstep: bool) {
        for _ in 0..count {
            let (x, dtype) = (self.any_value(), self.pick(&DType::ELEMENTS));
            match self.random.u32(..20) {
                0..4 => {
                    let loaded = self.load(dtype);
                    self.values.push(loaded);
                }
                4 | 5 => self.store(x),
                6 if depth > 0 => self.branch(depth - 1),
                7 if depth > 0 => self.repeat(depth - 1, in_lockstep),
                8 if in_lockstep && self.lanes > 1 => {
                    let distance = self.random.u32(1..self.lanes) & self.pick(&[1, 2, 4, 8, 16, !0]);
                    self.values.push(self.effects.shuffle(&mut self.program.graph, x, distance));
                }
                9 if self.random.u32(..4) == 0 => self.call(),
                10 => {
                    let (dtype, when) = (self.program[self.private].dtype, self.condition());
                    let (to, from, value) =
                        (self.small(PRIVATE_LENGTH - 1), self.small(PRIVATE_LENGTH - 1), self.value(dtype));
                    self.effects.store(&mut self.program.graph, self.private, when, value, &[to]);
                    self.values.push(self.effects.load(
                        &mut self.program.graph,
                        self.private,
                        dtype,
                        Graph::TRUE,
                        &[from],
                    ));
                }
                _ => self.arithmetic(),
            }
        }
    }
}

pub const OPS: [Op; 26] = {
    use Op::*;
    [
        Neg, Not, Abs, Sqrt, Floor, Ceil, Trunc, Rint, Add, Sub, Mul, MulHi, Div, Rem, Min, Max, And, Or, Xor, Shl,
        Shr, Lt, Le, Eq, Ne, Fma,
    ]
};

/// How many operands `op` takes, if it is defined on `dtype`.
pub fn arity(op: Op, dtype: DType) -> Option<usize> {
    let mut graph = Graph::default();
    let x = graph.arg(0, dtype);
    (1..=3).find(|&count| {
        let node = graph.intern(op, if op.is_comparison() { DType::Bool } else { dtype }, &[x; 3][..count]);
        miniptx_ir::verify_nodes(&graph, &[], &[node]).is_ok()
    })
}
