"""What the language tests share: edge values, and comparison with NumPy."""

import math
from pathlib import Path

import numpy as np
import pytest

import miniptx

SEEDS = range(120)
INTEGERS = [np.dtype(name) for name in ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]]
FLOATS = [np.dtype(name) for name in ["f2", "f4", "f8"]]
TYPES = [np.dtype(bool), *INTEGERS, *FLOATS]
CASTS = {f"{dtype.kind}{8 * dtype.itemsize}": dtype.type for dtype in INTEGERS + FLOATS}
NUMPY = {**vars(np), **CASTS, "np": np, "math": math, "int": int, "float": float}


def programs(file, separator="---"):
    return Path(__file__).with_name(file).read_text(encoding="utf-8").strip().split(separator)


def edge_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, 0.3, 0.5, 1, 1.5, 2.5, 7, 127.9, 256, info.smallest_subnormal, info.max, np.inf]
        return np.array([*sizes, *(-size for size in sizes), np.nan], dtype)
    info = np.iinfo(dtype)
    near = [0, 1, 2, 3, 7, info.bits - 1, info.bits, 65, 100, 2 ** (info.bits // 2), info.max // 2 + 1, info.max]
    return np.array(sorted({n for size in near for n in (size, -size, -size - 1) if info.min <= n <= info.max}), dtype)


def all_pairs(first, second):
    return (grid.ravel() for grid in np.meshgrid(edge_values(first), edge_values(second)))


def by_numpy(text, **inputs):
    """The formula as NumPy computes it."""
    *statements, last = text.strip().split("\n")
    scope = {**NUMPY, **{name: np.copy(x) if isinstance(x, np.ndarray) else x for name, x in inputs.items()}}
    with np.errstate(all="ignore"):
        exec("\n".join(statements), scope)
        return eval(f"({last}\n)", scope)


def assert_same(got, want, context, rtol=0.0):
    """The same type and shape, and the same bits unless there is a tolerance."""
    if isinstance(want, tuple):
        assert len(got) == len(want), context
        for pair in zip(got, want, strict=True):
            assert_same(*pair, context, rtol)
        return
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape), context
    if rtol and want.dtype.kind == "f":
        np.testing.assert_allclose(got, want, rtol, rtol, err_msg=str(context))
        return
    np.testing.assert_array_equal(got, want, str(context))
    if want.dtype.kind == "f":
        np.testing.assert_array_equal(np.signbit(got)[want == 0], np.signbit(want)[want == 0], str(context))


def assert_like_numpy(text, rtol=0.0, **inputs):
    context = (text, {name: (np.shape(x), np.result_type(x)) for name, x in inputs.items()})
    assert_same(miniptx.evaluate(text, inputs), by_numpy(text, **inputs), context, rtol)


def trap_of(text, max_steps=1_000_000, **inputs):
    with pytest.raises(miniptx.TrapError) as caught:
        miniptx.compile(text, max_steps=max_steps)(**inputs)
    return caught.value
