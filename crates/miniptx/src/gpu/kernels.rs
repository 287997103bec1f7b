//! A plan's kernels on a GPU.

use std::ffi::c_void;
use std::ptr;

use miniptx_backends::ptx;
use miniptx_ir::Plan;
use smallvec::SmallVec;

use super::Queue;
use super::module::{Function, Module};
use crate::execute::{Dispatch, Execution, Faults, Machine};
use crate::{Error, Result};

pub(crate) struct Kernels {
    module: Module,
    entries: Vec<Entry>,
    /// Whether a kernel may take its place on the GPU while the one before it ends, which saves a few microseconds.
    early_launch: bool,
}

struct Entry {
    function: Function,
    lanes: u32,
    takes_table: bool,
}

impl Kernels {
    fn load(plan: &Plan, queue: &Queue) -> Result<Kernels> {
        let quickly = plan.work().iter().all(|kernel| kernel.strategy == miniptx_schedule::SMALL);
        let arch = queue.context.gpu.arch;
        let early_launch = !quickly && arch >= ptx::EARLY_LAUNCH_ARCH;
        let text = ptx::print(plan, arch, &ptx::Options { early_launch, ..ptx::Options::default() }).text;
        let module = Module::load(queue, text, quickly, plan.source_map.is_some())?;
        let entries = plan.work().into_iter().map(|kernel| {
            let function = module.function(queue, &kernel.name)?;
            Ok(Entry { function, lanes: kernel.lanes, takes_table: ptx::takes_table(kernel) })
        });
        Ok(Kernels { entries: entries.collect::<Result<_>>()?, module, early_launch })
    }
}

struct Launcher<'a> {
    kernels: &'a Kernels,
    queue: &'a Queue,
    capturing: bool,
}

fn cannot_capture(why: &str) -> Error {
    Error::Input(format!("this call cannot be captured in a CUDA graph: {why}"))
}

impl Machine for Launcher<'_> {
    unsafe fn launch(&self, dispatch: &Dispatch) -> Result<()> {
        let Entry { function, lanes, takes_table } = &self.kernels.entries[dispatch.kernel];
        // Only recent drivers can put an early launch into a graph.
        let early = self.kernels.early_launch && !self.capturing;
        // A parameter narrower than its word is the word's first bytes, on every host that CUDA runs on.
        let launch = |words: &[u64]| {
            let mut pointers: SmallVec<*mut c_void, 16> =
                words.iter().map(|word| ptr::from_ref(word).cast_mut().cast()).collect();
            // SAFETY: the caller's promise, and `self.kernels` keeps the module loaded.
            unsafe { function.launch(self.queue, dispatch.groups, *lanes, early, &mut pointers) }
        };
        if !takes_table {
            return launch(dispatch.parameters);
        }
        // A graph reads the words again at each replay, for as long as it lives.
        let words = if self.capturing { dispatch.parameters.to_vec().leak() } else { dispatch.parameters };
        let table = self.queue.allocate(size_of_val(words))?;
        // SAFETY: the table has that size, and the words are pageable or leaked.
        unsafe { self.queue.upload(table.address, words.as_ptr().cast(), size_of_val(words))? };
        launch(&[table.address as u64])
    }

    unsafe fn read_flag(&self, address: usize) -> Result<bool> {
        if self.capturing {
            return Err(cannot_capture("the host has to decide when its loop ends"));
        }
        let mut flag = 0u8;
        // SAFETY: the caller's promise. A copy to pageable memory is done when the driver returns.
        unsafe { self.queue.download(&raw mut flag, address, 1)? };
        self.queue.finish()?;
        Ok(flag != 0)
    }
}

/// Queues a plan's work, and waits for it only if a check is left.
///
/// # Safety
/// The call's arrays and the results are valid memory of the queue's GPU until that work is done.
pub(crate) unsafe fn execute(execution: &mut Execution, queue: &Queue) -> Result<Faults> {
    let compiled = execution.compiled;
    let capturing = queue.is_capturing()?;
    if capturing && compiled.may_trap {
        return Err(cannot_capture(
            "it has to wait to see whether a check failed; use floats, wider types or `wrapping(...)`",
        ));
    }
    let kernels = match compiled.gpu_kernels.get() {
        Some(kernels) => kernels,
        None => {
            let loaded = Kernels::load(&compiled.plan, queue)?;
            compiled.gpu_kernels.get_or_init(|| loaded)
        }
    };
    if capturing {
        kernels.module.keep_for_graphs();
    }
    let launcher = Launcher { kernels, queue, capturing };
    let scratch =
        Some(execution.scratch_bytes()?).filter(|&bytes| bytes > 0).map(|bytes| queue.allocate(bytes)).transpose()?;
    let faults = compiled.may_trap.then(|| queue.context.shared_words()).transpose()?;
    let scratch_address = scratch.as_ref().map_or(0, |memory| memory.address);
    // SAFETY: the caller's promise. The scratch is freed in stream order, and the faults are kept until the work is done.
    let outcome =
        unsafe { execution.run(&launcher, scratch_address, faults.as_ref().map_or(0, |words| words.address)) };
    match faults {
        Some(words) => outcome.and(queue.finish()).map(|()| words.read()),
        None => outcome.map(|()| Faults::default()),
    }
}
