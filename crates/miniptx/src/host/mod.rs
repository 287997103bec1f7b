//! The devices that compute on host memory.

mod c;
mod cost;
mod cpu;
mod interp;
mod memory;
mod pool;

use std::sync::Arc;

use miniptx_ir::{Plan, Target};
use miniptx_x86::Isa;

use crate::execute::{Dispatch, Execution, Faults, Machine};
use crate::{Device, Error, Result};
pub use c::c_compiler;
pub(crate) use cost::prefers_gpu;
pub use memory::Block;
pub use pool::{num_threads, set_num_threads};

/// A plan's kernels, ready to run.
pub(crate) trait Kernels: Send + Sync {
    /// Runs every group of one kernel, and returns when all are done.
    ///
    /// # Safety
    /// The parameters are those of the plan for a call that it serves, and their buffers are valid.
    unsafe fn run(&self, dispatch: &Dispatch) -> Result<()>;
}

/// What runs the kernels for the device `cpu`.
pub fn best_device() -> Device {
    if Isa::detect().is_some() {
        Device::Cpu
    } else if c::has_compiler() {
        Device::C
    } else {
        Device::Interp
    }
}

/// What to schedule for. The device is neither `Auto` nor a GPU.
pub(crate) fn target(device: Device) -> Result<Target> {
    match device {
        Device::Cpu | Device::Avx2 => Ok(cpu::isa(device)?.target()),
        Device::C => Ok(Target::C),
        Device::Interp => Ok(Target::Interpreter),
        Device::Emulated(target) => Ok(target),
        _ => Err(Error::Device(format!("the device {device} is not available"))),
    }
}

fn load(device: Device, plan: &Arc<Plan>) -> Result<Box<dyn Kernels>> {
    match device {
        Device::Cpu | Device::Avx2 => Ok(Box::new(cpu::Native::new(plan, cpu::isa(device)?)?)),
        Device::C => Ok(Box::new(c::Built::new(plan)?)),
        Device::Emulated(target) => Ok(Box::new(interp::Interpreted::watched(plan, target))),
        _ => Ok(Box::new(interp::Interpreted::new(plan))),
    }
}

pub(crate) fn allocate(bytes: usize) -> Result<Block> {
    Block::new(bytes).ok_or_else(|| Error::OutOfMemory(format!("out of memory: cannot allocate {bytes} bytes")))
}

impl Machine for &dyn Kernels {
    unsafe fn launch(&self, dispatch: &Dispatch) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.run(dispatch) }
    }

    unsafe fn read_flag(&self, address: usize) -> Result<bool> {
        // SAFETY: the caller's promise.
        Ok(unsafe { (address as *const u8).read() } != 0)
    }
}

/// # Safety
/// The call's arrays and the results are valid host memory.
pub(crate) unsafe fn execute(execution: &mut Execution) -> Result<Faults> {
    let compiled = execution.compiled;
    let for_this_call;
    let kernels = match (compiled.host_kernels.get(), compiled.device) {
        (Some(kernels), _) => kernels,
        // What it learns of the accesses holds for one call.
        (None, Device::Emulated(_)) => {
            for_this_call = load(compiled.device, &compiled.plan)?;
            &for_this_call
        }
        (None, device) => {
            let loaded = load(device, &compiled.plan)?;
            compiled.host_kernels.get_or_init(|| loaded)
        }
    };
    let scratch = Some(execution.scratch_bytes()?).filter(|&bytes| bytes > 0).map(allocate).transpose()?;
    let mut faults = Faults::default();
    let scratch_address = scratch.as_ref().map_or(0, |block| block.as_ptr() as usize);
    // SAFETY: the caller's promise, and the rest is allocated here.
    unsafe { execution.run(&&**kernels, scratch_address, &raw mut faults as usize)? };
    Ok(faults)
}
