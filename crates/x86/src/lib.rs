//! MiniPTX's native back end: compiles a plan's kernels to AVX2 or AVX-512 code, in this process.
//!
//! ```text
//! kernel ─ select ─ virtual registers ─ allocate ─ listing ─ encode ─ executable pages
//! ```
//!
//! A kernel's lanes are the elements of vectors. It has one lane, or a power of two that fills whole vectors of 32-bit
//! elements; a value is then as many registers as its type needs, and their instructions hide each other's latency.

mod allocate;
mod builder;
mod encode;
mod frame;
mod isa;
mod mir;
mod select;

use std::fmt;
use std::ops::Range;

use memmap2::{Mmap, MmapMut};
use miniptx_ir::{Kernel, Plan};

use encode::Listing;
pub use isa::Isa;

/// The most memory that a kernel may want for its buffers and spills, on each thread.
const MAX_FRAME_BYTES: usize = 1 << 30;

#[derive(Debug)]
pub enum Error {
    /// The plan was not scheduled and expanded for this back end.
    Unsupported(String),
    /// The system gave no executable memory.
    Memory(std::io::Error),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Error::Unsupported(what) => write!(f, "the x86-64 back end cannot compile {what}"),
            Error::Memory(error) => write!(f, "the system gave no executable memory: {error}"),
        }
    }
}

impl std::error::Error for Error {}

impl From<iced_x86::IcedError> for Error {
    fn from(error: iced_x86::IcedError) -> Error {
        Error::Unsupported(format!("an instruction: {error}"))
    }
}

fn compile(plan: &Plan, kernel: &Kernel, isa: Isa) -> Result<Listing, Error> {
    let listing = allocate::allocate(kernel.code.with_room(|| select::select(plan, kernel, isa))?, isa);
    if listing.frame_bytes > MAX_FRAME_BYTES {
        return Err(Error::Unsupported(format!("a kernel whose frame is over {MAX_FRAME_BYTES} bytes")));
    }
    Ok(listing)
}

/// The code of `plan`, which is scheduled for [`Isa::target`], in Intel syntax. This works on any CPU.
pub fn assembly(plan: &Plan, isa: Isa) -> Result<String, Error> {
    let mut text = format!("; x86-64 with {isa}\n");
    for kernel in plan.work() {
        text.push('\n');
        compile(plan, kernel, isa)?.print(&kernel.name, &mut text)?;
    }
    Ok(text)
}

/// How a launch writes the buffers that it does not also read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stores {
    Cached,
    /// Whole cache lines go straight to memory, and are not read from it first. This suits what no cache would hold.
    Streamed,
}

struct Entry {
    offset: usize,
    parameters: usize,
    frame_bytes: usize,
}

/// The kernels of a plan, in pages that are executable, no longer writable, and freed with it.
pub struct Executable {
    pages: Mmap,
    entries: Vec<Entry>,
}

impl Executable {
    /// Compiles `plan`, which is scheduled for [`Isa::target`].
    pub fn new(plan: &Plan, isa: Isa) -> Result<Executable, Error> {
        if !isa.is_available() {
            return Err(Error::Unsupported(format!("for {isa} on a CPU without it")));
        }
        let mut image = Vec::new();
        let mut entries = Vec::new();
        for kernel in plan.work() {
            let listing = compile(plan, kernel, isa)?;
            let offset = listing.encode(&mut image)?;
            entries.push(Entry { offset, parameters: kernel.code.parameters.len(), frame_bytes: listing.frame_bytes });
        }
        let mut pages = MmapMut::map_anon(image.len()).map_err(Error::Memory)?;
        pages.copy_from_slice(&image);
        Ok(Executable { pages: pages.make_exec().map_err(Error::Memory)?, entries })
    }

    /// The size of the machine code and its constants.
    pub fn code_bytes(&self) -> usize {
        self.pages.len()
    }

    /// Runs some `groups` of the kernel at this position in [`Plan::work`], on the calling thread.
    ///
    /// # Safety
    ///
    /// `parameters` are the kernel's for a call that the plan's guards accept: addresses of buffers of the plan's shapes
    /// and strides, which nothing but this launch writes meanwhile, then values. `groups` are among the launch's.
    pub unsafe fn run(&self, kernel: usize, groups: Range<u64>, parameters: &[u64], stores: Stores) {
        let entry = &self.entries[kernel];
        if groups.is_empty() {
            return;
        }
        frame::with_frame(entry.frame_bytes, |words| {
            words[frame::GROUP as usize / 8] = groups.start;
            words[frame::END as usize / 8] = groups.end;
            words[frame::STREAMING_MASK as usize / 8] = match stores {
                Stores::Cached => u64::MAX,
                Stores::Streamed => frame::CACHE_LINE as u64 - 1,
            };
            words[frame::PARAMETERS as usize / 8..][..entry.parameters].copy_from_slice(parameters);
            #[cfg(target_arch = "x86_64")]
            type Function = unsafe extern "sysv64" fn(*mut u64);
            #[cfg(not(target_arch = "x86_64"))]
            type Function = unsafe fn(*mut u64);
            // SAFETY: `new` checked that this CPU has the instructions, and put a function of this type at the offset.
            // It touches only a frame of this size and the elements that the caller vouches for.
            unsafe {
                std::mem::transmute::<*const u8, Function>(self.pages[entry.offset..].as_ptr())(words.as_mut_ptr())
            }
        });
    }
}
