//! Finds the NVIDIA driver at run time, and its devices.

use std::ffi::{CStr, c_int};
use std::ptr;
use std::sync::{Mutex, OnceLock};

use cudarc::driver::result::DriverError;
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};

use super::memory::Pools;
use super::module::Retired;
use crate::{Error, Result};

/// CUDA 11.4, as `cuDriverGetVersion` spells it. Every function that we call exists there, which matters because
/// cudarc panics on a missing symbol.
const OLDEST_DRIVER: c_int = 11_040;

/// Turns a driver status into an error that says what we were `doing`.
pub(super) fn check(status: CUresult, doing: &str) -> Result<()> {
    if status == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(failure(status, doing)) }
}

#[cold]
fn failure(status: CUresult, doing: &str) -> Error {
    let error = DriverError(status);
    let reason = error.error_string().map_or("unknown error".into(), CStr::to_string_lossy);
    let message = format!("the NVIDIA driver failed to {doing}: {reason} (error {})", status as u32);
    match status {
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => Error::OutOfMemory(format!("the GPU is out of memory: cannot {doing}")),
        CUresult::CUDA_ERROR_NOT_INITIALIZED => {
            Error::Device(format!("{message}; a forked process cannot use the GPU if its parent did, so spawn it"))
        }
        CUresult::CUDA_ERROR_LAUNCH_TIMEOUT => Error::Device(format!(
            "{message}; a GPU that drives a display stops a kernel after a few seconds, so split the call or use the CPU"
        )),
        _ => Error::Device(message),
    }
}

/// Calls a driver function that gives its answer through a pointer.
pub(super) fn query<T>(mut answer: T, doing: &str, call: impl FnOnce(*mut T) -> CUresult) -> Result<T> {
    check(call(&raw mut answer), doing).map(|()| answer)
}

/// The NVIDIA driver of this machine.
#[derive(Debug)]
pub struct Driver {
    /// The newest CUDA version that it supports, as major and minor.
    pub version: (u32, u32),
    /// By ordinal.
    pub gpus: Vec<Gpu>,
    process: u32,
}

impl Driver {
    /// Loads and starts the driver, once. The error says why there is none to use.
    pub fn get() -> Result<&'static Driver> {
        static DRIVER: OnceLock<Result<Driver>> = OnceLock::new();
        DRIVER.get_or_init(Driver::start).as_ref().map_err(Error::clone)
    }

    fn start() -> Result<Driver> {
        // SAFETY: this only loads the driver's library, whose initializers have no preconditions.
        if !unsafe { sys::is_culib_present() } {
            return Err(Error::Device(
                "no NVIDIA driver was found; install one (no CUDA toolkit is needed) or use the device `cpu`".into(),
            ));
        }
        // SAFETY: the library is present, and this call needs no `cuInit`.
        let number = query(0, "give its version", |number| unsafe { sys::cuDriverGetVersion(number) })?;
        let version = (number as u32 / 1000, number as u32 % 1000 / 10);
        if number < OLDEST_DRIVER {
            return Err(Error::Device(format!(
                "the NVIDIA driver supports CUDA {}.{}; update it to one for CUDA 11.4 or later",
                version.0, version.1
            )));
        }
        // SAFETY: the flags must be 0.
        check(unsafe { sys::cuInit(0) }, "start")?;
        // SAFETY: the driver has started.
        let count = query(0, "count the GPUs", |count| unsafe { sys::cuDeviceGetCount(count) })?;
        Ok(Driver { version, gpus: (0..count).map(Gpu::describe).collect::<Result<_>>()?, process: std::process::id() })
    }

    /// Whether it was started before a fork, which leaves it useless in the child.
    pub(crate) fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }
}

/// One GPU. We work in its primary context, which PyTorch, CuPy, JAX and cudarc share.
#[derive(Debug)]
pub struct Gpu {
    /// Its number in `gpu:N`.
    pub ordinal: u32,
    /// The product's name.
    pub name: String,
    /// The compute capability as in `sm_89`: 89.
    pub arch: u32,
    /// How many streaming multiprocessors it has.
    pub multiprocessors: u32,
    /// All its memory, in bytes.
    pub memory: usize,
    device: sys::CUdevice,
    /// Whether memory can be had in stream order. It cannot in Windows' TCC mode, or on some virtual GPUs.
    pub(super) has_pools: bool,
    context: OnceLock<Handle<sys::CUctx_st>>,
    pub(super) pools: Pools,
    pub(super) retired: Mutex<Retired>,
}

impl Gpu {
    /// The GPU with this ordinal, as CUDA numbers them.
    pub fn get(ordinal: u32) -> Result<&'static Gpu> {
        let gpus = &Driver::get()?.gpus;
        gpus.get(ordinal as usize).ok_or_else(|| {
            Error::Device(format!("there is no gpu:{ordinal}; this machine has {} GPU(s), from gpu:0", gpus.len()))
        })
    }

    fn describe(ordinal: c_int) -> Result<Gpu> {
        const DOING: &str = "describe a GPU";
        // SAFETY: the driver has started, and the ordinal is below its count.
        let device = query(0, DOING, |device| unsafe { sys::cuDeviceGet(device, ordinal) })?;
        // SAFETY: the device is the driver's own.
        let attribute = |which| query(0, DOING, |value| unsafe { sys::cuDeviceGetAttribute(value, which, device) });
        // SAFETY: the driver writes at most 255 bytes, so the last one stays 0.
        let name = query([0u8; 256], DOING, |name| unsafe { sys::cuDeviceGetName(name.cast(), 255, device) })?;
        let major = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        Ok(Gpu {
            ordinal: ordinal as u32,
            name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
            arch: (major * 10 + minor) as u32,
            multiprocessors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as u32,
            // SAFETY: the device is the driver's own.
            memory: query(0, DOING, |bytes| unsafe { sys::cuDeviceTotalMem_v2(bytes, device) })?,
            device,
            has_pools: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0,
            context: OnceLock::new(),
            pools: Pools::default(),
            retired: Mutex::default(),
        })
    }

    pub(super) fn context(&self) -> Result<sys::CUcontext> {
        if let Some(context) = self.context.get() {
            return Ok(context.0);
        }
        // SAFETY: the device is the driver's own. The context is retained for the life of the process.
        let retain = |context| unsafe { sys::cuDevicePrimaryCtxRetain(context, self.device) };
        let context = query(ptr::null_mut(), "open the GPU", retain)?;
        Ok(self.context.get_or_init(|| Handle(context)).0)
    }

    /// Makes this GPU's context current on the calling thread until the result is dropped.
    pub(crate) fn enter(&'static self) -> Result<Context> {
        let ours = self.context()?;
        // SAFETY: the driver has started.
        let current = query(ptr::null_mut(), "find the context", |context| unsafe { sys::cuCtxGetCurrent(context) })?;
        let pushed = current != ours;
        if pushed {
            // SAFETY: the context is retained.
            check(unsafe { sys::cuCtxPushCurrent_v2(ours) }, "enter the GPU's context")?;
        }
        Ok(Context { gpu: self, pushed, thread_bound: std::marker::PhantomData })
    }
}

/// Proof that a GPU's context is current on this thread.
pub(crate) struct Context {
    pub gpu: &'static Gpu,
    pushed: bool,
    thread_bound: std::marker::PhantomData<*const ()>,
}

impl Context {
    /// Runs `work`, which sets something up without touching a stream, even while a CUDA graph is being captured.
    pub(super) fn outside_capture<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        // SAFETY: the driver swaps the thread's mode with the valid one that it is given.
        let swap =
            |mode| query(mode, "set the capture mode", |mode| unsafe { sys::cuThreadExchangeStreamCaptureMode(mode) });
        let previous = swap(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)?;
        let result = work();
        swap(previous)?;
        result
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if self.pushed {
            // SAFETY: `enter` pushed a context on this thread.
            let _ = unsafe { sys::cuCtxPopCurrent_v2(&mut ptr::null_mut()) };
        }
    }
}

/// One of the driver's opaque handles.
#[derive(Debug)]
pub(super) struct Handle<T>(pub *mut T);

// SAFETY: we never dereference a handle, and the driver takes them from any thread.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above; the driver's functions are thread-safe.
unsafe impl<T> Sync for Handle<T> {}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;
    use crate::Stream;
    use crate::gpu::Queue;

    #[test]
    #[ignore = "needs an NVIDIA GPU"]
    fn memory_works_without_pools() -> Result<()> {
        Driver::get()?;
        let gpu = Box::leak(Box::new(Gpu { has_pools: false, ..Gpu::describe(0)? }));
        // SAFETY: the default stream always exists.
        let queue = unsafe { Queue::new(gpu, Stream::default()) }?;
        let (memory, mut bytes) = (queue.allocate(4)?, [0; 4]);
        // SAFETY: each side has four bytes, and outlives the wait.
        unsafe {
            queue.upload(memory.address, b"data".as_ptr(), 4)?;
            queue.download(bytes.as_mut_ptr(), memory.address, 4)?;
        }
        queue.finish()?;
        assert_eq!(&bytes, b"data");
        assert_matches!(queue.allocate(gpu.memory * 64).err(), Some(Error::OutOfMemory(_)));
        Ok(())
    }
}
