//! Loads and stores whose lanes may be anywhere.

use iced_x86::Code;
use miniptx_ir::DType;
use smallvec::SmallVec;

use super::linear::Linear;
use super::mask::Mask;
use super::memory::{Elements, Offsets};
use super::scalar::with_constant;
use super::{MAX_LANES, Selector, by_size, element_size};
use crate::isa::Isa;
use crate::mir::Operand::{Any, Imm8, In, Memory, Out, Tied};
use crate::mir::{Address, Condition, Op, Reg, Regs, View};

/// The bytes of the staging area for each lane's offset, and again for its value.
const STAGED_BYTES: usize = 8 * MAX_LANES;

impl Selector<'_> {
    /// The lanes' offsets, and the size of each.
    fn offset_vectors(&mut self, elements: &Elements) -> (Regs, usize) {
        match &elements.offsets {
            Offsets::Computed(regs, size) => (regs.clone(), *size),
            Offsets::Known(index) => {
                let own = index.offsets().map(|offsets| Linear::by_lane(offsets.iter().copied()));
                (self.linear_vector(&own.unwrap_or_default(), 4), 4)
            }
        }
    }

    pub(super) fn gather(&mut self, elements: &Elements, mask: Option<&Mask>) -> Regs {
        let (dtype, size) = (elements.dtype, elements.dtype.size());
        match (&elements.offsets, mask) {
            (_, None) if let Some(offsets) = elements.known_offsets() => {
                return self.insert_each(elements, |_, lane| elements.at(offsets[lane]));
            }
            // There is no gather for narrow elements, and AVX2's fills only half a vector from wider offsets.
            (&Offsets::Computed(ref offsets, offset_size), None)
                if size < 4 || self.isa == Isa::Avx2 && offset_size > size =>
            {
                let (origin, staged) = (self.without_index(elements.origin), self.staging(0));
                self.store_vectors(staged, offsets);
                return self.insert_each(elements, |this, lane| {
                    let place = staged.offset((lane * offset_size) as i32);
                    origin.indexed(this.load_scalar(place, DType::int(offset_size, true)), View::Qword, size)
                });
            }
            _ => {}
        }
        if size < 4 {
            return self.gather_one_by_one(elements, mask);
        }
        let (offsets, offset_size) = self.offset_vectors(elements);
        let origin = self.without_index(elements.origin);
        let mask = mask.cloned().unwrap_or_else(|| self.constant_mask(size, |_| true));
        let (full, half, count) = (self.full, self.half(), self.width / 2);
        let code = by_size(by_size(self.codes.gather, offset_size), element_size(dtype));
        let gather = |this: &mut Self, result: View, (offsets, view): (Reg, View), mask: Reg| {
            // The instruction destroys its mask, and its result must be in a register apart from its other operands.
            let (zero, mask) = (this.splat_constant(4, 0), this.out.expendable(mask));
            let start = Tied(this.out.expendable(zero), result);
            let op = match this.isa {
                Isa::Avx2 => Op::new(code, [start, Memory, In(mask, result)]),
                Isa::Avx512 => Op::new(code, [start, Memory]).merging(mask),
            };
            this.out.pinned(op.at(origin.indexed(offsets, view, size)))
        };
        let part = |(part, &mask): (usize, &Reg)| match (offset_size, size) {
            (4, 8) => {
                let own = if part % 2 == 0 { offsets[part / 2] } else { self.upper_half(offsets[part / 2]) };
                gather(self, full, (own, half), mask)
            }
            (8, 4) => {
                let upper = match self.isa {
                    Isa::Avx2 => self.upper_half(mask),
                    Isa::Avx512 => self.resize_mask(&Mask { size: 4, regs: SmallVec::from([mask]) }, 8).regs[1],
                };
                let halves =
                    [(0, mask), (1, upper)].map(|(at, mask)| gather(self, half, (offsets[2 * part + at], full), mask));
                self.permute(4, |element| Some((halves[element / count], element % count)))
            }
            _ => gather(self, full, (offsets[part], full), mask),
        };
        mask.regs.iter().enumerate().map(part).collect()
    }

    /// Loads each lane from its own `address`. Most processors do this faster than they gather.
    fn insert_each(&mut self, elements: &Elements, address: impl Fn(&mut Self, usize) -> Address) -> Regs {
        let (dtype, size) = (elements.dtype, element_size(elements.dtype));
        let (code, first_byte) = (self.codes.insert[dtype.size().ilog2() as usize], elements.first_byte());
        let (parts, per_part, per_block) = (self.parts(size), self.isa.vector_bytes() / size, 16 / size);
        let part = |part: usize| {
            let block = |first_lane: usize| {
                (0..per_block).fold(self.splat_constant(4, 0), |block, element| {
                    let place = Imm8(((element * size + first_byte) / dtype.size()) as u8);
                    let op = Op::new(code, [Out(View::Xmm), In(block, View::Xmm), Memory, place]);
                    let address = address(self, first_lane + element);
                    self.out.pinned(op.at(address))
                })
            };
            let blocks: Regs = (part * per_part..).take(per_part).step_by(per_block).map(block).collect();
            let joined = self.permute(size, |element| Some((blocks[element / per_block], element % per_block)));
            self.settle(elements, joined)
        };
        (0..parts).map(part).collect()
    }

    /// Narrow elements under a mask. A gather would read past them.
    fn gather_one_by_one(&mut self, elements: &Elements, mask: Option<&Mask>) -> Regs {
        let staged = self.staging(1);
        if mask.is_some() {
            let zeros: Regs = SmallVec::from_elem(self.splat_constant(4, 0), self.parts(4));
            self.store_vectors(staged, &zeros);
        }
        self.for_each_lane(elements, mask, |this, lane, element| {
            let value = this.load_scalar(element, elements.dtype);
            this.store_scalar(staged.indexed(lane, View::Qword, 4), value, 4);
        });
        self.load_vectors(staged, self.parts(4))
    }

    /// Stores one lane after another, which is no slower than AVX-512's scatter.
    pub(super) fn scatter(&mut self, elements: &Elements, regs: &[Reg], mask: Option<&Mask>) {
        let (staged, size) = (self.staging(1), element_size(elements.dtype));
        self.store_vectors(staged, regs);
        self.for_each_lane(elements, mask, |this, lane, element| {
            let value = this.load_scalar(staged.indexed(lane, View::Qword, size), DType::int(size, false));
            this.store_scalar(element, value, elements.dtype.size());
        });
    }

    /// Loops over the lanes of `mask`, giving `visit` the number of each and the address of its element.
    fn for_each_lane(&mut self, elements: &Elements, mask: Option<&Mask>, visit: impl Fn(&mut Self, Reg, Address)) {
        let (offsets, offset_size) = self.offset_vectors(elements);
        let (origin, staged) = (self.without_index(elements.origin), self.staging(0));
        self.store_vectors(staged, &offsets);
        let mask = mask.map(|mask| self.resize_mask(mask, 4));
        let (lanes, width) = (self.lanes.min(64), self.width);
        for first_lane in (0..self.lanes).step_by(lanes) {
            let bits = match &mask {
                None => Linear::constant((u64::MAX >> (64 - lanes)) as i64),
                Some(mask) => (0..lanes).step_by(width).fold(Linear::default(), |bits, lane| {
                    let part = self.mask_bits(mask.regs[(first_lane + lane) / width]);
                    bits.plus(&Linear::register(part).scaled(1 << lane))
                }),
            };
            let bits = self.materialize(&bits);
            let left = self.out.begin_loop(&[bits]);
            self.out.break_unless(vec![with_constant(left[0], Condition::NotEqual, 0)], &[]);
            let of_left = |code| Op::new(code, [Out(View::Qword), Any(left[0], View::Qword)]);
            let lowest = self.pure(of_left(Code::Tzcnt_r64_rm64));
            let lane = self.materialize(&Linear::register(lowest).at_offset(first_lane as i64));
            let offset =
                self.load_scalar(staged.indexed(lane, View::Qword, offset_size), DType::int(offset_size, true));
            visit(self, lane, origin.indexed(offset, View::Qword, elements.dtype.size()));
            let rest = self.pure(of_left(Code::VEX_Blsr_r64_rm64));
            self.out.end_loop(&left, &[rest]);
        }
    }

    /// One of the two staging areas.
    pub(super) fn staging(&mut self, area: usize) -> Address {
        let start = *self.staging.get_or_insert_with(|| self.out.reserve(2 * STAGED_BYTES));
        Address::frame(start + (area * STAGED_BYTES) as u32)
    }

    pub(super) fn store_vectors(&mut self, start: Address, regs: &[Reg]) {
        self.store_vectors_with(self.codes.store, start, regs);
    }

    pub(super) fn store_vectors_with(&mut self, code: Code, start: Address, regs: &[Reg]) {
        for (offset, &reg) in (0..).step_by(self.isa.vector_bytes()).zip(regs) {
            self.out.effect(Op::new(code, [Memory, In(reg, self.full)]).at(start.offset(offset)));
        }
    }

    pub(super) fn load_vectors(&mut self, start: Address, count: usize) -> Regs {
        let load = Op::new(self.codes.load, [Out(self.full), Memory]);
        (0..)
            .step_by(self.isa.vector_bytes())
            .take(count)
            .map(|offset| self.out.pinned(load.at(start.offset(offset))))
            .collect()
    }
}
