//! Arithmetic on where an array's elements lie.

use std::cmp::Reverse;
use std::ops::Range;

use miniptx_ir::{ArrayInfo, DType, MAX_RANK};
use smallvec::SmallVec;

use crate::{Error, Result};

pub(crate) type Shape = SmallVec<usize, 4>;

/// The bytes of a dense array of this type and shape.
pub(crate) fn dense_bytes(dtype: DType, shape: impl Iterator<Item = usize> + Clone) -> Result<usize> {
    // As in NumPy, an empty array's other axes must still fit, so that its strides do.
    let bytes = shape.clone().try_fold(dtype.size(), |bytes, extent| bytes.checked_mul(extent.max(1)));
    match bytes.filter(|&bytes| isize::try_from(bytes).is_ok()) {
        Some(bytes) => Ok(if shape.clone().any(|extent| extent == 0) { 0 } else { bytes }),
        None => {
            let shape: Vec<_> = shape.collect();
            Err(Error::OutOfMemory(format!("an array of {dtype} with shape {shape:?} is larger than any memory")))
        }
    }
}

/// Refuses what describes no array that we can take.
pub(crate) fn check(ArrayInfo { dtype, shape, strides, .. }: &ArrayInfo) -> Result<()> {
    if shape.len() > MAX_RANK {
        return Err(Error::Input(format!("an array has rank {}, and the limit is {MAX_RANK}", shape.len())));
    }
    if !DType::ELEMENTS.contains(dtype) || shape.len() != strides.len() {
        return Err(Error::Input(format!("no array has type {dtype}, shape {shape:?} and strides {strides:?}")));
    }
    dense_bytes(*dtype, shape.iter().copied()).map(drop)
}

/// What the runtime asks of an array that exists, so that none of its offsets overflows.
pub(crate) trait Layout {
    fn is_empty(&self) -> bool;
    /// The addresses from the lowest element to the end of the highest.
    fn extent(&self) -> Range<usize>;
    /// From the one with the longest stride to the one with the shortest.
    fn axes_outermost_first(&self) -> Shape;
    fn is_row_major(&self) -> bool;
    /// False only if the two are sure to share no byte.
    fn may_overlap(&self, other: &ArrayInfo) -> bool;
    /// False only if no two elements share a byte.
    fn may_overlap_itself(&self) -> bool;
    /// Whether each position of the two is the same bytes.
    fn coincides_with(&self, other: &ArrayInfo) -> bool;
    /// The same elements in the same order of axes, but without gaps, at `address`. A broadcast axis stays one.
    fn packed(&self, address: usize) -> ArrayInfo;
    /// The size of the packed form, or the greatest `usize` if it is more.
    fn packed_bytes(&self) -> usize;
    /// The part that a box of the broadcast shape needs.
    fn part(&self, piece: &Piece) -> ArrayInfo;
}

impl Layout for ArrayInfo {
    fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    fn extent(&self) -> Range<usize> {
        if self.is_empty() {
            return self.address..self.address;
        }
        let (mut start, mut end) = (self.address, self.address + self.dtype.size());
        for (&extent, &stride) in self.shape.iter().zip(&self.strides) {
            let bound = if stride < 0 { &mut start } else { &mut end };
            *bound = bound.wrapping_add_signed(stride.wrapping_mul(extent as isize - 1));
        }
        start..end
    }

    fn axes_outermost_first(&self) -> Shape {
        let mut axes: Shape = (0..self.shape.len()).collect();
        axes.sort_by_key(|&axis| Reverse(self.strides[axis].unsigned_abs()));
        axes
    }

    fn is_row_major(&self) -> bool {
        self.is_empty() || self.coincides_with(&ArrayInfo::contiguous(self.dtype, &self.shape, self.address))
    }

    fn may_overlap(&self, other: &ArrayInfo) -> bool {
        let (mine, theirs) = (self.extent(), other.extent());
        mine.start.max(theirs.start) < mine.end.min(theirs.end)
    }

    fn may_overlap_itself(&self) -> bool {
        let mut covered = self.dtype.size();
        let mut axes = self.axes_outermost_first().into_iter().rev().filter(|&axis| self.shape[axis] > 1);
        !self.is_empty()
            && axes.any(|axis| {
                let stride = self.strides[axis].unsigned_abs();
                let overlaps = stride < covered;
                covered += stride * (self.shape[axis] - 1);
                overlaps
            })
    }

    fn coincides_with(&self, other: &ArrayInfo) -> bool {
        (self.address, self.dtype.size(), &self.shape) == (other.address, other.dtype.size(), &other.shape)
            && (0..self.shape.len()).all(|axis| self.shape[axis] == 1 || self.strides[axis] == other.strides[axis])
    }

    fn packed(&self, address: usize) -> ArrayInfo {
        let mut packed = ArrayInfo { address, ..self.clone() };
        let mut stride = self.dtype.size() as isize;
        for axis in self.axes_outermost_first().into_iter().rev().filter(|&axis| self.strides[axis] != 0) {
            packed.strides[axis] = stride;
            stride = stride.saturating_mul(self.shape[axis].max(1) as isize);
        }
        packed
    }

    fn packed_bytes(&self) -> usize {
        let length = |(&extent, &stride): (&usize, &isize)| if stride == 0 { extent.min(1) } else { extent };
        self.shape.iter().zip(&self.strides).map(length).fold(self.dtype.size(), usize::saturating_mul)
    }

    fn part(&self, piece: &Piece) -> ArrayInfo {
        let mut part = self.clone();
        let missing = piece.shape.len() - self.shape.len();
        for axis in (0..self.shape.len()).filter(|&axis| self.shape[axis] != 1) {
            part.shape[axis] = piece.shape[missing + axis];
            part.address = part.address.wrapping_add_signed(piece.origin[missing + axis] as isize * self.strides[axis]);
        }
        part
    }
}

/// A box of positions.
#[derive(Clone, Debug)]
pub(crate) struct Piece {
    pub origin: Shape,
    pub shape: Shape,
}

/// Cuts the positions of `array` into boxes of at most `limit` of them, each as near to one run of its memory as can be.
pub(crate) fn pieces(array: &ArrayInfo, limit: usize) -> Vec<Piece> {
    let mut pieces = vec![Piece { origin: SmallVec::from_elem(0, array.shape.len()), shape: array.shape.clone() }];
    let mut room = limit.max(1);
    for axis in array.axes_outermost_first().into_iter().rev() {
        let extent = array.shape[axis];
        if extent > room {
            let cut = |start: usize, mut piece: Piece| {
                (piece.origin[axis], piece.shape[axis]) = (start, room.min(extent - start));
                piece
            };
            let starts = (0..extent).step_by(room);
            pieces = starts.flat_map(|start| pieces.iter().map(move |piece| cut(start, piece.clone()))).collect();
        }
        room = (room / extent.max(1)).max(1);
    }
    pieces
}

/// Copies between two host arrays of one shape and type.
///
/// # Safety
/// `from` can be read and `to` written, and they do not overlap.
pub(crate) unsafe fn copy(to: &ArrayInfo, from: &ArrayInfo) {
    // SAFETY: the caller's promise.
    unsafe { copy_with::<false>(to, from) }
}

/// Likewise, into memory that will not be read soon.
///
/// # Safety
/// As for [`copy`].
pub(crate) unsafe fn copy_past_caches(to: &ArrayInfo, from: &ArrayInfo) {
    // SAFETY: the caller's promise.
    unsafe { copy_with::<true>(to, from) }
}

unsafe fn copy_with<const PAST_CACHES: bool>(to: &ArrayInfo, from: &ArrayInfo) {
    if to.is_empty() {
        return;
    }
    let mut axes = to.axes_outermost_first();
    axes.retain(|&axis| to.shape[axis] > 1 && to.strides[axis] != 0);
    let mut run = to.dtype.size();
    while let Some(&axis) = axes.last()
        && [to.strides[axis], from.strides[axis]] == [run as isize; 2]
    {
        run *= to.shape[axis];
        axes.pop();
    }
    let (count, steps) =
        axes.pop().map_or((1, [0, 0]), |axis| (to.shape[axis], [to.strides[axis], from.strides[axis]]));
    let mut position: Shape = SmallVec::from_elem(0, axes.len());
    loop {
        let start = |array: &ArrayInfo| {
            let offset: isize = axes.iter().zip(&position).map(|(&axis, &at)| at as isize * array.strides[axis]).sum();
            (array.address as *mut u8).wrapping_offset(offset)
        };
        let (target, source) = (start(to), start(from));
        let row = |bytes: usize| {
            for k in 0..count as isize {
                // SAFETY: these are the same elements of the two arrays.
                unsafe { copy_run::<PAST_CACHES>(target.offset(k * steps[0]), source.offset(k * steps[1]), bytes) };
            }
        };
        // With a constant size, each copy is one move and not a call.
        match run {
            1 => row(1),
            2 => row(2),
            4 => row(4),
            8 => row(8),
            _ => row(run),
        }
        let Some(carry) = (0..axes.len()).rfind(|&k| position[k] + 1 < to.shape[axes[k]]) else { return };
        position[carry] += 1;
        position[carry + 1..].fill(0);
    }
}

/// A long run can be stored past the caches, which saves reading the lines that it replaces. The C library does that only
/// for one copy larger than the whole cache, and not for many threads' copies that together are.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
#[inline(always)]
unsafe fn copy_run<const PAST_CACHES: bool>(to: *mut u8, from: *const u8, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    if PAST_CACHES && bytes >= 64 << 10 {
        use std::arch::x86_64::{_mm_loadu_si128, _mm_sfence, _mm_stream_si128};
        const LINE: usize = 64;
        let start = to.addr().wrapping_neg() % LINE;
        let end = bytes - (bytes - start) % LINE;
        // SAFETY: the three parts make up the run, and the middle one is aligned. The fence orders its stores before
        // any later use.
        return unsafe {
            to.copy_from_nonoverlapping(from, start);
            for offset in (start..end).step_by(16) {
                _mm_stream_si128(to.add(offset).cast(), _mm_loadu_si128(from.add(offset).cast()));
            }
            _mm_sfence();
            to.add(end).copy_from_nonoverlapping(from.add(end), bytes - end);
        };
    }
    // SAFETY: the caller's promise.
    unsafe { to.copy_from_nonoverlapping(from, bytes) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offsets(array: &ArrayInfo) -> Vec<usize> {
        let along = |starts: Vec<usize>, (&extent, &stride): (&usize, &isize)| {
            let row = |start: usize| (0..extent as isize).map(move |k| start.wrapping_add_signed(k * stride));
            starts.into_iter().flat_map(row).collect()
        };
        array.shape.iter().zip(&array.strides).fold(vec![array.address], along)
    }

    #[test]
    fn long_runs_are_copied_at_any_alignment() {
        let from: Vec<u8> = (0..70_000).map(|k| (k % 251 + 1) as u8).collect();
        for skipped in 0..70 {
            let (mut to, bytes) = (vec![0; from.len()], 69_000 + 3 * skipped);
            // SAFETY: both vectors have that many bytes.
            unsafe { copy_run::<true>(to.as_mut_ptr().add(skipped), from.as_ptr(), bytes) };
            assert!(to[skipped..][..bytes] == from[..bytes] && to.iter().filter(|&&byte| byte != 0).count() == bytes);
        }
    }

    #[test]
    fn pieces_carry_any_array_into_its_packed_form() {
        let mut random = fastrand::Rng::with_seed(1);
        let data: Vec<u16> = (0..4000).collect();
        for _ in 0..2000 {
            let shape: Shape = (0..random.usize(..4)).map(|_| random.usize(..6)).collect();
            let strides = shape.iter().map(|_| 2 * *random.choice(&[0, 1, 1, 2, 3, 5, 25, -1, -7]).unwrap()).collect();
            let from =
                ArrayInfo { strides, ..ArrayInfo::contiguous(DType::U16, &shape, &raw const data[2000] as usize) };
            let mut target = vec![u16::MAX; 125];
            let to = from.packed(target.as_mut_ptr() as usize);
            let limit = random.usize(1..40);
            let mut covered = 0;
            for piece in pieces(&from, limit) {
                let size = piece.shape.iter().product::<usize>();
                assert!(size <= limit);
                covered += size;
                // SAFETY: both arrays lie within their vectors.
                unsafe { copy(&to.part(&piece), &from.part(&piece)) };
            }
            assert_eq!(covered, shape.iter().product::<usize>());
            let read = |array: &ArrayInfo, all: &[u16]| -> Vec<u16> {
                offsets(array).iter().map(|address| all[(address - all.as_ptr() as usize) / 2]).collect()
            };
            assert_eq!(read(&to, &target), read(&from, &data), "{from:?}");
            let mut addresses = offsets(&from);
            assert!(addresses.iter().all(|address| from.extent().contains(address)));
            addresses.sort_unstable();
            assert!(from.may_overlap_itself() || addresses.windows(2).all(|pair| pair[0] != pair[1]));
        }
    }
}
