//! Loads and stores in which every lane names the same element.

use iced_x86::Code;
use miniptx_ir::{DType, Id};
use smallvec::SmallVec;

use super::conjunction::Conjunction;
use super::linear::Linear;
use super::mask::Mask;
use super::memory::Elements;
use super::scalar::{extending_move, with_constant};
use super::value::Value;
use super::{Selector, by_size, element_size};
use crate::mir::Operand::{In, Memory, Out};
use crate::mir::{Address, Condition, Op, Reg, Regs, View};

impl Selector<'_> {
    pub(super) fn load_one(&mut self, elements: &Elements, mut when: Conjunction) -> Value {
        let Elements { dtype, origin, .. } = *elements;
        when.others.append(&mut when.edge_nodes);
        let mask = self.active_where(&when.others, self.active.as_ref().map_or(4, |active| active.size));
        when.uniform.extend(mask.map(|mask| self.any(&mask)));
        let loaded = self.only_if(when.uniform, |this| {
            SmallVec::from([match dtype {
                DType::F32 | DType::F64 => this
                    .out
                    .pinned(Op::new(by_size(this.codes.broadcast, dtype.size()), [Out(this.full), Memory]).at(origin)),
                _ => this.load_scalar(origin, dtype),
            }])
        })[0];
        match dtype {
            DType::F32 | DType::F64 => Value::Splat(loaded),
            DType::F16 | DType::Bf16 => Value::Splat(self.broadcast(loaded, 4)),
            DType::Bool => Value::Linear(Linear::register(self.truth(with_constant(loaded, Condition::NotEqual, 0)))),
            _ => Value::Linear(Linear::register(loaded)),
        }
    }

    pub(super) fn load_scalar(&mut self, address: Address, dtype: DType) -> Reg {
        let (code, view, _) = extending_move(dtype);
        self.out.pinned(Op::new(code, [Out(view), Memory]).at(address))
    }

    pub(super) fn store_scalar(&mut self, address: Address, value: Reg, size: usize) {
        let (code, view) = match size {
            1 => (Code::Mov_rm8_r8, View::Byte),
            2 => (Code::Mov_rm16_r16, View::Word),
            4 => (Code::Mov_rm32_r32, View::Dword),
            _ => (Code::Mov_rm64_r64, View::Qword),
        };
        self.out.effect(Op::new(code, [Memory, In(value, view)]).at(address));
    }

    /// A store in which every lane names the same element: a result from one lane, or a flag from any.
    pub(super) fn store_one(&mut self, elements: &Elements, value: Id, when: Conjunction) {
        let (size, wide) = (elements.dtype.size(), element_size(elements.dtype));
        let all = [&when.others[..], &when.edge_nodes].concat();
        let known: Option<SmallVec<Linear, 2>> =
            all.iter().map(|&id| self.linear(id).filter(|linear| !linear.has_terms())).collect();
        let store_lane = |this: &mut Self, lane: usize| {
            if !elements.dtype.is_float() && this.is_uniform(value) {
                let scalar = this.scalar(value);
                return this.store_scalar(elements.origin, scalar, size);
            }
            let (regs, per_part) = (this.stored_lanes(value), this.isa.vector_bytes() / wide);
            let first = this.permute(wide, |element| (element == 0).then(|| (regs[lane / per_part], lane % per_part)));
            if size == wide {
                let op = Op::new(by_size(this.codes.store_first, size), [Memory, In(first, View::Xmm)]);
                return this.out.effect(op.at(elements.origin));
            }
            let scalar = this.first_element(first, wide);
            this.store_scalar(elements.origin, scalar, size);
        };
        self.only_if(when.uniform, |this| {
            if let Some(known) = known.filter(|_| this.active.is_none()) {
                if let Some(lane) = (0..this.lanes).find(|&lane| known.iter().all(|holds| holds.constant_in(lane) != 0))
                {
                    store_lane(this, lane);
                }
                return Regs::new();
            }
            // A flag is seldom raised, so a tail's mask is made only then.
            let mask_size = when.others.first().map_or(4, |&condition| this.natural_mask_size(condition));
            let likely_none = this.active_where(&when.others, mask_size);
            this.if_any(likely_none.as_ref(), |this| {
                let mask = this.active_where(&all, mask_size);
                if this.is_uniform(value) {
                    return this
                        .if_any(mask.as_ref().filter(|_| !when.edge_nodes.is_empty()), |this| store_lane(this, 0));
                }
                let regs = this.stored_lanes(value);
                this.scatter(elements, &regs, mask.as_ref());
            });
            Regs::new()
        });
    }

    /// Does `run` out of line if `mask` holds in some lane, or in line if there is no mask.
    fn if_any(&mut self, mask: Option<&Mask>, run: impl FnOnce(&mut Self)) {
        let Some(mask) = mask else { return run(self) };
        let none = self.any(mask).negated();
        self.out.begin_if(vec![none]);
        self.out.begin_else(&[]);
        run(self);
        self.out.end_if(&[], &[]);
    }
}
