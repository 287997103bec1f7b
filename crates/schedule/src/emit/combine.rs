//! Joining two parts of a reduction, on one lane or across lanes.

use miniptx_ir::{BufferId, DType, Effects, Graph, Id, Ids, Op, Reduction, Storage};

use crate::scheduler::Scheduler;
use crate::substitute::Image;

/// The reduction of some of the terms.
#[derive(Clone, Copy, Debug)]
pub struct Partial {
    pub value: Id,
    /// For `ArgMin` and `ArgMax`: which term the value is, as a machine integer.
    pub position: Option<Id>,
}

impl Partial {
    /// Term number `position`.
    pub fn term(reduction: Reduction, value: Id, position: Id) -> Partial {
        Partial { value, position: matches!(reduction, Reduction::ArgMin | Reduction::ArgMax).then_some(position) }
    }

    pub fn identity(graph: &mut Graph, reduction: Reduction, dtype: DType, position_type: DType) -> Partial {
        Partial::term(reduction, graph.constant(reduction.identity(dtype)), graph.int(position_type, 0))
    }

    pub fn result(self, graph: &mut Graph) -> Id {
        self.position.map_or(self.value, |position| graph.cast(position, DType::Index))
    }

    pub fn parts(self) -> impl Iterator<Item = Id> {
        [self.value].into_iter().chain(self.position)
    }

    pub fn map(self, mut change: impl FnMut(Id) -> Id) -> Partial {
        Partial { value: change(self.value), position: self.position.map(change) }
    }

    pub fn select(graph: &mut Graph, condition: Id, chosen: Partial, otherwise: Partial) -> Partial {
        let value = graph.select(condition, chosen.value, otherwise.value);
        Partial { value, position: chosen.position.zip(otherwise.position).map(|(a, b)| graph.select(condition, a, b)) }
    }
}

/// A [`Partial`] that other lanes of the group have too, in shared memory.
pub struct SharedPart {
    own: Partial,
    buffers: Vec<BufferId>,
}

impl SharedPart {
    /// What was put in `slot`.
    pub fn read(&self, scheduler: &mut Scheduler, slot: Id, effects: &mut Effects) -> Partial {
        let (slot, mut buffers) = (scheduler.simplest(slot), self.buffers.iter());
        self.own.map(|own| {
            let (stored, dtype) = (scheduler.stored_type(own), scheduler.dtype(own));
            let value = effects.load(scheduler, *buffers.next().expect("one for each"), stored, Graph::TRUE, &[slot]);
            scheduler.cast(value, dtype)
        })
    }
}

impl Scheduler<'_> {
    /// Puts each of `parts` in `slot` of arrays that have this many `slots`, `when` that holds, and waits for the group.
    pub fn share(
        &mut self,
        parts: &[Partial],
        slots: i64,
        slot: Id,
        when: Id,
        effects: &mut Effects,
    ) -> Vec<SharedPart> {
        parts.iter().flat_map(|part| part.parts()).for_each(|value| _ = effects.pin(value));
        let mut put = |value| {
            let dtype = self.stored_type(value);
            let (buffer, value) = (self.local_buffer("parts", dtype, slots, Storage::Shared), self.cast(value, dtype));
            effects.store(self, buffer, when, value, &[slot]);
            buffer
        };
        let shared =
            parts.iter().map(|&own| SharedPart { own, buffers: own.parts().map(&mut put).collect() }).collect();
        effects.barrier(self);
        shared
    }

    /// Joins two parts, of which `earlier` has the lower terms.
    pub fn combine(&mut self, reduction: Reduction, earlier: Partial, later: Partial) -> Partial {
        let is_bool = self.dtype(earlier.value) == DType::Bool;
        let op = match reduction {
            Reduction::Sum | Reduction::LeftSum | Reduction::Dot => Op::Add,
            Reduction::Product | Reduction::LeftProduct => Op::Mul,
            Reduction::Min if is_bool => Op::And,
            Reduction::Max if is_bool => Op::Or,
            Reduction::Min => Op::Min,
            Reduction::Max => Op::Max,
            Reduction::ArgMin | Reduction::ArgMax => {
                let stays = self.holds_against(reduction, earlier.value, later.value);
                return Partial::select(self, stays, earlier, later);
            }
        };
        // Neighbours that exist together are masked once.
        let identity = reduction.identity(self.dtype(earlier.value));
        let identity = self.constant(identity);
        let value = match [earlier, later].map(|part| self.matches(part.value, Op::Select)) {
            [Some([exists, a, rest]), Some([also, b, other])] if exists == also && [rest, other] == [identity; 2] => {
                let joined = self.binary(op, a, b);
                self.select(exists, joined, identity)
            }
            _ => self.binary(op, earlier.value, later.value),
        };
        Partial { value, position: None }
    }

    /// Joins two parts whose terms may be interleaved.
    pub fn combine_unordered(&mut self, reduction: Reduction, a: Partial, b: Partial) -> Partial {
        let Some((at_a, at_b)) = a.position.zip(b.position) else { return self.combine(reduction, a, b) };
        let a_is_first = self.lt(at_a, at_b);
        let (earlier, later) = (Partial::select(self, a_is_first, a, b), Partial::select(self, a_is_first, b, a));
        self.combine(reduction, earlier, later)
    }

    /// Whether the `best` so far is still that after a `later` term. The first NaN is never beaten.
    fn holds_against(&mut self, reduction: Reduction, best: Id, later: Id) -> Id {
        let is_as_good = if reduction == Reduction::ArgMin { self.le(best, later) } else { self.le(later, best) };
        if !self.dtype(best).is_float() {
            return is_as_good;
        }
        let is_nan = self.ne(best, best);
        self.or(is_as_good, is_nan)
    }

    /// Joins one or more consecutive parts by pairing neighbours.
    pub fn combine_pairwise(&mut self, reduction: Reduction, parts: &[Partial]) -> Partial {
        let mut level = parts.to_vec();
        while level.len() > 1 {
            let join = |pair: &[Partial]| if let [a, b] = *pair { self.combine(reduction, a, b) } else { pair[0] };
            level = level.chunks(2).map(join).collect();
        }
        level[0]
    }

    /// Joins the parts of `width` neighbouring lanes by pairing neighbours, and gives every lane the result. Part `u`
    /// of every lane comes before part `u + 1` of any; their number is a power of two.
    ///
    /// While a lane has several parts, it passes half of them to its neighbour and keeps the other half, so that `n`
    /// parts take about `n` shuffles in all rather than `n` at every level.
    pub fn combine_lanes(
        &mut self,
        reduction: Reduction,
        parts: &[Partial],
        lane: Id,
        width: i64,
        effects: &mut Effects,
    ) -> Partial {
        let mut parts = parts.to_vec();
        let mut exchange = |this: &mut Self, kept: Partial, passed: Partial, mask: i64| {
            let received = passed.map(|part| effects.shuffle(this, part, mask as u32));
            this.combine_unordered(reduction, kept, received)
        };
        let mut spread_masks = Vec::new();
        for mask in (0..width.ilog2()).map(|bit| 1 << bit) {
            if let [only] = parts[..] {
                parts[0] = exchange(self, only, only, mask);
                continue;
            }
            let bit = self.with_int(Op::And, lane, mask);
            let is_low = self.with_int(Op::Eq, bit, 0);
            let trade = |pair: &[Partial]| {
                let kept = Partial::select(self, is_low, pair[0], pair[1]);
                let passed = Partial::select(self, is_low, pair[1], pair[0]);
                exchange(self, kept, passed, mask)
            };
            parts = parts.chunks(2).map(trade).collect();
            spread_masks.push(mask);
        }
        // The lowest bits of a part's number have moved into the lane's number.
        for mask in spread_masks {
            parts = parts.into_iter().map(|part| exchange(self, part, part, mask)).collect();
        }
        self.combine_pairwise(reduction, &parts)
    }

    /// The reduction of `length` terms, written out.
    pub fn unrolled_fold(&mut self, reduction: Reduction, axis: u8, length: i64, operands: &[Id]) -> Id {
        let dtype = self.dtype(operands[0]);
        let mut total = Partial::identity(self, reduction, dtype, DType::I32);
        let mut terms = Vec::new();
        for number in 0..length {
            let (position, mut term) = (self.index(number), Ids::from(operands));
            self.substitute_all(&mut term, &[(axis, Image::Position(position))], 0);
            terms.push(Partial::term(reduction, term[0], self.cast(position, DType::I32)));
            total = match term[..] {
                [a, b] => Partial { value: self.fma(a, b, total.value), position: None },
                _ if number == 0 => terms[0],
                _ => self.combine(reduction, total, terms[terms.len() - 1]),
            };
        }
        match reduction {
            Reduction::Sum | Reduction::Dot | Reduction::LeftSum if length == 0 => self.int(dtype, 0),
            _ if length > 0 && self.is_tree(reduction, dtype) => self.combine_pairwise(reduction, &terms).value,
            _ => total.result(self),
        }
    }
}
