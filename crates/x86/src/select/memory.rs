//! Loads and stores: where their lanes are, and which of those take part.

use miniptx_ir::{self as ir, DType, Id, Storage};

use super::arithmetic::Shift;
use super::conjunction::{Conjunction, is_small};
use super::linear::Linear;
use super::mask::Mask;
use super::value::Value;
use super::windows::are_neighbours;
use super::{Selector, by_size, element_size};
use crate::mir::{Address, Regs, Test};

/// How many uniform terms to look for in a computed index.
const MOST_ADDENDS: usize = 4;

/// The elements that an access names.
#[derive(Clone)]
pub struct Elements {
    pub buffer: ir::BufferId,
    pub dtype: DType,
    /// Where the lanes' offsets count from.
    pub origin: Address,
    pub offsets: Offsets,
}

#[derive(Clone)]
pub enum Offsets {
    /// What each lane of this adds.
    Known(Linear),
    /// Signed integers of this size.
    Computed(Regs, usize),
}

impl Selector<'_> {
    pub(super) fn access(&mut self, id: Id, when: Option<Id>) {
        let access = match (self.graph.op(id), self.graph.access(id)) {
            (ir::Op::Load(_) | ir::Op::Store(_), Some(access)) => access,
            (ir::Op::StoreVector(_), Some(access)) => return self.store_together(&access, when),
            _ => return self.lacks_instruction = true,
        };
        let dtype = self.graph.dtype(access.value.unwrap_or(id));
        let elements = self.locate(access.buffer, access.indices[0], dtype);
        let when = when.map(|when| self.conjunction(when)).unwrap_or_default();
        let is_one_element = matches!(&elements.offsets, Offsets::Known(index) if index.is_uniform());
        match access.value {
            None => {
                let value =
                    if is_one_element { self.load_one(&elements, when) } else { self.load(id, &elements, when) };
                self.values.insert(id, value);
            }
            Some(value) if is_one_element => self.store_one(&elements, value, when),
            Some(value) => self.store(&elements, value, when),
        }
    }

    /// Narrow elements are also loaded as they lie, for what can use them so.
    fn load(&mut self, id: Id, elements: &Elements, when: Conjunction) -> Value {
        let (dtype, run) = (elements.dtype, self.narrow_run(elements, &when));
        let mut lanes = self.guarded(dtype, when, |this, mask| {
            let lanes = this.load_lanes(elements, mask);
            let packed = match run {
                Some(start) if dtype == DType::F16 => this.load_halves(start, &lanes, mask),
                Some(start) => this.load_bytes(start, dtype, &lanes, mask),
                None => Regs::new(),
            };
            lanes.into_iter().chain(packed).collect()
        });
        let packed: Regs = lanes.drain(self.parts(element_size(dtype))..).collect();
        if dtype == DType::F16 {
            self.packed_halves.extend(lanes.iter().copied().zip(packed));
        } else {
            self.set_low_bytes(id, run.map(|_| packed));
        }
        if dtype == DType::Bool { Value::Mask(self.nonzero_lanes(&lanes, DType::I32)) } else { Value::Vector(lanes) }
    }

    fn store(&mut self, elements: &Elements, value: Id, when: Conjunction) {
        let (dtype, lanes) = (elements.dtype, self.stored_lanes(value));
        let packed = self.narrow_run(elements, &when).zip(match dtype {
            DType::F16 => lanes.iter().map(|lanes| self.packed_halves.get(lanes).copied()).collect(),
            _ => self.low_bytes.get(&value).cloned(),
        });
        self.guarded(dtype, when, |this, mask| {
            match &packed {
                Some((start, halves)) if dtype == DType::F16 => this.store_halves(elements, *start, halves, mask),
                Some((start, bytes)) => this.store_bytes(elements, *start, bytes, mask),
                None => this.store_lanes(elements, &lanes, mask),
            }
            Regs::new()
        });
    }

    /// Where `elements` start, if they are neighbouring `f16`s or whole vectors of bytes, and only a tail omits any.
    fn narrow_run(&self, elements: &Elements, when: &Conjunction) -> Option<Address> {
        let is_narrow = elements.dtype == DType::F16 || elements.dtype.size() == 1 && self.parts(1) > 0;
        let is_unmasked = self.active.is_none() && when.others.is_empty();
        let offsets = elements.known_offsets().filter(|offsets| is_narrow && is_unmasked && are_neighbours(offsets))?;
        Some(elements.at(offsets[0]))
    }

    /// Stores several neighbours for each lane. Where the lanes' runs meet, they are interleaved in registers.
    fn store_together(&mut self, access: &ir::Access, when: Option<Id>) {
        let members = self.graph.sources(access.value.expect("a store has a value"));
        let (dtype, count) = (self.graph.dtype(members[0]), members.len());
        let (size, first) = (element_size(dtype), self.locate(access.buffer, access.indices[0], dtype));
        let when = when.map(|when| self.conjunction(when)).unwrap_or_default();
        let values: Vec<Regs> = members.iter().map(|&member| self.stored_lanes(member)).collect();
        let meet = |offsets: &&[i64]| offsets.windows(2).all(|pair| pair[1] == pair[0] + count as i64);
        self.guarded(dtype, when, |this, mask| {
            if let (Some(offsets), None) = (first.known_offsets().filter(meet), mask) {
                let per_part = this.isa.vector_bytes() / size;
                let part = |part: usize| {
                    this.permute(size, |element| {
                        let place = part * per_part + element;
                        Some((values[place % count][place / count / per_part], place / count % per_part))
                    })
                };
                let regs: Regs = (0..count * values[0].len()).map(part).collect();
                let offsets = Offsets::Known(Linear::by_lane((offsets[0]..).take(count * offsets.len())));
                this.store_lanes(&Elements { offsets, ..first }, &regs, None);
            } else {
                for (step, regs) in (0..).zip(&values) {
                    this.store_lanes(&Elements { origin: first.at(step), ..first.clone() }, regs, mask);
                }
            }
            Regs::new()
        });
    }

    fn locate(&mut self, buffer: ir::BufferId, index: Id, dtype: DType) -> Elements {
        let (mut linear, mut computed) = self.split_index(index);
        if self.plan[buffer].storage == Storage::Private && !self.is_sequential {
            // The lanes' copies of an element are neighbours.
            let lanes = self.lanes;
            linear = linear.scaled(lanes as i64).plus(&Linear::by_lane(0..lanes as i64));
            if let Some((regs, size)) = &mut computed {
                regs.iter_mut().for_each(|reg| *reg = self.shift_by(Shift::Left, *size, *reg, lanes.ilog2() as u8));
            }
        }
        let lanes_own = || linear.offsets().map(|offsets| Linear::by_lane(offsets.iter().copied()));
        let offsets = match (computed, lanes_own()) {
            (None, _) if linear.offsets().is_none_or(is_small) => Offsets::Known(linear.clone()),
            (Some((regs, size)), None) => Offsets::Computed(regs, size),
            (computed, own) => {
                let size = computed.as_ref().map_or(8, |&(_, size)| size);
                let mut regs = self.linear_vector(&own.unwrap_or_default(), size);
                for (reg, more) in regs.iter_mut().zip(computed.into_iter().flat_map(|(regs, _)| regs)) {
                    *reg = self.commutative(by_size(self.codes.add, size), *reg, more);
                }
                Offsets::Computed(regs, size)
            }
        };
        let origin = self.address(self.buffers[&buffer], &linear, dtype.size());
        Elements { buffer, dtype, origin, offsets }
    }

    /// `index` as a sum of what is linear and of a vector, which is often invariant where the whole is not.
    fn split_index(&mut self, mut index: Id) -> (Linear, Option<(Regs, usize)>) {
        if let Some(linear) = self.linear(index) {
            return (linear, None);
        }
        let size = self.graph.dtype(index).size();
        let mut uniform = Linear::default();
        for _ in 0..MOST_ADDENDS {
            let Some([a, b]) = self.look_through(index, ir::Op::Add).filter(|_| size == 8 || self.is_exact(index))
            else {
                break;
            };
            let (addend, rest) = if self.is_uniform(a) { (a, b) } else { (b, a) };
            let Some(addend) = self.linear(addend).filter(Linear::is_uniform) else { break };
            (uniform, index) = (uniform.plus(&addend), rest);
        }
        // A gather takes twice as many offsets of 32 bits.
        while let Some([source]) = self.look_through(index, ir::Op::Cast)
            && self.graph.dtype(source).is_int()
            && [DType::I32, self.graph.dtype(index)].iter().all(|&dtype| self.graph.bounds(source).fits(dtype))
            && self.graph.dtype(source).size() <= self.graph.dtype(index).size()
            && self.graph.bounds(source).magnitude() < 1 << 20
        {
            index = source;
        }
        (uniform, Some((self.vector(index), element_size(self.graph.dtype(index)))))
    }

    /// Runs `access` for the active lanes in which `when` holds. A tail gets a mask only when it is short, out of line.
    fn guarded(&mut self, dtype: DType, when: Conjunction, access: impl Fn(&mut Self, Option<&Mask>) -> Regs) -> Regs {
        let size = element_size(dtype);
        let mask = self.active_where(&when.others, size);
        self.only_if(when.uniform, |this| {
            let short = |this: &mut Self| {
                let mask = this.active_where(&[&when.others[..], &when.edge_nodes].concat(), size);
                access(this, mask.as_ref())
            };
            this.either(when.edges, |this| access(this, mask.as_ref()), short)
        })
    }

    /// What `run` gives if all `tests` hold, and otherwise zeros.
    pub(super) fn only_if(&mut self, tests: Vec<Test>, run: impl FnOnce(&mut Self) -> Regs) -> Regs {
        if tests.is_empty() {
            return run(self);
        }
        self.out.begin_if(tests);
        let values = run(self);
        let results = self.out.begin_else(&values);
        let zeros = self.zeros_like(&values);
        self.out.end_if(&results, &zeros);
        results
    }

    pub(super) fn stored_lanes(&mut self, value: Id) -> Regs {
        if self.graph.dtype(value) != DType::Bool {
            return self.vector(value);
        }
        let mask = self.mask(value, 4);
        self.ones_where(&mask, DType::I32)
    }
}

impl Elements {
    pub fn at(&self, offset: i64) -> Address {
        self.origin.offset(offset as i32 * self.dtype.size() as i32)
    }

    /// Where to put an element in a lane of zeros: a signed one goes to the top, to be shifted down.
    pub fn first_byte(&self) -> usize {
        if self.dtype.is_signed() { element_size(self.dtype) - self.dtype.size() } else { 0 }
    }

    pub fn known_offsets(&self) -> Option<&[i64]> {
        match &self.offsets {
            Offsets::Known(index) => index.offsets(),
            Offsets::Computed(..) => None,
        }
    }
}
