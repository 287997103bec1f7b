//! Inlining calls: a list of nodes becomes a trace, in which every statement of a body appears once for each distinct
//! list of operands. Constants are folded on the way, so calls that meet the same values share their work.

use std::ops::Index;
use std::rc::Rc;

use miniptx_ir::{self as ir, Graph};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::error::Result;
use crate::module::{Id, Module, Op, Table};
use crate::types::Type;
use crate::{limits, scalar};

/// A position in a [`Trace`]: an evaluation of a node, and the moment at which it happens.
pub(crate) type Time = usize;

type Times = SmallVec<u32, 4>;

pub(crate) struct Entry {
    /// The node that gives the op, the type and the attributes.
    pub node: Id,
    /// What a scalar was folded to.
    pub constant: Option<ir::Id>,
    inputs: Times,
}

impl Entry {
    pub fn inputs(&self) -> impl DoubleEndedIterator<Item = Time> + ExactSizeIterator + Clone {
        self.inputs.iter().map(|&time| time as Time)
    }

    pub fn input(&self, number: usize) -> Time {
        self.inputs[number] as Time
    }

    pub fn last_input(&self) -> Time {
        self.input(self.inputs.len() - 1)
    }
}

pub(crate) struct Trace<'m> {
    pub module: &'m Module<'m>,
    pub entries: Vec<Entry>,
    /// When each node is evaluated outside any call.
    times: Table<Option<u32>>,
    /// How many entries came from bodies.
    pub inlined: usize,
    /// How many there would be if no two calls shared their work.
    pub unshared: u64,
}

impl Index<Time> for Trace<'_> {
    type Output = Entry;

    fn index(&self, time: Time) -> &Entry {
        &self.entries[time]
    }
}

impl<'m> Trace<'m> {
    /// The trace of `nodes`, each of which follows its inputs; an input that is left out is taken for a leaf. Calls of
    /// a body that is `kept` stay calls. The rules in force in `graph` do the folding.
    pub fn new(module: &'m Module, graph: &mut Graph, nodes: &[Id], kept: &dyn Fn(Id) -> bool) -> Result<Self> {
        let entries = Vec::with_capacity(nodes.len());
        let trace = Trace { module, entries, times: module.table(None), inlined: 0, unshared: 0 };
        let (constants, interned, calls, bodies) = Default::default();
        let mut tracer = Tracer { trace, graph, kept, constants, interned, calls, bodies, steps: 0 };
        nodes.iter().try_for_each(|&node| tracer.evaluate(node))?;
        Ok(tracer.trace)
    }

    /// When a node is evaluated outside any call, if it is.
    pub fn time(&self, node: Id) -> Option<Time> {
        self.times[node].map(|time| time as Time)
    }

    pub fn op(&self, time: Time) -> Op {
        if self[time].constant.is_some() { Op::Const } else { self.module[self[time].node].op }
    }

    pub fn ty(&self, time: Time) -> &'m Type {
        self.module.ty(self[time].node)
    }

    pub fn is_shaped_value(&self, time: Time) -> bool {
        self.module.is_shaped_value(self[time].node)
    }

    /// Whether this is an elementwise op that may be a run-time error.
    pub fn can_fail(&self, time: Time) -> bool {
        self[time].constant.is_none() && scalar::can_fail(self.module, self[time].node)
    }
}

/// A call in progress.
struct Frame {
    call: Id,
    arguments: Times,
    nodes: Rc<[Id]>,
    /// For as many of `nodes` as are done.
    times: Vec<u32>,
    unshared: u64,
}

struct Tracer<'m, 'g> {
    trace: Trace<'m>,
    graph: &'g mut Graph,
    kept: &'g dyn Fn(Id) -> bool,
    constants: FxHashMap<ir::Id, u32>,
    interned: FxHashMap<(Id, Times), u32>,
    /// The result of a body on some arguments, and its [`Trace::unshared`] size.
    calls: FxHashMap<(Id, Times), (u32, u64)>,
    bodies: FxHashMap<Id, Rc<[Id]>>,
    steps: usize,
}

impl Tracer<'_, '_> {
    fn inlined_body(&self, node: Id) -> Option<Id> {
        let module = self.trace.module;
        (module[node].op == Op::Call).then(|| module.operands(node)[0]).filter(|&body| !(self.kept)(body))
    }

    fn evaluate(&mut self, node: Id) -> Result<()> {
        // A body that has no params may have come first.
        if self.trace.times[node].is_none() {
            let inputs = self.trace.module.inputs(node).iter().filter_map(|&input| self.trace.times[input]).collect();
            let is_inlined = self.inlined_body(node).is_some();
            self.trace.times[node] = Some(if is_inlined { self.inline(node, inputs)? } else { self.add(node, inputs) });
        }
        Ok(())
    }

    fn inline(&mut self, call: Id, arguments: Times) -> Result<u32> {
        let module = self.trace.module;
        let mut frames = vec![self.frame(call, arguments)];
        loop {
            self.steps += 1;
            if self.steps > limits::INLINED_STATEMENTS {
                let most = limits::INLINED_STATEMENTS;
                return Err(module.invalid(call, format!("inlined calls pass the limit of {most} statements")));
            }
            let top = frames.len() - 1;
            let frame = &mut frames[top];
            let Some(&node) = frame.nodes.get(frame.times.len()) else {
                let Frame { call, arguments, times, unshared, .. } = frames.swap_remove(top);
                let result = times[times.len() - 1];
                if frames.is_empty() {
                    self.trace.unshared = self.trace.unshared.saturating_add(unshared);
                }
                self.calls.insert((module.operands(call)[0], arguments), (result, unshared));
                if frames.is_empty() {
                    return Ok(result);
                }
                continue;
            };
            let time_of = |input: &Id| match frame.nodes.binary_search(input) {
                Ok(position) => Some(frame.times[position]),
                Err(_) => self.trace.times[*input],
            };
            let inputs: Times = module.inputs(node).iter().filter_map(time_of).collect();
            let (time, size) = if let Some(number) = module.param(node) {
                (frame.arguments[number], 0)
            } else if let Some(time) = self.trace.times[node].filter(|_| !module[node].has_params) {
                (time, 0)
            } else if let Some(body) = self.inlined_body(node) {
                let key = (body, inputs);
                let Some(&known) = self.calls.get(&key) else {
                    frames.push(self.frame(node, key.1));
                    continue;
                };
                known
            } else {
                (self.intern(node, inputs), 1)
            };
            if !module[node].has_params {
                self.trace.times[node] = Some(time);
            }
            frame.times.push(time);
            frame.unshared = frame.unshared.saturating_add(size);
        }
    }

    fn frame(&mut self, call: Id, arguments: Times) -> Frame {
        let (module, times) = (self.trace.module, &self.trace.times);
        let body = module.operands(call)[0];
        let nodes = self.bodies.entry(body).or_insert_with(|| {
            let mut seen = FxHashSet::default();
            module
                .cone(body, |id| (id == body || module[id].has_params || times[id].is_none()) && seen.insert(id))
                .into()
        });
        Frame { call, arguments, nodes: nodes.clone(), times: Vec::with_capacity(nodes.len()), unshared: 0 }
    }

    fn intern(&mut self, node: Id, inputs: Times) -> u32 {
        let key = (node, inputs);
        if let Some(&time) = self.interned.get(&key) {
            return time;
        }
        let time = self.add(node, key.1.clone());
        if self.trace[time as Time].constant.is_none() {
            self.trace.inlined += 1;
            self.interned.insert(key, time);
        }
        time
    }

    fn add(&mut self, node: Id, inputs: Times) -> u32 {
        let next = self.trace.entries.len() as u32;
        let constant = self.fold(node, &inputs);
        let time = constant.map_or(next, |constant| *self.constants.entry(constant).or_insert(next));
        if time == next {
            let inputs = if constant.is_some() { Times::new() } else { inputs };
            self.trace.entries.push(Entry { node, constant, inputs });
        }
        time
    }

    fn fold(&mut self, node: Id, inputs: &[u32]) -> Option<ir::Id> {
        let (module, graph) = (self.trace.module, &mut *self.graph);
        if let Some(literal) = module.literal(node) {
            return Some(graph.constant(literal.into()));
        }
        let op = Some(module[node].op).filter(|op| op.is_elementwise())?;
        let operands: ir::Ids = inputs.iter().map(|&time| self.trace[time as Time].constant).collect::<Option<_>>()?;
        if scalar::can_fail(module, node) && scalar::fails(graph, op, *operands.last()?) != Graph::FALSE {
            return None;
        }
        let value = scalar::apply_in_domain(graph, op, module.ty(node).dtype.into(), &operands, false);
        graph.as_const(value).map(|_| value)
    }
}
