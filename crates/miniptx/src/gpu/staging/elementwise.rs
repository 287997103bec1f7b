//! An elementwise formula is computed piece by piece as its data crosses, and so needs next to no GPU memory.

use std::sync::{Mutex, PoisonError};

use miniptx_ir::ArrayInfo;

use super::{Job, arrays_mut, padded_bytes};
use crate::compiled::ALIGNMENT;
use crate::gpu::memory::Lane;
use crate::layout::{self, Layout, Piece, pieces};
use crate::{Error, Interrupt, Result, Trap};

impl Job<'_> {
    /// Pieces of the results whose arrays fit a lane together, if the formula can be computed so.
    pub(super) fn pieces(&self) -> Option<Vec<Piece>> {
        let mut written = self.results.iter().chain(self.outs.iter().filter_map(|&position| self.call.array(position)));
        let first = written.next().filter(|first| !first.is_empty())?;
        let arguments = (0..self.call.arguments.len() as u32).filter_map(|position| self.call.array(position));
        let arrays: Vec<_> = arguments.chain(&self.results).collect();
        let broadcasts = |array: &&ArrayInfo| {
            let mut extents = array.shape.iter().rev().zip(first.shape.iter().rev());
            array.shape.len() <= first.shape.len() && extents.all(|(&own, &whole)| own == whole || own == 1)
        };
        let room = Lane::BYTES.saturating_sub(arrays.len() * ALIGNMENT);
        let positions = room / arrays.iter().map(|array| array.dtype.size()).sum::<usize>() / ALIGNMENT * ALIGNMENT;
        let divisible =
            positions > 0 && written.all(|other| other.shape == first.shape) && arrays.iter().all(broadcasts);
        (divisible && self.formula.is_elementwise(self.call)).then(|| pieces(first, positions))
    }

    pub(super) fn run_in_pieces(&self, pieces: &[Piece], interrupt: &Interrupt) -> Result<()> {
        let lowest = Mutex::new(None::<Box<Trap>>);
        let compute = |lane: &Lane, memory, piece: &Piece| match self.run_piece(lane, memory, piece) {
            Err(Error::Trap(mut trap)) => {
                trap.element.iter_mut().rev().zip(piece.origin.iter().rev()).for_each(|(at, origin)| *at += origin);
                let mut lowest = lowest.lock().unwrap_or_else(PoisonError::into_inner);
                if lowest.as_ref().is_none_or(|other| trap.element < other.element) {
                    *lowest = Some(trap);
                }
                Ok(())
            }
            outcome => outcome,
        };
        // The first piece goes alone, so that its kernel is compiled once.
        let (first, rest) = pieces.split_at(1);
        self.share(first, Lane::BYTES, interrupt, compute)?;
        self.share(rest, Lane::BYTES, interrupt, compute)?;
        lowest.into_inner().unwrap_or_else(PoisonError::into_inner).map_or(Ok(()), |trap| Err(Error::Trap(trap)))
    }

    /// Lays the piece's inputs and then its results out in the lane's buffer, and the same way in its GPU `memory`.
    fn run_piece(&self, lane: &Lane, memory: usize, piece: &Piece) -> Result<()> {
        let pinned = |on_gpu: &ArrayInfo| ArrayInfo {
            address: on_gpu.address - memory + lane.buffer as usize,
            ..on_gpu.clone()
        };
        let mut call = self.call.clone();
        let mut used = 0;
        for (_, array) in arrays_mut(&mut call).filter(|(position, _)| !self.outs.contains(position)) {
            let part = array.part(piece);
            *array = part.packed(memory + used);
            used += padded_bytes(&part);
            // SAFETY: the pieces were cut so that all their parts fit the buffer.
            unsafe { layout::copy(&pinned(array), &part) };
        }
        let inputs_end = used;
        let mut returning = Vec::new();
        for (_, array) in arrays_mut(&mut call).filter(|(position, _)| self.outs.contains(position)) {
            let part = array.part(piece);
            *array = part.packed(memory + used);
            used += padded_bytes(&part);
            returning.push((part, pinned(array)));
        }
        let launch = self.formula.prepare(&mut call, self.route(&lane.queue))?;
        let mut addresses = Vec::new();
        for (layout, whole) in launch.new_results().zip(&self.results) {
            let (result, part) = (ArrayInfo { address: memory + used, ..layout? }, whole.part(piece));
            if result.shape != part.shape {
                return Err(Error::Bug("a piece of an elementwise formula has another shape than its result".into()));
            }
            used += padded_bytes(&result);
            addresses.push(result.address);
            returning.push((part, pinned(&result)));
        }
        // SAFETY: everything lies within the lane's two buffers, which nothing else uses until the queue is finished.
        unsafe {
            lane.queue.upload(memory, lane.buffer, inputs_end)?;
            launch.run(&addresses, &Interrupt::default())?;
            lane.queue.download(lane.buffer.add(inputs_end), memory + inputs_end, used - inputs_end)?;
            lane.queue.finish()?;
            returning.iter().for_each(|(part, pinned)| layout::copy_past_caches(part, pinned));
        }
        Ok(())
    }
}
