//! What every format is read into and written from.

use bytes::Bytes;
use miniptx::{ArrayInfo, DType, Order, Scalar, View};

use crate::{Error, Result};

/// An array, of which some elements may be missing. Cloning it copies no elements.
#[derive(Clone)]
pub struct Array {
    pub(crate) bytes: Bytes,
    /// Its address is an offset into the bytes.
    pub(crate) layout: ArrayInfo,
    /// `bool`s of the same shape.
    pub(crate) missing: Option<Box<Array>>,
}

/// A result or a column.
pub struct Named {
    pub name: String,
    pub array: Array,
}

impl Array {
    pub(crate) fn new(bytes: Bytes, layout: ArrayInfo) -> Result<Array> {
        View::from_bytes(&bytes, layout.clone()).map_err(Error::format)?;
        Ok(Array { bytes, layout, missing: None })
    }

    /// What stands in for a missing element is in it too.
    pub fn view(&self) -> View<'_> {
        View::from_bytes(&self.bytes, self.layout.clone()).expect("`new` saw that the array fits")
    }

    pub fn dtype(&self) -> DType {
        self.layout.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// True where an element is missing, if any is.
    pub fn missing(&self) -> Option<&Array> {
        self.missing.as_deref()
    }

    /// How it lies, if it has enough long axes for that to matter.
    pub(crate) fn order(&self) -> Option<Order> {
        (self.shape().iter().filter(|&&length| length > 1).count() > 1).then(|| order_of(&self.layout))
    }

    /// The element at `position`, unless it is missing. The array is in this machine's byte order.
    #[inline(always)]
    pub fn get(&self, position: &[usize]) -> Option<Scalar> {
        if self.missing.as_ref().is_some_and(|missing| missing.bytes[missing.offset(position)] != 0) {
            return None;
        }
        let (bytes, dtype) = (&self.bytes[self.offset(position)..], self.dtype());
        let bits = match dtype.size() {
            1 => bytes[0].into(),
            2 => u16::from_ne_bytes(first(bytes)).into(),
            4 => u32::from_ne_bytes(first(bytes)).into(),
            _ => u64::from_ne_bytes(first(bytes)),
        };
        Some(Scalar { dtype, bits: miniptx_ir::eval::wrap(dtype, bits) })
    }

    #[inline]
    pub(crate) fn offset(&self, position: &[usize]) -> usize {
        position
            .iter()
            .zip(&self.layout.strides)
            .fold(self.layout.address, |sum, (at, &stride)| sum + at * stride as usize)
    }

    /// The elements of a dense array, as they lie.
    pub(crate) fn elements(&self) -> &[u8] {
        &self.bytes[self.layout.address..][..size_of_dense(&self.layout)]
    }

    /// The vector of `length` elements that starts at `position` and goes along the first axis, or repeats one element.
    pub(crate) fn column(&self, position: &[usize], length: usize) -> Array {
        let stride = self.layout.strides.first().copied().unwrap_or(0);
        let (shape, strides) = ([length][..].into(), [stride][..].into());
        Array {
            bytes: self.bytes.clone(),
            layout: ArrayInfo { shape, strides, address: self.offset(position), ..self.layout },
            missing: self.missing().map(|missing| missing.column(position, length).into()),
        }
    }
}

#[inline]
fn first<const N: usize>(bytes: &[u8]) -> [u8; N] {
    *bytes.first_chunk().expect("the array fits its bytes")
}

pub fn size_of_dense(layout: &ArrayInfo) -> usize {
    layout.shape.iter().product::<usize>() * layout.dtype.size()
}

/// Of a dense array that lies in one of the two.
pub fn order_of(layout: &ArrayInfo) -> Order {
    let strides =
        layout.strides.iter().zip(&layout.shape).filter(|&(_, &length)| length > 1).map(|(&stride, _)| stride);
    if strides.rev().is_sorted() { Order::RowMajor } else { Order::ColumnMajor }
}
