"""Calls with arguments that the native code does not read by itself: we convert them, and wrap the results."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _labels, _libraries
from ._errors import Error
from ._libraries import is_instance
from ._native import Formula, Lent


@dataclass
class Operand:
    name: str
    value: Any
    is_out: bool


def call(formula: Formula, values: list[Any], device: str, order: str) -> Any:
    """`values` has one for each input and then one for each `out`, or None for those left out."""
    names = formula._names
    operands = [
        Operand(names[k] if k < len(names) else "out", value, k >= len(names)) for k, value in enumerate(values)
    ]
    given = [operand for operand in operands if operand.value is not None]
    label = _labels.strip(given)
    chunked = False
    for operand in given:
        if is_instance(operand.value, "dask.array", "Array"):
            chunked = True
        else:
            operand.value = _plain(operand)
    if chunked:
        from . import _dask

        lazy = _dask.call(formula, operands, device)
        return tuple(map(label, lazy)) if type(lazy) is tuple else label(lazy)
    adopt = _gather([operand for operand in given if type(operand.value) not in (bool, int, float)])

    outcome = formula._run([operand.value for operand in operands], device, order)
    results = outcome if type(outcome) is tuple else (outcome,)
    outs = values[len(names) :] or [None] * len(results)
    finished = [label(adopt(result)) if out is None else out for result, out in zip(results, outs, strict=True)]
    return tuple(finished) if type(outcome) is tuple else finished[0]


def _plain(operand: Operand) -> Any:
    """A plain number, a plain NumPy array, or another library's array."""
    name, value = operand.name, operand.value
    if _has_mask(value):
        raise Error(f"`{name}` is a masked array, and its mask would be lost; pass `{name}.filled(np.nan)`")
    if _has_nulls(value):
        raise Error(f"`{name}` has missing values, which would be lost; fill them first, with NaN if you like")
    if isinstance(value, np.matrix):
        raise Error(f"`{name}` is a numpy.matrix, whose `*` and `**` are not an array's; pass `np.asarray({name})`")
    if isinstance(value, np.ndarray):
        if hasattr(value, "unit") or hasattr(value, "units"):
            raise Error(f"`{name}` has a unit, which would be lost; pass its magnitude")
        return value.view(np.ndarray)
    if hasattr(value, "__dlpack__") or is_instance(value, "jax", "Array"):
        return _libraries.plain(name, value, operand.is_out)
    if operand.is_out:
        raise Error(f"`out` is an array, or a tuple of them, not {type(value).__name__}")
    for kind in (bool, int, float):
        if isinstance(value, kind):
            return kind(value)
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise Error(f"`{name}` cannot be made an array: {error}") from error
    if array.dtype.kind in "OSU" and array.ndim == 0:
        raise Error(f"`{name}` is a {type(value).__name__}; an input is an array or a number")
    return array


def _has_nulls(value: Any) -> bool:
    if is_instance(value, "pandas.api.extensions", "ExtensionArray"):
        return bool(value.isna().any())
    if is_instance(value, "polars", "Series"):
        return bool(value.null_count())
    return is_instance(value, "pyarrow", "ChunkedArray") and value.null_count > 0


def _has_mask(value: Any) -> bool:
    pending, seen = [value], set()
    while pending:
        item = pending.pop()
        if is_instance(item, "numpy.ma", "MaskedArray"):
            return True
        if isinstance(item, list | tuple) and id(item) not in seen and not set(map(type, item)) <= {bool, int, float}:
            seen.add(id(item))
            pending.extend(item)
    return False


def _gather(arrays: list[Operand]) -> Callable[[Any], Any]:
    """Makes the arrays readable in one call, and returns what gives a result their library's type."""
    gpus = [_libraries.gpu_of(operand.value) for operand in arrays]
    first = next((operand for operand, gpu in zip(arrays, gpus, strict=True) if gpu is not None), None)
    if first is None:
        model = next((operand.value for operand in arrays if not isinstance(operand.value, np.ndarray)), None)
        for operand in arrays:
            operand.value = _libraries.on_host(operand.name, operand.value)
        return lambda result: _libraries.from_host(model, result)

    model, place = first.value, _place(first.value)
    for operand, gpu in zip(arrays, gpus, strict=True):
        if gpu is None and not operand.is_out and operand.value.ndim == 0:
            operand.value = _libraries.beside(model, operand.value)
        elif _place(operand.value) != place:
            raise Error(
                f"the arrays are on different devices or from different libraries: `{first.name}` is {place}, "
                f"but `{operand.name}` is {_place(operand.value)}; move one of them, or convert it with `from_dlpack`"
            )
    if _libraries.is_native(model):
        return lambda result: result
    empty = _libraries.allocator(model)
    for operand in arrays:
        operand.value = Lent(operand.name, operand.value, empty)
    return lambda result: result.array


def _place(array: Any) -> str:
    gpu = _libraries.gpu_of(array)
    return f"a {_libraries.name_of(array)} array on {'the CPU' if gpu is None else f'gpu:{gpu}'}"
