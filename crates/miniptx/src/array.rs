//! Host arrays: borrowed arguments and owned results.

use std::marker::PhantomData;

use miniptx_ir::{ArrayInfo, DType, Scalar};

use crate::host::Block;
use crate::layout::{self, Layout};
use crate::{Error, Result};

/// A type that arrays can hold.
///
/// # Safety
/// The type is laid out as [`Element::DTYPE`] says.
pub unsafe trait Element: Copy + Default + 'static {
    /// The type as formulas know it.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($type:ty => $dtype:ident),*) => {$(
        // SAFETY: the two name the same type.
        unsafe impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}
elements!(bool => Bool, i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64);
elements!(half::f16 => F16, half::bf16 => Bf16, f32 => F32, f64 => F64);

/// A host array to read. Slices, vectors, `ndarray` arrays and results convert to it.
#[derive(Clone, Debug)]
pub struct View<'a> {
    pub(crate) info: ArrayInfo,
    memory: PhantomData<&'a [u8]>,
}

/// A host array to write. Mutable slices, vectors and `ndarray` arrays convert to it.
#[derive(Debug)]
pub struct ViewMut<'a> {
    pub(crate) info: ArrayInfo,
    memory: PhantomData<&'a mut [u8]>,
}

macro_rules! views {
    ($view:ident, $pointer:ident, $borrow:ident, $data:ident, $($mut:tt)?) => {
        impl<'a> $view<'a> {
            /// The array that lies in `bytes` as `layout` says, whose `address` is here an offset into them. Any
            /// alignment and byte order will do.
            pub fn from_bytes(bytes: &'a $($mut)? [u8], layout: ArrayInfo) -> Result<Self> {
                Ok(Self { info: within(bytes.$pointer() as usize, bytes.len(), layout)?, memory: PhantomData })
            }

            /// The same elements of a row-major array, with another shape.
            pub fn reshape(self, shape: &[usize]) -> Result<Self> {
                Ok(Self { info: reshaped(&self.info, shape)?, memory: PhantomData })
            }

            /// Its type, shape and strides.
            pub fn info(&self) -> &ArrayInfo {
                &self.info
            }
        }

        impl<'a, T: Element> From<&'a $($mut)? [T]> for $view<'a> {
            fn from(slice: &'a $($mut)? [T]) -> Self {
                Self { info: ArrayInfo::contiguous(T::DTYPE, &[slice.len()], slice.$pointer() as usize), memory: PhantomData }
            }
        }

        impl<'a, T: Element> From<&'a $($mut)? Vec<T>> for $view<'a> {
            fn from(vector: &'a $($mut)? Vec<T>) -> Self {
                (&$($mut)? vector[..]).into()
            }
        }

        impl<'a, T: Element, const N: usize> From<&'a $($mut)? [T; N]> for $view<'a> {
            fn from(array: &'a $($mut)? [T; N]) -> Self {
                (&$($mut)? array[..]).into()
            }
        }

        #[cfg(feature = "ndarray")]
        impl<'a, T: Element, D: ndarray::Dimension> From<ndarray::ArrayBase<ndarray::ViewRepr<&'a $($mut)? T>, D>> for $view<'a> {
            fn from($($mut)? array: ndarray::ArrayBase<ndarray::ViewRepr<&'a $($mut)? T>, D>) -> Self {
                let address = array.$pointer() as usize;
                let strides = array.strides().iter().map(|stride| stride.wrapping_mul(size_of::<T>() as isize)).collect();
                let info = ArrayInfo { dtype: T::DTYPE, shape: array.shape().into(), strides, address, swapped: false };
                Self { info, memory: PhantomData }
            }
        }

        #[cfg(feature = "ndarray")]
        impl<'a, T: Element, D: ndarray::Dimension> From<&'a $($mut)? ndarray::ArrayRef<T, D>> for $view<'a> {
            fn from(array: &'a $($mut)? ndarray::ArrayRef<T, D>) -> Self {
                array.$borrow().into()
            }
        }

        #[cfg(feature = "ndarray")]
        impl<'a, S, D> From<&'a $($mut)? ndarray::ArrayBase<S, D>> for $view<'a>
        where
            S: ndarray::$data<Elem: Element>,
            D: ndarray::Dimension,
        {
            fn from(array: &'a $($mut)? ndarray::ArrayBase<S, D>) -> Self {
                array.$borrow().into()
            }
        }
    };
}
views!(View, as_ptr, view, Data,);
views!(ViewMut, as_mut_ptr, view_mut, DataMut, mut);

/// Places `layout` in the `length` bytes at `base`, if every element falls inside them.
fn within(base: usize, length: usize, layout: ArrayInfo) -> Result<ArrayInfo> {
    let ArrayInfo { dtype, shape, strides, address: offset, .. } = &layout;
    layout::check(&layout)?;
    let reach = |backwards: bool| {
        let axes = shape.iter().zip(strides).filter(|&(_, &stride)| (stride < 0) == backwards);
        axes.fold(0, |sum: usize, (extent, stride)| {
            sum.saturating_add((extent - 1).saturating_mul(stride.unsigned_abs()))
        })
    };
    let fits = || reach(true) <= *offset && reach(false).saturating_add(dtype.size()) <= length - offset;
    if *offset > length || !(layout.is_empty() || fits()) {
        return Err(Error::Input(format!(
            "{length} bytes do not hold an array of {dtype} with shape {shape:?} and strides {strides:?} at offset {offset}"
        )));
    }
    Ok(ArrayInfo { address: base + offset, ..layout })
}

pub(crate) fn reshaped(array: &ArrayInfo, shape: &[usize]) -> Result<ArrayInfo> {
    let bytes = layout::dense_bytes(array.dtype, shape.iter().copied())?;
    if !array.is_row_major() || bytes != array.extent().len() {
        return Err(Error::Input(format!(
            "cannot view an array of shape {:?} and strides {:?} with shape {shape:?}",
            array.shape, array.strides
        )));
    }
    Ok(ArrayInfo { swapped: array.swapped, ..ArrayInfo::contiguous(array.dtype, shape, array.address) })
}

/// What an input can be: a host array, or a plain number, which is weak as in NumPy and compiles nothing when it changes.
#[derive(Clone, Debug)]
pub enum Value<'a> {
    /// An array.
    Array(View<'a>),
    /// A weak number.
    Number(Number),
}

/// A plain number.
#[derive(Clone, Copy, Debug)]
pub struct Number(pub(crate) Scalar);

impl From<Number> for Scalar {
    fn from(number: Number) -> Scalar {
        number.0
    }
}

impl<'a, T: Into<View<'a>>> From<T> for Value<'a> {
    fn from(array: T) -> Self {
        Value::Array(array.into())
    }
}

macro_rules! numbers {
    ($($type:ty),* => |$value:ident| $scalar:expr) => {$(
        impl From<$type> for Number {
            fn from($value: $type) -> Self {
                Number($scalar)
            }
        }

        impl From<$type> for Value<'_> {
            fn from(value: $type) -> Self {
                Value::Number(value.into())
            }
        }
    )*};
}
numbers!(bool => |value| Scalar::bool(value));
numbers!(f32, f64 => |value| Scalar::float(DType::F64, Into::<f64>::into(value)));
numbers!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize => |value| weak_integer(value as i128));

fn weak_integer(value: i128) -> Scalar {
    Scalar::int(if i64::try_from(value).is_ok() { DType::I64 } else { DType::U64 }, value)
}

/// A result. Its elements are dense, in the order of its strides.
pub struct Array {
    info: ArrayInfo,
    block: Block,
}

impl Array {
    /// Memory for the dense `layout`, which the caller must fill before anyone sees it.
    pub(crate) fn unfilled(layout: ArrayInfo) -> Result<Array> {
        let block = crate::host::allocate(layout::dense_bytes(layout.dtype, layout.shape.iter().copied())?)?;
        Ok(Array { info: ArrayInfo { address: block.as_ptr() as usize, ..layout }, block })
    }

    /// Its type, shape and strides.
    pub fn info(&self) -> &ArrayInfo {
        &self.info
    }

    /// The elements' type.
    pub fn dtype(&self) -> DType {
        self.info.dtype
    }

    /// The length of each axis, first axis first.
    pub fn shape(&self) -> &[usize] {
        &self.info.shape
    }

    /// The elements' bytes, in the order of the strides.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the block holds these bytes, and the call that made the array filled them.
        unsafe { std::slice::from_raw_parts(self.block.as_ptr(), self.info.extent().len()) }
    }

    /// The elements, without a copy, if they have this type and lie in row-major order.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        if !self.info.is_row_major() {
            return Err(Error::Input("the result is not row-major; use `to_vec`, or `Order::RowMajor`".into()));
        }
        self.elements()
    }

    /// A copy of the elements in row-major order, if they have this type.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let mut vector = vec![T::default(); self.elements::<T>()?.len()];
        // SAFETY: the vector is new, and has room for this shape.
        unsafe {
            layout::copy(&ArrayInfo::contiguous(T::DTYPE, self.shape(), vector.as_mut_ptr() as usize), &self.info)
        };
        Ok(vector)
    }

    /// The elements, without a copy, if they have this type.
    #[cfg(feature = "ndarray")]
    pub fn as_ndarray<T: Element>(&self) -> Result<ndarray::ArrayViewD<'_, T>> {
        use ndarray::{IxDyn, ShapeBuilder};
        let step = |&stride| if self.info.is_empty() { 0 } else { stride as usize / size_of::<T>() };
        let strides: layout::Shape = self.info.strides.iter().map(step).collect();
        ndarray::ArrayView::from_shape(IxDyn(self.shape()).strides(IxDyn(&strides)), self.elements()?)
            .map_err(|error| Error::Bug(error.to_string()))
    }

    fn elements<T: Element>(&self) -> Result<&[T]> {
        expect_dtype::<T>(self.dtype())?;
        // SAFETY: the block is aligned for any element and filled with `T`s; kernels store a `bool` as 0 or 1.
        Ok(unsafe { std::slice::from_raw_parts(self.block.as_ptr().cast(), self.bytes().len() / size_of::<T>()) })
    }
}

pub(crate) fn expect_dtype<T: Element>(dtype: DType) -> Result<()> {
    if dtype == T::DTYPE { Ok(()) } else { Err(Error::Input(format!("the result has type {dtype}, not {}", T::DTYPE))) }
}

impl<'a> From<&'a Array> for View<'a> {
    fn from(array: &'a Array) -> Self {
        View { info: array.info.clone(), memory: PhantomData }
    }
}

impl std::fmt::Debug for Array {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "Array({}{:?})", self.dtype(), self.shape())
    }
}
