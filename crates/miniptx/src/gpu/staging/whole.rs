//! For any other formula, the whole of each array goes across before it runs.

use miniptx_ir::ArrayInfo;

use super::{Job, arrays_mut, padded_bytes};
use crate::gpu::memory::Lane;
use crate::layout::{self, Layout, pieces};
use crate::{Interrupt, Result};

impl Job<'_> {
    pub(super) fn run_whole(&self, interrupt: &Interrupt) -> Result<()> {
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
        let (going, returning) = (runs(&going), runs(&returning));
        interrupt.expect((going.len() + returning.len()) as f64);
        interrupt.begin_launch(going.len() as f64);
        self.share(&going, 0, interrupt, |lane, _, (on_host, on_gpu)| {
            // SAFETY: a run is dense, and fits the lane's buffer.
            unsafe {
                layout::copy(&ArrayInfo { address: lane.buffer as usize, ..on_gpu.clone() }, on_host);
                lane.queue.upload(on_gpu.address, lane.buffer, on_gpu.extent().len())?;
            }
            lane.queue.finish()
        })?;
        // SAFETY: every array is in memory that this queue owns.
        unsafe { launch.run(&addresses, &interrupt.silent())? };
        queue.finish()?;
        interrupt.begin_launch(returning.len() as f64);
        self.share(&returning, 0, interrupt, |lane, _, (on_host, on_gpu)| {
            // SAFETY: as above.
            unsafe {
                lane.queue.download(lane.buffer, on_gpu.address, on_gpu.extent().len())?;
                lane.queue.finish()?;
                layout::copy_past_caches(on_host, &ArrayInfo { address: lane.buffer as usize, ..on_gpu.clone() });
            }
            Ok(())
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
