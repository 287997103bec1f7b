//! Merging one lane's accesses to neighbouring elements: on a GPU into accesses of up to 16 bytes, and on a CPU into
//! stores that fill whole vectors between them.

use miniptx_ir::{BufferId, DType, Effects, Id, Ids, Kind, Op, Storage};
use miniptx_opt::index::{Polynomial, Term};
use rustc_hash::FxHashMap;

use crate::emit::Write;
use crate::scheduler::Scheduler;

/// The widest access.
pub const VECTOR_BYTES: i64 = 16;

/// An access that might be merged with others.
#[derive(Clone, Copy)]
struct Candidate {
    buffer: BufferId,
    after: Id,
    when: Id,
    index: Id,
}

impl Scheduler<'_> {
    /// The aligned runs of two or more neighbours among `candidates`, as positions in that list.
    fn runs(&mut self, candidates: &[Candidate]) -> Vec<Vec<usize>> {
        // Accesses that differ only by a constant: their buffer, their base, and each one's offset and position.
        let mut families: Vec<(BufferId, Id, Vec<_>)> = Vec::new();
        let mut known = FxHashMap::default();
        for (position, &Candidate { buffer, after, when, index }) in candidates.iter().enumerate() {
            let (base, offset) = match self.matches(index, Op::Add).map(|[base, offset]| (base, self.as_int(offset))) {
                Some((base, Some(offset))) => (base, offset),
                _ => self.as_int(index).map_or((index, 0), |offset| (miniptx_ir::Graph::ZERO, offset)),
            };
            let family = *known.entry((buffer, after, when, base)).or_insert(families.len());
            if family == families.len() {
                families.push((buffer, base, Vec::new()));
            }
            families[family].2.push((offset as i64, position));
        }
        let mut runs = Vec::new();
        for (buffer, base, mut members) in families.into_iter().filter(|family| family.2.len() > 1) {
            let (bytes, storage) = (self.program[buffer].dtype.size() as i64, self.program[buffer].storage);
            if !self.is_native(buffer) || matches!(storage, Storage::Private | Storage::Faults) {
                continue;
            }
            members.sort_unstable();
            let base = self.algebra.polynomial(&mut self.program.graph, base);
            let mut rest = &members[..];
            while let Some(&(first, _)) = rest.first() {
                let is_there = |width: &i64| (0..*width).eq(rest.iter().take(*width as usize).map(|m| m.0 - first));
                let width = if self.is_tuned_for_gpu() {
                    let widths =
                        [16, 8, 4, 2].into_iter().filter(|width| width * bytes <= VECTOR_BYTES && first % width == 0);
                    widths
                        .filter(is_there)
                        .find(|&width| self.decide_aligned(&base, width) && self.is_aligned(buffer, width * bytes))
                } else {
                    self.step_between_lanes(&base).filter(|&step| step > 1).filter(is_there)
                };
                let (run, others) = rest.split_at(width.unwrap_or(1) as usize);
                runs.extend(width.map(|_| run.iter().map(|member| member.1).collect()));
                rest = others;
            }
        }
        runs
    }

    fn step_between_lanes(&self, offset: &Polynomial) -> Option<i64> {
        let is_lane = |term: &&Term| matches!(term.atoms[..], [atom] if self.op(atom).kind() == Kind::Lane);
        offset.terms().iter().find(is_lane).map(|term| term.factor)
    }

    /// Does `writes`, which are to different places.
    pub fn write_all(&mut self, writes: &[Write], effects: &mut Effects) {
        let after = effects.done(self);
        let candidate = |write: &Write| Candidate { buffer: write.buffer, after, when: write.when, index: write.index };
        let runs = if self.is_tuned() && writes.len() > 1 {
            self.runs(&writes.iter().map(candidate).collect::<Vec<_>>())
        } else {
            Vec::new()
        };
        let mut run_of = vec![None; writes.len()];
        runs.iter().for_each(|run| run.iter().for_each(|&member| run_of[member] = Some(run)));
        let (outer_span, mut last) = (self.span, after);
        for (position, (write, run)) in writes.iter().zip(run_of).enumerate() {
            self.span = self.span_of(write.origin);
            match run {
                None => last = self.store(write.buffer, last, write.when, write.value, &[write.index]),
                Some(run) if run[0] == position => {
                    let values: Ids = run.iter().map(|&member| writes[member].value).collect();
                    let tuple = self.intern(Op::Tuple, DType::Void, &values);
                    last =
                        self.node(Op::StoreVector(write.buffer), DType::Void, &[last, write.when, tuple, write.index]);
                }
                Some(_) => {}
            }
        }
        self.span = outer_span;
        *effects = Effects::after(last);
    }

    /// `effect` with its neighbouring loads merged.
    pub fn merge_loads(&mut self, effect: Id) -> Id {
        if !self.is_tuned_for_gpu() {
            return effect;
        }
        let order = self.post_order(&[effect], |id| self.contains(id, Kind::Load));
        let candidate = |&id: &Id| {
            let load = self.access(id).filter(|access| access.value.is_none())?;
            Some((id, Candidate { buffer: load.buffer, after: load.after, when: load.when, index: load.indices[0] }))
        };
        let (loads, candidates): (Vec<Id>, Vec<Candidate>) = order.iter().filter_map(candidate).unzip();
        let mut merged = FxHashMap::default();
        for run in self.runs(&candidates) {
            merged.extend(run.iter().zip(0..).map(|(&member, place)| (loads[member], (place, run.len() as u8))));
        }
        let mut root = [effect];
        if !merged.is_empty() {
            self.map_in_order(&mut root, &order, |this, id, sources| match (merged.get(&id), this.op(id)) {
                (Some(&(place, width)), Op::Load(buffer)) => {
                    let first = this.with_int(Op::Add, sources[2], -i64::from(place));
                    sources[2] = this.simplest(first);
                    let (vector, dtype) =
                        (this.node(Op::LoadVector(buffer, width), DType::Void, sources), this.dtype(id));
                    this.get(vector, place, dtype)
                }
                _ => this.rebuild(id, sources),
            });
        }
        root[0]
    }
}
