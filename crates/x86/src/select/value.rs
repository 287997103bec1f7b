//! The forms that a node's value takes, and the ways from one to another.

use iced_x86::Code;
use miniptx_ir::{DType, Id};
use smallvec::SmallVec;

use super::linear::Linear;
use super::mask::Mask;
use super::{Selector, by_size, element_size};
use crate::isa::Isa;
use crate::mir::Operand::{In, Memory, Out};
use crate::mir::{Address, Class, Op, Reg, Regs, View};

#[derive(Clone, Debug)]
pub enum Value {
    /// An integer, a uniform `bool`, or the bits of any constant.
    Linear(Linear),
    /// A uniform float, in every element of a vector.
    Splat(Reg),
    /// A uniform float, at this offset in the frame.
    InFrame(u32),
    /// The lanes in order, in as many registers as they fill.
    Vector(Regs),
    Mask(Mask),
    /// A varying `bool` that is computed only where its lanes are needed one by one, from this many nodes.
    Deferred(u8),
}

/// The registers that hold a value where control flow meets.
#[derive(Clone, Copy, Debug)]
pub enum Form {
    Scalar,
    Splat,
    Vector,
    /// For elements of this size.
    Mask(usize),
}

impl Selector<'_> {
    pub(super) fn value(&self, id: Id) -> Value {
        match self.graph.as_const(id) {
            Some(constant) => Value::Linear(Linear::constant(constant.bits as i64)),
            None => self.values[&id].clone(),
        }
    }

    pub(super) fn linear(&self, id: Id) -> Option<Linear> {
        match self.values.get(&id) {
            Some(Value::Linear(linear)) => Some(linear.clone()),
            Some(_) => None,
            None => self.graph.as_const(id).map(|constant| Linear::constant(constant.bits as i64)),
        }
    }

    pub(super) fn is_uniform(&self, id: Id) -> bool {
        match self.values.get(&id) {
            None | Some(Value::Splat(_) | Value::InFrame(_)) => true,
            Some(Value::Linear(linear)) => linear.is_uniform(),
            Some(_) => false,
        }
    }

    /// The uniform integer or `bool` `id`, extended to 64 bits as its type is.
    pub(super) fn scalar(&mut self, id: Id) -> Reg {
        let linear = self.linear(id).expect("a uniform integer is linear");
        self.materialize(&linear)
    }

    /// The lanes of `id`, which is not a `bool`.
    pub(super) fn vector(&mut self, id: Id) -> Regs {
        let size = element_size(self.graph.dtype(id));
        let one = match self.value(id) {
            Value::Vector(regs) => return regs,
            Value::Linear(linear) => return self.linear_vector(&linear, size),
            Value::Splat(reg) => reg,
            Value::InFrame(offset) => self.pure(
                Op::new(by_size(self.codes.broadcast, size), [Out(self.full), Memory]).at(Address::frame(offset)),
            ),
            Value::Mask(_) | Value::Deferred(_) => unreachable!("a bool is asked for as a mask"),
        };
        SmallVec::from_elem(one, self.parts(size))
    }

    pub(super) fn linear_vector(&mut self, linear: &Linear, size: usize) -> Regs {
        if linear.is_uniform() {
            let one = match linear.known() {
                Some(constant) => self.splat_constant(size, constant),
                None => {
                    let scalar = self.materialize(linear);
                    self.broadcast(scalar, size)
                }
            };
            return SmallVec::from_elem(one, self.parts(size));
        }
        let (parts, per_part) = (self.parts(size), self.isa.vector_bytes() / size);
        let base = linear.has_terms().then(|| {
            let scalar = self.materialize(&linear.terms_only());
            self.broadcast(scalar, size)
        });
        let part = |part: usize| {
            let offsets = self.constant_vector(size, |element| linear.constant_in(part * per_part + element));
            base.map_or(offsets, |base| self.commutative(by_size(self.codes.add, size), base, offsets))
        };
        (0..parts).map(part).collect()
    }

    pub(super) fn constant_vector(&mut self, size: usize, element: impl Fn(usize) -> i64) -> Reg {
        let mut bytes = [0; 64];
        let bytes = &mut bytes[..self.isa.vector_bytes()];
        for (number, chunk) in bytes.chunks_exact_mut(size).enumerate() {
            chunk.iter_mut().zip(element(number).to_le_bytes()).for_each(|(to, from)| *to = from);
        }
        self.out.constant(Class::Vector, bytes)
    }

    pub(super) fn splat_constant(&mut self, size: usize, bits: i64) -> Reg {
        let word = if size == 8 { bits } else { bits << 32 | bits & 0xffff_ffff };
        self.out.constant(Class::Vector, &[word.to_le_bytes(); 8].as_flattened()[..self.isa.vector_bytes()])
    }

    /// A vector with the low `size` bytes of a general register in every element.
    pub(super) fn broadcast(&mut self, scalar: Reg, size: usize) -> Reg {
        let source = In(scalar, by_size([View::Dword, View::Qword], size));
        if self.isa == Isa::Avx512 {
            let code = by_size([Code::EVEX_Vpbroadcastd_zmm_k1z_r32, Code::EVEX_Vpbroadcastq_zmm_k1z_r64], size);
            return self.pure(Op::new(code, [Out(self.full), source]));
        }
        let first = self.pure(Op::new(by_size(self.codes.from_general, size), [Out(View::Xmm), source]));
        self.pure(Op::new(by_size(self.codes.broadcast, size), [Out(self.full), In(first, View::Xmm)]))
    }

    /// The first element of `vector`, zero-extended in a general register.
    pub(super) fn first_element(&mut self, vector: Reg, size: usize) -> Reg {
        let view = by_size([View::Dword, View::Qword], size);
        self.pure(Op::new(by_size(self.codes.to_general, size), [Out(view), In(vector, View::Xmm)]))
    }

    /// The uniform form of a `value` that is the same in every lane.
    pub(super) fn first_lane(&mut self, value: Value, dtype: DType) -> Value {
        let scalar = match value {
            Value::Vector(regs) if dtype.is_float() => return Value::Splat(regs[0]),
            Value::Vector(regs) => {
                let bits = self.first_element(regs[0], element_size(dtype));
                if dtype.is_signed() { self.wrap_scalar(bits, dtype) } else { bits }
            }
            Value::Mask(mask) => {
                let bits = self.mask_bits(mask.regs[0]);
                self.wrap_scalar(bits, DType::Bool)
            }
            _ => unreachable!("vector instructions give vectors or masks"),
        };
        Value::Linear(Linear::register(scalar))
    }

    /// The form for a value like `like`.
    pub(super) fn form(&self, like: Id, varies: bool) -> Form {
        match (self.graph.dtype(like), varies) {
            (DType::Bool, true) => Form::Mask(self.natural_mask_size(like)),
            (_, true) => Form::Vector,
            (dtype, false) if dtype.is_float() => Form::Splat,
            (_, false) => Form::Scalar,
        }
    }

    pub(super) fn registers_in(&mut self, id: Id, form: Form) -> Regs {
        match form {
            Form::Scalar => SmallVec::from([self.scalar(id)]),
            Form::Splat => SmallVec::from([self.vector(id)[0]]),
            Form::Vector => self.vector(id),
            Form::Mask(size) => self.mask(id, size).regs,
        }
    }

    /// Takes the value of one `dtype` and `form` off the front of `regs`.
    pub(super) fn take_value(&self, regs: &mut &[Reg], dtype: DType, form: Form) -> Value {
        let count = match form {
            Form::Scalar | Form::Splat => 1,
            Form::Vector => self.parts(element_size(dtype)),
            Form::Mask(size) => self.parts(size),
        };
        let own = regs.split_off(..count).expect("an edge holds all its values");
        match form {
            Form::Scalar => Value::Linear(Linear::register(own[0])),
            Form::Splat => Value::Splat(own[0]),
            Form::Vector => Value::Vector(SmallVec::from(own)),
            Form::Mask(size) => Value::Mask(Mask { size, regs: SmallVec::from(own) }),
        }
    }
}
