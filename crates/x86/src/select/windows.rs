//! Loads and stores whose lanes lie at known distances from each other. None touches a byte before its lowest active
//! element or after its highest, and no store writes between them.

use iced_x86::Code;
use miniptx_ir::DType;
use smallvec::SmallVec;

use super::arithmetic::Shift;
use super::convert::narrowing_store;
use super::mask::Mask;
use super::memory::Elements;
use super::{Selector, element_size};
use crate::frame;
use crate::isa::Isa;
use crate::mir::Operand::{In, Memory, Out};
use crate::mir::{Address, Condition, Op, Reg, Regs, Test, View};

/// Lanes that are spread over more vectors of memory than this, for each of their own, are accessed one by one.
const MOST_WINDOWS: usize = 4;

impl Selector<'_> {
    fn has_masked_moves(&self, dtype: DType) -> bool {
        self.isa == Isa::Avx512 || dtype.size() >= 4
    }

    pub(super) fn load_lanes(&mut self, elements: &Elements, mask: Option<&Mask>) -> Regs {
        let (dtype, size) = (elements.dtype, element_size(elements.dtype));
        let per_part = self.isa.vector_bytes() / size;
        let offsets = elements.known_offsets();
        if let Some(offsets) = offsets.filter(|offsets| offsets.chunks(per_part).all(are_neighbours))
            && (mask.is_none() || self.has_masked_moves(dtype))
        {
            let part =
                |part: usize| self.load_window(elements, offsets[part * per_part], mask.map(|mask| mask.regs[part]));
            return (0..offsets.len() / per_part).map(part).collect();
        }
        let offsets = offsets.filter(|_| mask.is_none());
        let whole_bytes = offsets.filter(|_| dtype.size() < size).and_then(|offsets| {
            self.load_spaced(elements, offsets).or_else(|| self.load_and_pick_bytes(elements, offsets))
        });
        whole_bytes.or_else(|| self.load_and_permute(elements, offsets?)).unwrap_or_else(|| self.gather(elements, mask))
    }

    /// Loads vectors of neighbouring elements, and takes each lane from one of them.
    fn load_and_permute(&mut self, elements: &Elements, offsets: &[i64]) -> Option<Regs> {
        let size = element_size(elements.dtype);
        let per_part = self.isa.vector_bytes() / size;
        let part = |cover: Cover| {
            let loaded: Regs = cover.starts.iter().map(|&start| self.load_window(elements, start, None)).collect();
            self.permute(size, |element| Some((loaded[cover.places[element].0], cover.places[element].1)))
        };
        Some(Cover::of_each(offsets, per_part, per_part)?.into_iter().map(part).collect())
    }

    /// For narrow elements 2 or 4 bytes apart: loads each with the gap after it, or past the first vector with the gap
    /// before it, and cuts that off.
    fn load_spaced(&mut self, elements: &Elements, offsets: &[i64]) -> Option<Regs> {
        let (size, step) = (elements.dtype.size() as i64, offsets[1] - offsets[0]);
        let code = match step * size {
            _ if step == 1 || offsets.len() == self.width => return None,
            _ if offsets.windows(2).any(|pair| pair[1] - pair[0] != step) => return None,
            2 => self.codes.extend[0][1],
            4 => self.codes.load,
            _ => return None,
        };
        let (width, integer) = (self.width, DType::int(size as usize, elements.dtype.is_signed()));
        let part = |(part, &first): (usize, &i64)| {
            let gap = if part == 0 { 0 } else { step - 1 };
            let spaced = self.out.pinned(Op::new(code, [Out(self.full), Memory]).at(elements.at(first - gap)));
            let element = match gap {
                0 => spaced,
                _ => self.shift_by(Shift::LogicalRight, 4, spaced, (8 * gap * size) as u8),
            };
            let is_cut = gap > 0 && integer.is_unsigned();
            if is_cut { element } else { self.wrap_lanes(SmallVec::from([element]), integer)[0] }
        };
        Some(offsets.iter().step_by(width).enumerate().map(part).collect())
    }

    /// For narrow elements: loads whole vectors of bytes, and gives each lane first the 32 bits that hold its element.
    fn load_and_pick_bytes(&mut self, elements: &Elements, offsets: &[i64]) -> Option<Regs> {
        let (size, first_byte) = (elements.dtype.size(), elements.first_byte());
        let covers = Cover::of_each(offsets, self.width, self.isa.vector_bytes() / size)?;
        let part = |cover: Cover| {
            let load = |&start: &i64| self.load_vectors(elements.at(start), 1)[0];
            let loaded: Regs = cover.starts.iter().map(load).collect();
            let words = self.permute(4, |lane| Some((loaded[cover.places[lane].0], cover.places[lane].1 * size / 4)));
            let picks = self.constant_vector(1, |byte| match (byte % 4).checked_sub(first_byte) {
                Some(own) if own < size => (byte % 16 / 4 * 4 + cover.places[byte / 4].1 * size % 4 + own) as i64,
                _ => -1,
            });
            let picked = self.binary(self.codes.shuffle_bytes, words, picks);
            self.settle(elements, picked)
        };
        Some(covers.into_iter().map(part).collect())
    }

    /// The values of elements that were put at [`Elements::first_byte`] of their lanes.
    pub(super) fn settle(&mut self, elements: &Elements, x: Reg) -> Reg {
        match elements.first_byte() {
            0 => x,
            bytes => self.shift_by(Shift::ArithmeticRight, 4, x, 8 * bytes as u8),
        }
    }

    pub(super) fn store_lanes(&mut self, elements: &Elements, regs: &[Reg], mask: Option<&Mask>) {
        let (dtype, size) = (elements.dtype, element_size(elements.dtype));
        let per_part = self.isa.vector_bytes() / size;
        let Some(offsets) = elements.known_offsets() else { return self.scatter(elements, regs, mask) };
        let per_vector = size / dtype.size();
        if regs.len().is_multiple_of(per_vector) && mask.is_none() && are_neighbours(offsets) {
            let whole = |regs: &[Reg]| if let &[reg] = regs { reg } else { self.pack_whole(regs, dtype) };
            let vectors: Regs = regs.chunks(per_vector).map(whole).collect();
            return self.store_run(elements, elements.at(offsets[0]), &vectors);
        }
        if offsets.chunks(per_part).all(are_neighbours) && (mask.is_none() || self.has_masked_moves(dtype)) {
            for (part, &reg) in regs.iter().enumerate() {
                self.store_window(elements, offsets[part * per_part], reg, mask.map(|mask| mask.regs[part]));
            }
            return;
        }
        let starts = windows(offsets, per_part, i64::MAX);
        let lane_at = |offset: i64| offsets.iter().rposition(|&own| own == offset);
        let is_full = |&start: &i64| (start..).take(per_part).all(|offset| lane_at(offset).is_some());
        if mask.is_some()
            || starts.len() > MOST_WINDOWS * regs.len()
            || !(self.has_masked_moves(dtype) || starts.iter().all(is_full))
        {
            return self.scatter(elements, regs, mask);
        }
        for start in starts {
            let lanes: SmallVec<Option<usize>, 16> = (start..).take(per_part).map(lane_at).collect();
            let window =
                self.permute(size, |element| lanes[element].map(|lane| (regs[lane / per_part], lane % per_part)));
            let gaps = lanes.contains(&None).then(|| self.constant_mask_part(size, |element| lanes[element].is_some()));
            self.store_window(elements, start, window, gaps);
        }
    }

    /// Stores whole vectors. One test finds out both whether the launch streams and whether these are aligned for it.
    pub(super) fn store_run(&mut self, elements: &Elements, start: Address, regs: &[Reg]) {
        let fills_lines = elements.dtype.size() * self.lanes >= frame::CACHE_LINE;
        if !fills_lines || self.cached.contains(&elements.buffer) {
            return self.store_vectors(start, regs);
        }
        let address = self.lea(start);
        let test = Op::new(Code::Test_rm64_r64, [Memory, In(address, View::Qword)]);
        let start = Address { base: Some(address), ..Address::default() };
        self.out
            .begin_if(vec![Test { op: test.at(Address::frame(frame::STREAMING_MASK)), holds: Condition::NotEqual }]);
        self.store_vectors(start, regs);
        self.out.begin_else(&[]);
        self.store_vectors_with(self.codes.store_past_caches, start, regs);
        self.out.end_if(&[], &[]);
    }

    /// One vector of neighbouring elements. Those that `mask` leaves out are zeros.
    fn load_window(&mut self, elements: &Elements, start: i64, mask: Option<Reg>) -> Reg {
        let (size, full) = (elements.dtype.size(), self.full);
        let code = match (size, mask) {
            (1 | 2, _) => self.codes.extend[usize::from(elements.dtype.is_signed())][size - 1],
            (8, Some(_)) => Code::EVEX_Vmovupd_zmm_k1z_zmmm512,
            _ => self.codes.load,
        };
        let op = match (mask, self.isa) {
            (None, _) => Op::new(code, [Out(full), Memory]),
            (Some(mask), Isa::Avx512) => Op::new(code, [Out(full), Memory]).zeroing(mask),
            (Some(mask), Isa::Avx2) => Op::new(Code::VEX_Vmaskmovps_ymm_ymm_m256, [Out(full), In(mask, full), Memory]),
        };
        self.out.pinned(op.at(elements.at(start)))
    }

    fn store_window(&mut self, elements: &Elements, start: i64, value: Reg, mask: Option<Reg>) {
        let (size, full) = (elements.dtype.size(), self.full);
        let whole = |code| Op::new(code, [Memory, In(value, full)]);
        let op = match (self.isa, size, mask) {
            (Isa::Avx2, 1, _) => Op::new(self.codes.store_first[1], [Memory, In(self.pack(value, size), View::Xmm)]),
            (Isa::Avx2, 2, _) => {
                Op::new(Code::VEX_Vmovups_xmmm128_xmm, [Memory, In(self.pack(value, size), View::Xmm)])
            }
            (Isa::Avx2, _, Some(mask)) => {
                Op::new(Code::VEX_Vmaskmovps_m256_ymm_ymm, [Memory, In(mask, full), In(value, full)])
            }
            (Isa::Avx512, 1 | 2, _) => Op { mask, ..whole(narrowing_store(size)) },
            (Isa::Avx512, 8, Some(_)) => Op { mask, ..whole(Code::EVEX_Vmovupd_zmmm512_k1z_zmm) },
            _ => Op { mask, ..whole(self.codes.store) },
        };
        self.out.effect(op.at(elements.at(start)));
    }
}

/// The runs of neighbouring elements that hold one vector's lanes.
struct Cover {
    starts: Vec<i64>,
    /// For each lane: which run, and where in it.
    places: Vec<(usize, usize)>,
}

impl Cover {
    /// Covers each `per_part` of `offsets` with a few runs of `length`, none of which reaches past the ends of them all.
    fn of_each(offsets: &[i64], per_part: usize, length: usize) -> Option<Vec<Cover>> {
        let (&least, &greatest) = (offsets.iter().min()?, offsets.iter().max()?);
        let last_start = Some(greatest + 1 - length as i64).filter(|&start| start >= least)?;
        let cover = |offsets: &[i64]| {
            let starts = Some(windows(offsets, length, last_start)).filter(|starts| starts.len() <= MOST_WINDOWS)?;
            let place = |&offset: &i64| {
                let run = starts.partition_point(|&start| start + length as i64 <= offset);
                (run, (offset - starts[run]) as usize)
            };
            Some(Cover { places: offsets.iter().map(place).collect(), starts })
        };
        offsets.chunks(per_part).map(cover).collect()
    }
}

pub fn are_neighbours(offsets: &[i64]) -> bool {
    offsets.windows(2).all(|pair| pair[1] == pair[0] + 1)
}

/// The starts, none after `last_start`, of runs of `length` elements that cover `offsets`. Runs follow on where they
/// can, which puts a stride's elements in different places of each.
fn windows(offsets: &[i64], length: usize, last_start: i64) -> Vec<i64> {
    let mut sorted = offsets.to_vec();
    sorted.sort_unstable();
    let mut starts: Vec<i64> = Vec::new();
    for offset in sorted {
        match starts.last().map(|&start| start + length as i64) {
            Some(next) if offset < next => {}
            Some(next) if offset < next + length as i64 / 2 => starts.push(next.min(last_start)),
            _ => starts.push(offset.min(last_start)),
        }
    }
    starts
}
