//! Host arrays on a GPU.
//!
//! Data crosses in pieces. Several threads each take a [`Lane`] and carry one piece at a time, so that one's packing
//! overlaps another's copy and a third's kernel. Arrays that do not fit the GPU go in the windows that [`bounded`]
//! chooses.

mod elementwise;
mod whole;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use miniptx_ir::{Argument, ArrayInfo, Call};

use super::memory::Lane;
use super::{Gpu, Queue};
use crate::compiled::ALIGNMENT;
use crate::layout::Layout;
use crate::partition::bounded;
use crate::{Device, Formula, Interrupt, Launch, Memory, Order, Result, Route, host};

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

    /// Does `work` for each item, on as many lanes as help, each with the address of `gpu_bytes` of its own. The first
    /// error stops them all.
    fn share<T: Sync>(
        &self,
        items: &[T],
        gpu_bytes: usize,
        interrupt: &Interrupt,
        work: impl Fn(&Lane, usize, &T) -> Result<()> + Sync,
    ) -> Result<()> {
        if items.is_empty() {
            return Ok(());
        }
        let next = AtomicUsize::new(0);
        let carry = |interrupt: &Interrupt| {
            let lane = Lane::borrow(self.gpu)?;
            // Once: memory that passes from stream to stream through the pool can make one wait for another.
            let memory = (gpu_bytes > 0).then(|| lane.queue.allocate(gpu_bytes)).transpose()?;
            let address = memory.as_ref().map_or(0, |memory| memory.address);
            while let Some(item) = items.get(next.fetch_add(1, Relaxed)) {
                interrupt.report(|| (next.load(Relaxed) - 1) as f64 / items.len() as f64);
                interrupt
                    .check()
                    .and_then(|()| work(&lane, address, item))
                    .inspect_err(|_| next.store(items.len(), Relaxed))?;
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
