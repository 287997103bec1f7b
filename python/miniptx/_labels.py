"""pandas and xarray objects: their labels are checked, taken off, and put back on results of the same shape."""

import itertools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ._errors import Error
from ._libraries import is_instance

if TYPE_CHECKING:
    from ._adapt import Operand


def strip(operands: "list[Operand]") -> Callable[[Any], Any]:
    """Replaces labelled values by their arrays, and returns what labels a result."""
    tables = [
        each for each in operands if any(is_instance(each.value, "pandas", kind) for kind in ("Series", "DataFrame"))
    ]
    grids = [each for each in operands if is_instance(each.value, "xarray", "DataArray")]
    if tables and grids:
        raise Error(f"`{tables[0].name}` is from pandas and `{grids[0].name}` from xarray; convert one of them")
    if tables:
        return _strip_pandas(tables)
    return _strip_xarray(grids) if grids else lambda result: result


def _mismatch(first: str, second: str, mend: str) -> Error:
    return Error(f"the labels of `{first}` and `{second}` differ; line them up first, with {mend}")


def _strip_pandas(operands: "list[Operand]") -> Callable[[Any], Any]:
    pandas = sys.modules["pandas"]
    widest = max(operands, key=lambda operand: operand.value.ndim)
    axes = widest.value.axes
    names = [operand.value.name for operand in operands if operand.value.ndim == 1]
    name = names[0] if names and all(other == names[0] for other in names) else None
    for operand in operands:
        if operand.is_out:
            raise Error("`out` cannot be a pandas object; assign the result instead")
        # A Series meets a DataFrame's columns, in pandas as in NumPy.
        if not all(own.equals(other) for own, other in zip(operand.value.axes[::-1], axes[::-1], strict=False)):
            raise _mismatch(widest.name, operand.name, "`align` or `reindex`")
        operand.value = _pandas_elements(operand.name, operand.value)

    def label(result: Any) -> Any:
        if result.shape != tuple(map(len, axes)):
            return result
        if len(axes) == 2:
            return pandas.DataFrame(result, *axes, copy=False)
        return pandas.Series(result, *axes, name=name, copy=False)

    return label


def _pandas_elements(name: str, table: Any) -> Any:
    dtypes = [table.dtype] if table.ndim == 1 else list(table.dtypes)
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return table.to_numpy()
    if not all(dtype.kind in "biuf" for dtype in dtypes):
        raise Error(f"`{name}` has the type {', '.join(sorted(set(map(str, dtypes))))}; formulas take numbers")
    if table.isna().to_numpy().any():
        raise Error(f"`{name}` has missing values, which would be lost; use `fillna`, or `astype(float)` for NaNs")
    return table.to_numpy(np.result_type(*(getattr(dtype, "numpy_dtype", dtype.type) for dtype in dtypes)))


def _strip_xarray(operands: "list[Operand]") -> Callable[[Any], Any]:
    """Dimensions meet by name, and are numbered in the order in which the inputs first have them."""
    xarray = sys.modules["xarray"]
    for count, operand in enumerate(operands):
        for earlier in operands[:count]:
            try:
                xarray.align(earlier.value, operand.value, join="exact", copy=False)
            except ValueError as error:
                raise _mismatch(earlier.name, operand.name, "`xarray.align`") from error
    sizes = {dim: size for operand in operands for dim, size in operand.value.sizes.items()}
    coords = operands[0].value.coords
    for operand in operands:
        array = operand.value
        coords = coords.merge(array.coords).coords
        data = array.transpose(*(dim for dim in sizes if dim in array.dims)).data
        # Broadcasting supplies the leading axes.
        axes = itertools.dropwhile(
            lambda axis: axis is None, [slice(None) if dim in array.dims else None for dim in sizes]
        )
        operand.value = data[(*axes, ...)]

    def label(result: Any) -> Any:
        if result.shape != tuple(sizes.values()):
            return result
        # As a Variable, a Dask array does not pass on the name of its graph.
        return xarray.DataArray(xarray.Variable(list(sizes), result), coords)

    return label
