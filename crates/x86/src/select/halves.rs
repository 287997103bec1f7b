//! A second form for `f16`s: each vector's elements side by side in half a register, as conversions take and give them.

use iced_x86::Code;

use super::Selector;
use super::mask::Mask;
use super::memory::Elements;
use crate::isa::Isa;
use crate::mir::Operand::{Any, Imm8, In, Memory, Out};
use crate::mir::{Address, Op, Reg, Regs};

impl Selector<'_> {
    pub(super) fn widen_halves(&mut self, lanes: Reg) -> Reg {
        let packed = self.packed_halves.get(&lanes).copied().unwrap_or_else(|| self.pack(lanes, 2));
        self.pure(Op::new(self.codes.f16_to_f32, [Out(self.full), Any(packed, self.half())]))
    }

    pub(super) fn round_to_halves(&mut self, x: Reg) -> Reg {
        let packed = self.pure(Op::new(self.codes.f32_to_f16, [Out(self.half()), In(x, self.full), Imm8(0)]));
        let lanes = self.pure(self.unpacking(packed));
        self.packed_halves.insert(lanes, packed);
        lanes
    }

    /// The halves at `start`. A tail takes them from the `lanes` that it has loaded under its mask.
    pub(super) fn load_halves(&mut self, start: Address, lanes: &[Reg], tail: Option<&Mask>) -> Regs {
        let (load, bytes) = (Op::new(self.half_moves()[0], [Out(self.half()), Memory]), 2 * self.width);
        let part = |(offset, &lanes): (i32, &Reg)| match tail {
            None => self.out.pinned(load.at(start.offset(offset))),
            Some(_) => self.pack(lanes, 2),
        };
        (0..).step_by(bytes).zip(lanes).map(part).collect()
    }

    /// Writes `halves` to `elements`, which are at `start`. A tail spreads them over lanes, to store under its mask.
    pub(super) fn store_halves(&mut self, elements: &Elements, start: Address, halves: &[Reg], tail: Option<&Mask>) {
        if tail.is_some() {
            // Pinned, so that the usual path does not compute them.
            let lanes: Regs = halves.iter().map(|&packed| self.out.pinned(self.unpacking(packed))).collect();
            return self.store_lanes(elements, &lanes, tail);
        }
        if let &[only] = halves {
            return self.out.effect(Op::new(self.half_moves()[1], [Memory, In(only, self.half())]).at(start));
        }
        let count = self.width / 2;
        let join = |pair: &[Reg]| self.permute(4, |element| Some((pair[element / count], element % count)));
        let vectors: Regs = halves.chunks(2).map(join).collect();
        self.store_run(elements, start, &vectors);
    }

    fn unpacking(&self, packed: Reg) -> Op {
        Op::new(self.codes.extend[0][1], [Out(self.full), Any(packed, self.half())])
    }

    /// The load and the store of half a vector.
    fn half_moves(&self) -> [Code; 2] {
        match self.isa {
            Isa::Avx2 => [Code::VEX_Vmovups_xmm_xmmm128, Code::VEX_Vmovups_xmmm128_xmm],
            Isa::Avx512 => [Code::EVEX_Vmovups_ymm_k1z_ymmm256, Code::EVEX_Vmovups_ymmm256_k1z_ymm],
        }
    }
}
