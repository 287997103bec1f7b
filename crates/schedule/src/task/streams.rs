//! How a task's accesses move through memory.

use miniptx_ir::{BufferId, Id, Kind, Kinds, Op, Storage};
use miniptx_opt::index::Polynomial;

use crate::scheduler::Scheduler;

/// One load or store, over all positions.
#[derive(Clone, Debug)]
pub struct Stream {
    pub node: Id,
    pub buffer: BufferId,
    /// Of one element.
    pub bytes: i64,
    pub is_store: bool,
    pub offset: Polynomial,
}

/// How far a stream moves for each step along an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Still,
    /// This many elements, at most [`Step::NEAR`], so that neighbours share cache lines.
    Near(i64),
    Far,
}

impl Step {
    pub const NEAR: i64 = 16;

    pub fn is_near(self) -> bool {
        matches!(self, Step::Near(_))
    }
}

impl Scheduler<'_> {
    /// The accesses beneath `roots` that move along some axis.
    pub fn streams(&mut self, roots: &[Id]) -> Vec<Stream> {
        let accesses = Kinds::of(&[Kind::Load, Kind::Store]);
        let mut streams = Vec::new();
        for node in self.post_order(roots, |id| self.kinds(id).meets(accesses)) {
            let Some(access) = self.access(node) else { continue };
            let (buffer, index, is_store) = (access.buffer, access.indices[0], access.value.is_some());
            let bytes = self.dtype(access.value.unwrap_or(node)).size() as i64;
            if !self.free_axes(index).is_empty() && self.program[buffer].storage != Storage::Faults {
                let offset = self.algebra.polynomial(&mut self.program.graph, index);
                streams.push(Stream { node, buffer, bytes, is_store, offset });
            }
        }
        streams
    }

    /// The coefficient of `axis` in `offset`, and whether that is all there is to how it depends on it. A clamped or
    /// wrapped axis counts as the axis itself, which it is nearly everywhere.
    pub fn coefficient(&self, offset: &Polynomial, axis: u8) -> (Polynomial, bool) {
        let (mut sum, mut is_linear) = (Polynomial::default(), true);
        for (variables, coefficient) in offset.by_variable(self) {
            if variables.iter().any(|&variable| self.free_axes(variable).has(axis)) {
                is_linear &= matches!(variables[..], [variable] if self.op(variable) == Op::Axis(axis));
                sum = &sum + &coefficient;
            }
        }
        (sum, is_linear)
    }

    /// Whether data decides where `stream` goes along `axis`.
    fn is_looked_up(&self, stream: &Stream, axis: u8) -> bool {
        let mut atoms = stream.offset.terms().iter().flat_map(|term| &term.atoms);
        atoms.any(|&atom| self.free_axes(atom).has(axis) && self.contains(atom, Kind::Load))
    }

    pub fn step(&self, stream: &Stream, axis: u8) -> Step {
        match self.coefficient(&stream.offset, axis).0.as_constant() {
            _ if self.is_looked_up(stream, axis) => Step::Far,
            Some(0) => Step::Still,
            Some(elements) if elements.abs() <= Step::NEAR => Step::Near(elements),
            _ => Step::Far,
        }
    }

    /// Whether `stream` has its neighbours along `axis`, while lanes along axis 0 would be far apart in it.
    pub fn lies_across(&self, stream: &Stream, axis: u8) -> bool {
        !stream.is_store && self.step(stream, 0) == Step::Far && self.step(stream, axis).is_near()
    }

    /// The positions in `axes` from the outermost in memory to the innermost. An axis moves outward only past axes
    /// that every stream of `roots` which has both takes shorter steps along.
    pub fn memory_order(&mut self, roots: &[Id], axes: &[u8]) -> Vec<usize> {
        let mut order = Vec::from_iter(0..axes.len());
        if axes.len() < 2 {
            return order;
        }
        let mut streams = self.streams(roots);
        if streams.iter().any(|stream| stream.is_store) {
            streams.retain(|stream| stream.is_store);
        }
        let mut distances =
            |stream: &Stream| -> Vec<u64> { axes.iter().map(|&axis| self.distance(stream, axis)).collect() };
        let distances: Vec<_> = streams.iter().map(&mut distances).collect();
        for moving in 1..order.len() {
            let mut place = moving;
            for other in (0..moving).rev() {
                let pairs = distances.iter().map(|steps| (steps[order[moving]], steps[order[other]]));
                let mut verdicts =
                    pairs.filter(|&(own, other)| own != 0 && other != 0).map(|(own, other)| own > other).peekable();
                match (verdicts.peek().is_some(), verdicts.all(|is_outer| is_outer)) {
                    (true, true) => place = other,
                    (true, false) => break,
                    (false, _) => {}
                }
            }
            order[place..=moving].rotate_right(1);
        }
        order
    }

    /// The elements between neighbours along `axis`, in the sample, or 0 if there is no telling.
    fn distance(&mut self, stream: &Stream, axis: u8) -> u64 {
        if self.is_looked_up(stream, axis) {
            return 0;
        }
        let coefficient = self.coefficient(&stream.offset, axis).0;
        let stride = self.algebra.node(&mut self.program.graph, &coefficient);
        self.program.sample_int(stride).unsigned_abs()
    }

    /// Whether every value of `offset` is a multiple of the power of two `unit`, for every call that is served.
    pub fn decide_aligned(&mut self, offset: &Polynomial, unit: i64) -> bool {
        offset.by_variable(self).into_iter().all(|(_, coefficient)| {
            coefficient.is_multiple_of(unit) || {
                let coefficient = self.algebra.node(&mut self.program.graph, &coefficient);
                self.decide_multiple(coefficient, unit)
            }
        })
    }
}
