"""What differs between array libraries. None is imported here unless the program has handed us one of its arrays."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from ._errors import Error

_DLPACK_HOST = (1, 3)
_DLPACK_CUDA = (2, 13)


def is_instance(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _is_torch(value: Any) -> bool:
    return is_instance(value, "torch", "Tensor")


def _is_cupy(value: Any) -> bool:
    return is_instance(value, "cupy", "ndarray")


def _is_jax(value: Any) -> bool:
    return is_instance(value, "jax", "Array")


def name_of(array: Any) -> str:
    return "jax" if _is_jax(array) else type(array).__module__.partition(".")[0]


def is_native(array: Any) -> bool:
    """Whether the native code reads this plain array, and allocates its like, by itself."""
    return (
        type(array) is np.ndarray
        or _is_cupy(array)
        or (_is_torch(array) and hasattr(array, "__dlpack_c_exchange_api__"))
    )


def check_tensor(name: str, tensor: Any) -> None:
    """Refuses a PyTorch tensor that is more than its elements."""
    torch, tracer = sys.modules["torch"], sys.modules.get("torch.fx.experimental.proxy_tensor")
    if torch.jit.is_tracing() or (tracer and tracer.get_proxy_mode()):
        raise Error(f"`{name}` is being traced by PyTorch, which would not see the formula; call it outside the trace")
    if torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        raise Error(f"`{name}` has a forward gradient, which a formula does not carry; pass `{name}.detach()`")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise Error(
            f"`{name}` requires gradients, which a formula does not record; "
            f"pass `{name}.detach()`, or call under `torch.no_grad()`"
        )
    if tensor.is_neg():
        raise Error(f"`{name}` is a lazily negated view; pass `{name}.resolve_neg()`")


def plain(name: str, array: Any, is_out: bool) -> Any:
    """The array as its library's base type, if it is nothing but elements on one device."""
    if _is_torch(array):
        torch = sys.modules["torch"]
        check_tensor(name, array)
        if type(array).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            raise Error(f"`{name}` is a {type(array).__name__}, whose elements cannot be read directly")
        return array.as_subclass(torch.Tensor).detach()
    if _is_cupy(array):
        return array.view(type=sys.modules["cupy"].ndarray)
    if _is_jax(array):
        if is_instance(array, "jax.core", "Tracer"):
            raise Error(f"`{name}` is being traced by JAX, and has no elements; call outside `jit`, `grad` and `vmap`")
        if is_out:
            raise Error("`out` cannot be a JAX array, which is immutable")
        if len(array.devices()) > 1:
            raise Error(f"`{name}` is sharded over several devices; gather it on one with `jax.device_put`")
    return array


def gpu_of(array: Any) -> int | None:
    if isinstance(array, np.ndarray):
        return None
    try:
        kind, ordinal = array.__dlpack_device__()
    except (BufferError, ValueError):
        kind = None
    if kind not in _DLPACK_HOST + _DLPACK_CUDA:
        raise Error(f"a {name_of(array)} array is on neither the CPU nor an NVIDIA GPU; move it to one")
    return int(ordinal) if kind in _DLPACK_CUDA else None


def on_host(name: str, array: Any) -> Any:
    """A view of a host array that the native code reads."""
    if is_native(array):
        return array
    try:
        return np.asarray(array) if _is_jax(array) else np.from_dlpack(array)
    except (BufferError, RuntimeError, TypeError) as error:
        raise Error(f"`{name}` cannot be read in place: {error}") from error


def from_host(model: Any, result: Any) -> Any:
    """A new host array as one of `model`'s library, as far as that has a way to take it."""
    if not isinstance(result, np.ndarray):
        return result
    if _is_jax(model):
        return beside(model, result)
    if _is_torch(model):
        return sys.modules["torch"].from_numpy(result)
    return model.__array_namespace__().from_dlpack(result) if hasattr(model, "__array_namespace__") else result


def _jax_with_64_bits() -> AbstractContextManager[Any]:
    """By default JAX would narrow a 64-bit array without a word."""
    import jax.experimental

    home: Any = jax if hasattr(jax, "enable_x64") else jax.experimental
    context: AbstractContextManager[Any] = home.enable_x64(True)
    return context


def beside(model: Any, array: Any) -> Any:
    """A host array as one of `model`'s library and device."""
    if _is_torch(model):
        return sys.modules["torch"].as_tensor(array if _is_torch(array) else np.array(array), device=model.device)
    if _is_cupy(model):
        with model.device:
            return sys.modules["cupy"].asarray(np.asarray(array))
    if _is_jax(model):
        with _jax_with_64_bits():
            return sys.modules["jax"].device_put(np.asarray(array), model.device)
    return _namespace(model).asarray(np.asarray(array), device=model.device)


def allocator(model: Any) -> Callable[[tuple[int, ...], str], Any]:
    """What makes a row-major array of `model`'s library and device, given a shape and a type's name."""

    def empty(shape: tuple[int, ...], dtype: str) -> Any:
        if _is_torch(model):
            return model.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype))
        namespace = _namespace(model)
        if _is_jax(model):
            with _jax_with_64_bits():
                return namespace.empty(shape, dtype=dtype, device=model.device)
        return namespace.empty(shape, dtype=getattr(namespace, dtype), device=model.device)

    return empty


def _namespace(model: Any) -> Any:
    if not hasattr(model, "__array_namespace__"):
        raise Error(f"there is no standard way to make a new {name_of(model)} array; pass `out`, and plain numbers")
    return model.__array_namespace__()


def cupy_empty(model: Any, shape: tuple[int, ...], strides: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    """A CuPy array with these dense strides, on `model`'s device."""
    axes = sorted(range(len(shape)), key=lambda axis: -strides[axis])
    with model.device:
        array = sys.modules["cupy"].empty([shape[axis] for axis in axes], dtype)
    return array.transpose([axes.index(axis) for axis in range(len(shape))])
