//! The interpreter, which defines what a kernel means.
//!
//! A kernel becomes a flat tape over registers that each hold one value for every lane, so an op is dispatched once
//! for a whole group. Arithmetic cannot fault and runs on all lanes; a mask guards only memory and merges.

mod lanes;
mod machine;
mod registers;
mod tape;
mod watch;

use std::fmt;
use std::ops::Range;

use miniptx_ir::{Id, Kernel, Parameter, Plan, Storage};

pub use watch::Watch;

/// A kernel that is ready to run.
pub struct Interpreter {
    name: String,
    lanes: usize,
    tape: tape::Tape,
    /// The buffer parameters, then the local buffers.
    buffers: Vec<BufferInfo>,
}

struct BufferInfo {
    name: String,
    storage: Storage,
    /// Less than the type's size if the elements are misaligned, and so are reached in parts.
    element_size: usize,
    /// For a `Shared` or `Private` buffer.
    local_bytes: Option<usize>,
}

/// Some groups of one launch.
pub struct Launch<'a> {
    pub groups: Range<u64>,
    /// An address or a value for each of the kernel's parameters.
    pub parameters: &'a [u64],
    /// For each of the kernel's buffer parameters, the addresses that it may touch.
    pub memory: &'a [Range<usize>],
}

/// Why a launch did not finish. All but [`Fault::Stopped`] are bugs in the kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    Stopped,
    Broken { kernel: String, node: Id, group: u64, lane: usize, what: String, problem: Problem },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem {
    OutOfRange,
    Misaligned,
    /// A read of memory that nothing has written.
    Unwritten,
    /// Two lanes or groups reach one element, at least one to change it, with nothing to order them.
    Race,
    /// A barrier that part of the group does not reach, or a shuffle that part of a warp does not.
    Divergent,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Fault::Broken { kernel, node, group, lane, what, problem } = self else {
            return f.write_str("the launch was stopped");
        };
        let problem = match problem {
            Problem::OutOfRange => "is out of range",
            Problem::Misaligned => "is misaligned",
            Problem::Unwritten => "finds nothing written",
            Problem::Race => "races with another",
            Problem::Divergent => "is not reached by all lanes",
        };
        write!(f, "in kernel {kernel}, group {group}, lane {lane}: {what} at {node:?} {problem}")
    }
}

impl std::error::Error for Fault {}

impl Interpreter {
    pub fn new(plan: &Plan, kernel: &Kernel) -> Interpreter {
        let passed = kernel.code.parameters.iter().filter_map(|parameter| match *parameter {
            Parameter::Buffer { buffer, .. } => Some(buffer),
            Parameter::Value(_) => None,
        });
        let all: Vec<_> = passed.chain(kernel.code.locals.iter().copied()).collect();
        let tape = kernel.code.with_room(|| tape::record(plan, kernel, &all));
        let mut element_sizes: Vec<_> = all.iter().map(|&id| plan[id].dtype.size()).collect();
        for action in &tape.actions {
            if let tape::Action::Access(access) = action {
                element_sizes[access.buffer] = element_sizes[access.buffer].min(access.dtype.size());
            }
        }
        let buffers = all.iter().zip(element_sizes).map(|(&id, element_size)| {
            let buffer = &plan[id];
            BufferInfo {
                name: buffer.name.clone(),
                storage: buffer.storage,
                element_size,
                local_bytes: matches!(buffer.storage, Storage::Shared | Storage::Private)
                    .then(|| crate::local_bytes(&plan.graph, buffer)),
            }
        });
        Interpreter { name: kernel.name.clone(), lanes: kernel.lanes as usize, tape, buffers: buffers.collect() }
    }

    /// Runs the groups in order. Accesses that are out of range or misaligned are always reported, and the other
    /// [`Problem`]s if there is a `watch`. `stop` is asked now and then whether to give up.
    ///
    /// # Safety
    /// Each range in `launch.memory` can be read, and written if the kernel writes that buffer, and no other thread
    /// accesses an element that these groups write or writes one that they read.
    pub unsafe fn run(&self, launch: &Launch, watch: Option<&mut Watch>, stop: &dyn Fn() -> bool) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        let mut machine = unsafe { machine::Machine::new(self, launch, watch) };
        launch.groups.clone().try_for_each(|group| machine.run_group(group, stop))
    }
}
