//! Running through a trace and writing the program that does the same.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use miniptx_ir::{self as ir, BufferId, DType, Graph, Ids, OpenLoop, Program, Span, Storage};
use rustc_hash::FxHashMap;

use super::holding::Holding;
use super::routines::Routines;
use super::shaped::{self, Source, Window};
use super::steps::{Reads, Scalar, Steps};
use crate::error::Result;
use crate::limits;
use crate::module::{Id, Kind, Op};
use crate::trace::{Time, Trace};
use crate::types::Type;

/// Temporary arrays, each with the last time that it is read, earliest first.
type Pool = BinaryHeap<Reverse<(Time, BufferId)>>;

pub(super) struct Emitter<'t> {
    pub trace: &'t Trace<'t>,
    pub steps: Steps,
    /// Whether asserts and run-time errors are reported.
    pub checked: bool,
    /// Whether the program must do without loops.
    pub loopless: bool,
    /// For each entry so far: the value of a scalar, the offset of memory within its storage.
    pub scalars: Vec<Scalar>,
    /// The shaped values that lie in memory.
    pub windows: FxHashMap<Time, Window>,
    /// The greatest code that this step has come upon, and the array that gathers those of all steps.
    pub status: ir::Id,
    pub status_array: Option<BufferId>,
    holding: &'t Holding,
    routines: &'t Routines,
    storages: FxHashMap<Id, BufferId>,
    snapshots: FxHashMap<(Id, Time), BufferId>,
    loops: Vec<OpenLoop>,
    /// By type and length.
    temporaries: FxHashMap<(DType, u64), Pool>,
    bytes: u64,
}

impl<'t> Emitter<'t> {
    /// `storages` become the program's arguments, followed by the status if `checked`.
    pub fn new(
        program: Program,
        trace: &'t Trace<'t>,
        (holding, routines): (&'t Holding, &'t Routines),
        storages: &[Id],
        checked: bool,
    ) -> Self {
        let module = trace.module;
        let mut steps = Steps::new(program);
        let argument = |(position, &id): (u32, &Id)| {
            let (name, ty) = (module[id].name, module.ty(id));
            (id, steps.add_array(name, ty.dtype.into(), ty.elements(), Storage::Argument(position)))
        };
        let storages: FxHashMap<_, _> = (0..).zip(storages).map(argument).collect();
        let status_array =
            checked.then(|| steps.add_array("status", DType::I32, 1, Storage::Argument(storages.len() as u32)));
        Emitter {
            trace,
            checked,
            loopless: !checked && !module.allows_loops(),
            scalars: Vec::with_capacity(trace.entries.len()),
            windows: FxHashMap::default(),
            status: steps.program.graph.int(DType::I32, 0),
            status_array,
            holding,
            routines,
            snapshots: FxHashMap::default(),
            loops: Vec::new(),
            temporaries: FxHashMap::default(),
            bytes: storages.keys().map(|&id| module.ty(id).bytes()).sum(),
            storages,
            steps,
        }
    }

    pub fn run(mut self) -> Result<Program> {
        for time in 0..self.trace.entries.len() {
            self.attribute_to(time);
            self.take_snapshots(time)?;
            if self.checked {
                self.check(time)?;
            }
            let value = self.evaluate(time)?;
            self.scalars.push(self.steps.here(value));
        }
        for &(storage, time) in &self.holding.restored {
            let [from, to] = [self.snapshots[&(storage, time)], self.storages[&storage]].map(Window::whole);
            self.copy(Source::Memory(from), self.trace.module.ty(storage), to);
        }
        self.end_step();
        Ok(self.steps.finish())
    }

    pub fn graph(&mut self) -> &mut Graph {
        &mut self.steps.program.graph
    }

    pub fn attribute_to(&mut self, time: Time) {
        let start = self.trace.module[self.trace[time].node].at.offset;
        self.graph().span = Span { start, end: start + 1 };
    }

    /// The scalar at `time`, for sequential code.
    pub fn scalar(&mut self, time: Time) -> ir::Id {
        self.steps.fetch(self.scalars[time])
    }

    /// Refuses to visit every element of a value that has too many.
    pub fn require_visitable(&self, time: Time) -> Result<()> {
        let (ty, most) = (self.trace.ty(time), limits::VISITED_ELEMENTS);
        if ty.elements() > most {
            let problem = format!("all of {ty} is needed, which passes the limit of {most} elements");
            return Err(self.trace.module.invalid(self.trace[time].node, problem));
        }
        Ok(())
    }

    /// Gives the entry's place in [`Emitter::scalars`].
    fn evaluate(&mut self, time: Time) -> Result<ir::Id> {
        let (trace, entry) = (self.trace, &self.trace[time]);
        let node = &trace.module[entry.node];
        if let Some(constant) = entry.constant {
            return Ok(constant);
        }
        if node.op == Op::Reduce {
            self.require_visitable(entry.input(0))?;
        }
        match (node.op, node.kind) {
            (Op::Range, _) => return Ok(self.open_loop(time)),
            (Op::End, _) => self.close_loop(),
            (Op::Store, _) => {
                let target = Window { buffer: self.storages[&node.storage], view: Some(entry.input(0)) };
                self.store(entry.input(1), target);
            }
            (Op::Shrink, Kind::Memory) => {
                let (parent, offset) = (self.scalar(entry.input(0)), self.scalar(entry.input(1)));
                return Ok(self.graph().add(parent, offset));
            }
            (_, Kind::Value) if trace.is_shaped_value(time) => self.define_shaped(time)?,
            (_, Kind::Value) => return Ok(self.compute_scalar(time)),
            _ => {}
        }
        Ok(self.graph().int(DType::I32, 0))
    }

    fn compute_scalar(&mut self, time: Time) -> ir::Id {
        let (trace, entry) = (self.trace, &self.trace[time]);
        match trace.op(time) {
            Op::Load => {
                let origin = self.graph().index(0);
                self.element(Source::Memory(self.loaded(time)), origin)
            }
            Op::Call => {
                let (routines, body) = (self.routines, trace.module.operands(entry.node)[0]);
                let arguments: Ids = routines.params(body).iter().map(|&k| self.scalar(entry.input(k))).collect();
                let [value, failed] = routines.call(self.graph(), body, &arguments);
                self.report(time, failed);
                value
            }
            Op::Reduce => self.in_sequence(|emitter, reads| {
                let x = emitter.expression(entry.input(0), reads);
                emitter.compute(time, &[x])
            }),
            Op::Index | Op::Reshape if trace.is_shaped_value(entry.input(0)) => self.pick(time),
            _ => {
                let inputs: Ids = entry.inputs().map(|input| self.scalar(input)).collect();
                self.compute(time, &inputs)
            }
        }
    }

    /// One element of a shaped value: the one that `index` names, or the only one.
    fn pick(&mut self, time: Time) -> ir::Id {
        let entry = &self.trace[time];
        let (source, shape) = (self.source(entry.input(0)), &self.trace.ty(entry.input(0)).shape);
        let indices = |emitter: &mut Self| {
            let mut indices = Ids::from_elem(emitter.graph().index(0), shape.len());
            for (axis, index) in entry.inputs().skip(1).enumerate() {
                let value = emitter.scalar(index);
                indices[axis] = emitter.as_index(index, value, shape[axis] - 1);
            }
            indices
        };
        let Source::Computed(x) = source else {
            let indices = indices(self);
            let offset = shaped::ravel(self.graph(), &indices, shape);
            return self.element(source, offset);
        };
        let mut reads = Reads::new();
        let x = self.expression(x, &mut reads);
        self.make_readable(&reads);
        let indices = indices(self);
        let element = self.graph().at(x, &indices);
        self.steps.pin(element, &reads)
    }

    /// Brings into sequential code a scalar that `build` makes of shaped values.
    pub fn in_sequence(&mut self, build: impl FnOnce(&mut Self, &mut Reads) -> ir::Id) -> ir::Id {
        let mut reads = Reads::new();
        let value = build(self, &mut reads);
        self.make_readable(&reads);
        self.steps.pin(value, &reads)
    }

    /// Expressions see memory as it is when their step begins.
    fn make_readable(&mut self, reads: &Reads) {
        if self.steps.has_written(reads) {
            self.end_step();
        }
    }

    pub fn end_step(&mut self) {
        debug_assert!(!self.steps.is_in_loop());
        self.publish_status();
        self.steps.next();
    }

    fn loaded(&self, load: Time) -> Window {
        let storage = self.trace.module[self.trace[load].node].storage;
        let buffer = match self.holding.late_loads.get(&load) {
            Some(&taken) => self.snapshots[&(storage, taken)],
            None => self.storages[&storage],
        };
        Window { buffer, view: Some(self.trace[load].input(0)) }
    }

    fn define_shaped(&mut self, time: Time) -> Result<()> {
        let window = match self.trace.op(time) {
            Op::Load => Some(self.loaded(time)),
            Op::Reshape => self.windows.get(&self.trace[time].input(0)).copied(),
            _ => None,
        };
        self.windows.extend(window.map(|window| (time, window)));
        if let Some(&last_read) = self.holding.held.get(&time) {
            let temporary = Window::whole(self.temporary(self.trace[time].node, time, last_read)?);
            self.store(time, temporary);
            self.windows.insert(time, temporary);
        }
        Ok(())
    }

    fn take_snapshots(&mut self, time: Time) -> Result<()> {
        for &storage in self.holding.snapshots.get(&time).into_iter().flatten() {
            let snapshot = self.temporary(storage, time, Time::MAX)?;
            let [from, to] = [self.storages[&storage], snapshot].map(Window::whole);
            self.copy(Source::Memory(from), self.trace.module.ty(storage), to);
            self.snapshots.insert((storage, time), snapshot);
        }
        Ok(())
    }

    /// An array for a value like `node`, which is free from `now` to `last_read`.
    fn temporary(&mut self, node: Id, now: Time, last_read: Time) -> Result<BufferId> {
        let module = self.trace.module;
        let ty: &Type = module.ty(node);
        let pool = self.temporaries.entry((ty.dtype.into(), ty.elements())).or_default();
        // Inside a loop, an earlier read comes round again.
        let is_free = |&Reverse((until, _)): &_| until < now && !self.steps.is_in_loop();
        let buffer = if let Some(Reverse((_, buffer))) = pool.peek().copied().filter(is_free) {
            pool.pop();
            buffer
        } else {
            self.bytes += ty.bytes();
            if self.bytes > limits::MEMORY_BYTES {
                let most = limits::MEMORY_BYTES;
                return Err(module.invalid(node, format!("holding {ty} passes the limit of {most} bytes of memory")));
            }
            let name = format!("{}{}", if module[node].kind == Kind::Memory { "old_" } else { "" }, module[node].name);
            self.steps.add_array(&name, ty.dtype.into(), ty.elements(), Storage::Scratch)
        };
        pool.push(Reverse((last_read, buffer)));
        Ok(buffer)
    }

    fn open_loop(&mut self, time: Time) -> ir::Id {
        let trace = self.trace;
        let description = &trace.module.order.loops[&trace[time].node];
        if !self.steps.is_in_loop() {
            // A step cannot end inside the loop, so one that will need a fresh step begins it now.
            let body = &trace.entries[time..description.end.and_then(|end| trace.time(end)).unwrap_or(time)];
            let mut imports = body.iter().flat_map(|entry| entry.inputs()).filter(|&input| input < time);
            if imports.any(|input| trace.is_shaped_value(input) && matches!(self.source(input), Source::Computed(_))) {
                self.end_step();
            }
        }
        let writes: Vec<BufferId> = description.entries.keys().map(|storage| self.storages[storage]).collect();
        let bound = self.scalar(trace[time].input(0));
        let extent = crate::scalar::clamp(self.graph(), bound, 0, i32::MAX.into());
        let status = self.status_so_far();
        let open = self.steps.open_loop(extent, status.as_slice(), &writes);
        if status.is_some() {
            self.status = open.carried[0];
        }
        let counter = open.range;
        self.loops.push(open);
        counter
    }

    /// A loop stops at the first failure, and does not begin after one.
    fn close_loop(&mut self) {
        let Some(open) = self.loops.pop() else { return };
        if self.checked {
            let proceed = self.graph().with_int(ir::Op::Eq, open.carried[0], 0);
            self.status = self.steps.close_loop(&open, proceed, &[self.status])[0];
        } else {
            self.steps.close_loop(&open, Graph::TRUE, &[]);
        }
    }
}
