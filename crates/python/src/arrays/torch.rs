//! PyTorch's tensors, through DLPack's C exchange API, which costs no Python call.

use std::ptr;

use dlpark::ffi::{DLDeviceType, DLPACK_MAJOR_VERSION, DLPackExchangeAPI, DLTensor};
use miniptx::{ArrayInfo, DType, Stream};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyCapsule, PyDict, PyTuple};

use super::{Model, Object, Role, dlpack, long_name, once_seen, same_layout, shape_tuple};
use crate::errors::refuse;

type View = unsafe extern "C" fn(*mut std::ffi::c_void, *mut DLTensor) -> i32;
type CurrentStream = unsafe extern "C" fn(DLDeviceType, i32, *mut *mut std::ffi::c_void) -> i32;

pub struct Torch {
    module: Py<PyAny>,
    /// `Tensor` and `Parameter`. Other subclasses may have no elements of their own.
    types: [Py<PyAny>; 2],
    view: View,
    current_stream: CurrentStream,
    is_neg: Py<PyAny>,
    has_torch_function: Py<PyAny>,
    is_tracing: Py<PyAny>,
    forward_ad: Py<PyAny>,
    empty_like: Py<PyAny>,
    increment_version: Py<PyAny>,
    /// `{"dtype": ...}` for each type.
    dtype_keywords: [PyOnceLock<Py<PyDict>>; DType::ELEMENTS.len()],
}

impl Torch {
    /// The library, if `object` is a plain tensor of a version that has the exchange API.
    #[inline]
    pub fn of(object: &Object) -> PyResult<Option<&'static Torch>> {
        static TORCH: PyOnceLock<Option<Torch>> = PyOnceLock::new();
        let is_plain = |torch: &&Torch| torch.types.iter().any(|class| class.as_ptr() == object.get_type_ptr().cast());
        Ok(once_seen(&TORCH, object, "torch", Torch::describe)?.filter(is_plain))
    }

    fn describe(module: &Object) -> PyResult<Option<Torch>> {
        let tensor = module.getattr("Tensor")?;
        let Some(capsule) = tensor.getattr_opt("__dlpack_c_exchange_api__")? else { return Ok(None) };
        let api =
            capsule.cast::<PyCapsule>()?.pointer_checked(Some(c"dlpack_exchange_api"))?.cast::<DLPackExchangeAPI>();
        // SAFETY: a capsule of this name holds a table that lives as long as the process, and starts with its version.
        if unsafe { (*api.as_ptr()).header.version.major } != DLPACK_MAJOR_VERSION {
            return Ok(None);
        }
        // SAFETY: the table has our version's layout.
        let api = unsafe { api.read() };
        let (Some(view), Some(current_stream)) = (api.dltensor_from_py_object_no_sync, api.current_work_stream) else {
            return Ok(None);
        };
        Ok(Some(Torch {
            view,
            current_stream,
            is_neg: tensor.getattr("is_neg")?.unbind(),
            has_torch_function: module.getattr("overrides")?.getattr("has_torch_function_unary")?.unbind(),
            is_tracing: module.getattr("_C")?.getattr("_is_tracing")?.unbind(),
            forward_ad: module.py().import("torch.autograd.forward_ad")?.into_any().unbind(),
            empty_like: module.getattr("empty_like")?.unbind(),
            increment_version: module.getattr("autograd")?.getattr("graph")?.getattr("increment_version")?.unbind(),
            types: [tensor.unbind(), module.getattr("nn")?.getattr("Parameter")?.unbind()],
            module: module.clone().unbind(),
            dtype_keywords: [const { PyOnceLock::new() }; _],
        }))
    }

    #[inline]
    pub fn read(&self, tensor: &Object, role: Role) -> PyResult<(ArrayInfo, Option<u32>)> {
        if self.may_be_more_than_elements(tensor)? {
            tensor.py().import("miniptx._libraries")?.call_method1("check_tensor", (role.name, tensor))?;
        }
        self.view(tensor, role)
    }

    /// The signs of what `check_tensor` refuses that can be read without running Python code.
    #[inline]
    fn may_be_more_than_elements(&self, tensor: &Object) -> PyResult<bool> {
        let py = tensor.py();
        Ok(tensor.getattr(intern!(py, "requires_grad"))?.is_truthy()?
            || self.is_neg.bind(py).call1((tensor,))?.is_truthy()?
            || self.has_torch_function.bind(py).call1((tensor,))?.is_truthy()?
            || self.is_tracing.bind(py).call0()?.is_truthy()?
            || self.forward_ad.bind(py).getattr(intern!(py, "_current_level"))?.extract::<i64>()? >= 0)
    }

    #[inline]
    fn view(&self, tensor: &Object, role: Role) -> PyResult<(ArrayInfo, Option<u32>)> {
        let mut view = DLTensor::default();
        // SAFETY: the object has the type that the table came from, and we hold the GIL.
        if unsafe { (self.view)(tensor.as_ptr().cast(), &raw mut view) } != 0 {
            let reason = PyErr::fetch(tensor.py()).value(tensor.py()).to_string();
            let reason = reason.lines().next().unwrap_or_default();
            return Err(refuse(format!("`{}` is not a dense tensor in memory: {reason}", role.name)));
        }
        // SAFETY: PyTorch has just filled the view.
        unsafe { dlpack::describe(&view, role) }
    }

    pub fn stream(&self, py: Python, gpu: u32) -> PyResult<Stream> {
        let mut stream = ptr::null_mut();
        // SAFETY: one of its tensors is on this device, and we hold the GIL.
        match unsafe { (self.current_stream)(DLDeviceType::CUDA, gpu as i32, &raw mut stream) } {
            0 => Ok(Stream(stream as usize)),
            _ => Err(PyErr::fetch(py)),
        }
    }

    /// The exchange API's allocator would be cheaper, but its tensors can neither be resized nor `record_stream`.
    pub fn allocate<'py>(&self, model: &Model<'_, 'py>, layout: &ArrayInfo) -> PyResult<(Object<'py>, usize)> {
        let py = model.array.py();
        let tensor = if model.info.dtype == layout.dtype && same_layout(&model.info, layout) {
            self.empty_like.bind(py).call1((model.array,))?
        } else {
            let keywords = self.dtype_keywords[layout.dtype as usize].get_or_try_init(py, || {
                let keywords = PyDict::new(py);
                keywords.set_item("dtype", self.module.getattr(py, long_name(layout.dtype))?)?;
                PyResult::Ok(keywords.unbind())
            })?;
            let strides = PyTuple::new(py, layout.strides.iter().map(|stride| stride / layout.dtype.size() as isize))?;
            model.array.call_method(
                intern!(py, "new_empty_strided"),
                (shape_tuple(py, layout)?, strides),
                Some(keywords.bind(py)),
            )?
        };
        let (info, _) = self.view(&tensor, Role { name: "the result", written: true })?;
        Ok((tensor, info.address))
    }

    /// Lets autograd notice that a tensor that it saved has changed.
    pub fn announce_write(&self, out: &Object) -> PyResult<()> {
        self.increment_version.bind(out.py()).call1((out,)).map(drop)
    }
}
