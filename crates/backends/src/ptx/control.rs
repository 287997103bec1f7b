//! Blocks, loops and branches.

use miniptx_ir::{DType, Graph, Id, Inst, Op};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::function::{Function, Members};
use super::syntax::{Class, Label, Operand, Register, suffix};

type Variables = SmallVec<Option<Register>, 4>;

impl Function<'_> {
    /// Marks the nodes whose values `inst` uses. An index that an address absorbs is not one of them.
    pub fn note_needs(&mut self, inst: &Inst) {
        let (graph, node) = (self.graph, inst.node());
        let mut sources = graph.sources(node);
        if let (Inst::Access { .. }, [others @ .., index]) = (inst, sources)
            && self.split_index(*index).is_some()
        {
            sources = others;
        }
        for &source in sources {
            self.needed[source.index()] = true;
            if matches!(graph.op(source), Op::Tuple | Op::Range(_) | Op::Carried(_)) {
                graph.sources(source).iter().for_each(|inner| self.needed[inner.index()] = true);
            }
        }
    }

    pub fn block(&mut self, block: &[Inst]) {
        let known = self.bases.mark();
        self.instructions(block);
        self.bases.forget_since(known);
    }

    fn instructions(&mut self, block: &[Inst]) {
        for inst in block {
            match *inst {
                Inst::Node(node) if !self.needed[node.index()] && self.split_index(node).is_some() => {}
                Inst::Node(node) => self.attribute(node, |this| this.node(node)),
                Inst::Access { node, when } => self.attribute(node, |this| this.access(node, when)),
                Inst::Loop { node, ref head, ref body } => self.repeat(node, head, body),
                Inst::If { node, ref arms } => self.branch(node, arms),
            }
        }
    }

    fn place_label(&mut self, label: Label) {
        push!(self.body.text, label, ":\n");
    }

    fn variables(&mut self, like: &[Id]) -> Variables {
        let types = like.iter().map(|&id| self.graph.dtype(id));
        types.map(|dtype| (dtype != DType::Void).then(|| self.fresh(Class::of(dtype)))).collect()
    }

    /// Gives all the variables their values at once.
    fn assign(&mut self, variables: &Variables, values: impl Iterator<Item = Id>) {
        let overwritten: FxHashSet<Register> = variables.iter().flatten().copied().collect();
        let mut moves = SmallVec::<(Register, Operand), 4>::new();
        for (variable, value) in variables.iter().zip(values).filter_map(|(variable, id)| Some(((*variable)?, id))) {
            let value = match self.graph.as_const(value).map_or_else(|| self.operand(value), Operand::Constant) {
                Operand::Register(same) if same == variable => continue,
                Operand::Register(other) if overwritten.contains(&other) => {
                    self.copied(other.class, other.into()).into()
                }
                value => value,
            };
            moves.push((variable, value));
        }
        for (variable, value) in moves {
            emit!(self, ["mov", variable.class.suffix()], variable, value);
        }
    }

    fn jump_unless(&mut self, condition: Id, target: Label) {
        let condition = self.register(condition);
        emit!(self, ["@!", condition, " bra"], target);
    }

    fn branch(&mut self, node: Id, [chosen, otherwise]: &[Vec<Inst>; 2]) {
        let (condition, yields) = self.graph.if_parts(node);
        let results = self.variables(yields[0]);
        let end = self.label("END");
        let other = (!otherwise.is_empty()).then_some(Label("ELSE", end.1));
        self.attribute(node, |this| {
            if other.is_none() {
                this.assign(&results, yields[1].iter().copied());
            }
            this.jump_unless(condition, other.unwrap_or(end));
        });
        self.block(chosen);
        self.attribute(node, |this| this.assign(&results, yields[0].iter().copied()));
        if let Some(other) = other {
            self.attribute(node, |this| emit!(this, ["bra"], end));
            self.place_label(other);
            self.block(otherwise);
            self.attribute(node, |this| this.assign(&results, yields[1].iter().copied()));
        }
        self.place_label(end);
        self.tuples.insert(node, Members::Apart(results));
    }

    fn repeat(&mut self, node: Id, head: &[Inst], body: &[Inst]) {
        let graph = self.graph;
        let parts = graph.loop_parts(node);
        let (dtype, variables) = (graph.dtype(parts.range), self.variables(parts.carried));
        let (counter, past, top) = (self.fresh(Class::of(dtype)), self.fresh(Class::Pred), self.label("LOOP"));
        let end = Label("END", top.1);
        self.attribute(node, |this| {
            let extent = this.operand(parts.extent);
            this.assign(&variables, parts.carried.iter().map(|&carried| graph.sources(carried)[1]));
            emit!(this, ["mov", suffix(dtype)], counter, "0");
            this.place_label(top);
            // The scheduler has unrolled its own loops as far as pays, and more only slows the driver down.
            if parts.carried.iter().any(|&variable| graph.dtype(variable) == DType::Void) {
                emit!(this, [".pragma \"nounroll\""]);
            }
            emit!(this, ["setp.ge", suffix(dtype)], past, counter, extent);
            emit!(this, ["@", past, " bra"], end);
        });
        self.define(parts.range, counter);
        for (&carried, variable) in parts.carried.iter().zip(&variables) {
            variable.inspect(|&variable| self.define(carried, variable));
        }

        let known = self.bases.mark();
        self.loop_depth += 1;
        self.instructions(head);
        if parts.proceed != Graph::TRUE {
            self.attribute(node, |this| this.jump_unless(parts.proceed, end));
        }
        self.instructions(body);
        self.loop_depth -= 1;
        self.bases.forget_since(known);

        self.attribute(node, |this| {
            this.assign(&variables, parts.next.iter().copied());
            emit!(this, ["add", suffix(dtype)], counter, counter, "1");
            emit!(this, ["bra"], top);
        });
        self.place_label(end);
        self.tuples.insert(node, Members::Apart(variables));
    }
}
