//! PTX loaded by the driver, and launches of its kernels.

use std::ffi::{CStr, CString, c_void};
use std::ptr;
use std::sync::PoisonError;
use std::sync::atomic::{AtomicBool, Ordering};

use cudarc::driver::sys;

use super::driver::{Gpu, Handle, check, query};
use super::stream::Queue;
use crate::{Error, Result};

/// Modules that nothing will launch again, though earlier launches may still be running.
pub(super) type Retired = Vec<Handle<sys::CUmod_st>>;

/// Unloading waits for the whole GPU, so it is done for this many modules at once.
const RETIRED_BATCH: usize = 64;

pub(crate) struct Module {
    gpu: &'static Gpu,
    handle: Handle<sys::CUmod_st>,
    /// A CUDA graph may replay these kernels at any later time, so they must stay loaded.
    captured: AtomicBool,
}

/// A kernel of a [`Module`].
pub(crate) struct Function(Handle<sys::CUfunc_st>);

impl Module {
    /// Has the driver compile `ptx` for the queue's GPU, `quickly` if the kernels' speed does not matter. With
    /// `line_info` it keeps the `.loc` directives, for debuggers and profilers.
    pub fn load(queue: &Queue, ptx: String, quickly: bool, line_info: bool) -> Result<Module> {
        use sys::CUjit_option::{
            CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, CU_JIT_GENERATE_LINE_INFO,
            CU_JIT_OPTIMIZATION_LEVEL,
        };
        unload_retired(queue)?;
        let ptx = c_string(ptx)?;
        let mut log = [0u8; 4096];
        let mut options = [
            CU_JIT_ERROR_LOG_BUFFER,
            CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
            CU_JIT_OPTIMIZATION_LEVEL,
            CU_JIT_GENERATE_LINE_INFO,
        ];
        let [room, level, lines] =
            [log.len() - 1, if quickly { 1 } else { 4 }, line_info.into()].map(ptr::without_provenance_mut);
        let mut values = [log.as_mut_ptr().cast::<c_void>(), room, level, lines];
        // SAFETY: the text ends in a NUL, and the options have their values.
        let load = |module| unsafe {
            sys::cuModuleLoadDataEx(
                module,
                ptr::from_ref::<CStr>(&ptx).cast(),
                options.len() as u32,
                options.as_mut_ptr(),
                values.as_mut_ptr(),
            )
        };
        match queue.context.outside_capture(|| query(ptr::null_mut(), "compile a kernel", load)) {
            Ok(handle) => {
                Ok(Module { gpu: queue.context.gpu, handle: Handle(handle), captured: AtomicBool::new(false) })
            }
            Err(Error::Device(message)) => {
                let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
                Err(Error::Device(format!("{message}\n{log}").trim_end().into()))
            }
            Err(other) => Err(other),
        }
    }

    pub fn function(&self, queue: &Queue, name: &str) -> Result<Function> {
        let name = c_string(name.into())?;
        // SAFETY: the module is loaded in the current context, and the name ends in a NUL.
        let find = |function| unsafe { sys::cuModuleGetFunction(function, self.handle.0, name.as_ptr()) };
        Ok(Function(Handle(queue.context.outside_capture(|| query(ptr::null_mut(), "find a kernel", find))?)))
    }

    pub fn keep_for_graphs(&self) {
        self.captured.store(true, Ordering::Relaxed);
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        if !*self.captured.get_mut() {
            self.gpu.retired.lock().unwrap_or_else(PoisonError::into_inner).push(Handle(self.handle.0));
        }
    }
}

fn c_string(text: String) -> Result<CString> {
    CString::new(text).map_err(|_| Error::Bug("PTX holds a NUL character".into()))
}

fn unload_retired(queue: &Queue) -> Result<()> {
    let mut retired = queue.context.gpu.retired.lock().unwrap_or_else(PoisonError::into_inner);
    if retired.len() < RETIRED_BATCH || queue.is_capturing()? {
        return Ok(());
    }
    // SAFETY: a context is current.
    check(unsafe { sys::cuCtxSynchronize() }, "run a kernel")?;
    // SAFETY: these modules were retired before that wait, so none of their kernels is running.
    retired.drain(..).try_for_each(|module| check(unsafe { sys::cuModuleUnload(module.0) }, "unload a kernel"))
}

impl Function {
    /// # Safety
    /// The module is still loaded, `parameters` point at values of the kernel's parameter types, and all memory that
    /// the kernel reaches through them stays valid until it has run. If `early`, it was printed for an early launch.
    pub unsafe fn launch(
        &self,
        queue: &Queue,
        groups: u64,
        lanes: u32,
        early: bool,
        parameters: &mut [*mut c_void],
    ) -> Result<()> {
        let groups = i32::try_from(groups)
            .map_err(|_| Error::Device(format!("a kernel needs {groups} blocks, more than a GPU can launch")))?;
        let (groups, stream, parameters, none) = (groups as u32, queue.raw(), parameters.as_mut_ptr(), ptr::null_mut());
        // SAFETY: the caller's promise. The driver copies the parameters and the attribute before it returns.
        let status = unsafe {
            if early {
                let mut overlap = sys::CUlaunchAttribute {
                    id: sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                    pad: [0; 4],
                    value: sys::CUlaunchAttributeValue { programmaticStreamSerializationAllowed: 1 },
                };
                let config = sys::CUlaunchConfig {
                    gridDimX: groups,
                    gridDimY: 1,
                    gridDimZ: 1,
                    blockDimX: lanes,
                    blockDimY: 1,
                    blockDimZ: 1,
                    sharedMemBytes: 0,
                    hStream: stream,
                    attrs: &raw mut overlap,
                    numAttrs: 1,
                };
                sys::cuLaunchKernelEx(&config, self.0.0, parameters, none)
            } else {
                // Older drivers have only this.
                sys::cuLaunchKernel(self.0.0, groups, 1, 1, lanes, 1, 1, 0, stream, parameters, none)
            }
        };
        check(status, "launch a kernel")
    }
}
