//! Branches and loops. Where lanes part ways, all paths run under masks and their values are blended.

use iced_x86::Code;
use miniptx_ir::{self as ir, DType, Id};

use super::linear::Linear;
use super::mask::{Logic, Mask};
use super::value::{Form, Value};
use super::{Selector, element_size};
use crate::Error;
use crate::mir::Operand::{Imm32, Tied};
use crate::mir::{Class, Op, Reg, Regs, Test, View};

/// A member of a tuple that has a value, and the form in which it crosses an edge.
#[derive(Clone, Copy)]
struct Member {
    number: usize,
    dtype: DType,
    form: Form,
}

/// Whether `arm` is worth skipping when no lane takes it.
fn is_costly(graph: &ir::Graph, arm: &[ir::Inst]) -> bool {
    arm.iter().any(|inst| matches!(graph.op(inst.node()), ir::Op::Call | ir::Op::Loop | ir::Op::If))
}

impl Selector<'_> {
    fn registers_of(&mut self, members: &[Member], values: &[Id]) -> Regs {
        members.iter().flat_map(|member| self.registers_in(values[member.number], member.form)).collect()
    }

    fn values_of(&self, members: &[Member], mut regs: &[Reg]) -> Vec<Value> {
        members.iter().map(|member| self.take_value(&mut regs, member.dtype, member.form)).collect()
    }

    fn define_tuple(&mut self, id: Id, members: &[Member], regs: &[Reg]) {
        let mut tuple = vec![None; members.last().map_or(0, |member| member.number + 1)];
        for (member, value) in members.iter().zip(self.values_of(members, regs)) {
            tuple[member.number] = Some(value);
        }
        self.tuples.insert(id, tuple);
    }

    /// The registers of `chosen` where `mask` holds, and of `otherwise` elsewhere.
    fn blend_members(&mut self, members: &[Member], mask: &Mask, chosen: &[Reg], otherwise: &[Reg]) -> Regs {
        let mut blended = Regs::new();
        for member in members {
            let size = if let Form::Mask(size) = member.form { size } else { element_size(member.dtype) };
            let (own, mask) = (blended.len()..blended.len() + self.parts(size), self.resize_mask(mask, size));
            blended.append(&mut self.blend(&mask, &chosen[own.clone()], &otherwise[own]));
        }
        blended
    }

    pub(super) fn zeros_like(&mut self, regs: &[Reg]) -> Regs {
        let zero = |&reg: &Reg| match self.out.class(reg) {
            Class::General => self.constant_scalar(0),
            Class::Vector => self.splat_constant(4, 0),
            Class::Mask => self.constant_mask_part(4, |_| false),
        };
        regs.iter().map(zero).collect()
    }

    /// What `usual` gives if all `tests` hold, and otherwise what `rare` does, out of line.
    pub(super) fn either(
        &mut self,
        tests: Vec<Test>,
        usual: impl FnOnce(&mut Self) -> Regs,
        rare: impl FnOnce(&mut Self) -> Regs,
    ) -> Regs {
        if tests.is_empty() {
            return usual(self);
        }
        self.out.begin_if(tests);
        let values = usual(self);
        let results = self.out.begin_else(&values);
        let values = rare(self);
        self.out.end_if(&results, &values);
        results
    }

    fn block_under(&mut self, mask: &Mask, block: &[ir::Inst]) -> Result<(), Error> {
        let outside = self.active.replace(mask.clone());
        self.block(block)?;
        self.active = outside;
        Ok(())
    }

    pub(super) fn branch(&mut self, id: Id, arms: &[ir::Block; 2]) -> Result<(), Error> {
        let graph = self.graph;
        let yields = graph.if_parts(id).1;
        let member = |number: usize| {
            let varies = self.divergence.yield_varies(graph, id, number);
            let like = if self.divergence.varies(yields[0][number]) { yields[0][number] } else { yields[1][number] };
            Member { number, dtype: graph.dtype(like), form: self.form(like, varies) }
        };
        let members: Vec<Member> =
            (0..yields[0].len()).filter(|&number| self.divergence.is_used(id, number)).map(member).collect();
        self.yielded_bytes.remove(&id);
        let results = match self.divergence.varies(id) {
            true => self.varying_branch(id, arms, &members)?,
            false => self.uniform_branch(id, arms, &members)?,
        };
        self.define_tuple(id, &members, &results);
        Ok(())
    }

    fn uniform_branch(&mut self, id: Id, arms: &[ir::Block; 2], members: &[Member]) -> Result<Regs, Error> {
        let (condition, yields) = self.graph.if_parts(id);
        let calls = |arm: &[ir::Inst]| arm.iter().any(|inst| self.graph.op(inst.node()) == ir::Op::Call);
        let likely = usize::from(calls(&arms[0]) && !calls(&arms[1]));
        let tests =
            if likely == 0 { self.conjunction(condition).uniform } else { vec![self.test(condition).negated()] };
        self.out.begin_if(tests);
        self.block(&arms[likely])?;
        let keeps_bytes = matches!(members, [Member { number: 0, dtype: DType::U8 | DType::I8, .. }])
            && self.low_bytes.contains_key(&yields[likely][0]);
        let yielded = |this: &mut Self, arm: usize| {
            let mut values = this.registers_of(members, yields[arm]);
            if keeps_bytes {
                values.append(&mut this.packed_bytes(yields[arm][0]));
            }
            values
        };
        let values = yielded(self, likely);
        let mut results = self.out.begin_else(&values);
        self.block(&arms[1 - likely])?;
        let values = yielded(self, 1 - likely);
        self.out.end_if(&results, &values);
        if keeps_bytes {
            self.yielded_bytes.insert(id, results.drain(self.parts(4)..).collect());
        }
        Ok(results)
    }

    /// The usual arm runs in line; the rare one out of line, and only if some lane takes it.
    fn varying_branch(&mut self, id: Id, arms: &[ir::Block; 2], members: &[Member]) -> Result<Regs, Error> {
        let (condition, yields) = self.graph.if_parts(id);
        let costly = [0, 1].map(|arm| is_costly(self.graph, &arms[arm]));
        let usual = usize::from(costly != [false, true]);
        let chosen = self.mask(condition, self.natural_mask_size(condition));
        let masks = match self.active.clone() {
            None => [chosen.clone(), self.complement(&chosen)],
            Some(active) => [Logic::And, Logic::AndNot].map(|logic| self.logic(logic, &chosen, &active)),
        };
        if costly[usual] {
            let any = self.any(&masks[usual]);
            self.out.begin_if(vec![any]);
        }
        self.block_under(&masks[usual], &arms[usual])?;
        let mut usual_values = self.registers_of(members, yields[usual]);
        if costly[usual] {
            usual_values = self.out.begin_else(&usual_values);
            let zeros = self.zeros_like(&usual_values);
            self.out.end_if(&usual_values, &zeros);
        }

        let rare = &masks[1 - usual];
        let none = self.any(rare).negated();
        self.out.begin_if(vec![none]);
        let results = self.out.begin_else(&usual_values);
        self.block_under(rare, &arms[1 - usual])?;
        let rare_values = self.registers_of(members, yields[1 - usual]);
        let blended = self.blend_members(members, rare, &rare_values, &usual_values);
        self.out.end_if(&results, &blended);
        Ok(results)
    }

    /// The loop carries its counter and its variables. If it diverges, it also carries the lanes that are still in it,
    /// and copies of its results that change only in those. The variables themselves run on in every lane, so that
    /// no iteration waits for the last one's condition.
    pub(super) fn repeat(&mut self, id: Id, head: &[ir::Inst], body: &[ir::Inst]) -> Result<(), Error> {
        let graph = self.graph;
        let parts = graph.loop_parts(id);
        let member = |(number, (&variable, &next)): (usize, (&Id, &Id))| {
            let dtype = graph.dtype(variable);
            (dtype != DType::Void).then(|| Member {
                number,
                dtype,
                form: self.form(next, self.divergence.varies(variable)),
            })
        };
        let members: Vec<Member> = parts.carried.iter().zip(parts.next).enumerate().filter_map(member).collect();
        let initial: Vec<Id> = parts.carried.iter().map(|&variable| graph.sources(variable)[1]).collect();
        let mask_size = self.natural_mask_size(parts.proceed);

        let mut start = Regs::from([self.constant_scalar(0)]);
        start.append(&mut self.registers_of(&members, &initial));
        let variables = 1..start.len();
        let mut wanted = members.clone();
        if self.divergence.varies(id) {
            wanted.retain(|member| self.divergence.is_used(id, member.number));
            start.append(&mut self.registers_of(&wanted, &initial));
        }
        let copies = variables.end..start.len();
        if self.divergence.varies(id) {
            let entering = self.active_where(&[], mask_size);
            start.append(&mut entering.unwrap_or_else(|| self.constant_mask(mask_size, |_| true)).regs);
        }
        let carried = self.out.begin_loop(&start);
        let (counter, own) = (carried[0], &carried[variables]);
        let mut inside =
            self.divergence.varies(id).then(|| Mask { size: mask_size, regs: carried[copies.end..].into() });
        let kept = if inside.is_some() { &carried[copies] } else { own };
        self.values.insert(parts.range, Value::Linear(Linear::register(counter)));
        for (member, value) in members.iter().zip(self.values_of(&members, own)) {
            self.values.insert(parts.carried[member.number], value);
        }

        let outside = self.active.clone();
        let in_range = self.still_in_range(parts, &mut inside);
        let results = self.out.break_unless(vec![in_range], kept);
        self.active = inside.clone().or_else(|| outside.clone());
        self.block(head)?;
        if parts.proceed != ir::Graph::TRUE {
            let tests = match &mut inside {
                Some(inside) => {
                    let proceeding = self.mask(parts.proceed, mask_size);
                    *inside = self.logic(Logic::And, inside, &proceeding);
                    self.active = Some(inside.clone());
                    vec![self.any(inside)]
                }
                None => self.conjunction(parts.proceed).uniform,
            };
            self.out.break_again_unless(tests, &results, kept);
        }
        self.block(body)?;
        self.active = outside;

        let mut next = self.registers_of(&members, parts.next);
        if let Some(inside) = &inside {
            let latest = self.registers_of(&wanted, parts.next);
            next.append(&mut self.blend_members(&wanted, inside, &latest, kept));
            next.extend(&inside.regs);
        }
        next.insert(0, self.out.pinned(Op::new(Code::Add_rm64_imm32, [Tied(counter, View::Qword), Imm32(1)])));
        self.out.end_loop(&carried, &next);
        self.define_tuple(id, &wanted, &results);
        Ok(())
    }

    /// The test that the range of a loop lasts. If its extent varies, lanes whose range is over are no longer `inside`.
    fn still_in_range(&mut self, parts: ir::LoopParts, inside: &mut Option<Mask>) -> Test {
        let dtype = self.graph.dtype(parts.range);
        match (self.linear(parts.extent).filter(Linear::is_uniform), inside) {
            (Some(extent), _) => {
                let counter = self.linear(parts.range).expect("a counter is uniform");
                self.compare_scalars(ir::Op::Lt, dtype.is_signed(), &counter, &extent)
            }
            (None, inside) => {
                let inside = inside.as_mut().expect("a loop whose extent varies diverges");
                let (counter, extent) = (self.vector(parts.range), self.vector(parts.extent));
                // An unsigned extent is never below the counter of a lane that is still inside.
                let op = if dtype.is_signed() { ir::Op::Lt } else { ir::Op::Ne };
                let lasting = self.compare_vectors(op, dtype, [&counter, &extent], None);
                *inside = self.logic(Logic::And, inside, &lasting);
                self.any(inside)
            }
        }
    }
}
