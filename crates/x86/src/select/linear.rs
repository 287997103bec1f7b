//! Integers that are kept as sums: of a constant, of multiples of general registers, and of a constant for each lane.

use std::rc::Rc;

use iced_x86::Code;
use miniptx_ir::{self as ir, DType, Id, Interval, eval};
use smallvec::SmallVec;

use super::Selector;
use crate::mir::Operand::{Any, Imm32, Memory, Out, Tied};
use crate::mir::{Address, Class, Freedom, Op, Reg, View};

/// A sum of more registers than this is computed, and becomes one.
const MOST_TERMS: usize = 4;

/// The greatest displacement that leaves room for the offsets of a value's vectors.
const MOST_DISPLACEMENT: u64 = 1 << 29;

type Terms = SmallVec<(Reg, i64), 2>;

/// The sum, modulo 2⁶⁴, is the value extended to 64 bits as its type is.
#[derive(Clone, Debug, Default)]
pub struct Linear {
    constant: i64,
    terms: Terms,
    offsets: Option<Rc<[i64]>>,
}

impl Linear {
    pub fn constant(constant: i64) -> Linear {
        Linear { constant, ..Linear::default() }
    }

    pub fn register(reg: Reg) -> Linear {
        Linear { terms: SmallVec::from([(reg, 1)]), ..Linear::default() }
    }

    pub fn by_lane(offsets: impl Iterator<Item = i64>) -> Linear {
        let offsets: Rc<[i64]> = offsets.collect();
        if offsets.iter().all(|&offset| offset == offsets[0]) {
            return Linear::constant(offsets[0]);
        }
        Linear { offsets: Some(offsets), ..Linear::default() }
    }

    pub fn is_uniform(&self) -> bool {
        self.offsets.is_none()
    }

    pub fn has_terms(&self) -> bool {
        !self.terms.is_empty()
    }

    /// The value, if it is one constant.
    pub fn known(&self) -> Option<i64> {
        (self.is_uniform() && !self.has_terms()).then_some(self.constant)
    }

    /// What each lane adds to the rest.
    pub fn offsets(&self) -> Option<&[i64]> {
        self.offsets.as_deref()
    }

    /// The sum in one lane, less its registers.
    pub fn constant_in(&self, lane: usize) -> i64 {
        self.constant.wrapping_add(self.offsets().map_or(0, |offsets| offsets[lane]))
    }

    pub fn terms_only(&self) -> Linear {
        Linear { terms: self.terms.clone(), ..Linear::default() }
    }

    /// The sum with `offset` in place of what each lane adds.
    pub fn at_offset(&self, offset: i64) -> Linear {
        Linear { constant: self.constant.wrapping_add(offset), ..self.terms_only() }
    }

    pub fn scaled(mut self, factor: i64) -> Linear {
        self.constant = self.constant.wrapping_mul(factor);
        self.terms.retain_mut(|(_, coefficient)| {
            *coefficient = coefficient.wrapping_mul(factor);
            *coefficient != 0
        });
        self.offsets = self.offsets.map(|offsets| offsets.iter().map(|offset| offset.wrapping_mul(factor)).collect());
        self
    }

    pub fn plus(mut self, other: &Linear) -> Linear {
        self.constant = self.constant.wrapping_add(other.constant);
        for &(reg, coefficient) in &other.terms {
            match self.terms.iter_mut().find(|(own, _)| *own == reg) {
                Some((_, own)) => *own = own.wrapping_add(coefficient),
                None => self.terms.push((reg, coefficient)),
            }
        }
        self.terms.retain(|(_, coefficient)| *coefficient != 0);
        self.offsets = match (self.offsets, &other.offsets) {
            (Some(a), Some(b)) => Some(a.iter().zip(b.iter()).map(|(a, b)| a.wrapping_add(*b)).collect()),
            (a, b) => a.or_else(|| b.clone()),
        };
        self
    }
}

impl Selector<'_> {
    /// The value of the arithmetic node `id`, if each lane's operands are known.
    pub(super) fn fold(&self, id: Id) -> Option<Linear> {
        let (graph, sources) = (self.graph, self.graph.sources(id));
        let known = |&source: &Id| self.linear(source).filter(|linear| !linear.has_terms());
        let operands: SmallVec<Linear, 3> = sources.iter().map(known).collect::<Option<_>>()?;
        let in_lane = |lane| {
            let bits = [0, 1, 2].map(|at| operands.get(at).map_or(0, |operand| operand.constant_in(lane) as u64));
            eval::apply(graph.op(id), graph.dtype(sources[0]), graph.dtype(id), bits) as i64
        };
        let lanes = if operands.iter().all(Linear::is_uniform) { 1 } else { self.lanes };
        Some(Linear::by_lane((0..lanes).map(in_lane)))
    }

    /// Whether the interval of `id` shows that computing it did not wrap.
    pub(super) fn is_exact(&self, id: Id) -> bool {
        let dtype = self.graph.dtype(id);
        dtype == DType::Index || self.graph.bounds(id) != Interval::of(dtype)
    }

    /// The arithmetic node `id` as a sum, if it is one.
    pub(super) fn linear_form(&mut self, id: Id) -> Option<Linear> {
        let (graph, dtype) = (self.graph, self.graph.dtype(id));
        let sources = graph.sources(id);
        if !dtype.is_int() || graph.dtype(sources[0]).is_float() {
            return None;
        }
        let a = self.linear(sources[0])?;
        let b = || self.linear(sources[1]);
        let sum = match graph.op(id) {
            ir::Op::Cast | ir::Op::Bitcast if graph.bounds(sources[0]).fits(dtype) => return Some(a),
            ir::Op::Cast | ir::Op::Bitcast => a,
            ir::Op::Add => a.plus(&b()?),
            ir::Op::Sub => a.plus(&b()?.scaled(-1)),
            ir::Op::Neg => a.scaled(-1),
            ir::Op::Shl => a.scaled(1i64.wrapping_shl(b()?.known()? as u32)),
            ir::Op::Mul => match (a.known(), b()?) {
                (Some(factor), b) => b.scaled(factor),
                (None, b) => a.scaled(b.known()?),
            },
            _ => return None,
        };
        if dtype.size() < 8 && !self.is_exact(id) {
            let whole = sum.is_uniform().then(|| self.materialize(&sum))?;
            return Some(Linear::register(self.wrap_scalar(whole, dtype)));
        }
        if sum.terms.len() > MOST_TERMS {
            return Some(Linear { terms: SmallVec::from([(self.materialize(&sum.terms_only()), 1)]), ..sum });
        }
        Some(sum)
    }

    pub(super) fn constant_scalar(&mut self, value: i64) -> Reg {
        self.out.constant(Class::General, &value.to_le_bytes())
    }

    pub(super) fn lea(&mut self, address: Address) -> Reg {
        self.pure(Op::new(Code::Lea_r64_m, [Out(View::Qword), Memory]).at(address))
    }

    /// `terms` from the one that changes least often, so that sums of invariants leave their loop.
    fn outermost_first(&self, terms: &Terms) -> Terms {
        let mut terms = terms.clone();
        terms.sort_unstable_by_key(|&(reg, _)| (self.out.depth(reg), reg));
        terms
    }

    fn sum(&mut self, terms: &[(Reg, i64)]) -> Option<Reg> {
        terms.iter().fold(None, |sum, &(reg, coefficient)| {
            let Some(sum) = sum else { return Some(self.times(reg, coefficient)) };
            let (index, scale) = match coefficient {
                -1 => {
                    return Some(
                        self.pure(Op::new(Code::Sub_r64_rm64, [Tied(sum, View::Qword), Any(reg, View::Qword)])),
                    );
                }
                1 | 2 | 4 | 8 => (reg, coefficient as usize),
                _ => (self.times(reg, coefficient), 1),
            };
            Some(self.lea(Address { base: Some(sum), ..Address::default() }.indexed(index, View::Qword, scale)))
        })
    }

    fn times(&mut self, reg: Reg, factor: i64) -> Reg {
        match i32::try_from(factor) {
            Ok(1) => reg,
            Ok(factor) => {
                self.pure(Op::new(Code::Imul_r64_rm64_imm32, [Out(View::Qword), Any(reg, View::Qword), Imm32(factor)]))
            }
            Err(_) => {
                let operands = [Tied(reg, View::Qword), Any(self.constant_scalar(factor), View::Qword)];
                self.pure(Op::new(Code::Imul_r64_rm64, operands).with(Freedom::Commutes))
            }
        }
    }

    /// The uniform `linear` in a general register.
    pub(super) fn materialize(&mut self, linear: &Linear) -> Reg {
        debug_assert!(linear.is_uniform());
        let terms = self.outermost_first(&linear.terms);
        match (self.sum(&terms), i32::try_from(linear.constant)) {
            (None, _) => self.constant_scalar(linear.constant),
            (Some(sum), Ok(0)) => sum,
            (Some(sum), Ok(displacement)) => self.lea(Address { base: Some(sum), displacement, ..Address::default() }),
            (Some(sum), Err(_)) => {
                let constant = self.constant_scalar(linear.constant);
                self.lea(Address { base: Some(sum), ..Address::default() }.indexed(constant, View::Qword, 1))
            }
        }
    }

    /// Where element `index`, less what its lanes add, is in the array of `size`-byte elements at `first`. What changes
    /// fastest is the address's index, what does not is in its base, and the constant is its displacement.
    pub(super) fn address(&mut self, first: Address, index: &Linear, size: usize) -> Address {
        let mut terms = index.terms.clone();
        let mut address = first;
        if index.constant.unsigned_abs() <= MOST_DISPLACEMENT / size as u64 {
            address = address.offset(index.constant as i32 * size as i32);
        } else {
            terms.push((self.constant_scalar(index.constant), 1));
        }
        let terms = self.outermost_first(&terms);
        let deepest = terms.last().map(|&(reg, _)| self.out.depth(reg));
        let (steady, changing) = terms.split_at(terms.partition_point(|&(reg, _)| Some(self.out.depth(reg)) < deepest));
        for terms in [steady, changing] {
            if let Some(index) = self.sum(terms) {
                address = self.without_index(address).indexed(index, View::Qword, size);
            }
        }
        address
    }

    /// The same place, with its index added into its base.
    pub(super) fn without_index(&mut self, address: Address) -> Address {
        if address.index.is_none() {
            return address;
        }
        let base = self.lea(Address { displacement: 0, ..address });
        Address { base: Some(base), displacement: address.displacement, ..Address::default() }
    }
}
