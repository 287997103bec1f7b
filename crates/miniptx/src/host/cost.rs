//! Whether a call on host arrays is worth sending to the GPU. Every device gives the same bits, so a wrong guess costs
//! only time.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use miniptx_ir::{Argument, Call, DType, Target};

use super::num_threads;
use crate::compiled::{Action, Compiled};
use crate::layout::Layout;
use crate::{Device, Driver};

/// Starting the driver and making a context, in seconds.
const START: f64 = 0.5;
/// Having the driver load new code.
const LOAD: f64 = 0.01;
/// One launch that the host may wait for.
const LAUNCH: f64 = 1e-5;
/// Bytes each second, to or from pageable memory over a laptop's bus. A server carries several times as much.
const TRANSFER_RATE: f64 = 8e9;
/// Basic operations each second on a modest GPU, and with `f64`, for which most have few units.
const GPU_RATE: f64 = 4e12;
const GPU_F64_RATE: f64 = 2e11;
/// Basic operations each second for each 32-bit vector element of a core.
const LANE_RATE: f64 = 6e9;
const INTERPRETER_RATE: f64 = 5e8;

/// The time that a started GPU would have saved so far.
static FORGONE_MICROSECONDS: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, Default)]
struct Demand {
    work: f64,
    launches: f64,
    bytes: f64,
    has_f64: bool,
}

impl Demand {
    fn of(actions: &[Action], values: &[u64]) -> Demand {
        actions.iter().fold(Demand::default(), |sum, action| {
            let (work, launches) = match action {
                Action::Launch { work, .. } => (f64::from_bits(values[work.index()]), 1.0),
                Action::Repeat { count, proceed, body, .. } => {
                    // A loop that may end early is taken to do so at once.
                    let rounds = if proceed.is_some() { 1.0 } else { (values[count.index()] as i64).max(0) as f64 };
                    let round = Demand::of(body, values);
                    (rounds * round.work, rounds * round.launches)
                }
            };
            Demand { work: sum.work + work, launches: sum.launches + launches, ..sum }
        })
    }

    /// The seconds that a started GPU saves over a host that does `host_rate` operations each second.
    fn saving(self, host_rate: f64) -> f64 {
        let (host_rate, gpu_rate) = if self.has_f64 { (host_rate / 2.0, GPU_F64_RATE) } else { (host_rate, GPU_RATE) };
        self.work / host_rate - (LOAD + self.launches * LAUNCH + self.bytes / TRANSFER_RATE + self.work / gpu_rate)
    }
}

/// Whether `call`, for which the host has the plan `compiled` and these `values`, would finish sooner on the first GPU.
pub(crate) fn prefers_gpu(compiled: &Compiled, call: &Call, values: &[u64]) -> bool {
    let mut demand = Demand::of(&compiled.actions, values);
    if demand.work < LOAD * INTERPRETER_RATE {
        return false;
    }
    let host_rate = match (compiled.device, super::target(compiled.device)) {
        (_, Ok(Target::Cpu { vector_bytes })) => LANE_RATE * f64::from(vector_bytes / 4) * num_threads() as f64,
        (Device::C, _) => LANE_RATE,
        _ => INTERPRETER_RATE,
    };
    let arrays = call.arguments.iter().map(|argument| match argument {
        Argument::Array(array) => array.extent().len() as f64,
        _ => 0.0,
    });
    let results = compiled
        .new_results
        .iter()
        .map(|&buffer| compiled.bytes(buffer, values).map_or(f64::MAX, |bytes| bytes as f64));
    demand.bytes = arrays.chain(results).sum();
    demand.has_f64 = compiled.plan.buffers.iter().any(|buffer| buffer.dtype == DType::F64);
    let saving = demand.saving(host_rate);
    if saving <= 0.0 {
        return false;
    }
    // The GPU is started once doing without it has cost as much as that does, so never more than twice the best is paid.
    let microseconds = (saving.min(START) * 1e6) as u64;
    let forgone = FORGONE_MICROSECONDS.fetch_add(microseconds, Relaxed) + microseconds;
    forgone as f64 >= START * 1e6
        && Driver::get().is_ok_and(|driver| {
            !driver.is_inherited() && driver.gpus.first().is_some_and(|gpu| demand.bytes < gpu.memory as f64 / 2.0)
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_much_work_for_each_byte_repays_the_transfer() {
        let two_cores = LANE_RATE * 16.0;
        let elementwise = Demand { work: 1e8 * 30.0, launches: 1.0, bytes: 8e8, has_f64: false };
        let all_pairs = Demand { work: 1e10 * 30.0, launches: 1.0, bytes: 4e6, has_f64: false };
        assert!(elementwise.saving(two_cores) < 0.0);
        assert!(all_pairs.saving(two_cores) > START);
        assert!(Demand { has_f64: true, ..all_pairs }.saving(16.0 * two_cores) < 0.0);
        assert!(Demand { launches: 1e6, ..all_pairs }.saving(two_cores) < 0.0);
    }
}
