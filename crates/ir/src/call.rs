//! What the compiler may know of one call: types, shapes and layouts, but no data.

use smallvec::SmallVec;

use crate::{DType, Scalar};

/// How many iterations an element may spend in `while` loops unless the caller says otherwise.
pub const DEFAULT_MAX_STEPS: u64 = 1_000_000;

/// Where an array lies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArrayInfo {
    pub dtype: DType,
    pub shape: SmallVec<usize, 4>,
    /// In bytes.
    pub strides: SmallVec<isize, 4>,
    /// Of the first element. The compiler looks only at its alignment.
    pub address: usize,
    /// Whether the bytes are in the other order than the machine's.
    pub swapped: bool,
}

impl ArrayInfo {
    /// A dense row-major array.
    pub fn contiguous(dtype: DType, shape: &[usize], address: usize) -> ArrayInfo {
        let mut strides = SmallVec::from_elem(0, shape.len());
        let mut stride = dtype.size() as isize;
        for (axis, &extent) in shape.iter().enumerate().rev() {
            strides[axis] = stride;
            stride = stride.saturating_mul(extent.max(1) as isize);
        }
        ArrayInfo { dtype, shape: shape.into(), strides, address, swapped: false }
    }
}

/// One argument of a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    /// An optional argument that was left out.
    Absent,
    /// A weak number: `Bool`, `I64`, `F64`, or `U64` for an integer that needs it.
    Number(Scalar),
    Array(ArrayInfo),
}

/// The arguments of one call. Two calls have the same *signature* if their arguments agree in variant, type, rank and
/// byte order; every other difference is seen only through a [`Symbol`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub arguments: SmallVec<Argument, 4>,
    pub max_steps: u64,
    /// The current iteration of each [`Step::Repeat`](crate::Step::Repeat) being run, outermost first.
    pub iterations: Vec<u64>,
    /// Whether a long axis stands for every length from 1 up, since no other plan will be made for the short ones.
    pub covers_short_sizes: bool,
}

/// A number that the runtime reads off a [`Call`]. The first field is an argument's position; axes count from the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    Number(u32),
    Size(u32, u8),
    /// In bytes.
    Stride(u32, u8),
    Address(u32),
    MaxSteps,
    /// Of the repeat that has this many others around it.
    Iteration(u32),
}

impl Call {
    pub fn new(arguments: impl IntoIterator<Item = Argument>) -> Call {
        let arguments = arguments.into_iter().collect();
        Call { arguments, max_steps: DEFAULT_MAX_STEPS, iterations: Vec::new(), covers_short_sizes: false }
    }

    /// The argument at `position`, if it is an array.
    #[inline]
    pub fn array(&self, position: u32) -> Option<&ArrayInfo> {
        match self.arguments.get(position as usize)? {
            Argument::Array(array) => Some(array),
            _ => None,
        }
    }

    /// The bits of `symbol`, if this call has it.
    #[inline]
    pub fn value(&self, symbol: Symbol) -> Option<u64> {
        Some(match symbol {
            Symbol::Number(position) => match self.arguments.get(position as usize)? {
                Argument::Number(number) => number.bits,
                _ => return None,
            },
            Symbol::Size(position, axis) => *self.array(position)?.shape.get(usize::from(axis))? as u64,
            Symbol::Stride(position, axis) => *self.array(position)?.strides.get(usize::from(axis))? as u64,
            Symbol::Address(position) => self.array(position)?.address as u64,
            Symbol::MaxSteps => self.max_steps,
            Symbol::Iteration(depth) => self.iterations.get(depth as usize).copied().unwrap_or(0),
        })
    }
}
