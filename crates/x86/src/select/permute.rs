//! Moving elements between lanes, in patterns that are known beforehand.

use iced_x86::Code;
use miniptx_ir::{self as ir, DType, Id};
use smallvec::SmallVec;

use super::linear::Linear;
use super::mask::Mask;
use super::value::Value;
use super::{Selector, element_size};
use crate::isa::Isa;
use crate::mir::Operand::{Any, In, Tied};
use crate::mir::{Op, Reg, Regs};

/// Where each 32-bit element of a vector comes from, unless it does not matter.
type Pattern = SmallVec<Option<(Reg, usize)>, 16>;

/// The 32-bit elements in a 128-bit block.
const BLOCK: usize = 4;

/// The one value that all of `items` have, `Some(None)` if there are none, or `None` if they differ.
fn agreed<T: PartialEq>(mut items: impl Iterator<Item = T>) -> Option<Option<T>> {
    let first = items.next();
    items.all(|item| Some(item) == first).then_some(first)
}

impl Selector<'_> {
    /// [`ir::Op::Shuffle`].
    pub(super) fn shuffle(&mut self, x: Id, distance: usize) -> Value {
        let dtype = self.graph.dtype(x);
        if self.is_uniform(x) {
            return self.value(x);
        }
        if let Some(known) = self.linear(x).filter(|linear| !linear.has_terms()) {
            return Value::Linear(Linear::by_lane((0..self.lanes).map(|lane| known.constant_in(lane ^ distance))));
        }
        if dtype == DType::Bool {
            let mask = self.mask(x, 4);
            let numbers = self.ones_where(&mask, DType::I32);
            let moved = self.rearrange(4, |lane| (&numbers, lane ^ distance));
            return Value::Mask(self.nonzero_lanes(&moved, DType::I32));
        }
        let regs = self.vector(x);
        Value::Vector(self.rearrange(element_size(dtype), |lane| (&regs, lane ^ distance)))
    }

    /// The lanes of one of two `sources` or of the other, taken from before any shuffle of theirs.
    pub(super) fn interleave(&mut self, sources: [Id; 2], takes_second: impl Fn(usize) -> bool) -> Regs {
        let size = element_size(self.graph.dtype(sources[0]));
        let sources = sources.map(|id| match self.graph.op(id) {
            ir::Op::Shuffle(distance) => (self.vector(self.graph.sources(id)[1]), distance as usize),
            _ => (self.vector(id), 0),
        });
        self.rearrange(size, |lane| {
            let (regs, distance) = &sources[usize::from(takes_second(lane))];
            (regs, lane ^ distance)
        })
    }

    /// The value whose each lane is a lane of another.
    fn rearrange<'r>(&mut self, size: usize, source: impl Fn(usize) -> (&'r Regs, usize)) -> Regs {
        let (parts, per_part) = (self.parts(size), self.isa.vector_bytes() / size);
        let part = |part: usize| {
            self.permute(size, |element| {
                let (regs, lane) = source(part * per_part + element);
                Some((regs[lane / per_part], lane % per_part))
            })
        };
        (0..parts).map(part).collect()
    }

    /// The vector whose each element, of `size` bytes, is the given element of the given register.
    pub(super) fn permute(&mut self, size: usize, source: impl Fn(usize) -> Option<(Reg, usize)>) -> Reg {
        let words = size / 4;
        let word = |word: usize| source(word / words).map(|(reg, element)| (reg, element * words + word % words));
        self.permute_words(&(0..self.width).map(word).collect())
    }

    fn permute_words(&mut self, pattern: &Pattern) -> Reg {
        let mut sources = Regs::new();
        for &(reg, _) in pattern.iter().flatten() {
            if !sources.contains(&reg) {
                sources.push(reg);
            }
        }
        if wanted(pattern).all(|(to, _, from)| to == from) {
            return self.blend_in_place(pattern, &sources);
        }
        if let Some(result) = self.shuffle_within_blocks(pattern).or_else(|| self.shuffle_blocks(pattern)) {
            return result;
        }
        match (self.isa, &sources[..]) {
            (_, &[only]) => {
                let indices = self.constant_vector(4, |to| pattern[to].map_or(0, |(_, from)| from as i64));
                self.binary(self.codes.permute, indices, only)
            }
            (Isa::Avx512, _) => self.permute_in_pairs(pattern, &sources),
            (Isa::Avx2, _) => self.merge_then_permute(pattern, &sources),
        }
    }

    /// For a pattern in which no element moves.
    fn blend_in_place(&mut self, pattern: &Pattern, sources: &[Reg]) -> Reg {
        sources[1..].iter().fold(sources[0], |result, &source| {
            let is_taken = |element: usize| pattern[element].is_some_and(|(reg, _)| reg == source);
            if self.isa == Isa::Avx2 {
                let taken = (0..8).fold(0, |bits, element| bits | u8::from(is_taken(element)) << element);
                return self.binary_with(Code::VEX_Vpblendd_ymm_ymm_ymmm256_imm8, result, source, taken);
            }
            let mask = Mask { size: 4, regs: [self.constant_mask_part(4, is_taken)].into_iter().collect() };
            self.blend(&mask, &[source], &[result])[0]
        })
    }

    /// For a pattern that is the same in each block, with two elements from one register and then two from one.
    fn shuffle_within_blocks(&mut self, pattern: &Pattern) -> Option<Reg> {
        if wanted(pattern).any(|(to, _, from)| to / BLOCK != from / BLOCK) {
            return None;
        }
        self.pick_four(self.codes.shuffle, wanted(pattern).map(|(to, reg, from)| (to % BLOCK, reg, from % BLOCK)))
    }

    /// For a pattern that moves whole blocks.
    fn shuffle_blocks(&mut self, pattern: &Pattern) -> Option<Reg> {
        if wanted(pattern).any(|(to, _, from)| to % BLOCK != from % BLOCK) {
            return None;
        }
        let blocks = wanted(pattern).map(|(to, reg, from)| (to / BLOCK, reg, from / BLOCK));
        if self.isa == Isa::Avx512 {
            return self.pick_four(self.codes.shuffle_blocks, blocks);
        }
        let source = |block| agreed(blocks.clone().filter(|&(to, ..)| to == block).map(|(_, reg, from)| (reg, from)));
        let (low, high) = (source(0)?, source(1)?);
        let ((a, from_a), (b, from_b)) = (low.or(high)?, high.or(low)?);
        Some(self.binary_with(self.codes.shuffle_blocks, a, b, (from_a | (2 + from_b) << 4) as u8))
    }

    /// Uses `code`, which fills two of four places from its first operand and two from its second, if it can.
    fn pick_four(&mut self, code: Code, picks: impl Iterator<Item = (usize, Reg, usize)> + Clone) -> Option<Reg> {
        let source = |half| agreed(picks.clone().filter(|&(to, ..)| to / 2 == half).map(|(_, reg, _)| reg));
        let (first, second) = (source(0)?, source(1)?);
        let mut control = 0;
        for place in 0..4 {
            let from = agreed(picks.clone().filter(|&(to, ..)| to == place).map(|(.., from)| from))?;
            control |= from.unwrap_or(0) << (2 * place);
        }
        Some(self.binary_with(code, first.or(second)?, second.or(first)?, control as u8))
    }

    /// AVX-512 permutes two registers at once, so each further source costs one instruction.
    fn permute_in_pairs(&mut self, pattern: &Pattern, sources: &[Reg]) -> Reg {
        let (full, width) = (self.full, self.width);
        sources[1..].iter().fold(sources[0], |result, &source| {
            let indices = self.constant_vector(4, |to| match pattern[to] {
                Some((reg, from)) if reg == source => width + from,
                Some((reg, from)) if reg == result => from,
                _ => to,
            } as i64);
            let operands = [Tied(result, full), In(indices, full), Any(source, full)];
            self.pure(Op::new(Code::EVEX_Vpermt2d_zmm_k1z_zmm_zmmm512b32, operands))
        })
    }

    /// AVX2 crosses blocks slowly and only within one register, so it is best to get the elements into one first.
    fn merge_then_permute(&mut self, pattern: &Pattern, sources: &[Reg]) -> Reg {
        let unmoved = |_: Reg, from: usize| from;
        let every_other =
            |reg: Reg, from: usize| from / BLOCK * BLOCK + usize::from(reg != sources[0]) * 2 + from % BLOCK / 2;
        let pair_by_pair = |reg: Reg, from: usize| from / BLOCK * BLOCK + usize::from(reg != sources[0]) * 2 + from % 2;
        for place in [&unmoved as &dyn Fn(Reg, usize) -> usize, &every_other, &pair_by_pair] {
            let mut merged: Pattern = SmallVec::from_elem(None, self.width);
            let fits = wanted(pattern)
                .all(|(_, reg, from)| *merged[place(reg, from)].get_or_insert((reg, from)) == (reg, from));
            let merged = match wanted(&merged).all(|(to, _, from)| to == from) {
                _ if !fits => None,
                true => Some(self.blend_in_place(&merged, sources)),
                false => self.shuffle_within_blocks(&merged),
            };
            if let Some(merged) = merged {
                return self.permute_words(
                    &pattern.iter().map(|from| from.map(|(reg, from)| (merged, place(reg, from)))).collect(),
                );
            }
        }
        let mut moved = pattern.clone();
        for &source in sources {
            let own: Pattern = pattern.iter().map(|from| from.filter(|&(reg, _)| reg == source)).collect();
            let reg = self.permute_words(&own);
            wanted(&own).for_each(|(to, ..)| moved[to] = Some((reg, to)));
        }
        self.permute_words(&moved)
    }
}

/// The elements that matter: where each goes, and its register and position.
fn wanted(pattern: &Pattern) -> impl Iterator<Item = (usize, Reg, usize)> + Clone {
    pattern.iter().enumerate().filter_map(|(to, from)| from.map(|(reg, from)| (to, reg, from)))
}
