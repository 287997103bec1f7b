//! Room to recurse on a formula's nesting, whatever stack the calling thread has.
//!
//! Nesting is limited, but the limits need more than the 1 MB that Windows gives a thread. Ordinary formulas are
//! shallow and stay on the caller's stack; work that turns out deep starts over on a thread with room for the limits.

use miniptx_ir::Span;

use crate::diagnostic::{Code, Diagnostic, Result};

const MAX_LEVELS: u32 = 16_000;
/// How much of the caller's stack is used. A thread may have as little as 128 KB.
const SHALLOW_BYTES: usize = 64 << 10;
/// Reserved, and touched only as far as it is used. Sized for the frames of an unoptimized build.
const DEEP_BYTES: usize = 256 << 20;

/// How much deeper a recursion may go.
#[derive(Clone, Copy)]
pub(crate) struct Stack {
    levels: u32,
    base: usize,
    bytes: usize,
}

/// About where the stack ends now.
fn stack_address() -> usize {
    let local = 0_u8;
    (&raw const local).addr()
}

impl Stack {
    fn starting_here(bytes: usize) -> Stack {
        Stack { levels: MAX_LEVELS, base: stack_address(), bytes }
    }

    pub fn enter(&mut self, span: Span) -> Result<()> {
        if self.levels == 0 || stack_address().abs_diff(self.base) > self.bytes {
            let message = "the formula passes the limit on nesting once its calls are inlined";
            return Err(Diagnostic::new(Code::TooDeep, span, message).with_mend("write the recursion as a loop"));
        }
        self.levels -= 1;
        Ok(())
    }

    pub fn leave(&mut self) {
        self.levels += 1;
    }
}

pub(crate) fn with_room<T: Send>(work: impl Fn(Stack) -> Result<T> + Sync) -> Result<T> {
    let span = match work(Stack::starting_here(SHALLOW_BYTES)) {
        Err(error) if error.is(Code::TooDeep) => error.span,
        outcome => return outcome,
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .stack_size(DEEP_BYTES + (1 << 20))
            .spawn_scoped(scope, || work(Stack::starting_here(DEEP_BYTES)))
            .map_err(|error| Diagnostic::new(Code::TooDeep, span, format!("no memory for nesting so deep: {error}")))?
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
