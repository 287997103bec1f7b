//! GPU memory in stream order, and pinned host memory.

use std::ptr;
use std::sync::{Mutex, OnceLock, PoisonError};

use cudarc::driver::sys;

use super::driver::{Context, Gpu, Handle, check, query};
use super::stream::{Queue, Stream};
use crate::Result;

/// What a GPU keeps between calls, because making it takes far longer than a call.
#[derive(Debug, Default)]
pub(super) struct Pools {
    device: OnceLock<Handle<sys::CUmemPoolHandle_st>>,
    words: Mutex<Vec<usize>>,
    lanes: Mutex<Vec<(usize, Stream)>>,
}

/// GPU memory that the work on one queue may use. Dropping it frees it once that work is done.
pub(crate) struct DeviceMemory<'q> {
    pub address: usize,
    queue: &'q Queue,
}

impl Queue {
    /// At least `bytes` bytes, aligned to 256.
    pub fn allocate(&self, bytes: usize) -> Result<DeviceMemory<'_>> {
        let pool = self.context.gpu.has_pools.then(|| self.context.pool()).transpose()?;
        let mut address = 0;
        // SAFETY: a context is current, and the pool and the stream are live.
        let status = unsafe {
            match pool {
                Some(pool) => sys::cuMemAllocFromPoolAsync(&raw mut address, bytes.max(1), pool, self.raw()),
                None => sys::cuMemAlloc_v2(&raw mut address, bytes.max(1)),
            }
        };
        if status != sys::CUresult::CUDA_SUCCESS {
            if let Some(pool) = pool {
                // What the pool took while it tried would be lost to other libraries.
                // SAFETY: the pool is live, and releases only what nothing uses.
                let _ = unsafe { sys::cuMemPoolTrimTo(pool, 0) };
            }
            check(status, &format!("allocate {bytes} bytes"))?;
        }
        Ok(DeviceMemory { address: address as usize, queue: self })
    }
}

impl Drop for DeviceMemory<'_> {
    fn drop(&mut self) {
        if self.queue.context.gpu.has_pools {
            // SAFETY: the memory came from this stream, and all its uses are ordered before this point on it.
            let _ = unsafe { sys::cuMemFreeAsync(self.address as u64, self.queue.raw()) };
        } else {
            let _ = self.queue.finish();
            // SAFETY: the work that used the memory is over.
            let _ = unsafe { sys::cuMemFree_v2(self.address as u64) };
        }
    }
}

/// `CUmemPoolProps`, whose fields cudarc names differently for each version of CUDA. Later versions gave meanings to
/// the reserved bytes, with 0 as each default.
#[repr(C)]
struct PoolProperties {
    allocation: sys::CUmemAllocationType,
    handles: sys::CUmemAllocationHandleType,
    location: sys::CUmemLocationType,
    device: i32,
    reserved: [usize; 1 + 64 / size_of::<usize>()],
}
const _: () = assert!(size_of::<PoolProperties>() == size_of::<sys::CUmemPoolProps>());

impl Context {
    /// A pool of our own: the device's default one gives its memory back at every synchronization, and changing that
    /// would change it for other libraries too.
    fn pool(&self) -> Result<sys::CUmemoryPool> {
        const DOING: &str = "make a memory pool";
        if let Some(pool) = self.gpu.pools.device.get() {
            return Ok(pool.0);
        }
        let properties = PoolProperties {
            allocation: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            handles: sys::CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE,
            location: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
            device: self.gpu.ordinal as i32,
            reserved: [0; _],
        };
        self.outside_capture(|| {
            // SAFETY: the properties are valid, and laid out as the driver's.
            let create = |pool| unsafe { sys::cuMemPoolCreate(pool, (&raw const properties).cast()) };
            let pool = query(ptr::null_mut(), DOING, create)?;
            let attribute = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            // SAFETY: this attribute's value is a `u64`.
            let keep = |bytes: *mut u64| unsafe { sys::cuMemPoolSetAttribute(pool, attribute, bytes.cast()) };
            query(self.gpu.memory as u64 / 16, DOING, keep)?;
            Ok(self.gpu.pools.device.get_or_init(|| Handle(pool)).0)
        })
    }

    /// The bytes that could be allocated now: those that are free, and those that our pool keeps unused.
    pub(super) fn available_memory(&self) -> Result<usize> {
        use sys::CUmemPool_attribute::{CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, CU_MEMPOOL_ATTR_USED_MEM_CURRENT};
        const DOING: &str = "measure the free memory";
        // SAFETY: a context is current.
        let free = query(0, DOING, |free| unsafe { sys::cuMemGetInfo_v2(free, &mut 0) })?;
        let Some(&Handle(pool)) = self.gpu.pools.device.get() else { return Ok(free) };
        // SAFETY: the value of each of the two attributes is a `u64`.
        let bytes =
            |which| query(0u64, DOING, |bytes| unsafe { sys::cuMemPoolGetAttribute(pool, which, bytes.cast()) });
        let (reserved, used) = (bytes(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)?, bytes(CU_MEMPOOL_ATTR_USED_MEM_CURRENT)?);
        Ok(free + reserved.saturating_sub(used) as usize)
    }

    /// Pinned memory for the life of the process. With unified addressing, which every 64-bit driver has, kernels
    /// reach it at the same address.
    fn pin(&self, bytes: usize) -> Result<usize> {
        let flags = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
        // SAFETY: a context is current.
        let allocate = |memory| unsafe { sys::cuMemHostAlloc(memory, bytes, flags) };
        Ok(self.outside_capture(|| query(ptr::null_mut(), "pin host memory", allocate))? as usize)
    }

    /// Borrows two words that both the host and kernels can reach, set to 0.
    pub(crate) fn shared_words(&self) -> Result<SharedWords<'_>> {
        const PAGE: usize = 4096;
        const CACHE_LINE: usize = 64;
        let pool = &self.gpu.pools.words;
        let mut free = pool.lock().unwrap_or_else(PoisonError::into_inner);
        let address = match free.pop() {
            Some(address) => address,
            None => {
                let page = self.pin(PAGE)?;
                free.extend((page + CACHE_LINE..page + PAGE).step_by(CACHE_LINE));
                page
            }
        };
        // SAFETY: the words are pinned for good, and ours alone until they go back to the pool.
        unsafe { (address as *mut [u64; 2]).write_volatile([0; 2]) };
        Ok(SharedWords { address, pool })
    }
}

/// Two words of pinned memory. A kernel that seldom writes them reports to the host with no fill and no copy.
pub(crate) struct SharedWords<'c> {
    pub address: usize,
    pool: &'c Mutex<Vec<usize>>,
}

impl SharedWords<'_> {
    /// The values left by the kernels that have finished.
    pub fn read(&self) -> [u64; 2] {
        // SAFETY: the words are pinned for good, and ours alone.
        unsafe { (self.address as *const [u64; 2]).read_volatile() }
    }
}

impl Drop for SharedWords<'_> {
    fn drop(&mut self) {
        self.pool.lock().unwrap_or_else(PoisonError::into_inner).push(self.address);
    }
}

/// One of several routes between host arrays and the GPU that work at the same time.
pub(crate) struct Lane {
    pub queue: Queue,
    /// [`Lane::BYTES`] pinned bytes, aligned to a page.
    pub buffer: *mut u8,
}

impl Lane {
    pub const BYTES: usize = 8 << 20;

    pub fn borrow(gpu: &'static Gpu) -> Result<Lane> {
        let context = gpu.enter()?;
        let free = gpu.pools.lanes.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let (buffer, stream) = match free {
            Some(lane) => lane,
            None => (context.pin(Lane::BYTES)?, context.new_stream()?),
        };
        Ok(Lane { queue: Queue { context, stream }, buffer: buffer as *mut u8 })
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        // After an error, a copy may still be using the buffer.
        let _ = self.queue.finish();
        let mut pool = self.queue.context.gpu.pools.lanes.lock().unwrap_or_else(PoisonError::into_inner);
        pool.push((self.buffer as usize, self.queue.stream));
    }
}
