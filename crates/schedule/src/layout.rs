//! Where elements lie: turning an access by position into one by offset.

use miniptx_ir::{BufferId, DType, Graph, Id, Ids, Op, Storage, Symbol, Target};

use crate::scheduler::Scheduler;

/// The widest step between neighbours that gets a kernel of its own: interleaved channels, or a reversal.
const SMALL_STRIDE: i64 = 4;

/// How the elements of a buffer are reached.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// In elements, or in bytes if `bytewise`.
    pub strides: Ids,
    /// The elements are not aligned, so each is moved one byte at a time.
    bytewise: bool,
    swapped: bool,
}

impl Scheduler<'_> {
    /// Makes `buffer` dense, with its axes in this `order` from the outermost.
    pub fn lay_out_densely(&mut self, buffer: BufferId, order: &[usize]) {
        let shape = self.program[buffer].shape.clone();
        let mut stride = self.index(1);
        let mut strides = Ids::from_elem(stride, shape.len());
        for &axis in order.iter().rev() {
            strides[axis] = stride;
            stride = self.mul(stride, shape[axis]);
        }
        self.program[buffer].strides = strides;
    }

    /// Gives strides to the buffers that no kernel touches, such as empty results.
    pub fn lay_out_the_rest(&mut self) {
        for buffer in (0..self.program.buffers.len() as u32).map(BufferId) {
            if !matches!(self.program[buffer].storage, Storage::Argument(_)) {
                self.layout(buffer);
            }
        }
    }

    pub fn layout(&mut self, buffer: BufferId) -> Layout {
        if let Some(known) = self.layouts.get(&buffer) {
            return known.clone();
        }
        let rank = self.program[buffer].shape.len();
        let layout = if let Storage::Argument(position) = self.program[buffer].storage {
            self.argument_layout(buffer, position)
        } else {
            if self.program[buffer].strides.len() != rank {
                self.lay_out_densely(buffer, &Vec::from_iter(0..rank));
            }
            Layout { strides: self.program[buffer].strides.clone(), ..Layout::default() }
        };
        self.layouts.insert(buffer, layout.clone());
        layout
    }

    /// The sample's layout class: each stride is dense, zero, small, or a symbol.
    fn argument_layout(&mut self, buffer: BufferId, position: u32) -> Layout {
        let (shape, size) = (self.program[buffer].shape.clone(), self.program[buffer].dtype.size() as i64);
        let array = self.program.sample.call.array(position).expect("the verifier checks arguments");
        let (swapped, sample) = (array.swapped, array.strides.clone());
        let mut axes: Vec<usize> = (0..shape.len()).filter(|&axis| self.as_int(shape[axis]) != Some(1)).collect();
        axes.sort_by_key(|&axis| sample[axis].unsigned_abs());

        let zero = self.index(0);
        let mut bytes = Ids::from_elem(zero, shape.len());
        let mut layout = Layout { strides: bytes.clone(), bytewise: false, swapped };
        let mut dense = self.index(1);
        for axis in axes {
            let stride = self.intern(Op::Param(Symbol::Stride(position, axis as u8)), DType::Index, &[]);
            bytes[axis] = stride;
            let dense_bytes = self.with_int(Op::Mul, dense, size);
            let is_dense = self.eq(stride, dense_bytes);
            let elements = if self.program.decide(is_dense) {
                dense
            } else if !self.decide_multiple(stride, size) {
                layout.bytewise = true;
                dense
            } else {
                let elements = self.with_int(Op::Div, stride, size);
                let distance = self.abs(elements);
                if self.program.decide_int(Op::Le, distance, SMALL_STRIDE) {
                    let fixed = self.program.fix(elements);
                    self.index(fixed)
                } else {
                    elements
                }
            };
            layout.strides[axis] = elements;
            if elements != zero {
                dense = self.mul(elements, shape[axis]);
            }
        }
        // Only x86 moves a misaligned element like any other.
        layout.bytewise |= !matches!(self.options.target, Target::Cpu { .. }) && !self.is_aligned(buffer, size);
        if layout.bytewise {
            layout.strides = bytes;
        }
        layout
    }

    /// Whether the first element of `buffer` is at a multiple of `bytes`, at most 16, for every call that is served.
    pub fn is_aligned(&mut self, buffer: BufferId, bytes: i64) -> bool {
        let Storage::Argument(position) = self.program[buffer].storage else { return true };
        let address = self.intern(Op::Param(Symbol::Address(position)), DType::Index, &[]);
        self.decide_multiple(address, bytes)
    }

    /// Whether `buffer` is accessed as whole elements of its own type.
    pub fn is_native(&self, buffer: BufferId) -> bool {
        self.layouts.get(&buffer).is_none_or(|layout| !layout.bytewise && !layout.swapped)
    }

    pub fn offset(&mut self, strides: &[Id], indices: &[Id]) -> Id {
        let terms: Ids = indices.iter().zip(strides).map(|(&index, &stride)| self.mul(index, stride)).collect();
        let offset = terms.into_iter().reduce(|a, b| self.add(a, b)).unwrap_or_else(|| self.index(0));
        self.simplest(offset)
    }

    pub fn flat_load(&mut self, buffer: BufferId, after: Id, when: Id, indices: &[Id]) -> Id {
        let (layout, dtype) = (self.layout(buffer), self.program[buffer].dtype);
        let offset = self.offset(&layout.strides, indices);
        if self.is_native(buffer) || dtype.size() == 1 {
            return self.load(buffer, dtype, after, when, &[offset]);
        }
        let raw = DType::int(dtype.size(), false);
        let bytes: Vec<Id> = if layout.bytewise {
            let offsets = self.byte_offsets(offset, dtype);
            offsets.into_iter().map(|offset| self.load(buffer, DType::U8, after, when, &[offset])).collect()
        } else {
            let whole = self.load(buffer, raw, after, when, &[offset]);
            self.split_bytes(whole, false)
        };
        let bits = self.join_bytes(bytes, layout.swapped);
        self.bitcast(bits, dtype)
    }

    pub fn flat_store(&mut self, buffer: BufferId, after: Id, when: Id, value: Id, indices: &[Id]) -> Id {
        let (layout, dtype) = (self.layout(buffer), self.program[buffer].dtype);
        let offset = self.offset(&layout.strides, indices);
        if self.is_native(buffer) || dtype.size() == 1 {
            return self.store(buffer, after, when, value, &[offset]);
        }
        let bits = self.bitcast(value, DType::int(dtype.size(), false));
        let bytes = self.split_bytes(bits, layout.swapped);
        if !layout.bytewise {
            let swapped = self.join_bytes(bytes, false);
            return self.store(buffer, after, when, swapped, &[offset]);
        }
        let offsets = self.byte_offsets(offset, dtype);
        let stores: Ids =
            bytes.into_iter().zip(offsets).map(|(byte, at)| self.store(buffer, after, when, byte, &[at])).collect();
        self.seq(&stores)
    }

    fn byte_offsets(&mut self, first: Id, dtype: DType) -> Vec<Id> {
        (0..dtype.size() as i64).map(|byte| self.with_int(Op::Add, first, byte)).collect()
    }

    /// The bytes of the unsigned `bits`, from the lowest or, if `reversed`, from the highest.
    fn split_bytes(&mut self, bits: Id, reversed: bool) -> Vec<Id> {
        let size = self.dtype(bits).size();
        let wide = self.cast(bits, DType::int(size.max(4), false));
        let byte = |graph: &mut Graph, number: usize| {
            let shifted = graph.with_int(Op::Shr, wide, 8 * number as i64);
            graph.cast(shifted, DType::U8)
        };
        (0..size).map(|number| byte(self, if reversed { size - 1 - number } else { number })).collect()
    }

    /// The inverse of [`Scheduler::split_bytes`].
    fn join_bytes(&mut self, mut bytes: Vec<Id>, reversed: bool) -> Id {
        if !reversed {
            bytes.reverse();
        }
        let wide = DType::int(bytes.len().max(4), false);
        let mut bits = self.cast(bytes[0], wide);
        for &byte in &bytes[1..] {
            let (shifted, byte) = (self.with_int(Op::Shl, bits, 8), self.cast(byte, wide));
            bits = self.or(shifted, byte);
        }
        self.cast(bits, DType::int(bytes.len(), false))
    }
}
