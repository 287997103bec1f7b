//! Entries, routines and calls: how values get into a function and out of it.

use miniptx_ir::{BufferId, DType, Graph, Id, Inst, Kernel, Kind, Kinds, Op, Parameter, Storage};
use smallvec::SmallVec;

use super::function::{Function, Members, Place, Registers, word};
use super::syntax::{Address, Class, Label, List, Register, suffix};
use super::{Module, comments, takes_table};

impl<'p> Function<'p> {
    pub fn entry(&mut self, kernel: &'p Kernel) -> Module {
        self.kernel = Some(kernel);
        let (mut head, name) = (String::new(), kernel.name.as_str());
        push!(head, ".visible .entry ", name, "(\n");
        let parameters = &kernel.code.parameters[..];
        if takes_table(kernel) {
            push!(head, "    .param .u64 table  // the address of ", parameters.len(), " words of 64 bits\n");
        }
        self.bind_environment(|this, position, source| {
            let dtype = word(source.dtype(this.graph));
            let (register, dtype) = (this.fresh(Class::of(dtype)), suffix(dtype));
            match source {
                Source::Table => emit!(this, ["ld.param.u64"], register, "[table]"),
                Source::Local(buffer) => this.declare_local(buffer, register),
                Source::Parameter(parameter) => {
                    let label = Label("param", position);
                    push!(
                        head,
                        "    .param ",
                        dtype,
                        " ",
                        label,
                        if position + 1 < parameters.len() { ", " } else { "  " }
                    );
                    comments::parameter(&mut head, this.plan, parameter);
                    emit!(this, ["ld.param", dtype], register, Address(label, 0));
                }
            }
            if let Source::Parameter(Parameter::Buffer { .. }) = source {
                emit!(this, ["cvta.to.global.u64"], register, register);
            }
            register
        });
        if self.early_launch {
            emit!(self, ["griddepcontrol.wait"]);
        }
        let any_lanes = self.code(&kernel.code.body, &[]);
        push!(head, ")\n");
        if !any_lanes {
            push!(head, ".maxntid ", kernel.lanes as usize, ", 1, 1\n");
        }
        push!(head, "{\n");
        comments::launch(&mut head, self.plan, kernel, any_lanes);
        self.finish(head)
    }

    /// Results come back in an array of 64-bit slots, since a function can have only one.
    pub fn routine(&mut self, kernel: &'p Kernel, number: usize) -> Module {
        self.kernel = Some(kernel);
        let routine = &kernel.code.routines[number];
        let (mut head, mut inputs) = (String::new(), 0);
        push!(head, ".func (.param .align 8 .b8 results[", 8 * routine.results.len().max(1), "]) ");
        push!(head, kernel.name.as_str(), Label("_routine", number), "(");
        let mut receive = |this: &mut Self, dtype: DType| {
            let (register, name) = (this.fresh(Class::of(word(dtype))), Label("%in", inputs));
            push!(head, if inputs == 0 { "" } else { ", " }, ".reg ", register.class.suffix(), " ", name);
            emit!(this, ["mov", register.class.suffix()], register, name);
            inputs += 1;
            register
        };
        for &dtype in &routine.arguments {
            let word = receive(self, dtype);
            let value = self.read_word(word, dtype);
            self.arguments.push(value.into());
        }
        if self.needs_environment(routine.node) {
            self.bind_environment(|this, _, source| receive(this, source.dtype(this.graph)));
        }
        self.code(&routine.body, &routine.results);
        for (slot, &result) in (0..).zip(&routine.results).filter(|&(_, &id)| self.graph.dtype(id) != DType::Void) {
            let value = self.register(result);
            let word = self.as_word(value);
            emit!(self, ["st.param", word.class.suffix()], Address("results", 8 * slot), word);
        }
        push!(head, ")\n{\n");
        self.finish(head)
    }

    pub fn call(&mut self, node: Id) {
        let (graph, kernel) = (self.graph, self.kernel.expect("a call is inside a kernel"));
        let (body, arguments) = (graph.sources(node)[0], &graph.sources(node)[1..]);
        let number =
            kernel.code.routines.iter().position(|routine| routine.node == body).expect("the routine is listed");
        let results = &kernel.code.routines[number].results;
        let mut inputs = Registers::new();
        for &argument in arguments {
            let value =
                if graph.dtype(argument) == DType::Void { self.fresh(Class::B32) } else { self.register(argument) };
            inputs.push(self.as_word(value));
        }
        if self.needs_environment(body) {
            inputs.extend(&self.environment);
        }
        push!(self.body.text, "    { .param .align 8 .b8 out[", 8 * results.len().max(1), "];\n");
        emit!(self, ["call (out), ", kernel.name.as_str(), Label("_routine", number), ", (", List(&inputs), ")"]);
        let members: SmallVec<_, _> = (0..)
            .zip(results.iter().map(|&result| graph.dtype(result)))
            .map(|(slot, dtype)| {
                let value = (dtype != DType::Void).then(|| self.fresh(Class::of(word(dtype))))?;
                emit!(self, ["ld.param", value.class.suffix()], value, Address("out", 8 * slot));
                Some(self.read_word(value, dtype))
            })
            .collect();
        push!(self.body.text, "    }\n");
        if let [Some(only)] = members[..] {
            self.define(node, only);
        }
        self.tuples.insert(node, Members::Apart(members));
    }

    fn needs_environment(&self, routine: Id) -> bool {
        const OUTSIDE: Kinds = Kinds::of(&[Kind::Param, Kind::Load, Kind::Store, Kind::LoadVector, Kind::StoreVector]);
        self.graph.kinds(routine).meets(OUTSIDE)
    }

    /// Gives the kernel's parameters and locals their places, in the registers that `receive` fills.
    fn bind_environment(&mut self, mut receive: impl FnMut(&mut Self, usize, Source) -> Register) {
        let kernel = self.kernel.expect("a function belongs to a kernel");
        self.note_writes(&kernel.code);
        let mut bind = |this: &mut Self, position, source: Source| {
            let word = receive(this, position, source);
            this.environment.push(word);
            Place::Operand(this.read_word(word, source.dtype(this.graph)).into())
        };
        let table = takes_table(kernel).then(|| bind(self, 0, Source::Table));
        for (position, &parameter) in kernel.code.parameters.iter().enumerate() {
            let source = Source::Parameter(parameter);
            match parameter {
                _ if table.is_some() => *self.place_of(parameter) = Some(Place::Table(position)),
                Parameter::Value(node) => {
                    let place = self.attribute(node, |this| bind(this, position, source));
                    *self.place_of(parameter) = Some(place);
                }
                Parameter::Buffer { .. } => *self.place_of(parameter) = Some(bind(self, position, source)),
            }
        }
        for &buffer in &kernel.code.locals {
            self.pointers[buffer.0 as usize] = Some(bind(self, 0, Source::Local(buffer)));
        }
    }

    fn place_of(&mut self, parameter: Parameter) -> &mut Option<Place> {
        match parameter {
            Parameter::Buffer { buffer, .. } => &mut self.pointers[buffer.0 as usize],
            Parameter::Value(node) => &mut self.places[node.index()],
        }
    }

    fn declare_local(&mut self, id: BufferId, address: Register) {
        let buffer = &self.plan[id];
        let space = if buffer.storage == Storage::Shared { "shared" } else { "local" };
        let (name, bytes) = (Label(space, id.0 as usize), crate::local_bytes(self.graph, buffer).max(1));
        emit!(self, [".", space, " .align 16 .b8 ", name, "[", bytes, "]"]);
        emit!(self, ["mov.u32"], address, name);
    }

    /// Prints a function's body, and says whether it lets the caller choose the number of lanes.
    fn code(&mut self, body: &[Inst], results: &[Id]) -> bool {
        let (graph, mut any_lanes) = (self.graph, false);
        results.iter().for_each(|result| self.needed[result.index()] = true);
        Inst::visit_all(body, &mut |inst| {
            any_lanes |= graph.op(inst.node()) == Op::LaneCount;
            self.note_needs(inst);
        });
        self.block(body);
        any_lanes
    }

    fn finish(&mut self, mut head: String) -> Module {
        for (class, count) in Class::ALL.into_iter().zip(std::mem::take(&mut self.counts)) {
            if count > 0 {
                push!(head, "    .reg ", class.suffix(), " ", class.prefix(), "<", count as usize, ">;\n");
            }
        }
        push!(head, "\n");
        push!(self.body.text, "    ret;\n}\n");
        self.arguments.clear();
        self.environment.clear();
        let mut function = Module { text: head, origins: Vec::new() };
        function.append(std::mem::take(&mut self.body));
        function
    }
}

/// Something that a kernel's code is given.
#[derive(Clone, Copy)]
enum Source {
    Table,
    Parameter(Parameter),
    /// Shared and local memory have 32-bit addresses.
    Local(BufferId),
}

impl Source {
    fn dtype(self, graph: &Graph) -> DType {
        match self {
            Source::Parameter(Parameter::Value(node)) => graph.dtype(node),
            Source::Local(_) => DType::U32,
            _ => DType::U64,
        }
    }
}
