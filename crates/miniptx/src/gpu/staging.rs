//! Host arrays on a GPU.
//!
//! Data crosses in pieces. Several threads each take a [`Lane`] and carry one piece at a time, so that one's packing
//! overlaps another's copy and a third's kernel. An elementwise formula is computed piece by piece too, and so needs
//! next to no GPU memory; for any other, the whole of each array goes across first, or if they do not
//! fit, the windows that [`bounded`] chooses.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use miniptx_ir::{Argument, ArrayInfo, Call};

use super::memory::Lane;
use super::{Gpu, Queue};
use crate::compiled::ALIGNMENT;
use crate::layout::{self, Layout, Piece, pieces};
use crate::partition::bounded;
use crate::{Device, Error, Formula, Interrupt, Launch, Memory, Order, Result, Route, Trap, host};

/// About as many threads as it takes to fill the bus from pageable memory.
const MOST_LANES: usize = 16;

/// # Safety
/// As for [`Launch::run`] on host arrays, with no `out` that is unsafe to write directly.
pub(crate) unsafe fn run_on_host_arrays(
    gpu: &'static Gpu,
    launch: &Launch,
    results: &[usize],
    interrupt: &Interrupt,
) -> Result<()> {
    let results = launch.new_results().zip(results).map(|(layout, &address)| Ok(ArrayInfo { address, ..layout? }));
    let job = Job {
        gpu,
        formula: launch.formula,
        call: launch.call,
        outs: launch.compiled.outs.iter().map(|&(_, position)| position).collect(),
        results: results.collect::<Result<_>>()?,
    };
    if let Some(pieces) = job.pieces() {
        return job.run_in_pieces(&pieces, interrupt);
    }
    let needed = bounded::footprint(launch)?;
    if needed > Lane::BYTES {
        // The rest is for the kernels' code and stacks, and what the pool rounds up.
        let room = gpu.enter()?.available_memory()? / 4 * 3;
        // SAFETY: the caller's promise.
        let run =
            || unsafe { bounded::run_within((launch.device(), room), job.formula, job.call, &job.results, interrupt) };
        if needed > room && run()? {
            return Ok(());
        }
    }
    job.run_whole(interrupt)
}

/// A call on host arrays that are valid while it lives.
struct Job<'a> {
    gpu: &'static Gpu,
    formula: &'a Formula,
    call: &'a Call,
    outs: Vec<u32>,
    results: Vec<ArrayInfo>,
}

fn padded_bytes(array: &ArrayInfo) -> usize {
    array.packed_bytes().checked_next_multiple_of(ALIGNMENT).unwrap_or(usize::MAX)
}

fn arrays_mut(call: &mut Call) -> impl Iterator<Item = (u32, &mut ArrayInfo)> {
    (0..).zip(&mut call.arguments).filter_map(|(position, argument)| match argument {
        Argument::Array(array) => Some((position, array)),
        _ => None,
    })
}

impl Job<'_> {
    fn route(&self, queue: &Queue) -> Route {
        Route { device: Device::Auto, memory: Memory::Gpu(self.gpu.ordinal, queue.stream), order: Order::Keep }
    }

    /// Pieces of the results whose arrays fit a lane together, if the formula can be computed so.
    fn pieces(&self) -> Option<Vec<Piece>> {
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

    fn run_in_pieces(&self, pieces: &[Piece], interrupt: &Interrupt) -> Result<()> {
        let lowest = Mutex::new(None::<Box<Trap>>);
        let compute = |lane: &Lane, piece: &Piece| match self.run_piece(lane, piece) {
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
        self.share(first, interrupt, compute)?;
        self.share(rest, interrupt, compute)?;
        lowest.into_inner().unwrap_or_else(PoisonError::into_inner).map_or(Ok(()), |trap| Err(Error::Trap(trap)))
    }

    /// Lays the piece's inputs and then its results out in the lane's buffer, and the same way on the GPU.
    fn run_piece(&self, lane: &Lane, piece: &Piece) -> Result<()> {
        let memory = lane.queue.allocate(Lane::BYTES)?;
        let pinned = |on_gpu: &ArrayInfo| ArrayInfo {
            address: on_gpu.address - memory.address + lane.buffer as usize,
            ..on_gpu.clone()
        };
        let mut call = self.call.clone();
        let mut used = 0;
        for (_, array) in arrays_mut(&mut call).filter(|(position, _)| !self.outs.contains(position)) {
            let part = array.part(piece);
            *array = part.packed(memory.address + used);
            used += padded_bytes(&part);
            // SAFETY: the pieces were cut so that all their parts fit the buffer.
            unsafe { layout::copy(&pinned(array), &part) };
        }
        let inputs_end = used;
        let mut returning = Vec::new();
        for (_, array) in arrays_mut(&mut call).filter(|(position, _)| self.outs.contains(position)) {
            let part = array.part(piece);
            *array = part.packed(memory.address + used);
            used += padded_bytes(&part);
            returning.push((part, pinned(array)));
        }
        let launch = self.formula.prepare(&mut call, self.route(&lane.queue))?;
        let mut addresses = Vec::new();
        for (layout, whole) in launch.new_results().zip(&self.results) {
            let (result, part) = (ArrayInfo { address: memory.address + used, ..layout? }, whole.part(piece));
            if result.shape != part.shape {
                return Err(Error::Bug("a piece of an elementwise formula has another shape than its result".into()));
            }
            used += padded_bytes(&result);
            addresses.push(result.address);
            returning.push((part, pinned(&result)));
        }
        // SAFETY: everything lies within the lane's two buffers, which nothing else uses until the queue is finished.
        unsafe {
            lane.queue.upload(memory.address, lane.buffer, inputs_end)?;
            launch.run(&addresses, &Interrupt::default())?;
            lane.queue.download(lane.buffer.add(inputs_end), memory.address + inputs_end, used - inputs_end)?;
            lane.queue.finish()?;
            returning.iter().for_each(|(part, pinned)| layout::copy(part, pinned));
        }
        Ok(())
    }

    fn run_whole(&self, interrupt: &Interrupt) -> Result<()> {
        let lane = Lane::borrow(self.gpu)?;
        let queue = &lane.queue;
        let mut call = self.call.clone();
        let (mut owners, mut going, mut returning) = (Vec::new(), Vec::new(), Vec::new());
        for (position, array) in arrays_mut(&mut call) {
            let memory = queue.allocate(padded_bytes(array))?;
            let pair = (array.clone(), array.packed(memory.address));
            *array = pair.1.clone();
            owners.push(memory);
            let is_out = self.outs.contains(&position);
            if !(is_out && self.formula.overwrites_outs()) {
                going.push(pair.clone());
            }
            if is_out {
                returning.push(pair);
            }
        }
        let launch = self.formula.prepare(&mut call, self.route(queue))?;
        let mut addresses = Vec::new();
        for (layout, on_host) in launch.new_results().zip(&self.results) {
            let memory = queue.allocate(padded_bytes(on_host))?;
            addresses.push(memory.address);
            returning.push((on_host.clone(), ArrayInfo { address: memory.address, ..layout? }));
            owners.push(memory);
        }
        // Other streams may use the memory only once its allocation has run.
        queue.finish()?;
        self.share(&runs(&going), interrupt, |lane, (on_host, on_gpu)| {
            // SAFETY: a run is dense, and fits the lane's buffer.
            unsafe {
                layout::copy(&ArrayInfo { address: lane.buffer as usize, ..on_gpu.clone() }, on_host);
                lane.queue.upload(on_gpu.address, lane.buffer, on_gpu.extent().len())?;
            }
            lane.queue.finish()
        })?;
        // SAFETY: every array is in memory that this queue owns.
        unsafe { launch.run(&addresses, interrupt)? };
        queue.finish()?;
        self.share(&runs(&returning), interrupt, |lane, (on_host, on_gpu)| {
            // SAFETY: as above.
            unsafe {
                lane.queue.download(lane.buffer, on_gpu.address, on_gpu.extent().len())?;
                lane.queue.finish()?;
                layout::copy(on_host, &ArrayInfo { address: lane.buffer as usize, ..on_gpu.clone() });
            }
            Ok(())
        })
    }

    /// Does `work` for each item, on as many lanes as help. The first error stops them all.
    fn share<T: Sync>(
        &self,
        items: &[T],
        interrupt: &Interrupt,
        work: impl Fn(&Lane, &T) -> Result<()> + Sync,
    ) -> Result<()> {
        let next = AtomicUsize::new(0);
        let carry = |interrupt: &Interrupt| {
            let lane = Lane::borrow(self.gpu)?;
            while let Some(item) = items.get(next.fetch_add(1, Relaxed)) {
                interrupt.report(|| (next.load(Relaxed) - 1) as f64 / items.len() as f64);
                interrupt.check().and_then(|()| work(&lane, item)).inspect_err(|_| next.store(items.len(), Relaxed))?;
            }
            Ok(())
        };
        let lanes = host::num_threads().clamp(2, MOST_LANES).min(items.len());
        std::thread::scope(|scope| {
            // Without a helper that cannot start, the others carry its share.
            let start = |_| std::thread::Builder::new().spawn_scoped(scope, || carry(&Interrupt::default())).ok();
            let helpers: Vec<_> = (1..lanes).filter_map(start).collect();
            helpers.into_iter().fold(carry(interrupt), |outcome, helper| {
                outcome.and(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            })
        })
    }
}

/// Cuts pairs of a host array and its dense copy on the GPU into pairs that are each one run of a lane's size there.
fn runs(pairs: &[(ArrayInfo, ArrayInfo)]) -> Vec<(ArrayInfo, ArrayInfo)> {
    let mut runs = Vec::new();
    for (on_host, on_gpu) in pairs.iter().filter(|(on_host, _)| !on_host.is_empty()) {
        let (mut on_host, mut on_gpu) = (on_host.clone(), on_gpu.clone());
        for axis in (0..on_gpu.shape.len()).filter(|&axis| on_gpu.strides[axis] == 0) {
            (on_host.shape[axis], on_gpu.shape[axis]) = (1, 1);
        }
        let pieces = pieces(&on_gpu, Lane::BYTES / on_gpu.dtype.size());
        runs.extend(pieces.iter().map(|piece| (on_host.part(piece), on_gpu.part(piece))));
    }
    runs
}
