//! The value of a node at one position, on demand. It recurses, which keeps it close to the ops' definitions; generated
//! programs are shallow.

use miniptx_ir::{Axes, BufferId, Call, CheckId, Graph, Id, Ids, Nest, Op, Program, Target, eval};
use miniptx_math::Accuracy;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::fold::fold;

/// A failed check. The least is the first in the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Taint {
    place: u32,
    pub check: CheckId,
}

/// The bits of a tainted value mean nothing.
#[derive(Clone, Copy, Default)]
pub struct Value {
    pub bits: u64,
    pub taint: Option<Taint>,
}

type Values = SmallVec<Value, 4>;

fn clean(bits: u64) -> Value {
    Value { bits, taint: None }
}

/// A value that stands for all of `values`, if one is tainted.
fn tainted(values: &[Value]) -> Option<Value> {
    values.iter().filter_map(|value| value.taint).min().map(|taint| Value { bits: 0, taint: Some(taint) })
}

/// For each `Math` node, its definition in terms of `Arg`s.
pub fn define_functions(program: &mut Program) -> FxHashMap<Id, Id> {
    let mut roots = program.roots();
    roots.extend(program.buffers.iter().flat_map(|buffer| &buffer.shape));
    let graph = &mut program.graph;
    graph.set_rules(Vec::new());
    let nodes = graph.reachable(&roots);
    let define = |id| {
        let Op::Math(function) = graph.op(id) else { return None };
        let arguments: Ids = (0..function.arity() as u32).map(|number| graph.arg(number, graph.dtype(id))).collect();
        Some((id, miniptx_math::expand(graph, function, &arguments, Accuracy::Full, Target::Interpreter)))
    };
    nodes.into_iter().filter_map(define).collect()
}

/// What a node's value and taint vary with, besides its free loops.
#[derive(Clone, Copy)]
struct Variables {
    axes: Axes,
    arguments: bool,
}

/// A node's latest value, which holds until one of its variables changes.
#[derive(Clone, Default)]
struct Latest {
    time: u64,
    value: Value,
    members: Values,
    variables: Option<Variables>,
}

struct Memory {
    shape: Vec<usize>,
    elements: Vec<u64>,
}

pub struct Evaluator<'p> {
    program: &'p Program,
    graph: &'p Graph,
    definitions: FxHashMap<Id, Id>,
    pub call: Call,
    /// The first promise of the IR that the program was seen to break.
    pub broken_rule: Option<String>,
    memory: Vec<Memory>,
    /// The stores of nests with axes, which no load of their step may see.
    pending: Vec<(BufferId, usize, u64)>,
    is_sequential: bool,
    position: [u64; 64],
    arguments: Values,
    latest: Vec<Latest>,
    /// `At` and `Reduce` nodes by position, since other elements come back to them.
    remembered: FxHashMap<(Id, SmallVec<u32, 4>), Value>,
    now: u64,
    /// When each kind of variable last changed.
    step_time: u64,
    axis_times: [u64; 64],
    loop_times: FxHashMap<u32, u64>,
    argument_time: u64,
}

impl<'p> Evaluator<'p> {
    pub fn new(program: &'p Program, definitions: FxHashMap<Id, Id>) -> Evaluator<'p> {
        Evaluator {
            program,
            graph: &program.graph,
            definitions,
            call: program.sample.call.clone(),
            broken_rule: None,
            memory: Vec::new(),
            pending: Vec::new(),
            is_sequential: false,
            position: [0; 64],
            arguments: Values::new(),
            latest: vec![Latest::default(); program.graph.node_count()],
            remembered: FxHashMap::default(),
            now: 1,
            step_time: 1,
            axis_times: [0; 64],
            loop_times: FxHashMap::default(),
            argument_time: 0,
        }
    }

    pub fn shape(&mut self, extents: &[Id]) -> Vec<usize> {
        extents.iter().map(|&extent| self.value(extent).bits as usize).collect()
    }

    pub fn add_buffer(&mut self, extents: &[Id], mut elements: Vec<u64>) {
        let shape = self.shape(extents);
        elements.resize(shape.iter().product(), 0);
        self.memory.push(Memory { shape, elements });
    }

    /// The buffer's shape and elements.
    pub fn contents(&self, buffer: BufferId) -> (&[usize], &[u64]) {
        let Memory { shape, elements } = &self.memory[buffer.0 as usize];
        (shape, elements)
    }

    pub fn swap(&mut self, a: BufferId, b: BufferId) {
        self.memory.swap(a.0 as usize, b.0 as usize);
    }

    /// Begins a step, which may find memory changed.
    pub fn forget(&mut self) {
        self.step_time = self.tick();
        self.remembered.clear();
    }

    /// Ends a step.
    pub fn commit(&mut self) {
        for (buffer, offset, bits) in self.pending.drain(..) {
            self.memory[buffer.0 as usize].elements[offset] = bits;
        }
    }

    /// Runs the nest at the present position.
    pub fn run(&mut self, nest: &Nest) -> Value {
        self.is_sequential = nest.shape.is_empty();
        self.value(nest.effect)
    }

    pub fn move_to(&mut self, axis: usize, index: u64) {
        if std::mem::replace(&mut self.position[axis], index) != index {
            self.axis_times[axis] = self.tick();
        }
    }

    fn tick(&mut self) -> u64 {
        self.now += 1;
        self.now
    }

    fn variables(&mut self, id: Id) -> Variables {
        if let Some(known) = self.latest[id.index()].variables {
            return known;
        }
        let op = self.graph.op(id);
        let mut all = Variables { axes: Axes::default(), arguments: matches!(op, Op::Arg(_)) };
        for (number, &source) in self.graph.sources(id).iter().enumerate() {
            let below = self.variables(source);
            all.axes = if (op, number) == (Op::At, 0) { all.axes } else { all.axes.or(below.axes) };
            all.arguments |= below.arguments && (op, number) != (Op::Call, 0);
        }
        match op {
            Op::Axis(axis) => all.axes = Axes::only(axis),
            Op::Reduce(_, axis) => all.axes = all.axes.without(Axes::only(axis)),
            _ => {}
        }
        *self.latest[id.index()].variables.insert(all)
    }

    pub fn value(&mut self, id: Id) -> Value {
        let (op, loops) = (self.graph.op(id), self.graph.free_loops(id));
        match op {
            Op::Const(bits) => return clean(bits),
            Op::Range(_) | Op::Carried(_) => return self.latest[id.index()].value,
            _ => {}
        }
        let (Variables { axes, arguments }, time) = (self.variables(id), self.latest[id.index()].time);
        if time >= self.step_time
            && (!arguments || time >= self.argument_time)
            && axes.iter().all(|axis| time >= self.axis_times[usize::from(axis)])
            && loops.iter().all(|name| time >= self.loop_times[&name.0])
        {
            return self.latest[id.index()].value;
        }
        let value = if matches!(op, Op::At | Op::Reduce(..)) && loops.is_empty() && !arguments {
            let key = (id, axes.iter().map(|axis| self.position[usize::from(axis)] as u32).collect());
            let value = self.remembered.get(&key).copied().unwrap_or_else(|| self.compute(id));
            self.remembered.insert(key, value);
            value
        } else {
            self.compute(id)
        };
        let latest = &mut self.latest[id.index()];
        (latest.time, latest.value) = (self.now, value);
        value
    }

    fn values(&mut self, ids: &[Id]) -> Values {
        ids.iter().map(|&id| self.value(id)).collect()
    }

    /// Makes `members` those of the tuple `id`.
    fn tuple(&mut self, id: Id, members: Values) -> Value {
        self.latest[id.index()].members = members;
        Value::default()
    }

    fn compute(&mut self, id: Id) -> Value {
        let graph = self.graph;
        let (op, sources) = (graph.op(id), graph.sources(id));
        match op {
            Op::Param(symbol) => clean(self.call.value(symbol).unwrap_or(0)),
            Op::Axis(axis) => clean(self.position[usize::from(axis)]),
            Op::Arg(number) => self.arguments[number as usize],
            Op::Select | Op::If => {
                let condition = self.value(sources[0]);
                let taken = graph.if_parts(id).1[usize::from(condition.bits == 0)];
                match condition.taint {
                    Some(_) => condition,
                    None if op == Op::Select => self.value(taken[0]),
                    None => {
                        let members = self.values(taken);
                        self.tuple(id, members)
                    }
                }
            }
            Op::Tuple => {
                let members = self.values(sources);
                self.tuple(id, members)
            }
            Op::Get(member) => tainted(&[self.value(sources[0])])
                .unwrap_or_else(|| self.latest[sources[0].index()].members[member as usize]),
            Op::Loop => self.iterate(id),
            Op::Reduce(reduction, axis) => {
                let (axis, extent) = (usize::from(axis), self.value(sources[0]).bits);
                let (before, mut terms, mut taints) = (self.position[axis], Vec::new(), Vec::new());
                for index in 0..extent {
                    self.move_to(axis, index);
                    let term = self.values(&sources[1..]);
                    terms.push([term[0].bits, term[term.len() - 1].bits]);
                    taints.extend(tainted(&term));
                }
                self.move_to(axis, before);
                tainted(&taints).unwrap_or_else(|| clean(fold(reduction, graph.dtype(sources[1]), &terms)))
            }
            Op::At | Op::Call => {
                let operands = self.values(&sources[1..]);
                tainted(&operands).unwrap_or_else(|| match op {
                    Op::At => self.value_at(sources[0], &operands),
                    _ => {
                        let value = self.routine(sources[0], operands);
                        self.tuple(id, self.latest[sources[0].index()].members.clone());
                        value
                    }
                })
            }
            _ => {
                let operands = self.values(sources);
                tainted(&operands).unwrap_or_else(|| self.apply(id, operands))
            }
        }
    }

    /// An op that needs all its operands, none of which is tainted.
    fn apply(&mut self, id: Id, operands: Values) -> Value {
        let graph = self.graph;
        match graph.op(id) {
            Op::Start | Op::Seq => Value::default(),
            Op::Check(check) => {
                let place = self.program.checks[check.0 as usize].span.start;
                Value { bits: operands[0].bits, taint: (operands[1].bits != 0).then_some(Taint { place, check }) }
            }
            Op::Math(_) => self.routine(self.definitions[&id], operands),
            Op::Load(_) | Op::Store(_) if operands[1].bits == 0 => Value::default(),
            Op::Load(buffer) => {
                clean(self.offset(buffer, &operands[2..]).map_or(0, |offset| self.contents(buffer).1[offset]))
            }
            Op::Store(buffer) => {
                let offset = self.offset(buffer, &operands[3..]);
                self.pending.extend(offset.map(|offset| (buffer, offset, operands[2].bits)));
                if self.is_sequential {
                    self.commit();
                }
                Value::default()
            }
            op => {
                let bits = [0, 1, 2].map(|number| operands.get(number).map_or(0, |operand| operand.bits));
                clean(eval::apply(op, graph.dtype(graph.sources(id)[0]), graph.dtype(id), bits))
            }
        }
    }

    fn offset(&mut self, buffer: BufferId, indices: &[Value]) -> Option<usize> {
        let offset = self.contents(buffer).0.iter().zip(indices).try_fold(0, |offset, (&extent, index)| {
            (index.bits < extent as u64).then(|| offset * extent + index.bits as usize)
        });
        if offset.is_none() {
            self.broken_rule.get_or_insert_with(|| format!("an access is outside `{}`", self.program[buffer].name));
        }
        offset
    }

    fn value_at(&mut self, x: Id, indices: &[Value]) -> Value {
        let before: SmallVec<u64, 4> = self.position[..indices.len()].into();
        indices.iter().enumerate().for_each(|(axis, index)| self.move_to(axis, index.bits));
        let value = self.value(x);
        before.into_iter().enumerate().for_each(|(axis, index)| self.move_to(axis, index));
        value
    }

    fn routine(&mut self, body: Id, arguments: Values) -> Value {
        let outer = std::mem::replace(&mut self.arguments, arguments);
        self.argument_time = self.tick();
        let value = self.value(body);
        (self.arguments, self.argument_time) = (outer, self.tick());
        value
    }

    fn iterate(&mut self, id: Id) -> Value {
        let graph = self.graph;
        let parts = graph.loop_parts(id);
        let Op::Range(name) = graph.op(parts.range) else { unreachable!("a loop counts with a range") };
        let extent = self.value(parts.extent);
        if extent.taint.is_some() {
            return extent;
        }
        let count =
            if graph.dtype(parts.extent).is_signed() { (extent.bits as i64).max(0) as u64 } else { extent.bits };
        let mut state: Values = parts.carried.iter().map(|&variable| self.value(graph.sources(variable)[1])).collect();
        for counter in 0..count {
            let time = self.tick();
            self.loop_times.insert(name.0, time);
            self.latest[parts.range.index()].value = clean(counter);
            parts.carried.iter().zip(&state).for_each(|(variable, &value)| self.latest[variable.index()].value = value);
            let proceed = self.value(parts.proceed);
            if proceed.taint.is_some() {
                return proceed;
            } else if proceed.bits == 0 {
                break;
            }
            state = self.values(parts.next);
        }
        self.tuple(id, state)
    }
}
