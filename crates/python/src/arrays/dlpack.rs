//! DLPack's tensors, and the arrays of any library that can export one.

use std::ffi::c_void;

use dlpark::AllocationDeleter;
use dlpark::DlpackFlags;
use dlpark::ffi::{DLDataTypeCode, DLDevice, DLDeviceType, DLTensor};
use dlpark::python::consumer::stream;
use dlpark::python::{DlpackStream, ImportedDlpack, StreamArg, from_dlpack};
use miniptx::{ArrayInfo, DType};
use pyo3::prelude::*;
use smallvec::SmallVec;

use super::{Model, Object, Role, long_name, read_only, same_layout, shape_tuple, unsupported_type};
use crate::errors::refuse;

/// The array that `tensor` describes, and the GPU that holds it.
///
/// # Safety
/// A producer filled `tensor`, and its array is still alive.
#[inline]
pub unsafe fn describe(tensor: &DLTensor, role: Role) -> PyResult<(ArrayInfo, Option<u32>)> {
    let gpu = match tensor.device.device_type {
        DLDeviceType::CPU | DLDeviceType::CUDAHOST => None,
        DLDeviceType::CUDA | DLDeviceType::CUDAMANAGED => Some(tensor.device.device_id as u32),
        _ => return Err(refuse(format!("`{}` is on neither the CPU nor an NVIDIA GPU; move it to one", role.name))),
    };
    let dtype = match (tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes) {
        (DLDataTypeCode::FLOAT, 16, 1) => DType::F16,
        (DLDataTypeCode::FLOAT, 32, 1) => DType::F32,
        (DLDataTypeCode::FLOAT, 64, 1) => DType::F64,
        (DLDataTypeCode::BFLOAT, 16, 1) => DType::Bf16,
        (DLDataTypeCode::BOOL, 8, 1) => DType::Bool,
        (code @ (DLDataTypeCode::INT | DLDataTypeCode::UINT), bits @ (8 | 16 | 32 | 64), 1) => {
            DType::int(usize::from(bits / 8), code == DLDataTypeCode::INT)
        }
        (DLDataTypeCode::COMPLEX, bits, _) => return Err(unsupported_type(role, format_args!("complex{bits}"))),
        (code, bits, _) => {
            return Err(unsupported_type(role, format_args!("of {bits} bits with DLPack code {}", code.0)));
        }
    };
    // SAFETY: the sizes, and the strides unless they are null, have one number for each axis.
    let by_axis = |numbers: *mut i64| (0..tensor.ndim as usize).map(move |axis| unsafe { *numbers.add(axis) });
    let shape: SmallVec<usize, 4> = by_axis(tensor.shape).map(|extent| extent as usize).collect();
    let mut info = ArrayInfo::contiguous(dtype, &shape, tensor.data as usize + tensor.byte_offset as usize);
    if !tensor.strides.is_null() {
        info.strides = by_axis(tensor.strides).map(|elements| elements as isize * dtype.size() as isize).collect();
    }
    if tensor.data.is_null() && !shape.contains(&0) {
        return Err(refuse(format!("`{}` has no memory behind it", role.name)));
    }
    Ok((info, gpu))
}

/// `Lent(array, empty)` holds the memory of an array on a GPU, ready on the default stream. `empty(shape, dtype_name)`
/// gives a new row-major array of its library on that GPU.
#[pyclass(frozen, module = "miniptx._native")]
pub struct Lent {
    #[pyo3(get)]
    array: Py<PyAny>,
    empty: Py<PyAny>,
    info: ArrayInfo,
    gpu: Option<u32>,
    read_only: bool,
    /// Whether the export is a copy, so that writing it would change nothing.
    copied: bool,
    _export: AllocationDeleter,
}

struct LegacyStream;

// SAFETY: the legacy default stream always exists.
unsafe impl DlpackStream for LegacyStream {
    fn as_python_arg(&self, _: Python, _: DLDevice) -> PyResult<StreamArg> {
        Ok(stream::cuda(std::ptr::null_mut::<c_void>()))
    }
}

#[pymethods]
impl Lent {
    #[new]
    fn new(name: &str, array: Object, empty: Py<PyAny>) -> PyResult<Lent> {
        let export = from_dlpack(array.as_borrowed(), Some(&LegacyStream), None)?;
        // SAFETY: the export keeps the tensor and its array alive.
        let (info, gpu) = unsafe {
            let tensor = match &export {
                ImportedDlpack::Legacy(managed) => managed.tensor(),
                ImportedDlpack::Versioned(managed) => managed.tensor(),
            };
            describe(tensor, Role { name, written: false })?
        };
        let [read_only, copied] =
            [DlpackFlags::READ_ONLY, DlpackFlags::IS_COPIED].map(|flag| export.flags().contains(flag));
        Ok(Lent { array: array.unbind(), empty, info, gpu, read_only, copied, _export: export.into_deleter() })
    }
}

impl Lent {
    pub(super) fn read(&self, role: Role) -> PyResult<(ArrayInfo, Option<u32>)> {
        if role.written && (self.read_only || self.copied) {
            Err(read_only(role))
        } else {
            Ok((self.info.clone(), self.gpu))
        }
    }

    /// Nothing else has seen the new array, so we may fill it even if its library takes arrays for immutable.
    pub(super) fn allocate<'py>(model: &Model<'_, 'py>, layout: &ArrayInfo) -> PyResult<(Object<'py>, usize)> {
        let py = model.array.py();
        let empty = &model.array.cast_exact::<Lent>()?.get().empty;
        let array = empty.bind(py).call1((shape_tuple(py, layout)?, long_name(layout.dtype)))?;
        let lent = Lent::new("the result", array, empty.clone_ref(py))?;
        let ArrayInfo { dtype, address, .. } = lent.info;
        let as_planned = layout.shape.contains(&0) || (same_layout(&lent.info, layout) && address % 16 == 0);
        if !as_planned || lent.copied || (dtype, lent.gpu) != (layout.dtype, model.home.gpu) {
            return Err(refuse(
                "the arrays' library made a result of another type, layout or device than was asked for",
            ));
        }
        Ok((Bound::new(py, lent)?.into_any(), address))
    }
}
