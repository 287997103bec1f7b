//! What back ends get: kernels whose nodes are in order.

use crate::{BufferId, DType, Id, Program};

/// The kind of machine that a plan is scheduled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// An NVIDIA GPU of at least this compute capability, such as 89. Groups are thread blocks.
    Gpu { arch: u32 },
    /// A CPU with vectors of this many bytes. Groups are tasks for threads, and their lanes run in lockstep.
    Cpu { vector_bytes: u32 },
    /// Sequential code: one group of one lane, with a loop for each axis.
    C,
    /// The simplest schedule, with no op expanded: one lane for each element, and groups of many lanes.
    Interpreter,
}

/// A scheduled program. Each step launches a kernel.
pub type Plan = Program<Kernel>;

impl Plan {
    /// How many instructions its kernels and their routines have.
    pub fn instruction_count(&self) -> usize {
        let mut count = 0;
        for Kernel { code, .. } in self.work() {
            let blocks = code.routines.iter().map(|routine| &routine.body).chain([&code.body]);
            blocks.for_each(|block| Inst::visit_all(block, &mut |_| count += 1));
        }
        count
    }
}

/// Code that runs once for each lane of each group. Groups run in any order, or all at once.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// An identifier, different from those of the plan's other kernels.
    pub name: String,
    /// The scheduler's name for the strategy that it chose.
    pub strategy: &'static str,
    pub lanes: u32,
    /// An invariant `Index`. There is nothing to launch if it is 0.
    pub groups: Id,
    /// An invariant `F64`: about how many basic operations the whole launch does.
    pub work: Id,
    pub code: Code,
}

/// A linearized effect.
#[derive(Clone, Debug, Default)]
pub struct Code {
    /// Buffers that are only read, then those that are written, each in the program's order; then values.
    pub parameters: Vec<Parameter>,
    /// The `Shared` and `Private` buffers.
    pub locals: Vec<BufferId>,
    pub body: Block,
    /// What `Call` nodes call, each before its callers.
    pub routines: Vec<Routine>,
    /// At least as many levels as its blocks are nested.
    pub depth: usize,
}

impl Code {
    /// Runs `work`, which may recurse on the nesting of blocks, whatever stack the calling thread has.
    pub fn with_room<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        const SHALLOW: usize = 24;
        /// Enough for an unoptimized build. It is touched only as far as it is used.
        const BYTES_PER_LEVEL: usize = 16 << 10;
        if self.depth <= SHALLOW {
            return work();
        }
        std::thread::scope(|scope| {
            let roomy = std::thread::Builder::new().stack_size((1 << 20) + self.depth * BYTES_PER_LEVEL);
            let thread = roomy.spawn_scoped(scope, work).expect("there is memory for a thread");
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

/// Takes the blocks apart one by one, where dropping them whole would recurse.
impl Drop for Code {
    fn drop(&mut self) {
        while let Some(inst) = self.body.pop() {
            if let Inst::Loop { head: first, body: second, .. } | Inst::If { arms: [first, second], .. } = inst {
                self.body.extend(first.into_iter().chain(second));
            }
        }
    }
}

/// What a kernel is launched with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameter {
    /// The address of the buffer's first element.
    Buffer { buffer: BufferId, written: bool },
    /// An invariant node, computed by the host. The kernel treats it as a leaf.
    Value(Id),
}

/// The body of some `Call` nodes.
#[derive(Clone, Debug)]
pub struct Routine {
    /// The calls' first source.
    pub node: Id,
    pub arguments: Vec<DType>,
    pub body: Block,
    pub results: Vec<Id>,
}

pub type Block = Vec<Inst>;

/// A node in its place. Every value is defined before its uses, in their block or one around it.
///
/// These have no instruction: constants and parameters; `Range` and `Carried`, which their loop defines; `Tuple`; and
/// nodes that only order effects.
#[derive(Clone, Debug)]
pub enum Inst {
    /// Any node that has no variant below.
    Node(Id),
    /// A load or store, and its predicate unless that is sure to hold here.
    Access { node: Id, when: Option<Id> },
    /// While the range lasts: run `head`, leave unless `proceed` holds, run `body`, then give all the variables their
    /// next values at once. `Void` variables need no code.
    Loop { node: Id, head: Block, body: Block },
    /// The chosen arm, then the other. Each ends by yielding its values.
    If { node: Id, arms: [Block; 2] },
}

impl Inst {
    pub fn node(&self) -> Id {
        match *self {
            Inst::Node(node) | Inst::Access { node, .. } | Inst::Loop { node, .. } | Inst::If { node, .. } => node,
        }
    }

    /// Calls `visit` on each instruction of `block` and of the blocks inside it, in order.
    pub fn visit_all(block: &[Inst], visit: &mut impl FnMut(&Inst)) {
        let (mut current, mut outer) = (block.iter(), Vec::new());
        loop {
            let Some(inst) = current.next() else {
                let Some(rest) = outer.pop() else { return };
                current = rest;
                continue;
            };
            visit(inst);
            if let Inst::Loop { head: first, body: second, .. } | Inst::If { arms: [first, second], .. } = inst {
                outer.extend([std::mem::replace(&mut current, first.iter()), second.iter()]);
            }
        }
    }
}
